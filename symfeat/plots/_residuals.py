"""`residuals`: what the model leaves unexplained."""

from typing import Any

import numpy as np

from symfeat._design.classes import log_probabilities
from symfeat._errors import SymfeatError
from symfeat._language.printing import name_of
from symfeat._model.model import Model
from symfeat._solvers.methods import Logistic
from symfeat.plots._canvas import Axes, Entry, colour, explain, name_axes, panels, points
from symfeat.plots._rows import Rows, check_model

_MOST_BINS = 15
_FEWEST_ROWS_IN_A_BIN = 20


def residuals(model: Model, data: Any, target: Any = None, *, along: str | None = None, ax: Axes | None = None) -> Axes:
    """Observed minus fitted, against the fitted value or the input `along`, with local means to show any trend.

    For a logistic model of two classes, the fitted value is the probability of the second.
    """
    check_model(model)
    classes = model._fitted.classes
    if classes and (len(classes) > 2 or not isinstance(model.method, Logistic)):
        raise SymfeatError(
            "This model predicts classes, not one number, so it has no residuals. Plot its boundary or its curve, "
            "or fit Logistic() to two classes."
        )
    rows = Rows.of(model, data, target)
    if classes:
        fitted, name = np.exp(log_probabilities(rows.scores()))[:, 1], model.formula._lines[0].left_text()
        left = rows.class_indices(classes).astype(np.float64) - fitted
    else:
        fitted, name = rows.scores()[:, 0], name_of(model._fitted.target)
        left = rows.batch.values(rows.target) - fitted
    finite = np.isfinite(left)
    x, left = (fitted if along is None else rows.axis(along))[finite], left[finite]

    (ax,) = panels(ax, 1)
    ax.axhline(0, color="black", lw=0.8)
    entries: list[Entry] = [(points(ax, x, left, among=len(x)), "data")]
    if (count := min(_MOST_BINS, len(x) // _FEWEST_ROWS_IN_A_BIN)) >= 3:
        # Bins are cut by value, so that the order of tied rows cannot make a trend.
        edges = np.quantile(x, np.arange(1, count) / count)
        bins = np.unique(np.searchsorted(edges, x), return_inverse=True)[1]
        means = [np.bincount(bins, values) / np.bincount(bins) for values in (x, left)]
        entries.append((ax.plot(*means, color=colour(1), marker="o", ms=4, lw=1.5, zorder=3)[0], "local mean"))
    name_axes(ax, f"fitted {name}" if along is None else along, "residual (observed − fitted)")
    explain(ax, entries, rows.notes)
    return ax
