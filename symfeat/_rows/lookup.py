"""A wide category as an index: each row's level is looked up once, and not compared with every term's."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from symfeat._caching import cached_property
from symfeat._data.table import Block, Floats, Labels
from symfeat._language.blocks import Generated
from symfeat._language.categories import Level, level_of
from symfeat._language.nodes import Node
from symfeat._rows.levels import category_values

WIDE = 50  # On a category with fewer indicators, the engine is as quick as an index.

_MOST_TABULATED = 1 << 20  # the range of whole numbers that index a table; others are searched for

Places = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Category:
    """Indicators of one column or expression, of which at most one is 1 on any row."""

    node: Node
    places: Places  # where its indicators stand among all the terms
    slots: Mapping[Level, int]  # the indicator of each listed level, or -1 if it has none
    other: int  # the indicator of any other level

    @classmethod
    def of(cls, terms: Sequence[Node], places: Sequence[int]) -> "Category":
        slots: dict[Level | None, int] = {}
        other = -1
        for slot, place in enumerate(places):
            if (term := terms[place]).op == "==":
                slots[level_of(term.args[1])] = slot
            else:
                slots, other = dict.fromkeys(map(level_of, term.args[1:]), -1) | slots, slot
        return cls(terms[places[0]].args[0], np.array(places, np.intp), slots, other)  # type: ignore[arg-type]

    def __len__(self) -> int:
        return len(self.places)

    def knowing(self, levels: Sequence[Level]) -> "Category":
        """The same category, with these levels listed too."""
        return Category(self.node, self.places, {**dict.fromkeys(levels, self.other), **self.slots}, self.other)

    def table(self, of_terms: Floats, otherwise: float, unlisted: float | None = None) -> Floats:
        """The table that `positions` indexes: the number of each level's term, or `otherwise`, or NaN for a gap."""
        table = np.append(np.append(of_terms, otherwise)[[*self.slots.values(), self.other]], np.nan)
        table[-2] = table[-2] if unlisted is None else unlisted
        return table

    def positions(self, block: Block) -> Places:
        """Each row's place among the listed levels. Next come one for any other level, and one for a gap."""
        values, count = category_values(self.node, block), len(self.slots)
        if isinstance(values, Labels):
            find = self._by_text.get
            if len(values.levels) > len(values):
                codes = values.codes.tolist()
                return np.array([count + 1 if c < 0 else find(values.levels[c], count) for c in codes], np.intp)
            return np.array([*(find(level, count) for level in values.levels), count + 1], np.intp)[values.codes]
        numbers, positions = self._by_number
        if self._by_offset is None:
            at = np.searchsorted(numbers[:-1], values)
            is_listed, found = numbers[at] == values, positions[at]
        else:
            with np.errstate(invalid="ignore"):
                whole = values.astype(np.intp, copy=False)
            is_listed, found = whole == values, self._by_offset.take(whole - (int(numbers[0]) - 1), mode="clip")
        return found if is_listed.all() else np.where(is_listed, found, count + np.isnan(values))

    @cached_property
    def _by_text(self) -> dict[str, int]:
        return {level: position for position, level in enumerate(self.slots) if isinstance(level, str)}

    @cached_property
    def _by_number(self) -> tuple[Floats, Places]:
        """The levels in order, and their positions. A last NaN equals nothing."""
        numbers = np.array([*(np.nan if isinstance(level, str) else level for level in self.slots), np.nan])
        order = numbers.argsort()
        return numbers[order], order

    @cached_property
    def _by_offset(self) -> Places | None:
        """The position of each whole number, from one below the least level to one above the greatest."""
        numbers, positions = (part[:-1] for part in self._by_number)
        if not (numbers[-1] - numbers[0] < _MOST_TABULATED and abs(numbers[0]) < 2.0**52) or (numbers % 1).any():
            return None
        table = np.full(int(numbers[-1] - numbers[0]) + 3, len(numbers))
        table[(numbers - numbers[0]).astype(np.intp) + 1] = positions
        return table


def wide_categories(terms: Sequence[Node], onehots: Iterable[Generated]) -> list[Category]:
    """The categories that have many of their indicators among the terms, with the widest first."""
    if not (wide := [each.columns for each in onehots if len(each.columns) >= WIDE]):
        return []
    unclaimed, found = {term: place for place, term in enumerate(terms)}, []
    for indicators in wide:
        if len(own := unclaimed.keys() & indicators) >= WIDE:
            found.append(Category.of(terms, sorted(map(unclaimed.pop, own))))
    return sorted(found, key=len, reverse=True)


def other_places(count: int, categories: Sequence[Category]) -> Places:
    """The places of the terms that are in none of the categories."""
    is_other = np.ones(count, bool)
    for category in categories:
        is_other[category.places] = False
    return np.flatnonzero(is_other)


@dataclass(frozen=True, eq=False)
class Indexed:
    """The indicators of some categories, side by side."""

    categories: tuple[Category, ...]

    @cached_property
    def places(self) -> Places:
        return np.concatenate([category.places for category in self.categories])

    def __len__(self) -> int:
        return len(self.places)

    @cached_property
    def _tables(self) -> list[Places]:
        ends = np.cumsum([len(category) for category in self.categories])
        tables = (
            c.table(np.arange(end - len(c), end, 1.0), len(self)) for c, end in zip(self.categories, ends, strict=True)
        )
        return [np.nan_to_num(table, nan=len(self)).astype(np.intp) for table in tables]

    def slots(self, block: Block) -> list[Places]:
        """For each category, the indicator that is 1 on each row. Where there is none, it is one past the last."""
        return [table[c.positions(block)] for c, table in zip(self.categories, self._tables, strict=True)]
