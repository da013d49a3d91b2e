"""An equation under a robust loss: Gauss-Newton steps, each of which is the family's own fit on the Jacobian.

The search knows only least squares. So it is run again with the outliers of the best fit so far weighted down.
"""

import math
import operator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from symfeat._data.table import Floats
from symfeat._families.robust import RobustFamily
from symfeat._fit.equation.diagnosis import OPEN
from symfeat._fit.equation.least_squares import LeastSquaresProblem
from symfeat._fit.equation.problem import Objective
from symfeat._fit.equation.separable import with_numbers
from symfeat._fit.robust import concluded, rows_of, targets_of
from symfeat._fit.scores import EquationScore
from symfeat._fit.solution import Solution
from symfeat._language import nodes
from symfeat._language.nodes import CONSTANT, ONE, ZERO, Node, apply, number
from symfeat._rows.sample import Batch
from symfeat._solvers import newton
from symfeat._solvers.newton import Penalty, Point
from symfeat._solvers.rows import Fit, Rows

_MOST_SEARCHES = 4
_NEAR = 0.1  # A step that ends within about this share of a standard error of a minimum leads to it.
_SLIGHT = 1e-9  # of a typical row's loss


class _Tangent(NamedTuple):
    """The linear problem at some constants, which move by whitening @ coordinates, and the family's fit of it."""

    rows: Rows
    whitening: Floats
    open: Floats  # a column for each direction that leaves the curve as it is
    fit: Fit


class _Position(NamedTuple):
    """Some constants, and the scales of the loss there."""

    constants: Floats
    width: float  # as in `Fit`
    typical: float  # the size of a residual
    converged: bool
    steps: int = 0

    @property
    def row_loss(self) -> float:
        """The size of a typical row's loss."""
        return self.typical * (self.width or 1)


class RobustProblem:
    def __init__(self, objective: Objective, family: RobustFamily) -> None:
        self.objective, self.sample, self.family = objective, objective.sample, family

    def solution(self) -> Solution:
        """The errors are a sandwich's, and the diagnosis is that of the reweighted least squares nearby."""
        best = self._best()
        weighted = self._weighted(self.objective.separable.curve(best.constants), best.typical, 2)
        near = LeastSquaresProblem(_centred(weighted, best.constants))
        estimates = near.at(best.constants)
        near.find_profiles(estimates)

        rows, whitening, directions, fit = self.tangent(best.constants, ~(estimates.is_fixed | estimates.is_step[0]))
        # The linear fit may go on past a bound, so only its sides are taken.
        here = fit._replace(point=Point(np.zeros(whitening.shape[1])), width=best.width)
        sandwich = self.family.sandwich(rows, here, whitening.shape[1])
        factor = np.hstack([whitening @ sandwich.meat / sandwich.curvature, directions * best.typical / OPEN])
        if np.isnan(sandwich.meat).any():  # Only the errors can scale a profile of least squares to this loss.
            estimates.profiles = {}
        estimates.factors, estimates.variance = factor[None], np.ones(1)
        solution = near.solution_after_steps(estimates, best.converged, best.steps)
        return concluded(solution, self.sample, self.family, sandwich, whitening)

    def _best(self) -> _Position:
        best = self._minimum(self.objective)
        if not self.objective.separable.inner:
            return best
        # Least squares may have bent to pass through an outlier, which then stands out only from the target's median.
        targets = targets_of(self.sample)
        (median,) = targets.quantiles(lambda part: part.response, [0.5])
        (spread,) = targets.quantiles(lambda part: np.abs(part.response - median), [0.5])
        if spread:
            best = self._better(best, self._weighted(number(float(median)), float(spread), 1))
        for _ in range(_MOST_SEARCHES):
            # With squared weights an outlier has no say at all, but neither has a part that the curve has missed.
            last = best
            for power in (1, 2):
                curve = self.objective.separable.curve(best.constants)
                best = self._better(best, self._weighted(curve, best.typical, power))
            if best is last:
                break
        return best

    def _better(self, best: _Position, weighted: Objective) -> _Position:
        other = self._minimum(weighted, best.constants if best.converged else None)
        margin = 1e-6 * best.row_loss * self.sample.census.weight
        return other if self.change(best.constants, other.constants, best.width) < -margin else best

    def _weighted(self, curve: Node, typical: float, power: int) -> Objective:
        """A row beyond twice the typical residual has its weight divided by a power of how far beyond it is."""
        excess = apply("/", apply("abs", apply("-", self.objective.target, curve)), number(2 * typical))
        return self.objective.reweighted(apply("/", ONE, nodes.power(apply("clip", excess, ONE, number(1e30)), power)))

    def _minimum(self, weighted: Objective, known: Floats | None = None) -> _Position:
        """Search under these weights, and go on from there by Gauss-Newton steps, unless to a `known` minimum."""
        start = Point(LeastSquaresProblem(weighted).searched())
        census = self.sample.census
        # The Gauss-Newton objective measures a loss in typical rows, so the whole is worth the total weight.
        whole = newton.Loss(census.weight, census.weight, np.zeros(0), None)
        steps = _GaussNewton(lambda *_: whole, census.weight / census.rows, problem=self, known=known)
        minimum = newton.newton(steps, start)
        last = steps.positions[-1]
        converged = last.converged and minimum.outcome == "converged"
        constants = np.clip(minimum.point.coordinates, *self.objective.bounds)
        return _Position(constants, last.width, last.typical, converged, len(steps.positions))

    def change(self, first: Floats, second: Floats, width: float) -> float:
        """The change in the loss from the first constants to the second."""
        right = (self.objective.separable.right,)

        def summarise(batch: Batch) -> float:
            start, end = (batch.evaluate(right, {CONSTANT: constants})[:, 0] for constants in (first, second))
            with np.errstate(all="ignore"):
                changes = self.family.changes(batch.values(self.objective.target) - start, end - start, width)
                return float(np.nan_to_num(batch.weights @ changes, nan=np.inf))

        return float(self.sample.reduce(summarise, operator.add))

    def tangent(self, constants: Floats, is_free: NDArray[np.bool_], across: Floats | None = None) -> _Tangent:
        """If a change in the constants is given, the fit moves only `across` it."""
        factor = self.objective.separable.score(constants).factor(self.sample)
        lengths = np.hypot.reduce(factor, axis=0, initial=0.0)
        scales = np.diag(1 / np.where(lengths > 1e-140, lengths, 1))[:-1, :-1][:, is_free]
        _, sizes, directions = np.linalg.svd(factor[:, :-1] @ scales)
        rank = np.count_nonzero(sizes > 1e-10)
        whitening = scales @ directions[:rank].T / sizes[:rank]
        if across is not None and rank:
            along = (factor[:, :-1] @ across) @ (factor[:, :-1] @ whitening)
            whitening = whitening @ np.linalg.svd(along[None])[2][1:].T
        score = self.objective.separable.score(constants, whitening)
        start = Point(np.zeros(whitening.shape[1]))

        def linear(batch: Batch) -> tuple[Floats, Floats]:
            values, jacobian = score.on(batch, start.coordinates)
            return jacobian.dense, batch.values(self.objective.target) - values

        rows = rows_of(self.sample, linear, len(score.columns), lengths[-1] / self.sample.census.weight**0.5)
        fit = self.family.minimised(rows, Penalty(), start) if whitening.size else Fit(start, 0.0, np.zeros(0), 0, True)
        return _Tangent(rows, score.whitening, scales @ directions[rank:].T, fit)


def _centred(objective: Objective, constants: Floats) -> Objective:
    """Take from the target what a step from these constants would fit, so that least squares ends at them."""
    separable, sample = objective.separable, objective.sample
    free = np.flatnonzero(np.less(*objective.bounds))
    # A slope that is infinite, as at the edge of a root's domain, gives no direction.
    slopes = [apply("where", apply("<", apply("abs", own), number(1e140)), own, ZERO) for own in separable.jacobian()]
    columns = (*slopes, apply("-", objective.target, separable.right))
    factor = EquationScore(columns, constants, np.eye(len(constants))[:, free]).factor(sample)
    lengths = np.hypot.reduce(factor[:, :-1], axis=0, initial=1e-300)
    step = np.linalg.lstsq(factor[:, :-1] / lengths, factor[:, -1], rcond=OPEN)[0] / lengths
    moves = (apply("*", number(size), slopes[place]) for place, size in zip(free, step.tolist(), strict=True))
    (target,) = with_numbers([apply("-", objective.target, nodes.total(moves))], constants)
    return replace(objective, sample=replace(sample, target=replace(sample.target, node=target)))


@dataclass(frozen=True, kw_only=True)
class _GaussNewton(newton.Objective):
    """The coordinates are the constants. Each step finds a new width, and its gain is measured at that width."""

    problem: RobustProblem
    known: Floats | None  # a minimum that need not be found again
    positions: list[_Position] = field(default_factory=list)  # at the start of each step
    ends: list[Floats] = field(default_factory=list)  # where each would lead, if it were taken in full

    tolerance: float = 1e-18
    has_corners: bool = True
    sufficient: float = 1 / 8  # A step that overshoots a corner would gain little, and so end the fit too soon.

    def step(self, point: Point, loss: newton.Loss, exact_below: float) -> newton.Step:
        """The pinball loss may be least on a curved edge, but its linear fits are at vertices, so steps zigzag.

        So a step that was cut short is followed by one across it, which leads back onto the edge.
        """
        last = self.positions[-1] if self.positions else None
        if last and not last.width and not np.array_equal(point.coordinates, self.ends[-1]):
            step = self._step(point.coordinates, point.coordinates - last.constants)
            if step.decrement > 100 * _SLIGHT * self.unit:
                return step
        return self._step(point.coordinates, None)

    def _step(self, constants: Floats, across: Floats | None) -> newton.Step:
        low, high = self.problem.objective.bounds
        is_free = low < high
        while True:
            rows, whitening, _, fit = self.problem.tangent(constants, is_free, across)
            move = fit.point.coordinates
            step = whitening @ move
            if not (is_blocked := ((constants <= low) & (step < 0)) | ((constants >= high) & (step > 0))).any():
                break
            is_free = is_free & ~is_blocked
        rounding = rows.rounding(0 * move)
        here = _Position(constants, fit.width, max(rows.median_size(0 * move), 1e3 * rounding), fit.converged)
        self.positions.append(here)

        # The step is cut at the first bound.
        room = np.where(step == 0, np.inf, (np.where(step > 0, high, low) - constants) / step).min()
        share = min(1.0, room * (1 + 1e-9))
        end = Point(np.clip(constants + share * step, low, high))
        self.ends.append(end.coordinates)
        if self.known is not None and whitening.shape[1] == np.count_nonzero(low < high):
            distance = np.linalg.norm(
                np.linalg.solve(whitening[low < high], (self.known - end.coordinates)[low < high])
            )
            if distance < _NEAR * here.typical:
                return newton.Step(Point(self.known), 0.0, 0.0)
        if (length := math.hypot(*move)) <= max(1e-9 * here.typical, rounding) * rows.weight**0.5:
            return newton.Step(end, 0.0, 0.0)
        changes = self.problem.family.changes
        (promised,) = rows.sums(lambda part: [-part.weight @ changes(part.response, move @ part.columns, fit.width)])
        return newton.Step(end, 2 * share * promised / here.row_loss, (length / here.typical) ** 2, 0.0)

    def gain(self, start: Point, end: Point, before: newton.Loss, after: newton.Loss) -> float:
        here = self.positions[-1]
        gain = -self.problem.change(start.coordinates, end.coordinates, here.width) / here.row_loss
        # The pinball loss may be least on a curved edge, along which the steps gain ever less.
        return gain if here.width or abs(gain) > _SLIGHT * self.unit else 0.0
