"""An active-set method for min w @ H @ w / 2 - rhs @ w + l1 @ |w|, in doubles or in multiple precision alike.

It takes Newton steps on the non-zero weights with their signs fixed, and then admits the term that most violates the
KKT conditions.
"""

from typing import Any, TypeAlias

import gmpy2
import numpy as np
from numpy.typing import NDArray

Numbers: TypeAlias = NDArray[Any]  # doubles, or gmpy2's `mpfr`s as objects

DOUBLE_ROUNDOFF = 2e-15


class ActiveSet:
    """The terms whose weights may be non-zero, and a factor W such that W @ W.T is the inverse of their block of H.

    H has a diagonal of about 1, and `roundoff` is the relative rounding error of a sum of products.
    """

    def __init__(self, hessian: Numbers) -> None:
        roundoff = gmpy2.exp2(20 - gmpy2.get_context().precision) if hessian.dtype == object else DOUBLE_ROUNDOFF
        self.hessian, self.roundoff, self.zero = hessian, roundoff, roundoff * 0
        self.terms: list[int] = []
        self._storage = np.full(hessian.shape, self.zero)

    @property
    def inverse_factor(self) -> Numbers:
        return self._storage[: len(self.terms), : len(self.terms)]

    def regress(self, term: int) -> tuple[Numbers, Any]:
        """The coefficients of `term` regressed on the active terms, and its Schur complement in H.

        That is its squared distance from their span. It is given as 0 if it is within rounding error of 0.
        """
        cholesky_row = self.hessian[term, self.terms] @ self.inverse_factor
        coefficients = self.inverse_factor @ cholesky_row
        schur = self.hessian[term, term] - cholesky_row @ cholesky_row
        return coefficients, schur if schur > self.roundoff * (1 + coefficients @ coefficients) else 0

    def add(self, term: int, coefficients: Numbers, schur: Any) -> None:
        size, inverse_pivot = len(self.terms), schur**-0.5
        self._storage[:size, size] = coefficients * -inverse_pivot
        self._storage[size, :size] = self.zero
        self._storage[size, size] = inverse_pivot
        self.terms.append(term)

    def try_add(self, term: int) -> bool:
        coefficients, schur = self.regress(term)
        if schur:
            self.add(term, coefficients, schur)
        return bool(schur)

    def drop(self, position: int) -> None:
        remove_from_inverse_factor(self.inverse_factor, position)
        self.terms[position] = self.terms[-1]
        self.terms.pop()


def remove_from_inverse_factor(factor: Numbers, position: int) -> None:
    """Downdate W in place: factor[:-1, :-1] becomes W without one term, whose place the last term takes."""
    reflector = factor[position].copy()
    reflector[-1] += (reflector @ reflector) ** 0.5 * (1 if reflector[-1] > 0 else -1)
    factor[position] = factor[-1]
    # A Householder reflection gathers all that depends on the term in the last column.
    factor -= np.outer(factor @ reflector, reflector * (2 / (reflector @ reflector)))


def minimise(active: ActiveSet, rhs: Numbers, l1: Numbers, weights: Numbers) -> bool:
    """Move `weights` in place from a guess to the minimiser. False means that the precision did not suffice.

    `active` starts empty, or as it was left with these weights. Terms without an l1 penalty must be independent of
    each other.
    """
    is_new = np.ones(len(weights), bool)
    is_new[active.terms] = False
    if not all(active.try_add(int(term)) for term in np.flatnonzero(is_new & (l1 == 0))):
        return False
    for term in np.flatnonzero(is_new & (l1 != 0) & (weights != 0)):
        if not active.try_add(int(term)):
            weights[term] = active.zero
    signs = np.where(weights < 0, -1, 1)

    stationary = False
    for _ in range(101 + 50 * len(weights)):
        gradient = weights[active.terms] @ active.hessian[active.terms] - rhs
        if stationary:
            violation = abs(gradient) - l1
            violation[active.terms] = active.zero
            entering = int(np.argmax(violation))
            if violation[entering] <= active.roundoff * (1 + abs(weights).sum()):
                return True
            signs[entering] = 1 if gradient[entering] < 0 else -1
            if not active.try_add(entering):
                if not _swap(active, entering, violation[entering], l1, weights, signs):
                    return False
                gradient = weights[active.terms] @ active.hessian[active.terms] - rhs
        stationary = _newton_step(active, gradient, l1, weights, signs)
    return False


def _newton_step(active: ActiveSet, gradient: Numbers, l1: Numbers, weights: Numbers, signs: Numbers) -> bool:
    """A Newton step for the present signs, with an exact line search. True if no weight reached zero on the way."""
    terms = np.array(active.terms, dtype=np.intp)
    whitened = -(gradient[terms] + l1[terms] * signs[terms]) @ active.inverse_factor
    step, curvature = active.inverse_factor @ whitened, whitened @ whitened
    before = weights[terms]
    crossing = np.flatnonzero((l1[terms] != 0) & ((before + step) * signs[terms] < 0) & (step != 0))
    breakpoints = -before[crossing] / step[crossing]

    # Each weight that passes through zero raises the slope, and so brings the line's minimum nearer.
    length, leaving = 1, None
    for at, position in sorted(zip(breakpoints, crossing, strict=True)):
        if at >= length:
            break
        slope_jump = 2 * l1[terms[position]] * abs(step[position])
        if slope_jump >= (length - at) * curvature:
            length, leaving = at, int(position)
            break
        length -= slope_jump / curvature
        signs[terms[position]] *= -1
    weights[terms] = before + step * length
    if leaving is not None:
        weights[terms[leaving]] = active.zero
        active.drop(leaving)
    return not len(crossing)


def _swap(active: ActiveSet, entering: int, violation: Any, l1: Numbers, weights: Numbers, signs: Numbers) -> bool:
    """Admit a term in the active terms' span: move along the null vector of H until an active weight reaches zero."""
    terms = np.array(active.terms, dtype=np.intp)
    step = active.regress(entering)[0] * -int(signs[entering])
    shrinking = np.flatnonzero((l1[terms] != 0) & (step * signs[terms] < -active.roundoff))
    if not len(shrinking):
        return False
    breakpoints = -weights[terms[shrinking]] / step[shrinking]
    length, leaving = breakpoints.min(), int(shrinking[np.argmin(breakpoints)])
    if length * active.roundoff > violation:  # curvature too small to see could turn the objective up on the way
        return False
    weights[terms] += step * length
    weights[entering], weights[terms[leaving]] = length * int(signs[entering]), active.zero
    active.drop(leaving)
    return active.try_add(entering)
