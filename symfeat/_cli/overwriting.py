"""The checks of a command's output that come before any work. Above all, it never writes over what it reads."""

import contextlib
import os
import stat
import sys

from symfeat._data.files.sources import find_files
from symfeat._data.output import is_parquet_name
from symfeat._errors import DataError, SymfeatError


def check_table_output(output: str | None, *sources: str) -> None:
    check_output(output, *sources)
    is_parquet_name(output)  # This refuses a third format.


def check_output(output: str | None, *sources: str) -> None:
    """Refuses an output with no folder, and one that is a source under any name. Standard output counts too."""
    if output is not None and not os.path.isdir(folder := os.path.dirname(output) or "."):
        raise SymfeatError(f"Cannot write {output}, as there is no folder {folder}; create it, or choose another path.")
    for target, name in (output, output), (1, "Standard output"):
        if written := _filled_file(target):
            for path, label in (each for source in sources if source for each in _files(source)):
                if (read := _filled_file(path)) and os.path.samestat(read, written):
                    also = "" if label == name else f", as {label}"
                    raise SymfeatError(
                        f"{name} is also an input{also}, which writing would destroy; choose another path."
                    )


def _files(source: str) -> list[tuple[str | int, str]]:
    if source == "-":
        return [(sys.stdin.fileno(), "standard input")]
    with contextlib.suppress(DataError):  # reading will explain it
        if os.path.isdir(source) or not os.path.exists(source):
            return [(str(file.path), str(file)) for file in find_files(source)]
    return [(source, source)]


def _filled_file(path: str | int | None) -> os.stat_result | None:
    """The status of a regular file with something in it. A terminal, a pipe or an empty file has nothing to lose."""
    with contextlib.suppress(OSError):
        if path is not None and stat.S_ISREG((status := os.stat(path)).st_mode) and status.st_size:
            return status
    return None
