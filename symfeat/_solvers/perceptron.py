"""The perceptron's updates, in the plain Python that numba compiles. Arrays come as bare pointers."""

from typing import Any

SIGNATURE = "int64(" + "CPointer(float64), " * 6 + "int64, int64, int64, int64, float64)"


def update(
    matrix: Any, signs: Any, counts: Any, weights: Any, pocket: Any, scores: Any,
    rows: int, columns: int, most: int, state: int, rate: float,
) -> int:  # fmt: skip
    """Add rate*sign*row for a random misclassified row, until none is left or `most` times. Returns how often.

    `matrix` is column-major. `pocket` gets the weights with the least total of `counts` on misclassified rows.
    """
    least, updates = -1.0, 0
    while True:
        for row in range(rows):
            scores[row] = 0.0
        for column in range(columns):
            weight, start = weights[column], column * rows
            for row in range(rows):
                scores[row] += weight * matrix[start + row]
        wrong = 0.0
        for row in range(rows):
            scores[row] = counts[row] if (scores[row] >= 0) != (signs[row] > 0) else 0.0
            wrong += scores[row]
        if least < 0 or wrong < least:
            least = wrong
            for column in range(columns):
                pocket[column] = weights[column]
        if wrong == 0 or updates == most:
            return updates
        state = state * 6364136223846793005 + 1442695040888963407  # Knuth's generator, wrapping at 64 bits
        rest, chosen = wrong * ((state >> 11) & (2**53 - 1)) / 2.0**53, 0
        for row in range(rows):
            if scores[row] > 0 and rest >= 0:
                rest, chosen = rest - scores[row], row
        for column in range(columns):
            weights[column] += rate * signs[chosen] * matrix[column * rows + chosen]
        updates += 1
