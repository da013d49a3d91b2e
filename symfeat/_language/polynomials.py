"""Terms as polynomials with rational coefficients in atoms, which are any expressions that are not multiplied out.

SymPy multiplies sums. It is imported on first use, so terms that need no such product never load it.
"""

import functools
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import Any, TypeAlias

from gmpy2 import mpq

from symfeat._errors import FeatureError
from symfeat._language import nodes
from symfeat._language.functions import CONDITIONS
from symfeat._language.limits import MAX_DEGREE, Work
from symfeat._language.nodes import ONE, Node, apply, number
from symfeat._language.printing import text

# (atom's index, power) pairs in order of index; the constant monomial is ().
Monomial: TypeAlias = tuple[tuple[int, int], ...]
Coefficient: TypeAlias = mpq | int
Polynomial: TypeAlias = dict[Monomial, Coefficient]

ORTHOGONAL = ("chebyshevt", "legendrep")
_BOUNDED = ("clip", "sin", "cos", "tanh", "sigmoid", "mod", *CONDITIONS)

# A SymPy monomial holds an exponent for every generator of its ring, so a product in more atoms is done in blocks.
_MOST_GENERATORS = 24


def recurrence(node: Node) -> Node:
    """The three-term recurrence: an orthogonal polynomial in terms of the two before it."""
    degree, x = int(node.args[0].value), node.args[1]
    if degree < 2:
        return nodes.power(x, degree)
    last, before = (apply(node.op, number(degree - back), x) for back in (1, 2))
    if node.op == "chebyshevt":
        return apply("-", nodes.product([number(2), x, last]), before)
    raised = nodes.product([number(2 * degree - 1), x, last])
    return apply("/", apply("-", raised, nodes.product([number(degree - 1), before])), number(degree))


def add_into(target: Polynomial, other: Polynomial, factor: Coefficient = 1) -> None:
    """Add factor*other to the target, and drop what cancels."""
    for monomial, coefficient in other.items():
        if value := target[monomial] + factor * coefficient if monomial in target else factor * coefficient:
            target[monomial] = value
        else:
            target.pop(monomial, None)


def _multiply(left: Polynomial, right: Polynomial) -> Polynomial:
    shorter, longer = (left, right) if len(left) < len(right) else (right, left)
    if len(shorter) < 2:  # there are no like terms to collect
        return {_monomial_product(m, n): a * b for m, a in left.items() for n, b in right.items()}
    atoms = sorted({atom for monomial in (*left, *right) for atom, _ in monomial})
    if len(atoms) <= _MOST_GENERATORS:
        product = _to_sympy(left, atoms) * _to_sympy(right, atoms)
        return {tuple(compress(zip(atoms, ns, strict=True), ns)): _as_rational(c, mpq) for ns, c in product.items()}
    result: Polynomial = {}
    terms, size = list(longer.items()), min(len(longer), _MOST_GENERATORS) // 2
    for start in range(0, len(terms), size):
        add_into(result, _multiply(dict(terms[start : start + size]), shorter))
    return result


def _monomial_product(left: Monomial, right: Monomial) -> Monomial:
    if not left or not right or left[-1][0] < right[0][0]:
        return left + right
    powers = dict(left)
    for atom, exponent in right:
        powers[atom] = powers.get(atom, 0) + exponent
    return tuple(sorted(powers.items()))


def _to_sympy(terms: Polynomial, atoms: Sequence[int]) -> Any:
    ring, zeros = _sympy_ring(len(atoms)), dict.fromkeys(atoms, 0)
    return ring.dtype({tuple((zeros | dict(m)).values()): _as_rational(c, ring.domain.dtype) for m, c in terms.items()})


def _as_rational(value: Any, kind: type) -> Any:
    """SymPy's rationals are gmpy2's, unless it finds FLINT or is told otherwise."""
    return value if type(value) is kind else kind(int(value.numerator), int(value.denominator))


@functools.cache
def _sympy_ring(generators: int) -> Any:
    import sympy

    return sympy.ring(f"g:{generators}", sympy.QQ)[0]


class Ring:
    """A ring to multiply expressions out in. What is no polynomial, or is to be kept whole, becomes an atom."""

    def __init__(
        self, keep_whole: Callable[[Node], bool] = lambda node: False, replace: Mapping[Node, Node] | None = None
    ) -> None:
        self.atoms: list[Node] = []
        self._indices: dict[Node, int] = {}
        self._keep_whole = keep_whole
        self._replace = replace or {}
        self._spend = Work("Multiplying this out", "Lower the power, or use poly.").add

    def atom(self, node: Node) -> Polynomial:
        if node not in self._indices:
            self._indices[node] = len(self.atoms)
            self.atoms.append(node)
        return {((self._indices[node], 1),): 1}

    def expand(self, roots: Sequence[Node]) -> list[Polynomial]:
        return nodes.fold(roots, self._visit, self._parts)

    def term(self, monomial: Monomial) -> Node:
        return power_product([(self.atoms[atom], exponent) for atom, exponent in monomial])

    def expression(self, polynomial: Polynomial) -> Node:
        return nodes.total(nodes.weighted(_float(polynomial[m]), self.term(m)) for m in descending(polynomial))

    def _parts(self, node: Node) -> Sequence[Node]:
        """The nodes that this one's polynomial is made from. A number or an atom has none."""
        if node in self._replace:
            return [self._replace[node]]
        if node.constant is not None or self._keep_whole(node):
            return []
        if node.op in ("+", "-"):
            return [part for _, part in nodes.chain(node, ("+", "-"))]
        if node.op in ("*", "neg"):
            return node.args
        if node.op in ORTHOGONAL:
            return [recurrence(node)]
        if node.op == "/" and node.args[1].constant:
            return node.args if math.isfinite(node.args[1].constant) else []
        if node.op == "/":
            above, below = node.args
            divisors = nodes.factor_powers(below)
            if above is ONE and list(divisors.values()) == [1]:
                return []
            return [above, *(nodes.power(apply("/", ONE, base), n) for base, n in divisors.items())]
        exponent = nodes.whole_exponent(node)
        if exponent and abs(exponent) <= MAX_DEGREE:
            return [node.args[0] if exponent > 0 else apply("/", ONE, node.args[0])]
        return []

    def _visit(self, node: Node, parts: list[Polynomial]) -> Polynomial:
        if not parts:
            if (value := node.constant) is None or not math.isfinite(value):
                return self.atom(node)
            return {(): int(value) if value.is_integer() else mpq(value)} if value else {}
        if node.op in ("+", "-"):
            result: Polynomial = {}
            for (op, _), part in zip(nodes.chain(node, ("+", "-")), parts, strict=True):
                self._spend(sum(1 + c.numerator.bit_length() // 256 for c in part.values()))
                add_into(result, part, 1 if op == "+" else -1)
            return result
        if node.op == "neg":
            return _multiply(parts[0], {(): -1})
        if node.op == "/" and node.args[1].constant:
            parts = [parts[0], {(): 1 / mpq(node.args[1].constant)}]
        elif node.op == "**":
            return self._power(parts[0], abs(nodes.whole_exponent(node) or 1))
        return self._product(parts)

    def _power(self, base: Polynomial, exponent: int) -> Polynomial:
        if len(base) > 1:
            # With a term for each of k atoms the result has at least C(exponent + k - 1, exponent), so refuse early.
            atoms = len({monomial[0][0] for monomial in base if len(monomial) == 1})
            self._spend(math.comb(exponent + atoms - 1, exponent) if atoms else 0)
            return self._product([base] * exponent)
        self._spend(sum(exponent * (c.numerator.bit_length() + c.denominator.bit_length()) // 8 for c in base.values()))
        return {tuple((atom, n * exponent) for atom, n in monomial): c**exponent for monomial, c in base.items()}

    def _product(self, factors: list[Polynomial]) -> Polynomial:
        result = factors[0]
        for factor in factors[1:]:
            longest = max([c.numerator.bit_length() for c in result.values()] or [0])
            self._spend(len(result) * len(factor) * (1 + longest // 256))
            result = _multiply(result, factor)
        return result


def descending(polynomial: Polynomial) -> list[Monomial]:
    """The monomials with the highest degree first, and within a degree in the order of poly."""
    return sorted(polynomial, key=lambda m: (-sum(n for _, n in m), [(atom, -n) for atom, n in m]))


def power_product(powers: Sequence[tuple[Node, int]]) -> Node:
    """The product as a person writes it, with reciprocals as divisors and comparisons last."""
    above = sorted((pair for pair in powers if not _is_reciprocal(pair[0])), key=lambda pair: pair[0].op in CONDITIONS)
    result = nodes.product(nodes.power(base, exponent) for base, exponent in above)
    for base, exponent in powers:
        if _is_reciprocal(base):
            result = apply("/", result, nodes.power(base.args[1], exponent))
    return result


def _is_reciprocal(node: Node) -> bool:
    return node.op == "/" and node.args[0] is ONE


def _float(coefficient: Coefficient) -> float:
    try:
        return float(coefficient)
    except OverflowError:
        raise FeatureError("Multiplied out, a coefficient passes the limit of 1.8e308. Lower the power.") from None


def multiplied_out(terms: Sequence[Node]) -> list[Node]:
    ring = Ring()
    return [ring.expression(polynomial) for polynomial in ring.expand(terms)]


def polynomial_degrees(terms: Sequence[Node]) -> dict[str, int]:
    """For each input, in how many different degrees the terms grow with it: 9 for poly(x, 9), and 1 for x**9 alone."""

    def visit(node: Node, parts: list[dict[str, int]]) -> dict[str, int]:
        if node.op == "input" or node.op in _BOUNDED:
            return {node.value: 1} if node.op == "input" else {}
        if node.op in ("days", "years") and node.args[0].op == "-":
            return {text(apply("days", node.args[0])): 1}  # the time between two dates has a range of its own
        times = int(node.args[0].value) if node.op in ORTHOGONAL else abs(nodes.whole_exponent(node) or 1)
        combine = sum if node.op in ("*", "/") else max
        return {name: times * combine([part.get(name, 0) for part in parts]) for each in parts for name in each}

    return Counter(name for name, _ in {pair for degrees in nodes.fold(terms, visit) for pair in degrees.items()})
