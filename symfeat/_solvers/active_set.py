"""Minimise u @ H @ u / 2 - moments @ u + l1 @ |u| by an active-set search, in doubles or in `Decimal`s alike."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Numbers: TypeAlias = NDArray[Any]  # doubles, or `Decimal`s as objects


class ActiveSet:
    """The terms that are free to move, with a factor W such that W @ W.T inverts their block of H.

    H has a diagonal of about 1, and `noise` is the relative rounding error of a sum of products.
    """

    def __init__(self, hessian: Numbers, noise: Any) -> None:
        self.hessian, self.noise = hessian, noise
        self.terms: list[int] = []
        self._storage = np.full(hessian.shape, noise * 0)

    @property
    def inverse_factor(self) -> Numbers:
        return self._storage[: len(self.terms), : len(self.terms)]

    def project(self, term: int) -> tuple[Numbers, Any]:
        """The active terms' best imitation of `term`, and the square of what it misses: 0 if that is only noise."""
        overlap = self.hessian[term, self.terms] @ self.inverse_factor
        imitation = self.inverse_factor @ overlap
        missed = self.hessian[term, term] - overlap @ overlap
        return imitation, missed if missed > self.noise * (1 + imitation @ imitation) else 0

    def add(self, term: int, imitation: Numbers, missed: Any) -> None:
        size, inverse_pivot = len(self.terms), 1 / np.sqrt(missed)
        self._storage[:size, size] = imitation * -inverse_pivot
        self._storage[size, :size] = self.noise * 0
        self._storage[size, size] = inverse_pivot
        self.terms.append(term)

    def try_add(self, term: int) -> bool:
        imitation, missed = self.project(term)
        if missed:
            self.add(term, imitation, missed)
        return bool(missed)

    def drop(self, position: int) -> None:
        remove_from_inverse_factor(self.inverse_factor, position)
        self.terms[position] = self.terms[-1]
        self.terms.pop()


def remove_from_inverse_factor(factor: Numbers, position: int) -> None:
    """Leave in factor[:-1, :-1] the factor without one term, whose place the last term takes."""
    mirror = factor[position].copy()
    length = np.sqrt(mirror @ mirror)
    mirror[-1] += length if mirror[-1] > 0 else -length
    factor[position] = factor[-1]
    # The reflection gathers all that depends on the term in the last column.
    factor -= np.outer(factor @ mirror, mirror * (2 / (mirror @ mirror)))


def minimise(active: ActiveSet, moments: Numbers, l1: Numbers, weights: Numbers) -> bool:
    """Move `weights` in place from a guess to the minimiser. False means that the precision did not suffice.

    `active` starts empty. Terms without an l1 penalty must be independent of each other.
    """
    zero = active.noise * 0
    if not all(active.try_add(int(term)) for term in np.flatnonzero(l1 == 0)):
        return False
    for term in np.flatnonzero((l1 != 0) & (weights != 0)):
        if not active.try_add(int(term)):
            weights[term] = zero
    signs = np.where(weights < 0, -1, 1)
    descent = moments - weights[active.terms] @ active.hessian[active.terms]

    for _ in range(100 + 50 * len(weights)):
        settled = _newton_step(active, descent, l1, weights, signs)
        descent = moments - weights[active.terms] @ active.hessian[active.terms]
        if not settled:
            continue
        excess = abs(descent) - l1
        excess[active.terms] = zero
        entering = int(np.argmax(excess))
        if excess[entering] <= active.noise * (1 + abs(weights).sum()):
            return True
        signs[entering] = 1 if descent[entering] > 0 else -1
        if not active.try_add(entering):
            if not _exchange(active, entering, excess[entering], l1, weights, signs):
                return False
            descent = moments - weights[active.terms] @ active.hessian[active.terms]
    return False


def _newton_step(active: ActiveSet, descent: Numbers, l1: Numbers, weights: Numbers, signs: Numbers) -> bool:
    """Go towards the minimum for the present signs while the objective falls. True if that minimum is reached."""
    terms = np.array(active.terms, dtype=np.intp)
    whitened = (descent[terms] - l1[terms] * signs[terms]) @ active.inverse_factor
    step, curvature = active.inverse_factor @ whitened, whitened @ whitened
    before = weights[terms]
    crossing = np.flatnonzero((l1[terms] != 0) & ((before + step) * signs[terms] < 0) & (step != 0))
    kinks = -before[crossing] / step[crossing]

    # Each weight that passes through zero raises the slope, and so brings the line's minimum nearer.
    length, blocked = 1, None
    for kink, position in sorted(zip(kinks, crossing, strict=True)):
        if kink >= length:
            break
        rise = 2 * l1[terms[position]] * abs(step[position])
        if rise >= (length - kink) * curvature:
            length, blocked = kink, int(position)
            break
        length -= rise / curvature
        signs[terms[position]] *= -1
    weights[terms] = before + step * length
    if blocked is not None:
        weights[terms[blocked]] = active.noise * 0
        active.drop(blocked)
    return not len(crossing)


def _exchange(active: ActiveSet, entering: int, excess: Any, l1: Numbers, weights: Numbers, signs: Numbers) -> bool:
    """Trade the active terms' imitation of `entering` for the term itself, until one of them reaches zero."""
    terms = np.array(active.terms, dtype=np.intp)
    step = active.project(entering)[0] * -int(signs[entering])
    shrinking = np.flatnonzero((l1[terms] != 0) & (step * signs[terms] < -active.noise))
    if not len(shrinking):
        return False
    kinks = -weights[terms[shrinking]] / step[shrinking]
    length, blocked = kinks.min(), int(shrinking[np.argmin(kinks)])
    if length * active.noise > excess:  # curvature too small to see could turn the objective up on the way
        return False
    weights[terms] += step * length
    weights[entering], weights[terms[blocked]] = length * int(signs[entering]), active.noise * 0
    active.drop(blocked)
    return active.try_add(entering)
