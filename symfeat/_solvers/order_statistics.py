"""Exact weighted quantiles of rows that come a part at a time, in bounded memory, by radix selection.

Each value has a key, a 64-bit integer in the same order. A histogram of the keys' next bits narrows each quantile to a
cell, until the rows in those cells are few enough to sort. Nothing depends on the order of the rows or on the parts.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symfeat._solvers.linalg import Floats

_HISTOGRAM_BITS = 16
_SIGN = np.uint64(1 << 63)


def values_reaching(
    reduce: Callable[..., Any], read: Callable[[Any], tuple[Floats, Floats]], goals: Floats, count: int, most_held: int
) -> Floats:
    """For each goal, the least of `count` values that has so much weight at or below it, or else the greatest.

    `reduce` summarises each part and merges the summaries. `read` gives a part's values and their weights.
    """
    # A cell is the leading bits of some keys. Goals and places count only the rows of the cells that are still open.
    cells, cell_of, unknown = np.zeros(1, np.uint64), np.zeros(len(goals), np.intp), 64
    starts = np.array([0, count])
    while starts[-1] > most_held:
        if not unknown:
            return np.where(cells >= _SIGN, cells ^ _SIGN, ~cells).view(np.float64)[cell_of]
        bits = min(unknown, max(_HISTOGRAM_BITS - (len(cells) - 1).bit_length(), 4))
        counts, weights = reduce(functools.partial(_histogram, read, cells, unknown, bits), operator.add)
        occupied = np.flatnonzero(counts)
        reached = weights[occupied].cumsum()
        # Rounding must not carry a goal out of its cell.
        first, after = occupied.searchsorted([cell_of << bits, (cell_of + 1) << bits])
        places = reached.searchsorted(goals).clip(first, after - 1)
        chosen, cell_of = np.unique(occupied[places], return_inverse=True)
        goals = goals - reached[places] + weights[chosen].cumsum()[cell_of]
        cells = cells[chosen >> bits] << bits | (chosen % (1 << bits)).astype(np.uint64)
        starts = np.append(0, counts[chosen].cumsum()).astype(np.intp)
        unknown -= bits
    parts = reduce(lambda part: [read(part) if unknown == 64 else _within(cells, unknown, *read(part))], operator.add)
    values, weights = map(np.concatenate, zip(*parts, strict=True))
    if weights.min() == weights.max():  # which needs only a sort, and not the order that sorts
        values, places = np.sort(values), np.ceil(goals / weights[0]) - 1
    else:
        order = values.argsort()
        values, places = values[order], weights[order].cumsum().searchsorted(goals)
    return np.asarray(values[places.clip(starts[cell_of], starts[cell_of + 1] - 1).astype(np.intp)])


def _keys(values: Floats) -> NDArray[np.uint64]:
    raw = values.view(np.int64)
    return raw.view(np.uint64) ^ ((raw >> 63).view(np.uint64) | _SIGN)


def _within(cells: NDArray[np.uint64], unknown: int, values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    rows = np.flatnonzero(np.isin(_keys(values) >> unknown, cells))
    return values[rows], weights[rows]


def _histogram(read: Callable[[Any], Any], cells: NDArray[np.uint64], unknown: int, bits: int, part: Any) -> Floats:
    """The number of rows, and their weight, for each cell and each value of the next bits."""
    values, weights = read(part) if unknown == 64 else _within(cells, unknown, *read(part))
    keys = _keys(values) >> (unknown - bits)
    slots = keys.astype(np.intp) & ((1 << bits) - 1)
    if len(cells) > 1:
        slots += cells.searchsorted(keys >> bits) << bits
    return np.array([np.bincount(slots, each, len(cells) << bits) for each in (None, weights)], np.float64)
