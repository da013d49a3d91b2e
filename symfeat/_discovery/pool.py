"""The formulas that a search has met."""

from collections.abc import Hashable, Sequence

import numpy as np

from symfeat._discovery import trees
from symfeat._discovery.trees import Sum

_RANKS, _MOST_KEPT = 30, 50


class Pool:
    """Each formula has a loss, as a negative log-likelihood, and a cost. Their sum is the length of its description."""

    def __init__(self) -> None:
        self.trees: list[Sum] = []
        self._places: dict[Hashable, int] = {}
        self.figures = np.zeros((3, 0))  # The rows are the losses, the costs and the counts of visits.

    @classmethod
    def of(cls, pools: Sequence["Pool"]) -> "Pool":
        """Join the best of some pools on the same rows."""
        whole = cls()
        for pool in pools:
            for place in pool._ranked(_MOST_KEPT):
                whole.add(pool.trees[place], *pool.figures[:2, place])
        return whole

    def add(self, tree: Sum, loss: float, cost: float) -> None:
        place = self._places.setdefault(trees.structure(tree), len(self.trees))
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
        return [self.trees[place] for place in self._ranked(count)]

    def _ranked(self, count: int) -> list[int]:
        """Rank the formulas by how many others are both shorter and cheaper, then by description length."""
        losses, costs, _ = self.figures
        order = np.argsort(losses + costs, kind="stable")
        dominated = np.tril(costs[order] <= costs[order, None], -1).sum(axis=1)
        return list(order[np.argsort(dominated, kind="stable")[:count]])
