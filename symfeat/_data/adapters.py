"""Arrays, dicts, data frames and paths, as a `Table`."""

import functools
import itertools
import numbers
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symfeat._data import dates
from symfeat._data.columns import check_distinct
from symfeat._data.table import Column, Kind, Labels, Table, kind_of, position_names, tagged, with_order
from symfeat._errors import DataError, listing
from symfeat._units import bare_names

_HAVE_NAN = (float, np.floating, np.datetime64, np.timedelta64)
_CODED = ("category", "str", "string")
_ACCEPTED = "an array, a dict of columns, a pandas, Polars or Arrow table, a Dask collection or the path of a file"


def as_table(data: Any) -> Table:
    if isinstance(data, Table):
        return data
    if type(data) is np.ndarray:
        return _from_array(data)
    if _is_pandas(data, "DataFrame"):
        return _from_frame(list(data.columns), _pandas_columns(data), len(data), data.index)
    if is_lazy(data):
        from symfeat._data.distributed import Distributed

        return Distributed.of(data, as_table)
    if isinstance(data, str | os.PathLike):
        from symfeat._data.files import read

        return read(data)
    if isinstance(data, list) and data and all(isinstance(record, Mapping) for record in data):
        data = {key: [record.get(key) for record in data] for key in {key: None for record in data for key in record}}
    if isinstance(data, Mapping):
        data, index = _aligned(data)
        return replace(_from_columns(list(data), list(data.values())), index=index)
    frame, series = _through_narwhals(data)
    if frame is not None:
        return _from_frame(frame.columns, frame.iter_columns(), len(frame), _index_of(data))
    if series is None:
        return _from_array(_array(data, "The data"))
    if not (series.implementation.is_pandas_like() and data.index.inferred_type == "string"):
        return _from_series(series, _index_of(data))

    def row() -> Table:
        return _from_columns(list(data.index), [[value] for value in data])

    def row_if_named(names: Sequence[str]) -> Table | None:
        wanted = bare_names(names)
        labels = bare_names(data.index[data.index.str.startswith(tuple(wanted), na=False)])
        return row() if labels & wanted and not bare_names([str(data.name)]) & wanted else None

    # This is one row of a frame, or a column of a frame whose rows have names. The terms show which.
    return row() if data.dtype == object else replace(_from_series(series, data.index), as_row=row_if_named)


def as_column(values: Any, what: str, index: Any = None) -> tuple[Kind, Column]:
    """One column of any library, with its rows paired with those of a pandas `index`. `what` names it in errors."""
    values = paired(values, index, what)
    frame, series = (None, values) if _is_pandas(values, "Series") else _through_narwhals(values)
    if frame is not None and frame.shape[1] == 1:
        series = frame.get_column(frame.columns[0])
    if series is not None:
        kind, load = _reader(series, what)
        return kind, load()
    array = np.atleast_1d(_array(values, what))
    if array.ndim > 1 and array.shape[1:] != (1,):
        raise DataError(f"{what} must be one column of values, but it has the shape {array.shape}.")
    column = _array_values(array.reshape(-1), what)
    return kind_of(column), column


def take_rows(data: Any, rows: NDArray[np.intp]) -> Any:
    """Those rows of a table or column, in its own type."""
    if isinstance(data, Table):
        load = functools.cache(lambda name: data.block([name]).slice(0, data.rows).take(rows).columns[name])
        return Table(data.kinds, len(rows), load, data.positional, units=data.units)
    if isinstance(data, Mapping):
        return {key: take_rows(column, rows) for key, column in _aligned(data)[0].items()}
    if isinstance(data, list | tuple | range):
        return [data[row] for row in rows.tolist()]
    if _is_arrow_array(data):
        return data.take(rows)
    frame, series = _through_narwhals(data)
    if frame is None and series is None:
        return data[rows]
    taken = (series if frame is None else frame)[rows]
    return (taken.lazy() if hasattr(type(data), "collect") else taken).to_native()


def is_lazy(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__") and hasattr(data, "to_delayed")


def _is_pandas(data: Any, kind: str) -> bool:
    return isinstance(data, getattr(sys.modules.get("pandas"), kind, ()))


def _index_of(data: Any) -> Any:
    return data.index if hasattr(data, "iloc") and not is_lazy(data) else None


def paired(values: Any, index: Any, what: str) -> Any:
    """A pandas series or frame in the order of an index that has the same labels. Other values pair by position."""
    if index is None or (own := _index_of(values)) is None or len(own) != len(index) or own.equals(index):
        return values
    is_shared = index.to_flat_index().isin(own.to_flat_index())
    if is_shared.all() and index.is_unique:
        return values.reindex(index)
    # The index that pandas gives by default holds no labels, but only positions.
    if is_shared.any() and not any(np.array_equal(each, np.arange(len(each))) for each in (own, index)):
        raise DataError(
            f"{what} has an index that differs from the data's, and the labels cannot be paired one to one. To pair "
            "the rows by position, give it as an array, with to_numpy(). To pair them by label, join it to the data."
        )
    return values


def paired_together(parts: Sequence[Any], names: Iterable[str]) -> tuple[list[Any], Any]:
    """The parts, each paired with the first that has a pandas index; and that index."""
    index = next((index for index in map(_index_of, parts) if index is not None), None)
    return [paired(part, index, name) for part, name in zip(parts, names, strict=True)], index


def _aligned(columns: Mapping[Any, Any]) -> tuple[dict[Any, Any], Any]:
    parts, index = paired_together([columns[key] for key in columns], (f"Column {key!r}" for key in columns))
    return dict(zip(columns, parts, strict=True)), index


def _through_narwhals(data: Any) -> tuple[Any, Any]:
    """The data as a Narwhals frame or as a series, and None for what it is not."""
    if isinstance(data, np.ndarray | Sequence | numbers.Number) or is_lazy(data):
        return None, None  # without the time to import it
    import narwhals as nw

    try:
        if _is_arrow_array(data):
            import pyarrow as pa

            data = pa.table(data) if hasattr(data, "schema") else pa.chunked_array([pa.array(data)])
        found = nw.from_native(data, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError:
        check_distinct([str(name) for name in getattr(data, "column_names", data.columns)])
        raise
    found = found.collect() if isinstance(found, nw.LazyFrame) else found
    return found if isinstance(found, nw.DataFrame) else None, found if isinstance(found, nw.Series) else None


def _is_arrow_array(data: Any) -> bool:
    """Whether it is an array or a record batch of Arrow, which Narwhals takes only in their chunked forms."""
    return hasattr(data, "__arrow_c_array__")


def _array(values: Any, what: str) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray):
        if values.dtype.kind in "mM":
            return np.where(np.ma.getmaskarray(values), np.array("NaT", values.dtype), values.data)
        numeric = values.dtype.kind in "biuf"
        return np.where(np.ma.getmaskarray(values), np.nan if numeric else np.array(None), values.data)
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"{what} has rows of different lengths. Give every row the same number of values.") from None
    # NumPy turns a list that mixes text with numbers or NaN into text throughout.
    return np.array(values, dtype=object) if array.dtype.kind == "U" and array is not values else array


def _from_array(array: np.ndarray) -> Table:
    if array.dtype.names:
        return _from_columns(list(array.dtype.names), [array[name] for name in array.dtype.names])
    if array.ndim == 0:
        raise DataError(f"The data must be {_ACCEPTED}, not {type(array.item()).__name__}.")
    if array.ndim > 2:
        raise DataError(f"The data must have rows and columns, but it has the shape {array.shape}. Reshape it.")
    matrix = array[:, None] if array.ndim == 1 else array
    names = position_names(matrix.shape[1])
    if matrix.dtype.kind in "biuf":
        return Table(dict.fromkeys(names, "number"), len(matrix), lambda name: matrix[:, int(name[1:]) - 1], True)
    return replace(_from_columns(list(names), list(matrix.T)), positional=True)


def _from_series(series: Any, index: Any) -> Table:
    kind, load = _reader(series, "The data")
    return Table({"x1": kind}, len(series), functools.cache(lambda _: load()), positional=True, index=index)


def _from_columns(keys: list[Any], values: list[Any]) -> Table:
    names = [str(key) for key in keys]
    check_distinct(names)
    kinds: dict[str, Kind] = {}
    columns: dict[str, Column | DataError] = {}
    sized = (column for column in values if isinstance(column, Sized) and not np.isscalar(column))
    longest = max((len(column) for column in sized if getattr(column, "ndim", 1) > 0), default=1)
    for name, column in zip(names, values, strict=True):
        try:
            is_scalar = np.isscalar(column) or column is None or dates.kind_of_value(column)
            column = [column] * longest if is_scalar else column
            kinds[name], columns[name] = as_column(column, f"Column {name!r}")
        except DataError as error:
            kinds[name], columns[name] = "other", error
    lengths = {name: len(column) for name, column in columns.items() if not isinstance(column, DataError)}
    if len(set(lengths.values())) > 1:
        sizes = listing([f"{name!r} has {length:,}" for name, length in lengths.items()])
        raise DataError(f"The columns differ in length: {sizes}. Give each the same number of rows.")

    def load(name: str) -> Column:
        if isinstance(column := columns[name], DataError):
            raise column
        return column

    return Table(kinds, max(lengths.values(), default=longest if names else 0), load)


def _from_frame(keys: list[Any], columns: Iterable[Any], rows: int, index: Any) -> Table:
    positional = keys == list(range(len(keys)))  # pandas numbers the columns of a frame that was made from an array.
    names = position_names(len(keys)) if positional else list(map(str, keys))
    readers = {name: _reader(column, f"Column {name!r}") for name, column in zip(names, columns, strict=True)}
    if len(readers) < len(names):
        check_distinct(names)
    kinds = {name: kind for name, (kind, _) in readers.items()}
    return Table(kinds, rows, functools.cache(lambda name: readers[name][1]()), positional, index)


def _pandas_columns(frame: Any) -> list[Any]:
    """The bare array of each plain column, and a series of any other.

    Making every series would be a tenth of a small fit, or most of it on a wide frame. So we use a private method of
    pandas for as long as it is there.
    """
    if not hasattr(type(frame), "_iter_column_arrays"):
        return [series for _, series in frame.items()]
    return [array if _is_plain(array) else frame.iloc[:, i] for i, array in enumerate(frame._iter_column_arrays())]


def _is_plain(column: Any) -> bool:
    """Whether it holds NumPy's numbers, or the text or a category of pandas."""
    dtype = column.dtype
    return dtype.kind in "biuf" if isinstance(dtype, np.dtype) else getattr(dtype, "name", None) in _CODED


def _reader(column: Any, what: str) -> tuple[Kind, Callable[[], Column]]:
    """The kind of a series or of a plain array, and a function that loads it. Narwhals reads all that is not plain."""
    if isinstance(column, np.ndarray):
        return "number", lambda: column
    if _is_pandas(column, "Series"):
        return _reader(column.values if _is_plain(column) else _through_narwhals(column)[1], what)
    if not _is_plain(column):
        return _series_kind(column), lambda: with_order(_series_values(column, what), _series_order(column))
    is_category = column.dtype.name == "category"
    if np.count_nonzero(column.isna()) == len(column) or (is_category and _is_number(column.categories[0])):
        return "category" if is_category else "number", lambda: _pandas_numbers(column, what)
    return "text", lambda: with_order(_pandas_labels(column), column.categories.tolist() if is_category else ())


def _pandas_numbers(values: Any, what: str) -> Column:
    order = values.categories.tolist() if hasattr(values, "categories") else ()
    return with_order(_array_values(np.asarray(values), what), filter(_is_number, order))


def _pandas_labels(values: Any) -> Labels:
    if getattr(values.dtype, "storage", None) == "pyarrow":
        from symfeat._data.arrow import to_labels

        return to_labels(values.__arrow_array__().combine_chunks())
    codes, distinct = values.factorize()
    return Labels(codes, ()).renamed(map(str, distinct.tolist()))


def _series_kind(series: Any) -> Kind:
    import narwhals as nw

    dtype = series.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        return "number"
    if dtype.is_temporal():
        return "duration" if dtype in (nw.Duration, nw.Time) else "date"
    if dtype.is_nested():
        return "other"
    # The first row mostly spares a count of the gaps.
    if dtype == nw.String and any(rows.null_count() < len(rows) for rows in (series.head(1), series)):
        return "text"
    first = [] if dtype == nw.String else series.drop_nulls().head(1).to_list()
    if dtype in (nw.Categorical, nw.Enum):
        return "text" if first and not _is_number(first[0]) else "category"
    return _kind_of_value(first[0]) if first else "number"


def _series_order(series: Any) -> Sequence[Any]:
    import narwhals as nw

    if series.dtype == nw.Categorical and not series.implementation.is_polars():
        from symfeat._data.arrow import declared_order

        return declared_order(series.to_arrow())
    return series.dtype.categories if series.dtype == nw.Enum and series.null_count() < len(series) else ()


def _series_values(series: Any, what: str) -> Column:
    import narwhals as nw

    if series.dtype.is_temporal():
        return dates.from_arrow(series.to_arrow(), what)
    if series.dtype in (nw.Float64, nw.Float32, nw.Int64, nw.Int32, nw.UInt64):  # Arrow will not round large ones
        return _array_values(series.to_numpy(), what)
    if series.dtype == nw.Boolean:
        return tagged(series.cast(nw.Float64).to_numpy(), is_boolean=True)
    if series.dtype.is_numeric() and series.dtype != nw.Decimal:
        return _array_values(series.cast(nw.Float64).to_numpy(), what)
    is_text = series.dtype in (nw.String, nw.Categorical, nw.Enum) and _series_kind(series) == "text"
    is_coded = series.implementation.is_polars() or (series.dtype == nw.String and series.implementation.is_pyarrow())
    if is_text and is_coded:  # Arrow finds the distinct values many times quicker than a loop over the rows does.
        from symfeat._data.arrow import to_labels

        return to_labels(series.cast(nw.String).to_arrow())
    values = np.fromiter(series.to_list(), object, len(series))
    if is_text and series.dtype != nw.String:  # Its levels may be dates, say.
        values = np.where(series.is_null().to_numpy(), np.array(None), np.fromiter(map(str, values), object))
    return _array_values(values, what)


def _array_values(array: np.ndarray, what: str) -> Column:
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind in "mM":
        return dates.from_numpy(array, what)
    if (labels := _as_labels(values := array.tolist())) is not None:
        return labels
    values = [None if _is_missing(value) else value for value in values]
    examples = {type(value): value for value in values if value is not None}
    kinds = set(map(_kind_of_value, examples.values()))
    if kinds <= {"number"}:
        try:
            floats = np.array([np.nan if value is None else value for value in values], dtype=np.float64)
        except (OverflowError, ValueError):
            raise DataError(f"{what} has a number that float64 cannot hold, such as 10**400. Rescale it.") from None
        return tagged(floats, is_boolean=True) if examples and examples.keys() <= {bool, np.bool_} else floats
    if kinds in ({"date"}, {"duration"}):
        return dates.from_values(values, kinds == {"duration"}, what)
    usual = next(kind for kind in ("number", "date", "duration", "text", "other") if kind in kinds)
    row, odd = next(
        (i, v) for i, v in enumerate(values) if v is not None and _kind_of_value(v) not in {usual} - {"other"}
    )
    raise DataError(
        f"{what} must hold real numbers alone, text alone or dates alone, but row {row} (counting from 0) is {odd!r}. "
        "Convert it, or write None or NaN for a missing value."
    )


def _as_labels(values: list[Any]) -> Labels | None:
    """The values if they are all text or missing. Only the distinct ones take a step of Python."""
    if not isinstance(next(itertools.filterfalse(_is_missing, values), None), str):
        return None
    try:
        labels = Labels.of(values)
    except TypeError:  # Some value, such as a list, has no hash.
        return None
    levels = [None if _is_missing(level) else level for level in labels.levels]
    return labels.renamed(levels) if all(isinstance(level, str | None) for level in levels) else None


def _kind_of_value(value: object) -> Kind:
    return dates.kind_of_value(value) or (
        "number" if _is_number(value) else "text" if isinstance(value, str) else "other"
    )


def _is_number(value: object) -> bool:
    return isinstance(value, (int, float, numbers.Real, Decimal, np.bool_))  # The test of an abstract class is slow.


def _is_missing(value: object) -> bool:
    if isinstance(value, _HAVE_NAN):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")
