"""Which local files a path means, and the format of each, judged by its first bytes."""

import glob
import gzip
import os
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, BinaryIO, Literal

from symfeat._caching import cached_property
from symfeat._errors import DataError, read_option


@dataclass(frozen=True)
class InputFile:
    """A local file to read. It prints as its label, which is the name that the user knows it by."""

    path: Path  # absolute, so that nothing takes it for a URL
    label: str

    def __str__(self) -> str:
        return self.label

    @cached_property
    def format(self) -> Literal["text", "Parquet", "a workbook"]:
        if self._start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return "a workbook"
        # In text, PAR1 is the start of a name, and no control character follows it.
        return "Parquet" if self._start.startswith(b"PAR1\x15") else "text"

    @property
    def is_gzip(self) -> bool:
        return self._start.startswith(b"\x1f\x8b")

    @cached_property
    def _start(self) -> bytes:
        with _readable(self.label), self.path.open("rb") as handle:
            return handle.read(8)

    @contextmanager
    def opened(self, encoding: str | None = None) -> Iterator[IO[Any]]:
        """Opens the file as text, or as bytes if there is no encoding."""
        opener: Any = gzip.open if self.is_gzip else open
        with _readable(self.label):
            try:
                with opener(self.path, "rt" if encoding else "rb", encoding=encoding) as handle:
                    yield handle
            except UnicodeError:
                start = f"{self} is not a table, or its text is not {str(encoding).removesuffix('-sig').upper()}"
                option = read_option("encoding", "cp1252")
                raise DataError(f"{start}; name its encoding, such as utf-16 or ", option, ".") from None
            except (gzip.BadGzipFile, EOFError, zlib.error):
                raise DataError(f"{self} is not a whole gzip file; fetch or compress it again.") from None


def find_files(path: str) -> list[InputFile]:
    with _readable(path):
        if path == "-":
            return [_copied(sys.stdin.buffer, "standard input")]
        if os.path.isdir(path):
            return _parquet_folder(Path(path))
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "rb") as pipe:
                return [_copied(pipe, path)]
    matches = [] if os.path.exists(path) else glob.glob(os.path.expanduser(path), recursive=True)
    return [InputFile(Path(name).absolute(), name) for name in sorted(filter(os.path.isfile, matches)) or [path]]


@contextmanager
def _readable(label: str) -> Iterator[None]:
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


def _parquet_folder(folder: Path) -> list[InputFile]:
    # Spark and its kin keep their notes under names that start with _ or a point.
    paths = [p for p in sorted(folder.rglob("*")) if not any(part[0] in "._" for part in p.relative_to(folder).parts)]
    files = [InputFile(path.absolute(), str(path)) for path in paths if path.is_file()]
    # A damaged part must not be passed over.
    parts = [file for file in files if file.format == "Parquet" or file.path.suffix == ".parquet"]
    if not parts:
        raise DataError(f"{folder} is a folder with no Parquet in it; give a file, or a pattern such as '*.csv'.")
    return parts


def _copied(stream: BinaryIO, label: str) -> InputFile:
    """A temporary copy of a stream, which can be read only once. It lasts as long as the result."""
    with temporary_room(), tempfile.NamedTemporaryFile(prefix="symfeat-", delete=False) as copy:
        file = InputFile(Path(copy.name), label)
        weakref.finalize(file, file.path.unlink, missing_ok=True)
        shutil.copyfileobj(stream, copy)
    return file
