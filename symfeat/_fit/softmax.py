"""The likelihood of more than two classes, each of which has a linear score in the same columns."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from symfeat._data.table import Floats
from symfeat._fit.likelihood import Likelihood, added
from symfeat._fit.scores import LinearScore
from symfeat._rows.sample import Batch
from symfeat._solvers.newton import Loss

_PAIRS = 400  # in one product of matrices; with fewer, BLAS spends its time on copying the other matrix


@dataclass(frozen=True)
class SoftmaxLikelihood(Likelihood):
    """The coordinates of one contrast follow those of another, and the scores are their combinations."""

    score: LinearScore
    contrasts: Floats = field(kw_only=True)

    def sums(self, coordinates: Floats, with_hessian: bool) -> Loss:
        contrasts, rank = self.contrasts, self.score.whitening.shape[1]
        sums = self.by_class(contrasts @ coordinates.reshape(-1, rank), _class_products if with_hessian else None)
        gram = _along_contrasts(sums.hessian, contrasts, rank) if with_hessian else 0
        return sums._replace(gradient=(contrasts.T @ sums.gradient).ravel(), hessian=gram)

    def by_class(self, coordinates: Floats, second_order: Callable[[Floats, Floats, Floats], Floats] | None) -> Loss:
        """The sums where the coordinates, and so the gradient, have a row for each class.

        In the place of the Hessian is the sum of `second_order` of the probabilities, the columns and the weights.
        """

        def summarise(batch: Batch) -> Loss:
            with np.errstate(all="ignore"):  # As a decorator of a local function, it could not be sent to a worker.
                columns, weights = self.score.parts(batch)[1], batch.weights
                rows = self.family.row_loss((coordinates @ columns).T, batch, self.sample.target.node)
                gradient = rows.gradient.T @ (columns * weights).T
                products = second_order(rows.curvatures.T, columns, weights) if second_order else 0
                return Loss(float(weights @ rows.value), float(weights @ rows.misclassified), gradient, products)

        width = self.score.width + 4 * len(coordinates)
        return Loss(*self.sample.reduce(summarise, added, coordinates.size if second_order else width))


def _class_products(probabilities: Floats, columns: Floats, weights: Floats) -> Floats:
    """For each pair of classes and each pair of columns, the weighted sum of the product of the four."""
    has_more_columns = len(columns) > len(probabilities)
    many, few = (columns, probabilities) if has_more_columns else (probabilities, columns)
    products = _pair_sums(many, np.vstack([few[i:] * (few[i] * weights) for i in range(len(few))]))
    return products.T if has_more_columns else products


def own_blocks(probabilities: Floats, columns: Floats, weights: Floats) -> Floats:
    """Each class's own block of the Hessian."""
    curvatures = probabilities * (1 - probabilities) * weights
    return _pair_sums(columns, curvatures).T.take(_pair_numbers(len(columns)), axis=1)


def _pair_sums(vectors: Floats, weights: Floats) -> Floats:
    """The inner product of each pair of vectors, with a column for each row of weights."""
    count = len(vectors)
    sums, pairs = np.empty((count * (count + 1) // 2, len(weights))), np.empty((_PAIRS + count, vectors.shape[1]))
    done = held = 0
    for i in range(count):
        np.multiply(vectors[i:], vectors[i], out=pairs[held : held + count - i])
        held += count - i
        if held >= _PAIRS or i == count - 1:
            np.matmul(pairs[:held], weights.T, out=sums[done : done + held])
            done, held = done + held, 0
    return sums


def _along_contrasts(products: Floats, contrasts: Floats, columns: int) -> Floats:
    """The Hessian in the coordinates of the contrasts, from `_class_products`."""
    between, each = products[_pair_numbers(len(contrasts))], np.arange(len(contrasts))
    # A class's own block is minus the sum of its others. In p - p**2 the digits would cancel.
    between[each, each] = 0
    between[each, each] = -between.sum(axis=1)
    count, numbers = contrasts.shape[1], _pair_numbers(columns)
    hessian = np.empty((count, columns, count, columns))
    for rows, by_class in zip(hessian, np.tensordot(-contrasts.T, between, 1), strict=True):
        rows[:] = (contrasts.T @ by_class).take(numbers, axis=1).swapaxes(0, 1)
    return hessian.reshape(count * columns, -1)


def _pair_numbers(count: int) -> NDArray[np.intp]:
    numbers = np.empty((count, count), np.intp)
    first, second = np.triu_indices(count)
    numbers[first, second] = numbers[second, first] = np.arange(len(first))
    return numbers
