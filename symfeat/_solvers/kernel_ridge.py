"""Ridge regression in its dual form: a coefficient for each row instead of a weight for each term."""

from dataclasses import dataclass

import numpy as np

from symfeat._errors import DataError
from symfeat._solvers.linalg import Floats, cholesky, upper_inverse

_VALUES_AT_ONCE = 1 << 21
_TOO_LARGE = "The kernel's values are too large beside l2 for double precision. Pass standardize=True, or raise l2."


@dataclass(frozen=True)
class Dual:
    """intercept + Σ coefficient*kernel(z, point). The polynomial kernel's constant part is in the intercept."""

    points: Floats
    gamma: float
    degree: int | None  # None for the Gaussian kernel
    coefficients: Floats
    intercept: float

    def __call__(self, values: Floats) -> Floats:
        size = max(1, _VALUES_AT_ONCE // len(self.points))
        pieces = (values[start : start + size] for start in range(0, len(values), size))
        sums = [kernel(piece, self.points, self.gamma, self.degree) @ self.coefficients for piece in pieces]
        return np.concatenate([np.zeros(0), *(part + self.intercept for part in sums)])


def kernel(left: Floats, right: Floats, gamma: float, degree: int | None) -> Floats:
    from scipy.spatial.distance import cdist

    with np.errstate(all="ignore"):
        # Distances come from differences, as |a|² + |b|² - 2a·b cancels for inputs far from 0.
        matrix: Floats = cdist(left, right, "sqeuclidean") if degree is None else left @ right.T
        matrix *= gamma
        if degree is None:
            return np.exp(np.negative(matrix, out=matrix), out=matrix)
        matrix += 1
        matrix **= degree
        matrix -= 1
        return matrix


def default_gamma(points: Floats, weight: Floats, degree: int | None) -> float:
    """The default is 1 for a polynomial kernel, and one over the total variance for the Gaussian."""
    variance = float(np.average((points - np.average(points, 0, weight)) ** 2, 0, weight).sum())
    return 1.0 if degree or not variance else 1 / variance


def solve_dual(
    points: Floats, target: Floats, weight: Floats, gamma: float, degree: int | None, l2: float, constant: str
) -> tuple[Dual, Floats, float]:
    """The model, its residuals and its effective number of weights. `constant` is "free", "penalised" or "absent"."""
    from scipy.linalg import cho_solve

    ridge = l2 / weight
    matrix = kernel(points, points, gamma, degree)
    matrix += constant == "penalised"
    rounding = 2.0**-52 * float(matrix.trace())
    matrix[np.diag_indices_from(matrix)] += ridge
    factor = cholesky(matrix, overwrite=True)
    if factor is None:
        raise DataError(_TOO_LARGE)
    coefficients, of_ones = cho_solve(
        (factor, False), np.column_stack([target, np.ones(len(target))]), check_finite=False
    ).T
    inverse = upper_inverse(factor, overwrite=True)
    parameters = len(target) - float(np.einsum("ij,ij->i", inverse, inverse) @ ridge)
    intercept = float(coefficients.sum()) if constant == "penalised" else 0.0
    if constant == "free":
        intercept = float(coefficients.sum() / of_ones.sum())
        coefficients = coefficients - intercept * of_ones
        parameters += float(ridge @ of_ones**2 / of_ones.sum())
    dual, residuals = Dual(points, gamma, degree, np.ascontiguousarray(coefficients), intercept), ridge * coefficients
    if rounding > 1e-4 * ridge.min():
        # That bound is seldom reached, so the predictions are set against the residuals that the equations imply.
        mismatch, spread = target - residuals - dual(points), target - np.average(target, weights=weight)
        if not weight @ mismatch**2 <= weight @ (1e-3 * spread) ** 2 + weight @ (1e-9 * target) ** 2:
            raise DataError(_TOO_LARGE)
    return dual, residuals, parameters
