"""Where a curve takes given values, and how far from there a condition holds, for many values at once."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from symfeat._data.table import Floats

Places = NDArray[np.intp]
Curve = Callable[[Floats], Floats]
Test = Callable[[Floats, Places], NDArray[np.bool_]]  # of some inputs, each for the value in that place

FARTHEST = 1e6  # widths of the range, beyond which nothing is sought

_STEPS, _ZOOMS, _MOST_ZOOMED = 1024, 10, 500
_GROWTH, _STRIDES_AT_ONCE = 1.25, 12


def grid(low: float, high: float) -> Floats:
    """Even steps, with finer ones towards each end and towards 0, for an input that spans decades."""
    offsets = (high - low) * np.geomspace(1e-12, 1, _STEPS // 4)
    largest = max(-low, high)
    sizes = np.geomspace(max(low, -high, 0) or 1e-15 * largest or 1, largest or 1, _STEPS)
    points = np.concatenate([np.linspace(low, high, 2 * _STEPS + 1), low + offsets, high - offsets, sizes, -sizes, [0]])
    return np.unique(points[(low <= points) & (points <= high)])


def traced(curve: Curve, x: Floats) -> tuple[Floats, Floats]:
    """The curve on a grid that closes in on each turn, pole and edge of its domain, so it is monotone in between."""
    y = curve(x)
    for _ in range(_ZOOMS):
        with np.errstate(invalid="ignore", over="ignore"):
            rises = np.diff(y)
            is_flat = np.abs(rises[:-1]) + np.abs(rises[1:]) < 1e-12 * np.abs(y[1:-1])  # where rounding makes turns
        slopes, gaps = np.sign(rises), np.isnan(rises)
        turns = np.flatnonzero(((slopes[:-1] * slopes[1:] < 0) & ~is_flat) | (gaps[:-1] != gaps[1:]))[:_MOST_ZOOMED]
        if not len(finer := np.setdiff1d(np.linspace(x[turns], x[turns + 2], 18)[1:-1], x)):
            break
        order = np.argsort(x := np.concatenate([x, finer]))
        x, y = x[order], np.concatenate([y, curve(finer)])[order]
    return x, y


def roots(curve: Curve, x: Floats, y: Floats, values: Floats) -> tuple[Places, Floats]:
    """Each input at which the traced curve takes a value, with that value's place, sorted by place and then input."""
    order = np.argsort(values)
    with np.errstate(invalid="ignore"):
        least, most = np.minimum(y[:-1], y[1:]), np.maximum(y[:-1], y[1:])
    first, last = np.searchsorted(values[order], least, "left"), np.searchsorted(values[order], most, "right")
    counts = np.where(np.isnan(least), 0, last - first)
    cells = np.repeat(np.arange(len(counts)), counts)
    places = order[first[cells] + np.arange(len(cells)) - (np.cumsum(counts) - counts)[cells]]
    wanted, rises = values[places], y[cells] < y[cells + 1]
    below, above = np.where(rises, x[cells], x[cells + 1]), np.where(rises, x[cells + 1], x[cells])
    below, above = bisected(lambda inputs, i: curve(inputs) < wanted[i], below, above)
    with np.errstate(invalid="ignore"):
        short, over = np.abs(curve(below) - wanted), np.abs(curve(above) - wanted)
        # At a pole or a step the curve passes a value without taking it, and the gap does not close.
        miss, span = np.fmin(short, over), np.nan_to_num(most[cells] - least[cells], posinf=0.0)
        is_root = (miss <= 1e-9 * np.abs(wanted)) | (short + over <= 0.5 * span)
    found = np.column_stack([places, np.where(short < over, below, above)])[is_root]
    found = np.unique(found, axis=0)
    # Rounding can make a curve cross a value several times in one spot.
    tolerance = 1e-7 * np.minimum(np.abs(found[1:, 1]), x[-1] - x[0])
    is_new = (np.diff(found[:, 0]) != 0) | (np.diff(found[:, 1]) > tolerance)
    found = found[np.concatenate([np.ones(len(found[:1]), bool), is_new])]
    return found[:, 0].astype(np.intp), found[:, 1]


def bisected(holds: Test, inside: Floats, outside: Floats) -> tuple[Floats, Floats]:
    """Neighbouring doubles between each pair, at the first of which the test holds and at the second not."""
    # Halving the count of doubles in between takes 64 steps at most, whatever the scale.
    a, b = _ordinals(inside.view(np.int64)), _ordinals(outside.view(np.int64))
    while True:
        middle = (a >> 1) + (b >> 1) + (a & b & 1)
        if not len(open_ := np.flatnonzero((middle != a) & (middle != b))):
            return _ordinals(a).view(np.float64), _ordinals(b).view(np.float64)
        passed = holds(_ordinals(middle[open_]).view(np.float64), open_)
        a[open_[passed]], b[open_[~passed]] = middle[open_[passed]], middle[open_[~passed]]


def _ordinals(bits: NDArray[np.int64]) -> NDArray[np.int64]:
    """The bits of doubles as integers in the same order, and back."""
    return np.where(bits < 0, bits ^ np.iinfo(np.int64).max, bits)


def reach(holds: Test, start: Floats, width: float, direction: int) -> Floats:
    """How far from each start a test goes on holding, in one direction. It is infinite if no end is found."""
    inside, outside = start.copy(), np.full(len(start), np.nan)
    stride = np.clip(1e-2 * np.abs(start), 1e-12 * width, 1e-3 * width)
    while len(open_ := np.flatnonzero(np.isnan(outside) & (stride < FARTHEST * width))):
        steps = start[open_, None] + direction * np.outer(stride[open_], _GROWTH ** np.arange(_STRIDES_AT_ONCE))
        passed = holds(steps.ravel(), np.repeat(open_, _STRIDES_AT_ONCE)).reshape(steps.shape)
        count = np.logical_and.accumulate(passed, axis=1).sum(axis=1)
        path, rows = np.column_stack([inside[open_], steps, outside[open_]]), np.arange(len(open_))
        inside[open_], outside[open_] = path[rows, count], path[rows, count + 1]
        stride[open_] *= _GROWTH**_STRIDES_AT_ONCE
    ends, closed = np.full(len(start), direction * np.inf), np.flatnonzero(~np.isnan(outside))
    ends[closed] = bisected(lambda inputs, i: holds(inputs, closed[i]), inside[closed], outside[closed])[0]
    return ends
