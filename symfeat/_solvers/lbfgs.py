"""The limited-memory BFGS method, by the two-loop recursion (Nocedal and Wright, *Numerical Optimization*, 7.2)."""

import functools
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from symfeat._solvers.linalg import Floats

_MEMORY, _HALVINGS = 30, 12


class Slope(NamedTuple):
    value: float
    gradient: Floats
    # Of the gradient and a vector: the vector times a rough inverse of the Hessian, which the gradient may damp.
    precondition: Callable[[Floats, Floats], Floats] | None


def lbfgs(
    at: Callable[[Floats, bool], Slope], point: Floats, tolerance: float, most: int
) -> tuple[Floats, list[float]]:
    """The minimum, and the value at each step. A step that promises less than `tolerance` of the first is the last.

    `at` is told whether to give a preconditioner. That is wanted ever more seldom, as the steps shorten.
    """
    here = at(point, True)
    history, precondition = [here.value], here.precondition
    pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
    for count in range(1, most + 1):
        if precondition is None:
            break
        step = -_solved(here.gradient, pairs, functools.partial(precondition, here.gradient))
        if not (promise := -float(np.vdot(step, here.gradient))) > tolerance * history[0]:
            break
        renews = count & (count - 1) == 0
        for share in 0.5 ** np.arange(_HALVINGS):
            if (there := at(point + share * step, renews)).value <= here.value - 1e-4 * share * promise:
                break
        else:
            break
        step, change = share * step, there.gradient - here.gradient
        if renews:
            precondition = there.precondition
        if (curvature := float(np.vdot(step, change))) > 0:
            pairs.append((step, change, curvature))
        point, here = point + step, there
        history.append(here.value)
    return point, history


def _solved(
    gradient: Floats, pairs: deque[tuple[Floats, Floats, float]], precondition: Callable[[Floats], Floats]
) -> Floats:
    shares = []
    for step, change, curvature in reversed(pairs):
        shares.append(np.vdot(step, gradient) / curvature)
        gradient = gradient - shares[-1] * change
    result = precondition(gradient)
    for (step, change, curvature), share in zip(pairs, reversed(shares), strict=True):
        result = result + (share - np.vdot(change, result) / curvature) * step
    return result
