"""A Hessian whose first block is diagonal, as a category's is, solved by that block's Schur complement.

The Gram matrix is [[diag(n), C], [C.T, G]], and a ridge penalty adds [[diag(λ), 0], [0, P]]. Call the unknowns a and b.
With D = diag(n + λ) and M = D⁻¹ @ C, the unknowns u = a + M @ b and b have the Hessian [[D, 0], [0, S]], where
S = G + P - C.T @ M is the complement. An unknown with nothing on its diagonal is held at 0.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from symfeat._caching import cached_property
from symfeat._solvers.jacobian import Gram, Jacobian
from symfeat._solvers.linalg import Floats, cholesky, covariance_factor, upper_inverse

_VALUES_AT_ONCE = 1 << 17
_MOST_FACTORED = 400  # unknowns in the complement, up to which a factorisation is as quick as a rough solution
_UNKNOWNS_PER_STEP = 8  # More steps of conjugate gradients than one for so many would cost as much as a factorisation.
_SPARSE = 0.1  # the share of entries up to which sparse products are the quicker


@dataclass(frozen=True)
class Ridge:
    """The Hessian of the penalty."""

    levels: Floats  # its diagonal for the indicators
    root: Floats  # A, with A.T @ A its block for the dense columns

    def value(self, point: Floats) -> float:
        levels, dense = point[: len(self.levels)], point[len(self.levels) :]
        return float(self.levels @ levels**2 + np.sum((self.root @ dense) ** 2)) / 2

    def gradient(self, point: Floats) -> Floats:
        levels, dense = point[: len(self.levels)], point[len(self.levels) :]
        return np.append(self.levels * levels, self.root @ dense @ self.root)

    @property
    def is_zero(self) -> bool:
        return not (self.levels.any() or self.root.any())


def _dense(matrix: Any) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else np.asarray(matrix.toarray())


@dataclass(frozen=True, eq=False)
class Schur:
    """The first `first` indicators are of one category. What is derived from the sums is worked out when needed."""

    gram: Gram
    ridge: Ridge
    first: int

    # The complement is a difference of sums, so a small curvature in it has fewer digits than in a dense Hessian.
    resolution: ClassVar[float] = 1e-6

    @cached_property
    def _pivots(self) -> Floats:
        """The diagonal of D."""
        return (self.gram.counts + self.ridge.levels)[: self.first]

    @cached_property
    def inverse_pivots(self) -> Floats:
        return np.asarray(1 / np.where(self._pivots > 0, self._pivots, np.inf))

    @cached_property
    def _means(self) -> Any:
        """M, dense or sparse. With no penalty, it holds the mean of each other column within each level."""
        cross = self.gram.cross[: self.first]
        if self.gram.pairs is not None:
            from scipy import sparse

            both = sparse.hstack([self.gram.pairs[: self.first, self.first :], sparse.csr_array(cross)], format="csr")
            if both.nnz < _SPARSE * both.shape[0] * both.shape[1]:
                return sparse.csr_array(both.multiply(self.inverse_pivots[:, None]))
            cross = both.toarray()
        return cross * self.inverse_pivots[:, None]

    def _reduced(self, weights: Floats) -> Floats:
        """G - M.T @ diag(weights) @ M."""
        gram, first = self.gram, self.first
        count = len(gram.counts) - first
        block = -_dense(self._means.T @ (self._means * weights[:, None]))
        if gram.pairs is not None:
            pairs = gram.pairs[first:, first:].tocoo()
            block[pairs.row, pairs.col] += pairs.data
            block[pairs.col, pairs.row] += pairs.data
        block[np.diag_indices(count)] += gram.counts[first:]
        block[:count, count:] += gram.cross[first:]
        block[count:, :count] += gram.cross[first:].T
        block[count:, count:] += gram.dense
        return block

    @cached_property
    def _all_scales(self) -> Floats:
        """These give each unknown a diagonal of 1, and so an equal rounding error. One that is held at 0 gets 0."""
        diagonal = self.gram.diagonal + np.append(self.ridge.levels, (self.ridge.root**2).sum(axis=0))
        return np.asarray(1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf)))

    @property
    def _scales(self) -> Floats:
        return self._all_scales[self.first :]

    def _scaled_complement(self) -> Floats:
        complement = self._reduced(self._pivots)
        count = len(self.gram.counts) - self.first
        complement[np.diag_indices(count)] += self.ridge.levels[self.first :]
        complement[count:, count:] += self.ridge.root.T @ self.ridge.root
        complement *= self._scales
        complement *= self._scales[:, None]
        held = np.flatnonzero(self._scales == 0)
        complement[held, held] = 1
        return complement

    @cached_property
    def _cholesky(self) -> Floats | None:
        with np.errstate(all="ignore"):
            return cholesky(self._scaled_complement(), overwrite=True)

    @property
    def is_singular(self) -> bool:
        return self._cholesky is None

    @property
    def _upper(self) -> Floats:
        if self._cholesky is None:
            raise np.linalg.LinAlgError("The Schur complement is singular.")
        return self._cholesky

    def _solved(self, scaled: Floats) -> Floats:
        from scipy.linalg import lapack

        return np.asarray(lapack.dpotrs(self._upper.T, scaled, lower=1)[0])

    @property
    def curvature(self) -> float:
        return float(self.gram.dense[0, 0])  # The first dense column has the length 1.

    @property
    def logdet(self) -> float:
        scales = self._scales[self._scales > 0]
        complement = 2 * (np.log(self._upper.diagonal()).sum() - np.log(scales).sum())
        return float(np.log(self._pivots[self._pivots > 0]).sum() + complement)

    @cached_property
    def condition(self) -> float:
        """How much the complement magnifies the rounding of the sums, by a few steps of inverse iteration."""
        if self.is_singular:
            return np.inf
        vector = np.random.default_rng(0).standard_normal(len(self._scales))
        for _ in range(4):
            vector = self._solved(vector / np.linalg.norm(vector))
        return float(np.linalg.norm(vector))

    def solve(self, right: Floats, exact_below: float = np.inf) -> Floats:
        if exact_below < np.inf and len(self._scales) > _MOST_FACTORED and "_cholesky" not in vars(self):
            rough = self._by_conjugate_gradients(right)
            if rough is not None and rough @ right > exact_below:
                return rough
        own, others = right[: self.first], right[self.first :]
        others = self._scales * self._solved(self._scales * (others - self._means.T @ own))
        return np.append(own * self.inverse_pivots - self._means @ others, others)

    def _by_conjugate_gradients(self, right: Floats) -> Floats | None:
        """A rough solution that needs no factorisation, or None if that would take long."""
        from scipy.sparse.linalg import LinearOperator, cg

        def times(scaled: Floats) -> Floats:
            return scales * (self.gram.times(scales * scaled) + self.ridge.gradient(scales * scaled))

        scales = self._all_scales
        with np.errstate(all="ignore"):
            operator = LinearOperator((len(right), len(right)), times, dtype=np.float64)
            found, failed = cg(operator, scales * right, rtol=1e-3, maxiter=len(self._scales) // _UNKNOWNS_PER_STEP)
        return None if failed else np.asarray(scales * found)

    def null_space(self, least: float) -> Floats:
        """A column for each direction in which the scaled complement curves by less than `least`."""
        from scipy.linalg import eigh

        others = self._scales[:, None] * eigh(self._scaled_complement(), subset_by_value=(-np.inf, least))[1]
        return np.vstack([-(self._means @ others), others])

    @cached_property
    def parameters(self) -> float:
        """The trace of the hat matrix."""
        if self.ridge.is_zero:
            return float(np.count_nonzero(self.gram.diagonal))
        from scipy.linalg import lapack

        # This is the Gram matrix of b's columns, once a has made way for u.
        products = self._reduced(self._pivots + self.ridge.levels[: self.first])
        products *= lapack.dpotri(self._upper.T, lower=1)[0].T  # which gives one triangle of the inverse
        trace = 2 * self._scales @ products @ self._scales - products.diagonal() @ self._scales**2
        return float(self.gram.counts[: self.first] @ self.inverse_pivots + trace)

    @cached_property
    def whitening(self) -> Floats:
        """A matrix W with W @ W.T = H⁻¹, but for the D⁻¹ that belongs in its first block."""
        inverse_root = self._scales[:, None] * upper_inverse(self._upper)
        return np.vstack([-(self._means @ inverse_root), inverse_root])

    def gram_root(self) -> Any:
        """A sparse matrix Q with Q.T @ Q the Gram matrix."""
        from scipy import sparse

        plain = replace(self, ridge=Ridge(0 * self.ridge.levels, 0 * self.ridge.root))
        roots = sparse.diags_array(np.sqrt(plain._pivots))
        rest = covariance_factor(plain._reduced(plain._pivots)).T
        return sparse.block_array([[roots, roots @ plain._means], [None, rest]], format="csr")

    def own_levels(self, jacobian: Jacobian) -> NDArray[np.intp]:
        """Each row's indicator in the first category, or `first` if it has none."""
        return np.minimum(jacobian.slots[0], self.first)

    def pieces(self, jacobian: Jacobian) -> Iterator[Jacobian]:
        """A few rows at a time, so that their product with `whitening` stays in cache."""
        return jacobian.pieces(max(256, _VALUES_AT_ONCE // len(self._scales)))

    def variances(self, jacobian: Jacobian) -> Floats:
        of_u = np.append(self.inverse_pivots, 0.0)[self.own_levels(jacobian)]
        whitened = (piece.times(self.whitening) for piece in self.pieces(jacobian))
        return np.asarray(of_u + np.concatenate([[], *(np.einsum("ij,ij->i", rows, rows) for rows in whitened)]))

    def factor(self, jacobian: Jacobian) -> Floats:
        """A matrix F with F @ F.T = J @ H⁻¹ @ J.T."""
        levels = self.own_levels(jacobian)
        rows = np.hstack([np.zeros((len(levels), self.first)), jacobian.times(self.whitening)])
        own = np.flatnonzero(levels < self.first)
        rows[own, levels[own]] = np.sqrt(self.inverse_pivots[levels[own]])
        return rows

    def wald(self, levels: Floats, tested: NDArray[np.bool_]) -> float:
        """Wald's statistic for the test that some indicators' weights are 0, with no penalty."""
        levels = levels * tested
        products = self.gram.times(np.append(levels, np.zeros(len(self.gram.dense))))
        rest = replace(self, gram=replace(self.gram, counts=self.gram.counts * ~tested))
        return max(float(levels @ products[: len(levels)] - products @ rest.solve(products)), 0.0)
