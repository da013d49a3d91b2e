"""The fitted constants, their covariance, and what may be amiss with the fit."""

from dataclasses import dataclass, field

import numpy as np

from symfeat._data.table import Floats
from symfeat._fit.equation.problem import InMemory, Mask, Places, Problem
from symfeat._fit.equation.search import Found
from symfeat._fit.equation.separable import constants_inside
from symfeat._fit.equation.soundness import inspected
from symfeat._fit.equation.symmetry import canonical, mirrored
from symfeat._model.profile import Profile

MOST_ITERATIONS = 500
_TOLERANCE = 1e-11
_TOLERANCE_IF_MANY = 1e-8  # With so many rows each step is dear, and this is a minute share of a standard error.
_MANY_ROWS = 100_000
OPEN = 1e-8  # stands in for the length of a column of the Jacobian that the earlier ones span, as a share of its own
_EXTREME = 1e250  # A longer term is about to overflow.


@dataclass
class Estimates:
    """The fitted constants and what is known of them, with a row for each group and a column for each constant."""

    problem: Problem
    constants: Floats
    rss: Floats
    iterations: Places
    ranks: Places  # the constants that the rows determine
    variance: Floats  # of the noise
    factors: Floats  # F, with F @ F.T the covariance at unit noise
    lengths: Floats  # of the columns of the Jacobian
    is_open: Mask  # the Jacobian has a null space, in which this constant moves
    is_step: Mask  # the constant only decides between which rows the curve jumps
    is_redundant: Mask = field(init=False)  # it is open wherever the constants are, as in a*b*x
    runs_away: Mask = field(init=False)  # its interval has an infinite end
    rivals: Floats = field(init=False)  # another solution that fits as well, or NaN
    poles: Floats = field(init=False)  # for each group: the place of a pole among its rows, or NaN
    has_pattern: Mask = field(init=False)  # for each group: the search may well have missed the best fit
    explains_nothing: Mask = field(init=False)  # for each group
    profiles: dict[tuple[int, int], Profile] = field(default_factory=dict)  # by group and place

    def __post_init__(self) -> None:
        self.is_redundant, self.runs_away = np.zeros((2, *self.constants.shape), bool)
        self.has_pattern, self.explains_nothing = np.zeros((2, len(self.rss)), bool)
        self.rivals, self.poles = np.full_like(self.constants, np.nan), np.full_like(self.rss, np.nan)

    @property
    def is_fixed(self) -> Mask:
        """Whether its bounds fix each constant. One row serves all the groups."""
        return np.asarray(np.equal(*self.problem.objective.bounds))

    @property
    def undetermined(self) -> Mask:
        """Whether each constant has no standard error."""
        return self.is_open | self.is_step | self.is_fixed

    @property
    @np.errstate(all="ignore")
    def spreads(self) -> Floats:
        """The standard errors, even those that mean nothing."""
        # The columns' lengths keep the squares of a tiny constant's error from underflow.
        units = np.where(self.lengths > 0, self.lengths, 1.0)
        scaled = self.factors * units[:, :, None]
        return np.asarray(np.sqrt(np.einsum("gij,gij->gi", scaled, scaled) * self.variance[:, None]) / units)

    @property
    def errors(self) -> Floats:
        return np.where(self.undetermined, np.nan, self.spreads)

    @property
    def is_noisy(self) -> Mask:
        """Whether each group has a noise that is more than rounding, without which there is no profile."""
        is_above = (self.rss > 1e6 * self.problem.floors) | (self.problem.objective.sample.sigma is not None)
        return np.asarray(is_above & np.isfinite(self.rss) & (self.variance > 0))

    @property
    def is_at_infinity(self) -> Mask:
        """An error that dwarfs a runaway constant shows that the minimum itself is at infinity."""
        return self.runs_away & ~(self.spreads < 1e3 * np.abs(self.constants))

    @property
    def on_bounds(self) -> Mask:
        return np.asarray((self.constants[:, None] == self.problem.objective.bounds).any(axis=1) & ~self.is_fixed)

    @property
    def has_warning(self) -> Mask:
        of_constants = self.is_open | self.runs_away | self.on_bounds | ~np.isnan(self.rivals)
        of_groups = self.has_pattern | self.explains_nothing | ~np.isnan(self.poles)
        return np.asarray(of_constants.any(axis=1) | of_groups | (self.iterations >= MOST_ITERATIONS))

    @property
    def is_extreme(self) -> Mask:
        """Whether each group's fit has no finite value, or has run into the limits of floating point."""
        lengths = self.lengths[:, : self.problem.objective.separable.weights]
        is_at_limit = (lengths > _EXTREME) | ((lengths > 0) & (lengths < 1 / _EXTREME))
        return np.asarray(np.isinf(self.rss) | is_at_limit.any(axis=1))


def concluded(held: InMemory, whole: Problem, found: Found, start: Floats | None = None) -> Estimates:
    """Finish and diagnose the best fit that the search found on the rows that are `held`.

    Of equal solutions it gives the canonical one, or else the one at `start`.
    """
    rough, inner = canonical(held, found) if start is None else start, held.objective.separable.inner
    estimates = estimated(whole, rough)
    positive = mirrored(whole, rough, estimates.constants, estimates.rss)
    if (is_mirrored := (positive != estimates.constants).any(axis=1) & np.isfinite(estimates.rss)).any():
        estimates = estimated(whole, positive, ~is_mirrored)
    is_redundant = np.zeros_like(estimates.is_open)
    if estimates.is_open.any():
        constants, has_changed = _simplified(estimates)
        estimates = estimated(whole, constants) if has_changed.any() else estimates
        is_redundant = estimates.is_open & has_changed[:, None]

    # The last steps may have gone on into a pole or into rounding, where the search had stopped short.
    has_moved = (np.abs(estimates.constants - found.constants) > 0.01 * np.abs(found.constants)).any(axis=1)
    poles = np.full(len(rough), np.nan)
    if len(groups := np.flatnonzero(has_moved | found.is_flawed)):
        after, before = (
            inspected(held, groups, each[groups], found.rss[groups]) for each in (estimates.constants, rough)
        )
        is_worse = after.scores > before.scores * (1 + 1e-7)
        poles[groups] = np.where(is_worse, before.poles, after.poles)
        if (stays := np.isin(held.groups, groups[is_worse])).any():
            estimates = estimated(whole, np.where(stays[:, None], rough, estimates.constants), ~stays)

    estimates.rss[_is_held_back(held, estimates)] = np.inf
    estimates.is_redundant, estimates.poles = is_redundant & estimates.is_open, poles
    # A constant counts although it has no slope just here, as at a minimum at infinity.
    estimates.ranks = np.where(is_redundant.any(axis=1) | (not inner), estimates.ranks, held.objective.free)
    estimates.variance = _variances(whole, estimates.rss, estimates.ranks)
    return estimates


def estimated(problem: Problem, constants: Floats, may_move: Mask | None = None) -> Estimates:
    """The estimates at the minima near these constants, or at the constants themselves where they may not move."""
    objective = problem.objective
    tolerance = _TOLERANCE_IF_MANY if problem.ends[-1] > _MANY_ROWS else _TOLERANCE
    bounds = np.tile(objective.bounds, (len(constants), 1, 1))
    if may_move is not None:
        bounds[~may_move] = constants[~may_move, None]
    fit = problem.minimised(problem.groups, constants, MOST_ITERATIONS, tolerance, bounds=bounds, with_factors=True)
    iterations = fit.iterations
    if may_move is not None:
        bounds[:] = objective.bounds
        fit = problem.minimised(problem.groups, fit.constants, with_factors=True)
    factors, lengths, is_open, ranks = inverted(fit.factors, np.isfinite(fit.rss), np.equal(*bounds.swapaxes(0, 1)))

    # A step is found by its scan, so the Jacobian need not determine it.
    is_step, places = np.zeros_like(is_open), [step.place for step in objective.steps]
    is_step[:, places] = is_open[:, places]
    if is_step.any():
        bounds = np.where(is_step[:, None], fit.constants[:, None], bounds)
        fit = problem.minimised(problem.groups, fit.constants, bounds=bounds, with_factors=True)
        factors, lengths, is_open, ranks = inverted(fit.factors, np.isfinite(fit.rss), np.equal(*bounds.swapaxes(0, 1)))
        ranks = ranks + is_step.sum(axis=1)
    variance = _variances(problem, fit.rss, ranks)
    return Estimates(problem, fit.constants, fit.rss, iterations, ranks, variance, factors, lengths, is_open, is_step)


def _variances(problem: Problem, rss: Floats, ranks: Places) -> Floats:
    spare = problem.sizes - ranks
    return np.ones(len(spare)) if problem.objective.sample.sigma else np.where(spare > 0, rss / spare, np.nan)


def inverted(uppers: Floats, is_finite: Mask, is_fixed: Mask) -> tuple[Floats, Floats, Mask, Places]:
    """For each R: its inverse, the lengths of its columns, the constants that move in its null space, and its rank."""
    # This is back substitution on all the groups at once, as a call of LAPACK for each would be slower.
    factor = np.where(is_finite, uppers.T, 0.0)  # rows, columns, groups
    lengths, size = np.hypot.reduce(factor, axis=0), len(factor)
    scales = np.where(lengths > 0, lengths, 1.0)
    factor, inverse = factor / scales, np.zeros_like(factor)
    is_null = factor[range(size), range(size)] == 0
    for i in reversed(range(size)):
        inverse[i] = -np.einsum("kg,kjg->jg", factor[i, i + 1 :], inverse[i + 1 :])
        inverse[i, i] = ~is_fixed[:, i]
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
            # A clearly better fit is another curve, such as one whose whole exponent lets its base turn negative.
            rss = estimates.rss[groups]
            same = problem.ties(groups, tried.rss, rss) & problem.ties(groups, rss, tried.rss, 1e-3)
            constants[groups[same]], bounds[groups[same]] = tried.constants[same], held[same]
    return constants, (bounds != objective.bounds).any(axis=(1, 2))


def _is_held_back(held: InMemory, estimates: Estimates) -> Mask:
    """Whether a few rows keep a constant where the equation is finite on them.

    A negative x keeps the b of x**b at a whole number, and an x of 0 keeps it from falling below 0.
    """
    constants, rows = estimates.constants, held.sizes
    is_zero = (np.abs(constants) < 1e-7 * estimates.errors) & estimates.is_noisy[:, None] & ~estimates.on_bounds
    if len(groups := np.flatnonzero(is_zero.any(axis=1))):  # A huge error makes any constant seem to be 0.
        is_zero[groups] &= _in_vanishing_exponent(held, groups, constants[groups])
    is_suspect = (is_zero | (constants == np.round(constants))) & ~estimates.is_fixed
    is_suspect[:, : held.objective.separable.weights] = False
    groups, places = np.nonzero(is_suspect & np.isfinite(estimates.rss)[:, None])
    if not len(groups):
        return np.zeros(len(rows), bool)
    has_zero, outside = is_zero[groups, places], []
    for change in (-1e-3, 1e-3):
        beside = constants[groups]
        beside[range(len(groups)), places] += change * np.where(has_zero, estimates.errors[groups, places], 1)
        is_outside = ~np.isfinite(held.residuals(groups, beside))
        outside.append(np.add.reduceat(is_outside, np.cumsum(rows[groups]) - rows[groups]) / rows[groups])
    least, most = np.sort(outside, axis=0)  # the shares of the rows that are outside the domain, on the two sides
    return np.isin(held.groups, groups[(least > 0) | (has_zero & (most > 0) & (most < 0.5))])


def _in_vanishing_exponent(held: InMemory, groups: Places, constants: Floats) -> Mask:
    """Whether each constant stands in an exponent that is next to 0 on most rows of its group."""
    inside, rows = constants_inside(held.objective.separable.right), held.sizes[groups]
    found = np.zeros(constants.shape, bool)
    for exponent in (node.args[-1] for node in inside if node.op in ("**", "exp") and inside[node.args[-1]]):
        is_tiny = np.abs(held.evaluated((exponent,), groups, constants)[:, 0]) < 1e-4
        vanishes = np.add.reduceat(is_tiny, np.cumsum(rows) - rows) > rows / 2
        found[:, list(inside[exponent])] |= vanishes[:, None]
    return found
