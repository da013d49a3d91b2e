"""The tuned back end: hands bytecode and the addresses of arrays to the kernel."""

from collections.abc import Sequence

import numpy as np

from symfeat._compiler.bytecode import LANES, assemble
from symfeat._compiler.cache import kernel
from symfeat._compiler.program import lower
from symfeat._compiler.signature import Signature
from symfeat._data.table import Floats
from symfeat._language.nodes import Node


class Tuned:
    def __init__(self, terms: Sequence[Node], signature: Signature) -> None:
        self._bytecode = bytecode = assemble(lower(terms), signature)
        self._program = (bytecode.code.ctypes.data, len(bytecode.code), bytecode.constants.ctypes.data)
        self._kernel = kernel()

    def fill(self, columns: Sequence[Floats], out: Floats, extremes: Floats | None, stream: bool) -> None:
        """`out` must have contiguous columns, and each of `columns` at least its rows."""
        tile = self._bytecode.tile
        registers = np.empty(self._bytecode.registers * tile + 8)
        sources = np.array([(column.ctypes.data, column.strides[0] // 8) for column in columns], np.int64)
        by_lane = np.empty((len(columns), 2, LANES))
        by_lane[:] = [[np.inf], [-np.inf]]
        self._kernel(
            *self._program,
            (registers.ctypes.data + 63) & -64,
            tile,
            sources.ctypes.data,
            len(out),
            out.ctypes.data,
            out.strides[1] // 8,
            stream,
            by_lane.ctypes.data,
            extremes is not None,
        )
        if extremes is not None:
            extremes[:, 0], extremes[:, 1] = by_lane[:, 0].min(axis=1), by_lane[:, 1].max(axis=1)
