"""What the text of a cell means."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, TypeAlias

import numpy as np

from symfeat._data.table import Column, Floats, Labels

Content: TypeAlias = Literal["missing", "number", "boolean", "date", "word"]

_MISSING = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "?"))
_BOOLEANS = {"true": 1.0, "false": 0.0}

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = rf"\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
_DATE = re.compile(rf"({_DAY})([ t]\d.*)?|\d{{4}}-[01]\d|\d\d?:\d\d[\d:.]*( ?[ap]m)?")
# Wider than what can be loaded, so that a column of "$1,200" is refused with a reason instead of passing for text.
_NUMBER = re.compile(r"[-+−(]?[$€£]?((\d+([\s,.']\d{3})*([.,]\d*)?|[.,]\d+)(e[-+−]?\d+)?|inf|infinity)\s?[-%€)]?")
_DECIMAL = re.compile(r"[-+−]?\d*([.,])\d+([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")


def option(name: str, value: str | bool) -> str:
    """An option of reading, spelt for the command line and for Python."""
    if isinstance(value, bool):
        return f"--{'' if value else 'no-'}{name} (in Python, sf.read(path, {name}={value}))"
    typed = value if re.fullmatch(r"[\w.,-]+", value) else f'"{value}"'
    argument = f'["{value}"]' if name in ("na", "text") else f'"{value}"'
    return f"--{name} {typed} (in Python, sf.read(path, {name}={argument}))"


def tidy(text: str) -> str:
    """Text that looks the same is made the same."""
    text = unicodedata.normalize("NFC", text.strip().replace("\N{NO-BREAK SPACE}", " "))
    # An apostrophe before a sign only tells a spreadsheet that the text is not a formula.
    return text[1:] if text.startswith(("'-", "'+", "'=", "'@")) else text


@lru_cache(maxsize=4096)
def content_of_cell(cell: str) -> Content:
    cell = cell.strip().lower()
    if cell in _MISSING:
        return "missing"
    if cell in _BOOLEANS:
        return "boolean"
    if _NUMBER.fullmatch(cell):
        return "number"
    return "date" if _DATE.fullmatch(cell) else "word"


def content_of_column(cells: Iterable[str]) -> Content:
    """What most cells hold. A repeated word, such as "none", does not outvote a variety of numbers."""
    found: dict[Content, list[str]] = {"number": [], "boolean": [], "date": [], "word": [], "missing": []}
    for cell in cells:
        found[content_of_cell(cell)].append(cell)
    del found["missing"]
    commonest = max(found, key=lambda content: len(found[content]))
    if commonest == "word" and len(set(found["number"])) > len(set(found["word"])):
        return "number"
    return commonest if found[commonest] else "missing"


def comma_lead(cells: Iterable[str]) -> int:
    """How many more cells certainly have a decimal comma than certainly have a decimal point."""
    matches = (_DECIMAL.fullmatch(cell) for cell in cells if not _MAYBE_THOUSANDS.fullmatch(cell))
    return sum(1 if match[1] == "," else -1 for match in matches if match)


def _number(cell: str, mark: str) -> float:
    # Python would read 1_2 as 12.
    if "_" in cell or (mark == "," and "." in cell):
        raise ValueError(cell)
    return float(cell.replace(mark, ".").replace("−", "-"))


def _as_marker(cell: str) -> float | None:
    try:
        return _number(cell, "," if "," in cell else ".")
    except ValueError:
        return None


@dataclass(frozen=True)
class Markers:
    """What stands for a missing value. A number matches however it is spelt."""

    words: frozenset[str]
    numbers: tuple[float, ...]
    levels: frozenset[str] = frozenset()  # labels that only look like a marker

    @classmethod
    def of(cls, added: Iterable[str | float], usual: frozenset[str] = _MISSING) -> "Markers":
        words = [tidy(str(marker)).lower() for marker in added]
        return cls(usual.union(words), tuple(n for n in map(_as_marker, words) if n is not None))

    def __contains__(self, cell: str) -> bool:
        if (text := tidy(cell)).lower() in self.words:
            return text not in self.levels
        return bool(self.numbers) and _as_marker(cell) in self.numbers

    def without_numbers(self, values: Floats) -> Floats:
        return np.where(np.isin(values, self.numbers), np.nan, values) if self.numbers else values

    def labels(self, cells: Labels) -> Labels:
        return Labels.of(None if level in self else tidy(level) for level in cells.levels)[cells.codes]


class StrayCell(Exception):
    """A cell does not suit its column. Whoever catches this finds the line."""

    def __init__(self, field: "Field", cell: str) -> None:
        self.field, self.cell = field, cell.strip()

    def explained(self, place: str) -> str:
        cell = self.cell
        start = f"Column {self.field.name!r} has {cell if len(cell) <= 40 else cell[:40] + '...'!r} {place}"
        remedy = (
            f"correct it, or mark it as missing with {option('na', cell if len(cell) <= 40 else '...')}. "
            f"If the column holds labels, give {option('text', self.field.name)}."
        )
        other_mark = "." if self.field.mark == "," else ","
        if self.field.content == "boolean":
            return f"{start}, which is neither true nor false; {remedy}"
        if _MAYBE_THOUSANDS.fullmatch(cell):
            return (
                f"{start}, which could mean {cell.replace(other_mark, '')} or {cell.replace(',', '.')}; for the first "
                f"save the file without thousands separators, and for the second give {option('decimal', other_mark)}."
            )
        if _DECIMAL.fullmatch(cell):
            return f"{start}; use one kind of decimal mark, and name it with {option('decimal', other_mark)}."
        if content_of_cell(cell) == "number":
            return f"{start}, which is not a plain number; write it with no thousands separators or units."
        return f"{start}, which is not a number; {remedy}"


@dataclass(frozen=True)
class Field:
    """How the cells of one column become its values."""

    name: str
    content: Content
    mark: str
    markers: Markers

    def read(self, cells: Sequence[str]) -> Column:
        if self.content == "number" and self.mark == "." and "_" not in "".join(cells):
            with suppress(ValueError):
                return self.markers.without_numbers(np.fromiter(map(float, cells), np.float64, len(cells)))
        return self.read_distinct(Labels.of(cells))

    def read_distinct(self, cells: Labels) -> Column:
        if self.content == "word":
            return self.markers.labels(cells)
        return np.array([self._value(level) for level in cells.levels], np.float64)[cells.codes]

    def _value(self, cell: str) -> float:
        if cell in self.markers:
            return np.nan
        try:
            return _BOOLEANS[cell.strip().lower()] if self.content == "boolean" else _number(cell, self.mark)
        except (KeyError, ValueError):
            raise StrayCell(self, cell) from None
