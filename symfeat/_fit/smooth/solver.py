"""The solver for a plan with smooths. Its covariance is the Bayesian one of Wahba (1983), as in mgcv."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from symfeat._data.table import Block, Floats
from symfeat._errors import DataError, Option, SymfeatError, listing, warn
from symfeat._families.family import Family, Totals, weighted_sums
from symfeat._families.method import Method
from symfeat._fit.forms import Forms
from symfeat._fit.inference import warn_redundant
from symfeat._fit.maximum_likelihood import null_deviance
from symfeat._fit.smooth.design import Design, Plain, plain_places, shape_constraints
from symfeat._fit.smooth.pairs import with_pairs
from symfeat._fit.smooth.scoring import Additive, has_known_noise, scored
from symfeat._fit.smooth.significance import wald_tests
from symfeat._fit.solution import Solution
from symfeat._formula.folding import rounding_errors
from symfeat._formula.sums import Score, Sum, Tolerance
from symfeat._language.nodes import ONE
from symfeat._language.smooths import variance_name
from symfeat._model.fitted import Linear, Smoothing, Uncertainty
from symfeat._model.predictor import Predictor
from symfeat._model.wide import Unknowns, WideUncertainty
from symfeat._plan.plan import Plan
from symfeat._rows.folds import Folds
from symfeat._rows.lookup import other_places
from symfeat._rows.sample import Batch, Sample
from symfeat._solvers.problem import exact, to_floats
from symfeat._solvers.schur import Ridge, Schur

_CANCELLED = 1e-4  # With less than this share of the squares left, the Gram matrix has too few of their digits.
_IDLE = 1e-6  # A random intercept with fewer degrees of freedom has the variance 0.


def check_suits_smooths(method: Method, sample: Sample, errors: str | None) -> None:
    if not (method.family.has_likelihood and method.fits_equations) or method.has_large_matrices:
        raise SymfeatError(
            f"A smooth chooses its own penalty by a likelihood, so it does not go with {method!r}. Use a method "
            "such as least squares, logistic or Poisson with no penalty, or write spline(x, 5) for a fixed curve."
        )
    if errors or sample.cluster:
        option = Option("errors" if errors else "cluster")
        raise SymfeatError(option, " does not go with smooths, whose errors are Bayesian. For groups, add (1 | g).")


def solve(plan: Plan, sample: Sample, family: Family, method: Method) -> Solution:
    if len(family.classes) > 2:
        raise DataError('Smooths take two classes, but the target has more. Fit one against the rest, as in g == "a".')
    _check_levels_repeat(plan, sample, family)
    places = plain_places(plan)
    plain = Plain(plan.keeping(places), sample) if places else None
    origin = sample.target_centre if not family.has_link and ONE in plan.terms else 0.0
    searches = [block.smooth for block in plan.blocks if block.smooth and block.smooth.kind == "pairs"]
    plan = Plan.of_blocks(tuple(block for block in plan.blocks if block.terms), plan.inputs).with_offsets(plan.offsets)
    fit = scored(Design(plan, plain, origin), sample, family, Folds.inside(sample) if searches else None)
    for search in searches[:1]:
        fit = with_pairs(fit, search.margins, sample, family)
    if plain:
        warn_redundant(plain.plan, sample, plain.estimated)
    if not fit.converged:
        warn(
            "The fit has not converged. A term with no penalty, or the straight line within a smooth, may separate "
            "some rows perfectly. Put a category in s(), or use s(.), which shrinks every part."
        )
    return _solution(fit, sample.same_rows(size=fit.design.plan.size), family)


def _check_levels_repeat(plan: Plan, sample: Sample, family: Family) -> None:
    if has_known_noise(sample, family) or sample.weight is not None:
        return
    for block in plan.blocks:
        if block.smooth and block.smooth.is_random and len(block.smooth.terms) >= sample.census.rows:
            raise DataError(
                f"{block.label} has a level for each row, so its variance cannot be told from the noise. Leave it out."
            )


def _solution(fit: Additive, sample: Sample, family: Family) -> Solution:
    design, plan, rows = fit.design, fit.design.plan, sample.census.rows
    degrees = fit.shrunk.degrees_of_freedom
    parameters = float(degrees.sum())
    weights, stable = _weights(fit)
    body = Linear(weights[None], np.zeros((2, len(weights))), lambda: (stable,), tuple, lambda: None)
    totals = None if family.has_link else _totals(fit, sample, body)
    squares = fit.shrunk.quadratic.at(fit.point) if totals is None else totals.rss or 0.0
    dispersion = 1.0 if has_known_noise(sample, family) else max(squares, 0.0) / max(rows - parameters, 1e-9)
    if family.estimates_dispersion:
        family = dataclasses.replace(family, dispersion=dispersion)
    if totals is None:
        totals = family.totals(sample, Predictor(plan, body).on_batch)
        totals = dataclasses.replace(totals, null_deviance=null_deviance(plan, sample, family, totals))

    uncertainty = _uncertainty(fit, math.sqrt(dispersion))
    scatter = math.sqrt(max(squares, 0.0) / sample.census.weight)
    allowed = family.score_tolerance(scatter)
    if not family.has_link:
        allowed = max((0.04 if sample.weight is None else 0.01) * scatter, 1e-9 * np.ptp(sample.target_range), 1e-300)
    typical = Block.joined(list(sample.census.typical))
    others = other_places(len(weights), plan.categories)
    evaluate = Batch(typical, range(typical.rows), None, sample.engine).evaluate
    unfolded, folded = rounding_errors(plan.blocks, weights, others, evaluate, allowed)
    total = Sum(plan.terms, tuple(weights.tolist()), unfolded)
    score = Score(total, total, total, stable, total if len(family.classes) == 2 else None)

    variances = {
        variance_name(part.smooth.margins[0]): dispersion / fit.shrunk.penalty[part.unknowns[0]]
        if degrees[part.unknowns].sum() > _IDLE
        else 0.0
        for part in design.parts
        if part.smooth.is_random
    }
    if variances and family.has_dispersion:
        variances["residual"] = dispersion
    left_out = [name for name in plan.inputs.names if name in sample.names and name not in plan.used]
    note = f"No term has {listing(left_out)}, as a column needs two values, and a category several rows for a level."
    return Solution(
        plan,
        dataclasses.replace(body, find_scores=lambda: (score,), find_uncertainty=lambda: uncertainty),
        totals,
        parameters,
        converged=fit.converged,
        iterations=fit.passes,
        notes=(note,) * bool(left_out),
        family=family,
        tests=wald_tests(fit, dispersion, weights, uncertainty),
        smoothing=Smoothing({name: float(value) for name, value in variances.items()}, folded),
    )


def _weights(fit: Additive) -> tuple[Floats, Sum]:
    """The weight of each term, and the score in the form that predicts."""
    design, plan = fit.design, fit.design.plan
    weights = np.zeros(len(plan.terms))
    if design.levels:
        weights[design.indexed.places] = fit.point[: design.levels]
    for part in design.parts:
        if part.to_weights is not None:
            own = part.to_weights @ fit.point[part.unknowns]
            weights[part.places] += own if part.smooth.shape is None else _in_shape(own, part.smooth.shape)
    places = plain_places(plan)
    rest = np.delete(np.arange(len(weights)), places).tolist()
    stable = Sum(tuple(plan.terms[i] for i in rest), tuple(weights[rest].tolist()))
    if plain := design.plain:
        coefficients = plain.whitening @ fit.point[design.levels : design.levels + plain.whitening.shape[1]]
        own_weights = plain.basis.to_terms(list(map(exact, coefficients.tolist())))
        if design.origin:
            own_weights[plain.plan.terms.index(ONE)] += exact(design.origin)
        weights[places] = to_floats(own_weights)
        first = Forms(plain.plan.terms, plain.basis, plain.column_bounds, own_weights, None, Tolerance(1, 0, 2)).stable
        stable = Sum(first.terms + stable.terms, first.weights + stable.weights)
    return weights, stable


def _in_shape(weights: Floats, shape: str) -> Floats:
    """The weights without the rounding by which they miss their constraints."""
    constraints = shape_constraints(shape, len(weights))
    whole = np.vstack([np.eye(len(weights))[: len(weights) - len(constraints)], constraints])
    values = whole @ weights
    values[len(weights) - len(constraints) :] = np.maximum(constraints @ weights, 0)
    return np.asarray(np.linalg.solve(whole, values))


def _totals(fit: Additive, sample: Sample, body: Linear) -> Totals:
    """The totals of least squares."""
    quadratic, target, mean = fit.shrunk.quadratic, sample.target.node, sample.target_mean

    def squares(fitted: Callable[[Batch], Floats | float]) -> float:
        return weighted_sums(sample, lambda batch: {"squares": (batch.values(target) - fitted(batch)) ** 2})["squares"]

    if (rss := quadratic.at(fit.point)) <= _CANCELLED * quadratic.squares:
        predictor = Predictor(fit.design.plan, body)
        rss = squares(lambda batch: predictor.on_batch(batch)[:, 0])
    return Totals(rss=rss, deviance=rss, tss=squares(lambda _: mean), chi2=rss if sample.sigma else None)


def _uncertainty(fit: Additive, noise: float) -> Uncertainty:
    design, plan, penalty = fit.design, fit.design.plan, fit.shrunk.penalty
    others = other_places(len(plan.terms), plan.categories)
    columns, to_columns = [plan.terms[i] for i in others], design.to_columns()
    to_weights = to_columns.copy()
    if plain := design.plain:
        rows = np.searchsorted(others, plain_places(plan))
        for row, column in zip(rows.tolist(), plain.basis.columns, strict=True):
            columns[row] = column
        to_weights[rows] = np.where(
            np.array(plain.estimated)[:, None], plain.basis.rows_to_terms(to_columns[rows]), np.nan
        )
    if not design.levels:
        factor = noise * fit.shrunk.hessian.whitening
        return Uncertainty(tuple(columns), to_columns @ factor, to_weights @ factor)
    ridge = Ridge(penalty[: design.levels], np.diag(np.sqrt(penalty[design.levels :])))
    hessian = Schur(fit.shrunk.quadratic.gram, ridge, design.first)
    unknowns = Unknowns(plan.terms, design.indexed, tuple(columns), to_columns, to_weights)
    return WideUncertainty(unknowns, hessian, noise, hessian, is_bayesian=True)
