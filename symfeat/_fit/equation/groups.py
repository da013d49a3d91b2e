"""One equation on many small groups of rows, all searched and fitted at once."""

import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from symfeat._data.table import Floats
from symfeat._engine.missing import incomplete
from symfeat._fit.equation import diagnosis
from symfeat._fit.equation.diagnosis import Estimates
from symfeat._fit.equation.problem import InMemory, Objective, Places
from symfeat._fit.equation.result import solution_of
from symfeat._fit.equation.search import search
from symfeat._fit.equation.solver import SEARCHED_ROWS, concluded, is_extreme
from symfeat._fit.solution import Solution
from symfeat._plan.plan import Plan
from symfeat._rows.sample import Batch, Sample

_WORST_CONDITION = 1e4  # of a linear equation; past it, a fit of its own keeps more digits


@dataclass(frozen=True)
class GroupFits:
    """The groups that were fitted together."""

    names: tuple[str, ...]
    problem: InMemory
    estimates: Estimates
    groups: Places
    places: Places  # where each group is in the problem

    @property
    def rows(self) -> Places:
        return self.problem.sizes[self.places]

    @property
    def rmse(self) -> Floats:
        return np.asarray(np.sqrt(self.estimates.rss / self.problem.weights)[self.places])

    def constants(self) -> Iterator[tuple[str, Floats, Floats]]:
        """Each constant's name, values and standard errors."""
        order = self.problem.objective.separable.order.argsort()
        values, errors = (table[self.places].T[order] for table in (self.estimates.constants, self.estimates.errors))
        return zip(self.names, values, errors, strict=True)

    def warnings(self) -> dict[int, Any]:
        """The groups that get a warning, each with the parts of the first group's."""
        objective = self.problem.objective
        warned = np.flatnonzero(diagnosis.has_warning(objective, self.estimates)[self.places])
        if not len(warned):
            return {}
        first = next(diagnosis.warnings_of(objective, self.estimates, self.places[warned[0]], self.names))
        return dict.fromkeys(self.groups[warned].tolist(), first)

    def solution(self, group: int, plan: Plan, sample: Sample, *_: object) -> Solution:
        place = int(self.places[np.searchsorted(self.groups, group)])
        with np.errstate(all="ignore"):
            return solution_of(plan, sample, self.problem, self.estimates, place, self.problem)


def fitted_together(plan: Plan, sample: Sample, rows: Batch, codes: Places) -> GroupFits | None:
    """The fits of all groups but those that are large or at fault, whose own fits then give a result or an error."""
    if plan.equation is None or plan.needs or sample.target_is_text:
        return None
    objective, count = Objective.of(plan.equation, sample), int(codes.max()) + 1
    with np.errstate(all="ignore"):
        has_gap = functools.reduce(np.logical_or, (gaps for _, gaps in incomplete(sample.required, rows.block)))
        target, root = rows.evaluate((objective.target, objective.root_weight)).T
        is_sound = (np.abs(target) < 1e100) & (root > 1e-50) & (root < 1e50)
        is_faulty = ~has_gap & ~is_sound if sample.drop_missing else has_gap | ~is_sound
        sizes = np.bincount(codes[~has_gap] if has_gap.any() else codes, minlength=count)
        is_taken = (sizes >= max(objective.free, 1)) & (sizes <= 2 * SEARCHED_ROWS)
        is_taken[codes[is_faulty]] = False
        if not is_taken.any():
            return None
        rows = dataclasses.replace(rows, weight=sample.weight and root**2)  # type: ignore[arg-type]
        if has_gap.any() or not is_taken.all():
            kept = np.flatnonzero(is_taken[codes] & ~has_gap)
            rows, codes = rows.take(kept), (np.cumsum(is_taken) - 1)[codes[kept]]
        problem = InMemory(objective, rows, codes)
        found = search(problem, np.tile(objective.start, (len(problem.sizes), 1, 1)))
        estimates = concluded(problem, problem, found, bool(sample.sigma))
        is_left = is_extreme(objective, estimates)
        if not objective.separable.inner:
            is_left |= np.abs(estimates.factors * estimates.lengths[:, :, None]).max(axis=(1, 2)) > _WORST_CONDITION
    return GroupFits(
        plan.equation.names, problem, estimates, np.flatnonzero(is_taken)[~is_left], np.flatnonzero(~is_left)
    )
