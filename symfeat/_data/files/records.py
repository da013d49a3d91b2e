"""The lines of a text file or the rows of a worksheet as cells of text, and the shape that most of them share."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from symfeat._caching import cached_property
from symfeat._data.files.cells import SPREADSHEET_ERRORS, Markers, content_of_cell, content_of_column, is_value
from symfeat._errors import DataError

USUAL_MARK = "#"
SAMPLE_ROWS = 500

_NO_COMMENT = f"(?! of |(?i:{'|'.join(re.escape(error[1:]) for error in SPREADSHEET_ERRORS)}))"  # as in "# of rooms"


class Record(NamedTuple):
    line: int
    cells: list[str]  # none for a blank line; for a comment, those that it would have without its mark
    is_comment: bool = False
    text: str = "\n"  # as it stands in a text file

    @property
    def height(self) -> int:
        return self.text.count("\n")


@dataclass(frozen=True)
class Dialect:
    """How a text is split. The `csv` module knows nothing of comments, or of spaces round quotes."""

    source: str  # the file's name, for an error
    separator: str  # a space stands for any run of spaces and tabs
    mark: str  # which starts a comment; empty if there are none
    is_mark_given: bool = False  # then it does so anywhere outside quotes, and not only at the start of a line
    whole_row: int | None = None  # it also does so after this many cells, if the last is a number or a gap

    def records(self, text: str, line: int = 1, *, is_strict: bool = True) -> Iterator[Record]:
        """The records of a text that starts on that line, and ends with a newline."""
        start = 0
        while start < len(text):
            record, start = self.record(text, start, line, is_strict=is_strict)
            line += record.height
            yield record

    def record(self, text: str, start: int, line: int, *, is_strict: bool = True) -> tuple[Record, int]:
        """The record that begins at `start`, and where the next one begins."""
        end = text.index("\n", start) + 1
        first = text[start:end]
        if '"' in first or (self.mark and self.mark in first):
            if (comment := self.comment(first)) is not None:
                found = self._cells(f"{comment}\n", 0)
                return Record(line, found[0] if found else self._split(comment), True), end
            if found := self._cells(text, start):
                return Record(line, found[0], False, text[start : found[1]]), found[1]
            if is_strict:
                raise DataError(
                    f"Line {line} of {self.source} has a cell that is too long or whose quotes do not close at its "
                    'end; close them, and write a quote inside quotes as "".'
                )
        return Record(line, self._split(first), False, first), end

    def comment(self, line: str) -> str | None:
        """The text after the mark, if the line is a comment."""
        found = re.match(rf"{self._padding}*(?:{self.mark_pattern})+(.*)", line)
        return found[1] if found else None

    @cached_property
    def mark_pattern(self) -> str:
        return re.escape(self.mark) + _NO_COMMENT if self.mark else "(?!)"

    @cached_property
    def _padding(self) -> str:
        return "[ ]" if self.separator == "\t" else "[ \t]"

    @cached_property
    def _patterns(self) -> tuple[re.Pattern[str], re.Pattern[str]]:
        """A cell with whatever ends it, and a cell with a comment after it."""
        ends, pad = " \t" if self.separator == " " else self.separator, self._padding
        mark = self.mark_pattern if self.is_mark_given else "(?!)"
        cell = rf'"((?:[^"]++|"")*+)"|(?!")((?:(?!{mark})[^{ends}\n])*+)'
        return (
            re.compile(rf"{pad}*+(?:{cell}){pad}*(?:(?:{mark}.*)?\n|([{ends}]))"),
            re.compile(rf"{pad}*+([^{ends}\n]+?)[ \t]*{self.mark_pattern}.*\n"),
        )

    def _split(self, line: str) -> list[str]:
        if self.separator == " " or (line.isspace() and self.separator not in line):
            return line.split()
        return [cell.strip() for cell in line.split(self.separator)]

    def _cells(self, text: str, start: int) -> tuple[list[str], int] | None:
        cell, commented = self._patterns
        cells: list[str] = []
        while found := cell.match(text, start):
            last = self.whole_row and len(cells) + 1 >= self.whole_row and commented.match(text, start)
            if last and content_of_cell(last[1]) in ("number", "missing"):
                return [*cells, last[1]], last.end()
            quoted, plain, separator = found.groups()
            cells.append((plain if quoted is None else quoted.replace('""', '"')).strip())
            start = found.end()
            if not separator:
                return cells, start
        return None


@dataclass(frozen=True)
class Shape:
    """What the rows of a table look like, judged from the first records of a file."""

    width: int
    used: Collection[int]  # the columns that most rows fill
    typed: Collection[int]  # the columns of numbers, dates or booleans
    markers: Markers
    strays: Collection[str]  # words such as ---, which several of the first rows have in typed columns

    @classmethod
    def of(cls, rows: Sequence[Sequence[str]], markers: Markers) -> "Shape":
        width = usual_width(rows)
        rows = [row for row in rows if len(row) == width]
        columns = list(zip(*(rows[1:] or rows), strict=True))  # the first row may be the header
        used = [i for i, cells in enumerate(columns) if 2 * sum(map(bool, cells)) > len(cells)]
        contents = (content_of_column(c for c in cells if c.lower() not in markers.words) for cells in columns)
        typed = {i for i, content in enumerate(contents) if content not in ("word", "missing")}
        counts = Counter(cell for row in rows[:50] for cell in {row[i] for i in typed} if not is_value(cell))
        return cls(width, used, typed, markers, {cell for cell, count in counts.items() if count > 1})

    def is_word(self, cell: str) -> bool:
        # Na is sodium far more often than a missing value.
        return cell == "Na" or (content_of_cell(cell) == "word" and cell not in self.markers)

    def words(self, cells: Sequence[str]) -> list[str]:
        """The words that stand in typed columns."""
        return [cell for i, cell in enumerate(cells) if i in self.typed and self.is_word(cell)]

    def values(self, cells: Sequence[str]) -> list[str]:
        """The values and markers that stand in typed columns."""
        return [cell for i, cell in enumerate(cells) if i in self.typed and cell and not self.is_word(cell)]

    def fits(self, cells: Sequence[str]) -> bool:
        """Whether it reaches each column in use, and goes beyond none."""
        return len(cells) > max(self.used, default=0) and not any(cells[self.width :])

    def could_be_data(self, cells: Sequence[str]) -> bool:
        """Whether values lead or outnumber the words in its typed columns."""
        if len(cells) < self.width or sum(map(bool, cells)) < min(3, len(self.used)):
            return False  # it may be a title, such as `Date,2024-01-31,,`
        values = self.values(cells)
        return bool(values) and (cells[min(self.typed)] == values[0] or len(values) > len(self.words(cells)))


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    """The commonest width among the rows with values, if there are any, so that notes do not outvote a short table."""
    counts = Counter(len(row) for row in rows if any(map(is_value, row))) or Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)
