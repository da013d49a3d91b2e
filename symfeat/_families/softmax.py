"""The multinomial family: a score for each of more than two classes, whose softmax gives their probabilities."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from symfeat._data.table import Floats
from symfeat._errors import SymfeatError
from symfeat._families.classifier import Classifier, class_indices, decided
from symfeat._families.family import RowLoss
from symfeat._formula.lines import Line, slot
from symfeat._language import nodes
from symfeat._language.nodes import ZERO, Node, apply
from symfeat._rows.sample import Batch
from symfeat._solvers.newton import Outcome


class Softmax(Classifier):
    has_probabilities = True
    failure_messages: ClassVar[Mapping[Outcome, str]] = {
        "separated": (
            "The terms separate the classes perfectly, so the likelihood has no maximum. These weights are finite and "
            "separate the classes, but their size and their standard errors mean nothing. Add a penalty."
        ),
        "partly separated": (
            "The terms separate some of the rows perfectly, so some weights grow without limit, and their size and "
            "standard errors mean nothing. Use fewer terms, or add a penalty."
        ),
    }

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

    def row_loss(self, scores: Floats, batch: Batch, target: Node) -> RowLoss:
        own, logarithms = class_indices(self.classes, batch, target), _log_softmax(scores)
        probabilities = np.exp(logarithms)

        def covariance(first: Floats, second: Floats) -> Floats:
            """The covariance of two functions of the class, taken about their means so that nothing cancels."""
            a, b = (each - (probabilities @ each)[:, None] for each in (first, second))
            products: Floats = (probabilities * a * b).sum(axis=1)
            return products

        places, gradient = (np.arange(len(own)), own), probabilities.copy()
        gradient[places] = np.expm1(logarithms[places])  # as p - 1 loses all its digits where p is near 1
        return RowLoss(-logarithms[places], gradient, covariance, decided(scores) != own)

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
