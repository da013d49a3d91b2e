"""The solver for equations: search on a sample of the rows, finish on all of them, and judge the result."""

import dataclasses
from typing import NamedTuple

import numpy as np

from symfeat._data.table import Floats
from symfeat._errors import DataError, Option, counted, warn
from symfeat._families.family import Family
from symfeat._families.method import Method
from symfeat._families.robust import RobustFamily
from symfeat._fit import robust
from symfeat._fit.equation import diagnosis
from symfeat._fit.equation.blocks import InBlocks
from symfeat._fit.equation.diagnosis import Estimates
from symfeat._fit.equation.levels import search_by_level
from symfeat._fit.equation.likelihood import LikelihoodProblem
from symfeat._fit.equation.problem import InMemory, Objective, Problem, gathered, thinned
from symfeat._fit.equation.result import linear_solution, solution_of
from symfeat._fit.equation.robust import RobustProblem
from symfeat._fit.equation.search import Found, search
from symfeat._fit.equation.symmetry import canonical
from symfeat._fit.maximum_likelihood import null_deviance
from symfeat._fit.solution import Solution
from symfeat._language import nodes
from symfeat._language.printing import text
from symfeat._model.predictor import Predictor
from symfeat._plan.plan import Plan
from symfeat._rows.sample import Sample

SEARCHED_ROWS = 1000
_HELD_ROWS = 16_000
_EXTREME = 1e130  # the square of a longer term is about to overflow


class _Searched(NamedTuple):
    whole: Problem
    held: InMemory
    few: InMemory  # the rows of the first search
    estimates: Estimates


def solve(plan: Plan, sample: Sample, family: Family, method: Method) -> Solution:
    assert plan.equation is not None
    objective = Objective.of(plan.equation, sample)
    _check(objective, sample)
    if method.family.inverse_link != "s":
        with np.errstate(all="ignore"):
            return _likelihood_solution(plan, sample, family, objective)
    if exact := linear_solution(plan, sample, family, method, objective):
        return exact
    with np.errstate(all="ignore"):
        searched = _searched(plan, sample)
        if isinstance(family, RobustFamily):
            return _robust_solution(plan, sample, family, searched)
        return _solution(plan, sample, searched)


def polish(plan: Plan, sample: Sample, family: Family, method: Method) -> Solution:
    """Least squares with no search, from a start for every constant."""
    objective, rows = Objective.of(plan.equation, sample), sample.census.rows  # type: ignore[arg-type]
    batch = gathered(sample, _HELD_ROWS)
    with np.errstate(all="ignore"):
        held = InMemory(objective, batch, rows=rows)
        whole = held if batch.block.rows == rows else InBlocks(objective, sample)
        estimates = diagnosis.estimated(whole, objective.start[None], bool(sample.sigma))
        return _solution(plan, sample, _Searched(whole, held, held, estimates))


def _searched(plan: Plan, sample: Sample, known: Floats | None = None) -> _Searched:
    """Search for the least sum of squares. From `known` constants, there are draws only if they miss something."""
    assert plan.equation is not None
    objective, rows = Objective.of(plan.equation, sample), sample.census.rows
    batch = gathered(sample, _HELD_ROWS)
    held = few = InMemory(objective, batch, rows=rows)
    if known is not None:
        found = search(held, known[None, None], is_settled=True)
    elif any(constant.levels for constant in plan.equation.constants):
        found = search_by_level(plan.equation, sample, held)
    elif batch.block.rows <= 2 * SEARCHED_ROWS:
        found = search(held, objective.start[None, None])
    else:
        few = InMemory(objective, thinned(batch, SEARCHED_ROWS / batch.block.rows), rows=rows)
        found = search(held, search(few, objective.start[None, None]).leaders(), is_settled=True)
    whole = held if batch.block.rows == rows else InBlocks(objective, sample)
    return _Searched(whole, held, few, concluded(held, whole, found, bool(sample.sigma)))


def _solution(plan: Plan, sample: Sample, searched: _Searched) -> Solution:
    assert plan.equation is not None
    whole, held, few, estimates = searched
    _check_finite(plan, sample, held, estimates)
    for parts in diagnosis.warnings_of(whole.objective, estimates, 0, plan.equation.names):
        warn(*parts)
    return solution_of(plan, sample, whole, estimates, 0, few)


def _robust_solution(plan: Plan, sample: Sample, family: RobustFamily, plain: _Searched) -> Solution:
    if np.isinf(plain.estimates.rss[0]):
        _check_finite(plan, sample, plain.held, plain.estimates)
    problem = RobustProblem(plain.whole.objective, sample, family)
    fit = problem.best(plain.estimates.constants[0], lambda rows: _searched(plan, rows).estimates.constants[0])
    near = _searched(plan, problem.reweighted(fit, 2), fit.constants)
    estimates, sandwich, whitening = problem.estimates(fit, near.estimates)
    solution = _solution(plan, sample, near._replace(estimates=estimates))
    solution = _after_steps(solution, estimates, fit.converged, fit.steps)
    return robust.concluded(solution, sample, family, sandwich, whitening)


def _likelihood_solution(plan: Plan, sample: Sample, family: Family, objective: Objective) -> Solution:
    def search(rows: Sample) -> Floats:
        searched = _searched(plan, rows)
        if np.isinf(searched.estimates.rss[0]):
            _check_finite(plan, rows, searched.held, searched.estimates)
        return np.asarray(searched.estimates.constants[0])

    problem = LikelihoodProblem(objective, sample, family)
    constants, history, converged, _ = fit = problem.best(search)
    notes = problem.checked_means(fit)
    near = _searched(plan, problem.reweighted(constants), constants)
    # The weighted residuals are Pearson's, so their variance is the dispersion.
    dispersion = near.estimates.variance if family.estimates_dispersion else np.ones(1)
    estimates = dataclasses.replace(near.estimates, constants=constants[None], variance=dispersion)
    solution = _solution(plan, sample, near._replace(estimates=estimates))
    family = dataclasses.replace(family, dispersion=float(dispersion[0]))
    totals = family.totals(sample, Predictor(solution.plan, solution.body).on_batch)
    solution = dataclasses.replace(
        solution,
        totals=dataclasses.replace(totals, null_deviance=null_deviance(plan, sample, family, totals)),
        history=history,
        notes=solution.notes + notes,
        family=family,
    )
    return _after_steps(solution, estimates, converged, len(history) - 1)


def _after_steps(solution: Solution, estimates: Estimates, converged: bool, steps: int) -> Solution:
    # A constant that runs away has a warning of its own.
    notes = solution.notes + robust.convergence_notes(converged or bool(estimates.runs_away.any()))
    return dataclasses.replace(solution, converged=converged and solution.converged, iterations=steps, notes=notes)


def concluded(held: InMemory, whole: Problem, found: Found, knows_sigma: bool) -> Estimates:
    """Finish and diagnose the best fit that the search found on the rows that are `held`."""
    objective, rough = whole.objective, canonical(held, found)
    estimates = diagnosis.estimated(whole, rough, knows_sigma)
    suspects = diagnosis.suspected(objective, estimates)
    if estimates.is_open.any():
        constants, is_redundant = diagnosis.simplified(whole, estimates)
        if is_redundant.any():
            estimates = diagnosis.estimated(whole, constants, knows_sigma)
            suspects = diagnosis.suspected(objective, estimates) & ~is_redundant[:, None]
    estimates.runs_away = diagnosis.running_away(whole, estimates, suspects)
    estimates.rivals = diagnosis.rivals_among(whole, estimates, found, rough)
    estimates.is_unsettled = diagnosis.is_unsettled(held, found)
    return estimates


def _check(objective: Objective, sample: Sample) -> None:
    (low, high), rows = sample.target_range, sample.census.rows
    if not 1e-140 < (max(-low, high) or 1) < 1e140:
        raise DataError(f"The target reaches {max(low, high, key=abs):g}, too extreme to square. Change its units.")
    if objective.free > rows:
        raise DataError(
            f"The equation has {objective.free:,} constants, but there {'is' if rows == 1 else 'are'} only "
            f"{counted(rows, 'row')} to fit them on. Use more rows, or fewer constants."
        )


def is_extreme(objective: Objective, estimates: Estimates) -> np.ndarray:
    """Whether each group's fit has no finite value, or has run into the limits of floating point."""
    lengths = estimates.lengths[:, : objective.separable.weights]
    is_at_limit = (lengths > _EXTREME) | ((lengths > 0) & (lengths < 1 / _EXTREME))
    return np.asarray(np.isinf(estimates.rss) | is_at_limit.any(axis=1))


def _check_finite(plan: Plan, sample: Sample, held: InMemory, estimates: Estimates) -> None:
    if not is_extreme(held.objective, estimates)[0]:
        return
    if np.isinf(estimates.rss[0]):
        held.batch.check_finite(held.objective.scales.atoms, held.values[:-1].T, "part")
        raise DataError(
            "No constants were found at which the equation has a finite value on every row. Look for rows outside its "
            "domain, such as a log of 0; or give ",
            Option("start"),
            ".",
        )
    numbers = [nodes.column(name) for name in plan.used if name in sample.census.ranges]
    for place in (*numbers, *plan.trends.values()):
        low, high = np.min(values := held.batch.values(place)), np.max(values)
        if max(low, -high) > 3 * (high - low):
            raise DataError(
                f"{text(place)} is so far from 0 that the constants of this curve pass the limits of floating point. "
                f"Shift it: write ({text(nodes.shifted(place, float(low)))}) in its place, or divide it by {low:g}."
            )
    estimates.runs_away[0] |= ~estimates.is_fixed
