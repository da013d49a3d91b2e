"""Text files: their encoding, their separator and their mark for comments."""

import codecs
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from symfeat._data.files.cells import is_value
from symfeat._data.files.numerals import readings
from symfeat._data.files.options import SEPARATORS, ReadOptions
from symfeat._data.files.records import SAMPLE_ROWS, USUAL_MARK, Dialect, Record, Shape, usual_width
from symfeat._data.files.sources import InputFile
from symfeat._errors import DataError, read_option

_DOCUMENT_STARTS = ('{"', '[{"', "<!doctype", "<html", "<?xml", "%pdf")


class TextFile(NamedTuple):
    file: InputFile
    encoding: str
    dialect: Dialect


def open_text(file: InputFile, options: ReadOptions) -> tuple[TextFile, list[Record]]:
    """The file and its first records. Their quotes are not checked, as a title may have loose ones."""
    encoding = options.encoding
    if codecs.lookup(encoding).name == "utf-8":
        with file.opened() as handle:
            encoding = json.detect_encoding(handle.read(4))  # which follows a byte-order mark
    mark = options.mark
    top = _top(file, encoding, options.skipped, mark if options.comment else f"{USUAL_MARK} ")
    if not options.skip and "".join(top[:200].lower().split()).startswith(_DOCUMENT_STARTS):
        raise DataError(f"{file} is not a table; save the data as CSV, xlsx or Parquet.")
    if options.comment is None and re.search(rf"(?m)^ *{mark}\w", top):
        mark = "" if starts_labels(_split(top, "", options, file)[1], options, file) else mark
    # Until the width is known, only a mark with a space after it is sure to start a comment after a number.
    bare = re.sub(rf'(?<=\d)[ \t]*{mark} [^\n"]*', "", top) if mark == USUAL_MARK else top
    dialect, rows = _split(bare, mark, options, file)
    dialect = replace(dialect, whole_row=usual_width(rows))
    return TextFile(file, encoding, dialect), list(dialect.records(top, is_strict=False))


def starts_labels(rows: Sequence[Sequence[str]], options: ReadOptions, file: InputFile) -> bool:
    """Whether the usual mark starts every row of the table, as in #12 or #ff0000, and so is data."""
    shape = Shape.of(rows, options.markers)
    data = [row for row in rows if shape.could_be_data(row)] if shape.typed else rows[1:]
    others = [row[0] for row in data if not re.match(rf"{USUAL_MARK}\w", row[0])]
    if data and not others:
        return True
    if 2 * len(others) < len(data) and not any(map(is_value, others)):
        raise DataError(
            f"Most rows of {file} start with {USUAL_MARK}. If it starts labels, give ",
            *(read_option("comment", ""), " and if it starts comments, give ", read_option("comment", USUAL_MARK), "."),
        )
    return False


def _split(text: str, mark: str, options: ReadOptions, file: InputFile) -> tuple[Dialect, list[list[str]]]:
    """The dialect whose separator splits most lines alike, and the rows that it gives."""
    given = options.separator
    separators = [given] if given else [each for each in SEPARATORS if each in text or each in ", "]
    dialects = {each: Dialect(file.label, each, mark, options.comment is not None) for each in separators}
    splits = {
        separator: [r.cells for r in dialect.records(text, is_strict=False) if any(r.cells) and not r.is_comment]
        for separator, dialect in dialects.items()
    }
    separator = given or _separator(splits, options)
    lines = [",".join(row) for row in splits[separator]]
    numbers = lines[1:] if lines and "," not in lines[0] else lines
    if not given and separator == "," and numbers and all(options.decimal in readings(line) for line in numbers):
        return replace(dialects[","], separator=";"), [[line] for line in lines]  # the commas are inside numbers
    return dialects[separator], splits[separator]


def _separator(splits: dict[str, list[list[str]]], options: ReadOptions) -> str:
    widths = {separator: usual_width(rows) for separator, rows in splits.items()}
    alike = {s: sum(len(row) == widths[s] > 1 for row in rows) for s, rows in splits.items()}

    def digits(separator: str) -> int:
        """Counts the digits that it leaves in values. A lone 100 200 is taken for two numbers, and not for one."""
        shape = Shape.of(splits[separator], options.markers)
        rows = (row for row in splits[separator] if len(row) == shape.width and not shape.words(row))
        cells = (cell for row in rows for cell in shape.values(row))
        return sum(sum(map(str.isdigit, cell)) for cell in cells if shape.width > 1 or not re.match(r"-?\d+ \d", cell))

    marks = [separator for separator in splits if separator != " " and alike[separator]] or [","]
    best = max(marks, key=lambda separator: (alike[separator], digits(separator))) if marks[1:] else marks[0]
    most = alike[best]
    # Spaces split any prose, so they must also lay more values bare, unless they part quotes or a lone header.
    if not 0 < alike[" "] >= most:
        return best
    spaced = splits[" "]
    if re.fullmatch(r'"[^"]*"( +"[^"]*")+', best.join(splits[best][0])) or (len(spaced), most) == (1, 0):
        return " "
    # One column of "Room 1" has a name that does not split as its cells do.
    is_one_column = not most and len(spaced[0]) == 1 and len(Shape.of(spaced, options.markers).typed) < 2
    return " " if not is_one_column and digits(" ") > digits(best) else best


def _top(file: InputFile, encoding: str, skip: int, remark: str) -> str:
    """The text down to the last of the first lines that hold something. The lines to skip are left blank."""
    lines, wanted = list[str](), SAMPLE_ROWS
    with file.opened(encoding) as handle:
        while wanted and (line := handle.readline()):
            lines.append(line := line if len(lines) >= skip else "\n")
            wanted -= bool(line.strip(SEPARATORS + '"\n')) and not line.startswith(remark)
    return "".join(lines).replace("\0", "") + "\n"  # instruments pad their titles with NULs
