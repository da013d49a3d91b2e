"""`curve`: the model along one input."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from symfeat._checks import check_choice, check_level
from symfeat._data.table import Dates, Floats, Table
from symfeat._errors import Option, SymfeatError, collected_warnings, unless_refused
from symfeat._families.transformed import BackTransformed
from symfeat._fit.each import Fits
from symfeat._language import nodes
from symfeat._model.model import Model, fitted_of
from symfeat._model.system.model import SystemModel, fit_of
from symfeat._units import labelled
from symfeat.plots import _canvas as canvas
from symfeat.plots._canvas import LITERAL, Axes, Entry, colour, dashes, points, unquoted
from symfeat.plots._components import check_adds_up, components_of
from symfeat.plots._groups import Groups
from symfeat.plots._residuals import fitted_values
from symfeat.plots._rows import PlottedRows, Sweep, shown
from symfeat.plots._titles import entitle, entitle_each


def curve(
    model: Model | Fits,
    data: Any,
    target: Any = None,
    *,
    along: str | None = None,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    band: str | None = "mean",
    level: float = 0.95,
    sigma: Any = None,
    log: str | None = None,
    residuals: bool = False,
    components: bool = False,
    ax: Any = None,
) -> Any:
    """Draw the data, the fitted curve with its band, and the formula. For a logistic model the curve is a probability.

    Past 10,000 rows, a fixed random sample of about that many is drawn.

    Parameters
    ----------
    model : Model or Fits
        A model, or what `fit_each` returns. Each of its groups, or each level of the first category, gets a curve.
    data : table, array or path
        The rows to draw, in any form that `fit` takes.
    target : str or array, optional
        It is needed only if the model's was an array. For a system it picks one target, and else each gets a panel.
    along : str, optional
        The input to vary, by default the one with most effect. Others are held at their median or commonest level.
    by : str, optional
        The input that gets a curve for each level. A number of over seven values gets a low, a middle and a high one.
    at : dict, optional
        Where to hold other inputs, as in {"origin": "USA"}.
    band : {"mean", "observation", None}, default "mean"
        Whether the band is for the mean or for a new row, or is left out. A model without intervals has none.
    level : float, default 0.95
        The level of the band.
    sigma : float, str, array or False, optional
        Standard deviations for error bars, given as to `fit`. By default they are the model's own; False draws none.
    log : {"x", "y", "xy"}, optional
        The axes to make logarithmic. One with a 0 or a negative value is linear near 0, so that no row is lost.
    residuals : bool, default False
        Add the residuals in a panel under the fit.
    components : bool, default False
        Draw each part of a sum too: the summands of an equation, or each written term with its weights.
    ax : Axes, optional
        Where to draw, in the shape of the result. By default there is a new figure.

    Returns
    -------
    Axes
        With `residuals` it is a pair. Several targets give a list, with one axes or pair for each.

    Examples
    --------
    >>> from symfeat import plots
    >>> data = {"x": [1, 2, 3, 4, 5], "y": [3.1, 4.9, 7.2, 8.8, 11.1]}
    >>> plots.curve(sf.fit("y ~ x", data), data, band="observation").figure.savefig("curve.png")
    """
    check_choice("band", band, "mean", "observation", None)
    check_choice("log", log, "x", "y", "xy", None)
    check_choice("residuals", residuals, True, False)
    check_choice("components", components, True, False)
    check_level(level)
    panels, log = Groups.of(model, data, target, sigma, by, at), log or ""
    rows = panels[0].rows
    along, by = map(rows.plan.inputs.spelling, (along, by))
    if components:
        check_adds_up([groups.rows for groups in panels])
    inputs = [_checked_axes(own.rows, _main_input(own) if along is None else along, by, log) for own in panels]
    if len(rows.classes) > 2 and by is not None:
        raise SymfeatError("Each class has a curve already. Draw one level at a time, with ", Option("at"), ".")
    fitted = [fitted_values(groups) if residuals else None for groups in panels]
    stacks = canvas.stacked(ax, len(panels), with_low=residuals, shares_x=len(set(inputs)) == 1)
    entries, notes = dict[str, Entry](), list[str]()
    for groups, name, means, axes in zip(panels, inputs, fitted, stacks, strict=True):
        own_entries, own_notes = _panel(axes, groups, name, means, log, band, level, components)
        entries = {entry[1]: entry for entry in own_entries} | entries
        notes += [note for note in own_notes if note not in notes]
    top, bottom = stacks[0][0], stacks[-1][-1]
    for each in (axes[-1] for axes in stacks[:-1]):
        each.xaxis.label.set_visible(ax is not None or len(set(inputs)) > 1)
    canvas.explain(bottom, list(entries.values()) if len(panels) > 1 else own_entries, [*notes, *rows.notes])
    (entitle if isinstance(model, Model) else entitle_each)(top, rows.model)
    drawn = [tuple(axes) if residuals else axes[0] for axes in stacks]
    return drawn if len(drawn) > 1 else drawn[0]


def _panel(
    axes: list[Axes], groups: Groups, along: str, fitted: Floats | None, log: str, band: str | None, level: float,
    components: bool,
) -> tuple[list[Entry], list[str]]:  # fmt: skip
    """Draw one target, with its residuals if `fitted` is given. Give the legend's entries and notes."""
    rows, y, top, bottom = groups.rows, groups.rows.observed(), axes[0], axes[-1]
    for each in axes if "x" in log else ():
        canvas.make_logarithmic(each, "x", rows.values(along))
    if "y" in log:
        canvas.make_logarithmic(top, "y", y)
    sweep = rows.sweep(along, top.xaxis.get_transform())
    # Grids are ours, so a warning about them is no news to the user.
    with collected_warnings():
        if len(rows.classes) > 2:
            entries, notes = _class_probabilities(top, rows, along, sweep, y)
        else:
            entries, notes = _curves(top, groups, along, sweep, band, level, components)
    if fitted is not None:
        bottom.margins(y=0.12)
        bottom.axhline(0, color="black", lw=0.8)
        _observations(bottom, groups, sweep.places, y, fitted)
        unit = rows.target_unit if len(rows.model.targets) == 1 else None  # Lower panels have no room for it.
        canvas.name_axes(bottom, rows.label(sweep.label), labelled("residual", unit))
        top.set_xlabel("")
    for each in axes if sweep.label == along else ():
        rows.mark(each.xaxis, along)
    return entries, notes


def _main_input(groups: Groups) -> str:
    """The input that carries the curve. An exposure is the axis only if nothing else can be."""
    rows = groups.members[0].rows
    if rows.time:
        return rows.time
    if not rows.numeric:
        raise SymfeatError("The model has no numeric input to draw a curve along. See its summary or its residuals.")
    weighted = nodes.input_names(rows.plan.terms)
    free = [name for name in rows.numeric if name != groups.by and name not in rows.settings] or rows.numeric
    names = [name for name in free if name in weighted] or free
    return max(names, key=rows.effect) if len(names) > 1 else names[0]


def _checked_axes(rows: PlottedRows, along: str, by: str | None, log: str) -> str:
    if rows.time not in (None, along):
        raise SymfeatError(f"Differential equations are drawn along {rows.time}. Leave ", Option("along"), " out.")
    rows.axis(along)
    if along == by or along in rows.settings:
        raise SymfeatError(f"{along} is the axis, so it cannot also be in ", Option("by" if along == by else "at"), ".")
    if "x" in log and isinstance(rows.column(along), Dates):
        raise SymfeatError(f"{along} is a date or a duration, which a log axis cannot show. Fit on a column of days.")
    if "y" in log and rows.classes:
        raise SymfeatError('A log axis cannot show classes. Use log="x", or leave it out.')
    return along


def _curves(
    ax: Axes, groups: Groups, along: str, sweep: Sweep, band: str | None, level: float, components: bool
) -> tuple[list[Entry], list[str]]:
    """Draw the curves with the data, and give the legend's entries and notes."""
    rows, lines, shading = groups.rows, {}, None
    settings, notes = groups.held(along)
    pairs = zip(groups.members, settings, strict=True)
    curves = [(run, held, group.index) for group, held in pairs for run in groups.runs(group)]
    for run, held, index in curves:
        own = run.refined(sweep if run is rows else run.sweep(along, ax.xaxis.get_transform()), along, held)
        table = run.grid({along: own.values}, held)
        style = {"lw": 0.8, "alpha": 0.7} if index is None else {"ls": dashes(index), "lw": 2, "zorder": 3}
        (lines[index],) = ax.plot(own.steps, run.means(table), color=colour(index), **style)
        if index is not None and (ends := _interval(run, table, band, level)) is not None:
            filled = ax.fill_between(own.steps, *ends.T, color=colour(index), alpha=0.2, lw=0)
            shading = shading or filled
    y, exposures = rows.observed(), nodes.input_names(rows.plan.offsets)
    if exposures and along not in exposures and rows.model.method.family.link_function == "log(y)":
        y = y * _to_typical_exposure(groups, along, settings)
        notes.append("Points are scaled to that exposure.")
    dots = _observations(ax, groups, sweep.places, y, np.zeros(len(rows)), groups.input_sigmas.get(along))
    entries: list[Entry] = [(dots.get(None), "data"), (lines[0], "fit")]
    if groups.by:
        entries = [
            ((dots[group.index], lines[group.index]), rows.setting(groups.by, group.level)) for group in groups.marked
        ]
        if None in dots:
            entries.append(((dots[None], lines[None]) if None in lines else dots[None], "other levels"))
    notes += ["Bars are ± sigma."] * (rows.sigma is not None or along in groups.input_sigmas)
    notes += ["Each run has its own curve."] * (len(curves) > len(groups.members))
    if shading is not None:
        entries.append((shading, f"{100 * level:g}% band for {_band_subject(rows.model, band)}"))
    elif band == "observation" and rows.model.report.chi2 is not None:
        notes.append("No band for a new row, as its sigma is unknown.")
    elif band == "observation" and not rows.model.method.family.predicts_rows:
        notes.append("One quantile gives no band for a new row.")
    if components:
        run, held, _ = curves[0]
        parts = _draw_parts(ax, run, along, held, len(lines))
        y = np.concatenate([y, *(line.get_ydata() for line, _ in parts if ax.get_yscale() == "linear")])
        if parts and len(rows.model.targets) > 1:  # The panels use the same colours, so each needs its own key.
            ax.add_artist(canvas.key(ax, [line for line, _ in parts], [label for _, label in parts], ""))
        else:
            entries += parts
        notes += [f"The parts are those of {rows.setting(groups.by, groups.members[0].level)}."] if groups.by else []
    _keep_data_in_view(ax, rows, y)
    canvas.name_axes(ax, rows.label(sweep.label), rows.mean_name)
    if rows.classes and not rows.model.method.family.has_probabilities:
        ax.set_yticks(range(len(rows.classes)), list(map(shown, rows.classes)), **LITERAL)
    return entries, notes


def _band_subject(model: Model, band: str | None) -> str:
    family = model.method.family
    fit = fit_of(model).noises[0] if isinstance(model, SystemModel) else fitted_of(model)
    if family.has_probabilities:
        return "the probability"
    if not family.predicts_rows:
        return "the quantile"
    if band == "observation":
        return "a new row" if fit.sample_weight is None else "a new row of weight 1"
    return "the median" if isinstance(getattr(fit, "family", None), BackTransformed) else "the mean"


def _draw_parts(ax: Axes, rows: PlottedRows, along: str, held: Mapping[str, Any], taken: int) -> list[Entry]:
    """Draw the components, in the colours that the first `taken` curves have left."""
    sweep, entries = rows.refined(rows.sweep(along, ax.xaxis.get_transform()), along, held), list[Entry]()
    for index, (label, heights) in enumerate(components_of(rows, sweep, along, held)):
        own = colour(taken + index % max(len(canvas.COLOURS) - taken, 1))
        (line,) = ax.plot(sweep.steps, heights, color=own, ls=dashes(1 + index // 6), lw=1.3, zorder=2.8)
        entries.append((line, unquoted(label)))
    return entries


def _to_typical_exposure(groups: Groups, along: str, settings: list[dict[str, Any]]) -> Floats:
    """The factor that takes each row to its curve's exposure. Counts over others would not follow it."""
    offsets = groups.rows.offsets(groups.rows.table)
    typical = offsets.copy()
    for group, held in zip(groups.members, settings, strict=True):
        typical[group.own] = group.rows.offsets(group.rows.grid({along: np.zeros(1)}, held))
    return np.exp(typical - offsets)


def _observations(
    ax: Axes, groups: Groups, x: Floats, y: Floats, zero: Floats, x_sigmas: Floats | None = None
) -> dict[int | None, Any]:
    """Draw each row with its error bars, measured from its `zero`. Give the points of each group, and of the rest."""
    y, ends, dots = y - zero, groups.rows.bars(), {}
    parts = {group.index: group.own for group in groups.marked}
    parts[None] = ~np.any([np.zeros(len(x), bool), *parts.values()], axis=0)
    count = int(np.count_nonzero(is_drawn := ~np.isnan(y)))
    for index, own in parts.items():
        if own.any():
            own = own & is_drawn
            dots[index] = points(ax, x[own], y[own], among=count, group=index)
            if ends is not None:
                canvas.bars(ax, x[own], ends[own] - zero[own, None], among=count, group=index)
            if x_sigmas is not None:
                sides = x[own, None] + np.outer(x_sigmas[own], [-1, 1])
                canvas.bars(ax, y[own], sides, among=count, group=index, across=True)
    return dots


def _interval(rows: PlottedRows, table: Table, band: str | None, level: float) -> Floats | None:
    """The ends of the band, if there is one. Perceptrons, kernels and exact fits have none."""
    if band is None:
        return None
    ends = unless_refused(lambda: rows.interval(table, band, level))
    return ends if ends is not None and np.isfinite(ends).any() else None


def _keep_data_in_view(ax: Axes, rows: PlottedRows, y: Floats) -> None:
    """Let a wild curve leave the picture, rather than flatten the data."""
    y, scale = np.append(y, [] if (ends := rows.bars()) is None else ends), ax.yaxis.get_transform()
    y = scale.transform(y[np.isfinite(y) & ((y > 0) | (ax.get_yscale() != "log"))])
    if not len(y):
        return
    (low, high), reach = scale.transform(np.array(ax.get_ylim())), np.ptp(y) / (2 if ax.get_yscale() == "linear" else 8)
    if reach > 0 and (low < y.min() - reach or high > y.max() + reach) and low < y.max() and high > y.min():
        ax.set_ylim(*scale.inverted().transform(np.array([max(low, y.min() - reach), min(high, y.max() + reach)])))


def _class_probabilities(
    ax: Axes, rows: PlottedRows, along: str, sweep: Sweep, indices: Floats
) -> tuple[list[Entry], list[str]]:
    held, classes = rows.typical([along]), rows.classes
    sweep = rows.refined(sweep, along, held)
    probabilities = rows.model.predict_proba(rows.grid({along: sweep.values}, held), unknown="nan")
    name = unquoted(rows.fitted.target)
    entries: list[Entry] = []
    for index, label in enumerate(classes):
        (line,) = ax.plot(sweep.steps, probabilities[:, index], color=colour(index), ls=dashes(index), lw=2)
        own = sweep.places[indices == index]
        strip = np.full(len(own), -(index + 1) * min(0.04, 0.3 / len(classes)))
        entries.append(((points(ax, own, strip, among=len(rows), group=index), line), f"{name} = {shown(label)}"))
    ax.set_yticks(np.linspace(0, 1, 6))
    canvas.name_axes(ax, rows.label(sweep.label), "probability")
    return entries, rows.held_note(held)
