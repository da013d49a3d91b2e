"""Where to shift each atom: its median, then Leja points of its values.

Each Leja point is the value at which the product of the factors so far is largest, so the next column vanishes just
where the last one peaked. That keeps the columns independent for any spread of values, skewed or with outliers, where
Chebyshev polynomials on the range are nearly constant over the bulk of the rows.

With sample weights, the product is that in the design matrix: it starts from the square root of the row's weight.
"""

import functools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from symfeat._basis.span import Span
from symfeat._data.table import Block, Floats
from symfeat._language import nodes
from symfeat._language.calculus import rounding
from symfeat._language.nodes import Node, apply
from symfeat._rows.sample import Batch, Sample

_LARGEST_EXPONENT = 1000
_ROUNDING_CAP = 1e8  # times an input's range

_Peak = tuple[float, float]  # a value of an atom, and the square root of its row's weight


class Shift(NamedTuple):
    """The factor (atom - point)*2**exponent."""

    point: float
    exponent: int


class Spread(NamedTuple):
    """How one atom's values lie."""

    low: float
    high: float
    bulk: tuple[float, float]  # the 30th and the 70th percentile
    rounding: float  # the typical error of a value, in units of the machine's precision
    shifts: tuple[Shift, ...]  # scaled so that no running product passes 1

    @property
    def centre(self) -> float:
        """A round number near the median, for formulas."""
        return _roundest(*self.bulk)

    def shift_to(self, point: float) -> Shift:
        return Shift(point, _exponent(max(self.high - point, point - self.low)))


class Survey:
    """How the atoms of some terms lie on a sample. The medians and the rounding come from its typical rows."""

    def __init__(self, sample: Sample, span: Span, terms: tuple[Node, ...]) -> None:
        self.sample, self.span, self.terms = sample, span, terms
        census, count = sample.census, len(span.atoms)
        rows = Block.joined(census.typical)
        batch = Batch(rows, range(rows.rows), None, sample.engine)
        # An input far from 0, such as a time stamp, may well be exact, so its rounding is capped by its range.
        caps = [min(1e300, _ROUNDING_CAP * (high - low)) for low, high in census.ranges.values()]
        atoms, numbers = span.general
        values = batch.evaluate(
            _with_roundings(atoms, tuple(census.ranges)), {"cap": np.array(caps), "number": numbers}
        )
        # A slope may be infinite on a few rows, as that of sqrt(x) is at 0.
        np.copyto(values, 0.0, where=~np.isfinite(values))
        weight = None if sample.weight is None else batch.values(sample.weight)
        below = None if weight is None else np.cumsum(weight[values[:, :count].argsort(axis=0)], axis=0)
        values.sort(axis=0)
        last = rows.rows - 1
        places = [0, round(0.3 * last), round(0.5 * last), round(0.7 * last), int(0.9 * last), last]
        lows, lowers, self._medians, uppers, large, highs = values.take(places, axis=0).tolist()
        if below is not None:
            self._medians = values[(below < below[-1] / 2).sum(axis=0), np.arange(count)].tolist()
        self._guesses = list(zip(lows, highs, strict=True))
        self._bulks = list(zip(lowers, uppers, strict=True))
        roundings = iter(large[count:])
        self._roundings = [None if atom.op == "input" else next(roundings) for atom in span.atoms]

    def centred(self, computed: Sequence[Sequence[float]] = ()) -> tuple[Spread, ...] | None:
        """Plain powers of (atom - centre), with no pass over the rows, or None unless every term is surely finite.

        `computed` is the range of each computed atom. Without it they are guessed from the typical rows.
        """
        known, found = self.sample.census.ranges, iter(computed)
        ends = [
            known.get(atom.value, (-math.inf, math.inf)) if atom.op == "input" else next(found, guess)
            for atom, guess in zip(self.span.atoms, self._guesses, strict=False)
        ]
        if not _surely_finite(self.span, [end for pair in ends for end in pair]):
            return None
        spreads = (self._spread(atom, low, high, ()) for atom, (low, high) in enumerate(ends))
        return tuple(
            spread._replace(shifts=(spread.shift_to(spread.centre),) * count) if count else spread
            for spread, count in zip(spreads, self.span.shift_counts, strict=True)
        )

    def leja(self) -> tuple[Spread, ...]:
        """Products of factors at Leja points, from a pass that also names any term that is not finite on a row."""
        peaks = self.sample.reduce(self._peaks, lambda a, b: list(map(operator.add, a, b)), len(self.span.atoms))
        return tuple(
            self._spread(atom, min(own)[0], max(own)[0], _leja(own, self._medians[atom], count))
            for atom, (own, count) in enumerate(zip(peaks, self.span.shift_counts, strict=True))
        )

    def _peaks(self, batch: Batch) -> list[list[_Peak]]:
        """For each atom, the Leja points of one batch. Those of all the rows are then chosen from among them."""
        span, terms = self.span, self.terms
        values = batch.evaluate(span.general[0], {"number": span.general[1]})
        lows, highs = np.minimum.reduce(values).tolist(), np.maximum.reduce(values).tolist()
        if not _surely_finite(span, lows + highs):
            for piece in range(0, len(terms), 64):
                batch.check_finite(terms[piece : piece + 64], batch.evaluate(terms[piece : piece + 64]))
            batch.check_finite(span.atoms, values)
        roots = None if batch.weight is None else np.sqrt(batch.weight)
        peaks = []
        for atom, (low, high, count) in enumerate(zip(lows, highs, span.shift_counts, strict=True)):
            own, plain = values[:, atom], [low, high]
            if count > 1 and high > low:
                product = own - low
                product /= high - low
                product *= high - own
                plain += [own.item(row) for row in _leja_rows(own, product, count - 1)]
            # Under weights the plain points only set the scales.
            peaks.append([(value, float(roots is None)) for value in plain])
            if roots is not None:
                peaks[-1] += [(own.item(row), roots.item(row)) for row in _leja_rows(own, roots.copy(), count + 1)]
        return peaks

    def _spread(self, atom: int, low: float, high: float, shifts: tuple[Shift, ...]) -> Spread:
        if (error := self._roundings[atom]) is None:
            error = min(max(-low, high), _ROUNDING_CAP * (high - low))
        return Spread(low, high, self._bulks[atom], error, shifts)


@functools.lru_cache(maxsize=32)
def _with_roundings(atoms: tuple[Node, ...], inputs: tuple[str, ...]) -> tuple[Node, ...]:
    """The atoms, then the rounding errors of those that are computed. Each input's error has a parameter "cap"."""
    sizes = [apply("abs", nodes.column(name)) for name in inputs]
    errors = {name: apply("min", sizes[i], nodes.parameter("cap", i)) for i, name in enumerate(inputs)}
    return (*atoms, *rounding([atom for atom in atoms if atom.op != "input"], errors))


def _surely_finite(span: Span, ends: Sequence[float]) -> bool:
    """Whether every term and its square is finite, if no atom passes these ends."""
    spare_bits = 500 - span.coefficient_bits
    return spare_bits > 0 and sum(map(abs, ends)) < 2.0 ** (spare_bits / max(span.degree, 1))


def _leja_rows(values: Floats, product: Floats, count: int) -> list[int]:
    """The rows at which the product peaks, as it gains the distance from each of them in turn."""
    # All is done in place, as fresh arrays of this size would each cost page faults.
    rows, factor = [int(product.argmax())], np.empty(len(values))
    while len(rows) < count and (size := product.item(rows[-1])):
        if not 1e-20 < size < 1e20:
            product /= size
        product *= np.abs(np.subtract(values, values[rows[-1]], out=factor), out=factor)
        rows.append(int(product.argmax()))
    return rows


def _leja(peaks: list[_Peak], point: float, count: int) -> tuple[Shift, ...]:
    """So many shifts: to the given point, and then to the Leja points among the peaks."""
    shifts: list[Shift] = []
    sizes = [abs(value - point) for value, _ in peaks] if count else []
    while len(shifts) < count:
        if shifts:
            scale = 2.0 ** shifts[-1].exponent
            weighted = [size * scale * root for size, (_, root) in zip(sizes, peaks, strict=True)]
            point = peaks[weighted.index(max(weighted))][0]
            sizes = [size * scale * abs(value - point) for size, (value, _) in zip(sizes, peaks, strict=True)]
        shifts.append(Shift(point, _exponent(max(sizes))))
    return tuple(shifts)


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
