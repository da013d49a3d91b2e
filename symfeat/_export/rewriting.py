"""Terms in the shape in which a dialect writes them best, and then lowered."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from symfeat._engine.program import Program, lower
from symfeat._export.columns import in_plain_terms
from symfeat._export.emit import Dialect
from symfeat._export.infinities import with_infinities
from symfeat._export.routine import Routine
from symfeat._language import definitions, nodes
from symfeat._language.functions import COMPARISONS
from symfeat._language.nodes import ONE, Node, apply, number, rewritten
from symfeat._language.polynomials import ORTHOGONAL
from symfeat._language.resolve import read_template

_LONGEST_CHAIN = 40  # summands; an SQL engine takes each as one more level of nesting
_STEPS = ("floor", "ceil", "sign", "mod", *COMPARISONS)
_LENGTHY = ("lambertw", "polygamma", "voigt", "dvoigt")  # Their definitions need variables.
_INVERSES = {"log2": "2**x", "log10": "10**x", "cbrt": "x**3"}


def program_for(dialect: Dialect, routine: Routine, *, innermost_first: bool = False) -> Program:
    """The lowered outputs. `innermost_first` writes (c*x + b)*x + a, which leaves a parser least to remember."""
    has_variables = dialect.longest is None

    def from_recipe(node: Node) -> Node:
        if (text := dialect.recipe(node.op)) is None:
            return node
        # A recipe may use other recipes, or the engine's own function of the name that it stands in for.
        [recipe] = rewritten([read_template(text)], lambda n: n if n.op in dialect.templates else from_recipe(n))
        return nodes.substituted(recipe, {nodes.column("x"): node.args[0]})

    def written_out(node: Node) -> Node:
        if node.op != "dot":
            return node
        summands = _summands(node, innermost_first)
        return nodes.total(summands) if has_variables else _grouped(summands)

    outputs = rewritten(routine.outputs, functools.partial(in_plain_terms, dialect, routine.kinds))
    lengthy = () if has_variables else _LENGTHY
    outputs = definitions.written_out(outputs, {*dialect.templates, *lengthy})
    outputs = rewritten(_exact_under_steps(outputs), written_out)
    if not has_variables:
        outputs = rewritten(with_infinities(dialect, outputs, routine.checked), _with_few_repeats)
    return lower(rewritten(outputs, from_recipe))


def _exact_under_steps(roots: Sequence[Node]) -> list[Node]:
    """Makes logarithms and roots exact under a step such as floor, as some engines put log10(1000) below 3."""
    stepped = set(nodes.postorder(node for node in nodes.postorder(roots) if node.op in _STEPS))

    def visit(node: Node, args: list[Node]) -> Node:
        rebuilt = apply(node.op, *args) if args else node
        if node.op not in _INVERSES or node not in stepped or node.constant is not None:
            return rebuilt
        whole = apply("floor", apply("+", rebuilt, number(0.5)))
        inverse = nodes.substituted(read_template(_INVERSES[node.op]), {nodes.column("x"): whole})
        return apply("where", apply("==", inverse, args[0]), whole, rebuilt)

    return nodes.fold(roots, visit)


def _summands(dot: Node, innermost_first: bool) -> list[Node]:
    constant, products = [dot.args[0]] * (dot.args[0].constant != 0), []
    for factor, weight in zip(dot.args[1::2], dot.args[2::2], strict=True):
        if weight.constant in (1, -1):
            products.append(factor if weight.constant == 1 else nodes.negate(factor))
        elif weight.constant is not None or innermost_first:
            products.append(apply("*", weight, factor))
        else:
            products.append(apply("*", factor, weight))
    if innermost_first:
        return [*sorted(products, key=lambda product: -product.size), *constant]
    return [*constant, *products]


def _grouped(summands: list[Node]) -> Node:
    while len(summands) > _LONGEST_CHAIN:
        summands = [nodes.total(summands[i : i + _LONGEST_CHAIN]) for i in range(0, len(summands), _LONGEST_CHAIN)]
    return nodes.total(summands)


def _with_few_repeats(node: Node) -> Node:
    """The same value, without the shared parts that lowering would give it."""
    exponent = nodes.whole_exponent(node)
    if exponent is not None and abs(exponent) > 1:
        power = apply("whole power", node.args[0], number(abs(exponent)))
        return power if exponent > 0 else apply("/", ONE, power)
    if node.op in ORTHOGONAL and node.args[0].value > 1:
        return _from_roots(node.op, int(node.args[0].value), node.args[1])
    return node


def _from_roots(op: str, degree: int, x: Node) -> Node:
    """An orthogonal polynomial as a product, which is as stable as the recurrence and grows only linearly."""
    if op == "chebyshevt":
        leading = 2.0 ** (degree - 1)
        squares = (1 + np.cos(np.pi * np.arange(1, degree, 2) / degree)) / 2
    else:
        leading = math.comb(2 * degree, degree) / 2**degree
        squares = np.polynomial.legendre.leggauss(degree)[0][: degree // 2] ** 2
    square = apply("whole power", x, number(2))
    return nodes.product([number(leading), *[x] * (degree % 2), *(nodes.shifted(square, s) for s in squares.tolist())])
