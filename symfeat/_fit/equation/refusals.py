"""The errors for an equation that has no finite fit, which name the row or the input at fault."""

from typing import NoReturn

import numpy as np

from symfeat._errors import DataError, Option, listing
from symfeat._fit.equation.draws import Guide, redraw
from symfeat._fit.equation.periodogram import peaks_of_target
from symfeat._fit.equation.problem import InMemory
from symfeat._fit.equation.separable import with_nodes
from symfeat._language import nodes
from symfeat._language.nodes import CONSTANT, Node
from symfeat._language.printing import text

_DRAWS = 64


def refuse_rows(held: InMemory) -> NoReturn:
    """Name a row that is outside the equation's domain even at the constants that suit the most rows."""
    objective, batch, few = held.objective, held.batch, held.few
    right, size = objective.separable.right, len(objective.start)
    draws = np.ones((size, 1, _DRAWS))
    guide = Guide(None, [peaks.frequencies for peaks in peaks_of_target(few)])
    redraw(few, few.groups, draws, np.ones((size, _DRAWS), bool), guide, np.random.default_rng(0))
    draws = np.clip(draws[:, 0].T, *objective.bounds)
    is_finite = np.isfinite(few.residuals(np.zeros(_DRAWS, np.intp), draws)).reshape(_DRAWS, -1)
    # Constants that suit every row are no help, as the fit has been held back from those that it needs.
    constants = {CONSTANT: draws[(is_finite.sum(axis=1) * ~is_finite.all(axis=1)).argmax()]}
    rows = np.flatnonzero(~np.isfinite(batch.evaluate((right,), constants)[:, 0]))
    if not 0 < len(rows) < batch.block.rows:
        batch.check_finite(objective.scales.atoms, held.values[:-1].T, "part")
        advice = "Look for rows outside its domain, such as a log of 0; or give "
        raise DataError(
            "No constants were found at which the equation has a finite value on every row. ",
            advice,
            Option("start"),
            ".",
        )

    row = batch.take(rows[[batch.numbers[rows].argmin()]])
    parts = tuple(node for node in nodes.postorder([right]) if node.args and nodes.input_names([node]))
    values = dict(zip(parts, row.evaluate(parts, constants)[0].tolist(), strict=True))
    part = right
    while inner := [arg for arg in part.args if not np.isfinite(values.get(arg, 0.0))]:
        part = inner[0]
    columns = {name: row.block.columns[name] for name in nodes.input_names([part])}
    inputs = {text(nodes.column(name)): own[0] for name, own in columns.items() if isinstance(own, np.ndarray)}
    where = f", where {listing([f'{name} = {value:g}' for name, value in inputs.items()])}" if inputs else ""
    test = next((f"{name} == {value:g}" for name, value in inputs.items()), "x == 0")
    (named,) = with_nodes([part], [nodes.column(objective.equation.names[i]) for i in objective.separable.order])
    raise DataError(
        f"The part {text(named)} is {values[part]} in row {row.numbers[0]} (counting from 0){where}, so that row is "
        f"outside the equation's domain. Remove such rows, or give the part a value there, as in where({test}, 1, ...)."
    )


def check_origin(held: InMemory) -> None:
    """Refuse a fit that has run into the limits of floating point because an input is far from 0."""
    plan, sample = held.objective.plan, held.objective.sample
    numbers = [nodes.column(name) for name in plan.used if name in sample.census.ranges]
    for place in (*numbers, *plan.trends.values()):
        if _has_fitted_origin(held.objective.separable.right, place):
            continue
        values = held.batch.values(place)
        low, high = float(values.min()), float(values.max())
        if max(low, -high) > 3 * (high - low):
            raise DataError(
                f"{text(place)} is so far from 0 that the constants of this curve pass the limits of floating "
                f"point. Shift it: write ({text(nodes.shifted(place, low))}) in its place, or divide it by {low:g}."
            )


def _has_fitted_origin(right: Node, place: Node) -> bool:
    """Whether it stands only in sums such as x - m, where no shift could help."""
    uses = [node for node in nodes.postorder([right]) if place in node.args]
    return bool(uses) and all(
        node.op in ("+", "-") and any(arg.op == "parameter" for arg in node.args) for node in uses
    )
