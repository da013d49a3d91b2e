"""A delimited text file as a `Table`. DuckDB holds the cells as text and converts a column when it is asked for."""

import csv
import glob
import os
import re
import tempfile
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from symfeat._data.layout import MISSING, SAMPLE_ROWS, Content, Layout, content_of_column, find_layout, is_gzip, tidy
from symfeat._data.table import Column, Floats, Kind, Labels, Table, position_names
from symfeat._errors import DataError

# A column without values is "other" so that generators leave it alone.
_KINDS: dict[Content, Kind] = {
    "number": "number",
    "boolean": "number",
    "word": "text",
    "date": "other",
    "missing": "other",
}

# With fewer values than this in the sample, a stray word could decide a column's kind.
_ENOUGH_VALUES = 20

# Python and DuckDB both read these patterns.
_COMMA_DECIMAL = r"[-+−]?\d*,\d+([eE][-+]?\d+)?"
_POINT_DECIMAL = r"[-+−]?\d*\.\d+([eE][-+]?\d+)?"
_MAYBE_THOUSANDS = r"[-+−]?[1-9]\d{0,2}[.,]\d{3}"


def read_file(
    path: str | os.PathLike[str],
    *,
    na: Sequence[str | float] = (),
    decimal: str | None = None,
    encoding: str = "utf-8",
    header: bool | None = None,
    sheet: str | None = None,
) -> Table:
    """Read a local file whose cells are separated by commas, semicolons, tabs or pipes."""
    if na or decimal or encoding != "utf-8" or header is not None or sheet:
        raise DataError("Options for reading a file are not supported yet.")
    layout = find_layout(Path(path))
    cells = _Cells(layout)
    if cells.rows == 0:
        raise DataError(f"{layout.path} has a header but no rows; add the data below it.")
    positions = _positions_by_name(layout, cells)
    contents = {name: cells.content(position) for name, position in positions.items()}
    kinds = {name: _KINDS[content] for name, content in contents.items()}
    if layout.has_header and not layout.first.cells[0] and kinds.get("column1") == "number":
        kinds["column1"] = "category"  # the row numbers that pandas and R write are not an input

    def load(name: str) -> Column:
        if contents[name] == "date":
            raise DataError(
                f"Column {name!r} of {layout.path} holds dates or times; "
                "turn them into numbers, such as days since the first, or leave the column out."
            )
        if contents[name] == "word":
            return cells.labels(positions[name])
        return cells.numbers(positions[name], name, boolean=contents[name] == "boolean")

    return Table(kinds, cells.rows, load, positional=not layout.has_header)


def _positions_by_name(layout: Layout, cells: "_Cells") -> dict[str, int]:
    header = layout.first.cells if layout.has_header else [""] * layout.width
    positions = [i for i, name in enumerate(header) if name or not cells.is_blank(i)]
    if not layout.has_header:
        return dict(zip(position_names(len(positions)), positions, strict=True))
    # An apostrophe before a sign only tells a spreadsheet that the name is not a formula.
    names = [re.sub(r"^'(?=[-+=@])", "", tidy(header[i])) or f"column{i + 1}" for i in positions]
    for name, count in Counter(names).items():
        if count > 1:
            raise DataError(f"{layout.path} has {count} columns named {name!r}; give each its own name.")
    return dict(zip(names, positions, strict=True))


def _is_present(column: str) -> str:
    return f"lower(stripped({column})) NOT IN {MISSING}"


def _comma_lead(cells: Iterable[str]) -> int:
    """How many more cells certainly have a decimal comma than certainly have a decimal point."""
    return sum(
        bool(re.fullmatch(_COMMA_DECIMAL, cell)) - bool(re.fullmatch(_POINT_DECIMAL, cell))
        for cell in cells
        if not re.fullmatch(_MAYBE_THOUSANDS, cell)
    )


class _Cells:
    """A file's rows, in columns c0, c1, .... Nothing from the user is ever part of a query's text."""

    def __init__(self, layout: Layout) -> None:
        import duckdb

        self._layout = layout
        self._lock = threading.Lock()
        self._database = duckdb.connect(
            config={"autoinstall_known_extensions": False, "autoload_known_extensions": False, "temp_directory": ""}
        )
        self._database.execute("SET enable_progress_bar = false")
        self._database.execute("CREATE MACRO stripped(cell) AS trim(replace(cell, chr(9), ' '))")
        unreadable = (duckdb.InvalidInputException, duckdb.IOException, OSError)
        is_read = False
        # DuckDB is trusted to skip one line at most, since it counts lines with quotes in its own way.
        if layout.sample and layout.sample[0].line == 1 + layout.has_header:
            with suppress(*unreadable):
                self._read(layout.path, header=layout.has_header)
                is_read = True
        if not is_read:
            try:
                self._read_checked_copy()
            except unreadable as error:
                raise DataError(
                    f"Cannot read {layout.path} ({str(error).splitlines()[0]}); "
                    "check that it is plain CSV and that the temporary folder has room."
                ) from error
        self.rows = int(self._select("count(*)")[0])

    def _read(self, path: Path, *, header: bool) -> None:
        columns = [f"c{i}" for i in range(self._layout.width)]
        is_row = " OR ".join(f"stripped({column}) <> ''" for column in columns)
        if len(columns) == 1:
            is_row += " OR c0 = ''"
        self._database.execute(
            f"""CREATE TABLE cells AS FROM read_csv(
                $path, columns = $columns, delim = $separator, header = $header, quote = '"', escape = '"',
                comment = '', auto_detect = false, strict_mode = true, allow_quoted_nulls = false,
                compression = $compression, hive_partitioning = false
            ) WHERE {is_row}""",
            {
                # Absolute and escaped, so that it is neither a URL nor a pattern.
                "path": glob.escape(str(path.absolute())),
                "columns": dict.fromkeys(columns, "VARCHAR"),
                "separator": self._layout.separator,
                "header": header,
                "compression": "gzip" if is_gzip(path) else "none",
            },
        )

    def _read_checked_copy(self) -> None:
        """The slow way, which names the line of any fault and evens out harmless ones such as mixed line ends."""
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "rows.csv")
            with copy.open("w", encoding="utf-8", newline="") as handle:
                writer = csv.writer(handle, delimiter=self._layout.separator)
                # DuckDB takes the first line end that it meets for the file's own, even one inside quotes.
                writer.writerow(range(self._layout.width))
                writer.writerows(row.cells for row in self._layout.rows())
            self._read(copy, header=True)

    def _select(self, expression: str, clauses: str = "") -> Any:
        """One value per row, in the file's order, masked where it is NULL."""
        with self._lock:
            return self._database.execute(f"SELECT {expression} AS value FROM cells {clauses}").fetchnumpy()["value"]

    def _sample(self, position: int) -> list[str]:
        return [cells[position] for _, cells in self._layout.sample if position < len(cells)]

    def is_blank(self, position: int) -> bool:
        return not any(self._sample(position)) and not len(
            self._select("1", f"WHERE stripped(c{position}) <> '' LIMIT 1")
        )

    def content(self, position: int) -> Content:
        values = [cell for cell in self._sample(position) if cell.lower() not in MISSING]
        if len(values) < _ENOUGH_VALUES and self.rows > len(self._layout.sample):
            values = self._select(f"c{position}", f"WHERE {_is_present(f'c{position}')} LIMIT {SAMPLE_ROWS}")
        return content_of_column(values)

    def labels(self, position: int) -> Labels:
        raw = Labels.of(self._select(f"coalesce(c{position}, '')"))
        tidied = Labels.of(None if level.lower() in MISSING else level for level in map(tidy, raw.levels))
        return tidied[raw.codes]

    def numbers(self, position: int, name: str, *, boolean: bool) -> Floats:
        column = f"c{position}"
        if boolean:
            value = f"CASE lower(stripped({column})) WHEN 'true' THEN 1 WHEN 'false' THEN 0 END::DOUBLE"
        else:
            # DuckDB would read 1_2 as 12.
            text = f"replace(replace(stripped({column}), '−', '-'), '_', '!')"
            if self._has_decimal_commas(position):
                value = f"TRY_CAST(replace(replace({text}, '.', '!'), ',', '.') AS DOUBLE)"
            else:
                plain = f"CASE WHEN NOT contains({column}, '_') THEN TRY_CAST({column} AS DOUBLE) END"
                value = f"coalesce({plain}, TRY_CAST({text} AS DOUBLE))"
        # NULL is left only for a cell that cannot be read.
        values = self._select(
            f"coalesce({value}, CASE WHEN ({_is_present(column)}) IS NOT TRUE THEN 'NaN'::DOUBLE END)"
        )
        if np.ma.is_masked(values):
            stray = self._select(column, f"LIMIT 1 OFFSET {values.mask.argmax()}")[0]
            raise self._stray_error(position, name, stray.strip(), boolean=boolean)
        return np.asarray(values)

    def _has_decimal_commas(self, position: int) -> bool:
        """The column's own cells decide. Where they leave it open, as 1,234 does, the file's other numbers do."""
        column = f"c{position}"
        if lead := _comma_lead(self._sample(position)):
            return lead > 0
        marked = f"contains({column}, ',') OR contains({column}, '.')"
        candidates = self._select(f"stripped({column})", f"WHERE {marked} LIMIT {SAMPLE_ROWS}")
        if not len(candidates):
            return False
        return (_comma_lead(candidates) or _comma_lead(c for _, cells in self._layout.sample for c in cells)) > 0

    def _stray_error(self, position: int, name: str, stray: str, *, boolean: bool) -> DataError:
        line = next((line for line, cells in self._layout.rows() if cells[position] == stray), None)
        shown = repr(stray if len(stray) <= 40 else f"{stray[:40]}...")
        where = f"Column {name!r} has {shown} {f'on line {line} of' if line else 'in'} {self._layout.path}"
        if boolean:
            return DataError(f"{where}, which is neither true nor false; correct it, or write NA if it is missing.")
        if re.fullmatch(_MAYBE_THOUSANDS, stray):
            return DataError(
                f"{where}, which could mean {re.sub('[.,]', '', stray)} or {stray.replace(',', '.')}; "
                "save the file with decimal points and no thousands separators."
            )
        if content_of_column([stray]) == "number":
            return DataError(
                f"{where}, which is not a plain number; write the whole column like -1234.5, "
                "with one kind of decimal mark and no thousands separators or units."
            )
        return DataError(f"{where}, which is not a number; correct it, or write NA if it is missing.")
