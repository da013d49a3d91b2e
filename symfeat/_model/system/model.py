"""The `Model` of a system. What only a single curve has, such as weights or an inverse, is refused with the reason."""

import functools
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from symfeat._caching import cached_property
from symfeat._checks import check_choice, check_level
from symfeat._data.adapters import as_table
from symfeat._data.table import Floats, Table
from symfeat._errors import DataError, Option, SymfeatError, listing
from symfeat._families.method import Method
from symfeat._formula.formula import Formula
from symfeat._language.nodes import column
from symfeat._language.printing import name_of, text
from symfeat._model import summary
from symfeat._model.estimates import Estimates
from symfeat._model.fitted import Fitted
from symfeat._model.intervals import found_in, without_target
from symfeat._model.model import Model, is_bare
from symfeat._model.predictor import warn_if_far
from symfeat._model.report import Report, build_report
from symfeat._model.saving import write_content
from symfeat._model.system import saved
from symfeat._model.system.fitted import FittedSystem, Noise
from symfeat._model.system.formula import SystemFormula
from symfeat._model.system.points import in_data
from symfeat._model.system.reports import joint_report, system_summary, totals_of
from symfeat._model.tables import Printout, Results, Row
from symfeat._model.units import units_of_system
from symfeat._plan.plan import Plan
from symfeat._rows.dataset import Dataset
from symfeat._rows.domain import range_of
from symfeat._rows.inputs import Inputs
from symfeat._rows.sample import Sample


class _OnlyForCurves(SymfeatError, AttributeError):
    """It is an AttributeError too, so that `hasattr` and `inspect.getmembers` pass over what a system lacks."""


class SystemModel(Model):
    """A fitted system: several targets, an implicit law or differential equations. Make one with `fit`.

    It refuses what needs a formula for one target, such as `weights`, `anova` and `invert`.

    Examples
    --------
    >>> model = sf.fit("x' = -k*x", {"t": [0, 1, 2, 3], "x": [8.1, 3.9, 2.1, 1.0]})
    >>> round(model.constants["k"], 2)
    0.7
    """

    def __init__(self, fit: FittedSystem) -> None:
        self._fit = fit

    @property
    def _fitted(self) -> Fitted:  # type: ignore[override]
        system = self._fit.system
        kind = "differential equations" if system.states else "an implicit law" if system.laws else "several targets"
        raise _OnlyForCurves(
            f"This needs a formula for one target, and the model has {kind}. It has constants, table, estimate, "
            "formula, predict, predict_interval, residuals, evaluate, summary and save."
        )

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(text(target.left) for target in self._fit.system.targets)

    @property
    def target(self) -> str:
        return ", ".join(self.targets)

    @property
    def method(self) -> Method:
        return self._fit.method

    @property
    def report(self) -> Report:
        return self._fit.report

    @property
    def classes(self) -> None:
        return None

    @property
    def constants(self) -> dict[str, float]:
        return dict(zip(self._fit.constants.names, self._fit.constants.values.tolist(), strict=True))

    @property
    def covariance(self) -> Floats:
        """This is the covariance matrix of `constants`."""
        own = self._fit.constants
        factor = np.where(np.array(own.undetermined)[:, None], np.nan, own.factor)
        return factor @ factor.T

    @property
    def variances(self) -> dict[str, float]:
        """Under least squares, these are the variances of the noise of each target whose sigma was not given."""
        pairs = zip(self.targets, self._fit.noises, strict=True)
        return {name: own.variance for name, own in pairs if own.family.has_dispersion and own.report.chi2 is None}

    @cached_property
    def _estimates(self) -> Estimates:
        fit, units = self._fit, units_of_system(self._fit.system, self._fit.inputs.units)
        return Estimates.of_constants(fit.constants, fit.residual_df, fit.is_exact, units)

    def estimate(self, expression: str, *, level: float = 0.95) -> Row:
        check_level(level)
        return self._estimates.estimate(expression, level)

    @cached_property
    def formula(self) -> Formula:
        """This is the system as mathematics, with a line for each equation and starting value."""
        return SystemFormula(self._fit)

    def _table_of(self, data: Any) -> Table:
        return self._fit.inputs.view(as_table([data] if is_bare(data) else data))

    def _means(self, table: Table, unknown: str, with_slopes: bool = False) -> Floats:
        """A run is integrated whole, so the rows are all read at once."""
        check_choice("unknown", unknown, "error", "nan")
        fit = self._fit
        names = [*fit.inputs.names, *[name for name in [fit.series] if name and name in table.kinds]]
        block = table.block(list(dict.fromkeys(names)))
        means = fit.means(block, unknown, with_slopes)
        # A differential equation is fitted in order to run on, and from other starts.
        for name in () if fit.system.states else filter(fit.domain.ranges.__contains__, plan_behind(self).extrapolated):
            warn_if_far(fit.domain, name, fit.domain.limits(name, 1), *range_of(column(name), block))
        return means

    def _shaped(self, values: Floats, data: Any) -> Any:
        values = values[:, 0] if len(self._fit.noises) == 1 else values
        return values[0] if is_bare(data) else values

    def predict(self, data: Any, *, unknown: str = "error") -> Any:
        return self._shaped(self._means(self._table_of(data), unknown)[:, :, 0], data)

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
        check_choice("kind", kind, "observation", "mean")
        check_level(level)
        fit, table = self._fit, self._table_of(data)
        if not (df := fit.residual_df) > 0:
            raise SymfeatError("The fit has no values to spare for estimating the noise. Use more rows.")
        means = self._means(table, unknown, with_slopes=True)
        errors = np.linalg.norm(means[:, :, 1:] @ fit.constants.factor, axis=2)
        ends, sigmas = [], sigma_by_target(fit.inputs.respelt(sigma), self.targets)
        for place, (noise, given) in enumerate(zip(fit.noises, sigmas, strict=True)):
            figures = means[:, place, :1], errors[:, place], level, df
            if kind == "mean":
                ends.append(noise.family.confidence_interval(*figures))
            else:
                ends.append(noise.family.prediction_interval(*figures, _scatter(noise, table, sample_weight, given)))
        return self._shaped(np.stack(ends, axis=1), data)

    @np.errstate(all="ignore")
    def residuals(self, data: Any, target: Any = None, *, sample_weight: Any = None, sigma: Any = None) -> Results:
        table = self._table_of(data)
        means = self._means(table, "error")[:, :, 0].T
        residuals, pearson = np.full((2, *means.shape), np.nan)
        if sample_weight is None and sigma is None:
            sample_weight = found_in(table, self._fit.noises[0].sample_weight)
        for place, sample in self._samples(table, means, target, sample_weight, sigma).items():
            noise, node = self._fit.noises[place], sample.target.node
            for batch in sample.reduce(lambda batch: [batch], list.__add__):
                own = means[place, batch.numbers]
                residuals[place, batch.numbers] = batch.values(node) - own
                (scaled,) = noise.family.on_rows([noise.family.pearson_residual], own[:, None], batch, node)
                variance = 1.0 if sample.sigma else noise.variance
                pearson[place, batch.numbers] = scaled * np.sqrt(batch.weights / variance)
        names = [name for name in self.targets for _ in range(table.rows)]
        columns = {"fitted": means.ravel(), "residual": residuals.ravel(), "pearson": pearson.ravel()}
        return Results({"target": names, **columns})

    def evaluate(
        self, data: Any, target: Any = None, *, sample_weight: Any = None, sigma: Any = None, unknown: str = "error"
    ) -> Report:
        table = self._table_of(data)
        means, reports, used = self._means(table, unknown)[:, :, 0].T, [], set[int]()
        if sample_weight is None and (first := self._fit.noises[0]).family.weights_are_trials:
            sample_weight = found_in(table, first.sample_weight)
        for place, sample in self._samples(table, means, target, sample_weight, sigma).items():
            noise = self._fit.noises[place]
            # As for one curve, the likelihood takes the mean squared residual of the fit for the variance.
            variance = noise.variance * (1 - (noise.report.parameters or 0) / noise.report.rows)
            totals = totals_of(noise.family, sample, means[place])
            reports.append(build_report(sample.census, totals, variance if noise.report.chi2 is None else 1.0))
            used.update(*sample.reduce(lambda batch: [batch.numbers.tolist()], list.__add__))
        return joint_report(reports, len(used), table.rows - len(used))

    def _samples(self, table: Table, means: Floats, target: Any, sample_weight: Any, sigma: Any) -> dict[int, Sample]:
        """The rows of each target that the data has, by its place."""
        fit, samples = self._fit, {}
        names = [{text(own.left), name_of(own.left)} for own in fit.system.targets]
        if target is not None and not any(isinstance(target, str) and target in each for each in names):
            raise SymfeatError(Option("target"), f" must be one of the model's own: {listing(self.targets)}.")
        for place, (noise, given) in enumerate(
            zip(fit.noises, sigma_by_target(fit.inputs.respelt(sigma), self.targets), strict=True)
        ):
            left = found_in(table, fit.system.targets[place].left, fit.inputs.units)
            if left is None or not (target is None or target in names[place]):
                continue
            if given is None and sample_weight is None and not fit.input_sigmas:
                given = found_in(table, noise.sigma)
            has_mean = functools.partial(np.take, ~np.isnan(means[place]))
            sample = Dataset(table, left, sample_weight, sigma=given).sample(Inputs(()), (), (), has_mean)
            if not sample.is_empty:
                noise.family.check(sample)
                samples[place] = sample
        if not samples:
            raise DataError(f"No row has both a prediction and a value of {target or self.target}. Check the data.")
        return samples

    def summary(self, *, level: float = 0.95) -> str:
        check_level(level)
        return Printout(system_summary(self._fit, self._estimates.table(level), level))

    def save(self, path: str | os.PathLike[str]) -> None:
        write_content(path, saved.encode(self._fit, str(self.formula)))

    def __repr__(self) -> str:
        shown = str(self.formula).replace("\n", "; ")
        return f"<Model {shown[:400]}{' ...' * (len(shown) > 400)}, on {summary.row_count(self.report)}>"

    def _repr_latex_(self) -> str | None:
        return self.formula._repr_latex_()

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle names only the public class, so that it opens whatever becomes of this one."""
        return object.__new__, (Model,), saved.encode(self._fit)


def fit_of(model: SystemModel) -> FittedSystem:
    return model._fit


def plan_behind(model: Model) -> Plan:
    """What a model reads from the data. For a system, the terms are the parts that the data alone gives."""
    if not isinstance(model, SystemModel):
        return model._fitted.plan
    system = model._fit.system
    tests = (test for constant in system.constants for _, test in constant.levels)
    return Plan.of(tuple(dict.fromkeys([*in_data(system)[1], *tests])), model._fit.inputs)


def sigma_by_target(sigma: Any, names: tuple[str, ...]) -> list[Any]:
    """The sigma of each target, from one for all or a dict by name."""
    if not isinstance(sigma, Mapping):
        return [sigma] * len(names)
    spellings = [(name, name.strip("`")) for name in names]
    if strangers := [name for name in sigma if not any(name in each for each in spellings)]:
        raise SymfeatError(Option("sigma"), f" names {strangers[0]!r}, but the targets are {listing(names)}.")
    return [sigma.get(name, sigma.get(bare)) for name, bare in spellings]


def _scatter(noise: Noise, table: Table, sample_weight: Any, sigma: Any) -> Floats | float:
    """The standard deviation of each new row."""
    if sample_weight is None and sigma is None:
        if noise.report.chi2 is None:
            return math.sqrt(noise.variance)
        if (sigma := found_in(table, noise.sigma, {})) is None:
            cause = "The model was fitted with a sigma that this data lacks. Give that of the new rows with "
            raise SymfeatError(cause, Option("sigma"), ".")
    if not noise.family.noise_options:
        raise SymfeatError(Option("sample_weight" if sigma is None else "sigma"), " applies only to least squares.")
    weights = without_target(table, sample_weight, sigma).sample(Inputs(()), (), ()).by_row(lambda rows: rows.weights)
    return np.asarray(np.sqrt((noise.variance if sigma is None else 1.0) / weights))
