"""Lowering: terms to a straight-line `Program`, from which the kernel's code and all source code are made."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from symfeat._caching import cached_property
from symfeat._language import nodes
from symfeat._language.calculus import first_present
from symfeat._language.functions import MEMBERSHIPS
from symfeat._language.nodes import ONE, ZERO, Node, apply
from symfeat._language.polynomials import ORTHOGONAL, recurrence

# Multiplying is many times faster than pow, and loses at most half a unit in the last place for each factor.
_HIGHEST_MULTIPLIED_POWER = 64

# Functions that lowering writes in terms of others.
DERIVED = ("clip", "relu", "coalesce", *MEMBERSHIPS, *ORTHOGONAL)
FIXED = ("number", "label", "parameter")  # leaves that are the same on every row
WAVES = ("sin", "cos")


class Instruction(NamedTuple):
    op: str  # as in a Node, but a "number" may be negative, and there is no "constant" and none of DERIVED
    args: tuple[int, ...]  # places of earlier instructions
    value: Any


@dataclass(frozen=True)
class Program:
    instructions: tuple[Instruction, ...]
    outputs: tuple[int, ...]

    def pairs_of(self, place: int) -> tuple[list[tuple[int, int]], list[tuple[int, int]]]:
        """A dot's (weight, value) pairs, and its pairs of values, in the order in which machine code adds them."""
        args, weighted, products = self.instructions[place].args, [], []
        for left, right in zip(args[1::2], args[2::2], strict=True):
            if self.instructions[left].op in FIXED:
                weighted.append((left, right))
            elif self.instructions[right].op in FIXED:
                weighted.append((right, left))
            else:
                products.append((left, right))
        return weighted, products

    def results_of(self, place: int) -> list[int]:
        """The places that are computed together with this one: a sine and its cosine, with -1 if one is not wanted."""
        step = self.instructions[place]
        return [self._waves.get((op, step.args), -1) for op in WAVES] if step.op in WAVES else [place]

    @cached_property
    def _waves(self) -> dict[tuple[str, tuple[int, ...]], int]:
        return {(step.op, step.args): place for place, step in enumerate(self.instructions) if step.op in WAVES}


def lower(terms: Sequence[Node]) -> Program:
    instructions: list[Instruction] = []
    simpler = functools.cache(_simpler)

    def added(instruction: Instruction) -> int:
        instructions.append(instruction)
        return len(instructions) - 1

    # sin(x**2) and sin(x*x) are one instruction, as `results_of` knows a sine by its argument.
    added_once = functools.cache(added)

    def parts(node: Node) -> Sequence[Node]:
        if node.constant is not None:
            return ()
        other = simpler(node)
        return node.args if other is None else (other,)

    def visit(node: Node, places: list[int]) -> int:
        if node.constant is not None:
            return added(Instruction("number", (), node.constant))
        return added_once(Instruction(node.op, tuple(places), node.value)) if simpler(node) is None else places[0]

    outputs = nodes.fold(terms, visit, parts)
    return Program(tuple(instructions), tuple(outputs))


def _simpler(node: Node) -> Node | None:
    """The same value in operations nearer the machine, if there is such a form."""
    match node.op, node.args:
        case "**", (base, exponent):
            return apply("sqrt", base) if exponent.constant == 0.5 else _multiplied(base, nodes.whole_exponent(node))
        case "clip", (x, low, high):
            return apply("min", apply("max", x, low), high)
        case "relu", (x,):
            return apply("max", x, ZERO)
        case "coalesce", _:
            return first_present(node)
        case (("in" | "not in"), _):
            return as_comparisons(node)
        case (("min" | "max"), (_, _, _, *_)):
            return functools.reduce(functools.partial(apply, node.op), node.args)
    return recurrence(node) if node.op in ORTHOGONAL else None


def as_comparisons(node: Node) -> Node:
    """An `in` or a `not in`, written as the sum of a comparison with each level."""
    value, *levels = node.args
    matches = apply("dot", ZERO, *(part for level in levels for part in (apply("==", value, level), ONE)))
    return matches if node.op == "in" else apply("-", ONE, matches)


def _multiplied(base: Node, exponent: int | None) -> Node | None:
    if exponent is None or abs(exponent) > _HIGHEST_MULTIPLIED_POWER:
        return None
    if exponent < 0:
        return apply("/", ONE, nodes.power(base, -exponent))
    if exponent < 2:
        return nodes.power(base, exponent)
    return apply("*", nodes.power(base, exponent - exponent // 2), nodes.power(base, exponent // 2))
