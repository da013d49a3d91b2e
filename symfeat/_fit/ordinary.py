"""Ordinary least squares: solving, iterative refinement, and setting redundant terms aside."""

from dataclasses import dataclass

import numpy as np

from symfeat._data.table import Floats
from symfeat._fit.factorisation import Factorisation, factorise_target
from symfeat._fit.inference import warn_nearly_redundant
from symfeat._solvers.least_squares import OLS, refine, solve_ols
from symfeat._solvers.problem import Exact, exact, to_floats

# Rows times terms: below the first, double-double refinement costs nothing; above the second, too much.
_ALWAYS_DOUBLED, _NEVER_DOUBLED = 2e5, 2e7
_DELICATE = 1e-12  # of the residual sum of squares to the target's


@dataclass(frozen=True)
class Estimate:
    """The result of least squares, plain or penalised."""

    weights: list[Exact]  # of the terms as written
    coefficients: Floats  # of the basis, for the target less its centre
    factor: Floats  # F, with F @ F.T the covariance of the coefficients at unit noise
    rss: float
    parameters: float
    estimated: list[bool]  # False for a term that is redundant, or that the lasso removed
    penalties: Floats | None = None  # of the penalty on each term
    inverse_factor: Floats | None = None  # of the inverse Hessian, which under a penalty is not `factor`


def ordinary(factored: Factorisation) -> Estimate:
    basis = factored.basis
    ols, doubled = _refined(factored, solve_ols(factored.qr, basis.noise))
    weights = _weights(factored, ols, doubled)
    estimated = basis.terms_of(ols.independent.tolist())
    if all(estimated):
        warn_nearly_redundant(factored.plan, ols)
    elif any(weight for weight, is_kept in zip(weights, estimated, strict=True) if not is_kept):
        return _refitted_without_redundant(factored, estimated)
    return Estimate(weights, ols.coefficients[0], ols.inverse_factor, ols.rss, sum(estimated), estimated)


def _weights(factored: Factorisation, ols: OLS, doubled: bool) -> list[Exact]:
    """The exact weights of the terms. What is left of a true zero after double-double refinement is given as zero."""
    high, low = (part.tolist() for part in ols.coefficients)
    noise = 1e-28 * max(map(abs, high)) * doubled
    return factored.weights([exact(a) + exact(b) for a, b in zip(high, low, strict=True)], noise)


def _refitted_without_redundant(factored: Factorisation, estimated: list[bool]) -> Estimate:
    """The fit of the other terms alone, for when a column that was kept has a redundant term inside it."""
    kept = np.flatnonzero(estimated).tolist()
    centred = bool(factored.design.centre)
    smaller = factorise_target(factored.plan.keeping(kept), factored.sample, centred=centred, refined=True)
    estimate = ordinary(smaller)
    weights: list[Exact] = [0] * len(estimated)
    estimated = [False] * len(estimated)
    for i, term in enumerate(kept):
        weights[term], estimated[term] = estimate.weights[i], estimate.estimated[i]
    moved = np.zeros((len(weights), len(kept)))
    for column in range(len(kept)):
        shares = dict(zip(kept, smaller.basis.to_terms([int(i == column) for i in range(len(kept))]), strict=True))
        moved[:, column] = to_floats(factored.basis.from_terms([shares.get(i, 0) for i in range(len(weights))]))
    coefficients, factor = moved @ estimate.coefficients, moved @ estimate.factor
    return Estimate(weights, coefficients, factor, estimate.rss, estimate.parameters, estimated)


def _refined(factored: Factorisation, ols: OLS) -> tuple[OLS, bool]:
    """As much refinement as can matter, and whether it was in double-double. Noisy, large data mostly needs none."""
    values, size = factored.sample.census.rows * len(factored.basis), factored.qr.target_squares
    is_delicate = ols.rss < _DELICATE * size or ols.condition > 1e4
    if values <= (_NEVER_DOUBLED if is_delicate else _ALWAYS_DOUBLED):
        return refine(ols, factored.design.doubled_residual_products, 8, size), True
    if factored.gram_condition and (factored.gram_condition > 1e4 or ols.rss < 1e-5 * size):
        ols = refine(ols, factored.design.residual_products, 1, size)
    return ols, False
