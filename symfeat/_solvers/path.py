"""One least-squares problem under one elastic net after another, in doubles, each from the solution of the last.

Cross-validation needs few digits, so this leaves out the refinement of `ElasticNet`, which is most of its time.
"""

import numpy as np

from symfeat._solvers.active_set import ActiveSet, minimise
from symfeat._solvers.linalg import Floats, cholesky, sum_of_squares, upper_inverse
from symfeat._solvers.problem import QR

_WORST_INVERSE = 1e4  # the largest entry of an inverse factor, at which half the digits are left


class Path:
    @np.errstate(all="ignore")
    def __init__(self, qr: QR, expansion: Floats, constant: int | None) -> None:
        """`expansion` has a column for each term. The others are centred if one is a `constant` with no penalty."""
        if constant is not None:
            ones = qr.factor @ expansion[:, constant]
            means = (ones @ qr.factor / (ones @ ones)) @ expansion
            means[constant] = 0
            expansion = expansion - np.outer(expansion[:, constant], means)
        design = qr.factor @ expansion
        self._expansion, self._gram, self._products = expansion, design.T @ design, qr.projection @ design
        self._unit = float(np.linalg.norm(qr.projection)) or 1.0
        self._weights = np.zeros(len(self._gram))
        self._last: tuple[Floats, ActiveSet] | None = None  # A step in l1 alone keeps the active set's factor.

    @property
    def lengths(self) -> Floats:
        """The length of each term's column, once it is centred."""
        return np.sqrt(self._gram.diagonal())

    @np.errstate(all="ignore")
    def solve(self, l1: Floats, l2: Floats) -> tuple[Floats, float] | None:
        """The coefficients of the basis and the effective number of weights, or None if doubles do not suffice."""
        sizes = np.sqrt(self._gram.diagonal() + l2)
        sizes[sizes == 0] = 1
        last, self._last = self._last, None
        if last is not None and np.array_equal(last[0], l2):
            active = last[1]
        else:
            active = ActiveSet((self._gram + np.diag(l2)) / np.outer(sizes, sizes))
        if not np.isfinite(active.hessian).all():
            return None
        rhs, weights = self._products / (sizes * self._unit), self._weights * sizes
        if l1.any():
            if not _lasso(active, rhs, np.minimum(l1 / (sizes * self._unit), 1e100), weights):
                return None
            terms, inverse = active.terms, active.inverse_factor
        elif (factor := cholesky(active.hessian)) is not None:
            terms, inverse = list(range(len(l2))), upper_inverse(factor)
            weights = inverse @ (rhs @ inverse)
        else:
            return None
        if not abs(inverse).max(initial=0) < _WORST_INVERSE:
            return None
        self._weights, self._last = weights / sizes, (l2, active)
        shrinkage = sum_of_squares((np.sqrt(l2) / sizes)[terms, None] * inverse)
        return self._expansion @ self._weights * self._unit, len(terms) - shrinkage


def _lasso(active: ActiveSet, rhs: Floats, l1: Floats, weights: Floats) -> bool:
    """`minimise`, but every term that violates the KKT conditions enters at once, which saves a step for each."""
    descent = rhs - active.hessian @ weights
    is_entering = (weights == 0) & (abs(descent) > l1)
    weights[is_entering] = 1e-30 * np.sign(descent[is_entering])
    if not minimise(active, rhs, l1, weights):
        return False
    # The factor has been through many updates, so its solution is checked.
    errors = (rhs - active.hessian @ weights - l1 * np.sign(weights))[active.terms] @ active.inverse_factor
    return sum_of_squares(errors) < 1e-18
