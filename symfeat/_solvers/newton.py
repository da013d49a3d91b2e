"""Minimising a smooth loss and a penalty, by Newton's method (IRLS) or by gradient descent.

The unknowns are coordinates in which the design matrix is orthonormal, so the data's units are gone. Under a penalty
each step solves a penalised least-squares problem, which makes these the proximal forms of the two methods.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from symfeat._solvers.elastic_net import ElasticNet, penalty_at
from symfeat._solvers.linalg import LEAST_CURVATURE, Floats, square_root, sum_of_squares, upper_factor
from symfeat._solvers.problem import QR, Exact, Expansion, combined, exact, to_floats

# Under separation, complete or on some rows only, the likelihood has no maximum. Where it is "flat", rounding hides it.
Outcome = Literal["converged", "separated", "partly separated", "flat", "stopped"]

_NEWTON_STEPS, _DESCENT_STEPS = 200, 20_000


class Loss(NamedTuple):
    value: float
    misclassified: float  # the weight of the rows that the scores do not put in their own class
    gradient: Floats
    hessian: Floats  # empty unless it was asked for


@dataclass(frozen=True)
class Point:
    coordinates: Floats
    weights: Sequence[Exact] = ()  # as written; kept only under a penalty, which applies to them
    penalty: float = 0.0


class Progress(NamedTuple):
    """Of Newton's method."""

    point: Point
    loss: Loss
    history: list[float]
    gain: float  # of the last step
    roots: tuple[Floats, Floats] | None = None  # as in a `Minimum`


@dataclass(frozen=True)
class Minimum:
    point: Point
    outcome: Outcome
    history: tuple[float, ...]  # the loss and the penalty, at the start and after each step
    hessian: Floats  # at the point, or as near as makes no difference
    roots: tuple[Floats, Floats] | None = None  # its `square_root`, if that is known

    @property
    def square_root(self) -> tuple[Floats, Floats]:
        return self.roots or square_root(self.hessian)


@dataclass(frozen=True)
class Objective:
    """A loss, with no penalty."""

    loss: Callable[[Floats, bool], Loss]  # at some coordinates, and with the Hessian or without
    unit: float  # the weight of a typical row
    effects: Floats  # on the scores, with a column for each contrast

    may_diverge: ClassVar[bool] = True

    def movement(self, steps: Floats) -> float:
        """The sum of squares by which a step, or a matrix with a column for each, moves the scores."""
        return sum_of_squares(self.effects @ steps.reshape(self.effects.shape[1], -1))

    def is_flat(self, root: Floats, inverse: Floats, goal: Floats, point: Point) -> bool:
        """Whether the curvature in some direction is lost in rounding, so that a short step proves nothing."""
        return self.movement(inverse) * float(np.einsum("ij,ij->i", root, root).max()) > 0.1 / LEAST_CURVATURE

    def nearest(self, root: Floats, goal: Floats, start: Point) -> Point:
        """Minimise |root @ (coordinates - goal)|²/2 and the penalty."""
        return Point(goal)

    def between(self, start: Point, end: Point, share: float) -> Point:
        return Point(start.coordinates + share * (end.coordinates - start.coordinates))

    def is_separated(self, loss: Loss, first: float) -> bool:
        """With no row wrong, the loss has no minimum. Go on only until the classes are clearly apart."""
        return self.may_diverge and loss.misclassified == 0 and loss.value < 1e-4 * first


@dataclass(frozen=True)
class PenalisedObjective(Objective):
    expansion: Expansion
    penalties: Floats
    to_coordinates: Floats  # from basis coefficients

    may_diverge = False

    def shrunk(self, root: Floats, goal: Floats, start: Point) -> ElasticNet:
        qr = QR.of(upper_factor(root @ np.column_stack([self.to_coordinates, goal])))
        return ElasticNet(qr, self.expansion, self.penalties, start.weights or None)

    def is_flat(self, root: Floats, inverse: Floats, goal: Floats, point: Point) -> bool:
        """The penalty may curve where the loss does not."""
        if not super().is_flat(root, inverse, goal, point):
            return False
        inverse = self.to_coordinates @ self.shrunk(root, goal, point).inverse_factor
        return super().is_flat(root, inverse, goal, point)

    def nearest(self, root: Floats, goal: Floats, start: Point) -> Point:
        shrunk = self.shrunk(root, goal, start)
        return self._point(shrunk.weights, shrunk.coefficients)

    def between(self, start: Point, end: Point, share: float) -> Point:
        weights = [a + exact(share) * (b - a) for a, b in zip(start.weights, end.weights, strict=True)]
        return self._point(weights, combined(self.expansion, weights))

    def _point(self, weights: Sequence[Exact], coefficients: Floats) -> Point:
        return Point(self.to_coordinates @ coefficients, weights, penalty_at(self.penalties, to_floats(weights)))


def newton(objective: Objective, start: Point, tolerance: float = 1e-12, begun: Progress | None = None) -> Minimum:
    """Until a step promises less than `tolerance` of the objective. Each is halved until that falls (Armijo's rule)."""
    point, loss, history, gain, roots = begun or Progress(start, objective.loss(start.coordinates, True), [], np.inf)
    unit, idle = objective.unit, 0
    if not loss.value < 1e15 * unit:
        # A start may be far out on rows of little weight, and each step takes only a factor e off an exponential.
        origin = Point(np.zeros_like(start.coordinates), [0] * len(start.weights))
        if not loss.value <= (found := objective.loss(origin.coordinates, True)).value:
            point, loss = origin, found
    history = history if len(history) > 1 else [loss.value + point.penalty]
    for _ in range(_NEWTON_STEPS + 1 - len(history)):
        if objective.is_separated(loss, history[0]):
            return Minimum(point, "separated", tuple(history), loss.hessian)
        (root, inverse), roots = roots or square_root(loss.hessian), None
        goal = point.coordinates - inverse @ (inverse.T @ loss.gradient)
        end = objective.nearest(root, goal, point)
        step = end.coordinates - point.coordinates
        decrement = sum_of_squares(root @ step)  # twice the fall that the step promises
        is_small, movement = decrement <= tolerance * history[0], objective.movement(step)
        is_long = movement >= 1e-4 * unit
        is_near, stiffness = (
            (is_small and not is_long) or movement <= 0.01 * tolerance * unit,
            unit * loss.hessian.max(),
        )
        # The objective may have fallen far, so judge by what is left of it, unless its rounding has stopped the gains.
        if is_near and min(decrement, gain) <= 1e-9 * history[-1] + 1e-20 * stiffness:
            outcome: Outcome = "flat" if objective.is_flat(root, inverse, goal, end) else "converged"
            return Minimum(end, outcome, (*history, history[-1] - decrement / 2), loss.hessian, (root, inverse))
        # Long steps that gain nothing, or nothing beside the Hessian's rounding: some scores are going to infinity.
        is_lost = decrement <= 1e-13 * stiffness
        idle += bool(is_long and ((objective.may_diverge and is_small and decrement <= 1e-10 * unit) or is_lost))
        if idle == 3:
            return Minimum(point, "partly separated" if objective.may_diverge else "flat", tuple(history), loss.hessian)
        for share in 0.5 ** np.arange(10 if is_near else 40):
            trial = end if share == 1 else objective.between(point, end, share)
            found = objective.loss(trial.coordinates, True)
            if found.value + trial.penalty <= history[-1] * (1 + 1e-13) - 1e-4 * share * decrement:
                break
        else:
            if not is_near:
                break
            gain = 0.0
            continue
        point, loss, gain = trial, found, history[-1] - found.value - trial.penalty
        history.append(min(loss.value + point.penalty, history[-1]))
    return Minimum(point, "stopped", tuple(history), loss.hessian)


def gradient_descent(objective: Objective, start: Point) -> Minimum:
    """For a loss that curves by at most 1/2, as the logistic does in these coordinates."""
    point, outcome, history = _descended(objective, start)
    if outcome == "separated":
        return Minimum(point, outcome, tuple(history), objective.loss(point.coordinates, True).hessian)
    # The gradient alone cannot tell a minimum from a long flat valley, so Newton's method is asked for a verdict.
    check = newton(objective, point)
    reached = history[-1] - check.history[-1] <= 1e-6 * history[-1]
    outcome = check.outcome if reached or check.outcome != "converged" else "stopped"
    return replace(check, point=point, outcome=outcome, history=tuple(history))


def _descended(objective: Objective, point: Point) -> tuple[Point, Outcome, list[float]]:
    """Steps of the length that Barzilai and Borwein give, halved until the objective falls."""
    loss, rate = objective.loss(point.coordinates, False), 2.0
    history, identity = [loss.value + point.penalty], np.eye(len(point.coordinates))
    for count in range(_DESCENT_STEPS):
        if objective.is_separated(loss, history[0]):
            return point, "separated", history
        while True:
            trial = objective.nearest(identity / rate**0.5, point.coordinates - rate * loss.gradient, point)
            found, step = objective.loss(trial.coordinates, False), trial.coordinates - point.coordinates
            if found.value + trial.penalty <= history[-1] - 1e-4 * (step @ step) / rate or rate <= 2:
                break
            rate = max(rate / 2, 2.0)
        if found.value + trial.penalty >= history[-1]:
            return point, "converged", history
        point, loss, change = trial, found, found.gradient - loss.gradient
        history.append(loss.value + point.penalty)
        if step @ step <= 1e-16 * objective.unit * rate**2:
            return point, "converged", history
        if (slope := float(step @ change)) > 0:
            rate = max(float(step @ step) / slope if count % 2 else slope / float(change @ change), 2.0)
    return point, "stopped", history
