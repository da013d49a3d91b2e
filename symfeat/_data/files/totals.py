"""Which rows of a table of numbers are totals of other rows.

Each judgement rests on evidence: the logarithm, to base 10, of the odds against a row being so near a sum by chance.
"""

import numpy as np

from symfeat._data.table import Floats

LAST = 4  # rows, such as a total, a mean and their like
SURE, DOUBTFUL = 2.5, 1.2  # the evidence to leave a row out, and to refuse a file for its last row

_NEAR = 0.1  # A number counts for a total if it is within this share of the sum.
_AGAINST = 0.5  # Any other, such as a rate, counts this much against.
_ANY_GROUP = 4.0  # A sum is so much likelier by chance if it may start at any row.
_STEPS = (1.0, 2.0, 4.0)  # the evidence that each subtotal needs. Each is tried, as one by chance hides the next.


def find_totals(values: Floats) -> tuple[float, list[int]]:
    """The likeliest rows to be totals, with their evidence. They follow the rows that they sum, or head the table."""
    units = _units(values)
    at_the_top = float(_of_each_row(values[::-1], units)[-1]) - _AGAINST
    # Most tables have no row that is near a sum, and then no subtotals are sought.
    steps = np.extract(np.array(_STEPS) <= _of_each_row(values, units).max(), _STEPS)
    return max([(at_the_top, [0]), *(_subtotals(values, units, least) for least in steps)])


def ends_in_a_subtotal(values: Floats) -> float:
    """The evidence that the last row sums some of those just above it."""
    return float(_evidence(_unless_steady(values)[-1], values[-2::-1], _units(values)).max(initial=0)) - _ANY_GROUP


def has_means(values: Floats) -> bool:
    """Whether the last row has the means of half the columns, and of two at least."""
    if len(others := values[:-1][values[:-1].any(1)]) < 3:
        return False
    return bool((np.abs(values[-1] - others.mean(0)) < others.std(0) / 100).sum() >= max(2, values.shape[1] / 2))


def _subtotals(values: Floats, units: Floats, least: float) -> tuple[float, list[int]]:
    """Each row that sums those since the last such row, and then any grand total."""
    total, found, start = 0.0, list[int](), 0
    while (is_sum := (evidence := _of_each_row(values[start:], units)) >= least).any():
        total += evidence[is_sum.argmax()]
        found.append(start + int(is_sum.argmax()))
        start = found[-1] + 1
    if (grand := _of_each_row(np.delete(values[: start + 1], found, 0), units)[-1]) >= least:
        total, found, start = total + grand, [*found, start], start + 1
    # Totals end a table, so the first rows below them count against.
    return total - min(len(values) - start, LAST), found


def _units(values: Floats) -> Floats:
    """The step in which each column goes, to six decimals."""
    millionths = np.round(1e6 * np.fmod(values, 1e12)).astype(np.int64)
    return np.asarray(np.maximum(np.gcd.reduce(millionths), 1) / 1e6)


def _unless_steady(values: Floats) -> Floats:
    """The values, with NaN for one that keeps its column's rate of growth. Where that doubles, all are near a sum."""
    above, next_above = np.roll(values, 1, 0), np.roll(values, 2, 0)
    return np.where(np.abs(values * next_above - above**2) < 0.01 * above**2, np.nan, values)


def _of_each_row(values: Floats, units: Floats) -> Floats:
    """The evidence that it sums all the rows above."""
    return _evidence(_unless_steady(values), np.vstack([np.zeros_like(values[:1]), values[:-1]]), units)


def _evidence(totals: Floats, terms: Floats, units: Floats) -> Floats:
    """For each row of terms, the evidence that the totals are the sums down to that row."""
    counts, sizes, miss = (terms != 0).cumsum(0), np.abs(totals), np.abs(totals - terms.cumsum(0))
    largest = np.maximum.accumulate(np.abs(terms))
    # A number that only repeats the largest term is near the sum if the others are small.
    is_near = miss < np.minimum(_NEAR * sizes, np.abs(sizes - largest) / 2)
    # A number must stand out so far, and then fall so close. Small numbers often add up in pairs.
    odds = sizes / largest * sizes / (2 * miss + units / 2) / np.where(counts > 2, 1, 3)
    return np.asarray(np.where(is_near, np.log10(odds), -_AGAINST * (totals != 0)).sum(1))
