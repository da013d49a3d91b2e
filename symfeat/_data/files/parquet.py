"""Parquet files as one `Table`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from symfeat._data.files import duck
from symfeat._data.files.cells import Markers
from symfeat._data.files.columns import check_same, dates_error
from symfeat._data.files.sources import Source
from symfeat._data.files.store import block_rows, stored_table
from symfeat._data.table import Block, Column, Kind, Table
from symfeat._errors import DataError

_NUMBER_TYPES = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\)|BOOLEAN")
_PANDAS_INDEX = "__index_level_0__"


def parquet_table(
    sources: Sequence[Source], markers: Markers, labelled: Mapping[str, Markers], *, is_folder: bool
) -> Table:
    """In a folder, a subfolder such as year=2020 gives a column. The columns in `labelled` are text."""
    files = f"read_parquet({duck.PATHS}, union_by_name = true, hive_partitioning = {is_folder})"
    sources, rows = _with_rows(sources)
    with _explained(sources), duck.database(sources) as connection:
        types = _types(connection, files)
    kinds = {name: _kind(type_name) for name, type_name in types.items()}
    if kinds.get(_PANDAS_INDEX) == "number":
        kinds[_PANDAS_INDEX] = "category"  # row numbers are not an input
    kinds.update({name: "text" for name in labelled if name in kinds})
    with np.errstate(over="ignore"):
        # A marker such as -999.9 was rounded when it was stored in single precision.
        single = Markers(markers.words, tuple(np.array(markers.numbers, np.float32).tolist()))

    def selected(name: str) -> str:
        column = f"#{list(types).index(name) + 1}"
        if kinds[name] == "text" and types[name] in ("FLOAT", "DOUBLE"):
            # pandas stores whole numbers as floats if some are missing.
            return f"CASE WHEN NOT isnan({column}) THEN regexp_replace({column}::VARCHAR, '[.]0$', '') ELSE '' END"
        if kinds[name] == "text":
            return f"coalesce({column}::VARCHAR, '')"
        if kinds[name] != "other" or types[name] == '"NULL"':
            return f"coalesce({column}::DOUBLE, 'NaN'::DOUBLE)"
        if types[name].startswith(("DATE", "TIME", "INTERVAL")):
            raise dates_error(sources[0], name)
        raise DataError(f"Column {name!r} of {sources[0]} holds {types[name]}; use columns of numbers or text.")

    def column(name: str, array: Any) -> Column:
        if kinds[name] == "text":
            return labelled.get(name, markers).labels(duck.labels(array))
        return (single if types[name] == "FLOAT" else markers).without_numbers(duck.floats(array))

    def blocks(names: Sequence[str]) -> Iterator[Block]:
        query = f"SELECT {', '.join(f'{selected(name)} AS c{i}' for i, name in enumerate(names))} FROM {files}"
        with _explained(sources), duck.database(sources) as connection:
            for batch in duck.batches(connection, query, block_rows(len(names))):
                yield Block({name: column(name, batch.column(i)) for i, name in enumerate(names)}, batch.num_rows)

    return stored_table(kinds, lambda names: (blocks(names) if names else [Block({}, rows)], rows))


def _kind(type_name: str) -> Kind:
    if _NUMBER_TYPES.fullmatch(type_name):
        return "number"
    return "text" if type_name in ("VARCHAR", "UUID") else "other"


def _types(connection: Any, files: str) -> dict[str, str]:
    return {name: type_name for name, type_name, *_ in connection.execute(f"DESCRIBE FROM {files}").fetchall()}


def _with_rows(sources: Sequence[Source]) -> tuple[list[Source], int]:
    """The files that are not empty, once their columns are known to agree, and the number of rows in them."""
    file = f"read_parquet({duck.PATHS}, hive_partitioning = false)"
    filled: list[Source] = []
    total, names = 0, set[str]()
    seen: dict[str, tuple[Source, str]] = {}
    with duck.database(sources) as connection:
        for source in sources:
            with _explained([source]), duck.errors():
                duck.point_at(connection, [source])
                [(rows,)] = connection.execute(f"SELECT count(*) FROM {file}").fetchall()
                types = _types(connection, file)
            if rows == 0:
                continue
            filled.append(source)
            total, names = total + rows, names or set(types) - {_PANDAS_INDEX}
            check_same(filled[0], sorted(names), source, sorted(set(types) - {_PANDAS_INDEX}))
            for name, type_name in types.items():
                if type_name == '"NULL"':
                    continue
                other, expected = seen.setdefault(name, (source, type_name))
                if _kind(type_name) != _kind(expected):
                    raise DataError(
                        f"Column {name!r} is {expected} in {other} but {type_name} in {source}; give it one type."
                    )
    if not filled:
        raise DataError(f"{sources[0]} has columns but no rows; give a file with rows of data.")
    return filled, total


@contextmanager
def _explained(sources: Sequence[Source]) -> Iterator[None]:
    try:
        yield
    except duck.Unreadable as error:
        which = sources[0] if len(sources) == 1 else "the files"
        raise DataError(f"Cannot read {which} as Parquet ({error}); fetch or write the data again.") from None
