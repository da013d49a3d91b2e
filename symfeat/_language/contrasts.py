"""The columns of a formula's interactions, with a category's baseline left out wherever the earlier ones span it.

With all its indicators a category is 1 plus its contrasts. So an interaction of categories is a sum of parts, one for
each subset of them, and it needs only those parts that are new. This is R's rule of marginality in patsy's form, which
gives full rank also where margins are missing. It is applied to each numeric column, so x:g knows of poly(x, 2)'s x.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

from symfeat._language import nodes
from symfeat._language.blocks import Generated
from symfeat._language.generators import distribute
from symfeat._language.limits import Work, check_term_count
from symfeat._language.nodes import ONE, Node, TermKey
from symfeat._language.smooths import Smooth


@dataclass(frozen=True, eq=False)
class Factor:
    """A variable's columns. With a `baseline` it is a category, and they are its indicators."""

    terms: tuple[Node, ...]
    baseline: Node | None
    generated: tuple[Generated, ...]
    smooths: tuple[Smooth, ...] = ()  # which it has in place of terms

    def coded(self, in_full: bool) -> list[Node]:
        return [term for term in self.terms if in_full or term is not self.baseline]


_Subset = frozenset[int]  # It holds the numbers of some categories.


@dataclass
class Coding:
    """A record of what the interactions so far span, which gives the columns of the next."""

    _spanned: dict[TermKey, set[_Subset]] = field(default_factory=dict)
    _numbers: dict[tuple[Node, ...], int] = field(default_factory=dict)
    _work: Work = field(default_factory=Work)

    def columns(self, factors: Sequence[Factor]) -> list[Node]:
        categories = {
            self._numbers.setdefault(each.terms, len(self._numbers)): each for each in factors if each.baseline
        }
        check_term_count(2 ** len(categories))
        terms: list[Node] = []
        for numeric in self._products([each.terms for each in factors if not each.baseline]):
            spanned = self._spanned.setdefault(nodes.term_key(numeric), set())
            for subset, full in _merged(self._new_subsets(frozenset(categories), spanned), list(categories)):
                coded = [each.coded(number in full) for number, each in categories.items() if number in subset]
                terms += self._products([[numeric], *coded])
        return terms

    def _products(self, factors: Sequence[Sequence[Node]]) -> list[Node]:
        def times(left: list[Node], right: Sequence[Node]) -> list[Node]:
            products = list(right) if left == [ONE] else distribute("*", left, right)
            self._work.add(len(products) * (1 + len(factors) // 16))
            return products

        return functools.reduce(times, factors, [ONE])

    def _new_subsets(self, whole: _Subset, spanned: set[_Subset]) -> list[_Subset]:
        """The subsets that are not yet spanned. All below a spanned one is spanned too, so the search stops there."""
        found, pending = [], [whole]
        while pending:
            if (subset := pending.pop()) not in spanned:
                self._work.add(len(subset))
                spanned.add(subset)
                found.append(subset)
                pending += [subset - {number} for number in subset]
        return sorted(found, key=lambda subset: (len(subset), sorted(subset)))


def _merged(subsets: list[_Subset], categories: list[int]) -> list[tuple[_Subset, _Subset]]:
    """Each part, with those of its categories that keep all their indicators: 1 and g's contrasts are g in full."""
    parts = dict.fromkeys((subset, _Subset()) for subset in subsets)
    for number in categories:
        for subset, full in [part for part in parts if number in part[0]]:
            if (margin := (subset - {number}, full)) in parts:
                del parts[margin], parts[subset, full]
                parts[subset, full | {number}] = None
    return list(parts)
