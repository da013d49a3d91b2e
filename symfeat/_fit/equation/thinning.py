"""A sample of long data for the search. It is random, but keeps the few rows that may alone decide a constant."""

import operator

import numpy as np
from numpy.typing import NDArray

from symfeat._data.table import Floats
from symfeat._fit.equation.separable import constants_inside
from symfeat._language import nodes
from symfeat._language.functions import CONDITIONS
from symfeat._language.nodes import ONE, ZERO, Node, apply, number
from symfeat._rows.sample import Batch, Sample

_TESTS = (*CONDITIONS, "isna")
_RESERVED = 0.25  # Rare levels may add this share to a sample, and so may heavy rows.
_GOLDEN = (5**0.5 - 1) / 2


def gathered(sample: Sample, most: float = np.inf, chance: Node = ZERO) -> Batch:
    """The rows, or about so many of them."""
    share = most / sample.census.rows
    return Batch.joined(sample.reduce(lambda batch: [thinned(batch, share, chance)], operator.add))


def thinned(batch: Batch, share: float, chance: Node = ZERO) -> Batch:
    """A random share of the rows. Those at the ends of each column stay too, as they decide where a term is defined."""
    if share >= 1:
        return batch
    rows, columns = batch.block.rows, batch.block.columns.values()
    chosen = np.random.default_rng(batch.places[0]).choice(rows, int(share * rows) + 1, replace=False, shuffle=False)
    ends = [end for column in columns if isinstance(column, np.ndarray) for end in (column.argmin(), column.argmax())]
    is_chosen = np.zeros(rows, bool) if chance is ZERO else is_drawn(batch, batch.values(chance))
    is_chosen[chosen] = is_chosen[np.array(ends, np.intp)] = True
    return batch.take(np.flatnonzero(is_chosen))


def is_drawn(batch: Batch, chances: Floats) -> NDArray[np.bool_]:
    """Draw each row with a chance of its own, by its number, so that a sample of a sample has the same ones."""
    return batch.numbers * _GOLDEN % 1 < chances


def chance_of_decisive_rows(sample: Sample, right: Node, most: int) -> Node:
    """The chance to give heavy rows, and those on the rare side of a test such as a level's, in a sample this large."""
    census, inside = sample.census, constants_inside(right)
    if census.rows <= most:
        return ZERO
    reserved, chances = _RESERVED * most, []
    dummies = [nodes.column(name) for name, ends in census.ranges.items() if ends == (0, 1)]
    parts = (node for node in inside if not inside[node] and (node.op in _TESTS or node in dummies))
    if tests := tuple(apply("!=", part, ZERO) for part in parts):
        counts = sample.reduce(lambda batch: batch.evaluate(tests).sum(axis=0), operator.add, len(tests))
        for test, count in zip(tests, counts.tolist(), strict=True):
            for side, rows in (test, count), (apply("-", ONE, test), census.rows - count):
                if 0 < rows < _RESERVED * census.rows / len(tests):
                    chances.append(apply("*", side, number(reserved / len(tests) / rows)))
    if sample.weight is not None:
        own = apply("*", sample.weight, number(reserved / census.weight))
        chances.append(apply("where", apply(">", own, number(most / census.rows)), own, ZERO))
    return nodes.total(chances)
