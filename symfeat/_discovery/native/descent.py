"""Fitting the coefficients of a formula by Levenberg-Marquardt."""

import math
from typing import Any

from symfeat._discovery.native.evaluation import dot, forward, linearise
from symfeat._discovery.native.layout import MULTIPLIED, Workspace

_ROUNDING = 1e-13  # This share of a diagonal entry of the Gram matrix is rounding error.


def factorise(space: Workspace, damping: float, prior: float) -> None:
    """Find the Cholesky factor of the Gram matrix, with a floor on its pivots so that it cannot fail.

    The diagonal grows by the share `damping`, and by a prior that a coefficient moves by its own size or by 1.
    """
    gram, factor = space.gram, space.cholesky
    for i in range(space.free_count):
        for j in range(i + 1):
            rest = gram[i][j]
            if i == j:
                rest += (damping + _ROUNDING) * rest + prior / max(1.0, space.origin[i] * space.origin[i]) + 1e-300
            for k in range(j):
                rest -= factor[i][k] * factor[j][k]
            if i == j:
                factor[i][i] = math.sqrt(max(rest, _ROUNDING * gram[i][i]))
            else:
                factor[i][j] = rest / factor[j][j]


def solve(space: Workspace, vector: Any) -> None:
    factor = space.cholesky
    for i in range(space.free_count):
        rest = vector[i]
        for k in range(i):
            rest -= factor[i][k] * vector[k]
        vector[i] = rest / factor[i][i]
    for i in range(space.free_count - 1, -1, -1):
        vector[i] /= factor[i][i]
        for k in range(i):
            vector[k] -= factor[i][k] * vector[i]


def take_step(space: Workspace) -> None:
    for i in range(space.free_count):
        part, origin = space.parts[space.free[i]], space.origin[i]
        part.coefficient = origin + space.step[i]
        if part.state == MULTIPLIED and origin != 0:
            # In c*exp(k*x), a change of k is made up for by a factor on c.
            part.coefficient = origin * math.exp(min(space.step[i] / origin, 50.0))


def _loss_after_step(space: Workspace) -> float:
    take_step(space)
    space.effort += space.part_count
    return forward(space)


def descend(space: Workspace, iterations: int, bound: float) -> float:
    """Return the least loss. It gives up once the loss falls too slowly to get under the bound."""
    damping = 0.03
    loss = forward(space)
    space.effort += space.part_count
    for iteration in range(iterations):
        # Going on would gain nothing, and where two classes are separable the weights would grow without end.
        if not 0.01 * space.loss_floor < loss < math.inf:
            break
        linearise(space)
        count = space.free_count
        space.effort += space.part_count + count * count // 8
        for _ in range(6):
            factorise(space, 1e-5 * damping, damping * loss)
            for i in range(count):
                space.step[i] = space.gradient[i]
            solve(space, space.step)
            predicted = 0.0
            for i in range(count):
                predicted += space.step[i] * space.gradient[i] / loss
            new = _loss_after_step(space)
            if loss <= new < 1e6 * loss:
                # The valley bends. A second step with the same Jacobian comes back to its floor.
                for i in range(count):
                    space.spare[i] = dot(space, space.jacobian[i], space.outputs[0])
                solve(space, space.spare)
                for i in range(count):
                    space.step[i] += space.spare[i]
                new = _loss_after_step(space)
            if new < loss:
                break
            damping *= 10
        if not new < loss:
            for i in range(count):
                space.parts[space.free[i]].coefficient = space.origin[i]
            return forward(space)
        ratio = new / loss
        loss = new
        damping /= 5
        has_converged = iteration > 0 and max(1 - ratio, predicted) < space.tolerance
        if has_converged or (iteration > 3 and loss * math.pow(ratio, 12) > bound):
            break
    return loss
