"""Any solver under a family that finds its overdispersion, by turns with the weights, as MASS's glm.nb does.

The two are orthogonal, so a few turns suffice.
"""

import dataclasses
import math

from symfeat._errors import collected_warnings, warn
from symfeat._families.family import Family, Scorer
from symfeat._families.method import Method
from symfeat._fit.solution import Solution, Solver
from symfeat._model.fitted import Linear
from symfeat._model.predictor import Predictor
from symfeat._plan.plan import Plan
from symfeat._rows.sample import Sample

_MOST_TURNS = 25
_SETTLED, _NEARLY_SETTLED = 1e-6, 1e-3  # relative changes

_IS_POISSON = "The counts scatter no more than Poisson's do, so theta is infinite, and the fit is Poisson's."
_UNSETTLED = "The search for theta has not converged, so the fit is approximate. Give theta, or use fewer terms."


def solve(solver: Solver, plan: Plan, sample: Sample, family: Family, method: Method) -> Solution:
    """The solver's solution, whose family has the overdispersion that it was fitted with."""
    if not family.finds_overdispersion:
        return solver(plan, sample, family, method)
    for _ in range(_MOST_TURNS):
        with collected_warnings() as warnings:
            solution = solver(plan, sample, family, method)
        solution, used = dataclasses.replace(solution, family=solution.family or family), family.overdispersion or 0.0
        found = family.likeliest_overdispersion(sample, solution.scorer(plan), _errors_of_scores(solution, sample))
        if math.isclose(found, used, rel_tol=_SETTLED):
            break
        family = dataclasses.replace(family, overdispersion=found)
    for warning in warnings:  # Only those of the last turn are about the model.
        warn(*warning.args, topic=warning.topic)
    if not math.isclose(found, used, rel_tol=_NEARLY_SETTLED):
        warn(_UNSETTLED)
        return dataclasses.replace(solution, converged=False)
    return solution if used else dataclasses.replace(solution, notes=(*solution.notes, _IS_POISSON))


def _errors_of_scores(solution: Solution, sample: Sample) -> Scorer | None:
    """Smooths take their stiffness from REML, and so theta too allows for the scatter that they have fitted.

    That moves it by about parameters/sqrt(rows) of its standard error, which on many rows is not worth the time.
    """
    body = solution.body
    if solution.smoothing is None or solution.parameters < 0.05 * math.sqrt(sample.census.rows):
        return None
    assert isinstance(body, Linear)
    predictor, uncertainty = Predictor(solution.plan, body), body.uncertainty
    assert uncertainty is not None
    return lambda batch: predictor.standard_errors(batch.block, uncertainty)
