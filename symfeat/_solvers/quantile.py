"""Quantile regression as a linear programme, by the Frisch-Newton interior point method of Portnoy and Koenker.

Of many rows, only those near the fit of a sample are solved for. The others count by their side of it alone, so each
side is summed into one row. A last pass proves that none has changed sides.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from symfeat._errors import DataError
from symfeat._solvers.linalg import Floats, square_root, upper_factor
from symfeat._solvers.newton import Penalty, Point
from symfeat._solvers.proximal import ElasticNetPenalty
from symfeat._solvers.rows import Fit, Part, Rows, gram, joined

MOST_HELD = 1 << 27  # numbers in the rows that are solved for

_MOST_STEPS = 300


def minimised(rows: Rows, penalty: Penalty, start: Point, level: float) -> Fit:
    count, solved = len(start.coordinates), functools.partial(_solved, rows, penalty, level)
    size = max(0.5 * (rows.count * count) ** (2 / 3), 1000)
    while size < rows.count / 5:
        drawn = _held(rows, functools.partial(_drawn, size / count, size / rows.weight))
        start = solved(drawn, start, count / size).point  # as close as sampling allows
        guesses = [start.coordinates]
        band = max(_band(drawn, guesses[0], 2 * size / rows.count), rows.rounding(guesses[0]) / math.sqrt(count))
        for _ in range(4):
            near = _held(rows, functools.partial(_near, tuple(guesses), band))
            fit = _narrowed(rows, penalty, level, near, start, band)
            guesses.append(fit.point.coordinates)
            (crossed,) = rows.sums(functools.partial(_crossed, tuple(guesses), band, rows.rounding(guesses[-1])))
            if not crossed:
                return fit
            if crossed > size:
                break
        size *= 2
    return solved(_held(rows, lambda part: part), start, 0.0)


def _narrowed(rows: Rows, penalty: Penalty, level: float, near: Part, start: Point, band: float) -> Fit:
    """Fit the rows in a band. Newton's steps, with the band as a kernel, give a guess that needs a narrower one."""

    def measured(point: Point) -> tuple[float, Floats]:
        residuals = near.residuals(point.coordinates)
        slopes = near.weight * (level - (residuals < 0))
        return float(slopes @ residuals) + point.penalty, near.columns @ slopes

    reach = np.maximum(band * _lengths(near), 1e-300)
    root, inverse = square_root(
        gram(near.columns, near.weight * (abs(near.residuals(start.coordinates)) < reach) / reach / 2)
    )
    (loss, descent), share = measured(start), 1.0
    for _ in range(12):
        end = penalty.nearest(root, start.coordinates + inverse @ (inverse.T @ descent), start)
        if (found := measured(trial := penalty.between(start, end, share)))[0] < loss:
            start, (loss, descent) = trial, found
        else:
            share /= 2
    guesses, band = [start.coordinates], band / 8
    while len(guesses) < 4 and len((nearer := _near(tuple(guesses), band, near)).weight) < len(near.weight) / 2:
        fit = _solved(rows, penalty, level, nearer, start, 0.0)
        guesses.append(fit.point.coordinates)
        if _crossed(tuple(guesses), band, rows.rounding(guesses[-1]), near) == [0]:
            return fit
    return _solved(rows, penalty, level, near, start, 0.0)


def _held(rows: Rows, pick: Callable[[Part], Part]) -> Part:
    def merge(first: list[Part], second: list[Part]) -> list[Part]:
        if sum(part.columns.size for part in first + second) > MOST_HELD:
            raise DataError(
                f"A quantile fit holds the rows that are near it, and here they pass the limit of {MOST_HELD:,} "
                "numbers. That takes very many rows and terms, or ties. Use fewer terms, or a sample of the rows."
            )
        return first + second

    return joined(rows.reduce(lambda part: [pick(part)], merge))


def _lengths(part: Part) -> Floats:
    """The length of each row of the design matrix. An error in the fit moves its residual in proportion."""
    return np.asarray(np.sqrt(np.einsum("ij,ij->j", part.columns, part.columns)))


def _drawn(by_leverage: float, by_weight: float, part: Part) -> Part:
    """A sample that favours rows of high leverage, so that it misses no rare level."""
    chances = np.minimum(part.weight * (by_leverage * _lengths(part) ** 2 + by_weight) / 2, 1)
    return part._replace(weight=part.weight / np.maximum(chances, 1e-300)).take(part.draws() < chances)


def _band(drawn: Part, coordinates: Floats, share: float) -> float:
    """The half-width of the band around the fit that holds this share of the rows."""
    distances = np.abs(drawn.residuals(coordinates)) / np.maximum(_lengths(drawn), 1e-300)
    order = np.argsort(distances)
    below = np.cumsum(drawn.weight[order])
    return float(distances[order[np.searchsorted(below, share * below[-1])]]) * (1 + 1e-9)


def _sides(guesses: tuple[Floats, ...], band: float, part: Part) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The rows above and below the band around the first guess that no later one has put on the other side."""
    residuals, reach = part.response - np.array(guesses) @ part.columns, band * _lengths(part)
    return (residuals[0] > reach) & (residuals > 0).all(axis=0), (residuals[0] < -reach) & (residuals < 0).all(axis=0)


def _near(guesses: tuple[Floats, ...], band: float, part: Part) -> Part:
    above, below = _sides(guesses, band, part)
    shares = np.array([above, below]) * part.weight
    shares = shares[shares.any(axis=1)]
    totals = shares.sum(axis=1)
    means = Part(part.columns @ shares.T / totals, shares @ part.response / totals, totals)
    return joined([part.take(~(above | below)), means])


def _crossed(guesses: tuple[Floats, ...], band: float, rounding: float, part: Part) -> list[int]:
    (above, below), residuals = _sides(guesses[:-1], band, part), part.residuals(guesses[-1])
    return [int(np.count_nonzero((above & (residuals < -rounding)) | (below & (residuals > rounding))))]


def _solved(rows: Rows, penalty: Penalty, level: float, part: Part, point: Point, tolerance: float) -> Fit:
    """Mehrotra's predictor and corrector. A residual is over - under, and its multiplier is between 0 and 1.

    `tolerance` is for a row's duality gap, as a share of a typical residual. Each step minimises any penalty exactly.
    """
    has_penalty, unit = isinstance(penalty, ElasticNetPenalty), _middle(part.weight)
    columns, response, count = (
        part.columns * (part.weight / unit),
        part.response * (part.weight / unit),
        len(part.weight),
    )
    residuals = response - point.coordinates @ columns
    slack = float(np.abs(residuals).mean()) / 2 + has_penalty * (rows.deviation / 10 + rows.rounding(point.coordinates))
    over, under = np.maximum(residuals, 0) + slack, np.maximum(-residuals, 0) + slack
    dual, rest = np.full(count, 1 - level), np.full(count, level)  # which add up to 1
    balance, end, infeasibility, share, steps = columns @ dual, point, float(has_penalty), 1.0, 0
    while True:
        gap, typical = float(over @ rest + under @ dual) / count, _middle(np.abs(residuals[:: count // 999 + 1]))
        # A penalised step is the difference of two points, so their rounding reaches the multipliers.
        floor = 1e-3 * rows.rounding(point.coordinates) + 1e-13 * typical + 1e-21 * slack
        allowed = tolerance * typical + floor * (1e5 if has_penalty else 1)
        allowed *= 1e3 if has_penalty and share < 0.1 else 1  # a short step near the end shows that it has
        if (converged := gap <= allowed and infeasibility <= 1e-4) or steps == _MOST_STEPS:
            break
        by_over, by_under = over / rest, under / dual
        stiffness, excess = 1 / (by_over + by_under), columns @ dual - balance
        root, inverse = _roots(columns, stiffness)
        aim_over = aim_under = np.zeros(1)
        for is_corrector in (False, True):
            wanted = residuals - aim_over + aim_under
            step = inverse @ (inverse.T @ (columns @ (stiffness * wanted) + excess))
            end = penalty.nearest(root * unit**0.5, point.coordinates + step, point)
            step = end.coordinates - point.coordinates if has_penalty else step
            d_dual = stiffness * (wanted - step @ columns)
            d_over, d_under = aim_over - over + by_over * d_dual, aim_under - under - by_under * d_dual
            share = 0.995 / max(-(d_over / over).min(), -(d_under / under).min(), 0.995)
            dual_share = 0.995 / max(-(d_dual / dual).min(), (d_dual / rest).max(), 0.995)
            if has_penalty:  # whose gradient ties the multipliers to the weights
                share = dual_share = min(share, dual_share)
            ends = (
                over + share * d_over,
                under + share * d_under,
                dual + dual_share * d_dual,
                rest - dual_share * d_dual,
            )
            if not is_corrector:
                centre = gap / 2 * (float(ends[0] @ ends[3] + ends[1] @ ends[2]) / count / gap) ** 3
                reach = share * dual_share  # a short step has little of the second-order error
                aim_over = (centre + reach * d_over * d_dual) / rest
                aim_under = (centre - reach * d_under * d_dual) / dual
        (over, under, dual, rest), point = ends, penalty.between(point, end, share)
        residuals, infeasibility, steps = (
            response - point.coordinates @ columns,
            infeasibility * (1 - dual_share),
            steps + 1,
        )
    descent = unit * (columns @ dual - balance)
    if has_penalty:  # only a whole step has the lasso's zeros
        return Fit(end, 0.0, descent, steps, bool(converged))
    coordinates = point.coordinates
    is_on = np.abs(part.residuals(coordinates)) <= 1e-7 * typical + rows.rounding(coordinates)
    step, sides = _onto(part.take(is_on), coordinates, dual[is_on] - (1 - level))
    shift = step @ columns
    old, new = (np.where(each > 0, level, level - 1) for each in (residuals, residuals - shift))
    is_better = (new - old) @ residuals - new @ shift <= rows.rounding(coordinates) * part.weight[is_on].sum() / unit
    return Fit(Point(coordinates + step * is_better), 0.0, descent, steps, bool(converged), sides)


def _middle(values: Floats) -> float:
    """The median, at a fifth of the fixed cost of NumPy's."""
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def _roots(columns: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """The `square_root` of the Gram matrix, or by QR where that is nearly singular, as the minimum is not unique."""
    root, inverse = square_root(gram(columns, weight))
    if float(np.vdot(root, root)) * float(np.vdot(inverse, inverse)) < 1e12:
        return root, inverse
    _, sizes, directions = np.linalg.svd(upper_factor((columns * np.sqrt(weight)).T), full_matrices=False)
    sizes = np.maximum(sizes, 1e-15 * sizes[0])
    return sizes[:, None] * directions, directions.T / sizes


def _onto(on: Part, coordinates: Floats, multipliers: Floats) -> Floats:
    """The least steps that take the residuals of these rows to 0, and that move their scores by the multipliers."""
    wanted = np.column_stack([on.residuals(coordinates), multipliers])
    return np.asarray(np.linalg.lstsq(on.columns.T, wanted, rcond=1e-10)[0].T)
