"""All the rows as a triangle for least squares, by the cheapest way that is accurate enough."""

import contextlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from symfeat._compiler.products import MAX_TERMS
from symfeat._data.table import Floats
from symfeat._design.basis import Basis
from symfeat._design.points import Survey
from symfeat._design.sample import Batch
from symfeat._design.span import analyse
from symfeat._design.squares import Squares
from symfeat._design.task import Task
from symfeat._errors import DataError, FeatureError
from symfeat._language.nodes import Node
from symfeat._solvers.least_squares import condition_of_products, factor_of_products
from symfeat._solvers.problem import upper_factor

MAX_TRIANGLE = 100_000_000  # numbers in the factor
MAX_DEGREE = 120  # the exact conversion grows with about its fourth power

# Cross-products square the condition number. Up to here they keep about ten digits, and refinement the rest.
WORST_PRODUCTS = 1e7
_TIGHT = 1e-6  # of the residual sum of squares to the target's
_CHEAP_QR = 2e6  # rows times columns squared
_WORST_IF_CHEAP = 1e4  # then they must keep as many digits of the standard errors as QR, near enough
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
    degree = max(span.shift_counts, default=0)
    if degree > MAX_DEGREE:
        raise FeatureError(f"This passes the limit of degree {MAX_DEGREE} for a fit. Lower it, or use a spline.")
    survey, is_cheap = Survey(sample, span, task.bound.terms), rows * width**2 <= _CHEAP_QR
    tries = sample.backend == "numba" and rows > 2 * width * groups.count and (refined or not is_cheap)
    worst = _WORST_IF_CHEAP if is_cheap else worst
    try:
        if tries and degree <= _HIGHEST_CENTRED:
            squares = Squares(sample, Basis(span, survey.centred()), target, offset)
            if found := _by_products(squares, groups, worst, refined):
                return found
        tries = tries and degree > 1 and not is_cheap
    except _TooTight:
        tries = False
    squares = Squares(sample, Basis(span, survey.leja()), target, offset)
    with contextlib.suppress(_TooTight):
        if tries and (found := _by_products(squares, groups, worst, refined)):
            return found
    return _by_qr(squares, groups)


class _TooTight(Exception):
    """Cross-products have lost the residual, as they would in any basis."""


def _by_products(squares: Squares, groups: Groups, worst: float, refined: bool) -> Reduction | None:
    width = len(squares.basis) + 1
    products = squares.products() if width <= MAX_TERMS else None

    def sums(batch: Batch) -> Floats:
        if products:
            return products(batch.block, squares.parameters)
        with np.errstate(all="ignore"):
            return (matrix := squares.matrix(batch)).T @ matrix

    def summarise(batch: Batch) -> list[tuple[Floats, float]]:
        return [(sums(part), part.total_weight) for part in groups.divided(batch)]

    def merge(first: list[tuple[Floats, float]], second: list[tuple[Floats, float]]) -> list[tuple[Floats, float]]:
        return [(a[0] + b[0], a[1] + b[1]) for a, b in zip(first, second, strict=True)]

    with np.errstate(all="ignore"):
        totals = squares.sample.reduce(summarise, merge, 1 if products else width)
    factors, conditions = [], []
    for total, _ in totals:
        matrix = _bordered(products.wanted(total), width) if products else total
        factor = factor_of_products(matrix)
        if factor is None or not (condition := condition_of_products(factor)) <= worst:
            return None
        if not refined and factor[-1, -1] ** 2 < _TIGHT * matrix[-1, -1]:
            raise _TooTight
        factors.append(factor)
        conditions.append(condition)
    return Reduction(squares, factors, np.array([weight for _, weight in totals]), max(conditions))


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
