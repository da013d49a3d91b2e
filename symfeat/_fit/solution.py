"""What a solver returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from symfeat._families.family import Family, Scorer, Totals
from symfeat._fit.scores import FittedScore
from symfeat._model.fitted import Constants, Kernel, Linear, Smoothing, Wald
from symfeat._model.predictor import Predictor
from symfeat._plan.plan import Plan
from symfeat._rows.sample import Sample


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


def scorer_of(solution: Solution, given: Plan) -> Scorer:
    """The solution's scores on any rows, with the offsets of the plan that its solver was given."""
    return Predictor(solution.plan.with_offsets(given.offsets), solution.body).on_batch


Solver = Callable[[Plan, Sample, Family, Any], Solution]  # The last argument is the solver's own kind of method.
