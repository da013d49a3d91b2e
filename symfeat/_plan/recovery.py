"""Blocks for the models and maps that were saved without them, up to format 3.

Those kept only the text that each term was written as. What the generators made is told from the shape of the terms.
"""

import itertools
from collections import defaultdict
from collections.abc import Sequence

from symfeat._language import nodes
from symfeat._language.blocks import Generated, TermBlock
from symfeat._language.categories import level_of
from symfeat._language.nodes import Node
from symfeat._rows.lookup import WIDE

_TYPED_DIGITS = 12  # a number with more was learned from the rows


def recovered_blocks(terms: Sequence[Node], texts: Sequence[str | None]) -> tuple[TermBlock, ...]:
    calls, categories = _calls(terms, " ".join(set(filter(None, texts)))), _wide_categories(terms)
    blocks = []
    for _, run in itertools.groupby(zip(terms, texts, strict=True), lambda pair: pair[1] or pair[0]):
        own, (text, *_) = zip(*run, strict=True)
        graph = set(nodes.postorder(own))
        generated = [each for each in calls if graph.intersection(each.columns)]
        blocks.append(TermBlock.of(text or "", own, [*generated, *filter(None, map(categories.get, own))]))
    return tuple(blocks)


def _wide_categories(terms: Sequence[Node]) -> dict[Node, Generated]:
    """Each category with many terms like `g == "a"` and perhaps one `g not in (...)`, under its first term."""
    equal = defaultdict(list)
    for term in terms:
        if term.op == "==" and term.args[0].constant is None and (level := level_of(term.args[1])) is not None:
            equal[term.args[0], isinstance(level, str)].append(term)
    found = {}
    for (category, _), own in equal.items():
        if len(own) >= WIDE:
            levels = {term.args[1] for term in own}
            rest = [t for t in terms if t.op == "not in" and t.args[0] is category and levels.issubset(t.args)]
            found[own[0]] = Generated("onehot", (category,), (*own, *rest[:1]))
    return found


def _calls(terms: Sequence[Node], written: str) -> list[Generated]:
    columns: dict[tuple[str, tuple[Node, ...]], list[Node]] = defaultdict(list)
    for node in nodes.postorder(terms if written else ()):
        if ramp := _ramp(node):
            own = columns["spline", ramp[:1]]
            own += [node] if own else [nodes.shifted(*ramp), node]
        elif "rbf" in written and (inputs := _bump(node)):
            columns["rbf", inputs].append(node)
        elif "scale" in written and node.op == "/" and _is_learned(node.args[1]):
            columns["scale", (_unshifted(node.args[0]),)].append(node)
        elif "impute" in written and node.op == "coalesce" and _is_learned(node.args[1]):
            columns["impute", node.args[:1]].append(node)
    return [Generated(*call, tuple(own)) for call, own in columns.items()]


def _is_learned(node: Node) -> bool:
    value = node.args[0].value if node.op == "neg" else node.value
    return isinstance(value, float) and float(f"{value:.{_TYPED_DIGITS}g}") != value


def _ramp(node: Node) -> tuple[Node, float] | None:
    """The input and the first knot, if the node is one of a spline's ramps."""
    if node.op != "+" or node.args[0].op != "-" or node.args[1].op != "relu" or node.args[0].args[0].op != "/":
        return None
    cube = node.args[0].args[0].args[0]
    if nodes.whole_exponent(cube) != 3 or (clipped := _unshifted(cube.args[0])).op != "clip":
        return None
    return None if (knot := clipped.args[1].constant) is None else (clipped.args[0], knot)


def _bump(node: Node) -> tuple[Node, ...]:
    """The inputs, if the node is one of the Gaussians of rbf."""
    if node.op != "exp":
        return ()
    (_, first), *rest = nodes.chain(node.args[0], ("-",))
    squares = [nodes.negate(first), *(square for _, square in rest)]
    if not all(nodes.whole_exponent(s) == 2 and s.args[0].op == "/" and s.args[0].args[1].constant for s in squares):
        return ()
    return tuple(_unshifted(square.args[0].args[0]) for square in squares)


def _unshifted(node: Node) -> Node:
    return node.args[0] if node.op in ("+", "-") and node.args[1].constant is not None else node
