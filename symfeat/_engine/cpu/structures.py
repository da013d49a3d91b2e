"""The `ctypes` types that Python shares with translated machine code. They need no import of LLVM."""

import math
from ctypes import POINTER, c_double
from typing import Any

import numpy as np

from symfeat._data.table import Floats

LANES = 8

Vector = c_double * LANES
Row = POINTER(Vector)


def fields(kind: Any, *names: str) -> list[tuple[str, Any]]:
    """Several fields of a structure, all of one type."""
    return [(name, kind) for name in names]


def aligned(*shape: int) -> Floats:
    """An array of zeros that starts on a cache line, as a `Vector` must."""
    memory = np.zeros((size := math.prod(shape)) + LANES)
    return memory[-memory.ctypes.data // 8 % LANES :][:size].reshape(shape)
