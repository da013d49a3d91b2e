"""Dates, times and durations from NumPy, Arrow, Python's own types and text, as `Dates`."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, date, time, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from symfeat._data.arrow import ArrowArray, to_strings
from symfeat._data.date_text import DAY, DateParser, Moment, moment_of
from symfeat._data.shapes import without_clocks
from symfeat._data.table import Column, Dates, Floats, Kind, Labels, missing_rows, tag_of
from symfeat._errors import DataError, read_option

_MOST_DAYS = 10**8  # whose microseconds fit in 64 bits
_SAMPLE = 500
_MANY = 10_000  # distinct cells, which repay the time that importing Arrow takes
_LAST_TABLED = np.datetime64("2037-01-01T00:00:00")


def as_dates(column: Column, name: str) -> Dates:
    """Parses text, once for all the batches that share its levels. Numbers are refused, unless all are missing."""
    if isinstance(column, Dates):
        return column
    if isinstance(column, Labels):
        return _parsed_levels(_Levels(column.levels), name)[column.codes]
    if unit := tag_of(column, "unit"):
        counts = np.asarray(column)
        return from_numpy(np.where(np.isnan(counts), -(2.0**63), counts).astype(np.int64).view(f"m8[{unit}]"), name)
    if not missing_rows(column).all():
        raise DataError(
            f"The column {name!r} holds numbers, but a term reads it as dates. Convert it to dates, or for a file ",
            *("with dates such as 20200331 give ", read_option("date_format", "%Y%m%d"), "."),
        )
    return Dates(np.full(len(column), np.nan))


class _Levels(NamedTuple):
    """A key that is quick to look up, however many levels there are."""

    levels: tuple[str, ...]

    def __hash__(self) -> int:
        return id(self.levels)


@functools.lru_cache(maxsize=16)
def _parsed_levels(key: _Levels, name: str) -> Dates:
    """The date of each level, and last a missing one for the code -1."""
    cells = Labels.of([*(level.strip() or None for level in key.levels), None])
    return from_text(cells, DateParser.of(name, cells.levels[:_SAMPLE], None, lambda: cells.levels), lambda _: "")


def from_text(cells: Labels, parser: DateParser, place: Callable[[int], str]) -> Dates:
    """`place` says where a row is, for an error."""
    levels = [*cells.levels, ""]  # The code -1 picks the last.
    if len(levels) > _MANY and (dates := from_strings(to_strings(levels), parser)):
        return dates[cells.codes]
    dates = _from_moments([*map(parser.moment, cells.levels), None], parser.is_duration)[cells.codes]
    if len(faults := np.flatnonzero(np.isnan(dates.days) & (cells.codes >= 0))):
        raise parser.error(cells.levels[cells.codes[faults[0]]], place(int(faults[0])))
    return dates


def from_strings(cells: ArrowArray, parser: DateParser) -> Dates | None:
    """Many cells, of which an empty one is a gap. The result is None if any other cannot be read."""
    days, clocks = without_clocks(cells, parser.clock)
    moments = [parser.moment(day) if day else None for day in days.levels]
    if moments.count(None) > days.levels.count(""):
        return None
    starts = _from_moments(moments, parser.is_duration)[days.codes]
    counts = np.array([moment.clock if moment else 0 for moment in moments])[days.codes] + clocks
    return replace(starts, days=_days(counts, np.isnan(starts.days)))


def kind_of_value(value: object) -> Kind | None:
    if isinstance(value, date | np.datetime64) or _is_period(value):
        return "date"
    return "duration" if isinstance(value, time | timedelta | np.timedelta64) else None


def _is_period(value: object) -> bool:
    """Whether it is a month or the like from pandas. That counts as its start, as "2020-03" does in a file."""
    return type(value).__name__ == "Period" and hasattr(value, "start_time")


def from_values(values: Sequence[Any], is_duration: bool, what: str) -> Dates:
    """Converts Python's and NumPy's scalars, with None where one is missing."""

    def moment(value: Any) -> Moment:
        value = value.start_time if _is_period(value) else value
        return Moment(int(_microseconds(np.array(value), what))) if isinstance(value, np.generic) else moment_of(value)

    return _from_moments([None if value is None else moment(value) for value in values], is_duration)


def from_numpy(values: NDArray[Any], what: str) -> Dates:
    return Dates(_days(_microseconds(values, what), np.isnat(values)), None, values.dtype.kind == "m")


def from_arrow(array: Any, what: str) -> Dates:
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_time(array.type):
        array = array.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    moments = np.asarray(array)
    if not (zone := getattr(array.type, "tz", None)):
        return from_numpy(moments, what)
    try:
        offsets = np.asarray(pc.local_timestamp(array)) - moments
        if zone[0] not in "+-" and (is_late := moments >= _LAST_TABLED).any():
            offsets[is_late] = _late_offsets(moments[is_late], ZoneInfo(zone))
    except (pa.ArrowInvalid, KeyError):
        raise DataError(f"{what} has the time zone {zone!r}, which is unknown. Convert it to UTC.") from None
    return Dates(from_numpy(moments + offsets, what).days, from_numpy(offsets, what).days)


def _late_offsets(moments: NDArray[Any], zone: ZoneInfo) -> NDArray[Any]:
    """The offsets from UTC by Python, which applies the rule for summer time beyond the end of Arrow's table."""
    # The calendar repeats every 400 years, which brings any date into Python's range.
    folded = _LAST_TABLED + (moments.astype("M8[s]") - _LAST_TABLED) % np.timedelta64(146_097, "D")
    distinct, codes = np.unique(folded, return_inverse=True)
    offsets = [each.replace(tzinfo=UTC).astimezone(zone).utcoffset() for each in distinct.tolist()]
    return np.array(offsets, "m8[s]")[codes]


def _from_moments(moments: Sequence[Moment | None], is_duration: bool) -> Dates:
    days = np.array([np.nan if moment is None else moment.clock / DAY for moment in moments], np.float64)
    offsets = [None if moment is None or is_duration else moment.offset for moment in moments]
    has_zone = offsets.count(None) < len(offsets)
    return Dates(days, np.array(offsets, np.float64) / DAY if has_zone else None, is_duration)


def _microseconds(values: NDArray[Any], what: str) -> NDArray[np.int64]:
    kind = values.dtype.kind
    if np.datetime_data(values.dtype)[0] in ("Y", "M", "W", "D", "h", "m", "s", "ms"):  # NumPy would wrap round
        days = values[~np.isnat(values)].astype(f"{kind}8[D]").view(np.int64)
        if (np.abs(days) > _MOST_DAYS).any():
            raise DataError(f"{what} has a date or duration beyond 270,000 years. Correct it, or make it missing.")
    return values.astype(f"{kind}8[us]", copy=False).view(np.int64)


def _days(microseconds: NDArray[np.int64], is_missing: NDArray[np.bool_]) -> Floats:
    """The days, correctly rounded. A count that float64 cannot hold is divided as a Python integer."""
    rounded = microseconds.astype(np.float64)
    days = np.where(is_missing, np.nan, rounded / DAY)
    inexact = np.flatnonzero(rounded.astype(np.int64) != microseconds)
    days[inexact] = [count / DAY for count in microseconds[inexact].tolist()]
    return days
