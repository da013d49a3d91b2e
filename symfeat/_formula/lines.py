"""The equations of a formula: what stands on the left, and how the right is made from the model's scores."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from symfeat._data.table import Label
from symfeat._language import nodes
from symfeat._language.functions import CONDITIONS, OPERATIONS
from symfeat._language.latex import Latex
from symfeat._language.nodes import Node
from symfeat._language.printing import text


def slot(index: int) -> Node:
    """The node that stands for a score. No column of a user's has such a name."""
    return nodes.column(f"\0{index}")


@dataclass(frozen=True)
class Line:
    target: Node
    shown: Node  # the right-hand side, in slots
    value: Node  # the same as it is computed, which differs where the printed form is only a convention
    role: str = ""  # "P" or "score", of the target having `label`
    label: Label | None = None
    derivatives: tuple[str, ...] = ()

    def left_text(self) -> str:
        left = text(self.target)
        if self.role:
            left = f"{self.role}({left if self.label is None else f'{left} = {text(nodes.literal(self.label))}'})"
        elif self.target.op in CONDITIONS or (self.derivatives and self.target.op != "input"):
            left = f"({left})"
        for name in self.derivatives:
            left = f"d {f'({left})' if left.startswith('d ') else left}/d {text(nodes.column(name))}"
        return left

    def left_latex(self, style: Latex) -> str:
        left = style.condition(self.target) if self.role else style.pieces([self.target])[0].text
        if self.role:
            event = left if self.label is None else f"{left} = {style.pieces([nodes.literal(self.label)])[0].text}"
            left = f"{'P' if self.role == 'P' else 'S'}{style.bracket(event)}"
        elif self.derivatives and self.target.op != "input":
            left = style.bracket(left)
        if not self.derivatives:
            return left
        order = f"^{{{len(self.derivatives)}}}" * (len(self.derivatives) > 1)
        below = r"\,".join(rf"\partial\,{style.name(name)}" for name in self.derivatives)
        return rf"\frac{{\partial{order}\,{left}}}{{{below}}}"


def filled(template: Node, scores: Sequence[Node]) -> Node:
    return nodes.substituted(template, {slot(i): score for i, score in enumerate(scores)})


def offset_lines(lines: tuple[Line, ...], offsets: Sequence[Node]) -> tuple[Line, ...]:
    """The lines with the offsets added to the score. Under exp, log(t) is shown as the factor t."""
    if not offsets:
        return lines
    (line,), score = lines, nodes.total([slot(0), *offsets])
    factors = [each.args[0] for each in offsets if each.op == "log" and line.shown is nodes.apply("exp", slot(0))]
    rest = nodes.total([slot(0), *(each for each in offsets if each.op != "log" or each.args[0] not in factors)])
    shown = nodes.product([*factors, filled(line.shown, [rest])])
    return (dataclasses.replace(line, shown=shown, value=filled(line.value, [score])),)


def evaluated(templates: Sequence[Node], values: Mapping[Node, Any]) -> list[Any]:
    """The templates' values with numbers or arrays for their leaves, where an engine would have too little to do."""

    def visit(node: Node, args: list[Any]) -> Any:
        return OPERATIONS[node.op].compute(*args) if args else np.asarray(values.get(node, node.constant))

    with np.errstate(all="ignore"):
        return nodes.fold(templates, visit)
