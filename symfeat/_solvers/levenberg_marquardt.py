"""Levenberg-Marquardt with variable projection (Golub and Pereyra, with Kaufman's Jacobian), within bounds.

A residual is `target - Σ weight*term`. The terms and the target depend on the inner constants. The weights are solved
for at every point, so only the inner constants take steps.

This is the plain Python that numba compiles, and it also runs as it stands. So it allocates nothing, and works on the
leading part of arrays that it is given. Each row of such an array is a column of a matrix. Uncompiled, `project` with
no slopes also takes many points at once: every array then has a last axis that runs over them.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from symfeat._solvers.linalg import Floats

DEPENDENT = 1e-12  # a column adds nothing to the earlier ones if only this share of its length is new
_LONGEST = 1e70  # A column whose squares are beyond this, or below its inverse, is rescaled before it is used.
_RESCALE = 2.0**200
_ROUNDING = 2.0**-52
_LEAST_SCALE = 1e-2  # as a share of the length of a constant's column before the weights' part is taken out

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

    @property
    def columns(self) -> int:
        return self.weights + 1 + len(self.slopes)

    def workspace(self, *points: int) -> Floats:
        side = self.weights + max(len(self.slopes), 2 * self.inner, 6) + 1
        return np.zeros((_VECTORS + 1, side, side, *points))


class Starts(NamedTuple):
    """Many points to start from, and the arrays that `minimise_each` fills in for them."""

    spans: NDArray[np.int64]  # the first row of each, and the one after its last
    bounds: Floats  # the lows and the highs: one such pair for all, or one for each
    constants: Floats
    rss: Floats
    iterations: NDArray[np.int64]
    factors: Floats  # the R of each Jacobian's QR; it is empty if they are not wanted

    def part(self, rows: slice) -> "Starts":
        bounds = self.bounds if len(self.bounds) == 1 else self.bounds[rows]
        results = self.rss[rows], self.iterations[rows], self.factors[rows]
        return Starts(self.spans[rows], bounds, self.constants[rows], *results)


# The compiler has versions of its own of the functions from here to `copy`.


def fill(source: Any, span: NDArray[np.int64], constants: Floats, matrix: Floats) -> int:
    """Write the columns at these constants, or any others with the same inner products. Returns their length."""
    length: int = source(constants, matrix, *span.tolist())
    return length


def where(condition: Any, yes: Any, no: Any) -> Any:
    return np.where(condition, yes, no) if isinstance(condition, np.ndarray) else yes if condition else no


def somewhere(condition: Any) -> Any:
    return condition.any() if isinstance(condition, np.ndarray) else condition


def dot(left: Floats, right: Floats, length: int) -> Any:
    return np.vecdot(left[:length].T, right[:length].T)


def subtract(target: Floats, share: Any, source: Floats, length: int) -> None:
    target[:length] -= share * source[:length]


def multiply(target: Floats, factor: Any, length: int) -> None:
    target[:length] *= factor


def copy(target: Floats, source: Floats, length: int, as_zeros: Any) -> None:
    target[:length] = where(as_zeros, 0.0, source[:length])


def triangularise(matrix: Floats, count: int, length: int, factor: Floats, tolerance: float) -> None:
    """The R of a QR, by modified Gram-Schmidt, which uses up the columns. A dependent one leaves a row of zeros."""
    for j in range(count):
        column = matrix[j]
        squares, scale = dot(column, column, length), 1.0
        for _ in range(4):
            if not somewhere((squares > _LONGEST) | (squares < 1 / _LONGEST)):
                break
            step = where(squares > _LONGEST, 1 / _RESCALE, where(squares < 1 / _LONGEST, _RESCALE, 1.0))
            multiply(column, step, length)
            squares, scale = dot(column, column, length), scale * step
        whole = squares
        for i in range(j if tolerance else 0):
            whole = whole + (factor[j, i] * scale) * (factor[j, i] * scale)
        is_dependent = (squares < 1 / _LONGEST) | (squares <= tolerance * tolerance * whole)
        size = where(is_dependent, 0.0, np.sqrt(squares))
        factor[j, j] = size / scale
        for k in range(j + 1, count):
            share = where(is_dependent, 0.0, dot(column, matrix[k], length) / squares)
            factor[j, k] = 0.0
            factor[k, j] = share * size
            subtract(matrix[k], share, column, length)


def solve_within(system: Floats, count: int, length: int, x: Floats, low: Floats, high: Floats, work: Floats) -> None:
    """Least squares for the column after the first `count`, with bounds, by Murty's principal pivoting.

    It leaves the residuals in that column's place in `_COLUMNS`, and marks in `_HELD` the unknowns on a bound.
    """
    columns, triangle, held = work[_COLUMNS], work[_TRIANGLE], work[_VECTORS, _HELD]
    target, residuals = system[count], columns[count]
    for j in range(count):
        held[j] = low[j] == high[j]
        x[j] = low[j]
    for turn in range(4 * count + 1):
        copy(residuals, target, length, False)
        for j in range(count):
            copy(columns[j], system[j], length, held[j] != 0)
            if somewhere(held[j] != 0):
                subtract(residuals, where(held[j] != 0, x[j], 0.0), system[j], length)
        triangularise(columns, count + 1, length, triangle, DEPENDENT)
        copy(residuals, target, length, False)
        for j in range(count - 1, -1, -1):
            rest = triangle[count, j]
            for k in range(j + 1, count):
                rest = rest - triangle[k, j] * x[k]
            x[j] = where(held[j] != 0, x[j], where(triangle[j, j] != 0, rest / triangle[j, j], 0.0))
            subtract(residuals, x[j], system[j], length)
        has_changed = False
        for j in range(count):
            descent = 0.0  # The last turns free nothing, so that rounding cannot keep the loop from ending in bounds.
            if turn < 3 * count and somewhere(held[j] != 0):
                descent = where(held[j] != 0, dot(system[j], residuals, length), 0.0)
            is_outside = (x[j] < low[j]) | (x[j] > high[j])
            is_wrong = is_outside | ((descent > 0) & (x[j] < high[j])) | ((descent < 0) & (x[j] > low[j]))
            changes = where(has_changed, False, is_wrong)  # only the first that is wrong
            if somewhere(changes):
                held[j] = where(changes, 1 - held[j], held[j])
                x[j] = where(changes & is_outside, where(x[j] < low[j], low[j], high[j]), x[j])
                has_changed = has_changed | changes
        if not somewhere(has_changed):
            return


def write_jacobian(layout: Layout, factor: Floats, constants: Floats, columns: Floats) -> None:
    """The derivatives of the fit in all the constants, in the coordinates of the factor of the columns."""
    weights, slopes = layout.weights, layout.slopes
    length = weights + 1 + len(slopes)
    for j in range(weights + layout.inner):
        copy(columns[j], factor[min(j, weights)], length, j >= weights)
    for k in range(len(slopes)):
        weight = constants[slopes[k, 0]] if slopes[k, 0] < weights else 1.0
        subtract(columns[weights + slopes[k, 1]], -weight, factor[weights + 1 + k], length)


def project(source: Any, span: Any, layout: Layout, bounds: Floats, matrix: Floats, work: Floats) -> tuple[Any, Any]:
    """Solve for the weights of the `_TRIAL` point, and leave in `_TRIANGLE` the QR of its Jacobian and residuals.

    Returns the residual sum of squares, and by how much a Gauss-Newton step promises to lower it.
    """
    weights = layout.weights
    count, length = weights + layout.inner, weights + 1 + len(layout.slopes)
    factor, columns, x, held = work[_FACTOR], work[_COLUMNS], work[_VECTORS, _TRIAL], work[_VECTORS, _HELD]
    triangularise(matrix, length, fill(source, span, x, matrix), factor, 0.0)
    solve_within(factor, weights, length, x, bounds[0], bounds[1], work)
    # The target's rounding counts too. Or a huge part with no weight could swamp the target, and seem to fit it.
    rounding = _ROUNDING * _ROUNDING * dot(factor[weights], factor[weights], length) / 64
    rss = dot(columns[weights], columns[weights], length) + rounding
    promised = 0.0
    if len(layout.slopes) and rss < math.inf:
        copy(columns[count], columns[weights], length, False)
        write_jacobian(layout, factor, x, columns)
        for j in range(count):
            descent = dot(columns[j], columns[count], length)
            is_stopped = (descent <= 0 and x[j] <= bounds[0, j]) or (descent >= 0 and x[j] >= bounds[1, j])
            if held[j] != 0 if j < weights else is_stopped:
                copy(columns[j], columns[j], length, True)
        triangularise(columns, count + 1, length, work[_TRIANGLE], DEPENDENT)
        for j in range(weights, count):
            promised += work[_TRIANGLE, count, j] * work[_TRIANGLE, count, j]
    return where(rss + promised < math.inf, rss, math.inf), promised


def keep(layout: Layout, constants: Floats, work: Floats) -> None:
    """Move to the `_TRIAL` point. Marquardt's scale may only halve, or a constant that fades would leap away."""
    weights, inner, length = layout.weights, layout.inner, layout.weights + 1 + len(layout.slopes)
    scale, jacobian = work[_VECTORS, _SCALE], work[_JACOBIAN]
    copy(constants, work[_VECTORS, _TRIAL], weights + inner, False)
    for j in range(length):
        copy(work[_KEPT, j], work[_FACTOR, j], length, False)
    for j in range(inner + 1 if len(layout.slopes) else 0):
        for i in range(inner):
            jacobian[j, i] = work[_TRIANGLE, weights + j, weights + i]
        # A constant whose work the weights can nearly do would take such long steps that no other could move.
        shared = dot(work[_TRIANGLE, weights + j], work[_TRIANGLE, weights + j], weights)
        scale[j] = max(0.5 * scale[j], math.sqrt(dot(jacobian[j], jacobian[j], inner) + _LEAST_SCALE**2 * shared))


def take_step(layout: Layout, constants: Floats, bounds: Floats, damping: float, work: Floats) -> Any:
    """Set the `_TRIAL` point. Returns the fall in the residual sum of squares that the Jacobian predicts."""
    weights, inner = layout.weights, layout.inner
    vectors, damped, residuals = work[_VECTORS], work[_DAMPED], work[_COLUMNS, inner]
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
    return dot(damped[inner], damped[inner], inner) - dot(residuals, residuals, inner)


def minimise(
    source: Any, span: Any, layout: Layout, bounds: Floats, iterations: int, tolerance: float,
    constants: Floats, matrix: Floats, work: Floats,
) -> tuple[Any, int]:  # fmt: skip
    """Improve the constants until a step promises less than `tolerance` of the residuals' length, or none helps.

    Returns the residual sum of squares, which is infinite outside the domain, and the iterations that were used.
    """
    for j in range(layout.weights + layout.inner):
        work[_VECTORS, _TRIAL, j] = min(max(constants[j], bounds[0, j]), bounds[1, j])
        work[_VECTORS, _SCALE, j] = 0.0
    damping, growth = 1e-3, 2.0
    rss = promised = predicted = math.inf
    noise, gain, used, stalls = 0.0, 0.0, 0, 0
    target = work[_KEPT, layout.weights]
    while True:
        new_rss, new_promised = project(source, span, layout, bounds, matrix, work)
        # Near the minimum, rounding hides the fall in the sum of squares long before that in the gradient.
        is_close = abs(new_rss - rss) <= noise * (math.sqrt(rss) + noise)
        is_close = is_close or (predicted < 1e-13 * rss and abs(new_rss - rss) < 1e-9 * rss)
        if not used or (new_promised < promised if is_close else rss - new_rss > 0.01 * predicted):
            if used and not is_close:
                # On the way to a minimum at infinity the gains dwindle, while the Jacobian keeps promising more.
                stalls = stalls + 1 if rss - new_rss < min(1e-7 * rss, 1e-3 * promised, gain) else 0
                gain = rss - new_rss
                ratio = 2 * (rss - new_rss) / predicted - 1
                damping = max(damping * max(0.1, 1 - ratio * ratio * ratio), 1e-24)  # Nielsen's rule
            elif used:
                damping *= 0.1 if new_promised < 0.01 * promised or predicted < 0.9 * promised else 1.0
            rss, promised, growth = new_rss, new_promised, 2.0
            keep(layout, constants, work)
            noise = 32 * _ROUNDING * math.sqrt(dot(target, target, layout.weights + 1))
        else:
            damping, growth = max(damping, 1e-8 if is_close else 1e-16) * growth, 2 * growth
        is_done = promised <= tolerance * tolerance * rss + 1e-4 * noise * noise
        if is_done or used == iterations or stalls == 2 or growth > (8 if is_close else 1e4):
            return rss, used
        predicted = take_step(layout, constants, bounds, damping, work)
        used += 1


def minimise_each(
    source: Any, layout: Layout, starts: Starts, iterations: int, tolerance: float, matrix: Floats, work: Floats
) -> None:
    """Minimise from each start. In the R of a Jacobian's QR, a constant that its bounds fix has no part."""
    count, length = layout.weights + layout.inner, layout.weights + 1 + len(layout.slopes)
    columns = work[_COLUMNS]
    for i in range(len(starts.spans)):
        constants, bounds = starts.constants[i], starts.bounds[min(i, len(starts.bounds) - 1)]
        starts.rss[i], starts.iterations[i] = minimise(
            source, starts.spans[i], layout, bounds, iterations, tolerance, constants, matrix, work
        )
        if len(starts.factors):
            write_jacobian(layout, work[_KEPT], constants, columns)
            for j in range(count):
                copy(columns[j], columns[j], length, bounds[0, j] == bounds[1, j])
            triangularise(columns, count, length, starts.factors[i], DEPENDENT)


def run(source: Any, layout: Layout, starts: Starts, iterations: int, tolerance: float, length: int) -> None:
    """Run `minimise_each` without a compiler, for columns of at most this length."""
    matrix = np.empty((layout.columns, length))
    with np.errstate(all="ignore"):
        minimise_each(source, layout, starts, iterations, tolerance, matrix, layout.workspace())


def project_together(source: Any, layout: Layout, starts: Starts) -> None:
    """Do what `run` does with no slopes and no iterations, for starts of one span, all at once."""
    span, (count, size) = starts.spans[0], starts.constants.shape
    bounds, work = np.moveaxis(starts.bounds, 0, -1), layout.workspace(count)
    matrix = np.empty((layout.columns, span[1] - span[0], count))
    trial = work[_VECTORS, _TRIAL, :size]
    trial[:] = np.clip(starts.constants.T, bounds[0], bounds[1])
    with np.errstate(all="ignore"):
        starts.rss[:] = project(source, span, layout, bounds, matrix, work)[0]
    starts.constants[:] = trial.T
    starts.iterations[:] = 0
