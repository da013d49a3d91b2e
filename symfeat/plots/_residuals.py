"""`residuals` and `qq`: what the model leaves unexplained."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from symfeat._checks import check_level
from symfeat._data.adapters import as_table
from symfeat._data.table import Floats
from symfeat._errors import DataError, SymfeatError, collected_warnings, counted, method_option, warn
from symfeat._families.method import MaximumLikelihood, Method
from symfeat._families.robust import RobustMethod
from symfeat._fit.each import Fits
from symfeat._model.intervals import check_has_noise
from symfeat._model.model import Model, fitted_of, sample_for
from symfeat._model.residuals import own_weighting, residual_table
from symfeat._rows.sample import Sample
from symfeat.plots._canvas import Axes, Entry, colour, explain, grid_of_panels, name_axes, panels, points, unquoted
from symfeat.plots._groups import Groups
from symfeat.plots._rows import PlottedRows, check_model

_MOST_BINS = 15
_FEWEST_ROWS_IN_A_BIN = 20


def residuals(
    model: Model | Fits,
    data: Any,
    target: Any = None,
    *,
    along: str | None = None,
    ax: Any = None,
) -> Any:
    """Draw observed minus fitted, with local means to show any trend.

    For a logistic model of two classes, the fitted value is the probability of the second. For `Huber` and
    `Quantile`, local medians or quantiles take the place of the means.

    Parameters
    ----------
    model, data, target, ax
        As in `curve`.
    along : str, optional
        The input for the horizontal axis. By default that shows the fitted value.

    Returns
    -------
    Axes
        Several targets give a list, with one for each.

    Examples
    --------
    >>> from symfeat import plots
    >>> data = {"x": [1, 2, 3, 4, 5], "y": [3.1, 4.9, 7.2, 8.8, 11.1]}
    >>> ax = plots.residuals(sf.fit("y ~ x", data), data, along="x")
    """
    targets = Groups.of(model, data, target, sigma=False)
    rows, fitted = targets[0].rows, list(map(fitted_values, targets))
    along = rows.plan.inputs.spelling(along)
    x = None if along is None else rows.axis(along)
    axes = panels(ax, 1) if len(targets) == 1 else grid_of_panels(ax, len(targets))
    for each, groups, means in zip(axes, targets, fitted, strict=True):
        entries = _panel(each, groups.rows, means if x is None else x, means, along)
        if len(axes) == 1 or len(entries) > 1:
            explain(each, entries, rows.notes)
    return axes if len(axes) > 1 else axes[0]


def _panel(ax: Axes, rows: PlottedRows, x: Floats, fitted: Floats, along: str | None) -> list[Entry]:
    left = rows.observed() - fitted
    is_drawn = ~(np.isnan(x) | np.isnan(left))
    x, left = x[is_drawn], left[is_drawn]
    ax.axhline(0, color="black", lw=0.8)
    entries: list[Entry] = [(points(ax, x, left, among=len(x)), "data")]
    if (count := min(_MOST_BINS, len(x) // _FEWEST_ROWS_IN_A_BIN)) >= 3:
        # Bins are cut by value, so that the order of tied rows cannot make a trend.
        edges = np.quantile(x, np.arange(1, count) / count)
        bins = np.unique(np.searchsorted(edges, x), return_inverse=True)[1]
        name, centre = _centre(rows.model.method)
        centres = [(x[own].mean(), centre(left[own])) for own in (bins == i for i in range(bins.max() + 1))]
        (line,) = ax.plot(*np.transpose(centres), color=colour(1), marker="o", ms=4, lw=1.5, zorder=3)
        entries.append((line, f"local {name}"))
    up = f"residual of {unquoted(rows.target)}" if len(rows.model.targets) > 1 else "residual (observed − fitted)"
    up += f", in {rows.target_unit}" * bool(rows.target_unit)
    name_axes(ax, f"fitted {rows.mean_name}" if along is None else rows.label(along), up)
    if along is not None:
        rows.mark(ax.xaxis, along)
    return entries


def _centre(method: Method) -> tuple[str, Callable[[Floats], Any]]:
    """What the method puts at 0 among the residuals."""
    if not isinstance(method, RobustMethod):
        return "mean", np.mean
    share = getattr(method, "quantile", 0.5)
    return "median" if share == 0.5 else f"{share:g} quantile", lambda values: np.quantile(values, share)


def fitted_values(groups: Groups) -> Floats:
    """The fitted value of each row, or NaN where it is not finite."""
    rows = groups.rows
    if rows.classes and (len(rows.classes) > 2 or not rows.model.method.family.has_probabilities):
        raise SymfeatError(
            "This model predicts classes, not one number, so it has no residuals. Plot its boundary or its curve, "
            "or fit two classes with ",
            method_option("Logistic"),
            ".",
        )
    if not (finite := np.isfinite(fitted := groups.means())).all():
        warn(
            f"The prediction is not finite on {counted(int((~finite).sum()), 'row')}, which the plot leaves out. "
            f"The first is row {rows.batch.numbers[finite.argmin()]} (counting from 0)."
        )
    return np.where(finite, fitted, np.nan)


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
    """Draw the sorted residuals against normal quantiles, with a line through the quartiles and a pointwise band.

    Parameters
    ----------
    model : Model
        A regression. Least squares shows studentized residuals, and a generalised linear model those of the deviance.
    data, target, ax
        As in `curve`.
    level : float, default 0.95
        The chance that each residual stays in the band, if the line is right.
    sample_weight, sigma
        As in `fit`. By default they are the model's own.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from symfeat import plots
    >>> data = {"x": [1, 2, 3, 4, 5], "y": [3.1, 4.9, 7.2, 8.8, 11.1]}
    >>> ax = plots.qq(sf.fit("y ~ x", data), data)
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
        name, values = _nearest_to_normal(rows, dataclasses.replace(sample, table=rows.table))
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


def _nearest_to_normal(rows: PlottedRows, sample: Sample) -> tuple[str, Floats]:
    """The name and values of the residuals that are nearest to normal if the model is right."""
    fitted, batch = rows.fitted, rows.batch
    family, scores = fitted.family, rows.scores(rows.table)
    root_weights = batch.values(sample.root_weight)
    with np.errstate(all="ignore"):
        if isinstance(fitted.method, MaximumLikelihood):  # Its Pearson residuals are skewed.
            loss = np.maximum(family.row_loss(scores, batch, rows.target).value, 0)
            signs = np.sign(rows.observed() - family.means(scores[:, 0]))
            return "deviance residual", signs * np.sqrt(2 * loss) * root_weights
        if not isinstance(fitted.method, RobustMethod):  # Its studentized residuals are clipped.
            studentized = np.asarray(residual_table(fitted, sample).to_dict()["studentized"], np.float64)
            if np.isfinite(studentized).any():  # a kernel has no leverages
                return "studentized residual", studentized
        plain = batch.values(family.response(rows.target)) - scores[:, 0]
        return "residual" if sample.weight is None else "weighted residual", plain * root_weights
