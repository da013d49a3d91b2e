"""A formula of the search as an equation in the user's columns, the way a person would write it."""

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from symfeat._discovery import trees
from symfeat._discovery.fitter import Fitter
from symfeat._discovery.snapping import Units, nearest_simple, normalised, with_logarithms_opened
from symfeat._discovery.trees import INPUT, SIMPLE, Factor, Sum, Term
from symfeat._language import nodes
from symfeat._language.nodes import ONE, Node, apply, number
from symfeat._language.resolve import read_template

_MOST_FACTORED = 40  # Above this size SymPy takes long, and seldom helps.
_EXTREME = 1e130


class WrittenFormula(NamedTuple):
    """A formula in the user's columns and units. Each constant is a column here, so that it prints by its name."""

    right: Node
    size: int
    values: dict[str, float]
    terms: list[Node]  # These are the outermost, without their weights.
    is_snapped: bool  # If every weight snapped, the constants are to stay as they are.

    def with_numbers(self) -> Node:
        return nodes.substituted(self.right, {nodes.column(name): number(value) for name, value in self.values.items()})


def write_formula(
    inputs: Sequence[Node], units: Units, taken: Sequence[str], tree: Sum, fitter: Fitter
) -> WrittenFormula | None:
    """Write the formula, unless a constant nears the limits of floating point. Their names avoid those `taken`."""
    tree = with_logarithms_opened(normalised(tree, units, fitter), units)
    signs = fitter.evaluate(tree).signs
    negative = {
        part[:2]
        for place, (_, part) in enumerate(trees.walk(tree), 1)
        if isinstance(part, Factor)
        and (fitter.inputs[part.argument] if part.function == INPUT else signs[place]).min() < 0
    }
    writer = _Writer(inputs, units, negative)
    right = _shortest(writer.sum(tree, True), inputs)
    size = right.size
    if not all(1 / _EXTREME < value < _EXTREME for value in writer.values.values()) and size > 1:
        return None
    if is_snapped := not writer.values.keys() & nodes.postorder([right]):
        # An equation needs a constant to refit.
        right = nodes.total(_with_constant(writer, op, term) for op, term in nodes.chain(right, ("+", "-")))
    terms = [writer.product([], [], term.factors) for term in sorted(tree, key=_cost)]
    numbered = {name.casefold().rstrip("0123456789") for name in taken if name[-1:].isdigit()}
    stems = itertools.chain("ckabp", ("c" + "_" * count for count in itertools.count(1)))
    stem = next(each for each in stems if each not in numbered)
    leaves = [leaf for leaf in nodes.postorder([right]) if leaf in writer.values]
    names = {leaf: nodes.column(f"{stem}{i}") for i, leaf in enumerate(leaves, 1)}
    numbers = {leaf: number(float(f"{value:.6g}")) for leaf, value in writer.values.items()}
    return WrittenFormula(
        nodes.substituted(right, names),
        size,
        {names[leaf].value: writer.values[leaf] for leaf in leaves},
        [nodes.substituted(term, numbers) for term in terms],
        is_snapped,
    )


class _Writer:
    def __init__(self, inputs: Sequence[Node], units: Units, negative: set[tuple[str, Any]]) -> None:
        self._inputs, self._units, self._negative = inputs, units, negative
        self.values: dict[Node, float] = {}

    def constant(self, value: float, is_shared: bool = True) -> Node:
        """Return the leaf for a value. Equal values are one constant, as where an argument stands twice."""
        leaf = nodes.column(f"\0{value!r} {0 if is_shared else len(self.values)}")
        self.values[leaf] = value
        return leaf

    def sum(self, tree: Sum, is_outermost: bool = False) -> Node:
        ordered = sorted(tree, key=lambda term: (term.weight < 0, _cost(term)))
        return nodes.total(self._term(term, is_outermost) for term in ordered)

    def _term(self, term: Term, is_outermost: bool) -> Node:
        size = abs(term.weight) * self._units.of(term, is_outermost)
        above, below = [self.constant(size)], []
        simple, value, _ = nearest_simple(size, 1e-9) if term.is_held and 0 < size < math.inf else (None, 0.0, 0.0)
        if simple and math.isclose(size, value, rel_tol=1e-8):
            above, below = [number(simple.above)], [number(simple.below)]
            (above if simple.power > 0 else below).append(read_template(simple.irrational))
        product = self.product(above, below, term.factors)
        return nodes.negate(product) if term.weight < 0 else product

    def product(self, above: list[Node], below: list[Node], factors: Sequence[Factor]) -> Node:
        roots: tuple[list[Node], list[Node]] = [], []
        for function, argument, power in factors:
            base = self._inputs[argument] if function == INPUT else self.sum(argument)
            base = apply(function, base) if function and function != INPUT else base
            if power % 1 and (function, argument) in self._negative:
                base = apply("abs", base)
            if abs(power) == 0.5:
                roots[power < 0].append(base)
            else:
                (below if power < 0 else above).append(self._power(base, abs(power)))
        if roots[0]:
            above.append(apply("sqrt", _quotient(*roots)))
        elif roots[1]:
            below.append(apply("sqrt", nodes.product(roots[1])))
        return _quotient(above, below)

    def _power(self, base: Node, power: float) -> Node:
        if power not in SIMPLE:
            return apply("**", base, self.constant(power))
        fraction = Fraction(power).limit_denominator(12)
        exponent = _quotient([number(fraction.numerator)], [number(fraction.denominator)])
        return base if power == 1 else apply("**", base, exponent)


def _cost(term: Term) -> float:
    return trees.cost((term,))


def _with_constant(writer: _Writer, sign: str, term: Node) -> Node:
    """Put a constant in the place of the term's number, or else in front of it as a 1 that does not print."""
    if term.op == "neg":
        return nodes.negate(_with_constant(writer, sign, term.args[0]))
    (_, first), *rest = nodes.chain(term, ("*", "/"))
    if first.op != "number":
        rest, first = [("*", first), *rest], ONE
    product = writer.constant(first.value, is_shared=False)
    for op, factor in rest:
        product = apply(op, product, factor)
    return nodes.negate(product) if sign == "-" else product


def _quotient(above: Sequence[Node], below: Sequence[Node]) -> Node:
    top, bottom = nodes.product(above), nodes.product(below)
    return top if bottom is ONE else apply("/", top, bottom)


def _shortest(right: Node, inputs: Sequence[Node]) -> Node:
    """Return the right side as it is, unless SymPy can collect or factor it into less."""
    if right.size > _MOST_FACTORED or not any(node.op in "+-" for node in nodes.postorder([right])):
        return right
    import sympy

    from symfeat._language.symbolic import from_sympy, to_sympy

    # SymPy has no notion of a level or a gap, and would spell them its own way.
    opaque = [node for node in nodes.postorder([right]) if node.op == "relu" or (node in inputs and node.args)]
    hidden = {node: nodes.column(f"\0part {i}") for i, node in enumerate(opaque)}
    expression = to_sympy(nodes.substituted(right, hidden))

    def factored(part: sympy.Expr) -> sympy.Expr:
        others = [sympy.factor_terms(part), *([sympy.factor(part)] if part.is_rational_function() else [])]
        return min([part, *others], key=lambda form: from_sympy(form).size)

    forms = map(from_sympy, (expression.replace(lambda part: part.is_Add, factored), sympy.together(expression)))
    shown = {leaf: node for node, leaf in hidden.items()}
    return min([right, *(nodes.substituted(_positive_first(form), shown) for form in forms)], key=_length)


def _length(form: Node) -> tuple[int, int]:
    """Rank forms by size, and then by divisions, as fewer read better: x/(K + x), not 1/(1 + K/x)."""
    return form.size, sum(node.op == "/" for node in nodes.postorder([form]))


def _positive_first(root: Node) -> Node:
    def rule(node: Node) -> Node:
        return apply("-", node.args[1], node.args[0].args[0]) if node.op == "+" and node.args[0].op == "neg" else node

    return nodes.rewritten([root], rule)[0]
