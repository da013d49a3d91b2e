"""Writing files: whole or not at all, and numbers that read back exactly."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, TextIO, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from symfeat._data.table import Floats
from symfeat._data.threads import in_order
from symfeat._errors import SymfeatError

# A matrix, or a list of columns: NumPy arrays of numbers, or of labels as objects with None for a missing one, and
# Arrow arrays that are copied from another file. For CSV those must be text.
OutputBlock: TypeAlias = Floats | Sequence[Any]

_CELLS_PER_WRITE = 1 << 17
_MOST_THREADS = 4  # more would only hold memory, as writing is serial
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_SIGNED_NUMBER = r"^[-+]([$€£]?[\d.,]*([eE][-+]?\d+)?%?|[iI]nf)$"
_OTHER_FORMATS = {".feather", ".arrow", ".xlsx", ".xls", ".ods", ".json", ".jsonl", ".npy", ".npz", ".tsv"}
_COMPRESSIONS = {".gz", ".bz2", ".xz", ".zst", ".zip"}
_STREAMS = {"/dev/stdout": 1, "/dev/stderr": 2, "/dev/fd/1": 1, "/dev/fd/2": 2}
_REMEDIES: dict[type[OSError], str] = {
    FileNotFoundError: "create its folder first, or choose another path",
    NotADirectoryError: "create its folder first, or choose another path",
    IsADirectoryError: "give the name of a file",
    PermissionError: "change the permissions, or choose another path",
}


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[TextIO]:
    """A UTF-8 text handle whose contents replace `path` only if the block finishes."""
    target = Path(path)
    try:
        # Opening a standard stream afresh would empty a file that the shell is appending to.
        if (stream := _STREAMS.get(str(target))) or (target.exists() and not target.is_file()):
            with open(stream or target, "w", encoding="utf-8", newline="", closefd=not stream) as handle:
                yield handle
        else:
            with replacing(Path(os.path.realpath(target))) as replacement:
                yield replacement
    except BrokenPipeError:
        raise  # the reader has had enough, as with `| head`; there is nothing to put right
    except OSError as error:
        remedy = _REMEDIES.get(type(error), "check that the disk has room, or choose another path")
        raise SymfeatError(f"Cannot write {target} ({error.strerror or error}); {remedy}.") from None


@contextmanager
def replacing(target: Path) -> Iterator[TextIO]:
    """A new file that is renamed to `target` if the block finishes."""
    if target.exists():
        target.open("a").close()  # a rename alone would replace a read-only file
    temporary = target.with_name(f".symfeat-{os.urandom(8).hex()}.tmp")
    try:
        with temporary.open("x", encoding="utf-8", newline="") as handle:
            with suppress(OSError):  # there is no old file, or the file system has no modes
                shutil.copymode(target, temporary)
            yield handle
            handle.flush()
            os.fsync(handle.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def is_parquet_name(path: str | None) -> bool:
    """Whether the name asks for Parquet. Any other table is CSV, so a name that promises a third format is refused."""
    if (suffix := Path(path or "").suffix.lower()) in _OTHER_FORMATS | _COMPRESSIONS:
        raise SymfeatError(
            f"The output is plain CSV or Parquet, but {path} ends in {suffix}; end the name in .csv or .parquet."
        )
    return suffix in (".parquet", ".pq")


def written_to(path: str | None) -> AbstractContextManager[TextIO]:
    return nullcontext(sys.stdout) if path is None else atomic_write(path)


def write_table(
    path: str | None, header: Sequence[str], blocks: Iterable[OutputBlock], labels: DTypeLike = str
) -> None:
    """Writes CSV or Parquet, as the name asks. `labels` is the type of a column of objects."""
    with written_to(path) as handle:
        if is_parquet_name(path):
            _write_parquet(handle.buffer, header, blocks, labels)
        else:
            write_csv(handle, header, blocks)


def _write_parquet(handle: BinaryIO, header: Sequence[str], blocks: Iterable[OutputBlock], labels: DTypeLike) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def array(column: Any) -> Any:
        is_labels = isinstance(column, np.ndarray) and column.dtype == object
        return pa.array(column, pa.from_numpy_dtype(np.dtype(labels)) if is_labels else None, from_pandas=True)

    tables = (pa.Table.from_arrays(list(map(array, _columns(block))), list(header)) for block in blocks)
    first = next(tables)
    # Measurements seldom repeat, and looking for those that do would take most of the time.
    repeating = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(handle, first.schema, use_dictionary=repeating) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def write_csv(handle: TextIO, header: Sequence[str], blocks: Iterable[OutputBlock]) -> None:
    """Writes a header, then blocks of rows, with the shortest digits that read back exactly."""
    blocks = iter(blocks)
    blocks = chain(list(islice(blocks, 1)), blocks)  # an error in the first block leaves nothing written
    handle.write(",".join(map(_text_cell, header)) + "\n")
    step = max(1, _CELLS_PER_WRITE // max(1, len(header)))
    tables = map(_columns, blocks)
    pieces = ([column[i : i + step] for column in table] for table in tables for i in range(0, len(table[0]), step))
    handle.writelines(in_order(_lines, pieces, _MOST_THREADS))


def _columns(block: OutputBlock) -> Any:
    return block.T if isinstance(block, np.ndarray) else block


def _lines(columns: Sequence[Any]) -> str:
    """The rows as CSV. Arrow's writer would quote every label, and cannot write "" for a lone missing number."""
    import pyarrow as pa
    import pyarrow.compute as pc

    def cells(column: Any) -> Any:
        if not isinstance(column, np.ndarray):
            return _copied_cells(column)
        if column.dtype.kind in "OU":
            labels = column.tolist()
            spelt = {v: _text_cell(v) if isinstance(v, str) else str(v) for v in set(labels) - {None}}
            return pa.array(map(spelt.get, labels), pa.string())
        digits = pa.array(column, from_pandas=True).cast("string")
        # Arrow writes 1.0 as 1, which other programs would read as an integer. From 1e10 up it writes an exponent.
        if column.dtype.kind == "f" and (is_whole := (np.trunc(column) == column) & (abs(column) < 1e10)).any():
            return pc.if_else(is_whole, pc.binary_join_element_wise(digits, "0", "."), digits)
        return digits

    missing = '""' if len(columns) == 1 else ""  # readers skip an empty line
    lines = pc.binary_join_element_wise(*map(cells, columns), ",", null_handling="replace", null_replacement=missing)
    return "\n".join(lines.to_pylist()) + "\n"


def _copied_cells(cells: Any) -> Any:
    """Spells text from another file, where -4 is a number. Only the few cells that need it go through Python."""
    import pyarrow as pa
    import pyarrow.compute as pc

    is_number = pc.match_substring_regex(cells, _SIGNED_NUMBER)
    is_plain = pc.match_substring_regex(cells, r"^[^-=+@\t\r]")
    is_awkward = pc.or_(pc.match_substring_regex(cells, '[,"\r\n]'), pc.invert(pc.or_(is_number, is_plain)))
    texts = cells.filter(is_awkward).to_pylist()
    spelt = (_quoted(text) if re.match(_SIGNED_NUMBER, text) else _text_cell(text) for text in texts)
    return pc.replace_with_mask(cells, is_awkward, pa.array(spelt, pa.string()))


def _text_cell(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running the text as a formula."""
    return _quoted(f"'{text}" if text.startswith(_FORMULA_STARTS) else text)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if not text or any(mark in text for mark in ',"\r\n') else text
