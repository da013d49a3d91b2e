"""Equations among the candidates: the target that they share, and the starts and bounds that each one takes."""

import functools
from typing import Any

from symfeat._data.table import Table
from symfeat._errors import FeatureError, Option, SymfeatError, listing, nearest, unless_refused
from symfeat._fit.planning import equation_sides, left_side
from symfeat._language.printing import text
from symfeat._language.tokens import TermText
from symfeat._plan.equation import Hints
from symfeat._rows.dataset import Dataset


def left_sides(candidates: list[Any], table: Table) -> list[str | None]:
    """Each left side, or None for bare terms. A faulty equation has none either, and fails when its turn comes."""
    return [unless_refused(functools.partial(left_side, features, table)) for features in candidates]


def shared_left(lefts: list[str | None], table: Table, target: Any) -> str | None:
    """The first left side, once it is sure that all the candidates predict the same thing."""
    written = list(dict.fromkeys(filter(None, lefts)))
    if not written:
        return None
    given = None if target is None else Dataset(table, target)
    targets = [(given or Dataset(table, left)).target_for(left).node for left in written]
    shown = [f"the left side {left}" for left in written]
    if given and None in lefts:
        targets.append(given.target.node)
        shown.append(f"the target of the terms, {text(given.target.shown)}")
    if others := [name for name, node in zip(shown, targets, strict=True) if node is not targets[0]]:
        raise FeatureError(
            f"The candidates predict different things, so their errors cannot be compared: {shown[0]}, and "
            f"{others[0]}. Write them all for the same one."
        )
    return written[0]


def hints_for_each(hints: Hints, candidates: list[Any], lefts: list[str | None], table: Table) -> list[Hints]:
    """The hints for the constants that each equation has. A hint that suits none is an error."""
    if not hints:
        return [hints] * len(candidates)
    found = [left and equation_sides(features, table) for features, left in zip(candidates, lefts, strict=True)]
    names = [_names(both[1], table) if both else [] for both in found]
    for option in ("start", "bounds"):
        for name, _ in getattr(hints, option):
            if not any(found):
                raise SymfeatError(Option(option), ' applies only to an equation, such as "y = a*exp(-k*t)".')
            if not any(_has(each, name) for each in names):
                known = list(dict.fromkeys(other.partition("[")[0] for each in names for other in each))
                guess = nearest(name, set(known) - {name})
                remedy = f"Did you mean {guess!r}?" if guess else f"Their constants are {listing(known)}."
                raise SymfeatError(Option(option), f" names {name!r}, which is no constant of any equation. {remedy}")
    return [
        Hints(
            tuple(pair for pair in hints.start if _has(each, pair[0])),
            tuple(pair for pair in hints.bounds if _has(each, pair[0])),
        )
        for each in names
    ]


def _names(right: str, table: Table) -> list[str]:
    """The names that are no column. They come from the text, as a hint decides whether e or pi is a constant."""
    tokens = TermText(right, indexed=True).tokens()
    names = unless_refused(lambda: [token.text for token in tokens if token.kind == "name"]) or []
    return [name for name in names if name not in table.kinds]


def _has(names: list[str], hinted: str) -> bool:
    """Whether a hint applies. One for Vm[treated] is only for an equation whose Vm has levels."""
    stem, bracket, _ = hinted.partition("[")
    return any(name.startswith(f"{stem}[") or (name == stem and not bracket) for name in names)
