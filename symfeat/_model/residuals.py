"""Each row's residual, and how much the fit depends on the row."""

import functools
import math
import operator
from collections.abc import Callable

import numpy as np

from symfeat._data.table import Floats, Table
from symfeat._errors import Option, SymfeatError, listing
from symfeat._families.family import Family
from symfeat._language import nodes
from symfeat._language.nodes import Node
from symfeat._model.fitted import Fitted
from symfeat._model.intervals import found_in
from symfeat._model.predictor import Predictor
from symfeat._model.tables import Results
from symfeat._rows.sample import WEIGHT, Batch, Sample

FULL_LEVERAGE = 1 - 1e-10  # above this it is 1, but for rounding


def own_weighting(fitted: Fitted, table: Table) -> dict[str, Node | None]:
    """The option that the fit had, as the table spells its columns."""
    # An older file does not say whether there were weights, but its RMSE is a weighted mean and its variance is not.
    is_even = not fitted.report.rmse or math.isclose(fitted.variance, fitted.report.rmse**2)
    if not fitted.knows_sigma and fitted.sample_weight is None and is_even:
        return {}
    option, own = ("sigma", fitted.sigma) if fitted.knows_sigma else ("sample_weight", fitted.sample_weight)
    if (found := found_in(table, own)) is None:
        names = [name for name in nodes.input_names([own] if own else []) if name != WEIGHT]
        cause = f" needs {listing(names)}, which this data lacks" if names else " was an array, or was not saved"
        raise SymfeatError("The fit's ", Option(option), f"{cause}. Give it again for these rows.")
    return {option: found}


def residual_table(fitted: Fitted, sample: Sample) -> Results:
    """A row that the sample leaves out is all NaN."""
    family = fitted.family
    if len(family.classes) > 2 or (family.classes and not family.has_probabilities):
        remedy = "Fit one class against the rest" if family.has_probabilities else "Use Logistic() for those"
        raise SymfeatError(f"This classifier has no one probability for each row, and so no residuals. {remedy}.")
    leverages_on = fitted.leverages
    width = len(fitted.uncertainty.basis) if leverages_on else 0
    work = functools.partial(_rows, Predictor(fitted.plan, fitted.body), family, sample.target.node, leverages_on)
    values = np.full((4, sample.table.rows), np.nan)
    for places, part in sample.reduce(work, operator.add, 2 * width):
        values[:, places - sample.table.start] = part
    means, residuals, leverage, pearson = values
    with np.errstate(all="ignore"):
        rest = np.where(leverage > FULL_LEVERAGE, np.nan, 1 - leverage)
        studentized = pearson / (fitted.error_scale * np.sqrt(rest)) if fitted.error_scale else rest * np.nan
        cooks = studentized**2 * leverage / (rest * (fitted.report.parameters or 0))
        if not family.has_likelihood:
            cooks *= np.nan  # the formula is for a loss that is nearly quadratic
        elif family.has_dispersion and not fitted.knows_sigma:
            df = fitted.report.rows - (fitted.report.parameters or 0)
            studentized *= np.sqrt((df - 1) / np.maximum(df - studentized**2, 0)) if df > 1 else np.nan
    return Results(
        {"fitted": means, "residual": residuals, "leverage": leverage, "studentized": studentized, "cooks": cooks}
    )


def _rows(
    scorer: Predictor, family: Family, target: Node, leverages_on: Callable[[Batch], Floats] | None, batch: Batch
) -> list[tuple[np.ndarray, Floats]]:
    """The places of the rows; and their means, residuals, leverages and Pearson residuals."""
    scores = scorer.on_batch(batch)
    observed = nodes.apply(">", family.response(target), nodes.ZERO) if family.classes else target
    means = family.means(scores[:, 0])
    # A loss that is not convex can curve downwards on a row, which then has no leverage.
    expressions = f"max({family.curvature}, 0)", family.plain_residual or family.pearson_residual
    curvatures, pearson = family.on_rows(expressions, scores, batch, target)
    leverages = batch.weights * curvatures * (leverages_on(batch) if leverages_on else np.nan)
    scaled = pearson if family.plain_residual else pearson * np.sqrt(batch.weights)
    return [(batch.numbers, np.array([means, batch.values(observed) - means, leverages, scaled]))]
