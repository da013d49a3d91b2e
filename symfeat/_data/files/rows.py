"""One pass over the rows of a text file or worksheet.

The bulk of a large file goes through Arrow's CSV reader, which gives the rows that `Layout.rows` would, only sooner.
"""

import re
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import IO

import numpy as np

from symfeat._data.arrow import strings_of
from symfeat._data.files.contents import Batch
from symfeat._data.files.delimited import TextFile
from symfeat._data.files.ending import last_rows
from symfeat._data.files.layout import Layout
from symfeat._data.files.options import SEPARATORS
from symfeat._data.files.records import SAMPLE_ROWS, Record
from symfeat._data.threads import in_order
from symfeat._errors import DataError

CHUNK_CHARACTERS = 1 << 20

_FIRST_CHARACTERS = 1 << 14  # Chunks start small, as opening a file needs only its first rows.
_LONGEST_RECORD = 1 << 21  # beyond this, a quote is taken never to close
_MOST_THREADS = 4  # more would only hold memory, as reading and converting are serial


def batches(layout: Layout, names: Sequence[str]) -> Iterator[Batch]:
    """Those columns, for every row."""
    ending = yield from _all_but_the_ending(layout, names)
    if rows := last_rows(layout, ending, partial(_all_but_the_ending, layout)):
        yield layout.batch(rows, names)


def _all_but_the_ending(layout: Layout, names: Sequence[str]) -> Generator[Batch, None, list[Record]]:
    """Yields batches, and returns the last records, among which a footer or a total may be."""
    kept = SAMPLE_ROWS + (layout.options.footer or 0)
    if isinstance(grid := layout.grid, TextFile):
        with grid.file.opened(grid.encoding) as handle:
            for _ in range(layout.start - 1):
                handle.readline()
            if layout.options.is_large:
                text, line = yield from _bulk(handle, layout, names, kept)
            else:
                text, line = handle.read(), layout.start
        records = layout.dialect.records(f"{text}\n", line)
    else:
        records = grid.records(layout.start)
    held: list[Record] = []
    while more := list(islice(records, 2 * kept)):
        held += more
        # Empty rows are held back too, as they are only padding unless data follows.
        cut = next((i for i in reversed(range(len(held))) if any(held[i].cells)), 0) - kept
        if cut > 0 and (rows := list(layout.rows(held[:cut]))):
            yield layout.batch(rows, names)
        held = held[max(cut, 0) :]
    return held


def _bulk(handle: IO[str], layout: Layout, names: Sequence[str], kept: int) -> Generator[Batch, None, tuple[str, int]]:
    """Yields batches, and returns the text of the last `kept` lines with the number of its first."""
    rest, line = "", layout.start

    def chunks() -> Iterator[tuple[str, int, str]]:
        nonlocal rest, line
        size = _FIRST_CHARACTERS
        # A chunk has at least as many lines as are kept, since Arrow has a cost for each column of a chunk.
        while more := handle.read(max(size := min(2 * size, CHUNK_CHARACTERS), len(rest))):
            text = rest + more
            cut = len(text.rstrip(SEPARATORS + '"\n'))
            for _ in range(kept + 2):
                cut = max(text.rfind("\n", 0, cut), 0)
            plain, end = _plain(text[: cut + 1], line, layout) if cut else ("", 0)
            text, rest = text[:end], text[end:]
            if text:
                yield text, line, plain
                line += int(np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == ord("\n")))  # str.count is slow

    def batch_of(chunk: tuple[str, int, str]) -> Batch:
        text, first, plain = chunk

        def slowly() -> Batch:
            return layout.batch(list(layout.rows(layout.dialect.records(text, first))), names)

        return _by_arrow(plain, layout, names, lambda row: slowly().place(row)) or slowly()

    yield from (batch for batch in in_order(batch_of, chunks(), _MOST_THREADS) if batch.rows)
    return rest, line


def _plain(text: str, line: int, layout: Layout) -> tuple[str, int]:
    """The whole records of the text, spelt as Arrow needs them, and the index at which they end.

    Lines with comments, or with quotes that Arrow might take another way, are read one by one and written anew.
    """
    dialect, separator = layout.dialect, layout.dialect.separator
    has_mark = dialect.mark and dialect.mark in text
    if not has_mark and ('"' not in text or (separator != " " and _quotes_whole_cells(text, separator))):
        return _single_spaced(text) if separator == " " else text, len(text)
    # Arrow's lines have no comment, and have quotes only round whole cells. Between spaces, those hold no others.
    inside = r'(?:[^"\n]++|"")*+' if separator != " " else r'(?:[^"\s]++|""| (?! ))*+'
    mark = re.escape(dialect.mark[:1])
    other = rf"|(?!{dialect.mark_pattern}){mark}" if dialect.mark else ""
    regular = re.compile(rf'(?:(?:[^"\n{mark}]++|(?<![^{separator}\n])"{inside}"(?=[{separator}\n]){other})*+\n)*+')
    parts, start = [], 0
    while found := regular.match(text, start):
        parts.append(_single_spaced(found[0]) if separator == " " else found[0])
        line += found[0].count("\n")
        if (start := found.end()) == len(text):
            break
        try:
            record, start = dialect.record(text, start, line)
        except DataError:  # the quote may yet close in the next chunk
            if len(text) - start > _LONGEST_RECORD:
                raise
            break
        line += record.height
        for row in layout.rows([record]):
            cells = [*row.cells[: layout.width], *[""] * (layout.shape.width - layout.width)]
            parts.append(separator.join('"' + cell.replace('"', '""') + '"' for cell in cells) + "\n")
    return "".join(parts), start


def _quotes_whole_cells(text: str, separator: str) -> bool:
    """Whether every quote is round a cell on one line. Arrow's automaton tells ten times as fast as Python's search."""
    import pyarrow.compute as pc

    whole = strings_of(np.array([0, len(data := text.encode())]), np.frombuffer(data, np.uint8)).view("binary")
    cell = rf'"(?:[^"\n]|"")*"|[^"\n{separator}]*'
    return bool(pc.match_substring_regex(whole, rf"^(?:(?:{cell})[{separator}\n])*$")[0].as_py())


def _single_spaced(text: str) -> str:
    return "\n".join(" ".join(line.split()) for line in text.split("\n"))


def _by_arrow(text: str, layout: Layout, names: Sequence[str], place: Callable[[int], str]) -> Batch | None:
    """The rows, or None unless every line is blank or has just the table's cells."""
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv

    keys = [str(i) for i in range(max(layout.width, layout.shape.width))]
    if len(keys) == 1 and re.search(r"(?m)^[^\S\n]+$", text):
        return None  # Arrow would take a line of spaces for a row
    wanted = [keys[layout.positions[name]] for name in names]
    margin = keys[layout.width :] if len(keys) > len(layout.first.cells) else []
    # Arrow's own threads release the input, and may abort the process at exit if Python owns it.
    (copy := pa.BufferOutputStream()).write(text.encode())
    try:
        table = csv.read_csv(
            pa.BufferReader(data := copy.getvalue()),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=keys),
            csv.ParseOptions(delimiter=layout.dialect.separator, newlines_in_values=True),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(keys, pa.string()),
                include_columns=wanted + margin or keys[:1],
            ),
        )
    except pa.ArrowInvalid:
        return None
    trimmed = pc.ascii_trim_whitespace if text.isascii() else pc.utf8_trim_whitespace  # which takes twice as long
    columns = [trimmed(column).combine_chunks() for column in table.columns]
    if margin and any(pc.max(pc.binary_length(cells)).as_py() for cells in columns[len(wanted) :]):
        return None
    return Batch(len(table), dict(zip(names, columns, strict=False)), place)
