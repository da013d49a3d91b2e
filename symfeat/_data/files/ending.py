"""The last records of a table: which are a footer, which are totals, and which are rows."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from symfeat._data.files.batch import Batch, numbers_of
from symfeat._data.files.cells import is_value
from symfeat._data.files.layout import Layout
from symfeat._data.files.numerals import Notation, comma_votes
from symfeat._data.files.records import Record
from symfeat._data.files.shape import SAMPLE_ROWS
from symfeat._data.table import Floats
from symfeat._errors import Option, listing, read_option

_LAST = 4  # rows, such as a total, a mean and their like
_LARGE = 3  # times the largest number of the last rows, which a sum of many more will exceed
_SURE = 6  # the numbers that a row must sum for that not to be chance, and twice as many if it has no label

Earlier = Callable[[Sequence[int]], Iterable[Batch]]  # gives some columns of the rows above the last records


def last_rows(layout: Layout, records: Sequence[Record], earlier: Earlier) -> list[Record]:
    """The rows among the records. A total has empty cells if data follows it, so that it is counted."""
    given, width = layout.options.footer, len(layout.names)
    filled = [record for record in records if any(record.cells) and not record.is_comment]
    footer = _footer(records, layout) if given is None else filled[max(len(filled) - given, 0) :]
    rows = list(layout.rows(record for record in records if not footer or record.line < footer[0].line))
    if given is None:
        is_whole = len(records) < SAMPLE_ROWS
        with np.errstate(all="ignore"):
            totals = _totals([row for row in rows if any(row.cells)], layout, None if is_whole else earlier)
        rows = [row._replace(cells=[""] * width) if row in totals else row for row in rows]
        for what, lines in ("a footer", footer), ("a total of other rows", totals):
            if lines:
                _warn(layout, "Left out", lines, f"{what}. If it is data, give ", read_option("footer", 0), ".")
    # Only separators make a row of missing values if data follows, and otherwise a spreadsheet's padding.
    while rows and len(rows[-1].cells) > 1 and not (rows[-1].is_comment or any(rows[-1].cells[:width])):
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


def _totals(rows: Sequence[Record], layout: Layout, earlier: Earlier | None) -> list[Record]:
    """The rows whose numbers are the sums of all the others, or of those since the last such row."""
    shape = layout.shape
    if len(rows) < 4 or not shape.typed:
        return []
    values = _numbers(rows, layout, earlier)  # in which the first row stands for all the earlier ones

    def is_labelled(row: Record) -> bool:
        return not all(is_value(row.cells[i]) for i in shape.used if i < len(layout.names))

    def is_sure(row: Record, terms: int) -> bool:
        # A row with a word among its numbers could not be read as data anyway.
        return terms >= (1 if shape.words(row.cells) else _SURE if is_labelled(row) else 2 * _SURE)

    found, start = list[Record](), 0
    while True:
        terms = _terms(values)
        terms[start:] = np.maximum(terms[start:], _terms(values[start:]))
        if not (start := next((i for i in np.flatnonzero(terms).tolist() if is_sure(rows[i - 1], terms[i])), 0)):
            break
        found.append(rows[start - 1])
        values[start] = 0
    if not (earlier or found) and is_sure(rows[0], _terms(values[:0:-1])[-1]):
        return [rows[0]]
    if rows[-1] not in found and is_labelled(rows[-1]) and (terms[-1] or _is_mean(values)):
        advice = "which may be a total or mean of other rows. If it is, give ", read_option("footer", 1)
        _warn(layout, "Kept", rows[-1:], *advice, " and if not, give ", read_option("footer", 0), ".")
    return found


def _numbers(rows: Sequence[Record], layout: Layout, earlier: Earlier | None) -> Floats:
    """The typed columns, with 0 for what is no number, below a row of the sums of the earlier rows."""
    last = Batch.of(rows, [i for i in layout.shape.typed if i < len(layout.names)])
    marks = {i: layout.options.decimal or ".,"[comma_votes(cells[-20:]) > 0] for i, cells in last.columns.items()}

    def numbers(batch: Batch) -> Floats:
        found = [numbers_of(batch.columns[i], mark, Notation(mark, True).value)[0] for i, mark in marks.items()]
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


def _terms(values: Floats) -> NDArray[np.intp]:
    """For each row, how many numbers it sums. That is 0 unless half of its own are the sums of the rows above."""
    above = np.vstack([np.zeros_like(values[:1]), values[:-1]])
    counts = (above != 0).cumsum(0)
    # A spreadsheet saves rounded numbers. In a column that doubles, every number is close to the sum.
    is_sum = np.isclose(above.cumsum(0), values, 1e-3, 0) & ~np.isclose(2 * above, values, 1e-2, 0)
    is_sum &= (counts > 2) & (np.abs(values) > np.maximum.accumulate(np.abs(above)))
    return np.where(2 * is_sum.sum(1) >= (values != 0).sum(1), (counts * is_sum).sum(1), 0)


def _warn(layout: Layout, verb: str, records: Sequence[Record], *reason: str | Option) -> None:
    first, last = records[0].line, records[-1].line
    lines = (
        f"lines {first} to {last}"
        if last - first == len(records) - 1
        else f"lines {listing([r.line for r in records])}"
    )
    lines = f"line {first}" if first == last else lines
    start = f"{verb} {lines} of {layout.grid.file} ({' '.join(filter(None, records[0].cells))[:60]!r}), "
    layout.warn_once(start, start, *reason)
