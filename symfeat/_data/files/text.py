"""Text files and worksheets as one table: which columns it has, and what each holds."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from symfeat._data.date_text import DateParser, mostly_fit
from symfeat._data.files.cells import Markers, content_of_column, tidy
from symfeat._data.files.contents import Contents, faults_of_names
from symfeat._data.files.converter import Converter, labels_of
from symfeat._data.files.delimited import open_text
from symfeat._data.files.layout import Layout, find_layout
from symfeat._data.files.numerals import Notation, comma_votes, currency_of, hint_at_thousands
from symfeat._data.files.options import ReadOptions
from symfeat._data.files.records import SAMPLE_ROWS
from symfeat._data.files.rows import CHUNK_CHARACTERS, batches
from symfeat._data.files.sources import InputFile
from symfeat._data.files.workbook import Worksheet, open_worksheet
from symfeat._errors import DataError, read_option
from symfeat._units import are_same

# With fewer values than this, a stray word could decide a column's kind.
_ENOUGH_VALUES = 20


def text_contents(files: Sequence[InputFile], options: ReadOptions) -> Contents:
    is_text = files[0].format == "text"
    opened = ((open_text if is_text else open_worksheet)(file, options) for file in files)
    if not (layouts := [layout for grid, head in opened if (layout := find_layout(grid, head, options))]):
        below = " below the lines that are skipped" if options.skip else ""
        raise DataError(f"{files[0]} is empty{below}; give a file with rows of data.")
    first, markers, labelled = layouts[0], options.markers, options.labelled([""])
    values = _first_values(layouts, markers)
    faults = faults_of_names({each.grid.file: [name for name in each.names if name in values] for each in layouts})
    if faults and not all(layout.has_header for layout in layouts):  # then no column is sure to be the same in each
        raise DataError(*next(iter(faults.values())))
    units = {name: unit for layout in reversed(layouts) for name, unit in layout.units.items()}
    for layout in layouts:
        for name in (name for name, unit in layout.units.items() if not are_same(unit, units[name])):
            both = f"{units[name]} in one file, but in {layout.units[name]} in {layout.grid.file}"
            faults[name] = [f"Column {name!r} is in {both}; give files with the same units."]
    parts = [partial(batches, layout) for layout in layouts]
    votes = {name: comma_votes(cells) for name, cells in values.items() if name not in labelled}
    # A workbook's true numbers come with a point, which says nothing of how its text is written.
    places = first.grid.spelt_columns() if isinstance(first.grid, Worksheet) else ()
    spelt = {name for name in votes if is_text or first.positions.get(name) in places}
    file_votes = sum(votes[name] for name in spelt)

    def all_cells(name: str) -> Iterator[str]:
        for batch in (batch for part in parts for batch in part([name])):
            yield from (tidy(cell) for cell in labels_of(batch.columns[name]).levels if cell not in markers)

    def converter(name: str, cells: Sequence[str]) -> Converter:
        if name in labelled:
            return Converter("word", labelled[name])
        content = content_of_column(cells)
        if content == "date" or mostly_fit(cells, options.date_format):
            parser = DateParser.of(name, cells, options.date_format, partial(all_cells, name))
            return Converter("date", markers, parser=parser)
        if name in spelt and not (options.decimal or any(votes.values())) and hint_at_thousands(cells):
            faults[name] = (
                f"Column {name!r} of {first.grid.file} has numbers such as {next(c for c in cells if '.' in c)}. "
                "If the point separates thousands, give ",
                *(read_option("thousands", "."), " and if not, give ", read_option("decimal", "."), "."),
            )
        # A column's own cells decide. Where they leave it open, as 1,234 does, the file's other numbers do.
        mark = options.decimal or ("," if (votes[name] or (name in spelt) * file_votes) > 0 else ".")
        is_certain = bool(options.decimal or (votes[name] and (is_text or mark == ".")))
        notation = Notation(mark, is_certain, currency_of("".join(cells)))
        return Converter(content, markers if content == "word" else markers.read_in(notation), notation)

    converters = {name: converter(name, cells) for name, cells in values.items()}
    kinds = {name: each.kind for name, each in converters.items()}
    if not first.written[0] and kinds.get("column1") == "number":
        kinds["column1"] = "category"  # the row numbers that pandas and R write are not an input
    expected = sum(file.path.stat().st_size // CHUNK_CHARACTERS + 2 for file in files)
    return Contents(
        kinds,
        parts,
        convert=lambda name, batch: converters[name].convert(name, batch),
        expected_batches=lambda _: expected if is_text and not files[0].is_gzip else None,
        faults=faults,
        positional=not first.has_header,
        units={name: unit for name, unit in units.items() if name in kinds},
    )


def _first_values(layouts: Sequence[Layout], markers: Markers) -> dict[str, list[str]]:
    """The first values of each column. Only one that has few in the first rows is followed further."""
    values: dict[str, list[str]] = {name: [] for layout in layouts for name in layout.names}
    wanted = {name for layout in layouts for name, text in zip(layout.names, layout.written, strict=True) if text}
    rows = 0
    for layout in layouts:
        short = [name for name in layout.positions if len(values[name]) < _ENOUGH_VALUES]
        for batch in batches(layout, short) if short else ():
            for name in short:
                column = labels_of(batch.columns[name])
                codes = (code for code, level in enumerate(column.levels) if level not in markers)
                found = column.codes[np.isin(column.codes, list(islice(codes, SAMPLE_ROWS)))]
                values[name] += [column.levels[code] for code in found[: SAMPLE_ROWS - len(values[name])]]
                if any(column.levels):
                    wanted.add(name)
            rows += batch.rows
            if not (short := [name for name in short if rows < SAMPLE_ROWS or len(values[name]) < _ENOUGH_VALUES]):
                break
    if not rows:
        raise DataError(f"{layouts[0].grid.file} has a header but no rows; add the data below it.")
    # An empty column with no name is a margin, unless later ones go by their numbers.
    for name in reversed(list(values)):
        if name not in wanted:
            del values[name]
        elif not layouts[0].has_header:
            break
    return values
