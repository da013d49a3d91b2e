"""The elastic net: the penalty l1·|s·w| + l2·(s·w)²/2 on each weight w as written, and least squares under it.

`penalties` has a column for each term, and the rows l1, l2 and the scale s. Without the last row, every s is 1.
"""

import operator
from collections.abc import Sequence

import numpy as np

from symfeat._caching import cached_property
from symfeat._solvers.linalg import Floats
from symfeat._solvers.penalised import solve_penalised
from symfeat._solvers.problem import QR, Exact, Expansion, combined, exact, quotient


def _scales(penalties: Floats) -> Floats:
    return penalties[2] if len(penalties) > 2 else np.ones(penalties.shape[1])


def penalty_at(penalties: Floats, weights: Floats) -> float:
    sizes = np.abs(_scales(penalties) * weights)
    return float(np.sum((penalties[0] + penalties[1] * sizes / 2) * sizes))  # a bare square could overflow


def penalty_gradient(penalties: Floats, weights: Floats) -> Floats:
    scales = _scales(penalties)
    gradient: Floats = scales * (penalties[0] * np.sign(weights) + penalties[1] * (scales * weights))
    return gradient


class ElasticNet:
    """The weights that minimise RSS/2 and the penalty. `start` only saves time."""

    def __init__(self, qr: QR, expansion: Expansion, penalties: Floats, start: Sequence[Exact] | None = None) -> None:
        scales = list(map(exact, _scales(penalties).tolist()))
        scaled = [
            shares if scale == 1 else {column: quotient(share, scale) for column, share in shares.items()}
            for shares, scale in zip(expansion, scales, strict=True)
        ]
        start = start and list(map(operator.mul, start, scales))
        solution = solve_penalised(qr, scaled, penalties[0], penalties[1], start=start)
        self.weights, self.converged = list(map(quotient, solution.weights, scales)), solution.converged
        self.coefficients = combined(expansion, self.weights)  # on the basis
        self.inverse_factor, self._find_hat_factor = solution.inverse_factor, solution.hat_factor

    @cached_property
    def _hat_factor(self) -> Floats:
        return self._find_hat_factor()

    @property
    def parameters(self) -> float:
        """The effective number, which is the trace of the hat matrix."""
        return float(np.sum(self._hat_factor**2))

    @property
    def covariance_factor(self) -> Floats:
        """A factor of the covariance of the coefficients at unit noise, by the sandwich formula."""
        return self.inverse_factor @ self._hat_factor.T
