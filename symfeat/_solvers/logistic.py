"""Minimising a smooth loss and a penalty, by Newton's method or by gradient descent.

The unknowns are coordinates in which the columns are orthonormal, so the data's units are gone and the logistic loss
curves by at most 1/2 in any direction.
"""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from symfeat._solvers.penalised import solve_penalised
from symfeat._solvers.problem import Exact, Expansion, Floats, Triangle, combined, exact, to_floats, upper_factor

Outcome = Literal["converged", "separable", "nearly separable", "stopped"]

_NEWTON_STEPS, _DESCENT_STEPS = 100, 20_000
_FLATTEST = 1e-15  # curvature below this share of the largest is rounding
_WORST_CHOLESKY = 1e12  # a bound on the condition number, well short of that


class Loss(NamedTuple):
    value: float
    errors: float  # the weight of the rows whose own class does not score highest
    gradient: Floats
    hessian: Floats | None


@dataclass(frozen=True)
class Point:
    coordinates: Floats
    weights: Sequence[Exact] | None = None  # as written; kept only under a penalty, which applies to them
    penalty: float = 0.0


@dataclass(frozen=True)
class Penaliser:
    to_coordinates: Floats  # from basis coefficients
    expansion: Expansion
    l1: Floats
    l2: Floats

    def point(self, weights: Sequence[Exact]) -> Point:
        coefficients = combined(self.expansion, weights, self.to_coordinates.shape[1])
        values = to_floats(weights)
        penalty = float(self.l1 @ np.abs(values) + self.l2 @ values**2 / 2)
        return Point(self.to_coordinates @ to_floats(coefficients), weights, penalty)

    def nearest(self, root: Floats, goal: Floats, start: Point) -> tuple[Point, Floats]:
        """Minimise |root @ (coordinates - goal)|**2/2 and the penalty. Also gives the inverse curvature's factor."""
        triangle = Triangle.from_qr(upper_factor(root @ np.column_stack([self.to_coordinates, goal])))
        solution = solve_penalised(triangle, self.expansion, self.l1, self.l2, start=start.weights)
        return self.point(solution.weights), solution.inverse_factor


@dataclass(frozen=True)
class Result:
    point: Point
    outcome: Outcome
    history: tuple[float, ...]  # the loss and the penalty, at the start and after each step
    hessian: Floats | None = None  # at the point, or as near as makes no difference


def square_root(hessian: Floats) -> tuple[Floats, Floats]:
    """A with A.T @ A = hessian, and its inverse."""
    with contextlib.suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
        root = np.linalg.cholesky(hessian).T.astype(np.float64, copy=False)
        inverse = np.linalg.inv(root).astype(np.float64, copy=False)
        if np.vdot(inverse, inverse) * hessian.trace() < _WORST_CHOLESKY:
            return root, inverse
    curvatures, directions = np.linalg.eigh(hessian)
    roots = np.sqrt(np.maximum(curvatures, max(_FLATTEST * curvatures[-1], 1e-300)))
    return (directions * roots).T, directions / roots


def _between(start: Point, end: Point, share: float, penaliser: Penaliser | None) -> Point:
    if share == 1:
        return end
    if penaliser is None or start.weights is None or end.weights is None:
        return Point(start.coordinates + share * (end.coordinates - start.coordinates))
    return penaliser.point([a + exact(share) * (b - a) for a, b in zip(start.weights, end.weights, strict=True)])


def _is_separated(loss: Loss, history: Sequence[float], penaliser: Penaliser | None) -> bool:
    """With no row wrong, the loss has no minimum. Go on only until the classes are clearly apart."""
    return penaliser is None and loss.errors == 0 and loss.value < 1e-4 * history[0]


def newton(loss_at: Callable[[Floats, bool], Loss], start: Point, unit: float, penaliser: Penaliser | None) -> Result:
    """`unit` is the weight of a typical row. `loss_at(coordinates, True)` must give the Hessian."""
    point, loss = start, loss_at(start.coordinates, True)
    history, idle = [loss.value + point.penalty], 0
    for _ in range(_NEWTON_STEPS):
        assert loss.hessian is not None
        if _is_separated(loss, history, penaliser):
            return Result(point, "separable", tuple(history), loss.hessian)
        root, inverse = square_root(loss.hessian)
        goal = point.coordinates - inverse @ (inverse.T @ loss.gradient)
        end = Point(goal) if penaliser is None else penaliser.nearest(root, goal, point)[0]
        step = end.coordinates - point.coordinates
        gain = float(np.sum((root @ step) ** 2))
        # The scores move by about a millionth, so this step leaves an error near 1e-12. Separation needs a closer look.
        if gain <= 1e-12 * history[0]:
            if penaliser is not None or step @ step < 1e-4 * unit:
                return Result(end, "converged", (*history, history[-1] - gain / 2), loss.hessian)
            # Long steps that gain nothing: some scores are on their way to infinity.
            idle += gain <= 1e-10 * unit
            if idle == 3:
                return Result(point, "nearly separable", tuple(history), loss.hessian)
        for share in 0.5 ** np.arange(40):
            trial = _between(point, end, share, penaliser)
            found = loss_at(trial.coordinates, True)
            if found.value + trial.penalty <= history[-1] * (1 + 1e-13) - 1e-4 * share * gain:
                break
        else:
            break
        point, loss = trial, found
        history.append(min(loss.value + point.penalty, history[-1]))
    return Result(point, "stopped", tuple(history), loss.hessian)


def descend(loss_at: Callable[[Floats, bool], Loss], start: Point, unit: float, penaliser: Penaliser | None) -> Result:
    """Steps down the gradient, of the length that Barzilai and Borwein give, halved until the loss falls."""
    point, loss, rate = start, loss_at(start.coordinates, False), 2.0
    history = [loss.value + point.penalty]
    for count in range(_DESCENT_STEPS):
        if _is_separated(loss, history, penaliser):
            return Result(point, "separable", tuple(history))
        while True:
            goal = point.coordinates - rate * loss.gradient
            trial = (
                Point(goal) if penaliser is None else penaliser.nearest(np.eye(len(goal)) / rate**0.5, goal, point)[0]
            )
            found, step = loss_at(trial.coordinates, False), trial.coordinates - point.coordinates
            if found.value + trial.penalty <= history[-1] - 1e-4 * (step @ step) / rate or rate <= 2:
                break
            rate = max(rate / 2, 2.0)
        change, gained = found.gradient - loss.gradient, history[-1] - (found.value + trial.penalty)
        if gained <= 0:
            return Result(point, "converged", tuple(history))
        point, loss = trial, found
        history.append(loss.value + point.penalty)
        if step @ step <= 1e-16 * unit * rate**2:
            return Result(point, "converged", tuple(history))
        if step @ change > 0:
            rate = max(
                float((step @ step) / (step @ change) if count % 2 else (step @ change) / (change @ change)), 2.0
            )
    return Result(point, "stopped", tuple(history))
