"""A note for the summary if one row dominates the fit.

Few rows are always looked at. Many are looked at only if the sums that the fit has already show a far value, so an
ordinary large fit makes no pass for this.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from symfeat._basis.pattern import Pattern
from symfeat._data.table import Floats
from symfeat._engine.choice import MANY_ROWS
from symfeat._families.family import Family, at_scores
from symfeat._families.gaussian import Gaussian
from symfeat._fit.equation.separable import Separable, separate
from symfeat._fit.factorisation import Factorisation
from symfeat._fit.irls import IrlsResult
from symfeat._fit.solution import Solution
from symfeat._formula.lines import slot
from symfeat._language import nodes
from symfeat._language.functions import CONDITIONS
from symfeat._language.nodes import CONSTANT, Node
from symfeat._model.residuals import FULL_LEVERAGE, leverages
from symfeat._plan.plan import Plan
from symfeat._rows.sample import Batch, Sample

_FEWEST_SPARE = 5  # rows beyond the parameters; with fewer, every row counts for much
_FALSE_ALARM = 1e-3  # the most that normal noise may have, over all the rows
_LEAST_SHIFT = 3.0  # Cook's distance, with the row left out of σ
FAR = 0.05  # of a column's sum of squares: one value that holds so much calls for a pass
_MOST = 0.9  # of an input's sum of squares, and of the leverage
_EXACT = 1e-20  # of the residuals' squares to the target's: what is left is rounding

_REMEDY = "Check it, and see residuals(data) for its influence."
_OUTLIER = (
    "One row dominates the fit: row {} (counting from 0) lies far off the curve, and pulls it away from the rest."
)
_LONE = "One row dominates the fit: row {} (counting from 0) has an input so far from the rest that it sets a weight."


class _Verdict(NamedTuple):
    shift: float
    note: str


_NONE = _Verdict(0.0, "")


@dataclass(frozen=True)
class _Judge:
    rows: int
    parameters: float
    deviance: float
    least_variance: float  # 1 where the noise is known; more scatter than that is no one row's fault

    def __call__(self, batch: Batch, leverage: Floats, deviances: Floats) -> _Verdict:
        """On the row whose removal moves the fit most. It must also be an outlier by Bonferroni's test."""
        rest = np.maximum(1 - leverage, 1 - FULL_LEVERAGE)
        falls = deviances / rest  # in the deviance, were the row removed
        row = int((falls * leverage / rest).argmax())
        fall, odds, df = float(falls[row]), float(leverage[row] / rest[row]), self.rows - self.parameters - 1
        squared = fall / max((self.deviance - fall) / df, self.least_variance, 1e-14 * self.deviance)
        if (
            not (shift := squared * odds / self.parameters) > _LEAST_SHIFT
            or squared < 10
            or leverage[row] > FULL_LEVERAGE
        ):
            return _NONE
        from scipy.special import fdtrc

        is_outlier = self.rows * fdtrc(1, df, squared) < _FALSE_ALARM
        return _Verdict(shift, _OUTLIER.format(batch.places[row])) if is_outlier else _NONE

    @property
    def applies(self) -> bool:
        return self.rows - self.parameters >= _FEWEST_SPARE and self.parameters > 0 and 0 < self.deviance < math.inf


def _notes(verdict: _Verdict) -> tuple[str, ...]:
    return (f"{verdict.note} {_REMEDY}",) if verdict.note else ()


def _plain_columns(pattern: Pattern) -> list[tuple[int, int]]:
    """Each column that is one atom and no indicator, with its factor."""
    single = ((column, factors[0]) for column, factors in enumerate(pattern.factors_of) if len(factors) == 1)
    return [(c, f) for c, f in single if pattern.atoms[pattern.factors[f][0]].op not in (*CONDITIONS, "isna")]


def _farthest(factored: Factorisation, with_target: bool) -> tuple[float, int]:
    """The greatest share of a plain column's sum of squares that its extreme value holds, and that column."""
    basis, census, (factor,) = factored.basis, factored.sample.census, factored.factors
    ends = {len(basis): [end - factored.design.centre for end in factored.sample.target_range]} if with_target else {}
    for column, place in basis.pattern.graph(_plain_columns):
        atom, (point, exponent) = basis.factors[place]
        spread, scale = basis.spreads[atom], 2.0**exponent
        ends[column] = [(spread.low - point) * scale, (spread.high - point) * scale]
    squares, constant = np.add.reduce(factor * factor).tolist(), basis.span.constant
    sums = [0.0] * len(squares) if constant is None else (factor[:, constant] @ factor).tolist()
    found = (0.0, 0)
    for column, (low, high) in ends.items():
        mean = sums[column] / census.weight
        if (variation := (squares[column] / census.weight - mean * mean) * census.rows) > 0:
            found = max(found, (max(high - mean, mean - low) ** 2 / variation, column))
    return found


def _has_far_value(factored: Factorisation, with_target: bool) -> bool:
    return _farthest(factored, with_target)[0] > FAR


def _on_design(
    factored: Factorisation, judge: _Judge, figures: Callable[[Batch], tuple[Floats, Floats, Floats]]
) -> Callable[[Batch], _Verdict]:
    """`figures` gives the design matrix, the leverages and the deviances."""

    def look(batch: Batch) -> _Verdict:
        design, leverage, deviances = figures(batch)
        verdict = judge(batch, leverage, deviances)
        if verdict.note or leverage.max() < _MOST:
            return verdict
        # A level with one row has the leverage 1 too, but that is ordinary.
        share, column = _farthest(factored, False)
        row = int(np.abs(design[:, column]).argmax())
        return _Verdict(1.0, _LONE.format(batch.places[row])) if min(share, leverage[row]) > _MOST else _NONE

    return look


def in_least_squares(
    factored: Factorisation, coefficients: Floats, inverse_factor: Floats, rss: float, parameters: float
) -> tuple[str, ...]:
    sample, design = factored.sample, factored.design
    judge = _Judge(sample.census.rows, parameters, rss, 1.0 if sample.sigma else 0.0)
    if not judge.applies or rss < _EXACT * (factored.qr.target_squares + design.centre**2 * sample.census.weight):
        return ()

    def figures(batch: Batch) -> tuple[Floats, Floats, Floats]:
        matrix = factored.held[1] if factored.held else design.matrix(batch)
        columns = matrix[:, :-1]
        return columns, leverages(columns, inverse_factor), np.square(matrix[:, -1] - columns @ coefficients)

    look = _on_design(factored, judge, figures)
    if factored.held:
        return _notes(look(factored.held[0]))
    is_suspect = sample.table.rows < MANY_ROWS or _has_far_value(factored, True)
    return _notes(sample.reduce(look, max, 2 * len(coefficients))) if is_suspect else ()


def in_likelihood(fit: IrlsResult, family: Family, deviance: float) -> tuple[str, ...]:
    """For a generalised linear model with one score."""
    factored, inverse_factor = fit.whitening.factored, fit.find_inverse_factor()
    sample, rows = factored.sample, factored.sample.census.rows
    judge = _Judge(rows, inverse_factor.shape[1], deviance, 0.0 if family.estimates_dispersion else 1.0)
    if not judge.applies or fit.dispersion < _EXACT:
        return ()
    # These targets are skewed by nature, so what counts is one's share of their sum.
    is_suspect = sample.table.rows < MANY_ROWS or _has_far_value(factored, False)
    if not is_suspect and (family.classes or sample.target_range[1] <= FAR * rows * sample.target_mean):
        return ()
    score = nodes.total([slot(0), *factored.plan.offsets])
    curvature = f"({family.root_curvature})**2*max({family.curvature_ratio}, 0)"
    parts = tuple(family.node(part, score, sample.target.node) for part in (curvature, family.loss))
    basis, coefficients = factored.basis, fit.whitening.matrix @ fit.minimum.point.coordinates

    def figures(batch: Batch) -> tuple[Floats, Floats, Floats]:
        design = basis.on(batch)
        curvatures, losses = at_scores(parts, (design @ coefficients)[:, None], batch) * batch.weights
        return design, curvatures * leverages(design, inverse_factor), 2 * losses

    return _notes(sample.reduce(_on_design(factored, judge, figures), max, 2 * len(basis)))


def in_wide(
    factored: Factorisation,
    family: Family,
    parameters: float,
    deviance: float,
    on_rows: Callable[[Batch], tuple[Floats, Floats]],
) -> tuple[str, ...]:
    """`factored` has the terms outside the wide categories. `on_rows` gives scores, and leverages at curvature 1."""
    sample, rows, is_gaussian = factored.sample, factored.sample.census.rows, isinstance(family, Gaussian)
    is_known = bool(sample.sigma) if is_gaussian else not family.estimates_dispersion
    judge, (low, high) = _Judge(rows, parameters, deviance, float(is_known)), (0.0, 0.0)
    if not family.classes:
        low, high = sample.target_range
    is_exact = deviance < _EXACT * sample.census.weight * (max(-low, high) ** 2 if is_gaussian else 1)
    is_skewed = not (is_gaussian or family.classes) and high > FAR * rows * sample.target_mean
    if not judge.applies or is_exact or not (is_skewed or _has_far_value(factored, is_gaussian)):
        return ()
    curvature = f"({family.root_curvature})**2*max({family.curvature_ratio}, 0)"
    parts = tuple(family.node(part, target=sample.target.node) for part in (curvature, family.loss))

    def figures(batch: Batch) -> tuple[Floats, Floats, Floats]:
        scores, leverage = on_rows(batch)
        curvatures, losses = at_scores(parts, scores, batch) * batch.weights
        return factored.basis.on(batch), curvatures * leverage, 2 * losses

    return _notes(sample.reduce(_on_design(factored, judge, figures), max, 2 * len(factored.basis)))


def in_equation(plan: Plan, sample: Sample, solution: Solution) -> tuple[str, ...]:
    """For one that least squares had to search for."""
    constants, rss, census = solution.constants, solution.totals.rss or 0.0, sample.census
    if plan.equation is None or constants is None or not solution.converged or any(constants.undetermined):
        return ()
    judge, (low, high) = (
        _Judge(census.rows, solution.parameters, rss, 1.0 if sample.sigma else 0.0),
        sample.target_range,
    )
    if not judge.applies or rss < _EXACT * max(-low, high) ** 2 * census.weight:
        return ()
    has_far_target = (high - low) ** 2 * census.weight / census.rows > FAR * (solution.totals.tss or 0.0)
    if sample.table.rows >= MANY_ROWS and not (has_far_target or _has_far_input(sample, plan.used)):
        return ()
    separable = separate(plan.equation.right, plan.equation.constants)
    terms, values = _slopes_and_residual(separable, sample.target.node), constants.values[separable.order]
    noise = 1.0 if sample.sigma else math.sqrt(rss / (census.rows - solution.parameters))
    factor = constants.factor[separable.order] / noise

    def look(batch: Batch) -> _Verdict:
        matrix, weights = batch.evaluate(terms, {CONSTANT: values}), batch.weights
        with np.errstate(all="ignore"):  # a slope may be infinite at the edge of its domain
            leverage = weights * leverages(matrix[:, :-1], factor)
        return judge(batch, np.where(leverage <= 2, leverage, 0.0), weights * matrix[:, -1] ** 2)

    return _notes(sample.reduce(look, max, 2 * len(terms)))


def _has_far_input(sample: Sample, names: tuple[str, ...]) -> bool:
    """With no sums to go by, each input's range is set against its spread on the census's typical rows."""
    census = sample.census
    for name in filter(census.ranges.__contains__, names):
        (low, high), typical = census.ranges[name], [np.asarray(block.columns[name]) for block in census.typical]
        values = np.sort(np.concatenate(typical).astype(np.float64))
        first, last = values[[len(values) // 20, -1 - len(values) // 20]].tolist()
        if 0 < (last - first) / 3 * math.sqrt(FAR * census.rows) < max(high - last, first - low):
            return True
    return False


@functools.lru_cache(maxsize=32)
def _slopes_and_residual(separable: Separable, target: Node) -> tuple[Node, ...]:
    return *separable.jacobian(), nodes.apply("-", target, separable.right)
