"""The `Model` that `fit` returns."""

import functools
import math
from typing import Any

import numpy as np

from symfeat._data.adapters import as_table
from symfeat._data.table import Floats
from symfeat._design.scoring import residuals
from symfeat._design.task import Target, gather, numeric_range
from symfeat._errors import DataError, SymfeatError, warn
from symfeat._featuremap import FeatureMap, from_bound
from symfeat._formula.formula import Formula
from symfeat._language import nodes
from symfeat._language.printing import text
from symfeat._model import summary
from symfeat._model.fitted import Fitted
from symfeat._model.predictor import Predictor
from symfeat._model.report import Report, explained, gaussian_nll
from symfeat._model.tables import Printout
from symfeat._solvers.methods import Method, check_amount, check_choice


class Model:
    """A fitted model. Make one with `symfeat.fit`."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted

    @functools.cached_property
    def features(self) -> FeatureMap:
        """The terms, with the constant and with whatever they learned from the data."""
        return from_bound(self._fitted.bound)

    @property
    def method(self) -> Method:
        return self._fitted.method

    @property
    def weights(self) -> Floats:
        """The weight of each of `features.names` as written, in the data's own units."""
        return self._fitted.weights.copy()

    @property
    def standard_errors(self) -> Floats:
        """Of each weight; NaN for one that was not estimated."""
        errors: Floats = np.hypot.reduce(self._fitted.uncertainty.of_weights, axis=1, initial=0.0)
        return errors

    @property
    def covariance(self) -> Floats:
        """Of the weights."""
        factor = self._fitted.uncertainty.of_weights
        return factor @ factor.T

    @property
    def report(self) -> Report:
        return self._fitted.report

    @functools.cached_property
    def formula(self) -> Formula:
        return Formula(self._fitted.forms(), self._fitted.target, self._fitted.bound.inputs)

    @functools.cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._fitted)

    def predict(self, data: Any) -> Floats:
        """One value for each row, which is NaN where an input is missing."""
        return self._predictor.scores(self._predictor.block(as_table(data)))

    def predict_interval(self, data: Any, *, level: float = 0.95, kind: str = "observation") -> Floats:
        """Columns low and high, for a new "observation" (of sample weight 1) or for the "mean"."""
        check_choice("kind", kind, "observation", "mean")
        _check_level(level)
        if not self._freedom > 0:
            raise SymfeatError("The fit has no rows to spare for estimating the noise. Use more rows or fewer terms.")
        block = self._predictor.block(as_table(data))
        centre, spread = self._predictor.scores(block), self._predictor.standard_errors(block)
        if kind == "observation":
            spread = np.hypot(spread, self.report.sigma or 0.0)
        with np.errstate(invalid="ignore"):
            return centre[:, None] + np.outer(summary.critical_value(level, self._freedom) * spread, [-1, 1])

    def evaluate(self, data: Any, target: Any = None, *, sample_weight: Any = None) -> Report:
        """The score on other rows. The target is the model's own, unless a name, expression or array is given."""
        fitted, table = self._fitted, as_table(data)
        if target is None and not set(nodes.input_names([fitted.target])) <= set(table.kinds):
            raise DataError(f"The data does not have the target, {text(fitted.target)}. Pass it: evaluate(data, y).")
        wanted = Target.of(fitted.target if target is None else target, table)
        if wanted.values is None and wanted.node is not fitted.target and fitted.named_target:
            warn(f"The model predicts {text(fitted.target)}, but is being scored against {text(wanted.node)}.")
        sample = gather(table, fitted.bound.inputs, self._predictor.used, wanted, sample_weight, "drop")
        low, high = numeric_range(sample, wanted)
        sums, census = residuals(sample, self._predictor.total, wanted.node, low / 2 + high / 2), sample.census
        if not math.isfinite(sums.squares):
            self.predict(table)  # which names the term and the row
        return Report(
            rows=census.rows,
            dropped=census.dropped,
            nll=gaussian_nll(sums.squares, census.rows, fitted.variance, census.log_weight),
            r2=explained(sums.squares, sums.total),
            rmse=math.sqrt(sums.squares / census.weight),
            error_rate=sums.error_rate,
        )

    def summary(self, *, level: float = 0.95) -> str:
        """Each weight with its standard error, t, p and interval, and the figures of the fit."""
        _check_level(level)
        table = summary.weight_table(self.features.names, self.weights, self.standard_errors, self._freedom, level)
        heading = f"{self.method!r} on {summary.row_count(self.report)}"
        parts = [heading, table, summary.figures(self.report), summary.paragraphs(self._fitted.notes)]
        return Printout("\n\n".join(filter(None, parts)))

    @property
    def _freedom(self) -> float:
        return self.report.rows - (self.report.parameters or 0)

    def __repr__(self) -> str:
        formula = str(self.formula)
        return f"<Model {formula[:400]}{' ...' * (len(formula) > 400)}, on {summary.row_count(self.report)}>"

    def _repr_latex_(self) -> str | None:
        return self.formula._repr_latex_()

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._fitted,)


def _check_level(level: float) -> None:
    check_amount("level", level, positive=True)
    if level >= 1:
        raise SymfeatError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
