"""Which local files a path means, and the format of each, judged by its first bytes."""

import glob
import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal

from symfeat._errors import DataError


@dataclass(frozen=True)
class InputFile:
    """A local file to read. It prints as its label, which is the name that the user knows it by."""

    path: Path  # absolute, so that nothing takes it for a URL
    label: str
    format: Literal["text", "Parquet", "a workbook"]
    is_gzip: bool
    size: int

    def __str__(self) -> str:
        return self.label


def find_files(path: str) -> list[InputFile]:
    with readable(path):
        if path == "-":
            return [_copied(sys.stdin.buffer, "standard input")]
        if os.path.isdir(path):
            return _parquet_folder(Path(path))
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "rb") as pipe:
                return [_copied(pipe, path)]
        return [_identified(Path(name), name) for name in matching(path)]


def matching(path: str) -> list[str]:
    """The files of a pattern, in order; or the path itself, if it exists or matches none."""
    matches = [] if os.path.exists(path) else glob.glob(os.path.expanduser(path), recursive=True)
    return sorted(filter(os.path.isfile, matches)) or [path]


@contextmanager
def readable(label: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise DataError(f"There is no file {label}; check the path.") from None
    except OSError as error:
        raise DataError(f"Cannot read {label} ({error.strerror}); check the path and its permissions.") from None


@contextmanager
def temporary_room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(
            f"Cannot keep the data in the temporary folder ({error.strerror or error}); "
            "free some room there, or set TMPDIR to a folder on a larger disk."
        ) from None


def _identified(path: Path, label: str) -> InputFile:
    with readable(label), path.open("rb") as handle:
        start, size = handle.read(8), path.stat().st_size
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return InputFile(path.absolute(), label, "a workbook", False, size)
    # In text, PAR1 is the start of a name, and no control character follows it.
    is_parquet = start.startswith(b"PAR1\x15")
    return InputFile(path.absolute(), label, "Parquet" if is_parquet else "text", start.startswith(b"\x1f\x8b"), size)


def _parquet_folder(folder: Path) -> list[InputFile]:
    # Spark and its kin keep their notes under names that start with _ or a point.
    paths = [p for p in sorted(folder.rglob("*")) if not any(part[0] in "._" for part in p.relative_to(folder).parts)]
    files = [_identified(path, str(path)) for path in paths if path.is_file()]
    # A damaged part must not be passed over.
    parts = [file for file in files if file.format == "Parquet" or file.path.suffix == ".parquet"]
    if not parts:
        raise DataError(f"{folder} is a folder with no Parquet in it; give a file, or a pattern such as '*.csv'.")
    return parts


def _copied(stream: BinaryIO, label: str) -> InputFile:
    """A temporary copy of a stream, which can be read only once. It lasts as long as the result."""
    with temporary_room():
        descriptor, name = tempfile.mkstemp(prefix="symfeat-")
        try:
            with open(descriptor, "wb") as copy:
                shutil.copyfileobj(stream, copy)
            file = _identified(Path(name), label)
        except BaseException:
            os.unlink(name)
            raise
    weakref.finalize(file, file.path.unlink, missing_ok=True)
    return file
