"""A least-squares problem reduced to a triangle, and how its well-conditioned basis relates to the user's terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Exact: TypeAlias = Fraction | int

# Term j is the sum over i of expansion[j][i] times basis column i. Up to the order of the terms it is triangular.
Expansion: TypeAlias = Sequence[Mapping[int, Exact]]


@dataclass(frozen=True)
class Triangle:
    """The residual sum of squares at basis coefficients b is |factor @ b - projection|**2 + leftover."""

    factor: Floats  # the R of the basis columns' QR: upper triangular, and wider than tall if rows are few
    projection: Floats
    leftover: float
