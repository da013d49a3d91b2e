"""The likelihood of more than two classes, each of which has a linear score in the same columns."""

import functools
import itertools
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from symfeat._data.table import Floats
from symfeat._fit.likelihood import Likelihood, added
from symfeat._fit.scores import LinearScore
from symfeat._rows.sample import Batch
from symfeat._solvers.jacobian import Jacobian
from symfeat._solvers.newton import Loss

_MOST_PAIRED = 5  # classes whose Hessian is summed a block at a time


@dataclass(frozen=True)
class SoftmaxLikelihood(Likelihood):
    """The coordinates of one contrast follow those of another, and the scores are their combinations."""

    score: LinearScore
    contrasts: Floats = field(kw_only=True)

    def sums(self, coordinates: Floats, with_hessian: bool) -> Loss:
        classes, rank = len(self.contrasts), self.score.whitening.shape[1]
        if with_hessian and not coordinates.any():
            # Every class then has the same probability, and the columns are orthonormal.
            known = np.kron(np.cov(self.contrasts.T, bias=True), np.eye(rank))
            return self.sums(coordinates, False)._replace(hessian=known)
        is_whole = with_hessian and classes > _MOST_PAIRED
        summarise = functools.partial(self._of_batch, self.contrasts @ coordinates.reshape(-1, rank), with_hessian)
        width = rank * classes if is_whole else max(self.score.width, classes)
        value, misclassified, gradient, blocks = self.sample.reduce(summarise, added, width)
        if is_whole:
            blocks = _along_contrasts(blocks, self.contrasts, rank)
        gram = blocks.transpose(0, 2, 1, 3).reshape(gradient.size, -1) if with_hessian else 0
        return Loss(value, misclassified, gradient.ravel(), gram)

    @np.errstate(all="ignore")
    def _of_batch(self, by_class: Floats, with_hessian: bool, batch: Batch) -> Loss:
        """The Hessian comes as a block for each pair of contrasts, or if those are many, as `_class_products`."""
        _, columns = self.score.parts(batch)
        scores, weight = columns.T @ by_class.T, batch.weights
        rows = self.family.row_loss(scores, batch, self.sample.target.node)
        gradient = self.contrasts.T @ ((rows.gradient.T * weight) @ columns.T)
        sums = Loss(float(weight @ rows.value), float(weight @ rows.misclassified), gradient, 0)
        if not with_hessian:
            return sums
        if len(self.contrasts) > _MOST_PAIRED:
            return sums._replace(hessian=_class_products(self.family.probabilities(scores).T, columns, weight))
        count = self.contrasts.shape[1]
        blocks = np.zeros((count, count, len(columns), len(columns)))
        for a, b in itertools.combinations_with_replacement(range(count), 2):
            curvatures = rows.curvature(self.contrasts[:, a], self.contrasts[:, b])
            blocks[a, b] = blocks[b, a] = Jacobian(columns).gram(weight * curvatures)
        return sums._replace(hessian=blocks)


def _class_products(probabilities: Floats, columns: Floats, weight: Floats) -> Floats:
    """For each pair of classes and each pair of columns, the weighted sum of the product of the four."""
    has_more_columns = len(columns) > len(probabilities)
    many, few = map(np.ascontiguousarray, (columns, probabilities) if has_more_columns else (probabilities, columns))
    pairs = np.vstack([few[i:] * (few[i] * weight) for i in range(len(few))]).T
    products = np.vstack([(many[i:] * many[i]) @ pairs for i in range(len(many))])
    return products.T if has_more_columns else products


def _along_contrasts(products: Floats, contrasts: Floats, columns: int) -> Floats:
    """A block of the Hessian for each pair of contrasts, from `_class_products`."""
    hessian, each = -products[_pair_numbers(len(contrasts))], np.arange(len(contrasts))
    # A class's own block is minus the sum of its others. In p - p**2 the digits would cancel.
    hessian[each, each] = 0
    hessian[each, each] = -hessian.sum(axis=1)
    return (contrasts.T @ np.tensordot(contrasts.T, hessian, 1)).take(_pair_numbers(columns), axis=2)


def _pair_numbers(count: int) -> NDArray[np.intp]:
    numbers = np.empty((count, count), np.intp)
    first, second = np.triu_indices(count)
    numbers[first, second] = numbers[second, first] = np.arange(len(first))
    return numbers
