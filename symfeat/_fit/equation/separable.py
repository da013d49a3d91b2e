"""An equation as a separable problem: weights times terms, and a fixed part, with the inner constants inside them."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symfeat._data.table import Floats
from symfeat._fit.scores import EquationScore
from symfeat._formula.lines import evaluated
from symfeat._language import nodes
from symfeat._language.calculus import derivatives
from symfeat._language.equations import Constant
from symfeat._language.nodes import CONSTANT, ONE, ZERO, Node, apply, parameter
from symfeat._solvers.levenberg_marquardt import Layout


@dataclass(frozen=True, eq=False)
class Separable:
    """right = Σ weight*term + fixed. Its parameters are in the solver's order: the weights, then the inner ones."""

    right: Node
    terms: tuple[Node, ...]
    fixed: Node
    slopes: tuple[Node, ...]
    layout: Layout
    order: NDArray[np.intp]  # each constant's place among the equation's `names`
    written: NDArray[np.intp]  # and its place in this order if no constant had levels

    @property
    def weights(self) -> int:
        return self.layout.weights

    @property
    def inner(self) -> int:
        return self.layout.inner

    def jacobian(self) -> list[Node]:
        """The derivative of the right side in each constant."""
        parts: list[list[Node]] = [[] for _ in range(self.inner)]
        for (owner, place), slope in zip(self.layout.slopes.tolist(), self.slopes, strict=True):
            parts[place].append(nodes.product([constant(owner) if owner < self.weights else ONE, slope]))
        return [*self.terms, *map(nodes.total, parts)]

    def curve(self, constants: Floats) -> Node:
        return with_numbers([self.right], constants)[0]

    def score(self, constants: Floats, whitening: Floats | None = None) -> EquationScore:
        """The right side near these constants, which move by whitening @ coordinates, or else by the coordinates."""
        whitening = np.eye(len(constants)) if whitening is None else whitening
        return EquationScore((*self.jacobian(), self.right), constants, whitening)


def constant(place: int) -> Node:
    return parameter(CONSTANT, place)


@functools.lru_cache(maxsize=128)
def constants_inside(root: Node) -> dict[Node, frozenset[int]]:
    """The places of the constants within each part of an expression."""
    inside: dict[Node, frozenset[int]] = {}
    for node in nodes.postorder([root]):
        own = [node.value[1]] if node.op == "parameter" else ()
        inside[node] = frozenset(own).union(*(inside[arg] for arg in node.args))
    return inside


def computed(root: Node, constants: Floats, others: Mapping[Node, Any] = {}) -> Any:
    """The value of an expression in the constants, which run along the first axis, and in any other leaves."""
    return evaluated([root], {**{constant(i): values for i, values in enumerate(constants)}, **others})[0]


def with_nodes(roots: Sequence[Node], values: Sequence[Node]) -> list[Node]:
    """The expressions with these values in place of the constants."""

    def visit(node: Node, args: list[Node]) -> Node:
        return apply(node.op, *args) if args else values[node.value[1]] if node.op == "parameter" else node

    return nodes.fold(roots, visit)


def with_numbers(roots: Sequence[Node], values: Floats) -> list[Node]:
    return with_nodes(roots, [nodes.number(value) for value in values.tolist()])


@functools.lru_cache(maxsize=32)
def separate(right: Node, constants: tuple[Constant, ...]) -> Separable:
    linear = _linear(right, len(constants))
    inner = [i for i in range(len(constants)) if i not in linear]
    first_of = np.cumsum([0, *(len(each.names) for each in constants)])
    # One entry for each value to be fitted: its constant, and the indicator of its level.
    values = [(i, test) for i in linear + inner for _, test in constants[i].levels or [("", ONE)]]
    order = np.concatenate([np.arange(first_of[i], first_of[i + 1]) for i in linear + inner])
    written = np.array([(linear + inner).index(i) for i, _ in values])
    weights = sum(i in linear for i, _ in values)
    written_out = [
        nodes.total(nodes.product([constant(place), test]) for place, (j, test) in enumerate(values) if j == i)
        for i in range(len(constants))
    ]
    parts = {i: derivatives([right], {constant(i): ONE})[0] for i in linear} | {-1: _without(right, linear)}
    owners, slopes, places = [*values[:weights], (-1, ONE)], [], []
    slopes_in = {j: dict(zip(parts, derivatives([*parts.values()], {constant(j): ONE}), strict=True)) for j in inner}
    for (owner, (i, own)), (place, (j, test)) in itertools.product(enumerate(owners), enumerate(values[weights:])):
        never_both = i >= 0 and constants[i].by == constants[j].by and own is not test
        if slopes_in[j][i] is not ZERO and not never_both:
            # A slope can be 0*inf where the term itself is sound, as that of x**b is at x = 0. Its limit is 0.
            slopes.append(nodes.product([*dict.fromkeys([own, test]), apply("coalesce", slopes_in[j][i], ZERO)]))
            places.append((owner, place))
    terms = [nodes.product([test, parts[i]]) for i, test in values[:weights]]
    right, fixed, *columns = with_nodes([right, parts[-1], *terms, *slopes], written_out)
    layout = Layout(weights, len(values) - weights, np.array(places, np.int64).reshape(-1, 2))
    return Separable(right, tuple(columns[:weights]), fixed, tuple(columns[weights:]), layout, order, written)


def _linear(right: Node, count: int) -> list[int]:
    """As many constants as the right side is linear in at once. It is best that they leave no fixed part."""
    clashes: list[set[int]] = [set() for _ in range(count)]  # One that is never linear clashes with itself.
    within = constants_inside(right)
    for node in within:
        inside = [within[arg] for arg in node.args]
        if node.op == "*":
            for own, other in (inside, inside[::-1]):
                for i in own:
                    clashes[i] |= other
        for place, own in enumerate(inside):
            # A product with 0 has no term, and would lose its inputs.
            if not _passes_linearly(node, place) or (node.op == "*" and ZERO in node.args):
                for i in own:
                    clashes[i].add(i)
    able, choices = [i for i in range(count) if i not in clashes[i]], {}
    for first in able:
        chosen = {first}
        for i in able:
            chosen |= set() if clashes[i] & chosen else {i}
        choices[frozenset(chosen)] = sorted(chosen)
    return max(choices.values(), key=lambda chosen: (_without(right, chosen) is ZERO, len(chosen)), default=[])


def _passes_linearly(node: Node, place: int) -> bool:
    return node.op in ("+", "-", "neg", "*") or (node.op, place) in (("/", 0), ("where", 1), ("where", 2))


def _without(right: Node, linear: Sequence[int]) -> Node:
    """What is left when these constants are 0."""
    gone = set(map(constant, linear))

    def visit(node: Node, args: list[Node]) -> Node:
        passed = [place for place in range(len(args)) if _passes_linearly(node, place)]
        zeros = [args[place] is ZERO and (node.args[place] is not ZERO or node.op == "where") for place in passed]
        if node in gone or (zeros and (any(zeros) if node.op == "*" else all(zeros))):
            return ZERO
        if node.op in ("+", "-") and any(zeros):
            return args[0] if zeros[1] else args[1] if node.op == "+" else nodes.negate(args[1])
        return apply(node.op, *args) if args else node

    return nodes.fold([right], visit)[0]
