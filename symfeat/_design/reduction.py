"""All the rows as a triangle for least squares, by the cheapest way that is accurate enough."""

import itertools
import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from symfeat._compiler.products import MAX_TERMS, Products, all_pairs
from symfeat._data.table import Floats
from symfeat._design.basis import Basis
from symfeat._design.points import Survey
from symfeat._design.sample import Batch
from symfeat._design.span import analyse
from symfeat._design.squares import Squares
from symfeat._design.task import Task
from symfeat._errors import DataError, FeatureError
from symfeat._language.nodes import Node
from symfeat._solvers.least_squares import factor_of_products
from symfeat._solvers.problem import upper_factor

MAX_TRIANGLE = 100_000_000  # numbers in the factor
MAX_DEGREE = 120  # the exact conversion grows with about its fourth power

# Cross-products square the condition number. Up to here they keep about ten digits, and refinement the rest.
WORST_PRODUCTS = 1e7
_TIGHT = 1e-6  # of the residual sum of squares to the target's
_CHEAP_QR = 2e6  # rows times columns squared
_HIGHEST_CENTRED = 8  # above this degree, centred powers are never well enough conditioned


@dataclass(frozen=True)
class Groups:
    """A division of the rows, such as into folds."""

    count: int = 1
    of: Callable[[NDArray[np.intp]], NDArray[np.intp]] | None = None  # from the rows' numbers

    def divided(self, batch: Batch) -> list[Batch]:
        if self.of is None:
            return [batch]
        groups = self.of(batch.numbers).astype(np.min_scalar_type(self.count))
        ends = np.cumsum(np.bincount(groups, minlength=self.count))
        ordered = batch.take(np.argsort(groups, kind="stable"))
        return [ordered.take(slice(start, end)) for start, end in itertools.pairwise([0, *ends.tolist()])]


@dataclass(frozen=True)
class Reduction:
    squares: Squares
    factors: list[Floats]  # for each group, the R of [basis columns, target]
    weights: Floats  # and its total sample weight
    condition: float  # of the cross-products, or 0 if the factors came from QR


def reduce_rows(
    task: Task,
    target: Node,
    offset: float,
    groups: Groups = Groups(),
    worst: float = WORST_PRODUCTS,
    refined: bool = False,
) -> Reduction:
    """Tries centred powers, whose cross-products share most of their sums; then Leja products; then QR of those.

    Cross-products lose the residual of a tight fit, so they serve one only if it is going to be `refined`.
    """
    sample, width, rows = task.sample, len(task.bound.terms) + 1, task.sample.census.rows
    if (width - 1) * min(width - 1, rows) > MAX_TRIANGLE:
        raise DataError(
            f"Fitting {width - 1:,} terms to {rows:,} rows passes the limit of {MAX_TRIANGLE:,} for the terms times "
            "the lesser of terms and rows. Use fewer terms."
        )
    span = analyse(task.bound.terms, task.bound.inputs.levels)
    degree = max(span.shift_counts(), default=0)
    if degree > MAX_DEGREE:
        raise FeatureError(f"This passes the limit of degree {MAX_DEGREE} for a fit. Lower it, or use a spline.")
    survey = Survey(sample, span, task.bound.terms)
    is_large = sample.backend == "numba" and rows * width**2 > _CHEAP_QR and rows > 2 * width * groups.count
    if is_large and degree <= _HIGHEST_CENTRED:
        found = _by_products(Squares(sample, Basis(span, survey.centred()), target, offset), groups, worst, refined)
        if found is not None:
            return found
    squares = Squares(sample, Basis(span, survey.leja()), target, offset)
    return (is_large and degree > 1 and _by_products(squares, groups, worst, refined)) or _by_qr(squares, groups)


def _by_products(squares: Squares, groups: Groups, worst: float, refined: bool) -> Reduction | None:
    basis, width = squares.basis, len(squares.basis) + 1
    fused = width <= MAX_TERMS
    if fused:
        products = Products(
            squares.weighted_terms(), all_pairs(basis.factors, tuple((i, width - 1) for i in range(width)))
        )

    def summarise(batch: Batch) -> Floats:
        with np.errstate(all="ignore"):
            parts = groups.divided(batch)
            sums = [products(part.block) if fused else ((m := squares.matrix(part)).T @ m).ravel() for part in parts]
            return np.column_stack([sums, [part.total_weight for part in parts]])

    totals = squares.sample.reduce(summarise, operator.add, 1 if fused else width)
    squared = [_bordered(products.wanted(row), width) if fused else row[:-1].reshape(width, width) for row in totals]
    factors = []
    for matrix in squared:
        if (found := factor_of_products(matrix, worst)) is None:
            return None
        if not refined and found[0][-1, -1] ** 2 < _TIGHT * matrix[-1, -1]:
            return None
        factors.append(found)
    return Reduction(squares, [factor for factor, _ in factors], totals[:, -1], max(pair[1] for pair in factors))


def _bordered(sums: Floats, width: int) -> Floats:
    """The square of the basis columns' sums, with the target's along two sides."""
    square = np.empty((width, width))
    square[:-1, :-1] = sums[:-width].reshape(width - 1, -1)
    square[-1] = square[:, -1] = sums[-width:]
    return square


def _by_qr(squares: Squares, groups: Groups) -> Reduction:
    def summarise(batch: Batch) -> tuple[list[Floats], Floats]:
        parts = groups.divided(batch)
        return [upper_factor(squares.matrix(part)) for part in parts], np.array([part.total_weight for part in parts])

    factors, weights = squares.sample.reduce(
        summarise, lambda a, b: (list(map(upper_factor, a[0], b[0])), a[1] + b[1]), len(squares.basis) + 1
    )
    return Reduction(squares, factors, weights, 0.0)
