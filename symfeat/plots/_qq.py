"""`qq`: the distribution of the residuals, beside a normal one."""

import dataclasses
from typing import Any

import numpy as np

from symfeat._checks import check_level
from symfeat._data.adapters import as_table
from symfeat._data.table import Floats
from symfeat._errors import DataError, SymfeatError, collected_warnings, counted
from symfeat._families.method import MaximumLikelihood
from symfeat._families.robust import RobustMethod
from symfeat._model.intervals import check_has_noise
from symfeat._model.model import Model, fitted_of, sample_for
from symfeat._model.residuals import own_weighting, residual_table
from symfeat._rows.sample import Sample
from symfeat.plots._canvas import Axes, Entry, colour, explain, name_axes, panels, points
from symfeat.plots._rows import PlottedRows, check_model


def qq(
    model: Model,
    data: Any,
    target: Any = None,
    *,
    level: float = 0.95,
    sample_weight: Any = None,
    sigma: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The sorted residuals against normal quantiles, with a line through the quartiles and a pointwise band.

    The weights and sigma are the model's own, unless they are given.
    """
    from scipy.special import betaincinv, ndtri

    check_model(model)
    check_level(level)
    fitted, table = fitted_of(model), as_table(data)
    if fitted.family.classes:
        raise SymfeatError("A classifier's residuals are never normal, so it has no QQ plot. Plot its curve instead.")
    check_has_noise(fitted, sigma=sigma)
    given = {"sample_weight": sample_weight, "sigma": sigma}
    options: Any = own_weighting(fitted, table) if sample_weight is None and sigma is None else given
    sample = sample_for(model, table, target, **options)
    rows = PlottedRows.of(model, sample)
    with collected_warnings():  # they would number the rows of the random sample
        name, values = _residuals(rows, dataclasses.replace(sample, table=rows.table))
    if (count := len(values := np.sort(values[np.isfinite(values)]))) < 3:
        raise DataError(f"A QQ plot needs 3 finite residuals or more, and there are {count}. Use more rows.")

    ranks = np.arange(1, count + 1)
    x = ndtri((ranks - 0.375) / (count + 0.25))  # Blom's positions
    lower, upper = np.quantile(values, [0.25, 0.75])
    centre, slope = (lower + upper) / 2, (upper - lower) / (2 * ndtri(0.75))
    low = ndtri(betaincinv(ranks, count + 1 - ranks, (1 - level) / 2))  # a uniform's order statistics are beta

    (ax,) = panels(ax, 1)
    dots = points(ax, x, values, among=count)
    (line,) = ax.plot(x, centre + slope * x, color=colour(0), lw=1.5)
    band = ax.fill_between(x, centre + slope * low, centre - slope * low[::-1], color=colour(0), alpha=0.2, lw=0)
    name_axes(ax, "normal quantile", name)
    entries: list[Entry] = [(dots, "data"), (line, "normal"), (band, f"{100 * level:g}% band")]
    lost = [f"Not shown: {counted(len(rows) - count, 'row')} with no finite {name}."] * (count < len(rows))
    explain(ax, entries, [*rows.notes, *lost])
    return ax


def _residuals(rows: PlottedRows, sample: Sample) -> tuple[str, Floats]:
    """The name and values of the residuals that are nearest to normal if the model is right."""
    fitted, batch = rows.fitted, rows.batch
    family, scores = fitted.family, rows.scores(rows.table)
    root_weights = batch.values(sample.root_weight)
    with np.errstate(all="ignore"):
        if isinstance(fitted.method, MaximumLikelihood):  # whose Pearson residuals are skewed
            loss = np.maximum(family.row_loss(scores, batch, rows.target).value, 0)
            signs = np.sign(rows.observed() - family.means(scores[:, 0]))
            return "deviance residual", signs * np.sqrt(2 * loss) * root_weights
        if not isinstance(fitted.method, RobustMethod):  # whose studentized ones are clipped
            studentized = np.asarray(residual_table(fitted, sample).to_dict()["studentized"], np.float64)
            if np.isfinite(studentized).any():  # a kernel has no leverages
                return "studentized residual", studentized
        plain = batch.values(family.response(rows.target)) - scores[:, 0]
        return "residual" if sample.weight is None else "weighted residual", plain * root_weights
