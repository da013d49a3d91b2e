"""Dates, times and durations that are written as text."""

import functools
import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from symfeat._data.table import Kind
from symfeat._errors import DataError, Option, read_option

DAY = 86_400_000_000  # in microseconds
EPOCH = datetime(1970, 1, 1)
MICROSECOND = timedelta(microseconds=1)

_CLOCK = re.compile(
    r"(?:^|,? +(?:at )?|(?<=\d)[t_])(?P<sign>[-+]?)(?P<hour>\d{1,9})"
    r"(?:(?P<mark>:|\.(?=\d\d\.\d))(?P<minute>\d\d)(?:(?P=mark)(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9})\d*)?)?"
    r"|(?=\s?[ap]\.?m))(?:\s?(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<zone>z|utc|gmt)?(?P<offset>[-+]\d\d(?::?\d\d)?)?$",
    re.IGNORECASE,
)
_ONES = str.maketrans("0123456789", "1" * 10)
_MOST_KNOWN = 1 << 16  # cells whose moments a parser keeps
_LENGTH = re.compile(r"(?:(-?\d{1,7}) days?)?")  # of a duration, as Python and pandas write it
_FILLERS = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\bof\b")
_MONTH = re.compile(r"jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|(sept?|oct|nov|dec)(.*ber)?")

# By the shape of a day: Y is four digits, n is fewer, and b is the name of a month.
_FORMATS = {
    "Ynn": "%Y %m %d",
    "Yn": "%Y %m",
    "nY": "%m %Y",
    "nbY": "%d %b %Y",
    "nbn": "%d %b %y",
    "bnY": "%b %d %Y",
    "bnn": "%b %d %y",
    "Ybn": "%Y %b %d",
    "bY": "%b %Y",
    "Yb": "%Y %b",
}
_ORDERS = {
    "day": {"nnY": "%d %m %Y", "nnn": "%d %m %y", "n-n-n": "%d %m %y"},
    "month": {"nnY": "%m %d %Y", "nnn": "%m %d %y", "n-n-n": "%m %d %y"},
    "year": {"n-n-n": "%y %m %d"},
}

# What each directive of strptime takes. A lone digit must stand apart, or its value would decide whose it is.
_PAIR = r"(?:\d\d|(?<!\d)\d(?!\d))"
_DIRECTIVES = {
    **dict.fromkeys(("%H", "%I"), f"(?P<hour>{_PAIR})"),
    "%M": f"(?P<minute>{_PAIR})",
    "%S": f"(?P<second>{_PAIR})",
    "%f": r"(?P<fraction>\d{1,6})",
    **dict.fromkeys(("%d", "%m", "%y"), _PAIR),
    "%Y": r"\d{4}",
    "%j": r"\d{3}",
    **dict.fromkeys(("%a", "%A", "%b", "%B", "%p", "%Z"), r"\D+"),
    "%z": r"(?:z|[-+]\d\d:?\d\d)",
}


class Clock(NamedTuple):
    """Where a cell has its time of day."""

    spans: tuple[tuple[int, ...], ...] = ((0, 0),) * 4  # the bytes of the hour, minute, second and fraction
    hours: int = 24  # after which the hour starts again


class Moment(NamedTuple):
    """A reading of a clock and its offset from UTC, in microseconds."""

    clock: int
    offset: int | None = None


def moment_of(value: date | time | timedelta) -> Moment:
    if isinstance(value, timedelta):
        return Moment((value.days * 86_400 + value.seconds) * 1_000_000 + value.microseconds)
    clock, offset = (value.toordinal() - EPOCH.toordinal()) * DAY if isinstance(value, date) else 0, None
    if isinstance(value, datetime | time):
        clock += ((value.hour * 60 + value.minute) * 60 + value.second) * 1_000_000 + value.microsecond
        offset = value.utcoffset()
    return Moment(clock, None if offset is None else offset // MICROSECOND)


@dataclass
class DateParser:
    """The parser of one column. `column` gives all its cells, for when the order of day and month matters."""

    name: str
    is_duration: bool
    date_format: str | None
    column: Callable[[], Iterable[str]]
    order: str | None = None
    _known: dict[str, Moment | None] = field(default_factory=dict)

    @classmethod
    def of(
        cls, name: str, sample: Collection[str], date_format: str | None, column: Callable[[], Iterable[str]]
    ) -> "DateParser":
        """A parser that takes `date_format` only if it fits, as a file may also have times, or ISO dates."""
        if date_format and any(_fits(cell, date_format) for cell in sample):
            return cls(name, not re.search("%[YyGcxdmbBj]", date_format), date_format, column)
        # 18.00.00 is a time, and 18.03.20 could be one but is more likely a day.
        lengths = sum(_duration(cell) is not None for cell in sample)
        days = max(sum(_day(_parts(cell)[0], order) is not None for cell in sample) for order in _ORDERS)
        return cls(name, lengths > days, None, column)

    @property
    def kind(self) -> Kind:
        return "duration" if self.is_duration else "date"

    def clock(self, shape: str) -> Clock:
        """The time of day in cells of this shape. It has no digits unless they simply add to the rest."""
        if self.date_format and _has_clock(self.date_format):
            found, hours = _pattern(self.date_format).fullmatch(shape), 12 if "%I" in self.date_format else 24
        else:
            found = _CLOCK.search(shape) if self.is_duration else _clock_in(shape)
            found = None if found and found["sign"] == "-" else found
            hours = 12 if found and found["half"] else 10**9 if self.is_duration else 24
        if found is None or re.search(r"[^\D0-9]", shape):
            return Clock()
        groups = found.groupdict()
        spans = (found.span(name) if groups.get(name) else (0, 0) for name in ("hour", "minute", "second", "fraction"))
        return Clock(tuple(tuple(len(shape[:end].encode()) for end in span) for span in spans), hours)

    def moment(self, cell: str) -> Moment | None:
        """The cell's value, or None if it has none. Each batch of a file meets the same days again."""
        if (moment := self._known.get(cell)) is None:
            day, clock = (cell, "") if self.is_duration else _parts(cell, self.date_format)
            if (start := self._start(day)) and (within := _time_of_day(clock)):
                moment = Moment(start.clock + within.clock, within.offset if clock else start.offset)
            if len(self._known) < _MOST_KNOWN:
                self._known[cell] = moment
        return moment

    def _start(self, day: str) -> Moment | None:
        """The moment of the first part of a cell."""
        if self.date_format:
            start = _strptime(day, self.date_format)
            return start._replace(clock=start.clock % DAY) if start and self.is_duration else start
        if self.is_duration:
            return _duration(day)
        if self.order is None and len(set(_readings(day))) > 1:
            self.order = self._settled()
        clock = _day(day, self.order or "day")
        return None if clock is None else Moment(clock)

    def _settled(self) -> str:
        """The one order in which every date can be read."""
        orders, ambiguous = list(_ORDERS), ""
        for cell in self.column():
            day, _ = _parts(cell)
            orders = [order for order in orders if _day(day, order) is not None] or orders
            if len(orders) == 1:
                return orders[0]
            if not ambiguous and len({_day(day, order) for order in orders}) > 1:
                ambiguous = day
        if len({_day(ambiguous, order) for order in orders}) == 1:
            return orders[0]
        shape, between = _shape(ambiguous)[0], re.split(r"\d+", ambiguous)
        parts: list[str | Option] = []
        for order in orders:
            fields = [*_ORDERS[order][shape].split(), ""]
            spelling = "".join(text + code for text, code in zip(between, fields, strict=True))
            parts += [", or " if parts else "", read_option("date_format", spelling), f" if the {order} comes first"]
        raise DataError(
            f"The dates in column {self.name!r}, such as {ambiguous!r}, can all be read in more than one order. ",
            *("For a file give ", *parts, ". Convert text in memory to dates first."),
        )

    def error(self, cell: str, place: str) -> DataError:
        found = f"{cell[:40]!r} {place}"
        kind = "a time or duration" if self.is_duration else "a date"
        manner = f" with the {self.order} first, as others are" if self.order and any(_readings(cell)) else ""
        manner = f" in the format {self.date_format}" if self.date_format else manner
        return DataError(
            f"Column {self.name!r} has {found.rstrip()}, which is not {kind}{manner}. Correct it, or for a file ",
            *("say how dates are spelt with ", read_option("date_format", None), ", or mark it as missing with "),
            *(read_option("na", [cell[:40]]), ". If it holds labels, give ", read_option("text", [self.name]), "."),
        )


def check_format(date_format: str) -> None:
    with suppress(ValueError, TypeError, re.error):
        now = datetime.now().astimezone().strftime(date_format)
        if "%" in date_format and datetime.strptime(now, date_format) and _pattern(date_format):
            return
    raise DataError(
        read_option("date_format", date_format), " is not spelt as for strptime, where %d/%m/%Y stands for 31/03/2020."
    )


def mostly_fit(cells: Collection[str], date_format: str | None) -> bool:
    return date_format is not None and 2 * sum(_fits(cell, date_format) for cell in cells) > len(cells)


def _fits(cell: str, date_format: str) -> bool:
    """Whether the format reads the cell. Digits alone must fit exactly, as strptime takes 123456 for 1234-5-6."""
    day, clock = _parts(cell, date_format)
    if (start := _strptime(day, date_format)) is None or _time_of_day(clock) is None:
        return False
    if not re.fullmatch(r"[\d.]+", cell) or cell.count(".") > 1:
        return True
    return (EPOCH + start.clock * MICROSECOND).strftime(date_format) == cell


def _has_clock(date_format: str) -> bool:
    """A format with no time of day in it leaves that to the usual rules."""
    return bool(re.search("%[HIMScX]", date_format))


@functools.lru_cache(maxsize=1 << 15)
def _strptime(text: str, date_format: str) -> Moment | None:
    """The moment by Python's strptime, as Arrow's takes 31 February for a day in March."""
    try:
        return moment_of(datetime.strptime(text, date_format))
    except ValueError:
        return None


@functools.lru_cache(maxsize=16)
def _pattern(date_format: str) -> re.Pattern[str]:
    """Matches the shapes of the cells that the format reads. With a rare directive it matches none."""
    parts = re.findall("%.|.", date_format.translate(_ONES))
    patterns = (_DIRECTIVES.get(part, "(?!)") if part[0] == "%" else re.escape(part) for part in parts)
    return re.compile("".join(patterns).replace(r"\ ", r"\s+"), re.IGNORECASE)


@functools.lru_cache(maxsize=1 << 12)
def _clock_in(shape: str) -> re.Match[str] | None:
    """The time of day that follows a day."""
    found = _CLOCK.search(shape)
    return found if found and any(map(str.isdigit, shape[: found.start()])) else None


def _parts(cell: str, date_format: str | None = None) -> tuple[str, str]:
    """The cell's day and its time of day, unless the format reads them together."""
    found = None if date_format and _has_clock(date_format) else _clock_in(cell.translate(_ONES))
    return (cell[: found.start()], cell[found.start("sign") :]) if found else (cell, "")


@functools.lru_cache(maxsize=1 << 12)
def _time_of_day(text: str) -> Moment | None:
    """The moment of the second part of a cell, which is midnight if there is none."""
    clock = _clock(found) if (found := _CLOCK.match(text)) else Moment(0)
    return clock if clock is not None and 0 <= clock.clock <= DAY else None


def _clock(found: re.Match[str]) -> Moment | None:
    hour = int(found["hour"])
    if found["half"]:
        if hour > 12:
            return None
        hour = hour % 12 + 12 * (found["half"] in "pP")
    rest = ":{minute}:{second}.{fraction}".format_map(found.groupdict("00"))
    try:
        within = moment_of(time.fromisoformat(f"00{rest}{found['offset'] or ('Z' if found['zone'] else '')}"))
    except ValueError:
        return None
    return Moment((hour * DAY // 24 + within.clock) * (-1 if found["sign"] == "-" else 1), within.offset)


def _duration(cell: str) -> Moment | None:
    found = _CLOCK.search(cell)
    days, clock = _LENGTH.fullmatch(cell[: found.start()] if found else cell), _clock(found) if found else Moment(0)
    return Moment(int(days[1] or 0) * DAY + clock.clock) if days and clock else None


def _shape(day: str) -> tuple[str, str]:
    """The day's key among the formats, and the text that such a format reads."""
    fields = re.findall(r"\d+|[^\d\s,./-]+", _FILLERS.sub("", day.lower()))
    shape = "".join("b" if _MONTH.fullmatch(f) else "?" if not f.isdigit() else "nY"[len(f) > 2] for f in fields)
    shape = "n-n-n" if shape == "nnn" and "-" in day else shape
    return shape, " ".join(f if f.isdigit() else f[:3] for f in fields) if "?" not in shape else ""


@functools.lru_cache(maxsize=1 << 15)
def _readings(day: str) -> tuple[int | None, ...]:
    """The start of the day, in each of the orders."""
    shape, text = _shape(day)
    formats = (_FORMATS.get(shape) or own.get(shape) for own in _ORDERS.values())
    moments = (_strptime(text, each) if each else None for each in formats)
    return tuple(None if moment is None else moment.clock for moment in moments)


def _day(day: str, order: str) -> int | None:
    return _readings(day)[list(_ORDERS).index(order)]
