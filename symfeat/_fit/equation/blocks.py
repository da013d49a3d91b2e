"""An equation on rows of any number, in memory, a file or Dask. Each iteration sums them into the R of a QR."""

import functools

import numpy as np

from symfeat._data.table import Block, Floats
from symfeat._engine.interface import InnerProducts
from symfeat._families.family import weighted_sums
from symfeat._fit.equation.problem import Objective, Problem
from symfeat._language.nodes import CONSTANT, ZERO, Node, apply, parameter
from symfeat._rows.sample import Batch, Sample
from symfeat._solvers import levenberg_marquardt
from symfeat._solvers.least_squares import factor_of_gram, gram_condition
from symfeat._solvers.levenberg_marquardt import Starts
from symfeat._solvers.linalg import upper_factor, upper_inverse

_MOST_WHITENED = 40  # columns; the program grows with their square
_WORST_GRAM = 100  # a condition number up to which it is as accurate as a QR, near enough


class InBlocks(Problem):
    def __init__(self, objective: Objective) -> None:
        sample = objective.sample
        centre, weight = sample.target_centre, sample.census.weight

        def figures(batch: Batch) -> dict[str, Floats]:
            centred = batch.values(objective.target) - centre
            return {"centred": centred, "squares": centred**2}

        total, squares = weighted_sums(sample, figures).values()
        variation = max(squares - total**2 / weight, 0.0)
        sums = np.array([[variation], [variation + weight * (centre + total / weight) ** 2]])
        super().__init__(objective, np.array([sample.census.rows]), *sums)

    def _run(self, starts: Starts, iterations: int, tolerance: float, with_slopes: bool) -> None:
        columns, layout = self.objective.columns(with_slopes)
        sample = self.objective.sample
        typical = Block.joined(list(sample.census.typical))
        last: Floats | None = None

        def source(constants: Floats, matrix: Floats, *_: int) -> int:
            nonlocal last
            summarise = functools.partial(_factor, columns, constants.copy())
            near = summarise(Batch(typical, range(typical.rows), None, sample.engine)) if last is None else last
            last = _by_gram(sample, columns, constants.copy(), near)
            last = sample.reduce(summarise, upper_factor, 8 * len(columns)) if last is None else last
            matrix[:, : len(last)] = last.T
            return len(last)

        levenberg_marquardt.run(source, layout, starts, iterations, tolerance, len(columns))


def _factor(columns: tuple[Node, ...], constants: Floats, batch: Batch) -> Floats:
    return upper_factor(batch.evaluate(columns, {CONSTANT: constants}))


def _by_gram(sample: Sample, columns: tuple[Node, ...], constants: Floats, near: Floats) -> Floats | None:
    """Cholesky QR, which is ten times as quick as Householder's. A factor that is `near` whitens the columns for it."""
    size = len(columns)
    is_invertible = len(near) == size and (np.abs(near.diagonal()) > 1e-9 * np.abs(near).max(axis=0)).all()
    if size > _MOST_WHITENED or not is_invertible:
        return None
    whitening = upper_inverse(near).ravel()
    sums = sample.inner_products(_whitened(columns), {CONSTANT: constants, "whitening": whitening})
    factor = factor_of_gram(sums[:-1].reshape(size, size))
    return None if factor is None or gram_condition(factor) > _WORST_GRAM else factor @ near


@functools.lru_cache(maxsize=32)
def _whitened(columns: tuple[Node, ...]) -> InnerProducts:
    size = len(columns)
    pairs = ([(parameter("whitening", i * size + j), columns[i]) for i in range(j + 1)] for j in range(size))
    terms = tuple(apply("dot", ZERO, *(node for pair in own for node in pair)) for own in pairs)
    return InnerProducts(terms, ((0, 0),), tuple((j,) for j in range(size)))
