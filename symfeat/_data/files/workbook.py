"""A sheet of a workbook, as records of text, so that the rules for text files apply to it."""

import io
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import islice
from typing import Any
from zipfile import BadZipFile, ZipFile

from symfeat._data.files.cells import content_of_cell
from symfeat._data.files.delimited import starts_labels
from symfeat._data.files.options import ReadOptions
from symfeat._data.files.records import SAMPLE_ROWS, Dialect, Record
from symfeat._data.files.sources import InputFile
from symfeat._errors import DataError, listing, read_option


@dataclass(frozen=True)
class Worksheet:
    file: InputFile
    sheet: Any
    options: ReadOptions
    dialect: Dialect
    merged: Sequence[tuple[tuple[int, int], tuple[int, int]]]  # the corners of each merged cell

    def __reduce__(self) -> tuple[Any, ...]:
        """Lets a worker of a cluster open the file for itself."""
        return _worksheet, (self.file, self.options)

    def records(self, first_line: int) -> Iterator[Record]:
        """The rows that are not empty. A merged cell stands in each of its rows."""
        merged = {
            (row, left - self.sheet.start[1])
            for (top, left), (bottom, _) in self.merged
            for row in range(top + 1, bottom + 1)
        }
        cells = list[str]()
        for row, values in enumerate(_rows(self.file, self.sheet)):
            cells = [cells[i] if (row, i) in merged else self._spelt(v) for i, v in enumerate(values)]
            if row + 1 >= first_line and any(cells):
                comment = self.dialect.comment(cells[0])
                yield Record(row + 1, cells if comment is None else [comment.strip(), *cells[1:]], comment is not None)

    def spelt_columns(self) -> set[int]:
        """The columns that start with numbers in text, and with no true fraction, which would bring its own point."""
        rows = islice(_rows(self.file, self.sheet), self.options.skipped, self.options.skipped + SAMPLE_ROWS)
        cells = [cell for row in rows for cell in enumerate(row)]
        spelt = {i for i, value in cells if isinstance(value, str) and content_of_cell(value) == "number"}
        return spelt - {i for i, value in cells if type(value) is float and not value.is_integer()}

    def _spelt(self, value: object) -> str:
        if type(value) is float:  # it takes the decimal mark of those numbers that the sheet holds as text
            return repr(value).removesuffix(".0").replace(".", self.options.decimal or ".")
        if isinstance(value, timedelta):
            hours, rest = divmod(abs(value), timedelta(hours=1))
            return f"{'-' if value.days < 0 else ''}{hours}{str(rest)[1:]}"
        return str(value).strip()


def open_worksheet(file: InputFile, options: ReadOptions) -> tuple[Worksheet, list[Record]]:
    """The sheet and its first records."""
    sheet = _worksheet(file, options)
    return sheet, list(islice(sheet.records(options.skipped + 1), SAMPLE_ROWS))


def _rows(file: InputFile, sheet: Any) -> Iterator[list[Any]]:
    line = 0
    try:
        for row in sheet.iter_rows() if sheet.height else ():
            line += 1
            yield row
    except BaseException as error:
        if type(error).__name__ not in ("OverflowError", "PanicException"):  # the second cannot be imported
            raise
        raise DataError(
            f"Line {line + 1} of {file} has a date or duration out of range; clear it, or format it as a number."
        ) from None


def _has_numbers(file: InputFile, sheet: Any) -> bool:
    return any(type(value) in (int, float) for row in islice(_rows(file, sheet), SAMPLE_ROWS) for value in row)


def _with_errors_as_text(workbook: bytes) -> io.BytesIO:
    """The workbook with its errors, such as #N/A, marked as text. Calamine would give them as empty cells."""
    if not workbook.startswith(b"PK"):
        return io.BytesIO(workbook)
    with ZipFile(io.BytesIO(workbook)) as old, ZipFile(copy := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb' t="e"(?=[^<]*>)', b' t="str"', old.read(name)))
    return io.BytesIO(copy.getvalue())


def _worksheet(file: InputFile, options: ReadOptions) -> Worksheet:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    name, content = options.sheet, file.path.read_bytes()
    knows_merges = b"opendocument" not in content[:100]  # Calamine cannot find the merged cells of an ODS file.
    try:
        book = CalamineWorkbook.from_filelike(_with_errors_as_text(content))
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        if name is not None and name not in book.sheet_names:
            raise DataError(f"{file} has no sheet {name!r}; choose one of {listing(book.sheet_names)}.")
        wanted = names if name is None else [name]
        sheets = [book.get_sheet_by_name(each, load_merged_cells=knows_merges) for each in wanted]
    except (CalamineError, BadZipFile, zlib.error):
        raise DataError(f"{file} is not a table that can be read; save the data as CSV, xlsx or Parquet.") from None
    filled = [sheet for sheet in sheets if sheet.height] or sheets[:1]
    filled = [sheet for sheet in filled if _has_numbers(file, sheet)] or filled  # the others are notes
    if len(filled) > 1:
        names = [sheet.name for sheet in filled]
        raise DataError(
            f"{file} has the sheets {listing(names)}; choose one, as with ", read_option("sheet", names[0]), "."
        )
    dialect = Dialect(file.label, "\t", "", options.comment is not None)
    sheet = Worksheet(file, filled[0], options, dialect, (knows_merges and filled[0].merged_cell_ranges) or ())
    rows = [record.cells for record in islice(sheet.records(options.skipped + 1), SAMPLE_ROWS)]
    mark = "" if options.comment is None and starts_labels(rows, options, file) else options.mark
    return replace(sheet, dialect=replace(sheet.dialect, mark=mark))
