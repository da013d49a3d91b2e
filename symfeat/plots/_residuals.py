"""`residuals`: what the model leaves unexplained."""

from collections.abc import Callable
from typing import Any

import numpy as np

from symfeat._data.table import Floats
from symfeat._errors import SymfeatError, counted, method_option, warn
from symfeat._families.method import Method
from symfeat._families.robust import RobustMethod
from symfeat._fit.each import Fits
from symfeat._model.model import Model
from symfeat.plots._canvas import Axes, Entry, colour, explain, name_axes, panels, points
from symfeat.plots._groups import Groups

_MOST_BINS = 15
_FEWEST_ROWS_IN_A_BIN = 20


def residuals(
    model: Model | Fits,
    data: Any,
    target: Any = None,
    *,
    along: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Observed minus fitted, against the fitted value or the input `along`, with local means to show any trend.

    For a logistic model of two classes, the fitted value is the probability of the second. For `Huber` and
    `Quantile`, local medians or quantiles take the place of the means.
    """
    groups = Groups.of(model, data, target, sigma=False)
    rows, fitted = groups.rows, fitted_values(groups)
    left, finite = rows.observed() - fitted, ~np.isnan(fitted)
    x = fitted if along is None else rows.axis(along)
    x, left = x[finite & ~np.isnan(x)], left[finite & ~np.isnan(x)]

    (ax,) = panels(ax, 1)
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
    name_axes(ax, f"fitted {rows.mean_name}" if along is None else along, "residual (observed − fitted)")
    if along is not None:
        rows.mark(ax.xaxis, along)
    explain(ax, entries, rows.notes)
    return ax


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
