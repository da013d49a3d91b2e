"""A well-conditioned basis with the span of the user's terms, and exact conversion between the two."""

import dataclasses
import functools
import heapq
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeVar

import numpy as np

from symfeat._data.table import Floats
from symfeat._design.points import Shift, Spread
from symfeat._design.span import Span
from symfeat._language import nodes
from symfeat._language.nodes import ONE, Node
from symfeat._language.polynomials import Monomial, Polynomial, add_into, power_product
from symfeat._solvers.problem import Exact, Expansion, to_float

T = TypeVar("T")
Factor = tuple[int, Shift]  # an atom, and how it is shifted

_DENSE_VALUES = 1 << 22  # of the conversion, held at once
_EPSILON = 2.0**-52


@dataclass(frozen=True)
class Basis:
    """Each column is a product of factors (atom - point)*2**exponent, so it is computed with no cancellation."""

    span: Span
    spreads: tuple[Spread, ...]

    def __len__(self) -> int:
        return len(self.span.pivots)

    @functools.cached_property
    def centred(self) -> "Basis":
        """The same span in plain powers of (atom - centre), which read better. An atom near 0 is left as it is."""
        spreads = []
        for spread in self.spreads:
            helps = len(spread.shifts) > 1 or abs(spread.centre) > 3 * (spread.high - spread.low)
            shifts = (Shift(spread.centre if helps else 0.0, 0),) * len(spread.shifts)
            spreads.append(dataclasses.replace(spread, shifts=shifts))
        same = all(
            a.point == b.point
            for old, new in zip(self.spreads, spreads, strict=True)
            for a, b in zip(old.shifts, new.shifts, strict=True)
        )
        return self if same else Basis(self.span, tuple(spreads))

    @functools.cached_property
    def factors(self) -> tuple[tuple[Factor, ...], ...]:
        return tuple(
            tuple(
                (atom, shift)
                for (atom, exponent), count in zip(pivot.monomial, pivot.shifts, strict=True)
                for shift in (self.spreads[atom].unshifted,) * (exponent - count) + self.spreads[atom].shifts[:count]
            )
            for pivot in self.span.pivots
        )

    @functools.cached_property
    def columns(self) -> tuple[Node, ...]:
        return self.columns_times(ONE)

    def columns_times(self, first: Node) -> tuple[Node, ...]:
        """With one more factor, which costs nothing at the front of products that share their beginnings."""

        def extended(product: Node, factor: Factor) -> Node:
            return nodes.product([product, scaled(factor)])

        @functools.cache
        def scaled(factor: Factor) -> Node:
            atom, (point, exponent) = factor
            return nodes.product([nodes.shifted(self.span.atoms[atom], point), nodes.number(2.0**exponent)])

        return tuple(self.built(first, extended))

    def built(self, first: T, extended: Callable[[T, Factor], T]) -> list[T]:
        """Each column in any arithmetic, a factor at a time. Columns that begin alike share that work."""
        products: dict[tuple[Factor, ...], T] = {(): first}
        for factors in self.factors:
            done = next(n for n in range(len(factors), -1, -1) if factors[:n] in products)
            for n in range(done, len(factors)):
                products[factors[: n + 1]] = extended(products[factors[:n]], factors[n])
        return [products[factors] for factors in self.factors]

    @functools.cached_property
    def unscaled(self) -> tuple[tuple[Node, ...], tuple[Fraction, ...]]:
        """The columns without their powers of two, and those powers."""
        terms = []
        for factors in self.factors:
            runs = itertools.groupby(nodes.shifted(self.span.atoms[atom], shift.point) for atom, shift in factors)
            terms.append(power_product([(base, len(list(run))) for base, run in runs]))
        return tuple(terms), tuple(Fraction(2) ** sum(s.exponent for _, s in factors) for factors in self.factors)

    def peaks(self) -> Floats:
        """A bound on each unscaled column over the training ranges."""
        return np.array(
            [
                math.prod(max(self.spreads[a].high - s.point, s.point - self.spreads[a].low) for a, s in factors)
                for factors in self.factors
            ]
        )

    @functools.cached_property
    def noise(self) -> Floats:
        """How uncertain each column is, relative to its size, from the rounding of the values that it is made of."""

        def share(atom: int, shift: Shift) -> float:
            spread = self.spreads[atom]
            size = max(spread.high - shift.point, shift.point - spread.low)
            return 1 + spread.rounding / size if size else 1

        return np.array([min(_EPSILON * (1 + sum(share(*factor) for factor in f)), 1.0) for f in self.factors])

    @functools.cached_property
    def _polynomials(self) -> list[Polynomial]:
        def extended(shorter: Polynomial, factor: Factor) -> Polynomial:
            atom, (point, exponent) = factor
            scale = Fraction(2) ** exponent
            # Factors come in order of atom, so this one's place is at the end of each monomial.
            grown: Polynomial = {_raised(monomial, atom): share * scale for monomial, share in shorter.items()}
            add_into(grown, shorter if point else {}, -scale * Fraction(point))
            return grown

        one: Polynomial = {(): 1}
        return self.built(one, extended)

    @functools.cached_property
    def _terms(self) -> list[Polynomial]:
        return [self.span.polynomials[pivot.term] for pivot in self.span.pivots]

    @functools.cached_property
    def _places(self) -> dict[Monomial, int]:
        return {pivot.monomial: i for i, pivot in enumerate(self.span.pivots)}

    @functools.cached_property
    def _terms_are_monomials(self) -> bool:
        return all(term == {pivot.monomial: 1} for term, pivot in zip(self._terms, self.span.pivots, strict=True))

    def _in(self, family: Sequence[Polynomial], polynomial: Polynomial) -> dict[int, Exact]:
        """Coordinates in a triangular family, found by taking off the leading monomial again and again."""
        if family is self._terms and self._terms_are_monomials:
            return {self._places[monomial]: share for monomial, share in polynomial.items()}
        rest, coordinates = dict(polynomial), {}
        waiting = [-self._places[monomial] for monomial in rest]
        heapq.heapify(waiting)
        while rest:
            place = -heapq.heappop(waiting)
            leading, member = self.span.pivots[place].monomial, family[place]
            if leading in rest:
                coordinates[place] = share = Fraction(rest[leading]) / member[leading]
                for monomial in member.keys() - rest.keys():
                    heapq.heappush(waiting, -self._places[monomial])
                add_into(rest, member, -share)
        return dict(coordinates)

    def to_terms(self, coefficients: Sequence[Exact]) -> list[Exact]:
        weights: list[Exact] = [0] * len(self)
        for place, weight in self._in(self._terms, _combined(self._polynomials, coefficients)).items():
            weights[self.span.pivots[place].term] = weight
        return weights

    def from_terms(self, weights: Sequence[Exact]) -> list[Exact]:
        coordinates = self._in(self._polynomials, _combined(self.span.polynomials, weights))
        return [coordinates.get(place, 0) for place in range(len(self))]

    @functools.cached_property
    def expansion(self) -> Expansion:
        """Each term in the columns."""
        return [self._in(self._polynomials, polynomial) for polynomial in self.span.polynomials]

    def expansion_of(self, other: "Basis") -> Expansion:
        """Each column of another basis of this span, in the columns of this one."""
        return [self._in(self._polynomials, polynomial) for polynomial in other._polynomials]

    def rows_to_terms(self, matrix: Floats, *, absolute: bool = False) -> Floats:
        """`to_terms` on each column of a matrix, in doubles. With `absolute`, a bound that allows no cancelling."""
        result, live = np.zeros_like(matrix), np.flatnonzero(matrix.any(axis=1))
        with np.errstate(all="ignore"):
            for columns in np.array_split(live, 1 + len(live) * len(self) // _DENSE_VALUES):
                shares = np.zeros((len(self), len(columns)))
                for i, column in enumerate(columns):
                    terms, values = self._columns_in_terms[column]
                    shares[terms, i] = values
                result += (np.abs(shares) if absolute else shares) @ matrix[columns]
        return result

    @functools.cached_property
    def _columns_in_terms(self) -> list[tuple[list[int], Floats]]:
        found = [self._in(self._terms, polynomial) for polynomial in self._polynomials]
        return [([self.span.pivots[i].term for i in f], np.array([to_float(c) for c in f.values()])) for f in found]


def _raised(monomial: Monomial, atom: int) -> Monomial:
    if monomial and monomial[-1][0] == atom:
        return (*monomial[:-1], (atom, monomial[-1][1] + 1))
    return (*monomial, (atom, 1))


def _combined(polynomials: Sequence[Polynomial], weights: Sequence[Exact]) -> Polynomial:
    result: Polynomial = {}
    for polynomial, weight in zip(polynomials, weights, strict=True):
        if weight:
            add_into(result, polynomial, weight)
    return result
