"""The levels of categories: what each row has, and which rows have one that training never saw."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from symfeat._data.table import Block, Dates, Labels
from symfeat._engine.choice import computed
from symfeat._errors import DataError, Option, listing
from symfeat._language import nodes
from symfeat._language.categories import Level, among
from symfeat._language.nodes import ZERO, Node
from symfeat._language.printing import text

Levels: TypeAlias = Mapping[Node, tuple[Level, ...]]  # of each column or expression under onehot
Places: TypeAlias = NDArray[np.intp]

_LEVELS_COMPARED = 50  # one by one, by the engine; more are quicker to search


def category_values(category: Node, block: Block) -> NDArray[np.float64] | Labels:
    fills_text = nodes.is_text(category)
    if category.op != "input" and not fills_text:
        return computed((category,), 1, None, block)[:, 0]
    name = (category.args[0] if fills_text else category).value
    column = block.columns[name]
    if isinstance(column, Dates):
        raise DataError(f"The column {name!r} holds dates. Take a part of them, as in onehot(month({name})).")
    if not fills_text:
        return column
    if not isinstance(column, Labels):
        computed((category,), 1, None, block)  # which refuses numbers, unless all are missing
        column = Labels(np.full(block.rows, -1), ())
    levels = tuple(dict.fromkeys([*column.levels, filler := category.args[1].value]))
    return Labels(np.where(column.codes < 0, levels.index(filler), column.codes), levels)


def described(category: Node) -> str:
    return f"The column {category.value!r}" if category.op == "input" else text(category)


def is_guarded(known: Sequence[Level]) -> bool:
    """Whether `guarded` covers such levels."""
    return 0 < len(known) <= _LEVELS_COMPARED and not any(isinstance(level, str) for level in known)


def guarded(result: Node, levels: Levels) -> Node:
    """`result`, or NaN on a row with an unknown level. The engine then finds such rows at little cost."""
    for category, known in levels.items():
        result = nodes.apply("where", among(category, known), result, nodes.apply("/", ZERO, ZERO))
    return result


def unknown_rows(levels: Levels, block: Block) -> dict[Node, Places]:
    """The rows with an unknown level, for each category that has any."""
    found = {category: _unknown(category_values(category, block), known) for category, known in levels.items()}
    return {category: rows for category, rows in found.items() if len(rows)}


def _unknown(values: NDArray[np.float64] | Labels, known: tuple[Level, ...]) -> Places:
    if isinstance(values, Labels):
        if set(values.levels) <= set(known):
            return np.zeros(0, np.intp)
        return np.flatnonzero(values.encode([level for level in known if isinstance(level, str)]) < 0)
    if is_guarded(known):
        block = Block({"level": values}, len(values))
        return np.flatnonzero(computed((among(nodes.column("level"), known),), 1, None, block) == 0)
    return np.flatnonzero(
        ~(np.isin(values, [level for level in known if not isinstance(level, str)]) | np.isnan(values))
    )


def refuse_unknown(levels: Levels, block: Block, unknown: Mapping[Node, Places], numbers: Places | None = None) -> None:
    """Refuse the first unknown level. `numbers` gives each row's place in the data, if they are not consecutive."""
    for category, rows in unknown.items():
        for row in rows[:1]:
            values = category_values(category, block)
            level = values.levels[values.codes[row]] if isinstance(values, Labels) else values[row].item()
            raise DataError(
                f"{described(category)} has the level {level!r} in row "
                f"{block.start + row if numbers is None else numbers[row]} (counting from 0), which training never "
                f"saw. The known levels are {listing([repr(level) for level in sorted(levels[category])])}. Fit with "
                f"onehot({text(category)}, min_count=5) to give rare and new levels a term, or predict with ",
                Option("unknown", "nan"),
                " to leave such rows blank.",
            )


def check_levels(levels: Levels, block: Block, numbers: Places | None = None) -> None:
    refuse_unknown(levels, block, unknown_rows(levels, block), numbers)
