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
from symfeat._language import nodes
from symfeat._language.nodes import CONSTANT, ONE, Node, apply, number
from symfeat._rows.sample import Batch, Sample, Weighting
from symfeat._solvers.linalg import upper_factor
from symfeat._solvers.newton import Penalty, Point
from symfeat._solvers.rows import Fit, Rows

_MOST_STEPS, _MOST_SEARCHES = 200, 4


class Tangent(NamedTuple):
    """The linear problem at some constants. They move by whitening @ coordinates."""

    rows: Rows
    whitening: Floats
    open: Floats  # a column for each direction that leaves the curve as it is
    fit: Fit


@dataclass(frozen=True)
class RobustFit:
    constants: Floats
    width: float  # as in `Fit`
    typical: float  # the size of a residual
    steps: int
    converged: bool


@dataclass(frozen=True)
class RobustProblem:
    objective: Objective
    sample: Sample
    family: RobustFamily

    def best(self, start: Floats, search: Callable[[Sample], Floats]) -> RobustFit:
        """From the constants of least squares, which `search` finds for any weighting of the rows."""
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
        margin = 1e-6 * best.typical * (best.width or 1) * self.sample.census.weight
        return other if self._change(best.constants, other.constants, best.width) < -margin else best

    def reweighted(self, fit: RobustFit, power: int) -> Sample:
        (curve,) = with_numbers([self.objective.separable.right], fit.constants)
        return self._weighted(curve, fit.typical, power)

    def _weighted(self, curve: Node, typical: float, power: int) -> Sample:
        """A row beyond twice the typical residual has its weight divided by a power of how far beyond it is."""
        excess = apply("/", apply("abs", apply("-", self.objective.target, curve)), number(2 * typical))
        share = apply("/", ONE, nodes.power(apply("min", apply("max", excess, ONE), number(1e30)), power))
        return dataclasses.replace(self.sample, weighting=Weighting(nodes.product([self.sample.weight or ONE, share])))

    def estimates(self, fit: RobustFit, near: Estimates) -> tuple[Estimates, Sandwich, Floats]:
        """The fit with its errors, and with the doubts that reweighted least squares has `near` it."""
        tangent = self._tangent(fit.constants, ~near.is_fixed)
        # The linear fit may go on past a bound, so only its sides are taken.
        here = tangent.fit._replace(point=Point(np.zeros(tangent.whitening.shape[1])), width=fit.width)
        sandwich = self.family.sandwich(tangent.rows, here, tangent.whitening.shape[1])
        factor = np.hstack([tangent.whitening @ sandwich.meat / sandwich.curvature, tangent.open * fit.typical / OPEN])
        estimates = dataclasses.replace(near, constants=fit.constants[None], factors=factor[None], variance=np.ones(1))
        return estimates, sandwich, tangent.whitening

    def _descended(self, constants: Floats) -> RobustFit:
        low, high = self.objective.bounds
        for steps in range(1, _MOST_STEPS):
            is_free = low < high
            while True:
                tangent = self._tangent(constants, is_free)
                step = tangent.whitening @ tangent.fit.point.coordinates
                if not (is_blocked := ((constants <= low) & (step < 0)) | ((constants >= high) & (step > 0))).any():
                    break
                is_free = is_free & ~is_blocked
            rows, fit, here = tangent.rows, tangent.fit, np.zeros(tangent.whitening.shape[1])
            typical = max(rows.median_size(here), 1e3 * rows.rounding(here))
            found = RobustFit(constants, fit.width, typical, steps, fit.converged)
            if math.hypot(*fit.point.coordinates) <= max(1e-9 * typical, rows.rounding(here)) * rows.weight**0.5:
                return dataclasses.replace(found, constants=np.clip(constants + step, low, high))
            moved, change = self._along(constants, step, fit.width)
            # The pinball loss may be least on a curved edge, where the steps stay long, and gain ever less.
            if not change < (0 if fit.width else -1e-9 * typical * rows.weight / rows.count):
                return found
            constants = moved
        return dataclasses.replace(found, converged=False)

    def _along(self, constants: Floats, step: Floats, width: float) -> tuple[Floats, float]:
        """The step is cut at the first bound, and halved while that helps. Returns the change in the loss too."""
        low, high = self.objective.bounds
        room = np.where(step == 0, np.inf, (np.where(step > 0, high, low) - constants) / step).min()
        best, least = constants, 0.0
        for share in min(1.0, room * (1 + 1e-9)) * 0.5 ** np.arange(30):
            trial = np.clip(constants + share * step, low, high)
            if (change := self._change(constants, trial, width)) < least:
                best, least = trial, change
            elif least < 0:
                break
        return best, least

    def _change(self, first: Floats, second: Floats, width: float) -> float:
        """In the loss, in a form that no far outlier can swamp."""
        right, family = (self.objective.separable.right,), self.family

        def summarise(batch: Batch) -> float:
            start, end = (batch.evaluate(right, {CONSTANT: constants})[:, 0] for constants in (first, second))
            target = batch.values(self.objective.target)
            with np.errstate(all="ignore"):
                old, new = family.slopes(target - start, width), family.slopes(target - end, width)
                bent = (new - old) * (target - start - bool(width) * (new + old) / 2)
                return float(np.nan_to_num(batch.weights @ (bent - new * (end - start)), nan=np.inf))

        return float(self.sample.reduce(summarise, operator.add))

    def _tangent(self, constants: Floats, is_free: NDArray[np.bool_]) -> Tangent:
        separable, target = self.objective.separable, self.objective.target
        columns: tuple[Node, ...] = (*separable.jacobian(), separable.right)

        def evaluated(batch: Batch) -> Floats:
            """A slope that has overflowed gives no direction."""
            values = batch.evaluate(columns, {CONSTANT: constants})
            return np.where(np.abs(values) < 1e140, values, 0.0)

        def factor(batch: Batch) -> Floats:
            return upper_factor(evaluated(batch) * np.sqrt(batch.weights)[:, None])

        root = self.sample.reduce(factor, upper_factor, len(columns))
        lengths = np.hypot.reduce(root, axis=0, initial=0.0)
        scales = np.diag(1 / np.where(lengths > 1e-140, lengths, 1))[:-1, :-1][:, is_free]
        _, sizes, directions = np.linalg.svd(root[:, :-1] @ scales)
        rank = np.count_nonzero(sizes > 1e-10)
        whitening = scales @ directions[:rank].T / sizes[:rank]

        def linear(batch: Batch) -> tuple[Floats, Floats]:
            values = evaluated(batch).T
            return whitening.T @ values[:-1], batch.values(target) - values[-1]

        rows = rows_of(self.sample, linear, len(columns), lengths[-1] / self.sample.census.weight**0.5)
        start = Point(np.zeros(rank))
        fit = self.family.minimised(rows, Penalty(), start) if rank else Fit(start, 0.0, np.zeros(0), 0, True)
        return Tangent(rows, whitening, scales @ directions[rank:].T, fit)
