"""The rows of a search in memory, and the scale on which a formula's errors are measured."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symfeat._data.table import Floats
from symfeat._discovery.fitter import Fitter
from symfeat._discovery.functions import DEVIANCE, LOG_SQUARES, SQUARES

_THRESHOLD_COST = 4.0  # nats


@dataclass(frozen=True)
class Observations:
    """Each input and the target are in units of their typical size, so the search is the same in any units."""

    inputs: Floats  # Each input is a row.
    target: Floats  # Two classes are -1 and 1.
    weights: Floats
    is_complete: NDArray[np.bool_]  # This is false where a gap was filled.
    has_classes: bool = False
    threshold: float = math.inf  # An error is absolute where the target is under this, and relative above it.

    def __len__(self) -> int:
        return len(self.target)

    def __getitem__(self, rows: Any) -> "Observations":
        parts = (self.inputs[:, rows], self.target[rows], self.weights[rows], self.is_complete[rows])
        return Observations(*parts, self.has_classes, self.threshold)

    def joined(self, other: "Observations") -> "Observations":
        names = "inputs", "target", "weights", "is_complete"
        return replace(self, **{name: np.hstack([getattr(self, name), getattr(other, name)]) for name in names})  # type: ignore[arg-type]

    def transformed(self, values: Floats) -> Floats:
        """Take the symmetric logarithm, which is linear under the threshold."""
        return values if self.threshold == math.inf else np.sign(values) * np.log1p(np.abs(values) / self.threshold)

    def fitter(self) -> Fitter:
        loss = DEVIANCE if self.has_classes else SQUARES if self.threshold == math.inf else LOG_SQUARES
        return Fitter(self.inputs, self.transformed(self.target), self.weights, loss, self.threshold)

    def with_first_threshold(self) -> "Observations":
        """Start with a low threshold, as products of powers are easiest to find on a logarithmic scale."""
        if self.has_classes or not self.target.any():
            return self
        is_one_sided = (self.target >= 0).all() or (self.target <= 0).all()
        return replace(self, threshold=self._size(0.5) / (8 if is_one_sided else 1))

    def likeliest_threshold(self, fitted: Floats) -> float:
        """Choose the threshold by maximum likelihood, as for a Box-Cox transform of both sides."""

        def nll(threshold: float) -> float:
            error = replace(self, threshold=threshold).rmse(fitted)
            log_jacobian = np.log(threshold + np.abs(self.target)).mean() + _THRESHOLD_COST / len(self)
            return float(np.log(error) + (log_jacobian if threshold < math.inf else 0))

        if self.has_classes or not self.target.any():
            return self.threshold
        thresholds = self._size(0.02) / 4 * 4.0 ** np.arange(60)
        return min([math.inf, *thresholds[thresholds < 8].tolist()], key=nll)

    def relative_error(self, fitted: Floats) -> float:
        """Return the error as a share of the target's standard deviation."""
        return 1.0 if self.has_classes else self.rmse(fitted) / (float(self.transformed(self.target).std()) or 1.0)

    def rmse(self, fitted: Floats) -> float:
        errors = self.transformed(self.target) - self.transformed(fitted)
        return math.sqrt(np.average(errors**2, weights=self.weights))

    def _size(self, quantile: float) -> float:
        return float(np.quantile(np.abs(self.target[self.target != 0]), quantile))


def are_binary(inputs: Floats) -> NDArray[np.bool_]:
    return np.asarray(((inputs == 0) | (inputs == 1)).all(axis=1))
