"""The solver for a `RobustFamily`. It hands the family whitened rows, from memory if they fit and else by passes."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from symfeat._data.table import Floats
from symfeat._errors import warn
from symfeat._families.family import Family, Scorer, Totals
from symfeat._families.robust import RobustFamily, RobustMethod, Sandwich
from symfeat._fit.inference import check_not_swamped, uncertainty, warn_if_body_cancels, warn_redundant
from symfeat._fit.penalty import selected
from symfeat._fit.solution import Solution
from symfeat._fit.whitening import Whitening, check_size
from symfeat._formula.sums import Tolerance
from symfeat._model.fitted import Linear, Uncertainty
from symfeat._model.predictor import Predictor
from symfeat._plan.plan import Plan
from symfeat._rows.sample import Batch, Sample
from symfeat._solvers.linalg import square_root
from symfeat._solvers.newton import Penalty, Point
from symfeat._solvers.rows import Part, Rows

_MOST_HELD = 1 << 23  # numbers

_NOT_CONVERGED = "The fit has not converged, so its values are approximate. Look for far outliers in the inputs."


def solve(plan: Plan, sample: Sample, family: Family, method: RobustMethod) -> Solution:
    assert isinstance(family, RobustFamily)
    check_size(len(plan.terms), sample.census.rows, 1, method.penalised)
    whitening, target = Whitening(plan, sample, family), sample.target.node
    basis, matrix = whitening.basis, whitening.matrix
    rows = rows_of(sample, lambda batch: (matrix.T @ basis.on(batch).T, batch.values(target)), len(basis))
    if not method.penalised:
        warn_redundant(plan, sample, whitening.estimated)
    elif not method.standardize:
        check_not_swamped(plan, sample, whitening.rank)
    penalties = whitening.penalties(method) if method.penalised else None
    penalty = None if penalties is None else whitening.penalty(penalties)
    start = penalty.started(Point(whitening.start)) if penalty else Point(whitening.start)
    fit = family.minimised(rows, penalty or Penalty(), start)
    coordinates, parameters = fit.point.coordinates, float(whitening.rank)
    if penalty is not None and penalties is not None:
        curvature = family.sandwich(rows, fit, 0).curvature
        root = np.eye(whitening.rank) * curvature**0.5
        shrunk = penalty.shrunk(root, coordinates + fit.descent / curvature, fit.point)
        weights, parameters = list(fit.point.weights), shrunk.parameters
        estimated = selected(weights, penalties)
        sandwich = family.sandwich(rows, fit, parameters)
        bread = shrunk.written_factor @ (penalty.to_coordinates @ shrunk.inverse_factor).T
    else:
        sandwich = family.sandwich(rows, fit, parameters)
        is_exact = not sandwich.meat.any()
        weights, estimated = whitening.weights(coordinates, rows.rounding(coordinates) * is_exact), whitening.estimated
        bread = matrix / sandwich.curvature
    errors = functools.partial(uncertainty, basis, [bread @ sandwich.meat], [estimated])
    body = whitening.body([weights], _tolerance(rows, coordinates), penalties, errors)
    if not whitening.is_well_conditioned:
        warn_if_body_cancels(sample, body, rows.deviation)
    notes = convergence_notes(fit.converged)
    solution = Solution(plan, body, Totals(), parameters, converged=fit.converged, iterations=fit.steps, notes=notes)
    if method.penalised:
        return concluded(solution, sample, family, sandwich, None)
    scorer = functools.partial(whitening.score.values, coordinates=coordinates)
    return concluded(solution, sample, family, sandwich, matrix, scorer if whitening.is_well_conditioned else None)


def rows_of(sample: Sample, linear: Callable[[Batch], tuple[Floats, Floats]], width: int, size: float = 0.0) -> Rows:
    """`linear` gives a batch's whitened columns and its response, from about `width` values for each row."""

    def part(batch: Batch) -> Part:
        return Part(*linear(batch), batch.weights, int(batch.places[0]))

    def by_passes(summarise: Callable[[Part], Any], merge: Callable[[Any, Any], Any]) -> Any:
        return sample.reduce(lambda batch: summarise(part(batch)), merge, width)

    census, mean, target = sample.census, sample.target_mean, sample.target.node

    def spread(batch: Batch) -> tuple[float, float]:
        values = batch.values(target)
        return float(batch.weights @ (values - mean) ** 2), np.abs(values).min(where=values != 0, initial=np.inf)

    squares, least = sample.reduce(spread, lambda a, b: (a[0] + b[0], min(a[1], b[1])))
    size += least if least < np.inf else 0
    rows = Rows(by_passes, census.rows, census.weight, math.sqrt(squares / census.weight), size)
    if census.rows * (width + 2) > _MOST_HELD:
        return rows
    held = by_passes(lambda part: [part], operator.add)
    return dataclasses.replace(rows, reduce=lambda summarise, merge: functools.reduce(merge, map(summarise, held)))


def targets_of(sample: Sample) -> Rows:
    """The rows with their targets alone."""
    target = sample.target.node
    return rows_of(sample, lambda batch: (np.zeros((0, batch.block.rows)), batch.values(target)), 1)


def concluded(
    solution: Solution,
    sample: Sample,
    family: RobustFamily,
    sandwich: Sandwich,
    whitening: Floats | None,
    scorer: Scorer | None = None,
) -> Solution:
    """The solution with the family's figures, dispersion and note. A penalised fit gives no `whitening`."""
    if sandwich.note and np.isnan(sandwich.meat).any():
        warn(sandwich.note)
    body = solution.body
    assert isinstance(body, Linear)

    def with_hessian() -> Uncertainty | None:
        if whitening is None or not whitening.size or body.uncertainty is None:
            return body.uncertainty
        return dataclasses.replace(body.uncertainty, of_hessian=whitening @ square_root(sandwich.hessian)[1])

    totals = family.totals(sample, scorer or Predictor(solution.plan, body).on_batch)
    return dataclasses.replace(
        solution,
        body=dataclasses.replace(body, find_uncertainty=with_hessian),
        totals=dataclasses.replace(totals, null_deviance=family.null_deviance(targets_of(sample))),
        score=None,  # The loss itself limits the influence of a row.
        notes=(*solution.notes, *filter(None, [sandwich.note])),
        family=dataclasses.replace(family, dispersion=float(sandwich.dispersion)),
    )


def convergence_notes(converged: bool) -> tuple[str, ...]:
    if converged:
        return ()
    warn(_NOT_CONVERGED)
    return (_NOT_CONVERGED,)


def _tolerance(rows: Rows, coordinates: Floats) -> Tolerance:
    """5% of a typical residual; or 1e-9 of the target's spread, or the rounding floor, if that is more."""
    spread = min(rows.deviation, math.hypot(*coordinates) / math.sqrt(rows.weight))
    floor = max(1e-9 * spread, rows.rounding(coordinates))
    return Tolerance(max(0.05 * rows.median_size(coordinates), floor), 0.25 * floor, 1)
