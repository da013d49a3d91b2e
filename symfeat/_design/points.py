"""Where to shift each atom: its median, then Leja points of its values.

Each Leja point is the value at which the product of the factors so far is largest, so the next column vanishes just
where the last one peaked. That keeps the columns independent for any spread of values, skewed or with outliers, where
Chebyshev polynomials on the range are nearly constant over the bulk of the rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from symfeat._data.table import Floats
from symfeat._design.sample import Batch, Sample
from symfeat._design.span import Span
from symfeat._language.nodes import Node

_TYPICAL_VALUES = 256
_LARGEST_EXPONENT = 1000

_Summary = tuple[list[Floats], list[Floats]]  # each atom's peaks, and some typical rows of each batch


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
    shifts: tuple[Shift, ...]  # scaled so that each running product peaks between 1/2 and 1

    @property
    def size(self) -> float:
        return max(-self.low, self.high)

    @property
    def unshifted(self) -> Shift:
        return Shift(0.0, _exponent(self.size))


def survey(sample: Sample, span: Span, terms: tuple[Node, ...]) -> list[Spread]:
    """One pass, which also makes sure that every term is finite on every row."""
    counts = span.shift_counts()
    stride = max(1, sample.census.rows // _TYPICAL_VALUES) | 1

    def summarise(batch: Batch) -> _Summary:
        values = batch.evaluate(span.atoms)
        low, high = values.min(axis=0), values.max(axis=0)
        if not _surely_finite(span, np.maximum(-low, high)):
            for piece in range(0, len(terms), 64):
                batch.check_finite(terms[piece : piece + 64], batch.evaluate(terms[piece : piece + 64]))
            batch.check_finite(span.atoms, values)
        peaks = [_peaks(values[:, i], low[i], high[i], count) for i, count in enumerate(counts)]
        return peaks, [values[::stride].copy()]

    def merge(a: _Summary, b: _Summary) -> _Summary:
        return [np.concatenate(pair) for pair in zip(a[0], b[0], strict=True)], a[1] + b[1]

    peaks, typical = sample.reduce(summarise, merge, len(span.atoms))
    middles: Any = np.quantile(np.vstack(typical), [0.3, 0.5, 0.7], axis=0, method="nearest").T if counts else []
    return [_spread(*triple) for triple in zip(peaks, middles, counts, strict=True)]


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


def _spread(peaks: Floats, middle: Sequence[float], count: int) -> Spread:
    point, centre = float(middle[1]), _roundest(float(middle[0]), float(middle[2]))
    product = np.ones(len(peaks))
    shifts = []
    for _ in range(count):
        product *= np.abs(peaks - point)
        shifts.append(Shift(point, _exponent(product.max())))
        product = np.ldexp(product, shifts[-1].exponent)
        point = float(peaks[product.argmax()])
    return Spread(float(peaks.min()), float(peaks.max()), centre, tuple(shifts))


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
