"""A least-squares problem equilibrated, so that basis columns, terms and target all have a norm of about 1.

The design matrix is Q @ R @ N.T, where Q @ R is the QR of the basis and row j of N is term j in that basis.
"""

from collections.abc import Sequence

import gmpy2
import numpy as np
from gmpy2 import mpfr, mpq

from symfeat._solvers.active_set import Numbers
from symfeat._solvers.linalg import Floats
from symfeat._solvers.problem import QR, Exact, Expansion

_RANK_TOLERANCE = 1e-13  # a diagonal entry of the scaled R below this is rounding error

_SLICE_BITS, _SLICES = 19, 4

_Each = Floats | float  # for each term, or for all


@np.errstate(over="ignore", under="ignore")  # MPFR sets these flags when it reads a very large or small double
def to_mpfr(values: Floats | float) -> Numbers:
    return np.asarray(np.multiply(values, mpfr(1), dtype=object))  # faster than calling mpfr on each


class ScaledBasis:
    """R and Q.T @ target, scaled by powers of two and cut to R's numerical rank by QR with column pivoting."""

    def __init__(self, qr: QR) -> None:
        self.column_scales = _power_of_two_near_norm(qr.factor)
        self.target_scale = float(_power_of_two_near_norm(qr.projection))
        self.factor = qr.factor / self.column_scales
        self.projection = qr.projection / self.target_scale
        self.truncated_rss = 0.0  # what the rows that are cut add to the scaled residual sum of squares
        negligible = np.flatnonzero(abs(np.diagonal(self.factor)) <= _RANK_TOLERANCE)
        if len(negligible):
            self._truncate(int(negligible[0]))

    @np.errstate(over="ignore", under="ignore")
    def times(self, matrix: Numbers, precision: int) -> Floats:
        """R @ matrix. A large column may lie almost in R's null space, so it takes the R of `normal_equations`."""
        is_large = abs(matrix).max(axis=0, initial=0) > 100
        product: Floats = self.factor @ np.where(is_large, 0, matrix).astype(float)
        bits = _SLICES * _SLICE_BITS
        with gmpy2.context(precision=precision):
            product[:, is_large] = to_mpfr(np.ldexp(np.rint(np.ldexp(self.factor, bits)), -bits)) @ matrix[:, is_large]
        return product

    def _truncate(self, first: int) -> None:
        from scipy.linalg import qr_multiply

        rotated, block, order = qr_multiply(self.factor[first:, first:], self.projection[None, first:], pivoting=True)
        rank = np.count_nonzero(abs(np.diagonal(block)) > _RANK_TOLERANCE)
        self.factor = self.factor[: first + rank]
        self.factor[first:, first + order] = block[:rank]
        self.projection = np.concatenate([self.projection[:first], rotated[0, :rank]])
        self.truncated_rss = float(rotated[0, rank:] @ rotated[0, rank:])


class ScaledTerms:
    """N in compressed sparse rows and the current `mpfr` precision, with each term and its penalties equilibrated."""

    def __init__(
        self, basis: ScaledBasis, expansion: Expansion, l1: _Each = 0.0, l2: _Each = 0.0, scales: _Each = 1.0
    ) -> None:
        """The penalties apply to each weight times its scale."""
        self.basis = basis
        expansion = [row or {0: 0} for row in expansion]
        counts = [len(row) for row in expansion]
        self.starts = np.cumsum([0, *counts[:-1]])
        self.rows = np.repeat(np.arange(len(counts)), counts)
        self.columns = np.array([column for row in expansion for column in row], dtype=np.intp)
        entries = np.array([mpfr(value) for row in expansion for value in row.values()], dtype=object)
        entries *= to_mpfr(basis.column_scales)[self.columns]
        sizes = to_mpfr(scales)
        self.term_scales = np.maximum.reduceat(abs(entries), self.starts) + to_mpfr(np.sqrt(l2)) * sizes
        self.term_scales[self.term_scales == 0] = mpfr(1)
        self.entries = entries / self.term_scales[self.rows]
        self.l1 = to_mpfr(l1) * sizes / (self.term_scales * mpfr(basis.target_scale))
        self.l2 = to_mpfr(l2) * (sizes / self.term_scales) ** 2
        self.weight_units = mpfr(basis.target_scale) / self.term_scales

    def scaled_weights(self, weights: Sequence[Exact]) -> Numbers:
        return np.asarray([mpfr(weight) for weight in weights] / self.weight_units)

    def unscaled_weights(self, weights: Numbers) -> list[Exact]:
        return [mpq(weight) if weight else 0 for weight in weights * self.weight_units]

    def to_basis(self, weights: Numbers) -> Numbers:
        """Multiply a vector or a matrix by the transpose of N."""
        result = np.full((self.basis.factor.shape[1], *weights.shape[1:]), mpfr(0))
        np.add.at(result, self.columns, (weights[self.rows].T * self.entries).T)
        return result

    def from_basis(self, values: Numbers) -> Numbers:
        """Multiply by N, the sparse matrix that writes each term in the basis."""
        return np.add.reduceat(self.entries * values[self.columns], self.starts)

    def rounded(self) -> Floats:
        """The matrix N, dense and in doubles."""
        matrix = np.zeros((len(self.starts), self.basis.factor.shape[1]))
        matrix[self.rows, self.columns] = self.entries.astype(float)
        return matrix

    def normal_equations(self) -> tuple[Numbers, Numbers]:
        """The terms' Gram matrix plus diag(l2), and the right-hand side."""
        used, columns = np.unique(self.columns, return_inverse=True)
        rows = list(zip(np.split(self.entries, self.starts[1:]), np.split(columns, self.starts[1:]), strict=True))
        gram = _exact_gram(np.column_stack([self.basis.factor[:, used], self.basis.projection]))
        half = np.array([entries @ gram[indices] for entries, indices in rows])
        hessian = np.array([entries @ half.T[indices] for entries, indices in rows])
        hessian[np.diag_indices_from(hessian)] += self.l2
        return hessian, half[:, -1]


def _power_of_two_near_norm(columns: Floats) -> Floats:
    largest = np.ldexp(1.0, np.frexp(abs(columns).max(axis=0, initial=0.0))[1])  # squares could overflow
    return np.asarray(np.ldexp(largest, np.frexp(np.linalg.norm(columns / largest, axis=0))[1]))


def _exact_gram(matrix: Floats) -> Numbers:
    """matrix.T @ matrix for entries below 1, split into integers so short that BLAS multiplies them exactly."""
    slices = []
    for _ in range(_SLICES):
        matrix = matrix * 2.0**_SLICE_BITS
        slices.append(np.rint(matrix))
        matrix = matrix - slices[-1]
    total = np.zeros((matrix.shape[1],) * 2, dtype=object)
    for level in range(2 * _SLICES - 1):
        pairs = [(slices[left], slices[level - left]) for left in range(_SLICES) if 0 <= level - left < _SLICES]
        products = np.sum([(left.T @ right).astype(np.int64) for left, right in pairs], axis=0)
        total = total * 2**_SLICE_BITS + products.astype(object)
    return np.asarray(total * mpfr(2) ** (-2 * _SLICES * _SLICE_BITS))
