"""An equation by least squares: search on a sample of the rows, finish on all of them, and judge the result."""

import dataclasses
import itertools

import numpy as np

from symfeat._data.table import Floats
from symfeat._errors import warn
from symfeat._fit.equation.blocks import InBlocks
from symfeat._fit.equation.diagnosis import Estimates, concluded
from symfeat._fit.equation.intervals import find_profiles
from symfeat._fit.equation.levels import search_by_level
from symfeat._fit.equation.messages import warnings_of
from symfeat._fit.equation.patterns import find_patterns
from symfeat._fit.equation.periodogram import peaks_of_target
from symfeat._fit.equation.problem import InMemory, Objective
from symfeat._fit.equation.refusals import check_origin, refuse_rows
from symfeat._fit.equation.result import solution_of
from symfeat._fit.equation.rivals import exchanged, rivals_of
from symfeat._fit.equation.search import Found, nearest, search
from symfeat._fit.equation.symmetry import canonical
from symfeat._fit.equation.thinning import chance_of_decisive_rows, gathered
from symfeat._fit.robust import convergence_notes
from symfeat._fit.solution import Solution

_HELD_ROWS = 16_000
_SCANNED_ROWS = 2_000_000  # A periodogram and the scan of a step take all the rows, up to this many.
_MOST_RESTARTS = 3


def held_rows(objective: Objective) -> InMemory:
    most = _SCANNED_ROWS if objective.scales.waves or objective.steps else _HELD_ROWS
    chance = chance_of_decisive_rows(objective.sample, objective.separable.right, most)
    return InMemory(objective, gathered(objective.sample, most, chance), rows=objective.sample.census.rows)


class LeastSquaresProblem:
    def __init__(self, objective: Objective) -> None:
        self._held = held_rows(objective)
        self.whole = self._held if self._held.thinning == 1 else InBlocks(objective)

    def fitted(self) -> Solution:
        estimates = self._concluded(found := self._found())
        for turn in itertools.count():
            if (better := self.find_profiles(estimates)) is None or turn == _MOST_RESTARTS:
                break
            # A profile has led down to a better minimum than the search found.
            again = search(self._held, np.array([[found.constants[0], better]]), is_settled=True)
            if self._held.ties(self._held.groups, found.rss, again.rss, 1e-6)[0]:
                break
            found = dataclasses.replace(again, rounds=found.rounds + again.rounds)
            estimates = self._concluded(found)
        self._judge(estimates, found)
        return self.solution(estimates)

    def searched(self) -> Floats:
        """The constants with the least sum of squares."""
        return np.asarray(self._concluded(self._found()).constants[0])

    def at(self, constants: Floats) -> Estimates:
        """The estimates at a minimum that another loss has chosen, although least squares may prefer another."""
        found = nearest(self._held, constants[None])
        estimates = self.checked(concluded(self._held, self.whole, found, constants[None]))
        self._judge(estimates, found)
        estimates.constants = constants[None]
        return estimates

    def minima(self) -> Floats:
        """The constants at all the minima that the search meets, with the best first, in order of appearance."""
        found = self._found()
        _, constants, rss = dataclasses.replace(found, rounds=[*found.rounds, exchanged(self._held, found)]).minima()
        ordered = np.vstack([canonical(self._held, found), constants[np.argsort(rss)[: np.isfinite(rss).sum()]]])
        return np.asarray(ordered[:, self._held.objective.separable.order.argsort()])

    def _judge(self, estimates: Estimates, found: Found) -> None:
        find_patterns(self._held, estimates, found)
        estimates.rivals = rivals_of(self._held, estimates, found)

    def _found(self) -> Found:
        held, objective = self._held, self._held.objective
        if any(constant.levels for constant in objective.equation.constants):
            return search_by_level(held)
        peaks = peaks_of_target(held)
        found = search(held.few, objective.start[None, None], peaks=peaks)
        between = [held.thinned(_HELD_ROWS)] if held.sizes[0] > 2 * _HELD_ROWS else []
        for more in [*between, held] if held.few is not held else []:
            found = search(more, found.leaders(), is_settled=True, peaks=peaks)
        return found

    def _concluded(self, found: Found) -> Estimates:
        return self.checked(concluded(self._held, self.whole, found))

    def checked(self, estimates: Estimates) -> Estimates:
        """Refuse a fit that has no finite value."""
        if np.isinf(estimates.rss[0]):
            refuse_rows(self._held)
        return estimates

    def find_profiles(self, estimates: Estimates) -> Floats | None:
        return find_profiles(estimates, self.whole, self._held, 0, has_t=self.whole.objective.sample.sigma is None)

    def solution(self, estimates: Estimates) -> Solution:
        if estimates.is_extreme[0]:
            check_origin(self._held)
        for parts in warnings_of(estimates, 0):
            warn(*parts)
        return solution_of(self.whole.objective.sample, estimates, 0, self._held.few)

    def solution_after_steps(self, estimates: Estimates, converged: bool, steps: int) -> Solution:
        """The solution for constants that Newton's method has found under another loss."""
        solution = self.solution(estimates)
        # A constant that runs away has a warning of its own.
        notes = solution.notes + convergence_notes(converged or bool(estimates.runs_away.any()))
        return dataclasses.replace(solution, converged=converged and solution.converged, iterations=steps, notes=notes)
