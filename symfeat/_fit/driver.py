"""`fit`, as the list of its steps."""

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any

from symfeat._data.adapters import as_table
from symfeat._data.table import MOST_UNTHREADED
from symfeat._data.threads import serial_blas
from symfeat._errors import FeatureError, records_warnings, warnings_so_far
from symfeat._families import as_method
from symfeat._families.family import Family
from symfeat._families.gaussian import LeastSquares
from symfeat._families.method import Method
from symfeat._fit import tuning
from symfeat._fit.dominance import dominance_notes
from symfeat._fit.planning import as_text, left_side, one_sigma, plan_for, system_in
from symfeat._fit.sandwich import check_errors, with_robust_errors
from symfeat._fit.smooth.solver import check_suits_smooths
from symfeat._fit.solution import Solver
from symfeat._fit.solvers import check_suits, family_of, solver_of
from symfeat._fit.system.request import Request
from symfeat._fit.validity import judged
from symfeat._language import nodes
from symfeat._model.fitted import Fitted
from symfeat._model.model import Model
from symfeat._model.report import training_report
from symfeat._plan.equation import Hints
from symfeat._plan.plan import Plan
from symfeat._rows.checks import warn_of_bare_durations, warn_of_many_gaps
from symfeat._rows.dataset import Dataset
from symfeat._rows.names import as_written
from symfeat._rows.sample import SIGMA, Sample
from symfeat._solvers.linalg import MOST_WITHOUT_SCIPY

_MOST_SERIAL_TERMS = 600
_FEW_VALUES = 32_000  # rows times terms


@records_warnings
def fit(
    features: Any,
    data: Any,
    target: Any = None,
    *,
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
) -> Model:
    """Fit a linear model on some terms, or the constants of an equation.

    Parameters
    ----------
    features : str, list or FeatureMap
        Terms, as in "poly(weight, 2), log(power)", or a formula in R's notation, as in "y ~ s(x) + g".
        In an equation, such as "rate = Vm*conc/(K + conc)", each name that is no column is a constant to fit.
        Several lines may hold definitions, constraints, targets and differential equations, such as "x' = -k*x".
        A list may hold strings or SymPy expressions.
    data : table, array or path
        A dict of columns, a pandas, Polars or Arrow table, a file, or a Dask collection.
        The columns of an array are x1, x2, and so on.
    target : str or array, optional
        A column's name, an expression such as "log(mpg)", or the values. Leave it out if `features` has a left side.
        For an implicit law with several columns on its left, it names the one to solve for.
    method : method or str, default LeastSquares()
        The loss and any penalty, as in `Poisson(l2=1)`. A name, such as "negative-binomial", stands for its defaults.
    intercept : bool, default True
        Put the constant 1 first among the terms. Nothing is added to an equation.
        If it is False, a generator such as poly loses its 1 too, while a 1 that is a term by itself stays.
    sample_weight : str or array, optional
        A column, an expression or an array. A weight of 2 counts a row twice. For shares, it is the number of trials.
    sigma : float, str, array or dict, optional
        Each row's known standard deviation, for least squares. Standard errors are then absolute, and tests use z.
        For an equation, a dict gives it by name for each target, and for any input that is measured with error.
    start : dict, optional
        Where the search begins, for any of an equation's constants, as in {"K": 0.1}. It picks among equal solutions.
    bounds : dict, optional
        The least and greatest value of any constant, as in {"K": (0, None)}. Equal ends fix it.
        Here and in `start`, "Vm" stands for every level of Vm[state], and "Vm[treated]" for one.
    time : str, optional
        The column of times for differential equations. By default it is t or time.
    series : str, optional
        The column that tells the runs of differential equations apart. Each run has its own starting values.
    units : dict, optional
        Units of columns or constants, as in {"t": "s"}. They label results, and never change a number.
    errors : {"HC0", "HC1", "HC3"}, optional
        Standard errors that hold where the noise differs from row to row.
    cluster : str, array or list, optional
        A column, an expression or an array, for errors that also hold where rows of one value share their noise.
        "firm + year", or a list of up to four, clusters in each way at once.
    missing : {"drop", "error"}, default "drop"
        Whether a row that lacks a value in use is left out and counted, or is refused.

    Returns
    -------
    Model
        It predicts, and has the `formula`, the `table` of weights or constants, and the `report`.

    Examples
    --------
    >>> data = {"x": [1, 2, 3, 4, 5], "y": [3.1, 4.9, 7.2, 8.8, 11.1]}
    >>> print(sf.fit("x", data, "y").formula)
    y = 1.05 + 1.99*x
    >>> sf.fit("y = a*x^b", data).formula.text(errors=True)
    'y = (2.855 ± 0.17)*x**(0.833 ± 0.043)'
    """
    features, method = as_text(features), as_method(method)
    check_errors(errors, cluster is not None, method)
    table = as_written(as_table(data), [features, target, sample_weight, sigma, cluster, time, series], units)
    hints, sigma = Hints.of(start, bounds), one_sigma(features, table, sigma)
    if written := system_in(features, table, hints, target, sigma, time, series):
        from symfeat._fit.system.driver import fit_system  # It imports this module.

        noise = sample_weight, sigma, errors, cluster
        return fit_system(Request.of(written, table, target, method, hints, series, missing, *noise))
    dataset = Dataset(table, target, sample_weight, missing, sigma, left_side(features, table), cluster)
    plan = plan_for(features, dataset, intercept, hints)
    return Model(fit_sample(plan, plan.sample_of(dataset), method, errors=errors))


@records_warnings
def fit_sample(
    plan: Plan,
    sample: Sample,
    method: Method,
    solver: Solver | None = None,
    errors: str | None = None,
    is_shown: bool = True,
) -> Fitted:
    """Fit a plan on a sample. The summary keeps every warning given so far.

    `select` repeats this for each fold. Unless the fit `is_shown`, no pass is made for a note in its summary.
    """
    check_suits(method, plan, sample)
    if plan.has_smooths:
        check_suits_smooths(method, sample, errors)
    sample = sample.picked()
    notes, plan = plan.notes, plan.learned(sample)
    sample = sample.same_rows(size=plan.size)  # which chooses the engine for every later pass
    warn_of_many_gaps(sample)
    warn_of_bare_durations(plan.signature.as_number - plan.signature.as_date, sample)
    given = family_of(plan, sample, method)
    solver = solver or solver_of(plan, method)
    with blas_threads(plan, sample, method):
        solution, method, path = tuning.solve(solver, *_offset_taken(plan, sample, given, method), given, method)
    census, kept, family = sample.census, solution.plan.with_offsets(plan.offsets), solution.family or given
    totals = solution.totals
    notes += solution.notes
    if is_shown and solution.score is not None:
        notes += dominance_notes(solution.score, family, totals.deviance or totals.rss or 0.0, solution.parameters)
    search = {"converged": solution.converged, "iterations": solution.iterations}
    fitted = Fitted(
        method=method,
        family=family,
        plan=kept,
        target=sample.target.shown,
        named_target=sample.target.named,
        domain=kept.domain_on(sample, with_target=not family.classes),
        body=solution.body,
        report=training_report(census, totals, family, solution.parameters, solution.vc_dimension, **search),
        variance=(totals.rss or 0.0) / census.rows,
        history=solution.history,
        path=path,
        notes=notes,
        constants=solution.constants,
        saved_tests=solution.tests,
        smoothing=solution.smoothing,
        sigma=None if sample.sigma is None or sample.sigma.value == SIGMA else sample.sigma,
        sample_weight=None if sample.sigma else sample.weight,
        variation=totals.tss if totals.tss_is_centred else None,
    )
    return judged(with_robust_errors(fitted, sample, errors, solution.score), sample, totals).with_notes(
        warnings_so_far()
    )


def _offset_taken(plan: Plan, sample: Sample, family: Family, method: Method) -> tuple[Plan, Sample]:
    """What the solver gets. With no link the offset comes off the target, and else IRLS adds it to the score."""
    if not plan.offsets:
        return plan, sample
    if not method.takes_offset or len(family.classes) > 2:
        cause = "a model of more than two classes" if method.takes_offset else repr(method)
        raise FeatureError(f"An offset has no place in {cause}. Make it an ordinary term.")
    offset = nodes.total(plan.offsets)
    sample.reduce(lambda batch: batch.check_finite([offset], batch.values(offset), "offset"), lambda *_: None)
    if family.has_link:
        return plan, sample
    rest = dataclasses.replace(sample.target, node=nodes.apply("-", sample.target.node, offset))
    return plan.with_offsets(()), dataclasses.replace(sample, target=rest)


def blas_threads(plan: Plan, sample: Sample, method: Method) -> contextlib.AbstractContextManager[None]:
    """On small matrices BLAS's threads gain nothing, and they spin on the cores that our passes need."""
    terms, rows = len(plan.terms), sample.table.rows
    is_quick = terms <= MOST_WITHOUT_SCIPY and rows * terms < _FEW_VALUES and rows <= MOST_UNTHREADED
    if is_quick or terms > _MOST_SERIAL_TERMS or method.has_large_matrices:
        return contextlib.nullcontext()
    return serial_blas(with_scipy=terms > MOST_WITHOUT_SCIPY or method.penalised)
