"""Columns by name: a `Table` as the user gave it, and a `Block` of rows ready to compute on."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from symfeat._caching import cached_property
from symfeat._data.threads import in_order, serial_blas
from symfeat._errors import DataError, listing, nearest
from symfeat._progress import progress
from symfeat._units import headings

Floats: TypeAlias = NDArray[np.float64]
Label: TypeAlias = str | float | int | bool  # of a class
R = TypeVar("R")

MOST_UNTHREADED = 10_000  # rows; BLAS shares out a longer dot product, which is slow and changes its last bits

# A "category" holds numbers that the user marked as labels, so generators do not pick it up.
Kind: TypeAlias = Literal["number", "category", "text", "date", "duration", "other"]


@dataclass(frozen=True)
class Labels:
    """A text column: each row's index into `levels`, or -1 where it is missing."""

    codes: NDArray[np.intp]
    levels: tuple[str, ...]
    order: tuple[str, ...] = ()  # of the levels, if the column's type declares one

    @classmethod
    def of(cls, values: Iterable[str | None]) -> "Labels":
        # A new level gets the next code as it is looked up, with no step of Python for each value.
        index = defaultdict[str | None, int](itertools.count().__next__, {None: -1})
        codes = np.fromiter(map(index.__getitem__, values), np.intp)
        return cls(codes, tuple(level for level in index if level is not None))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Labels":
        return Labels(self.codes[rows], self.levels, self.order)

    def renamed(self, levels: Iterable[str | None]) -> "Labels":
        """The column with a new text for each level, or None to make it missing. Levels that become equal merge."""
        return Labels.of([*levels, None])[self.codes]  # the code -1 picks the last

    def encode(self, known: Sequence[str]) -> Floats:
        """Each row's position in `known`: -1 for any other level, and NaN where it is missing."""
        position = {level: i for i, level in enumerate(known)}
        return np.array([*(position.get(level, -1) for level in self.levels), np.nan])[self.codes]


@dataclass(frozen=True)
class Dates:
    """A column of dates and times, or of durations. A time of day is the duration since midnight."""

    days: Floats  # since 1970-01-01 on the value's own clock, or a duration's length; NaN where it is missing
    offset: Floats | None = None  # the days by which that clock is ahead of UTC, if any has a zone; NaN if it has none
    is_duration: bool = False

    def __len__(self) -> int:
        return len(self.days)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Dates":
        return Dates(self.days[rows], None if self.offset is None else self.offset[rows], self.is_duration)


# Numbers keep their own dtype and layout, with NaN for a missing value, so that no input is copied whole.
# A large file's column, or its codes, may be any object that gives an array when it is sliced.
Column: TypeAlias = NDArray[Any] | Labels | Dates


def missing_rows(column: Column) -> NDArray[np.bool_]:
    if isinstance(column, Labels):
        return column.codes < 0
    return np.isnan(column.days if isinstance(column, Dates) else column)


def tagged(numbers: NDArray[Any], **tags: Any) -> Floats:
    """The numbers, with facts about their column. The dtype holds those, so that every slice keeps them."""
    return np.asarray(numbers, np.float64).view(np.dtype(np.float64, metadata=tags))


def tag_of(column: Column, name: str) -> Any:
    tags = None if isinstance(column, Labels | Dates) else column.dtype.metadata
    return tags.get(name) if tags else None


def with_order(column: Column, order: Iterable[Any]) -> Column:
    """The column with the order that its type declares for its levels.

    A sorted one says nothing, and must not be kept, as it may be that of one partition's levels alone.
    """
    levels: list[Any] = [str(level) if isinstance(column, Labels) else level for level in order]
    if isinstance(column, Dates) or levels == sorted(levels):
        return column
    return replace(column, order=tuple(levels)) if isinstance(column, Labels) else tagged(column, order=tuple(levels))


def order_of(column: Column) -> tuple[Any, ...]:
    return column.order if isinstance(column, Labels) else tag_of(column, "order") or ()


def in_level_order(levels: Iterable[R], order: Sequence[R]) -> list[R]:
    """The levels in their declared order, and then any others in sorted order."""
    places = {level: place for place, level in enumerate(order)}
    return sorted(levels, key=lambda level: (places.get(level, len(places)), level))


def is_boolean(column: Column) -> bool:
    return isinstance(column, np.ndarray) and (column.dtype == np.bool_ or bool(tag_of(column, "is_boolean")))


def kind_of(column: Column) -> Kind:
    if isinstance(column, Dates):
        return "duration" if column.is_duration else "date"
    return "text" if isinstance(column, Labels) else "number"


def of_kind(column: Column, kind: Kind) -> Column:
    """Part of a column, in the type of the whole. A part with no values does not show that type."""
    if kind not in ("text", "date", "duration") or kind_of(column) == kind or not missing_rows(column).all():
        return column
    rows = len(column)
    return Labels(np.full(rows, -1), ()) if kind == "text" else Dates(np.full(rows, np.nan), None, kind == "duration")


def _joined(parts: Sequence[Any]) -> Column:
    if isinstance(parts[0], Dates):
        offsets = [np.full(len(part), np.nan) if part.offset is None else part.offset for part in parts]
        offset = None if all(part.offset is None for part in parts) else np.concatenate(offsets)
        return Dates(np.concatenate([part.days for part in parts]), offset, parts[0].is_duration)
    if not isinstance(parts[0], Labels):
        whole: NDArray[Any] = np.concatenate(parts)
        return whole.view(parts[0].dtype) if parts[0].dtype.metadata else whole  # which holds its tags
    if all(part.levels is parts[0].levels for part in parts) and sum(map(len, parts)) > len(parts[0].levels):
        return replace(parts[0], codes=np.concatenate([part.codes for part in parts]))
    labels = Labels.of(part.levels[code] if code >= 0 else None for part in parts for code in part.codes.tolist())
    return replace(labels, order=max(map(order_of, parts), key=len))


@dataclass(frozen=True)
class Block:
    """Some rows of the columns that a computation uses."""

    columns: Mapping[str, Column]
    rows: int
    start: int = 0  # the number of the first row in the whole data

    def slice(self, start: int, stop: int) -> "Block":
        columns = {name: column[start:stop] for name, column in self.columns.items()}
        return Block(columns, min(stop, self.rows) - start, self.start + start)

    def take(self, rows: NDArray[np.intp]) -> "Block":
        return Block({name: column[rows] for name, column in self.columns.items()}, len(rows))

    @classmethod
    def joined(cls, blocks: Sequence["Block"]) -> "Block":
        if len(blocks) == 1:
            return blocks[0]
        columns = {name: _joined([block.columns[name] for block in blocks]) for name in blocks[0].columns}
        return cls(columns, sum(block.rows for block in blocks))

    def pieces(self, size: int) -> Iterator["Block"]:
        return (self.slice(start, start + size) for start in range(0, self.rows, size))


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """The user's data. Columns load on demand, so a faulty one matters only if it is used."""

    kinds: Mapping[str, Kind]
    count: int | Callable[[], int]  # of the rows; a file knows it only once it has been read
    load: Callable[[str], Column]
    positional: bool = False  # an array, whose columns have no names of their own
    index: Any = None  # of a pandas frame
    prepare: Callable[[Sequence[str]], object] | None = None  # reads several columns in one pass, ahead of `load`
    start: int = field(default=0, kw_only=True)  # the number of the first row, if this is part of some data
    # Some columns as they stand in a file: an Arrow array of each, for one batch of the table's rows after another.
    originals: Callable[[Sequence[str]], Iterator[list[Any]]] | None = field(default=None, kw_only=True)
    # A series with a text index is a column here. This gives it as one row, if its index has these inputs.
    as_row: "Callable[[Sequence[str]], Table | None] | None" = field(default=None, kw_only=True)
    units: Mapping[str, str] = field(default_factory=dict, kw_only=True)  # those that the names do not hold

    @classmethod
    def of_block(cls, block: Block) -> "Table":
        kinds = {name: kind_of(column) for name, column in block.columns.items()}
        return cls(kinds, block.rows, block.columns.__getitem__, start=block.start)

    @property
    def rows(self) -> int:
        return self.count() if callable(self.count) else self.count

    def __len__(self) -> int:
        return self.rows

    def __repr__(self) -> str:
        return f"<Table of {listing(self.names)}>"

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.kinds)

    @cached_property
    def all_units(self) -> dict[str, str]:
        """The units from the columns' names, from a row under those, and from the user."""
        return {name: heading.unit for name, heading in headings(self.names).items()} | dict(self.units)

    def _units_under(self, old: Mapping[str, str]) -> dict[str, str]:
        of_others = {name: unit for name, unit in self.units.items() if name not in self.kinds}  # such as constants
        return of_others | {new: self.all_units[name] for new, name in old.items() if name in self.all_units}

    def read_for(self, inputs: Sequence[str]) -> "Table":
        """The table as it is meant for a map with these inputs."""
        row = self.as_row(inputs) if self.as_row else None
        return self if row is None else row

    def divided_by_position(self) -> "Table":
        """The table, for work whose folds or test rows must be the same rows in every pass."""
        return self

    def check_has(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.kinds:
                guess = nearest(name, self.kinds)
                remedy = f"Did you mean {guess!r}?" if guess else f"Its columns are {listing(self.names)}."
                raise DataError(f"The data has no column {name!r}. {remedy}")

    def column(self, name: str) -> Column:
        return self.block([name]).columns[name]

    def ready(self, names: Sequence[str]) -> None:
        self.check_has(names)
        if self.prepare is not None:
            self.prepare(names)

    def block(self, names: Sequence[str]) -> Block:
        self.ready(names)
        return Block({name: self.load(name) for name in names}, self.rows, self.start)

    def scan(self, names: Sequence[str], work: Callable[[Block], R], merge: Callable[[R, R], R], size: int) -> R:
        """Summarise blocks of `size` rows on all cores, and merge the summaries in order."""
        whole = self.block(names)
        if whole.rows <= min(size, MOST_UNTHREADED):
            return work(whole.slice(0, size))
        return scan_spans(whole.rows, lambda start, stop: work(whole.slice(start, stop)), merge, size)

    def stream(self, names: Sequence[str], work: Callable[[Block], R], size: int) -> Iterator[R]:
        """The results of `work` on one block after another."""
        whole = self.block(names)
        return progress(map(work, whole.pieces(size)), "Writing", -(-whole.rows // size))

    def map_rows(self, names: Sequence[str], work: Callable[[Block], Any], pattern: Callable[[], Any]) -> Any:
        """An array with a row for each row. `pattern()` is an empty one like it, for a table that puts the work off."""
        return work(self.block(names))

    def with_column(self, name: str, kind: Kind, column: Column) -> "Table":
        def prepare(names: Sequence[str]) -> None:
            self.ready([other for other in names if other != name])

        def load(wanted: str) -> Column:
            return column if wanted == name else self.load(wanted)

        return Table({**self.kinds, name: kind}, self.count, load, prepare=self.prepare and prepare, units=self.units)

    def aliased(self, old: Mapping[str, str]) -> "Table":
        """Columns under new names. `old` gives the present name of each."""

        def prepare(names: Sequence[str]) -> None:
            self.ready([old[name] for name in names])

        kinds = {new: self.kinds[name] for new, name in old.items()}
        return Table(
            kinds,
            self.count,
            lambda name: self.load(old[name]),
            index=self.index,
            prepare=self.prepare and prepare,
            units=self._units_under(old),
        )


def scan_spans(rows: int, work: Callable[[int, int], R], merge: Callable[[R, R], R], size: int) -> R:
    """Call `work` on all cores with the start and stop of each span of `size` rows, and merge the results in order."""
    starts = range(0, rows, size)
    with serial_blas():
        summaries = in_order(lambda start: work(start, min(start + size, rows)), starts)
        return functools.reduce(merge, progress(summaries, "Passing over the rows", len(starts)))


@functools.lru_cache(maxsize=8)
def position_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{i + 1}" for i in range(count))
