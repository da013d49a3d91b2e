"""One equation on many small groups of rows, all searched and fitted at once."""

import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from symfeat._data.table import Floats
from symfeat._engine.missing import incomplete
from symfeat._fit.equation.diagnosis import Estimates, concluded
from symfeat._fit.equation.intervals import find_profiles, find_runaways
from symfeat._fit.equation.messages import warnings_of
from symfeat._fit.equation.patterns import find_patterns
from symfeat._fit.equation.problem import SEARCHED_ROWS, InMemory, Objective, Places
from symfeat._fit.equation.result import solution_of
from symfeat._fit.equation.rivals import rivals_of
from symfeat._fit.equation.search import search
from symfeat._fit.equation.separable import computed, constant, constants_inside
from symfeat._fit.solution import Solution
from symfeat._language.calculus import derivatives
from symfeat._language.nodes import ONE
from symfeat._model.estimates import LARGEST_SOUND_SHARE
from symfeat._plan.plan import Plan
from symfeat._rows.sample import Batch, Sample

_WORST_CONDITION = 1e4  # of a linear equation; past it, a fit of its own keeps more digits


@dataclass(frozen=True)
class GroupFits:
    """The groups that were fitted together."""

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
        """The name, values and standard errors of each constant, and then of each derived quantity."""
        objective = self.problem.objective
        order = objective.separable.order.argsort()
        values, errors = (table[self.places].T[order] for table in (self.estimates.constants, self.estimates.errors))
        yield from zip(objective.equation.names, values, errors, strict=True)
        factors = self.estimates.factors[self.places][:, order] * np.sqrt(
            self.estimates.variance[self.places, None, None]
        )
        for name, node in objective.equation.derived_values:
            slopes = (derivatives([node], {constant(i): ONE})[0] for i in range(len(order)))
            value, *gradient = (np.broadcast_to(computed(each, values), len(self.places)) for each in (node, *slopes))
            error = np.linalg.norm(np.einsum("ig,gij->gj", gradient, factors), axis=1)
            is_loose = np.isnan(errors[list(constants_inside(node)[node])]).any(axis=0)
            yield name, value, np.where(is_loose & ~(error <= LARGEST_SOUND_SHARE * np.abs(value)), np.nan, error)

    @np.errstate(all="ignore")
    def warnings(self) -> dict[int, Any]:
        """The groups that get a warning, each with the parts of the first group's."""
        warned = np.flatnonzero(self.estimates.has_warning[self.places])
        first = next(warnings_of(self.estimates, self.places[warned[0]])) if len(warned) else None
        return dict.fromkeys(self.groups[warned].tolist(), first)

    @np.errstate(all="ignore")
    def solution(self, group: int, _: Plan, sample: Sample, *__: object) -> Solution:
        place = int(self.places[np.searchsorted(self.groups, group)])
        find_profiles(self.estimates, self.problem, self.problem, place, has_t=sample.sigma is None)
        return solution_of(sample, self.estimates, place, self.problem)


@np.errstate(all="ignore")
def fitted_together(plan: Plan, sample: Sample, rows: Batch, codes: Places) -> GroupFits | None:
    """The fits of all groups but those that are large or at fault, whose own fits then give a result or an error."""
    if plan.equation is None or plan.needs or sample.target_is_text:
        return None
    objective = Objective.of(plan, sample)
    has_gap = functools.reduce(np.logical_or, (gaps for _, gaps in incomplete(sample.required, rows.block)))
    target, root = rows.evaluate((objective.target, sample.root_weight)).T
    is_sound = (np.abs(target) < 1e100) & (root > 1e-50) & (root < 1e50)
    is_faulty = ~has_gap & ~is_sound if sample.drop_missing else has_gap | ~is_sound
    sizes = np.bincount(codes[~has_gap], minlength=codes.max() + 1)
    is_taken = (sizes >= max(objective.free, 1)) & (sizes <= 2 * SEARCHED_ROWS)
    is_taken[codes[is_faulty]] = False
    if not is_taken.any():
        return None
    rows = dataclasses.replace(rows, weight=None if sample.weight is None else root**2)
    if has_gap.any() or not is_taken.all():
        kept = np.flatnonzero(is_taken[codes] & ~has_gap)
        rows, codes = rows.take(kept), (np.cumsum(is_taken) - 1)[codes[kept]]
    problem = InMemory(objective, rows, codes)
    found = search(problem, np.tile(objective.start, (len(problem.sizes), 1, 1)))
    estimates = concluded(problem, problem, found)
    unfinished = find_runaways(problem, estimates)
    find_patterns(problem, estimates, found)
    estimates.rivals = rivals_of(problem, estimates, found)
    is_left = estimates.is_extreme | np.isin(problem.groups, unfinished)
    if not objective.separable.inner:
        is_left |= np.abs(estimates.factors * estimates.lengths[:, :, None]).max(axis=(1, 2)) > _WORST_CONDITION
    return GroupFits(problem, estimates, np.flatnonzero(is_taken)[~is_left], np.flatnonzero(~is_left))
