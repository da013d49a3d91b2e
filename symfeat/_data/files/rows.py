"""One pass over the rows of a text file or worksheet."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from symfeat._data.files.batch import Batch
from symfeat._data.files.delimited import TextFile
from symfeat._data.files.ending import last_rows
from symfeat._data.files.layout import Layout
from symfeat._data.files.records import Record
from symfeat._data.files.shape import SAMPLE_ROWS


def batches(layout: Layout, positions: Sequence[int]) -> Iterator[Batch]:
    """The columns at those positions, for every row."""
    ending = yield from _all_but_the_ending(layout, positions)
    if rows := last_rows(layout, ending, lambda positions: _all_but_the_ending(layout, positions)):
        yield Batch.of(rows, positions)


def _all_but_the_ending(layout: Layout, positions: Sequence[int]) -> Generator[Batch, None, list[Record]]:
    """Yields batches, and returns the last records, among which a footer or a total may be."""
    grid, width, kept = layout.grid, len(layout.names), SAMPLE_ROWS + (layout.options.footer or 0)
    if isinstance(grid, TextFile):
        dialect = replace(grid.dialect, whole_row=width if width - 1 in layout.shape.typed else None)
        with grid.opened_at(layout.start) as handle:
            if layout.options.is_large:
                from symfeat._data.files.bulk import bulk_batches

                text, line = yield from bulk_batches(handle, layout, dialect, positions, kept)
            else:
                text, line = handle.read(), layout.start
        records = dialect.records(f"{text}\n", line)
    else:
        records = grid.records(layout.start)
    held = list[Record]()
    while more := list(islice(records, 2 * kept)):
        held += more
        # Empty rows are held back too, as they are only padding unless data follows.
        cut = next((i for i in reversed(range(len(held))) if any(held[i].cells)), 0) - kept
        if cut > 0:
            rows, held = list(layout.rows(held[:cut])), held[cut:]
            yield from [Batch.of(rows, positions)] if rows else []
    return held
