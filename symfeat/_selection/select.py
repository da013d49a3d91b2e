"""The choice among candidates by cross-validation."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from symfeat._checks import check_choice
from symfeat._data.adapters import as_table, paired
from symfeat._errors import (
    DataError,
    Option,
    SymfeatError,
    collected_warnings,
    counted,
    listing,
    records_warnings,
    warn,
)
from symfeat._families import as_method
from symfeat._families.family import Metric
from symfeat._families.gaussian import LeastSquares
from symfeat._families.method import Method
from symfeat._featuremap import FeatureMap
from symfeat._fit import least_squares
from symfeat._fit.driver import blas_threads, fit_sample
from symfeat._fit.planning import as_text, plan_for
from symfeat._fit.shared_pass import MOST_VALUES, FoldLosses, SharedPass
from symfeat._fit.solution import scorer_of
from symfeat._fit.solvers import solver_of
from symfeat._model.assessment import assess, on_known_levels
from symfeat._model.fitted import Fitted
from symfeat._model.model import Model
from symfeat._model.report import Report
from symfeat._plan.equation import Hints
from symfeat._plan.plan import Plan
from symfeat._progress import progress
from symfeat._rows.dataset import Dataset
from symfeat._rows.folds import TEST, Folds, check_time_order
from symfeat._rows.inputs import Inputs, is_position
from symfeat._rows.names import as_written
from symfeat._rows.sample import Sample
from symfeat._rows.strata import Strata, check_not_with, gathered, is_given, labels_in
from symfeat._selection.choice import Candidate, Candidates, Choice
from symfeat._selection.equations import hints_for_each, left_sides, shared_left
from symfeat._selection.metrics import AUC, OF_SQUARES, UnsuitableMetric, figure, metric_for, unsuitable


@records_warnings
def select(
    candidates: Any,
    data: Any,
    target: Any = None,
    *,
    method: Method | str | None = None,
    methods: Sequence[Method | str] | None = None,
    metric: str | None = None,
    folds: Any = 5,
    stratify: Any = None,
    groups: Any = None,
    seed: int = 0,
    test: float | None = None,
    rule: str = "best",
    time_order: bool = False,
    intercept: bool = True,
    sample_weight: Any = None,
    sigma: Any = None,
    start: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    units: Mapping[str, str] | None = None,
    missing: str = "drop",
) -> Choice:
    """Choose among terms, equations and methods by cross-validation, and refit the winner.

    Parameters
    ----------
    candidates : list
        Features, each as `fit` takes them. They are compared on the rows that have every column that any needs.
    data, target
        As in `fit`. Equations must all have the same left side, which is then the target.
    method : method or str, optional
        How each candidate is fitted. By default it is `LeastSquares()`.
    methods : list, optional
        Several in place of `method`, as for a sweep of penalties. Each candidate is tried with each.
    metric : {"rmse", "mae", "deviance", "nll", "error_rate", "auc"}, optional
        What to judge by. The default is "rmse" for least squares, "nll" for `Logistic` and counts, "mae" for `Huber`,
        "error_rate" for `Perceptron`, and else "deviance". Only for "auc" does the highest win.
    folds : int or array, default 5
        The number of folds, or a label for each row.
    stratify : True, str or array, optional
        Labels that each get their share of every fold and of the test rows: a column, an expression or an array.
        True stands for the target.
    groups : str or array, optional
        A column, an expression or an array. Each group's rows stay together, in one fold or among the test rows.
    seed : int, default 0
        The same seed gives the same folds and test rows.
    test : float or int, optional
        A share or number of rows to set aside first, as `split` does. Only the winner is scored on them.
    rule : {"best", "one_se"}, default "best"
        "one_se" takes the candidate with the fewest effective weights whose error is within the best one's spread.
    time_order : bool, default False
        The rows are in order of time, so each fold trains on earlier rows only, and the test rows are the last.
    start, bounds
        As in `fit`. Each applies to the equations that have that constant.
    intercept, sample_weight, sigma, units, missing
        As in `fit`.

    Returns
    -------
    Choice
        It has the `best` model, the `table` of candidates, the winner's report on the `test` rows, and the `folds`.

    Examples
    --------
    >>> data = {"x": range(10), "y": [0.3, 0.8, 4.1, 9.2, 15.7, 25.1, 36.2, 48.8, 64.1, 80.9]}
    >>> sf.select(["x", "x**2", "poly(x, 5)"], data, "y").best.features.names
    ['1', 'x**2']
    """
    check_choice("rule", rule, "best", "one_se")
    check_time_order(time_order, stratify, groups)
    check_choice("intercept", intercept, True, False)
    are_several = isinstance(candidates, Iterable) and not isinstance(candidates, str | FeatureMap)
    maps = [as_text(each) for each in (candidates if are_several else [candidates])]
    tried = _methods(method, methods)
    judge = metric_for(tried, metric)
    if not maps:
        raise SymfeatError('There are no candidates. Give a list such as ["poly(1)", "poly(2)"].')
    table = as_written(as_table(data), [*maps, target, sample_weight, sigma, stratify, groups], units)
    lefts = left_sides(maps, table := table.divided_by_position())
    dataset = Dataset(table, target, sample_weight, missing, sigma, shared_left(lefts, table, target))
    hints = hints_for_each(Hints.of(start, bounds), maps, lefts, table)
    division = Folds.of(paired(folds, table.index, "folds"), dataset.table.rows, test, seed, time_order)
    if is_given(stratify) or is_given(groups):
        division = _stratified_or_grouped(division, dataset, stratify, groups)
    validation = _Validation(dataset, division, maps, hints, intercept, judge)
    pairs = [(index, each) for index in range(len(maps)) for each in tried]
    # Large maps go first, as their passes over the rows can serve the smaller ones.
    order = sorted(range(len(pairs)), key=lambda i: -validation.size(pairs[i][0]))
    done = {i: validation.row(*pairs[i]) for i in progress(order, "Cross-validating")}
    rows = [done[i] for i in range(len(pairs))]
    winner = _winner(rows, rule, -1 if judge == AUC else 1, validation.errors.get(pairs[0]))
    rows[winner] = dataclasses.replace(rows[winner], chosen=True)
    index, method = pairs[winner]
    plan = validation.plans[index]
    assert isinstance(plan, Plan)
    # The winner's summary keeps what has been said by then, so the warnings about other candidates come after its fit.
    for parts in validation.warnings.pop(index, ()):
        warn(*parts)
    best, score = fit_and_test(dataset, plan, method, division)
    for parts in itertools.chain(*validation.warnings.values()):
        warn(*parts)
    return Choice(best, Candidates(rows, judge.name), score, division)


def _stratified_or_grouped(folds: Folds, dataset: Dataset, stratify: Any, groups: Any) -> Folds:
    if folds.given is not None:
        check_not_with(Option("folds"), "given as a label for each row", stratify=stratify, groups=groups)
    labels = members = None
    if stratify is True:
        labels = gathered(dataset.sample(Inputs(()), (), ()).table, dataset.target.node, "stratify")
    elif is_given(stratify):
        labels = labels_in(dataset.table, stratify, "stratify")[0]
    if is_given(groups):
        members, names = labels_in(dataset.table, groups, "groups")
        dataset.reserved += names  # a group's number is no input, unless a term names it
    return folds.within(Strata.of(labels, members, folds.rows, folds.seed))


def _methods(method: Method | str | None, methods: Sequence[Method | str] | None) -> list[Method]:
    if methods is None:
        methods = [LeastSquares() if method is None else method]
    elif method is not None or not isinstance(methods, Iterable) or not (methods := list(methods)):
        raise SymfeatError("Give either method= with one method, or methods= with a list of them.")
    return [as_method(each) for each in methods]


def _winner(rows: list[Candidate], rule: str, sign: int, first_error: SymfeatError | None) -> int:
    """The place of the best row. `sign` is -1 where a higher score is better."""
    sound = [i for i, row in enumerate(rows) if row.failure is None]
    if not sound:
        assert first_error is not None
        raise type(first_error)("Every candidate failed. The first: ", *first_error.args)
    errors = [sign * row.validation_error for row in rows]
    best = min(sound, key=errors.__getitem__)
    # On exact data the errors of all sufficient maps are rounding, and the simplest should win.
    rounding = 1e-11 * max(rows[i].train_error for i in sound)
    limit = errors[best] + rounding + (rows[best].spread if rule == "one_se" else 0)
    near = [i for i in sound if errors[i] <= limit]
    return min(near, key=lambda i: (round(rows[i].parameters, 6), errors[i]))


class _Validation:
    def __init__(
        self, dataset: Dataset, folds: Folds, maps: list[Any], hints: list[Hints], intercept: bool, metric: Metric
    ) -> None:
        self.dataset, self.folds, self.maps, self.metric = dataset, folds, maps, metric
        self.all_groups = list(range(folds.groups))
        self.passes: list[SharedPass] = []
        self.errors: dict[tuple[int, Method], SymfeatError] = {}
        self.warnings: dict[int, list[tuple[Any, ...]]] = {}  # about the text of each candidate
        self.plans = [self._plan(index, intercept, own) for index, own in enumerate(hints)]
        sound = [plan for plan in self.plans if isinstance(plan, Plan)]
        # Candidates that give an array's columns different names cannot have their terms compared.
        namings = {() if all(map(is_position, plan.inputs.names)) else plan.inputs.names for plan in sound}
        self.is_renamed = dataset.table.positional and len(namings) > 1
        # All candidates are judged on the rows that have all that any of them requires.
        shared = [] if self.is_renamed else sound
        self.columns = tuple(name for plan in shared for name in plan.columns)
        self.required = tuple(node for plan in shared for node in plan.required)
        self._warn_of_unfair_gaps(shared)

    def _warn_of_unfair_gaps(self, plans: list[Plan]) -> None:
        for plan in plans:
            needed = {node.value for node in set(self.required) - set(plan.required)}
            if names := [repr(name) for name in plan.used if name in needed]:
                own = plan.sample_of(self.dataset, self.folds.learning).census.rows
                if lost := own - self._sample(plan, self.all_groups).census.rows:
                    return warn(
                        f"The candidates are compared without {counted(lost, 'row')}, as some need {listing(names)} "
                        "on every row. Those that model the gaps cannot show their worth. Use impute in all of them."
                    )
        return None

    def _plan(self, index: int, intercept: bool, hints: Hints) -> Plan | SymfeatError:
        try:
            with collected_warnings() as warnings:
                plan = plan_for(self.maps[index], self.dataset, intercept, hints)
            self.warnings[index] = [warning.args for warning in warnings]
            # A faulty column must show now, as the other candidates would share their rows with it.
            _ = plan.sample_of(self.dataset, self.folds.learning).census
        except SymfeatError as error:
            return error
        return plan

    def size(self, index: int) -> int:
        plan = self.plans[index]
        return len(plan.terms) if isinstance(plan, Plan) else 0

    def _sample(self, plan: Plan, groups: list[int]) -> Sample:
        columns, required = plan.columns + self.columns, plan.required + self.required
        return self.dataset.sample(plan.inputs, columns, required, self.folds.part(groups))

    def row(self, index: int, method: Method) -> Candidate:
        plan = self.plans[index]
        blank = Candidate(features=self.maps[index], method=method)
        try:
            if isinstance(plan, SymfeatError):
                raise plan
            with collected_warnings() as warnings:
                found = self._shared(plan, method) or self._refitting(plan, method)
            held_out, spread = found.validation(self.metric.power, is_pooled=self.metric != AUC)
            if not all(map(math.isfinite, found.losses)):
                raise DataError(str(warnings[-1]) if warnings else "Its validation error is not finite.")
        except UnsuitableMetric as error:
            raise SymfeatError(*error.args) from None
        except SymfeatError as error:
            self.errors[index, method] = error
            return dataclasses.replace(blank, failure=str(error))
        return dataclasses.replace(
            blank,
            terms=found.terms,
            parameters=found.parameters,
            train_error=found.train ** (1 / self.metric.power),
            validation_error=held_out,
            spread=spread,
            warning=str(warnings[0]) if warnings else None,
        )

    def _shared(self, plan: Plan, method: Any) -> FoldLosses | None:
        """The losses from a pass that serves all the folds and many candidates, if sums of squares suffice."""
        if solver_of(plan, method) is not least_squares.solve or plan.needs or plan.offsets or self.is_renamed:
            return None
        if method.tunes or self.metric not in OF_SQUARES or self.folds.groups * len(plan.terms) ** 2 > MOST_VALUES:
            return None
        shared = next((shared for shared in self.passes if shared.serves(plan.terms)), None)
        sample = self._sample(plan, self.all_groups)
        with blas_threads(plan, sample, method):
            if shared is None:
                shared = SharedPass(plan.learned(sample), sample.same_rows(size=plan.size), self.folds)
                self.passes = [*self.passes[-3:], shared]
            return shared.losses(plan.terms, method)

    def _refitting(self, plan: Plan, method: Method) -> FoldLosses:
        rows = self._sample(plan, self.all_groups)
        whole = fit_sample(plan, self.folds.training(rows, self.all_groups), method, is_shown=False)
        # A training report leaves out what would cost it a pass.
        is_reported = figure(self.metric, whole.report, 1) is not None
        train = self._loss(whole.report if is_reported else assess(whole, rows), rows, method)
        losses, weights = [], []
        for groups, held in self.folds.splits():
            sample = self._sample(plan, [held])
            if not sample.is_empty:
                try:
                    training = self.folds.training(self._sample(plan, groups), groups).picked()
                    fitted = fit_sample(plan.learned(training, is_partial=True), training, method, is_shown=False)
                    report = assess(fitted, sample, scorer=scorer_of(fitted.plan, fitted.body))
                except DataError as error:
                    rare = ", as it will if a rare class is only in that fold. Group rare ones, or use more folds"
                    cause = f"It fits all the rows, but fails with fold {held} left out{rare * (not plan.equation)}. "
                    raise DataError(cause, *error.args) from None
                loss = self._loss(report, sample, method)
                if self.metric == AUC and report.base_rate in (0, 1):
                    remedy = ("fewer folds",) if self.folds.assigned is not None else (Option("stratify", True),)
                    raise DataError(f"Fold {held} has rows of one class only, so it has no AUC. Use ", *remedy, ".")
                if plan.equation and not math.isfinite(loss):
                    raise DataError(
                        f"Fitted without fold {held}, it has no finite value on some of that fold's rows. To keep a "
                        "constant where the equation has a value on every row, use ",
                        Option("bounds"),
                        ".",
                    )
                losses.append(loss)
                weights.append(sample.census.weight)
        return FoldLosses(len(whole.plan.terms), whole.report.parameters or 0, train, losses, weights)

    def _loss(self, report: Report, sample: Sample, method: Method) -> float:
        if (value := figure(self.metric, report, sample.census.weight)) is None:
            raise unsuitable(self.metric, method, report)
        return value**self.metric.power


def fit_and_test(
    dataset: Dataset, plan: Plan, method: Method, folds: Folds, errors: str | None = None
) -> tuple[Model, Report | None]:
    """Fit on all but the test rows, and score on those if there are any."""
    training = folds.training(plan.sample_of(dataset, folds.learning), list(range(folds.groups)))
    fitted = fit_sample(plan, training, method, errors=errors)
    if not folds.held_out:
        return Model(fitted), None
    test = plan.sample_of(dataset, folds.part([TEST]))
    fitted.family.check(test)
    return Model(fitted), _test_report(fitted, test)


def _test_report(fitted: Fitted, test: Sample) -> Report | None:
    """The report on the test rows, without any whose level is too rare to be among the training rows."""
    known, left_out = on_known_levels(fitted, test)
    if not left_out:
        return assess(fitted, test)
    warn(
        f"The test score leaves out {counted(left_out, 'row')} with a level that the training rows lack. "
        "To score every row, give rare levels a term together, as in onehot(g, min_count=5)."
    )
    return None if known.is_empty else assess(fitted, known, left_out)
