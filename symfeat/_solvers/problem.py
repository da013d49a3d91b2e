"""A least-squares problem as its QR factorisation, and how its well-conditioned basis relates to the user's terms."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from gmpy2 import mpfr, mpq

from symfeat._caching import cached_property
from symfeat._solvers.linalg import Floats, upper_inverse

# GMP's rationals are many times as fast as Python's. With a float they would round: use `exact`.
Exact: TypeAlias = mpq | int

# Term j is the sum over i of expansion[j][i] times basis column i. Up to the order of the terms it is triangular.
Expansion: TypeAlias = Sequence[Mapping[int, Exact]]


@dataclass(frozen=True)
class QR:
    """All that least squares needs of a design matrix QR and a target y. Q itself is not kept."""

    factor: Floats  # R: upper triangular, and wider than tall if rows are few
    projection: Floats  # Q.T @ y
    rss: float  # the residual sum of squares that no coefficients can remove

    @classmethod
    def of(cls, augmented: Floats) -> "QR":
        """The problem whose [design matrix, target] has this R."""
        columns = augmented.shape[1] - 1
        residual = float(augmented[columns, columns]) if len(augmented) > columns else 0.0
        return cls(augmented[:columns, :columns], augmented[:columns, columns], residual * residual)

    @cached_property
    def target_squares(self) -> float:
        return float(self.projection @ self.projection) + self.rss

    @cached_property
    def lengths(self) -> Floats:
        """The length of each of the design matrix's columns."""
        lengths: Floats = np.sqrt(np.add.reduce(self.factor * self.factor))
        return lengths

    @cached_property
    def inverse(self) -> Floats:
        """The inverse of R, which must be square with no 0 on its diagonal."""
        return upper_inverse(self.factor)

    @cached_property
    def condition(self) -> float:
        """The Frobenius norm of that inverse, once each column has the length 1."""
        scaled = self.inverse * self.lengths[:, None]
        return math.sqrt(np.vdot(scaled, scaled))

    def rss_at(self, coefficients: Floats) -> float:
        return float(np.sum((self.factor @ coefficients - self.projection) ** 2)) + self.rss


def exact(value: "float | mpfr | Exact") -> Exact:
    return mpq(*value.as_integer_ratio())


def quotient(above: Exact, below: Exact) -> Exact:
    return mpq(above, below)


def to_float(value: Exact) -> float:
    try:
        return float(value)
    except OverflowError:
        return np.inf if value > 0 else -np.inf


def to_floats(values: Iterable[Exact]) -> Floats:
    return np.fromiter(map(to_float, values), np.float64)


def combined(expansion: Expansion, weights: Sequence[Exact]) -> Floats:
    """The basis coefficients that weights on the terms amount to."""
    coefficients: list[Exact] = [0] * len(expansion)
    for weight, shares in zip(weights, expansion, strict=True):
        for column, share in shares.items() if weight else ():
            coefficients[column] += weight * share
    return to_floats(coefficients)


def terms_in(factor: Floats, expansion: Expansion) -> Floats:
    """The terms themselves in the factor's coordinates, a column each."""
    with np.errstate(all="ignore"):
        return np.column_stack([factor[:, list(shares)] @ to_floats(shares.values()) for shares in expansion])
