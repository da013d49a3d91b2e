"""The right side of a fitted equation, which keeps the form that the user wrote."""

from collections.abc import Sequence
from dataclasses import dataclass

from symfeat._formula.sums import ALL_DIGITS, Sum, rounded
from symfeat._language import nodes
from symfeat._language.nodes import ONE, ZERO, Node, apply


@dataclass(frozen=True)
class Template(Sum):
    """A sum of one term, with its weights inside it: weight i takes the place of parameter(CONSTANT, i)."""

    own_digits: tuple[int, ...] = ()  # for each weight, if some need far fewer than others

    def shortened(self) -> Node:
        if not self.own_digits:
            return super().shortened()
        pairs = zip(self.weights, self.own_digits, strict=True)
        return self.written([nodes.number(*rounded([weight], digits)) for weight, digits in pairs])

    def nested(self) -> Node:
        return self.node()

    def node(self, digits: int = ALL_DIGITS) -> Node:
        return self.written([nodes.number(weight) for weight in rounded(self.weights, digits)])

    def written(self, numbers: Sequence[Node]) -> Node:
        values = {nodes.parameter(nodes.CONSTANT, i): number for i, number in enumerate(numbers)}

        def visit(node: Node, args: list[Node]) -> Node:
            if not args:
                return values.get(node, node)
            return node if tuple(args) == node.args else _tidied(apply(node.op, *args))

        return nodes.fold(self.terms, visit)[0]


def _tidied(node: Node) -> Node:
    """The node without the factor 1 or the summand 0 that a constant has become."""
    if node.op == "neg":
        inner = _tidied(node.args[0])
        return ZERO if inner is ZERO else nodes.negate(inner)
    if len(node.args) != 2:
        return node
    op, (left, right) = node.op, node.args
    if (op in ("*", "/", "**") and right is ONE) or (op in ("+", "-") and right is ZERO):
        return left
    if (op == "*" and left is ONE) or (op == "+" and left is ZERO):
        return right
    if op == "-" and left is ZERO:
        return nodes.negate(right)
    return ZERO if (op in ("*", "/") and left is ZERO) or (op == "*" and right is ZERO) else node
