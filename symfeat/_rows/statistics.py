"""What learned terms ask of the training rows.

Sums are exact and quantiles come from counts, so no answer depends on the order of the rows or on the batches. A row
of weight 2 counts as two rows.
"""

import dataclasses
import itertools
import math
import operator
import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from gmpy2 import mpq
from numpy.typing import NDArray

from symfeat._caching import cached_property
from symfeat._data.dates import as_dates
from symfeat._data.table import Floats, Labels, in_level_order
from symfeat._errors import DataError, unless_refused
from symfeat._language.categories import Level
from symfeat._language.limits import MAX_LEVELS
from symfeat._language.nodes import ONE, Node, apply, input_names, is_text, shifted
from symfeat._language.printing import text
from symfeat._rows.checks import warn_of_look_alikes
from symfeat._rows.levels import category_values, described
from symfeat._rows.sample import Batch, Sample
from symfeat._solvers.doubled import two_product
from symfeat._solvers.order_statistics import values_reaching

_Integers = NDArray[np.object_]

_MOST_SORTED = _SUMMED_AT_ONCE = 1 << 16
_LEAST_EXPONENT = -1000  # of a unit, whose inverse must be finite
_EASED = 1 - 1e-12  # a share is eased down, so that rounding cannot tip one that falls exactly between two rows
_CLUSTER_CANDIDATES = 4096
_CLUSTER_STEPS = 25
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")  # Other text, such as 2008-09, may well name a category.
_FEW_COLUMNS, _MOST_MARKED_ROWS = 16, 1 << 24


class Statistics:
    def __init__(self, sample: Sample, is_partial: bool = False) -> None:
        self._sample = sample
        self.is_partial = is_partial
        self._moments: dict[Node, tuple[float, float]] = {}

    def _rows_for(self, *terms: Node) -> Sample:
        """The same rows with only the columns that the terms need, or `scale(_)` would cost the square of the width."""
        sample = self._sample
        if len(sample.names) <= _FEW_COLUMNS or (sample.census.dropped and sample.table.rows > _MOST_MARKED_ROWS):
            return sample
        names = tuple(input_names([node for node in (*terms, sample.weight, sample.where) if node is not None]))
        part = self._is_kept if sample.census.dropped else sample.part
        return sample.same_rows(names=names, required=(), part=part)

    @cached_property
    def _is_kept(self) -> Callable[[NDArray[np.intp]], NDArray[np.bool_]]:
        """A test of the rows by their numbers, as the columns with the gaps may no longer be read."""
        marks = np.zeros(self._sample.table.start + self._sample.table.rows, bool)
        for numbers in self._sample.reduce(lambda batch: [batch.numbers], operator.add):
            marks[numbers] = True
        return marks.take

    @property
    def rows(self) -> int:
        return self._sample.census.rows

    def kind(self, term: Node) -> str:
        def has_dates(batch: Batch) -> bool:
            column = batch.block.columns[term.value]
            is_iso = isinstance(column, Labels) and all(map(_ISO_DATE.match, column.levels))
            return is_iso and unless_refused(lambda: as_dates(column, term.value)) is not None

        kind = self._sample.table.kinds[term.value] if term.op == "input" else "text" if is_text(term) else "number"
        is_text_column = kind == "text" and term.op == "input"
        return "date" if is_text_column and self._rows_for(term).reduce(has_dates, operator.and_) else kind

    def where_present(self, term: Node) -> "Statistics | None":
        rows = self._rows_for(term)
        if not rows.reduce(lambda batch: bool(batch.values(apply("isna", term)).any()), operator.or_):
            return Statistics(rows, self.is_partial)
        present = dataclasses.replace(rows, where=apply("-", ONE, apply("isna", term)))
        return None if present.is_empty else Statistics(present, self.is_partial)

    def means(self, terms: Sequence[Node], near: Sequence[float]) -> list[float]:
        rows, shifted_terms = self._rows_for(terms[0]), tuple(map(shifted, terms, near))
        sums = rows.reduce(lambda batch: batch.weights @ batch.evaluate(shifted_terms), operator.add, len(terms))
        return list(map(float, near + sums / rows.census.weight))

    def moments(self, term: Node) -> tuple[float, float]:
        """A pass for a plain column serves the next ones too: as many as are done, so that at most half are wasted."""
        if term not in self._moments:
            later = itertools.dropwhile(lambda column: column is not term, self._largest_of_columns)
            terms = (
                list(itertools.islice(later, len(self._moments) + 1)) if term in self._largest_of_columns else [term]
            )
            rows = self._rows_for(*terms)
            largest = [self._largest_of_columns.get(each) or _largest(rows, each) for each in terms]
            centres, units = _means(rows, terms, largest)
            deviations = np.sqrt(list(map(float, _moments(rows, terms, units, centres)))) * units
            self._moments.update(zip(terms, zip(centres.tolist(), deviations.tolist(), strict=True), strict=True))
        return self._moments[term]

    @cached_property
    def _largest_of_columns(self) -> dict[Node, float]:
        """The greatest absolute value of each column that is a finite number on every row."""
        ranges = self._sample.census.ranges
        columns = [node for node in self._sample.required if node.op == "input" and node.value in ranges]
        return {node: size for node in columns if (size := max(map(abs, ranges[node.value]))) < math.inf}

    def mean_where_present(self, term: Node) -> float:
        present = dataclasses.replace(self._rows_for(term), where=apply("-", ONE, apply("isna", term)))
        if term.op == "input" and self._sample.table.kinds[term.value] == "text":
            raise DataError(
                f'Text has no mean. To give its gaps a level, write onehot(coalesce({text(term)}, "none")).'
            )
        if present.is_empty and self._sample.census.rows:
            if self.is_partial:
                return 0.0  # the term is constant on these rows, so any number gives it the weight 0
            raise DataError(f"{text(term)} is missing on every row, so it has no mean to impute. Leave it out.")
        return float(_means(present, [term], [_largest(present, term)])[0][0])

    def quantiles(self, term: Node, shares: Sequence[float]) -> list[float]:
        rows = self._rows_for(term)
        goals = np.array([share * rows.census.weight * _EASED if share < 1 else math.inf for share in shares])
        found = values_reaching(
            rows.reduce, lambda batch: (_values(batch, term), batch.weights), goals, rows.census.rows, _MOST_SORTED
        )
        return list(map(float, found))

    def distinct(self, term: Node, most: int) -> list[float]:
        least = self._rows_for(term).reduce(
            lambda batch: np.unique(_values(batch, term))[:most], lambda a, b: np.union1d(a, b)[:most]
        )
        return [float(value) for value in least]

    def levels(self, category: Node) -> dict[Level, float]:
        def counts(batch: Batch) -> Counter[Level]:
            values = category_values(category, batch.block)
            if isinstance(values, Labels):
                sums = np.bincount(values.codes, batch.weight).tolist()
                return bounded(Counter({level: n for level, n in zip(values.levels, sums, strict=False) if n}))
            if batch.weight is None:  # which needs only a sort, and not the order that sorts
                found, sums = np.unique(values, return_counts=True)
            else:
                found, which = np.unique(values, return_inverse=True)
                sums = np.bincount(which, batch.weight)
            if not (np.abs(found) < 2.0**53).all():
                batch.check_finite([category], values, "category")
                raise DataError(f"{described(category)} has a number too large to be a level. Convert it to text.")
            return bounded(Counter(dict(zip((found + 0.0).tolist(), sums.tolist(), strict=True))))

        def bounded(found: Counter[Level]) -> Counter[Level]:
            if len(found) > MAX_LEVELS:
                raise DataError(f"{described(category)} passes the limit of {MAX_LEVELS:,} levels. Group its values.")
            return found

        total = self._rows_for(category).reduce(counts, lambda a, b: bounded(a + b))
        warn_of_look_alikes(category, total)
        # Sums of fractional weights are rounded, so that the order of the rows cannot tip a level past min_count.
        rounded = float if self._sample.weight is None else lambda count: float(f"{count:.12g}")
        column = category.args[0] if is_text(category) else category
        order = self._sample.order_of(column.value) if column.op == "input" else ()
        return {level: rounded(total[level]) for level in in_level_order(total, order)}

    def clusters(self, terms: Sequence[Node], count: int) -> list[list[float]]:
        """The centres by k-means, on distinct rows that a hash of their values picks, from starts far apart."""

        def candidates(batch: Batch) -> Floats:
            points = np.column_stack([_values(batch, term) for term in terms])
            return _lowest_hashes(points, batch.weights)

        def merge(a: Floats, b: Floats) -> Floats:
            both = np.vstack([a, b])
            return _lowest_hashes(both[:, :-1], both[:, -1])

        picked = self._sample.reduce(candidates, merge, len(terms))
        points, weight = picked[:, :-1], picked[:, -1]
        return sorted(_k_means(points, weight, min(count, len(points))).tolist())


def _values(batch: Batch, term: Node) -> Floats:
    values = batch.values(term) + 0.0  # which makes -0.0 into 0.0
    batch.check_finite([term], values)
    return values


def _largest(rows: Sample, term: Node) -> float:
    return rows.reduce(lambda batch: float(np.abs(_values(batch, term)).max()), max)


def _means(rows: Sample, terms: Sequence[Node], largest: Sequence[float]) -> tuple[Floats, Floats]:
    """Each term's mean, and a power of two in units of which no square overflows or vanishes."""
    units = np.ldexp(0.5, np.maximum(np.frexp(largest)[1], _LEAST_EXPONENT))
    means = _moments(rows, terms, units, None)
    return np.array([float(mean * mpq(unit)) for mean, unit in zip(means, units.tolist(), strict=True)]), units


def _moments(rows: Sample, terms: Sequence[Node], units: Floats, centres: Floats | None) -> list[mpq]:
    """Each term's mean in its unit, or its mean square about its centre."""

    def of_some(batch: Batch, some: slice) -> _Integers:
        values = np.array([batch.values(term) for term in terms[some]])
        values *= 1 / units[some, None]
        if centres is not None:
            values -= (centres[some] / units[some])[:, None]  # In the term's own unit, this might overflow.
            values *= values
        parts = (values,) if batch.weight is None else two_product(values, batch.weight)
        return np.asarray(sum(map(_exact_sums, parts)))

    def sums(batch: Batch) -> _Integers:
        count = _SUMMED_AT_ONCE // batch.block.rows + 1
        of_terms = [of_some(batch, slice(start, start + count)) for start in range(0, len(terms), count)]
        return np.concatenate([*of_terms, _exact_sums(np.array([batch.weights]))])

    *totals, weight = rows.reduce(sums, operator.add, len(terms))
    return [mpq(total, weight) for total in totals]


def _exact_sums(values: Floats) -> _Integers:
    """Each row's sum as a multiple of the least double, from slices of bits so narrow that no sum is rounded.

    It overwrites the values.
    """
    totals, high = np.zeros(len(values), object), np.empty_like(values)
    while largest := max(values.max(), -values.min()):
        rounder = math.ldexp(1.5, math.frexp(largest)[1] + values.shape[1].bit_length() + 1)
        np.add(values, rounder, out=high)
        high -= rounder
        values -= high
        step = math.ulp(rounder)
        shift = math.frexp(step)[1] - math.frexp(math.ulp(0.0))[1]
        totals += (high.sum(axis=1) / step).astype(np.int64).astype(object) << shift
    return totals


def _lowest_hashes(points: Floats, weight: Floats) -> Floats:
    """A fair sample of the distinct points, with the total weight of each in a last column."""
    hashes = np.zeros(len(points), np.uint64)
    for column in points.T:
        hashes += column.view(np.uint64)
        for _ in range(2):
            hashes = (hashes ^ hashes >> 31) * np.uint64(0x9E3779B97F4A7C15)
    _, first, group = np.unique(hashes, return_index=True, return_inverse=True)
    return np.column_stack([points[first[:_CLUSTER_CANDIDATES]], np.bincount(group, weight)[:_CLUSTER_CANDIDATES]])


def _k_means(points: Floats, weight: Floats, count: int) -> Floats:
    from scipy.spatial.distance import cdist

    chosen = [int((points**2).sum(axis=1).argmin())]
    distance = np.full(len(points), np.inf)
    while len(chosen) < count:
        distance = np.minimum(distance, cdist(points, points[chosen[-1:]])[:, 0])
        chosen.append(int(distance.argmax()))
    centres = points[chosen]
    for _ in range(_CLUSTER_STEPS):
        nearest = cdist(points, centres).argmin(axis=1)
        mass = np.bincount(nearest, weight, count)[:, None]
        sums = np.column_stack([np.bincount(nearest, weight * column, count) for column in points.T])
        centres = np.divide(sums, mass, out=centres, where=mass > 0)
    return centres
