"""A problem with its units taken out: basis columns, terms and target all have a length of about 1."""

from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from symfeat._solvers.active_set import Numbers
from symfeat._solvers.problem import Exact, Expansion, Floats, Triangle

RANK_TOLERANCE = 1e-13  # what is left of a unit basis column below this is the rounding of the QR

_SLICE_BITS, _SLICES = 19, 4


def to_decimal(value: Exact) -> Decimal:
    return Decimal(int(value.numerator)) / int(value.denominator)


def to_decimals(values: Floats) -> Numbers:
    return np.array([Decimal(value) for value in values.tolist()], dtype=object)


class ScaledBasis:
    """The triangle divided by powers of two, without the rows that hold only rounding noise."""

    def __init__(self, triangle: Triangle) -> None:
        self.column_scales = _power_of_two_near_length(triangle.factor)
        self.target_scale = float(_power_of_two_near_length(triangle.projection))
        self.factor = triangle.factor / self.column_scales
        self.projection = triangle.projection / self.target_scale
        self.dropped = 0.0  # the square of the scaled projection in the rows left out
        weak = np.flatnonzero(abs(np.diagonal(self.factor)) <= RANK_TOLERANCE)
        if len(weak):
            self._drop_noise(int(weak[0]))

    def _drop_noise(self, first: int) -> None:
        from scipy.linalg import qr_multiply

        rotated, block, order = qr_multiply(self.factor[first:, first:], self.projection[None, first:], pivoting=True)
        rank = np.count_nonzero(abs(np.diagonal(block)) > RANK_TOLERANCE)
        self.factor = self.factor[: first + rank]
        self.factor[first:, first + order] = block[:rank]
        self.projection = np.concatenate([self.projection[:first], rotated[0, :rank]])
        self.dropped = float(rotated[0, rank:] @ rotated[0, rank:])


class ScaledTerms:
    """The expansion over a scaled basis, each term divided by its size, in the current `Decimal` precision."""

    def __init__(self, basis: ScaledBasis, expansion: Expansion, l2: Floats) -> None:
        self.basis = basis
        rows = [row or {0: 0} for row in expansion]
        counts = [len(row) for row in rows]
        self.starts = np.cumsum([0, *counts[:-1]])
        self.owners = np.repeat(np.arange(len(rows)), counts)
        self.columns = np.array([column for row in rows for column in row], dtype=np.intp)
        entries = np.array([to_decimal(value) for row in rows for value in row.values()], dtype=object)
        entries *= to_decimals(basis.column_scales)[self.columns]
        ridge = to_decimals(l2)
        self.sizes = np.maximum.reduceat(abs(entries), self.starts) + to_decimals(np.sqrt(l2))
        self.sizes[self.sizes == 0] = Decimal(1)
        self.entries = entries / self.sizes[self.owners]
        self.l2 = ridge / self.sizes**2
        self.weight_units = Decimal(basis.target_scale) / self.sizes

    def to_basis(self, weights: Numbers) -> Numbers:
        """N.T @ weights, for a vector or a matrix of `Decimal`s."""
        result = np.full((self.basis.factor.shape[1], *weights.shape[1:]), Decimal(0))
        np.add.at(result, self.columns, (weights[self.owners].T * self.entries).T)
        return result

    def from_basis(self, values: Numbers) -> Numbers:
        """N @ values, for a vector or a matrix of `Decimal`s."""
        if values.ndim == 1:
            return np.add.reduceat(self.entries * values[self.columns], self.starts)
        rows = zip(np.split(self.entries, self.starts[1:]), np.split(self.columns, self.starts[1:]), strict=True)
        return np.array([entries @ values[columns] for entries, columns in rows])

    def rounded(self) -> Floats:
        """N in doubles."""
        matrix = np.zeros((len(self.starts), self.basis.factor.shape[1]))
        matrix[self.owners, self.columns] = self.entries.astype(float)
        return matrix

    def normal_equations(self) -> tuple[Numbers, Numbers]:
        """The objective's Hessian, and the terms' products with the target, in `Decimal`s."""
        used: Sequence[int] = np.unique(self.columns).tolist()
        products = _exact_products(np.column_stack([self.basis.factor[:, used], self.basis.projection]))
        spread = np.full((self.basis.factor.shape[1], len(products)), Decimal(0))
        spread[used] = products[:-1]
        half = self.from_basis(spread)
        spread = np.full((len(spread), len(half)), Decimal(0))
        spread[used] = half[:, :-1].T
        hessian = self.from_basis(spread)
        hessian[np.diag_indices_from(hessian)] += self.l2
        return hessian, half[:, -1]


def _power_of_two_near_length(columns: Floats) -> Floats:
    largest = np.ldexp(1.0, np.frexp(abs(columns).max(axis=0, initial=0.0))[1])  # squares could overflow
    scales: Floats = np.ldexp(largest, np.frexp(np.linalg.norm(columns / largest, axis=0))[1])
    return scales


def _exact_products(matrix: Floats) -> Numbers:
    """matrix.T @ matrix for entries below 1, cut into integers so short that BLAS multiplies them without rounding."""
    slices = []
    for _ in range(_SLICES):
        matrix = matrix * 2.0**_SLICE_BITS
        slices.append(np.rint(matrix))
        matrix = matrix - slices[-1]
    total = np.full((matrix.shape[1],) * 2, Decimal(0))
    for level in range(2 * _SLICES - 1):
        pairs = [(slices[left], slices[level - left]) for left in range(_SLICES) if 0 <= level - left < _SLICES]
        products = np.sum([(left.T @ right).astype(np.int64) for left, right in pairs], axis=0)
        total = total * 2**_SLICE_BITS + products.astype(object)
    total *= Decimal(2.0 ** (-2 * _SLICES * _SLICE_BITS))
    return total
