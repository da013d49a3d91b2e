"""Generators that need no data: each turns some expressions and a number into a list of terms."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from gmpy2 import mpq

from symfeat._errors import FeatureError
from symfeat._language import nodes
from symfeat._language.limits import check_term_count
from symfeat._language.nodes import ONE, Node, apply, number
from symfeat._language.polynomials import Ring, descending

# Above this degree the written-out polynomial is long, and loses digits that the recurrence keeps.
_HIGHEST_WRITTEN_OUT = 6


def _exponents(variables: Sequence[Node], degree: int) -> Iterator[Counter[Node]]:
    """The powers in each monomial up to the degree, in scikit-learn's order."""
    check_term_count(math.comb(len(variables) + degree, degree))
    for order in range(degree + 1):
        yield from map(Counter, itertools.combinations_with_replacement(variables, order))


def poly(variables: Sequence[Node], degree: int, factor: Callable[[Node, int], Node] = nodes.power) -> list[Node]:
    """The products of `factor(variable, power)` whose powers add up to the degree at most."""
    factor = functools.cache(factor)
    return [nodes.product(itertools.starmap(factor, powers.items())) for powers in _exponents(variables, degree)]


def interactions(variables: Sequence[Node], degree: int) -> list[Node]:
    check_term_count(sum(math.comb(len(variables), order) for order in range(degree + 1)))
    return [nodes.product(chosen) for order in range(degree + 1) for chosen in itertools.combinations(variables, order)]


def polykernel(variables: Sequence[Node], degree: int, gamma: float = 1.0) -> list[Node]:
    """The map whose inner product is (1 + gamma*z·z')**degree."""
    squares: dict[nodes.TermKey, tuple[Node, mpq]] = {}
    for powers in _exponents(variables, degree):
        term = nodes.product(itertools.starmap(nodes.power, powers.items()))
        multinomial = math.perm(degree, powers.total()) // math.prod(map(math.factorial, powers.values()))
        # With variables x and x**2, two products are the same term, and their squared coefficients add up.
        first, square = squares.get(key := nodes.term_key(term), (term, mpq(0)))
        squares[key] = first, square + multinomial * mpq(repr(float(gamma))) ** powers.total()
    if max(square for _, square in squares.values()) > 1e308:
        raise FeatureError("A coefficient of the kernel passes the limit of 1.8e308. Lower the degree.")
    return [_times(_root(float(square)), term) for term, square in squares.values()]


def _root(square: float) -> Node:
    root = math.sqrt(square)
    return number(root) if float(f"{root:.6g}") ** 2 == square else apply("sqrt", number(square))


def powers(variables: Sequence[Node], degree: int) -> list[Node]:
    check_term_count(1 + len(variables) * degree)
    return [ONE, *(nodes.power(variable, n) for n in range(1, degree + 1) for variable in variables)]


def orthogonal(function: str, variables: Sequence[Node], degree: int) -> list[Node]:
    """The terms of `poly`, with the function "legendrep" or "chebyshevt" in place of the power."""

    def factor(variable: Node, n: int) -> Node:
        call = apply(function, number(n), variable)
        if not 2 <= n <= _HIGHEST_WRITTEN_OUT:
            return variable if n == 1 else call
        ring = Ring(keep_whole=lambda node: node is variable)
        return ring.expression(ring.expand([call])[0])

    return poly(variables, degree, factor)


def fourier(variables: Sequence[Node], harmonics: int, period: Node | None, pi: Node) -> list[Node]:
    check_term_count(2 * harmonics * len(variables))
    if period is not None and not 0 < (period.constant or 0) < math.inf:
        raise FeatureError("The period must be a positive number.")
    terms = []
    for variable in variables:
        for harmonic in range(1, harmonics + 1):
            if period is None or period.constant == math.tau:
                angle = nodes.product([number(harmonic), variable])
            else:
                angle = nodes.product([number(2 * harmonic), pi, variable])
                angle = angle if period is ONE else apply("/", angle, period)
            terms += [apply("sin", angle), apply("cos", angle)]
    return terms


def expand(expressions: Sequence[Node]) -> list[Node]:
    """The monomials of each expression. Their coefficients are left to the weights."""
    ring = Ring()
    return [ring.term(monomial) for polynomial in ring.expand(expressions) for monomial in descending(polynomial)]


def distribute(op: str, left: Sequence[Node], right: Sequence[Node]) -> list[Node]:
    """Every term on the left times, or over, every term on the right."""
    check_term_count(len(left) * len(right))
    return [_times(a, b) if op == "*" else apply(op, a, b) for a in left for b in right]


def _times(left: Node, right: Node) -> Node:
    merged = nodes.factor_powers(apply("*", left, right))
    return nodes.product(nodes.power(base, exponent) for base, exponent in merged.items())
