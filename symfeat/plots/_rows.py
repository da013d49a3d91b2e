"""The rows that a picture shows, and the made-up rows on which it draws the model."""

import dataclasses
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from symfeat._data.adapters import as_table
from symfeat._data.dates import as_dates
from symfeat._data.shuffle import shuffled_places
from symfeat._data.table import (
    Block,
    Column,
    Dates,
    Floats,
    Label,
    Labels,
    Table,
    in_level_order,
    missing_rows,
    order_of,
)
from symfeat._errors import DataError, Option, SymfeatError, collected_warnings, listing
from symfeat._families.classifier import class_indices
from symfeat._families.transformed import BackTransformed
from symfeat._language import nodes
from symfeat._language.calendar import date_text
from symfeat._language.nodes import Node
from symfeat._language.units import unit_of
from symfeat._model.fitted import Fitted
from symfeat._model.model import Model, fitted_of
from symfeat._model.system.model import SystemModel
from symfeat._model.units import by_leaf
from symfeat._model.variables import leaves
from symfeat._plan.plan import Plan
from symfeat._rows.levels import check_levels
from symfeat._rows.sample import Batch, Sample
from symfeat._units import labelled
from symfeat.plots._canvas import mark_dates, mark_whole_numbers, unquoted

MOST_POINTS = 10_000
_STEPS = 900  # A curve is drawn through at least so many points.
_REFINEMENTS = 7  # Each may double them.
_VISIBLE = 0.002  # A line that misses the curve by this share of its range is off by about a pixel.
_GOLDEN = 0.381966  # A point at this share of a step falls in line with no period.
_CYCLES = ("month", "day", "weekday", "dayofyear", "hour")


class Sweep(NamedTuple):
    """The horizontal axis of a curve."""

    label: str
    places: Floats  # where the rows stand on it
    steps: Floats  # where the curve is drawn
    values: Floats  # the input's value at each step


def shown(value: Label) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


@dataclass(frozen=True)
class PlottedRows:
    """The complete rows of the data, or a random sample of them."""

    model: Model
    batch: Batch
    target: Node
    sigma: Node | None
    notes: tuple[str, ...]  # sentences on the rows that are left out
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # inputs that the user holds

    @classmethod
    def of(cls, model: Model, sample: Sample) -> "PlottedRows":
        return cls.drawn(model, sample, sample.census.rows).checked()

    @classmethod
    def drawn(
        cls, model: Model, sample: Sample, total: int, pick: Callable[[Batch], Batch] = lambda batch: batch
    ) -> "PlottedRows":
        """Draw from the `total` rows that `pick` keeps."""
        rows = sample.table.rows

        def kept(batch: Batch) -> list[Batch]:
            batch = pick(batch)
            # At random, as every nth row could fall in step with a period in the data.
            return [batch.take(np.flatnonzero(shuffled_places(batch.numbers, rows, 0) < MOST_POINTS * rows // total))]

        batch = Batch.joined(sample.reduce(kept, operator.add))
        notes = (f"A random {batch.block.rows:,} of {total:,} rows.",) if batch.block.rows < total else ()
        return cls(model, batch, sample.target.node, sample.sigma, notes)

    def checked(self) -> "PlottedRows":
        check_levels(self.plan.levels, self.batch.block, self.batch.numbers)
        return self

    def at(self, given: Any) -> "PlottedRows":
        """The rows, with the model to be drawn at these values of some inputs."""
        if given is None:
            return self
        if not isinstance(given, Mapping) or any(np.ndim(value) for value in given.values()):
            raise SymfeatError(
                Option("at"), ' must give one value for each of some inputs, such as {"state": "treated"}.'
            )
        given = {self.plan.inputs.spelling(name): value for name, value in given.items()}
        if strangers := [repr(name) for name in given if name not in self.plan.used]:
            raise SymfeatError(
                Option("at"), f" names {listing(strangers)}, but the inputs are {listing(self.plan.used)}."
            )
        rows = dataclasses.replace(self, settings={name: self._held_value(name, v) for name, v in given.items()})
        if given:
            block = rows.grid({}, rows.settings).block(list(given))
            check_levels(self.plan.inputs.levels_within(list(given)), block)
        return rows

    def _held_value(self, name: str, value: Any) -> Any:
        """A value as `values` has them."""
        own, column = self.column(name), as_table({name: [value]}).column(name)
        if isinstance(own, Dates):
            return float(as_dates(column, name).days[0])
        if isinstance(own, Labels) != isinstance(value, str) or isinstance(column, Dates):
            kind = "text" if isinstance(own, Labels) else "numbers"
            raise SymfeatError(Option("at"), f" gives {name} the value {value!r}, but that column holds {kind}.")
        return value if isinstance(column, Labels) else float(column[0])

    def noting(self, note: str) -> "PlottedRows":
        return dataclasses.replace(self, notes=(*self.notes, note))

    def under(self, model: Model, own: NDArray[np.bool_]) -> "PlottedRows":
        """Some of the rows, with a model of their own."""
        return dataclasses.replace(self, model=model, batch=self.batch.take(np.flatnonzero(own))).checked()

    def __len__(self) -> int:
        return self.batch.block.rows

    @property
    def fitted(self) -> Fitted:
        return fitted_of(self.model)

    @property
    def plan(self) -> Plan:
        return self.fitted.plan

    @property
    def classes(self) -> tuple[Label, ...]:
        return () if self.model.classes is None else self.fitted.family.classes

    @property
    def time(self) -> str | None:
        """The column along which any differential equations run."""
        return None

    def runs(self, own: NDArray[np.bool_]) -> list["PlottedRows"]:
        """The rows behind each curve of a group."""
        return [self]

    @property
    def predicted(self) -> Node:
        """The model's own target."""
        return self.target if isinstance(self.model, SystemModel) else self.fitted.target

    @property
    def table(self) -> Table:
        return Table.of_block(self.batch.block)

    @property
    def mean_name(self) -> str:
        """The name of what `means` gives."""
        family, target = self.model.method.family, self.predicted
        if family.has_probabilities and not isinstance(self.model, SystemModel):
            return unquoted(family.of(self.classes).lines(target)[0].left_text())
        return labelled(unquoted(target), self.target_unit)

    @property
    def target_unit(self) -> str | None:
        return None if self.classes else unit_of(self.predicted, by_leaf(self.plan.inputs.units))

    def label(self, name: str) -> str:
        """An input's name with its unit."""
        return labelled(name, self.plan.inputs.units.get(name))

    @property
    def categories(self) -> list[str]:
        """The inputs that are text, or that the terms or the constants take level by level."""
        by_level = {each.inputs[0].value for each in self.plan.generated("onehot")} | {*self.plan.inputs.column_levels}
        tested = (block.terms[0] for block in self.plan.blocks if block.smooth and block.smooth.is_random)
        by_level |= {leaf.value for leaf in leaves(list(tested))}
        return [name for name in self.plan.used if name in by_level or isinstance(self.column(name), Labels)]

    @property
    def numeric(self) -> list[str]:
        """The inputs that can be an axis, in the map's order, but with exposures and those that do not vary last."""
        used = set(self.plan.used) - set(self.categories)
        names = [name for name in self.plan.inputs.names if name in used]
        weighted = nodes.input_names(self.plan.terms)
        return sorted(names, key=lambda n: (bool(np.all(self.values(n) == self.values(n)[0])), n not in weighted))

    def column(self, name: str) -> Column:
        column = self.batch.block.columns[name]
        return as_dates(column, name) if name in self.plan.signature.as_date else column

    def values(self, name: str) -> NDArray[Any]:
        """The column as an array, with a date in days since 1970, as Matplotlib counts them, and missing text empty."""
        column = self.column(name)
        if isinstance(column, Labels):
            return np.array([*column.levels, ""])[column.codes]
        return np.asarray(column.days if isinstance(column, Dates) else column, np.float64)

    def present(self, name: str) -> NDArray[Any]:
        """The values that are not missing, or else one that is."""
        values = self.values(name)[~missing_rows(self.column(name))]
        return values if len(values) else np.full(1, np.nan)

    def sweep(self, name: str, scale: Any) -> Sweep:
        """The axis along an input, with steps that are even under the Matplotlib transform `scale`.

        A date that the terms read by one part alone, such as its weekday, is drawn along that part.
        """
        values, column = self.axis(name), nodes.column(name)
        uses = {node for node in nodes.postorder(self.plan.terms) if column in node.args}
        if len(uses) > 1 or not uses or (part := uses.pop()).op not in _CYCLES:
            steps = spanning(values, _STEPS)
            if np.isfinite(ends := scale.transform(steps[[0, -1]])).all():
                steps[1:-1] = scale.inverted().transform(np.linspace(ends[0], ends[1], _STEPS))[1:-1]
            return Sweep(name, values, steps, steps)
        places = self.batch.values(part)
        steps, first = np.unique(places, return_index=True)
        return Sweep(unquoted(part), places, steps, values[first])

    def refined(self, sweep: Sweep, name: str, held: Mapping[str, Any]) -> Sweep:
        """The sweep, with more steps wherever straight lines would miss the curve, as at many cycles or a thin peak."""

        def curve(values: Floats) -> Floats:
            table = self.grid({name: values}, held)
            return self.scores(table).sum(axis=1) if len(self.classes) > 2 else self.means(table)

        if sweep.steps is not sweep.values:
            return sweep
        steps, heights = sweep.steps, curve(sweep.steps)
        probes = sweep.places[np.isfinite(sweep.places)]
        for _ in range(_REFINEMENTS):
            probes = np.union1d(probes, steps[:-1] + _GOLDEN * np.diff(steps))
            found = curve(probes)
            finite = found[np.isfinite(found)] if np.isfinite(found).any() else np.zeros(1)
            tolerance = _VISIBLE * np.ptp(finite) + 1e-9 * np.abs(finite).max()
            with np.errstate(invalid="ignore"):
                is_missed = np.abs(found - np.interp(probes, steps, heights)) > tolerance
            if not is_missed.any():
                break
            steps, order = np.unique(np.append(steps, probes[is_missed]), return_index=True)
            heights, probes = np.append(heights, found[is_missed])[order], probes[:0]
        return sweep._replace(steps=steps, values=steps)

    def effect(self, name: str) -> float:
        """How much the scores vary along an input, with the others at their typical values."""
        scores = self.scores(self.grid({name: self.present(name)}, self.typical([name])))
        scores = scores[np.isfinite(scores).all(axis=1)]
        return float(np.abs(scores - np.median(scores, axis=0)).mean()) if len(scores) else 0.0

    def mark(self, axis: Any, name: str) -> None:
        """Give the axis of a date its calendar, and that of whole numbers, such as years, whole ticks."""
        if isinstance(column := self.column(name), Dates):
            mark_dates(axis, column.is_duration, float(np.ptp(self.present(name))))
        elif axis.get_scale() == "linear" and not (self.present(name) % 1).any():
            mark_whole_numbers(axis)

    def axis(self, name: Any) -> Floats:
        if not isinstance(name, str) or name not in self.numeric:
            raise SymfeatError(
                f"along must name a numeric input of the model ({listing(self.numeric) or 'it has none'}), "
                f"not {name!r}."
            )
        if not np.isfinite(self.present(name)).all():
            raise DataError(
                f"The column {name!r} has an infinite value or none at all, which no axis can show. Remove such rows."
            )
        return self.values(name)

    def commonest(self, name: str, count: int) -> list[Any]:
        """Up to `count` levels of a category, in their order."""
        levels, counts = np.unique(self.present(name), return_counts=True)
        return in_level_order(levels[np.argsort(-counts, kind="stable")[:count]].tolist(), order_of(self.column(name)))

    def typical(self, apart_from: Sequence[str]) -> dict[str, Any]:
        """Each other input's median or commonest level. Both are values that occur, so the terms are defined there."""
        categories = self.categories
        typical = {
            name: self.commonest(name, 1)[0] if name in categories else median_low(self.present(name))
            for name in self.plan.used
        }
        return {name: self.settings.get(name, value) for name, value in typical.items() if name not in apart_from}

    def setting(self, name: str, value: Any) -> str:
        if not isinstance(column := self.column(name), Dates) or isinstance(value, str) or np.isnan(value):
            return f"{name} = {shown(value)}"
        return f"{name} = {timedelta(seconds=round(86400 * value)) if column.is_duration else date_text(value)}"

    def held_note(self, held: Mapping[str, Any]) -> list[str]:
        given = [self.setting(name, value) for name, value in held.items() if name in self.settings]
        typical = [self.setting(name, value) for name, value in held.items() if name not in self.settings]
        parts = [listing(given)] * bool(given) + [f"typical values: {listing(typical, 5)}"] * bool(typical)
        return [f"Model drawn at {', and at '.join(parts)}."] if held else []

    def grid(self, varied: Mapping[str, Floats], held: Mapping[str, Any]) -> Table:
        rows, columns = max(map(len, varied.values()), default=1), dict[str, Column]()
        for name, value in {**held, **varied}.items():
            if isinstance(value, str):
                columns[name] = Labels(np.zeros(rows, np.intp), (value,))
            else:
                values, own = np.full(rows, value, np.float64), self.column(name)
                columns[name] = Dates(values, None, own.is_duration) if isinstance(own, Dates) else values
        return Table.of_block(Block(columns, rows))

    def scores(self, table: Table) -> Floats:
        """A column for each score."""
        with collected_warnings():  # the picture itself shows where the model is unreliable
            return np.asarray(self.model.decision_function(table, unknown="nan")).reshape(table.rows, -1)

    def observed(self) -> Floats:
        """The target, or the place of each row's class among the classes."""
        if self.classes:
            return class_indices(self.classes, self.batch, self.target).astype(np.float64)
        return self.batch.values(self.target)

    def offsets(self, table: Table) -> Floats:
        return np.asarray(self.evaluated(self.plan.offsets, table).sum(axis=1))

    def evaluated(self, parts: Sequence[Node], table: Table) -> Floats:
        """A column for each part of the model."""
        return self.batch.engine.evaluator(tuple(parts))(table.block(nodes.input_names(parts)))

    def interval(self, table: Table, band: str, level: float) -> Floats:
        return np.asarray(self.model.predict_interval(table, level=level, kind=band, unknown="nan"))

    def bars(self) -> Floats | None:
        """The low and high ends of the error bars, one sigma from `observed` on the scale of the fit."""
        if self.sigma is None:
            return None
        family = self.fitted.family
        centres = self.batch.values(family.response(self.target))[:, None]
        ends = centres + np.outer(self.batch.values(self.sigma), [-1, 1])
        return family.mapped_interval(centres, ends) if isinstance(family, BackTransformed) else ends

    def means(self, table: Table) -> Floats:
        """What the model expects of `observed`: a value, the probability of the second class, or the class's place."""
        with collected_warnings():
            if self.model.method.family.has_probabilities:
                return np.asarray(self.model.predict_proba(table, unknown="nan")[:, 1])
            if self.classes:
                return np.heaviside(self.scores(table)[:, 0], 1.0)
            return np.asarray(self.model.predict(table, unknown="nan"))


def spanning(values: Floats, count: int, margin: float = 0.0) -> Floats:
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    pad = (high - low) * margin if high > low else max(abs(low), 1.0) / 20
    return np.linspace(low - pad, high + pad, count)


def check_model(model: Any) -> None:
    if isinstance(model, SystemModel):
        raise SymfeatError("This plot needs a formula for one target. For a system, plot its curve or its residuals.")
    if not isinstance(model, Model):
        raise SymfeatError(
            f"This plot needs a model from fit, choice.best or fits[level], not a {type(model).__name__}."
        )
