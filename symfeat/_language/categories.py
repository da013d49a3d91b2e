"""Categories as terms: an indicator for each level, and which of them is the baseline."""

import bisect
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from symfeat._errors import FeatureError
from symfeat._language import nodes
from symfeat._language.calendar import days_of
from symfeat._language.nodes import Node, apply

Level = str | float


class Indicators(NamedTuple):
    terms: list[Node]
    baseline: Node


class Grouping(NamedTuple):
    """Which levels of a category have a term, and where the others go."""

    kept: tuple[Level, ...]  # in the order that the column declares, or else sorted
    baseline: Level
    has_rest: bool = False  # whether rare and unseen levels have a term together
    host: Level | None = None  # the level whose term unseen levels share

    @property
    def known(self) -> tuple[Level, ...]:
        """The only levels that a row may have, with the baseline first. It is empty if any level has a term."""
        if self.has_rest or self.host is not None:
            return ()
        return (self.baseline, *(level for level in self.kept if level != self.baseline))


def indicator(category: Node, level: Level) -> Node:
    return apply("==", category, nodes.literal(level))


def level_of(literal: Node) -> Level | None:
    """The text or the number that a node stands for, if it is constant."""
    level: Level | None = literal.value if literal.op == "label" else literal.constant
    return level


def among(category: Node, levels: Sequence[Level], op: str = "in") -> Node:
    return apply(op, category, *map(nodes.literal, levels))


def onehot(category: Node, levels: Grouping) -> Indicators:
    terms = {level: indicator(category, level) for level in levels.kept}
    if levels.host is not None and len(terms) > 1:
        terms[levels.host] = among(category, [level for level in terms if level != levels.host], "not in")
    rest = [among(category, levels.kept, "not in")] if levels.has_rest else []
    return Indicators([*terms.values(), *rest], terms[levels.baseline])


def cut(x: Node, edges: Sequence[Node], ref: Node | None = None) -> Indicators:
    """The intervals between the edges, each closed on the right. The baseline is the first, or that which holds `ref`.

    For a date, the edges are dates.
    """
    if any(edge.constant is None and edge.op != "label" for edge in edges) or not edges:
        raise FeatureError("cut takes a value and then its edges, which are numbers. Write cut(x, 20, 40).")
    if x.op != "input" and any(edge.op == "label" for edge in edges):
        raise FeatureError('Only a column can be cut at dates, as in cut(d, "2020-01-01").')
    if ref is not None and (ref.op == "label") != (edges[0].op == "label"):
        raise FeatureError("The ref of cut is a value in the baseline's band, as in cut(x, 20, 40, ref=30).")
    places = list(map(_place, edges))
    if not all(low < high for low, high in itertools.pairwise(places)):
        raise FeatureError("The edges of cut must rise from left to right, as in cut(x, 20, 40).")
    # Text may stand only on the right.
    above = [apply(">", x, edge) if edge.op == "label" else apply("<", edge, x) for edge in edges[:-1]]
    below = [apply("<=", x, edge) for edge in edges]
    between = map(nodes.product, zip(above, below[1:], strict=True))
    terms = [below[0], *between, apply(">", x, edges[-1])]
    return Indicators(terms, terms[0 if ref is None else bisect.bisect_left(places, _place(ref))])


def _place(value: Node) -> float:
    return days_of(value.value) if value.op == "label" else value.constant or 0.0
