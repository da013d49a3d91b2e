"""Terms as expression graphs.

Invariants:
- Nodes are interned, so equal expressions are one object and shared subexpressions come free.
- Nothing is rewritten unless IEEE arithmetic gives the same bits: signs move outwards, and that is all.
- A long sum is a deep chain, so no code walks a node by recursion. Use `postorder` or `fold`.
"""

import functools
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from symfeat._language.functions import CONSTANTS, OPERATIONS

T = TypeVar("T")


class Node:
    """An operation of `OPERATIONS` on `args`, or one of:

    - "number": `value`, never negative; "constant": the name in `value`; "input": the column named `value`;
    - "label": the text in `value`, which stands only to the right of a condition or in coalesce;
    - "dot": args[0] + args[1]*args[2] + args[3]*args[4] + ..., summed in any order; args[0] is a number or parameter;
    - "parameter": a number given at run time, whose `value` is a name and an index. Users can write neither of these;
    - "verbatim": a leaf that is only for printing, whose `value` is its text and how tightly that holds together.
    """

    __slots__ = ("__weakref__", "args", "constant", "op", "size", "value")

    op: str
    args: tuple["Node", ...]
    value: Any
    constant: float | None  # the node's value, if it uses no input
    size: int  # operations when written out

    def __reduce__(self) -> tuple[Any, ...]:
        index = {node: i for i, node in enumerate(postorder([self]))}
        return _rebuild, ([(node.op, [index[arg] for arg in node.args], node.value) for node in index],)


CONSTANT = "constant"  # the name of the parameters that stand for the constants of an equation

TermKey = frozenset[tuple[Node, int]]
Children = Callable[[Node], Sequence[Node]]  # A walk may follow these in place of a node's arguments.

_interned: "weakref.WeakValueDictionary[tuple[Any, ...], Node]" = weakref.WeakValueDictionary()
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


def _node(op: str, args: tuple[Node, ...] = (), value: Any = None) -> Node:
    key = (op, args, value)
    node = _interned.get(key)
    if node is None:
        node = Node()
        node.op, node.args, node.value = op, args, value
        node.size = 1 + sum([arg.size for arg in args])
        node.constant = _constant_value(op, args, value)
        with _lock:
            node = _interned.setdefault(key, node)
    return node


def _constant_value(op: str, args: tuple[Node, ...], value: Any) -> float | None:
    if not args:
        return value if op == "number" else CONSTANTS[value] if op == "constant" else None
    values = [arg.constant for arg in args]
    if None in values or op == "dot":
        return None
    if op == "neg":
        return -values[0]  # type: ignore[operator]
    with np.errstate(all="ignore"):
        return float(OPERATIONS[op].compute(*map(np.float64, values)))


def _rebuild(steps: list[tuple[str, list[int], Any]]) -> Node:
    built: list[Node] = []
    for op, args, value in steps:
        built.append(_node(op, tuple(built[i] for i in args), value))
    return built[-1]


def number(value: float) -> Node:
    magnitude = _node("number", value=abs(float(value)))
    return negate(magnitude) if value < 0 else magnitude


def constant(name: str) -> Node:
    return _node("constant", value=name)


def column(name: str) -> Node:
    return _node("input", value=name)


def parameter(name: str, index: int = 0) -> Node:
    return _node("parameter", value=(name, index))


def label(text: str) -> Node:
    return _node("label", value=text)


def verbatim(text: str, binding: int) -> Node:
    return _node("verbatim", value=(text, binding))


def literal(value: str | float) -> Node:
    return label(value) if isinstance(value, str) else number(value)


def is_text(node: Node) -> bool:
    """Whether it is coalesce(column, "text"), the one operation whose value is text."""
    return node.op == "coalesce" and node.args[-1].op == "label"


def negate(node: Node) -> Node:
    return node.args[0] if node.op == "neg" else _node("neg", (node,))


def apply(op: str, *args: Node) -> Node:
    if op == "neg":
        return negate(args[0])
    if op in ("+", "-") and args[1].op == "neg":
        return _node("-" if op == "+" else "+", (args[0], args[1].args[0]))
    if op in ("*", "/") and (args[0].op == "neg" or args[1].op == "neg"):
        unsigned = _node(op, tuple(arg.args[0] if arg.op == "neg" else arg for arg in args))
        return unsigned if args[0].op == args[1].op else negate(unsigned)
    return _node(op, args)


ZERO, ONE = number(0), number(1)


def power(base: Node, exponent: int) -> Node:
    return ONE if exponent == 0 else base if exponent == 1 else apply("**", base, number(exponent))


def shifted(node: Node, centre: float) -> Node:
    return apply("-", node, number(centre)) if centre else node


def product(factors: Iterable[Node]) -> Node:
    return functools.reduce(functools.partial(apply, "*"), [factor for factor in factors if factor is not ONE] or [ONE])


def total(parts: Iterable[Node]) -> Node:
    return functools.reduce(functools.partial(apply, "+"), list(parts) or [ZERO])


def weighted(weight: float, term: Node) -> Node:
    """weight*term as a person writes it: 3*a/b rather than 3*(a/b), and 3/x rather than 3*(1/x)."""
    if term.op == "neg":
        weight, term = -weight, term.args[0]
    if abs(weight) == 1:
        return term if weight > 0 else negate(term)
    (_, first), *rest = chain(term, ("*", "/"))
    if first.op == "number" and first is not ONE:
        return apply("*", number(weight), term)
    result = number(weight) if first is ONE else apply("*", number(weight), first)
    for op, factor in rest:
        result = apply(op, result, factor)
    return result


def chain(node: Node, ops: Sequence[str]) -> list[tuple[str, Node]]:
    """The links of a + b - c or a*b/c from left to right, each with the operator before it."""
    links = []
    while node.op in ops:
        links.append((node.op, node.args[1]))
        node = node.args[0]
    return [(ops[0], node), *reversed(links)]


def whole_exponent(node: Node) -> int | None:
    """The exponent, if the node is a power with a whole one."""
    if node.op != "**":
        return None
    exponent = node.args[1].constant
    return int(exponent) if exponent is not None and exponent.is_integer() else None


def factor_powers(term: Node) -> dict[Node, int]:
    """A product's factors with their whole positive powers, so that x*y*x and y*x**2 compare equal."""
    if term.op not in ("*", "**") and term is not ONE:
        return {term: 1}
    powers: dict[Node, int] = {}
    pending = [term]
    while pending:
        node = pending.pop()
        if node.op == "*":
            pending += reversed(node.args)
        elif node is not ONE:
            exponent = whole_exponent(node)
            base, count = (node.args[0], exponent) if exponent and exponent > 0 else (node, 1)
            powers[base] = powers.get(base, 0) + count
    return powers


def term_key(term: Node) -> TermKey:
    """A key that two terms share if they count as one."""
    return frozenset(factor_powers(term).items())


def _walk(roots: Iterable[Node], children: Children | None) -> dict[Node, Sequence[Node]]:
    """Each node with its children, which come before it."""
    done: dict[Any, Sequence[Node]] = {}
    stack: list[tuple[Node | None, Sequence[Node], Iterator[Node]]] = [(None, (), iter(roots))]
    while stack:
        for node in stack[-1][2]:
            if node not in done:
                if below := children(node) if children else node.args:
                    stack.append((node, below, iter(below)))
                    break
                done[node] = below
        else:
            parent, below, _ = stack.pop()
            done[parent] = below
    del done[None]
    return done


def postorder(roots: Iterable[Node], children: Children | None = None) -> Iterator[Node]:
    """Each distinct node once, after its children."""
    return iter(_walk(roots, children))


def fold(roots: Sequence[Node], visit: Callable[[Node, list[T]], T], children: Children | None = None) -> list[T]:
    """`visit(node, results of its children)` for each root, working out each distinct node once."""
    results: dict[Node, T] = {}
    for node, below in _walk(roots, children).items():
        results[node] = visit(node, [results[child] for child in below])
    return [results[root] for root in roots]


def substituted(term: Node, values: Mapping[Node, Node]) -> Node:
    """The term with some of its nodes replaced."""
    return fold([term], lambda node, args: values.get(node) or (apply(node.op, *args) if args else node))[0]


def input_names(roots: Iterable[Node]) -> tuple[str, ...]:
    return tuple(node.value for node in postorder(roots) if node.op == "input")


def rewritten(roots: Sequence[Node], rule: Callable[[Node], Node]) -> list[Node]:
    """The roots with the rule applied to each node that is not constant, from the leaves up."""

    def visit(node: Node, args: list[Node]) -> Node:
        rebuilt = apply(node.op, *args) if args else node
        return rule(rebuilt) if rebuilt.constant is None else rebuilt

    return fold(roots, visit)
