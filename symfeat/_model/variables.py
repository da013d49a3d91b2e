"""What the terms follow: numbers, the levels of categories, and the bands that comparisons cut a number into."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from symfeat._language import nodes
from symfeat._language.categories import Level, level_of
from symfeat._language.functions import CONDITIONS, DATES
from symfeat._language.nodes import Node
from symfeat._language.printing import text

Kind = Literal["number", "level", "band"]

_ORDERINGS = ("<", "<=", ">", ">=")


@dataclass(frozen=True)
class Variable:
    node: Node  # a column, a part of a date, or an expression that is only tested
    kind: Kind
    uses: tuple[Node, ...]  # the tests of it, and the node itself if the terms read its size

    @property
    def stand_in(self) -> Node:
        """The column of made-up rows that takes its place. No column of a user's has such a name."""
        return nodes.column(f"\0at {text(self.node)}")

    @property
    def levels(self) -> list[Level]:
        """The levels that the tests name. The longest test comes first, as it has them in their order."""
        tests = sorted((use for use in self.uses if use.op in CONDITIONS), key=lambda test: -len(test.args))
        found = (level_of(arg) for test in tests for arg in test.args[1:])
        return list({level: None for level in found if level is not None})


def varied(terms: Sequence[Node], variables: Sequence[Variable]) -> tuple[Node, ...]:
    """The terms, reading each of these variables from its `stand_in`."""
    replaced: dict[Node, Node] = {}
    for each in variables:
        replaced.update(zip(each.uses, _substituted(each.uses, {each.node: each.stand_in}), strict=True))
    return _substituted(terms, replaced)


def _substituted(terms: Sequence[Node], new: dict[Node, Node]) -> tuple[Node, ...]:
    return tuple(nodes.fold(terms, lambda n, args: new.get(n) or (nodes.apply(n.op, *args) if args else n)))


def leaves(terms: Sequence[Node]) -> tuple[Node, ...]:
    """The columns that the terms read, but with each part of a date in the date's place."""
    graph = nodes.postorder(terms, lambda node: () if node.op in DATES else node.args)
    return tuple(node for node in graph if node.op == "input" or node.op in DATES)


def variables_of(terms: Sequence[Node]) -> list[Variable]:
    """The variables, in order of appearance. A leaf that is read in several ways is one variable."""
    uses = defaultdict[tuple[Node, Kind], list[Node]](list)
    gaps = []
    for node in nodes.postorder(terms, lambda node: () if node.op == "isna" or _reading(node) else node.args):
        if node.op == "isna":
            gaps.append(node)
        elif reading := _reading(node):
            uses[reading].append(node)
    readings = defaultdict[Node, list[tuple[Node, Kind]]](list)
    for reading in uses:
        for leaf in leaves(reading[:1]):
            readings[leaf].append(reading)
    own_gaps = {leaf: [gap for gap in gaps if leaf in leaves([gap])] for leaf in readings}
    found: dict[Node, Variable] = {}
    for (node, kind), own in uses.items():
        parts = leaves([node])
        if all(len(readings[leaf]) == 1 and (leaf is node or not own_gaps[leaf]) for leaf in parts):
            found[node] = Variable(node, kind, (*own, *own_gaps.get(node, ())))
            continue
        for leaf in parts:
            every = (*(use for reading in readings[leaf] for use in uses[reading]), *own_gaps[leaf])
            is_text = all(use.op == "isna" or _tests_text(use) for use in every)
            found[leaf] = Variable(leaf, "level", every) if is_text else Variable(leaf, "number", (leaf,))
    alone = (gap for gap in gaps if not any(gap in own for own in own_gaps.values()))
    return [*found.values(), *(Variable(gap, "number", (gap,)) for gap in alone)]


def _tests_text(node: Node) -> bool:
    return node.op in CONDITIONS and node.op not in _ORDERINGS and node.args[-1].op == "label"


def _reading(node: Node) -> tuple[Node, Kind] | None:
    """What a node reads and in which way, if it is a leaf or a test against constants."""
    if node.op == "input" or node.op in DATES:
        return node, "number"
    if node.op not in CONDITIONS:
        return None
    free = [arg for arg in node.args if level_of(arg) is None]
    if len(free) != 1:
        return None
    if node.op in _ORDERINGS:
        return free[0], "band"
    return (free[0], "level") if free[0] is node.args[0] else None
