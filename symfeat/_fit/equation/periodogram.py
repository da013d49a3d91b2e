"""The frequencies at which a wave may fit: the peaks of Schuster's periodogram, for rows at any spacing.

A frequency cannot be drawn at random, as its minimum narrows with the length of the series. The rows are summed into
the bins of a fine grid, so that one FFT serves however uneven they are.
"""

from typing import NamedTuple

import numpy as np

from symfeat._data.table import Floats
from symfeat._fit.equation.problem import FEW_GROUPS, InMemory, Places
from symfeat._fit.equation.scales import Wave
from symfeat._fit.equation.separable import computed, constants_inside

_PEAKS = 6
_BINS_PER_CYCLE = 4  # at the highest frequency
_PADDING = 3  # so that some frequency of the FFT lies well within each peak
_MOST_CYCLES = 1 << 20
_VALUES_AT_ONCE = 1 << 22
SIGNIFICANT = 1e-3


class Peaks(NamedTuple):
    """The highest peaks of one wave, with a row for each group."""

    frequencies: Floats  # angular, with the highest peak first
    shares: Floats  # of the sum of squares, that the highest peak explains
    chances: Floats  # that noise would give as high a peak


def peaks_of_target(problem: InMemory) -> list[Peaks]:
    """The peaks for each wave, in what a straight line leaves of the target."""
    found = []
    for wave, gaps in zip(problem.objective.scales.waves, problem.gaps, strict=True):
        x, y = (values - _means(problem, values) for values in problem.values[[wave.atom, -1]])
        line = np.nan_to_num(x * _means(problem, x * y) / _means(problem, x * x))
        rest = problem.batch.weights * (y - line)
        peaks = _peaks(problem, wave, gaps, problem.groups, rest, 1)
        # Uneven rows can show a cycle that is far shorter than their usual gap.
        if len(problem.sizes) == 1 and peaks.chances[0] > SIGNIFICANT:
            further = _peaks(problem, wave, gaps, problem.groups, rest, 16)
            peaks = further if further.chances[0] < SIGNIFICANT else peaks
        found.append(peaks)
    return found


def peaks_of_residuals(problem: InMemory, groups: Places, residuals: Floats) -> list[Peaks]:
    """The peaks for each wave, in the weighted residuals of one group after another."""
    if not problem.objective.scales.waves:
        return []
    values = np.nan_to_num(residuals, posinf=0, neginf=0) * np.sqrt(problem.batch.weights[problem.rows_of(groups)])
    waves = zip(problem.objective.scales.waves, problem.gaps, strict=True)
    return [_peaks(problem, wave, gaps, groups, values, 1) for wave, gaps in waves]


def _means(problem: InMemory, values: Floats) -> Floats:
    """The weighted mean of each row's group."""
    return np.repeat(np.add.reduceat(values * problem.batch.weights, problem.firsts) / problem.weights, problem.sizes)


def _peaks(problem: InMemory, wave: Wave, gaps: Floats, groups: Places, values: Floats, reach: int) -> Peaks:
    sizes = problem.sizes[groups]
    ends = np.cumsum(sizes)
    firsts, times = ends - sizes, np.nan_to_num(problem.values[wave.atom][problem.rows_of(groups)], posinf=0, neginf=0)
    times = times - np.repeat(np.minimum.reduceat(times, firsts), sizes)
    spans = np.maximum(np.maximum.reduceat(times, firsts), 1e-300)

    # Nyquist's limit for the least gap holds however uneven the rows are, but it may be too high to reach.
    usual = np.maximum(2 * sizes, np.minimum(64 * sizes, 1 << 14) if len(problem.sizes) <= FEW_GROUPS else 0)
    cycles = np.clip(np.minimum(spans / (2 * gaps[groups]), reach * usual), 2, _MOST_CYCLES)
    widths = spans / (_BINS_PER_CYCLE * cycles)
    bins = np.rint(times / np.repeat(widths, sizes)).astype(np.intp)
    length = 1 << int(_PADDING * _BINS_PER_CYCLE * cycles.max()).bit_length()
    steps = 2 * np.pi / (length * widths)  # from one frequency of the FFT to the next
    low, high = _allowed(problem, wave)

    places, heights = np.empty((len(groups), _PEAKS), np.intp), np.empty(len(groups))
    for first in range(0, len(groups), most := _VALUES_AT_ONCE // length + 1):
        own = slice(first, first + most)
        rows, count = slice(firsts[own][0], ends[own][-1]), len(sizes[own])
        sums = np.bincount(bins[rows] + length * np.repeat(np.arange(count), sizes[own]), values[rows], count * length)
        powers = np.abs(np.fft.rfft(sums.reshape(count, length))[:, : length // _BINS_PER_CYCLE + 2]) ** 2
        inner, frequencies = powers[:, 1:-1], steps[own, None] * np.arange(1, powers.shape[1] - 1)
        is_peak = (inner >= powers[:, :-2]) & (inner > powers[:, 2:]) & (low <= frequencies) & (frequencies <= high)
        inner = np.where(is_peak, inner, 0.0)
        heights[own] = inner.max(axis=1)
        for rank in range(_PEAKS):
            places[own, rank] = inner.argmax(axis=1)
            inner[np.arange(count), places[own, rank]] = 0
    ratios = np.nan_to_num(heights / np.add.reduceat(values**2, firsts))  # Under noise each is about exponential.
    return Peaks((places + 1) * steps[:, None], 2 * ratios / sizes, 3 * cycles * np.exp(-ratios))


def _allowed(problem: InMemory, wave: Wave) -> tuple[float, float]:
    """The least and the greatest frequency within the bounds, where it depends on one constant."""
    ends = computed(wave.frequency, problem.objective.bounds.T)
    (place, *others) = constants_inside(wave.frequency)[wave.frequency]
    if others or np.isnan(ends).any() or problem.objective.bounds[0, place] < 0:
        return 0.0, np.inf
    return float(np.abs(ends).min()), float(np.abs(ends).max())
