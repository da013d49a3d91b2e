"""Parquet files as one table."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from symfeat._data import dates
from symfeat._data.arrow import ArrowArray, declared_order, to_labels, to_numpy
from symfeat._data.date_text import DateParser, mostly_fit
from symfeat._data.files.cells import Markers
from symfeat._data.files.contents import Batch, Contents, Fault, faults_of_names
from symfeat._data.files.options import ReadOptions
from symfeat._data.files.records import SAMPLE_ROWS
from symfeat._data.files.sources import InputFile
from symfeat._data.table import Column, Floats, Kind, Labels, of_kind, tagged, with_order
from symfeat._errors import DataError

VALUES_PER_BLOCK = 1 << 18
ROWS_PER_PART = 1 << 21  # or more, as a part has whole row groups

_NO_PARTITION = ("", "NULL", "__HIVE_DEFAULT_PARTITION__")
_KINDS: dict[Kind, str] = {
    "number": r"bool|u?int\d+|halffloat|float|double|decimal.*|duration.*",
    "text": r"(large_)?string|string_view|extension<arrow.uuid>",
    "date": r"date\d.*|timestamp.*",
    "duration": r"time\d.*",
}


def parquet_contents(files: Sequence[InputFile], options: ReadOptions, folder: str | None) -> Contents:
    """The files as one table. Below a `folder`, a subfolder such as year=2020 gives a column."""
    schemas, groups = {}, {}
    for file in files:
        with _opened(file) as reader:
            if (metadata := reader.metadata).num_rows:
                schemas[file] = reader.schema_arrow
                groups[file] = [metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)]
    if not schemas:
        raise DataError(f"{files[0]} has columns but no rows; give a file with rows of data.")
    files = list(schemas)
    folders = _folder_columns(files, folder) if folder else {file: {} for file in files}
    faults = faults_of_names({file: [*own.names, *folders[file].keys() - own.names] for file, own in schemas.items()})
    types = _common_types(schemas, faults)
    types |= {name: value.type for file in files for name, value in folders[file].items()}
    labelled, markers, explicit = options.labelled([]), options.markers, Markers.of(options.na, [])
    kinds = {name: "text" if name in labelled else _kind(data_type) for name, data_type in types.items()}
    of_pandas = _pandas_labels(schemas[files[0]])
    kinds |= {name: "category" for name in of_pandas if kinds.get(name) == "number"}

    def batches(file: InputFile, row_groups: list[int], names: Sequence[str]) -> Iterator[Batch]:
        with _opened(file) as reader:
            for found in reader.iter_batches(_block_rows(names), row_groups, names, use_threads=False):
                columns = dict(zip(found.schema.names, found.columns, strict=True))
                columns |= {name: pa.repeat(value, len(found)) for name, value in folders[file].items()}
                yield Batch(len(found), columns, lambda _: f"in {file}")

    parts = [partial(batches, file, row_groups) for file in files for row_groups in _in_parts(groups[file])]
    parsers: dict[str, DateParser] = {}
    if options.date_format:
        names = [name for name, kind in kinds.items() if kind in ("text", "number") and name not in labelled]
        for name, array in next(parts[0](names)).columns.items():
            sample = markers.labels(_labels(array[:SAMPLE_ROWS])).levels
            if name in names and mostly_fit(sample, options.date_format):
                parsers[name] = DateParser.of(name, sample, options.date_format, tuple)
                kinds[name] = parsers[name].kind

    def convert(name: str, batch: Batch) -> Column:
        array, kind = batch.columns[name], kinds[name]
        if name in parsers:
            return dates.from_text(markers.labels(_labels(array)), parsers[name], batch.place)
        if name in options.levels:
            return labelled[name].labels(_labels(array))
        if kind == "text":  # Parquet has a null of its own, so NA is a label, as it is in a data frame
            cells = _labels(array)
            cells = cells.renamed(None if level in explicit else level for level in cells.levels)
            return with_order(cells, declared_order(array, name in of_pandas))
        if pa.types.is_boolean(types[name]):
            return tagged(_numbers(array, markers), is_boolean=True)
        if pa.types.is_duration(types[name]):
            counts = array.cast(types[name], safe=False).view(pa.int64())
            return tagged(_numbers(counts, markers), unit=types[name].unit)
        if pa.types.is_null(array.type) or kind in ("number", "category"):
            return of_kind(_numbers(array, markers), kind)
        if kind == "other":
            raise DataError(f"Column {name!r} {batch.place(0)} holds {types[name]}; use numbers, text or dates.")
        return dates.from_arrow(array, f"Column {name!r} {batch.place(0)}")

    rows = sum(map(sum, groups.values()))
    return Contents(kinds, parts, convert, lambda names: -(-rows // _block_rows(names)), faults)


def _block_rows(names: Sequence[str]) -> int:
    return VALUES_PER_BLOCK // min(max(len(names), 4), 128)


def _in_parts(group_rows: Sequence[int]) -> list[list[int]]:
    parts: dict[int, list[int]] = {}
    for group, start in enumerate(np.cumsum([0, *group_rows[:-1]]).tolist()):
        parts.setdefault(start // ROWS_PER_PART, []).append(group)
    return list(parts.values())


@contextmanager
def _opened(file: InputFile) -> Iterator[pq.ParquetFile]:
    try:
        # These settings read a page at a time, so memory does not grow with a row group. Spark's INT96 dates
        # would wrap round in nanoseconds.
        with pa.OSFile(os.fsencode(file.path)) as handle:
            yield pq.ParquetFile(handle, pre_buffer=False, buffer_size=1 << 16, coerce_int96_timestamp_unit="us")
    except (pa.ArrowException, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise DataError(f"Cannot read {file} as Parquet ({reason}); fetch or write the data again.") from None


def _common_types(schemas: Mapping[InputFile, pa.Schema], faults: dict[str, Fault]) -> dict[str, pa.DataType]:
    """The type of each column in the first file that has values in it. It is a fault if others differ in kind."""
    seen: dict[str, tuple[InputFile, pa.DataType]] = {}
    for file, schema in schemas.items():
        for name, found in zip(schema.names, schema.types, strict=True):
            found = found.value_type if pa.types.is_dictionary(found) else found
            if name not in seen or pa.types.is_null(seen[name][1]):
                seen[name] = file, found
            other, expected = seen[name]
            if not pa.types.is_null(found) and _kind(found) != _kind(expected):
                faults[name] = [f"Column {name!r} is {expected} in {other} but {found} in {file}; give it one type."]
    return {name: data_type for name, (_, data_type) in seen.items()}


def _pandas_labels(schema: pa.Schema) -> list[str]:
    """The columns that were a data frame's index or categories, and so are not inputs unless they are named."""
    with suppress(LookupError, TypeError, ValueError):
        notes = json.loads(schema.metadata[b"pandas"])
        categories = [each.get("field_name") for each in notes["columns"] if each["pandas_type"] == "categorical"]
        return [name for name in notes["index_columns"] + categories if isinstance(name, str)]
    return ["__index_level_0__"]


def _folder_columns(files: Sequence[InputFile], folder: str) -> dict[InputFile, dict[str, pa.Scalar]]:
    """Each file's value in the columns that folders give. `pyarrow.dataset` would read the label 007 as 7."""
    below = (file.path.parent.relative_to(Path(folder).absolute()).parts for file in files)
    keys = [dict(part.split("=") for part in parts if part.count("=") == 1) for parts in below]
    columns = {}
    for name in sorted({name for key in keys for name in key}):
        cells = [None if key.get(name, "").upper() in _NO_PARTITION else unquote(key[name]) for key in keys]
        is_number = all(re.fullmatch(r"0|-?[1-9]\d{0,18}", cell or "0") for cell in cells)
        columns[name] = pa.array(cells, pa.string()).cast(pa.float64() if is_number else pa.string())
    return {file: {name: columns[name][i] for name in columns if name in keys[i]} for i, file in enumerate(files)}


def _kind(data_type: pa.DataType) -> Kind:
    return next((kind for kind, types in _KINDS.items() if re.fullmatch(types, str(data_type))), "other")


def _numbers(array: ArrowArray, markers: Markers) -> Floats:
    if pa.types.is_decimal(array.type):
        array = array.cast(pa.string())  # the direct cast is not correctly rounded
    if pa.types.is_float32(array.type):
        with np.errstate(over="ignore"):  # a marker such as -999.9 was rounded when it was stored
            markers = replace(markers, numbers=tuple(np.array(markers.numbers, np.float32).tolist()))
    return markers.without_numbers(to_numpy(array.cast(pa.float64(), safe=False)))


def _labels(array: ArrowArray) -> Labels:
    array = array.view(pa.int64()) if pa.types.is_duration(array.type) else array
    if pa.types.is_temporal(array.type) or pa.types.is_nested(array.type) or isinstance(array, pa.ExtensionArray):
        return Labels.of(None if value is None else str(value) for value in array.to_pylist())
    cells = to_labels(array.cast(pa.string()))
    if not pa.types.is_floating(array.type):
        return cells
    # pandas stores whole numbers as floats if some are missing.
    levels = (None if level == "nan" else repr(float(level)).removesuffix(".0") for level in cells.levels)
    return cells.renamed(levels)
