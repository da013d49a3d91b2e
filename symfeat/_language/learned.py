"""Generators that learn constants from data, and write them into ordinary terms."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from gmpy2 import mpq

from symfeat._errors import DataError, listing, nearest, unless_refused
from symfeat._language import nodes
from symfeat._language.categories import Grouping, Level
from symfeat._language.nodes import Node, apply, number
from symfeat._language.printing import text, texts

T = TypeVar("T")


class Learner(Protocol):
    """Statistics of the training rows. None depends on the order of the rows or on how they are divided."""

    is_partial: bool  # whether the rows are a fold's, which may lack some levels

    def moments(self, term: Node) -> tuple[float, float]:
        """The mean and the population standard deviation."""

    @property
    def rows(self) -> int: ...

    def kind(self, term: Node) -> str:
        """What a column holds, such as "text", or "date" even for ISO text. Others are "number" or "text"."""

    def where_present(self, term: Node) -> "Learner | None":
        """The statistics of the rows that have a value for the term, if there are any."""

    def mean_where_present(self, term: Node) -> float: ...

    def means(self, terms: Sequence[Node], near: Sequence[float]) -> list[float]:
        """The mean of each term, which is `near` some value. Its last bits may differ with the batches."""

    def quantiles(self, term: Node, shares: Sequence[float]) -> list[float]:
        """For each share, the least value with at least that share of the rows at or below it."""

    def distinct(self, term: Node, most: int) -> list[float]:
        """The `most` least distinct values."""

    def levels(self, category: Node) -> dict[Level, float]:
        """The category's values in order, each with its number of rows."""

    def clusters(self, terms: Sequence[Node], count: int) -> list[list[float]]:
        """The centres of `count` clusters of rows, or of fewer if there are too few distinct rows."""


class Questions:
    """All that the terms ask of some rows, with the answers. Rows that answer alike give the same terms."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self.answers: dict[tuple[Any, ...], Any] = {}

    def ask(self, question: Callable[..., T], *args: Any) -> T:
        """`question(*args, learner)`, worked out once."""
        if (key := (question, *args)) not in self.answers:
            self.answers[key] = question(*args, self._learner)
        answer: T = self.answers[key]
        return answer

    def agree_with(self, earlier: Mapping[tuple[Any, ...], Any]) -> bool:
        """Whether these rows give the earlier answers. It stops at a difference, as later questions build on it."""
        # A refusal is left for the reading to raise, as that can point into the user's text.
        return bool(unless_refused(lambda: all(self.ask(*key) == answer for key, answer in earlier.items())))


def _standardised(term: Node, centre: float, spread: float) -> Node:
    return apply("/", nodes.shifted(term, centre), number(spread))


def _moments(term: Node, learner: Learner) -> tuple[float, float]:
    mean, deviation = learner.moments(term)
    if deviation == 0:
        raise DataError(f"{text(term)} is {mean:g} on every row, so it cannot be scaled. Leave it out.")
    return mean, deviation


def scale(term: Node, learner: Learner) -> Node:
    return _standardised(term, *_moments(term, learner))


def impute(term: Node, learner: Learner) -> Node:
    return apply("coalesce", term, number(learner.mean_where_present(term)))


def grouping(category: Node, ref: Level | None, min_count: int, learner: Learner) -> Grouping:
    """Choose the levels with a term. With `min_count` or in a fold, unseen ones go with the rare or the commonest."""
    counts = learner.levels(category)
    is_open = learner.is_partial or min_count > 0
    if learner.is_partial:  # The other rows must get a prediction, whatever their levels.
        min_count = min(min_count, int(max(counts.values())))
        ref = ref if ref is not None and counts.get(ref, -1) >= min_count else None
    kept = [level for level, count in counts.items() if count >= min_count]
    if not kept:
        raise DataError(f"No level of {text(category)} has {min_count:g} rows. Lower min_count, or leave it out.")
    if ref is not None and ref not in kept:
        guess = nearest(ref, [level for level in kept if isinstance(level, str)]) if isinstance(ref, str) else None
        asked, *known = texts([nodes.literal(level) for level in (ref, *kept)])
        cause = f"has fewer than {min_count:g} rows at" if ref in counts else "has no level"
        remedy = f"Did you mean {guess!r}?" if guess else f"For ref, take one of {listing(known)}."
        raise DataError(f"{text(category)} {cause} {asked}. {remedy}")
    has_rest = is_open and len(kept) < len(counts)
    host = max(kept, key=counts.__getitem__) if is_open and not has_rest else None
    return Grouping(tuple(kept), kept[0] if ref is None else ref, has_rest, host)


def rounded_to(value: float, step: float) -> float:
    """`value` to the first decimal place that is finer than `step`, so that it is short to read."""
    return round(value, -math.floor(math.log10(step))) + 0.0


def spline_on(x: Node, knots: Sequence[float]) -> list[Node]:
    """A natural cubic spline, as a line and smooth ramps: each is 0 before three knots and has slope 1 after them."""
    terms = [nodes.shifted(x, knots[0])]
    for first, middle, last in zip(knots, knots[1:], knots[2:], strict=False):
        a, b, c = (mpq(repr(knot)) for knot in (first, middle, last))
        rising, levelling = (
            apply("/", nodes.power(nodes.shifted(apply("clip", x, number(start), number(last)), start), 3), number(by))
            for start, by in ((first, float(3 * (b - a) * (c - a))), (middle, float(3 * (b - a) * (c - b))))
        )
        terms.append(apply("+", apply("-", rising, levelling), apply("relu", nodes.shifted(x, last))))
    return terms


def find_knots(x: Node, count: int, learner: Learner) -> list[float]:
    """Knots at even quantiles, rounded so that they are short to read."""
    knots = sorted(set(learner.quantiles(x, [i / (count - 1) for i in range(count)])))
    if len(knots) < count:
        # Ties have merged some quantiles. Look at finer ones, then at any values at all.
        values = set(learner.quantiles(x, [i / 256 for i in range(257)])) | set(knots)
        values = values if len(values) >= count else values | set(learner.distinct(x, count))
        if len(values) < count:
            raise DataError(
                f"A spline with {count - 1} columns needs {count} distinct values, but {text(x)} has {len(values)}. "
                "Ask for fewer columns."
            )
        ordered = sorted(values)
        knots = [ordered[round(i * (len(ordered) - 1) / (count - 1))] for i in range(count)]
    gaps = [high - low for low, high in itertools.pairwise(knots)]
    inner = (rounded_to(knot, min(pair) / 20) for knot, pair in zip(knots[1:], itertools.pairwise(gaps), strict=False))
    # The ends move inwards, if at all, so that the line is straight everywhere beyond the data.
    return [_inwards(knots[0], gaps[0] / 100), *inner, -_inwards(-knots[-1], gaps[-1] / 100)]


def _inwards(low: float, step: float) -> float:
    nearest = rounded_to(low, step)
    return nearest if nearest >= low else rounded_to(low + 10.0 ** math.floor(math.log10(step)), step)


def rbf(variables: Sequence[Node], count: int, learner: Learner) -> list[Node]:
    """Gaussians of the scaled variables, on the centres of clusters and as wide as the gaps between those."""
    moments = [_moments(variable, learner) for variable in variables]
    scaled = [_standardised(variable, *pair) for variable, pair in zip(variables, moments, strict=True)]
    centres = learner.clusters(scaled, count)
    if len(centres) < count:
        raise DataError(f"rbf({count}) needs {count} distinct rows, but there are {len(centres)}. Ask for fewer.")
    gaps = [min(math.dist(a, b) for b in centres if b is not a) for a in centres] if count > 1 else [1.0]
    width = math.sqrt(2) * math.fsum(gaps) / count
    terms = []
    for centre, gap in zip(centres, gaps, strict=True):
        squares = []
        for variable, (mean, deviation), at in zip(variables, moments, centre, strict=True):
            place = rounded_to(mean + at * deviation, gap * deviation / 50)
            squares.append(nodes.power(_standardised(variable, place, float(f"{width * deviation:.3g}")), 2))
        terms.append(apply("exp", nodes.total(map(nodes.negate, squares))))
    return terms
