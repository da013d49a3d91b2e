"""The multinomial family: a score for each of more than two classes, whose softmax gives their probabilities."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symfeat._data.table import Floats
from symfeat._errors import SymfeatError
from symfeat._families.classifier import Classifier, class_indices
from symfeat._families.family import RowLoss
from symfeat._formula.lines import Line, slot
from symfeat._language import nodes
from symfeat._language.nodes import ZERO, Node, apply
from symfeat._rows.sample import Batch


class Softmax(Classifier):
    has_probabilities = True

    def lines(self, target: Node) -> tuple[Line, ...]:
        return tuple(Line(target, slot(i), slot(i), "score", label) for i, label in enumerate(self.classes))

    def probabilities(self, scores: Floats) -> Floats:
        return np.exp(_log_softmax(scores))

    def confidence_interval(self, scores: Floats, errors: Floats, level: float, df: float) -> Floats:
        raise SymfeatError("Intervals are given for two classes only. Fit one class against the rest.")

    def contrasts(self, sparse: bool) -> Floats:
        """Adding one function to every class's score changes nothing, so the scores are made to sum to zero."""
        count = len(self.classes)
        if sparse:
            return np.eye(count)  # the lasso settles that itself, and its zeros belong to single classes
        # Helmert's are orthonormal, so they leave a ridge penalty as it is.
        helmert = np.triu(np.ones((count, count - 1))) - np.eye(count, count - 1, -1) * np.arange(1, count)
        helmert /= np.linalg.norm(helmert, axis=0)
        return helmert

    @np.errstate(all="ignore")
    def row_loss(self, scores: Floats, batch: Batch, target: Node) -> RowLoss:
        """The odds of the other classes are summed apart from a row's own, so that a tiny loss keeps its digits."""
        own = np.arange(len(scores)), class_indices(self.classes, batch, target)
        odds = scores - scores.max(axis=1, keepdims=True)
        shortfalls = -odds[own]
        np.exp(odds, out=odds)
        own_odds = odds[own]
        odds[own] = 0
        others = odds.sum(axis=1)
        totals = others + own_odds
        gradient = np.divide(odds, totals[:, None], out=odds)
        probabilities = gradient.copy("K")
        gradient[own], probabilities[own] = -others / totals, own_odds / totals
        return RowLoss(shortfalls + np.log1p(others + (own_odds - 1)), gradient, probabilities, shortfalls > 0)

    def ranks_and_losses(self, scores: Floats, own: NDArray[np.intp], batch: Batch, target: Node) -> tuple[Floats, Any]:
        logarithms = _log_softmax(scores)
        return logarithms, -logarithms[np.arange(len(own)), own]

    def influence(self, scores: Sequence[Node], target: Node) -> Node:
        """A row's odds of any class but its own. They bound its loss and its curvature."""
        pairs = [(apply("==", target, nodes.literal(label)), s) for label, s in zip(self.classes, scores, strict=True)]
        own = nodes.total([apply("where", is_own, score, ZERO) for is_own, score in pairs])
        return nodes.total([apply("where", is_own, ZERO, apply("exp", apply("-", s, own))) for is_own, s in pairs])

    def score_tolerance(self, noise: float) -> float:
        return 0.0098  # a probability moves by at most half of the largest error among the scores


def _log_softmax(scores: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        top = scores.max(axis=1, keepdims=True)
        below = np.where(scores == top, 0.0, scores - top)
        others = np.exp(below)
        others[np.arange(len(scores)), scores.argmax(axis=1)] -= 1  # so that a probability near 1 keeps its logarithm
        logarithms: Floats = below - np.log1p(others.sum(axis=1, keepdims=True))
    return logarithms
