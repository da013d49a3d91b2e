"""A linear problem whose rows come a part at a time, for losses that no single summary of the rows can stand for."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from symfeat._solvers.linalg import Floats
from symfeat._solvers.newton import Point
from symfeat._solvers.order_statistics import values_reaching

_VALUES_PER_SLICE = 1 << 15
_MOST_SORTED = 1 << 20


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
    descent: Floats  # minus the gradient of the loss, which any penalty balances
    steps: int
    converged: bool
    sides: Floats | None = None  # a row on a corner of the loss counts on the side of its score in this direction


def gram(columns: Floats, weight: Floats) -> Floats:
    """The weighted Gram matrix, as a product of a matrix with itself, which BLAS does twice as fast as any other."""
    total = np.zeros((len(columns),) * 2)
    size = max(_VALUES_PER_SLICE // max(len(columns), 1), 1024)  # A slice stays in cache.
    for start in range(0, len(weight), size):
        scaled = columns[:, start : start + size] * np.sqrt(weight[start : start + size])
        total += scaled @ scaled.T
    return total


def joined(parts: Sequence[Part]) -> Part:
    return Part(*(np.concatenate([part[i] for part in parts], axis=-1) for i in range(3)))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Rows:
    """The rows of a linear problem whose columns are orthonormal under the sample weights."""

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
        """The median of the residuals' absolute values."""
        middle = self.quantiles(lambda part: np.abs(part.residuals(coordinates)), [0.5 - 1e-12, 0.5 + 1e-12])
        return float(middle.mean())

    def quantiles(self, values: Callable[[Part], Floats], shares: Sequence[float]) -> Floats:
        """For each share, the least value that has so much of the weight at or below it."""
        goals = np.array(shares) * self.weight
        return values_reaching(self.reduce, lambda part: (values(part), part.weight), goals, self.count, _MOST_SORTED)
