"""The derivative of a weighted sum, as another one."""

import math
from dataclasses import dataclass

from symfeat._formula.sums import ALL_DIGITS, Score, Sum, rounded
from symfeat._formula.template import Template
from symfeat._language import nodes
from symfeat._language.calculus import derivatives
from symfeat._language.nodes import ONE, Node, apply


def differentiated(score: Score, name: str) -> Score:
    return Score(*(_slope(total, name) for total in (score.plain, score.centred, score.factored, score.stable)))


@dataclass(frozen=True)
class _TemplateSlope(Template):
    """The derivative of an equation, whose scattered numbers are gathered once they are known."""

    def node(self, digits: int = ALL_DIGITS) -> Node:
        def visit(node: Node, args: list[Node]) -> Node:
            node = apply(node.op, *args) if args else node
            if args and all(map(_is_number, args)) and math.isfinite(node.constant or 0):
                return nodes.number(node.constant or 0)
            return nodes.weighted(*_without_number(node)) if node.op in ("*", "/", "neg") else node

        gathered = nodes.fold([super().node()], visit)[0]
        own = set(nodes.postorder(self.terms))  # the user's numbers, which are never rounded
        numbers = [node for node in nodes.postorder([gathered]) if node.op == "number" and node not in own]
        shown = map(nodes.number, rounded([number.value for number in numbers], digits))
        return nodes.substituted(gathered, dict(zip(numbers, shown, strict=True)))


def _is_number(node: Node) -> bool:
    return (node.args[0] if node.op == "neg" else node).op == "number"


def _slope(total: Sum, name: str) -> Sum:
    slopes = derivatives(total.terms, {nodes.column(name): ONE})
    # There are no rows to measure a slope on, so it gets one digit more than the curve needs.
    errors = total.errors[:1] + total.errors[:-1]
    if isinstance(total, Template):
        return _TemplateSlope(tuple(slopes), total.weights, errors)
    weights: dict[Node, float] = {}
    for slope, weight in zip(slopes, total.weights, strict=True):
        factor, term = _without_number(slope)
        if factor and weight:
            weights[term] = weights.get(term, 0.0) + factor * weight
    return Sum(tuple(weights), tuple(weights.values()), errors)


def _without_number(term: Node) -> tuple[float, Node]:
    """A term as a number times the rest."""
    factor, divisors = 1.0, list[Node]()
    while term.op in ("neg", "/"):
        factor, divisors = (-factor, divisors) if term.op == "neg" else (factor, [term.args[1], *divisors])
        term = term.args[0]
    rest = []
    for base, exponent in nodes.factor_powers(term).items():
        if base.op == "number":
            factor *= base.value**exponent
        else:
            rest.append(nodes.power(base, exponent))
    result = nodes.product(rest)
    for divisor in divisors:
        if divisor.op == "number" and divisor.value:
            factor /= divisor.value
        else:
            result = apply("/", result, divisor)
    return factor, result
