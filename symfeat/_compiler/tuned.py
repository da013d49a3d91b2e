"""The tuned back end: hands bytecode and the addresses of arrays to the kernel."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from symfeat._compiler.bytecode import LANES, Bytecode, assemble
from symfeat._compiler.cache import native
from symfeat._compiler.program import Program, lower
from symfeat._compiler.signature import Signature
from symfeat._data.table import Floats
from symfeat._language.nodes import Node

# Fusing halves the time of a nested sum, for a compile of some 60 ms. A short or flat sum gains nothing, and a very
# long one outgrows the instruction cache.
_ROWS_BEFORE_FUSING = 1_000_000
_FUSED_PRODUCTS, _FUSED_DEPTHS = range(16, 2000), range(2, 32)

_SOURCES = ("kernel", "angles", "vectormath", "lanes", "fused", "bytecode", "program", "../_language/functions")


def _compiled() -> object:
    from symfeat._compiler.kernel import compile_kernel

    return compile_kernel()


class _Ready(NamedTuple):
    bytecode: Bytecode
    addresses: tuple[int, int, int]
    owners: list[Any]  # keep the fused code alive

    @classmethod
    def of(cls, bytecode: Bytecode) -> "_Ready":
        owners = []
        for place, nest in bytecode.nests.items():
            from symfeat._compiler.fused import fuse

            bytecode.code[place], owner = fuse(nest, bytecode.tile)
            owners.append(owner)
        return cls(bytecode, (bytecode.code.ctypes.data, len(bytecode.code), bytecode.constants.ctypes.data), owners)


def _gains_from_fusing(program: Program) -> bool:
    depths: list[int] = []
    for step in program.instructions:
        depths.append(1 + max(depths[arg] for arg in step.args) if step.op == "dot" else 0)
    products = sum(len(step.args) // 2 for step in program.instructions if step.op == "dot")
    return products in _FUSED_PRODUCTS and max(depths) in _FUSED_DEPTHS


class Tuned:
    def __init__(self, terms: Sequence[Node], signature: Signature) -> None:
        self._program, self._signature = lower(terms), signature
        self._kernel = native("kernel", _compiled, _SOURCES, "i" * 14)
        self._ready = _Ready.of(assemble(self._program, signature))
        self._rows_until_fused = _ROWS_BEFORE_FUSING if _gains_from_fusing(self._program) else math.inf

    def expect(self, rows: int) -> None:
        """Count the work to come, and fuse once it has repaid that. Fusing changes no result."""
        self._rows_until_fused -= rows
        if self._rows_until_fused <= 0:
            self._rows_until_fused = math.inf
            self._ready = _Ready.of(assemble(self._program, self._signature, fused=True))

    def fill(self, columns: Sequence[Floats], out: Floats, extremes: Floats | None, stream: bool) -> None:
        """`out` must have contiguous columns, and each of `columns` at least its rows."""
        bytecode, addresses, _owners = self._ready
        tile = bytecode.tile
        registers = np.empty(bytecode.registers * tile + 8)
        sources = np.array([(column.ctypes.data, column.strides[0] // 8) for column in columns], np.int64)
        by_lane = np.empty((len(columns), 2, LANES))
        by_lane[:] = [[np.inf], [-np.inf]]
        self._kernel(
            *addresses,
            (registers.ctypes.data + 63) & -64,
            tile,
            sources.ctypes.data,
            len(columns),
            bytecode.pace,
            len(out),
            out.ctypes.data,
            out.strides[1] // 8,
            stream,
            by_lane.ctypes.data,
            extremes is not None,
        )
        if extremes is not None:
            extremes[:, 0], extremes[:, 1] = by_lane[:, 0].min(axis=1), by_lane[:, 1].max(axis=1)
