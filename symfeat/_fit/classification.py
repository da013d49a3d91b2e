"""Logistic regression and the perceptron from start to finish."""

import dataclasses
import math
import operator
from fractions import Fraction
from typing import Any

import numpy as np

from symfeat._compiler.perceptron import run_perceptron
from symfeat._data.table import Floats
from symfeat._design.classes import Classes
from symfeat._design.likelihood import Likelihood
from symfeat._design.reduction import reduce_rows
from symfeat._design.sample import Batch
from symfeat._design.task import Task
from symfeat._errors import DataError, warn
from symfeat._fit.forms import Forms, stable_sum
from symfeat._fit.shared import (
    SHRINKAGE_NOTE,
    checked_weights,
    estimated_terms,
    fitted_on,
    penalties,
    term_factor,
    warn_redundant,
    with_vc_bound,
)
from symfeat._formula.sums import Tolerance
from symfeat._language.nodes import ONE, ZERO
from symfeat._model.assessment import assess
from symfeat._model.fitted import Fitted, Linear, Uncertainty
from symfeat._model.report import Report
from symfeat._solvers import logistic
from symfeat._solvers.least_squares import solve
from symfeat._solvers.logistic import Penaliser, Point
from symfeat._solvers.methods import Logistic, Perceptron
from symfeat._solvers.problem import Exact, Triangle

MAX_UNKNOWNS = 10_000
MAX_PERCEPTRON_VALUES = 200_000_000

_TROUBLE = {
    "separable": (
        "The terms separate the classes perfectly, so the likelihood has no maximum. These weights are finite and "
        "separate the classes, but their size and their standard errors mean nothing. Add a penalty: Logistic(l2=1)."
    ),
    "nearly separable": (
        "The terms separate some of the rows perfectly, so some weights grow without limit, and their size and "
        "standard errors mean nothing. Add a penalty, Logistic(l2=1), or use fewer terms."
    ),
    "stopped": 'The logistic fit has not converged. Add a penalty, use fewer terms, or use solver="newton".',
}


class _Frame:
    """The basis made orthonormal on the weighted rows: coefficients = whitening @ coordinates."""

    def __init__(self, task: Task) -> None:
        self.task, self.classes = task, Classes.of(task.sample, task.target)
        found = reduce_rows(task, ZERO, 0.0)
        self.basis, self.triangle = found.squares.basis, Triangle.from_qr(found.factors[0])
        self.solution = solve(self.triangle, self.basis.noise)
        self.whitening = self.solution.inverse_factor
        self.estimated = estimated_terms(self.basis, self.solution.independent)
        if not self.whitening.size:
            raise DataError("Every term is 0 on every row. Add a term that varies, or keep the intercept.")

    def weights(self, coordinates: Floats) -> list[Exact]:
        return self.basis.to_terms([Fraction(value) for value in (self.whitening @ coordinates).tolist()])

    def fitted(
        self,
        method: Logistic | Perceptron,
        weights: list[list[Exact]],
        allowed: float,
        amounts: Floats,
        uncertainty: Uncertainty | None,
        **more: Any,
    ) -> Fitted:
        """`allowed` is how far a printed score may be from the fitted one, on any training row."""
        task, basis, census = self.task, self.basis, self.task.sample.census
        stable = tuple(stable_sum(basis, row, basis.from_terms(row)) for row in weights)
        tolerance, share = Tolerance(allowed, 1e-7 * allowed, 1), 1.0 if len(weights) == 1 else None
        body = Linear(
            np.array([checked_weights(task, *pair) for pair in zip(weights, stable, strict=True)]),
            stable,
            tuple(
                Forms(task.bound.terms, basis, *pair, None, tolerance, share)
                for pair in zip(weights, stable, strict=True)
            ),
            amounts,
            uncertainty,
        )
        draft = fitted_on(
            task, method, body, Report(rows=census.rows, dropped=census.dropped), classes=self.classes.labels, **more
        )
        report = assess(draft, task.sample, task.target)
        return dataclasses.replace(draft, report=with_vc_bound(report, self.whitening.shape[1], len(weights) == 1))


def _contrasts(classes: int, method: Logistic) -> Floats:
    """Adding one function to every class's score changes nothing, so the scores are made to sum to zero."""
    if classes == 2:
        return np.array([[0.0], [1.0]])
    if method.l1:
        return np.eye(classes)  # the lasso settles that itself, and its zeros belong to single classes
    # Helmert's are orthonormal, so they leave a ridge penalty as it is.
    helmert = np.triu(np.ones((classes, classes - 1))) - np.eye(classes, classes - 1, -1) * np.arange(1, classes)
    helmert /= np.linalg.norm(helmert, axis=0)
    return helmert


def fit_logistic(task: Task, method: Logistic) -> Fitted:
    frame = _Frame(task)
    basis, census, contrasts = frame.basis, task.sample.census, _contrasts(len(frame.classes.labels), method)
    count, (width, rank) = contrasts.shape[1], frame.whitening.shape
    if count * rank > MAX_UNKNOWNS:
        raise DataError(f"This fit has {count * rank:,} weights, and the limit is {MAX_UNKNOWNS:,}. Use fewer terms.")
    amounts, penaliser = np.zeros((2, width)), None
    if method.penalised:
        factor = frame.triangle.factor
        amounts[:] = penalties(method, task.bound.terms, factor, basis.expansion, basis.span.constant, census.weight)
        expansion = [{i + a * width: c for i, c in shares.items()} for a in range(count) for shares in basis.expansion]
        penaliser = Penaliser(
            np.kron(np.eye(count), (factor @ frame.whitening).T @ factor).astype(np.float64),
            expansion,
            *np.tile(amounts, count),
        )
    else:
        warn_redundant(task, basis, frame.estimated)
    loss = Likelihood(task.sample, basis, frame.classes, contrasts, frame.whitening, frame.solution.condition > 1e3)
    result = _minimised(loss, Point(np.zeros(count * rank), [0] * (count * width)), method, penaliser)
    notes = [_TROUBLE[result.outcome]] if result.outcome in _TROUBLE else []
    for note in notes:
        warn(note)

    assert result.hessian is not None
    root, inverse = logistic.square_root(result.hessian)
    if penaliser is None or result.point.weights is None:
        solved = [frame.weights(row) for row in result.point.coordinates.reshape(count, rank)]
        factor, parameters = np.kron(np.eye(count), frame.whitening) @ inverse, float(count * rank)
    else:
        solved = [list(result.point.weights[a * width : (a + 1) * width]) for a in range(count)]
        goal = result.point.coordinates - inverse @ (inverse.T @ loss(result.point.coordinates, False).gradient)
        curved = penaliser.nearest(root, goal, result.point)[1]
        shrunk = root @ penaliser.to_coordinates @ curved
        factor, parameters = curved @ shrunk.T, float(np.sum(shrunk**2))
        notes.append(SHRINKAGE_NOTE)
    weights, factors = _by_class(task, method, contrasts, solved, factor.reshape(count, width, -1))
    kept = [
        [bool(w or not l1) for w, l1 in zip(row, amounts[0], strict=True)] if method.penalised else frame.estimated
        for row in weights
    ]
    of_weights = [term_factor(basis, *pair) for pair in zip(factors, kept, strict=True)]
    uncertainty = Uncertainty(basis.columns, np.vstack(list(factors)), np.vstack(of_weights))
    # A probability moves by at most a quarter of its score's error, or half of the largest among several scores.
    fitted = frame.fitted(
        method,
        weights,
        0.0196 if count == 1 else 0.0098,
        amounts,
        uncertainty,
        history=result.history,
        notes=tuple(notes),
    )
    deviance = 2 * (fitted.report.nll or 0.0)
    report = dataclasses.replace(
        fitted.report,
        aic=deviance + 2 * parameters,
        bic=deviance + math.log(census.rows) * parameters,
        parameters=parameters,
        converged=result.outcome == "converged",
        iterations=len(result.history) - 1,
    )
    return dataclasses.replace(fitted, report=report)


def _minimised(loss: Likelihood, start: Point, method: Logistic, penaliser: Penaliser | None) -> logistic.Result:
    unit = loss.sample.census.weight / loss.sample.census.rows
    if method.solver == "newton":
        return logistic.newton(loss, start, unit, penaliser)
    result = logistic.descend(loss, start, unit, penaliser)
    if result.outcome == "separable":
        return dataclasses.replace(result, hessian=loss(result.point.coordinates, True).hessian)
    # The gradient alone cannot tell a minimum from a long flat valley, so Newton's method is asked for a verdict.
    check = logistic.newton(loss, result.point, unit, penaliser)
    reached = result.history[-1] - check.history[-1] <= 1e-6 * max(unit, result.history[-1])
    outcome = check.outcome if reached or check.outcome != "converged" else "stopped"
    return dataclasses.replace(result, outcome=outcome, hessian=check.hessian)


def _by_class(
    task: Task, method: Logistic, contrasts: Floats, solved: list[list[Exact]], factors: Floats
) -> tuple[list[list[Exact]], Floats]:
    if len(contrasts) == 2:
        return solved, factors
    weights = [
        [sum(map(operator.mul, map(Fraction, row), column)) for column in zip(*solved, strict=True)]
        for row in contrasts.tolist()
    ]
    if method.l1 and not method.penalize_constant and ONE in task.bound.terms:
        at = task.bound.terms.index(ONE)
        mean = Fraction(sum(row[at] for row in weights)) / len(weights)
        for row in weights:
            row[at] -= mean
    return weights, np.tensordot(contrasts, factors, 1)


def fit_perceptron(task: Task, method: Perceptron) -> Fitted:
    frame, census = _Frame(task), task.sample.census
    if len(frame.classes.labels) > 2:
        raise DataError(f"A perceptron separates two classes, not {len(frame.classes.labels)}. Use Logistic().")
    if census.rows * len(frame.basis) > MAX_PERCEPTRON_VALUES:
        raise DataError(
            f"A perceptron holds its terms in memory, and rows times terms passes the limit of "
            f"{MAX_PERCEPTRON_VALUES:,}. Use Logistic(), which streams."
        )
    warn_redundant(task, frame.basis, frame.estimated)
    unit = math.sqrt(census.weight)  # which gives every column a mean square of 1

    def rows(batch: Batch) -> list[Floats]:
        values = batch.evaluate(frame.basis.columns) @ (frame.whitening * unit)
        return [np.vstack([values.T, 2.0 * frame.classes.indices(batch) - 1, batch.weights])]

    table = np.hstack(task.sample.reduce(rows, operator.add, len(frame.basis)))
    matrix, signs, counts = table[:-2].T, table[-2], table[-1]
    start = (signs * counts) @ matrix / census.weight  # least squares, as the columns are orthonormal
    last, best, updates = run_perceptron(matrix, signs, counts, start, method)
    chosen = best if method.pocket else last
    scores = matrix @ chosen
    converged = bool(((scores >= 0) == (signs > 0)).all())
    if not (converged or method.pocket):
        warn(
            f"The perceptron has not converged in {updates:,} updates, and its last weights may be poor. "
            "The classes may not be separable: use pocket=True, or raise max_updates."
        )
    # No printed score may cross zero on a training row.
    allowed = max(0.9 * float(np.abs(scores).min()), 1e-9 * float(np.abs(scores).max()), 1e-300)
    fitted = frame.fitted(method, [frame.weights(chosen * unit)], allowed, np.zeros((2, len(frame.basis))), None)
    report = dataclasses.replace(fitted.report, parameters=matrix.shape[1], converged=converged, iterations=updates)
    return dataclasses.replace(fitted, report=report)
