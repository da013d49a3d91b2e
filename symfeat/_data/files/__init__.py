"""Files as a `Table`. Opening reads only the head; the columns in use are then read in one pass, and kept."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from symfeat._data.files.contents import Contents
from symfeat._data.files.sources import find_files
from symfeat._data.table import Table
from symfeat._errors import DataError

LARGE_BYTES = 1 << 19


def read_file(
    path: str | os.PathLike[str],
    *,
    na: Sequence[str | float] = (),
    decimal: str | None = None,
    thousands: str | None = None,
    date_format: str | None = None,
    encoding: str = "utf-8",
    header: bool | None = None,
    skip: int | None = None,
    comment: str | None = None,
    sheet: str | None = None,
    text: Sequence[str] = (),
    separator: str | None = None,
    footer: int | None = None,
) -> Table:
    """Open CSV, TSV, columns split by spaces, gzip, xlsx or Parquet, of any size.

    `path` is a file, a folder of Parquet, a pattern such as "logs/*.csv", or "-" for standard input. `na` adds markers
    of a missing value, such as -200. `sheet` names a sheet of a workbook. The columns named in `text` hold labels, even
    if these look like numbers or like NA: only an empty cell or a marker in `na` is missing there.

    The rest are judged from the file unless they are given: the `decimal` mark, the `thousands` separator, the
    `date_format` as strptime spells it, whether there is a `header`, how many lines to `skip` above the table, the mark
    that starts a `comment` ("" for none), the `separator`, and how many lines of `footer` lie below the table.
    """
    return open_files(levels={}, **locals()).table()


def open_files(path: str | os.PathLike[str], levels: Mapping[str, Sequence[str]], **settings: Any) -> Contents:
    """The columns in `levels` are read as text, in which NA is missing unless it is a known level."""
    from symfeat._data.files.options import ReadOptions

    first, *_ = files = find_files(name := os.fsdecode(path))
    is_large = first.is_gzip or sum(file.path.stat().st_size for file in files) > LARGE_BYTES
    options = ReadOptions(levels, **settings, is_large=is_large)
    if odd := next((other for other in files if other.format != first.format), None):
        raise DataError(f"{first} is {first.format} but {odd} is {odd.format}; give files of one format.")
    if options.sheet is not None and first.format != "a workbook":
        raise DataError(f"{first} is not a workbook, so it has no sheet {options.sheet!r}; leave that option out.")
    if first.format == "Parquet":
        from symfeat._data.files.parquet import parquet_contents

        contents = parquet_contents(files, options, name if os.path.isdir(name) else None)
    else:
        from symfeat._data.files.text import text_contents

        contents = text_contents(files, options)
    contents.table().check_has(options.text)
    return contents
