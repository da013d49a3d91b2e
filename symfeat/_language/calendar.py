"""The calendar. A date is a number of days since 1970-01-01, with the time of day as the fraction."""

import datetime
from typing import Any

import numpy as np

from symfeat._errors import FeatureError

_EPOCH, _DAY = datetime.datetime(1970, 1, 1), datetime.timedelta(days=1)
MICROSECONDS = 86_400e6  # A day has so many.
DAYS_IN_A_YEAR = 365.25  # This serves durations, which belong to no year.


def days_of(text: str) -> float:
    """The days since 1970 of a date in a term. Only ISO's spelling is taken, as it has one meaning everywhere."""
    try:
        return (datetime.datetime.fromisoformat(text) - _EPOCH) / _DAY
    except (ValueError, TypeError):
        raise FeatureError(
            f'Only dates can be compared by order, and {text!r} is not one. Write "2020-03-01" or "2020-03-01 18:30". '
            'To test for some levels, write g in ("a", "b").'
        ) from None


def day_after(text: str) -> str | None:
    """The next date, or None if the text has a time of day."""
    days = days_of(text)
    return date_text(days + 1) if len(text) <= len("2020-03-01") else None


def date_text(days: float) -> str:
    moment = np.datetime64(round(days * 86400), "s")
    return str(moment).replace("T", " ").removesuffix(" 00:00:00")


def _count(days: Any, unit: str) -> Any:
    """The whole years ("Y") or months ("M") since 1970."""
    whole = np.floor(np.nan_to_num(days)).astype(np.int64).astype("datetime64[D]")
    return whole.astype(f"datetime64[{unit}]").astype(np.int64)


def _start(count: Any, unit: str) -> Any:
    """The first day of such a year or month."""
    return count.astype(f"datetime64[{unit}]").astype("datetime64[D]").astype(np.int64)


def year(days: Any) -> Any:
    return _count(days, "Y") + 1970 + 0 * days  # the last part keeps NaN


def month(days: Any) -> Any:
    return _count(days, "M") % 12 + 1 + 0 * days


def day(days: Any) -> Any:
    return np.floor(days) - _start(_count(days, "M"), "M") + 1


def dayofyear(days: Any) -> Any:
    return np.floor(days) - _start(_count(days, "Y"), "Y") + 1


def weekday(days: Any) -> Any:
    return (np.floor(days) + 3) % 7 + 1


def hour(days: Any) -> Any:
    return np.floor(24 * days) % 24  # (k/24)*24 is exactly k in doubles


def years(days: Any) -> Any:
    count = _count(days, "Y")
    start, end = _start(count, "Y"), _start(count + 1, "Y")
    return 1970 + count + (days - start) / (end - start)
