"""Levenberg-Marquardt with variable projection (Golub and Pereyra, with Kaufman's Jacobian), within bounds.

A residual is `target - Σ weight*term`. The terms and the target depend on the inner constants. The weights are solved
for at every point, so only the inner constants take steps.

This is the plain Python that numba compiles, and it also runs as it stands. So it allocates nothing, and works on the
leading part of arrays that it is given. Each row of such an array is a column of a matrix.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from symfeat._solvers.linalg import Floats

DEPENDENT = 1e-12  # a column adds nothing to the earlier ones if only this share of its length is new
_SHORTEST = 1e-290  # a smaller sum of squares has lost digits to underflow
_ROUNDING = 2.0**-52

# The square matrices of the workspace, and then the rows of its last one.
_FACTOR, _KEPT, _COLUMNS, _TRIANGLE, _JACOBIAN, _DAMPED, _VECTORS = range(7)
_TRIAL, _HELD, _SCALE, _STEP, _LOW, _HIGH = range(6)


class Layout(NamedTuple):
    """The constants are the weights and then the inner ones. The columns are the terms, the target, and the slopes.

    A slope is the derivative of a term, or of minus the target, in one inner constant.
    """

    weights: int
    inner: int
    slopes: NDArray[np.int64]  # for each: the place of its term or of the target, and of its inner constant

    def workspace(self) -> Floats:
        side = self.weights + max(len(self.slopes), 2 * self.inner, 6) + 1
        return np.zeros((_VECTORS + 1, side, side))


def fill(source: Any, constants: Floats, matrix: Floats) -> int:
    """Write the columns at these constants, or any others with the same inner products. Returns their length."""
    length: int = source(constants, matrix)
    return length


def dot(matrix: Floats, first: int, second: int, length: int) -> Any:
    return matrix[first, :length] @ matrix[second, :length]


def subtract(matrix: Floats, first: int, share: float, second: int, length: int) -> None:
    matrix[first, :length] -= share * matrix[second, :length]


def triangularise(matrix: Floats, count: int, length: int, factor: Floats, tolerance: float) -> None:
    """The R of a QR, by modified Gram-Schmidt, which uses up the columns. A dependent one leaves a row of zeros."""
    for j in range(count):
        squares = whole = dot(matrix, j, j, length)
        for i in range(j):
            whole += factor[j, i] * factor[j, i]
        is_dependent = squares <= tolerance * tolerance * whole + _SHORTEST
        factor[j, j] = 0.0 if is_dependent else math.sqrt(squares)
        for k in range(j + 1, count):
            share = 0.0 if is_dependent else dot(matrix, j, k, length) / squares
            factor[j, k], factor[k, j] = 0.0, share * factor[j, j]
            subtract(matrix, k, share, j, length)


def solve_within(system: Floats, count: int, length: int, x: Floats, low: Floats, high: Floats, work: Floats) -> None:
    """Least squares for the column after the first `count`, with bounds, by Murty's principal pivoting.

    It leaves the residuals in that column's place in `_COLUMNS`, and marks in `_HELD` the unknowns on a bound.
    """
    columns, triangle, held = work[_COLUMNS], work[_TRIANGLE], work[_VECTORS, _HELD]
    for j in range(count):
        held[j], x[j] = low[j] == high[j], low[j]
    for turn in range(4 * count + 1):
        for i in range(length):
            columns[count, i] = system[count, i]
            for j in range(count):
                columns[j, i] = 0.0 if held[j] else system[j, i]
                columns[count, i] -= x[j] * system[j, i] if held[j] else 0.0
        triangularise(columns, count + 1, length, triangle, DEPENDENT)
        for j in range(count - 1, -1, -1):
            rest = triangle[count, j]
            for k in range(j + 1, count):
                rest -= triangle[k, j] * x[k]
            x[j] = x[j] if held[j] else rest / triangle[j, j] if triangle[j, j] else 0.0
        for i in range(length):
            columns[count, i] = system[count, i]
            for j in range(count):
                columns[count, i] -= x[j] * system[j, i]
        wrong = count
        for j in range(count):
            pull = 0.0  # the last turns free nothing, so that rounding cannot keep the loop from ending within bounds
            for i in range(length if held[j] and turn < 3 * count else 0):
                pull += system[j, i] * columns[count, i]
            if x[j] < low[j] or x[j] > high[j] or (pull > 0 and x[j] < high[j]) or (pull < 0 and x[j] > low[j]):
                wrong = min(wrong, j)
        if wrong == count:
            return
        held[wrong], x[wrong] = not held[wrong], min(max(x[wrong], low[wrong]), high[wrong])


def write_jacobian(layout: Layout, factor: Floats, constants: Floats, columns: Floats) -> None:
    """The derivatives of the fit in all the constants, in the coordinates of the factor of the columns."""
    weights, slopes = layout.weights, layout.slopes
    length = weights + 1 + len(slopes)
    for j in range(weights + layout.inner):
        for i in range(length):
            columns[j, i] = factor[j, i] if j < weights else 0.0
    for k in range(len(slopes)):
        weight = constants[slopes[k, 0]] if slopes[k, 0] < weights else 1.0
        for i in range(length):
            columns[weights + slopes[k, 1], i] += weight * factor[weights + 1 + k, i]


def project(source: Any, layout: Layout, bounds: Floats, matrix: Floats, work: Floats) -> tuple[Any, Any]:
    """Solve for the weights of the `_TRIAL` point, and leave in `_TRIANGLE` the QR of its Jacobian and residuals.

    Returns the residual sum of squares, and by how much a Gauss-Newton step promises to lower it.
    """
    weights, count, length = layout.weights, layout.weights + layout.inner, layout.weights + 1 + len(layout.slopes)
    factor, columns, x, held = work[_FACTOR], work[_COLUMNS], work[_VECTORS, _TRIAL], work[_VECTORS, _HELD]
    triangularise(matrix, length, fill(source, x, matrix), factor, 0.0)
    solve_within(factor, weights, length, x, bounds[0], bounds[1], work)
    # The target's rounding counts too. Or a huge part with no weight could swamp the target, and seem to fit it.
    rounding = _ROUNDING * _ROUNDING * dot(factor, weights, weights, length) / 64
    rss, promised = dot(columns, weights, weights, length) + rounding, 0.0
    if len(layout.slopes) and rss < math.inf:
        for i in range(length):
            columns[count, i] = columns[weights, i]
        write_jacobian(layout, factor, x, columns)
        for j in range(count):
            pull = dot(columns, j, count, length)
            is_held = (pull <= 0 and x[j] <= bounds[0, j]) or (pull >= 0 and x[j] >= bounds[1, j])
            for i in range(length if (held[j] if j < weights else is_held) else 0):
                columns[j, i] = 0.0
        triangularise(columns, count + 1, length, work[_TRIANGLE], DEPENDENT)
        for j in range(weights, count):
            promised += work[_TRIANGLE, count, j] * work[_TRIANGLE, count, j]
    return (rss if rss + promised < math.inf else math.inf), promised


def keep(layout: Layout, constants: Floats, work: Floats) -> None:
    """Move to the `_TRIAL` point. Marquardt's scale may only halve, or a constant that fades would leap away."""
    weights, inner, scale = layout.weights, layout.inner, work[_VECTORS, _SCALE]
    for j in range(weights + inner):
        constants[j] = work[_VECTORS, _TRIAL, j]
    for j in range(weights + 1 + len(layout.slopes)):
        for i in range(weights + 1 + len(layout.slopes)):
            work[_KEPT, j, i] = work[_FACTOR, j, i]
    for j in range(inner + 1 if len(layout.slopes) else 0):
        for i in range(inner):
            work[_JACOBIAN, j, i] = work[_TRIANGLE, weights + j, weights + i]
        scale[j] = max(0.5 * scale[j], math.sqrt(dot(work[_JACOBIAN], j, j, inner)))


def take_step(layout: Layout, constants: Floats, bounds: Floats, damping: float, work: Floats) -> Any:
    """Set the `_TRIAL` point. Returns the fall in the residual sum of squares that the Jacobian predicts."""
    weights, inner, vectors, damped = layout.weights, layout.inner, work[_VECTORS], work[_DAMPED]
    for j in range(inner + 1):
        for i in range(inner):
            damped[j, i] = work[_JACOBIAN, j, i]
            damped[j, inner + i] = math.sqrt(damping) * vectors[_SCALE, j] if i == j else 0.0
    for j in range(inner):
        vectors[_LOW, j] = bounds[0, weights + j] - constants[weights + j]
        vectors[_HIGH, j] = bounds[1, weights + j] - constants[weights + j]
    solve_within(damped, inner, 2 * inner, vectors[_STEP], vectors[_LOW], vectors[_HIGH], work)
    for j in range(inner):
        step, low, high = vectors[_STEP, j], bounds[0, weights + j], bounds[1, weights + j]
        moved = min(max(constants[weights + j] + step, low), high)
        vectors[_TRIAL, weights + j] = low if step <= vectors[_LOW, j] else high if step >= vectors[_HIGH, j] else moved
    return dot(damped, inner, inner, inner) - dot(work[_COLUMNS], inner, inner, inner)


def minimise(
    source: Any, layout: Layout, bounds: Floats, iterations: int, tolerance: float,
    constants: Floats, matrix: Floats, work: Floats,
) -> tuple[Any, int]:  # fmt: skip
    """Improve the constants until a step promises less than `tolerance` of the residuals' length, or none helps.

    Returns the residual sum of squares, which is infinite outside the domain, and the iterations that were used.
    """
    trial, count = work[_VECTORS, _TRIAL], layout.weights + layout.inner
    for j in range(count):
        trial[j], work[_VECTORS, _SCALE, j] = min(max(constants[j], bounds[0, j]), bounds[1, j]), 0.0
    damping, growth, used, predicted = 1e-3, 2.0, 0, math.inf
    rss, promised, noise = math.inf, math.inf, 0.0
    while True:
        new_rss, new_promised = project(source, layout, bounds, matrix, work)
        # Near the minimum, rounding hides the fall in the sum of squares long before that in the gradient.
        is_close = abs(new_rss - rss) <= noise * (math.sqrt(rss) + noise)
        if not used or (new_promised < promised if is_close else new_rss < rss):
            if used and not is_close:
                ratio = 2 * (rss - new_rss) / predicted - 1
                damping = max(damping * max(0.1, 1 - ratio * ratio * ratio), 1e-24)  # Nielsen's rule
            elif used:
                damping *= 0.1 if new_promised < 0.01 * promised or predicted < 0.9 * promised else 1.0
            rss, promised, growth = new_rss, new_promised, 2.0
            keep(layout, constants, work)
            noise = 32 * _ROUNDING * math.sqrt(dot(work[_KEPT], layout.weights, layout.weights, layout.weights + 1))
        else:
            damping, growth = max(damping, 1e-8 if is_close else 1e-16) * growth, 2 * growth
        is_done = promised <= tolerance * tolerance * rss + 1e-4 * noise * noise
        if is_done or used == iterations or growth > (8 if is_close else 1e4):
            return rss, used
        predicted, used = take_step(layout, constants, bounds, damping, work), used + 1


def factorise_jacobian(layout: Layout, constants: Floats, bounds: Floats, factor: Floats, work: Floats) -> None:
    """After `minimise`: the R of the Jacobian's QR, in which a constant that its bounds fix has no part."""
    count, length = layout.weights + layout.inner, layout.weights + 1 + len(layout.slopes)
    write_jacobian(layout, work[_KEPT], constants, work[_COLUMNS])
    for j in range(count):
        for i in range(length if bounds[0, j] == bounds[1, j] else 0):
            work[_COLUMNS, j, i] = 0.0
    triangularise(work[_COLUMNS], count, length, factor, DEPENDENT)


class Starts(NamedTuple):
    """Many points to start from, and the arrays that `minimise_each` fills in for them."""

    spans: NDArray[np.int64]  # the first row of each, and the one after its last
    bounds: Floats  # the lows and the highs: one such pair for all, or one for each
    constants: Floats
    rss: Floats
    iterations: NDArray[np.int64]
    factors: Floats  # of each Jacobian; or none, if they are not wanted

    def part(self, rows: slice) -> "Starts":
        bounds = self.bounds if len(self.bounds) == 1 else self.bounds[rows]
        results = self.rss[rows], self.iterations[rows], self.factors[rows]
        return Starts(self.spans[rows], bounds, self.constants[rows], *results)


def on_span(source: Any, start: int, stop: int) -> Any:
    """The source for some of the rows."""
    return lambda constants, matrix: source(constants, matrix, start, stop)


def minimise_each(
    source: Any, layout: Layout, starts: Starts, iterations: int, tolerance: float, matrix: Floats, work: Floats
) -> None:
    for i in range(len(starts.spans)):
        own, constants = on_span(source, starts.spans[i, 0], starts.spans[i, 1]), starts.constants[i]
        bounds = starts.bounds[min(i, len(starts.bounds) - 1)]
        starts.rss[i], starts.iterations[i] = minimise(
            own, layout, bounds, iterations, tolerance, constants, matrix, work
        )
        if len(starts.factors):
            factorise_jacobian(layout, constants, bounds, starts.factors[i], work)


def run(source: Any, layout: Layout, starts: Starts, iterations: int, tolerance: float, length: int) -> None:
    """`minimise_each` without a compiler, for columns of at most this length."""
    matrix = np.empty((layout.weights + 1 + len(layout.slopes), length))
    with np.errstate(all="ignore"):
        minimise_each(source, layout, starts, iterations, tolerance, matrix, layout.workspace())
