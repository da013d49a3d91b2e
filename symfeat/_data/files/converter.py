"""How the cells of one column become its values."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from symfeat._data import dates
from symfeat._data.arrow import bytes_of, cast, filtered, to_labels, to_strings
from symfeat._data.date_text import DateParser
from symfeat._data.files.cells import BOOLEANS, Content, Markers, content_of_cell
from symfeat._data.files.contents import Batch, Cells
from symfeat._data.files.numerals import Notation, currency_of, readings
from symfeat._data.shapes import numbers_by_shape, plain_numbers
from symfeat._data.table import Column, Dates, Floats, Kind, Labels, tagged
from symfeat._errors import DataError, read_option

# A column without values is "other" so that generators leave it alone.
_KINDS: dict[Content, Kind] = {"number": "number", "boolean": "number", "word": "text", "missing": "other"}


@dataclass(frozen=True)
class Converter:
    content: Content
    markers: Markers
    notation: Notation = Notation()  # noqa: RUF009
    parser: DateParser | None = None  # if it holds dates
    _first_cells: dict[bool, str] = field(default_factory=dict)  # read so far, by whether they are percentages

    @property
    def kind(self) -> Kind:
        return _KINDS[self.content] if self.parser is None else self.parser.kind

    def convert(self, name: str, batch: Batch) -> Column:
        if self.content == "word":
            return self.markers.labels(labels_of(batch.columns[name]))
        return self._numbers(name, batch) if self.parser is None else self._dates(name, batch, self.parser)

    def _numbers(self, name: str, batch: Batch) -> Floats:
        cells = batch.columns[name]
        values, fault = numbers_of(cells, self.notation.mark if self.content == "number" else "", self._value)
        if fault is not None:
            raise self._error(name, str(cells[fault]), batch.place(fault))
        values = self.markers.without_numbers(values)
        self._check_percentages(name, batch, values)
        return tagged(values, is_boolean=True) if self.content == "boolean" else values

    def _check_percentages(self, name: str, batch: Batch, values: Floats) -> None:
        """Refuse a column in which only some numbers have a percent sign. It changes neither 0 nor infinity."""
        cells, first = batch.columns[name], self._first_cells
        has_sign = _has_percent_sign(cells)
        if False in first and not has_sign.any():  # the usual case, for speed
            return
        matters = np.isfinite(values) & (values != 0)
        rows = [int(own.argmax()) for own in (matters & has_sign, matters & ~has_sign) if own.any()]
        for row in sorted(rows):
            is_percentage, cell = bool(has_sign[row]), str(cells[row])
            first.setdefault(is_percentage, cell)
            if len(first) == 2:
                raise DataError(
                    f"Column {name!r} has {cell!r} {batch.place(row)}, and also {first[not is_percentage]!r}. So "
                    f"{first[False]} could be a plain number or a percentage. Write % in all of its cells, or in none."
                )

    def _dates(self, name: str, batch: Batch, parser: DateParser) -> Dates:
        cells = batch.columns[name]
        # Such a format may read a marker that is spelt another way, as 0000 is for 0.
        if not (isinstance(cells, list) or (self.markers.numbers and parser.date_format)):
            import pyarrow as pa
            import pyarrow.compute as pc

            is_gap = pc.is_in(pc.utf8_lower(cells), to_strings(self.markers.words))
            if not (parser.date_format or parser.is_duration):
                with suppress(pa.ArrowInvalid):  # ISO 8601, the usual kind in a large file, is many times quicker so
                    return dates.from_arrow(cast(pc.if_else(is_gap, None, cells), pa.timestamp("us")), name)
            if found := dates.from_strings(pc.if_else(is_gap, "", cells), parser):
                return found
        return dates.from_text(self.markers.labels(labels_of(cells)), parser, batch.place)

    def _value(self, cell: str) -> float | None:
        """The value comes before a marker, so that 999,000 is not taken for the marker 999."""
        value = BOOLEANS.get(cell.lower()) if self.content == "boolean" else self.notation.value(cell)
        return np.nan if value is None and cell in self.markers else value

    def _error(self, name: str, cell: str, place: str) -> DataError:
        start = f"Column {name!r} has {cell if len(cell) <= 40 else cell[:40] + '...'!r} {place}"
        values = {} if self.content == "boolean" else readings(cell)
        if values and self.notation.currency and currency_of(cell) not in ("", self.notation.currency):
            return DataError(f"{start}, but other amounts in {self.notation.currency}; convert them to one currency.")
        if len(values) == 2:
            mark = "," if "," in cell else "."
            return DataError(
                f"{start}, which could mean {max(values.values(), key=abs):g} or {values[mark]:g}; for the first give ",
                *(read_option("thousands", mark), " and for the second give ", read_option("decimal", mark), "."),
            )
        if values:
            remedy = "write the column with one kind of decimal mark, and if it is this kind give"
            return DataError(f"{start}; {remedy} ", read_option("decimal", *values), ".")
        if self.content != "boolean" and content_of_cell(cell) == "number":
            return DataError(f"{start}, which is not a well-formed number; correct it.")
        return DataError(
            f"{start}, which is {'neither true nor false' if self.content == 'boolean' else 'not a number'}; ",
            *("correct it, or mark it as missing with ", read_option("na", [cell if len(cell) <= 40 else "..."])),
            *(". If the column holds labels, give ", read_option("text", [name]), "."),
        )


def _has_percent_sign(cells: Cells) -> NDArray[np.bool_]:
    if isinstance(cells, list):
        return np.array(["%" in cell for cell in cells], bool)
    (ends, text), found = bytes_of(cells), np.zeros(len(cells), bool)
    found[ends.searchsorted(np.flatnonzero(text == ord("%")), "right") - 1] = True
    return found


def labels_of(cells: Cells) -> Labels:
    return Labels.of(cells) if isinstance(cells, list) else to_labels(cells)


def numbers_of(cells: Cells, mark: str, value: Callable[[str], float | None]) -> tuple[Floats, int | None]:
    """The cells as numbers, and the index of the first that has no `value`. Those with none are NaN."""
    values, is_odd = np.full(len(cells), np.nan), np.ones(len(cells), bool)
    if mark == "." and isinstance(cells, list) and "_" not in "".join(cells):  # Python would read 1_2 as 12
        with suppress(ValueError):
            return np.array(cells, float), None
    elif mark and not isinstance(cells, list):
        values = plain_numbers(cells, mark)
        if (is_odd := np.isnan(values)).any():
            values[is_odd] = numbers_by_shape(filtered(cells, is_odd), value)
        cells = filtered(cells, is_odd := np.isnan(values))
    distinct = labels_of(cells)
    meanings = [value(cell) for cell in distinct.levels]
    values[is_odd] = np.array(meanings, float)[distinct.codes]
    if None not in meanings:
        return values, None
    return values, int(np.flatnonzero(is_odd)[np.argmax(distinct.codes == meanings.index(None))])
