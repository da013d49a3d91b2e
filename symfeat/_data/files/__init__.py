"""Files as a `Table`. Opening reads only the head; the columns in use are then read in one pass, and kept."""

import os
from collections.abc import Sequence

from symfeat._data.files.cells import Markers, option
from symfeat._data.files.layout import find_layout
from symfeat._data.files.parquet import parquet_table
from symfeat._data.files.records import open_text, open_worksheet
from symfeat._data.files.sources import find_sources
from symfeat._data.files.text import text_table
from symfeat._data.table import Table
from symfeat._errors import DataError


def read_file(
    path: str | os.PathLike[str],
    *,
    na: Sequence[str | float] = (),
    decimal: str | None = None,
    encoding: str = "utf-8",
    header: bool | None = None,
    sheet: str | None = None,
) -> Table:
    """Open CSV, TSV, columns split by spaces, gzip, xlsx or Parquet, of any size.

    `path` is a file, a folder of Parquet, a pattern such as "logs/*.csv", or "-" for standard input. `na` adds markers
    of a missing value, such as -200. `decimal` ("." or ",") and `header` are judged from the first rows unless they
    are given. `sheet` names a sheet of a workbook.
    """
    if decimal not in (None, ".", ","):
        raise DataError(f"The decimal mark cannot be {decimal!r}; give a point or {option('decimal', ',')}.")
    markers = Markers.of([na] if isinstance(na, str | int | float) else na)
    label = os.fspath(path)
    first, *others = sources = find_sources(label)
    if odd := next((other for other in others if other.format != first.format), None):
        raise DataError(f"{first} is {first.format} but {odd} is {odd.format}; give files of one format.")
    if sheet is not None and first.format != "a workbook":
        raise DataError(f"{first} is not a workbook, so it has no sheet {sheet!r}; leave that option out.")
    if first.format == "Parquet":
        return parquet_table(sources, markers, is_folder=os.path.isdir(label))
    if first.format == "a workbook":
        decimal = decimal or "."
    grids = (
        open_text(source, encoding) if source.format == "text" else open_worksheet(source, sheet, decimal or ".")
        for source in sources
    )
    layouts = [layout for grid in grids if (layout := find_layout(grid, markers, header))]
    if not layouts:
        raise DataError(f"{label if others else first} is empty; give a file with rows of data.")
    return text_table(layouts, markers, decimal)
