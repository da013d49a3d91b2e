"""The solver for `Perceptron`: Rosenblatt's updates with Gallant's pocket, in whitened coordinates."""

import math
import operator

import numpy as np

from symfeat._data.table import Floats
from symfeat._errors import DataError, Option, method_option, warn
from symfeat._families.family import Family
from symfeat._families.threshold import Perceptron
from symfeat._fit.inference import warn_if_body_cancels, warn_redundant
from symfeat._fit.solution import Solution
from symfeat._fit.whitening import Whitening
from symfeat._formula.sums import Tolerance
from symfeat._model.predictor import Predictor
from symfeat._plan.plan import Plan
from symfeat._rows.sample import Batch, Sample

MAX_PERCEPTRON_VALUES = 200_000_000
# A whole row added to a least-squares start would wipe it out. The rate cannot affect whether the algorithm converges.
_RATE = 0.03


def solve(plan: Plan, sample: Sample, family: Family, method: Perceptron) -> Solution:
    census = sample.census
    if census.rows * len(plan.terms) > MAX_PERCEPTRON_VALUES:
        raise DataError(
            f"A perceptron holds its terms in memory, and rows times terms passes the limit of "
            f"{MAX_PERCEPTRON_VALUES:,}. Use ",
            method_option("Logistic"),
            ", which streams.",
        )
    whitening = Whitening(plan, sample, family)
    warn_redundant(plan, sample, whitening.estimated)
    unit = math.sqrt(census.weight)  # which gives every column a mean square of 1
    basis, to_unit, sign = whitening.basis, whitening.matrix * unit, family.response(sample.target.node)

    def rows(batch: Batch) -> list[Floats]:
        return [np.vstack([(basis.on(batch) @ to_unit).T, batch.values(sign), batch.weights])]

    table = np.hstack(sample.reduce(rows, operator.add, len(basis)))
    matrix, signs, counts = table[:-2].T, table[-2], table[-1]
    start = (signs * counts) @ matrix / census.weight  # least squares, as the columns are orthonormal
    last, best, updates = _updated(matrix, signs, counts, start, method)
    chosen = best if method.pocket else last
    scores = matrix @ chosen
    converged = bool(((scores >= 0) == (signs > 0)).all())
    if not (converged or method.pocket):
        warn(
            f"The perceptron has not converged in {updates:,} updates, and its last weights may be poor. "
            "The classes may not be separable: keep the best weights with the pocket, or raise ",
            Option("max_updates"),
            ".",
        )
    # No printed score may cross zero on a training row.
    allowed = max(0.9 * float(np.abs(scores).min()), 1e-9 * float(np.abs(scores).max()), 1e-300)
    body = whitening.body([whitening.weights(chosen * unit)], Tolerance(allowed, 1e-7 * allowed, 1))
    if not whitening.is_well_conditioned:
        warn_if_body_cancels(sample, body, 1.0)
    totals = family.totals(sample, Predictor(plan, body).on_batch)
    return Solution(plan, body, totals, whitening.rank, whitening.rank, converged, updates)


def _updated(
    matrix: Floats, signs: Floats, counts: Floats, start: Floats, method: Perceptron
) -> tuple[Floats, Floats, int]:
    """The last weights, those with the least total of `counts` on misclassified rows, and the number of updates.

    Each update adds rate*sign*row for a random misclassified row, until none is left or `max_updates` times.
    """
    weights = pocket = start
    least, updates = math.inf, 0
    is_positive, rate = signs > 0, _RATE / matrix.shape[1]
    state = int(np.random.default_rng(method.seed).integers(2**62))
    while True:
        wrong = ((matrix @ weights >= 0) != is_positive).nonzero()[0]
        totals = counts[wrong].cumsum()
        total = totals[-1] if len(wrong) else 0.0
        if total < least:
            least, pocket = total, weights
        if total == 0 or updates == method.max_updates:
            return weights, pocket, updates
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64  # Knuth's generator
        row = wrong[totals[:-1].searchsorted(total * (state >> 11) / 2**53, "right")]
        weights = weights + rate * signs[row] * matrix[row]
        updates += 1
