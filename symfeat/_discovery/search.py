"""The schedule of the search: rounds on as few rows as the noise allows, first for a law and then for prediction."""

import math
import random
from collections.abc import Iterator
from dataclasses import replace

from symfeat._data.table import Floats
from symfeat._discovery import trees
from symfeat._discovery.observations import Observations
from symfeat._discovery.round import FEWEST_ROWS, Round, SearchSpace
from symfeat._discovery.stages import LAW, PREDICTION
from symfeat._discovery.trees import Sum
from symfeat._progress import progress

# These are shares of the target's standard deviation.
MOST_LAW_ERROR, ROUNDING_ERROR = 0.06, 1e-8

_ROUNDS, _WORK = 24, 2e8  # At an effort of 1 there are so many rounds, each of so much `Fitter.effort`.
_FIRST_TABLE_ROWS, _MOST_ROWS = 800, 4096
_PATIENCE = 4  # The search ends after so many restarts that gain nothing.
# Round by round, only formulas up to this cost are edited, as long ones fit anything and hide the short true one.
# The search restarts where the limit falls.
_COSTS = (25, 45, 70, 45, 70, 45, 70, 100)
_MOST_LAW_COST = 70


class Search:
    def __init__(self, training: Observations, space: SearchSpace, seed: int) -> None:
        self._all, self._space, self._rng = training.with_first_threshold(), space, random.Random(seed)
        self.stage = LAW
        self._least_error = math.inf
        self._set_aside: list[Sum] = []  # These were the best before a restart.
        self.round = Round(self.rows[:FEWEST_ROWS], space, LAW, (), self._rng)

    @property
    def fills_gaps(self) -> bool:
        """Whether rows with gaps are used. A filled gap would spoil a law, so they are left out if enough remain."""
        return not self.stage.seeks_law or bool(self._all.is_complete.sum() < min(20, len(self._all)))

    @property
    def rows(self) -> Observations:
        return self._all if self.fills_gaps else self._all[self._all.is_complete]

    def run(self, effort: float) -> None:
        """Run the search. The effort goes half into more rounds, and half into longer ones."""
        rounds = max(round(_ROUNDS * effort**0.5), 1)
        work = _WORK * effort * _ROUNDS / rounds
        turns = progress(range(rounds), "Searching")
        self._seek_law(turns, rounds, work)
        if not self.stage.seeks_law:
            self._grow(turns, rounds, work)

    def finish(self) -> None:
        """Refit the best formulas on all the rows."""
        self._judge(can_give_up=True)
        self._start(len(self._all), restarts=False, most_kept=60)
        self.round.add_simple_formulas()

    def _seek_law(self, turns: Iterator[int], rounds: int, work: float) -> None:
        count, stalls, is_noisy = FEWEST_ROWS, 0, False
        for turn in turns:
            most_cost = _COSTS[turn % len(_COSTS)]
            is_late = turn >= 0.8 * rounds
            restarts = turn > 0 and most_cost < _COSTS[(turn - 1) % len(_COSTS)] and not is_late
            restarts &= not is_noisy or stalls > 0
            self._start(count, restarts)
            pool, rows = self.round.pool, self.round.rows
            before = pool.shortest()
            self.round.improve(_COSTS[-1] if is_late else most_cost, work if turn else work / 3)
            # A long formula may only be a close approximation.
            is_short = is_late or trees.cost(pool.best(1)[0]) <= _MOST_LAW_COST
            if self.round.is_exact and is_short and Observations.relative_error(*self._best_fit()) < ROUNDING_ERROR:
                return
            # If longer formulas do little better, it is noise that hides the rest, and that takes more rows.
            is_noisy = pool.shortest(most_cost - 20) - pool.shortest() < 3.5 * math.sqrt(rows)
            self._judge(can_give_up=(is_noisy and turn >= 2) or turn >= rounds / 2)
            if is_noisy and rows < min(len(self.rows), _MOST_ROWS):
                count = min(count * 3, _MOST_ROWS) if turn % 2 else count
            elif is_noisy:
                stalls = stalls + 1 if restarts or pool.shortest() > before - 1 else 0
            if not self.stage.seeks_law or stalls >= _PATIENCE:
                return

    def _grow(self, turns: Iterator[int], rounds: int, work: float) -> None:
        """Do forward selection with pruning, on more rows each round, and restart when that stalls."""
        most, restarts, stalls = min(len(self.rows), _MOST_ROWS), True, 0
        for turn in turns:
            growth = max(most / _FIRST_TABLE_ROWS, 1) ** min(1.0, (turn / rounds / 0.85) ** 2)
            self._start(round(_FIRST_TABLE_ROWS * growth), restarts)
            pool, rows = self.round.pool, self.round.rows
            before = pool.shortest()
            most_cost = trees.cost(pool.best(1)[0]) * self.round.parsimony
            self.round.improve(most_cost, work * max(1, rows / 1000) ** 0.7)
            restarts = rows == most and turn < rounds - 3 and not restarts and pool.shortest() > before - 1
            stalls += restarts
            if stalls >= _PATIENCE:
                return

    def _start(self, count: int, restarts: bool, most_kept: int = 30) -> None:
        """Begin a round, with new rows and new candidates."""
        rows = self.rows
        best = self.round.pool.best(most_kept)
        picked = self._rng.sample(range(len(rows)), min(count, len(rows))) if self.stage.seeks_law else slice(count)
        new = Round(rows[picked], self._space, self.stage, best, self._rng)
        kept = self._set_aside + best
        for tree in () if restarts else kept:
            new.offer(tree, new.parsimony)
        # This is one step, so that an interruption loses no good formula.
        self.round, self._set_aside = new, kept[-most_kept:] if restarts else []

    def _best_fit(self) -> tuple[Observations, Floats]:
        rows = self.rows[:_MOST_ROWS]
        fitter = rows.fitter()
        return rows, fitter.evaluate(fitter.refine(self.round.pool.best(1)[0], iterations=5)[0]).sums[0]

    def _judge(self, can_give_up: bool) -> None:
        """Choose the scale of the errors, and whether to go on looking for a law."""
        if not self.stage.seeks_law:
            return
        rows, fitted = self._best_fit()
        if not ROUNDING_ERROR < rows.relative_error(fitted) < math.inf:
            return
        rows = replace(rows, threshold=rows.likeliest_threshold(fitted))
        self._all = replace(self._all, threshold=rows.threshold)
        self._least_error = min(self._least_error, rows.relative_error(fitted))
        if can_give_up and self._least_error > MOST_LAW_ERROR:
            # Without a law the aim is to predict, and that is judged by the plain error.
            self.stage, self._all = PREDICTION, replace(self._all, threshold=math.inf)
