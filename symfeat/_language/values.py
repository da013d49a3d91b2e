"""What a part of a term may stand for, and checks that it suits its place."""

from collections.abc import Sequence
from typing import NamedTuple, TypeGuard

from symfeat._errors import FeatureError
from symfeat._language.nodes import Node, is_text


class Option(NamedTuple):
    name: str
    value: Node
    rest: tuple[Node, ...] = ()  # of a list, as in knots=(1, 5, 20)


Value = Node | list[Node] | Option  # a generator gives a list


def whole_number(node: Node, what: str, least: int, most: int) -> int:
    value = node.constant
    if value is None or not value.is_integer() or value < least:
        raise FeatureError(f"{what} must be a whole number, {least} or more.")
    if value > most:
        raise FeatureError(f"{what} passes the limit of {most:,}. Lower it.")
    return int(value)


def single(value: Value, user: str) -> Node:
    if isinstance(value, Option):
        raise FeatureError(f"{user} has no option {value.name!r}. To compare, write ==.")
    if isinstance(value, list):
        raise FeatureError(
            f"A generator gives several terms, and {user} takes one. Separate terms with commas, "
            "or repeat a term for each input with _, as in sin(_)."
        )
    if is_text(value):
        raise FeatureError("This gives text, which is no term. Put it in onehot(...), or compare it with some text.")
    if value.op == "label":
        raise FeatureError(
            'Text can only be compared with a column, as in origin == "Japan". A column\'s name goes in backticks.'
        )
    return value


def flattened(values: Sequence[Value]) -> list[Node]:
    return [term for value in values for term in (value if isinstance(value, list) else [single(value, "A term")])]


def category(value: Value, user: str) -> Node:
    """The value as one node, in a place where text may stand too."""
    return value if isinstance(value, Node) and is_text(value) else single(value, user)


def level(value: Value, user: str) -> Node:
    """The value, once it is sure to be text or a number."""
    if not isinstance(value, Node) or (value.op != "label" and value.constant is None):
        raise FeatureError(f'{user} takes a number, or text in double quotes such as "north".')
    return value


def is_label(value: Value) -> TypeGuard[Node]:
    return isinstance(value, Node) and value.op == "label"


def is_column(value: Value) -> TypeGuard[Node]:
    return isinstance(value, Node) and value.op == "input"
