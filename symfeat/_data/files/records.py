"""Text files and worksheets as rows of cells, each with its line number.

DuckDB's sniffer is not asked, because it may skip rows of data or take `#` for a comment without saying so.
"""

import codecs
import csv
import gzip
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from symfeat._data.files.cells import content_of_cell, content_of_column, option
from symfeat._data.files.sources import Source, readable
from symfeat._errors import DataError, listing, warn

SAMPLE_ROWS = 500

# The comma comes last so that it loses a tie: it may be the decimal mark.
_SEPARATORS = "\t;|,"
_DOCUMENT_STARTS = ('{"', '[{"', "<!doctype", "<html", "<?xml", "%pdf")


class Record(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class TextFile:
    source: Source
    encoding: str
    separator: str  # a space stands for any run of spaces and tabs
    bytes_per_line: float  # at the top
    _doubted: list[int] = field(default_factory=list)  # so that several passes give one warning

    def records(self, strict_from: int | None = None) -> Iterator[Record]:
        """The records that are not blank. Given a line, they start there and their quotes are checked.

        Only then are rows of nothing but separators among them.
        """
        line = skipped = 0 if strict_from is None else strict_from - 1
        last_line = ""

        def remembering(lines: Iterable[str]) -> Iterator[str]:
            nonlocal last_line
            for text in islice(lines, skipped, None):
                last_line = text
                yield text

        with _lines(self.source, self.encoding) as lines:
            reader = _split(remembering(lines), self.separator, strict=strict_from is not None)
            try:
                for raw in reader:
                    cells, end = [cell.strip() for cell in raw], skipped + reader.line_num
                    if strict_from is not None and end > line + 1:
                        self._check_quotes(raw, line + 1, end)
                    # In a file of one column, "" is a missing value and an empty line is not.
                    if any(cells) or last_line.strip() == '""' or (strict_from is not None and len(cells) > 1):
                        yield Record(line + 1, cells)
                    line = end
            except csv.Error:
                raise DataError(
                    f"Line {line + 1} of {self.source} has a cell that is too long or whose quotes do not close at "
                    'its end; close them, and write a quote inside quotes as "".'
                ) from None

    def hides_rows(self, record: str, width: int) -> bool:
        """Whether the lines of one record, without its quotes, would each pass for a row."""
        rows = [line.split(self.separator.strip(" ") or None) for line in record.splitlines() if line.strip()]
        if not all(len(row) >= width and not "".join(row[width:]).strip() for row in rows):
            return False
        # Prose may have the right number of commas by chance, but hardly a column of numbers too.
        columns = zip(*rows, strict=False)
        return any(sum(content_of_cell(cell) in ("number", "date") for cell in cells) > 1 for cells in columns)

    def _check_quotes(self, cells: Sequence[str], first: int, last: int) -> None:
        if not self._doubted and self.hides_rows(self.separator.join(cells), len(cells)):
            self._doubted.append(first)
            warn(
                f"Quotes join lines {first} to {last} of {self.source} into one row, though each looks like a row of "
                'its own. If they are rows, remove the quotes, or put such a cell in quotes and write its own as "".'
            )


@dataclass(frozen=True)
class Worksheet:
    source: Source
    sheet: Any
    mark: str  # numbers are spelt with it, so that they agree with those that the sheet holds as text

    def records(self, strict_from: int | None = None) -> Iterator[Record]:
        for line, values in enumerate(self.sheet.iter_rows() if self.sheet.height else (), 1):
            if line >= (strict_from or 1) and any(cells := [self._spelt(value) for value in values]):
                yield Record(line, cells)

    def _spelt(self, value: object) -> str:
        if isinstance(value, float):
            return repr(value).removesuffix(".0").replace(".", self.mark)
        return str(value).strip()


Grid: TypeAlias = TextFile | Worksheet


def open_text(source: Source, encoding: str) -> TextFile:
    try:
        "".encode(encoding)
    except LookupError:
        raise DataError(f"There is no encoding {encoding!r}; give one such as utf-8, cp1252 or utf-16.") from None
    encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    with _lines(source, encoding) as lines:
        head = list(islice(lines, SAMPLE_ROWS))
    text = "".join(head)
    if "\0" in text:
        raise _not_text(source, encoding)
    if "".join(text[:200].lower().split()).startswith(_DOCUMENT_STARTS):
        raise DataError(f"{source} is not a table; save the data as CSV, xlsx or Parquet.")
    rows = {separator: _trial(head, separator) for separator in _SEPARATORS}
    separator = max(rows, key=lambda s: (alike := _split_alike(rows[s]), not alike and s == ","))
    is_aligned = _is_aligned(head, rows[separator], separator)
    return TextFile(source, encoding, " " if is_aligned else separator, len(text) / max(len(head), 1))


def open_worksheet(source: Source, name: str | None, mark: str) -> Worksheet:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with readable(source.label), source.path.open("rb") as handle:
            book = CalamineWorkbook.from_filelike(handle)
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        if name is not None and name not in book.sheet_names:
            raise DataError(f"{source} has no sheet {name!r}; choose one of {listing(book.sheet_names)}.")
        sheets = [book.get_sheet_by_name(each) for each in (names or book.sheet_names if name is None else [name])]
    except CalamineError:
        raise DataError(f"{source} is not a table that can be read; save the data as CSV, xlsx or Parquet.") from None
    filled = [sheet for sheet in sheets if sheet.height] or sheets[:1]
    if len(filled) > 1:
        names = [sheet.name for sheet in filled]
        raise DataError(f"{source} has the sheets {listing(names)}; choose one, as with {option('sheet', names[0])}.")
    return Worksheet(source, filled[0], mark)


def usual_width(rows: Iterable[Sequence[str]]) -> int:
    counts = Counter(len(row) for row in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


@contextmanager
def _lines(source: Source, encoding: str) -> Iterator[Iterator[str]]:
    with readable(source.label):
        try:
            with (gzip.open if source.is_gzip else open)(source.path, "rt", encoding=encoding, newline="") as lines:
                yield lines
        except UnicodeError:
            raise _not_text(source, encoding) from None
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise DataError(f"{source} is not a whole gzip file; fetch or compress it again.") from None


def _not_text(source: Source, encoding: str) -> DataError:
    return DataError(
        f"{source} is not a table, or its text is not {encoding.removesuffix('-sig').upper()}; "
        f"name its encoding, such as utf-16 or {option('encoding', 'cp1252')}."
    )


def _split(lines: Iterable[str], separator: str, *, strict: bool = False) -> Any:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _trial(lines: Sequence[str], separator: str) -> list[list[str]]:
    try:
        return [row for row in _split(lines, separator) if any(row)]
    except csv.Error:
        return []


def _split_alike(rows: Sequence[Sequence[str]]) -> int:
    width = usual_width(rows)
    return sum(len(row) == width for row in rows) if width > 1 else 0


def _is_aligned(lines: Sequence[str], rows: Sequence[Sequence[str]], separator: str) -> bool:
    """Whether spaces split the lines better than `separator`, which gave `rows`."""
    spaced = _trial(lines, " ")
    if not _split_alike(spaced):
        return False

    def mostly_hold(numbers: int, groups: Iterable[Sequence[str]]) -> bool:
        counts = (sum(content_of_cell(cell) in ("number", "missing") for cell in group) for group in groups)
        return 2 * sum(count >= numbers for count in counts) >= len(rows)

    content = content_of_column(row[0] for row in rows)
    if not _split_alike(rows):
        # One column of "Room 1" or "1 234" has a name that does not split as its cells do.
        if len(spaced[0]) == usual_width(spaced):
            return content != "date" and (len(spaced) == 1 or mostly_hold(1, spaced))
        return content == "word" and mostly_hold(2, spaced)
    if separator == "\t":
        return content == "word" and mostly_hold(2, (row[0].split() for row in rows))
    # Decimal commas split "1,5 2,5" into three.
    words = (cell.split() for row in rows for cell in row if " " in cell and content_of_cell(cell) == "word")
    return _split_alike(spaced) >= _split_alike(rows) and mostly_hold(2, words)
