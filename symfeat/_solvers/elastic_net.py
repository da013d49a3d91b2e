"""The elastic net: the penalty l1·|s·w| + l2·(s·w)²/2 on each weight w as written, and least squares under it.

`penalties` has a column for each term, and the rows l1, l2 and the scale s. Without the last row, every s is 1.

However ill-conditioned the terms are, the problem is first solved in doubles, with iterative refinement in multiple
precision. If the result fails the KKT conditions, it is solved in multiple precision throughout. R and N are as in
`scaled`.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import gmpy2
import numpy as np
from gmpy2 import mpfr

from symfeat._caching import cached_property
from symfeat._errors import SymfeatError
from symfeat._solvers.active_set import DOUBLE_ROUNDOFF, ActiveSet, Numbers, minimise
from symfeat._solvers.linalg import Floats, sum_of_squares, upper_factor, upper_inverse
from symfeat._solvers.problem import QR, Exact, Expansion, combined, terms_in
from symfeat._solvers.scaled import ScaledBasis, ScaledTerms, to_mpfr

_REFINEMENT_BITS = 190
_MOST_MPFR_TERMS = 1000  # The cost is cubic, and this many take minutes.


def _scales(penalties: Floats) -> Floats:
    return penalties[2] if len(penalties) > 2 else np.ones(penalties.shape[1])


def penalty_at(penalties: Floats, weights: Floats) -> float:
    sizes = np.abs(_scales(penalties) * weights)
    return float(np.sum((penalties[0] + penalties[1] * sizes / 2) * sizes))  # a bare square could overflow


def penalty_gradient(penalties: Floats, weights: Floats) -> Floats:
    scales = _scales(penalties)
    gradient: Floats = scales * (penalties[0] * np.sign(weights) + penalties[1] * (scales * weights))
    return gradient


class _Solved(NamedTuple):
    weights: list[Exact]
    converged: bool
    inverse_factor: Floats
    of_weights: Floats  # the same factor for the weights
    find_hat_factor: Callable[[], Floats]  # R @ F, a square root of the hat matrix


class ElasticNet:
    """The weights that minimise RSS/2 and the penalty. Terms with no penalty must be independent of each other."""

    def __init__(
        self, qr: QR, expansion: Expansion, penalties: Floats, start: Sequence[Exact] = (), written: Expansion = ()
    ) -> None:
        """A `start` near the weights saves time, and does not change the result.

        `written` has the terms' own expansions, if `expansion` gives some as the others that they equal on the rows.
        """
        basis = ScaledBasis(qr)
        scale_terms = functools.partial(ScaledTerms, basis, expansion, *penalties)
        self._solved = _solve(scale_terms, start or [0] * len(expansion))
        self.weights = self._solved.weights
        self.converged = self._solved.converged
        self.coefficients = combined(expansion, self.weights)  # on the basis
        # This is F, with F @ F.T = N.T @ inverse(N @ R.T @ R @ N.T + diag(l2)) @ N over the active terms.
        self.inverse_factor = self._solved.inverse_factor / basis.column_scales[:, None]
        self.written_factor = self.inverse_factor  # the same with the written N
        if replaced := [term for term, own in enumerate(written) if own != expansion[term]]:
            identity = np.eye(len(self.inverse_factor))
            own, used = (terms_in(identity, [each[term] for term in replaced]) for each in (written, expansion))
            self.written_factor = self.inverse_factor + (own - used) @ self._solved.of_weights[replaced]

    @cached_property
    def _hat_factor(self) -> Floats:
        return self._solved.find_hat_factor()

    @property
    def parameters(self) -> float:
        """The effective number of weights, which is the trace of the hat matrix."""
        return sum_of_squares(self._hat_factor)

    @property
    def covariance_factor(self) -> Floats:
        """A factor of the covariance of the coefficients at unit noise, by the sandwich formula."""
        return self.written_factor @ self._hat_factor.T


@np.errstate(all="ignore")  # An `mpfr` may be out of the range of doubles, and an attempt in doubles may diverge.
def _solve(scale_terms: Callable[[], ScaledTerms], start: Sequence[Exact]) -> _Solved:
    """`scale_terms` gives the problem at the current precision."""
    with gmpy2.context(precision=_REFINEMENT_BITS):
        terms = scale_terms()
        if refined := _solve_in_doubles(terms, start):
            return refined
    if len(start) > _MOST_MPFR_TERMS:
        raise SymfeatError(
            f"These {len(start):,} terms are too nearly dependent for so small a penalty. "
            "Centre and scale the inputs with scale(x), raise the penalty, or use fewer terms."
        )
    for multiple in (1, 2, 4):
        with gmpy2.context(precision=multiple * _bits_needed(terms)):
            solution = _solve_in_mpfr(scale_terms(), start)
        if solution.converged:
            break
    return solution


def _solve_in_doubles(terms: ScaledTerms, start: Sequence[Exact]) -> _Solved | None:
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
        return _Solved([0] * len(l2), True, expansion[:0].T, np.zeros((len(l2), 0)), lambda: design[:, :0])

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
    of_weights = np.zeros((len(l2), len(active)))
    of_weights[active] = inverse / terms.term_scales[active, None].astype(float)
    return _Solved(terms.unscaled_weights(weights), True, factor, of_weights, lambda: terms.basis.factor @ factor)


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


def _solve_in_mpfr(terms: ScaledTerms, start: Sequence[Exact]) -> _Solved:
    hessian, rhs = terms.normal_equations()
    search, weights = ActiveSet(hessian), terms.scaled_weights(start)
    converged = minimise(search, rhs, terms.l1, weights)
    inverse = np.full((len(weights), len(search.terms)), mpfr(0))
    inverse[search.terms] = search.inverse_factor
    converged = converged and abs(inverse).max(initial=0) ** 2 * search.roundoff < 1e-20
    factor = terms.to_basis(inverse)
    hat_factor = functools.partial(terms.basis.times, factor, gmpy2.get_context().precision)
    of_weights = inverse.astype(float) / terms.term_scales[:, None].astype(float)
    return _Solved(terms.unscaled_weights(weights), bool(converged), factor.astype(float), of_weights, hat_factor)


def _bits_needed(terms: ScaledTerms) -> int:
    """The bits that it takes to square the smallest entry of N, and to resolve the smallest penalty beside that."""
    entry, penalty = (min([mpfr(1), *abs(each[each != 0])]) for each in (terms.entries, np.append(terms.l1, terms.l2)))
    return int(197 - 2 * gmpy2.get_exp(entry) - gmpy2.get_exp(penalty))
