"""How a delimited file is laid out, judged from its first lines.

DuckDB's sniffer is not asked, because it may skip rows of data or take `#` for a comment without saying so.
"""

import csv
import gzip
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from symfeat._errors import DataError, counted

SAMPLE_ROWS = 500
MISSING = ("", "na", "n/a", "nan", "null", "?")

# The comma comes last so that it loses a tie: it may be the decimal mark.
_SEPARATORS = "\t;|,"

Content: TypeAlias = Literal["missing", "number", "boolean", "date", "word"]

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = rf"\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
_DATE = re.compile(rf"({_DAY})([ t]\d.*)?|\d{{4}}-[01]\d|\d\d?:\d\d[\d:.]*( ?[ap]m)?")
# Wider than what can be loaded, so that a column of "$1,200" is refused with a reason instead of passing for text.
_NUMBER = re.compile(r"[-+−(]?[$€£]?((\d+([\s,.']\d{3})*([.,]\d*)?|[.,]\d+)(e[-+−]?\d+)?|inf|infinity)\s?[-%€)]?")


class Record(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    path: Path
    separator: str
    first: Record  # the header, or else the first row; it has a cell for each column
    has_header: bool
    sample: Sequence[Record]  # the first rows of data

    @property
    def width(self) -> int:
        return len(self.first.cells)

    def rows(self) -> Iterator[Record]:
        """Every row of data, checked. This is slow, but it knows the line numbers."""
        with _lines(self.path) as lines:
            for line, cells in _records(self.path, lines, self.separator, strict_from=self.first.line):
                if line < self.first.line + self.has_header or (self.width > 1 and not any(cells)):
                    continue
                if len(cells) < self.width or any(cells[self.width :]):
                    raise DataError(
                        f"Line {line} of {self.path} has {counted(len(cells), 'cell')} but line {self.first.line} has "
                        f"{self.width}; give every row one cell per column, with quotes round any that holds "
                        f"{self.separator!r}."
                    )
                yield Record(line, cells[: self.width])


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def tidy(text: str) -> str:
    """Text that looks the same is made the same."""
    return unicodedata.normalize("NFC", text.strip().replace("\N{NO-BREAK SPACE}", " "))


@lru_cache(maxsize=4096)
def content_of_cell(cell: str) -> Content:
    cell = cell.strip().lower()
    if cell in MISSING:
        return "missing"
    if cell in ("true", "false"):
        return "boolean"
    if _NUMBER.fullmatch(cell):
        return "number"
    return "date" if _DATE.fullmatch(cell) else "word"


def content_of_column(cells: Iterable[str]) -> Content:
    """What most cells hold. A repeated word, such as "none", does not outvote a variety of numbers."""
    found: dict[Content, list[str]] = {"number": [], "boolean": [], "date": [], "word": [], "missing": []}
    for cell in cells:
        found[content_of_cell(cell)].append(cell)
    del found["missing"]
    commonest = max(found, key=lambda content: len(found[content]))
    if commonest == "word" and len(set(found["number"])) > len(set(found["word"])):
        return "number"
    return commonest if found[commonest] else "missing"


def find_layout(path: Path) -> Layout:
    with _lines(path) as lines:
        head = list(islice(lines, SAMPLE_ROWS))
        if any("\0" in line for line in head):
            raise _not_text(path)
        separator = max(_SEPARATORS, key=lambda candidate: _evidence_for(candidate, head))
        records = list(islice(_records(path, chain(head, lines), separator), SAMPLE_ROWS))
    if not any(any(record.cells) for record in records):
        raise DataError(f"{path} is empty; give a file with rows of data.")
    width = _usual_width(record.cells for record in records)
    if width == 1 or separator == "\t":
        _refuse_aligned_columns(path, records)

    full_rows = [record.cells for record in records if len(record.cells) == width]
    body = full_rows[1:] or full_rows  # the first may be the header
    columns = {i: content_of_column(cells) for i, cells in enumerate(zip(*body, strict=True)) if any(cells)}
    typed = {i for i, content in columns.items() if content not in ("word", "missing")}
    start = _after_titles(records, width, columns.keys(), typed)
    line, cells = records[start]
    if cells[0] == "1" and len(typed) > 1 and all(row[0] in ("1", "1.0") for row in body):
        typed.discard(0)  # `1` is also the name of the constant term

    if _is_header(cells, typed):
        last_named = max(i for i, name in enumerate(cells) if name)
        return Layout(path, separator, Record(line, cells[: last_named + 1]), True, records[start + 1 :])
    _refuse_numbered_header(path, records[start])
    return Layout(path, separator, records[start], False, records[start:])


@contextmanager
def _lines(path: Path) -> Iterator[Iterator[str]]:
    try:
        if path.is_dir():
            raise DataError(f"{path} is a directory; give the path of a file in it.")
        if path.exists() and not path.is_file():
            raise DataError(f"{path} is a pipe or a device; save the data to a file first.")
        with (gzip.open if is_gzip(path) else open)(path, "rt", encoding="utf-8-sig", newline="") as lines:
            yield lines
    except FileNotFoundError:
        raise DataError(f"There is no file {path}; check the path.") from None
    except UnicodeDecodeError:
        raise _not_text(path) from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise DataError(f"{path} is not a whole gzip file; fetch or compress it again.") from None
    except OSError as error:
        raise DataError(f"Cannot read {path} ({error.strerror}); check the path and its permissions.") from None


def _not_text(path: Path) -> DataError:
    return DataError(f"{path} is binary, or text that is not UTF-8; save it as CSV in UTF-8.")


def _records(path: Path, lines: Iterable[str], separator: str, strict_from: int | None = None) -> Iterator[Record]:
    """The records that are not blank, each with the line on which it starts."""
    skipped = 0 if strict_from is None else strict_from - 1
    last_line = ""

    def remembering() -> Iterator[str]:
        nonlocal last_line
        for text in islice(lines, skipped, None):
            last_line = text
            yield text

    reader = csv.reader(remembering(), delimiter=separator, skipinitialspace=True, strict=strict_from is not None)
    line = skipped + 1
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            # In a file of one column, "" is a missing value and an empty line is not.
            if any(cells) or last_line.strip() == '""':
                yield Record(line, cells)
            line = skipped + reader.line_num + 1
    except csv.Error:
        raise DataError(
            f"Line {line} of {path} has a cell that is too long or whose quotes do not close at its end; "
            'close them, and write a quote inside quotes as "".'
        ) from None


def _usual_width(rows: Iterable[Sequence[str]]) -> int:
    counts = Counter(len(row) for row in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _evidence_for(separator: str, lines: Sequence[str]) -> tuple[int, bool]:
    """How many lines the separator splits alike. Where none does, the comma stands."""
    try:
        rows = [row for row in csv.reader(lines, delimiter=separator, skipinitialspace=True) if any(row)]
    except csv.Error:
        rows = []
    width = _usual_width(rows)
    return (sum(len(row) == width for row in rows), False) if width > 1 else (0, separator == ",")


def _could_be_name(cell: str) -> bool:
    return content_of_cell(cell) == "word" or cell == "Na"  # sodium, far more often than a missing value


def _words_and_values(cells: Sequence[str], typed: Collection[int]) -> tuple[int, int]:
    """How many of the cells over columns of numbers or dates look like names, and how many like data."""
    could_be_names = [_could_be_name(cell) for i, cell in enumerate(cells) if cell and i in typed]
    return could_be_names.count(True), could_be_names.count(False)


def _is_header(cells: Sequence[str], typed: Collection[int]) -> bool:
    words, values = _words_and_values(cells, typed)
    # One word among numbers is a stray in a row of data.
    return words > 1 or (values == 0 and any(map(_could_be_name, cells)))


def _after_titles(records: Sequence[Record], width: int, used: Collection[int], typed: Collection[int]) -> int:
    """Where the table starts. Lines are passed over only if they cannot be data."""
    for index, (_, cells) in enumerate(records):
        filled = [cell for cell in cells if cell]
        # The first column may be an index without a name.
        names_all = not any(cells[width:]) and all(i < len(cells) and cells[i] for i in used if i > 0)
        if names_all and _words_and_values(cells, typed)[0] and _is_header(cells, typed):
            return index
        fills_a_row = len(cells) == width and len(filled) >= min(3, len(used))
        if fills_a_row or (filled and content_of_cell(filled[0]) != "word"):
            break
    is_comment = [cells[0].startswith("#") and len(cells) != width for _, cells in records]
    return is_comment.index(False)


def _refuse_aligned_columns(path: Path, records: Sequence[Record]) -> None:
    aligned = sum(sum(content_of_cell(part) == "number" for part in cells[0].split()) > 1 for _, cells in records)
    if 2 * aligned >= len(records) and content_of_column(cells[0] for _, cells in records) != "date":
        raise DataError(f"The columns of {path} are aligned with spaces; separate them with commas or tabs instead.")


def _refuse_numbered_header(path: Path, first: Record) -> None:
    """pandas heads the columns of an array 0, 1, 2, which would pass for a row of data."""
    numbers = first.cells if first.cells[0] else first.cells[1:]
    if len(first.cells) > 2 and numbers == [str(i) for i in range(len(numbers))]:
        raise DataError(
            f"Line {first.line} of {path} counts up from 0, so it could be a header or data; "
            "start the file with a line of names instead of it or above it."
        )
