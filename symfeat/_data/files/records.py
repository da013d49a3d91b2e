"""Records: the lines of a text file or the rows of a worksheet, as cells of text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from symfeat._caching import cached_property
from symfeat._data.files.cells import SPREADSHEET_ERRORS, content_of_cell
from symfeat._errors import DataError

USUAL_MARK = "#"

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
    whole_row: int | None = None  # it also does so after this many cells, if the last is a number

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
        found = self.mark and re.match(rf"{self._padding}*(?:{self.mark_pattern})+(.*)", line)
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
        (cell, commented), cells = self._patterns, list[str]()
        while found := cell.match(text, start):
            last = self.whole_row and len(cells) + 1 >= self.whole_row and commented.match(text, start)
            if last and (content_of_cell(last[1]) == "number" or last[1].lower() == "nan"):
                return [*cells, last[1]], last.end()
            quoted, plain, separator = found.groups()
            cells.append((plain if quoted is None else quoted.replace('""', '"')).strip())
            start = found.end()
            if not separator:
                return cells, start
        return None
