"""Which constants need their profile, and the `Profile` of each: from a walk along it, or from the scan of a step."""

import math
from collections.abc import Iterator

import numpy as np

from symfeat._data.table import Floats
from symfeat._families.family import critical_value
from symfeat._fit.equation.diagnosis import Estimates
from symfeat._fit.equation.problem import InMemory, Mask, Places, Problem
from symfeat._fit.equation.profiles import Knots, Side, followed
from symfeat._fit.equation.steps import scanned
from symfeat._model.profile import Profile

# Each level, and within what share of its τ a knot must lie. Other levels are interpolated.
LEVELS = {0.68: 0.25, 0.9: 0.06, 0.95: 3e-3, 0.99: 0.12, 0.999: 0.12}
_STEP_LEVELS = (0.5, 0.68, 0.8, 0.9, 0.95, 0.99, 0.999)
_CHEAP, _MOST_WORK = 2e6, 3e9  # in rows times squared columns, for one iteration on each constant
NEARLY_LINEAR = 0.02  # Where a profile is dear, Wald's interval may be off by this share of its half-width.
_PRECISE, _BENT = 0.2, 0.35  # as shares; fits that run away are seldom below 0.5 in either


def find_profiles(estimates: Estimates, problem: Problem, held: InMemory, group: int, *, has_t: bool) -> Floats | None:
    """Give the group's constants their profiles in this problem. Returns better constants if it meets any."""
    objective, few = problem.objective, held.few
    is_linear = not (objective.columns(False)[1].inner or np.isfinite(objective.bounds).any())
    if is_linear or not estimates.variance[group] >= 0:
        return None
    df = problem.sizes[group] - estimates.ranks[group] if has_t else math.inf
    for place in {step.place for step in objective.steps if estimates.is_step[group, step.place]}:
        estimates.profiles[group, place] = _of_step(estimates, held, group, place, df)
    if not estimates.is_noisy[group]:
        return None
    for place in np.flatnonzero(estimates.is_redundant[group]).tolist():
        low, high = objective.bounds[:, place]
        below, above = ([(1e-9, end), (math.inf, end)] for end in (low, high))
        estimates.profiles[group, place] = joined(estimates.constants[group, place], below, above, math.nan)

    places = np.flatnonzero(~(estimates.is_fixed | estimates.is_step[group] | estimates.is_redundant[group]))
    work = float(problem.sizes[group]) * objective.separable.layout.columns**2
    if work * len(places) > _CHEAP:
        bends = _bends(estimates, few, group)[places]
        places = places[np.argsort(-bends)][: min(np.count_nonzero(bends > NEARLY_LINEAR), int(_MOST_WORK / work) + 1)]
    estimates.runs_away[group] = False
    return _walk(estimates, problem, few, [(group, place) for place in places.tolist()], {group: df}).get(group)


def find_runaways(problem: InMemory, estimates: Estimates) -> list[int]:
    """Mark the constants whose intervals have an infinite end, and follow no more profiles than that takes.

    Returns the groups in which a profile has led down to a better minimum.
    """
    objective = problem.objective
    dfs = np.where(objective.sample.sigma is None, problem.sizes - estimates.ranks, np.inf)
    distinct, codes = np.unique(dfs, return_inverse=True)
    critical = np.array([critical_value(0.95, df) for df in distinct.tolist()])[codes]
    groups, places = np.nonzero(_in_doubt(estimates, critical))
    chosen = list(zip(groups.tolist(), places.tolist(), strict=True))
    return list(_walk(estimates, problem, problem, chosen, {group: float(dfs[group]) for group, _ in chosen}))


def _in_doubt(estimates: Estimates, critical: Floats) -> Mask:
    """The constants that three ever dearer tests cannot show to have finite intervals. `critical` is by group."""
    problem, sizes, widths = estimates.problem, np.abs(estimates.constants), critical[:, None] * estimates.spreads
    may_run = ~(estimates.is_fixed | estimates.is_step | estimates.is_redundant) & estimates.is_noisy[:, None]
    is_inner = may_run & (np.arange(sizes.shape[1]) >= problem.objective.separable.weights)

    # A constant that is far from its origin seems precise, so its error must also move the curve but little.
    is_precise = widths < _PRECISE * np.minimum(sizes, np.sqrt(problem.variations)[:, None] / estimates.lengths)

    # In a nearly linear fit, the weights and τ are as expected at the ends of Wald's intervals.
    has_open = np.asarray((may_run & estimates.is_open).any(axis=1))
    is_bent, (groups, places) = has_open.copy(), np.nonzero(is_inner & ~is_precise)
    for starts, constants, taus in _probes(estimates, groups, places, critical[groups], 0):
        has_strayed = (np.abs(constants - starts) > _BENT * widths[groups]).any(axis=1)
        is_bent[groups[has_strayed | ~(np.abs(taus / critical[groups] - 1) < _BENT)]] = True

    # A profile that is past its level twice as far out has ended, unless an inner constant may have passed 0.
    is_vague = has_open | (is_inner & ~(2 * widths < sizes)).any(axis=1)
    in_doubt = may_run & (is_bent & is_vague)[:, None]
    groups, places = np.nonzero(may_run & (is_bent & ~is_vague)[:, None])
    for _, _, taus in _probes(estimates, groups, places, 2 * critical[groups], 50):
        in_doubt[groups, places] |= ~(np.isfinite(taus) & (taus > 1.1 * critical[groups]))
    return np.asarray(in_doubt)


def _probes(
    estimates: Estimates, groups: Places, places: Places, reaches: Floats, iterations: int
) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Hold each constant so many errors away, on each side in turn. Yields the starts, the fitted constants, and τ."""
    problem, each = estimates.problem, np.arange(len(groups))
    moves = reaches[:, None] * _tangents(estimates, groups, places)
    bounds = np.tile(problem.objective.bounds, (len(groups), 1, 1))
    for sign in (-1, 1):
        starts = estimates.constants[groups] + sign * moves
        bounds[each, :, places] = starts[each, places, None]
        fit = problem.minimised(groups, starts, iterations, 1e-4, bounds=bounds)
        yield starts, fit.constants, np.sqrt((fit.rss - estimates.rss[groups]) / estimates.variance[groups])


def _walk(
    estimates: Estimates, problem: Problem, few: InMemory, chosen: list[tuple[int, int]], dfs: dict[int, float]
) -> dict[int, Floats]:
    """Follow the profile of each chosen group and place. Returns any better constants that it meets, by group."""
    if not chosen:
        return {}
    wanted = [(group, place, sign) for group, place in chosen for sign in (-1.0, 1.0)]
    goals = {
        df: [(critical_value(level, df), tolerance) for level, tolerance in LEVELS.items()]
        for df in {dfs[group] for group, _ in chosen}
    }
    sides = _sides(estimates, problem, wanted, [goals[dfs[group]] for group, _, _ in wanted])
    knots, better = followed(problem, few, sides)
    errors = estimates.errors
    for at, side, below, above in zip(chosen, sides[::2], knots[::2], knots[1::2], strict=True):
        estimates.profiles[at] = profile = joined(side.best[side.place], below, above, float(errors[at]))
        ends = profile.interval(critical_value(0.95, dfs[side.group]), profile.error)
        if not estimates.lengths[at] and not np.isin(ends, side.bounds).any() and np.isfinite(ends).all():
            # It has no slope, as within floor(), but the rows do confine it.
            estimates.is_open[at], estimates.is_step[at] = False, True
        estimates.runs_away[at] = np.isinf(ends).any() and not side.is_phase
    return better


def _tangents(estimates: Estimates, groups: Places, places: Places) -> Floats:
    """How all the constants move when each of these rises by its standard error, if the equation is linear in them."""
    factors = estimates.factors[groups]
    own = factors[np.arange(len(factors)), places]
    directions = own / np.hypot.reduce(own, axis=1, keepdims=True)
    return np.asarray(np.einsum("sij,sj->si", factors, directions) * np.sqrt(estimates.variance[groups, None]))


def _sides(
    estimates: Estimates, problem: Problem, wanted: list[tuple[int, int, float]], goals: list[list[tuple[float, float]]]
) -> list[Side]:
    groups, places, _ = map(np.array, zip(*wanted, strict=True))
    constants, variance, rss = estimates.constants, estimates.variance, estimates.rss
    if problem is not estimates.problem:
        rss = problem.minimised(problem.groups, constants).rss
    scales = np.where(estimates.lengths > 0, np.sqrt(variance)[:, None] / estimates.lengths, 1.0)
    scales = np.where(estimates.is_open, np.minimum(scales, 1e3 * np.abs(constants)), scales)
    bounds = np.where(estimates.is_step[:, None], constants[:, None], problem.objective.bounds)
    tangents = _tangents(estimates, groups, places)
    sides = []
    for (i, place, sign), tangent, own in zip(wanted, tangents, goals, strict=True):
        best, is_phase = (constants[i], float(rss[i]), float(variance[i])), place in problem.objective.scales.phases
        sides.append(Side(i, place, sign, *best, sign * tangent, scales[i], bounds[i], own, is_phase))
    return sides


def _bends(estimates: Estimates, few: InMemory, group: int) -> Floats:
    """How far the curve's change is from linear, as a share of it, between the ends of each of Wald's intervals."""
    best, count = estimates.constants[group], estimates.constants.shape[1]
    moves = 2 * _tangents(estimates, np.full(count, group), np.arange(count))
    points = np.vstack([best - moves, best + moves])
    # All at once, each row would need its own copy of the constants, which for many levels is gigabytes.
    residuals = np.array([few.residuals(np.array([group]), point[None]) for point in (*points, best)])
    below, above = residuals[:count] - residuals[-1], residuals[count:-1] - residuals[-1]
    bends = np.linalg.norm(above + below, axis=1) / np.linalg.norm(above - below, axis=1)
    low, high = estimates.problem.objective.bounds
    is_cut = ((points < low) | (points > high)).any(axis=1).reshape(2, count).any(axis=0)
    return np.where(is_cut | np.isnan(bends) | estimates.is_open[group], np.inf, bends)


def _of_step(estimates: Estimates, held: InMemory, group: int, place: int, df: float) -> Profile:
    """The likelihood ratio of a jump's place is not χ²: its quantile is -2·log(1 - √level) (Hansen, 2000)."""
    groups, constants, gaps = np.array([group]), estimates.constants[[group]], []
    value, below, above = constants[0, place], [], []
    # The centre or the width of a pulse changes most cheaply where one edge stays, so a partner moves too.
    for step in (step for step in held.objective.steps if place in (step.place, step.partner)):
        rate = np.median(rates := held.evaluated((step.rate,), groups, constants))
        if np.isclose(rates, rate, atol=0).mean() < 0.9:  # No one value of the partner would keep an edge where it is.
            continue
        scan = np.vstack(scanned(held, step, groups, constants))
        if step.place != place:
            scan[:2] = np.sort(value + rate * (scan[:2] - constants[0, step.place]), axis=0)
        gaps.append(scan)
    lows, highs, rss = np.hstack(gaps)
    for level in _STEP_LEVELS:
        tau = critical_value(level, df)
        rise = -2 * math.log(1 - math.sqrt(level)) * (tau / critical_value(level, math.inf)) ** 2
        is_inside = rss <= rss.min() + rise * estimates.variance[group]
        below.append((tau, lows[is_inside].min(initial=value)))
        above.append((tau, highs[is_inside].max(initial=value)))
    return joined(value, below, above, math.nan)


def joined(value: float, below: Knots, above: Knots, error: float) -> Profile:
    knots = [(0.0, value)]
    for side, sign in ((below, -1), (above, 1)):
        last = 0.0
        for tau, end in side:
            if tau > last:
                knots.append((sign * tau, end))
                last = tau
    taus, values = np.array(sorted(knots)).T
    return Profile(taus, values, error)
