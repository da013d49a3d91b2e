"""What Newton's method and the standard errors ask of a Hessian H, and the dense one. `schur` has the other."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from symfeat._caching import cached_property
from symfeat._solvers.jacobian import Jacobian
from symfeat._solvers.linalg import Floats, square_root


class Hessian(Protocol):
    resolution: ClassVar[float]  # `solve` can follow a curvature down to about this share of one row's.

    @property
    def curvature(self) -> float:
        """The size of the loss's second derivative on a row of weight 1."""

    @property
    def logdet(self) -> float:
        """The logarithm of the determinant."""

    def solve(self, right: Floats, exact_below: float = np.inf) -> Floats:
        """H⁻¹ @ right. It may be approximate where its inner product with `right` is above `exact_below`."""

    def variances(self, jacobian: Jacobian) -> Floats:
        """The diagonal of J @ H⁻¹ @ J.T."""


@dataclass(frozen=True, eq=False)
class DenseHessian:
    """A Hessian in coordinates in which the Jacobian is about orthonormal."""

    matrix: Floats

    resolution: ClassVar[float] = 1e-10

    @cached_property
    def roots(self) -> tuple[Floats, Floats]:
        """A matrix A with A.T @ A = H, and its inverse."""
        return square_root(self.matrix)

    @property
    def curvature(self) -> float:
        return float(self.matrix.max())

    @property
    def logdet(self) -> float:
        return 2 * float(np.linalg.slogdet(self.roots[0]).logabsdet)

    def solve(self, right: Floats, exact_below: float = np.inf) -> Floats:
        inverse = self.roots[1]
        return inverse @ (right @ inverse)

    def variances(self, jacobian: Jacobian) -> Floats:
        whitened = self.roots[1].T @ jacobian.dense
        return np.asarray(np.einsum("ij,ij->j", whitened, whitened))
