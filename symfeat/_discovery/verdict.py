"""Whether a formula is a law; and where there is none, how well a model that need not be short predicts."""

import math

import numpy as np

from symfeat._data.table import Floats, Table
from symfeat._discovery import trees
from symfeat._discovery.division import Division
from symfeat._discovery.front import Entry, Judge
from symfeat._discovery.problem import Problem
from symfeat._discovery.search import MOST_LAW_COST, ROUNDING_ERROR
from symfeat._discovery.variables import ranks_of
from symfeat._errors import SymfeatError, collected_warnings
from symfeat._families.gaussian import LeastSquares
from symfeat._families.robust import RobustMethod
from symfeat._fit.driver import fit

_MOST_ERROR = 0.2  # This is a share of the target's standard deviation.
_MOST_NEIGHBOURS = 2000
_FOLDS = 5


def is_law(best: Entry, judge: Judge) -> bool:
    """A law is short, leaves little, is borne out by enough distinct points, and leaves nothing but noise."""
    rows, cost = judge.whole, trees.cost(best.tree)
    # It is easy to pass through one far row, which would then seem to be nearly all that there is to explain.
    rows = rows[np.arange(len(rows)) != np.abs(rows.target - np.median(rows.target)).argmax()]
    fitter = rows.fitter()
    null, fitted = fitter.null_squares, fitter.evaluate(best.tree)
    left, spare = math.sqrt(fitted.loss / null) if null else 1.0, len(rows) - len(fitted.jacobian)
    points = np.unique(rows.inputs, axis=1).shape[1] - len(fitted.jacobian)
    is_borne_out = -points * math.log(left + 1e-16) > cost
    if left < ROUNDING_ERROR:
        return is_borne_out and cost <= 1.5 * MOST_LAW_COST
    holds_out = float(best.score.losses.mean()) < 4 * fitted.loss / max(spare, 1) or not len(judge.held_out)
    if not (left < _MOST_ERROR and cost <= MOST_LAW_COST and is_borne_out and holds_out):
        return False
    residuals = ranks_of(fitted.outputs[:1, :_MOST_NEIGHBOURS])[0]
    used = trees.inputs_in(best.tree)
    neighbours = [_nearest(rows.inputs[used, :_MOST_NEIGHBOURS]), np.arange(len(residuals)) - 1]
    # What an approximation leaves is smooth, and what a drift leaves is slow. So one is like its neighbour in the
    # inputs, and the other is like the row before it.
    limit = 0.15 + 3 / math.sqrt(len(residuals))
    return all(residuals @ residuals[own] < min(limit, 0.6) * (residuals @ residuals) for own in neighbours)


def _nearest(inputs: Floats) -> Floats:
    """Return the place of each row's nearest neighbour, by the ranks of its inputs."""
    ranks = ranks_of(inputs)
    distances = (ranks**2).sum(axis=0) - 2 * ranks.T @ ranks
    np.fill_diagonal(distances, np.inf)
    return np.asarray(distances.argmin(axis=1))


def additive_error(problem: Problem, division: Division) -> float | None:
    """Return the error of `s(.)` on the rows that chose, or by cross-validation if all did, unless that fails."""
    target, weights = problem.response, problem.rows.given_weights
    if not np.ptp(target):
        return None
    method = LeastSquares() if isinstance(problem.method, RobustMethod) else problem.method
    rows = division.training
    folds = [Division(np.delete(rows, np.s_[i::_FOLDS]), rows[i::_FOLDS]) for i in range(_FOLDS)]
    losses, totals = [], []
    for train, test in [division] if len(division.validation) else folds:
        tables = [Table.of_block(problem.block.take(own)) for own in (train, test)]
        try:
            with collected_warnings():  # They are about a model that the user does not get.
                model = fit("s(_)", tables[0], target[train], method=method, sample_weight=weights[train])
                report = model.evaluate(tables[1], target[test], sample_weight=weights[test])
        except SymfeatError:
            return None
        losses.append((report.mean_nll or 0.0) if problem.rows.has_classes else (report.rmse or 0.0) ** 2)
        totals.append(weights[test].sum())
    mean = float(np.average(losses, weights=totals))
    return mean if problem.rows.has_classes else math.sqrt(mean)
