"""The columns that `--keep` copies from a file to the output, a batch at a time."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from symfeat._data.arrow import ArrowArray
from symfeat._data.table import Table
from symfeat._errors import DataError, SymfeatError

_DECIMAL = r"^-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]\d+)?$"  # an id may have a leading zero, or more digits
_MISSING = [*csv.ConvertOptions().null_values, "?"]


def kept_rows(table: Table, names: Sequence[str], *, typed: bool, has_decimal_points: bool) -> Iterator[pa.Table]:
    """The kept columns, as text unless they are `typed`. Finding one type for each takes a further pass."""
    table.check_has(names)
    if (originals := table.originals) is None:
        raise SymfeatError("--keep cannot pair its rows with those of a cluster. Leave out --scheduler.")

    def batches() -> Iterator[pa.Table]:
        return (pa.Table.from_arrays(list(map(_plain, batch)), list(names)) for batch in originals(names))

    if not typed:
        return (pa.Table.from_arrays(list(map(_as_text, batch.columns)), list(names)) for batch in batches())
    candidates = [pa.int64(), pa.float64()] if has_decimal_points else [pa.int64()]
    numbers, schemas = {name: candidates for name in names if table.kinds[name] != "text"}, []
    for batch in batches():
        numbers = {
            name: [each for each in types if _holds(each, batch[name].chunk(0))] for name, types in numbers.items()
        }
        schemas += [] if batch.schema in schemas else [batch.schema]
    # The reader refuses 1.234 where the file's other numbers suggest that the point separates thousands.
    numbers = {name: types for name, types in numbers.items() if types != [pa.float64()] or _is_readable(table, name)}

    def with_types() -> Iterator[pa.Table]:
        try:
            common = pa.unify_schemas(schemas, promote_options="permissive")
            for batch in batches():
                columns = (
                    _without(_MISSING, cells).cast(numbers[name][0]) if numbers.get(name) else cells
                    for name, cells in zip(names, batch.cast(common).columns, strict=True)
                )
                yield pa.Table.from_arrays(list(columns), list(names))
        except pa.ArrowException as error:
            raise DataError(f"A kept column has no one type in all the files ({error}); write CSV instead.") from None

    return with_types()


def beside(kept: Iterator[pa.Table], blocks: Iterable[list[Any]]) -> Iterator[list[Any]]:
    """Each block of columns, after as many of the kept rows."""
    held = next(kept)
    for block in blocks:
        while len(held) < (rows := len(block[0])):
            if (more := next(kept, None)) is None:
                raise DataError("The file changed while it was in use; run the command again.")
            held = pa.concat_tables([held, more])
        yield [*(pa.concat_arrays(column.chunks) for column in held[:rows].columns), *block]
        held = held[rows:]


def _plain(values: ArrowArray | list[str]) -> ArrowArray:
    values = pa.array(values)
    values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
    is_text = str(values.type) in ("string", "large_string", "string_view")
    return _without([""], values.cast(pa.string())) if is_text else values


def _as_text(values: ArrowArray) -> ArrowArray:
    if re.search("extension|binary", str(values.type)) or pa.types.is_nested(values.type):
        return pa.array([None if value is None else str(value) for value in values.to_pylist()], pa.string())
    return values.cast(pa.string())


def _holds(number: pa.DataType, cells: ArrowArray) -> bool:
    if cells.type == pa.string():
        cells = _without(_MISSING, cells).drop_null()
        if number == pa.float64():
            return bool(pc.match_substring_regex(cells, _DECIMAL).false_count == 0)
        with contextlib.suppress(pa.ArrowInvalid):
            return bool(cells.cast(number).cast(pa.string()).equals(cells))
    return False


def _is_readable(table: Table, name: str) -> bool:
    try:
        table.ready([name])
    except DataError:
        return False
    return True


def _without(markers: Sequence[str], cells: ArrowArray) -> ArrowArray:
    return pc.if_else(pc.is_in(cells, pa.array(markers)), None, cells)
