"""The formulas that a search has met."""

import numpy as np

from symfeat._discovery import trees
from symfeat._discovery.trees import Sum

_RANKS = 30


class Pool:
    """Each formula has a loss, as a negative log-likelihood, and a cost. Their sum is the length of its description."""

    def __init__(self) -> None:
        self.trees: list[Sum] = []
        self._places: dict[int, int] = {}
        self.figures = np.zeros((3, 0))  # The rows are the losses, the costs and the counts of visits.

    def add(self, tree: Sum, loss: float, cost: float) -> None:
        place = self._places.setdefault(trees.structure_hash(tree), len(self.trees))
        if place == len(self.trees):
            self.figures = np.column_stack([self.figures, (loss, cost, 0)])
            self.trees.append(tree)
        elif loss < self.figures[0, place]:
            self.trees[place], self.figures[0, place] = tree, loss

    def shortest(self, most_cost: float = np.inf) -> float:
        losses, costs, _ = self.figures
        return float(np.min(losses + costs, initial=np.inf, where=costs <= most_cost))

    def visit(self, most_cost: float, focus: float) -> tuple[Sum, float]:
        """Return one of the best that cost no more, and its loss. Visits fall off as the rank to the `focus`."""
        losses, costs, visits = self.figures
        within = np.flatnonzero(costs <= max(most_cost, costs.min()))
        ranked = within[np.argsort((losses + costs)[within], kind="stable")[:_RANKS]]
        place = ranked[np.argmin((visits[ranked] + 1) * np.arange(1, len(ranked) + 1) ** focus)]
        visits[place] += 1
        return self.trees[place], float(losses[place])

    def best(self, count: int) -> list[Sum]:
        """Rank the formulas by how many others are both shorter and cheaper, then by description length."""
        losses, costs, _ = self.figures
        order = np.argsort(losses + costs, kind="stable")
        dominated = np.tril(costs[order] <= costs[order, None], -1).sum(axis=1)
        return [self.trees[place] for place in order[np.argsort(dominated, kind="stable")[:count]]]
