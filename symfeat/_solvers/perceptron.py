"""Rosenblatt's perceptron, with Gallant's pocket."""

import math

import numpy as np

from symfeat._solvers.linalg import Floats

# A whole row added to a least-squares start would wipe it out. The rate cannot affect whether the algorithm converges.
_RATE = 0.03


def run_perceptron(
    matrix: Floats, signs: Floats, counts: Floats, start: Floats, max_updates: int, seed: int
) -> tuple[Floats, Floats, int]:
    """The last weights, those with the least total of `counts` on misclassified rows, and the number of updates.

    Each update adds rate*sign*row for a random misclassified row, until none is left or `max_updates` times.
    """
    weights = pocket = start
    least, updates = math.inf, 0
    is_positive, rate = signs > 0, _RATE / matrix.shape[1]
    state = int(np.random.default_rng(seed).integers(2**62))
    while True:
        wrong = ((matrix @ weights >= 0) != is_positive).nonzero()[0]
        totals = counts[wrong].cumsum()
        total = totals[-1] if len(wrong) else 0.0
        if total < least:
            least, pocket = total, weights
        if total == 0 or updates == max_updates:
            return weights, pocket, updates
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64  # Knuth's generator
        row = wrong[totals[:-1].searchsorted(total * (state >> 11) / 2**53, "right")]
        weights = weights + rate * signs[row] * matrix[row]
        updates += 1
