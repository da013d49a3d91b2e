"""Columns that were read once, kept as binary: in memory if they are small, and otherwise in a temporary file."""

import bisect
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from symfeat._data.table import Block, Column, Kind, Labels, Table
from symfeat._errors import DataError
from symfeat._progress import progress

MEMORY_BYTES = 8 << 20
VALUES_PER_BLOCK = 1 << 18

# The blocks of some columns, and about how many rows they will hold in all, if that is known.
Reader: TypeAlias = Callable[[Sequence[str]], tuple[Iterable[Block], int | None]]


def block_rows(columns: int) -> int:
    return VALUES_PER_BLOCK // min(max(columns, 4), 128)


@contextmanager
def temporary_room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(
            f"Cannot keep the data in the temporary folder ({error.strerror}); "
            "free some room there, or set TMPDIR to a folder on a larger disk."
        ) from None


def stored_table(kinds: Mapping[str, Kind], read: Reader, *, positional: bool = False) -> Table:
    columns: dict[str, Column] = {}
    rows: int | None = None
    lock = threading.Lock()

    def prepare(names: Sequence[str]) -> int:
        nonlocal rows
        with lock:
            wanted = [name for name in dict.fromkeys(names) if name not in columns]
            if wanted or rows is None:
                block = _kept({name: kinds[name] for name in wanted}, read)
                if rows not in (None, block.rows):
                    raise DataError("The file changed while it was in use; read it again.")
                columns.update(block.columns)
                rows = block.rows
            return rows

    def read_ahead(names: Sequence[str]) -> None:
        prepare(names)

    def load(name: str) -> Column:
        prepare([name])
        return columns[name]

    return Table(kinds, lambda: prepare([]), load, positional, prepare=read_ahead)


def _kept(kinds: Mapping[str, Kind], read: Reader) -> Block:
    levels: dict[str, dict[str, int]] = {name: {} for name, kind in kinds.items() if kind == "text"}
    spool, starts = _Spool(), [0]
    offsets: dict[str, list[int]] = {name: [] for name in kinds}
    blocks, expected = read(list(kinds))
    for block in progress(blocks, "Reading the file", expected and -(-expected // block_rows(len(kinds)))):
        starts.append(starts[-1] + block.rows)
        for name, column in block.columns.items():
            if isinstance(column, Labels):
                index = levels[name]
                codes = [index.setdefault(level, len(index)) for level in column.levels]
                column = np.array([*codes, -1], np.intp)[column.codes]
            offsets[name].append(spool.append(column))

    def stored(name: str) -> Column:
        column = StoredColumn(spool, starts, offsets[name], np.dtype(np.intp if name in levels else np.float64))
        array = cast(NDArray[Any], column if spool.is_on_disk else column[:])
        return Labels(array, tuple(levels[name])) if name in levels else array

    return Block({name: stored(name) for name in kinds}, starts[-1])


class _Spool:
    """Bytes that move to a file without a name once they are many. It is not mapped, as that counts as memory."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MEMORY_BYTES, buffering=0)  # noqa: SIM115
        self._size = 0
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    @property
    def is_on_disk(self) -> bool:
        return self._size > MEMORY_BYTES

    def append(self, values: NDArray[Any]) -> int:
        offset, rest = self._size, np.ascontiguousarray(values).view(np.uint8).data
        self._size += len(rest)
        with temporary_room():
            while rest:
                rest = rest[self._file.write(rest) :]
        return offset

    def read_into(self, out: NDArray[Any], offset: int) -> None:
        if self.is_on_disk and hasattr(os, "preadv"):
            count = os.preadv(self._file.fileno(), [out.data], offset)
        else:
            with self._lock:
                self._file.seek(offset)
                count = self._file.readinto(out.data)
        if count != out.nbytes:
            raise DataError("The temporary copy of the data was cut short; check the disk that TMPDIR is on.")


class StoredColumn:
    """A column that gives an array when it is sliced, on any thread. Any other use reads it whole."""

    def __init__(self, spool: _Spool, starts: Sequence[int], offsets: Sequence[int], dtype: np.dtype[Any]) -> None:
        self._spool = spool
        self._starts = starts  # the first row of each block, then the number of rows
        self._offsets = offsets  # of each block in the spool
        self.dtype = dtype

    def __len__(self) -> int:
        return self._starts[-1]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    def __lt__(self, value: float) -> NDArray[np.bool_]:
        return np.asarray(self) < value

    def __getitem__(self, rows: Any) -> Any:
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            return self[:][rows]
        start, stop, _ = rows.indices(len(self))
        out, row = np.empty(max(stop - start, 0), self.dtype), start
        while row < stop:
            block = bisect.bisect_right(self._starts, row) - 1
            end = min(stop, self._starts[block + 1])
            offset = self._offsets[block] + (row - self._starts[block]) * out.itemsize
            self._spool.read_into(out[row - start : end - start], offset)
            row = end
        return out
