"""`effects`: a panel for what each term adds to the score."""

import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symfeat._checks import check_choice, check_level
from symfeat._data.adapters import as_table
from symfeat._data.table import Floats
from symfeat._errors import Option, SymfeatError, counted, listing
from symfeat._model.effects import Effect, Group, effect_of, groups_of, has_ratios
from symfeat._model.fitted import Fitted
from symfeat._model.grids import Grid, sample_of
from symfeat._model.model import Model, fitted_of
from symfeat._model.units import unit_in
from symfeat._rows.lookup import Places
from symfeat._units import labelled
from symfeat.plots import _canvas as canvas
from symfeat.plots._canvas import GREY, LITERAL, Axes, colour, dashes, unquoted
from symfeat.plots._rows import check_model, shown

_POINTS = 250
_MOST_PANELS = 24
_MOST_NAMED = 25  # levels on an axis
_LONGEST = 28  # characters in the name of one
_MOST_COLOURED = 7
_IDLE = 1e-3  # A smooth with fewer degrees of freedom has no effect left.
_RUG = 0.09  # the share of a panel that the tallest bar of rows takes


@dataclass(frozen=True)
class _Scale:
    """How effects are shown: as they are, or as ratios on a log axis."""

    name: str
    is_ratio: bool
    level: float
    df: float
    units: Mapping[str, str]  # of the inputs

    def across(self, grid: Grid) -> str:
        return labelled(unquoted(grid.subject), self.units.get(grid.name))

    def of(self, effect: Effect) -> Floats:
        """The values, the lows and the highs."""
        rows = np.vstack([effect.values, effect.ends(self.level, self.df)])
        return np.exp(np.clip(rows, -200, 200)) if self.is_ratio else rows


def effects(
    model: Model,
    data: Any,
    *,
    terms: str | Sequence[str] | None = None,
    level: float = 0.95,
    same_scale: bool = True,
    ax: Any = None,
) -> list[Axes]:
    """Draw a panel for each effect of `Model.effects`, with its interval and where the rows lie.

    Parameters
    ----------
    model : Model
        A model of terms. Under a log or logit link, the vertical axis is the ratio.
    data, level
        As in `Model.effects`.
    terms : str or list of str, optional
        The effects to draw, by their names in that table. By default they are the 24 largest.
    same_scale : bool, default True
        Give the panels one vertical axis, so that their sizes compare.
    ax : list of Axes, optional
        One for each panel. By default there is a new figure.

    Returns
    -------
    list of Axes
        One for each panel.

    Examples
    --------
    >>> from symfeat import plots
    >>> data = {"x": [1, 2, 3, 4, 5, 6], "g": list("ababab"), "y": [3.1, 6.9, 7.2, 10.8, 11.1, 15.0]}
    >>> [ax.get_title() for ax in plots.effects(sf.fit("y ~ x + g", data), data)]
    ['x', 'g']
    """
    check_model(model)
    check_level(level)
    check_choice("same_scale", same_scale, True, False)
    fitted = fitted_of(model)
    sample = sample_of(fitted, as_table(data))
    groups = _chosen(groups_of(fitted, sample), terms)
    found = [effect_of(group, fitted, sample, _POINTS) for group in groups]
    largest = np.argsort([-_size(effect) for effect in found])[: _MOST_PANELS if terms is None else None]
    drawn = [_bulk(found[place]) for place in sorted(largest)]
    scale = _Scale(_scale_name(fitted), has_ratios(fitted), level, fitted.residual_df, fitted.plan.inputs.units)
    axes, upright = canvas.grid_of_panels(ax, len(drawn)), []
    for each, effect in zip(axes, drawn, strict=True):
        each.set_title(textwrap.fill(unquoted(effect.name), 36, max_lines=2, placeholder=" …"), fontsize=10, **LITERAL)
        (draw := _way_to_draw(effect))(each, effect, scale)
        upright += [(each, effect)] * (draw is not _surface)
    _share_scale(upright, scale)
    idle = _shrunk_away(groups, fitted)
    for each, effect in upright:
        each.axhline(float(scale.is_ratio), color="black", lw=0.6, zorder=1)
        if effect.name in idle:  # Its band is gone too, and a scale of its own would show only rounding.
            each.text(0.5, 0.92, "shrunk away", transform=each.transAxes, ha="center", color=GREY, fontsize=9)
        elif not same_scale:
            _share_scale([(each, effect)], scale)
    if ax is None:
        notes = [f"Intervals are {100 * level:g}%."] * any(np.isfinite(e.errors).any() for _, e in upright)
        notes += ["Grey bars count the rows."] * any(each.patches for each in axes)
        notes += [f"The {len(drawn)} largest of {len(found):,} effects."] * (len(drawn) < len(found))
        canvas.caption(axes[0], " ".join(notes))
    return axes


def _way_to_draw(effect: Effect) -> Callable[[Axes, Effect, _Scale], None]:
    first, *others = (len(np.unique(own)) for own in effect.places)
    if effect.grids[0].is_curve:
        return _surface if others and effect.grids[1].is_curve else _curves
    if first <= _MOST_NAMED and max(others, default=0) <= _MOST_COLOURED:
        return _levels
    return _surface if others else _ranked


def _chosen(groups: list[Group], terms: Any) -> list[Group]:
    if terms is None:
        return groups
    known = {name: group for group in groups for name in (group.name, unquoted(group.name))}
    names = list(terms) if isinstance(terms, list | tuple) else [terms]
    if not names or not all(isinstance(name, str) and name in known for name in names):
        raise SymfeatError(Option("terms"), f" must be among {listing(list(map(repr, known)))}, not {terms!r}.")
    return [known[name] for name in names]


def _size(effect: Effect) -> float:
    """The effect's mean distance from its mean, over the rows."""
    values, shares = np.nan_to_num(effect.values), effect.rows / effect.rows.sum()
    return float(shares @ np.abs(values - shares @ values))


def _shrunk_away(groups: list[Group], fitted: Fitted) -> set[str]:
    """The names of the smooths that have no effect left. A share of an interaction may remain to the others."""
    tests = (fitted.saved_tests or ()) if fitted.smoothing else ()
    return {test.name for test in tests if test.df < _IDLE} - {group.name for group in groups if group.is_shared}


def _scale_name(fitted: Fitted) -> str:
    family = fitted.family
    if has_ratios(fitted):
        return family.ratio or f"ratio of {unquoted(fitted.target)}"
    target = fitted.target_of_fit
    return (
        "effect on the score" if family.classes else f"effect on {labelled(unquoted(target), unit_in(fitted, target))}"
    )


def _share_scale(panels: list[tuple[Axes, Effect]], scale: _Scale) -> None:
    """Give the panels one vertical axis. A very wide interval may leave it, rather than flatten every effect."""
    if not panels:
        return
    values = np.concatenate([[0.0], *(effect.values for _, effect in panels)])
    ends = np.concatenate([values, *(effect.ends(scale.level, scale.df).ravel() for _, effect in panels)])
    values, ends = values[np.isfinite(values)], ends[np.isfinite(ends)]
    reach = max(np.ptp(values) / 2, float(np.median(np.abs(ends)))) or 1.0
    low, high = max(ends.min(), values.min() - reach), min(ends.max(), values.max() + reach)
    limits = np.array([low, high]) + (high - low or 1.0) * np.array([-0.05 - _RUG, 0.05])
    limits = np.exp(np.clip(limits, -200, 200)) if scale.is_ratio else limits
    for ax, _ in panels:
        if scale.is_ratio:
            canvas.make_logarithmic(ax, "y", limits)
            ax.yaxis.set_major_formatter("{x:g}")
            ax.minorticks_off()
        ax.set_ylim(*limits)


def _labels(grid: Grid, points: Iterable[int]) -> list[str]:
    labels = ("missing" if grid.labels[point] is None else shown(grid.labels[point]) for point in points)
    is_level = grid.variable.kind == "level"  # That is the user's text, whereas a band is a condition.
    return [canvas.shortened(label if is_level else unquoted(label), _LONGEST) for label in labels]


def _rug(ax: Axes, x: Floats, rows: NDArray[Any], width: float) -> None:
    heights = np.outer(_RUG * rows / max(rows.max(), 1), [0, 1, 1, 0]).ravel()
    corners = (x[:, None] + width / 2 * np.array([-1, -1, 1, 1])).ravel()
    ax.fill(corners, heights, transform=ax.get_xaxis_transform(), color=GREY, alpha=0.35, lw=0)


def _bulk(effect: Effect) -> Effect:
    """A curve without its far tails, if they hold 1% of the rows and would take most of the axis."""
    grid, points = effect.grids[0], effect.places[0]
    if not grid.is_curve or _way_to_draw(effect) is not _curves or len(grid) < 20:
        return effect
    steps, rows = np.asarray(grid.values), np.bincount(points, effect.rows, len(grid))[:-1].cumsum()
    first, last = np.searchsorted(rows, [0.005 * rows[-1], 0.995 * rows[-1]])
    if last - first < 10 or steps[last] - steps[first] > (steps[-2] - steps[0]) / 2:
        return effect
    kept = ((first <= points) & (points <= last)) | (points == len(grid) - 1)
    parts = (part[kept] for part in (effect.values, effect.errors, effect.rows))
    return Effect(effect.name, effect.grids, [own[kept] for own in effect.places], *parts)


def _series(effect: Effect) -> tuple[Places, list[int]]:
    """The level of each cell on the second grid, and the commonest levels, which get a colour."""
    levels = effect.places[1] if len(effect.grids) > 1 else np.zeros(len(effect.values), np.intp)
    commonest = np.argsort(-np.bincount(levels, effect.rows), kind="stable")
    return levels, sorted(commonest[np.isin(commonest, levels)][:_MOST_COLOURED].tolist())


def _dots(ax: Axes, x: Floats, rows: Floats, index: int) -> Any:
    """Draw values with their intervals."""
    ax.vlines(x, *rows[1:], color=colour(index), lw=1.5)
    return ax.plot(x, rows[0], "o", color=colour(index), ms=4.5)[0]


def _ranked(ax: Axes, effect: Effect, scale: _Scale) -> None:
    """Many levels in order of size, without their names."""
    values, low, high = scale.of(effect)[:, effect.values.argsort()]
    x = np.arange(1, len(values) + 1)
    ax.vlines(x, low, high, color=colour(5), lw=0.6, alpha=0.4, rasterized=len(x) > 1000)
    ax.plot(x, values, "o", color=colour(0), ms=2, rasterized=len(x) > 1000)
    canvas.name_axes(ax, f"{counted(len(x), 'level')} of {unquoted(effect.grids[0].subject)}, by rank", scale.name)


def _levels(ax: Axes, effect: Effect, scale: _Scale) -> None:
    """A point and a bar for each level, side by side for the levels of any second category."""
    (points, x), (levels, coloured) = np.unique(effect.places[0], return_inverse=True), _series(effect)
    dots = []
    for index, level in enumerate(coloured):
        shift = 0.6 * (index - (len(coloured) - 1) / 2) / len(coloured)
        dots.append(_dots(ax, x[levels == level] + shift, scale.of(effect)[:, levels == level], index))
    places = np.arange(len(points), dtype=np.float64)
    _rug(ax, places, np.bincount(x, effect.rows), 0.6)
    canvas.name_ticks(ax, places, _labels(effect.grids[0], points))
    ax.set_xlim(-0.6, len(points) - 0.4)
    _name(ax, effect, scale, dots, coloured)


def _curves(ax: Axes, effect: Effect, scale: _Scale) -> None:
    """A curve, or one for each level. The effect of a gap stands to the right."""
    grid, heights, (levels, coloured) = effect.grids[0], scale.of(effect), _series(effect)
    x, points = np.asarray(grid.values)[effect.places[0]], np.setdiff1d(effect.places[0], len(grid) - 1)
    steps = np.asarray(grid.values)[points]
    is_gap, (first, last) = np.isnan(x), steps[[0, -1]] if len(steps) else (0.0, 0.0)
    span, lines = last - first or 1.0, []
    for level in np.unique(levels).tolist():
        own, gap = (levels == level) & ~is_gap, (levels == level) & is_gap
        if level not in coloured:
            ax.plot(x[own], heights[0, own], color=GREY, lw=0.5, alpha=0.4, zorder=1)
            continue
        index = coloured.index(level)
        lines += ax.plot(x[own], heights[0, own], color=colour(index), ls=dashes(index), lw=2)
        ax.fill_between(x[own], *heights[1:, own], color=colour(index), alpha=0.2 / len(coloured) ** 0.5, lw=0)
        if gap.any():
            _dots(ax, np.array([last + (0.15 + 0.01 * index) * span]), heights[:, gap], index)
    rows = np.bincount(effect.places[0], effect.rows, len(grid))[points]
    if len(grid) > _POINTS:  # Its steps are even, and a bar takes a few.
        size, step = 1 + len(steps) // 60, span / (len(steps) - 1)
        _rug(ax, steps[::size] + step * (size - 1) / 2, np.add.reduceat(rows, range(0, len(rows), size)), size * step)
    elif len(steps) > 1:
        _rug(ax, steps, rows, float(np.clip(np.median(np.diff(steps)), span / 100, span / 25)))
    _mark(ax.xaxis, grid)
    if is_gap.any():
        ax.set_xticks([tick for tick in ax.get_xticks() if first - 0.05 * span <= tick <= last + 0.02 * span])
        ax.text(last + 0.15 * span, 0.01, "missing", transform=ax.get_xaxis_transform(), ha="center", fontsize=8)
        ax.set_xlim(first - 0.05 * span, last + 0.27 * span)
    _name(ax, effect, scale, lines, coloured)
    if len(steps) < len(grid) - 1:
        canvas.name_axes(ax, f"{scale.across(grid)}, for 99% of the rows", scale.name)


def _name(ax: Axes, effect: Effect, scale: _Scale, artists: list[Any], coloured: list[int]) -> None:
    first, *others = effect.grids
    for grid in others:
        canvas.key(ax, artists, _labels(grid, coloured), unquoted(grid.subject))
    canvas.name_axes(ax, "" if scale.across(first) == unquoted(effect.name) else scale.across(first), scale.name)


def _mark(axis: Any, grid: Grid) -> None:
    if grid.is_date:
        canvas.mark_dates(axis, False, 0.0, most_ticks=6)
    elif not np.any(np.asarray(grid.values)[:-1] % 1):
        canvas.mark_whole_numbers(axis, 5)
    else:
        axis.get_major_locator().set_params(nbins=5)  # A panel has no room for more long numbers.


def _surface(ax: Axes, effect: Effect, scale: _Scale) -> None:
    """Two curves or two large categories, in colours. Cells far from any row are grey, as nothing supports them."""
    from scipy.ndimage import binary_dilation

    (across, columns), (up, lines) = (np.unique(own, return_inverse=True) for own in effect.places)
    values, has_rows = np.full((len(up), len(across)), np.nan), np.zeros((len(up), len(across)), bool)
    values[lines, columns], has_rows[lines, columns] = effect.values, effect.rows > 0
    x, y = _along(ax.xaxis, effect.grids[0], across), _along(ax.yaxis, effect.grids[1], up)
    kept = np.ix_(~np.isnan(y), ~np.isnan(x))  # A curve's gap has no place on its axis.
    values, has_rows = values[kept], has_rows[kept]
    if effect.grids[0].is_curve:
        values[~binary_dilation(has_rows, np.ones((3, 3), bool), iterations=2)] = np.nan
    canvas.heat_map(ax, x[~np.isnan(x)], y[~np.isnan(y)], values, scale.name, is_ratio=scale.is_ratio)
    canvas.name_axes(ax, *map(scale.across, effect.grids))


def _along(axis: Any, grid: Grid, points: Places) -> Floats:
    """Mark an axis of a surface, and give the places of the points on it."""
    if grid.is_curve:
        _mark(axis, grid)
        return np.asarray(grid.values, np.float64)[points]
    places = np.arange(len(points), dtype=np.float64)
    if len(points) > _MOST_NAMED:
        axis.set_ticks([])
    elif axis.axis_name == "x":
        canvas.name_ticks(axis.axes, places, _labels(grid, points))
    else:
        axis.set_ticks(places, _labels(grid, points), fontsize=8, **LITERAL)
    return places
