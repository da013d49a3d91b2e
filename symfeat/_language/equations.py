"""Equations as text: their two sides, and the names in them that stand for constants."""

import re
from collections.abc import Collection
from typing import NamedTuple

from symfeat._errors import FeatureError
from symfeat._language.functions import SPELLINGS
from symfeat._language.nodes import Node

_PIECE = re.compile(r'`[^`]*`|"[^"]*"|“[^”]*”|[<>=!]=|[()=]')


class Constant(NamedTuple):
    """A constant as it is written. With `by`, it has a value for each level of that column."""

    name: str
    by: str | None = None
    levels: tuple[tuple[str, Node], ...] = ()  # each with its indicator, once there is data

    @property
    def names(self) -> tuple[str, ...]:
        """The names of its values."""
        return tuple(f"{self.name}[{level}]" for level, _ in self.levels) or (self.name,)


def sides(text: str, columns: Collection[str] = ()) -> tuple[str, str] | None:
    """The left and the right of an equation, or None if the text is none. A column may have = in its name."""
    if "=" not in (masked := text):
        return None
    for name in columns:
        masked = masked.replace(name, "_" * len(name)) if "=" in name else masked
    depth, places = 0, []
    for piece in _PIECE.finditer(masked):
        depth += (piece[0] == "(") - (piece[0] == ")")
        places += [piece.start()] * (piece[0] == "=" and depth == 0)
    if not places:
        return None
    left, right = text[: places[0]].strip(), text[places[0] + 1 :].strip()
    if len(places) > 1 or not (left and right):
        raise FeatureError(
            'An equation has a target, one = and a right side, as in "y = a*exp(-k*t)". To compare, write ==.'
        )
    return left, right


def split_index(name: str) -> tuple[str, str | None]:
    """The constant and the column in Vm[state]."""
    stem, bracket, rest = name.partition("[")
    if bracket and stem in SPELLINGS and stem not in ("max", "min", "σ"):
        raise FeatureError(f"A function takes round brackets: {stem}(...).")
    column = rest[:-1]
    return stem, (column[1:-1].replace("``", "`") if column.startswith("`") else column) if bracket else None
