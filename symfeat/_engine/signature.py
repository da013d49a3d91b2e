"""What a set of terms reads from a block, and how columns become the doubles that engines take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from symfeat._caching import cached_property
from symfeat._data.dates import as_dates
from symfeat._data.table import Block, Column, Dates, Floats, Labels
from symfeat._errors import DataError, unless_refused
from symfeat._language import nodes
from symfeat._language.calendar import DAYS_IN_A_YEAR, MICROSECONDS, date_text, days_of
from symfeat._language.functions import CONDITIONS, DATES, OPERATIONS
from symfeat._language.nodes import Node, apply
from symfeat._language.printing import text

_ORDERINGS = ("<", "<=", ">", ">=")
_EQUALITIES = ("==", "!=", "in", "not in")
_STEPS = ("floor", "ceil", "sign", "isna", *CONDITIONS, *DATES)
_CORRECTLY_ROUNDED = ("+", "-", "*", "/", "neg", "abs", "sqrt", "mod", "min", "max", "where", "coalesce")


@dataclass(frozen=True)
class Signature:
    inputs: tuple[str, ...]
    as_text: frozenset[str]
    as_number: frozenset[str]
    as_date: frozenset[str]
    labels: tuple[str, ...]  # engines see a text as its position here
    derived: Mapping[str, Node] = field(default_factory=dict)  # inputs that `read` works out, by name

    @classmethod
    def of(cls, terms: Sequence[Node]) -> "Signature":
        inputs, labels, as_text, as_date = [], [], set[str](), set[str]()
        as_number = {term.value for term in terms if term.op == "input"}
        for node in nodes.postorder(terms):
            if node.op == "input":
                inputs.append(node.value)
            elif node.op == "label":
                labels.append(node.value)
            elif node.op in DATES or compares_dates(node):
                as_date.update(nodes.input_names(node.args))
            elif node.args and node.args[-1].op == "label":
                as_text.update(arg.value for arg in node.args if arg.op == "input")
            elif node.op != "isna":  # which takes a column of any kind
                as_number.update(arg.value for arg in node.args if arg.op == "input")
        return cls(tuple(inputs), frozenset(as_text), frozenset(as_number), frozenset(as_date), tuple(labels))

    @classmethod
    def for_engine(cls, terms: Sequence[Node]) -> tuple[Sequence[Node], "Signature"]:
        """The terms as engines take them, and the signature that reads their inputs.

        A function of a date becomes an input of its own. So does a value that is tested for equality, as a level of
        `onehot(log(x))` is, if its last bit would depend on the engine.
        """
        signature = cls.of(terms)
        tested = {arg for node in nodes.postorder(terms) if node.op in _EQUALITIES for arg in node.args if arg.args}
        unsteady = set(filter(depends_on_engine, tested))
        if not (signature.as_date or unsteady):
            return terms, signature
        parts: dict[str, Node] = {}

        def as_input(node: Node) -> Node:
            parts[name := f"\0{text(node)}"] = node
            return nodes.column(name)

        def visit(node: Node, args: list[Node]) -> Node:
            if compares_dates(node):
                clock, days = on_the_clock(node).args
                return apply(node.op, as_input(clock), days)
            if node.op in _EQUALITIES:
                args = [as_input(old) if old in unsteady else new for old, new in zip(node.args, args, strict=True)]
            return as_input(node) if node.op in DATES else apply(node.op, *args) if args else node

        terms = nodes.fold(terms, visit, lambda node: node.args if node.constant is None else ())
        return terms, replace(cls.of(terms), derived=parts)

    @cached_property
    def codes(self) -> dict[str, float]:
        return {label: float(i) for i, label in enumerate(self.labels)}

    def is_ready(self, block: Block) -> bool:
        """Whether `read` has nothing to convert or fetch."""
        return not self.derived and all(_is_doubles(block.columns[name]) for name in self.inputs)

    def read(self, block: Block) -> list[Floats]:
        return [
            _derived(self.derived[name], block) if name in self.derived else self._doubles(name, block.columns[name])
            for name in self.inputs
        ]

    def _doubles(self, name: str, column: Column) -> Floats:
        if isinstance(column, Labels):
            if name in self.as_number and (column.codes >= 0).any():
                raise _text_as_number(name, column)
            return column.encode(self.labels)
        if isinstance(column, Dates):
            if name in self.as_text:
                raise DataError(f"The column {name!r} holds dates, but a term takes it for text. Compare it with >=.")
            if name in self.as_number:
                raise _date_as_number(name, column)
            return column.days
        if name in self.as_text and not np.isnan(column).all():
            raise DataError(f"The column {name!r} holds numbers, but a term compares it with text. Drop the quotes.")
        return column if _is_doubles(column) else column.astype(np.float64)


def depends_on_engine(term: Node) -> bool:
    """Whether a function of the data alone, with no weights, may differ in its last bit between engines.

    A step hides such a bit.
    """
    graph = nodes.postorder([term], lambda node: node.args if node.op in _CORRECTLY_ROUNDED else ())
    is_rounded = any(n.args and n.constant is None and n.op not in (*_CORRECTLY_ROUNDED, *_STEPS) for n in graph)
    return is_rounded and all(node.op not in ("parameter", "dot") for node in nodes.postorder([term]))


def compares_dates(node: Node) -> bool:
    return node.op in _ORDERINGS and node.args[1].op == "label"


def on_the_clock(comparison: Node) -> Node:
    """A comparison with a date, as one of days. "clock" is a date's days since 1970 on its own clock."""
    column, date = comparison.args
    return apply(comparison.op, apply("clock", column), nodes.number(days_of(date.value)))


def _derived(node: Node, block: Block) -> Floats:
    """The values of a derived input. They come from NumPy under any engine, so that their bits never differ."""
    if node.op in (*DATES, "clock"):
        return _date_part(node, block)
    terms, signature = Signature.for_engine([node])
    # NumPy may round a strided array differently from a contiguous one.
    columns = dict(zip(signature.inputs, map(np.ascontiguousarray, signature.read(block)), strict=True))

    def visit(part: Node, args: list[Any]) -> Any:
        if args:
            return OPERATIONS[part.op].compute(*args)
        if part.op == "input":
            return columns[part.value]
        return np.float64(signature.codes[part.value] if part.op == "label" else part.constant)

    with np.errstate(all="ignore"):
        return np.asarray(nodes.fold(terms, visit, lambda part: part.args if part.constant is None else ())[0], float)


def _date_part(node: Node, block: Block) -> Floats:
    if node.args[0].op == "-":
        end, start = (_date_part(apply("days", column), block) for column in node.args[0].args)
        days = np.round((end - start) * MICROSECONDS) / MICROSECONDS  # so that an hour is always the same number
        return days if node.op == "days" else days / DAYS_IN_A_YEAR
    name = node.args[0].value
    dates = as_dates(block.columns[name], name)
    if dates.is_duration and node.op not in ("days", "years", "hour"):
        raise DataError(f"The column {name!r} holds durations or times of day, not dates. Use days() or hour() of it.")
    if dates.is_duration and node.op == "years":
        return dates.days / DAYS_IN_A_YEAR
    if dates.offset is not None and len(bare := dates.days[np.isnan(dates.offset) & ~np.isnan(dates.days)]):
        raise DataError(
            f"The column {name!r} has times with a zone, but {date_text(bare[0])} has none, so it could be in UTC "
            "or in local time. Give every value a zone, or none."
        )
    if node.op == "days" and dates.offset is not None:
        return dates.days - dates.offset
    return np.asarray(dates.days if node.op == "clock" else DATES[node.op].compute(dates.days), np.float64)


def _date_as_number(name: str, dates: Dates) -> DataError:
    d = text(nodes.column(name))
    if dates.is_duration:
        return DataError(f"The column {name!r} holds durations or times of day. Write days({d}) or hour({d}).")
    return DataError(
        f"The column {name!r} holds dates, but a term uses it as a number. Write days({d}) or years({d}) for a trend, "
        f'a part such as month({d}), weekday({d}) or hour({d}), or a comparison such as {d} >= "2020-03-01".'
    )


def _is_doubles(column: Column) -> bool:
    return isinstance(column, np.ndarray) and column.dtype == np.float64 and column.flags.aligned


def _text_as_number(name: str, column: Labels) -> DataError:
    words = [level for level in column.levels if not _reads_as_number(level)]
    if 2 * len(words) < len(column.levels):
        return DataError(
            f"The column {name!r} is stored as text{f', because of {words[0]!r}' if words else ''}. "
            "Convert it to numbers, with NaN for a missing value."
        )
    if (dates := unless_refused(lambda: as_dates(column, name))) is not None:
        return _date_as_number(name, dates)
    example = text(nodes.apply("==", nodes.column(name), nodes.label(words[0])))
    onehot = f"onehot({text(nodes.column(name))})"
    return DataError(f"The column {name!r} holds text, but a term uses it as a number. Write {onehot} or {example}.")


def _reads_as_number(level: str) -> bool:
    try:
        float(level)
    except ValueError:
        return False
    return True
