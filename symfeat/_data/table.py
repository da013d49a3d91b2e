"""Columns by name: a `Table` as the user gave it, and a `Block` of rows ready to compute on."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from symfeat._errors import DataError, listing, nearest

Floats: TypeAlias = NDArray[np.float64]

# A "category" holds numbers that the user marked as labels, so generators do not pick it up.
Kind: TypeAlias = Literal["number", "category", "text", "other"]


@dataclass(frozen=True)
class Labels:
    """A text column: each row's index into `levels`, or -1 where it is missing."""

    codes: NDArray[np.intp]
    levels: tuple[str, ...]

    @classmethod
    def of(cls, values: Iterable[str | None]) -> "Labels":
        index: dict[str, int] = {}
        codes = np.fromiter((-1 if v is None else index.setdefault(v, len(index)) for v in values), np.intp)
        return cls(codes, tuple(index))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Labels":
        return Labels(self.codes[rows], self.levels)

    def encode(self, known: Sequence[str]) -> Floats:
        """Each row's position in `known`: -1 for any other level, and NaN where it is missing."""
        position = {level: i for i, level in enumerate(known)}
        return np.array([*(position.get(level, -1) for level in self.levels), np.nan])[self.codes]


# Numbers keep their own dtype and layout, with NaN for a missing value, so that no input is copied whole.
Column: TypeAlias = NDArray[Any] | Labels


def missing_rows(column: Column) -> NDArray[np.bool_]:
    return column.codes < 0 if isinstance(column, Labels) else np.isnan(column)


@dataclass(frozen=True)
class Block:
    """Some rows of the columns that a computation uses."""

    columns: Mapping[str, Column]
    rows: int
    start: int = 0  # the number of the first row in the whole data

    def slice(self, start: int, stop: int) -> "Block":
        if start == 0 and stop >= self.rows:
            return self
        columns = {name: column[start:stop] for name, column in self.columns.items()}
        return Block(columns, min(stop, self.rows) - start, self.start + start)

    def take(self, rows: NDArray[np.intp]) -> "Block":
        return Block({name: column[rows] for name, column in self.columns.items()}, len(rows))

    def pieces(self, size: int) -> Iterator["Block"]:
        return (self.slice(start, start + size) for start in range(0, self.rows, size))


@dataclass(frozen=True)
class Table:
    """The user's data. Columns load on demand, so a faulty one matters only if it is used."""

    kinds: Mapping[str, Kind]
    rows: int
    load: Callable[[str], Column]
    positional: bool = False  # an array, whose columns have no names of their own

    def __len__(self) -> int:
        return self.rows

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.kinds)

    def column(self, name: str) -> Column:
        if name not in self.kinds:
            guess = nearest(name, self.kinds)
            remedy = f"Did you mean {guess!r}?" if guess else f"Its columns are {listing(self.names)}."
            raise DataError(f"The data has no column {name!r}. {remedy}")
        return self.load(name)

    def block(self, names: Iterable[str]) -> Block:
        return Block({name: self.column(name) for name in names}, self.rows)

    def with_column(self, name: str, kind: Kind, column: Column) -> "Table":
        kinds = {**self.kinds, name: kind}
        return Table(kinds, self.rows, lambda wanted: column if wanted == name else self.load(wanted))

    def renamed(self, names: Sequence[str]) -> "Table":
        """The same columns in the same order, under other names."""
        old = dict(zip(names, self.kinds, strict=True))
        return Table({new: self.kinds[old[new]] for new in names}, self.rows, lambda name: self.load(old[name]))


def position_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{i + 1}" for i in range(count))
