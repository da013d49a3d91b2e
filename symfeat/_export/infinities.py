"""Steps that are infinite on the way to a finite result, as log(dose) is in a dose-response curve at 0.

SQL and spreadsheets give NULL or an error for such a step, so the formula tests for it. Where the dialect has no
infinity, the test moves outwards to the operation that makes the value finite again.
"""

import math
import sys
from collections.abc import Collection, Sequence

from symfeat._export.emit import Dialect
from symfeat._language import nodes
from symfeat._language.functions import COMPARISONS
from symfeat._language.nodes import ONE, ZERO, Node, apply, number

# The functions that are finite at some infinite argument.
_STEPS = ("sigmoid", "tanh", "atan", "atan2", "erf", "erfc", "sign")
_SATURATING = (*_STEPS, "exp", "expm1", "softplus", "relu", "min", "max")
_TOTAL = ("+", "-", "*", "neg", "abs", "relu", "clip", "min", "max", *COMPARISONS)  # A gap alone makes them missing.
_INFINITY, _NAN = number(math.inf), number(math.nan)
_OVERFLOW, _UNDERFLOW = number(math.log(sys.float_info.max)), number(math.log(sys.float_info.min))
_MILD_EXPONENT = 8  # Up to this, a power overflows only beyond 1e38.
_MOST_OPERATIONS = 400  # Each test that moves outwards may double the size.


def with_infinities(dialect: Dialect, roots: Sequence[Node], present: Collection[str]) -> list[Node]:
    """The inputs in `present` are known not to be missing."""
    hidden = set(nodes.postorder(arg for node in nodes.postorder(roots) for arg in _saturated(node)))

    def rebuilt(node: Node, args: Sequence[Node]) -> Node:
        return _tested(dialect, apply(node.op, *args)) if node in hidden else apply(node.op, *args)

    def moved_out(node: Node, args: Sequence[Node]) -> Node:
        test = next((arg.args[0] for arg in args if _may_be_infinite(arg)), None)
        if test is None:
            return _limit(node.op, args, present) or rebuilt(node, args)
        return apply("where", test, *(moved_out(node, [_branch(arg, test, side) for arg in args]) for side in (1, 2)))

    def visit(node: Node, args: list[Node]) -> Node:
        if not args or node.constant is not None:
            return node
        is_moving = not dialect.has_infinity and node.op != "where" and (node in hidden or _saturated(node))
        if not (is_moving and any(map(_may_be_infinite, args))):
            return rebuilt(node, args)
        if node.op in ("isna", "filled"):
            # A test that fails shows that the value is missing.
            is_missing = apply("filled", moved_out(apply("isna", node.args[0]), args[:1]), ONE)
            return is_missing if node.op == "isna" else apply("where", is_missing, args[1], args[0])
        result = moved_out(node, args)
        return result if result.size <= _MOST_OPERATIONS + 3 * node.size else node

    return nodes.fold(roots, visit)


def _saturated(node: Node) -> Sequence[Node]:
    """The arguments whose infinity may leave the node finite."""
    if node.op == "/":
        return node.args[1:]
    if node.op == "**":
        return () if (node.args[1].constant or 0) > 0 else node.args
    return node.args if node.op in (*_SATURATING, *COMPARISONS, "clip", "filled", "isna") else ()


def _tested(dialect: Dialect, node: Node) -> Node:
    """The same value, with a test for each case in which the dialect would fail to give an infinity."""
    match node.op, node.args:
        case "/", (top, bottom):
            return _where(apply("==", bottom, ZERO), _with_sign_of(top), node)
        case (("log" | "log2" | "log10" | "log1p"), (x,)):
            return _where(apply("==", x, number(-(node.op == "log1p"))), nodes.negate(_INFINITY), node)
        case (("exp" | "expm1" | "cosh" | "sinh"), (x,)) if dialect.refuses_overflow and x.op != "min":
            size = x if node.op.startswith("exp") else apply("abs", x)
            return _where(apply(">", size, _OVERFLOW), _with_sign_of(x if node.op == "sinh" else ONE), node)
        case "**", (base, exponent):
            if dialect.refuses_overflow and (exponent.constant is None or abs(exponent.constant) > _MILD_EXPONENT):
                size = apply("*", exponent, apply("log", base))
                if base.constant is None or base.constant <= 0:  # Its logarithm may not be finite.
                    size = _where(apply(">", base, ZERO), _where(exponent, size, ZERO), ZERO)
                node = _where(apply(">", size, _OVERFLOW), _INFINITY, _where(apply("<", size, _UNDERFLOW), ZERO, node))
            return _where(apply("==", base, ZERO), _where(apply("<", exponent, ZERO), _INFINITY, node), node)
    return node


def _with_sign_of(x: Node) -> Node:
    """Infinity times x."""
    return _where(apply(">", x, ZERO), _INFINITY, _where(apply("<", x, ZERO), nodes.negate(_INFINITY), _NAN))


def _where(test: Node, yes: Node, no: Node) -> Node:
    if test.constant is None:
        return no if yes is no else apply("where", test, yes, no)
    return yes if test.constant else no


def _may_be_infinite(node: Node) -> bool:
    """Whether it is a choice with a branch that is infinite."""
    return node.op == "where" and any(
        math.isinf(each.constant or 0) or _may_be_infinite(each) for each in node.args[1:]
    )


def _branch(node: Node, test: Node, side: int) -> Node:
    return node.args[side] if node.op == "where" and node.args[0] is test else node


def _limit(op: str, args: Sequence[Node], present: Collection[str]) -> Node | None:
    """The operation's value, if an argument is infinite, in terms that do no arithmetic with that."""
    varying = [arg for arg in args if arg.constant is None]
    if all(math.isfinite(arg.constant or 0) for arg in args) or len(varying) > (op != "clip"):
        return None

    def at(value: float) -> Node:
        result = apply(op, *(number(value) if arg.constant is None else arg for arg in args)).constant
        return _NAN if result is None or math.isnan(result) else number(result)

    if not varying:
        return at(0)
    # The other argument matters only by its side of 0, or of 1 if it is a base, unless it is the result.
    [other], middle = varying, ONE if op == "**" and varying[0] is args[0] else ZERO
    below, level, above = (at((middle.constant or 0) + step) for step in (-0.5, 0, 0.5))
    if op in ("min", "max") and below is not above:
        return other
    if below is level is above:
        gaps = _may_be_missing(other, present)
        return apply("where", nodes.total(gaps), level, level) if gaps else level  # A test passes a gap on.
    other = apply("abs", other) if middle is ONE else other
    return _where(apply(">", other, middle), above, _where(apply("<", other, middle), below, level))


def _may_be_missing(root: Node, present: Collection[str]) -> list[Node]:
    """The least parts of which one is missing if the whole is. They are often far shorter to write again."""

    def parts(node: Node) -> Sequence[Node]:
        is_scaling = node.op == "/" and node.args[1].constant
        is_total = node.op in _TOTAL or is_scaling or (nodes.whole_exponent(node) or 0) > 0
        return node.args if is_total and node.args[-1].op != "label" else ()

    def is_known(node: Node) -> bool:
        if node.constant is not None:
            return not math.isnan(node.constant)
        return node.op in ("input", *COMPARISONS) and all(name in present for name in nodes.input_names([node]))

    return [node for node in nodes.postorder([root], parts) if not parts(node) and not is_known(node)]
