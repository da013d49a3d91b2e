"""The search for the best minimum of a system: rounds of random draws, from the best of which descents start.

A solution that oscillates or diverges has a rugged loss, as a small error grows with time. So at first the states are
nudged towards the data after each row, which makes the loss one of short forecasts (Abarbanel et al., 2009). The
nudging is then taken away: all at once in strength, or under chaos from the first rows onwards.
"""

import dataclasses
import itertools

import numpy as np

from symfeat._data.table import Floats
from symfeat._engine.ode.integrator import Accuracy
from symfeat._fit.equation.search import serial_correlation
from symfeat._fit.equation.thinning import chance_of_decisive_rows, is_drawn
from symfeat._fit.system.draws import Draws
from symfeat._fit.system.likelihood import Likelihood
from symfeat._fit.system.problem import Problem
from symfeat._fit.system.seeds import seeds_of
from symfeat._language import nodes
from symfeat._language.equations import with_levels
from symfeat._model.system.points import Places
from symfeat._model.system.trajectories import FINE, Trajectories
from symfeat._solvers.many_starts import Minima, minimise, within

_SEARCHED_ROWS, _LEAST_ROWS_OF_RUN = 600, 30
_MOST_ROUNDS, _MOST_WORK = 40, 6e9
_TRIES = 8  # Each descent starts from the best of so many draws.
_GAINS = (0.5, 0.0, 0.2, 0.9, 0.0)  # The rounds take these in turn.
_ITERATIONS, _TOLERANCE = 25, 1e-4
_SAME = 2e-3  # Sums of squares within this share belong to one minimum.
_MOST_SEEDS, _MOST_KEPT, _MOST_EXCHANGES = 12, 6, 6
_MOST_STAGES = 40  # through chaos


class Search:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._random = problem, np.random.default_rng(0)
        self._rough = _thinned(problem).for_search()
        self._values = int(self._rough.counts.sum())
        self.draws = Draws(self._rough, problem.equation.bounds)
        self._is_dynamic = isinstance(self._rough.source, Trajectories)
        self._constants, self._losses = np.empty((0, len(problem.equation.names))), np.empty(0)
        self._hits = np.empty(0)
        self._best_nudged: dict[float, float] = {}  # by gain, among those that were followed through chaos

    def found(self) -> Floats:
        """A few different minima, with the best first. The true loss may rank them otherwise."""
        start, idle = self._problem.equation.start, 0
        if not self._is_dynamic and len(seeds := seeds_of(self._problem)):
            seeds = self._feasible(seeds)
            seeds = seeds[self._distinct(seeds, self._rough.losses(seeds), _MOST_SEEDS)[0]]
            if len(seeds):
                self._note(self._descended(self._rough, seeds), np.full(len(seeds), 2.0))
        for turn in range(_MOST_ROUNDS):
            previous = self._losses[0] if len(self._losses) else np.inf
            self._round(turn, _GAINS[turn % len(_GAINS)] * self._is_dynamic)
            if self._is_dynamic and not turn and not np.isnan(start).all():
                self._round(turn, 0.0)  # Nudging could lead away from the user's start.
            has_gained = len(self._losses) and self._losses[0] < previous - 5 * _SAME * self._values
            idle = 0 if has_gained else idle + 1
            if self._rough.work.done > _MOST_WORK or (len(self._losses) and idle >= self._patience()):
                break
        return self._constants[self._losses <= self._losses[:1] + 0.5 * min(self._values, 200)][:_MOST_KEPT]

    def _best_hits(self) -> int:
        return int(self._hits[self._losses <= self._losses[:1] + _SAME * self._values].sum())

    def _patience(self) -> int:
        """The rounds with no gain after which to stop. They are more if the best fit is rare, or leaves a pattern."""
        likelihood = self._at(0.0, 1e-7 if not self._best_nudged else FINE.tolerance, _MOST_ROUNDS)
        residuals, _, deviances = likelihood.terms(self._constants[:1], False)
        left, hits = deviances.sum() / max(likelihood.variations.sum(), 1e-300), self._best_hits()
        if deviances.sum() < 1e4 * likelihood.floors.sum():
            return 0
        has_pattern = (correlations(likelihood, residuals[0]) * np.sqrt(likelihood.counts) > 2.5).any()
        if not has_pattern:
            is_hidden = len(self._problem.system.states) > len(self._problem.system.targets)
            return max(int(is_hidden), 3 - hits) + 3 * int(left > 0.5)
        return (2 if hits >= 6 else 5 if hits >= 3 else 10) * (1 if left < 0.1 and self._values < 100 else 3)

    def _at(self, gains: Floats | float, tolerance: float, turn: int) -> Likelihood:
        """Early rounds give up soon on a draw that needs many steps, as most such are far too quick."""
        steps = (300 + 10 * self._rough.values.shape[1]) * (1 + turn // 2) * (1e-4 / tolerance) ** 0.25
        return dataclasses.replace(self._rough, accuracy=Accuracy(tolerance, 1e-4, int(steps)), gains=gains)

    def _round(self, turn: int, gain: float) -> None:
        likelihood = self._at(gain, 1e-4, turn)
        starts, hits = self._starts(turn, likelihood)
        first = None
        while gain * self._rough.values.shape[1] > 1 and gain > 0.03:
            minima = self._descended(self._at(gain, 1e-4, turn), starts)
            kept, hits = self._distinct(minima.constants, minima.losses, max(3, len(starts) // 2), hits)
            if not len(starts := minima.constants[kept]):
                return
            first = first or (gain, starts[0], float(minima.losses[kept[0]]))
            gain /= 4
        self._note(self._descended(self._at(0.0, 1e-5, turn), starts), hits)
        # With the right constants, the free solution is nearer to the data than a forecast from noisy values is.
        if first and first[2] + 0.7 * self._values < self._losses.min(initial=np.inf):
            self._follow_through_chaos(*first, turn)

    def _starts(self, turn: int, likelihood: Likelihood) -> tuple[Floats, Floats]:
        """The starts of a round, and 1 for each that owes nothing to the best fit so far."""
        random, given = self._random, self._problem.equation.start
        descents = 6 + len(self._problem.system.constants)
        draws = self.draws.drawn(descents * _TRIES, 0.6 + 0.3 * (turn % 4), (0.0, 0.1, 0.0, 0.25)[turn % 4], random)
        half, is_later = descents // 2 * _TRIES, bool(turn and len(self._losses))
        if is_later:  # Half of the descents keep most of the best fit so far.
            is_kept = random.random((half // _TRIES, len(given))) > random.uniform(0.1, 0.6, (half // _TRIES, 1))
            is_kept[np.arange(len(is_kept)), random.integers(len(given), size=len(is_kept))] = False
            draws[:half] = np.where(is_kept.repeat(_TRIES, axis=0), self._constants[0], draws[:half])
        else:
            draws[:half] = np.where(np.isnan(given), draws[:half], given)
        draws = self._feasible(draws).reshape(descents, _TRIES, -1)
        losses = likelihood.losses(draws.reshape(-1, len(given))).reshape(-1, _TRIES)
        starts = draws[range(descents), losses.argmin(axis=1)]
        starts = np.vstack([starts, self._exchanged()]) if is_later else starts
        places = np.arange(len(starts))
        return starts, np.where((places < descents) & (places >= is_later * descents // 2), 1.0, 0.0)

    def _exchanged(self) -> Floats:
        """The best fit with two constants of like size exchanged. Two rates in a chain often fit either way round."""
        best, sizes = self._constants[0], np.log(self.draws.usual)
        pairs = [pair for pair in itertools.combinations(range(len(best)), 2) if np.ptp(sizes[[*pair]]) < 1]
        starts = np.tile(best, (min(len(pairs), _MOST_EXCHANGES), 1))
        for start, (first, second) in zip(starts, self._random.permutation(pairs), strict=False):
            start[[first, second]] = best[[second, first]]
        return self._feasible(starts)

    def _feasible(self, constants: Floats) -> Floats:
        return within(constants, self.draws.sizes(constants), self._problem.limits(len(constants)), overshoot=2)[0]

    def _descended(self, likelihood: Likelihood, starts: Floats, damping: float = 0.1) -> Minima:
        limits, sizes = self._problem.limits(len(starts)), self.draws.sizes(starts)
        return minimise(likelihood.linearised, starts, sizes, limits, _ITERATIONS, _TOLERANCE, damping)

    def _distinct(
        self, constants: Floats, losses: Floats, most: int, hits: Floats | None = None
    ) -> tuple[Places, Floats]:
        """The places of the best few different points, and the hits of all that are like each."""
        hits = np.ones(len(losses)) if hits is None else hits
        left = np.argsort(losses, kind="stable")[: np.count_nonzero(np.isfinite(losses))]
        kept, sums = list[int](), list[float]()
        while len(left) and len(kept) < most:
            best = constants[left[0]]
            is_like = (np.abs(constants[left] - best) <= 0.05 * np.abs(best) + self.draws.sizes(best) / 10).all(axis=1)
            kept.append(left[0])
            sums.append(hits[left[is_like]].sum())
            left = left[~is_like]
        return np.array(kept, np.intp), np.array(sums)

    def _note(self, minima: Minima, hits: Floats) -> None:
        constants, losses = np.vstack([self._constants, minima.constants]), np.append(self._losses, minima.losses)
        kept, self._hits = self._distinct(constants, losses, 30, np.append(self._hits, hits))
        self._constants, self._losses = constants[kept], losses[kept]

    def _follow_through_chaos(self, gain: float, constants: Floats, loss: float, turn: int) -> None:
        """Free a little more of each run at a time, so that the fit stays within reach of its linearisation."""
        if loss > self._best_nudged.get(gain, np.inf) - 0.05 * self._values:
            return
        self._best_nudged[gain] = loss
        source = self._rough.source
        assert isinstance(source, Trajectories)
        elapsed = np.abs(source.times - source.origins)
        shares, free, stride = elapsed / elapsed.max(), 0.0, 0.1
        for _ in range(_MOST_STAGES):
            if stride < 1 / len(shares) or self._rough.work.done > _MOST_WORK:
                return
            gains = np.where(shares > free + stride, gain, 0.0)
            minima = self._descended(self._at(gains, FINE.tolerance, turn), constants[None], damping=1e-6)
            if minima.losses[0] > loss + 0.3 * self._values:
                stride /= 3
            elif free + stride >= 1:
                self._note(minima, np.full(1, 3.0))
                return
            else:
                constants, free, stride = minima.constants[0], free + stride, 1.2 * stride


def in_order(likelihood: Likelihood) -> Places:
    """The rows by run and time, or else along the first input."""
    source = likelihood.source
    runs = source.runs if isinstance(source, Trajectories) else source.points.places.sum(axis=1)
    # Rows at one value of the input are often sorted by their target, which is no pattern of the fit.
    ties = np.random.default_rng(0).random(len(runs))
    return np.lexsort((ties, *source.points.data.T[:1], runs))


def _thinned(problem: Problem) -> Likelihood:
    """The likelihood on evenly spread rows of each target, and on those that may alone decide a constant."""
    likelihood, system = problem.likelihood, problem.system
    source, order = likelihood.source, in_order(likelihood)
    runs = source.runs.max() + 1 if isinstance(source, Trajectories) else source.points.count
    if len(order) <= 1.5 * (most := max(_SEARCHED_ROWS, _LEAST_ROWS_OF_RUN * runs)):
        return likelihood
    # A state is fitted as a constant is, so a test of one is no test of the rows.
    states = {nodes.column(name): nodes.parameter("state", 0) for name in system.unknowns}
    right = nodes.substituted(with_levels(nodes.total(system.parts()), system.constants), states)
    picked = []
    for sample, roots in zip(problem.samples, likelihood.roots, strict=True):
        rows = order[roots[order] > 0]
        chances = problem.rows.values(chance_of_decisive_rows(sample, right, most))
        if isinstance(source, Trajectories):  # A short run may be the only one with its dose.
            own = _LEAST_ROWS_OF_RUN / 2 / np.bincount(source.runs, roots > 0).clip(1)[source.runs]
            chances = chances + own * (own > most / len(rows))
        picked.append(rows[np.linspace(0, len(rows) - 1, most).astype(np.intp)])
        picked.append(rows[is_drawn(problem.rows, chances)[rows]])
    return likelihood.take(np.unique(np.concatenate(picked)))


def correlations(likelihood: Likelihood, residuals: Floats) -> Floats:
    """For each target, the correlation of each of its residuals with the next."""
    order = in_order(likelihood)
    with np.errstate(all="ignore"):
        return serial_correlation(residuals[:, order][likelihood.roots[:, order] > 0], likelihood.counts)
