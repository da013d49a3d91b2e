"""Columns that were parsed once, kept as NumPy arrays: the first in memory, and the rest in a temporary file."""

import bisect
import tempfile
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from symfeat._data.files.sources import temporary_room
from symfeat._data.table import Block, Column, Dates, Floats, Kind, Labels

MEMORY_BYTES = 8 << 20


def stored(kinds: Mapping[str, Kind], blocks: Iterable[Block]) -> Block:
    """Join the blocks into one, whose columns move to a temporary file as they grow."""
    levels: dict[str, dict[str, int]] = {name: {} for name, kind in kinds.items() if kind == "text"}
    offsets = {name: len(kinds) + i for i, name in enumerate(name for name in kinds if kinds[name] == "date")}
    store, zoned, dtypes, orders = _Store(), set(), {}, dict[str, tuple[str, ...]]()
    for block in blocks:
        matrix = np.empty((len(kinds) + len(offsets), block.rows))
        for position, name in enumerate(kinds):
            if isinstance(column := block.columns[name], Labels):
                orders[name] = max(orders.get(name, ()), column.order, key=len)
                codes = [levels[name].setdefault(level, len(levels[name])) for level in column.levels]
                column = np.array([*codes, -1])[column.codes]
            elif isinstance(column, Dates):
                if name in offsets:
                    matrix[offsets[name]] = np.nan if column.offset is None else column.offset
                    zoned |= set() if column.offset is None else {name}
                column = column.days
            else:
                dtypes[name] = column.dtype
            matrix[position] = column
        store.append(matrix)

    def values(position: int, dtype: Any = np.float64) -> Any:
        column = StoredColumn(store, position, np.dtype(dtype))
        return column if store.file else column[:]

    columns: dict[str, Column] = {}
    for position, (name, kind) in enumerate(kinds.items()):
        if kind == "text":
            columns[name] = Labels(values(position, np.intp), tuple(levels[name]), orders.get(name, ()))
        elif kind in ("date", "duration"):
            columns[name] = Dates(
                values(position), values(offsets[name]) if name in zoned else None, kind == "duration"
            )
        else:
            columns[name] = values(position, dtypes.get(name, np.float64))
    return Block(columns, store.starts[-1])


class _Store:
    """Blocks of rows, each a matrix with a row for each column."""

    def __init__(self) -> None:
        self.starts = [0]  # the first row of each block, then the number of rows
        self.file: IO[bytes] | None = None
        self.blocks: list[Callable[[], NDArray[Any]]] = []

    def append(self, matrix: Floats) -> None:
        self.starts.append(self.starts[-1] + matrix.shape[1])
        if self.starts[-1] * len(matrix) * matrix.itemsize <= MEMORY_BYTES:
            self.blocks.append(lambda: matrix)
            return
        with temporary_room():
            if self.file is None:
                self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                weakref.finalize(self, self.file.close)
            np.save(self.file, matrix)
        # A block is mapped only while it is copied from, as mapped pages count as the process's memory.
        offset = self.file.tell() - matrix.nbytes
        self.blocks.append(partial(np.memmap, self.file, np.float64, "r", offset, matrix.shape))


@dataclass(frozen=True, eq=False)
class StoredColumn:
    """A column that gives an array when it is sliced, on any thread. Any other use reads it whole."""

    store: _Store
    position: int
    dtype: np.dtype[Any]

    def __len__(self) -> int:
        return self.store.starts[-1]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    def __lt__(self, value: float) -> NDArray[np.bool_]:
        return np.asarray(self) < value

    def __getitem__(self, rows: Any) -> Any:
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            return self[:][rows]
        (start, stop, _), starts = rows.indices(len(self)), self.store.starts
        out = np.empty(max(stop - start, 0), self.dtype)
        for block in range(bisect.bisect_right(starts, start) - 1, bisect.bisect_left(starts, stop)):
            first = max(start, starts[block])
            part = self.store.blocks[block]()[self.position, first - starts[block] : stop - starts[block]]
            out[first - start : first - start + len(part)] = part
        return out
