"""Least squares without a penalty: solving, refining, and setting redundant terms aside."""

import math

import numpy as np

from symfeat._fit.reduced import Estimate, Reduced
from symfeat._fit.shared import (
    estimated_terms,
    warn_doubtful,
)
from symfeat._solvers.least_squares import Solution, refine, solve
from symfeat._solvers.problem import Exact, exact, to_float, to_floats

# Rows times terms: below the first, double-double refinement costs nothing; above the second, too much.
_ALWAYS_DOUBLED, _NEVER_DOUBLED = 2e5, 2e7


def ordinary(reduced: Reduced) -> Estimate:
    basis = reduced.basis
    rough = solve(reduced.triangle, basis.noise)
    solution = _refined(reduced, rough)
    weights = _weights(reduced, solution, _is_doubled(reduced, rough))
    estimated = estimated_terms(basis, solution.independent)
    if any(weight for weight, is_kept in zip(weights, estimated, strict=True) if not is_kept):
        return _refitted_without_redundant(reduced, estimated)
    if all(estimated):
        warn_doubtful(reduced.task, basis, solution)
    return Estimate(
        weights, solution.coefficients[0], solution.inverse_factor, solution.residual, sum(estimated), estimated
    )


def _weights(reduced: Reduced, solution: Solution, doubled: bool) -> list[Exact]:
    """What is left of a true zero after double-double refinement is given as zero."""
    basis, (high, low) = reduced.basis, (part.tolist() for part in solution.coefficients)
    largest = max(map(abs, high))
    noise = 1e-28 * largest * doubled
    coefficients = [0 if abs(a) < noise else exact(a) + exact(b) for a, b in zip(high, low, strict=True)]
    weights = reduced.with_offset(basis.to_terms(coefficients))
    if not noise:
        return weights
    faint = [w if abs(to_float(w)) < noise * size else 0 for w, size in zip(weights, basis.term_sizes(), strict=True)]
    # Far from the origin even a real weight is as small as magnified noise, but the fit would miss it.
    if not any(faint) or np.abs(to_floats(basis.from_terms(faint))).max() > 1e-17 * largest:
        return weights
    return [weight - rest for weight, rest in zip(weights, faint, strict=True)]


def _refitted_without_redundant(reduced: Reduced, estimated: list[bool]) -> Estimate:
    """A column that was kept has a redundant term inside it, so that term's weight is not 0 in this basis."""
    kept = np.flatnonzero(estimated).tolist()
    smaller = Reduced.of(reduced.task.keeping(kept), centre=bool(reduced.squares.offset))
    estimate = ordinary(smaller)
    weights: list[Exact] = [0] * len(estimated)
    estimated = [False] * len(estimated)
    for i, term in enumerate(kept):
        weights[term], estimated[term] = estimate.weights[i], estimate.estimated[i]
    moved = np.zeros((len(weights), len(kept)))
    for column in range(len(kept)):
        shares = dict(zip(kept, smaller.basis.to_terms([int(i == column) for i in range(len(kept))]), strict=True))
        moved[:, column] = to_floats(reduced.basis.from_terms([shares.get(i, 0) for i in range(len(weights))]))
    return Estimate(
        weights,
        moved @ estimate.coefficients,
        moved @ estimate.factor,
        estimate.squares,
        estimate.parameters,
        estimated,
    )


def _is_doubled(reduced: Reduced, solution: Solution) -> bool:
    values = reduced.task.sample.census.rows * len(reduced.basis)
    delicate = solution.residual < 1e-12 * reduced.triangle.size or solution.condition > 1e4
    return values <= _ALWAYS_DOUBLED or (delicate and values <= _NEVER_DOUBLED)


def _refined(reduced: Reduced, solution: Solution) -> Solution:
    """As much refinement as can matter. On noisy, well-conditioned large data that is none."""
    size = reduced.triangle.size
    if _is_doubled(reduced, solution):
        # What a step leaves undone is this share of it, so a step below the floor is the last that could matter.
        share = min(1.0, 1e-15 * max(solution.condition, 1.0) ** 2)
        floor = max(1e-20 * math.sqrt(solution.residual) / share, 1e-26 * math.sqrt(size))
        return refine(solution, reduced.squares.doubled_gradient, 8, floor)
    if reduced.products_condition and (reduced.products_condition > 1e4 or solution.residual < 1e-5 * size):
        return refine(solution, reduced.squares.gradient, 1, 0.0)
    return solution
