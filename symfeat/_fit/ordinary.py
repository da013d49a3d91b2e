"""Ordinary least squares: solving, iterative refinement, and setting redundant terms aside."""

from dataclasses import dataclass

import numpy as np

from symfeat._data.table import Floats
from symfeat._fit.factorisation import Factorisation, factorise_target
from symfeat._fit.inference import warn_nearly_redundant
from symfeat._solvers.least_squares import OLS, refine, solve_ols
from symfeat._solvers.problem import Exact, exact, to_float, to_floats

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
    rough = solve_ols(factored.qr, basis.noise)
    doubled = _is_doubled(factored, rough)
    ols = _refined(factored, rough, doubled)
    weights = _weights(factored, ols, doubled)
    estimated = basis.terms_of(ols.independent.tolist())
    if all(estimated):
        warn_nearly_redundant(factored.plan, ols)
    elif any(weight for weight, is_kept in zip(weights, estimated, strict=True) if not is_kept):
        return _refitted_without_redundant(factored, estimated)
    return Estimate(weights, ols.coefficients[0], ols.inverse_factor, ols.rss, sum(estimated), estimated)


def _weights(factored: Factorisation, ols: OLS, doubled: bool) -> list[Exact]:
    """What is left of a true zero after double-double refinement is given as zero."""
    basis, (high, low) = factored.basis, (part.tolist() for part in ols.coefficients)
    largest = max(map(abs, high))
    noise = 1e-28 * largest * doubled
    coefficients = [0 if abs(a) < noise else exact(a) + exact(b) for a, b in zip(high, low, strict=True)]
    weights = factored.uncentred(basis.to_terms(coefficients))
    if not noise or min(map(abs, weights)) > noise * basis.largest_term_size:
        return weights
    faint = [w if abs(to_float(w)) < noise * size else 0 for w, size in zip(weights, basis.term_sizes(), strict=True)]
    # Far from the origin even a real weight is as small as magnified noise, but the fit would miss it.
    if not any(faint) or np.abs(to_floats(basis.from_terms(faint))).max() > 1e-17 * largest:
        return weights
    return [weight - rest for weight, rest in zip(weights, faint, strict=True)]


def _refitted_without_redundant(factored: Factorisation, estimated: list[bool]) -> Estimate:
    """A column that was kept has a redundant term inside it, so that term's weight is not 0 in this basis."""
    kept = np.flatnonzero(estimated).tolist()
    plan, centred = factored.plan.keeping(kept), bool(factored.design.centre)
    smaller = factorise_target(plan, factored.sample, centred=centred, refined=True)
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


def _is_doubled(factored: Factorisation, ols: OLS) -> bool:
    values = factored.sample.census.rows * len(factored.basis)
    delicate = ols.rss < _DELICATE * factored.qr.target_squares or ols.condition > 1e4
    return values <= _ALWAYS_DOUBLED or (delicate and values <= _NEVER_DOUBLED)


def _refined(factored: Factorisation, ols: OLS, doubled: bool) -> OLS:
    """As much refinement as can matter. On noisy, well-conditioned large data that is none."""
    size = factored.qr.target_squares
    if doubled:
        return refine(ols, factored.design.doubled_residual_products, 8, size)
    if factored.gram_condition and (factored.gram_condition > 1e4 or ols.rss < 1e-5 * size):
        return refine(ols, factored.design.residual_products, 1, size)
    return ols
