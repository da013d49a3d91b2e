"""A score as a function of the unknowns that a solver moves. It gives values and a Jacobian, and knows no family."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from symfeat._basis.basis import Basis
from symfeat._basis.pattern import Pattern
from symfeat._data.table import Floats, Table
from symfeat._language import nodes
from symfeat._language.nodes import CONSTANT, Node
from symfeat._rows.lookup import Indexed
from symfeat._rows.sample import Batch, Sample
from symfeat._solvers.hessian import DenseHessian, Hessian
from symfeat._solvers.jacobian import Jacobian
from symfeat._solvers.linalg import upper_factor

_MOST_HELD = 1 << 22  # values of a Jacobian that are kept from one pass for the next


class ScoreFunction(ABC):
    @abstractmethod
    def on(self, batch: Batch, coordinates: Floats) -> tuple[Floats, Jacobian]:
        """The score of each row, and its derivatives in the coordinates."""

    @property
    @abstractmethod
    def width(self) -> int:
        """The values that `on` holds for each row."""

    @property
    def atoms(self) -> tuple[Node, ...]:
        """The expressions that a linear score is a polynomial in."""
        return ()

    def values(self, batch: Batch, coordinates: Floats) -> Floats:
        """The scores alone, as a column."""
        return self.on(batch, coordinates)[0][:, None]


@dataclass(frozen=True)
class LinearScore(ScoreFunction):
    """The offsets plus the columns of a basis, whose coefficients are origin + whitening @ coordinates."""

    basis: Basis
    whitening: Floats
    offsets: tuple[Node, ...] = ()
    origin: Floats | None = None

    @property
    def width(self) -> int:
        return 2 * len(self.basis)

    @property
    def atoms(self) -> tuple[Node, ...]:
        return tuple(self.basis.span.atoms)

    def on(self, batch: Batch, coordinates: Floats) -> tuple[Floats, Jacobian]:
        fixed, dense = self.parts(batch)
        return fixed + coordinates @ dense, Jacobian(dense)

    def parts(self, batch: Batch) -> tuple[Floats | float, Floats]:
        """The scores at the coordinates 0, and the whitened columns."""
        columns = self.basis.on(batch)
        fixed = 0.0 if self.origin is None else columns @ self.origin
        if self.offsets:
            fixed = fixed + batch.values(nodes.total(self.offsets))
        return fixed, self.whitening.T @ columns.T

    def parameters(self, coordinates: Floats) -> dict[str, Floats]:
        """The numbers for `score_node`, and for the columns of the basis."""
        coefficients = self.whitening @ coordinates
        return {**self.basis.parameters, "coefficient": coefficients + (0 if self.origin is None else self.origin)}

    def values(self, batch: Batch, coordinates: Floats) -> Floats:
        node = self.basis.pattern.graph(score_node, self.offsets)
        return batch.evaluate((node,), self.parameters(coordinates))


def score_node(pattern: Pattern, offsets: tuple[Node, ...]) -> Node:
    return nodes.total([pattern.score(), *offsets])


class WideScore(ScoreFunction):
    """A weight for each indicator of some wide categories, and then the coordinates of a linear score."""

    def __init__(self, indexed: Indexed, kept: NDArray[np.bool_], rest: LinearScore, table: Table) -> None:
        """An indicator that is not `kept` counts as 0 on every row."""
        self.indexed, self.rest = indexed, rest
        self._slots = np.append(np.where(kept, np.arange(len(kept)), len(kept)), len(kept))
        is_small = type(table) is Table and table.rows * (len(rest.basis) + len(indexed.categories)) <= _MOST_HELD
        self._held: dict[tuple[int, int], tuple[Floats | float, Jacobian]] | None = {} if is_small else None

    @property
    def width(self) -> int:
        return self.rest.width

    @property
    def atoms(self) -> tuple[Node, ...]:
        return self.rest.atoms

    def on(self, batch: Batch, coordinates: Floats) -> tuple[Floats, Jacobian]:
        key = int(batch.places[0]), len(batch.places)
        held = {} if self._held is None else self._held
        if key not in held:
            fixed, dense = self.rest.parts(batch)
            slots = [self._slots[own] for own in self.indexed.slots(batch.block)]
            held[key] = fixed, Jacobian(dense, slots, len(self.indexed))
        fixed, jacobian = held[key]
        return fixed + jacobian.times(coordinates), jacobian


@dataclass(frozen=True)
class EquationScore(ScoreFunction):
    """The right side of an equation, whose constants are origin + whitening @ coordinates."""

    columns: tuple[Node, ...]  # its derivative in each constant, and then the right side itself
    origin: Floats
    whitening: Floats

    @property
    def width(self) -> int:
        return 2 * len(self.columns)

    def constants(self, coordinates: Floats) -> Floats:
        return self.origin + self.whitening @ coordinates

    def on(self, batch: Batch, coordinates: Floats) -> tuple[Floats, Jacobian]:
        values = batch.evaluate(self.columns, {CONSTANT: self.constants(coordinates)}).T
        # A slope that is infinite, as at the edge of a root's domain, gives no direction.
        slopes = np.where(np.abs(values[:-1]) < 1e140, values[:-1], 0.0)
        return values[-1], Jacobian(self.whitening.T @ slopes)

    def values(self, batch: Batch, coordinates: Floats) -> Floats:
        return batch.evaluate(self.columns[-1:], {CONSTANT: self.constants(coordinates)})

    def factor(self, sample: Sample) -> Floats:
        """The R of the QR of the Jacobian and then the values, at the origin and under the sample's weights."""

        def summarise(batch: Batch) -> Floats:
            values, jacobian = self.on(batch, np.zeros(self.whitening.shape[1]))
            return upper_factor((np.vstack([jacobian.dense, values]) * np.sqrt(batch.weights)).T)

        return sample.reduce(summarise, upper_factor, self.width)


class FittedScore(NamedTuple):
    """A score at the minimum of its loss on a sample, with the Hessian there."""

    sample: Sample
    function: ScoreFunction
    coordinates: Floats
    hessian: Hessian

    @classmethod
    def at_origin(cls, sample: Sample, function: LinearScore | EquationScore) -> "FittedScore":
        """The function's origin must be the minimum, and its whitening a factor of the inverse Hessian."""
        count = function.whitening.shape[1]
        return cls(sample, function, np.zeros(count), DenseHessian(np.eye(count)))

    def values(self, batch: Batch) -> Floats:
        return self.function.values(batch, self.coordinates)
