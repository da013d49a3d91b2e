"""Columns with a unit in their names: what a fit calls them, and which of them a model's names mean."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

from symfeat._data.table import Table
from symfeat._errors import DataError, Option, SymfeatError
from symfeat._language.tokens import is_plain_name
from symfeat._units import are_same, full_name, headings, spelling_in

_NAME = re.compile(r'`([^`]*)`|"[^"]*"|(?<![\w.])([^\W\d][^\W⁰¹²³⁴-⁹]*+)(?!\s*\()')
_TAKES_ALL = re.compile(r"(?<![\w.])[._](?![\w.])|[a-z]\(\s*\d+\s*\)")  # as in y ~ ., log(_) and poly(2)


def as_written(table: Table, written: Sequence[Any], units: Any = None) -> Table:
    """The table with the given units, and with `t [s]` called `t` if the user's terms and options only call it so.

    A bare name finds its column without this, but the formula would then print the whole heading. Terms that take
    every column follow suit, once the user has given some column its bare name.
    """
    table = _with_units(table, units)
    if not (found := headings(table.names)):
        return table
    items = [item for each in written for item in (each if isinstance(each, list | tuple) else [each])]
    whole = ",".join(str(item) for item in items if isinstance(item, str) or hasattr(item, "free_symbols"))
    text = whole
    for name in sorted(
        (name for name in table.names if not is_plain_name(name) and name.strip()), key=len, reverse=True
    ):
        text = text.replace(name, " ")
    names = {name for match in _NAME.findall(text) for name in match} | set(map(str.strip, re.split("[,;=~\n]", text)))
    bare = [heading.bare for heading in found.values()]
    if names.intersection(bare).difference(table.kinds) and _TAKES_ALL.search(text):
        of_series = [getattr(item, "name", None) for item in items]  # A series is known by its column's heading.
        names |= {heading.bare for column, heading in found.items() if column not in of_series}
    new = {
        column: name
        for column, (name, _) in found.items()
        if name in names and column not in whole and name not in table.kinds and bare.count(name) == 1
    }
    return table.aliased({new.get(name, name): name for name in table.names}) if new else table


def _with_units(table: Table, given: Any) -> Table:
    if given is None:
        return table
    if not (isinstance(given, Mapping) and all(isinstance(each, str) for pair in given.items() for each in pair)):
        raise SymfeatError(Option("units"), ' must be a dict of names and units as text, such as {"t": "s"}.')
    units = {full_name(table.names, name): unit.strip() for name, unit in given.items()}
    for name, unit in units.items():
        if (own := table.all_units.get(name)) is not None and not are_same(own, unit):
            raise DataError(
                Option("units"),
                f" gives {name!r} the unit {unit}, but the data gives it {own}. Units never change a "
                "number: convert the column and rename it, or leave its unit out.",
            )
    return dataclasses.replace(table, units={**table.units, **units})


def columns_for(table: Table, names: Sequence[str], units: Mapping[str, str]) -> dict[str, str]:
    """The table's column for each of a model's names that it has one for. A column in another unit is refused."""
    own, spare, found = headings(tuple(names)), tuple(sorted(table.kinds.keys() - names)), {}
    for name in names:
        stem, unit = own.get(name, (name, units.get(name)))
        column = name if name in table.kinds else _in_unit(spare, stem, unit) or spelling_in(spare, name)
        if column not in table.kinds and [own[each].bare if each in own else each for each in names].count(stem) == 1:
            column = spelling_in(spare, stem)
        if column not in table.kinds:
            continue
        if unit is not None and (other := table.all_units.get(column)) is not None and not are_same(unit, other):
            raise DataError(
                f"The model has {stem} in {unit}, but the data's column {column!r} is in {other}. Units never change a "
                f"number, so convert that column to {unit} and rename it."
            )
        found[name] = column
    return found


def _in_unit(columns: tuple[str, ...], bare: str, unit: str | None) -> str | None:
    """The one column that has this bare name and this unit, however that is written."""
    found = [name for name, own in headings(columns).items() if own.bare == bare and are_same(own.unit, unit or "")]
    return found[0] if len(found) == 1 else None
