"""`calibration`: whether the rows do on average what the model expects of them."""

import dataclasses
import functools
import operator
from typing import Any

import numpy as np

from symfeat._checks import check_count, check_level
from symfeat._data.adapters import as_table
from symfeat._data.table import Floats, Table
from symfeat._errors import DataError, SymfeatError, counted
from symfeat._families.family import critical_value
from symfeat._families.robust import RobustMethod
from symfeat._families.transformed import BackTransformed
from symfeat._model.intervals import found_in
from symfeat._model.model import Model, fitted_of, sample_for
from symfeat._rows.sample import Batch
from symfeat.plots import _canvas as canvas
from symfeat.plots._canvas import GREY, Axes, Entry, colour, dashes
from symfeat.plots._rows import PlottedRows, check_model, shown


def calibration(
    model: Model, data: Any, target: Any = None, *, bins: int = 10, level: float = 0.95, ax: Axes | None = None
) -> Axes:
    """Draw the mean target against the mean prediction, for rows sorted into bins by their prediction.

    Parameters
    ----------
    model : Model
        A model that predicts a mean. A classifier shows the share of its second class, or of each of more than two.
    data, target, ax
        As in `curve`. Give rows that the model has not seen.
    bins : int, default 10
        The number of bins, which hold about equally many rows.
    level : float, default 0.95
        The level of each bin's interval.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from symfeat import plots
    >>> train, test = sf.split({"x": list(range(200)), "y": [x % 10 < x / 20 for x in range(200)]})
    >>> ax = plots.calibration(sf.fit("y ~ x", train, method="logistic"), test, bins=4)
    """
    check_model(model)
    check_level(level)
    check_count("bins", bins, 2)
    fitted, table = fitted_of(model), as_table(data)
    family = fitted.family
    if family.classes and not family.has_probabilities:
        raise SymfeatError("This classifier gives no probabilities to calibrate. Plot its boundary instead.")
    if isinstance(fitted.method, RobustMethod) or isinstance(family, BackTransformed):
        raise SymfeatError("This model predicts no mean, so it has no calibration. Plot its residuals instead.")
    sample = sample_for(model, table, target, found_in(table, fitted.sample_weight))
    rows = PlottedRows.of(model, sample)
    edges = np.quantile(_expected(rows), np.arange(1, bins) / bins, axis=0, method="inverted_cdf").T
    sums = sample.reduce(functools.partial(_binned, rows, edges), operator.add)

    (ax,) = canvas.panels(ax, 1)
    entries: list[Entry] = []
    for index, own in enumerate(sums):
        x, y, low, high = _means(own[:, own[0] > 0], rows, level)
        (line,) = ax.plot(x, y, marker="o", ms=5, lw=1.2, ls=dashes(index), color=colour(index), zorder=3)
        ax.vlines(x, low, high, color=colour(index), lw=1.2)
        label = f"{canvas.unquoted(fitted.target)} = {shown(rows.classes[index])}" if len(sums) > 1 else "mean of a bin"
        entries.append((line, label))
    limits = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    (diagonal,) = ax.plot(limits, limits, color=GREY, lw=1, ls="--", zorder=1)
    ax.set(xlim=limits, ylim=limits)
    name = "probability" if len(sums) > 1 else rows.mean_name
    canvas.name_axes(ax, f"predicted {name}", "observed share" if family.has_probabilities else f"observed {name}")
    note = f"{counted(sample.census.rows, 'row')}. Bars are {100 * level:g}% intervals."
    canvas.explain(ax, [*entries, (diagonal, "perfect calibration")], [note])
    return ax


def _expected(rows: PlottedRows) -> Floats:
    """A column of means, or of probabilities for each of more than two classes."""
    table = Table.of_block(rows.batch.block)
    many = len(rows.classes) > 2
    means = rows.fitted.family.probabilities(rows.scores(table)) if many else rows.means(table)[:, None]
    if not (finite := np.isfinite(means).all(axis=1)).all():
        raise DataError(
            f"Row {rows.batch.numbers[finite.argmin()]} (counting from 0) has no finite prediction. Remove such rows."
        )
    return means


def _binned(rows: PlottedRows, edges: Floats, batch: Batch) -> Floats:
    """For each column of predictions p, and each bin: the sums of 1, w, wp, wy, w², w²(y - p) and w²(y - p)²."""
    rows, w, sums = dataclasses.replace(rows, batch=batch), batch.weights, []
    observed = rows.observed()
    for index, (p, own) in enumerate(zip(_expected(rows).T, edges, strict=True)):
        y, bins = observed == index if len(edges) > 1 else observed, np.searchsorted(own, p)
        parts = np.ones(len(w)), w, w * p, w * y, w**2, w**2 * (y - p), (w * (y - p)) ** 2
        sums.append([np.bincount(bins, part, len(own) + 1) for part in parts])
    return np.array(sums)


def _means(sums: Floats, rows: PlottedRows, level: float) -> tuple[Floats, Floats, Floats, Floats]:
    """Each bin's mean prediction and mean target, with Wilson's interval for a share, and else Student's."""
    count, weight, predicted, observed, squared_weight, residuals, squares = sums
    x, y, family = predicted / weight, observed / weight, rows.fitted.family
    if family.has_probabilities:
        trials = weight if family.weights_are_trials else weight**2 / squared_weight
        prior = critical_value(level, np.inf) ** 2 / trials
        centre, margin = (y + prior / 2) / (1 + prior), np.sqrt(prior * (y * (1 - y) + prior / 4)) / (1 + prior)
        return x, y, centre - margin, centre + margin
    with np.errstate(all="ignore"):
        scatter = np.maximum(squares - 2 * (y - x) * residuals + (y - x) ** 2 * squared_weight, 0)
        margin = np.sqrt(scatter * count / (count - 1)) / weight * [critical_value(level, n - 1) for n in count]
    return x, y, y - margin, y + margin
