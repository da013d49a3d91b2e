"""The `Model` that `fit` returns."""

import dataclasses
import datetime
import functools
import numbers
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symfeat._caching import cached_property
from symfeat._checks import check_choice, check_count, check_level
from symfeat._data.adapters import as_table
from symfeat._data.table import Block, Floats
from symfeat._engine.missing import requirements
from symfeat._errors import DataError, Option, SymfeatError, warn
from symfeat._families.method import Method
from symfeat._featuremap import FeatureMap, map_of
from symfeat._formula.formula import Formula
from symfeat._language import nodes
from symfeat._language.printing import text
from symfeat._model import format4, summary
from symfeat._model.anova import anova_table
from symfeat._model.assessment import assess, objective, on_known_levels, sigma_for
from symfeat._model.back_transform import back_transformed
from symfeat._model.effects import effect_table
from symfeat._model.estimates import Estimates
from symfeat._model.fitted import Fitted, Linear, Trial
from symfeat._model.formulas import formula_of
from symfeat._model.intervals import Intervals, check_has_noise, columns_of, found_in, new_rows
from symfeat._model.invert import inverted
from symfeat._model.margins import margin_table
from symfeat._model.population import absent_groups, on_rows
from symfeat._model.predictor import Predictor
from symfeat._model.report import Report
from symfeat._model.residuals import own_weighting, residual_table
from symfeat._model.saving import from_content, read_model, to_content, write_model
from symfeat._model.tables import Printout, Results, Row
from symfeat._rows.dataset import Dataset
from symfeat._rows.domain import Domain
from symfeat._rows.inputs import Inputs, is_plain_matrix
from symfeat._rows.sample import TARGET, Sample, Target


class Model:
    """A fitted model. Make one with `fit` or `load`. It is immutable, and it pickles.

    A system has several targets, an implicit law or differential equations. Its model refuses what needs a formula
    for one target, such as `weights`, `anova` and `invert`.

    Examples
    --------
    >>> model = sf.fit("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [3.1, 4.9, 7.2, 8.8, 11.1]})
    >>> model.formula, model.weights.round(2), round(model.report.r2, 3)
    (y = 1.05 + 1.99*x, array([1.05, 1.99]), 0.997)
    """

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted

    @cached_property
    def features(self) -> FeatureMap:
        """This map holds the terms, with the constant and with whatever they learned from the data."""
        return map_of(self._fitted.plan)

    @property
    def target(self) -> str:
        """This is what the model predicts, as text in the language of terms."""
        return text(self._fitted.target)

    @property
    def targets(self) -> tuple[str, ...]:
        """These are all the things that the model predicts. Only a model of several lines may have more than one."""
        return (self.target,)

    @property
    def method(self) -> Method:
        """This is how the model was fitted, with a number for any penalty that was "cv"."""
        return self._fitted.method

    @property
    def path(self) -> Results:
        """This has a row for each penalty that "cv" tried: l1, l2, parameters, validation_error, spread, chosen."""
        return Results({name: [getattr(trial, name) for trial in self._fitted.path] for name in Trial._fields})

    @property
    def report(self) -> Report:
        """This holds the figures of the fit on its own rows, such as `rows`, `r2`, `rmse` and `aic`."""
        return self._fitted.report

    @property
    def classes(self) -> NDArray[Any] | None:
        """These are a classifier's labels, sorted. A regression has None."""
        return np.array(classes) if (classes := self._fitted.family.classes) else None

    @property
    def loss_history(self) -> Floats:
        """This is the objective of a generalised linear model at the start and after each step. Else it is empty."""
        return np.array(self._fitted.history)

    @property
    def weights(self) -> Floats:
        """These are the weights of `features.names` as written. More than two classes have a row each."""
        weights = self._fitted.linear.weights
        return np.array(weights[0] if len(weights) == 1 else weights)

    @property
    def standard_errors(self) -> Floats:
        """These are the standard errors of `weights`, with NaN for one that was not estimated."""
        return self._fitted.uncertainty.errors.reshape(self.weights.shape)

    @property
    def covariance(self) -> Floats:
        """This is the covariance matrix of `weights`, class after class. For a system it is that of `constants`."""
        factor = self._fitted.uncertainty.of_weights
        return factor @ factor.T

    @property
    def constants(self) -> dict[str, float]:
        """These are the constants of an equation, in order of appearance. A model of terms has `weights` instead."""
        own = self._fitted.constants
        return {} if own is None else dict(zip(own.names, own.values.tolist(), strict=True))

    @property
    def units(self) -> dict[str, str]:
        """These are the units of the constants or weights, where the columns settle them. A pure number's is empty."""
        return {row.name: row.unit for row in (self.table if self._estimates.units else ()) if row.unit is not None}

    @property
    def variances(self) -> dict[str, float]:
        """These are the variances of random intercepts by column, and under least squares the "residual" one."""
        return dict(self._fitted.smoothing.variances) if self._fitted.smoothing else {}

    @cached_property
    def table(self) -> Results:
        """This table has a row for each constant, or else weight: name, value, error, statistic, p, low, high (95%)."""
        return self._estimates.table()

    @cached_property
    def _estimates(self) -> Estimates:
        return Estimates.of(self._fitted)

    @cached_property
    def formula(self) -> Formula:
        """This is the model as mathematics, to print, typeset, differentiate or export."""
        return formula_of(self._fitted)

    @cached_property
    def _scorer(self) -> Predictor:
        fitted = self._fitted
        return Predictor(fitted.plan, fitted.body, dataclasses.replace(fitted.domain, target_range=None))

    @cached_property
    def _predictor(self) -> Predictor:
        fitted = self._fitted
        return Predictor(fitted.plan, fitted.body, fitted.domain, fitted.family.output)

    def _on_rows(self, data: Any, unknown: str, work: Callable[[Block], Any]) -> Any:
        check_choice("unknown", unknown, "error", "nan")
        plan, table = self._fitted.plan, as_table([data] if is_bare(data) else data)
        results = on_rows(plan.inputs, table, plan.used, work, absent_groups(plan, table))
        return results[0] if is_bare(data) else results

    def predict(self, data: Any, *, unknown: str = "error") -> Any:
        """An array with a value or a class for each row. A system with several `targets` has a column for each.

        Parameters
        ----------
        data : table, array, path or float
            Rows in any form that `fit` takes. For a model of one input, a bare number gives a bare result.
            A row with a missing input gets NaN, or None among text labels.
            Without the column of a random intercept, the prediction is the population's, with that intercept at 0.
        unknown : {"error", "nan"}, default "error"
            Whether a level that training never saw is refused, or counts as a missing input.

        Examples
        --------
        >>> model = sf.fit("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [3.1, 4.9, 7.2, 8.8, 11.1]})
        >>> model.predict({"x": [2.5, 6]}).round(1)
        array([ 6., 13.])
        """
        predictor, family = self._predictor, self._fitted.family
        if is_plain_matrix(data) and unknown in ("error", "nan") and (values := predictor.on_matrix(data)) is not None:
            return family.predictions(values)
        return self._on_rows(data, unknown, lambda block: family.predictions(predictor.on_block(block, unknown)))

    def decision_function(self, data: Any, *, unknown: str = "error") -> Any:
        """Each row's weighted sum of the terms, before any link. More than two classes have a column each.

        Parameters
        ----------
        data, unknown
            As in `predict`.

        Examples
        --------
        >>> data = {"x": [1, 2, 3, 4, 5, 6], "y": [0, 0, 1, 0, 1, 1]}
        >>> sf.fit("y ~ x", data, method="logistic").decision_function({"x": [2, 5]}).round(2)
        array([-1.82,  1.82])
        """
        scorer, columns = self._scorer, slice(None) if len(self._fitted.family.classes) > 2 else 0
        return self._on_rows(data, unknown, lambda block: scorer.on_block(block, unknown)[:, columns])

    def predict_proba(self, data: Any, *, unknown: str = "error") -> Any:
        """A logistic model's probabilities for each row, with a column for each of `classes`.

        Parameters
        ----------
        data, unknown
            As in `predict`.

        Examples
        --------
        >>> data = {"x": [1, 2, 3, 4, 5, 6], "y": [0, 0, 1, 0, 1, 1]}
        >>> sf.fit("y ~ x", data, method="logistic").predict_proba({"x": [5]}).round(2)
        array([[0.14, 0.86]])
        """
        scorer, family = self._scorer, self._fitted.family
        if not family.has_probabilities:
            raise SymfeatError(f"{self.method!r} gives no probabilities. Fit with method=Logistic().")
        return self._on_rows(data, unknown, lambda block: family.probabilities(scorer.on_block(block, unknown)))

    def predict_interval(
        self,
        data: Any,
        *,
        level: float = 0.95,
        kind: str = "observation",
        unknown: str = "error",
        sample_weight: Any = None,
        sigma: Any = None,
    ) -> Any:
        """An array with the columns low and high. With several targets, its axes are row, target and end.

        Parameters
        ----------
        data, unknown
            As in `predict`.
        level : float, default 0.95
            The chance that the interval holds its value.
        kind : {"observation", "mean"}, default "observation"
            Whether it is for a new row or for the mean. For two classes it is for the probability of the second.
        sample_weight, sigma : float, str or array, optional
            The new rows' weights or standard deviations: a number, a column, an expression or an array.
            By default a new row has the weight 1, or the model's own sigma.

        Examples
        --------
        >>> model = sf.fit("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [3.1, 4.9, 7.2, 8.8, 11.1]})
        >>> model.predict_interval({"x": [6]}).round(1)
        array([[12.1, 13.9]])
        """
        check_choice("kind", kind, "observation", "mean")
        check_choice("unknown", unknown, "error", "nan")
        check_level(level)
        fitted = self._fitted
        table = as_table([data] if is_bare(data) else data).read_for(fitted.plan.inputs.names)
        absent = absent_groups(fitted.plan, table)
        rows = None if kind == "mean" else new_rows(fitted, table, sample_weight, sigma, absent)
        intervals = Intervals.of(fitted, self._scorer, level, kind, None if rows is None else rows.weighting, absent)
        work, names = functools.partial(intervals, unknown=unknown), columns_of(fitted, intervals.weighting)
        # The rows with their weights are under the model's names already.
        inputs, table = (fitted.plan.inputs, table) if rows is None else (Inputs(()), rows.table)
        ends = on_rows(inputs, table, names, work, absent)
        return ends[0] if is_bare(data) else ends

    def estimate(self, expression: str, *, level: float = 0.95) -> Row:
        """A row as in `table` for a function of the constants or weights, with its error by the delta method.

        Parameters
        ----------
        expression : str
            Such as "Vm/K". A term stands for its weight, and goes in backticks unless it is a plain name.
        level : float, default 0.95
            The level of the interval. For a function of one constant of an equation, that comes from its profile.

        Examples
        --------
        >>> model = sf.fit("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [3.1, 4.9, 7.2, 8.8, 11.1]})
        >>> row = model.estimate("-`1`/x")
        >>> round(row.value, 2), round(row.error, 2)
        (-0.53, 0.11)
        """
        check_level(level)
        _ = self._fitted.uncertainty  # which refuses a perceptron
        return self._estimates.estimate(expression, level)

    def anova(self) -> Results:
        """A table with a row for each term as it was written: name, df, statistic and p, by Wald's test of type II.

        The statistic is F where `table` has t, and χ² where it has z.

        Examples
        --------
        >>> model = sf.fit("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [3.1, 4.9, 7.2, 8.8, 11.1]})
        >>> round(model.anova()["x"].statistic)
        1110
        """
        return anova_table(self._fitted)

    def effects(self, data: Any, *, level: float = 0.95, points: int = 100) -> Results:
        """A table of what each term adds to the score: term, at, effect, low, high and rows.

        A curve is centred on its mean over the rows, and a level is against its baseline. Under a log or logit link
        the table also has the ratio, which is exp(effect). An effect is averaged over the inputs that it interacts
        with, and the interaction's own effect is what remains.

        Parameters
        ----------
        data : table, array or path
            The rows that give the points and the means. They need no target.
        level : float, default 0.95
            The level of the intervals.
        points : int, default 100
            A curve has each value that occurs, or so many even steps if there are more.

        Examples
        --------
        >>> data = {"x": [1, 2, 3, 4, 5], "y": [3.1, 4.9, 7.2, 8.8, 11.1]}
        >>> [(row.at, round(row.effect, 1)) for row in sf.fit("y ~ x", data).effects(data, points=2)]
        [(1.0, -4.0), (5.0, 4.0)]
        """
        check_level(level)
        check_count("points", points, 2)
        return effect_table(self._fitted, as_table(data), level, points)

    def margins(self, data: Any, *, level: float = 0.95) -> Results:
        """Average marginal effects on the target's scale, as a table with the columns of `table`.

        A number's row is the mean slope of the prediction. A level's row is the mean change from the baseline.

        Parameters
        ----------
        data : table, array or path
            The rows to average over.
        level : float, default 0.95
            The level of the intervals.

        Examples
        --------
        >>> data = {"x": [1, 2, 3, 4, 5, 6], "y": [0, 0, 1, 0, 1, 1]}
        >>> round(sf.fit("y ~ x", data, method="logistic").margins(data)["x"].value, 2)
        0.16
        """
        check_level(level)
        return margin_table(self._fitted, as_table(data), level)

    def residuals(self, data: Any, target: Any = None, *, sample_weight: Any = None, sigma: Any = None) -> Results:
        """A table with fitted, residual, leverage, studentized and cooks for each row. A row with a gap is all NaN.

        A system's table has target, fitted, residual and pearson: all the rows for one target, and then for the next.

        Parameters
        ----------
        data : table, array or path
            The rows. The last three columns mean something only for those that the model was fitted on.
        target, sample_weight, sigma
            As in `fit`. By default they are the model's own, but arrays must be given again.

        Examples
        --------
        >>> data = {"x": [1, 2, 3, 4, 5], "y": [3.1, 4.9, 7.2, 8.8, 11.1]}
        >>> [round(row.residual, 2) for row in sf.fit("y ~ x", data).residuals(data)]
        [0.06, -0.13, 0.18, -0.21, 0.1]
        """
        fitted, table = self._fitted, as_table(data)
        given = {"sample_weight": sample_weight, "sigma": sigma}
        check_has_noise(fitted, sigma=sigma)
        options = own_weighting(fitted, table) if sample_weight is None and sigma is None else given
        return residual_table(fitted, sample_for(self, table, target, **options))

    def invert(
        self,
        values: Any,
        *,
        along: str | None = None,
        at: Mapping[str, Any] | None = None,
        within: tuple[float | None, float | None] | None = None,
        level: float = 0.95,
        sigma: Any = None,
    ) -> Floats:
        """An array with the columns value, low and high: the input that predicts each value, and its interval.

        The interval spans the inputs whose prediction interval holds the value.

        Parameters
        ----------
        values : float or array
            Values of the target, or probabilities for a logistic model. A bare number gives one row.
        along : str, optional
            The input to find, if the model has several.
        at : dict, optional
            One value for each other input, as in {"state": "treated"}.
        within : tuple, optional
            The least and greatest input to look among. None is that end of the training range, as by default.
        level : float, default 0.95
            The level of the interval.
        sigma : float or array, optional
            The standard deviation of the values, as in `predict_interval`.

        Examples
        --------
        >>> model = sf.fit("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [3.1, 4.9, 7.2, 8.8, 11.1]})
        >>> model.invert(6).round(2)
        array([2.49, 2.15, 2.82])
        """
        check_level(level)
        return inverted(self._fitted, values, along, at, within, level, sigma)

    def back_transform(self) -> "Model":
        """A model of the median of p, from a fit of log(p) or of another invertible function of one column.

        Its `table` and `report` stay on the scale of the fit.

        Examples
        --------
        >>> model = sf.fit("log(p) ~ t", {"t": [0, 1, 2, 3], "p": [1.0, 2.1, 3.9, 8.2]})
        >>> print(model.back_transform().formula)
        p = exp(0.012 + 0.693*t)
        """
        return Model(back_transformed(self._fitted))

    def evaluate(
        self, data: Any, target: Any = None, *, sample_weight: Any = None, sigma: Any = None, unknown: str = "error"
    ) -> Report:
        """A `Report` of the model's figures on other rows.

        Parameters
        ----------
        data : table, array or path
            The rows to score.
        target : str or array, optional
            By default it is the model's own. For an equation, an array or a column goes through the left side.
            For a system it picks one target, and by default all that the data has are scored.
        sample_weight : str or array, optional
            As in `fit`. A grouped binomial takes its own trials by default, if the data has their columns.
        sigma : float, str or array, optional
            As in `fit`, for a χ². By default it is the model's own, if the data has its columns.
        unknown : {"error", "nan"}, default "error"
            Whether a row with a level that training never saw is refused, or is dropped and counted.

        Examples
        --------
        >>> model = sf.fit("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [3.1, 4.9, 7.2, 8.8, 11.1]})
        >>> round(model.evaluate({"x": [2.5, 6], "y": [6.2, 12.7]}).rmse, 2)
        0.24
        """
        check_choice("unknown", unknown, "error", "nan")
        table = as_table(data)
        if sample_weight is None and sigma is None and self._fitted.family.weights_are_trials:
            sample_weight = found_in(table, self._fitted.sample_weight)
        sample = sample_for(self, table, target, sample_weight, sigma_for(self._fitted, table, sample_weight, sigma))
        sample, left_out = on_known_levels(self._fitted, sample) if unknown == "nan" else (sample, 0)
        if left_out and sample.is_empty:
            raise DataError("Every row has a level that training never saw, so none can be scored. Check the spelling.")
        for name, ends in Domain.of(sample, self._fitted.plan.used, (), self._fitted.plan.trends).ranges.items():
            self._scorer.check_range(name, *ends)
        return assess(self._fitted, sample, left_out)

    def loss(self, data: Any, target: Any = None, *, weights: Any = None, sample_weight: Any = None) -> float:
        """The number that the method minimises, penalty included.

        Parameters
        ----------
        data, target, sample_weight
            As in `evaluate`.
        weights : array, optional
            Where to take the loss, in the shape of the model's `weights`. By default it is taken at those.

        Examples
        --------
        >>> data = {"x": [1, 2, 3, 4, 5], "y": [3.1, 4.9, 7.2, 8.8, 11.1]}
        >>> round(sf.fit("y ~ x", data).loss(data, weights=[1, 2]), 3)
        0.055
        """
        return self._objective(data, target, weights, sample_weight)[0]

    def gradient(self, data: Any, target: Any = None, *, weights: Any = None, sample_weight: Any = None) -> Floats:
        """The gradient of `loss` in the weights as written, as an array of their shape.

        Parameters
        ----------
        data, target, weights, sample_weight
            As in `loss`.

        Examples
        --------
        >>> data = {"x": [1, 2, 3, 4, 5], "y": [3.1, 4.9, 7.2, 8.8, 11.1]}
        >>> sf.fit("y ~ x", data).gradient(data, weights=[1, 2]).round(1)
        array([-0.1, -0.2])
        """
        return self._objective(data, target, weights, sample_weight)[1].reshape(self.weights.shape)

    def _objective(self, data: Any, target: Any, weights: Any, sample_weight: Any) -> tuple[float, Floats]:
        if weights is not None and np.shape(weights) != self.weights.shape:
            raise DataError(f"The weights must have the shape {self.weights.shape}, not {np.shape(weights)}.")
        at = None if weights is None else np.atleast_2d(np.asarray(weights, np.float64))
        table = as_table(data)
        sigma = found_in(table, self._fitted.sigma) if sample_weight is None else None
        return objective(self._fitted, self._fitted.linear, sample_for(self, table, target, sample_weight, sigma), at)

    def summary(self, *, level: float = 0.95) -> str:
        """Text to read, with `table`, the figures of the fit, and every warning that the fit gave.

        Parameters
        ----------
        level : float, default 0.95
            The level of the intervals.

        Examples
        --------
        >>> model = sf.fit("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [3.1, 4.9, 7.2, 8.8, 11.1]})
        >>> print(model.summary())
        LeastSquares() on 5 rows
        ...
        """
        check_level(level)
        return Printout(summary.summary(self._fitted, level))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, which `load` reads in this release and in every later one.

        Parameters
        ----------
        path : str or path
            The file. It appears whole or not at all, and never in place of a file of data.

        Examples
        --------
        >>> model = sf.fit("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [3.1, 4.9, 7.2, 8.8, 11.1]})
        >>> model.save("line.json")
        """
        write_model(path, self._fitted)

    def __repr__(self) -> str:
        shown = str(self.formula) if isinstance(self._fitted.body, Linear) else repr(self.method)
        return f"<Model {shown[:400]}{' ...' * (len(shown) > 400)}, on {summary.row_count(self.report)}>"

    def _repr_latex_(self) -> str | None:
        return self.formula._repr_latex_() if isinstance(self._fitted.body, Linear) else None

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds what a saved file does, so it too opens in every later release."""
        return to_content(self._fitted)

    def __setstate__(self, content: dict[str, Any]) -> None:
        model = from_content(content, _model_of)
        self.__class__, self.__dict__ = type(model), vars(model)


def _model_of(content: dict[str, Any]) -> Model:
    if "system" not in content:
        return Model(format4.decode(content))
    from symfeat._model.system import model, saved  # They import this module.

    return model.SystemModel(saved.decode(content))


def is_bare(data: Any) -> bool:
    return isinstance(data, numbers.Real | datetime.date | np.datetime64)


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` wrote, in this release or an earlier one. No code in the file is run.

    Parameters
    ----------
    path : str or path
        The JSON file.

    Returns
    -------
    Model
        It does all that the saved one did, without its data.

    Examples
    --------
    >>> sf.fit("y ~ x", {"x": [1, 2, 3], "y": [3, 5, 7]}).save("line.json")
    >>> print(sf.load("line.json").formula)
    y = 1 + 2*x
    """
    return read_model(path, _model_of)


def is_system(model: Model) -> bool:
    return not hasattr(model, "_fitted")


def estimates_of(model: Model) -> Estimates:
    return model._estimates


def fitted_of(model: Model) -> Fitted:
    return model._fitted


def sample_for(
    model: Model, data: Any, target: Any, sample_weight: Any = None, sigma: Any = None, also: Sequence[str] = ()
) -> Sample:
    """The rows that a model can be scored on, against its own target unless another is given. `also` adds columns."""
    fitted, table = model._fitted, as_table(data)
    own = found_in(table, fitted.target, fitted.plan.inputs.units)
    if target is None and not (fitted.named_target and own):
        raise DataError(f"The data does not have the target, {model.target}. Give it with ", Option("target"), ".")
    dataset = Dataset(table, own if target is None else target, sample_weight, sigma=sigma)
    given, names = dataset.target.node, nodes.input_names([fitted.target])
    if fitted.constants and given.op == "input" and len(names) == 1:
        # As in `fit`, an array or a column goes through the equation's left side.
        left = nodes.substituted(fitted.target, {nodes.column(names[0]): given})
        dataset.target = Target(left, fitted.target if given is nodes.column(TARGET) else left)
    if fitted.named_target and dataset.target.node is not own and given is not nodes.column(TARGET):
        warn(f"The model predicts {model.target}, but is being scored against {text(dataset.target.node)}.")
    sample = dataset.sample(fitted.plan.inputs, (*fitted.plan.used, *also), requirements(fitted.plan.parts))
    fitted.family.check(sample)
    return sample
