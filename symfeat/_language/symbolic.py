"""Terms to and from SymPy expressions. Importing this module loads SymPy."""

import functools
import math
from typing import Any

import sympy

from symfeat._errors import FeatureError
from symfeat._language import nodes
from symfeat._language.functions import COMPARISONS, FUNCTIONS, GAPS, OPERATIONS
from symfeat._language.limits import MAX_DEGREE, MAX_NESTING
from symfeat._language.nodes import ONE, ZERO, Node, apply
from symfeat._language.polynomials import ORTHOGONAL

_OUR_NAMES = {name: name for name in FUNCTIONS | GAPS} | {
    f.sympy: f.name for f in FUNCTIONS.values() if isinstance(f.sympy, str)
}


def to_sympy(term: Node) -> Any:
    def parts(node: Node) -> list[Node]:
        return [part for _, part in nodes.chain(node, ("+", "-"))] if node.op in ("+", "-") else list(node.args)

    return nodes.fold([term], _sympy_of, parts)[0]


def _sympy_of(node: Node, args: list[Any]) -> Any:
    match node.op:
        case "number":
            if node.value.is_integer() and node.value < 2**53:
                return sympy.Integer(int(node.value))
            # lambdify prints a Float to its own precision, so that must be enough to give the same double back.
            return sympy.Float(repr(node.value), 15 if float(f"{node.value:.15g}") == node.value else 17)
        case "constant":
            return sympy.E if node.value == "e" else sympy.pi
        case "input":
            return sympy.Symbol(node.value)
        case "label":
            return sympy.Symbol(f'"{node.value}"')
        case "+" | "-":
            links = zip(nodes.chain(node, ("+", "-")), args, strict=True)
            return sympy.Add(*(arg if op == "+" else -arg for (op, _), arg in links))
    build = OPERATIONS[node.op].sympy
    return getattr(sympy, build)(*args) if isinstance(build, str) else build(sympy, *args)


def from_sympy(expression: Any) -> Node:
    if not isinstance(expression, sympy.Basic):
        raise FeatureError(f"A term must be a string or a SymPy expression, not {type(expression).__name__}.")
    converted: dict[Any, Node] = {}
    stack = [(expression, 0)]
    while stack:
        current, depth = stack[-1]
        if depth > 4 * MAX_NESTING:
            raise FeatureError(f"A SymPy term passes the limit of {MAX_NESTING} levels of nesting. Simplify it.")
        parts = [part for pair in current.args for part in pair.args] if current.is_Piecewise else current.args
        if waiting := [(part, depth + 1) for part in parts if id(part) not in converted]:
            stack += waiting
        else:
            # By identity, as hashing a deep SymPy expression recurses.
            converted[id(current)] = _node_of(current, [converted[id(part)] for part in parts])
            stack.pop()
    return converted[id(expression)]


def _node_of(expression: Any, args: list[Node]) -> Node:
    kind = type(expression).__name__
    if expression.is_Symbol:
        return nodes.column(expression.name)
    if expression.is_Rational and expression.q != 1 and max(abs(expression.p), expression.q) < 2**53:
        return apply("/", nodes.number(expression.p), nodes.number(expression.q))
    if expression is sympy.pi:
        return nodes.constant("pi")
    if (expression.is_Number or expression.is_NumberSymbol) and math.isfinite(float(expression)):
        return nodes.number(float(expression))
    if kind in ("BooleanTrue", "BooleanFalse"):
        return ONE if expression else ZERO
    if expression.is_Add:
        return nodes.total(sorted(args, key=lambda arg: arg.constant is not None))
    if expression.is_Mul or kind == "And":
        return _quotient(args)
    if expression.is_Pow:
        return _power(*args)
    if expression.is_Relational and expression.rel_op in COMPARISONS:
        return apply(expression.rel_op, *args)
    if kind == "Or":
        return apply("max", *args)
    if kind == "Heaviside":
        return apply("where", apply("==", args[0], ZERO), args[1], apply(">", args[0], ZERO))
    if expression.is_Piecewise:
        branches = reversed(list(zip(args[1::2], args[::2], strict=True)))
        undefined = apply("/", ZERO, ZERO)
        return functools.reduce(lambda no, b: b[1] if b[0] is ONE else apply("where", *b, no), branches, undefined)
    name = _OUR_NAMES.get(kind, "")
    valid_degree = name not in ORTHOGONAL or (args[0].op == "number" and args[0].value in range(MAX_DEGREE + 1))
    if name and OPERATIONS[name].accepts(len(args)) and valid_degree:
        return apply(name, *args)
    raise FeatureError(
        f"The SymPy expression {expression} has no counterpart here. Use finite real numbers, symbols, "
        f"comparisons, Piecewise and the functions {', '.join(FUNCTIONS)}."
    )


def _power(base: Node, exponent: Node) -> Node:
    if exponent.op == "neg" and exponent.constant is not None:
        return apply("/", ONE, _power(base, exponent.args[0]))
    if exponent.constant == 0.5:
        return apply("sqrt", base)
    return base if exponent is ONE else apply("**", base, exponent)


def _quotient(factors: list[Node]) -> Node:
    """The product as a person writes it: 2*a/(3*b), which SymPy holds as (2/3)*a*(1/b)."""
    above: list[Node] = []
    below: list[Node] = []
    negative = False
    for factor in factors:
        if factor.op == "neg":
            factor, negative = factor.args[0], not negative
        above.append(factor.args[0] if factor.op == "/" else factor)
        below += factor.args[1:] if factor.op == "/" else []
    result = apply("/", nodes.product(above), nodes.product(below)) if below else nodes.product(above)
    return nodes.negate(result) if negative else result
