"""Short labels for terms in print. A term's name stays its whole expression."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from symfeat._language import nodes
from symfeat._language.blocks import Generated
from symfeat._language.nodes import Node
from symfeat._language.printing import ATOM, COMPARISON, Piece, Style, texts
from symfeat._plan.plan import Plan

_MOST_LEVELS = 4


class _Brief(Style):
    def levels(self, levels: Sequence[Piece]) -> Piece:
        rest = Piece(f"{len(levels) - 1:,} more", ATOM)
        return super().levels(levels if len(levels) <= _MOST_LEVELS else [levels[0], rest])


def labels_of(plan: Plan, terms: Sequence[Node] | None = None) -> list[str]:
    """Each term with its generated parts in short, as in spline(x)[2], scale(x) and 20 < x <= 40.

    `terms` stand in the places of the plan's own, as the centred ones of a formula do.
    """
    terms = plan.terms if terms is None else terms
    if not any(block.text for block in plan.blocks):
        return texts(terms)
    numbers: dict[object, dict[Node, str]] = defaultdict(dict)
    for each in plan.generated("spline", "rbf"):
        own = numbers[each.generator, each.inputs]  # a second spline of one input goes on counting
        for column in each.columns:
            own.setdefault(column, f"[{len(own) + 1}]")
    shortened, remaining = list[Node](), iter(terms)
    for block in plan.blocks:
        calls = {
            column: (each, numbers[each.generator, each.inputs].get(column, ""))
            for each in block.generated
            if each.generator not in ("onehot", "cut")
            for column in each.columns
            if column not in each.inputs  # a spline that starts at 0 has its input as a column
        }
        own_terms = list(itertools.islice(remaining, len(block.terms)))
        shortened += _shortened(own_terms, calls)
    labels = texts(shortened, _Brief())
    counts = Counter(labels)
    return [label if counts[label] == 1 else texts([term])[0] for label, term in zip(labels, terms, strict=True)]


def _shortened(terms: Sequence[Node], calls: Mapping[Node, tuple[Generated, str]]) -> list[Node]:
    """The terms with each generated column as a leaf, which prints as its call and its number."""

    def parts(node: Node) -> Sequence[Node]:
        return calls[node][0].inputs if node in calls else node.args

    def visit(node: Node, args: list[Node]) -> Node:
        if node not in calls:
            return _chained(nodes.apply(node.op, *args)) if args else node
        made, number = calls[node]
        return nodes.verbatim(f"{made.generator}({', '.join(texts(args, _Brief()))}){number}", ATOM)

    return nodes.fold(terms, visit, parts)


def _chained(node: Node) -> Node:
    """A product that ends in (a < x)*(x <= b) gets a < x <= b in their place, which is how it is typed."""
    if node.op != "*" or (below := node.args[1]).op != "<=":
        return node
    *rest, above = node.args[0].args if node.args[0].op == "*" else node.args[:1]
    if above.op != "<" or above.args[1] is not below.args[0]:
        return node
    start, end = texts([above, below.args[1]], _Brief())
    return nodes.product([*rest, nodes.verbatim(f"{start} <= {end}", COMPARISON)])
