"""One fit of a generalised linear model, by iteratively reweighted least squares (IRLS), which is Newton's method."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from symfeat._basis.basis import Basis
from symfeat._data.table import Floats
from symfeat._families.family import Family
from symfeat._families.method import MaximumLikelihood
from symfeat._fit.inference import uncertainty
from symfeat._fit.likelihood import CompiledLikelihood, Likelihood
from symfeat._fit.many_classes import ManyClasses
from symfeat._fit.penalty import selected
from symfeat._fit.scores import FittedScore
from symfeat._fit.softmax import SoftmaxLikelihood
from symfeat._fit.whitening import Whitening, check_size
from symfeat._formula.sums import Tolerance
from symfeat._language.nodes import ONE
from symfeat._model.fitted import Linear, Uncertainty
from symfeat._model.report import residual_variance
from symfeat._plan.plan import Plan
from symfeat._rows.sample import Sample
from symfeat._solvers.gradient_descent import gradient_descent
from symfeat._solvers.hessian import DenseHessian
from symfeat._solvers.least_squares import EXACT
from symfeat._solvers.linalg import LEAST_CURVATURE, square_root, sum_of_squares
from symfeat._solvers.newton import Minimum, Objective, Point, newton
from symfeat._solvers.problem import Exact, exact, quotient, to_floats
from symfeat._solvers.proximal import ElasticNetPenalty


@dataclass(frozen=True)
class IrlsResult:
    body: Linear
    parameters: float
    minimum: Minimum
    family: Family  # with its dispersion
    estimated: Sequence[bool]  # False for each term that is redundant
    score: FittedScore | None  # if there is one score, and its coordinates hold it
    is_accurate: bool  # whether that is as good as the model's own predictions
    drift: Floats | None  # of each score's weights, as in `Minimum`
    whitening: Whitening | None = None  # if no category is an index


class _Covariance(NamedTuple):
    find_factor: Callable[[], Floats]  # for the coefficients of the basis, at the dispersion 1
    parameters: float
    inverse_root: Floats  # of the Hessian with the penalty, in the coordinates


def irls(
    plan: Plan, sample: Sample, family: Family, method: MaximumLikelihood, penalties: Floats | None,
    earlier: IrlsResult | None = None,
) -> IrlsResult:  # fmt: skip
    """`penalties` is the penalty on each term, if it has been worked out already.

    An `earlier` fit of these terms and rows, under another penalty, gives a warm start.
    """
    contrasts = family.contrasts(sparse=bool(method.l1))
    count, census = contrasts.shape[1], sample.census
    check_size(len(plan.terms), census.rows, count, method.penalised)
    whitening = (earlier and earlier.whitening) or Whitening(plan, sample, family)
    if method.penalised and penalties is None:
        penalties = whitening.penalties(method)

    # 1. Set up the objective.
    loss = (CompiledLikelihood if whitening.is_well_conditioned else Likelihood)(sample, whitening.score, family)
    many = None
    if count > 1:
        loss = SoftmaxLikelihood(sample, whitening.score, family, contrasts=contrasts)
        many = None if method.descends else ManyClasses.of(loss, penalties)
    penalty, start = None, earlier.minimum.point if earlier else Point(np.tile(whitening.start, count))
    if penalties is not None and many is None:
        penalty = whitening.penalty(penalties, count)
        start = penalty.started(start)
    movement: Callable[[Floats], float] = sum_of_squares  # Helmert's contrasts are orthonormal, and sum to zero.
    if count == len(contrasts) > 1:
        movement = functools.partial(_movement, contrasts - contrasts.mean(axis=0))
    objective = Objective(loss, census.weight / census.rows, movement, penalty, family.tolerance, penalty is None)

    # 2. Minimise it.
    minimum = many.minimum(objective) if many else (gradient_descent if method.descends else newton)(objective, start)
    point, hessian = minimum.point, minimum.hessian
    covariance_by: Callable[[DenseHessian], _Covariance] = functools.partial(_smooth_covariance, whitening, many)
    if penalty is not None:
        covariance_by = functools.partial(_shrunk_covariance, penalty, point, loss(point.coordinates, False).gradient)
    covariance = covariance_by(hessian)
    # The penalty may curve where the loss does not.
    inverses = hessian.roots[1], covariance.inverse_root
    if minimum.outcome == "converged" and all(_is_flat(hessian, inverse, movement) for inverse in inverses):
        minimum = replace(minimum, outcome="flat")

    # 3. Estimate any dispersion. The errors come from the expected Hessian, and not from the observed one.
    dispersion, of_hessian = 1.0, None
    if family.takes_expected_hessian:
        expected = replace(loss, is_expected=True)(point.coordinates, True)
        covariance = covariance_by(expected.hessian)
        if family.estimates_dispersion:
            dispersion = residual_variance(expected.value, census.rows, covariance.parameters)
        of_hessian = None if penalty else whitening.matrix @ hessian.roots[1]

    # 4. Write the weights of each score.
    centred = _centred_constant(whitening, method, contrasts)
    curvature = float(hessian.matrix.diagonal().mean())
    rounding = EXACT * (1 + math.sqrt(sum_of_squares(point.coordinates) / census.weight))
    is_exact = not family.classes and _scatter(minimum, census.weight, curvature) < rounding
    weights = _weights_by_score(whitening, point, contrasts, centred, 4 * rounding * is_exact)
    estimated = [whitening.estimated if penalties is None else selected(row, penalties) for row in weights]
    errors = functools.partial(
        _uncertainty, whitening.basis, contrasts, centred, covariance.find_factor, dispersion, estimated, of_hessian
    )
    printing = printing_tolerance(family, minimum, census.weight, curvature)
    drift = None
    if minimum.drift is not None:
        drift = contrasts @ whitening.basis.rows_to_terms(whitening.matrix @ minimum.drift.reshape(count, -1).T).T
    return IrlsResult(
        whitening.body(weights, printing, penalties, errors),
        covariance.parameters,
        minimum,
        replace(family, dispersion=dispersion),
        whitening.estimated,
        FittedScore(sample, whitening.score, point.coordinates, hessian) if count == 1 and not penalty else None,
        whitening.is_well_conditioned,
        drift,
        whitening,
    )


def printing_tolerance(family: Family, minimum: Minimum, weight: float, curvature: float) -> Tolerance:
    """How far a printed score may move. `curvature` is that of a typical row of weight 1."""
    allowed = family.score_tolerance(_scatter(minimum, weight, curvature))
    return Tolerance(allowed, max(1e-7 * allowed, 1e-12), 1)


def _scatter(minimum: Minimum, weight: float, curvature: float) -> float:
    """The size of a typical residual, on the scale of the score."""
    return math.sqrt(2 * max(minimum.history[-1], 0) / weight / max(curvature, 1e-300))


def _movement(effects: Floats, steps: Floats) -> float:
    """With several scores only their differences count, so `effects` has the contrasts about their means."""
    return sum_of_squares(effects @ steps.reshape(effects.shape[1], -1))


def _is_flat(hessian: DenseHessian, inverse_root: Floats, movement: Callable[[Floats], float]) -> bool:
    """Whether the curvature in some direction is lost in rounding, so that a short step proves nothing."""
    root = hessian.roots[0]
    return movement(inverse_root) * float(np.einsum("ij,ij->i", root, root).max()) > 0.1 / LEAST_CURVATURE


def _shrunk_covariance(
    penalty: ElasticNetPenalty, point: Point, gradient: Floats, hessian: DenseHessian
) -> _Covariance:
    """It is that of the penalised least-squares problem of one more step."""
    shrunk = penalty.shrunk(hessian.roots[0], point.coordinates - hessian.solve(gradient), point)
    factor = shrunk.covariance_factor
    return _Covariance(lambda: factor, shrunk.parameters, penalty.to_coordinates @ shrunk.inverse_factor)


def _smooth_covariance(whitening: Whitening, many: ManyClasses | None, hessian: DenseHessian) -> _Covariance:
    """This is the sandwich formula, where any ridge gave the share shrinkage.T @ shrinkage of the curvature."""
    inverse, to_columns = hessian.roots[1], whitening.matrix
    if many is None or not len(ridge := many.ridge):
        return _Covariance(lambda: _for_each_contrast(to_columns, inverse), float(len(inverse)), inverse)

    def find_factor() -> Floats:
        shrinkage = _for_each_contrast(ridge, inverse)
        from_rows = square_root(np.eye(len(inverse)) - shrinkage.T @ shrinkage)[0]
        return _for_each_contrast(to_columns, inverse @ from_rows.T)

    shrunk = sum(sum_of_squares(ridge @ rows) for rows in inverse.reshape(-1, ridge.shape[1], len(inverse)))
    return _Covariance(find_factor, len(inverse) - shrunk, inverse)


def _for_each_contrast(matrix: Floats, square: Floats) -> Floats:
    """The matrix times each contrast's rows of a square one."""
    return (matrix @ square.reshape(-1, matrix.shape[1], len(square))).reshape(-1, len(square))


def _centred_constant(whitening: Whitening, method: MaximumLikelihood, contrasts: Floats) -> int | None:
    """The place of the constant among the terms, if only its differences between scores are estimated."""
    terms = whitening.factored.plan.terms
    is_free = len(contrasts) > 1 and method.l1 and not method.penalize_constant and ONE in terms
    return terms.index(ONE) if is_free else None


def _weights_by_score(
    whitening: Whitening, point: Point, contrasts: Floats, centred: int | None, noise: float
) -> list[list[Exact]]:
    count = contrasts.shape[1]
    if point.weights:
        weights = np.frompyfunc(exact, 1, 1)(contrasts) @ np.array(point.weights, object).reshape(count, -1)
    else:
        by_score = contrasts @ point.coordinates.reshape(count, -1)
        weights = np.array([whitening.weights(row, noise) for row in by_score], object)
    if centred is not None:
        weights[:, centred] -= quotient(weights[:, centred].sum(), len(weights))
    return list(weights.tolist())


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
        common = basis.rows_to_terms(factors.mean(axis=0))[centred]
        unit = [int(i == centred) for i in range(len(basis))]
        factors = factors - np.outer(to_floats(basis.from_terms(unit)), common)
    return uncertainty(basis, np.tensordot(contrasts, factors, 1), estimated, of_hessian)
