"""Proximal gradient descent, for a loss that curves by at most 1/2, as the logistic does in orthonormal coordinates."""

import dataclasses

import numpy as np

from symfeat._solvers.newton import Minimum, Objective, Outcome, Penalty, Point, newton

_MOST_STEPS = 20_000
_SAFE_RATE = 2.0  # the inverse of that curvature


def gradient_descent(objective: Objective, start: Point) -> Minimum:
    point, outcome, history = _descended(objective, start)
    if outcome == "separated":
        return Minimum(point, outcome, tuple(history), objective.loss(point.coordinates, True).hessian)
    # The gradient alone cannot tell a minimum from a long flat valley, so Newton's method is asked for a verdict.
    check = newton(objective, point)
    reached = history[-1] - check.history[-1] <= 1e-6 * history[-1]
    outcome = check.outcome if reached or check.outcome != "converged" else "stopped"
    return dataclasses.replace(check, point=point, outcome=outcome, history=tuple(history))


def _descended(objective: Objective, point: Point) -> tuple[Point, Outcome, list[float]]:
    """Each step has the length of Barzilai and Borwein (1988), and is halved until the objective falls."""
    nearest = (objective.penalty or Penalty()).nearest
    identity = np.eye(len(point.coordinates))
    loss = objective.loss(point.coordinates, False)
    history = [loss.value + point.penalty]
    rate = _SAFE_RATE
    for count in range(_MOST_STEPS):
        if objective.is_separated(loss, history[0]):
            return point, "separated", history
        while True:
            trial = nearest(identity / rate**0.5, point.coordinates - rate * loss.gradient, point)
            found = objective.loss(trial.coordinates, False)
            step = trial.coordinates - point.coordinates
            if found.value + trial.penalty <= history[-1] - 1e-4 * (step @ step) / rate or rate <= _SAFE_RATE:
                break
            rate = max(rate / 2, _SAFE_RATE)
        if found.value + trial.penalty >= history[-1]:
            return point, "converged", history
        change = found.gradient - loss.gradient
        point, loss = trial, found
        history.append(loss.value + point.penalty)
        if step @ step <= 1e-16 * objective.unit * rate**2:
            return point, "converged", history
        if (slope := float(step @ change)) > 0:
            rate = max(float(step @ step) / slope if count % 2 else slope / float(change @ change), _SAFE_RATE)
    return point, "stopped", history
