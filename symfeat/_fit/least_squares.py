"""The solver for least squares, plain or penalised. It works on the QR factorisation from one pass over the rows."""

import dataclasses
import functools
import math

import numpy as np

from symfeat._data.table import Floats
from symfeat._errors import DataError, Option
from symfeat._families.family import Family, Scorer, Totals
from symfeat._families.method import PenalisedMethod
from symfeat._fit.factorisation import Factorisation, factorise_target
from symfeat._fit.forms import Forms, linear_body
from symfeat._fit.inference import check_not_swamped, uncertainty, warn_if_cancelling, warn_redundant
from symfeat._fit.ordinary import Estimate, ordinary
from symfeat._fit.penalty import check_penalised_size, selected, term_penalties
from symfeat._fit.redundancy import exact_expansion
from symfeat._fit.scores import FittedScore, LinearScore
from symfeat._fit.solution import Solution
from symfeat._formula.sums import Tolerance
from symfeat._model.report import residual_variance
from symfeat._plan.plan import Plan
from symfeat._rows.sample import Batch, Sample
from symfeat._solvers.elastic_net import ElasticNet
from symfeat._solvers.least_squares import solve_ols
from symfeat._solvers.problem import Exact


def solve(plan: Plan, sample: Sample, family: Family, method: PenalisedMethod) -> Solution:
    if method.penalised:
        check_penalised_size(len(plan.terms))
        return penalised_solution(factorise_target(plan, sample, centred=not method.penalize_constant), family, method)
    factored = factorise_target(plan, sample, refined=True)
    estimate = ordinary(factored)
    warn_redundant(plan, sample, estimate.estimated)
    return solution_of(factored, estimate, family)


def penalised_solution(factored: Factorisation, family: Family, method: PenalisedMethod) -> Solution:
    return solution_of(factored, _penalised(factored, method), family)


def _penalised(factored: Factorisation, method: PenalisedMethod) -> Estimate:
    basis, qr, weight = factored.basis, factored.qr, factored.sample.census.weight
    if not method.standardize:
        check_not_swamped(factored.plan, factored.sample, len(solve_ols(qr, basis.noise).independent))
    penalties = term_penalties(method, factored.plan.terms, qr.factor, basis.expansion, basis.span.constant, weight)
    shrunk = ElasticNet(qr, exact_expansion(factored, penalties), penalties, written=basis.expansion)
    if not shrunk.converged:
        raise DataError("These terms are too nearly dependent for this penalty. Try ", Option("standardize", True), ".")
    return Estimate(
        factored.uncentred(shrunk.weights),
        shrunk.coefficients,
        shrunk.covariance_factor,
        qr.rss_at(shrunk.coefficients),
        shrunk.parameters,
        selected(shrunk.weights, penalties),
        penalties,
        shrunk.inverse_factor,
    )


def solution_of(factored: Factorisation, estimate: Estimate, family: Family, notes: tuple[str, ...] = ()) -> Solution:
    sample = factored.sample
    spread = math.sqrt(factored.qr.target_squares / sample.census.weight)
    warn_if_cancelling(sample, factored.basis, estimate.coefficients[:, None], spread)
    forms, totals = described(factored, family, estimate.weights, estimate.coefficients, estimate.rss)
    sigma = noise_of(sample, estimate.rss, estimate.parameters)
    inverse = estimate.factor if estimate.inverse_factor is None else estimate.inverse_factor
    of_hessian = None if sigma > 0 and inverse is estimate.factor else inverse
    errors = functools.partial(uncertainty, factored.basis, [estimate.factor * sigma], [estimate.estimated], of_hessian)
    origin = uncentred(factored, estimate.coefficients)
    score = FittedScore.at_origin(sample, LinearScore(factored.basis, inverse, origin=origin))
    dimension = sum(estimate.estimated) if estimate.penalties is None else len(factored.basis)
    body = linear_body([forms], estimate.penalties, errors)
    return Solution(factored.plan, body, totals, estimate.parameters, dimension, notes=notes, score=score)


def described(
    factored: Factorisation,
    family: Family,
    weights: list[Exact],
    coefficients: Floats,
    rss: float,
    scorer: Scorer | None = None,
    spans_constant: bool = False,
) -> tuple[Forms, Totals]:
    """The forms of a fit's formula, and its totals. The last two arguments are for a fit that has further terms."""
    sample = factored.sample
    variation, has_constant = _variation(factored)
    is_centred = has_constant or spans_constant
    tss = variation if is_centred else factored.qr.target_squares
    totals = Totals(rss=rss, deviance=rss, tss=tss, tss_is_centred=is_centred, chi2=rss if sample.sigma else None)
    effects = factored.qr.factor / math.sqrt(sample.census.weight)
    tolerance = _tolerance(factored, coefficients, rss, variation)
    forms = Forms(factored.plan.terms, factored.basis, factored.column_bounds, weights, effects, tolerance)
    if sample.target_range == (-1, 1):  # It may be two classes.
        scorer = scorer or functools.partial(Batch.evaluate, terms=(forms.stable.nested(),))
        totals = dataclasses.replace(totals, misclassified=family.totals(sample, scorer).misclassified)
        forms = dataclasses.replace(forms, boundary_share=None if totals.misclassified is None else 0.1)
    return forms, totals


def noise_of(sample: Sample, rss: float, parameters: float) -> float:
    return 1.0 if sample.sigma else math.sqrt(residual_variance(rss, sample.census.rows, parameters))


def uncentred(factored: Factorisation, coefficients: Floats) -> Floats:
    """The coefficients of the basis for the target itself, from those for the target less its centre."""
    coefficients = coefficients.copy()
    if factored.design.centre:
        coefficients[factored.basis.span.constant] += factored.design.centre
    return coefficients


def _variation(factored: Factorisation) -> tuple[float, bool]:
    """The target's sum of squares about its mean, and whether the terms span the constant."""
    qr, basis, weight = factored.qr, factored.basis, factored.sample.census.weight
    if basis.span.constant is not None:
        ones = qr.factor[:, basis.span.constant]
        rest = qr.projection - ones * (ones @ qr.projection) / (ones @ ones)
        return float(rest @ rest) + qr.rss, True
    # They may still do so on these rows, as a full set of dummy columns does.
    of_columns, total, squares = factored.design.column_sums(factored.sample.target_centre)
    ones = solve_ols(qr, basis.noise).inverse_factor.T @ of_columns
    return max(squares - total**2 / weight, 0.0), bool(ones @ ones > weight * (1 - 1e-13))


def _tolerance(factored: Factorisation, coefficients: Floats, rss: float, variation: float) -> Tolerance:
    """5% of the residual RMS; or 1e-9 of the target's spread, or the rounding floor, if that is more."""
    sample, coefficients = factored.sample, uncentred(factored, coefficients)
    rounding = 1e-14 * float(factored.qr.lengths @ np.abs(coefficients)) / 2
    floor = max(1e-9 * math.sqrt(variation), rounding)
    # Rows of small weight count for little here, but the formula should serve them too.
    margin = (0.98 if sample.weight is None else 0.25) / math.sqrt(sample.census.weight)
    return Tolerance(margin * max(0.05 * math.sqrt(rss), floor), 0.25 * margin * floor, 2)
