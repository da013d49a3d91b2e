"""What the text of a cell looks like, and what stands for a missing value."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, TypeAlias

import numpy as np

from symfeat._data.files.numerals import NUMERAL, Notation
from symfeat._data.table import Floats, Labels

Content: TypeAlias = Literal["missing", "number", "boolean", "date", "word"]

BOOLEANS = {"true": 1.0, "false": 0.0}

SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
_MISSING = frozenset(("", "na", "n/a", "nan", "null", "?", *SPREADSHEET_ERRORS))

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = rf"\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
# Other spellings, such as "March 2020", may be meant as labels. They stay text, which a term can still read as dates.
_TIME = r"\d\d?(:\d\d|\.\d\d\.\d\d)[\d:.,]*(\s?[ap]m)?"
_DATE = re.compile(rf"({_DAY})([ t]{_TIME} ?[a-z]*([-+][\d:]+)?)?|\d{{4}}-[01]\d|{_TIME}|-?\d+:\d\d:\d\d[\d.]*")


def tidy(text: str) -> str:
    """Makes text that looks the same equal."""
    text = unicodedata.normalize("NFC", text.replace("\0", "").strip().replace("\N{NO-BREAK SPACE}", " "))
    # An apostrophe before a sign only tells a spreadsheet that the text is not a formula.
    return text[1:] if text.startswith(("'-", "'+", "'=", "'@")) else text


@lru_cache(maxsize=1 << 14)
def content_of_cell(cell: str) -> Content:
    cell = cell.strip().lower()
    if cell in _MISSING:
        return "missing"
    if cell in BOOLEANS:
        return "boolean"
    if NUMERAL.fullmatch(cell):
        return "number"
    return "date" if _DATE.fullmatch(cell) else "word"


def is_value(cell: str) -> bool:
    return content_of_cell(cell) not in ("word", "missing")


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


def _as_marker(cell: str) -> float | None:
    with suppress(ValueError):
        if "_" not in cell:  # Python would read 1_2 as 12
            return float(cell.replace(",", ".").replace("−", "-"))
    return None


@dataclass(frozen=True)
class Markers:
    """What stands for a missing value. A number matches however it is spelt."""

    words: frozenset[str]
    numbers: tuple[float, ...]
    levels: frozenset[str] = frozenset()  # labels that stand as they are, even if they look like a marker

    @classmethod
    def of(cls, added: Iterable[str | float], usual: Iterable[str] = _MISSING) -> "Markers":
        words = [tidy(str(marker)).lower() for marker in added]
        return cls(frozenset([*usual, *words]), tuple(n for n in map(_as_marker, words) if n is not None))

    def __contains__(self, cell: str) -> bool:
        return self._label(cell) is None

    def _label(self, cell: str) -> str | None:
        """The tidy text, or None for a marker."""
        if (text := tidy(cell)).lower() in self.words:
            return text if text in self.levels else None
        return None if self.numbers and _as_marker(cell) in self.numbers else text

    def read_in(self, notation: Notation) -> "Markers":
        """The markers for one column, where a word such as $0.00 stands for a number too."""
        values = map(notation.value, self.words - _MISSING)
        return replace(self, numbers=(*self.numbers, *(value for value in values if value is not None)))

    def without_numbers(self, values: Floats) -> Floats:
        return np.where(np.isin(values, self.numbers), np.nan, values) if self.numbers else values

    def labels(self, cells: Labels) -> Labels:
        levels = tuple(each if each in self.levels else self._label(each) for each in cells.levels)
        return cells if levels == cells.levels else cells.renamed(levels)
