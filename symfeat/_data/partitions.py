"""The partitions of a Dask collection, as blocks."""

import abc
import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import dask
import numpy as np

from symfeat._data.table import Block, Kind, Table, of_kind
from symfeat._errors import DataError

# Dask's usual shuffles give rows as they arrive, and its tuning divides them according to the columns that are read.
_REPEATABLE = {"dataframe.shuffle.method": "tasks", "optimization.tune.active": False}


class Partitions(abc.ABC):
    def __init__(self, pattern: Table, known_lengths: tuple[int, ...] | None = None) -> None:
        self.pattern = pattern  # has the columns, but not the rows
        self.known_lengths = known_lengths
        self._counted = [known_lengths] if known_lengths else []

    @abc.abstractmethod
    def blocks(self, kinds: Mapping[str, Kind]) -> list[Any]:
        """A delayed `Block` of those columns for each partition."""

    def count(self, blocks: Sequence[Any]) -> tuple[int, ...]:
        return computed(*(block.rows for block in blocks))

    def lengths(self, blocks: Sequence[Any] = ()) -> tuple[int, ...]:
        """The rows in each block. Partitions that go by size are divided anew for other columns."""
        for lengths in self._counted:
            if len(blocks) in (0, len(lengths)):
                return lengths
        self._counted.append(self.count(blocks or self.blocks({})))
        return self._counted[-1]

    def joined(self, name: str, other: "Partitions") -> "Partitions | None":
        """The partitions with the other's one column, if Dask can compute both as one collection."""
        return None


class ArrayChunks(Partitions):
    def __init__(self, array: Any, as_table: Callable[[Any], Table]) -> None:
        array = array[:, None] if array.ndim == 1 else array
        if array.ndim != 2 or np.isnan(array.shape[1]):
            raise DataError(f"The data must have rows and a known number of columns, not the shape {array.shape}.")
        lengths = None if np.isnan(array.chunks[0]).any() else tuple(array.chunks[0])
        super().__init__(as_table(np.zeros((1, array.shape[1]), array.dtype)), lengths)
        self._array = array.rechunk({1: -1}) if array.numblocks[1] > 1 else array
        self._as_table = as_table

    def blocks(self, kinds: Mapping[str, Kind]) -> list[Any]:
        read = functools.partial(_block, self._as_table, kinds, False)
        return [dask.delayed(read)(chunk) for chunk in self._array.to_delayed().ravel()]


class FramePartitions(Partitions):
    def __init__(self, frame: Any, as_table: Callable[[Any], Table]) -> None:
        self._frame = _by_tasks(frame.to_frame(0) if frame.ndim == 1 else frame)
        super().__init__(as_table(self._frame._meta_nonempty))
        self._as_table = as_table
        self._keys = dict(zip(self.pattern.names, self._frame.columns, strict=True))
        self._series: dict[str, Any] = {}

    def blocks(self, kinds: Mapping[str, Kind]) -> list[Any]:
        own = {name: kind for name, kind in kinds.items() if name not in self._series}
        own = own or dict(list(self.pattern.kinds.items())[:1])
        frame = self._frame[[self._keys[name] for name in own]]  # which lets Dask read only these columns
        for name in kinds.keys() & self._series.keys():
            frame = frame.map_partitions(
                _with_series, name, self._series[name], enforce_metadata=False, align_dataframes=False
            )
            own[name] = kinds[name]
        read = functools.partial(_block, self._as_table, own if kinds else {}, True)
        with dask.config.set(_REPEATABLE):
            return [dask.delayed(read)(part) for part in frame.to_delayed()]

    def joined(self, name: str, other: Partitions) -> Partitions | None:
        if not isinstance(other, FramePartitions) or self.lengths() != other.lengths():
            return None
        both = copy.copy(self)
        both._series = {**self._series, name: other._frame[other._frame.columns[0]]}
        return both


def computed(*tasks: Any) -> tuple[Any, ...]:
    try:
        return tuple(dask.compute(*tasks))
    except ValueError as error:
        # Dask's own process scheduler wraps the error, and adds the worker's traceback to its message.
        raise getattr(error, "exception", error) from None


def _block(as_table: Callable[[Any], Table], kinds: Mapping[str, Kind], are_selected: bool, part: Any) -> Block:
    table = as_table(part)
    # Numbered columns are named by their place, which selecting some of them changes.
    own = dict(zip(kinds, table.names if are_selected else kinds, strict=False))
    return Block({name: of_kind(table.column(own[name]), kind) for name, kind in kinds.items()}, table.rows)


def _with_series(part: Any, name: str, series: Any) -> Any:
    """Pairs the rows by index if both have the same labels, and otherwise by position."""
    is_alike = series.index.is_unique and series.index.isin(part.index).all()
    return part.assign(**{name: series if is_alike else series.array})


def _by_tasks(frame: Any) -> Any:
    """The frame with any method of shuffling that was given by name replaced, as it would override `_REPEATABLE`."""
    for step in frame.expr.walk():
        for name in {"method", "shuffle_method"}.intersection(step._parameters):
            if isinstance(method := step.operand(name), str) and method in ("disk", "p2p"):
                changed = frame.expr.substitute(step, step.substitute_parameters({name: "tasks"}))
                return _by_tasks(type(frame)(changed))
    return frame
