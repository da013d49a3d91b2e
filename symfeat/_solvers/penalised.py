"""Ridge, lasso and elastic net on the weights as written, however ill-conditioned the terms are."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Context, Decimal, getcontext, localcontext

import numpy as np

from symfeat._errors import SymfeatError
from symfeat._solvers.active_set import ActiveSet, Numbers, minimise
from symfeat._solvers.problem import Exact, Expansion, Floats, Triangle, exact
from symfeat._solvers.scaled import RANK_TOLERANCE, ScaledBasis, ScaledTerms, to_decimal, to_decimals

_RESIDUAL_DIGITS = 50
_DOUBLE_NOISE = 2e-15
_MOST_DECIMAL_TERMS = 1000  # the cost is cubic, and this many take minutes


@dataclass(frozen=True)
class Penalised:
    weights: list[Exact]
    converged: bool
    # F in basis coordinates, with F @ F.T = N.T @ inverse(N @ R.T @ R @ N.T + diag(l2)) @ N over the active terms.
    inverse_factor: Floats


def solve_penalised(
    triangle: Triangle, expansion: Expansion, l1: Floats, l2: Floats, *, start: Sequence[Exact] | None = None
) -> Penalised:
    """Minimise |factor @ b - projection|**2 / 2 + l2 @ w**2 / 2 + l1 @ |w|, where b = N.T @ w.

    An unpenalised term that depends on earlier unpenalised ones gets weight 0. `start` only saves time.
    """
    basis = ScaledBasis(triangle)
    l1, l2 = np.asarray(l1, dtype=float), np.asarray(l2, dtype=float)
    redundant = _redundant(basis, expansion, np.flatnonzero((l1 == 0) & (l2 == 0)).tolist())
    kept = [term for term in range(len(expansion)) if term not in redundant]
    weights: list[Exact] = [0] * len(expansion)
    if not kept:
        return Penalised(weights, True, np.zeros((len(basis.column_scales), 0)))
    guess = [0 if start is None else start[term] for term in kept]
    solution = _solve(basis, [expansion[term] for term in kept], l1[kept], l2[kept], guess)
    for term, weight in zip(kept, solution.weights, strict=True):
        weights[term] = weight
    return Penalised(weights, solution.converged, solution.inverse_factor / basis.column_scales[:, None])


def _solve(basis: ScaledBasis, expansion: Expansion, l1: Floats, l2: Floats, start: Sequence[Exact]) -> Penalised:
    with localcontext(Context(prec=_RESIDUAL_DIGITS)):
        terms = ScaledTerms(basis, expansion, l2)
        scaled_l1 = _scaled_l1(terms, l1)
        solution = _solve_in_doubles(terms, scaled_l1, _scaled_weights(terms, start))
        if solution is not None:
            return solution
        digits = _digits_needed(terms, scaled_l1)
    if len(expansion) > _MOST_DECIMAL_TERMS:
        raise SymfeatError(
            f"These {len(expansion):,} terms are too nearly dependent for so small a penalty. "
            "Centre and scale the inputs with scale(x), raise the penalty, or use fewer terms."
        )
    for precision in (digits, 2 * digits, 4 * digits):
        with localcontext(Context(prec=precision)):
            terms = ScaledTerms(basis, expansion, l2)
            solution = _solve_in_decimals(terms, _scaled_l1(terms, l1), _scaled_weights(terms, start))
        if solution.converged:
            break
    assert solution is not None
    return solution


def _solve_in_doubles(terms: ScaledTerms, l1: Numbers, start: Numbers) -> Penalised | None:
    """Find the non-zero terms and their signs, refine their weights, and return them only if they prove optimal."""
    from scipy.linalg import blas, lapack, qr

    expansion, l2 = terms.rounded(), terms.l2.astype(float)
    columns = terms.basis.factor @ expansion.T
    thresholds = np.minimum(l1.astype(float), 1e100)
    active, guess = np.arange(len(l2)), np.zeros(len(l2))
    if thresholds.any():
        search, guess = ActiveSet(columns.T @ columns + np.diag(l2), _DOUBLE_NOISE), start.astype(float)
        if not minimise(search, terms.basis.projection @ columns, thresholds, guess):
            return None
        active = np.sort(np.array(search.terms, dtype=np.intp))
    if not len(active):
        return Penalised([0] * len(l2), True, np.zeros((expansion.shape[1], 0)))

    stacked = np.vstack([columns[:, active], np.diag(np.sqrt(l2[active]))])
    inverse, singular = lapack.dtrtri(qr(stacked, mode="raw", overwrite_a=True, check_finite=False)[1])
    # The inverse factor loses as many digits as this has. Large problems trade some of them for time.
    if singular or not abs(inverse).max() < (1e6 if len(active) <= 100 else 1e10):
        return None
    signs = np.where(guess < 0, -1, 1)
    refined = _refine(terms, active, inverse, l1 * signs)
    if refined is None:
        return None

    weights, descent = refined
    resting = np.ones(len(l2), dtype=bool)
    resting[active] = False
    # The slack admits an exact tie, as between two copies of a term, but not a penalty that drowns in rounding.
    could_enter = abs(descent.astype(float)) + _DOUBLE_NOISE > thresholds * (1 + 1e-9)
    if (could_enter & resting).any() or ((weights * signs < 0) & (l1 != 0)).any():
        return None
    return Penalised(_as_written(terms, weights), True, blas.dtrmm(1.0, inverse, expansion[active].T, side=1))


def _refine(terms: ScaledTerms, active: Numbers, inverse: Floats, pull: Numbers) -> tuple[Numbers, Numbers] | None:
    """The weights at which the active terms' descent equals `pull`, and every term's descent there.

    Only the products with N cancel badly, so only they and the weights need more than doubles.
    """
    factor, projection = terms.basis.factor, terms.basis.projection
    weights = np.full(len(pull), Decimal(0))
    previous = np.inf
    for _ in range(30):
        residual = projection - factor @ terms.to_basis(weights).astype(float)
        descent = terms.from_basis(to_decimals(residual @ factor)) - terms.l2 * weights
        whitened = (descent - pull)[active].astype(float) @ inverse
        error = float(np.linalg.norm(whitened))
        if not error < previous / 4:
            return (weights, descent) if error < 1e-11 else None
        weights[active] += to_decimals(inverse @ whitened)
        previous = error
    return weights, descent


def _solve_in_decimals(terms: ScaledTerms, l1: Numbers, weights: Numbers) -> Penalised:
    hessian, moments = terms.normal_equations()
    search = ActiveSet(hessian, _decimal_noise())
    converged = minimise(search, moments, l1, weights)
    inverse = np.full((len(weights), len(search.terms)), Decimal(0))
    inverse[search.terms] = search.inverse_factor
    converged = converged and abs(inverse).max(initial=0) ** 2 * search.noise < Decimal("1e-20")
    return Penalised(_as_written(terms, weights), bool(converged), terms.to_basis(inverse).astype(float))


def _redundant(basis: ScaledBasis, expansion: Expansion, unpenalised: list[int]) -> set[int]:
    """The unpenalised terms that add nothing but the basis's rounding noise to those before them."""
    if not unpenalised or len(basis.factor) == basis.factor.shape[1]:
        return set()
    rows, no_penalty = [expansion[term] for term in unpenalised], np.zeros(len(unpenalised))
    with localcontext(Context(prec=_RESIDUAL_DIGITS)) as context:
        context.prec = 2 * _digits_needed(ScaledTerms(basis, rows, no_penalty), to_decimals(no_penalty))
        terms = ScaledTerms(basis, rows, no_penalty)
        independent = ActiveSet(terms.normal_equations()[0], _decimal_noise())
        for position in range(len(rows)):
            imitation, missed = independent.project(position)
            difference = np.full(len(rows), Decimal(0))
            difference[independent.terms], difference[position] = -imitation, Decimal(1)
            coefficients = terms.to_basis(difference)
            if missed > Decimal(RANK_TOLERANCE) ** 2 * (coefficients @ coefficients):
                independent.add(position, imitation, missed)
    return set(unpenalised) - {unpenalised[position] for position in independent.terms}


def _digits_needed(terms: ScaledTerms, l1: Numbers) -> int:
    """Enough to square the smallest part of a term, and to see the smallest penalty beside that."""

    def orders_below_one(values: Numbers) -> int:
        return max([0, *(-value.adjusted() for value in values if value)])

    return 56 + 2 * orders_below_one(terms.entries) + max(orders_below_one(terms.l2), orders_below_one(l1))


def _decimal_noise() -> Decimal:
    return Decimal(10) ** (6 - getcontext().prec)


def _scaled_l1(terms: ScaledTerms, l1: Floats) -> Numbers:
    scaled: Numbers = to_decimals(l1) / (terms.sizes * Decimal(terms.basis.target_scale))
    return scaled


def _scaled_weights(terms: ScaledTerms, weights: Sequence[Exact]) -> Numbers:
    scaled: Numbers = np.array([to_decimal(weight) for weight in weights], dtype=object) / terms.weight_units
    return scaled


def _as_written(terms: ScaledTerms, weights: Numbers) -> list[Exact]:
    return [exact(weight) if weight else 0 for weight in weights * terms.weight_units]
