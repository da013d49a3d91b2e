"""Writing files: whole or not at all, and numbers that read back exactly."""

import csv
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from symfeat._data.table import Floats
from symfeat._errors import SymfeatError

_CELLS_PER_WRITE = 65_536
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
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


def write_csv(handle: TextIO, header: Sequence[str], blocks: Iterable[Floats]) -> None:
    """Write a header, then 2-D blocks of rows, with the shortest digits that read back exactly."""
    names = [f"'{name}" if name.startswith(_FORMULA_STARTS) else name for name in header]
    csv.writer(handle, lineterminator="\n").writerow(names)
    row_format = ",".join(["%r"] * len(header)) + "\n"
    missing = '""' if len(header) == 1 else ""  # readers skip an empty line
    step = max(1, _CELLS_PER_WRITE // max(1, len(header)))
    for block in blocks:
        for start in range(0, len(block), step):
            rows = block[start : start + step]
            handle.write((row_format * len(rows) % tuple(rows.ravel().tolist())).replace("nan", missing))
