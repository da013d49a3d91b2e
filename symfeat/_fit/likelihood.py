"""The pass over the rows that each step of Newton's method makes: the loss of any score under any family."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from symfeat._basis.pattern import Pattern
from symfeat._data.table import Floats
from symfeat._engine.interface import InnerProducts
from symfeat._families.family import Family, at_scores
from symfeat._fit.scores import LinearScore, ScoreFunction, score_node
from symfeat._formula.lines import filled
from symfeat._language import nodes
from symfeat._language.nodes import ONE, Node
from symfeat._rows.sample import Batch, Sample
from symfeat._solvers.hessian import DenseHessian
from symfeat._solvers.newton import Loss


@np.errstate(all="ignore")
def added(first: Sequence[Any], second: Sequence[Any]) -> Any:
    return list(map(operator.add, first, second))


@dataclass(frozen=True)
class Likelihood:
    """The Hessian is J.T @ diag(curvatures) @ J, which leaves out the second derivatives of a score, if it has any."""

    sample: Sample
    score: ScoreFunction
    family: Family
    is_expected: bool = False  # This gives the expected Hessian, and Pearson's χ² in place of the loss.

    def __call__(self, coordinates: Floats, with_hessian: bool) -> Loss:
        sums = self.sums(coordinates, with_hessian)
        return sums._replace(hessian=DenseHessian(sums.hessian) if with_hessian else None)

    def sums(self, coordinates: Floats, with_hessian: bool) -> Loss:
        """The loss with the bare Gram matrix in the place of its Hessian, or with 0 if that is not wanted."""
        parts = self.parts

        def summarise(batch: Batch) -> Loss:
            with np.errstate(all="ignore"):  # A step that is too long may overflow, and is then halved.
                scores, jacobian = self.score.on(batch, coordinates)
                losses, roots, residuals, is_wrong = at_scores(parts, scores[:, None], batch)
                weights = batch.weights
                gradient = -jacobian.sums(weights * roots * residuals)
                gram = jacobian.gram(weights * roots**2) if with_hessian else 0
                return Loss(float(weights @ losses), float(weights @ is_wrong), gradient, gram)

        return Loss(*self.sample.reduce(summarise, added, self.score.width))

    @property
    def parts(self) -> tuple[Node, ...]:
        return _row_parts(self.family, self.sample.target.node, self.is_expected)


@dataclass(frozen=True)
class CompiledLikelihood(Likelihood):
    """The same sums for a linear score whose columns are well conditioned, and orthonormal once whitened.

    The family's expressions are compiled with the columns, so no Jacobian is built. The sums are whitened afterwards.
    """

    score: LinearScore

    @np.errstate(all="ignore")
    def sums(self, coordinates: Floats, with_hessian: bool) -> Loss:
        score, whitening = self.score, self.score.whitening
        pattern, count = score.basis.pattern, len(whitening)
        wanted = pattern.graph(_irls_sums, self.parts, score.offsets, self.sample.root_weight, with_hessian)
        sums = self.sample.inner_products(wanted, score.parameters(coordinates))
        gram = whitening.T @ sums[: count * count].reshape(count, count) @ whitening if with_hessian else 0
        return Loss(float(sums[-2]), float(sums[-1]), -sums[-2 - count : -2] @ whitening, gram)


@functools.lru_cache(maxsize=32)
def _row_parts(family: Family, target: Node, is_expected: bool) -> tuple[Node, ...]:
    """A row's loss, the root of its curvature, its Pearson residual and whether it is misclassified."""
    loss, root, residual = family.loss, family.root_curvature, family.pearson_residual
    if is_expected:
        loss = f"({residual})**2"
    elif family.curvature_ratio != "1":
        # A floor on the curvature keeps each step going downhill.
        ratio = f"sqrt(max({family.curvature_ratio}, 1e-3))"
        root, residual = f"({root})*{ratio}", f"({residual})/{ratio}"
    return tuple(family.node(part, target=target) for part in (loss, root, residual, family.misclassified))


def _irls_sums(
    pattern: Pattern, parts: tuple[Node, ...], offsets: tuple[Node, ...], root_weight: Node, with_gram: bool
) -> InnerProducts:
    """Any Gram matrix, then minus the gradient, the loss and the misclassified weight."""
    score = score_node(pattern, offsets)
    value, root_curvature, pearson_residual, is_wrong = (filled(part, [score]) for part in parts)
    columns = pattern.columns(nodes.product([root_weight, root_curvature]))
    others = (nodes.product([root_weight, node]) for node in (pearson_residual, value, is_wrong, ONE))
    residual, loss, misclassified, one = range(len(columns), len(columns) + 4)
    return InnerProducts(
        (*columns, *others),
        (*((i, residual) for i in range(len(columns))), (loss, one), (misclassified, one)),
        tuple(pattern.factors_of) if with_gram else (),
    )
