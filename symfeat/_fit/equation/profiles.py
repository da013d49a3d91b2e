"""Each constant's profile: the least sum of squares at each of its values, with the other constants fitted again.

With τ = √((RSS − least RSS)/σ²), an interval holds the values at which τ is below Student's t (Bates and Watts,
*Nonlinear Regression Analysis*, 6.1). Each side of each constant is followed outwards by a generator, and the fits
that they all ask for are made together.
"""

import contextlib
import math
from collections.abc import Generator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from symfeat._data.table import Floats
from symfeat._fit.equation.problem import InMemory, Places
from symfeat._fit.equation.soundness import inspected
from symfeat._solvers.levenberg_marquardt import Starts

_MOST_STEPS, _MOST_ROUGH_STEPS = 60, 7  # towards one level
_ITERATIONS, _TOLERANCE = 50, 1e-4
_ROUGH = 0.05  # A knot with this tolerance or more serves only to interpolate.
_DECADES = 300  # A profile that would not reach its level within the range of doubles never does.


class Minimises(Protocol):
    @property
    def is_spent(self) -> bool:
        """Whether it has done all the work that it may. The walks then end where they are."""

    def minimised(
        self, groups: Places, constants: Floats, iterations: int = 0, tolerance: float = 0.0, *, bounds: Floats
    ) -> Starts: ...


class Point(NamedTuple):
    value: float
    tau: float
    constants: Floats
    doubt: float = 0.0  # by how much rounding errors may have changed τ²


class Side(NamedTuple):
    """One side of one constant's profile, on one group."""

    group: int
    place: int
    sign: float
    best: Floats  # the fitted constants
    rss: float
    variance: float
    tangent: Floats  # how the constants move for a unit of τ, if the equation is linear in them
    scales: Floats  # each constant's standard error with the others held
    bounds: Floats
    goals: Sequence[tuple[float, float]]  # each τ to reach, and within what share of it
    is_phase: bool


Knots = list[tuple[float, float]]  # of τ and the constant's value, outwards
_Request = tuple[float, Point, Point]  # a value to fit at, and two points from which to guess the other constants


def followed(problem: Minimises, few: InMemory | None, sides: Sequence[Side]) -> tuple[list[Knots], dict[int, Floats]]:
    """The knots of each side, and by group the constants of any fit on the way that is clearly better than the best.

    Rounding errors are judged on the rows of `few`, if the constants have any weights among them.
    """
    walks = [_Walk(side) for side in sides]
    # From a minimum at infinity no descent finds its way back. So the constants that are there come back first, and
    # the others then start from where those have got to as well.
    first = [walk for walk in walks if walk.is_at_infinity]
    _run(problem, few, first, {})
    returned = {walk.side.group: walk.halfway for walk in first if walk.side.sign * walk.origin < 0}
    _run(problem, few, [walk for walk in walks if not walk.is_at_infinity], returned)
    gainers = sorted((walk for walk in walks if walk.gain[0] > 1e-3), key=lambda walk: walk.gain[0])
    return [walk.knots for walk in walks], {walk.side.group: walk.gain[1] for walk in gainers}


def _run(problem: Minimises, few: InMemory | None, walks: list["_Walk"], other_starts: dict[int, Floats]) -> None:
    steps = [walk.steps() for walk in walks]
    requests = {i: request for i, own in enumerate(steps) if (request := next(own, None))}
    if not requests:
        return
    fitter = _Fitter(problem, few, [walk.side for walk in walks], other_starts)
    while requests and not problem.is_spent:
        constants, sums = fitter.fitted(np.fromiter(requests, np.intp), list(requests.values()))
        asked, requests = requests, {}
        for (i, (value, *_)), found, (rss, score) in zip(asked.items(), constants, sums.tolist(), strict=True):
            walk = walks[i]
            rise, doubt = (score - walk.side.rss) / walk.side.variance, 2 * (score - rss) / walk.side.variance
            if -rise > walk.gain[0]:
                walk.gain = -rise, found
            with contextlib.suppress(StopIteration):
                requests[i] = steps[i].send(Point(value, math.sqrt(max(rise, 0.0)), found, doubt))


class _Fitter:
    """The fits that some sides ask for, each with its own constant held. `other_starts` are by group."""

    def __init__(
        self, problem: Minimises, few: InMemory | None, sides: list[Side], other_starts: dict[int, Floats]
    ) -> None:
        self._problem, self._few, self._other_starts = problem, few, other_starts
        self._weights = few.objective.separable.weights if few else 0
        fields = ((side.group, side.place, side.bounds, side.scales, side.best, side.is_phase) for side in sides)
        self._groups, self._places, self._bounds, self._scales, self._best, self._is_phase = map(
            np.array, zip(*fields, strict=True)
        )
        self._usual_weights = (np.abs(self._best) + self._scales)[:, : self._weights]

    def fitted(self, sides: Places, requests: list[_Request]) -> tuple[Floats, Floats]:
        """For each side, the constants, and the sum of squares without and with a penalty for rounding."""
        each, places, groups = np.arange(len(sides)), self._places[sides], self._groups[sides]
        values, near, far = map(
            np.array, zip(*((value, a.constants, b.constants) for value, a, b in requests), strict=True)
        )
        self._bounds[sides, :, places] = values[:, None]
        guesses = _guesses(values, near, far, near[each, places], far[each, places])
        # A phase fits again a whole turn on, but only the straight guess keeps to its own valley.
        guesses[self._is_phase[sides]] = guesses[self._is_phase[sides], :1]
        count = guesses.shape[1]
        bounds = self._bounds[sides.repeat(count)]
        tried = self._problem.minimised(groups.repeat(count), guesses.reshape(len(bounds), -1), bounds=bounds)
        constants, sums = self._descended(sides, guesses[each, tried.rss.reshape(-1, count).argmin(axis=1)], near)
        if self._other_starts and len(own := np.flatnonzero(np.isin(groups, list(self._other_starts)))):
            others, other_sums = self._scored(sides[own], np.array([self._other_starts[i] for i in groups[own]]))
            is_better = other_sums[:, 1] < sums[own, 1]
            constants[own[is_better]], sums[own[is_better]] = others[is_better], other_sums[is_better]

        # An inner constant that leaps to the other sign has left this valley for its mirror image.
        if (has_leapt := (constants * near < 0) & (guesses[:, 0] * near > 0)).any():
            has_leapt &= np.abs(constants - near) > 3 * (np.abs(guesses[:, 0] - near) + self._scales[sides])
            sums[has_leapt[:, self._weights :].any(axis=1)] = np.inf
        return constants, sums

    def _descended(self, sides: Places, starts: Floats, near: Floats) -> tuple[Floats, Floats]:
        """Where a descent ends in rounding errors, shorter ones from earlier fits may stop short of them."""
        constants, sums = self._scored(sides, starts)
        own, last = np.arange(len(sides)), sums
        for earlier, iterations in ((near, 4), (self._best[sides], 20), (self._best[sides], 5), (near, 0)):
            if not len(own := own[last[:, 1] > last[:, 0] * (1 + 1e-4)]):
                break
            others, last = self._scored(sides[own], earlier[own], iterations)
            is_better = last[:, 1] < sums[own, 1]
            constants[own[is_better]], sums[own[is_better]] = others[is_better], last[is_better]
        return constants, sums

    def _scored(self, sides: Places, starts: Floats, iterations: int = _ITERATIONS) -> tuple[Floats, Floats]:
        """Weights that have grown may cancel, and what they gain by rounding must not widen the interval."""
        groups = self._groups[sides]
        fit = self._problem.minimised(groups, starts, iterations, _TOLERANCE, bounds=self._bounds[sides])
        sums = fit.rss[:, None].repeat(2, axis=1)
        has_grown = (np.abs(fit.constants[:, : self._weights]) > 100 * self._usual_weights[sides]).any(axis=1)
        if self._few and has_grown.any():
            errors = inspected(self._few, groups[has_grown], fit.constants[has_grown], fit.rss[has_grown]).roundings
            sums[has_grown, 1] = (np.sqrt(fit.rss[has_grown]) + errors * np.sqrt(self._few.thinning)) ** 2
        return fit.constants, sums


def _guesses(values: Floats, near: Floats, far: Floats, first: Floats, second: Floats) -> Floats:
    """For each side, guesses at the constants from two fits, in which the one that is held was `first` and `second`.

    Each may be linear or exponential in that one or in its logarithm, or stay as it is.
    """
    shares = np.zeros((len(values), 3, 1))
    shares[:, 0, 0] = (values - first) / (second - first)
    shares[:, 1, 0] = np.log(values / first) / np.log(second / first)
    near, far = near[:, None], far[:, None]
    guesses = np.concatenate([near + shares * (far - near), near * (far / near) ** shares[:, :2]], axis=1)
    return np.where(np.isfinite(guesses), guesses, near)


class _Walk:
    """The search along one side for the value at which τ reaches each goal, by Dekker's mix of secants and halving."""

    def __init__(self, side: Side) -> None:
        self.side = side
        self.knots: Knots = []
        self.gain = 0.0, side.best  # the most by which a fit has beaten the best, and that fit
        self.origin = float(side.best[side.place])
        self._bound = float(side.bounds[int(side.sign > 0), side.place])
        self._error = abs(float(side.tangent[side.place])) or math.inf
        self._size = abs(self.origin) + float(side.scales[side.place])
        # An error that dwarfs its constant shows a minimum at infinity. A logarithm of such a constant is there too.
        is_dwarfed = np.abs(side.tangent) > 300 * (np.abs(side.best) + side.scales)
        self.is_at_infinity = not (self._error < (30 if is_dwarfed.any() else 1e3) * self._size or side.is_phase)
        # The tangent enters as a point just behind the best fit, but is no guide to another constant that it dwarfs.
        is_dwarfed[side.place] = False
        share = -1e-4 * min(1.0, self._size / self._error)
        behind = side.best + share * np.where(is_dwarfed & (not self.is_at_infinity), 0.0, side.tangent)
        self._inside = [Point(float(behind[side.place]), share, behind), Point(self.origin, 0.0, side.best)]
        self._beyond: list[Point] = []  # the points that are past the present goal, with the nearest last
        self._stride = 10.0  # the greatest factor by which the next step may multiply a distance

    @property
    def _outside(self) -> Point | None:
        return self._beyond[-1] if self._beyond else None

    @property
    def halfway(self) -> Floats:
        """The constants of the furthest fit that is still well within the interval."""
        return [point.constants for point in self._inside if point.tau < 1.5][-1]

    def steps(self) -> Generator[_Request, Point, None]:
        for goal, tolerance in self.side.goals:
            if tolerance >= _ROUGH and self._is_straight():
                continue
            while self._beyond and self._beyond[-1].tau <= goal:
                self._inside.append(self._beyond.pop())
            if not (yield from self._reach(goal, tolerance)):
                return

    def _reach(self, goal: float, tolerance: float) -> Generator[_Request, Point, bool]:
        """Add the knot for one goal. Returns whether the profile goes on beyond it."""
        is_exact, misses, inward = tolerance < _ROUGH, [math.inf, math.inf], 0
        for _ in range(_MOST_STEPS if is_exact else _MOST_ROUGH_STEPS):
            near, far = self._inside[-1], self._outside
            closest = min(near, far or near, key=lambda point: abs(point.tau - goal))
            if abs(closest.tau - goal) <= tolerance * goal:
                self.knots.append((goal, self._refined(goal, closest)) if is_exact else (closest.tau, closest.value))
                return True
            if near.value == self._bound or abs(near.value) > 1e280:
                return self._end_at(self._bound)
            if far and self._is_settled(near, far):
                break
            if far and inward >= (2 if far.tau > 1.5 * goal else 3):
                # From nearer by, the other constants may find a way to follow that they missed before.
                value, inward = self._beyond.pop().value, -2
            else:
                value = self._next(goal, has_stalled=misses[-1] > misses[-2] / 2)
            point = yield value, near, far if far and far.tau < 1.5 * goal else self._inside[-2]
            misses.append(abs(point.tau - goal))
            if point.tau > goal:
                self._beyond.append(point)
                inward = min(inward, 0)
                continue
            self._inside.append(point)
            inward += 1
            self._stride = 10.0 if point.tau > near.tau + 0.1 else self._stride
            if any(self._has_levelled_off(before, point, goal) for before in self._inside[1:-1][-4:]):
                return self._end_at(0.0 if far and far.value == 0 else self._bound)
        near, far = self._inside[-1], self._outside
        if far and (is_exact or self._is_settled(near, far)):
            self.knots.append((goal, far.value))
        elif is_exact:
            return self._end_at(self._bound)
        else:
            self.knots.append((near.tau, near.value))
        return True

    def _is_straight(self) -> bool:
        """Whether the last knot is nearly where Wald's interval has it, so that few knots will do."""
        return any(abs(abs(value - self.origin) / self._error - tau) < 0.02 * tau for tau, value in self.knots[-1:])

    def _end_at(self, value: float) -> bool:
        last = self._inside[-1]
        self.knots += [(last.tau, last.value), (last.tau * (1 + 1e-9) + 1e-9, value), (math.inf, value)]
        return False

    def _is_settled(self, near: Point, far: Point) -> bool:
        """Whether τ jumps between two points that are as good as one."""
        if far.value == 0:
            return abs(near.value) < 1e-280
        return abs(far.value - near.value) <= 1e-6 * min(abs(near.value - self.origin), abs(far.value))

    def _has_levelled_off(self, before: Point, point: Point, goal: float) -> bool:
        """Whether some constant has grown manifold, or this one has shrunk so, while τ has as good as stood still."""
        goal = max(goal, min(self.side.goals, key=lambda pair: pair[1])[0])  # The exact level is the one that counts.
        gain, left = abs(point.tau**2 - before.tau**2) - point.doubt, goal**2 - point.tau**2
        if gain >= 0.03 * left:
            return False
        sizes = [np.abs(each.constants) + self.side.scales for each in (before, point)]
        growth = float(np.fmax.reduce(sizes[1] / sizes[0]))
        if self._outside and self._outside.value == 0 and not self.is_at_infinity:
            growth = max(growth, abs(before.value / point.value))
        least = 2 * max(abs(before.value - self.origin), 0.0 if self.is_at_infinity else self._error)
        has_doubled = abs(point.value - self.origin) > least
        has_met_rounding = point.doubt > 0.01 and abs(point.value) > 2 * self._size
        has_moved = has_doubled or has_met_rounding or abs(before.value) >= 5 * abs(point.value) > 0
        return growth >= 3 and has_moved and gain < left * math.log10(growth) / _DECADES

    def _next(self, goal: float, has_stalled: bool) -> float:
        near, far = self._inside[-1], self._outside
        points = sorted([*self._inside[-3:], *filter(None, [far])], key=lambda point: abs(point.tau - goal))
        value, sign = _secant(points[:3], goal), self.side.sign
        if far is None:
            distance = abs(near.value - self.origin)
            if self.is_at_infinity and sign * self.origin < 0:
                # On the way back the distance is no measure of a step. The value shrinks until the fit feels it.
                if near.tau < 0.3 and len(self._inside) < 30:
                    return self._shrunk(near.value, 1e4)
                distance = abs(near.value or self._inside[-2].value)
            most = max(self._stride * distance, 0.0 if self.is_at_infinity else self._error * goal) or 10 * self._size
            if not 0 < sign * (value - near.value) <= most:
                value = near.value + sign * most
                self._stride = min(self._stride**2, 1e16) if distance else self._stride
            value = min(value, self._bound) if sign > 0 else max(value, self._bound)
            # Past 0 the curve may come back from infinity, which is no part of this interval.
            return 0.0 if min(value, near.value) < 0 < max(value, near.value) else value
        if min(near.value, far.value) < value < max(near.value, far.value) and not has_stalled:
            return value if far.value else math.copysign(max(abs(value), abs(near.value) / 1e16), value)
        if far.value == 0:
            return self._shrunk(near.value, 1e16)
        if near.value / far.value > 0:
            return math.copysign(math.sqrt(abs(near.value)) * math.sqrt(abs(far.value)), near.value)
        return (near.value + far.value) / 2

    def _shrunk(self, value: float, most: float) -> float:
        value, self._stride = value / self._stride, min(self._stride**2, most)
        return min(value, self._bound) if self.side.sign > 0 else max(value, self._bound)

    def _refined(self, goal: float, closest: Point) -> float:
        others = (point for point in (*self._inside[-3:], self._outside) if point and point is not closest)
        points = [closest, *sorted(others, key=lambda point: abs(point.tau - goal))]
        value = _secant(points[:3], goal)
        is_sound = abs(value - closest.value) <= abs(points[1].value - closest.value)
        return (
            min(max(value, self.side.bounds[0, self.side.place]), self.side.bounds[1, self.side.place])
            if is_sound
            else closest.value
        )


def _secant(points: list[Point], goal: float) -> float:
    """The value at the goal, by inverse interpolation in the values or in their logarithms, whichever is straighter."""
    points = [point for point in points if point.tau < math.inf]
    taus, values = [point.tau for point in points], [point.value for point in points]
    if len(set(taus)) < max(len(taus), 2):
        return math.nan
    value, bend = _interpolated(taus, values, goal)
    if len(points) == 3 and (min(values) > 0 or max(values) < 0):
        logarithm, other_bend = _interpolated(taus, [math.log(abs(each)) for each in values], goal)
        if other_bend < bend and logarithm < 700:
            return math.copysign(math.exp(logarithm), values[0])
    return value


def _interpolated(x: list[float], y: list[float], at: float) -> tuple[float, float]:
    """The parabola through the points, or the line through the first two if it bends much; and how much it does."""
    slope = (y[1] - y[0]) / (x[1] - x[0])
    line = y[0] + slope * (at - x[0])
    if len(x) < 3 or not slope:
        return line, math.inf
    other = (y[2] - y[0]) / (x[2] - x[0])
    bend = abs(other - slope) / max(abs(other), abs(slope))
    return line + (bend < 0.5) * (other - slope) / (x[2] - x[1]) * (at - x[0]) * (at - x[1]), bend
