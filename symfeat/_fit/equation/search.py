"""The search for the best of all minima: rounds of random draws, from the best of which Levenberg-Marquardt starts.

A round has several descents, each from the best of some draws. In later rounds most of them keep the best fit so far,
and draw only one of its constants or one of its terms anew. The effort depends on no clock.
"""

import functools
from dataclasses import dataclass

import numpy as np

from symfeat._data.table import Floats
from symfeat._fit.equation.draws import Guide, redraw
from symfeat._fit.equation.periodogram import SIGNIFICANT, Peaks, peaks_of_residuals, peaks_of_target
from symfeat._fit.equation.problem import FEW_GROUPS, InMemory, Mask, Places
from symfeat._fit.equation.separable import Separable, computed, constants_inside
from symfeat._fit.equation.soundness import inspected, stopped_short
from symfeat._fit.equation.steps import with_best_steps

_ITERATIONS, _TOLERANCE, _HASTY_TOLERANCE = 40, 1e-4, 1e-3
_SAME = 1e-5  # sums of squares within this share belong to one minimum
_MOST_WORK = 3e10  # in rows times squared columns, for each group
_MOST_IDLE = 4  # rounds, if the residuals are noise. A round already has descents for each constant.
_CLEAR = 0.05  # of the target's variation; a hasty fit that leaves less is trusted
_MANY_ROWS = 32_000  # On more, each draw is dear.


@dataclass
class Found:
    """The best minimum of each group."""

    constants: Floats
    rss: Floats
    is_flawed: Mask  # by a pole or by rounding
    hits: Places  # the descents that ended at this minimum
    correlation: Floats  # of each residual with the next
    cycles: Floats  # the share of the squared residuals that a significant peak of their periodogram explains, or 0
    rounds: list[tuple[Places, Floats, Floats]]

    def minima(self) -> tuple[Places, Floats, Floats]:
        """The groups, constants and sums of squares of all the minima that were met, with any known penalty."""
        groups, constants, rss = map(np.concatenate, zip(*self.rounds, strict=True))
        return groups, constants, rss

    def leaders(self) -> Floats:
        """The best few minima of a single group, as starts."""
        _, constants, rss = self.minima()
        firsts = np.unique(np.round(np.log(rss), 4), return_index=True)[1]
        others = [i for i in firsts[1:4] if rss[i] < 1.1 * self.rss[0]]
        return np.concatenate([self.constants, constants[others]])[None]


def search(problem: InMemory, starts: Floats, is_settled: bool = False, peaks: list[Peaks] | None = None) -> Found:
    """Search from `starts`, which has one or more for each group, with NaN for an unknown constant.

    If the search `is_settled`, they come from one on fewer rows, and there are draws only if the fit misses something.
    `peaks` are those of the target's periodogram, if that is known.
    """
    count, inner = len(starts), len(problem.objective.scales.rules)
    peaks = peaks_of_target(problem) if peaks is None else peaks
    rss, hits = np.full(count, np.inf), np.zeros(count, np.intp)
    found = Found(starts[:, 0].copy(), rss, np.zeros(count, bool), hits, np.ones(count), np.zeros(count), [])
    random = np.random.default_rng(0)
    groups, guide = problem.groups, Guide(None, [own.frequencies for own in peaks])
    idle = np.zeros(count, np.intp)  # the rounds since each group last improved
    work = 0.0
    width = problem.objective.separable.layout.columns + 4
    for turn in range(40 + 10 * inner):
        is_crowded = len(groups) > FEW_GROUPS and turn < 2
        is_hasty = is_crowded or problem.sizes.max() > _MANY_ROWS
        descents, tries = _effort(problem, is_hasty) if inner and not (is_settled and not turn) else (0, 1)
        work += (descents * (tries / 3 + _ITERATIONS / 2)) * (problem.sizes.max() + 64) * width**2
        previous = found.rss[groups]
        best = found.constants[groups]
        # The best so far goes first, so that it wins a tie. It may also not have reached its minimum yet.
        is_whole = turn or not descents or not np.isnan(best[:, problem.objective.separable.weights :]).any()
        carried = np.nan_to_num(best[:, None] if turn else starts[:, : starts.shape[1] * bool(is_whole)])
        drawn = _screened(problem, groups, best, _anew(problem, best, turn, descents, random), tries, guide, random)
        residuals = _descend(problem, groups, np.concatenate([carried, drawn], axis=1), found, repeated=min(turn, 1))
        idle[groups] = np.where(problem.ties(groups, previous, found.rss[groups], 1e-3), idle[groups] + 1, 0)
        left = _examine(problem, groups, residuals, found)
        has_pattern = found.correlation[groups] * np.sqrt(problem.sizes[groups]) > (2.5 if is_hasty else 1.5)
        has_pattern |= found.cycles[groups] > 0
        is_confirmed = (found.hits[groups] >= 2) | is_settled
        patience = np.where(has_pattern, 2 * inner, 0 if is_hasty or is_settled else min(inner - 1, _MOST_IDLE))
        patience += np.where(is_confirmed, 0, 1 + inner) + 10 * np.isinf(found.rss[groups])
        if is_crowded:  # Noise makes further minima, so such a group goes on to the full effort.
            is_noisy = found.rss[groups] > _CLEAR * problem.variations[groups]
            idle[groups[is_noisy]], patience[is_noisy] = 0, 1
        goes_on = (idle[groups] < patience) & (found.rss[groups] > problem.floors[groups])
        if not (inner and goes_on.any() and work < _MOST_WORK):
            break
        squares = residuals[np.repeat(goes_on, problem.sizes[groups])] ** 2
        groups = groups[goes_on]
        frequencies = [own.frequencies[groups] for own in peaks]
        for i, own in enumerate(left):
            frequencies[i] = np.dstack([own.frequencies[goes_on], frequencies[i]]).reshape(len(groups), -1)
        guide = Guide(_shares(squares, problem.sizes[groups]), frequencies)
    return found


def nearest(problem: InMemory, constants: Floats) -> Found:
    """The minimum next to each group's constants, with no draws and no scan of a step."""
    groups, count = problem.groups, len(constants)
    fit = problem.minimised(groups, constants, _ITERATIONS, _TOLERANCE)
    scores, _, _, residuals = inspected(problem, groups, fit.constants, fit.rss)
    hits, rounds = np.ones(count, np.intp), [(groups, fit.constants, scores)]
    found = Found(fit.constants, fit.rss, scores > fit.rss, hits, np.ones(count), np.zeros(count), rounds)
    _examine(problem, groups, residuals, found)
    return found


def _effort(problem: InMemory, is_hasty: bool) -> tuple[int, int]:
    """The descents of a round, and the draws of each."""
    objective = problem.objective
    inner, has_frequency = objective.separable.inner, any(rule.kind == "frequency" for rule in objective.scales.rules)
    descents, tries = (1 + inner, 3 * inner) if is_hasty else (4 + 3 * inner, 8 + 4 * inner)
    # A wave has its periodogram, but the frequency of a chirp is found only by chance.
    return descents, tries * (1 if not has_frequency else 2 if objective.scales.waves else 8)


def _screened(
    problem: InMemory, groups: Places, best: Floats, anew: Mask, tries: int,
    guide: Guide, random: np.random.Generator,
) -> Floats:  # fmt: skip
    """The best draw of each descent, for each group."""
    size, descents = anew.shape
    draws = np.repeat(np.nan_to_num(best).T[:, :, None], descents * tries, axis=2)
    redraw(problem, groups, draws, np.repeat(anew, tries, axis=1), guide, random)
    draws = draws.reshape(size, -1).T
    owners = np.repeat(groups, descents * tries)
    scores = _ranked(problem, owners, draws, problem.minimised(owners, draws).rss).reshape(-1, tries)
    winners: Floats = draws[scores.argmin(axis=1) + tries * np.arange(len(scores))]
    return winners.reshape(len(groups), descents, size)


def _descend(problem: InMemory, groups: Places, starts: Floats, found: Found, repeated: int) -> Floats:
    """Descend, note the best, and return its residuals.

    The first starts may be `repeated`, so their ending at the best proves nothing.
    """
    count, tolerance = starts.shape[1], _HASTY_TOLERANCE if len(problem.sizes) > FEW_GROUPS else _TOLERANCE
    owners, starts = np.repeat(groups, count), starts.reshape(len(groups) * count, -1)
    fit = problem.minimised(owners, starts, _ITERATIONS, tolerance)
    constants, rss = fit.constants, fit.rss
    if problem.objective.steps:
        with_best_steps(problem, owners, constants, rss, tolerance)
    scores = rss.copy()

    def best() -> tuple[Places, Floats]:
        ranks = _ranked(problem, owners, constants, scores).reshape(-1, count)
        winners = problem.ties(groups[:, None], ranks, ranks.min(axis=1, keepdims=True)).argmax(axis=1)
        winners += count * np.arange(len(groups))
        return winners, np.where(np.isinf(ranks.ravel()[winners]), np.inf, rss[winners])

    # Most fits are sound, so the others of a group are inspected only if its best is not.
    winners, least = best()
    inspection = inspected(problem, groups, constants[winners], rss[winners])
    residuals = inspection.residuals
    if len(again := np.flatnonzero(np.repeat(inspection.scores > rss[winners], count))):
        scores[again] = inspected(problem, owners[again], constants[again], rss[again]).scores
        again = again[scores[again] > rss[again]]
        short = stopped_short(problem, owners[again], starts[again], tolerance)
        is_better = short[2] < scores[again]
        for own, new in zip((constants, rss, scores), short, strict=True):
            own[again[is_better]] = new[is_better]
        winners, least = best()
        residuals = problem.residuals(groups, constants[winners])

    found.rounds.append((owners, constants, scores))
    hits = problem.ties(groups[:, None], scores.reshape(-1, count)[:, repeated:], scores[winners, None], _SAME)
    found.hits[groups] *= problem.ties(groups, found.rss[groups], least, _SAME)
    found.hits[groups] += hits.sum(axis=1)
    found.constants[groups], found.rss[groups] = constants[winners], least
    found.is_flawed[groups] = scores[winners] > rss[winners]
    return residuals


def _ranked(problem: InMemory, groups: Places, constants: Floats, scores: Floats) -> Floats:
    """The scores, in which a lower frequency breaks a tie, and one too high for the usual gap must fit better.

    A frequency past Nyquist's for the least gap is an alias, unless its user has asked for it with a start or bounds.
    """
    if not (objective := problem.objective).scales.waves:
        return scores
    is_hinted = ~np.isnan(objective.start) | np.isfinite(objective.bounds[1])
    for wave, gaps in zip(objective.scales.waves, problem.gaps, strict=True):
        if not is_hinted[list(constants_inside(wave.frequency)[wave.frequency])].any():
            frequency, sizes = np.abs(computed(wave.frequency, constants.T)), problem.sizes[groups]
            usual_gaps = problem.spans[wave.atom, groups] / (sizes * problem.thinning)
            step = frequency * gaps[groups]
            penalty = (1 + 1e-4 * step) * np.fmax(frequency * usual_gaps / np.pi, 1) ** (4 / sizes)
            scores = np.where(step <= np.pi * (1 + 1e-6), (scores + 1e6 * problem.floors[groups]) * penalty, np.inf)
    return scores


@functools.lru_cache(maxsize=32)
def _subsets(separable: Separable) -> Mask:
    """What a descent may draw anew: all the inner constants, one of them, or those of one part of the equation."""
    inner = range(separable.weights, len(separable.order))
    parts = {places & frozenset(inner) for places in constants_inside(separable.right).values()}
    return np.array([[i in part for i in range(inner.stop)] for part in sorted(map(sorted, parts)) if part]).T


def _anew(problem: InMemory, best: Floats, turn: int, descents: int, random: np.random.Generator) -> Mask:
    """Whether each descent draws each constant anew. A third of the descents draw every constant."""
    separable, is_unknown = problem.objective.separable, np.asarray(np.isnan(best).any(axis=0))
    chosen = np.ones((len(is_unknown), descents), np.bool_)
    if keeping := descents - descents // 3:
        subsets, is_first = _subsets(separable), not turn and is_unknown[separable.weights :].any()
        chosen[:, :keeping] = (
            is_unknown[:, None] if is_first else subsets[:, random.integers(subsets.shape[1], size=keeping)]
        )
    return chosen


def _examine(problem: InMemory, groups: Places, residuals: Floats, found: Found) -> list[Peaks]:
    """Note the patterns that residuals have where a fit misses something. Returns the peaks of their periodogram."""
    is_noisy = found.rss[groups] > 1e4 * problem.floors[groups]
    found.correlation[groups] = np.where(is_noisy, serial_correlation(residuals, problem.sizes[groups]), 0.0)
    # A sample leaves the periodogram to the search on all the rows.
    peaks = [] if problem.is_sample else peaks_of_residuals(problem, groups, residuals)
    shares = (own.shares * (is_noisy & (own.chances < SIGNIFICANT)) for own in peaks)
    found.cycles[groups] = np.max([np.zeros(len(groups)), *shares], axis=0)
    return peaks


def serial_correlation(residuals: Floats, sizes: Places) -> Floats:
    """The correlation of each residual with the next in its group, as in the Durbin-Watson statistic."""
    firsts, squares = np.cumsum(sizes) - sizes, residuals**2
    products = np.empty_like(residuals)
    np.multiply(residuals[1:], residuals[:-1], out=products[1:])
    products[firsts] = (squares[firsts] + squares[firsts + sizes - 1]) / 2
    return np.nan_to_num(np.add.reduceat(products, firsts) / np.add.reduceat(squares, firsts), posinf=0, neginf=0)


def _shares(squares: Floats, sizes: Places) -> Floats:
    """A running sum that rises by 1 over each group."""
    shares = squares / np.repeat(np.add.reduceat(squares, np.cumsum(sizes) - sizes), sizes)
    return np.cumsum(np.where(np.isfinite(shares), shares, np.repeat(1 / sizes, sizes)))
