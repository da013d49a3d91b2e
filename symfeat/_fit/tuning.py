"""The choice of each penalty that is "cv", by cross-validation along a path whose ends the data sets.

The terms have learned from all the rows already, as they do in glmnet. None of that learning sees the target.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from symfeat._data.table import Floats
from symfeat._errors import DataError, SymfeatError, collected_warnings
from symfeat._families.family import Family, weighted_sums
from symfeat._families.gaussian import KernelRidge, LeastSquares
from symfeat._families.method import Method
from symfeat._fit import least_squares, overdispersion
from symfeat._fit.shared_pass import MOST_VALUES, FoldLosses, SharedPass
from symfeat._fit.solution import Solution, Solver
from symfeat._fit.solvers import solver_of
from symfeat._language.nodes import ONE
from symfeat._model.fitted import Trial
from symfeat._model.report import build_report
from symfeat._plan.plan import Plan
from symfeat._progress import progress
from symfeat._rows.folds import INNER_FOLDS, Folds
from symfeat._rows.sample import Batch, Sample

_FEW_INDICATORS = 600  # Up to here one dense pass is quicker than all the refits with a category as an index.
_PER_DECADE = 8  # A penalty is 10**(place/8), for a whole number that is its place.
_MOST_STEPS = 12  # along the first line, unless they would be longer than a decade
_MOST_MOVES = 20  # of one length
_SLIGHT = 1e-3  # a gain that is not worth a further move, as a share of the spread

_Places = tuple[int, ...]


def solve(
    solver: Solver, plan: Plan, sample: Sample, family: Family, method: Method
) -> tuple[Solution, Method, tuple[Trial, ...]]:
    """The solution, the method with a number for each "cv", and what was tried, with the strongest penalty first."""
    if not method.tunes:
        return overdispersion.solve(solver, plan, sample, family, method), method, ()
    if sample.census.rows < 3:
        raise DataError("Cross-validation needs at least 3 rows. Use more, or give the penalty as a number.")
    sample = sample.same_rows(table=sample.table.divided_by_position())
    folds = Folds.inside(sample)
    whole = None
    with collected_warnings():  # The fit that follows gives those that apply to it.
        if _shares_a_pass(solver, plan, method):
            shared = SharedPass(plan, sample, folds)
            (losses, sizes), whole = shared.path(method), shared.whole()
        else:
            losses, sizes = _refitting(solver, plan, sample, family, folds), _term_sizes(plan, sample, method)
        search = _Search(method, losses, family.metric.power)
        best = search.best(_lines(plan, sample, family, method, sizes))
    trials = sorted(search.trials.items(), reverse=True)
    path = tuple(trial._replace(chosen=places == best) for places, trial in trials if trial)
    chosen = search.method_at(best)
    if whole is None or chosen.penalize_constant:  # The shared pass has centred the target.
        return overdispersion.solve(solver, plan, sample, family, chosen), chosen, path
    return least_squares.penalised_solution(whole, family, chosen), chosen, path


def _shares_a_pass(solver: Solver, plan: Plan, method: Method) -> bool:
    """Whether a factor for each fold serves. A lasso's solver shows that, as it takes no category as an index."""
    if not isinstance(method, LeastSquares) or solver_of(plan, LeastSquares(l1=1)) is not least_squares.solve:
        return False
    count = len(plan.terms)
    return INNER_FOLDS * count**2 <= MOST_VALUES if solver is least_squares.solve else count <= _FEW_INDICATORS


def _refitting(
    solver: Solver, plan: Plan, sample: Sample, family: Family, folds: Folds
) -> Callable[[Method], FoldLosses]:
    """A function that fits each fold under a method. They all take any overdispersion from the fit of all the rows."""
    splits = [(folds.of_sample(sample, groups), folds.of_sample(sample, [held])) for groups, held in folds.splits()]
    splits = [(rest.picked(), held.picked()) for rest, held in splits if not (rest.is_empty or held.is_empty)]
    # Each fold has a solver that starts from that fold's last fit. The final solver is for all the rows.
    solvers = [solver] * (len(splits) + 1)

    def losses(method: Method) -> FoldLosses:
        whole = overdispersion.solve(solvers[-1], plan, sample, family, method)
        solvers[-1] = whole.refit or solver
        own = dataclasses.replace(family, overdispersion=(whole.family or family).overdispersion)
        found = []
        for fold, (training, held) in enumerate(splits):
            solution = solvers[fold](plan, training, own, method)
            solvers[fold] = solution.refit or solver
            report = build_report(held.census, (solution.family or own).totals(held, solution.scorer(plan)), None)
            found.append(getattr(report, family.metric.figure) ** family.metric.power)
        return FoldLosses(
            len(plan.terms), whole.parameters, math.nan, found, [held.census.weight for _, held in splits]
        )

    return losses


def _lines(plan: Plan, sample: Sample, family: Family, method: Any, sizes: Floats) -> list[range]:
    """For each penalty, places from where it leaves next to no weight to where it all but leaves the weights alone.

    A lasso acts on a term as the slope of the loss times the term's size does, and a ridge as the curvature times its
    square. These are taken at the fit of the constant alone.
    """
    census, sizes = sample.census, sizes[(sizes > 0) & np.isfinite(sizes)]
    sizes = np.zeros(1) if method.standardize or not len(sizes) else np.log10(sizes)
    slope, curvature = np.log10(_derivatives(plan, sample, family, method))
    weight, rows = math.log10(census.weight), math.log10(census.rows)
    ends = {
        "l1": weight + slope + np.array([sizes.max(), sizes.min() - rows / 2 - 1.5]),
        "l2": weight + curvature + np.array([2 * sizes.max() + 2, 2 * sizes.min() - rows - 2]),
    }
    lines = []
    for name in method.tunes:
        high, low = np.clip(ends[name], -250, 250) * _PER_DECADE
        step = _PER_DECADE // 2 if high - low <= _MOST_STEPS * _PER_DECADE // 2 else _PER_DECADE
        step *= 2 ** max(0, math.ceil(math.log2((high - low) / (3 * _MOST_STEPS * step))))
        lines.append(range(math.ceil(high / step) * step, math.floor(low), -step))
    return lines


def _derivatives(plan: Plan, sample: Sample, family: Family, method: Any) -> Floats:
    """The RMS slope and the mean curvature of a row's loss, where the score is the constant and any offset."""
    if isinstance(method, KernelRidge):
        return np.ones(2)
    null = Plan.of((ONE,), plan.inputs).with_offsets(plan.offsets)
    method = dataclasses.replace(method, l1=0.0, l2=0.0)
    solution = solver_of(null, method)(null, sample, family, method)
    scorer, fitted = solution.scorer(null), solution.family or family

    def figures(batch: Batch) -> dict[str, Floats]:
        loss = fitted.row_loss(scorer(batch), batch, sample.target.node)
        return {"slope": np.mean(loss.gradient**2, axis=1), "curvature": np.mean(loss.curvatures, axis=1)}

    squares, curvature = np.array(list(weighted_sums(sample, figures).values())) / sample.census.weight
    return np.array([each if 0 < each < math.inf else 1.0 for each in (math.sqrt(squares), curvature)])


def _term_sizes(plan: Plan, sample: Sample, method: Any) -> Floats:
    """Bounds on the standard deviations of the terms, where the penalty depends on those."""
    is_kernel = isinstance(method, KernelRidge)
    if method.standardize or (is_kernel and method.kernel == "gaussian"):
        return np.ones(1)
    terms = (plan.wide.rest if plan.wide else plan).terms

    def extremes(batch: Batch) -> Floats:
        values = batch.evaluate(terms)
        ends = np.array([-values.min(axis=0), values.max(axis=0)])
        if not np.isfinite(ends).all():
            batch.check_finite(terms, values)
        return ends

    ends = sample.reduce(extremes, lambda a, b: np.maximum(a, b), len(terms))
    is_centred = ONE in terms and not (method.penalize_constant or is_kernel)
    sizes = (ends / 2).sum(axis=0) if is_centred else ends.max(axis=0)
    sizes = np.append(sizes, [0.5] * bool(plan.wide))  # as an indicator has
    return np.append(sizes, np.minimum(sizes, 1e300 ** (1 / method.degree)) ** method.degree) if is_kernel else sizes


class _Search:
    """A scan along each penalty's line, and then a compass search from the best, which may go past a line's end."""

    def __init__(self, method: Method, losses: Callable[[Any], FoldLosses], power: int) -> None:
        self._method, self._losses, self._power = method, losses, power
        self.trials: dict[_Places, Trial | None] = {}  # None where a fit failed
        self._failure: tuple[Any, ...] = ("Its validation error is not finite. Look for far outliers in the inputs.",)

    def method_at(self, places: _Places) -> Any:
        values = (float(f"{10 ** (place / _PER_DECADE):.3g}") for place in places)
        return dataclasses.replace(self._method, **dict(zip(self._method.tunes, values, strict=True)))

    def best(self, lines: list[range]) -> _Places:
        # 1. Scan each penalty with any other at its weakest, and then through the best so far.
        best = tuple(line[-1] for line in lines)
        for _ in lines:
            best, *_ = self._tried([_moved(best, axis, place) for axis, line in enumerate(lines) for place in line])

        # 2. Move to the best neighbour while that gains, and then halve the step.
        step = max(-line.step for line in lines)
        while step:
            for _ in range(_MOST_MOVES):
                before = self.trials[best]
                near = [_moved(best, axis, place + by) for axis, place in enumerate(best) for by in (step, -step)]
                best, after = self._tried([places for places in near if max(map(abs, places)) <= 300 * _PER_DECADE])
                if before is None or before.validation_error - after.validation_error <= _SLIGHT * after.spread:
                    break
            step //= 2
        return best

    def _tried(self, points: list[_Places]) -> tuple[_Places, Trial]:
        """Try those that are new, and return the best of all so far. The strongest penalty wins a tie."""
        for places in progress(points, "Choosing the penalty"):
            if places not in self.trials:
                self.trials[places] = self._trial(self.method_at(places))
        if not (sound := {places: trial for places, trial in self.trials.items() if trial}):
            raise DataError("Cross-validation found no penalty that fits every fold. ", *self._failure)
        least = min(trial.validation_error for trial in sound.values())
        best = max(places for places, trial in sound.items() if math.isclose(trial.validation_error, least))
        return best, sound[best]

    def _trial(self, method: Any) -> Trial | None:
        try:
            found = self._losses(method)
            error, spread = found.validation(self._power)
        except SymfeatError as failure:
            self._failure = failure.args
            return None
        trial = Trial(float(getattr(method, "l1", 0)), float(method.l2), float(found.parameters), error, spread)
        return trial if math.isfinite(error) else None


def _moved(places: _Places, axis: int, place: int) -> _Places:
    return (*places[:axis], place, *places[axis + 1 :])
