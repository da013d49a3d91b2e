"""The area under the ROC curve, in one pass and in bounded memory.

The AUC is the chance that a member of a class outranks a row of the rest, with a tie counting half. So it needs only
the distribution of the scores on each side. Those are kept whole up to `MOST_SCORES`, and past that as quantiles.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from symfeat._data.table import Floats
from symfeat._rows.sample import Batch, Sample

MOST_SCORES = 1 << 21  # on each side, shared among the classes
_THINNING = 32


class Scores(NamedTuple):
    values: Floats
    weights: Floats | None  # None for 1 each

    @classmethod
    def where(cls, chosen: NDArray[np.bool_], values: Floats, weights: Floats | None) -> "Scores":
        return cls(values.compress(chosen), None if weights is None else weights.compress(chosen))


class Side(NamedTuple):
    """The sorted scores of a class, or of the rest."""

    values: Floats
    weights: Floats | None
    total: float

    @classmethod
    def of(cls, pieces: Sequence[Scores]) -> "Side":
        values = np.concatenate([piece.values for piece in pieces])
        if all(piece.weights is None for piece in pieces):
            values.sort()
            return cls(values, None, len(values))
        weights = np.concatenate([np.ones(len(own)) if given is None else given for own, given in pieces])
        order = values.argsort()
        return cls(values[order], weights[order], float(weights.sum()))

    def quantiles(self, count: int) -> Scores:
        """Evenly spaced quantiles, which move the distribution function, and so the AUC, by at most 1/(2*count)."""
        goals = (np.arange(count) + 0.5) * (self.total / count)
        places = goals.astype(np.intp) if self.weights is None else self.weights.cumsum().searchsorted(goals)
        places[-1] = -1 if np.isnan(self.values[-1]) else places[-1]  # a NaN sorts last, and must not get lost
        return Scores(self.values[places], np.full(count, self.total / count))


@dataclass(frozen=True)
class _Sketch:
    """A merge-and-reduce quantile sketch. Pieces at level i have been thinned i times, so errors add only by level."""

    levels: list[list[Scores]]
    capacity: int  # of each level

    def merge(self, other: "_Sketch") -> "_Sketch":
        levels: list[list[Scores]] = []
        carried: list[Scores] = []
        for own, others in itertools.zip_longest(self.levels, other.levels, fillvalue=list[Scores]()):
            pieces, carried = own + others + carried, []
            if sum(len(piece.values) for piece in pieces) > self.capacity:
                pieces, carried = [], [Side.of(pieces).quantiles(self.capacity // _THINNING)]
            levels.append(pieces)
        return _Sketch([*levels, carried] if carried else levels, self.capacity)


# For each class that is ranked against the rest: the scores of its rows, and of the others.
Pairs = list[tuple[Scores, Scores]]


def sums_and_sides(
    sample: Sample, figures: Callable[[Batch], tuple[Mapping[str, NDArray[Any]], Pairs]]
) -> tuple[dict[str, Any], list[tuple[Side, Side]]]:
    """The weighted sums of some figures, and from the same pass the two sides of each class."""

    def summarise(batch: Batch) -> tuple[dict[str, float], list[_Sketch]]:
        with np.errstate(over="ignore", invalid="ignore"):
            by_row, pairs = figures(batch)
            sums = {name: float(batch.weights @ values) for name, values in by_row.items()}
        return sums, [_Sketch([[scores]], MOST_SCORES // len(pairs)) for pair in pairs for scores in pair]

    def merge(a: Any, b: Any) -> Any:
        return {name: a[0][name] + b[0][name] for name in a[0]}, list(map(_Sketch.merge, a[1], b[1]))

    sums, sketches = sample.reduce(summarise, merge)
    sides = [Side.of([piece for level in sketch.levels for piece in level]) for sketch in sketches]
    return sums, list(zip(sides[::2], sides[1::2], strict=True))


def mean_auc(sides: Sequence[tuple[Side, Side]]) -> float:
    """The mean AUC of the classes that have rows on both sides. It is NaN if none has, or if a score is NaN."""
    areas = [_auc(members, rest) for members, rest in sides if members.total and rest.total]
    return sum(areas) / len(areas) if areas else math.nan


def _auc(members: Side, rest: Side) -> float:
    if math.isnan(members.values[-1]) or math.isnan(rest.values[-1]):
        return math.nan
    below = rest.values.searchsorted(members.values)
    has_ties = (rest.values.take(below, mode="clip") == members.values).any()
    through = rest.values.searchsorted(members.values, "right") if has_ties else below
    if rest.weights is not None:
        cumulative = np.append(0.0, rest.weights.cumsum())
        below, through = cumulative[below], cumulative[through]
    return min(float(np.average(below + through, weights=members.weights)) / (2 * rest.total), 1.0)
