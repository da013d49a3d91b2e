"""Newton's method with a backtracking line search (Boyd and Vandenberghe, *Convex Optimization*, 9.5).

For a generalised linear model it is iteratively reweighted least squares (IRLS), and for an equation it is the
Gauss-Newton method. A `Penalty` makes it the proximal form of either (Lee, Sun and Saunders, 2014).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from symfeat._solvers.linalg import Floats, sum_of_squares
from symfeat._solvers.problem import Exact

# Under separation, complete or on some rows only, the likelihood has no maximum. Where it is "flat", rounding hides it.
Outcome = Literal["converged", "separated", "partly separated", "flat", "stopped"]

_MOST_STEPS = 200


class Loss(NamedTuple):
    value: float
    misclassified: float  # the weight of the rows that the scores do not put in their own class
    gradient: Floats
    hessian: Any  # a `Hessian`, or None if it was not asked for


@dataclass(frozen=True)
class Point:
    coordinates: Floats
    weights: Sequence[Exact] = ()  # as written; kept only under an elastic net, which applies to them
    penalty: float = 0.0


class Step(NamedTuple):
    end: Point
    decrement: float  # twice the fall that the step promises
    movement: float  # the weighted sum of squares by which it moves the scores
    curvature: float = 1.0  # of the loss of a row of weight 1


@dataclass(frozen=True)
class Minimum:
    point: Point
    outcome: Outcome
    history: tuple[float, ...]  # the loss and the penalty, at the start and after each step
    hessian: Any  # at the point, or as near as makes no difference
    drift: Floats | None = None  # the next step, if only some rows are separated


class Penalty:
    """The part of an objective that each step minimises exactly, as it need not be smooth. This base class is 0."""

    def nearest(self, root: Floats, goal: Floats, start: Point) -> Point:
        """Minimise |root @ (coordinates - goal)|²/2 and the penalty."""
        return Point(goal)

    def between(self, start: Point, end: Point, share: float) -> Point:
        return Point(start.coordinates + share * (end.coordinates - start.coordinates))


@dataclass(frozen=True)
class Objective:
    loss: Callable[[Floats, bool], Loss]  # at some coordinates, and with the Hessian or without
    unit: float  # the weight of a typical row, times the square of a score's natural size
    movement: Callable[[Floats], float] = sum_of_squares  # of the scores under a step, as in `Step`
    penalty: Penalty | None = None  # It needs a dense Hessian.
    tolerance: float = 1e-12  # A step that promises less than this share of the objective is the last.
    may_diverge: bool = False  # whether the loss may have no minimum
    has_corners: bool = False  # At a corner of the loss the steps stay long, so one that gains nothing is the last.
    sufficient: float = 1e-4  # the share of the decrement by which a step must lower the objective

    def step(self, point: Point, loss: Loss, exact_below: float) -> Step:
        """The step to the minimum of the loss's quadratic model and the penalty."""
        change = -loss.hessian.solve(loss.gradient, exact_below)
        if self.penalty is None:
            end = Point(point.coordinates + change)
            decrement = -float(loss.gradient @ change)
        else:
            root = loss.hessian.roots[0]
            end = self.penalty.nearest(root, point.coordinates + change, point)
            change = end.coordinates - point.coordinates
            decrement = sum_of_squares(root @ change)
        return Step(end, decrement, self.movement(change), loss.hessian.curvature)

    def gain(self, start: Point, end: Point, before: Loss, after: Loss) -> float:
        """How far the objective has fallen."""
        return before.value + start.penalty - after.value - end.penalty

    def is_separated(self, loss: Loss, first: float) -> bool:
        """With no row wrong, the loss has no minimum, so the fit goes on only until the classes are clearly apart."""
        return self.may_diverge and loss.misclassified == 0 and loss.value < 1e-4 * first


def newton(objective: Objective, start: Point, earlier: Sequence[float] = ()) -> Minimum:
    """`earlier` is the history of any other method that led to the start."""
    point, loss = _started(objective, start)
    history = [*earlier] or [loss.value + point.penalty]
    unit, between = objective.unit, (objective.penalty or Penalty()).between
    small = objective.tolerance * history[0]
    gain = math.inf
    idle_steps = 0
    for _ in range(_MOST_STEPS):
        if objective.is_separated(loss, history[0]):
            return Minimum(point, "separated", tuple(history), loss.hessian)

        # 1. Take a step, which must be exact if it may be the last.
        negligible = objective.may_diverge and loss.hessian.resolution * min(unit, 1e10 * small)
        step = objective.step(point, loss, max(small, negligible))

        # 2. Stop if it is short. The objective may have fallen far, so its gain is also judged by what is left.
        is_long = step.movement >= 1e-4 * unit
        is_near = (step.decrement <= small and not is_long) or step.movement <= 0.01 * objective.tolerance * unit
        if is_near and min(step.decrement, gain) <= 1e-9 * history[-1] + 1e-20 * unit * step.curvature:
            return Minimum(step.end, "converged", (*history, history[-1] - step.decrement / 2), loss.hessian)

        # 3. Stop if long steps keep gaining nothing, as some scores are then going to infinity.
        idle_steps += is_long and step.decrement <= max(negligible, 1e-13 * unit * step.curvature)
        if idle_steps == 3:
            outcome: Outcome = "partly separated" if objective.may_diverge else "flat"
            return Minimum(point, outcome, tuple(history), loss.hessian, step.end.coordinates - point.coordinates)

        # 4. Halve the step until the objective falls by enough (Armijo's rule), give or take its rounding.
        for halvings in range(10 if is_near else 40):
            share = 0.5**halvings
            trial = between(point, step.end, share) if halvings else step.end
            found = objective.loss(trial.coordinates, True)
            gain = objective.gain(point, trial, loss, found)
            if gain >= objective.sufficient * share * step.decrement - 1e-13 * history[-1]:
                point, loss = trial, found
                history.append(min(loss.value + point.penalty, history[-1]))
                break
        else:
            gain = 0.0
            if not (is_near or objective.has_corners):
                break
        if objective.has_corners and gain <= 0:
            return Minimum(point, "converged", tuple(history), loss.hessian)
    return Minimum(point, "stopped", tuple(history), loss.hessian)


def _started(objective: Objective, start: Point) -> tuple[Point, Loss]:
    """A start may be far out on rows of little weight, and a step takes only a factor e off an exponential loss."""
    loss = objective.loss(start.coordinates, True)
    if loss.value < 1e15 * objective.unit:
        return start, loss
    origin = Point(np.zeros_like(start.coordinates), [0] * len(start.weights))
    at_origin = objective.loss(origin.coordinates, True)
    return (start, loss) if loss.value <= at_origin.value else (origin, at_origin)
