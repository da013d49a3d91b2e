"""Writing files: whole or not at all, and numbers that read back exactly."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from symfeat._data.table import Floats
from symfeat._errors import SymfeatError

_CELLS_PER_WRITE = 65_536
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_OTHER_FORMATS = frozenset(
    (".parquet", ".pq", ".feather", ".arrow", ".xlsx", ".xls", ".ods", ".json", ".jsonl", ".npy", ".npz", ".tsv")
) | {".gz", ".bz2", ".xz", ".zst", ".zip"}
_STREAMS = {"/dev/stdout": 1, "/dev/stderr": 2, "/dev/fd/1": 1, "/dev/fd/2": 2}


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[TextIO]:
    """A UTF-8 text handle whose contents replace `path` only if the block finishes."""
    target = Path(path)
    try:
        if str(target) in _STREAMS:
            # Opening it afresh would empty a file that the shell is appending to.
            with open(_STREAMS[str(target)], "w", encoding="utf-8", newline="", closefd=False) as handle:
                yield handle
        elif target.exists() and not target.is_file():
            with target.open("w", encoding="utf-8", newline="") as handle:
                yield handle
        else:
            with _replacing(Path(os.path.realpath(target))) as replacement:
                yield replacement
    except BrokenPipeError:
        raise  # the reader has had enough, as with `| head`; there is nothing to put right
    except OSError as error:
        raise SymfeatError(f"Cannot write {target} ({error.strerror or error}); {_remedy(error)}.") from None


@contextmanager
def _replacing(target: Path) -> Iterator[TextIO]:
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


def _remedy(error: OSError) -> str:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return "create its folder first, or choose another path"
    if isinstance(error, IsADirectoryError):
        return "give the name of a file"
    if isinstance(error, PermissionError):
        return "change the permissions, or choose another path"
    return "check that the disk has room, or choose another path"


def check_csv_name(path: str | None) -> None:
    """Refuse a name that promises another format."""
    if path is not None and (suffix := Path(path).suffix.lower()) in _OTHER_FORMATS:
        raise SymfeatError(
            f"The output is plain CSV, but {path} ends in {suffix}; end the name in .csv, and convert it later."
        )


def write_csv(handle: TextIO, header: Sequence[str], blocks: Iterable[Floats | Sequence[NDArray[Any]]]) -> None:
    """Write a header, then blocks of rows, with the shortest digits that read back exactly.

    A block is a 2-D array or a list of columns. A column of objects holds text, with None for a missing value.
    """
    blocks = iter(blocks)
    blocks = chain(list(islice(blocks, 1)), blocks)  # an error in the first block leaves nothing written
    handle.write(",".join(map(_text_cell, header)) + "\n")
    missing = '""' if len(header) == 1 else ""  # readers skip an empty line
    step = max(1, _CELLS_PER_WRITE // max(1, len(header)))
    for block in blocks:
        columns = block.T if isinstance(block, np.ndarray) else block
        for start in range(0, len(columns[0]), step):
            if isinstance(block, np.ndarray) and not np.isinf(rows := block[start : start + step]).any():
                handle.write(_as_json(rows)[2:-2].replace("],[", "\n").replace("null", missing) + "\n")
            else:
                cells = (_cells(column[start : start + step], missing) for column in columns)
                handle.write("\n".join(map(",".join, zip(*cells, strict=True))) + "\n")


def _as_json(values: NDArray[Any]) -> str:
    """orjson finds the shortest digits many times faster than `repr`. What is not finite becomes null."""
    import orjson

    plain = np.ascontiguousarray(values, np.float64 if values.dtype.kind == "f" else None)
    return orjson.dumps(plain, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def _cells(column: NDArray[Any], missing: str) -> list[str]:
    if column.dtype.kind in "OU":
        labels = column.tolist()
        written = {v: _text_cell(v) if isinstance(v, str) else missing if v is None else str(v) for v in set(labels)}
        return [written[label] for label in labels]
    cells = _as_json(column)[1:-1].replace("null", missing).split(",")
    for row in np.flatnonzero(np.isinf(column)):
        cells[row] = str(column[row])
    return cells


def _text_cell(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running the text as a formula."""
    text = f"'{text}" if text.startswith(_FORMULA_STARTS) else text
    return '"' + text.replace('"', '""') + '"' if not text or any(mark in text for mark in ',"\r\n') else text
