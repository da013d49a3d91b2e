"""The stiffness of each penalty, by restricted maximum likelihood (REML), for a quadratic loss.

The penalty is Σ s·β²/2, with a diagonal s = Σ λ·d. With the Hessian H, M unpenalised unknowns and the least value D of
the squares and twice the penalty, REML minimises (n − M)·log(D) + log|H| − Σ log(s), as in Wood (2011). Newton's method
works on log(λ), with the average information of Gilmour, Thompson and Cullis (1995) for its Hessian.
"""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from symfeat._caching import cached_property
from symfeat._solvers.jacobian import Gram
from symfeat._solvers.linalg import Floats, square_root
from symfeat._solvers.schur import Ridge, Schur

_MOST_STEPS = 100
_LONGEST_STEP = 3.0
_STIFFEST, _LOOSEST = 22.0, -25.0  # in log(λ), from where a penalty begins to tell


@dataclass(frozen=True)
class Quadratic:
    """A sum of squares, as its Gram matrix and its value and half its gradient at some point."""

    gram: Gram
    point: Floats
    squares: float
    gradient: Floats
    first: int = 0  # the indicators of the first category, which the Schur complement eliminates

    def __add__(self, other: "Quadratic") -> "Quadratic":
        squares, gradient = self.squares + other.squares, self.gradient + other.gradient
        return Quadratic(self.gram + other.gram, self.point, squares, gradient, self.first)

    def at(self, point: Floats) -> float:
        step = point - self.point
        return self.squares + 2 * float(self.gradient @ step) + self.gram.squares(step)


@dataclass(frozen=True, eq=False)
class Shrunk:
    """The minimum of a sum of squares under a diagonal penalty."""

    quadratic: Quadratic
    penalty: Floats

    @cached_property
    def hessian(self) -> Schur:
        gram, count = self.quadratic.gram, len(self.quadratic.gram.counts)
        gram = dataclasses.replace(gram, dense=gram.dense + np.diag(self.penalty[count:]))
        return Schur(gram, Ridge(self.penalty[:count], np.zeros((0, len(gram.dense)))), self.quadratic.first)

    @cached_property
    def point(self) -> Floats:
        start = self.quadratic.point
        return start - self.hessian.solve(self.quadratic.gradient + self.penalty * start)

    @cached_property
    def least(self) -> float:
        """The squares and twice the penalty. The floor is their rounding error."""
        value = self.quadratic.at(self.point) + float(self.penalty @ self.point**2)
        return max(value, 1e-14 * self.quadratic.squares, 1e-300)

    @cached_property
    def variances(self) -> Floats:
        """The diagonal of H⁻¹."""
        whitening = self.hessian.whitening
        variances: Floats = np.einsum("ij,ij->i", whitening, whitening)
        variances[: self.quadratic.first] += self.hessian.inverse_pivots
        return variances

    @property
    def degrees_of_freedom(self) -> Floats:
        """Each unknown's share of the trace of the hat matrix."""
        return np.where(self.quadratic.gram.diagonal > 0, np.maximum(1 - self.penalty * self.variances, 0), 0.0)

    def within(self, constraints: Floats) -> Floats:
        """The minimum among the points with constraints @ point ≥ 0, by non-negative least squares on its dual."""
        if not len(constraints) or (values := constraints @ self.point).min() >= 0:
            return self.point
        from scipy.optimize import nnls

        moves = np.array([self.hessian.solve(row) for row in constraints])
        scales = 1 / np.sqrt(np.maximum(np.einsum("ij,ij->i", moves, constraints), 1e-300))
        root, inverse = square_root(scales[:, None] * (moves @ constraints.T) * scales + 1e-13 * np.eye(len(scales)))
        multipliers = nnls(root, -(scales * values) @ inverse, maxiter=100 * len(scales))[0]
        return np.asarray(self.point + (multipliers * scales) @ moves)


def reml(
    quadratic: Quadratic, penalties: Floats, rows: int, dispersion: float | None, start: Floats, tolerance: float
) -> tuple[Shrunk, Floats]:
    """The fit and each log(λ), for `penalties` with a row for each d. A `start` is NaN where there is none."""
    is_penalised, diagonal = penalties.any(axis=0), quadratic.gram.diagonal
    spare = rows - np.count_nonzero(~is_penalised & (diagonal > 0))

    def criterion(logs: Floats) -> tuple[Shrunk, float]:
        fit = Shrunk(quadratic, np.exp(logs) @ penalties)
        if fit.hessian.is_singular:
            return fit, math.inf
        misfit = spare * math.log(fit.least) if dispersion is None else fit.least / dispersion
        return fit, (misfit + fit.hessian.logdet - np.log(fit.penalty[is_penalised]).sum()) / 2

    # Here the smoothest and the roughest mode of each penalty are shrunk by half.
    sizes = np.log(np.maximum((penalties > 0) @ diagonal, 1e-300) / np.count_nonzero(penalties, axis=1))
    smoothest = sizes - np.log(np.where(penalties > 0, penalties, np.inf).min(axis=1))
    roughest = sizes - np.log(penalties.max(axis=1))
    low, high = roughest + _LOOSEST, smoothest + _STIFFEST
    logs = np.clip(np.where(np.isnan(start), smoothest - 4, start), low, high)
    fit, value = criterion(logs)
    for _ in range(_MOST_STEPS if len(logs) and value < math.inf and spare > 0 else 0):
        noise = fit.least / spare if dispersion is None else dispersion
        own, inverse = np.exp(logs)[:, None] * penalties, 1 / np.where(is_penalised, fit.penalty, np.inf)
        gradient = own @ (fit.point**2 / noise + fit.variances - inverse) / 2
        forces = own * fit.point
        whitened, of_first = forces @ fit.hessian.whitening, forces[:, : quadratic.first]
        through_hessian = whitened @ whitened.T + (of_first * fit.hessian.inverse_pivots) @ of_first.T
        information = ((forces * inverse) @ forces.T - through_hessian) / (2 * noise)

        free = np.flatnonzero(np.where(gradient > 0, logs > low, logs < high))
        # The damping bounds a step where the criterion is flat, and vanishes at the minimum.
        damping = np.diag(np.abs(gradient[free]) / _LONGEST_STEP + 1e-12)
        step = np.zeros(len(logs))
        step[free] = -np.linalg.solve(information[np.ix_(free, free)] + damping, gradient[free])
        step = step / max(1.0, np.abs(step).max() / (2 * _LONGEST_STEP))
        if abs(gradient @ step) < tolerance:
            break
        for share in (1, 0.3, 0.1, 0.01):
            trial, trial_value = criterion(moved := np.clip(logs + share * step, low, high))
            if trial_value < value:
                fit, value, logs = trial, trial_value, moved
                break
        else:
            break
    return fit, logs
