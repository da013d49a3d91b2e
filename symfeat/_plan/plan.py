"""The `Plan`, which later fits of the same terms reuse."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from symfeat._basis.span import Span, analyse
from symfeat._caching import cached_property
from symfeat._engine.choice import map_size
from symfeat._engine.missing import requirements
from symfeat._engine.program import WAVES
from symfeat._engine.signature import Signature
from symfeat._errors import FeatureError
from symfeat._language.blocks import Generated, TermBlock, regrouped
from symfeat._language.categories import Level
from symfeat._language.functions import CONDITIONS, GAPS, MEMBERSHIPS
from symfeat._language.learned import Questions
from symfeat._language.nodes import Node, apply, column, input_names, is_text, postorder, total
from symfeat._language.polynomials import polynomial_degrees
from symfeat._language.printing import text
from symfeat._language.resolve import Reading
from symfeat._plan.equation import Equation
from symfeat._rows.checks import warn_of_misspelt_levels
from symfeat._rows.dataset import Dataset
from symfeat._rows.domain import Domain
from symfeat._rows.inputs import Inputs
from symfeat._rows.levels import Levels, check_levels
from symfeat._rows.lookup import Category, Indexed, other_places, wide_categories
from symfeat._rows.sample import Sample
from symfeat._rows.statistics import Statistics


class Wide(NamedTuple):
    """A plan's terms, divided into the indicators of wide categories and the others."""

    indexed: Indexed
    others: NDArray[np.intp]  # the places of the other terms
    rest: "Plan"  # a plan of those terms alone


@dataclass(frozen=True, eq=False)
class Plan:
    """The terms in their blocks, and all that follows from them with no data.

    Its span keeps the programs of a fit. Their numbers are named parameters, so the programs serve any rows.
    """

    blocks: tuple[TermBlock, ...]
    inputs: Inputs
    columns: tuple[str, ...]  # the columns that the user's text names
    takes_all: bool = False  # whether `_` or a generator took every numeric column
    needs: str = ""  # why the terms are stand-ins until there is data, or "" if they are settled
    reread: Callable[[Questions], Reading] | None = None  # reads the text again, with the rows at hand
    notes: tuple[str, ...] = ()  # sentences for the summary
    equation: Equation | None = None  # present if the one term is an equation's right side
    offsets: tuple[Node, ...] = ()  # parts of the score whose weight is 1

    @staticmethod
    @functools.lru_cache(maxsize=32)
    def of(terms: tuple[Node, ...], inputs: Inputs) -> "Plan":
        """The plan of settled terms that nobody wrote, each in a block of its own."""
        return Plan.of_blocks(tuple(TermBlock.of("", [term]) for term in terms), inputs)

    @staticmethod
    @functools.lru_cache(maxsize=32)
    def of_blocks(blocks: tuple[TermBlock, ...], inputs: Inputs) -> "Plan":
        return Plan(blocks, inputs, input_names(term for block in blocks for term in block.terms))

    @classmethod
    def read(cls, first: Reading, inputs: Inputs, reread: Callable[[Questions], Reading]) -> "Plan":
        """The plan of terms that have been read once, before they learn from any rows."""
        return cls(first.blocks, inputs, first.inputs, first.takes_all, first.needs, reread, offsets=first.offsets)

    @cached_property
    def terms(self) -> tuple[Node, ...]:
        return tuple(term for block in self.blocks for term in block.terms)

    @cached_property
    def owners(self) -> tuple[TermBlock, ...]:
        """The block of each term."""
        return tuple(block for block in self.blocks for _ in block.terms)

    @cached_property
    def has_smooths(self) -> bool:
        return any(block.smooth for block in self.blocks)

    @cached_property
    def unseen_levels(self) -> dict[str, Level]:
        """For each column that only its random intercept reads, a level that no data has, whose intercept is 0."""
        tests = [block.terms[0] for block in self.blocks if block.smooth and block.smooth.is_random]
        others = [
            term for block in self.blocks if not (block.smooth and block.smooth.is_random) for term in block.terms
        ]
        read = input_names([*others, *self.offsets]) if tests else ()
        return {
            group.value: "\0unseen" if level.op == "label" else math.inf
            for group, level in (test.args for test in tests)
            if group.op == "input" and group.value not in read
        }

    def generated(self, *generators: str) -> list[Generated]:
        """What the calls of these generators made, in all the blocks."""
        return list({each: None for block in self.blocks for each in block.generated if each.generator in generators})

    def with_offsets(self, offsets: tuple[Node, ...]) -> "Plan":
        return self if offsets == self.offsets else _with_offsets(self, offsets)

    @property
    def parts(self) -> tuple[Node, ...]:
        """All that a score is made of."""
        return self.terms + self.offsets

    @cached_property
    def categories(self) -> list[Category]:
        """The categories with many indicators among the terms, the widest first."""
        return wide_categories(self.terms, self.generated("onehot"))

    @cached_property
    def _outline_of_terms(self) -> tuple[Node, ...]:
        repeats = {self.terms[place] for category in self.categories for place in category.places[1:].tolist()}
        return tuple(term for term in self.terms if term not in repeats or term.op != "==")

    @property
    def outline(self) -> tuple[Node, ...]:
        """The parts with one `==` for each wide category. They read the same inputs, and are far quicker to walk."""
        return self._outline_of_terms + self.offsets

    def score(self, weighted_sum: Node) -> Node:
        return total([weighted_sum, *self.offsets])

    def settled(self) -> "Plan":
        if self.needs:
            raise FeatureError(f"The terms are not settled: {self.needs}")
        return self

    def learned(self, sample: Sample, is_partial: bool = False) -> "Plan":
        """The plan with what terms such as `scale` and `onehot` take from the training rows written in.

        If the rows are only a fold's, a level that they lack counts as their commonest.
        """
        if levels := self.levels:
            sample.reduce(lambda batch: check_levels(levels, batch.block, batch.numbers), lambda *_: None)
        if self.level_sets and not is_partial:
            warn_of_misspelt_levels(self.level_sets, sample)
        if not (self.needs and self.reread):
            return self
        questions = Questions(Statistics(sample, is_partial))
        last = self._last_learned.get(is_partial)
        if last is None or not questions.agree_with(last.answers):
            last = _Learned(questions.answers, self._settled_by(self.reread(questions)))
            self._last_learned[is_partial] = last
        return last.plan

    @cached_property
    def _last_learned(self) -> "dict[bool, _Learned]":
        """What the last whole sample and the last fold gave. The next ones often have the same levels and knots."""
        return {}

    def _settled_by(self, reading: Reading) -> "Plan":
        inputs = dataclasses.replace(self.inputs, levels={**self.inputs.levels, **reading.levels})
        if self.equation is None:
            return Plan.of_blocks(reading.blocks, inputs).with_offsets(reading.offsets)
        equation = Equation.of(reading, self.equation.hints)
        return dataclasses.replace(self, blocks=reading.blocks, inputs=inputs, needs="", equation=equation)

    def sample_of(self, dataset: Dataset, part: Callable[[Any], Any] | None = None) -> Sample:
        return dataset.sample(self.inputs, self.columns, self.required, part)

    def domain_on(self, sample: Sample, with_target: bool) -> Domain:
        categories = self.inputs.column_levels
        others = [name for name in self.used if name not in categories]
        domain = Domain.of(sample, others, sorted(self.signature.as_date), self.trends)
        return Domain(domain.ranges, domain.kinds, sample.target_range) if with_target else domain

    def keeping(self, places: Sequence[int]) -> "Plan":
        return Plan.of_blocks(self._blocks_at(places), self.inputs)

    def _blocks_at(self, places: Sequence[int]) -> tuple[TermBlock, ...]:
        return regrouped((self.owners[place], self.terms[place]) for place in places)

    def as_written(self, place: int) -> str:
        return self.owners[place].label

    @cached_property
    def used(self) -> tuple[str, ...]:
        """The inputs that the terms read."""
        return input_names(self.outline)

    @cached_property
    def required(self) -> tuple[Node, ...]:
        """What a row must have to be used."""
        return (*(column(name) for name in self.columns if name not in self.used), *requirements(self.outline))

    @cached_property
    def levels(self) -> Levels:
        return self.inputs.levels_within(self.columns)

    @cached_property
    def level_sets(self) -> list[Node]:
        """Each `in` or `not in` on a column of text."""
        tests = (node for node in postorder(self.outline) if node.op in MEMBERSHIPS)
        return [node for node in tests if (node.args[0].op, node.args[1].op) == ("input", "label")]

    @cached_property
    def signature(self) -> Signature:
        """How the terms read each input. It lacks most of the labels of a wide category."""
        return Signature.of(self.outline)

    @cached_property
    def has_gaps(self) -> bool:
        return any(node.op in GAPS for node in postorder(self.outline))

    @cached_property
    def extrapolated(self) -> tuple[str, ...]:
        """The inputs whose size matters to some term, rather than only a test of it."""
        graph = postorder(self._outline_of_terms, lambda node: () if _is_bounded(node) else node.args)
        return tuple(node.value for node in graph if node.op == "input")

    @cached_property
    def trends(self) -> dict[str, Node]:
        """The days of each date, or difference of dates, that some term follows outside any cycle."""
        graph = postorder(self.outline, lambda n: () if _is_bounded(n) or n.op in (*WAVES, "mod") else n.args)
        dates = (node.args[0] for node in graph if node.op in ("days", "years", "year"))
        return {date.value or text(apply("days", date)): apply("days", date) for date in dates}

    @cached_property
    def degrees(self) -> dict[str, int]:
        return polynomial_degrees(self._outline_of_terms)

    @cached_property
    def size(self) -> int:
        return map_size(self.terms)

    @cached_property
    def span(self) -> Span:
        return analyse(self.terms, self.inputs.levels)

    @cached_property
    def wide(self) -> Wide | None:
        """The categories to fit as an index. One in a product is not, as the basis needs its indicators."""
        if not (categories := self.categories):
            return None
        inner = set(postorder(self.terms[i] for i in other_places(len(self.terms), categories)))
        categories = [each for each in categories if inner.isdisjoint(self.terms[i] for i in each.places.tolist())]
        if not categories:
            return None
        if sum(map(len, categories)) == len(self.terms):  # the solver needs one term for its basis
            categories[-1] = Category.of(self.terms, categories[-1].places[1:].tolist())
        others = other_places(len(self.terms), categories)
        indexed = {category.node for category in categories}
        levels = {key: known for key, known in self.inputs.levels.items() if key not in indexed}
        rest = Plan.of_blocks(self._blocks_at(others.tolist()), dataclasses.replace(self.inputs, levels=levels))
        return Wide(Indexed(tuple(categories)), others, rest)

    @property
    def text_levels(self) -> dict[str, list[str]]:
        """The inputs that must be read as text, with the levels that they are known to have."""
        known: dict[str, list[str]] = {name: [] for name in self.signature.as_text}
        compared = (node for node in postorder(self.parts) if node.op in MEMBERSHIPS or node.op == "==")
        pairs = [(node.args[0], [arg.value for arg in node.args if arg.op == "label"]) for node in compared]
        for category, levels in (*self.levels.items(), *pairs):
            name = (category.args[0] if is_text(category) else category).value
            known.get(name, []).extend(level for level in levels if isinstance(level, str))
        return {name: list(dict.fromkeys(levels)) for name, levels in known.items()}


def _is_bounded(node: Node) -> bool:
    """Whether the node is a test, or is clipped between two numbers."""
    return node.op in (*CONDITIONS, "isna") or (
        node.op == "clip" and None not in (end.constant for end in node.args[1:])
    )


class _Learned(NamedTuple):
    answers: dict[tuple[Any, ...], Any]
    plan: Plan


@functools.lru_cache(maxsize=32)
def _with_offsets(plan: Plan, offsets: tuple[Node, ...]) -> Plan:
    columns = tuple(dict.fromkeys([*plan.columns, *input_names(offsets)]))
    return dataclasses.replace(plan, offsets=offsets, columns=columns)
