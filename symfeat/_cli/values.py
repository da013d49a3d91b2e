"""Numbers, ranges and NAME=VALUE pairs as they are typed."""

import glob
import math
import os
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeVar

from symfeat._errors import Option, SymfeatError
from symfeat._language.equations import sides

T = TypeVar("T")
Range = tuple[float | None, float | None]


def number(text: str) -> float | None:
    """The finite number that the text spells, if any."""
    try:
        value = float(text.replace("−", "-"))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def number_range(text: str) -> Range | None:
    """The ends of LOW:HIGH, with None for one that is left out, or None if the text is no range."""
    try:
        low, high = (float(end.replace("−", "-")) if end.strip() else None for end in text.split(":"))
    except ValueError:
        return None
    least, most = -math.inf if low is None else low, math.inf if high is None else high
    return (low, high) if least <= most and least < math.inf and most > -math.inf else None


def by_name(flag: str, pairs: Sequence[str] | None, read: Callable[[str], T | None], usage: str) -> dict[str, T]:
    """The values of NAME=VALUE pairs. `usage` says what the flag takes."""
    values: dict[str, T] = {}
    for pair in pairs or ():
        name, _, text = unicodedata.normalize("NFC", pair).rpartition("=")
        # Only a level, as in Vm[a=b], can have = in its name.
        if not (name := name.strip()) or "=" in name.partition("[")[0] or (value := read(text)) is None:
            raise SymfeatError(f"{flag} takes {usage}, not {pair!r}. Repeat the flag for each name.")
        if name in values:
            raise SymfeatError(f"{flag} gives {name} twice. Give it once.")
        values[name] = value
    return values


def sigma_of(given: Sequence[str] | None, columns: Collection[str]) -> str | dict[str, str] | None:
    """One sigma for every target, or one for each name."""
    texts = [unicodedata.normalize("NFC", text) for text in given or ()]
    pairs = [sides(text, columns) for text in texts]
    if len(texts) <= 1 and not any(pairs):
        return given[0] if given else None
    if len(named := dict(filter(None, pairs))) < len(texts):
        raise SymfeatError("Give --sigma once, or else once for each name, as in --sigma y=sy --sigma x=sx.")
    return named


def numbers_to_invert(texts: Sequence[str]) -> list[float]:
    """The values as numbers, or none if a file is named. An unknown option comes here too, as -1.5 must."""
    (first, *others), values = texts, [value for value in map(number, texts) if value is not None]
    if not (values or others) and (first == "-" or os.path.exists(first) or glob.glob(first, recursive=True)):
        return []
    for text in texts:
        if text.startswith("-") and text.lstrip("-")[:1].isalpha() and text.lower() != "-inf":
            raise SymfeatError(f"invert has no option {text}. See symfeat invert --help.")
    if odd := [text for text in texts if number(text) is None]:
        raise SymfeatError(
            f"invert takes numbers with spaces between, as in 1.5 -2, or one file that exists, not {odd[0]!r}."
        )
    return values


def refuse_options_of_files(given: Mapping[str, object], instead: str) -> None:
    for name, value in given.items():
        if value is not None:
            raise SymfeatError(Option(name), f" applies only to a file. Leave it out with {instead}.")
