"""The covariance H⁻¹ @ Q.T @ Q @ H⁻¹, where H is a `Schur` and Q is sparse. The symbols are those of `schur`.

For robust errors, Q.T @ Q sums the outer products of the gradients. Under a ridge penalty it is the Gram matrix.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symfeat._caching import cached_property
from symfeat._solvers.jacobian import Jacobian
from symfeat._solvers.linalg import Floats, covariance_factor
from symfeat._solvers.schur import Schur

_VALUES_AT_ONCE = 1 << 20
_MOST_STEPS = 3000


@dataclass(frozen=True, eq=False)
class SchurSandwich:
    hessian: Schur
    root: Any  # Q

    def _halves(self) -> Iterator[tuple[Any, Floats]]:
        """Q @ H⁻¹ = [U, 0] + B @ W.T, where W is the Hessian's `whitening`. These are U and B, a few rows at a time."""
        hessian = self.hessian
        size = max(256, _VALUES_AT_ONCE // hessian.whitening.shape[1])
        for start in range(0, self.root.shape[0], size):
            rows = self.root[start : start + size]
            yield (rows[:, : hessian.first] * hessian.inverse_pivots).tocsc(), rows @ hessian.whitening

    @cached_property
    def _blocks(self) -> tuple[Floats, Floats, Floats]:
        """The diagonal of U.T @ U; U.T @ B; and W times a root of B.T @ B. A last 0 serves a row with no level."""
        count, width = self.hessian.first + 1, self.hessian.whitening.shape[1]
        of_u, between, of_b = np.zeros(count), np.zeros((count, width)), np.zeros((width, width))
        for u, b in self._halves():
            of_u[:-1] += u.power(2).sum(axis=0)
            between[:-1] += u.T @ b
            of_b += b.T @ b
        return of_u, between, self.hessian.whitening @ covariance_factor(of_b)

    def variances(self, jacobian: Jacobian) -> Floats:
        of_u, between, factor = self._blocks
        found = [np.zeros(0)]
        for piece in self.hessian.pieces(jacobian):
            levels, in_b = self.hessian.own_levels(piece), piece.times(factor)
            shared = np.einsum("ij,ij->i", piece.times(self.hessian.whitening), between[levels])
            found.append(of_u[levels] + 2 * shared + np.einsum("ij,ij->i", in_b, in_b))
        return np.maximum(np.concatenate(found), 0)

    def factor(self, jacobian: Jacobian) -> Floats:
        """A factor of the covariance of the rows' scores."""
        in_u = jacobian.scaled_rows(np.ones(jacobian.dense.shape[1]))[:, : self.hessian.first]
        whitened = jacobian.times(self.hessian.whitening)
        return np.hstack([(in_u @ u.T).toarray() + whitened @ b.T for u, b in self._halves()])

    def wald(self, levels: Floats, tested: NDArray[np.bool_]) -> float:
        """Wald's statistic for some indicators, by conjugate gradients. It is NaN if their covariance is singular."""
        from scipy.sparse.linalg import LinearOperator, cg

        hessian, places = self.hessian, np.flatnonzero(tested)
        count, width = hessian.gram.cross.shape
        variances = self.variances(Jacobian(np.broadcast_to(0.0, (width, len(places))), [places], count))
        of_u = self._blocks[0][np.minimum(places, hessian.first)]

        def times(scaled: Floats) -> Floats:
            whole = np.zeros(self.root.shape[1])
            whole[places] = scales * scaled
            return scales * hessian.solve(self.root.T @ (self.root @ hessian.solve(whole)))[places]

        with np.errstate(all="ignore"):
            # The covariance is near that of u plus a matrix of low rank, so u's variances precondition it.
            scales = 1 / np.sqrt(np.maximum(of_u, 1e-6 * variances))
            right = scales * levels[places]
            operator = LinearOperator((len(places), len(places)), times, dtype=np.float64)
            found, _ = cg(operator, right, rtol=1e-8, maxiter=min(20 * len(places), _MOST_STEPS))
            is_solved = np.linalg.norm(times(found) - right) <= 1e-5 * np.linalg.norm(right)
        return float(right @ found) if is_solved else np.nan
