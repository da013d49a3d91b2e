"""Arrow's cells, read by their shapes. Python parses each shape once, where it would be slow on every cell.

The shape of ($2,905.07) is ($1,111.01): a digit becomes 1, unless it is a leading zero of a number.
"""

import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from symfeat._data.arrow import ArrowArray, bytes_of, cast, filtered, strings_of, to_labels, to_numpy
from symfeat._data.date_text import Clock
from symfeat._data.table import Floats, Labels

_EXACT_DIGITS = 15  # of a whole number in a double


def plain_numbers(cells: ArrowArray, mark: str) -> Floats:
    """The cells that end in a digit, as gaps do not, if Arrow can read them all. Any other is NaN."""
    (ends, text), values = bytes_of(cells), np.full(len(cells), np.nan)
    is_plain = (np.diff(ends) > 0) & _is_digit(np.append(text, np.uint8(0))[ends[1:] - 1])
    plain = filtered(cells, is_plain)
    if mark == ",":  # The two marks differ in one bit, so this swaps them.
        ends, text = bytes_of(plain)
        plain = strings_of(ends, text ^ ((text | 2) == ord(".")) * np.uint8(2))
    with suppress(ValueError):
        values[is_plain] = to_numpy(cast(plain, "float64"))
    return values


def numbers_by_shape(cells: ArrowArray, value: Callable[[str], float | None]) -> Floats:
    """Each cell's digits, with the sign and scale that `value` gives to its shape. It is NaN where that cannot tell."""
    shapes, (_, text) = _shapes(cells), bytes_of(cells)
    digits = [re.sub("[^01]", "", shape) for shape in shapes.levels]
    divisors = np.array([_divisor(*pair, value) for pair in zip(shapes.levels, digits, strict=True)]).take(shapes.codes)
    ends = np.append(0, np.array(list(map(len, digits)), int).take(shapes.codes).cumsum())
    values, is_known = np.full(len(cells), np.nan), ~np.isnan(divisors)
    values[is_known] = to_numpy(filtered(strings_of(ends, text.compress(_is_digit(text))), is_known).cast("uint64"))
    values /= divisors  # Both numbers are exact, so the quotient is rounded just as the text would be.
    return values


def without_clocks(cells: ArrowArray, clock: Callable[[str], Clock]) -> tuple[Labels, NDArray[np.int64]]:
    """The cells with each time of day set to one o'clock, and the microseconds that this takes from each.

    Few are then distinct. A time out of the usual range, such as 24:00, is left as it is.
    """
    ends, text = bytes_of(cells)
    shapes = to_labels(strings_of(ends, text + _is_digit(text) * (ord("1") - text)))
    spans, hours = map(np.array, zip(*map(clock, shapes.levels), strict=True))
    if not spans.any():
        return to_labels(cells), np.zeros(len(cells), np.int64)
    starts, widths = (each.take(shapes.codes, 1) for each in (spans.T[0], spans.T[1] - spans.T[0]))
    starts, hours = starts + ends[:-1], hours[shapes.codes]
    hour, minute, second, fraction = (_whole_numbers(text, *span) for span in zip(starts, widths, strict=True))
    is_usual = (minute < 60) & (second < 60) & np.where(hours == 12, (hour > 0) & (hour <= 12), hour < hours)
    text, widths = text.copy(), widths * is_usual
    for start, width in zip(starts, widths, strict=True):
        for place in range(width.max()):
            text[start[place < width] + place] = ord("0")
    has_hour = widths[0] > 0
    text[(starts[0] + widths[0] - 1)[has_hour]] = ord("1")  # A clock of twelve hours has no hour 0.
    seconds = ((hour % hours - has_hour) * 60 + minute) * 60 + second
    return to_labels(strings_of(ends, text)), (seconds * 10**6 + fraction * 10**6 // 10 ** widths[3]) * is_usual


def _whole_numbers(text: NDArray[np.uint8], starts: NDArray[np.int64], widths: NDArray[np.int64]) -> NDArray[np.int64]:
    values = np.zeros(len(starts), np.int64)
    for place in range(widths.max()):
        values = np.where(place < widths, 10 * values + (text.take(starts + place, mode="clip") - ord("0")), values)
    return values


def _shapes(cells: ArrowArray) -> Labels:
    ends, text = bytes_of(cells)
    follows_digit = np.append(False, is_digit := _is_digit(text))
    follows_digit[ends] = False
    is_one = is_digit & (follows_digit[:-1] | (text != ord("0")))
    return to_labels(strings_of(ends, text + is_one * (ord("1") - text)))


def _is_digit(text: NDArray[np.uint8]) -> NDArray[np.bool_]:
    return text - ord("0") < 10  # Smaller bytes wrap round.


def _divisor(shape: str, digits: str, value: Callable[[str], float | None]) -> float:
    """The power of ten, with its sign, that turns the digits into the value. A shape with a letter has none."""
    own = value(shape) if 0 < len(digits) <= _EXACT_DIGITS and not re.search(r"[^\W01]", shape) else None
    return float(f"{int(digits) / own:.0e}") if own else np.nan
