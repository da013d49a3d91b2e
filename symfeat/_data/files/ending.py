"""The last records of a table: which are a footer, which are totals, and which are rows."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from symfeat._data.files.cells import is_value
from symfeat._data.files.contents import Batch
from symfeat._data.files.converter import numbers_of
from symfeat._data.files.layout import Layout
from symfeat._data.files.numerals import Notation, comma_votes
from symfeat._data.files.records import SAMPLE_ROWS, Record
from symfeat._data.table import Floats
from symfeat._errors import Option, listing, read_option

_LAST = 4  # rows, such as a total, a mean and their like
_LARGE = 3  # times the largest number of the last rows, which a sum of many more will exceed
_SURE = 6  # the numbers that a row must sum for that not to be chance, and twice as many if it has no label
_CLOSE = 1e-3  # a sum's share by which a total may be off, as a spreadsheet saves rounded numbers
_ROUGH = 0.1  # the same for a row that only gets a warning
_TOTAL = re.compile(r"(?i)\b(?:sub-?)?(?:totals?|sum)\b")

Earlier = Callable[[Sequence[str]], Iterable[Batch]]  # gives some columns of the rows above the last records


def last_rows(layout: Layout, records: Sequence[Record], earlier: Earlier) -> list[Record]:
    """The rows among the records. A total has empty cells if data follows it, so that it is counted."""
    given = layout.options.footer
    filled = [record for record in records if any(record.cells) and not record.is_comment]
    footer = _footer(records, layout) if given is None else filled[max(len(filled) - given, 0) :]
    rows = list(layout.rows(record for record in records if not footer or record.line < footer[0].line))
    if given is None:
        data = [row for row in rows if any(row.cells)]
        totals, doubtful = _totals(data, layout, earlier if len(records) >= SAMPLE_ROWS else None)
        rows = [row._replace(cells=[""] * layout.width) if row in totals else row for row in rows]
        keep = "give ", read_option("footer", 0), "."
        _warn(layout, "Left out", footer, "a footer. If it is data, ", *keep)
        _warn(layout, "Left out", totals, "a total of other rows. If it is data, ", *keep)
        below = [record for record in filled if doubtful and record.line >= doubtful[0].line]
        is_ending = all(record in (*doubtful, *totals, *footer) for record in below)
        remedy = ("give ", read_option("footer", len(below))) if is_ending else ("start its line with #",)
        _warn(layout, "Kept", doubtful, "which may be a total or mean. If it is, ", *remedy, " and if not, ", *keep)
    # Only separators make a row of missing values if data follows, and otherwise a spreadsheet's padding.
    while rows and len(rows[-1].cells) > 1 and not (rows[-1].is_comment or any(rows[-1].cells[: layout.width])):
        rows.pop()
    return rows


def _footer(records: Sequence[Record], layout: Layout) -> Sequence[Record]:
    """The last lines that cannot be rows, from the first that is a remark or stands apart from the table."""
    written = [record for record in records if any(record.cells)]
    blanks = {below.line: below.line - above.line - above.height for above, below in pairwise(written)}
    records = [record for record in written if not record.is_comment]
    shape, start = layout.shape, len(records)
    for index in range(len(records) - 1, 0, -1):
        cells = records[index].cells
        first, *others = (i for i, cell in enumerate(cells) if cell)
        is_prose = shape.is_word(cells[first]) and cells[first] not in shape.strays
        fits = layout.fits(cells)
        is_odd = not fits or (is_prose and (shape.words(cells) or (shape.typed and not others)))
        is_like_a_row = shape.fits(cells) and (shape.could_be_data(cells) or (len(cells) == shape.width and not fits))
        if is_like_a_row or not is_odd:
            break
        is_remark = is_prose and not shape.values(cells) and (first in shape.typed or not fits)
        if is_remark or blanks[records[index].line] > blanks[records[1].line] * (index > 1):
            start = index
    return records[start:]


@np.errstate(all="ignore")
def _totals(rows: Sequence[Record], layout: Layout, earlier: Earlier | None) -> tuple[list[Record], list[Record]]:
    """The rows that are the sums of all the others or of those since the last such row, and those that only may be."""
    shape = layout.shape
    if len(rows) < 3 or not shape.typed:
        return [], []
    values = _numbers(rows, layout, earlier)  # in which the first row stands for all the earlier ones

    def is_labelled(row: Record) -> bool:
        return not all(is_value(row.cells[i]) for i in shape.used if i < layout.width)

    def is_sure(row: Record, terms: int) -> bool:
        # A row with a word among its numbers could not be read as data anyway.
        return terms >= (1 if shape.words(row.cells) else _SURE if is_labelled(row) else 2 * _SURE)

    def terms_since(start: int, tolerance: float) -> NDArray[np.intp]:
        return np.maximum(_terms(values, tolerance), np.pad(_terms(values[start:], tolerance), (start, 0)))

    sure = [0]
    while True:
        terms = terms_since(sure[-1], _CLOSE)
        if not (found := next((i for i in np.flatnonzero(terms).tolist() if is_sure(rows[i - 1], terms[i])), 0)):
            break
        sure.append(found)
        values[found] = 0
    if not (earlier or sure[1:]) and is_sure(rows[0], _terms(values[:0:-1], _CLOSE)[-1]):
        return [rows[0]], []
    # Total is an ordinary label too, so it counts only on a rough sum, or on a last row that alone has it.
    named = [i for i, row in enumerate(rows, 1) if _TOTAL.search(" ".join(row.cells))]
    doubtful = {i for above, i in pairwise([-1, *named]) if _terms(values[above + 1 : i + 1], _ROUGH, fewest=2)[-1]}
    if len(others := set(named).difference(sure, doubtful)) == 1 and max(others) > len(rows) - _LAST:
        doubtful |= others
    if is_labelled(rows[-1]) and (terms_since(sure[-1], _ROUGH)[-1] or _is_mean(values)):
        doubtful.add(len(rows))
    return [rows[i - 1] for i in sorted(sure[1:])], [rows[i - 1] for i in sorted(doubtful.difference(sure))]


def _numbers(rows: Sequence[Record], layout: Layout, earlier: Earlier | None) -> Floats:
    """The typed columns, with 0 for what is no number, below a row of the sums of the earlier rows."""
    last = layout.batch(rows, [name for name, i in layout.positions.items() if i in layout.shape.typed])
    marks = {name: layout.options.decimal or ".,"[comma_votes(cells[-20:]) > 0] for name, cells in last.columns.items()}

    def numbers(batch: Batch) -> Floats:
        found = [numbers_of(batch.columns[name], mark, Notation(mark, True).value)[0] for name, mark in marks.items()]
        return np.nan_to_num(np.reshape(found, (-1, batch.rows)).T, posinf=0, neginf=0)

    values, sums = numbers(last), np.zeros(len(marks))
    # Summing a long table takes a pass, so that is done only if one of its last rows is large enough to be the sum.
    largest = np.abs(values[:-_LAST]).max(0, initial=0)
    if earlier and ((np.abs(values[-_LAST:]) > _LARGE * largest) & (largest > 0)).any():
        sums = sum((numbers(batch).sum(0) for batch in earlier(list(marks))), sums)
    return np.vstack([sums, values])


def _is_mean(values: Floats) -> bool:
    """Whether the last row has the means of half the columns, and of two at least."""
    if len(others := values[1:-1][values[1:-1].any(1)]) < 3:
        return False
    return bool((np.abs(values[-1] - others.mean(0)) < others.std(0) / 100).sum() >= max(2, values.shape[1] / 2))


def _terms(values: Floats, tolerance: float, fewest: int = 3) -> NDArray[np.intp]:
    """For each row, how many numbers it sums. That is 0 unless half of its own are the sums of the rows above."""
    above = np.vstack([np.zeros_like(values[:1]), values[:-1]])
    counts = (above != 0).cumsum(0)
    is_sum = np.isclose(above.cumsum(0), values, tolerance, 0) & (counts >= fewest)
    is_sum &= np.abs(values) > np.maximum.accumulate(np.abs(above))
    # In a column that doubles, every number is close to the sum.
    is_sum &= (counts == 2) | ~np.isclose(2 * above, values, 1e-2, 0)
    return np.where(2 * is_sum.sum(1) >= (values != 0).sum(1), (counts * is_sum).sum(1), 0)


def _warn(layout: Layout, verb: str, records: Sequence[Record], *reason: str | Option) -> None:
    if lines := [record.line for record in records]:
        span = f"lines {lines[0]} to {lines[-1]}" if lines[-1] - lines[0] < len(lines) else f"lines {listing(lines)}"
        text = " ".join(filter(None, records[0].cells))[:60]
        start = f"{verb} {span if lines[1:] else f'line {lines[0]}'} of {layout.grid.file} ({text!r}), "
        layout.warn_once(start, start, *reason)
