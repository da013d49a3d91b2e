"""Text files and worksheets as one `Table`: the names of the columns, and what each holds."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from symfeat._data.columns import faults_of_names
from symfeat._data.date_text import DateParser, mostly_fit
from symfeat._data.files.batch import Cells, labels_of
from symfeat._data.files.cells import Markers, content_of_column, tidy
from symfeat._data.files.converter import Converter
from symfeat._data.files.delimited import CHUNK_CHARACTERS, open_text
from symfeat._data.files.layout import Layout, find_layout
from symfeat._data.files.numerals import Notation, comma_votes, currency_of, hint_at_thousands
from symfeat._data.files.options import ReadOptions
from symfeat._data.files.rows import batches
from symfeat._data.files.shape import SAMPLE_ROWS
from symfeat._data.files.sources import InputFile
from symfeat._data.files.store import stored_table
from symfeat._data.files.workbook import open_worksheet
from symfeat._data.table import Block, Table
from symfeat._errors import DataError, read_option

# With fewer values than this, a stray word could decide a column's kind.
_ENOUGH_VALUES = 20


def text_table(files: Sequence[InputFile], options: ReadOptions) -> Table:
    is_text = files[0].format == "text"
    opened = ((open_text if is_text else open_worksheet)(file, options) for file in files)
    if not (layouts := [layout for grid, head in opened if (layout := find_layout(grid, head, options))]):
        below = " below the lines that are skipped" if options.skip else ""
        raise DataError(f"{files[0]} is empty{below}; give a file with rows of data.")
    first, markers, labelled = layouts[0], options.markers, options.labelled([""])
    blank = "column{}" if first.has_header else "x{}"
    headers = [[tidy(name) or blank.format(i + 1) for i, name in enumerate(layout.names)] for layout in layouts]
    places = [{name: i for i, name in enumerate(header)} for header in headers]
    samples = _samples(layouts, places, markers)
    # An empty column with no name is a margin, unless the others go by their numbers.
    named = {tidy(name) for layout in layouts for name in layout.names}
    for name in reversed(list(samples)):
        if not (samples[name] or name in named):
            del samples[name]
        elif not first.has_header:
            break
    faults = faults_of_names(
        {each.grid.file: [n for n in header if n in samples] for each, header in zip(layouts, headers, strict=True)}
    )
    if faults and not all(layout.has_header for layout in layouts):  # then no column is sure to be the same in each
        raise DataError(next(iter(faults.values())))

    def originals(names: Sequence[str]) -> Iterator[list[Cells]]:
        for layout, place in zip(layouts, places, strict=True):
            for batch in batches(layout, [place[name] for name in names]):
                yield [batch.columns[place[name]] for name in names]

    def all_cells(name: str) -> Iterator[str]:
        for (cells,) in originals([name]):
            yield from markers.labels(labels_of(cells)).levels

    values = {name: [cell for cell in cells if cell not in markers] for name, cells in samples.items()}
    votes = {name: comma_votes(cells) for name, cells in values.items() if name not in labelled}

    def converter(name: str) -> Converter:
        if name in labelled:
            return Converter(name, "word", labelled[name])
        cells, content = values[name], content_of_column(values[name])
        if content == "date" or mostly_fit(cells, options.date_format):
            parser = DateParser.of(name, cells, options.date_format, partial(all_cells, name))
            return Converter(name, "date", markers, parser=parser)
        # A column's own cells decide. Where they leave it open, as 1,234 does, the file's other numbers do.
        # A workbook has true numbers too, which come with a point whatever its text has.
        mark = options.decimal or ("," if (votes[name] or is_text * sum(votes.values())) > 0 else ".")
        is_certain = bool(options.decimal or (votes[name] and (is_text or mark == ".")))
        return Converter(name, content, markers, Notation(mark, is_certain, currency_of("".join(cells))))

    def blocks(layout: Layout, place: Mapping[str, int], names: Sequence[str]) -> Iterator[Block]:
        def where(row: int) -> str:
            return f"on line {batch.line_of(row)} of {layout.grid.file}"

        for batch in batches(layout, [place[name] for name in names]):
            yield Block(
                {name: converters[name].convert(batch.columns[place[name]], where) for name in names}, batch.rows
            )

    converters = {name: converter(name) for name in samples}
    kinds = {name: each.kind for name, each in converters.items()}
    if first.has_header and not first.names[0] and kinds.get("column1") == "number":
        kinds["column1"] = "category"  # the row numbers that pandas and R write are not an input
    cautions = {
        name: (
            f"Column {name!r} of {first.grid.file} has numbers such as {next(c for c in values[name] if '.' in c)}, "
            "which are read with a decimal point. If the point separates thousands, give ",
            *(read_option("thousands", "."), " and if not, give ", read_option("decimal", "."), "."),
        )
        for name, each in converters.items()
        if each.content == "number" and is_text and not (options.decimal or any(votes.values()))
        if hint_at_thousands(values[name])
    }
    parts = [partial(blocks, layout, place) for layout, place in zip(layouts, places, strict=True)]
    expected = sum(file.size // CHUNK_CHARACTERS + 2 for file in files) if is_text and not files[0].is_gzip else None
    return stored_table(
        kinds, parts, lambda _: expected, faults, originals, cautions=cautions, positional=not first.has_header
    )


def _samples(layouts: Sequence[Layout], places: Sequence[Mapping[str, int]], markers: Markers) -> dict[str, list[str]]:
    """The first values of each column, or else a marker from it. Only a column that starts late is followed further."""
    samples: dict[str, list[str]] = {name: [] for place in places for name in place}
    found, has_rows = dict.fromkeys(samples, 0), False

    def add(name: str, cells: Cells) -> None:
        column = labels_of(cells)
        is_value = np.array([level not in markers for level in column.levels], bool)
        values = [column.levels[code] for code in column.codes[is_value[column.codes]][:SAMPLE_ROWS]]
        found[name] += len(values)
        samples[name] += values or [level for level in column.levels if level][:1]

    for layout, place in zip(layouts, places, strict=True):
        short, head = [name for name in place if found[name] < _ENOUGH_VALUES], SAMPLE_ROWS
        for batch in batches(layout, [place[name] for name in short]) if short else ():
            for name in short:
                add(name, batch.columns[place[name]][:head])
                if found[name] < _ENOUGH_VALUES:
                    add(name, batch.columns[place[name]][head:])
            has_rows, head = True, max(head - batch.rows, 0)
            if not (short := [name for name in short if head or found[name] < _ENOUGH_VALUES]):
                break
    if not has_rows:
        raise DataError(f"{layouts[0].grid.file} has a header but no rows; add the data below it.")
    return samples
