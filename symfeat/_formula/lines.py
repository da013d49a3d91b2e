"""The equations of a formula: what stands on the left, and how the right is made from the model's scores."""

from collections.abc import Sequence
from dataclasses import dataclass

from symfeat._data.table import Label
from symfeat._language import nodes
from symfeat._language.functions import COMPARISONS
from symfeat._language.latex import Latex
from symfeat._language.nodes import ZERO, Node, apply
from symfeat._language.printing import text


def slot(index: int) -> Node:
    """Stands for a score. No column of a user's has such a name."""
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
        elif self.target.op in COMPARISONS or (self.derivatives and self.target.op != "input"):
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


def regression_lines(target: Node) -> tuple[Line, ...]:
    return (Line(target, slot(0), slot(0)),)


def classifier_lines(target: Node, classes: Sequence[Label], probabilities: bool) -> tuple[Line, ...]:
    if len(classes) > 2:
        return tuple(Line(target, slot(i), slot(i), "score", label) for i, label in enumerate(classes))
    first, second = classes
    if probabilities:
        chance = apply("sigmoid", slot(0))
        return (Line(target, chance, chance, "P", None if target.op in COMPARISONS else second),)
    decision = apply(">=", slot(0), ZERO)
    if isinstance(second, str):
        return (Line(apply("==", target, nodes.literal(second)), decision, decision),)
    value = decision if (first, second) == (0, 1) else apply("where", decision, *map(nodes.literal, (second, first)))
    return (Line(target, apply("sign", slot(0)) if (first, second) == (-1, 1) else value, value),)


def filled(template: Node, scores: Sequence[Node]) -> Node:
    return nodes.substituted(template, {slot(i): score for i, score in enumerate(scores)})
