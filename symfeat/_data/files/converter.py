"""How the cells of one column become its values."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from symfeat._data import dates
from symfeat._data.date_text import DateParser
from symfeat._data.files.batch import Cells, labels_of, numbers_of
from symfeat._data.files.cells import BOOLEANS, Content, Markers, content_of_cell
from symfeat._data.files.numerals import Notation, currency_of, readings
from symfeat._data.table import Column, Dates, Kind, Labels
from symfeat._errors import DataError, read_option

# A column without values is "other" so that generators leave it alone.
_KINDS: dict[Content, Kind] = {"number": "number", "boolean": "number", "word": "text", "missing": "other"}


@dataclass(frozen=True)
class Converter:
    name: str
    content: Content
    markers: Markers
    notation: Notation = Notation()  # noqa: RUF009
    parser: DateParser | None = None  # if it holds dates

    @property
    def kind(self) -> Kind:
        return _KINDS[self.content] if self.parser is None else "duration" if self.parser.is_duration else "date"

    def convert(self, cells: Cells, place: Callable[[int], str]) -> Column:
        """The values of the cells. `place` says where the cell at some index is, for an error."""
        if self.parser is not None:
            return self._dates(cells, self.parser, place)
        if self.content == "word":
            return self.markers.labels(labels_of(cells))
        values, fault = numbers_of(cells, self.notation.mark if self.content == "number" else "", self._value)
        if fault is not None:
            raise self._error(str(cells[fault]), place(fault))
        return self.markers.without_numbers(values)

    def _dates(self, cells: Cells, parser: DateParser, place: Callable[[int], str]) -> Dates:
        has_date_marker = any(content_of_cell(word) == "date" for word in self.markers.words)
        if not (isinstance(cells, list) or parser.date_format or parser.is_duration or has_date_marker):
            import pyarrow as pa
            import pyarrow.compute as pc

            is_gap = pc.is_in(pc.ascii_lower(cells), pa.array(self.markers.words))
            with suppress(pa.ArrowInvalid):  # ISO 8601, the usual kind in a large file, is many times quicker so
                return dates.from_arrow(pc.if_else(is_gap, None, cells).cast(pa.timestamp("us")), self.name)
        return parsed_dates(self.markers.labels(labels_of(cells)), parser, place)

    def _value(self, cell: str) -> float | None:
        if cell in self.markers:
            return np.nan
        return BOOLEANS.get(cell.lower()) if self.content == "boolean" else self.notation.value(cell)

    def _error(self, cell: str, place: str) -> DataError:
        start = f"Column {self.name!r} has {cell if len(cell) <= 40 else cell[:40] + '...'!r} {place}"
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
            *(". If the column holds labels, give ", read_option("text", [self.name]), "."),
        )


def parsed_dates(cells: Labels, parser: DateParser, place: Callable[[int], str]) -> Dates:
    def place_of_level(code: int) -> str:
        return f" {place(int(np.argmax(cells.codes == code)))}"

    return dates.from_text([*cells.levels, ""], parser, place_of_level)[cells.codes]
