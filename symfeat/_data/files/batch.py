"""Some rows of a file, as columns of text."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from symfeat._data.arrow import to_labels, to_numpy
from symfeat._data.files.records import Record
from symfeat._data.table import Floats, Labels

Cells: TypeAlias = Any  # a list of strings, or an Arrow array of them

_PLAIN_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


class Batch(NamedTuple):
    rows: int
    columns: Mapping[int, Cells]  # by their positions in the file
    line_of: Callable[[int], int]  # a row's line in the file

    @classmethod
    def of(cls, rows: Sequence[Record], positions: Sequence[int]) -> "Batch":
        return cls(len(rows), {i: [row.cells[i] for row in rows] for i in positions}, lambda row: rows[row].line)


def labels_of(cells: Cells) -> Labels:
    return Labels.of(cells) if isinstance(cells, list) else to_labels(cells)


def numbers_of(cells: Cells, mark: str, value: Callable[[str], float | None]) -> tuple[Floats, int | None]:
    """The cells as numbers, and the index of the first that has no `value`. Those with none are NaN."""
    values, is_odd = np.full(len(cells), np.nan), np.ones(len(cells), bool)
    if mark == "." and isinstance(cells, list) and "_" not in "".join(cells):  # Python would read 1_2 as 12
        with suppress(ValueError):
            return np.array(cells, float), None
    elif mark and not isinstance(cells, list):
        import pyarrow.compute as pc

        plain = cells if mark == "." else pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
        with suppress(ValueError):  # the cast is all or nothing, and several times quicker than the search below
            return to_numpy(plain.cast("float64")), None
        is_plain = pc.match_substring_regex(plain, _PLAIN_NUMBER)
        is_odd = to_numpy(is_plain.cast("uint8")) == 0
        values[~is_odd] = to_numpy(plain.filter(is_plain).cast("float64"))
        cells = cells.filter(pc.invert(is_plain))
    distinct = labels_of(cells)
    meanings = [value(cell) for cell in distinct.levels]
    values[is_odd] = np.array(meanings, float)[distinct.codes]
    if None not in meanings:
        return values, None
    return values, int(np.flatnonzero(is_odd)[np.argmax(distinct.codes == meanings.index(None))])
