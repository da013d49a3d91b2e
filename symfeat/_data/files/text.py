"""Text files and worksheets as one `Table`: the names of the columns, and what each holds."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice

import numpy as np

from symfeat._data.files.blocks import read_blocks
from symfeat._data.files.cells import Content, Field, Markers, comma_lead, content_of_column, tidy
from symfeat._data.files.columns import check_distinct, check_same, dates_error
from symfeat._data.files.layout import Layout
from symfeat._data.files.records import SAMPLE_ROWS, TextFile
from symfeat._data.files.store import stored_table
from symfeat._data.table import Block, Kind, Labels, Table, position_names
from symfeat._errors import DataError

# A column without values is "other" so that generators leave it alone.
_KINDS: dict[Content, Kind] = {
    "number": "number",
    "boolean": "number",
    "word": "text",
    "date": "other",
    "missing": "other",
}

# With fewer values than this, a stray word could decide a column's kind.
_ENOUGH_VALUES = 20


def text_table(
    layouts: Sequence[Layout], markers: Markers, decimal: str | None, labelled: Mapping[str, Markers]
) -> Table:
    """The columns in `labelled` are text whatever they hold, and have markers of their own."""
    first, source = layouts[0], layouts[0].grid.source
    places = [_places(layout) for layout in layouts]
    named = [[key for key in place if isinstance(key, str)] for place in places]
    for layout, names in zip(layouts, named, strict=True):
        check_same(source, named[0], layout.grid.source, names)
    samples = _samples(layouts, places, markers)
    keys = [key for key, cells in samples.items() if isinstance(key, str) or cells]
    names = [key if isinstance(key, str) else f"column{key + 1}" for key in keys]
    names = names if first.has_header else list(position_names(len(keys)))
    check_distinct(source, names)
    key_of = dict(zip(names, keys, strict=True))
    for layout, place in zip(layouts, places, strict=True):
        check_same(source, names, layout.grid.source, [name for name in names if key_of[name] in place])

    values = {name: [cell for cell in samples[key] if cell not in markers] for name, key in key_of.items()}
    leads = {name: comma_lead(cells) for name, cells in values.items() if name not in labelled}
    # A column's own cells decide. Where they leave it open, as 1,234 does, the file's other numbers do.
    marks = {name: decimal or ("," if (lead or sum(leads.values())) > 0 else ".") for name, lead in leads.items()}
    fields = {name: Field(name, content_of_column(values[name]), marks[name], markers) for name in marks}
    fields = {name: fields.get(name) or Field(name, "word", ".", labelled[name]) for name in names}
    kinds = {name: _KINDS[field.content] for name, field in fields.items()}
    if first.has_header and not first.first.cells[0] and kinds.get("column1") == "number":
        kinds["column1"] = "category"  # the row numbers that pandas and R write are not an input

    def read(wanted: Sequence[str]) -> tuple[Iterator[Block], int | None]:
        if dated := [name for name in wanted if fields[name].content == "date"]:
            raise dates_error(source, dated[0])
        parts = (
            read_blocks(layout, {place[key_of[name]]: fields[name] for name in wanted})
            for layout, place in zip(layouts, places, strict=True)
        )
        return chain.from_iterable(parts), _expected_rows(layouts)

    return stored_table(kinds, read, positional=not first.has_header)


def _places(layout: Layout) -> dict[str | int, int]:
    """The position of each column, under its name or, if it has none, under that position."""
    header = layout.first.cells if layout.has_header else [""] * layout.width
    names = [tidy(cell) for cell in header]
    check_distinct(layout.grid.source, filter(None, names))
    return {name or i: i for i, name in enumerate(names)}


def _samples(
    layouts: Sequence[Layout], places: Sequence[Mapping[str | int, int]], markers: Markers
) -> dict[str | int, list[str]]:
    """The first cells of each column that are not blank. Only a column that starts late is followed past the head."""
    samples: dict[str | int, list[str]] = {key: [] for place in places for key in place}
    found = dict.fromkeys(samples, 0)

    def add(key: str | int, cells: Sequence[str]) -> None:
        values = [cell for cell in cells if cell not in markers]
        found[key] += len(values)
        samples[key] += values or [cell for cell in cells if cell][:1]

    has_rows = False
    for layout, place in zip(layouts, places, strict=True):
        if not (short := {key: i for key, i in place.items() if found[key] < _ENOUGH_VALUES}):
            continue
        head = [cells for _, cells in islice(layout.rows(), SAMPLE_ROWS)]
        has_rows = has_rows or bool(head)
        for key, i in short.items():
            add(key, [row[i] for row in head])
        late = {i: key for key, i in short.items() if found[key] < _ENOUGH_VALUES}
        if late and len(head) == SAMPLE_ROWS:
            as_text = {i: Field(str(i), "word", ".", Markers(frozenset([""]), ())) for i in late}
            skip = SAMPLE_ROWS
            for block in read_blocks(layout, as_text):
                for i, key in late.items():
                    if found[key] < _ENOUGH_VALUES and isinstance(column := block.columns[str(i)], Labels):
                        add(key, _first_values(column[skip:], markers))
                skip = max(skip - block.rows, 0)
                if all(found[key] >= _ENOUGH_VALUES for key in late.values()):
                    break
    if not has_rows:
        raise DataError(f"{layouts[0].grid.source} has a header but no rows; add the data below it.")
    return samples


def _first_values(column: Labels, markers: Markers) -> list[str]:
    """The first cells that are not missing, or else a marker if there is one."""
    is_value = np.array([*(level not in markers for level in column.levels), False])
    codes = column.codes[is_value[column.codes]][:SAMPLE_ROWS]
    return [column.levels[code] for code in codes] or [level for level in column.levels if level in markers][:1]


def _expected_rows(layouts: Sequence[Layout]) -> int | None:
    files = [grid for layout in layouts if isinstance(grid := layout.grid, TextFile) and not grid.source.is_gzip]
    return round(sum(file.source.size / file.bytes_per_line for file in files)) or None
