"""Ridge, lasso and elastic net on the weights as written, however ill-conditioned the terms are.

The problem is solved in doubles, with iterative refinement in multiple precision. If the result fails the KKT
conditions, the normal equations are solved in multiple precision throughout. R and N are as in `scaled`.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import gmpy2
import numpy as np
from gmpy2 import mpfr

from symfeat._errors import SymfeatError
from symfeat._solvers.active_set import DOUBLE_ROUNDOFF, ActiveSet, Numbers, minimise
from symfeat._solvers.linalg import Floats, upper_factor, upper_inverse
from symfeat._solvers.problem import QR, Exact, Expansion
from symfeat._solvers.scaled import RANK_TOLERANCE, ScaledBasis, ScaledTerms, to_mpfr

_REFINEMENT_BITS = 190
_MOST_MPFR_TERMS = 1000  # the cost is cubic, and this many take minutes


@dataclass(frozen=True)
class Penalised:
    weights: list[Exact]
    converged: bool
    # F in basis coordinates, with F @ F.T = N.T @ inverse(N @ R.T @ R @ N.T + diag(l2)) @ N over the active terms.
    inverse_factor: Floats
    hat_factor: Callable[[], Floats]  # R @ F, a square root of the hat matrix


def solve_penalised(
    qr: QR, expansion: Expansion, l1: Floats, l2: Floats, *, start: Sequence[Exact] | None = None
) -> Penalised:
    """Minimise |factor @ b - projection|**2 / 2 + l2 @ w**2 / 2 + l1 @ |w|, where b = N.T @ w.

    An unpenalised term that depends on earlier unpenalised ones gets weight 0. `start` only saves time.
    """
    basis = ScaledBasis(qr)
    l1, l2 = np.asarray(l1, dtype=float), np.asarray(l2, dtype=float)
    redundant = _redundant(basis, expansion, np.flatnonzero((l1 == 0) & (l2 == 0)).tolist())
    kept = [term for term in range(len(expansion)) if term not in redundant]
    if not kept:
        return _all_zero(len(expansion), basis)
    guess = [0 if start is None else start[term] for term in kept]
    solution = _solve(basis, [expansion[term] for term in kept], l1[kept], l2[kept], guess)
    found = dict(zip(kept, solution.weights, strict=True))
    weights = [found.get(term, 0) for term in range(len(expansion))]
    return replace(solution, weights=weights, inverse_factor=solution.inverse_factor / basis.column_scales[:, None])


def _all_zero(count: int, basis: ScaledBasis) -> Penalised:
    return Penalised([0] * count, True, np.zeros((basis.factor.shape[1], 0)), lambda: basis.factor[:, :0])


@np.errstate(over="ignore", under="ignore")  # an `mpfr` may be out of the range of doubles
def _solve(basis: ScaledBasis, expansion: Expansion, l1: Floats, l2: Floats, start: Sequence[Exact]) -> Penalised:
    with gmpy2.context(precision=_REFINEMENT_BITS):
        terms = ScaledTerms(basis, expansion, l1, l2)
        if refined := _solve_in_doubles(terms, start):
            return refined
    if len(expansion) > _MOST_MPFR_TERMS:
        raise SymfeatError(
            f"These {len(expansion):,} terms are too nearly dependent for so small a penalty. "
            "Centre and scale the inputs with scale(x), raise the penalty, or use fewer terms."
        )
    for multiple in (1, 2, 4):
        with gmpy2.context(precision=multiple * _bits_needed(terms)):
            solution = _solve_in_mpfr(ScaledTerms(basis, expansion, l1, l2), start)
        if solution.converged:
            break
    return solution


def _solve_in_doubles(terms: ScaledTerms, start: Sequence[Exact]) -> Penalised | None:
    """Find the active set and its signs, and refine its weights. The result must meet the KKT conditions."""
    expansion, l2 = terms.rounded(), terms.l2.astype(float)
    design = terms.basis.factor @ expansion.T
    thresholds = np.minimum(terms.l1.astype(float), 1e100)
    active, guess = np.arange(len(l2)), np.zeros(len(l2))
    if thresholds.any():
        search = ActiveSet(design.T @ design + np.diag(l2))
        guess = terms.scaled_weights(start).astype(float)
        if not minimise(search, terms.basis.projection @ design, thresholds, guess):
            return None
        active = np.sort(np.array(search.terms, dtype=np.intp))
    if not len(active):
        return _all_zero(len(l2), terms.basis)

    stacked = np.vstack([design[:, active], np.diag(np.sqrt(l2[active]))])
    upper = upper_factor(stacked)
    if not upper.diagonal().all():
        return None
    inverse = upper_inverse(upper)
    # The inverse factor loses as many digits as this has. Large problems trade some of them for time.
    if not abs(inverse).max() < (1e6 if len(active) <= 100 else 1e10):
        return None
    signs = np.where(guess < 0, -1, 1)
    refined = _refine(terms, active, inverse, terms.l1 * signs)
    if refined is None:
        return None

    weights, gradient = refined
    # The slack admits an exact tie, as between two copies of a term, but not a penalty that drowns in rounding.
    violated = abs(gradient.astype(float)) + DOUBLE_ROUNDOFF > thresholds * (1 + 1e-9)
    if np.delete(violated, active).any() or ((weights * signs < 0) & (terms.l1 != 0)).any():
        return None
    factor = expansion[active].T @ inverse
    return Penalised(terms.unscaled_weights(weights), True, factor, lambda: terms.basis.factor @ factor)


def _refine(terms: ScaledTerms, active: Numbers, inverse: Floats, l1_slope: Numbers) -> tuple[Numbers, Numbers] | None:
    """Iterative refinement of the active weights. Returns all weights, and the gradient there without the l1 part.

    Only the products with N cancel badly, so only they and the weights need more than doubles.
    """
    factor, projection = terms.basis.factor, terms.basis.projection
    weights = np.full(len(l1_slope), mpfr(0))
    previous = np.inf
    for _ in range(30):
        residual = factor @ terms.to_basis(weights).astype(float) - projection
        gradient = terms.from_basis(to_mpfr(residual @ factor)) + terms.l2 * weights
        whitened = (gradient + l1_slope)[active].astype(float) @ inverse
        error = float(np.linalg.norm(whitened))
        if not error < previous / 4:
            return (weights, gradient) if error < 1e-11 else None
        weights[active] -= to_mpfr(inverse @ whitened)
        previous = error
    return weights, gradient


def _solve_in_mpfr(terms: ScaledTerms, start: Sequence[Exact]) -> Penalised:
    hessian, rhs = terms.normal_equations()
    search, weights = ActiveSet(hessian), terms.scaled_weights(start)
    converged = minimise(search, rhs, terms.l1, weights)
    inverse = np.full((len(weights), len(search.terms)), mpfr(0))
    inverse[search.terms] = search.inverse_factor
    converged = converged and abs(inverse).max(initial=0) ** 2 * search.roundoff < 1e-20
    factor = terms.to_basis(inverse)
    hat_factor = functools.partial(terms.basis.times, factor, gmpy2.get_context().precision)
    return Penalised(terms.unscaled_weights(weights), bool(converged), factor.astype(float), hat_factor)


def _redundant(basis: ScaledBasis, expansion: Expansion, unpenalised: list[int]) -> set[int]:
    """The unpenalised terms that lie in the span of those before them, to within the rounding error of R."""
    if not unpenalised or len(basis.factor) == basis.factor.shape[1]:
        return set()
    rows = [expansion[term] for term in unpenalised]
    with gmpy2.context() as context:
        context.precision = 2 * _bits_needed(ScaledTerms(basis, rows))
        terms = ScaledTerms(basis, rows)
        independent = ActiveSet(terms.normal_equations()[0])
        for position in range(len(rows)):
            coefficients, schur = independent.regress(position)
            combination = np.full(len(rows), mpfr(0))
            combination[independent.terms], combination[position] = -coefficients, mpfr(1)
            in_basis = terms.to_basis(combination)
            if schur > RANK_TOLERANCE**2 * (in_basis @ in_basis):
                independent.add(position, coefficients, schur)
    return set(unpenalised) - {unpenalised[position] for position in independent.terms}


def _bits_needed(terms: ScaledTerms) -> int:
    """The bits that it takes to square the smallest entry of N, and to resolve the smallest penalty beside that."""
    entry, penalty = (min([mpfr(1), *abs(each[each != 0])]) for each in (terms.entries, np.append(terms.l1, terms.l2)))
    return int(197 - 2 * gmpy2.get_exp(entry) - gmpy2.get_exp(penalty))
