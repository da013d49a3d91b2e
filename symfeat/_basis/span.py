"""Which changes of basis leave the span of the terms as it is.

Each term is read as a polynomial in atoms, such as x, log(x) or 1/x. A term that adds exactly one new monomial to
those before it can be swapped for any polynomial with that leading monomial and known lower ones. So x**3 may become
(x - a)*(x - b)*(x - c) where 1, x and x**2 are there too, and a lone x**3 stays as it is.
"""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from symfeat._basis.pattern import Pattern, Pivot, without_numbers
from symfeat._caching import cached_property
from symfeat._data.table import Floats
from symfeat._errors import FeatureError, unless_refused
from symfeat._language import nodes
from symfeat._language.categories import Level, cut, indicator
from symfeat._language.functions import CONDITIONS
from symfeat._language.nodes import ONE, Node
from symfeat._language.polynomials import ORTHOGONAL, Monomial, Polynomial, Ring

_pattern = functools.lru_cache(maxsize=32)(Pattern)


@dataclass(frozen=True, eq=False)
class Span:
    """The terms as polynomials, in an order that makes their matrix of coefficients triangular."""

    atoms: tuple[Node, ...]
    polynomials: tuple[Polynomial, ...]  # one for each term
    pivots: tuple[Pivot, ...]  # lower degrees first, so that each uses only its own monomial and earlier ones
    _patterns: dict[bool, Pattern] = field(default_factory=dict)

    def pattern(self, one_point: bool) -> Pattern:
        if one_point not in self._patterns:
            self._patterns[one_point] = _pattern(self.general[0], self.pivots, one_point)
        return self._patterns[one_point]

    @cached_property
    def general(self) -> tuple[tuple[Node, ...], Floats]:
        return without_numbers(self.atoms)

    @cached_property
    def ranking(self) -> list[int]:
        """The term that each column stands for."""
        return [pivot.term for pivot in self.pivots]

    @cached_property
    def terms(self) -> list[Polynomial]:
        """The terms' polynomials, in the order of the pivots."""
        return [self.polynomials[term] for term in self.ranking]

    @cached_property
    def places(self) -> dict[Monomial, int]:
        return {pivot.monomial: i for i, pivot in enumerate(self.pivots)}

    @cached_property
    def is_monomial(self) -> bool:
        """Whether each term is its pivot's monomial and no more."""
        return all(term == {pivot.monomial: 1} for term, pivot in zip(self.terms, self.pivots, strict=True))

    @property
    def constant(self) -> int | None:
        """The column that is 1, if the terms span it."""
        return self.places.get(())

    @cached_property
    def degree(self) -> int:
        return max(sum(n for _, n in pivot.monomial) for pivot in self.pivots)

    @cached_property
    def coefficient_bits(self) -> int:
        return max(int(c).bit_length() for polynomial in self.polynomials for c in polynomial.values())

    @cached_property
    def shift_counts(self) -> list[int]:
        counts = [0] * len(self.atoms)
        for pivot in self.pivots:
            for (atom, _), shifts in zip(pivot.monomial, pivot.shifts, strict=True):
                counts[atom] = max(counts[atom], shifts)
        return counts


def analyse(terms: Sequence[Node], levels: Mapping[Node, Sequence[Level]]) -> Span:
    atoms, polynomials = _in_common_powers(*_expanded(terms, levels))
    is_indicator = [atom.op in (*CONDITIONS, "isna") for atom in atoms]

    def degree(term: int) -> int:
        return max((sum(n for atom, n in m if not is_indicator[atom]) for m in polynomials[term]), default=0)

    pivots: list[Pivot] = []
    known: dict[Monomial, bool] = {}  # whether all of a monomial's lower ones are known too

    def add(term: int, monomial: Monomial) -> None:
        free = [0 if is_indicator[atom] else n for atom, n in monomial]
        closed = all(known.get(_lowered(monomial, {i: 1})) for i, n in enumerate(free) if n)
        pivots.append(Pivot(term, monomial, tuple(free) if closed else _largest_box(monomial, free, known)))
        known[monomial] = closed

    order = sorted(range(len(terms)), key=lambda term: (degree(term), terms[term].constant is None))
    for pending in [list(group) for _, group in itertools.groupby(order, degree)]:
        while pending:
            stuck = []
            for term in pending:
                new = [monomial for monomial in polynomials[term] if monomial not in known]
                if len(new) == 1:
                    add(term, new[0])
                else:
                    stuck.append(term)
            if len(stuck) == len(pending):
                break
            pending = stuck
        for term in pending:
            atoms.append(terms[term])
            is_indicator.append(False)
            polynomials[term] = {((len(atoms) - 1, 1),): 1}
            add(term, ((len(atoms) - 1, 1),))
    return _without_idle_atoms(atoms, polynomials, pivots)


def _lowered(monomial: Monomial, steps: Mapping[int, int]) -> Monomial:
    return tuple((atom, n - steps.get(i, 0)) for i, (atom, n) in enumerate(monomial) if n > steps.get(i, 0))


def _largest_box(monomial: Monomial, free: Sequence[int], known: Mapping[Monomial, bool]) -> tuple[int, ...]:
    """How far each power can be lowered, all at once, without leaving the known monomials."""
    shifts = [0] * len(monomial)
    for i, most in enumerate(free):
        while shifts[i] < most:
            ranges = [[n + 1] if j == i else range(n + 1) for j, n in enumerate(shifts)]
            if not all(_lowered(monomial, dict(enumerate(steps))) in known for steps in itertools.product(*ranges)):
                break
            shifts[i] += 1
    return tuple(shifts)


def _expanded(terms: Sequence[Node], levels: Mapping[Node, Sequence[Level]]) -> tuple[list[Node], list[Polynomial]]:
    """The atoms, and each term as a polynomial in them. Past the limit on expansion, each term is its own atom."""
    graph = list(nodes.postorder(terms))
    shapes = _atoms_and_degrees(graph)
    whole = {node for node in graph if node.op in ("+", "-") and shapes[node][0] is None}
    # poly(a*b, 3) and poly(x**2 + x, 3) are polynomials in the whole of their base.
    bases = [node.args[0] for node in graph if (nodes.whole_exponent(node) or 0) > 1]
    whole.update(base for base in bases if shapes[base][0] is None or shapes[base][1] > 1)
    try:
        ring = Ring(whole.__contains__, _complements(graph, levels))
        return ring.atoms, ring.expand(terms)
    except FeatureError:
        ring = Ring()
        return ring.atoms, [{(): 1} if term is ONE else ring.atom(term) for term in terms]


def _complements(graph: Sequence[Node], levels: Mapping[Node, Sequence[Level]]) -> dict[Node, Node]:
    """One indicator of each category, as 1 less the others. That shows the lower terms of a baseline's group."""
    others = {
        indicator(key, first): [indicator(key, level) for level in rest] for key, (first, *rest) in levels.items()
    }
    edges: dict[Node, list[Node]] = {}
    for node in graph:
        if node.op == "not in":
            others[node] = [nodes.apply("==", node.args[0], level) for level in node.args[1:]]
        elif node.op == "<=":
            edges.setdefault(node.args[0], []).append(node.args[1])
    for x, ends in edges.items():
        ends.sort(key=lambda end: (end.constant or 0, str(end.value)))  # dates sort as text
        if (bins := unless_refused(functools.partial(cut, x, ends))) and bins.terms[-1] in graph:
            others[bins.baseline] = bins.terms[1:]
    return {node: nodes.total([ONE, *map(nodes.negate, rest)]) for node, rest in others.items()}


def _atoms_and_degrees(graph: Sequence[Node]) -> dict[Node, tuple[Node | None, int]]:
    """For each node, the one atom that it is a polynomial in (None if several), and its degree."""
    shapes: dict[Node, tuple[Node | None, int]] = {}
    for node in graph:
        parts = [shapes[arg] for arg in node.args if arg.constant is None]
        exponent = int(node.args[0].value) if node.op in ORTHOGONAL else nodes.whole_exponent(node) or 0
        if node.constant is not None:
            shapes[node] = node, 0
        elif node.op in ("+", "-", "*", "neg") or (node.op == "/" and node.args[1].constant):
            atom = parts[0][0] if parts[0][0] is parts[-1][0] else None
            shapes[node] = atom, (sum if node.op == "*" else max)([degree for _, degree in parts])
        elif exponent > 0:
            shapes[node] = parts[0][0], parts[0][1] * exponent
        else:
            shapes[node] = node, 1
    return shapes


def _in_common_powers(atoms: list[Node], polynomials: list[Polynomial]) -> tuple[list[Node], list[Polynomial]]:
    """Each atom raised to the greatest common divisor of its powers, as 1, x**2, x**4 is a full set in x**2."""
    common = [0] * len(atoms)
    for atom, exponent in (pair for polynomial in polynomials for monomial in polynomial for pair in monomial):
        common[atom] = math.gcd(common[atom], exponent)
    reduced = [{tuple((a, n // common[a]) for a, n in m): c for m, c in p.items()} for p in polynomials]
    return [nodes.power(atom, n or 1) for atom, n in zip(atoms, common, strict=True)], reduced


def _without_idle_atoms(atoms: list[Node], polynomials: list[Polynomial], pivots: list[Pivot]) -> Span:
    used = sorted({atom for pivot in pivots for atom, _ in pivot.monomial})
    place = {atom: i for i, atom in enumerate(used)}

    def renumbered(monomial: Monomial) -> Monomial:
        return tuple((place[atom], n) for atom, n in monomial)

    return Span(
        tuple(atoms[atom] for atom in used),
        tuple({renumbered(m): c for m, c in polynomial.items()} for polynomial in polynomials),
        tuple(Pivot(pivot.term, renumbered(pivot.monomial), pivot.shifts) for pivot in pivots),
    )
