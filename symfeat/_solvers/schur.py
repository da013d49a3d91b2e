"""Normal equations whose first block is diagonal, as a category's is, solved by that block's Schur complement.

The Gram matrix is [[diag(n), C], [C.T, G]], and a ridge penalty adds [[diag(λ), 0], [0, P]]. With M = C/(n + λ), the
unknowns u = a + M @ b and b have the Hessian [[diag(n + λ), 0], [0, S]], where S = G + P - C.T @ M is the complement.
An unknown with nothing on its diagonal is held at 0.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symfeat._caching import cached_property
from symfeat._solvers.linalg import Floats, cholesky, covariance_factor, upper_inverse

_VALUES_AT_ONCE = 1 << 17
_MOST_FACTORED = 400  # unknowns in the complement, up to which a factorisation is as quick as a rough solution
_UNKNOWNS_PER_STEP = 8  # of conjugate gradients; more steps than that would cost as much as a factorisation
_SPARSE = 0.1  # the share of entries up to which sparse products are the quicker


@dataclass(frozen=True)
class Gram:
    """Of indicators and then dense columns, in blocks."""

    counts: Floats  # the diagonal for the indicators
    pairs: Any  # the rest of their block's upper triangle, as a sparse array; None if they are of one category
    cross: Floats  # a row for each indicator, and a column for each dense one
    dense: Floats

    def __add__(self, other: "Gram") -> "Gram":
        pairs = None if self.pairs is None else self.pairs + other.pairs
        return Gram(self.counts + other.counts, pairs, self.cross + other.cross, self.dense + other.dense)

    @property
    def diagonal(self) -> Floats:
        return np.append(self.counts, self.dense.diagonal())

    def times(self, point: Floats) -> Floats:
        levels, dense = point[: len(self.counts)], point[len(self.counts) :]
        mixed = 0.0 if self.pairs is None else self.pairs @ levels + self.pairs.T @ levels
        return np.append(self.counts * levels + mixed + self.cross @ dense, levels @ self.cross + self.dense @ dense)

    def squares(self, levels: Floats) -> Floats:
        """The sum of squares of the combination of indicators in each column."""
        mixed = 0.0 if self.pairs is None else 2 * (self.pairs @ levels)
        return np.asarray(((self.counts[:, None] * levels + mixed) * levels).sum(axis=0))


@dataclass(frozen=True)
class Ridge:
    """The Hessian of the penalty."""

    levels: Floats  # its diagonal for the indicators
    root: Floats  # A, with A.T @ A its block for the dense columns

    def value(self, point: Floats) -> float:
        levels, dense = np.split(point, [len(self.levels)])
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

    @cached_property
    def _inverse_pivots(self) -> Floats:
        pivots = (self.gram.counts + self.ridge.levels)[: self.first]
        return np.asarray(1 / np.where(pivots > 0, pivots, np.inf))

    @cached_property
    def _means(self) -> Any:
        """M. With no penalty, it holds the mean of each other column within each level."""
        cross = self.gram.cross[: self.first]
        if self.gram.pairs is not None:
            from scipy import sparse

            both = sparse.hstack([self.gram.pairs[: self.first, self.first :], sparse.csr_array(cross)], format="csr")
            if both.nnz < _SPARSE * both.shape[0] * both.shape[1]:
                return sparse.csr_array(both.multiply(self._inverse_pivots[:, None]))
            cross = both.toarray()
        return cross * self._inverse_pivots[:, None]

    def _less(self, weights: Floats | None, ridge: bool = False) -> Floats:
        """G - M.T @ diag(weights) @ M, perhaps with P."""
        gram, first, means = self.gram, self.first, self._means
        count = len(gram.counts) - first
        block = np.zeros((means.shape[1],) * 2) if weights is None else -_dense(means.T @ (means * weights[:, None]))
        if gram.pairs is not None:
            pairs = gram.pairs[first:, first:].tocoo()
            block[pairs.row, pairs.col] += pairs.data
            block[pairs.col, pairs.row] += pairs.data
        block[np.diag_indices(count)] += gram.counts[first:] + ridge * self.ridge.levels[first:]
        block[:count, count:] += gram.cross[first:]
        block[count:, :count] += gram.cross[first:].T
        block[count:, count:] += gram.dense + ridge * (self.ridge.root.T @ self.ridge.root)
        return block

    @cached_property
    def _all_scales(self) -> Floats:
        """So that each unknown has a diagonal of 1 and an equal rounding error; 0 for one held at 0."""
        diagonal = self.gram.diagonal + np.append(self.ridge.levels, (self.ridge.root**2).sum(axis=0))
        return np.asarray(1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf)))

    @property
    def _scales(self) -> Floats:
        return self._all_scales[self.first :]

    def _complement(self) -> Floats:
        """S, scaled."""
        complement = self._less((self.gram.counts + self.ridge.levels)[: self.first], ridge=True)
        complement *= self._scales
        complement *= self._scales[:, None]
        held = np.flatnonzero(self._scales == 0)
        complement[held, held] = 1
        return complement

    @cached_property
    def _cholesky(self) -> Floats | None:
        with np.errstate(all="ignore"):
            return cholesky(self._complement(), overwrite=True)

    @property
    def _upper(self) -> Floats:
        assert self._cholesky is not None
        return self._cholesky

    def _solved(self, scaled: Floats) -> Floats:
        from scipy.linalg import lapack

        return np.asarray(lapack.dpotrs(self._upper.T, scaled, lower=1)[0])

    @property
    def is_singular(self) -> bool:
        return self._cholesky is None

    @cached_property
    def condition(self) -> float:
        """How much the complement magnifies the rounding of the sums, by a few steps of inverse iteration."""
        if self.is_singular:
            return np.inf
        vector = np.random.default_rng(0).standard_normal(len(self._scales))
        for _ in range(4):
            vector = self._solved(vector / np.linalg.norm(vector))
        return float(np.linalg.norm(vector))

    def solve(self, right: Floats) -> Floats:
        own, others = np.split(right, [self.first])
        others = self._scales * self._solved(self._scales * (others - self._means.T @ own))
        return np.append(own * self._inverse_pivots - self._means @ others, others)

    def solve_roughly(self, right: Floats) -> Floats | None:
        """By conjugate gradients, with no factorisation. None if the complement is small, or if they are slow."""
        if len(self._scales) <= _MOST_FACTORED:
            return None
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

        others = self._scales[:, None] * eigh(self._complement(), subset_by_value=(-np.inf, least))[1]
        return np.vstack([-(self._means @ others), others])

    @cached_property
    def _inverse_root(self) -> Floats:
        """R, with R @ R.T the inverse of S."""
        return self._scales[:, None] * upper_inverse(self._upper)

    def _spread(self) -> Floats:
        """The Gram matrix of b's columns, once a has made way for u."""
        return self._less((self.gram.counts + 2 * self.ridge.levels)[: self.first])

    @cached_property
    def parameters(self) -> float:
        """The trace of the hat matrix."""
        if self.ridge.is_zero:
            return float(np.count_nonzero(self.gram.diagonal))
        from scipy.linalg import lapack

        upper, spread, scales = lapack.dpotri(self._upper.T, lower=1)[0], self._spread(), self._scales
        spread *= upper.T
        trace = 2 * scales @ spread @ scales - spread.diagonal() @ scales**2
        return float(self.gram.counts[: self.first] @ self._inverse_pivots + trace)

    @cached_property
    def _of_inverse(self) -> tuple[Floats, Floats]:
        """R, and M @ R."""
        return self._inverse_root, self._means @ self._inverse_root

    @cached_property
    def _of_sandwich(self) -> tuple[Floats, Floats]:
        """The same for a factor of b's covariance under a penalty."""
        factor = self._inverse_root @ covariance_factor(self._inverse_root.T @ self._spread() @ self._inverse_root)
        return factor, self._means @ factor

    def variances(self, slots: list[NDArray[np.intp]], dense: Floats, sandwich: bool = True) -> Floats:
        """Of the score of each row at unit noise; without `sandwich`, by the inverse Hessian.

        `slots` gives each category's indicator on each row, or one past the last where it has none.
        """
        size = max(256, _VALUES_AT_ONCE // len(self._scales))
        pieces = (slice(start, start + size) for start in range(0, len(dense), size))
        return np.concatenate([[], *(self._variances([s[p] for s in slots], dense[p], sandwich) for p in pieces)])

    def _variances(self, slots: list[NDArray[np.intp]], dense: Floats, sandwich: bool) -> Floats:
        first, count = self.first, len(self.gram.counts)
        own, has_own = np.minimum(slots[0], first - 1), slots[0] < first

        def projected(factor: Floats, of_means: Floats) -> Floats:
            rows: Floats = dense @ factor[count - first :] - of_means[own] * has_own[:, None]
            for others in slots[1:]:
                rows += factor[np.minimum(others, count - 1) - first] * (others < count)[:, None]
            return rows

        rows, inverse = projected(*self._of_inverse), self._inverse_pivots[own] * has_own
        if self.ridge.is_zero or not sandwich:
            return np.asarray(inverse + np.einsum("ij,ij->i", rows, rows))
        shared = 2 * self.ridge.levels[own] * inverse * np.einsum("ij,ij->i", rows, self._of_inverse[1][own])
        rows = projected(*self._of_sandwich)
        return np.asarray(
            np.maximum(self.gram.counts[own] * inverse**2 + shared + np.einsum("ij,ij->i", rows, rows), 0)
        )

    @cached_property
    def _sandwich_factor(self) -> Floats:
        """Its rows for b."""
        counts, levels, root = self.gram.counts[: self.first], self.ridge.levels[: self.first], self._inverse_root
        reciprocals = 1 / np.where(counts > 0, counts, np.inf)
        within = covariance_factor(root.T @ self._less((counts + levels) ** 2 * reciprocals) @ root)
        return root @ np.hstack([self._of_inverse[1].T * (levels * np.sqrt(reciprocals)), within])

    def factor(self, own: NDArray[np.intp], others: Floats, sandwich: bool = True) -> Floats:
        """Rows of F, with F @ F.T the covariance: for some of the first unknowns, then mixtures of the rest."""
        both, diagonal = np.vstack([-_dense(self._means[own]), others]), np.sqrt(self._inverse_pivots[own])
        if self.ridge.is_zero or not sandwich:
            rows = np.hstack([np.zeros((len(both), self.first)), both @ self._inverse_root])
        else:
            rows, diagonal = both @ self._sandwich_factor, np.sqrt(self.gram.counts[own]) * self._inverse_pivots[own]
        rows[np.arange(len(own)), own] += diagonal
        return rows

    def wald(self, levels: Floats, tested: NDArray[np.bool_]) -> float:
        """The statistic at unit noise for the test that some indicators' weights are 0, with no penalty."""
        gram, levels = self.gram, levels * tested
        products = gram.times(np.append(levels, np.zeros(len(gram.dense))))
        rest = Schur(replace(gram, counts=gram.counts * ~tested), self.ridge, self.first)
        return max(float(levels @ products[: len(levels)] - products @ rest.solve(products)), 0.0)
