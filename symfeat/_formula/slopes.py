"""The derivative of a weighted sum, as another one."""

from symfeat._formula.sums import Score, Sum
from symfeat._language import nodes
from symfeat._language.calculus import derivatives
from symfeat._language.nodes import ONE, Node, apply


def differentiated(score: Score, name: str) -> Score:
    return Score(*(_slope(total, name) for total in (score.plain, score.centred, score.factored, score.stable)))


def _slope(total: Sum, name: str) -> Sum:
    weights: dict[Node, float] = {}
    for slope, weight in zip(derivatives(total.terms, {nodes.column(name): ONE}), total.weights, strict=True):
        factor, term = _without_number(slope)
        if factor and weight:
            weights[term] = weights.get(term, 0.0) + factor * weight
    # There are no rows to measure a slope on, so it gets one digit more than the curve needs.
    return Sum(tuple(weights), tuple(weights.values()), total.errors[:1] + total.errors[:-1])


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
