"""The search for the best of all minima: rounds of random draws, from the best of which Levenberg-Marquardt starts.

A round has several descents, each from the best of some draws. In later rounds most of them keep the best fit so far,
and draw only one of its constants or one of its terms anew. The effort depends on no clock.
"""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from symfeat._data.table import Floats
from symfeat._fit.equation.draws import computed, redraw
from symfeat._fit.equation.problem import InMemory, Places
from symfeat._fit.equation.separable import Separable, constants_inside

SEARCHED_ROWS = 1000  # Data with more than twice as many is first searched on a sample.

_ITERATIONS, _TOLERANCE, _HASTY_TOLERANCE = 40, 1e-4, 1e-3
_SAME = 1e-5  # sums of squares within this share belong to one minimum
_MOST_WORK = 3e10  # in rows times squared columns, for each group
_FEW_GROUPS = 100  # Up to this many groups get the full effort.


@dataclass
class Found:
    """The best minimum of each group."""

    constants: Floats
    rss: Floats
    hits: Places  # the descents that ended at this minimum
    correlation: Floats  # of each residual with the next
    rounds: list[tuple[Places, Floats, Floats]]

    def minima(self) -> tuple[Places, Floats, Floats]:
        """The groups, constants and sums of squares of all the minima that were met."""
        groups, constants, rss = map(np.concatenate, zip(*self.rounds, strict=True))
        return groups, constants, rss

    def leaders(self) -> Floats:
        """The best few minima of a single group, as starts."""
        _, constants, rss = self.minima()
        firsts = np.unique(np.round(np.log(rss), 4), return_index=True)[1]
        others = [i for i in firsts[1:4] if rss[i] < 1.1 * self.rss[0]]
        return np.concatenate([self.constants, constants[others]])[None]


def search(problem: InMemory, starts: Floats, is_settled: bool = False) -> Found:
    """Search from `starts`, which has one or more for each group, with NaN for an unknown constant.

    If the search `is_settled`, they come from one on fewer rows, and there are draws only if the fit misses something.
    """
    count, inner = len(starts), len(problem.objective.scales.rules)
    found = Found(starts[:, 0].copy(), np.full(count, np.inf), np.zeros(count, np.intp), np.ones(count), [])
    random = np.random.default_rng(0)
    groups, misfit = problem.groups, None
    idle = np.zeros(count, np.intp)  # the rounds since each group last improved
    work = 0.0
    width = problem.objective.separable.layout.columns + 4
    for turn in range(40 + 10 * inner):
        is_hasty = len(groups) > _FEW_GROUPS and turn < 2
        descents, tries = _effort(problem, is_hasty) if inner and not (is_settled and not turn) else (0, 1)
        work += (descents * (tries / 3 + _ITERATIONS / 2)) * (problem.sizes.max() + 64) * width**2
        previous = found.rss[groups]
        best = found.constants[groups]
        # The best so far goes first, so that it wins a tie. It may also not have reached its minimum yet.
        is_whole = turn or not descents or not np.isnan(best[:, problem.objective.separable.weights :]).any()
        carried = np.nan_to_num(best[:, None] if turn else starts[:, : starts.shape[1] * bool(is_whole)])
        drawn = _screened(problem, groups, best, _anew(problem, best, turn, descents, random), tries, misfit, random)
        _descend(problem, groups, np.concatenate([carried, drawn], axis=1), found, repeated=min(turn, 1))
        idle[groups] = np.where(problem.ties(groups, previous, found.rss[groups], 1e-3), idle[groups] + 1, 0)
        squares = _examine(problem, groups, found)
        has_pattern = found.correlation[groups] * np.sqrt(problem.sizes[groups]) > (2.5 if is_hasty else 1.5)
        is_confirmed = (found.hits[groups] >= 2) | is_settled
        patience = np.where(has_pattern, 2 * inner, 0 if is_hasty or is_settled else inner - 1)
        patience += np.where(is_confirmed, 0, 1 + inner) + 10 * np.isinf(found.rss[groups])
        goes_on = (idle[groups] < patience) & (found.rss[groups] > problem.floors[groups])
        if not (inner and goes_on.any() and work < _MOST_WORK):
            break
        misfit = _shares(squares[np.repeat(goes_on, problem.sizes[groups])], problem.sizes[groups := groups[goes_on]])
    return found


def _effort(problem: InMemory, is_hasty: bool) -> tuple[int, int]:
    """The descents of a round, and the draws of each."""
    objective = problem.objective
    inner, has_frequency = objective.separable.inner, any(rule.kind == "frequency" for rule in objective.scales.rules)
    descents, tries = (1 + inner, 3 * inner) if is_hasty else (4 + 3 * inner, 8 + 4 * inner)
    return descents, tries * (8 if has_frequency else 1)


def _screened(
    problem: InMemory, groups: Places, best: Floats, anew: NDArray[np.bool_], tries: int,
    misfit: Floats | None, random: np.random.Generator,
) -> Floats:  # fmt: skip
    """The best draw of each descent, for each group."""
    size, descents = anew.shape
    draws = np.repeat(np.nan_to_num(best).T[:, :, None], descents * tries, axis=2)
    redraw(problem, groups, draws, np.repeat(anew, tries, axis=1), misfit, random)
    draws = draws.reshape(size, -1).T
    scores = _judged(problem, np.repeat(groups, descents * tries), draws, 0)[2].reshape(-1, tries)
    winners: Floats = draws[scores.argmin(axis=1) + tries * np.arange(len(scores))]
    return winners.reshape(len(groups), descents, size)


def _descend(problem: InMemory, groups: Places, starts: Floats, found: Found, repeated: int) -> None:
    """Descend, and note the best. The first starts may be `repeated`, so their ending at the best proves nothing."""
    each = np.arange(len(groups))
    owners, shape = np.repeat(groups, starts.shape[1]), starts.shape[:2]
    constants, rss, scores = _judged(problem, owners, starts.reshape(len(owners), -1), _ITERATIONS)
    found.rounds.append((owners, constants, rss))
    scores, rss = scores.reshape(shape), rss.reshape(shape)
    winners = problem.ties(groups[:, None], scores, scores.min(axis=1, keepdims=True)).argmax(axis=1)
    least = np.where(np.isinf(scores[each, winners]), np.inf, rss[each, winners])
    hits = problem.ties(groups[:, None], rss[:, repeated:], least[:, None], _SAME).sum(axis=1)
    found.hits[groups] = hits + found.hits[groups] * problem.ties(groups, found.rss[groups], least, _SAME)
    found.constants[groups], found.rss[groups] = constants.reshape(*shape, -1)[each, winners], least


def _judged(problem: InMemory, groups: Places, starts: Floats, iterations: int) -> tuple[Floats, Floats, Floats]:
    """The constants reached, their sums of squares, and scores in which a lower frequency breaks a tie.

    A frequency past Nyquist's is an alias, unless its user has asked for it with a start or bounds.
    """
    tolerance = _HASTY_TOLERANCE if len(problem.sizes) > _FEW_GROUPS else _TOLERANCE
    objective, result = problem.objective, problem.minimised(groups, starts, iterations, tolerance)
    scores, is_hinted = result.rss, ~np.isnan(objective.start) | np.isfinite(objective.bounds[1])
    for wave, gaps in zip(objective.scales.waves, problem.gaps, strict=True):
        if not is_hinted[list(constants_inside(wave.frequency)[wave.frequency])].any():
            step = np.abs(computed(wave.frequency, result.constants.T)) * gaps[groups]
            scores = np.where(
                step <= np.pi * (1 + 1e-6), (scores + 1e6 * problem.floors[groups]) * (1 + 1e-4 * step), np.inf
            )
    return result.constants, result.rss, scores


@functools.lru_cache(maxsize=32)
def _subsets(separable: Separable) -> NDArray[np.bool_]:
    """What a descent may draw anew: all the inner constants, one of them, or those of one part of the equation."""
    inner = range(separable.weights, len(separable.order))
    parts = {places & frozenset(inner) for places in constants_inside(separable.right).values()}
    return np.array([[i in part for i in range(inner.stop)] for part in sorted(map(sorted, parts)) if part]).T


def _anew(problem: InMemory, best: Floats, turn: int, descents: int, random: np.random.Generator) -> NDArray[np.bool_]:
    """Whether each descent draws each constant anew. A third of the descents draw every constant."""
    separable, is_unknown = problem.objective.separable, np.asarray(np.isnan(best).any(axis=0))
    chosen = np.ones((len(is_unknown), descents), np.bool_)
    if keeping := descents - descents // 3:
        subsets, is_first = _subsets(separable), not turn and is_unknown[separable.weights :].any()
        chosen[:, :keeping] = (
            is_unknown[:, None] if is_first else subsets[:, random.integers(subsets.shape[1], size=keeping)]
        )
    return chosen


def _examine(problem: InMemory, groups: Places, found: Found) -> Floats:
    """Note how far the residuals follow one another, as they do where a fit misses something. Returns their squares."""
    residuals, sizes = problem.residuals(groups, found.constants[groups]), problem.sizes[groups]
    firsts, squares = np.cumsum(sizes) - sizes, residuals**2
    products = np.empty_like(residuals)
    np.multiply(residuals[1:], residuals[:-1], out=products[1:])
    products[firsts] = (squares[firsts] + squares[firsts + sizes - 1]) / 2  # as in the Durbin-Watson statistic
    correlation = np.add.reduceat(products, firsts) / np.add.reduceat(squares, firsts)
    is_noisy = found.rss[groups] > 1e4 * problem.floors[groups]
    found.correlation[groups] = np.where(is_noisy & np.isfinite(correlation), correlation, 0.0)
    return squares


def _shares(squares: Floats, sizes: Places) -> Floats:
    """A running sum that rises by 1 over each group."""
    shares = squares / np.repeat(np.add.reduceat(squares, np.cumsum(sizes) - sizes), sizes)
    return np.cumsum(np.where(np.isfinite(shares), shares, np.repeat(1 / sizes, sizes)))
