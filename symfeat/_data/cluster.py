"""Files for the workers of a Dask cluster to read. They must see the same paths as we do."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import dask.dataframe
import distributed
import numpy as np
import pandas

from symfeat._data.adapters import as_table
from symfeat._data.files import read_with_levels
from symfeat._data.files.sources import matching
from symfeat._data.table import Labels, Table
from symfeat._errors import SymfeatError


@contextlib.contextmanager
def on_cluster(address: str, path: str, settings: Mapping[str, Any]) -> Iterator[Table]:
    if path == "-":
        raise SymfeatError("Workers cannot read standard input. Save the data where they can see it.")
    table = read_with_levels(path, **settings)  # which checks the files, and finds their columns
    try:
        client = distributed.Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise SymfeatError(f"No Dask scheduler answers at {address} ({error}). Check the address.") from None
    with client:
        files = [str(Path(name).absolute()) for name in matching(path)]
        text = [name for name, kind in table.kinds.items() if kind == "text"]
        is_parquet = all(Path(file).is_dir() or file.lower().endswith(".parquet") for file in files)
        if is_parquet and not (settings["na"] or settings["text"]):
            direct = as_table(dask.dataframe.read_parquet(files if len(files) > 1 else files[0]))
            if all(direct.kinds.get(name) == "text" for name in text if name in settings["levels"]):
                yield direct
                return
        # A worker sees only one file, whose labels might all look like numbers.
        settings = {**settings, "levels": dict.fromkeys(text, ()) | dict(settings["levels"])}
        pattern = pandas.DataFrame(
            {name: pandas.Series(dtype="string" if kind == "text" else float) for name, kind in table.kinds.items()}
        )
        frame = dask.dataframe.from_map(_partition, files, settings=settings, meta=pattern, enforce_metadata=False)
        yield dataclasses.replace(as_table(frame), kinds=table.kinds, positional=table.positional)


def _partition(path: str, settings: Mapping[str, Any], columns: list[str] | None = None) -> Any:
    table = read_with_levels(path, **settings)
    block = table.block(table.names if columns is None else columns).slice(0, table.rows)
    return pandas.DataFrame(
        {
            name: pandas.Categorical.from_codes(column.codes, column.levels)
            if isinstance(column, Labels)
            else np.asarray(column)
            for name, column in block.columns.items()
        }
    )
