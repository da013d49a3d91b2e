"""What the training rows were like, which is where a model can be trusted."""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from symfeat._data.dates import as_dates
from symfeat._data.table import Block, Kind, is_boolean
from symfeat._engine.choice import computed
from symfeat._language.calendar import date_text
from symfeat._language.nodes import Node
from symfeat._rows.sample import Sample

Range = tuple[float, float]

_GROWTH = 100  # by which a polynomial may magnify its error beyond the range
_FAR_TARGET = 30  # widths of the targets' range


@dataclass(frozen=True)
class Domain:
    ranges: Mapping[str, Range] = field(default_factory=dict)  # of numbers, and in days of dates that have a trend
    kinds: Mapping[str, Kind] = field(
        default_factory=dict
    )  # of the inputs that are not numbers; true/false is a "category"
    target_range: Range | None = None  # of a regression

    @classmethod
    def of(cls, sample: Sample, numbers: Sequence[str], dates: Sequence[str], trends: Mapping[str, Node]) -> "Domain":
        """The domain of a sample. Terms read `dates` as dates, and `trends` names the days that get a range."""
        census = sample.census
        ranges = {name: census.ranges[name] for name in numbers if name in census.ranges}
        for name, days in trends.items():
            ends = _range_over(sample, days)
            ranges |= {} if math.isnan(ends[0]) else {name: ends}
        kinds: dict[str, Kind] = {
            name: kind for name in sample.names if (kind := sample.table.kinds[name]) not in ("number", "category")
        }
        for name in numbers:
            if any(name in block.columns and is_boolean(block.columns[name]) for block in census.typical):
                kinds[name] = "category"
        for name in dates:
            is_duration = any(as_dates(block.columns[name], name).is_duration for block in census.typical)
            kinds[name] = "duration" if is_duration else "date"
        return cls(ranges, {name: kinds[name] for name in (*numbers, *dates) if name in kinds})

    def limits(self, name: str, degree: int) -> Range:
        """The limits beyond which an input is far outside its range.

        They are one more width out, or less where a polynomial of this degree could grow faster, as Chebyshev's does.
        """
        low, high = self.ranges.get(name, (-math.inf, math.inf))
        margin = (high - low) * min(1.0, (math.cosh(math.acosh(_GROWTH) / max(degree, 1)) - 1) / 2)
        return low - margin, high + margin

    @property
    def target_limits(self) -> Range:
        """The limits beyond which a prediction is unlike any target."""
        low, high = self.target_range or (-math.inf, math.inf)
        margin = _FAR_TARGET * max(high - low, 1e-6 * max(-low, high))
        return (low - margin, high + margin) if margin else (-math.inf, math.inf)

    def shown(self, name: str, value: float) -> str:
        kind = self.kinds.get(name)
        return date_text(value) if kind == "date" else f"{value:.12g}{' days' * (kind == 'duration')}"

    def range_text(self, name: str) -> str:
        return " to ".join(self.shown(name, end) for end in self.ranges[name])


def range_of(term: Node, block: Block) -> Range:
    """The range of the values that are not missing, or NaN if there is none."""
    column = block.columns[term.value] if term.op == "input" else computed((term,), 1, None, block)
    values = np.asarray(column, np.float64) if isinstance(column, np.ndarray) else np.zeros(0)
    return float(np.fmin.reduce(values, None, initial=np.nan)), float(np.fmax.reduce(values, None, initial=np.nan))


def _range_over(sample: Sample, term: Node) -> Range:
    ends = sample.reduce(lambda batch: list(range_of(term, batch.block)), operator.add)
    return float(np.fmin.reduce(ends)), float(np.fmax.reduce(ends))
