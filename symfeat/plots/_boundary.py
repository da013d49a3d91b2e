"""`boundary`: a classifier's regions, among the inputs (X-space) and among the terms (Z-space)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symfeat._checks import check_choice
from symfeat._data.table import Floats, Label
from symfeat._errors import Option, SymfeatError, counted, method_option
from symfeat._families.classifier import class_indices
from symfeat._model.fitted import Kernel
from symfeat._model.model import Model, sample_for
from symfeat._solvers.kernel_ridge import kernel
from symfeat.plots._canvas import LITERAL, Axes, Entry, colour, explain, name_axes, panels, points, unquoted
from symfeat.plots._rows import PlottedRows, check_model, shown, spanning
from symfeat.plots._titles import entitle

_STEPS, _KERNEL_STEPS = 300, 120
_MOST_COORDINATES = 200  # So many axes of Z-space serve to find the direction in which the rows spread.


@dataclass(frozen=True)
class _Plane:
    """Two coordinates for each row, and the model's scores at any such coordinates."""

    names: Sequence[str]
    places: Sequence[Floats]
    scores: Callable[[Floats, Floats], Floats]
    notes: Sequence[str] = ()
    steps: int = _STEPS


def boundary(
    model: Model,
    data: Any,
    target: Any = None,
    *,
    space: str = "x",
    along: Sequence[str] | None = None,
    ax: Any = None,
) -> Any:
    """Draw the rows by class, the region of each class, and the boundary between them.

    Parameters
    ----------
    model : Model
        Any classifier, or least squares or kernel ridge on a target of -1 and 1.
    data, target, ax
        As in `curve`.
    space : {"x", "z", "both"}, default "x"
        Whether the axes are two inputs, or the terms, among which the boundary is straight. "both" draws each.
    along : pair of str, optional
        The two inputs of X-space, by default the first two. Others are held at their median or commonest level.

    Returns
    -------
    Axes
        For "both" it is a pair.

    Examples
    --------
    >>> from symfeat import plots
    >>> data = {"a": [0, 1, 0, 3, 0, -3], "b": [0, 0, 1, 0, 3, -1], "inside": [1, 1, 1, 0, 0, 0]}
    >>> left, right = plots.boundary(sf.fit("a**2, b**2", data, "inside", method="perceptron"), data, space="both")
    """
    check_model(model)
    check_choice("space", space, "x", "z", "both")
    if model.report.error_rate is None:
        raise SymfeatError(
            "This model is a regression, so it has no decision boundary. Plot its curve, or fit with ",
            method_option("Logistic"),
            ", with ",
            method_option("Perceptron"),
            ", or by least squares on a target of -1 and 1.",
        )
    rows = PlottedRows.of(model, sample_for(model, data, target))
    classes = rows.classes or (-1, 1)
    indices = class_indices(classes, rows.batch, rows.target)
    spaces = "xz" if space == "both" else space
    planes = [_x_plane(rows, along) if each == "x" else _z_plane(rows) for each in spaces]
    axes = panels(ax, len(planes))
    for each, plane, panel in zip(spaces, planes, axes, strict=True):
        _draw(panel, plane, rows, classes, indices)
        if each == "x":
            rows.mark(panel.xaxis, plane.names[0])
            rows.mark(panel.yaxis, plane.names[1])
            entitle(panel, model, as_boundary=len(classes) == 2)
        else:
            panel.set_title("Z-space", fontsize=10, **LITERAL)
    return (axes[0], axes[1]) if space == "both" else axes[0]


def _x_plane(rows: PlottedRows, along: Sequence[str] | None) -> _Plane:
    if len(rows.numeric) < 2:
        raise SymfeatError(
            f"A boundary in X-space needs two numeric inputs, and the model has {len(rows.numeric)}. "
            "Plot its curve, or pass ",
            Option("space", "z"),
            ".",
        )
    names = rows.numeric[:2] if along is None else along
    if not isinstance(names, list | tuple) or len(names) != 2 or names[0] == names[1]:
        raise SymfeatError(f"along must be two different inputs, such as {rows.numeric[:2]}, not {along!r}.")
    names = list(map(rows.plan.inputs.spelling, names))
    places, held = [rows.axis(name) for name in names], rows.typical(names)

    def scores(across: Floats, up: Floats) -> Floats:
        return rows.scores(rows.grid({names[0]: across, names[1]: up}, held))

    steps = _KERNEL_STEPS if isinstance(rows.fitted.body, Kernel) else _STEPS
    return _Plane(names, places, scores, rows.held_note(held), steps)


def _z_plane(rows: PlottedRows) -> _Plane:
    """Each coordinate is linear in the terms, and the two settle the class, so no row is drawn on the wrong side."""
    body, plan = rows.fitted.body, rows.plan
    terms = tuple(term for term in plan.terms if term.constant is None)
    if not terms:
        raise SymfeatError("The model has no term but the constant, so it has no boundary. Fit it with more terms.")
    scores = rows.scores(rows.table)
    if not np.isfinite(scores).all():
        raise SymfeatError("Some rows have no finite score, so they have no place in Z-space. Remove them.")
    if not isinstance(body, Kernel) and len(terms) == 2 and not plan.offsets:
        slopes = body.weights[:, [term.constant is None for term in plan.terms]]
        intercepts = body.weights @ [term.constant or 0.0 for term in plan.terms]
        places = list(rows.batch.evaluate(terms).T)
        return _Plane(list(map(unquoted, terms)), places, lambda *z: np.column_stack(z) @ slopes.T + intercepts)
    if scores.shape[1] == 3:
        first, *others = map(shown, rows.classes)
        names = [f"score of {other} − score of {first}" for other in others]
        places = list((scores[:, 1:] - scores[:, :1]).T)
        return _Plane(names, places, lambda a, b: np.column_stack([np.zeros(len(a)), a, b]))
    if scores.shape[1] > 3:
        raise SymfeatError(
            f"No flat view of Z-space shows the boundaries of {scores.shape[1]} classes among "
            f"{counted(len(terms), 'term')}. Pass ",
            Option("space", "x"),
            ", or fit one class against the rest.",
        )
    if isinstance(body, Kernel):  # the kernel with any one row is a linear coordinate of its space
        centres = body.dual.points[:: 1 + len(body.dual.points) // _MOST_COORDINATES]
        coordinates = kernel(rows.batch.evaluate(body.terms), centres, body.dual.gamma, body.dual.degree)
        note = "The kernel's space, with the boundary seen edge-on."
    elif len(terms) == 1:
        places = [rows.batch.values(terms[0]), scores[:, 0]]
        return _Plane([unquoted(terms[0]), "score"], places, lambda _, up: up[:, None])
    else:
        coordinates = rows.batch.evaluate(terms[:_MOST_COORDINATES])
        note = f"The space of {counted(len(terms), 'term')}, with the boundary seen edge-on."
    places = [_widest_direction(coordinates, scores[:, 0]), scores[:, 0]]
    return _Plane(["main direction along the boundary", "score"], places, lambda _, up: up[:, None], [note])


def _widest_direction(coordinates: Floats, score: Floats) -> Floats:
    """The first principal component of the standardised coordinates, once the score is taken out of them."""
    centred, score = coordinates - coordinates.mean(axis=0), score - score.mean()
    spreads = centred.std(axis=0)
    scaled = centred / np.where(spreads > 0, spreads, 1.0)
    rest = scaled - np.outer(score, score @ scaled / (score @ score or 1.0))
    direction = np.linalg.eigh(rest.T @ rest)[1][:, -1]
    component: Floats = rest @ direction * np.sign(direction[np.abs(direction).argmax()])
    return component


def _draw(ax: Axes, plane: _Plane, rows: PlottedRows, classes: tuple[Label, ...], indices: NDArray[np.intp]) -> None:
    across, up = np.meshgrid(*(spanning(place, plane.steps, margin=0.05) for place in plane.places))
    scores = np.clip(plane.scores(across.ravel(), up.ravel()), -1e100, 1e100)
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    second, best = np.sort(scores, axis=1)[:, -2:].T
    for index, own in enumerate(scores.T):
        lead = (own - np.where(own == best, second, best)).reshape(across.shape)
        if (lead > 0).any():
            ax.contourf(across, up, lead, levels=[0, 1e101], colors=[colour(index)], alpha=0.12)
            if index > 0 and (lead < 0).any():  # each edge of the first class is an edge of another too
                ax.contour(across, up, lead, levels=[0], colors="black", linewidths=1.5, zorder=3)

    target, entries = rows.fitted.target, list[Entry]()
    name = unquoted(target) if target.op == "input" else f"({unquoted(target)})"
    for index, label in enumerate(classes):
        x, y = (place[indices == index] for place in plane.places)
        entries.append((points(ax, x, y, among=len(rows), group=index), f"{name} = {shown(label)}"))
    ax.set(xlim=(across.min(), across.max()), ylim=(up.min(), up.max()))
    ax.locator_params(nbins=6)
    name_axes(ax, *map(rows.label, plane.names))
    explain(ax, entries, [*plane.notes, *rows.notes])
