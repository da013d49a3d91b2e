"""The one place that imports Matplotlib: axes, colours, and text that stays text."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from symfeat._data.table import Floats
from symfeat._errors import SymfeatError, missing_extra
from symfeat._language.nodes import Node
from symfeat._language.printing import text

try:
    from matplotlib import dates, pyplot, ticker
    from matplotlib.axes import Axes
    from matplotlib.collections import PathCollection
    from matplotlib.font_manager import FontProperties
    from matplotlib.legend import Legend
    from matplotlib.textpath import text_to_path
    from matplotlib.transforms import ScaledTranslation
except ImportError as error:
    raise missing_extra("symfeat.plots", "Matplotlib", "plots") from error

__all__ = ["Axes"]

# Okabe and Ito's palette, which colour-blind readers can tell apart. Markers and dashes serve in greyscale.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#777777"
_MARKERS = "os^DvP"
_DASHES = ("-", "--", "-.", ":")

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
_LEGEND_SIZE = 9.0
_QUOTED = re.compile(r'"[^"]*"|`((?:[^`]|``)*)`')

Entry = tuple[Any, str]  # A legend's entry is an artist or a tuple of them, and its label.


def unquoted(term: Node | str) -> str:
    """A term or its text for a label, where no column needs backticks."""
    written = term if isinstance(term, str) else text(term)
    return _QUOTED.sub(lambda part: part[0] if part[1] is None else part[1].replace("``", "`"), written)


def shortened(label: str, most: int) -> str:
    return label if len(label) <= most else label[: most - 1] + "…"


def panels(ax: Any, count: int) -> list[Axes]:
    """The axes that were given, or those of a new figure."""
    if ax is None:
        size = (6.4, 4.8) if count == 1 else (4.8 * count, 4.8)
        return list(pyplot.subplots(1, count, figsize=size, layout="constrained", squeeze=False)[1][0])
    given = list(ax) if hasattr(ax, "__iter__") else [ax]
    if len(given) != count or not all(isinstance(each, Axes) for each in given):
        raise SymfeatError(f"ax must be { {1: 'one', 2: 'a pair of'}.get(count, count) } Matplotlib Axes.")
    return given


def grid_of_panels(ax: Any, count: int) -> list[Axes]:
    """The axes that were given, or those of a new figure with a few in each row."""
    if ax is not None:
        return panels(ax.ravel() if isinstance(ax, np.ndarray) else ax, count)
    columns = count if count < 4 else 2 if count == 4 else 3 if count < 10 else 4
    lines = -(-count // columns)
    figure = pyplot.figure(figsize=(max(3.7 * columns, 5), 3.2 * lines + 0.4), layout="constrained")
    return [figure.add_subplot(lines, columns, place + 1) for place in range(count)]


def stacked(ax: Any, count: int, *, with_low: bool, shares_x: bool) -> list[list[Axes]]:
    """For each of `count` curves its axes, and perhaps low ones under them. They are those given, or a new figure's."""
    ratios = (3, 1)[: 1 + with_low]
    if ax is None:
        height = (4.8 if count == 1 else 2.2 + (1.9 if count < 4 else 1.4) * count) + 1.2 * with_low * count**0.5
        figure = pyplot.figure(figsize=(6.4, height), layout="constrained")
        ax = figure.subplots(count * len(ratios), sharex=shares_x, height_ratios=ratios * count)
        figure.align_ylabels()
    given = panels(np.ravel(ax) if isinstance(ax, np.ndarray | list | tuple) else ax, count * len(ratios))
    return [given[start : start + len(ratios)] for start in range(0, len(given), len(ratios))]


def make_logarithmic(ax: Axes, name: str, values: Floats) -> None:
    """Make an axis logarithmic. If a value is 0 or less, as a control's dose is, it is linear near 0 to keep it."""
    values, set_scale, axis = values[np.isfinite(values)], getattr(ax, f"set_{name}scale"), getattr(ax, f"{name}axis")
    if (values <= 0).any():
        sizes = np.abs(values[values != 0]) if values.any() else np.ones(1)
        least = max(sizes.min(), 1e-12 * sizes.max())  # what is smaller is a 0 with rounding
        set_scale("symlog", linthresh=10 ** np.floor(np.log10(least)), subs=range(2, 10))
        return
    set_scale("log")
    if values.max() < 300 * values.min():  # powers of ten alone would be too few, and Matplotlib's other labels collide
        is_narrow = values.max() < 5 * values.min()
        axis.set_major_locator(
            ticker.MaxNLocator(6, steps=[1, 2, 5]) if is_narrow else ticker.LogLocator(subs=(1, 2, 5))
        )
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(ticker.NullFormatter())


def colour(index: int | None) -> str:
    return GREY if index is None else COLOURS[index % len(COLOURS)]


def dashes(index: int) -> Any:
    return _DASHES[index % len(_DASHES)]


def points(ax: Axes, x: Floats, y: Floats, *, among: int, group: int | None = None) -> Any:
    """Draw points in grey, or in a group's colour and shape, smaller and fainter the more rows they are `among`."""
    size, alpha = (22, 0.85) if among <= 150 else (12, 0.6) if among <= 1000 else (6, 0.45)
    marker = "o" if group is None else _MARKERS[group % len(_MARKERS)]
    layer = 2.5 - len(x) / max(among, 1)  # a rare group lies on top of a common one
    return ax.scatter(x, y, s=size, alpha=alpha, color=colour(group), marker=marker, linewidths=0, zorder=layer)


def bars(ax: Axes, x: Floats, ends: Floats, *, among: int, group: int | None = None, across: bool = False) -> Any:
    """Draw error bars from columns low and high, upright or `across`, and fainter the more rows they are `among`."""
    thickness, alpha = (1.0, 0.7) if among <= 150 else (0.6, 0.35) if among <= 1000 else (0.4, 0.12)
    return (ax.hlines if across else ax.vlines)(x, *ends.T, color=colour(group), lw=thickness, alpha=alpha, zorder=1.4)


def name_axes(ax: Axes, across: str, up: str) -> None:
    ax.set_xlabel(textwrap.fill(across, 60, max_lines=1, placeholder=" …"), **LITERAL)
    ax.set_ylabel(textwrap.fill(up, 44, max_lines=2, placeholder=" …"), **LITERAL)
    ax.spines[["top", "right"]].set_visible(False)


def mark_dates(axis: Any, is_duration: bool, span: float, most_ticks: int | None = None) -> None:
    """Put dates or durations on an axis whose numbers are days, and which covers `span` of them."""
    if is_duration and span > 1:
        axis.set_major_formatter("{x:g} d")
    else:
        axis.set_major_locator(locator := dates.AutoDateLocator(minticks=2 if most_ticks else 5, maxticks=most_ticks))
        axis.set_major_formatter(dates.DateFormatter("%H:%M") if is_duration else dates.ConciseDateFormatter(locator))


def mark_whole_numbers(axis: Any, most: int = 8) -> None:
    axis.set_major_locator(ticker.MaxNLocator(most, integer=True, steps=[1, 2, 5]))


def name_ticks(ax: Axes, x: Floats, labels: Sequence[str]) -> None:
    """Name the places on the horizontal axis, at a slant if the names would collide."""
    fits = max(width(label, 8) + 4 for label in labels) * len(labels) <= room(ax)
    slant: dict[str, Any] = {"rotation": 40 if len(labels) < 13 else 90, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(x, labels, fontsize=8, **({} if fits else slant), **LITERAL)


def heat_map(ax: Axes, x: Floats, y: Floats, values: Floats, name: str, *, is_ratio: bool) -> None:
    """Colour cells from blue below 0 to red above it. As ratios, the values are their logarithms."""
    reach = float(np.abs(values[np.isfinite(values)]).max(initial=0.0)) or 1.0
    mesh = ax.pcolormesh(x, y, values, cmap="RdBu_r", vmin=-reach, vmax=reach, shading="nearest", rasterized=True)
    ax.set_facecolor("#e4e4e4")
    bar = ax.figure.colorbar(mesh, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
    if is_ratio:
        ratios = np.unique([float(f"{ratio:.2g}") for ratio in np.exp(min(reach, 200) * np.linspace(-0.85, 0.85, 5))])
        bar.set_ticks(np.log(ratios).tolist(), labels=[f"{ratio:g}" for ratio in ratios])
    bar.ax.tick_params(labelsize=8)
    bar.set_label(name, fontsize=8, **LITERAL)


def _legend(ax: Axes, artists: Sequence[Any], labels: Sequence[str], **style: Any) -> Legend:
    legend = ax.legend(artists, ["-"] * len(labels), **style)  # Matplotlib would skip a label that starts with _.
    legend.get_title().set(multialignment="center", **LITERAL)
    for entry, label in zip(legend.get_texts(), labels, strict=True):
        entry.set(text=label, **LITERAL)
    return legend


def key(ax: Axes, artists: Sequence[Any], labels: Sequence[str], title: str) -> Legend:
    """Draw a small legend within the axes."""
    return _legend(ax, artists, labels, title=title, fontsize=7, title_fontsize=7, framealpha=0.6)


def caption(ax: Axes, line: str) -> None:
    """Write a line at the foot of the whole figure."""
    ax.figure.supxlabel(line, fontsize=_LEGEND_SIZE, **LITERAL)


def room(ax: Axes) -> float:
    """The width of the axes, in points."""
    return float(ax.bbox.width * 72 / ax.figure.dpi)


def width(line: str, size: float, *, maths: bool = False) -> float:
    """The width of a line in points. It raises ValueError for maths that Matplotlib cannot set."""
    return float(text_to_path.get_text_width_height_descent(line, FontProperties(size=size), maths)[0])


def wrapped(words: str, size: float, space: float) -> list[str]:
    """The text in lines of about `space` points at most."""
    characters = max(20, int(len(words) * space / max(width(words, size), 1) * 0.95))
    glued = re.sub(r" = |(?<= [-+]) ", lambda match: match[0].replace(" ", "\0"), words)
    return [line.replace("\0", " ") for line in textwrap.wrap(glued, characters, break_on_hyphens=False)]


def explain(ax: Axes, entries: Sequence[Entry], notes: Sequence[str], *, drop: float = 0.0) -> None:
    """Draw the legend, headed by the notes, under the axes and `drop` points lower than usual, to hide no data."""
    labels = [shortened(label, 50) for _, label in entries]
    widths = [width(label, _LEGEND_SIZE) + 3.2 * _LEGEND_SIZE for label in labels]
    fitting = (n for n in range(len(labels), 1, -1) if sum(map(max, np.array_split(widths, n))) <= room(ax))
    below = ScaledTranslation(0, -(34 + drop) / 72, ax.figure.dpi_scale_trans)
    legend = _legend(
        ax,
        [artist for artist, _ in entries],
        labels,
        title="\n".join(wrapped(" ".join(notes), _LEGEND_SIZE, room(ax))) if notes else None,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=ax.transAxes + below,
        ncols=next(fitting, 1),
        frameon=False,
        fontsize=_LEGEND_SIZE,
        title_fontsize=_LEGEND_SIZE,
        columnspacing=1.0,
        handlelength=1.8,
        handletextpad=0.4,
    )
    for marker in legend.findobj(PathCollection):
        marker.set(sizes=[28], alpha=1)
