"""How well the rows determine the constants: their covariance, and each way in which it may mislead."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from symfeat._data.table import Floats
from symfeat._errors import Option, listing
from symfeat._fit.equation.problem import InMemory, Objective, Places, Problem
from symfeat._fit.equation.search import Found
from symfeat._fit.equation.symmetry import canonical
from symfeat._solvers.levenberg_marquardt import Starts

Mask = NDArray[np.bool_]

MOST_ITERATIONS = 500
_TOLERANCE = 1e-11
_TOLERANCE_IF_MANY = 1e-8  # With so many rows each step is dear, and this is a minute share of a standard error.
_MANY_ROWS = 100_000
OPEN = 1e-8  # stands in for the length of a column of the Jacobian that the earlier ones span, as a share of its own
_FAR = 1000.0
_AS_WELL = 2.0  # A smaller rise in chi-squared is no sign of a worse fit.
_NOT_RULED_OUT = 10.83  # A greater rise has a chance of 0.1%.
_MOST_RIVALS = 6
_EXTREME = 1e130  # The square of a longer term is about to overflow.


@dataclass
class Estimates:
    """The fitted constants and what is known of them, with a row for each group and a column for each constant."""

    problem: Problem
    constants: Floats
    rss: Floats
    iterations: Places
    ranks: Places  # of the Jacobians
    variance: Floats  # of the noise
    factors: Floats  # F, with F @ F.T the covariance at unit noise
    lengths: Floats  # of the columns of the Jacobian
    is_open: Mask  # the Jacobian has a null space, in which this constant moves
    is_fixed: Mask  # by its bounds; one row serves all the groups
    runs_away: Mask
    rivals: Floats  # another solution that fits as well, or NaN
    is_unsettled: Mask  # for each group: the search may well have missed the best fit

    @property
    def undetermined(self) -> Mask:
        return self.is_open | self.runs_away | self.is_fixed

    @property
    def spreads(self) -> Floats:
        """The standard errors, even those that mean nothing."""
        return np.asarray(np.sqrt(np.einsum("gij,gij->gi", self.factors, self.factors) * self.variance[:, None]))

    @property
    def errors(self) -> Floats:
        return np.where(self.undetermined, np.nan, self.spreads)

    @property
    def on_bounds(self) -> Mask:
        return np.asarray((self.constants[:, None] == self.problem.objective.bounds).any(axis=1) & ~self.is_fixed)

    @property
    def has_warning(self) -> Mask:
        of_constants = self.is_open | self.runs_away | self.on_bounds | ~np.isnan(self.rivals)
        return np.asarray(of_constants.any(axis=1) | self.is_unsettled | (self.iterations >= MOST_ITERATIONS))

    @property
    def is_extreme(self) -> Mask:
        """Whether each group's fit has no finite value, or has run into the limits of floating point."""
        lengths = self.lengths[:, : self.problem.objective.separable.weights]
        is_at_limit = (lengths > _EXTREME) | ((lengths > 0) & (lengths < 1 / _EXTREME))
        return np.asarray(np.isinf(self.rss) | is_at_limit.any(axis=1))


def concluded(held: InMemory, whole: Problem, found: Found) -> Estimates:
    """Finish and diagnose the best fit that the search found on the rows that are `held`."""
    rough = canonical(held, found)
    estimates = estimated(whole, rough)
    is_redundant = np.zeros(len(rough), bool)
    if estimates.is_open.any():
        constants, is_redundant = _simplified(estimates)
        estimates = estimated(whole, constants) if is_redundant.any() else estimates
    estimates.runs_away = _running_away(estimates, _suspected(estimates) & ~is_redundant[:, None])
    estimates.rivals = _rivals(estimates, found, rough)
    # With one inner constant and no wave, the search hardly ever misses.
    if held.objective.separable.inner > 1 or held.objective.scales.waves:
        estimates.is_unsettled = (found.correlation > 0.8) & (found.rss > 0.01 * held.variations) & (held.sizes > 10)
    return estimates


def estimated(problem: Problem, constants: Floats) -> Estimates:
    """The estimates at the minima near these constants."""
    tolerance = _TOLERANCE_IF_MANY if problem.ends[-1] > _MANY_ROWS else _TOLERANCE
    fit = problem.minimised(problem.groups, constants, MOST_ITERATIONS, tolerance, with_factors=True)
    is_fixed = np.equal(*problem.objective.bounds)
    factors, lengths, is_open, ranks = _inverted(fit, is_fixed)
    spare = problem.sizes - ranks
    variance = np.ones(len(spare)) if problem.objective.sample.sigma else np.where(spare > 0, fit.rss / spare, np.nan)
    blank = (np.zeros_like(is_open), np.full_like(constants, np.nan), np.zeros(len(spare), bool))
    return Estimates(
        problem, fit.constants, fit.rss, fit.iterations, ranks, variance, factors, lengths, is_open, is_fixed, *blank
    )


def _inverted(fit: Starts, is_fixed: Mask) -> tuple[Floats, Floats, Mask, Places]:
    """For each R: its inverse, the lengths of its columns, the constants that move in its null space, and its rank."""
    # This is back substitution on all the groups at once, as a call of LAPACK for each would be slower.
    factor = np.where(np.isfinite(fit.rss), fit.factors.T, 0.0)  # rows, columns, groups
    lengths, size = np.hypot.reduce(factor, axis=0), len(factor)
    scales = np.where(lengths > 0, lengths, 1.0)
    factor, inverse = factor / scales, np.zeros_like(factor)
    is_null = factor[range(size), range(size)] == 0
    for i in reversed(range(size)):
        inverse[i] = -np.einsum("kg,kjg->jg", factor[i, i + 1 :], inverse[i + 1 :])
        inverse[i, i] = 0.0 if is_fixed[i] else 1.0
        inverse[i] /= np.where(is_null[i], OPEN, factor[i, i])
    is_open = (np.abs(inverse * is_null) > 1e-6 / OPEN).any(axis=1)
    return (inverse / scales[:, None]).transpose(2, 0, 1), lengths.T, is_open.T, (~is_null).sum(axis=0)


def _simplified(estimates: Estimates) -> tuple[Floats, Mask]:
    """Where the rows leave constants open, as in a*b*x, some become their start, or 0 or 1, if that fits as well.

    Returns the constants, and which groups changed.
    """
    problem, objective = estimates.problem, estimates.problem.objective
    constants = estimates.constants.copy()
    bounds = np.tile(objective.bounds, (len(constants), 1, 1))
    low, high = objective.bounds
    inner = range(len(low) - 1, objective.separable.weights - 1, -1)
    for place, value in [*enumerate(objective.start), *((place, value) for place in inner for value in (0.0, 1.0))]:
        groups = np.flatnonzero(estimates.is_open[:, place] & (bounds[:, 0, place] < bounds[:, 1, place]))
        if len(groups) and low[place] <= value <= high[place]:
            held = bounds[groups]
            held[:, :, place] = value
            tried = problem.minimised(groups, constants[groups], 100, _TOLERANCE, bounds=held)
            same = problem.ties(groups, tried.rss, estimates.rss[groups])
            constants[groups[same]], bounds[groups[same]] = tried.constants[same], held[same]
    return constants, (bounds != objective.bounds).any(axis=(1, 2))


def _running_away(estimates: Estimates, suspects: Mask) -> Mask:
    """Whether the rows fail to rule out a far larger value, with the other constants fitted again."""
    problem = estimates.problem
    groups, places = np.nonzero(suspects)
    if not len(groups):
        return suspects
    near, each = estimates.constants[groups], np.arange(len(groups))
    size = np.fmax(np.abs(near[each, places]), estimates.errors[groups, places])
    far = np.copysign(_FAR * size, near[each, places])
    bounds = np.tile(problem.objective.bounds, (len(groups), 1, 1))
    is_allowed = (bounds[each, 0, places] <= far) & (far <= bounds[each, 1, places])
    bounds[each, :, places] = far[:, None]
    # Other constants may have to grow or shrink in step with it.
    starts = np.array([np.where(suspects[groups], near * factor, near) for factor in (1, _FAR, 1 / _FAR)])
    best = np.argmin([problem.minimised(groups, start, bounds=bounds).rss for start in starts], axis=0)
    least = problem.minimised(groups, starts[best, each], 15, 1e-3, bounds=bounds).rss
    allowance = _NOT_RULED_OUT * np.nan_to_num(estimates.variance[groups]) + 1e6 * problem.floors[groups]
    verdicts = np.zeros_like(suspects)
    verdicts[groups, places] = is_allowed & (least <= estimates.rss[groups] + allowance)
    # Constants that have run far already cancel too much to be tried further. One alone may just lie near 0.
    is_lost = suspects & (estimates.constants != 0) & (estimates.errors > _FAR * np.abs(estimates.constants))
    return np.asarray(verdicts | is_lost & (is_lost.sum(axis=1, keepdims=True) > 1))


def _suspected(estimates: Estimates) -> Mask:
    """The constants that may run away. A weight can do so only along with an inner constant."""
    objective = estimates.problem.objective
    suspects = ((estimates.spreads > 0.2 * np.abs(estimates.constants)) | estimates.is_open) & ~estimates.is_fixed
    suspects[:, list(objective.scales.phases)] = False
    return np.asarray(suspects & suspects[:, objective.separable.weights :].any(axis=1, keepdims=True))


def _rivals(estimates: Estimates, found: Found, rough: Floats) -> Floats:
    """For each group, a minimum that fits as well as the best, but is outside its errors and not its mirror image.

    `rough` is the best on the rows that were searched.
    """
    problem, objective = estimates.problem, estimates.problem.objective
    groups, constants, rss = found.minima()
    rss = rss * np.nan_to_num(estimates.rss / found.rss, nan=1.0)[groups]  # The search may have had fewer rows.
    limit = estimates.rss + _AS_WELL * np.nan_to_num(estimates.variance) + problem.floors
    spreads, size = estimates.spreads, constants.shape[1]
    is_sound = np.asarray(~(estimates.is_open | estimates.runs_away).any(axis=1))
    # A start or an order among frequencies has already chosen among exact ties.
    has_chosen = bool(objective.scales.waves) or not np.isnan(objective.start).all()

    def rivalling(groups: Places, constants: Floats, rss: Floats, best: Floats) -> Places:
        near: Places = np.flatnonzero(is_sound[groups] & (rss <= limit[groups]))
        near = near[(np.abs(constants[near] - best[groups[near]]) > spreads[groups[near]]) @ np.ones(size, bool)]
        if not len(near):
            return near
        groups, constants, best = groups[near], constants[near], best[groups[near]]
        inner = slice(objective.separable.weights, None)
        is_negative = (constants[:, inner] < 0).sum(axis=1) > (best[:, inner] < 0).sum(axis=1)
        # Two parts that only change places, such as those of f*a + (1 - f)*b, leave the weights as they are.
        is_same = np.abs(constants[:, :, None] - best[:, None]) <= 1e-3 * np.abs(best[:, None])
        is_exchanged = np.all(is_same[:, : inner.start].any(axis=2), axis=1) & np.triu(is_same, 1).any(axis=(1, 2))
        is_passed_over = problem.ties(groups, rss[near], estimates.rss[groups], 1e-5) & (
            has_chosen | is_negative | is_exchanged
        )
        return np.extract(_differ(objective, best, spreads[groups], constants) & ~is_passed_over, near)

    chosen = rivalling(groups, constants, rss, rough)
    rivals = np.full_like(estimates.constants, np.nan)
    if not len(chosen):
        return rivals
    chosen = chosen[np.argsort(groups[chosen], kind="stable")]
    chosen = chosen[np.arange(len(chosen)) - np.searchsorted(groups[chosen], groups[chosen]) < _MOST_RIVALS]
    fit = problem.minimised(groups := groups[chosen], constants[chosen], 200, 1e-8)
    converged_rss = np.where(fit.iterations < 200, fit.rss, np.inf)
    chosen = rivalling(groups, fit.constants, converged_rss, estimates.constants)[::-1]
    rivals[groups[chosen]] = fit.constants[chosen]
    return rivals


def _differ(objective: Objective, best: Floats, errors: Floats, others: Floats) -> Mask:
    """Whether other constants are outside the errors of the best, whatever their order and signs."""
    counted = [i for i in range(best.shape[1]) if i not in objective.scales.phases]
    best, errors, others = np.abs(best[:, counted]), errors[:, counted], np.abs(others[:, counted])
    order = np.argsort(best, axis=1)
    margins = np.take_along_axis(np.fmax(3 * errors, 1e-3 * best), order, axis=1)
    return np.asarray((np.abs(np.sort(others, axis=1) - np.take_along_axis(best, order, axis=1)) > margins).any(axis=1))


def warnings_of(estimates: Estimates, group: int) -> Iterator[tuple[str | Option, ...]]:
    """The parts of each warning."""
    objective = estimates.problem.objective
    names, order = objective.equation.names, np.argsort(objective.separable.order)
    hints = (Option("start"), " or ", Option("bounds"), ".")

    def named(mask: Mask) -> list[str]:
        return [name for name, is_named in zip(names, mask[group][order], strict=True) if is_named]

    if running := named(estimates.runs_away):
        one = len(running) == 1
        yield (
            f"{listing(running)} run{'s' * one} away: the data fits as well with {'it' if one else 'them'} {_FAR:g} "
            f"times as large, so {'it has' if one else 'they have'} no standard error. The curve holds only within "
            "the data. Measure over a wider range, or use a simpler equation.",
        )
    if vague := named(estimates.is_open & ~estimates.runs_away):
        cause = f"tell {listing(vague)} apart" if len(vague) > 1 else f"determine {vague[0]}"
        yield (
            f"The data cannot {cause}: other values give the same curve, so there is no standard error. Take a "
            "constant out of the equation, or write a number in its place.",
        )
    if bounded := named(estimates.on_bounds):
        yield (
            f"{listing(bounded)} ended on a bound, so the standard errors are only a rough guide. Widen the bounds, "
            "or write the number into the equation.",
        )
    if not np.isnan(rival := estimates.rivals[group][order]).any():
        other = listing([f"{name} = {value:.4g}" for name, value in zip(names, rival, strict=True)])
        yield (f"Another solution fits as well: {other}. The errors do not cover it. Pick one with ", *hints)
    if estimates.iterations[group] >= MOST_ITERATIONS and not running:
        cause = f"The fit has not converged in {MOST_ITERATIONS} iterations"
        yield (f"{cause}, so its constants are approximate. Try ", *hints)
    elif estimates.is_unsettled[group]:
        yield (
            "The search has not converged on a curve that follows the data: the residuals have a clear pattern. "
            "Check that the equation suits the data. If it does, guide the search with ",
            *hints,
        )
