"""Average marginal effects, with their errors by the delta method."""

import dataclasses
import functools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from symfeat._data.table import Block, Floats, Table
from symfeat._errors import DataError, SymfeatError, listing
from symfeat._formula.lines import evaluated, slot
from symfeat._language import nodes
from symfeat._language.calculus import derivatives
from symfeat._language.categories import among, indicator
from symfeat._language.functions import CONDITIONS
from symfeat._language.nodes import ONE, Node
from symfeat._language.printing import text
from symfeat._model.estimates import wald_table
from symfeat._model.fitted import Fitted, Uncertainty
from symfeat._model.grids import OTHER, Grid, baseline_of, grid_of, made_up, numbers_of, sample_of
from symfeat._model.labels import latex_of
from symfeat._model.predictor import Predictor
from symfeat._model.tables import Results, with_print
from symfeat._model.variables import Variable, leaves, variables_of, varied
from symfeat._plan.plan import Plan
from symfeat._rows.lookup import WIDE
from symfeat._rows.sample import Batch, Sample

_STEPS = (*CONDITIONS, "floor", "ceil", "sign")


class _Rows(NamedTuple):
    """A batch, with its scores and the values of the covariance's basis."""

    batch: Batch
    scores: Floats
    basis: Floats

    def evaluate(self, terms: tuple[Node, ...], stand_ins: Block) -> Floats:
        block = self.batch.block
        block = dataclasses.replace(block, columns={**block.columns, **stand_ins.columns})
        return dataclasses.replace(self.batch, block=block).evaluate(terms)


@dataclass(frozen=True)
class _Margin:
    """Sums over the rows for one variable. Each holds a quantity, the rows' weight, and the quantity's gradient."""

    variable: Variable
    scorer: Predictor
    uncertainty: Uncertainty
    link: tuple[Node, ...]  # the inverse link, and its first two derivatives
    terms: tuple[Node, ...]  # the terms that read the variable, and then such columns of the basis
    weights: Floats
    places: list[int]  # of those columns among all
    ends: tuple[float, float]  # of the variable in training

    @classmethod
    def of(cls, variable: Variable, fitted: Fitted, scorer: Predictor) -> "_Margin":
        uncertainty, score = fitted.uncertainty, fitted.linear.stable[0]
        # The solver may have tests that no term has, such as that of the baseline in place of `not in`.
        graph = nodes.postorder([*score.terms, *uncertainty.basis])
        tests = (node for node in graph if node.op in CONDITIONS and variable.node in node.args)
        uses = dict.fromkeys([*variable.uses, *tests])
        variable = dataclasses.replace(variable, uses=tuple(uses))

        def reading(terms: Sequence[Node]) -> list[int]:
            return np.flatnonzero(nodes.fold(terms, lambda node, args: node in uses or any(args))).tolist()

        parts, weights = score.terms + fitted.plan.offsets, np.append(score.weights, np.ones(len(fitted.plan.offsets)))
        own, columns = reading(parts), reading(uncertainty.basis)
        link = [fitted.family.mean(slot(0))]
        for _ in range(2):
            link += derivatives(link[-1:], {slot(0): ONE})
        terms = (*(parts[i] for i in own), *(uncertainty.basis[i] for i in columns))
        first = len(uncertainty.columns) - len(uncertainty.basis)
        ends = fitted.domain.ranges.get(variable.node.value, (-np.inf, np.inf))
        return cls(variable, scorer, uncertainty, tuple(link), terms, weights[own], [first + i for i in columns], ends)

    def _rows(self, batch: Batch) -> _Rows:
        return _Rows(batch, self.scorer.on_batch(batch)[:, 0], batch.evaluate(self.uncertainty.basis))

    def _sums(self, rows: _Rows, value: Floats, weights: Floats, of_score: Floats, extra: Floats) -> Floats:
        """`of_score` is the value's derivative in the score, and `extra` adds to its gradient in our own columns."""
        gradient = self.uncertainty.sums(rows.batch.block, rows.basis, weights * of_score)
        gradient[self.places] += extra
        return np.concatenate([[np.sum(weights * value), weights.sum()], gradient])

    @np.errstate(all="ignore")
    def slope(self, batch: Batch) -> Floats:
        """The slope of the mean, on the rows that have the variable.

        At a corner it is the mean of the slopes on both sides, but at an end of the training range it is the inner one.
        """
        rows, stand_in = self._rows(batch), self.variable.stand_in
        terms = tuple(derivatives(varied(self.terms, [self.variable]), {stand_in: ONE}))
        values = numbers_of(self.variable.node, batch.block)
        below, above = (
            rows.evaluate(terms, Block({stand_in.value: np.nextafter(values, side)}, len(values)))
            for side in (-np.inf, np.inf)
        )
        below[values == self.ends[0]] = above[values == self.ends[0]]
        above[values == self.ends[1]] = below[values == self.ends[1]]
        slopes = np.where(np.isnan(below), above, np.where(np.isnan(above), below, below / 2 + above / 2))
        slopes[np.isnan(values)] = 0
        weights = batch.weights * ~np.isnan(values)
        of_terms, of_columns = np.hsplit(slopes, [len(self.weights)])
        _, first, second = evaluated(self.link, {slot(0): rows.scores})
        rise = of_terms @ self.weights
        return self._sums(rows, first * rise, weights, second * rise, (weights * first) @ of_columns)[None]

    @np.errstate(all="ignore")
    def means(self, grid: Grid, points: list[int], batch: Batch) -> Floats:
        """For each of these points, the mean with every row moved to it."""
        rows, terms, sums = self._rows(batch), varied(self.terms, [self.variable]), []
        actual = batch.evaluate(self.terms)
        for point in points:
            changes = rows.evaluate(terms, made_up([grid], [np.full(batch.block.rows, point)])) - actual
            of_terms, of_columns = np.hsplit(changes, [len(self.weights)])
            mean, first, _ = evaluated(self.link, {slot(0): rows.scores + of_terms @ self.weights})
            sums.append(self._sums(rows, mean, batch.weights, first, (batch.weights * first) @ of_columns))
        return np.array(sums)


def margin_table(fitted: Fitted, table: Table, level: float) -> Results:
    if len(fitted.linear.weights) > 1:
        raise SymfeatError("Margins are given for two classes only. Fit one class against the rest.")
    uncertainty, sample = fitted.uncertainty, sample_of(fitted, table)
    scorer, variables = Predictor(fitted.plan, fitted.body), variables_of(fitted.plan.parts)
    wide = [each for each in variables if each.kind == "level" and len(each.levels) >= WIDE]
    margins = (_Margin.of(each, fitted, scorer) for each in variables if each not in wide)
    found = dict(row for margin in margins for row in _averaged(margin, fitted, sample))
    sums = np.array(list(found.values())).reshape(len(found), 1 + len(uncertainty.columns))
    if unbounded := [name for name, row in found.items() if not np.isfinite(row[0])]:
        raise DataError(f"The margin of {listing(unbounded)} is not finite on some rows. Leave those rows out.")
    names, df = list(found), np.nan if fitted.is_biased else fitted.residual_df
    # A margin with no gradient rests on no estimate, as that of a redundant input does.
    errors = np.where(sums[:, 1:].any(axis=1), uncertainty.of_sums(sums[:, 1:]), np.nan)
    result = wald_table(names, sums[:, 0], errors, df, level, (), fitted.is_exact)
    return with_print(result, functools.partial(latex_of, names), _note(fitted.plan, variables, wide))


def _note(plan: Plan, variables: list[Variable], wide: list[Variable]) -> str:
    """What the rows leave out."""
    stepped = set(leaves([node for node in nodes.postorder(plan.outline) if node.op in _STEPS]))
    steps = [text(each.node) for each in variables if each.kind == "number" and each.node in stepped]
    parts = [f"the many levels of {listing(nodes.input_names(each.node for each in wide))}"] * bool(wide)
    parts += [f"any steps in {listing(steps)}"] * bool(steps)
    return f"Not shown: {', and '.join(parts)}. See the model's effects." if parts else ""


def _averaged(margin: _Margin, fitted: Fitted, sample: Sample) -> Iterator[tuple[str, Floats]]:
    """The name of each of a variable's rows, with its value and then its gradient."""
    variable, width = margin.variable, len(margin.uncertainty.basis) + 2 * len(margin.terms)
    node = variable.node
    is_flag = node.op == "isna" or (node.op == "input" and fitted.domain.kinds.get(node.value) == "category")
    if variable.kind == "number" and not is_flag:
        (sums,) = sample.reduce(margin.slope, operator.add, width)
        if sums[1]:
            yield text(node), np.delete(sums, 1) / sums[1]
        return
    if variable.kind == "number":
        grid, points = Grid(variable, node, np.array([0.0, 1.0]), [0, 1], np.zeros(0)), [0, 1]
    else:
        grid = grid_of(variable, fitted, sample, 0)
        seen = sample.reduce(lambda batch: np.unique(grid.places(batch.block)), np.union1d).tolist()
        regular = range(len(grid) - 1 - (variable.kind == "level"))
        points = list(dict.fromkeys([baseline_of(grid, fitted), *regular, *seen]))
    sums = sample.reduce(functools.partial(margin.means, grid, points), operator.add, width)
    baseline, *means = np.delete(sums, 1, axis=1) / sample.census.weight
    for point, mean in zip(points[1:], means, strict=True):
        yield _name(grid, point), mean - baseline


def _name(grid: Grid, point: int) -> str:
    """The point as a term that is 1 there."""
    node, kind, label = grid.subject, grid.variable.kind, grid.labels[point]
    if label is None:
        return text(nodes.apply("isna", node))
    if kind != "level":
        return str(label) if kind == "band" else text(node)
    return text(
        among(node, [each for each in grid.labels[:-2] if each is not None], "not in")
        if label == OTHER
        else indicator(node, label)
    )
