"""The margins of a smooth: for one input, some columns and the penalty on their roughness.

A penalty comes as modes, which are combinations of the columns in which it is diagonal (Demmler and Reinsch, 1975).
"""

import itertools
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from symfeat._caching import cached_property
from symfeat._language import nodes
from symfeat._language.categories import Level, indicator
from symfeat._language.learned import spline_on
from symfeat._language.nodes import Node, apply, number

Floats = NDArray[np.float64]


class Modes(NamedTuple):
    to_columns: NDArray[Any]  # a column for each mode, whose values have a mean square of about 1
    penalties: list[NDArray[Any]]  # each is a diagonal, and has a stiffness of its own


@dataclass(frozen=True)
class Margin:
    """The base class stands in for the others until there is data."""

    x: Node
    call: ClassVar[str] = ""  # the function that prints it from its values at the knots, if one does

    @cached_property
    def columns(self) -> tuple[Node, ...]:
        return (self.x,)

    def modes(self) -> Modes:
        return Modes(np.eye(1), [])


@dataclass(frozen=True)
class Knotted(Margin, ABC):
    """A curve that its values at some knots determine."""

    knots: tuple[float, ...]
    centres: tuple[float, ...] = ()  # the mean of each column, so that the curve has the mean 0

    @cached_property
    def columns(self) -> tuple[Node, ...]:
        return tuple(map(nodes.shifted, self.uncentred(), self.centres))

    @abstractmethod
    def uncentred(self) -> list[Node]:
        """The columns before their means are taken off."""

    @abstractmethod
    def at_knots(self) -> Floats:
        """The uncentred columns, with a row for each knot, and a last one for a gap if the margin allows gaps."""


@dataclass(frozen=True)
class Cubic(Knotted):
    """A natural cubic spline, whose penalty is the integral of its squared second derivative."""

    call = "spline"

    def uncentred(self) -> list[Node]:
        return [self.x, *spline_on(self.x, self.knots)[1:]]

    def at_knots(self) -> Floats:
        return self.at(np.array(self.knots))

    def at(self, places: Floats) -> Floats:
        knots = np.array(self.knots)
        x, a, b, c = places[:, None], knots[:-2], knots[1:-1], knots[2:]
        rising, levelling = (np.clip(x, a, c) - a) ** 3 / (c - a), (np.clip(x, b, c) - b) ** 3 / (c - b)
        return np.hstack([x, (rising - levelling) / (3 * (b - a)) + np.maximum(x - c, 0)])

    def modes(self) -> Modes:
        values = self.at_knots()
        to_columns = np.linalg.inv(np.linalg.qr(values - values.mean(axis=0), mode="r")) * math.sqrt(len(values))
        if len(self.knots) == 2:
            return Modes(to_columns, [])
        # The second derivative of each ramp is a hat of area 1 over its three knots.
        gaps = np.diff(self.knots)
        heights = 2 / (gaps[:-1] + gaps[1:])
        hats = np.diag((gaps[:-1] + gaps[1:]) / 3) + np.diag(gaps[1:-1] / 6, 1) + np.diag(gaps[1:-1] / 6, -1)
        _, sizes, directions = np.linalg.svd(np.linalg.cholesky(hats).T * heights @ to_columns[1:, 1:])
        to_columns[:, 1:] = to_columns[:, 1:] @ directions[::-1].T
        roughness = np.maximum(sizes[::-1], 1e-15 * sizes[0]) ** 2
        return Modes(to_columns, [np.append(0.0, roughness / roughness[0])])


@dataclass(frozen=True)
class Broken(Knotted):
    """A broken line that is flat beyond its knots. Its roughness is measured along the knots, which suits any skew."""

    fill: float = 0.0  # stands in for a gap
    has_gaps: bool = False  # in the training rows, which then get a column of their own
    call = "interp"

    def uncentred(self) -> list[Node]:
        filled = apply("coalesce", self.x, number(self.fill))
        pieces = [apply("clip", filled, number(low), number(high)) for low, high in itertools.pairwise(self.knots)]
        return [*pieces, *[apply("isna", self.x)] * self.has_gaps]

    def at_knots(self) -> Floats:
        x = np.append(self.knots, self.fill)[:, None]
        pieces = np.clip(x, self.knots[:-1], self.knots[1:])
        return np.column_stack([pieces, np.arange(len(x)) == len(self.knots)]) if self.has_gaps else pieces

    def waves(self) -> Modes:
        """Cosines along the knots, which make a sum of squared differences diagonal, and any column for gaps."""
        count = len(self.knots)
        angles = np.pi * np.arange(1, count) / count
        values = math.sqrt(2) * np.cos(np.outer(np.arange(count) + 0.5, angles))
        to_columns = np.eye(count - 1 + self.has_gaps)
        to_columns[: count - 1, : count - 1] = np.diff(values, axis=0) / np.diff(self.knots)[:, None]
        roughness = np.sin(angles / 2) ** 2
        return Modes(to_columns, [np.append(roughness / roughness[:1], [1.0] * self.has_gaps)])

    def modes(self) -> Modes:
        """First and second differences each have a stiffness, as do a straight line and the gaps."""
        to_columns, (roughness,) = self.waves()
        is_wave = np.arange(len(roughness)) < len(self.knots) - 1
        penalties = [roughness * is_wave, 1.0 * ~is_wave]
        if len(self.knots) > 2:
            to_columns = np.column_stack([to_columns, is_wave / np.std(self.knots)])
            penalties = [np.append(own, 0.0) for own in (*penalties, roughness**2 * is_wave)]
            penalties.append(np.append(0 * roughness, 1.0))
        return Modes(to_columns, [own for own in penalties if own.any()])


@dataclass(frozen=True)
class Cycle(Margin):
    """Sines and cosines, whose penalty is the integral of the squared second derivative."""

    period: float
    harmonics: int

    @cached_property
    def columns(self) -> tuple[Node, ...]:
        rates = (2 * math.pi * k / self.period for k in range(1, self.harmonics + 1))
        return tuple(apply(wave, nodes.weighted(rate, self.x)) for rate in rates for wave in ("sin", "cos"))

    def modes(self) -> Modes:
        return Modes(np.eye(2 * self.harmonics), [np.repeat(np.arange(1.0, self.harmonics + 1), 2) ** 4])


@dataclass(frozen=True)
class Levels(Margin):
    """An indicator for each level, whose weights shrink towards 0. So that is what an unseen level gets."""

    levels: tuple[Level, ...]

    @cached_property
    def columns(self) -> tuple[Node, ...]:
        return tuple(indicator(self.x, level) for level in self.levels)

    def modes(self) -> Modes:
        return Modes(np.eye(len(self.levels)), [np.ones(len(self.levels))])


def through(margin: Knotted, values: list[Node]) -> Node:
    """The margin's curve with these values at its knots, in plain operations."""
    count = len(margin.knots)
    columns, at_knots = margin.uncentred(), margin.at_knots()[:count]
    columns = list(map(nodes.shifted, columns, at_knots[0].tolist()))
    shares = np.linalg.inv(at_knots[1:] - at_knots[0])  # of each later value's rise, in each weight
    numbers = [value.constant for value in values if value.constant is not None]
    if len(numbers) == count:
        parts = list(map(nodes.weighted, (shares @ (np.array(numbers[1:]) - numbers[0])).tolist(), columns))
    else:
        cardinals = (
            nodes.total(nodes.weighted(*pair) for pair in zip(own, columns, strict=True) if pair[0])
            for own in shares.T.tolist()
        )
        parts = [
            apply("*", apply("-", value, values[0]), own) for value, own in zip(values[1:], cardinals, strict=True)
        ]
    return nodes.total([values[0], *parts])
