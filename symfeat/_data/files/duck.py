"""DuckDB, as a source of Arrow blocks from local files. Nothing from the user is ever part of a query's text."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from symfeat._data.files.sources import Source
from symfeat._data.table import Floats, Labels

PATHS = "getvariable('paths')"

_CONFIG: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
# Left alone, DuckDB reads ahead, caches and buffers in proportion to the machine.
_SETTINGS = {
    "enable_progress_bar": "false",
    "disabled_optimizers": "'common_subexpressions'",  # it takes seconds on hundreds of columns
    "temp_directory": "''",
    "threads": "least(current_setting('threads'), 8)",
    "enable_external_file_cache": "false",
    "read_ahead_depth": "0",
    "streaming_buffer_size": "'2MB'",
    "allocator_flush_threshold": "'4MB'",
    "allocator_bulk_deallocation_flush_threshold": "'4MB'",
}


class Unreadable(Exception):
    """DuckDB gave up, for the reason given."""


@contextmanager
def database(sources: Sequence[Source], megabytes_per_thread: int = 512) -> Iterator[Any]:
    """A connection in which `PATHS` stands for those files."""
    import duckdb

    with duckdb.connect(config=_CONFIG) as connection:
        for (name,) in connection.execute("SELECT name FROM duckdb_settings()").fetchall():  # they vary by version
            if name in _SETTINGS:
                connection.execute(f"SET {name} = {_SETTINGS[name]}")
        connection.execute(f"SET memory_limit = ({megabytes_per_thread} * current_setting('threads')) || 'MB'")
        point_at(connection, sources)
        with errors():
            yield connection


@contextmanager
def errors() -> Iterator[None]:
    import duckdb

    try:
        yield
    except (duckdb.Error, OSError) as error:  # Arrow turns an error in mid-stream into an OSError
        if "interrupt" in str(error).lower()[:20]:
            raise KeyboardInterrupt from None
        raise Unreadable(str(error).splitlines()[0]) from None
    except RuntimeError as error:  # DuckDB wraps Ctrl-C in one
        raise (error.__cause__ if isinstance(error.__cause__, KeyboardInterrupt) else error) from None


def point_at(connection: Any, sources: Sequence[Source]) -> None:
    # One string, as a list among the parameters makes DuckDB import pandas.
    paths = "\0".join(glob.escape(str(source.path)) for source in sources)
    connection.execute("SET VARIABLE paths = string_split(?, chr(0))", [paths])


def batches(connection: Any, query: str, rows: int) -> Iterator[Any]:
    relation = connection.sql(query)
    # The method has another name before DuckDB 1.5.
    yield from (getattr(relation, "to_arrow_reader", None) or relation.fetch_arrow_reader)(rows)


def floats(array: Any) -> Floats:
    """An Arrow array without nulls. Its own `to_numpy` would import pandas."""
    return np.asarray(np.from_dlpack(array), np.float64)


def labels(array: Any) -> Labels:
    """The Arrow strings that are not null."""
    encoded = array.drop_null().dictionary_encode()
    return Labels(np.from_dlpack(encoded.indices).astype(np.intp), tuple(encoded.dictionary.to_pylist()))
