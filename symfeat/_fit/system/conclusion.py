"""From the minima of the search to the best fit on all the rows, with its covariance and profiles."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from symfeat._data.table import Floats
from symfeat._errors import DataError, Option, SymfeatError, counted
from symfeat._families.family import critical_value
from symfeat._fit.equation.diagnosis import MOST_ITERATIONS, inverted
from symfeat._fit.equation.intervals import LEVELS, NEARLY_LINEAR, joined
from symfeat._fit.equation.problem import Mask, Places
from symfeat._fit.equation.profiles import Side, followed
from symfeat._fit.system.likelihood import MOST_WORK, Likelihood
from symfeat._fit.system.problem import Problem
from symfeat._fit.system.search import Search
from symfeat._language.printing import name_of
from symfeat._model.profile import Profile
from symfeat._model.system.trajectories import FINE
from symfeat._solvers.levenberg_marquardt import Starts, triangularise
from symfeat._solvers.many_starts import Limits, Minima, minimise, within

_TOLERANCE = 1e-14
_DEPENDENT = 1e-10  # A column of the Jacobian adds nothing if only this share of its length is new.
_TIE = 1e-6  # as a share of the sum of squares
FAR_TOO_LARGE = 10  # A sigma with this excess only weights the rows, and a profile would stray far from any real fit.
_MOST_RESTARTS = 2
_MOST_TURNS = 25
_WORTH_A_RESTART = 0.05  # in χ²
_PROFILE_WORK = 4e9  # The profiles may take this, or else so many solutions for each constant.
_SOLUTIONS_IN_A_PROFILE = 150
_QUICK = FINE._replace(tolerance=1e-6, floor=1e-4, most_steps=20_000)


@dataclass
class Fit:
    """A minimum, and what is known of it."""

    likelihood: Likelihood
    constants: Floats
    iterations: int
    others: Minima  # the other minima that were met
    loss: float
    unit: float  # the loss that a unit of χ² is worth, allowing for the constants that were fitted
    factor: Floats  # F, with F @ F.T the covariance
    lengths: Floats  # of the columns of the Jacobian
    is_open: Mask  # the Jacobian has a null space, in which this constant moves
    rank: int
    df: float
    variances: Floats  # of each target, and 1 where its noise is known
    spent: Floats  # the share of the rank that falls to each target
    residuals: Floats
    deviances: Floats
    profiles: dict[int, Profile] = dataclasses.field(default_factory=dict)
    unfollowed: list[int] = dataclasses.field(default_factory=list)  # Their profiles passed the limit of work.

    @property
    def spreads(self) -> Floats:
        return np.asarray(np.hypot.reduce(self.factor, axis=1, initial=0.0))

    @property
    def excess(self) -> float:
        """By what factor a given sigma is larger than the scatter, if the data has enough scatter to say."""
        likelihood, spare = self.likelihood, self.likelihood.counts.sum() - self.rank
        is_given = likelihood.families[0].has_dispersion and (likelihood.groups < 0).all()
        has_scatter = spare >= 5 and self.deviances.sum() > 1e4 * likelihood.floors.sum()
        return math.sqrt(spare / self.deviances.sum()) if is_given and has_scatter else 1.0

    @property
    def is_exact(self) -> Mask:
        """Whether each target has no noise but the errors of computing."""
        return np.asarray((self.deviances < 1e4 * self.likelihood.floors) & (self.likelihood.groups >= 0))


class Conclusion:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._search = problem, Search(problem)
        self._is_fixed = np.asarray(np.equal(*problem.equation.bounds))

    @np.errstate(all="ignore")
    def best(self) -> Fit:
        fit = self._fitted(self._search.found())
        for _ in range(_MOST_RESTARTS):
            if (better := self._find_profiles(fit)) is None:
                return fit
            # A profile has led down to a better minimum than the search found.
            fit = self._fitted(np.vstack([better, fit.constants, fit.others.constants]))
        self._find_profiles(fit)
        return fit

    def _minimised(self, likelihood: Likelihood, starts: Floats, iterations: int, tolerance: float) -> Minima:
        sizes, limits = self._search.draws.sizes(starts), self._problem.limits(len(starts))
        return minimise(likelihood.near(starts).linearised, starts, sizes, limits, iterations, tolerance)

    def _fitted(self, starts: Floats) -> Fit:
        likelihood = self._problem.likelihood
        others = self._compared(self._with_mirror_images(starts)) if len(starts) else None
        if others is None or np.isinf(others.losses).all():
            raise SymfeatError(
                "No values of the constants were found at which the model has a finite value on every row, and keeps "
                "to its constraints. A solution may grow without limit, or leave the domain of a root or a logarithm. "
                "Check the signs and the starting values, or guide the search with ",
                *(Option("start"), " or ", Option("bounds"), "."),
            )
        best = self._minimised(likelihood, others.constants[[self._preferred(others)]], MOST_ITERATIONS, _TOLERANCE)
        for _ in range(_MOST_TURNS * likelihood.families[0].finds_overdispersion):
            previous, likelihood = likelihood, self._with_overdispersion(likelihood, best.constants)
            best = self._minimised(likelihood, best.constants, MOST_ITERATIONS, _TOLERANCE)
            old, new = ([family.overdispersion or 0.0 for family in each.families] for each in (previous, likelihood))
            if np.allclose(old, new, rtol=1e-6, atol=0):
                others = others._replace(losses=likelihood.losses(others.constants))
                break
        return self._described(likelihood, best, others)

    def _with_mirror_images(self, starts: Floats) -> Floats:
        """The best fit may have one with fewer negative constants, as where one is only ever squared."""
        if not len(flips := np.eye(starts.shape[1], dtype=bool)[starts[0] < 0]):
            return starts
        images = np.where(np.vstack([flips, flips.any(axis=0)]), -starts[0], starts[0])
        losses = self._problem.likelihood.losses(np.vstack([starts[0], images]))
        return np.vstack([starts, images[np.isclose(losses[1:], losses[0], 1e-6, 1e-3)]])

    def _compared(self, starts: Floats) -> Minima:
        """The minima of the true loss, on all the rows, near those of the search."""
        likelihood = self._problem.likelihood
        if len(starts) > 1:
            starts = self._minimised(_quickest(likelihood, starts[0])[0], starts, 40, 1e-7).constants
        return Minima(starts, likelihood.losses(starts), np.zeros(len(starts), np.intp))

    def _preferred(self, minima: Minima) -> int:
        """Among equal fits: the nearest to the user's start, then the one with fewest negative constants."""
        if len(minima.losses) == 1:
            return 0
        units = self._problem.likelihood.linearised(minima.constants[[minima.losses.argmin()]]).units[0]
        start = self._problem.equation.start
        distances = np.nansum(np.abs(minima.constants - start) / (np.abs(minima.constants) + np.abs(start)), axis=1)
        is_worse = minima.losses > minima.losses.min() + _TIE * units
        return int(np.lexsort(((minima.constants < 0).sum(axis=1), distances.round(3), is_worse))[0])

    def _with_overdispersion(self, likelihood: Likelihood, constants: Floats) -> Likelihood:
        families, of_targets = [], self._problem.on_table(likelihood.means(constants, False))
        for family, sample, means in zip(likelihood.families, self._problem.samples, of_targets, strict=True):
            found = family.likeliest_overdispersion(sample, lambda batch, own=means: own[batch.numbers, None], None)  # type: ignore[misc]
            families.append(dataclasses.replace(family, overdispersion=found))
        return dataclasses.replace(likelihood, families=tuple(families))

    def _described(self, likelihood: Likelihood, best: Minima, others: Minima) -> Fit:
        residuals, slopes, deviances = (each[0] for each in likelihood.terms(best.constants, True))
        is_estimated, values, size = likelihood.groups >= 0, int(likelihood.counts.sum()), slopes.shape[2]
        pearson = (residuals**2).sum(axis=1)
        variances = np.where(is_estimated, (pearson + likelihood.floors) / likelihood.counts, 1.0)
        slopes = slopes / np.sqrt(variances)[:, None, None]
        columns = (slopes * ~self._is_fixed).reshape(-1, size).T.copy()
        upper = np.zeros((1, size, size))
        triangularise(columns, size, columns.shape[1], upper[0], _DEPENDENT)
        factor, lengths, is_open, rank = (each[0] for each in inverted(upper, np.ones(1, bool), self._is_fixed[None]))
        # The fit has taken up some of the noise, and most from the targets that have the most leverage.
        spent = ((slopes @ (factor * (np.diag(upper[0]) != 0))) ** 2).sum(axis=(1, 2))
        spare = np.where(is_estimated, likelihood.counts - spent, likelihood.counts)
        inflation = values / (values - rank) if values > rank else math.nan
        variances = np.where(is_estimated, pearson / np.where(spare > 1e-6, spare, np.nan), 1.0)
        unit, df = 1.0, math.inf
        if is_estimated.any():
            unit, factor = inflation, factor * math.sqrt(inflation)
            if likelihood.families[0].has_dispersion:
                df = values - rank
            else:  # The loss is that of the deviance, but the dispersion is Pearson's.
                unit *= float(np.average(pearson / np.maximum(deviances, 1e-300), weights=likelihood.counts))
        fit = Fit(
            likelihood, best.constants[0], int(best.iterations[0]), others, float(best.losses[0]), unit, factor,
            lengths, is_open, int(rank), df, variances, spent, residuals, deviances,
        )  # fmt: skip
        self._check_noise(fit)
        return fit

    def _check_noise(self, fit: Fit) -> None:
        """The likelihood has no maximum if the constants can go through all the values of just one target."""
        counts = fit.likelihood.counts
        for place in np.flatnonzero(fit.is_exact & (counts <= fit.rank))[: int(not fit.is_exact.all())]:
            name = name_of(self._problem.system.targets[place].left)
            raise DataError(
                f"{name} has only {counted(int(counts[place]), 'value')}, which the constants can match exactly, so "
                "its noise cannot be found. Give its standard deviation with ",
                Option("sigma"),
                f'{{"{name}": ...}}.',
            )

    def _find_profiles(self, fit: Fit) -> Floats | None:
        """Give the constants that need them their profiles. Returns better constants if it meets any."""
        if fit.is_exact.all() or not fit.df > 0 or fit.excess > FAR_TOO_LARGE:
            return None
        spreads, bounds = fit.spreads, self._problem.equation.bounds
        tangents = fit.factor @ fit.factor.T / np.where(spreads > 0, spreads, 1.0)[:, None]
        bends = np.where(self._is_fixed, 0.0, np.where(fit.is_open, np.inf, self._bends(fit, tangents)))
        if not (places := np.flatnonzero(bends > NEARLY_LINEAR).tolist()):
            return None
        scales = np.where(fit.lengths > 0, 1 / fit.lengths, 1.0)
        scales = np.where(fit.is_open, np.minimum(scales, 1e3 * np.abs(fit.constants)), scales)
        goals = [(critical_value(level, fit.df), tolerance) for level, tolerance in LEVELS.items()]
        sides = [
            Side(0, place, sign, fit.constants, 0.0, fit.unit, sign * tangents[place], scales, bounds, goals, False)
            for place in places
            for sign in (-1.0, 1.0)
        ]
        knots, better = followed(_Profiled(self._problem, fit, self._search), None, sides)
        for side, own in zip(sides, knots, strict=True):
            # A profile that was cut short while it was no flatter than Wald's goes on in a straight line.
            tau, value = own[-1] if own else (0.0, math.inf)
            is_flat = abs(value - fit.constants[side.place]) > 1.1 * tau * spreads[side.place]
            if tau < 0.99 * critical_value(0.95, fit.df) and is_flat:
                end = float(bounds[int(side.sign > 0), side.place])
                own += [(tau + 1e-9, end), (math.inf, end)]
                fit.unfollowed += [side.place] * (side.place not in fit.unfollowed)
        for place, below, above in zip(places, knots[::2], knots[1::2], strict=True):
            error = math.nan if fit.is_open[place] else float(spreads[place])
            fit.profiles[place] = joined(fit.constants[place], below, above, error)
        if not better or fit.likelihood.work.done > MOST_WORK / 4:
            return None
        return better[0] if fit.likelihood.losses(better[0][None])[0] < fit.loss - _WORTH_A_RESTART * fit.unit else None

    def _bends(self, fit: Fit, tangents: Floats) -> Floats:
        """How far the residuals' change is from linear, as a share of it, between the ends of each Wald interval."""
        points = np.vstack([fit.constants - 2 * tangents, fit.constants + 2 * tangents])
        inside = within(points, self._search.draws.sizes(points), self._problem.limits(len(points)))[0]
        weights = 1 / np.sqrt(np.where(fit.variances > 0, fit.variances, np.inf))[:, None]
        bends = []
        for pair in zip(*np.split(inside, 2), strict=True):
            below, above = (fit.likelihood.terms(np.array(pair), False).residuals - fit.residuals) * weights
            bends.append(np.linalg.norm(above + below) / np.linalg.norm(above - below))
        is_cut = (inside != points).any(axis=1).reshape(2, -1).any(axis=0)
        return np.where(is_cut | np.isnan(bends), np.inf, bends)


def _quickest(likelihood: Likelihood, constants: Floats) -> tuple[Likelihood, float]:
    """The likelihood at a looser tolerance, and its loss, unless precise data or chaos needs the full accuracy."""
    quick = dataclasses.replace(likelihood, accuracy=_QUICK)
    ((rough,), _, _), ((fine,), _, (unit,)) = (each.linearised(constants[None]) for each in (quick, likelihood))
    is_same = abs(rough - fine) < 0.05 * unit / likelihood.counts.sum()
    return (quick, rough) if is_same else (likelihood, fine)


class _Profiled:
    """The fits along a profile, whose sums of squares are the rise in χ² from the best fit."""

    def __init__(self, problem: Problem, fit: Fit, search: Search) -> None:
        likelihood, self._loss = _quickest(fit.likelihood, fit.constants)
        self._likelihood = likelihood.near(fit.constants[None])
        before = (work := fit.likelihood.work).done
        self._likelihood.linearised(fit.constants[None])
        wanted = (work.done - before) * _SOLUTIONS_IN_A_PROFILE * len(fit.constants)
        self._limit = min(work.done + max(_PROFILE_WORK, wanted), MOST_WORK / 2)
        self._slacks, self._sizes = problem.limits(1).slacks, search.draws.sizes(fit.constants)
        self._values = fit.likelihood.counts.sum() * (fit.likelihood.groups >= 0).any()

    @property
    def is_spent(self) -> bool:
        return self._likelihood.work.done > self._limit

    def minimised(
        self, groups: Places, constants: Floats, iterations: int = 0, tolerance: float = 0.0, *, bounds: Any = None
    ) -> Starts:
        limits, likelihood = Limits(bounds, self._slacks), self._likelihood
        if iterations:
            enough = 1e-3 / likelihood.counts.sum()
            constants, losses, _ = minimise(likelihood.linearised, constants, self._sizes, limits, 20, enough)
        else:
            constants, is_feasible = within(constants, np.broadcast_to(self._sizes, constants.shape), limits)
            losses = np.where(is_feasible, likelihood.losses(constants), np.inf)
        rises = losses - self._loss
        # Where the noise was estimated, this undoes the logarithm, and so gives the F test of R's `confint`.
        rises = self._values * np.expm1(rises / self._values) if self._values else rises
        return Starts(groups, bounds, constants, rises, groups, constants)
