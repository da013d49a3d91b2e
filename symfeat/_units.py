"""Units as text: the powers of their symbols, and the names of columns that end in one, as `t [s]` does."""

import functools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from fractions import Fraction
from typing import NamedTuple

from symfeat._errors import DataError, listing

Powers = Mapping[str, Fraction]

_PREFIXES = {"p": -12, "n": -9, "u": -6, "µ": -6, "μ": -6, "m": -3, "c": -2, "d": -1, "h": 2, "k": 3, "M": 6, "G": 9}
_PREFIXED = rf"([{''.join(_PREFIXES)}]?)(m|g|s|A|K|mol|Hz|N|Nm|Pa|J|W|V|F|C|Ω|[lL]|M|eV|bar|Wh|Ah|rad|cal|Gy|Sv|Bq)"
KNOWN_UNIT = re.compile(
    rf"{_PREFIXED}|[numµμ][STH]|[kMGT]B|h"
    r"|(?i:sec|min|hr|yr|deg[cf]?|rpm|pp[mb]|psi|atm|torr|mmhg|db|in|ft|mi|lbf?|oz|mph|kph|hp|gal|cc|px|au|a\.u|pct"
    r"|usd|eur|gbp|percent|celsius|kelvin|fahrenheit|feet|inch(?:es)?|(?:day|hour|week|month|year|count|unit)s"
    r"|(?:kilo|centi|milli|micro|nano)?(?:sec|second|minute|met(?:er|re)|gram|lit(?:er|re)|volt|amp|ampere|ohm|watt"
    r"|newton|joule|pascal|degree|radian|pound|mile|dollar|euro|tonne|lb|hr)s?|k?ohm)"
)
# These could be names by themselves, but they are units in brackets.
_IN_BRACKETS = re.compile(
    r"[dTSHUÅ]|[kM]?(?:Da|pc|yr|t(?<=\wt))|Gyr|[mk]?I?U|OD\d*|R[FL]U|[cd]p[ms]|ha|lx|sr|mpg|bpm|psu|ppt|NTU|.*[%‰°$€£].*"
    r"|(?i:(?:day|hour|week|month|year|count|cell|individual|foot|yd|yard|acre|ton|knot|byte|bit|pixel|thousand|[mb]illion)s?"
    r"|mins|yrs|cfu|people|arcsec|a\.u\.|arb\.?)"
)
_HEADING = re.compile(r"([^][()]*[^][()\s])(\s*)(?:\((.+)\)|\[(.+)\])\s*")
_FUNCTION = re.compile(r"(?i:log\w*|ln|exp|sqrt|abs|sin|cos|tan|min|max|mean|avg|sum|sd|std|var|scale|f)|.*[-+*/^].*")
_FROM_SUPERSCRIPT = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻−", "0123456789--")
_SQUARE_OR_CUBE = re.compile(
    r"(?i)\b(?:(sq\.? ?|square )|cu\. ?|cu |cubic )([kcm]?m|ft|feet|foot|in|inch(?:es)?|mi|miles?|yd|yards?"
    r"|(?:kilo)?met(?:er|re)s?)\b\.?"
)
_EXPONENT = r"(?:\^|\*\*)(?:[({]([-−]?\d+(?:\.\d+|/[1-9]\d*)?)[)}]|([-−]?\d+(?:\.\d+)?))|(⁻?[⁰¹²³⁴-⁹]+|[-−]\d+)"
_TOKEN = re.compile(rf"\s*(?:{_EXPONENT}|([()/*·⋅×]|(?:[^][\s(){{}}/*·⋅×^,;:=⁰¹²³⁴-⁹⁻−-])+))")

# Other ways to write a unit. They serve only to compare two units, and never to label or to convert.
_MEANINGS = {
    "N": "kg m/s^2",
    "J": "N m",
    "Nm": "J",
    "W": "J/s",
    "Pa": "N/m^2",
    "Hz": "1/s",
    "Wh": "W h",
    "Ah": "A h",
    "V": "W/A",
    "Ω": "V/A",
    "ohm": "Ω",
    "C": "A s",
    "F": "C/V",
    "L": "dm^3",
    "l": "L",
    "M": "mol/L",
    "deg": "°",
    "sec": "s",
    "second": "s",
    "minute": "min",
    "hr": "h",
    "hour": "h",
    "day": "d",
    "year": "yr",
    "gram": "g",
    "meter": "m",
    "metre": "m",
    "feet": "ft",
    "foot": "ft",
    "degree": "°",
    "degC": "°C",
    "percent": "%",
    "$": "USD",
    "€": "EUR",
}


class Heading(NamedTuple):
    bare: str
    unit: str


@functools.lru_cache(maxsize=256)
def powers(unit: str) -> Powers:
    """The power of each symbol, as in "µM/min", "m s-1" and "J/(kg·K)". Text that is no such product is one symbol."""
    found = _parsed(unit)
    return {unit: Fraction(1)} if found is None else found


def _parsed(unit: str) -> Powers | None:
    unit = _SQUARE_OR_CUBE.sub(lambda found: f"{found[2].lower()}^{2 if found[1] else 3}", unit)
    tokens = list(_TOKEN.finditer(unit))
    if "".join(token[0] for token in tokens) != unit.rstrip():
        return None
    factors: list[tuple[str, Fraction]] = []
    opened: list[tuple[int, int, int]] = []  # where each open bracket starts, and the signs outside it
    outer, sign, last = 1, 1, 0
    for token in tokens:
        if (symbol := token[4]) is None:
            exponent = Fraction((token[1] or token[2] or token[3]).translate(_FROM_SUPERSCRIPT))
            factors[last:] = [(name, power * exponent) for name, power in factors[last:]]
        elif symbol in "/*×":  # After a space or a dot the denominator goes on, as in J/mol K.
            sign = -outer if symbol == "/" else outer
        elif symbol == "(":
            opened.append((len(factors), outer, sign))
            outer = sign
        elif symbol == ")":
            if not opened:
                return None
            last, outer, sign = opened.pop()
        elif symbol not in "·⋅":
            has_power = symbol[-1] in "234" and KNOWN_UNIT.fullmatch(symbol[:-1])  # m2, but not CO2
            last = len(factors)
            factors.append((symbol[:-1], Fraction(symbol[-1]) * sign) if has_power else (symbol, Fraction(sign)))
    total: dict[str, Fraction] = defaultdict(Fraction)
    for name, power in factors:
        total[name] += power
    return None if opened else {name: power for name, power in total.items() if power and name != "1"}


def unit_text(unit: Powers) -> str:
    """The powers as text, which is empty for a pure number."""

    def factor(symbol: str, power: Fraction) -> str:
        symbol = f"({symbol})" if _parsed(symbol) is None and unit != {symbol: 1} else symbol
        return symbol if power == 1 else f"{symbol}^{power}" if power.denominator == 1 else f"{symbol}^({power})"

    above, below = (
        [factor(name, sign * power) for name, power in unit.items() if sign * power > 0] for sign in (1, -1)
    )
    if not below:
        return "·".join(above)
    return f"{'·'.join(above) or '1'}/{below[0] if len(below) == 1 else '(' + '·'.join(below) + ')'}"


def in_base_units(unit: Powers) -> Powers:
    """The unit in a form that equal ones share, as mM and mmol/L do. A prefix is a power of the symbol 10."""
    total: dict[str, Fraction] = defaultdict(Fraction)
    pending = [(unicodedata.normalize("NFKC", symbol), power) for symbol, power in unit.items()]
    for symbol, power in pending:  # The list grows as symbols are written out.
        symbol = symbol.removesuffix("s") if len(symbol) > 3 else symbol
        if symbol in _MEANINGS:
            pending += [(name, own * power) for name, own in powers(_MEANINGS[symbol]).items()]
        elif (match := re.fullmatch(_PREFIXED, symbol)) and match[1]:
            pending += [("10", _PREFIXES[match[1]] * power), (match[2], power)]
        else:
            total[symbol] += power
    return {symbol: power for symbol, power in total.items() if power}


def are_same(first: str, second: str) -> bool:
    return first == second or in_base_units(powers(first)) == in_base_units(powers(second))


@functools.lru_cache(maxsize=32)
def headings(columns: tuple[str, ...]) -> dict[str, Heading]:
    """The bare name and the unit of each column whose name ends in a unit.

    Where one of `score (A)` and `score (B)` has a bracket that is no unit, neither has a unit.
    """
    matches = [match for name in columns if name.rstrip().endswith((")", "]")) and (match := _HEADING.fullmatch(name))]
    others = {match[1] for match in matches if not _has_unit(match)}
    return {
        match[0]: Heading(match[1].strip(), (match[3] or match[4]).strip())
        for match in matches
        if match[1] not in others
    }


def bare_names(columns: Iterable[str]) -> set[str]:
    """The names, each without any unit."""
    found = headings(names := tuple(columns))
    return {found[name].bare if name in found else name for name in names}


def _has_unit(heading: re.Match[str]) -> bool:
    """Square brackets after a space hold any unit. Others must have a known symbol, as they often hold a remark."""
    bare, space, rounded, square = heading.groups()
    unit = (rounded or square).strip()
    if (not space and _FUNCTION.fullmatch(bare)) or not (symbols := _parsed(unit)):
        return False
    if square and space:
        return not unit.isdigit()
    known = [bool(KNOWN_UNIT.fullmatch(symbol) or _IN_BRACKETS.fullmatch(symbol)) for symbol in symbols]
    return any(known) if "/" in unit else all(known) or unit in ("arb. units", "deg C", "mm Hg")


def labelled(name: str, unit: str | None) -> str:
    """A heading such as "conc (µM)". A name that holds its unit already stays as it is."""
    return f"{name} ({unit})" if unit and name not in headings((name,)) else name


def full_name(columns: Collection[str], name: str) -> str:
    """The column whose bare name this is, or else the name itself. A column of exactly that name wins."""
    if name in columns:
        return name
    found = [column for column, heading in headings(tuple(columns)).items() if heading.bare == name]
    if len(found) > 1:
        raise DataError(
            f"{name} could be any of the columns {listing(list(map(repr, found)))}. Write the one that you mean in "
            f"full, with backticks inside a term: `{found[0]}`."
        )
    return found[0] if found else name


def spelling_in(columns: Collection[str], name: str) -> str:
    """The one column that differs from the name only by a unit or in letter case, or else the name itself."""
    if (full := full_name(columns, name)) in columns:
        return full
    bare = {column: heading.bare for column, heading in headings(tuple(columns)).items()}
    matches = [column for column in columns if column.casefold() == name.casefold()]
    matches = matches or [column for column in bare if bare[column].casefold() == name.casefold()]
    return matches[0] if len(matches) == 1 else name
