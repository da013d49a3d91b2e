"""Intervals for the mean and for a new row, and the noise of such a row."""

import numbers
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from symfeat._data.table import Block, Floats, Table, missing_rows
from symfeat._engine.choice import choose_engine
from symfeat._errors import Option, SymfeatError, listing
from symfeat._families.family import Family
from symfeat._language import nodes
from symfeat._language.margins import Levels
from symfeat._language.nodes import Node
from symfeat._language.smooths import variance_name
from symfeat._model.fitted import Fitted, Uncertainty
from symfeat._model.predictor import Predictor
from symfeat._rows.dataset import Dataset
from symfeat._rows.levels import unknown_rows
from symfeat._rows.names import columns_for
from symfeat._rows.sample import Batch, Sample, Weighting


@dataclass(frozen=True)
class Intervals:
    """The ends of intervals for some rows. It holds no more of the model than it needs, as it may go to a cluster."""

    scorer: Predictor
    family: Family
    uncertainty: Uncertainty
    level: float
    df: float
    noise: float | None  # of a new row of weight 1; None for an interval for the mean
    weighting: Weighting | None
    intercepts: tuple[tuple[Levels, float], ...]  # the random ones, each with its variance

    @classmethod
    def of(
        cls,
        fitted: Fitted,
        scorer: Predictor,
        level: float,
        kind: str,
        weighting: Weighting | None,
        absent: Collection[str] = (),
    ) -> "Intervals":
        """`absent` names the random intercepts whose column the rows lack."""
        uncertainty = fitted.uncertainty
        # A new row's interval takes in the bias, as that is part of the residuals.
        if kind == "mean" or fitted.family.has_probabilities:
            fitted.check_unbiased("interval for its curve")
        if not fitted.residual_df > 0:
            raise SymfeatError("The fit has no rows to spare for estimating the noise. Use more rows or fewer terms.")
        is_absolute = fitted.knows_sigma or (weighting is not None and weighting.is_sigma)
        noise = None if kind == "mean" else 1.0 if is_absolute else fitted.noise
        # The population's mean has no intercept of its own, whereas a new row has that of some new level.
        intercepts = tuple(own for own in _intercepts(fitted) if kind != "mean" or own[0].x.value not in absent)
        return cls(scorer, fitted.family, uncertainty, level, fitted.residual_df, noise, weighting, intercepts)

    def __call__(self, block: Block, unknown: str = "error") -> Floats:
        scores, errors = self.scorer.on_block(block, unknown), self.scorer.standard_errors(block, self.uncertainty)
        # An unseen level is predicted as 0, but its own intercept may be anywhere among those of the others.
        for margin, variance in self.intercepts:
            for rows in unknown_rows({margin.x: margin.levels}, block).values():
                errors[rows] = np.hypot(errors[rows], np.sqrt(variance))
        if self.noise is None:
            return self.family.confidence_interval(scores, errors, self.level, self.df)
        with np.errstate(divide="ignore", invalid="ignore"):
            noise = self.noise if self.weighting is None else self.noise / np.sqrt(_weights(self.weighting, block))
        return self.family.prediction_interval(scores, errors, self.level, self.df, noise)


def _intercepts(fitted: Fitted) -> tuple[tuple[Levels, float], ...]:
    variances = fitted.smoothing.variances if fitted.smoothing else {}
    margins = (block.smooth.margins[0] for block in fitted.plan.blocks if block.smooth and block.smooth.is_random)
    return tuple((each, variances[variance_name(each)]) for each in margins if isinstance(each, Levels))


def _weights(weighting: Weighting, block: Block) -> Floats:
    """The rows' weights, with NaN where a row lacks a value for its own."""
    known, weights = np.ones(block.rows, bool), np.full(block.rows, np.nan)
    for name in nodes.input_names([weighting.given]):
        known &= ~missing_rows(block.columns[name])
    if known.any():
        batch = Batch(block, range(block.start, block.start + block.rows), None, choose_engine(block.rows, 1))
        weights[known] = weighting.on(batch.take(np.flatnonzero(known)))
    return weights


def found_in(table: Table, node: Node | None, units: Mapping[str, str] | None = None) -> Node | None:
    """An expression of the model's own, as the table spells its columns, if it has them all."""
    if node is None:
        return None
    spelt = columns_for(table, names := nodes.input_names([node]), units or {})
    if len(spelt) < len(names):
        return None
    return nodes.substituted(node, {nodes.column(old): nodes.column(new) for old, new in spelt.items()})


def check_has_noise(fitted: Fitted, **options: Any) -> None:
    for name, value in options.items():
        if value is not None and name not in fitted.method.family.noise_options:
            raise SymfeatError(Option(name), f" applies only to least squares. Leave it out for {fitted.method!r}.")


def new_rows(
    fitted: Fitted, table: Table, sample_weight: Any, sigma: Any, absent: Collection[str] = ()
) -> Sample | None:
    """The rows with their weights or sigma, which is by default the model's own. None if they all have the weight 1."""
    check_has_noise(fitted, sample_weight=sample_weight, sigma=sigma)
    if sample_weight is None and sigma is None:
        if not fitted.knows_sigma:
            return None
        if (sigma := found_in(table, fitted.sigma, fitted.plan.inputs.units)) is None:
            names = listing(nodes.input_names([fitted.sigma] if fitted.sigma else []))
            cause = f"a sigma that needs {names}, which this data lacks" if fitted.sigma else "an array of sigma"
            raise SymfeatError(
                f"The model was fitted with {cause}. Give the standard deviation of the new rows with ",
                Option("sigma"),
                ".",
            )
    present = tuple(name for name in fitted.plan.used if name not in absent)
    return without_target(table, sample_weight, sigma).sample(fitted.plan.inputs, present, ())


def without_target(table: Table, sample_weight: Any, sigma: Any = None) -> Dataset:
    """Rows with only their weights or sigma. Any column stands in for the target."""
    if isinstance(sample_weight, numbers.Real):
        sample_weight = nodes.number(float(sample_weight))
    return Dataset(table, nodes.column(next(iter(table.names), "")), sample_weight, sigma=sigma)


def columns_of(fitted: Fitted, weighting: Weighting | None) -> tuple[str, ...]:
    """The columns that an interval reads."""
    return tuple(dict.fromkeys([*fitted.plan.used, *nodes.input_names([weighting.given] if weighting else [])]))
