"""The solver for any family with a smooth loss: IRLS, and refits where far rows hide a better fit."""

import dataclasses
import functools
import math
from dataclasses import dataclass

import numpy as np

from symfeat._data.table import Floats
from symfeat._errors import DataError, Option, listing, warn
from symfeat._families.family import Family, Totals, weighted_sums
from symfeat._families.method import MaximumLikelihood
from symfeat._fit.inference import check_not_swamped, warn_if_body_cancels, warn_redundant
from symfeat._fit.irls import IrlsResult, irls
from symfeat._fit.separation import separating_terms
from symfeat._fit.solution import Solution, scorer_of
from symfeat._formula.lines import evaluated
from symfeat._language.nodes import ONE, Node, apply, number
from symfeat._plan.plan import Plan
from symfeat._rows.sample import Batch, Sample
from symfeat._solvers.elastic_net import penalty_at
from symfeat._solvers.linalg import sum_of_squares

FLAT = 1e-7  # of the least curvature to the greatest: below this, a few far rows may be hiding a better fit
_SLIGHT, _NEGLIGIBLE = math.exp(-15), math.exp(-25)  # of a row's loss and curvature
_MOST_REFITS = 8
_NOT_CONVERGED = (
    "The fit has not converged, so its weights may be far from the best. Either an input has a far outlier, or the "
    "terms all but separate some rows and no penalty, in these units, is strong enough to hold the weights. Remove "
    "the outlier or take logs of skewed inputs, or use a stronger penalty that ignores units."
)
_OUT_OF_STEPS = "Gradient descent has not converged. Use a stronger penalty that ignores units, or Newton's method."


def solve(
    plan: Plan, sample: Sample, family: Family, method: MaximumLikelihood, earlier: IrlsResult | None = None
) -> Solution:
    problem = _Problem(plan, sample, family, method)
    best = first = problem.attempt(sample, None, earlier)
    for _ in range(0 if method.descends else _MOST_REFITS):
        if not best.is_flat or (better := problem.without_idle_rows(best)) is None:
            break
        best, gain = better, best.objective - better.objective
        if gain < 1e-9 * best.objective:
            break
    solution = solution_of(plan, sample, method, best.fit, best.totals)
    if not best.fit.is_accurate:
        warn_if_body_cancels(sample, best.fit.body, 1.0)
    is_start = best is first and solution.converged and not method.descends
    return dataclasses.replace(solution, refit=functools.partial(solve, earlier=best.fit if is_start else None))


def solution_of(plan: Plan, sample: Sample, method: MaximumLikelihood, fit: IrlsResult, totals: Totals) -> Solution:
    if not method.penalised:
        warn_redundant(plan, sample, fit.estimated)
    elif not method.standardize:  # which leaves no weight to what rounding hides
        check_not_swamped(plan, sample, sum(fit.estimated))
    converged = fit.minimum.outcome == "converged"
    if not converged:
        _warn_of_failure(plan, sample, method, fit)
    return Solution(
        plan,
        fit.body,
        dataclasses.replace(totals, null_deviance=null_deviance(plan, sample, fit.family, totals)),
        fit.parameters,
        vc_dimension=sum(fit.estimated),
        converged=converged,
        iterations=len(fit.minimum.history) - 1,
        history=fit.minimum.history,
        family=fit.family,
        score=fit.score if converged and not method.penalised else None,
    )


def totals_of(plan: Plan, sample: Sample, fit: IrlsResult) -> Totals:
    """The fit's own score serves if it can, as its program is ready."""
    is_ready = fit.score is not None and fit.is_accurate and fit.score.sample.where is sample.where
    scorer = fit.score.values if fit.score and is_ready else scorer_of(plan, fit.body)
    return fit.family.totals(sample, scorer)


def _warn_of_failure(plan: Plan, sample: Sample, method: MaximumLikelihood, fit: IrlsResult) -> None:
    if note := fit.family.separation_note(outcome := fit.minimum.outcome):
        note = note.format(listing(separating_terms(plan, sample, fit)))
        remedy = Option("l2", 1, f"{type(method).__name__}({{}})")
    elif method.descends and outcome == "stopped":
        note, remedy = _OUT_OF_STEPS, Option("solver", "newton")
    else:
        note, remedy = _NOT_CONVERGED, Option("standardize", True)
    warn(note.removesuffix("."), ", as with ", remedy, ".")


def null_deviance(plan: Plan, sample: Sample, family: Family, totals: Totals) -> float | None:
    """The deviance of a fit of the constant alone, with any offset."""
    if plan.offsets:
        null = Plan.of((ONE,), plan.inputs).with_offsets(plan.offsets)
        return 2 * irls(null, sample, family, MaximumLikelihood(), None).minimum.history[-1]
    if family.classes:
        return totals.null_deviance
    score = float(evaluated([family.node(family.link_function, target=number(sample.target_mean))], {})[0])

    def figures(batch: Batch) -> dict[str, Floats]:
        return {
            "loss": family.on_rows([family.loss], np.full((batch.block.rows, 1), score), batch, sample.target.node)[0]
        }

    return 2 * weighted_sums(sample, figures)["loss"]


@dataclass(frozen=True)
class _Attempt:
    fit: IrlsResult  # perhaps on some of the rows only
    totals: Totals  # on all of them

    @property
    def objective(self) -> float:
        return (self.totals.deviance or 0.0) / 2 + penalty_at(self.fit.body.penalties, self.fit.body.weights)

    @property
    def is_flat(self) -> bool:
        # The Hessian of a softmax lasso is always singular, so with several scores only the outcome can tell.
        if (outcome := self.fit.minimum.outcome) == "separated" or len(self.fit.body.weights) > 1:
            return outcome not in ("separated", "converged")
        root, inverse = self.fit.minimum.hessian.roots
        if sum_of_squares(root) * sum_of_squares(inverse) < 1 / FLAT:  # a bound on the ratio
            return False
        curvatures = np.linalg.eigvalsh(self.fit.minimum.hessian.matrix)
        return bool(curvatures[0] < FLAT * curvatures[-1])


@dataclass(frozen=True)
class _Problem:
    plan: Plan
    sample: Sample
    family: Family
    method: MaximumLikelihood

    def attempt(self, rows: Sample, penalties: Floats | None, earlier: IrlsResult | None = None) -> _Attempt:
        fit = irls(self.plan, rows, self.family, self.method, penalties, earlier)
        return _Attempt(fit, totals_of(self.plan, self.sample, fit))

    def without_idle_rows(self, start: _Attempt) -> _Attempt | None:
        """A far outlier that the model gets right adds nothing to the loss, but spoils the basis for the other rows.

        So fit without such rows, taking back any that count in the new fit.
        """
        kept, rows, attempt = self._counting(start, _SLIGHT), -1, None
        penalties = start.fit.body.penalties if self.method.penalised else None
        for _ in range(_MOST_REFITS):
            sample = dataclasses.replace(self.sample, where=kept)
            if sample.is_empty or sample.census.rows == self.sample.census.rows:
                return None
            if attempt is not None and sample.census.rows == rows:
                same_terms = self.method.penalised or attempt.fit.parameters == start.fit.parameters
                return attempt if same_terms and attempt.objective <= start.objective * (1 + 1e-9) else None
            try:
                attempt, rows = self.attempt(sample, penalties), sample.census.rows
            except DataError:
                return None
            kept = apply("max", kept, self._counting(attempt, _NEGLIGIBLE))
        return None

    def _counting(self, attempt: _Attempt, least: float) -> Node:
        """1 on the rows whose loss or curvature is above `least`, or above that share of a small objective."""
        scores = [self.plan.score(score.nested()) for score in attempt.fit.body.stable]
        share = self.family.influence(scores, self.sample.target.node)
        return apply(">", share, number(least * min(attempt.objective, 1.0)))
