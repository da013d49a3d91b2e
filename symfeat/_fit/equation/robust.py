"""An equation under a robust loss: Gauss-Newton steps, each of which is the family's own fit on the Jacobian.

The search knows only least squares. So it is run again with the outliers of the best fit so far weighted down.
"""

import dataclasses
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from symfeat._data.table import Floats
from symfeat._families.robust import RobustFamily, Sandwich
from symfeat._fit.equation.diagnosis import OPEN, Estimates
from symfeat._fit.equation.problem import Objective
from symfeat._fit.equation.separable import with_numbers
from symfeat._fit.robust import rows_of, targets_of
from symfeat._fit.scores import EquationScore
from symfeat._language import nodes
from symfeat._language.nodes import CONSTANT, ONE, Node, apply, number
from symfeat._rows.sample import Batch, Sample, Weighting
from symfeat._solvers import newton
from symfeat._solvers.newton import Penalty, Point
from symfeat._solvers.rows import Fit, Rows

_MOST_SEARCHES = 4


class Tangent(NamedTuple):
    """The linear problem at some constants, which move by whitening @ coordinates, and the family's fit of it."""

    rows: Rows
    whitening: Floats
    open: Floats  # a column for each direction that leaves the curve as it is
    fit: Fit

    @property
    def typical(self) -> float:
        """The size of a residual."""
        here = np.zeros(self.whitening.shape[1])
        return max(self.rows.median_size(here), 1e3 * self.rows.rounding(here))


@dataclass(frozen=True)
class RobustFit:
    constants: Floats
    width: float  # as in `Fit`
    typical: float  # the size of a residual
    steps: int = 0
    converged: bool = True

    @property
    def row_loss(self) -> float:
        """The size of a typical row's loss."""
        return self.typical * (self.width or 1)


@dataclass(frozen=True)
class RobustProblem:
    objective: Objective
    sample: Sample
    family: RobustFamily

    def best(self, start: Floats, search: Callable[[Sample], Floats]) -> RobustFit:
        """`start` has the constants of least squares, which `search` finds for any weighting of the rows."""
        best = self._descended(start)
        if not self.objective.separable.inner:
            return best
        # Least squares may have bent to pass through an outlier, which then stands out only from the target's median.
        targets = targets_of(self.sample)
        (median,) = targets.quantiles(lambda part: part.response, [0.5])
        (spread,) = targets.quantiles(lambda part: np.abs(part.response - median), [0.5])
        if spread:
            best = self._better(best, search(self._weighted(number(float(median)), float(spread), 1)))
        for _ in range(_MOST_SEARCHES):
            # With squared weights an outlier has no say at all, but neither has a part that the curve has missed.
            last = best
            for power in (1, 2):
                best = self._better(best, search(self.reweighted(best, power)))
            if best is last:
                break
        return best

    def _better(self, best: RobustFit, start: Floats) -> RobustFit:
        other = self._descended(start)
        margin = 1e-6 * best.row_loss * self.sample.census.weight
        return other if self.change(best.constants, other.constants, best.width) < -margin else best

    def reweighted(self, fit: RobustFit, power: int) -> Sample:
        (curve,) = with_numbers([self.objective.separable.right], fit.constants)
        return self._weighted(curve, fit.typical, power)

    def _weighted(self, curve: Node, typical: float, power: int) -> Sample:
        """A row beyond twice the typical residual has its weight divided by a power of how far beyond it is."""
        excess = apply("/", apply("abs", apply("-", self.objective.target, curve)), number(2 * typical))
        share = apply("/", ONE, nodes.power(apply("min", apply("max", excess, ONE), number(1e30)), power))
        return dataclasses.replace(self.sample, weighting=Weighting(nodes.product([self.sample.weight or ONE, share])))

    def estimates(self, fit: RobustFit, near: Estimates) -> tuple[Estimates, Sandwich, Floats]:
        """The fit with its errors, and with the diagnosis of the reweighted least squares that is `near` it."""
        tangent = self.tangent(fit.constants, ~near.is_fixed)
        # The linear fit may go on past a bound, so only its sides are taken.
        here = tangent.fit._replace(point=Point(np.zeros(tangent.whitening.shape[1])), width=fit.width)
        sandwich = self.family.sandwich(tangent.rows, here, tangent.whitening.shape[1])
        factor = np.hstack([tangent.whitening @ sandwich.meat / sandwich.curvature, tangent.open * fit.typical / OPEN])
        estimates = dataclasses.replace(near, constants=fit.constants[None], factors=factor[None], variance=np.ones(1))
        return estimates, sandwich, tangent.whitening

    def _descended(self, constants: Floats) -> RobustFit:
        census = self.sample.census
        # The Gauss-Newton objective measures a loss in typical rows, so the whole is worth the total weight.
        whole = newton.Loss(census.weight, census.weight, np.zeros(0), None)
        steps = _GaussNewton(lambda *_: whole, census.weight / census.rows, problem=self)
        minimum = newton.newton(steps, Point(constants))
        last = steps.fits[-1]
        converged = last.converged and minimum.outcome == "converged"
        constants = np.clip(minimum.point.coordinates, *self.objective.bounds)
        return RobustFit(constants, last.width, last.typical, len(steps.fits), converged)

    def change(self, first: Floats, second: Floats, width: float) -> float:
        """The change in the loss from the first constants to the second."""
        right = (self.objective.separable.right,)

        def summarise(batch: Batch) -> float:
            start, end = (batch.evaluate(right, {CONSTANT: constants})[:, 0] for constants in (first, second))
            with np.errstate(all="ignore"):
                changes = self.family.changes(batch.values(self.objective.target) - start, end - start, width)
                return float(np.nan_to_num(batch.weights @ changes, nan=np.inf))

        return float(self.sample.reduce(summarise, operator.add))

    def tangent(self, constants: Floats, is_free: NDArray[np.bool_]) -> Tangent:
        separable = self.objective.separable
        plain = EquationScore((*separable.jacobian(), separable.right), constants, np.eye(len(constants)))
        factor = plain.factor(self.sample)
        lengths = np.hypot.reduce(factor, axis=0, initial=0.0)
        scales = np.diag(1 / np.where(lengths > 1e-140, lengths, 1))[:-1, :-1][:, is_free]
        _, sizes, directions = np.linalg.svd(factor[:, :-1] @ scales)
        rank = np.count_nonzero(sizes > 1e-10)
        score = dataclasses.replace(plain, whitening=scales @ directions[:rank].T / sizes[:rank])
        start = Point(np.zeros(rank))

        def linear(batch: Batch) -> tuple[Floats, Floats]:
            values, jacobian = score.on(batch, start.coordinates)
            return jacobian.dense, batch.values(self.objective.target) - values

        rows = rows_of(self.sample, linear, len(score.columns), lengths[-1] / self.sample.census.weight**0.5)
        fit = self.family.minimised(rows, Penalty(), start) if rank else Fit(start, 0.0, np.zeros(0), 0, True)
        return Tangent(rows, score.whitening, scales @ directions[rank:].T, fit)


@dataclass(frozen=True, kw_only=True)
class _GaussNewton(newton.Objective):
    """The coordinates are the constants. Each step finds a new width, and its gain is measured at that width."""

    problem: RobustProblem
    fits: list[RobustFit] = dataclasses.field(default_factory=list)  # at the start of each step

    tolerance: float = 1e-18
    has_corners: bool = True
    sufficient: float = 1 / 8  # A step that overshoots a corner would gain little, and so end the fit too soon.

    def step(self, point: Point, loss: newton.Loss, exact_below: float) -> newton.Step:
        constants, (low, high) = point.coordinates, self.problem.objective.bounds
        is_free = low < high
        while True:
            rows, whitening, _, fit = tangent = self.problem.tangent(constants, is_free)
            move = fit.point.coordinates
            step = whitening @ move
            if not (is_blocked := ((constants <= low) & (step < 0)) | ((constants >= high) & (step > 0))).any():
                break
            is_free = is_free & ~is_blocked
        self.fits.append(here := RobustFit(constants, fit.width, tangent.typical, converged=fit.converged))

        # The step is cut at the first bound.
        room = np.where(step == 0, np.inf, (np.where(step > 0, high, low) - constants) / step).min()
        share = min(1.0, room * (1 + 1e-9))
        end = Point(np.clip(constants + share * step, low, high))
        if (length := math.hypot(*move)) <= max(1e-9 * here.typical, rows.rounding(0 * move)) * rows.weight**0.5:
            return newton.Step(end, 0.0, 0.0)
        changes = self.problem.family.changes
        (promised,) = rows.sums(lambda part: [-part.weight @ changes(part.response, move @ part.columns, fit.width)])
        return newton.Step(end, 2 * share * promised / here.row_loss, (length / here.typical) ** 2, 0.0)

    def gain(self, start: Point, end: Point, before: newton.Loss, after: newton.Loss) -> float:
        here = self.fits[-1]
        gain = -self.problem.change(start.coordinates, end.coordinates, here.width) / here.row_loss
        # The pinball loss may be least on a curved edge, along which the steps gain ever less.
        return gain if here.width or abs(gain) > 1e-9 * self.unit else 0.0
