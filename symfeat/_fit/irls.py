"""One fit of a generalised linear model, by iteratively reweighted least squares (IRLS), which is Newton's method."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from symfeat._basis.basis import Basis
from symfeat._data.table import Floats
from symfeat._errors import DataError
from symfeat._families.family import Family
from symfeat._families.method import MaximumLikelihood
from symfeat._fit.inference import uncertainty
from symfeat._fit.likelihood import Likelihood
from symfeat._fit.many_classes import ManyClasses
from symfeat._fit.penalty import check_penalised_size, selected, term_penalties
from symfeat._fit.whitening import WELL_CONDITIONED, Whitening
from symfeat._formula.sums import Tolerance
from symfeat._language.nodes import ONE
from symfeat._model.fitted import Linear, Uncertainty
from symfeat._model.report import residual_variance
from symfeat._plan.plan import Plan
from symfeat._rows.sample import Sample
from symfeat._solvers.linalg import square_root
from symfeat._solvers.newton import Minimum, Objective, PenalisedObjective, Point, gradient_descent, newton
from symfeat._solvers.problem import Exact, exact, quotient, to_floats

MAX_UNKNOWNS = 10_000


@dataclass(frozen=True)
class IrlsResult:
    body: Linear
    parameters: float
    minimum: Minimum
    whitening: Whitening
    dispersion: float
    find_inverse_factor: Callable[[], Floats]  # of the observed Hessian, if there is no penalty


def irls(plan: Plan, sample: Sample, family: Family, method: MaximumLikelihood, penalties: Floats | None) -> IrlsResult:
    """`penalties` is the penalty on each term, if it has been worked out already."""
    contrasts = family.contrasts(sparse=bool(method.l1))
    count, census = contrasts.shape[1], sample.census
    check_size(len(plan.terms), census.rows, count, method.penalised)
    whitening = Whitening(plan, sample, family)
    basis = whitening.basis
    whiten_rows = whitening.condition > WELL_CONDITIONED  # or else columns are squared first, and whitened afterwards
    loss = Likelihood(sample, basis, family, contrasts, whitening.matrix, whiten_rows, plan.offsets)
    # With several scores, only their differences count.
    effects = contrasts - contrasts.mean(axis=0) if len(contrasts) > 1 else contrasts
    objective, start = (
        Objective(loss, census.weight / census.rows, effects),
        Point(np.concatenate([whitening.start] * count)),
    )
    if method.penalised and penalties is None:
        factor, constant = whitening.factored.qr.factor, basis.span.constant
        penalties = term_penalties(method, plan.terms, factor, basis.expansion, constant, census.weight)
    many = None if method.descends else ManyClasses.of(loss, penalties)
    if penalties is not None and many is None:
        objective, start = penalised(objective, start, whitening, penalties, count)

    tolerance = 1e-12 if family.is_convex else 1e-20
    if method.descends:
        minimum = gradient_descent(objective, start)
    elif many:
        minimum = many.minimum(objective, tolerance)
    else:
        minimum = newton(objective, start, tolerance)

    solved, find_factor, parameters = _estimates(objective, minimum, whitening, count, many)
    dispersion, find_inverse = 1.0, find_factor
    if family.estimates_dispersion:
        expected = replace(loss, is_expected=True)(minimum.point.coordinates, True)
        _, find_factor, parameters = _estimates(
            objective, replace(minimum, hessian=expected.hessian, roots=None), whitening, count
        )
        dispersion = residual_variance(expected.value, census.rows, parameters)
    centred = _centred_constant(whitening, method, contrasts)
    weights = _weights_by_score(contrasts, centred, solved)
    estimated = [whitening.estimated if penalties is None else selected(row, penalties) for row in weights]
    curvature = float(minimum.hessian.trace()) / len(minimum.hessian)
    noise = math.sqrt(2 * max(minimum.history[-1], 0) / census.weight / max(curvature, 1e-300))
    allowed = family.score_tolerance(noise)
    printing = Tolerance(allowed, max(1e-7 * allowed, 1e-12), 1)
    of_hessian = find_inverse() if family.estimates_dispersion and not method.penalised else None
    errors = functools.partial(_uncertainty, basis, contrasts, centred, find_factor, dispersion, estimated, of_hessian)
    return IrlsResult(
        whitening.body(weights, printing, penalties, errors), parameters, minimum, whitening, dispersion, find_inverse
    )


def check_size(terms: int, rows: int, count: int, penalised: bool) -> None:
    """Without a penalty, each of `count` contrasts has at most as many unknowns as there are rows."""
    if penalised:
        check_penalised_size(terms)
    if (unknowns := count * (terms if penalised else min(terms, rows))) > MAX_UNKNOWNS:
        raise DataError(f"This fit has {unknowns:,} weights, and the limit is {MAX_UNKNOWNS:,}. Use fewer terms.")


def penalised(
    plain: Objective, start: Point, whitening: Whitening, penalties: Floats, count: int
) -> tuple[Objective, Point]:
    """Each of `count` contrasts has its own weights, under the same penalty."""
    basis, factor = whitening.basis, whitening.factored.qr.factor
    expansion = [{i + a * len(basis): c for i, c in shares.items()} for a in range(count) for shares in basis.expansion]
    to_coordinates = np.kron(np.eye(count), (factor @ whitening.matrix).T @ factor).astype(np.float64)
    tiled = np.tile(penalties, count)
    objective = PenalisedObjective(plain.loss, plain.unit, plain.effects, expansion, tiled, to_coordinates)
    if not start.coordinates.any():
        return objective, Point(start.coordinates, [0] * len(expansion))
    return objective, objective.nearest(np.eye(len(start.coordinates)), start.coordinates, start)


def _estimates(
    objective: Objective, minimum: Minimum, whitening: Whitening, count: int, many: ManyClasses | None = None
) -> tuple[list[list[Exact]], Callable[[], Floats], float]:
    """The weights of each contrast, a factor of the covariance of the coefficients, and the number of parameters."""
    point, (root, inverse) = minimum.point, minimum.square_root
    if not isinstance(objective, PenalisedObjective):
        solved, matrix = [whitening.weights(row) for row in point.coordinates.reshape(count, -1)], whitening.matrix
        ridge = np.zeros((0, whitening.rank)) if many is None else many.ridge
        shrinkage = (ridge @ inverse.reshape(count, whitening.rank, -1)).reshape(-1, len(inverse))
        find_factor = functools.partial(_covariance_factor, matrix, inverse, shrinkage)
        return solved, find_factor, len(inverse) - float(np.vdot(shrinkage, shrinkage))
    goal = point.coordinates - inverse @ (inverse.T @ objective.loss(point.coordinates, False).gradient)
    shrunk, width = objective.shrunk(root, goal, point), len(whitening.basis)
    solved = [list(point.weights[a * width : (a + 1) * width]) for a in range(count)]
    return solved, shrunk.covariance_factor.view, shrunk.parameters


def _covariance_factor(whitening: Floats, inverse: Floats, shrinkage: Floats) -> Floats:
    """By the sandwich formula, where a ridge gave the share shrinkage.T @ shrinkage of the curvature."""
    if len(shrinkage):
        inverse = inverse @ square_root(np.eye(len(inverse)) - shrinkage.T @ shrinkage)[0].T
    return (whitening @ inverse.reshape(-1, whitening.shape[1], len(inverse))).reshape(-1, len(inverse))


def _centred_constant(whitening: Whitening, method: MaximumLikelihood, contrasts: Floats) -> int | None:
    """Its place among the terms, if only the differences of the scores' constants are estimated."""
    terms = whitening.factored.plan.terms
    is_free = len(contrasts) > 1 and method.l1 and not method.penalize_constant and ONE in terms
    return terms.index(ONE) if is_free else None


def _weights_by_score(contrasts: Floats, centred: int | None, solved: list[list[Exact]]) -> list[list[Exact]]:
    if len(contrasts) == 1:
        return solved
    rows, columns = [list(map(exact, row)) for row in contrasts.tolist()], list(zip(*solved, strict=True))
    weights = [[sum(map(operator.mul, row, column)) for column in columns] for row in rows]
    if centred is not None:
        mean = quotient(sum(row[centred] for row in weights), len(weights))
        for row in weights:
            row[centred] -= mean
    return weights


def _uncertainty(
    basis: Basis,
    contrasts: Floats,
    centred: int | None,
    find_factor: Callable[[], Floats],
    dispersion: float,
    estimated: Sequence[Sequence[bool]],
    of_hessian: Floats | None,
) -> Uncertainty:
    factors = (find_factor() * math.sqrt(dispersion)).reshape(contrasts.shape[1], len(basis), -1)
    if centred is not None:
        # The scatter of the constants is that about their mean too.
        common, unit = (
            basis.rows_to_terms(factors.mean(axis=0))[centred],
            [int(i == centred) for i in range(len(basis))],
        )
        factors = factors - np.outer(to_floats(basis.from_terms(unit)), common)
    return uncertainty(
        basis, np.tensordot(contrasts, factors, 1) if len(contrasts) > 1 else factors, estimated, of_hessian
    )
