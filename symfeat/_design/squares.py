"""The passes over the rows that least squares needs: its matrix, and the sums that refine its solution."""

import functools
import operator
from dataclasses import dataclass

import numpy as np

from symfeat._compiler.horner import nested_sum
from symfeat._compiler.products import Pairs, Products
from symfeat._data.table import Floats
from symfeat._design.basis import Basis, Factor
from symfeat._design.sample import Batch, Sample
from symfeat._language import nodes
from symfeat._language.nodes import Node
from symfeat._solvers import doubled
from symfeat._solvers.doubled import Doubled

_DOUBLED_VALUES = 1 << 15  # in one piece, so that the many temporary arrays stay in cache


@dataclass(frozen=True)
class Squares:
    """Fitting target - offset on the basis."""

    sample: Sample
    basis: Basis
    target: Node
    offset: float

    def matrix(self, batch: Batch) -> Floats:
        matrix = batch.evaluate(self.basis.columns, spare=1)
        matrix[:, -1] = batch.values(self.target) - self.offset
        if batch.weight is not None:
            matrix *= np.sqrt(batch.weight)[:, None]
        return matrix

    def weighted_terms(self) -> list[Node]:
        """The same columns as `matrix` has."""
        root = self.sample.root_weight
        return [*self.basis.columns_times(root), nodes.product([root, nodes.shifted(self.target, self.offset)])]

    def sums(self, middle: float) -> tuple[Floats, float]:
        """Of each column and of target - middle, and the latter's sum of squares."""

        def summarise(batch: Batch) -> Floats:
            near = batch.values(self.target) - middle
            return batch.weights @ np.column_stack([batch.evaluate(self.basis.columns), near, near**2])

        sums = self.sample.reduce(summarise, operator.add, len(self.basis))
        return sums[:-1], float(sums[-1])

    def gradient(self, coefficients: Doubled) -> Floats:
        """Columns times residuals, then the residual sum of squares."""
        *columns, target = self.weighted_terms()
        residual = nodes.apply("+", target, nested_sum(columns, (-coefficients[0]).tolist()))
        count = len(columns) + 1
        products = Products([*columns, residual], Pairs.of(np.arange(count), np.full(count, count - 1)))
        return products.wanted(self.sample.reduce(lambda batch: products(batch.block), operator.add))

    def doubled_gradient(self, coefficients: Doubled) -> Floats:
        """The same with the columns, the residuals and the sums all in double-double."""

        def summarise(batch: Batch) -> Doubled:
            atoms, target = batch.evaluate(self.basis.span.atoms), batch.values(self.target)
            size = max(256, _DOUBLED_VALUES // len(self.basis))
            sums: Doubled = (0.0, 0.0)
            for rows in (slice(start, start + size) for start in range(0, len(target), size)):
                columns = self._doubled_columns(atoms[rows])
                fitted = doubled.multiply(columns, (-coefficients[0][:, None], -coefficients[1][:, None]))
                residual = doubled.add(doubled.two_sum(target[rows], -self.offset), doubled.total(fitted))
                pull = residual if batch.weight is None else doubled.multiply(residual, (batch.weight[rows], 0.0))
                high, low = doubled.multiply(columns, pull)
                gradient = doubled.total((high.T, low.T))
                sums = doubled.add(sums, (np.append(gradient[0], pull[0] @ residual[0]), np.append(gradient[1], 0)))
            return sums

        with np.errstate(all="ignore"):
            gradient: Floats = self.sample.reduce(summarise, doubled.add, len(self.basis.span.atoms))[0]
        return gradient

    def _doubled_columns(self, atoms: Floats) -> Doubled:
        @functools.cache
        def scaled(factor: Factor) -> Doubled:
            atom, (point, exponent) = factor
            high, low = doubled.two_sum(atoms[:, atom], -point)
            return high * 2.0**exponent, low * 2.0**exponent

        one: Doubled = np.ones(len(atoms)), np.zeros(len(atoms))
        columns = self.basis.built(
            one, lambda so_far, f: scaled(f) if so_far is one else doubled.multiply(so_far, scaled(f))
        )
        return np.array([high for high, _ in columns]), np.array([low for _, low in columns])
