"""`fit_each`: one fit for each level of a column."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from symfeat._caching import cached_property
from symfeat._data.adapters import as_table
from symfeat._data.table import Column, Dates, Floats, Label, Labels, Table, in_level_order, order_of
from symfeat._errors import (
    DataError,
    Option,
    SymfeatError,
    collected_warnings,
    counted,
    listing,
    records_warnings,
    unless_refused,
    warn,
    warnings_so_far,
)
from symfeat._families import as_method
from symfeat._families.gaussian import LeastSquares
from symfeat._families.method import Method
from symfeat._fit.driver import fit_sample
from symfeat._fit.equation.groups import GroupFits, fitted_together
from symfeat._fit.equation.problem import Places
from symfeat._fit.equation.thinning import gathered
from symfeat._fit.planning import as_text, left_side, one_sigma, plan_for, system_in
from symfeat._fit.sandwich import check_errors
from symfeat._fit.solution import Solver
from symfeat._fit.solvers import check_suits
from symfeat._fit.system.request import Request
from symfeat._language import nodes
from symfeat._language.calendar import date_text
from symfeat._model.model import Model
from symfeat._model.tables import Results, unknown_name, with_units
from symfeat._plan.equation import Hints
from symfeat._progress import progress
from symfeat._rows.dataset import Dataset
from symfeat._rows.names import as_written
from symfeat._rows.sample import Sample
from symfeat._units import spelling_in


class Fits(Mapping[Any, Model]):
    """What `fit_each` returns: a mapping from each level to its model. A level whose fit failed has none.

    Attributes
    ----------
    by : str
        The column whose levels divide the rows.
    table : Results
        A row for each level, with its constants or weights, their errors, and the cause of any `failure`.

    Examples
    --------
    >>> data = {"well": list("aaabbb"), "t": [1, 2, 3] * 2, "y": [2.1, 3.9, 6.0, 3.2, 5.9, 9.1]}
    >>> round(sf.fit_each("y = k*t", data, by="well").table["b"].k, 2)
    3.02
    """

    def __init__(self, by: str, table: Results, places: Mapping[Label, int], make: Callable[[int], Model]) -> None:
        self.by, self.table, self._places, self._make = by, table, places, make
        self._models: dict[Label, Model] = {}

    def __getitem__(self, level: Any) -> Model:
        if level not in self._places:
            raise unknown_name("fitted level", level, self._places)
        if level not in self._models:
            with collected_warnings():  # `fit_each` has given them already.
                self._models[level] = self._make(self._places[level])
        return self._models[level]

    def __contains__(self, level: object) -> bool:
        return level in self._places

    def __iter__(self) -> Iterator[Any]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the models in place of the rows."""
        return {"by": self.by, "table": self.table, "_places": self._places, "_models": dict(self)}


@records_warnings
def fit_each(
    features: Any,
    data: Any,
    target: Any = None,
    *,
    by: str,
    method: Method | str = LeastSquares(),  # noqa: B008 - methods are frozen
    intercept: bool = True,
    sample_weight: Any = None,
    sigma: Any = None,
    start: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    time: str | None = None,
    series: str | None = None,
    units: Mapping[str, str] | None = None,
    errors: str | None = None,
    cluster: Any = None,
    missing: str = "drop",
) -> Fits:
    """Run `fit` on the rows of each level of a column. One level's failure does not stop the others.

    Parameters
    ----------
    by : str
        The column whose levels divide the rows. It and the other columns in use are held in memory.
    features, data, target, method, intercept, sample_weight, sigma, start, bounds
        As in `fit`.
    time, series, units, errors, cluster, missing
        As in `fit`.

    Returns
    -------
    Fits
        A mapping from each level to its model. Its `table` has a row for each level.

    Examples
    --------
    >>> data = {"well": list("aaabbb"), "t": [1, 2, 3] * 2, "y": [2.1, 3.9, 6.0, 3.2, 5.9, 9.1]}
    >>> print(sf.fit_each("y = k*t", data, by="well")["b"].formula)
    y = 3.02*t
    """
    features, method = as_text(features), as_method(method)
    check_errors(errors, cluster is not None, method)
    table = as_written(as_table(data), [features, target, sample_weight, sigma, cluster, time, series, by], units)
    if not isinstance(by, str):
        raise SymfeatError(Option("by"), f" must be the name of a column, not a {type(by).__name__}.")
    table.check_has([by := spelling_in(table.names, by)])
    hints, sigma = Hints.of(start, bounds), one_sigma(features, table, sigma)
    if written := system_in(features, table, hints, target, sigma, time, series):
        noise = sample_weight, sigma, errors, cluster
        return _each_system(Request.of(written, table, target, method, hints, series, missing, *noise), by)
    dataset = Dataset(table, target, sample_weight, missing, sigma, left_side(features, table), cluster)
    dataset.reserved.append(by)
    plan = plan_for(features, dataset, intercept, hints)
    sample = dataset.sample(plan.inputs, (*plan.columns, by), plan.required)
    check_suits(method, plan, sample)

    def fit_group(rows: Table, solver: Solver | None) -> Model:
        fitted = fit_sample(plan, dataclasses.replace(sample, table=rows), method, solver, errors)
        return Model(fitted.with_notes(shared_warnings))

    groups = _Groups(sample, by, fit_group)
    # A sandwich, or any other loss, takes passes over each group.
    if isinstance(method, LeastSquares) and errors is None and sample.cluster is None:
        groups.together = fitted_together(plan, sample, groups.rows, groups.codes)
    shared_warnings = warnings_so_far()  # for the models that are made later
    return groups.fitted(has_units=bool(plan.inputs.units))


def _each_system(request: Request, by: str) -> Fits:
    from symfeat._fit.system.driver import fit_system  # A plain fit need not wait for it.

    units = request.table.all_units

    def fit_group(rows: Table, _: object) -> Model:
        known = {name: unit for name, unit in units.items() if name in rows.kinds or name not in request.table.kinds}
        return fit_system(dataclasses.replace(request, table=dataclasses.replace(rows, units=known)))

    sample = Sample(
        request.table, tuple(dict.fromkeys([*request.columns, by])), (), drop_missing=request.missing == "drop"
    )
    return _Groups(sample, by, fit_group).fitted(has_units=bool(units))


class _Groups:
    def __init__(self, sample: Sample, by: str, fit: Callable[[Table, Solver | None], Model]) -> None:
        self._by, self._fit_rows = by, fit
        # A faulty row is the concern of its own group, so only the level is asked of it here.
        labelled = dataclasses.replace(sample, required=(nodes.column(by),), weighting=None)
        if dropped := labelled.census.dropped:
            warn(f"{counted(dropped, 'row')} had no value in {by!r}, and went into no fit.")
        self.rows = gathered(labelled)
        self._levels, self.codes = _factorised(self.rows.block.columns[by])
        self.together: GroupFits | None = None
        self._alone: dict[int, Model] = {}
        self._failures: dict[int, SymfeatError] = {}

    def fitted(self, has_units: bool) -> Fits:
        """Fit the groups that were not fitted together, and give one warning for all."""
        together, failures = self.together, self._failures
        warned = together.warnings() if together else {}
        others = np.delete(np.arange(len(self._levels)), together.groups if together else [])
        for group in progress(others.tolist(), "Fitting each group"):
            try:
                with collected_warnings() as warnings:
                    self._alone[group] = self._fit(group)
                if warnings:
                    warned[group] = warnings[0].args
            except SymfeatError as error:
                failures[group] = error
        if len(failures) == len(self._levels):
            raise type(first := failures[0])(f"Every group failed. In {self._named([0])}: ", *first.args)
        if failures:
            what = f"failed, and {'has' if len(failures) == 1 else 'have'} no model"
            self._warn(what, sorted(failures), failures[min(failures)].args)
        if warned:
            self._warn("gave a warning", sorted(warned), warned[min(warned)])
        places = {level: group for group, level in enumerate(self._levels) if group not in failures}
        fits = Fits(self._by, self._table(), places, self._model)
        if has_units:
            fits.table = with_units(fits.table, unless_refused(lambda: next(iter(fits.values())).units) or {})
        return fits

    @cached_property
    def _members(self) -> list[Places]:
        """The rows of each group."""
        return np.split(self.codes.argsort(kind="stable"), np.bincount(self.codes).cumsum())

    def _fit(self, group: int, solver: Solver | None = None) -> Model:
        rows = self.rows.take(self._members[group])
        return self._fit_rows(Table.of_block(rows.block), solver)

    def _model(self, group: int) -> Model:
        if group in self._alone or self.together is None:
            return self._alone[group]
        return self._fit(group, functools.partial(self.together.solution, group))

    def _named(self, groups: list[int]) -> str:
        return f"{self._by} {listing([repr(self._levels[group]) for group in groups], 5)}"

    def _warn(self, what: str, groups: list[int], first: tuple[Any, ...]) -> None:
        share = f"{len(groups):,} of {counted(len(self._levels), 'group')}"
        warn(f"{share} {what} ({self._named(groups)}). {'The first: ' * (len(groups) > 1)}", *first)

    def _table(self) -> Results:
        count, together = len(self._levels), self.together
        figures: dict[str, Floats] = {}
        rows, rmse = np.bincount(self.codes), np.full(count, math.nan)

        def enter(groups: Any, name: str, value: Any, error: Any) -> None:
            name += "_value" * (name in (self._by, "rows", "rmse", "failure"))
            for column, numbers in ((name, value), (f"{name}_error", error)):
                figures.setdefault(column, np.full(count, math.nan))[groups] = numbers

        if together:
            rows[together.groups], rmse[together.groups] = together.rows, together.rmse
            for entry in together.constants():
                enter(together.groups, *entry)
        for group, model in self._alone.items():
            rows[group], rmse[group] = model.report.rows, math.nan if model.report.rmse is None else model.report.rmse
            for row in unless_refused(functools.partial(getattr, model, "table")) or ():
                enter(group, row.name, row.value, row.error)
        failures = [str(self._failures[group]) if group in self._failures else None for group in range(count)]
        return Results({self._by: self._levels, **figures, "rows": rows, "rmse": rmse, "failure": failures}, self._by)


def _factorised(column: Column) -> tuple[list[Label], Places]:
    """The levels in order, and each row's place among them."""
    values = column.codes if isinstance(column, Labels) else column.days if isinstance(column, Dates) else column
    # A group's rows mostly stand together, so there are far fewer runs to sort than rows.
    firsts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    distinct, codes = np.unique(values[firsts], return_inverse=True)
    levels: list[Any] = distinct.tolist()
    if isinstance(column, Labels):
        levels = [column.levels[code] for code in levels]
    elif isinstance(column, Dates):
        levels = levels if column.is_duration else list(map(date_text, levels))
    elif distinct.dtype.kind == "f" and (distinct % 1 == 0).all():
        if np.abs(distinct).max() >= 2.0**53:
            raise DataError("The levels are numbers too large to tell apart. Convert them to text.")
        levels = distinct.astype(np.int64).tolist()
    if isinstance(column, Labels) or order_of(column):
        places = {level: place for place, level in enumerate(in_level_order(levels, order_of(column)))}
        levels, codes = list(places), np.array([places[level] for level in levels])[codes]
    return levels, np.repeat(codes, np.diff(firsts, append=len(values)))
