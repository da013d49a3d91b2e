"""What a solver returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from symfeat._data.table import Floats
from symfeat._families.family import Family, Scorer, Totals
from symfeat._fit.scores import FittedScore, score_node
from symfeat._model.fitted import Constants, Kernel, Linear, Smoothing, Wald
from symfeat._model.predictor import Predictor
from symfeat._plan.plan import Plan
from symfeat._rows.levels import unknown_rows
from symfeat._rows.sample import Batch, Sample
from symfeat._solvers.problem import to_floats


@dataclass(frozen=True)
class Solution:
    plan: Plan  # a solver may drop terms, or write a kernel out as terms
    body: Linear | Kernel
    totals: Totals  # on the training rows
    parameters: float  # independent weights; under a ridge penalty, the effective number
    vc_dimension: int | None = None
    converged: bool | None = None
    iterations: int | None = None
    history: tuple[float, ...] = ()
    notes: tuple[str, ...] = ()
    constants: Constants | None = None  # of an equation
    family: Family | None = None  # if the solver estimated any of its fields
    score: FittedScore | None = None  # if the influence of each row can be judged from it
    tests: tuple[Wald, ...] | None = None  # for `anova`, if only the solver can make them
    smoothing: Smoothing | None = None
    refit: "Solver | None" = None  # for the same plan and rows, with a warm start from here

    def scorer(self, given: Plan) -> Scorer:
        """The scores on any rows, with the offsets of the plan that the solver was given."""
        return scorer_of(self.plan.with_offsets(given.offsets), self.body)


def scorer_of(plan: Plan, body: Linear | Kernel) -> Scorer:
    """The scores on any rows. They come from the solver's basis if they can, as refits and folds share its program."""
    # The basis of a plan with wide categories leaves them out.
    if plan.wide or not isinstance(body, Linear) or body.find_coefficients is None:
        return Predictor(plan, body).on_batch
    basis, exact = body.find_coefficients()
    node, levels = basis.pattern.graph(score_node, plan.offsets), plan.inputs.levels_within(plan.used)
    parameters = [{**basis.parameters, "coefficient": to_floats(own)} for own in exact]

    def scores(batch: Batch) -> Floats:
        if not unknown_rows(levels, batch.block):
            found = np.vstack([batch.evaluate((node,), own).T for own in parameters]).T
            if np.isfinite(found).all():
                return found
        return Predictor(plan, body).on_batch(batch)  # which names the fault

    return scores


Solver = Callable[[Plan, Sample, Family, Any], Solution]  # The last argument is the solver's own kind of method.
