"""Where to shift each atom: its median, then Leja points of its values.

Each Leja point is the value at which the product of the factors so far is largest, so the next column vanishes just
where the last one peaked. That keeps the columns independent for any spread of values, skewed or with outliers, where
Chebyshev polynomials on the range are nearly constant over the bulk of the rows.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from symfeat._data.table import Block, Floats
from symfeat._design.sample import Batch, Sample
from symfeat._design.span import Span
from symfeat._language import nodes
from symfeat._language.calculus import rounding
from symfeat._language.nodes import Node, apply

_LARGEST_EXPONENT = 1000


class Shift(NamedTuple):
    """The factor (atom - point)*2**exponent."""

    point: float
    exponent: int


@dataclass(frozen=True)
class Spread:
    """How one atom's values lie."""

    low: float
    high: float
    centre: float  # a round number near the median, for formulas
    rounding: float  # the typical error of a value, in units of the machine's precision
    shifts: tuple[Shift, ...]  # scaled so that no running product passes 1

    @property
    def size(self) -> float:
        return max(-self.low, self.high)

    @property
    def unshifted(self) -> Shift:
        return Shift(0.0, _exponent(self.size))


@dataclass(frozen=True)
class Survey:
    """Either way of shifting makes sure that every term is finite on every row."""

    sample: Sample
    span: Span
    terms: tuple[Node, ...]

    def centred(self) -> tuple[Spread, ...]:
        """Plain powers of (atom - centre). If the atoms are inputs, this needs no pass of its own."""
        known = [self.sample.census.ranges.get(atom.value, (-math.inf, math.inf)) for atom in self.span.atoms]
        ends = list(np.array(known).reshape(-1, 2))
        if not _surely_finite(self.span, np.abs(known).reshape(-1, 2).max(axis=1)):
            ends = self._peaks([0] * len(known))
        spreads = []
        for spread, count in zip(self._spreads(ends, [0] * len(known)), self.span.shift_counts(), strict=True):
            shift = Shift(spread.centre, _exponent(max(spread.high - spread.centre, spread.centre - spread.low)))
            spreads.append(dataclasses.replace(spread, shifts=(shift,) * count))
        return tuple(spreads)

    def leja(self) -> tuple[Spread, ...]:
        counts = self.span.shift_counts()
        return self._spreads(self._peaks(counts), counts)

    def _peaks(self, counts: Sequence[int]) -> list[Floats]:
        span, terms = self.span, self.terms

        def summarise(batch: Batch) -> list[Floats]:
            values = batch.evaluate(span.atoms)
            low, high = values.min(axis=0), values.max(axis=0)
            if not _surely_finite(span, np.maximum(-low, high)):
                for piece in range(0, len(terms), 64):
                    batch.check_finite(terms[piece : piece + 64], batch.evaluate(terms[piece : piece + 64]))
                batch.check_finite(span.atoms, values)
            return [_peaks(values[:, i], low[i], high[i], count) for i, count in enumerate(counts)]

        def merge(first: list[Floats], second: list[Floats]) -> list[Floats]:
            return [np.concatenate(pair) for pair in zip(first, second, strict=True)]

        return self.sample.reduce(summarise, merge, len(span.atoms))

    def _spreads(self, peaks: Sequence[Floats], counts: Sequence[int]) -> tuple[Spread, ...]:
        census, atoms = self.sample.census, self.span.atoms
        # An input far from 0, such as a time stamp, may well be exact, so its rounding is capped by its range.
        caps = {name: nodes.number(min(1e8 * (high - low), 1e300)) for name, (low, high) in _finite(census.ranges)}
        inputs = {name: apply("min", apply("abs", nodes.column(name)), cap) for name, cap in caps.items()}
        computed = [i for i, atom in enumerate(atoms) if atom.op != "input"]
        typical = Block.joined(census.typical)
        batch = Batch(typical, np.arange(typical.rows), None, self.sample.backend)
        values = np.sort(batch.evaluate(atoms), axis=0)
        middles = values[[round(share * (typical.rows - 1)) for share in (0.3, 0.5, 0.7)]].T
        sizes = np.array([min(float(np.abs(p).max()), 1e8 * (float(p.max()) - float(p.min()))) for p in peaks])
        # A slope may be infinite on a few rows, as that of sqrt(x) is at 0.
        errors = np.nan_to_num(batch.evaluate(tuple(rounding([atoms[i] for i in computed], inputs))), posinf=0)
        sizes[computed] = np.sort(errors, axis=0)[int(0.9 * (typical.rows - 1))]
        return tuple(_spread(*each) for each in zip(peaks, middles, sizes.tolist(), counts, strict=True))


def _finite(ranges: Mapping[str, tuple[float, float]]) -> list[tuple[str, tuple[float, float]]]:
    return [(name, ends if math.isfinite(ends[1] - ends[0]) else (0, 1e292)) for name, ends in ranges.items()]


def _surely_finite(span: Span, sizes: Floats) -> bool:
    if not np.isfinite(sizes).all():
        return False
    return math.log2(sizes.max(initial=1.0)) * span.degree + span.coefficient_bits < 500


def _peaks(values: Floats, low: float, high: float, count: int) -> Floats:
    """The Leja points of one batch. Those of all the rows are then chosen from among them."""
    points = [low, high]
    if count > 1 and high > low:
        product = (values - low) / (high - low) * (high - values)
        for _ in range(count - 1):
            best = product.argmax()
            points.append(values[best])
            if not product[best] or len(points) > count:
                break
            product *= np.abs(values - values[best]) / product[best]
    return np.array(points)


def _spread(peaks: Floats, middle: Sequence[float], error: float, count: int) -> Spread:
    point, centre = float(middle[1]), _roundest(float(middle[0]), float(middle[2]))
    product = np.ones(len(peaks))
    shifts = []
    for _ in range(count):
        product *= np.abs(peaks - point)
        shifts.append(Shift(point, _exponent(product.max())))
        product = np.ldexp(product, shifts[-1].exponent)
        point = float(peaks[product.argmax()])
    return Spread(float(peaks.min()), float(peaks.max()), centre, error, tuple(shifts))


def _exponent(size: float) -> int:
    return max(-_LARGEST_EXPONENT, min(_LARGEST_EXPONENT, -math.frexp(size)[1]))


def _roundest(low: float, high: float) -> float:
    """The number in the interval with the fewest digits."""
    if low <= 0 <= high:
        return 0.0
    middle = low / 2 + high / 2
    for digits in range(17):
        for candidate in (float(f"{middle:.{digits}e}"), float(f"{2 * middle:.{digits}e}") / 2):
            if low <= candidate <= high:
                return candidate
    return low
