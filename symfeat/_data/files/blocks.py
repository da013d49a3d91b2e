"""The rows of one text file or worksheet, in blocks. DuckDB reads what it can, and `Layout.rows` the rest."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from symfeat._data.files import duck
from symfeat._data.files.cells import Field, StrayCell
from symfeat._data.files.layout import Layout
from symfeat._data.files.records import TextFile
from symfeat._data.files.store import block_rows
from symfeat._data.table import Block, Column
from symfeat._errors import DataError

SMALL_FILE_BYTES = 2 << 20  # read in about the time that DuckDB takes to start

_CELLS_HELD_AS_TEXT = 1 << 17


def read_blocks(layout: Layout, fields: Mapping[int, Field]) -> Iterator[Block]:
    """`fields` gives the columns to read, by position."""
    grid, done = layout.grid, 0
    try:
        if isinstance(grid, TextFile) and _suits_duckdb(grid):
            # The careful way names the line of a fault, and reads on past a harmless one such as mixed line ends.
            with suppress(duck.Unreadable):
                for block in _fast_blocks(layout, grid, fields):
                    done += block.rows
                    yield block
                return
        rows = (cells for _, cells in islice(layout.rows(), done, None))
        while held := list(islice(rows, min(block_rows(len(fields)), _CELLS_HELD_AS_TEXT // layout.width + 1))):
            yield Block({field.name: field.read([row[i] for row in held]) for i, field in fields.items()}, len(held))
    except StrayCell as stray:
        position = next(i for i, field in fields.items() if field is stray.field)
        line = next((line for line, cells in layout.rows() if cells[position] == stray.cell), None)
        raise DataError(stray.explained(f"{f'on line {line} of' if line else 'in'} {grid.source}")) from None


def _suits_duckdb(file: TextFile) -> bool:
    size = file.source.size * (3 if file.source.is_gzip else 1)
    return size > SMALL_FILE_BYTES and file.separator != " " and file.encoding == "utf-8-sig"


def _fast_blocks(layout: Layout, file: TextFile, fields: Mapping[int, Field]) -> Iterator[Block]:
    columns = [f"c{i}" for i in range(layout.width)]

    def cells(*, header: bool) -> str:
        return f"""read_csv(
            {duck.PATHS}, columns = {dict.fromkeys(columns, "VARCHAR")}, delim = '{file.separator}',
            skip = {layout.first.line - 1}, header = {header}, quote = '"', escape = '"', comment = '',
            auto_detect = false, strict_mode = true, allow_quoted_nulls = false, hive_partitioning = false,
            compression = '{"gzip" if file.source.is_gzip else "none"}', buffer_size = 2097152
        )"""

    # The first test only spares most rows the others.
    tests = ["c0 BETWEEN '!' AND '~'", *(f"trim(replace({column}, chr(9), ' ')) <> ''" for column in columns)]
    is_row = " OR ".join(tests if len(columns) > 1 else [*tests, "c0 = ''"])
    numbers = ", ".join(f"{_plain_number(f'c{i}', field.mark)} AS number{i}" for i, field in fields.items())
    selected = ", ".join(_selected(i, field) for i, field in fields.items()) or "true"
    with duck.database([file.source], megabytes_per_thread=20 + layout.width // 4) as connection:
        # DuckDB counts the lines of a title in its own way, so check that it starts where we do.
        filled_rows = (row for row in layout.rows() if any(row.cells) or layout.width == 1)
        starts = {False: layout.first, layout.has_header: next(filled_rows, layout.first)}
        for header, (_, expected) in starts.items():
            found = connection.execute(f"FROM {cells(header=header)} WHERE {is_row} LIMIT 1").fetchall()
            if [(cell or "").strip() for row in found for cell in row] != expected[: layout.width]:
                raise duck.Unreadable
        # With one column, DuckDB gives a row for a blank line too.
        rows = f"{cells(header=layout.has_header)} WHERE {is_row if layout.width == 1 else 'true'}"
        filled = f"CASE WHEN {is_row} THEN 1 ELSE 0 END::DOUBLE AS filled"
        query = f"SELECT {selected}, {filled}, {_spanning(columns, file)} FROM (SELECT *, {numbers} FROM {rows})"
        batches = duck.batches(connection, query, block_rows(len(fields)))
        yield from _without_padding(_until_stray_quotes(batches, file, layout.width), fields)


def _spanning(columns: Sequence[str], file: TextFile) -> str:
    """A record that may hide rows, without its quotes; NULL for any other."""
    record = f"""concat_ws('{file.separator}', {", ".join(f"coalesce({column}, '')" for column in columns)})"""
    holds_separator = " OR ".join(f"contains({column}, '{file.separator}')" for column in columns)
    spanning = f"CASE WHEN contains(replace({record}, chr(13), chr(10)), chr(10)) THEN {record} END"
    return f"CASE WHEN {holds_separator} THEN {spanning} END AS spanning"


def _until_stray_quotes(batches: Iterator[Any], file: TextFile, width: int) -> Iterator[Any]:
    for batch in batches:
        if any(file.hides_rows(record, width) for record in batch.column("spanning").drop_null().to_pylist()):
            raise duck.Unreadable
        yield batch


def _without_padding(batches: Iterator[Any], fields: Mapping[int, Field]) -> Iterator[Block]:
    """As in `Layout.rows`, rows of only separators are held back until data follows them."""
    empty_rows = 0
    for batch in batches:
        filled = np.flatnonzero(duck.floats(batch.column("filled")))
        end = int(filled[-1]) + 1 if len(filled) else 0
        if end:
            while count := min(empty_rows, block_rows(len(fields))):
                yield Block({field.name: field.read([""] * count) for field in fields.values()}, count)
                empty_rows -= count
            yield Block({field.name: _column(batch.slice(0, end), i, field) for i, field in fields.items()}, end)
        empty_rows += batch.num_rows - end


def _plain_number(cell: str, mark: str) -> str:
    """NaN for any other cell, which is then handed over as text for the `Field` to judge."""
    # DuckDB would read 1_2 as 12, and +-1 as -1.
    is_odd = f"contains({cell}, '_') OR contains({cell}, '+-')"
    if mark == ",":
        is_odd, cell = f"{is_odd} OR contains({cell}, '.')", f"replace({cell}, ',', '.')"
    return f"coalesce(CASE WHEN NOT ({is_odd}) THEN TRY_CAST({cell} AS DOUBLE) END, 'NaN'::DOUBLE)"


def _selected(position: int, field: Field) -> str:
    text = f"coalesce(c{position}, '')"
    if field.content != "number":
        return f"{text} AS text{position}"
    return f"number{position}, CASE WHEN isnan(number{position}) THEN {text} END AS text{position}"


def _column(batch: Any, position: int, field: Field) -> Column:
    text = batch.column(f"text{position}")
    if field.content != "number":
        return field.read_distinct(duck.labels(text))
    values = duck.floats(batch.column(f"number{position}"))
    if text.null_count < len(text):
        values = values.copy()
        values[np.isnan(values)] = np.asarray(field.read_distinct(duck.labels(text)))
    return field.markers.without_numbers(values)
