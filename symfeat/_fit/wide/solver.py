"""Least squares and IRLS, plain or under a ridge penalty, where some categories are wide.

Whatever this way cannot do as accurately as the dense solvers, it leaves to them.
"""

import contextlib
import dataclasses
import functools
import math

import numpy as np

from symfeat._data.table import Floats
from symfeat._families.family import Family
from symfeat._families.method import MaximumLikelihood, Method, PenalisedMethod
from symfeat._fit import least_squares, maximum_likelihood
from symfeat._fit.factorisation import factorise_target
from symfeat._fit.forms import Forms
from symfeat._fit.inference import warn_redundant
from symfeat._fit.irls import IrlsResult, printing_tolerance
from symfeat._fit.likelihood import Likelihood
from symfeat._fit.penalty import MAX_PENALISED_TERMS
from symfeat._fit.scores import FittedScore
from symfeat._fit.solution import Solution, Solver
from symfeat._fit.whitening import factorise_start
from symfeat._fit.wide.forms import WideForms
from symfeat._fit.wide.problem import Problem
from symfeat._language import nodes
from symfeat._model.fitted import Linear
from symfeat._model.report import residual_variance
from symfeat._model.wide import Unknowns, WideUncertainty
from symfeat._plan.plan import Plan
from symfeat._rows.sample import Sample
from symfeat._solvers.newton import Objective, Point, newton
from symfeat._solvers.problem import Exact, exact
from symfeat._solvers.schur import Ridge, Schur

# On fewer rows than this, or fewer rows times terms, a dense fit is quick and is refined in double-double.
_FEWEST_ROWS, _FEWEST_VALUES = 1000, 2e5


def suits(plan: Plan, method: Method) -> bool:
    """Whether the terms and the method allow a category to be an index."""
    if (wide := plan.wide) is None or not isinstance(method, PenalisedMethod) or not method.is_smooth:
        return False
    # A category with all its levels may stand for the constant, about which the other terms would be standardised.
    is_centred = not (method.standardize and method.penalised) or nodes.ONE in wide.rest.terms
    return is_centred and len(plan.terms) - len(wide.indexed.categories[0]) <= MAX_PENALISED_TERMS


def solve(dense: Solver, plan: Plan, sample: Sample, family: Family, method: PenalisedMethod) -> Solution:
    rows = sample.census.rows
    if len(family.classes) <= 2 and rows >= _FEWEST_ROWS and rows * len(plan.terms) > _FEWEST_VALUES:
        with contextlib.suppress(np.linalg.LinAlgError):
            if isinstance(method, MaximumLikelihood):
                return _irls(_problem(plan, sample, method, family), family, method)
            return _least_squares(_problem(plan, sample, method), family)
    return dense(plan, sample, family, method)


def _require(is_accurate: bool) -> None:
    """Hand the fit to the dense solver, as a singular complement does, unless the sums are accurate enough."""
    if not is_accurate:
        raise np.linalg.LinAlgError("The Schur complement is too ill-conditioned.")


def _problem(plan: Plan, sample: Sample, method: PenalisedMethod, for_irls: Family | None = None) -> Problem:
    """The least-squares problem for the target, or for the start of a family's IRLS."""
    wide = plan.wide
    assert wide is not None
    firsts = tuple(plan.terms[category.places[0]] for category in wide.indexed.categories)
    sample.reduce(lambda batch: batch.check_finite(firsts, batch.evaluate(firsts)), lambda *_: None)
    sample = sample.same_rows(size=wide.rest.size)
    if for_irls:
        factored = factorise_start(wide.rest, sample, for_irls, plan.offsets)
    else:
        centred = not (method.penalised and method.penalize_constant)
        factored = factorise_target(wide.rest, sample, centred=centred, refined=True)
    problem = Problem(plan, wide, factored, method)
    _require(len(problem.ols.independent) > 0)
    # A penalty leaves nothing redundant, and IRLS judges its last Hessian.
    if (method.penalised and for_irls) or problem.is_accurate(problem.schur):
        return problem
    _require(not method.penalised)
    smaller = problem.without_redundant()
    _require(smaller.whitening.size > 0 and smaller.is_accurate(smaller.schur))
    return smaller


def _least_squares(problem: Problem, family: Family) -> Solution:
    """The first step of Newton's method solves it, and the others refine that solution."""
    factored, schur, sample = problem.factored, problem.schur, problem.factored.sample
    census, penalised = sample.census, problem.method.penalised
    unit = factored.qr.target_squares / census.rows
    objective = Objective(functools.partial(problem.loss, problem.squares), unit, schur.gram.squares, tolerance=1e-18)
    minimum = newton(objective, Point(-schur.solve(problem.sums.gradient)))
    point = minimum.point.coordinates
    rss = max(2 * (minimum.history[-1] - schur.ridge.value(point)), 0.0)
    _require(not (problem.is_small and rss < 1e-12 * factored.qr.target_squares))

    centre = least_squares.uncentred(factored, np.zeros(len(factored.basis)))
    score = FittedScore(sample, problem.score(origin=centre), point, schur)
    weights = factored.uncentred(_weights(problem, point))
    spans_constant = nodes.ONE in factored.plan.terms or _spans_constant(problem)
    forms, totals = least_squares.described(
        factored, family, weights, problem.coefficients(point), rss, score.values, spans_constant
    )
    parameters = schur.parameters if penalised else int(schur.parameters)
    noise = least_squares.noise_of(sample, rss, parameters)
    body = _body(problem, point, forms, schur, noise, schur)
    warn_redundant(problem.plan, sample, problem.estimated.tolist())
    return Solution(problem.plan, body, totals, parameters, int(problem.estimated.sum()), score=score)


def _spans_constant(problem: Problem) -> bool:
    """Whether the terms fit a column of ones, as all the levels of a category do."""
    gram, likelihood = problem.sums.hessian, problem.squares
    ones = likelihood.sample.same_rows(target=dataclasses.replace(likelihood.sample.target, node=nodes.ONE))
    sums = dataclasses.replace(likelihood, sample=ones).sums(0 * problem.sums.gradient, False)
    # A faint ridge makes up for any redundant terms.
    faint = Ridge(1e-12 * gram.counts, np.diag(1e-6 * np.sqrt(gram.dense.diagonal())))
    explained = sums.gradient @ Schur(gram, faint, problem.schur.first).solve(sums.gradient)
    return bool(explained > 2 * sums.value * (1 - 1e-9))


def _irls(problem: Problem, family: Family, method: MaximumLikelihood) -> Solution:
    plan, factored, first = problem.plan, problem.factored, problem.schur
    sample, census = factored.sample, factored.sample.census
    likelihood = Likelihood(sample, problem.score(plan.offsets) if plan.offsets else problem.squares.score, family)
    loss, unit = functools.partial(problem.loss, likelihood), census.weight / census.rows
    objective = Objective(loss, unit, first.gram.squares, None, family.tolerance, may_diverge=not method.penalised)
    has_start = problem.sums.gradient.any()
    minimum = newton(objective, Point(-first.solve(problem.sums.gradient, 0.0) if has_start else problem.sums.gradient))
    point, hessian, rank = minimum.point.coordinates, minimum.hessian, len(problem.ols.independent)
    curvatures = np.linalg.eigvalsh(hessian.gram.dense[:rank, :rank])
    is_sound = problem.is_accurate(hessian) if minimum.outcome == "converged" else minimum.outcome == "partly separated"
    _require(is_sound and curvatures[0] >= maximum_likelihood.FLAT * curvatures[-1])
    weights = _weights(problem, point)

    covariance, dispersion = hessian, 1.0
    if family.takes_expected_hessian:
        expected = dataclasses.replace(likelihood, is_expected=True).sums(point, True)
        covariance = dataclasses.replace(first, gram=expected.hessian)
        if family.estimates_dispersion:
            dispersion = residual_variance(expected.value, census.rows, covariance.parameters)
    _require(not covariance.is_singular)
    live = first.gram.diagonal > 0
    curvature = float(np.mean(hessian.gram.diagonal[live] / first.gram.diagonal[live]))
    printing = printing_tolerance(family, minimum, census.weight, curvature)
    share = 1.0 if len(family.classes) == 2 and not plan.offsets else None
    forms = Forms(factored.plan.terms, factored.basis, factored.column_bounds, weights, None, printing, share)
    body = _body(problem, point, forms, covariance, math.sqrt(dispersion), None if method.penalised else hessian)
    score = FittedScore(sample, likelihood.score, point, hessian)
    family = dataclasses.replace(family, dispersion=dispersion)
    drift = minimum.drift
    if drift is not None:
        count, places = len(problem.wide.indexed), np.append(problem.wide.indexed.places, problem.wide.others)
        drift = np.append(drift[:count], problem.to_weights @ drift[count:])[None, np.argsort(places)]
    fit = IrlsResult(body, covariance.parameters, minimum, family, problem.estimated.tolist(), score, True, drift)
    return maximum_likelihood.solution_of(plan, sample, method, fit, maximum_likelihood.totals_of(plan, sample, fit))


def _weights(problem: Problem, point: Floats) -> list[Exact]:
    """The weights of the other terms. No column that was kept may have a redundant term inside it."""
    weights = problem.factored.basis.to_terms(list(map(exact, problem.coefficients(point).tolist())))
    is_kept = problem.estimated[problem.wide.others]
    _require(not any(weight for weight, kept in zip(weights, is_kept, strict=True) if not kept))
    return weights


def _body(
    problem: Problem, point: Floats, forms: Forms, covariance: Schur, noise: float, hessian: Schur | None
) -> Linear:
    plan, wide, factored = problem.plan, problem.wide, problem.factored
    to_weights = np.where(problem.estimated[wide.others, None], problem.to_weights, np.nan)
    unknowns = Unknowns(plan.terms, wide.indexed, factored.basis.columns, problem.whitening, to_weights)
    uncertainty = WideUncertainty(unknowns, covariance, noise, hessian)
    axes = factored.qr.factor @ problem.whitening[:, : len(problem.ols.independent)]
    levels, weight = point[: len(wide.indexed)], factored.sample.census.weight
    whole = WideForms(levels, forms, uncertainty, problem.order, problem.sums.hessian, axes, weight)
    return whole.body(problem.penalties)
