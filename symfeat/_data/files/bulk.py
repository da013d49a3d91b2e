"""The bulk of a large text file, by Arrow's CSV reader. It gives the rows that `Layout.rows` would, only sooner."""

import re
from collections.abc import Generator, Iterator, Sequence
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from symfeat._data.files import delimited
from symfeat._data.files.batch import Batch
from symfeat._data.files.layout import Layout
from symfeat._data.files.options import SEPARATORS
from symfeat._data.files.records import Dialect
from symfeat._data.threads import in_order
from symfeat._errors import DataError

_LONGEST_RECORD = 1 << 21  # beyond this, a quote is taken never to close
_MOST_THREADS = 4  # more would only hold memory, as reading and converting are serial


def bulk_batches(
    handle: IO[str], layout: Layout, dialect: Dialect, positions: Sequence[int], kept: int
) -> Generator[Batch, None, tuple[str, int]]:
    """Yields batches, and returns the text of the last `kept` lines with the number of its first."""
    rest, line = "", layout.start

    def chunks() -> Iterator[tuple[str, int, str]]:
        nonlocal rest, line
        # A chunk has at least as many lines as are kept, since Arrow has a cost for each column of a chunk.
        while more := handle.read(max(delimited.CHUNK_CHARACTERS, len(rest))):
            text = rest + more
            cut = len(text.rstrip(SEPARATORS + '"\n'))
            for _ in range(kept + 2):
                cut = max(text.rfind("\n", 0, cut), 0)
            plain, end = _plain(text[: cut + 1], line, layout, dialect) if cut else ("", 0)
            text, rest = text[:end], text[end:]
            if text:
                yield text, line, plain
                line += text.count("\n")

    def batch_of(chunk: tuple[str, int, str]) -> Batch:
        text, first, plain = chunk

        def slowly() -> Batch:
            return Batch.of(list(layout.rows(dialect.records(text, first))), positions)

        if (table := _read(plain, layout, positions)) is None:
            return slowly()
        columns = {i: table[str(i)].combine_chunks() for i in positions}
        return Batch(len(table), columns, lambda row: slowly().line_of(row))

    yield from (batch for batch in in_order(batch_of, chunks(), _MOST_THREADS) if batch.rows)
    return rest, line


def _plain(text: str, line: int, layout: Layout, dialect: Dialect) -> tuple[str, int]:
    """The whole records of the text, spelt as Arrow needs them, and the index at which they end.

    Lines with comments, or with quotes that Arrow might take another way, are read one by one and written anew.
    """
    separator, parts, start = dialect.separator, [], 0
    if '"' not in text and not (dialect.mark and dialect.mark in text):
        return _single_spaced(text) if separator == " " else text, len(text)
    # Arrow's lines have no comment, and have quotes only round whole cells. Between spaces, those hold no others.
    inside = r'(?:[^"\n]++|"")*+' if separator != " " else r'(?:[^"\s]++|""| (?! ))*+'
    mark = re.escape(dialect.mark[:1])
    other = rf"|(?!{dialect.mark_pattern}){mark}" if dialect.mark else ""
    regular = re.compile(rf'(?:(?:[^"\n{mark}]++|(?<![^{separator}\n])"{inside}"(?=[{separator}\n]){other})*+\n)*+')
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
            cells = [*row.cells[: len(layout.names)], *[""] * (layout.shape.width - len(layout.names))]
            parts.append(separator.join('"' + cell.replace('"', '""') + '"' for cell in cells) + "\n")
    return "".join(parts), start


def _single_spaced(text: str) -> str:
    return "\n".join(" ".join(line.split()) for line in text.split("\n"))


def _read(text: str, layout: Layout, positions: Sequence[int]) -> pa.Table | None:
    """The columns at those positions, or None unless every line is blank or has just the table's cells."""
    width = len(layout.names)
    names = [str(i) for i in range(max(width, layout.shape.width))]
    if len(names) == 1 and re.search(r"(?m)^[^\S\n]+$", text):
        return None  # Arrow would take a line of spaces for a row
    margin = names[width:] if len(names) > len(layout.first.cells) else []
    # Arrow's own threads release the input, and may abort the process at exit if Python owns it.
    (copy := pa.BufferOutputStream()).write(text.encode())
    try:
        table = csv.read_csv(
            pa.BufferReader(data := copy.getvalue()),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            csv.ParseOptions(delimiter=layout.grid.dialect.separator, newlines_in_values=True),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[*map(str, positions), *margin] or names[:1],
            ),
        )
    except pa.ArrowInvalid:
        return None
    table = pa.table(list(map(pc.utf8_trim_whitespace, table.columns)), table.column_names)
    return None if any(pc.max(pc.binary_length(table[name])).as_py() for name in margin) else table
