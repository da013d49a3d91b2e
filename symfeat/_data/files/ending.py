"""The last records of a table: which are a footer, which are totals, and which are rows."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import numpy as np

from symfeat._data.files.cells import is_value
from symfeat._data.files.contents import Batch
from symfeat._data.files.converter import numbers_of
from symfeat._data.files.layout import Layout
from symfeat._data.files.numerals import Notation, comma_votes
from symfeat._data.files.records import Record
from symfeat._data.files.totals import DOUBTFUL, LAST, SURE, ends_in_a_subtotal, find_totals, has_means
from symfeat._data.table import Floats
from symfeat._errors import DataError, listing, read_option

_LARGE = 3  # times the largest number of the last rows, which a sum of many more will exceed
_UNLABELLED = 3.0  # the further evidence that a total needs if it has only numbers
_TOTAL = re.compile(r"(?i)(?:grand |sub-?)?(?:totals?|sum):?")

Earlier = Callable[[Sequence[str]], Iterable[Batch]]  # gives some columns of the rows above the last records


def last_rows(layout: Layout, records: Sequence[Record], earlier: Earlier) -> list[Record]:
    """The rows among the records. A total has empty cells if data follows it, so that it is counted."""
    given = layout.options.footer
    footer = _footer(records, layout) if given is None else _filled(records)[::-1][:given][::-1]
    rows = list(layout.rows(record for record in records if not footer or record.line < footer[0].line))
    _warn(layout, footer[given:], "a footer")  # Lines that the user counted are no news.
    if given != 0:
        data = [row for row in rows if any(row.cells)]
        totals = _totals(data, layout, earlier, records) if len(data) > 2 and layout.shape.typed else []
        rows = [row._replace(cells=[""] * layout.width) if row in totals else row for row in rows]
        _warn(layout, totals, "a total of other rows")
    # Only separators make a row of missing values if data follows, and otherwise a spreadsheet's padding.
    while rows and len(rows[-1].cells) > 1 and not (rows[-1].is_comment or any(rows[-1].cells[: layout.width])):
        rows.pop()
    return rows


def _footer(records: Sequence[Record], layout: Layout) -> Sequence[Record]:
    """The last lines that cannot be rows, from the first that is a remark or stands apart from the table."""
    written = [record for record in records if any(record.cells)]
    blanks = {below.line: below.line - above.line - above.height for above, below in pairwise(written)}
    records = _filled(records)
    shape, start = layout.shape, len(records)
    for index in range(len(records) - 1, 0, -1):
        cells = records[index].cells
        first, *others = (i for i, cell in enumerate(cells) if cell)
        is_prose = shape.is_word(cells[first]) and cells[first] not in shape.strays
        fits = layout.fits(cells)
        is_odd = not fits or (is_prose and (shape.words(cells) or (shape.typed and not others)))
        if shape.could_be_data(cells) or not is_odd:
            break
        is_remark = is_prose and not shape.values(cells) and (first in shape.typed or not fits)
        if is_remark or blanks[records[index].line] > blanks[records[1].line] * (index > 1):
            start = index
    return records[start:]


@np.errstate(all="ignore")
def _totals(rows: Sequence[Record], layout: Layout, earlier: Earlier, records: Sequence[Record]) -> list[Record]:
    """The rows that are totals of others. It is an error if one only may be, unless a footer is given."""
    is_whole = records[0].line <= layout.start
    values = _numbers(rows, layout, None if is_whole else earlier)
    evidence, found = find_totals(values)
    evidence -= max((_handicap(rows[i], layout) for i in found), default=SURE)
    # Unless subtotals run from the first row to the last ones, there would be more that are not seen.
    is_complete = len(found) == 1 or (is_whole and max(found, default=0) >= len(rows) - 2)
    sure = found if evidence >= SURE and is_complete else []
    others = [row for i, row in enumerate(rows) if i not in sure]
    doubtful = _like_totals(others, np.delete(values, sure, 0), layout)
    # Less evidence raises a doubt if nothing but doubtful rows follow.
    unsure = (i for i in found[len(sure) :] if evidence >= (SURE if rows[i + 1 + len(doubtful) :] else DOUBTFUL))
    first = min([*doubtful, *(rows[i] for i in unsure)], default=None)
    if first and layout.options.footer is None:
        below = sum(record.line >= first.line for record in _filled(records))
        raise DataError(
            f"There may be a total or a mean on {_shown([first], layout)}. If so, delete all such rows, or give ",
            *(read_option("footer", below), " to end the table above it. If it is data, give "),
            *(read_option("footer", 0), "."),
        )
    return [rows[i] for i in sure]


def _handicap(row: Record, layout: Layout) -> float:
    """The further evidence that it needs. One with a word among its numbers could not be read as data anyway."""
    has_no_label = all(is_value(cell) for i, cell in enumerate(row.cells) if i in layout.shape.used)
    return _UNLABELLED * has_no_label - SURE * bool(layout.shape.words(row.cells))


def _like_totals(rows: Sequence[Record], values: Floats, layout: Layout) -> list[Record]:
    """The last rows that sum some others, hold their means, or are called totals."""
    evidence = {i: ends_in_a_subtotal(values[: i + 1]) for i in range(len(rows))[-2:]}
    found = [rows[i] for i in evidence if evidence[i] - _handicap(rows[i], layout) >= DOUBTFUL]
    if _handicap(rows[-1], layout) <= 0 and has_means(values):
        found.append(rows[-1])
    # Total is an ordinary label too, so it counts only if each row that has it exceeds the one above.
    named = np.flatnonzero([any(map(_TOTAL.fullmatch, row.cells)) for row in rows])
    stands_out = (values[named] > values[named - 1]).any(1).all()
    return found + [rows[i] for i in named.tolist() if stands_out and i >= len(rows) - LAST]


def _filled(records: Sequence[Record]) -> list[Record]:
    return [record for record in records if any(record.cells) and not record.is_comment]


def _numbers(rows: Sequence[Record], layout: Layout, earlier: Earlier | None) -> Floats:
    """The typed columns, with 0 for what is no number. The first row takes in the sums of the earlier ones."""
    last = layout.batch(rows, [name for name, i in layout.positions.items() if i in layout.shape.typed])
    marks = {name: layout.options.decimal or ".,"[comma_votes(cells[-20:]) > 0] for name, cells in last.columns.items()}

    def numbers(batch: Batch) -> Floats:
        found = [numbers_of(batch.columns[name], mark, Notation(mark, True).value)[0] for name, mark in marks.items()]
        return np.nan_to_num(np.reshape(found, (-1, batch.rows)).T, posinf=0, neginf=0)

    values = numbers(last)
    # Summing a long table takes a pass, so that is done only if one of its last rows is large enough to be the sum.
    largest = np.abs(values[:-LAST]).max(0, initial=0)
    if earlier and ((np.abs(values[-LAST:]) > _LARGE * largest) & (largest > 0)).any():
        values[0] += sum(numbers(batch).sum(0) for batch in earlier(list(marks)))
    return values


def _warn(layout: Layout, records: Sequence[Record], what: str) -> None:
    if records:
        start = f"Left out {_shown(records, layout)}, {what}. If it is data, give "
        layout.warn_once(start, start, read_option("footer", 0), ".")


def _shown(records: Sequence[Record], layout: Layout) -> str:
    lines, text = [record.line for record in records], " ".join(filter(None, records[0].cells))[:60]
    span = f"{lines[0]} to {lines[-1]}" if 0 < lines[-1] - lines[0] < len(lines) else listing(lines)
    return f"line{'s' * (len(lines) > 1)} {span} of {layout.grid.file} ({text!r})"
