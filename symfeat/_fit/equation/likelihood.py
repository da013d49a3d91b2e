"""An equation whose right side is the mean under a family with a likelihood, such as Poisson's.

The search knows only least squares, so its rows are weighted by the inverse of their variance. Newton's method then
maximises the likelihood from what it finds.
"""

import operator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from symfeat._data.table import Floats
from symfeat._errors import DataError, warn
from symfeat._families.family import Family
from symfeat._fit.equation.blocks import InBlocks
from symfeat._fit.equation.deviance import Deviance
from symfeat._fit.equation.intervals import find_profiles
from symfeat._fit.equation.least_squares import LeastSquaresProblem, held_rows
from symfeat._fit.equation.problem import Objective
from symfeat._fit.equation.steps import with_best_steps
from symfeat._fit.likelihood import Likelihood
from symfeat._fit.maximum_likelihood import null_deviance
from symfeat._fit.scores import FittedScore
from symfeat._fit.solution import Solution
from symfeat._language.nodes import Node
from symfeat._model.predictor import Predictor
from symfeat._rows.sample import Batch
from symfeat._solvers import newton
from symfeat._solvers.linalg import gram_schmidt, sum_of_squares, upper_inverse
from symfeat._solvers.proximal import Bounds

_MOST_SEARCHES = 3
_TOLERANCE = 1e-16  # The steps converge only linearly, so this is tighter than for a linear score.

_ON_EDGE = (
    "The fitted mean reaches the end of its range on some rows, where a standard error is no guide. If a "
    "constant such as a background cannot be negative, give it that bound."
)


class _Maximum(NamedTuple):
    constants: Floats
    history: tuple[float, ...]
    converged: bool = True
    score: FittedScore | None = None  # unless every constant is fixed


class LikelihoodProblem:
    def __init__(self, objective: Objective, family: Family) -> None:
        self.objective, self.sample, self.family = objective, objective.sample, family
        deviance = Deviance(**vars(objective), family=family)
        self._held = held_rows(deviance)
        self._whole = self._held if self._held.thinning == 1 else InBlocks(deviance)

    def solution(self) -> Solution:
        best = self._best()
        notes = self._checked_means(best)
        # At the maximum, least squares on these rows has the same constants and covariance.
        near = LeastSquaresProblem(self._weighted(self.objective.separable.curve(best.constants)))
        estimates = near.at(best.constants)
        # The weighted residuals are Pearson's, so their variance is the dispersion.
        estimates.variance = estimates.variance if self.family.estimates_dispersion else np.ones(1)
        find_profiles(estimates, self._whole, self._held, 0, has_t=False)
        solution = near.solution_after_steps(estimates, best.converged, len(best.history) - 1)

        family = replace(self.family, dispersion=float(estimates.variance[0]))
        totals = family.totals(self.sample, Predictor(solution.plan, solution.body).on_batch)
        return replace(
            solution,
            totals=replace(totals, null_deviance=null_deviance(self.objective.plan, self.sample, family, totals)),
            history=best.history,
            notes=solution.notes + notes,
            family=family,
            score=solution.score and solution.score._replace(sample=self.sample),
        )

    def _best(self) -> _Maximum:
        best = self._maximum(self.family.start(self.sample))
        for _ in range(_MOST_SEARCHES if self.objective.separable.inner else 0):
            other = self._maximum(self.objective.separable.curve(best.constants))
            if not other.history[-1] < best.history[-1] * (1 - 1e-6):
                break
            best = other
        if self.objective.steps:
            fit = self._held.minimised(self._held.groups, best.constants[None])
            with_best_steps(self._held, self._held.groups, fit.constants, fit.rss, 1e-4)
            best = self._by_newton(fit.constants[0])
        return best

    def _weighted(self, means: Node) -> Objective:
        return self.objective.reweighted(self.family.node(f"({self.family.root_curvature})**2", means))

    def _maximum(self, means: Node) -> _Maximum:
        """Search under the weights that these means give, and go on from there by Newton's method."""
        return self._by_newton(LeastSquaresProblem(self._weighted(means)).searched())

    def _by_newton(self, constants: Floats) -> _Maximum:
        separable = self.objective.separable
        factor = separable.score(constants).factor(self._weighted(separable.curve(constants)).sample)
        low, high = self.objective.bounds

        # A constant stays where it is if its bounds fix it, or if the others can do all that it does.
        slopes = factor[:, :-1] * (low < high)
        free, basis = gram_schmidt(slopes, 1e-10 * np.linalg.norm(slopes, axis=0))
        upper = np.triu(basis.T @ slopes[:, free])
        whitening = np.zeros((len(constants), len(free)))
        whitening[free] = upper_inverse(upper)
        score = separable.score(constants, whitening)

        likelihood, start = Likelihood(self.sample, score, self.family), newton.Point(np.zeros(len(free)))
        if not len(free):
            return _Maximum(constants, (likelihood(start.coordinates, False).value,))
        has_bounds = np.isfinite([low[free], high[free]]).any()
        bounds = Bounds(upper, (low - constants)[free], (high - constants)[free]) if has_bounds else None
        unit = sum_of_squares(factor[:, -1]) / self.sample.census.rows
        minimum = newton.newton(newton.Objective(likelihood, unit, penalty=bounds, tolerance=_TOLERANCE), start)
        found = score.constants(minimum.point.coordinates)
        # A constant that ends on a bound must be exactly there, whatever the rounding of its coordinates.
        for bound in (low, high):
            found = np.where(np.abs(found - bound) <= 1e-12 * np.abs(constants - found), bound, found)
        fitted = FittedScore(self.sample, score, minimum.point.coordinates, minimum.hessian)
        return _Maximum(np.clip(found, low, high), minimum.history, minimum.outcome == "converged", fitted)

    def _checked_means(self, fit: _Maximum) -> tuple[str, ...]:
        """Refuse a mean that rules out its row's target, and return a note if the limits of the mean hold the fit."""
        curve, target = self.objective.separable.curve(fit.constants), self.objective.target
        # The loss lets a mean pass a limit a little, but only where the target is at that limit too.
        impossible = "max((s < floor)*(y > 0), (s > ceiling)*(y < 1), max(floor - s, s - ceiling) > leeway)"
        curvature_at_limit = f"(s != clip(s, floor, ceiling))*({self.family.root_curvature})**2"
        parts = tuple(self.family.node(each, curve, target) for each in (impossible, curvature_at_limit))

        def leverage_at_limit(batch: Batch) -> float:
            is_impossible, curvatures = batch.evaluate(parts).T
            if len(rows := np.flatnonzero(is_impossible)):
                raise DataError(
                    f"The best curve has the mean {batch.values(curve)[rows[0]]:.3g} in row {batch.numbers[rows[0]]} "
                    f"(counting from 0), which rules out its target, {batch.values(target)[rows[0]]:g}. Check the row, "
                    "or change the equation, as by adding a constant for a background."
                )
            if fit.score is None:
                return 0.0
            jacobian = fit.score.function.on(batch, fit.score.coordinates)[1]
            return float((batch.weights * curvatures) @ fit.score.hessian.variances(jacobian))

        if self.sample.reduce(leverage_at_limit, operator.add, 2 * len(fit.constants)) < 0.5:
            return ()
        warn(_ON_EDGE)
        return (_ON_EDGE,)
