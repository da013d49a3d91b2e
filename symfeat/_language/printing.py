"""The one walker that prints terms. A `Style` supplies the pieces; plain text is the first."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from symfeat._language import nodes
from symfeat._language.functions import COMPARISONS, CONSTANTS, MEMBERSHIPS
from symfeat._language.nodes import Node
from symfeat._language.tokens import is_plain_name

COMPARISON, SUM, SIGNED, PRODUCT, POWER, ATOM = range(6)


class Piece(NamedTuple):
    text: str
    binding: int  # how tightly it holds together


def number_parts(value: float) -> tuple[str, int]:
    """The shortest decimal that reads back as `value`, and its power of ten: 0 where plain digits read better."""
    digits, _, exponent = repr(value).removesuffix(".0").partition("e")
    if exponent or not digits.endswith("00000"):
        return digits, int(exponent or 0)
    return f"{digits[0]}.{digits[1:]}".rstrip("0").rstrip("."), len(digits) - 1


def measurement(value: str, error: str, exponent: int) -> Node:
    """A leaf that is only for printing, as (value ± error) times a power of ten."""
    return nodes.parameter(f"{value} ± {error}", exponent)


class Style:
    """Text in the language itself: what it prints reads back as the same term."""

    def number(self, value: float) -> Piece:
        digits, exponent = number_parts(value)
        return Piece(f"{digits}e{exponent}" if exponent else digits, ATOM)

    def measurement(self, digits: str, exponent: int) -> Piece:
        return Piece(f"({digits})e{exponent}", POWER) if exponent else Piece(f"({digits})", ATOM)

    def name(self, name: str) -> str:
        return name if is_plain_name(name) else _quoted(name)

    def constant(self, name: str) -> str:
        return name

    def label(self, text: str) -> str:
        return '"' + text.replace('"', '""') + '"'

    def bracket(self, text: str) -> str:
        return f"({text})"

    def within(self, piece: Piece, binding: int) -> str:
        return piece.text if piece.binding >= binding else self.bracket(piece.text)

    def summands(self, signs: Sequence[str], parts: Sequence[Piece]) -> list[str]:
        rest = (f"{sign} {self.within(part, PRODUCT)}" for sign, part in zip(signs[1:], parts[1:], strict=True))
        return [self.within(parts[0], SUM), *rest]

    def product(self, ops: Sequence[str], parts: Sequence[Piece]) -> Piece:
        return Piece("".join(op + self.within(part, POWER) for op, part in zip(ops, parts, strict=True))[1:], PRODUCT)

    def power(self, node: Node, base: Piece, exponent: Piece) -> Piece:
        negative_number = node.args[1].op == "neg" and node.args[1].args[0].op == "number"
        return Piece(f"{self.within(base, ATOM)}**{self.within(exponent, SIGNED if negative_number else ATOM)}", POWER)

    def comparison(self, op: str, left: Piece, right: Piece) -> Piece:
        return Piece(f"{self.within(left, SUM)} {op} {self.within(right, SUM)}", COMPARISON)

    def levels(self, levels: Sequence[Piece]) -> Piece:
        return Piece(f"({', '.join(level.text for level in levels)})", ATOM)

    def call(self, node: Node, args: Sequence[Piece]) -> Piece:
        return Piece(f"{node.op}({', '.join(arg.text for arg in args)})", ATOM)

    def tabulated(self, name: str, x: Piece, knots: Sequence[Piece], values: Sequence[Piece]) -> Piece:
        """A curve by its values at its knots."""
        return Piece(f"{name}({x.text}, knots={self.levels(knots).text}, values={self.levels(values).text})", ATOM)

    def smooth(self, label: str, inputs: Sequence[Piece]) -> str:
        return label

    def pieces(self, terms: Sequence[Node]) -> list[Piece]:
        return nodes.fold(terms, self._visit, _printed_parts)

    def _visit(self, node: Node, parts: list[Piece]) -> Piece:
        match node.op:
            case "number":
                return self.number(node.value)
            case "parameter":
                return self.measurement(*node.value)
            case "verbatim":
                return Piece(*node.value)
            case "input":
                return Piece(self.name(node.value), ATOM)
            case "constant":
                return Piece(self.constant(node.value), ATOM)
            case "label":
                return Piece(self.label(node.value), ATOM)
            case "neg":
                return Piece("-" + self.within(parts[0], PRODUCT), SIGNED)
            case "+" | "-":
                return Piece(" ".join(self.summands([op for op, _ in _links(node)], parts)), SUM)
            case "*" | "/":
                return self.product([op for op, _ in _links(node)], parts)
            case "**":
                return self.power(node, *parts)
        if node.op in MEMBERSHIPS:
            return self.comparison(node.op, parts[0], self.levels(parts[1:]))
        return self.comparison(node.op, *parts) if node.op in COMPARISONS else self.call(node, parts)


class Unambiguous(Style):
    """Text that reads back the same with no knowledge of the columns."""

    def name(self, name: str) -> str:
        return super().name(name) if name.isascii() and name not in CONSTANTS else _quoted(name)


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _links(node: Node) -> list[tuple[str, Node]]:
    return nodes.chain(node, ("+", "-") if node.op in ("+", "-") else ("*", "/"))


def _printed_parts(node: Node) -> Sequence[Node]:
    return [part for _, part in _links(node)] if node.op in ("+", "-", "*", "/") else node.args


def texts(terms: Sequence[Node], style: Style | None = None) -> list[str]:
    return [piece.text for piece in (style or Style()).pieces(terms)]


def unambiguous_texts(terms: Iterable[Node]) -> list[str]:
    return texts(tuple(terms), Unambiguous())


def unambiguous_text(term: Node) -> str:
    return unambiguous_texts([term])[0]


def text(term: Node) -> str:
    return texts([term])[0]


def name_of(term: Node) -> str:
    """The term's text for a heading or an axis, where a column needs no backticks."""
    return str(term.value) if term.op == "input" else text(term)
