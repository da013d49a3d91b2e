"""Where the table starts in a file, and what its columns are called."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import TypeAlias

from symfeat._data.files.cells import content_of_cell
from symfeat._data.files.delimited import TextFile
from symfeat._data.files.header import are_names, commented_header, find_header
from symfeat._data.files.options import ReadOptions
from symfeat._data.files.records import Record
from symfeat._data.files.shape import Shape
from symfeat._data.files.workbook import Worksheet
from symfeat._errors import DataError, Option, counted, read_option, warn

Grid: TypeAlias = TextFile | Worksheet


@dataclass(frozen=True)
class Layout:
    grid: Grid
    options: ReadOptions
    shape: Shape
    first: Record  # the header, or else the first row
    names: Sequence[str]  # one for each column, and empty if it has none
    start: int  # the first line of the data
    likely_start: int  # the first line of the longest run of lines that have the table's shape
    warned: set[str] = field(default_factory=set)

    @property
    def has_header(self) -> bool:
        return self.start > self.first.line

    def rows(self, records: Iterable[Record]) -> Iterator[Record]:
        """The records that are rows. One that is commented out has empty cells, so that it is counted."""
        shape, width = self.shape, len(self.names)
        for record in records:
            cells = record.cells
            if record.is_comment:
                if self.fits(cells) and len(shape.values(cells)) >= len(shape.words(cells)) + bool(shape.typed):
                    yield record._replace(cells=[""] * width)
            elif len(cells) >= width or any(cells):
                if not self.fits(cells):
                    raise self._misfit(record)
                if record.height > 1:
                    self._check_joined(record)
                yield record

    def fits(self, cells: Sequence[str]) -> bool:
        """Whether it has a cell for each column. Any more must be empty, or strays in a spreadsheet's margin."""
        width = len(self.names)
        return width <= len(cells) <= len(self.first.cells) or (width < len(cells) and not any(cells[width:]))

    def warn_once(self, topic: str, *parts: str | Option) -> None:
        """Warns on the first pass alone, as every pass finds the same."""
        if topic not in self.warned:
            self.warned.add(topic)
            warn(*parts)

    def _misfit(self, record: Record) -> DataError:
        width, remedies = len(self.names), list[str | Option]()
        if (width, self.shape.width, self.grid.dialect.separator) == (1, 2, ","):
            decimal, thousands = read_option("decimal", ","), read_option("thousands", ",")
            remedies += [
                " If the commas are inside numbers, give ",
                decimal,
                " or ",
                thousands,
                ", whichever they are.",
            ]
        if record.line <= self.likely_start:
            skip = read_option("skip", self.likely_start - 1)
            remedies += [f" If the table starts on line {self.likely_start}, give ", skip, "."]
        if len(record.cells) == 1:
            remedies += [" If it is a remark, name the mark that starts it with ", read_option("comment", None), "."]
        return DataError(
            f"Line {record.line} of {self.grid.file} has {counted(len(record.cells), 'cell')} but line "
            f"{self.first.line} has {width}; give every row one cell per column, with quotes round any that holds the "
            f"separator, or name another than {self.grid.dialect.separator!r} with ",
            *(read_option("separator", None), ".", *remedies),
        )

    def _check_joined(self, record: Record) -> None:
        """Warns if two stray quotes, such as ditto marks, have made one cell of the rows between them."""
        rows = [each.cells for each in self.grid.dialect.records(record.text.replace('"', "")) if each.cells]
        # Prose may have the right number of commas by chance, but hardly a column of numbers too.
        counts = (sum(content_of_cell(c) in ("number", "date") for c in cells) for cells in zip(*rows, strict=False))
        if all(map(self.fits, rows)) and max(counts, default=0) > 1:
            self.warn_once(
                "quotes",
                f"Quotes join lines {record.line} to {record.line + record.height - 1} of {self.grid.file} into one "
                "row, though each looks like a row of its own. If they are rows, remove the quotes, or put such a cell "
                'in quotes and write its own as "".',
            )


def find_layout(grid: Grid, head: Sequence[Record], options: ReadOptions) -> Layout | None:
    """The layout that the first records show, or None if the file is empty."""
    rows = [record.cells for record in head if not record.is_comment and any(record.cells)]
    if not rows:
        return None
    shape = Shape.of(rows, options.markers)
    head = [record for record in head if any(record.cells) or len(record.cells) == shape.width == 1]
    header = [] if options.header is False else _header(grid, shape, head, options)
    records = [record for record in head if not record.is_comment]
    runs = (list(run) for fits, run in groupby(records, lambda record: shape.fits(record.cells)) if fits)
    likely_start = max(runs, key=len, default=records)[0].line
    if not header:
        return Layout(grid, options, shape, records[0], [""] * len(records[0].cells), records[0].line, likely_start)
    grid.dialect.record(header[0].text, 0, header[0].line)  # which checks its quotes
    names = header[0].cells
    # Beyond these, a cell is a stray in a spreadsheet's margin.
    width = 1 + max((i for i, name in enumerate(names) if name or i in shape.used), default=0)
    return Layout(grid, options, shape, header[0], names[:width], header[-1].line + header[-1].height, likely_start)


def _header(grid: Grid, shape: Shape, head: Sequence[Record], options: ReadOptions) -> list[Record]:
    """The line of names and any lines of units, if there are such."""
    records = [record for record in head if not record.is_comment]
    data = [record for record in records if shape.could_be_data(record.cells)]
    end = next((record.line for record in data if not are_names(record.cells, shape)), math.inf)
    if _has_row_names(grid, shape, [record.cells[0] for record in data]):  # R writes no name above them
        records = [r._replace(cells=["", *r.cells]) if len(r.cells) == shape.width - 1 else r for r in records]
    elif grid.dialect.separator == "\t" and len(records[0].cells) == 1 < shape.width:  # names typed with spaces
        records[0] = records[0]._replace(cells=records[0].cells[0].split())
    above = [record for record in records[: None if options.skip is None else 2] if record.line < end]
    header = find_header(above, shape, grid.dialect.separator, grid.file)
    if header and (options.skip is None or header[0] is records[0]):
        return header
    if header := commented_header([r for r in head if r.line < end < math.inf], shape, grid.dialect, grid.file):
        return header
    first = records[0]
    if options.header and options.skip is None:
        # No words stand over numbers, so a title shows only by leaving columns bare.
        first = next((r for r in records if shape.fits(r.cells) and all(r.cells[i] for i in shape.used if i)), first)
    return [first] if options.header or _is_header(first, shape, [r.cells[0] for r in records[1:]], grid) else []


def _is_header(first: Record, shape: Shape, starts: Sequence[str], grid: Grid) -> bool:
    """Whether the first line is a header, though it does not plainly name a column of numbers or dates."""
    cells = first.cells
    numbers = cells if cells[0] else cells[1:]
    if grid.dialect.separator != " " and len(cells) > 2 and numbers == [str(i) for i in range(len(numbers))]:
        # pandas heads the columns of an array so.
        start = f"Line {first.line} of {grid.file} counts up from 0, so it could be a header or data"
        raise DataError(f"{start}; give ", read_option("header", False), " or ", read_option("header", True), ".")
    # The first column may be an index, or the constant term, whose name is 1.
    is_special = (not cells[0] and _counts_up(starts)) or (cells[0] == "1" and set(starts) == {"1.0"})
    if all(i < is_special or i >= len(cells) for i in shape.typed):
        return any(map(shape.is_word, cells))
    return are_names(["", *cells[1:]] if is_special else cells, shape)


def _has_row_names(grid: Grid, shape: Shape, labels: Sequence[str]) -> bool:
    if not (isinstance(grid, TextFile) and shape.width - 1 in shape.used and 0 < len(labels) == len(set(labels))):
        return False
    # With commas, one cell too many is more likely a decimal comma.
    is_plain = grid.dialect.separator != "," and (_counts_up(labels) or all(map(shape.is_word, labels)))
    return shape.width > 1 and (is_plain or all(label in grid.quoted_starts for label in labels))


def _counts_up(cells: Sequence[str]) -> bool:
    return any(all(cell == str(i) for i, cell in enumerate(cells, start)) for start in (0, 1))
