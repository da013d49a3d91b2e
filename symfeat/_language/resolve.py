"""Postfix steps to terms: names become columns or constants, and generators run."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from symfeat._errors import DataError, FeatureError, SymfeatError, listing, nearest
from symfeat._language import generators, learned, nodes
from symfeat._language.functions import COMPARISONS, CONSTANTS, SPELLINGS
from symfeat._language.learned import Learner, Level
from symfeat._language.limits import MAX_DEGREE, MAX_NESTING, MAX_TERMS, check_operation_count, check_term_count
from symfeat._language.nodes import ONE, Node, TermKey, apply
from symfeat._language.parser import Step, parse
from symfeat._language.polynomials import ORTHOGONAL
from symfeat._language.tokens import Source, is_plain_name

_FROM_SUBSCRIPT = str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789")

_WRITTEN_OUT = {
    "asinh": "log(x + sqrt(x**2 + 1))",
    "acosh": "log(x + sqrt(x**2 - 1))",
    "atanh": "log((1 + x)/(1 - x))/2",
    "cot": "1/tan(x)",
    "sec": "1/cos(x)",
    "csc": "1/sin(x)",
    "erfc": "1 - erf(x)",
    "logit": "log(x/(1 - x))",
    "pow": "x**y",
    "round": "floor(x + 0.5)",
}
_BY_DEGREE: dict[str, Callable[[Sequence[Node], int], list[Node]]] = {
    "poly": generators.poly,
    "polykernel": generators.polykernel,
    "powers": generators.powers,
    "interactions": generators.interactions,
    "legendre": generators.legendre,
    "chebyshev": generators.chebyshev,
}
_USAGE = {name: f"{name}(3) or {name}(a, b, 3)" for name in _BY_DEGREE} | {
    "fourier": "fourier(t, 3) or fourier(t, 3, period=12)",
    "expand": "expand((a + b)**3)",
    "scale": "scale(x), or scale(_) for every input",
    "spline": "spline(x, 4)",
    "onehot": "onehot(g), with the name of a column",
    "rbf": "rbf(10) or rbf(a, b, 10)",
}


@dataclass(frozen=True)
class Scope:
    """What is known of the data while terms are read."""

    columns: Collection[str] | None = None  # None: any name is taken for a column
    numeric: Sequence[str] | None = None  # what `_` and a generator with no inputs take
    positional: bool = False
    learner: Learner | None = None


@dataclass(frozen=True)
class Reading:
    terms: tuple[Node, ...]
    inputs: tuple[str, ...]  # in order of first appearance
    takes_all: bool = False  # whether `_` or a generator took every numeric input
    needs: str = ""  # why the terms are stand-ins until there is data, or "" if they are final
    levels: Mapping[str, tuple[Level, ...]] = field(default_factory=dict)  # of the columns under onehot


def read_terms(items: Sequence[str | Node], scope: Scope, *, intercept: bool = False) -> Reading:
    """The terms that the items stand for, each once. With `intercept`, 1 is among them."""
    resolver = _Resolver(scope)
    awkward = [name for name in scope.columns or () if name.strip() not in ("", "1") and not is_plain_name(name)]
    terms: dict[TermKey, Node] = {}
    rests: dict[TermKey, list[TermKey]] = {}  # for a term with a first level of onehot in it: the rest of its product
    operations = 0
    for item in items:
        if isinstance(item, Node):
            resolver.first_levels = set()
            resolver.inputs.update(dict.fromkeys(nodes.input_names([item])))
            groups = iter([[item]])
        else:
            source = Source(item, awkward)
            groups = (group for steps in parse(source) for group in resolver.repeat(source, steps))
        for group in groups:
            operations += sum(term.size for term in group)
            check_operation_count(operations)
            for term in group:
                key = nodes.term_key(term)
                terms.setdefault(key, term)
                others = [key - {factor} for factor in key & resolver.first_levels]
                rests[key] = others if rests.get(key, True) else []
            check_term_count(len(terms))
    if intercept and frozenset() not in terms:
        terms = {frozenset(): ONE} | terms
    if not terms and not resolver.needs:
        raise FeatureError('There are no terms. Write some, such as "x1, x1**2" or "poly(2)".')
    kept = tuple(term for key, term in terms.items() if not any(rest in terms for rest in rests.get(key, ())))
    return Reading(kept, tuple(resolver.inputs), resolver.takes_all, resolver.needs, resolver.levels)


def read_back(text: str) -> Node:
    """One term that we printed. It may nest deeper than users may, as learning and centring add levels."""
    source = Source(text)
    (steps,) = parse(source, 20 * MAX_NESTING)
    ((term,),) = _Resolver(Scope()).repeat(source, steps)
    return term


class _Option(NamedTuple):
    name: str
    value: Node


_Value = Node | list[Node] | _Option


@dataclass
class _Resolver:
    scope: Scope
    inputs: dict[str, None] = field(default_factory=dict)
    takes_all: bool = False
    needs: str = ""
    levels: dict[str, tuple[Level, ...]] = field(default_factory=dict)
    first_levels: set[tuple[Node, int]] = field(default_factory=set)  # in the term being read

    def repeat(self, source: Source, steps: list[Step]) -> Iterator[list[Node]]:
        """The terms of one written term: once, or once for each input that `_` stands for."""
        has_blank = any((step.kind, step.text) == ("name", "_") for step in steps)
        for filler in self._all_inputs("_") if has_blank else [ONE]:
            yield self._run(source, steps, filler)

    def _run(self, source: Source, steps: list[Step], filler: Node) -> list[Node]:
        stack: list[_Value] = []
        self.first_levels = set()
        for step in steps:
            args = stack[len(stack) - step.count :]
            del stack[len(stack) - step.count :]
            try:
                value = filler if (step.kind, step.text) == ("name", "_") else self._value(step, args)
                if isinstance(value, Node):
                    check_operation_count(value.size)
                stack.append(value if step is not steps[-1] else _flattened([value]))
            except SymfeatError as error:
                raise source.error(step.start, step.end, str(error), type(error)) from None
        return _flattened(stack)

    def _value(self, step: Step, args: list[_Value]) -> _Value:
        match step.kind:
            case "number":
                return _number(step.text)
            case "text":
                return nodes.label(step.text)
            case "name" | "quoted":
                return self._name(step.text, quoted=step.kind == "quoted")
            case "keyword":
                return _Option(step.text, _single(args[0], step.text))
            case "call":
                return self._generate(step.text, args) if step.text in _USAGE else self._call(step.text, args)
            case "chained":
                earlier = _single(args[0], step.text)
                last = earlier if earlier.op in COMPARISONS else earlier.args[1]
                return apply("*", earlier, _comparison(step.text, last.args[1], args[1]))
        if step.text in COMPARISONS:
            return _comparison(step.text, *args)
        return _arithmetic(step.text, args)

    def _name(self, name: str, quoted: bool) -> Node:
        columns = self.scope.columns
        if not quoted and (columns is None or name not in columns):
            if name in CONSTANTS:
                return self._pi() if name == "π" and columns is not None else nodes.constant(name)
            name = name.translate(_FROM_SUBSCRIPT)
        if columns is not None and name not in columns:
            raise self._unknown_name(name, list(columns))
        self.inputs[name] = None
        return nodes.column(name)

    def _pi(self) -> Node:
        return nodes.constant("π" if "pi" in (self.scope.columns or ()) else "pi")

    def _unknown_name(self, name: str, columns: list[str]) -> SymfeatError:
        if self.scope.positional:
            return DataError(f"There is no {name}: the array has only the columns {listing(columns)}.")
        if name in SPELLINGS or name in _USAGE:
            return FeatureError(f"There is no column {name!r}. For the function, add brackets: {name}(...).")
        if guess := nearest(name, columns):
            return FeatureError(f"There is no column {name!r}. Did you mean {guess!r}?")
        return FeatureError(
            f"There is no column {name!r}. The columns are {listing(columns)}; text goes in double quotes."
        )

    def _call(self, name: str, args: list[_Value]) -> Node:
        function = SPELLINGS.get(name)
        if function is None:
            if name in _WRITTEN_OUT:
                raise FeatureError(f"There is no function {name!r}. Write {_WRITTEN_OUT[name]}.")
            guess = nearest(name, [*SPELLINGS, *_USAGE])
            if name in (self.scope.columns or ()) or name in CONSTANTS or not guess:
                raise FeatureError(f"There is no function {name!r}. To multiply, write {name}*(...).")
            raise FeatureError(f"There is no function {name!r}. Did you mean {guess!r}?")
        if not function.accepts(len(args)):
            other = ", or log(x)/log(b) for the base b" * (function.name == "log")
            raise FeatureError(f"Wrong number of arguments: write {name}({function.parameters}){other}.")
        values = [_single(arg, name) for arg in args]
        if function.name in ORTHOGONAL:
            values[0] = nodes.number(_count(values[0], "The degree", 0, MAX_DEGREE))
        return apply(function.name, *values)

    def _all_inputs(self, taker: str) -> list[Node]:
        self.takes_all = True
        if self.scope.numeric is None:
            self.needs = f"{taker} takes all the inputs, which are not known yet. Give inputs=, or call bind(data)."
            return [nodes.column("_")]
        if not self.scope.numeric:
            raise DataError(f"There is no numeric input for {taker} to take. Name the inputs, or add a column.")
        self.inputs.update(dict.fromkeys(self.scope.numeric))
        return [nodes.column(name) for name in self.scope.numeric]

    def _generate(self, name: str, args: list[_Value]) -> _Value:
        usage = f"Write {_USAGE[name]}."
        options = dict(arg for arg in args if isinstance(arg, _Option))
        for option in options:
            if (name, option) != ("fourier", "period"):
                raise FeatureError(f"{name} has no option {option!r}. {usage}")
        given = [arg for arg in args if not isinstance(arg, _Option)]
        if not given:
            raise FeatureError(f"{name} needs arguments. {usage}")
        if name == "expand":
            return generators.expand(_flattened(given))
        if name in ("scale", "onehot"):
            term = _single(given[0], name)
            if len(given) > 1 or term.constant is not None or (name == "onehot" and term.op != "input"):
                raise FeatureError(f"{name} cannot take these arguments. {usage}")
            return self._scale(term) if name == "scale" else self._onehot(term)
        *given, last = given
        misplaced = any(isinstance(arg, Node) and arg.constant is not None for arg in given)
        if misplaced or not isinstance(last, Node) or last.constant is None:
            raise FeatureError(f"{name} takes inputs or expressions, then one number. {usage}")
        variables = [term for term in dict.fromkeys(_flattened(given)) if term is not ONE]
        variables = variables if given else self._all_inputs(name)
        if name == "fourier":
            harmonics = _count(last, "The number of harmonics", 1, MAX_TERMS // 2)
            return generators.fourier(variables, harmonics, options.get("period"), self._pi())
        if name in _BY_DEGREE:
            return _BY_DEGREE[name](variables, _count(last, "The degree", 0, MAX_DEGREE))
        columns = _count(last, "The number of columns", 1, MAX_DEGREE)
        learner = self._learner(name)
        if learner is None:
            return variables
        if name == "rbf":
            return learned.rbf(variables, columns, learner)
        return [term for variable in variables for term in learned.spline(variable, columns, learner)]

    def _learner(self, user: str) -> Learner | None:
        if self.scope.learner is None and not self.needs:
            self.needs = f"{user} learns from data. Use the map that bind(training data) returns; fit binds by itself."
        return self.scope.learner

    def _scale(self, term: Node) -> Node:
        learner = self._learner("scale")
        return term if learner is None else learned.scale(term, learner)

    def _onehot(self, column: Node) -> list[Node]:
        learner = self._learner("onehot")
        if learner is None:
            return [column]
        self.levels[column.value] = levels = tuple(learner.levels(column.value))
        indicators = [learned.indicator(column.value, level) for level in levels]
        self.first_levels.add((indicators[0], 1))
        return indicators


def _number(text: str) -> Node:
    value = float(text)
    if math.isinf(value):
        raise FeatureError("This number passes the limit of floating point, 1.8e308. Use smaller units.")
    return nodes.number(value)


def _count(node: Node, what: str, least: int, most: int) -> int:
    value = node.constant
    if value is None or not value.is_integer() or value < least:
        raise FeatureError(f"{what} must be a whole number, {least} or more.")
    if value > most:
        raise FeatureError(f"{what} passes the limit of {most:,}. Lower it.")
    return int(value)


def _single(value: _Value, user: str) -> Node:
    if isinstance(value, _Option):
        raise FeatureError(f"{user} has no option {value.name!r}. To compare, write ==.")
    if isinstance(value, list):
        raise FeatureError(
            f"A generator gives several terms, and {user} takes one. Separate terms with commas, "
            "or repeat a term for each input with _, as in sin(_)."
        )
    if value.op == "label":
        raise FeatureError(
            'Text can only be compared with a column, as in origin == "Japan". A column\'s name goes in backticks.'
        )
    return value


def _flattened(values: Sequence[_Value]) -> list[Node]:
    return [term for value in values for term in (value if isinstance(value, list) else [_single(value, "A term")])]


def _comparison(op: str, left: _Value, right: _Value) -> Node:
    if op in ("==", "!=") and isinstance(left, Node) and isinstance(right, Node):
        for column, text in ((left, right), (right, left)):
            if (column.op, text.op) == ("input", "label"):
                return apply(op, column, text)
    return apply(op, _single(left, op), _single(right, op))


def _arithmetic(op: str, args: list[_Value]) -> _Value:
    if op == "neg" and isinstance(args[0], list):
        return [nodes.negate(term) for term in args[0]]
    if op in ("*", "/") and any(isinstance(arg, list) for arg in args):
        return generators.distribute(op, _flattened(args[:1]), _flattened(args[1:]))
    result = apply(op, *(_single(arg, op) for arg in args))
    if op == "**" and result.constant is not None and math.isinf(result.constant) and result.args[0].constant:
        raise FeatureError("This power passes the limit of floating point, 1.8e308. Use a smaller exponent.")
    return result
