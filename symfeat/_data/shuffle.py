"""A seeded shuffle that can say where any one row goes without listing the others, so that it can stream."""

import math
import numbers

import numpy as np
from numpy.typing import NDArray

from symfeat._errors import DataError, Option, SymfeatError, counted


def shuffled_places(rows: NDArray[np.intp], count: int, seed: int) -> NDArray[np.intp]:
    """The rows' places, by a Feistel network on a power of 4 that is applied until they are below `count`."""
    half = max(3, ((count - 1).bit_length() + 1) // 2)
    keys = np.random.default_rng(seed).integers(2**32, size=6, dtype=np.uint32)

    def permuted(values: NDArray[np.intp]) -> NDArray[np.intp]:
        left, right = (values >> half).astype(np.uint32), (values & ((1 << half) - 1)).astype(np.uint32)
        for key in keys:
            mixed = (right ^ key) * np.uint32(0x9E3779B1)
            left, right = right, left ^ ((mixed ^ mixed >> 15) * np.uint32(0x85EBCA6B) >> (32 - half))
        return left.astype(np.intp) << half | right

    # Few rows take several rounds, which are quicker from a table.
    step = permuted(np.arange(4**half)).take if half <= 6 else permuted
    places, waiting = rows.astype(np.intp), np.arange(len(rows))
    while len(waiting):
        places[waiting] = values = step(places[waiting])
        waiting = waiting[values >= count]
    return places


def held_out_count(test: float, rows: int) -> int:
    """The number of test rows, from a share that is rounded up or from a count."""
    if (
        isinstance(test, bool)
        or not isinstance(test, numbers.Real)
        or not (0 < test < 1 or (test >= 1 + isinstance(test, float) and test % 1 == 0))
    ):
        raise SymfeatError(Option("test", test), " must be a share between 0 and 1, such as 0.3, or a number of rows.")
    count = math.ceil(rows * test * (1 - 1e-12)) if test < 1 else int(test)
    if count >= rows:
        taken = f"{count:,} of {counted(rows, 'row')}"
        raise DataError(Option("test", test), f" sets aside {taken}, which leaves none to train on. Lower it.")
    return count
