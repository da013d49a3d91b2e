"""A linear problem whose rows come a part at a time, for losses that no single summary of the rows can stand for."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from symfeat._solvers.linalg import Floats
from symfeat._solvers.newton import Point

_VALUES_PER_SLICE = 1 << 15
_MOST_SORTED = 1 << 20  # values; among more, a sample first shows where to look


class Part(NamedTuple):
    columns: Floats  # a row for each column of the design matrix
    response: Floats
    weight: Floats
    first: int = 0  # the number of the first row, which seeds any sampling

    def residuals(self, coordinates: Floats) -> Floats:
        return self.response - coordinates @ self.columns

    def take(self, mask: NDArray[np.bool_]) -> "Part":
        rows = np.flatnonzero(mask)
        return Part(self.columns.take(rows, axis=1), self.response[rows], self.weight[rows], self.first)

    def draws(self) -> Floats:
        """A uniform random number for each row, the same in every pass."""
        return np.random.default_rng(self.first).random(len(self.response))


class Fit(NamedTuple):
    point: Point
    width: float  # of the quadratic part of the loss, if it has one
    pull: Floats  # minus the gradient of the loss, which any penalty balances
    steps: int
    converged: bool
    sides: Floats | None = None  # a row on a corner of the loss counts on the side of its score in this direction


def gram(columns: Floats, weight: Floats) -> Floats:
    """BLAS multiplies a matrix by itself twice as fast as by another. A slice at a time stays in cache."""
    total, size = np.zeros((len(columns),) * 2), max(_VALUES_PER_SLICE // max(len(columns), 1), 1024)
    for start in range(0, len(weight), size):
        scaled = columns[:, start : start + size] * np.sqrt(weight[start : start + size])
        total += scaled @ scaled.T
    return total


def joined(parts: Sequence[Part]) -> Part:
    return Part(*(np.concatenate([part[i] for part in parts], axis=-1) for i in range(3)))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Rows:
    """Under the sample weights, the columns are orthonormal."""

    reduce: Callable[[Callable[[Part], Any], Callable[[Any, Any], Any]], Any]  # summarise each part, and merge
    count: int
    weight: float  # of all the rows
    deviation: float  # the target's standard deviation
    size: float  # of the least target that is not 0, and of anything that was taken off the response

    def sums(self, summarise: Callable[[Part], Sequence[Any]]) -> Sequence[Any]:
        sums: Sequence[Any] = self.reduce(summarise, lambda a, b: list(map(operator.add, a, b)))
        return sums

    def gathered(self, summarise: Callable[[Part], Any]) -> list[Any]:
        return list(self.reduce(lambda part: [summarise(part)], operator.add))

    def rounding(self, coordinates: Floats) -> float:
        """A residual below this cannot be told from 0."""
        return 2e-14 * (math.hypot(*coordinates) / math.sqrt(self.weight) + self.size) + 1e-150

    def median_size(self, coordinates: Floats) -> float:
        """Of the residuals."""
        middle = self.quantiles(lambda part: np.abs(part.residuals(coordinates)), [0.5 - 1e-12, 0.5 + 1e-12])
        return float(middle.mean())

    def quantiles(self, values: Callable[[Part], Floats], shares: Sequence[float]) -> Floats:
        """For each share, the least value that has so much of the weight at or below it."""
        goals, kept = np.array(shares) * self.weight, _MOST_SORTED / self.count
        drawn = self.gathered(functools.partial(_drawn, values, kept))
        if kept >= 1:
            return _reaching(drawn, goals)
        margin = 3 / math.sqrt(_MOST_SORTED)
        while True:
            ends = np.add.outer([-margin, margin], shares)
            found = _reaching(drawn, ends.ravel() * sum(weight.sum() for _, weight in drawn)).reshape(2, -1)
            low, high = np.where(ends <= 0, -np.inf, np.where(ends >= 1, np.inf, found))
            found = _reaching(self.gathered(functools.partial(_counted, values, low, high)), goals)
            if ((low <= found) & (found <= high)).all():
                return found
            margin *= 4


def _drawn(values: Callable[[Part], Floats], share: float, part: Part) -> tuple[Floats, Floats]:
    chosen = slice(None) if share >= 1 else part.draws() < share
    return values(part)[chosen], part.weight[chosen]


def _counted(values: Callable[[Part], Floats], low: Floats, high: Floats, part: Part) -> tuple[Floats, Floats]:
    """Distinct values and their weights. One that is outside every bracket is moved to the edge of its gap."""
    own, edges = values(part), np.sort(np.concatenate([[-np.inf], np.nextafter(high, np.inf)]))
    is_inside = ((low[:, None] <= own) & (own <= high[:, None])).any(axis=0)
    distinct, which = np.unique(own[is_inside], return_inverse=True)
    gaps = np.bincount(np.searchsorted(edges, own, "right") - 1, part.weight * ~is_inside, len(edges))
    return np.append(distinct, edges), np.append(np.bincount(which, part.weight[is_inside]), gaps)


def _reaching(parts: Sequence[tuple[Floats, Floats]], goals: Floats) -> Floats:
    """The values at which the running weight reaches each goal."""
    values, weight = map(np.concatenate, zip(*parts, strict=True))
    if weight.min() == weight.max():
        values, places = np.sort(values), np.ceil(goals / weight[0]).astype(np.intp) - 1
    else:
        order = np.argsort(values)
        values, places = values[order], np.searchsorted(np.cumsum(weight[order]), goals)
    return np.asarray(values.take(places, mode="clip"))
