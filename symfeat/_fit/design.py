"""The design matrix of a least-squares problem, and the sums over its rows that a solver asks for."""

import operator
from dataclasses import dataclass

import numpy as np

from symfeat._basis.basis import Basis
from symfeat._basis.pattern import Pattern
from symfeat._caching import cached_property
from symfeat._data.table import Floats
from symfeat._engine.interface import InnerProducts
from symfeat._language import nodes
from symfeat._language.nodes import ONE, ZERO, Node, apply, parameter
from symfeat._rows.sample import Batch, Sample
from symfeat._solvers import doubled
from symfeat._solvers.doubled import Doubled


@dataclass(frozen=True)
class Design:
    """The columns of the basis and then target - centre, each times the square root of the row's weight."""

    sample: Sample
    basis: Basis
    target: Node
    centre: float

    @cached_property
    def _parameters(self) -> dict[str, Floats]:
        return {**self.basis.parameters, "centre": np.array([self.centre])}

    @cached_property
    def _gram(self) -> InnerProducts:
        return self.basis.pattern.graph(_gram, self.sample.root_weight, self.target)

    def matrix(self, batch: Batch) -> Floats:
        return batch.evaluate(self._gram.terms, self._parameters)

    @property
    def values_held(self) -> int:
        """The number of values that `gram` holds for each row."""
        return self.sample.engine.values_held(self._gram)

    def gram(self, batch: Batch) -> tuple[Floats, Floats]:
        """The Gram matrix, and the range of each computed atom, which costs little on the way."""
        sums, ranges = batch.engine.inner_products(self._gram, batch.block, self._parameters)
        width = len(self.basis) + 1
        gram = np.empty((width, width))
        gram[:-1, :-1] = sums[:-width].reshape(width - 1, -1)
        gram[-1] = gram[:, -1] = sums[-width:]
        return gram, ranges

    def residual_products(self, coefficients: Doubled) -> Floats:
        """Each column's inner product with the residuals, and then the residual sum of squares."""
        wanted = self.basis.pattern.graph(_residuals, self.sample.root_weight, self.target)
        return self.sample.inner_products(wanted, {**self._parameters, "coefficient": coefficients[0]})

    def doubled_residual_products(self, coefficients: Doubled) -> Floats:
        """`residual_products`, with the columns, the residuals and the sums all in double-double."""
        terms, other = self.basis.pattern.graph(_doubled_residuals, self.sample.weight, self.target)
        with np.errstate(all="ignore"):
            parameters = {
                **self._parameters,
                "offset": -self._parameters["point"] * self._parameters["scale"],
                "minus centre": np.array([-self.centre]),
                "minus coefficient": -np.concatenate(coefficients),
            }
            sums = self.sample.reduce(
                lambda batch: batch.engine.doubled_products(terms, other, batch.block, parameters), doubled.add
            )
            return np.asarray(doubled.rounded(sums))

    def column_sums(self, centre: float) -> tuple[Floats, float, float]:
        """The weighted sums of each column of the basis, of target - centre, and of its square."""

        def summarise(batch: Batch) -> Floats:
            centred = batch.values(self.target) - centre
            return batch.weights @ np.column_stack([self.basis.on(batch), centred, centred**2])

        sums = self.sample.reduce(summarise, operator.add, len(self.basis))
        return sums[:-2], float(sums[-2]), float(sums[-1])


def _gram(pattern: Pattern, root: Node, target: Node) -> InnerProducts:
    terms = (*pattern.columns(root), nodes.product([root, apply("-", target, parameter("centre"))]))
    computed = tuple(atom for atom in pattern.atoms if atom.op != "input")
    return InnerProducts(terms, _with_last(len(terms)), tuple(pattern.factors_of), computed)


def _residuals(pattern: Pattern, root: Node, target: Node) -> InnerProducts:
    *columns, weighted_target = pattern.graph(_gram, root, target).terms
    residual = apply("-", weighted_target, nodes.product([root, pattern.score()]))
    return InnerProducts((*columns, residual), _with_last(len(columns) + 1))


def _with_last(count: int) -> tuple[tuple[int, int], ...]:
    return tuple((i, count - 1) for i in range(count))


def _doubled_residuals(pattern: Pattern, weight: Node | None, target: Node) -> tuple[tuple[Node, ...], Node]:
    columns = pattern.dotted_columns()
    # Each column stands twice in the residual: for the high part of its coefficient, and for the low.
    pairs = (node for i, column in enumerate(columns * 2) for node in (parameter("minus coefficient", i), column))
    residual = apply("dot", parameter("minus centre"), ONE, target, *pairs)
    return (*columns, residual), residual if weight is None else apply("dot", ZERO, weight, residual)
