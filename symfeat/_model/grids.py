"""The values at which a variable is shown, and which of them each row is nearest to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from symfeat._data.dates import as_dates
from symfeat._data.table import Block, Column, Dates, Floats, Labels, Table
from symfeat._engine.choice import computed
from symfeat._engine.missing import requirements
from symfeat._errors import DataError
from symfeat._language import nodes
from symfeat._language.calendar import date_text, days_of
from symfeat._language.categories import level_of
from symfeat._language.functions import CONDITIONS
from symfeat._language.nodes import Node
from symfeat._language.printing import name_of, text
from symfeat._model.fitted import Fitted
from symfeat._model.intervals import found_in
from symfeat._model.variables import Variable, varied
from symfeat._plan.plan import Plan
from symfeat._rows.levels import category_values, check_levels
from symfeat._rows.lookup import Category, Places
from symfeat._rows.sample import Batch, Sample, Weighting

OTHER = "(other)"  # the label of all the levels that no term names, as "other" is often a level itself


@dataclass(frozen=True, eq=False)
class Grid:
    """The points of a variable. The last is for a gap, and for a category the one before it is for any other level."""

    variable: Variable
    subject: Node  # what the labels are values of
    values: Column  # what its stand-in holds at each point
    labels: list[Any]  # a number, a level, a date or a band, and None for the gap
    bounds: Floats | Category  # where each point's rows begin, but for the first; or the lookup of the levels
    is_curve: bool = False
    is_date: bool = False

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def name(self) -> str:
        return name_of(self.subject)

    def places(self, block: Block) -> Places:
        """The point of each row."""
        if isinstance(self.bounds, Category):
            return self.bounds.positions(block)
        node, is_date = self.variable.node, isinstance(self.values, Dates)
        values = as_dates(block.columns[node.value], node.value).days if is_date else numbers_of(node, block)
        return np.where(np.isnan(values), len(self) - 1, np.searchsorted(self.bounds, values, "right"))


def made_up(grids: Sequence[Grid], places: Sequence[Places]) -> Block:
    """Rows at these points of the grids, for terms that are `varied`."""
    columns = {grid.variable.stand_in.value: grid.values[own] for grid, own in zip(grids, places, strict=True)}
    return Block(columns, len(places[0]))


def values_on(terms: tuple[Node, ...], block: Block) -> Floats:
    return computed(terms, len(terms), None, block) if terms else np.empty((block.rows, 0))


def numbers_of(node: Node, block: Block) -> Floats:
    return computed((node,), 1, None, block)[:, 0]


def sample_of(fitted: Fitted, table: Table) -> Sample:
    """The rows that have a prediction, with the model's own weights if the table has their columns."""
    plan, table = fitted.plan, fitted.plan.inputs.view(table)
    weight = found_in(table, fitted.sample_weight)
    own = [] if weight is None else [weight]
    names = tuple(dict.fromkeys([*plan.used, *nodes.input_names(own)]))
    required = requirements([*plan.outline, *own])
    sample = Sample(table, names, required, weighting=None if weight is None else Weighting(weight), size=plan.size)
    levels = plan.inputs.levels_within(plan.used)
    sample.reduce(lambda batch: check_levels(levels, batch.block, batch.numbers), lambda *_: None)
    return sample


def grid_of(variable: Variable, fitted: Fitted, sample: Sample, points: int) -> Grid:
    """A number gets at most so many points."""
    if variable.kind == "number":
        return _of_number(variable, fitted, sample, points)
    return _of_levels(variable, fitted, sample) if variable.kind == "level" else _of_bands(variable)


def _of_number(variable: Variable, fitted: Fitted, sample: Sample, points: int) -> Grid:
    """The values that occur if they are few, or else even steps over their range."""
    node = variable.node

    def thinned(values: Floats) -> Floats:
        distinct = np.unique(values[~np.isnan(values)])
        return np.append(distinct[:points], distinct[points:][-1:])

    values = sample.reduce(lambda batch: thinned(numbers_of(node, batch.block)), lambda a, b: thinned(np.append(a, b)))
    if np.isinf(values).any():
        raise DataError(f"{text(node)} has an infinite value. Remove such rows.")
    if len(values) > points:
        values = np.linspace(values[0], values[-1], points)
    ends = (0, 1) if node.op == "isna" else fitted.domain.ranges.get(node.value)
    is_flag = ends == (0, 1) and set(values.tolist()) <= {0, 1}
    is_date = node.op == "days" and fitted.domain.kinds.get(node.args[0].value) == "date"
    labels = [date_text(value) if is_date else value for value in values.tolist()]
    middles = values[:-1] / 2 + values[1:] / 2
    return Grid(
        variable,
        node.args[0] if is_date else node,
        np.append(values, np.nan),
        [*labels, None],
        middles,
        not is_flag,
        is_date,
    )


def _of_levels(variable: Variable, fitted: Fitted, sample: Sample) -> Grid:
    node = variable.node
    levels: list[Any] = list(dict.fromkeys([*fitted.plan.inputs.levels.get(node, ()), *variable.levels]))
    is_text = any(use.args[-1].op == "label" for use in variable.uses)
    levels = levels if is_text else sorted(levels)
    # A smooth fills a category's gaps with a value of its own, which means nothing to the user.
    filler = level_of(node.args[1]) if node.op == "coalesce" and is_shrunk(variable, fitted.plan) else None
    levels.sort(key=lambda level: level == filler)
    lookup = Category(node, np.zeros(0, np.intp), dict.fromkeys(levels, -1), -1)

    def others(batch: Batch) -> set[Any]:
        values = category_values(node, batch.block)[lookup.positions(batch.block) == len(levels)]
        if isinstance(values, Labels):
            return {values.levels[code] for code in np.unique(values.codes)[:2]}
        return set(np.unique(values)[:2].tolist())

    found = sample.reduce(others, lambda a, b: set(sorted(a | b)[:2]))
    values = Labels.of([*levels, "\0", None]) if is_text else np.array([*levels, math.inf, math.nan])
    labels = [None if label == filler else label for label in (*levels, found.pop() if len(found) == 1 else OTHER)]
    return Grid(variable, node if filler is None else node.args[0], values, [*labels, None], lookup)


def is_shrunk(variable: Variable, plan: Plan) -> bool:
    """Whether it is a category with a random intercept, which has no baseline."""
    uses = set(variable.uses)
    return variable.kind == "level" and any(b.kind == "smooth" and uses.issuperset(b.terms) for b in plan.blocks)


def _of_bands(variable: Variable) -> Grid:
    """Each band has the least value in it for its point."""
    starts: dict[float, tuple[Node, bool]] = {}  # each edge, and whether it belongs to the band below
    for test in (use for use in variable.uses if use.op in CONDITIONS):
        is_first = test.args[0] is variable.node
        edge = test.args[is_first]
        is_below = test.op in (("<=", ">") if is_first else ("<", ">="))
        value = days_of(level) if isinstance(level := level_of(edge), str) else float(level or 0)
        starts[math.nextafter(value, math.inf) if is_below else value] = edge, is_below
    bounds, name = np.array(sorted(starts)), text(variable.node)
    edges = [(text(edge), is_below) for edge, is_below in map(starts.__getitem__, bounds.tolist())]
    after = ["", *(f"{edge} {'<' if is_below else '<='} " for edge, is_below in edges)]
    before = [f" {'<=' if is_below else '<'} {edge}" for edge, is_below in edges]
    labels = [f"{low}{name}{high}" for low, high in zip(after, before, strict=False)]
    labels.append(f"{name} {'>' if edges[-1][1] else '>='} {edges[-1][0]}")
    values = np.array([math.nextafter(bounds[0], -math.inf), *bounds, math.nan])
    is_date = any(edge.op == "label" for edge, _ in starts.values())
    return Grid(variable, variable.node, Dates(values) if is_date else values, [*labels, None], bounds)


def baseline_of(grid: Grid, fitted: Fitted) -> int:
    """The point of a category at which its own terms are 0, or else its first."""
    variable = grid.variable
    if known := fitted.plan.inputs.levels.get(variable.node):
        return grid.labels.index(known[0])
    if is_shrunk(variable, fitted.plan):
        return 0
    uses = set(variable.uses)
    own = [term for term in fitted.plan.terms if (factors := nodes.factor_powers(term)) and uses.issuperset(factors)]
    values = values_on(varied(own or variable.uses, [variable]), made_up([grid], [np.arange(len(grid) - 1)]))
    return int((values == 0).all(axis=1).argmax())
