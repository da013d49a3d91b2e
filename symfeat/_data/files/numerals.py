"""Numbers as people write them: with either decimal mark, thousands separators, a currency or a percent sign."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass

_CURRENCY = "[$€£¥₹]"
_SPACES = r"\s'’"
# Wider than what can be read, so that a column of "1,2345.6" is refused with a reason instead of passing for text.
NUMERAL = re.compile(
    rf"(?P<before>[-+−(]?(?:{_CURRENCY}\s?[-−(]?)?)"
    rf"(?P<digits>(?:(?:\d+(?:,\d\d)*(?:[{_SPACES},.]\d{{3}})+|\d+)(?:[.,]\d*)?|[.,]\d+)(?:e[-+−]?\d+)?|inf|infinity)"
    rf"(?P<after>[-)]?\s?(?:%|{_CURRENCY})?\)?)",
    re.IGNORECASE,
)
_POINTED = re.compile(r"-?(?:(?P<either>[1-9]\d{0,2}\.\d{3})|\d*\.\d+)")
_GROUPED = r"[1-9]\d{0,2}(?:(?:,\d\d)+(?=,))?(?P<between>[%s])\d{3}(?:(?P=between)\d{3})*"  # India has 12,34,567
_DIGITS = {
    mark: re.compile(rf"(?:{_GROUPED % (_SPACES + other)}|\d*)(?:[{mark}]\d*)?(?:e[-+−]?\d+)?|inf|infinity", re.I)
    for mark, other in (".,", ",.")
}


def other_mark(mark: str) -> str:
    return "." if mark == "," else ","


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that gives it one."""
    return {mark: value for mark in ".," if (value := _value(cell, mark)) is not None}


def comma_votes(cells: Iterable[str]) -> int:
    """How many more cells can have only a decimal comma than can have only a decimal point."""
    votes = 0
    for cell in cells:
        if plain := _POINTED.fullmatch(cell):  # the usual case, for speed
            votes -= not plain["either"]
        elif "." in cell or "," in cell:
            marks = readings(cell)
            votes += -1 if len(marks) == 2 and re.match(r"[-(]?[$£]", cell) else ("," in marks) - ("." in marks)
    return votes


def hint_at_thousands(cells: Collection[str]) -> bool:
    """Whether the points may separate thousands, as in 1.500, 980 and 12.000, and the column is odd if they do not."""
    pointed = [cell for cell in cells if "." in cell]
    whole = [float(cell) for cell in cells if cell.isdecimal()]
    if not (pointed and any(whole) and max(whole) < 1000 and all(len(readings(cell)) == 2 for cell in pointed)):
        return False
    return any(cell.endswith("0") for cell in pointed) or min(whole) > 10 * max(readings(c)["."] for c in pointed)


def currency_of(text: str) -> str:
    """The first currency sign in the text, or an empty string."""
    return found[0] if (found := re.search(_CURRENCY, text)) else ""


@dataclass(frozen=True)
class Notation:
    """How one column writes its numbers."""

    mark: str = "."
    is_certain: bool = False  # an option or the column's own cells gave the mark, so the other one separates thousands
    currency: str = ""

    def value(self, cell: str) -> float | None:
        with suppress(ValueError):
            if "_" not in cell and not (self.mark == "," and "." in cell):  # Python would read 1_2 as 12
                return float(cell.replace(self.mark, "."))
        if (currency := currency_of(cell)) not in ("", self.currency or currency):
            return None
        if (
            not self.is_certain
            and (other_mark(self.mark) in cell or currency)
            and len(set(readings(cell).values())) > 1
        ):
            return None
        return _value(cell, self.mark)


def _value(cell: str, mark: str) -> float | None:
    if not ((numeral := NUMERAL.fullmatch(cell)) and (digits := _DIGITS[mark].fullmatch(numeral["digits"]))):
        return None
    signs = re.sub("[^-+()]", "", (numeral["before"] + numeral["after"]).replace("−", "-"))
    if signs not in ("", "+", "-", "()"):
        return None
    plain = digits[0].replace(digits["between"] or " ", "").replace(mark, ".").replace("−", "-")
    with suppress(ValueError):
        mantissa, _, exponent = plain.lower().partition("e")
        value = float(f"{mantissa}e{int(exponent or 0) - 2}" if "%" in cell else plain)  # 0.7/100 is not 0.007
        return value if signs in ("", "+") else -value
    return None
