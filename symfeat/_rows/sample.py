"""The training rows, and the one way to pass over them: summarise each batch, then merge the summaries."""

import dataclasses
import functools
import math
import operator
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from symfeat._caching import cached_property
from symfeat._data.table import MOST_UNTHREADED, Block, Floats, Table, missing_rows, order_of, scan_spans
from symfeat._engine.choice import choose_engine
from symfeat._engine.evaluator import Parameters
from symfeat._engine.interface import Engine, InnerProducts
from symfeat._engine.missing import incomplete
from symfeat._errors import DataError, counted, listing, method_option
from symfeat._language import nodes
from symfeat._language.nodes import Node
from symfeat._language.printing import text

if TYPE_CHECKING:
    from symfeat._rows.folds import Folds

R = TypeVar("R")

# Columns for a target, weights, sigma or clusters that came as arrays. No table of a user's has these names.
TARGET, WEIGHT, SIGMA, CLUSTER = "\0target", "\0weight", "\0sigma", "\0cluster"

_VALUES_PER_BATCH = 1 << 19
_TYPICAL_ROWS = 256
_FEW_ROWS = 1 << 14
_MOST_HELD = 1 << 22  # values


@dataclass(frozen=True)
class Batch:
    """Complete rows of positive weight."""

    block: Block
    places: range | NDArray[np.intp]  # each row's place in the user's data
    weight: Floats | None
    engine: Engine

    @property
    def numbers(self) -> NDArray[np.intp]:
        """The places as an array, which most passes never need."""
        return np.arange(self.places.start, self.places.stop) if isinstance(self.places, range) else self.places

    @property
    def weights(self) -> Floats:
        return np.ones(self.block.rows) if self.weight is None else self.weight

    @property
    def total_weight(self) -> float:
        return float(self.block.rows if self.weight is None else self.weight.sum())

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        first = batches[0]
        if len(batches) == 1:
            return first
        weight = None if first.weight is None else np.concatenate([batch.weights for batch in batches])
        numbers = np.concatenate([batch.numbers for batch in batches])
        return cls(Block.joined([batch.block for batch in batches]), numbers, weight, first.engine)

    def take(self, rows: NDArray[np.intp] | slice) -> "Batch":
        weight = None if self.weight is None else self.weight[rows]
        if isinstance(rows, slice):
            return Batch(self.block.slice(rows.start, rows.stop), self.places[rows], weight, self.engine)
        return Batch(self.block.take(rows), self.numbers[rows], weight, self.engine)

    def evaluate(self, terms: tuple[Node, ...], parameters: Parameters | None = None) -> Floats:
        """A column for each term."""
        if not terms:
            return np.empty((self.block.rows, 0))
        return self.engine.evaluator(terms).on_this_thread(self.block, parameters or {})

    def values(self, term: Node) -> Floats:
        if term.op == "input" and isinstance(column := self.block.columns[term.value], np.ndarray):
            return np.asarray(column, np.float64)
        return self.evaluate((term,))[:, 0]

    def check_finite(self, terms: Sequence[Node], values: Floats, role: str = "term") -> None:
        if np.isfinite(values).all():
            return
        values = values.reshape(self.block.rows, -1)
        row, place = np.argwhere(~np.isfinite(values))[0]
        names = [name for name in nodes.input_names([terms[place]]) if not name.startswith("\0")]
        columns = {name: self.block.columns[name] for name in names}
        shown = [f"{name} = {column[row]:g}" for name, column in columns.items() if isinstance(column, np.ndarray)]
        raise DataError(
            f"The {role}{f' {text(terms[place])}' if names else ''} is {values[row, place]} in row {self.numbers[row]} "
            f"(counting from 0){f', where {listing(shown)}' if shown else ''}. Remove such rows, or change the {role}."
        )


@dataclass(frozen=True)
class Census:
    """What the first pass over the rows finds."""

    rows: int
    dropped: int
    weight: float  # the sum of the sample weights
    log_weight: float  # and of their logarithms
    ranges: Mapping[str, tuple[float, float]]
    typical: tuple[Block, ...]  # a few hundred rows in all, evenly spaced
    held: Batch | None = None  # all the rows, if they are few or `picked`, to spare later passes the picking

    def merge(self, other: "Census") -> "Census":
        ranges = dict(self.ranges)
        for name, (low, high) in other.ranges.items():
            least, most = ranges.get(name, (low, high))
            ranges[name] = min(low, least), max(high, most)
        sums = (self.weight + other.weight, self.log_weight + other.log_weight)
        return Census(self.rows + other.rows, self.dropped + other.dropped, *sums, ranges, self.typical + other.typical)


@dataclass(frozen=True)
class Target:
    node: Node  # to compute it
    shown: Node  # to print it
    named: bool = True  # False if it came as an array, and `shown` is only a letter of ours
    is_bool: bool = False


@dataclass(frozen=True)
class Weighting:
    """How much each row counts: a sample weight, or a known standard deviation, which gives the weight 1/σ²."""

    given: Node
    is_sigma: bool = False

    @property
    def weight(self) -> Node:
        return nodes.apply("/", nodes.ONE, nodes.power(self.given, 2)) if self.is_sigma else self.given

    @property
    def root(self) -> Node:
        return nodes.apply("/", nodes.ONE, self.given) if self.is_sigma else nodes.apply("sqrt", self.given)

    def on(self, batch: Batch) -> Floats:
        """The weight of each row, which must be within bounds."""
        name, least, most = ("sigma", 1e-50, 1e100) if self.is_sigma else ("sample_weight", 0, 1e100)
        if self.given.op == "input" and not isinstance(batch.block.columns[self.given.value], np.ndarray):
            raise DataError(f"{name} holds text or dates. Give a number for each row.")
        values = batch.values(self.given)
        if len(bad := np.flatnonzero(~((least <= values) & (values <= most)))):
            raise DataError(
                f"{name} is {values[bad[0]]:g} in row {batch.numbers[bad[0]]} (counting from 0). "
                f"{'Standard deviations' if self.is_sigma else 'Weights'} must be from {least} to 1e100."
            )
        return 1 / values**2 if self.is_sigma else values


@dataclass(frozen=True)
class Sample:
    """The rows that a fit or a score uses."""

    table: Table
    names: tuple[str, ...]  # the columns in use
    required: tuple[Node, ...]  # a row that lacks a value for any of these is dropped
    target: Target = Target(nodes.ZERO, nodes.ZERO)
    weighting: Weighting | None = None
    drop_missing: bool = True
    part: Callable[[NDArray[np.intp]], NDArray[np.bool_]] | None = None  # picks rows by number; others go unseen
    where: Node | None = None  # of the complete rows, only those on which this is 1
    size: int = 1  # the `map_size` of the terms, which has a say in the engine
    cluster: tuple[Node, ...] | None = None  # rows that share the value of any of these may share their noise
    folds: "Folds | None" = None  # for a choice within a fit, if groups or time order rule out random ones

    @cached_property
    def engine(self) -> Engine:
        return choose_engine(self.table.rows, self.size)

    @property
    def weight(self) -> Node | None:
        return None if self.weighting is None else self.weighting.weight

    @property
    def root_weight(self) -> Node:
        return nodes.ONE if self.weighting is None else self.weighting.root

    @property
    def sigma(self) -> Node | None:
        """Each row's standard deviation, if the user knows it."""
        return self.weighting.given if self.weighting and self.weighting.is_sigma else None

    @cached_property
    def _census(self) -> Census:
        return self._scan(functools.partial(self._count, type(self.table) is Table), Census.merge, len(self.names) // 4)

    @property
    def is_empty(self) -> bool:
        return self._census.rows == 0

    @property
    def census(self) -> Census:
        census = self._census
        if census.rows == 0:
            if self.table.rows == 0:
                raise DataError("The data has no rows.")
            absent = self._scan(
                lambda b: {n for n, c in b.columns.items() if missing_rows(c).all()}, set.intersection, 1
            )
            empty = [describe(node) for node in self.required if node.value in absent]
            cause = f"nothing is given for {listing(empty)}" if empty else "each lacks a value or has the weight 0"
            rows = counted(self.table.rows, "row") if self.part is None else "test rows, or of the training rows,"
            raise DataError(f"None of the {rows} can be used: {cause}.")
        return census

    def order_of(self, name: str) -> tuple[Any, ...]:
        """The order that a column's type declares for its levels, if it does."""
        return max((order_of(block.columns[name]) for block in self.census.typical), key=len)

    def gap_counts(self) -> Counter[Node]:
        """For each required value, the number of rows that lack it."""

        def count(block: Block) -> Counter[Node]:
            own = slice(None) if self.part is None else self.part(np.arange(block.start, block.start + block.rows))
            return Counter({node: int(missing[own].sum()) for node, missing in incomplete(self.required, block)})

        return self._scan(count, operator.add)

    def same_rows(self, **changes: Any) -> "Sample":
        """A copy with changes that keep the rows, so that these need not be counted again."""
        sample = dataclasses.replace(self, **changes)
        vars(sample)["_census"] = self._census
        if "target_range" in vars(self) and "target" not in changes:
            vars(sample)["target_range"] = self.target_range
        return sample

    def picked(self) -> "Sample":
        """A copy that picks out and weighs its rows once for all its passes, if they take little memory."""
        census, table = self.census, self.table
        is_plain = census.rows == table.rows and self.weighting is None
        if census.held or is_plain or type(table) is not Table or table.rows * len(self.names) > _MOST_HELD:
            return self
        held, _ = self._batch(table.block(self.names).slice(0, table.rows), census.dropped == 0)
        sample = self.same_rows()
        vars(sample)["_census"] = dataclasses.replace(census, held=held)
        return sample

    @property
    def target_is_text(self) -> bool:
        return self.target.node.op == "input" and self.table.kinds[self.target.node.value] == "text"

    def by_row(self, work: Callable[[Batch], Floats]) -> Floats:
        """A value for each row of the table, which is NaN where the sample leaves the row out."""
        values = np.full(self.table.rows, np.nan)
        for numbers, own in self.reduce(lambda batch: [(batch.numbers, work(batch))], operator.add):
            values[numbers] = own
        return values

    def check_size_of_target(self, name: str = "The target") -> None:
        if not 1e-140 < abs(size := max(self.target_range, key=abs) or 1) < 1e140:
            raise DataError(f"{name} reaches {size:g}, too extreme to square. Change its units.")

    @cached_property
    def target_range(self) -> tuple[float, float]:
        """The least and the greatest target. It is an error unless every one is a finite number."""
        if self.target_is_text:
            raise DataError(
                'The target holds text, and a regression needs numbers. Compare it, as in origin == "Japan", use ',
                method_option("Logistic"),
                " for classes, or convert it, with NaN for a missing value.",
            )
        node = self.target.node
        low, high = self.census.ranges.get(node.value, (-np.inf, np.inf))
        if math.isfinite(low) and math.isfinite(high):
            return low, high

        def extremes(batch: Batch) -> tuple[float, float]:
            values = batch.values(node)
            batch.check_finite([node], values, "target")
            return float(values.min()), float(values.max())

        return self.reduce(extremes, lambda a, b: (min(a[0], b[0]), max(a[1], b[1])))

    @property
    def target_centre(self) -> float:
        """A number among the targets. Taking it off first keeps their sums of squares from cancelling."""
        low, high = self.target_range
        # Under weights the ends of the range may count for next to nothing, and be far from all the rows that do.
        return low / 2 + high / 2 if self.weight is None else self.target_mean

    @cached_property
    def target_mean(self) -> float:
        (low, high), node, total = self.target_range, self.target.node, self.census.weight
        mean = self.reduce(lambda batch: float((batch.weights / total * batch.values(node)).sum()), operator.add)
        return min(max(mean, low), high)

    def inner_products(self, wanted: InnerProducts, parameters: Parameters) -> Floats:
        def summarise(batch: Batch) -> Floats:
            return batch.engine.inner_products(wanted, batch.block, parameters)[0]

        with np.errstate(all="ignore"):
            return self.reduce(summarise, operator.add, self.engine.values_held(wanted))

    def reduce(self, summarise: Callable[[Batch], R], merge: Callable[[R, R], R], width: int = 1) -> R:
        """One pass over the rows. No batch is empty, and in each `width` values for every row stay in cache."""
        complete, held = self.census.dropped == 0, self._census.held
        if held is not None:
            rows = held if held.engine is self.engine else dataclasses.replace(held, engine=self.engine)
            size = self._batch_rows(rows.block.rows, width)
            if rows.block.rows <= min(size, MOST_UNTHREADED):
                return summarise(rows)
            return scan_spans(rows.block.rows, lambda *span: summarise(rows.take(slice(*span))), merge, size)

        def work(block: Block) -> Any:
            batch, _ = self._batch(block, complete)
            return summarise(batch) if batch.block.rows else None

        result: R = self._scan(work, lambda a, b: b if a is None else a if b is None else merge(a, b), width)
        return result

    def _scan(self, work: Callable[[Block], R], merge: Callable[[R, R], R], width: int = 1) -> R:
        self.table.ready(self.names)
        return self.table.scan(self.names, work, merge, self._batch_rows(self.table.rows, width))

    def _batch_rows(self, rows: int, width: int) -> int:
        # Eight batches or more share out evenly among the cores, but each must repay handing it to a thread.
        worthwhile = max(_VALUES_PER_BATCH // self.size, 1 << 13)
        size = min(max(_VALUES_PER_BATCH // max(width, 1), 2048), max(rows // 8 + 1, worthwhile), 1 << 16)
        return size if rows <= size else _evened(rows, size)

    def _batch(self, block: Block, complete: bool) -> tuple[Batch, int]:
        """The block's usable rows, and the number that lack a value. `complete` says that none does."""
        batch = Batch(block, range(block.start, block.start + block.rows), None, self.engine)
        if self.part is not None:
            batch = _kept(batch, self.part(batch.numbers))
        seen = batch.block.rows
        if not complete and self.required:
            batch = _kept(batch, ~self._lacking(batch))
        dropped = seen - batch.block.rows
        if self.weighting is not None and batch.block.rows:
            weight = self.weighting.on(batch)
            batch = _kept(dataclasses.replace(batch, weight=weight), weight > 0)
        if self.where is not None and batch.block.rows:
            batch = _kept(batch, batch.values(self.where) == 1)
        return batch, dropped

    def _lacking(self, batch: Batch) -> NDArray[np.bool_]:
        lacking = np.zeros(batch.block.rows, bool)
        for node, missing in incomplete(self.required, batch.block):
            if not self.drop_missing and missing.any():
                raise DataError(
                    f"A value is missing for {describe(node)} in row {batch.places[missing.argmax()]} (counting from "
                    '0). Fill it in, or pass missing="drop".'
                )
            lacking |= missing
        return lacking

    def _count(self, is_local: bool, block: Block) -> Census:
        names = tuple([name for name, column in block.columns.items() if isinstance(column, np.ndarray)])
        total = self.table.rows
        is_few = block.rows == total <= min(_FEW_ROWS, _VALUES_PER_BATCH // (len(self.names) or 1))
        # Most tables have no gaps, and the ranges show that at no further cost. On few rows, looking costs little.
        is_hopeful = self.weighting is None and names == self.names and not is_few
        for complete in (True, False) if is_hopeful else (False,):
            batch, dropped = self._batch(block, complete)
            extremes = self.engine.ranges(batch.block, names).tolist() if names else []
            if not any(math.isnan(low) for low, _ in extremes):
                break
        ranges = {}
        for name, (low, high) in zip(names, extremes, strict=True):
            if math.isnan(low):  # The terms allow gaps in this column.
                values = batch.values(nodes.column(name))
                low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
            if low <= high:
                ranges[name] = low, high
        rows = batch.block.rows
        few = max(1, _TYPICAL_ROWS * block.rows // max(total, 1))
        typical = batch.block.take(np.arange(0, rows, (rows // few) | 1))
        log_weight = 0.0 if batch.weight is None else float(np.log(batch.weight).sum())
        holds = is_few and is_local and self.part is None  # Each fold would keep a copy of the rows.
        return Census(rows, dropped, batch.total_weight, log_weight, ranges, (typical,), batch if holds else None)


def _kept(batch: Batch, keep: NDArray[np.bool_]) -> Batch:
    return batch if np.count_nonzero(keep) == len(keep) else batch.take(keep.nonzero()[0])


def _evened(rows: int, size: int) -> int:
    """The size of an even number of equal batches."""
    return math.ceil(rows / (2 * math.ceil(rows / (2 * size))))


def describe(node: Node) -> str:
    ours = {TARGET: "the target", WEIGHT: "sample_weight", SIGMA: "sigma", CLUSTER: "cluster"}
    return ours.get(node.value.partition(" ")[0], f"the column {node.value!r}") if node.op == "input" else text(node)
