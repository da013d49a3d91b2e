"""The tuned back end: hands bytecode and the addresses of arrays to the kernel."""

import ctypes
import math
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symfeat._compiler.bytecode import BLOCK, SUM_LANES, Bytecode, assemble
from symfeat._compiler.cache import native
from symfeat._compiler.program import Program, lower
from symfeat._compiler.signature import Signature
from symfeat._data.table import Floats
from symfeat._language.nodes import Node

# Fusing halves the time of a nested sum, for a compile of some 60 ms. A short or flat sum gains nothing, and a very
# long one outgrows the instruction cache.
_ROWS_BEFORE_FUSING = 1_000_000
_FUSED_PRODUCTS, _FUSED_DEPTHS = range(4, 2000), range(2, 32)

_SOURCES = (
    "kernel",
    "steps",
    "angles",
    "vectormath",
    "lanes",
    "fused",
    "bytecode",
    "program",
    "../_language/functions",
)

_per_thread = threading.local()


def _compiled() -> object:
    from symfeat._compiler.kernel import compile_kernel

    return compile_kernel()


def address(array: NDArray[Any]) -> int:
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]  # quickest, if allowed
    except (TypeError, ValueError):
        return array.ctypes.data


def _registers(size: int) -> int:
    """This thread's scratch space, on a cache line. It is kept, as fresh pages would cost more than a small job."""
    if getattr(_per_thread, "size", -1) < size:
        _per_thread.memory, _per_thread.size = np.empty(size + 8), size
        _per_thread.address = (address(_per_thread.memory) + 63) & -64
    start: int = _per_thread.address
    return start


class Plan:
    """Bytecode as the kernel takes it."""

    def __init__(self, bytecode: Bytecode, inputs: int) -> None:
        self._kernel = native("kernel", _compiled, _SOURCES, "i" * 9)
        self._held: list[Any] = [bytecode]  # the arrays and the fused code that the header points into
        for place, nest in bytecode.nests.items():
            from symfeat._compiler.fused import fuse

            bytecode.code[place], owner = fuse(nest, bytecode.tile)
            self._held.append(owner)
        pointers = [address(bytecode.code), len(bytecode.code), address(bytecode.constants)]
        self._held.append(np.array([*pointers, bytecode.tile, bytecode.pace, inputs], np.int64))
        self._header, self._scratch = address(self._held[-1]), bytecode.registers * bytecode.tile

    def run(self, sources: int, base: int, rows: int, out: int, out_stride: int, mode: int, limits: int) -> int:
        return self._kernel(self._header, _registers(self._scratch), sources, base, rows, out, out_stride, mode, limits)

    def on_columns(self, columns: Sequence[Floats], rows: int, out: Floats, mode: int, limits: Floats | None) -> int:
        sources = np.array([(column.ctypes.data, column.strides[0] // 8) for column in columns], np.int64)
        watched = 0 if limits is None else address(limits)
        return self.run(address(sources), 0, rows, out.ctypes.data, out.strides[-1] // 8, mode, watched)


def _gains_from_fusing(program: Program) -> bool:
    depths: list[int] = []
    for step in program.instructions:
        depths.append(1 + max(depths[arg] for arg in step.args) if step.op == "dot" else 0)
    products = sum(len(step.args) // 2 for step in program.instructions if step.op == "dot")
    return products in _FUSED_PRODUCTS and max(depths) in _FUSED_DEPTHS


class Tuned:
    def __init__(self, terms: Sequence[Node], signature: Signature) -> None:
        self._program, self._signature = lower(terms), signature
        self.plan = Plan(assemble(self._program, signature), len(signature.inputs))
        self._rows_until_fused = _ROWS_BEFORE_FUSING if _gains_from_fusing(self._program) else math.inf

    def expect(self, rows: int) -> None:
        """Count the work to come, and fuse once it has repaid that. Fusing changes no result."""
        self._rows_until_fused -= rows
        if self._rows_until_fused <= 0:
            self._rows_until_fused = math.inf
            self.plan = Plan(assemble(self._program, self._signature, fused=True), len(self._signature.inputs))

    def fill(self, columns: Sequence[Floats], out: Floats, mode: int = 0, limits: Floats | None = None) -> int:
        """`out` must have contiguous columns, and each of `columns` at least its rows."""
        return self.plan.on_columns(columns, len(out), out, mode, limits)


class TunedSums:
    """Sums over the rows of products of terms, in the given blocks. The terms never leave the cache."""

    def __init__(self, terms: Sequence[Node], signature: Signature, blocks: NDArray[np.intp]) -> None:
        self._plan = Plan(assemble(lower(terms), signature, blocks=blocks), len(signature.inputs))
        self._count = len(blocks) * BLOCK[0] * BLOCK[1]

    def __call__(self, columns: Sequence[Floats], rows: int) -> Floats:
        by_lane = np.zeros((self._count, SUM_LANES))
        self._plan.on_columns(columns, rows, by_lane, 0, None)
        with np.errstate(all="ignore"):
            sums: Floats = (by_lane[:, 0] + by_lane[:, 1]) + (by_lane[:, 2] + by_lane[:, 3])
        return sums
