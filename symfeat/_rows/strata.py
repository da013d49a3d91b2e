"""Dividing rows so that each label gets its share of every part, and so that the rows of a group stay together."""

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symfeat._data.adapters import as_column
from symfeat._data.shuffle import shuffled_places
from symfeat._data.table import Block, Column, Dates, Labels, Table, missing_rows
from symfeat._engine.choice import computed
from symfeat._errors import DataError, Option, SymfeatError, counted
from symfeat._language import nodes
from symfeat._language.nodes import Node
from symfeat._rows.dataset import Dataset

MOST_GATHERED = 20_000_000  # rows of a file or a Dask collection, each of which needs its label in memory
_MOST_DEALT, _MOST_STRATA = 10_000, 100


@dataclass(frozen=True)
class Strata:
    """For each row, its place in a shuffle, and its label and its group if it has them."""

    places: NDArray[np.intp]
    labels: NDArray[Any] | None
    groups: NDArray[Any] | None

    @classmethod
    def of(cls, labels: Column | None, groups: Column | None, rows: int, seed: int) -> "Strata":
        if groups is not None and (missing := missing_rows(groups)).any():
            row = f"row {missing.argmax()} (counting from 0)"
            raise DataError(Option("groups"), f" has no value in {row}. Give each row a group, or remove those rows.")
        both = (None if column is None else sortable(column) for column in (labels, groups))
        return cls(shuffled_places(np.arange(rows), rows, seed), *both)

    def take(self, chosen: NDArray[np.bool_]) -> "Strata":
        return Strata(
            self.places[chosen], *(None if each is None else each[chosen] for each in (self.labels, self.groups))
        )

    def held_out(self, count: int) -> NDArray[np.bool_]:
        """A mask of so many test rows, or of as near as whole groups come."""
        rows = len(self.places)
        if self.groups is not None:
            return np.asarray(self._dealt(np.array([rows - count, count]), "a test") == 1)
        held = np.zeros(rows, bool)
        held[self._by_label()[(2 * np.arange(count) + 1) * rows // (2 * count)]] = True  # at even steps
        return held

    def folds(self, count: int) -> NDArray[np.intp]:
        if self.groups is not None:
            return self._dealt(np.ones(count), f"{count:,} folds")
        folds = np.empty_like(self.places)
        folds[self._by_label()] = np.arange(len(folds)) % count
        return folds

    def _by_label(self) -> NDArray[np.intp]:
        """The rows in order of label, and shuffled within each."""
        assert self.labels is not None
        return np.lexsort((self.places, self.labels))

    def _dealt(self, shares: NDArray[Any], purpose: str) -> NDArray[np.intp]:
        """Each row's part. A group goes where it adds least to Σ count²/share, over each label and all rows."""
        group_of = self._groups_in_turn()
        if (count := int(group_of.max()) + 1) < len(shares):
            raise DataError(
                Option("groups"),
                f" leaves {counted(count, 'group')}, and at least {len(shares):,} are needed for {purpose}. "
                f"Use {'fewer folds or ' * (count > 1)}smaller groups.",
            )
        counts = np.bincount(group_of)[:, None]
        if self.labels is not None:
            label_of = _bundled(np.unique(self.labels, return_inverse=True)[1], _MOST_STRATA)
            width = int(label_of.max()) + 1
            counts = np.hstack(
                [counts, np.bincount(group_of * width + label_of, None, count * width).reshape(count, -1)]
            )
        fractions = counts / counts.sum(axis=0)
        filled, parts = np.zeros((len(shares), counts.shape[1])), np.empty(count, np.intp)
        for group, own in enumerate(fractions):
            costs, is_empty = (2 * filled + own) @ own / shares, filled[:, 0] == 0
            if count - group == is_empty.sum():  # no part may stay empty
                costs[~is_empty] = np.inf
            parts[group] = part = costs.argmin()
            filled[part] += own
        return parts[group_of]

    def _groups_in_turn(self) -> NDArray[np.intp]:
        """Each row's group, numbered from large to small to even the parts out, and shuffled within a factor of 2."""
        assert self.groups is not None
        group_of = np.unique(self.groups, return_inverse=True)[1]
        first = np.full(group_of.max() + 1, np.iinfo(np.intp).max)
        np.minimum.at(first, group_of, self.places)
        order = np.lexsort((first, -np.frexp(np.bincount(group_of))[1]))
        return _bundled(order.argsort()[group_of], _MOST_DEALT)


def _bundled(codes: NDArray[np.intp], most: int) -> NDArray[np.intp]:
    """The codes, with neighbours joined in bundles of about as many rows each if there are too many."""
    if len(sizes := np.bincount(codes)) <= most:
        return codes
    return np.unique((sizes.cumsum() - sizes) * most // len(codes), return_inverse=True)[1][codes]


def is_given(option: Any) -> bool:
    return option is not None and option is not False


def check_not_with(other: Option, reason: str, **options: Any) -> None:
    for name, value in options.items():
        if is_given(value):
            raise SymfeatError(Option(name), " does not go with ", other, f", {reason}. Leave one out.")


def labels_in(table: Table, given: Any, name: str) -> tuple[Column, list[str]]:
    """A value for each row from a column's name, an expression or an array; and the columns that were read."""
    if given is True:
        raise SymfeatError(Option(name), " takes a column's name, an expression or a label for each row, not True.")
    if isinstance(given, str):
        dataset = Dataset(table, nodes.column(given) if given in table.kinds else given)
        return gathered(table, dataset.target.node, name), dataset.reserved
    return labels_of(given, name, table.rows, table.index), []


def labels_of(values: Any, name: str, rows: int, index: Any) -> Column:
    column = as_column(values.compute() if hasattr(values, "compute") else values, name, index)[1]
    if len(column) != rows:
        raise DataError(f"{name} has {len(column):,} labels, but the data has {rows:,} rows.")
    return column


def gathered(table: Table, node: Node, name: str) -> Column:
    """One column of the table, or one expression, in memory."""
    table.ready(names := nodes.input_names([node]))
    if (table.prepare is not None or type(table) is not Table) and table.rows > MOST_GATHERED:
        raise DataError(
            Option(name),
            f" holds a label for each row in memory, and {table.rows:,} rows pass its limit of {MOST_GATHERED:,}. "
            "Use a sample of the rows.",
        )

    def values(block: Block) -> list[Block]:
        column = block.columns[node.value] if node.op == "input" else computed((node,), 1, None, block)[:, 0]
        return [Block({name: column}, block.rows)]

    blocks: list[Block] = table.scan(names, values, operator.add, max(table.rows, 1))
    return Block.joined(blocks).columns[name]


def sortable(column: Column) -> NDArray[Any]:
    """Numbers that are equal where the column's values are."""
    return column.codes if isinstance(column, Labels) else column.days if isinstance(column, Dates) else column
