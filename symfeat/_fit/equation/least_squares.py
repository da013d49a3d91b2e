"""An equation by least squares: search on a sample of the rows, finish on all of them, and judge the result."""

import dataclasses

import numpy as np

from symfeat._data.table import Floats
from symfeat._errors import DataError, Option, warn
from symfeat._fit.equation.blocks import InBlocks
from symfeat._fit.equation.diagnosis import Estimates, concluded, warnings_of
from symfeat._fit.equation.levels import search_by_level
from symfeat._fit.equation.problem import InMemory, Objective, gathered, thinned
from symfeat._fit.equation.result import solution_of
from symfeat._fit.equation.search import SEARCHED_ROWS, search
from symfeat._fit.robust import convergence_notes
from symfeat._fit.solution import Solution
from symfeat._language import nodes
from symfeat._language.printing import text

_HELD_ROWS = 16_000


class LeastSquaresProblem:
    def __init__(self, objective: Objective) -> None:
        rows = objective.sample.census.rows
        self._held = InMemory(objective, gathered(objective.sample, _HELD_ROWS), rows=rows)
        self._first_searched = self._held
        self.whole = self._held if self._held.sizes[0] == rows else InBlocks(objective)

    def searched(self, known: Floats | None = None) -> Estimates:
        """Search for the least sum of squares. From `known` constants, there are draws only if they miss something."""
        held, objective = self._held, self._held.objective
        if known is not None:
            found = search(held, known[None, None], is_settled=True)
        elif any(constant.levels for constant in objective.equation.constants):
            found = search_by_level(held)
        elif (rows := held.batch.block.rows) <= 2 * SEARCHED_ROWS:
            found = search(held, objective.start[None, None])
        else:
            few = InMemory(objective, thinned(held.batch, SEARCHED_ROWS / rows), rows=objective.sample.census.rows)
            found = search(held, search(few, objective.start[None, None]).leaders(), is_settled=True)
            self._first_searched = few
        return self.checked(concluded(held, self.whole, found))

    def checked(self, estimates: Estimates) -> Estimates:
        """Refuse a fit that has no finite value."""
        if np.isfinite(estimates.rss[0]):
            return estimates
        self._held.batch.check_finite(self._held.objective.scales.atoms, self._held.values[:-1].T, "part")
        raise DataError(
            "No constants were found at which the equation has a finite value on every row. Look for rows outside its "
            "domain, such as a log of 0; or give ",
            Option("start"),
            ".",
        )

    def solution(self, estimates: Estimates) -> Solution:
        if estimates.is_extreme[0]:
            self._check_origin()
            estimates.runs_away[0] |= ~estimates.is_fixed
        for parts in warnings_of(estimates, 0):
            warn(*parts)
        return solution_of(self.whole.objective.sample, estimates, 0, self._first_searched)

    def solution_after_steps(self, estimates: Estimates, converged: bool, steps: int) -> Solution:
        """The solution for constants that Newton's method has found under another loss."""
        solution = self.solution(estimates)
        # A constant that runs away has a warning of its own.
        notes = solution.notes + convergence_notes(converged or bool(estimates.runs_away.any()))
        return dataclasses.replace(solution, converged=converged and solution.converged, iterations=steps, notes=notes)

    def _check_origin(self) -> None:
        plan, sample = self.whole.objective.plan, self.whole.objective.sample
        numbers = [nodes.column(name) for name in plan.used if name in sample.census.ranges]
        for place in (*numbers, *plan.trends.values()):
            values = self._held.batch.values(place)
            low, high = float(values.min()), float(values.max())
            if max(low, -high) > 3 * (high - low):
                raise DataError(
                    f"{text(place)} is so far from 0 that the constants of this curve pass the limits of floating "
                    f"point. Shift it: write ({text(nodes.shifted(place, low))}) in its place, or divide it by {low:g}."
                )
