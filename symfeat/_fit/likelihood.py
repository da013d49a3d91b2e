"""The pass over the rows that each step of IRLS makes: a family's loss, with its gradient and Hessian."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from symfeat._basis.basis import Basis
from symfeat._basis.pattern import Pattern
from symfeat._data.table import Floats
from symfeat._engine.interface import InnerProducts
from symfeat._families.family import Family, row_loss_from
from symfeat._families.softmax import along_contrasts, class_products
from symfeat._formula.lines import filled, slot
from symfeat._language import nodes
from symfeat._language.nodes import ONE, Node
from symfeat._rows.sample import Batch, Sample
from symfeat._solvers.newton import Loss

_MOST_PAIRED = 5  # classes whose Hessian is summed a block at a time


@dataclass(frozen=True)
class Likelihood:
    """The scores are design matrix @ whitening @ coordinates.T @ contrasts.T."""

    sample: Sample
    basis: Basis
    family: Family
    contrasts: Floats
    whitening: Floats
    whiten_rows: bool  # before they are squared: slower, but needed if the design matrix is ill-conditioned
    offsets: tuple[Node, ...] = ()
    # For the covariance: the expected Hessian, and Pearson's χ² in place of the loss.
    is_expected: bool = False

    def __call__(self, coordinates: Floats, with_hessian: bool) -> Loss:
        is_at_zero = not (coordinates.any() or self.whiten_rows or self.offsets)
        known = self.family.curvature_at_zero(self.contrasts) if is_at_zero else None
        known = np.ones((1, 1)) if self.is_expected and self.family.root_curvature == "1" else known
        if with_hessian and known is not None:
            # The columns are orthonormal, so this Hessian needs no sums.
            hessian = np.kron(known, np.eye(self.whitening.shape[1])).astype(np.float64, copy=False)
            return self(coordinates, False)._replace(hessian=hessian)
        by_contrast = coordinates.reshape(self.contrasts.shape[1], -1).T
        coefficients = by_contrast if self.whiten_rows else self.whitening @ by_contrast
        if len(self.contrasts) == 1 and not self.whiten_rows:
            value, misclassified, gradient, blocks = self._by_engine(coefficients[:, 0], with_hessian)
        else:
            summarise = functools.partial(self._by_matrix, coefficients, with_hessian)
            is_whole = with_hessian and len(self.contrasts) > _MOST_PAIRED
            width = len(self.basis) * len(self.contrasts) if is_whole else max(len(self.basis), len(self.contrasts))
            value, misclassified, gradient, blocks = self.sample.reduce(summarise, added, width)
            blocks = along_contrasts(blocks, self.contrasts, len(gradient.T)) if is_whole else blocks
        with np.errstate(all="ignore"):  # a step that is too long may overflow, and is then halved
            if not self.whiten_rows:
                gradient = gradient @ self.whitening
                blocks = self.whitening.T @ blocks @ self.whitening if with_hessian else blocks
        hessian = blocks.transpose(0, 2, 1, 3).reshape(gradient.size, -1) if with_hessian else np.zeros(0)
        return Loss(float(value), float(misclassified), gradient.ravel(), hessian)

    def _wanted(self, with_hessian: bool) -> InnerProducts:
        parts = row_parts(self.family, self.sample.target.node, self.offsets, self.is_expected)
        return self.basis.pattern.graph(_irls_sums, parts, self.sample.root_weight, with_hessian)

    def _by_engine(self, coefficients: Floats, with_hessian: bool) -> list[Floats]:
        """For one score. The family's expressions are compiled with the columns, so no matrix is built."""
        wanted, count = self._wanted(with_hessian), len(self.basis)
        sums = self.sample.inner_products(wanted, {**self.basis.parameters, "coefficient": coefficients})
        return [sums[-2], sums[-1], -sums[None, -2 - count : -2], sums[: -2 - count].reshape(1, 1, -1, count)]

    @np.errstate(all="ignore")
    def _by_matrix(self, coefficients: Floats, with_hessian: bool, batch: Batch) -> list[Floats]:
        """The Hessian comes as a block for each pair of contrasts, or if those are many, as `class_products`."""
        matrix, weight, count = self.basis.on(batch), batch.weights, self.contrasts.shape[1]
        matrix = matrix @ self.whitening if self.whiten_rows else matrix
        scores, target = matrix @ (coefficients @ self.contrasts.T), self.sample.target.node
        if len(self.contrasts) > 1:
            rows = self.family.row_loss(scores, batch, target)
        else:
            rows = row_loss_from(row_parts(self.family, target, self.offsets, self.is_expected), scores, batch)
        gradient = self.contrasts.T @ ((rows.gradient.T * weight) @ matrix)
        sums = [weight @ rows.value, weight @ rows.misclassified, gradient]
        if with_hessian and len(self.contrasts) > _MOST_PAIRED:
            return [*sums, class_products(self.family.probabilities(scores), matrix, weight)]
        blocks = np.zeros((count, count, matrix.shape[1], matrix.shape[1]) if with_hessian else 0)
        for a, b in itertools.combinations_with_replacement(range(count) if with_hessian else (), 2):
            curvature = weight * rows.curvature(self.contrasts[:, a], self.contrasts[:, b])
            # BLAS multiplies a matrix by itself twice as fast as by another.
            factors = (np.sqrt(curvature) if a == b else curvature)[:, None]
            scaled = np.multiply(matrix, factors, out=matrix if count == 1 else None)
            blocks[a, b] = blocks[b, a] = (scaled if a == b else matrix).T @ scaled
        return [*sums, blocks]


@functools.lru_cache(maxsize=32)
def row_parts(family: Family, target: Node, offsets: tuple[Node, ...], is_expected: bool) -> tuple[Node, ...]:
    """As `row_loss_from` takes them. A floor on the curvature keeps each step going downhill."""
    loss, root, residual = family.loss, family.root_curvature, family.pearson_residual
    if is_expected:
        loss = f"({residual})**2"
    elif family.curvature_ratio != "1":
        ratio = f"sqrt(max({family.curvature_ratio}, 1e-3))"
        root, residual = f"({root})*{ratio}", f"({residual})/{ratio}"
    score = nodes.total([slot(0), *offsets])
    return tuple(family.node(part, score, target) for part in (loss, root, residual, family.misclassified))


def _irls_sums(pattern: Pattern, parts: tuple[Node, ...], root: Node, with_hessian: bool) -> InnerProducts:
    """Any Hessian, then minus the gradient, the loss and the misclassified weight. `root` is of the sample weight."""
    value, root_curvature, pearson_residual, is_wrong = (filled(part, [pattern.score()]) for part in parts)
    columns, others = pattern.columns(nodes.product([root, root_curvature])), [pearson_residual, value, is_wrong, ONE]
    residual, loss, misclassified, one = range(len(columns), len(columns) + 4)
    return InnerProducts(
        (*columns, *(nodes.product([root, node]) for node in others)),
        (*((i, residual) for i in range(len(columns))), (loss, one), (misclassified, one)),
        tuple(pattern.factors_of) if with_hessian else (),
    )


@np.errstate(all="ignore")
def added(first: list[Floats], second: list[Floats]) -> list[Floats]:
    return [a + b for a, b in zip(first, second, strict=True)]
