"""A well-conditioned basis with the span of the user's terms, and exact conversion between the two."""

import heapq
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from symfeat._basis.pattern import Pattern
from symfeat._basis.points import Shift, Spread
from symfeat._basis.span import Span
from symfeat._caching import cached_property
from symfeat._data.table import Floats
from symfeat._language import nodes
from symfeat._language.nodes import ONE, Node
from symfeat._language.polynomials import Monomial, Polynomial, add_into, power_product
from symfeat._rows.sample import Batch
from symfeat._solvers.problem import Exact, Expansion, exact, quotient, to_float

_DENSE_VALUES = 1 << 22  # of the conversion, held at once
_EPSILON = 2.0**-52


@dataclass(frozen=True)
class Basis:
    """Each column is a product of factors (atom - point)*2**exponent, so it is computed with no cancellation."""

    span: Span
    spreads: tuple[Spread, ...]

    def __len__(self) -> int:
        return len(self.span.pivots)

    @cached_property
    def pattern(self) -> Pattern:
        return self.span.pattern(all(spread.shifts[1:] == spread.shifts[:-1] for spread in self.spreads))

    @cached_property
    def factors(self) -> list[tuple[int, Shift]]:
        """The atom and the shift of each of the pattern's factors."""
        return [
            (atom, self.spreads[atom].shift_to(0.0) if place is None else self.spreads[atom].shifts[place])
            for atom, place in self.pattern.factors
        ]

    @cached_property
    def parameters(self) -> dict[str, Floats]:
        """The numbers that the pattern's parameters stand for."""
        points = np.array([shift.point for _, shift in self.factors])
        scales = np.array([2.0**shift.exponent for _, shift in self.factors])
        return {"point": points, "scale": scales, "number": self.span.general[1]}

    def on(self, batch: Batch) -> Floats:
        """The design matrix."""
        return batch.evaluate(self.pattern.graph(Pattern.columns), self.parameters)

    @cached_property
    def centred(self) -> "Basis":
        """The same span in plain powers of (atom - centre), which read better. An atom near 0 is left as it is."""
        spreads = []
        for spread in self.spreads:
            centre = spread.centre
            helps = len(spread.shifts) > 1 or abs(centre) > 3 * (spread.high - spread.low)
            shifts = (Shift(centre if helps else 0.0, 0),) * len(spread.shifts)
            spreads.append(spread._replace(shifts=shifts))
        same = all(
            a.point == b.point
            for old, new in zip(self.spreads, spreads, strict=True)
            for a, b in zip(old.shifts, new.shifts, strict=True)
        )
        return self if same else Basis(self.span, tuple(spreads))

    @cached_property
    def columns(self) -> tuple[Node, ...]:
        """The columns as terms, with their numbers written in."""
        scaled = [
            nodes.product([nodes.shifted(self.span.atoms[atom], point), nodes.number(2.0**exponent)])
            for atom, (point, exponent) in self.factors
        ]
        return tuple(self.pattern.built(ONE, lambda product, factor: nodes.product([product, scaled[factor]])))

    @cached_property
    def exponents(self) -> list[int]:
        """The exponent of the power of two that each column is scaled by."""
        return self.pattern.built(0, lambda total, factor: total + self.factors[factor][1].exponent)

    @cached_property
    def unscaled(self) -> tuple[tuple[Node, ...], tuple[Exact, ...]]:
        """The columns without their powers of two, and those powers."""
        shifted = [nodes.shifted(self.span.atoms[atom], shift.point) for atom, shift in self.factors]
        runs = (itertools.groupby(shifted[factor] for factor in factors) for factors in self.pattern.factors_of)
        terms = tuple(power_product([(base, len(list(run))) for base, run in each]) for each in runs)
        return terms, tuple(exact(2) ** exponent for exponent in self.exponents)

    @cached_property
    def _reaches(self) -> list[float]:
        """The largest size of each factor, unscaled."""
        return [max(self.spreads[a].high - s.point, s.point - self.spreads[a].low) for a, s in self.factors]

    def peaks(self) -> Floats:
        """A bound on each unscaled column over the training ranges."""
        return np.array(self.pattern.built(1.0, lambda product, factor: product * self._reaches[factor]))

    @cached_property
    def noise(self) -> Floats:
        """How uncertain each column is, relative to its size, from the rounding of the values that it is made of."""
        shares = [
            1 + self.spreads[atom].rounding / reach if reach else 1
            for (atom, _), reach in zip(self.factors, self._reaches, strict=True)
        ]
        totals = self.pattern.built(1.0, lambda total, factor: total + shares[factor])
        return np.asarray(np.minimum(_EPSILON * np.array(totals), 1.0))

    @cached_property
    def _polynomials(self) -> list[Polynomial]:
        """Each column multiplied out, exactly."""
        slopes = [exact(2.0**exponent) for _, (_, exponent) in self.factors]
        constants = [exact(-point) * slope for slope, (_, (point, _)) in zip(slopes, self.factors, strict=True)]

        def extended(shorter: Polynomial, factor: int) -> Polynomial:
            atom, slope = self.factors[factor][0], slopes[factor]
            grown: Polynomial = {_raised(monomial, atom): share * slope for monomial, share in shorter.items()}
            if constants[factor]:
                add_into(grown, shorter, constants[factor])
            return grown

        one: Polynomial = {(): 1}
        return self.pattern.built(one, extended)

    def _in(self, family: Sequence[Polynomial], polynomial: Polynomial) -> dict[int, Exact]:
        """Coordinates in a triangular family, found by taking off the leading monomial again and again."""
        if family is self.span.terms and self.span.is_monomial:
            return {self.span.places[monomial]: share for monomial, share in polynomial.items()}
        rest = dict(polynomial)
        coordinates: dict[int, Exact] = {}
        waiting = [-self.span.places[monomial] for monomial in rest]
        heapq.heapify(waiting)
        while rest:
            place = -heapq.heappop(waiting)
            leading, member = self.span.pivots[place].monomial, family[place]
            if leading in rest:
                coordinates[place] = share = quotient(rest[leading], member[leading])
                for monomial in member.keys() - rest.keys():
                    heapq.heappush(waiting, -self.span.places[monomial])
                add_into(rest, member, -share)
        return coordinates

    def terms_of(self, columns: Iterable[int]) -> list[bool]:
        """For each term, whether the column that stands for it is among these."""
        chosen = [False] * len(self)
        for column in columns:
            chosen[self.span.ranking[column]] = True
        return chosen

    def to_terms(self, coefficients: Sequence[Exact]) -> list[Exact]:
        weights: list[Exact] = [0] * len(self)
        for place, weight in self._in(self.span.terms, _combined(self._polynomials, coefficients)).items():
            weights[self.span.ranking[place]] = weight
        return weights

    def from_terms(self, weights: Sequence[Exact]) -> list[Exact]:
        coordinates = self._in(self._polynomials, _combined(self.span.polynomials, weights))
        return [coordinates.get(place, 0) for place in range(len(self))]

    @cached_property
    def expansion(self) -> Expansion:
        """Each term as a combination of the columns."""
        return [self._in(self._polynomials, polynomial) for polynomial in self.span.polynomials]

    def expansion_of(self, other: "Basis") -> Expansion:
        """Each column of another basis of this span, in the columns of this one."""
        return [self._in(self._polynomials, polynomial) for polynomial in other._polynomials]

    def term_sizes(self) -> list[float]:
        """The most that each weight can be, if no coefficient passes 1."""
        sizes = [0.0] * len(self)
        for shares in self._columns_in_terms:
            for place, share in shares.items():
                sizes[self.span.ranking[place]] += abs(to_float(share))
        return sizes

    def rows_to_terms(self, matrix: Floats) -> Floats:
        """`to_terms` on each column of a matrix, in doubles."""
        live = np.logical_or.reduce(matrix, axis=1).nonzero()[0].tolist()
        result, width = np.zeros(matrix.shape), _DENSE_VALUES // len(self) + 1
        for start in range(0, len(live), width):
            columns = live[start : start + width]
            dense = np.zeros((len(self), len(columns)))
            for i, column in enumerate(columns):
                for place, share in self._columns_in_terms[column].items():
                    dense[self.span.ranking[place], i] = to_float(share)
            with np.errstate(all="ignore"):
                result += dense @ matrix.take(columns, axis=0)
        return result

    @cached_property
    def shares_of_weights(self) -> list[dict[int, Exact]]:
        """For each term, the share that each coefficient has in its weight."""
        shares: list[dict[int, Exact]] = [{} for _ in range(len(self))]
        for column, found in enumerate(self._columns_in_terms):
            for place, share in found.items():
                shares[self.span.ranking[place]][column] = share
        return shares

    @cached_property
    def _columns_in_terms(self) -> list[dict[int, Exact]]:
        return [self._in(self.span.terms, polynomial) for polynomial in self._polynomials]


def _raised(monomial: Monomial, atom: int) -> Monomial:
    """The monomial times an atom. Factors come in order of atom, so its place is at the end."""
    if monomial and monomial[-1][0] == atom:
        return (*monomial[:-1], (atom, monomial[-1][1] + 1))
    return (*monomial, (atom, 1))


def _combined(polynomials: Sequence[Polynomial], weights: Sequence[Exact]) -> Polynomial:
    result: Polynomial = {}
    for polynomial, weight in zip(polynomials, weights, strict=True):
        if weight:
            add_into(result, polynomial, weight)
    return result
