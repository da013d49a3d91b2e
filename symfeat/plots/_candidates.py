"""`errors` and `front`: the candidates of a `select` or a `discover`, in sample and held out."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from symfeat._data.table import Floats
from symfeat._discovery.result import Discovery, metric_of
from symfeat._errors import SymfeatError, counted
from symfeat.plots import _canvas as canvas
from symfeat.plots._canvas import LITERAL, Axes, Entry, colour, explain, name_axes, panels

_DEGREE = re.compile(r"\b(?:poly|powers|interactions|legendre|chebyshev|polykernel)\((?:[^()]*,)?\s*(\d+)\s*\)")
_MOST_TICKS = 15
_MOST_LINES = 3
_LEAST_SHARE = 1e-16  # An exact law has no error to draw on a logarithmic axis, so it gets this share of the greatest.
_LOGARITHMIC_FROM = 20  # the ratio of the greatest value to the least


def errors(choice: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the in-sample and held-out error of each candidate of `select`, with the spread and the winner.

    They go by degree, size or penalty, whichever tells them apart, and otherwise by name. Where both maps and
    methods vary, each map is shown with its best method.

    Parameters
    ----------
    choice : Choice
        What `select` returned.
    ax : Axes, optional
        Where to draw. By default there is a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from symfeat import plots
    >>> data = {"x": range(10), "y": [0.3, 0.8, 4.1, 9.2, 15.7, 25.1, 36.2, 48.8, 64.1, 80.9]}
    >>> ax = plots.errors(sf.select([f"poly(x, {k})" for k in range(1, 5)], data, "y"))
    """
    table: Any = getattr(choice, "table", None)
    if not hasattr(table, "metric"):
        raise SymfeatError(f"errors needs what select returns, not a {type(choice).__name__}.")
    rows = [row for row in table if row.failure is None]
    notes = [f"Not shown: {counted(len(table) - len(rows), 'candidate')} that failed."] * (len(rows) < len(table))
    maps = list(dict.fromkeys(map(_map_name, rows)))
    if 1 < len(maps) < len(rows):
        sign = -1 if table.metric == "AUC" else 1
        ranked = sorted(rows, key=lambda row: (not row.chosen, sign * row.validation_error))
        rows = [next(row for row in ranked if _map_name(row) == name) for name in maps]
        notes.append("Each map with its best method.")
    name, places = _axis(rows)
    is_numeric = not isinstance(places[0], str)
    x = np.array(places, np.float64) if is_numeric else np.arange(len(rows), dtype=np.float64)
    rows, x = [rows[i] for i in np.argsort(x)], np.sort(x)
    train, held_out, spread = np.array([(row.train_error, row.validation_error, row.spread) for row in rows]).T
    winner = [row.chosen for row in rows]

    (ax,) = panels(ax, 1)
    (inside,) = ax.plot(x, train, color=colour(0), marker="s", ms=4, ls="--" if is_numeric else "none")
    outside = ax.errorbar(x, held_out, spread, color=colour(1), fmt="o-" if is_numeric else "o", ms=4, capsize=3)
    ring = _ring(ax, x[winner], held_out[winner])
    if _spans_decades(both := np.concatenate([train, held_out])):
        canvas.make_logarithmic(ax, "y", both)
        ax.set_ylim(both.min() / 1.5, (held_out + spread).max(initial=both.max()) * 1.5)
    drop = 0.0
    if is_numeric:
        _mark_numbers(ax, x)
    else:
        labels = [canvas.shortened(canvas.unquoted(place), 30) for place in places]
        ax.set_xticks(x, labels, rotation=30, ha="right", rotation_mode="anchor", fontsize=9, **LITERAL)
        drop = max(canvas.width(label, 9) for label in labels) / 2
    name_axes(ax, name, f"mean {table.metric}" if table.metric in ("NLL", "deviance") else table.metric)
    entries: list[Entry] = [(inside, "in sample"), (outside, "held out ± s.e."), (ring, "chosen")]
    explain(ax, entries, notes, drop=drop)
    return ax


def front(found: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the training and validation error of each formula of `discover` against its size, and mark the best.

    Parameters
    ----------
    found : Discovery
        What `discover` returned.
    ax : Axes, optional
        Where to draw. By default there is a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from symfeat import plots
    >>> data = {"x": range(1, 31), "y": [2 * x**2 for x in range(1, 31)]}
    >>> ax = plots.front(sf.discover(data, "y", effort=0.1))
    """
    if not isinstance(found, Discovery):
        raise SymfeatError(f"front needs what discover returns, not a {type(found).__name__}.")
    sizes, *both = np.array([(row.size, row.train_error, row.validation_error) for row in found.table]).T
    train, validation = np.maximum(both, _LEAST_SHARE * np.max(both))
    is_best = [row.model is found.best for row in found.table]

    (ax,) = panels(ax, 1)
    (inside,) = ax.plot(sizes, train, color=colour(0), marker="s", ms=4, ls="--", drawstyle="steps-post")
    (outside,) = ax.plot(sizes, validation, color=colour(1), marker="o", ms=4, drawstyle="steps-post")
    ring = _ring(ax, sizes[is_best], validation[is_best])
    if validation.max() > _LOGARITHMIC_FROM * validation.min():
        canvas.make_logarithmic(ax, "y", np.r_[train, validation])
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    lines = canvas.wrapped(str(found.best.formula), 10, canvas.room(ax))
    ax.set_title("\n".join(lines[:_MOST_LINES]) + " …" * (len(lines) > _MOST_LINES), fontsize=10, **LITERAL)
    name_axes(ax, "size", metric_of(found.best))
    explain(ax, [(inside, "training"), (outside, "validation"), (ring, "best")], [])
    return ax


def _ring(ax: Axes, x: Floats, y: Floats) -> Any:
    return ax.plot(x, y, "o", ms=13, markerfacecolor="none", markeredgecolor="black")[0]


def _map_name(row: Any) -> str:
    return row.features if isinstance(row.features, str) else repr(row.features)


def _axis(rows: Sequence[Any]) -> tuple[str, list[Any]]:
    """What tells the candidates apart, and its value for each."""
    names, methods = list(map(_map_name, rows)), [row.method for row in rows]
    if len(set(names)) < len(rows):
        settings = [dataclasses.asdict(method) for method in methods]
        if len(set(map(type, methods))) == 1:
            varied = [key for key in settings[0] if len({each[key] for each in settings}) > 1]
            if len(varied) == 1 and not any(isinstance(each[varied[0]], str | bool | None) for each in settings):
                return varied[0], [each[varied[0]] for each in settings]
        return "method", list(map(repr, methods))
    degrees = [int(found[0]) for name in names if len(found := _DEGREE.findall(name)) == 1]
    if len(set(degrees)) == len(rows) and len({re.sub(r"\d+", "", name) for name in names}) == 1:
        return "degree", degrees
    sizes = [row.terms for row in rows]
    return ("terms", sizes) if len(set(sizes)) == len(rows) else ("features", names)


def _spans_decades(values: Floats) -> bool:
    return bool(np.isfinite(values).all() and 0 < values.min() * _LOGARITHMIC_FROM < values.max())


def _mark_numbers(ax: Axes, x: Floats) -> None:
    positive = x[x > 0]
    if len(positive) and _spans_decades(positive) and np.median(positive) < positive.max() / 4:
        canvas.make_logarithmic(ax, "x", x)
    elif len(x) <= _MOST_TICKS and (x == x.round()).all():
        ax.set_xticks(x)
