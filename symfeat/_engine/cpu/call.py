"""Calling the kernel: it takes bytecode, and the bare addresses of arrays."""

import ctypes
import importlib
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symfeat._data.table import Floats
from symfeat._engine.cpu.bytecode import LINE, Summary, assemble
from symfeat._engine.cpu.cache import MachineCode
from symfeat._engine.cpu.structures import aligned
from symfeat._engine.evaluator import Parameters
from symfeat._engine.program import Program
from symfeat._engine.signature import Signature
from symfeat._language.nodes import CONSTANT
from symfeat._solvers.levenberg_marquardt import Layout, Starts

_SOURCES = ("_language/functions.py", "_language/polynomials.py", "_solvers/levenberg_marquardt.py")

# Their modules import numba, so only a compile imports them. The minimiser's seconds include those of the kernel.
KERNEL = MachineCode("kernel", lambda: _lowered("kernel"), _SOURCES, "i" * 11, compile_seconds=1.6)
MINIMISER = MachineCode("minimiser", lambda: _lowered("minimiser"), _SOURCES, "iiid", compile_seconds=4.5)

_per_thread = threading.local()


def _lowered(module: str) -> object:
    from numba import config

    # NUMBA_DISABLE_JIT is for debugging the user's own code. Ours has no meaning unless it is compiled.
    setting, config.DISABLE_JIT = config.DISABLE_JIT, 0
    try:
        return importlib.import_module(f"symfeat._engine.cpu.{module}").lowered()
    finally:
        config.DISABLE_JIT = setting


def address(array: NDArray[Any]) -> int:
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]  # quickest, if allowed
    except (TypeError, ValueError):
        return array.ctypes.data


def sources_of(columns: Sequence[Floats]) -> NDArray[np.int64]:
    """Each column's address and stride."""
    return np.array([number for column in columns for number in (column.ctypes.data, column.strides[0] // 8)], np.int64)


def _scratch(size: int) -> int:
    """The address of this thread's scratch space. It is kept, as fresh pages would cost more than a small job."""
    if getattr(_per_thread, "size", -1) < size:
        _per_thread.memory, _per_thread.size = aligned(size + 1), size
        _per_thread.address = address(_per_thread.memory)
    start: int = _per_thread.address
    return start


class KernelCall:
    """The kernel with one program's bytecode."""

    def __init__(self, program: Program, signature: Signature, summary: Summary | None = None) -> None:
        self._kernel = KERNEL.function()
        self._bytecode = bytecode = assemble(program, signature, summary)
        self.signature = signature
        bank = bytecode.registers * bytecode.tile
        low_parts = bank * bytecode.doubled
        code = address(bytecode.code), len(bytecode.code)
        self._header = np.array([*code, bytecode.tile, bytecode.pace, len(signature.inputs), low_parts], np.int64)
        self._header_at, self.constants_at = address(self._header), address(bytecode.constants)
        self._scratch_size = bank + low_parts

    def run(self, *arguments: int) -> int:
        """Call the kernel with all but its first two arguments."""
        return self._kernel(self._header_at, _scratch(self._scratch_size), *arguments)

    def on_columns(
        self, columns: Sequence[Floats], rows: int, out: Floats, parameters: Parameters, limits: int = 0
    ) -> None:
        constants, sources = self._bytecode.constants.copy(), sources_of(columns)
        for name, (places, indices) in self._bytecode.parameters.items():
            constants[places] = parameters[name][indices]
        self.run(0, 0, address(constants), address(sources), 0, rows, out.ctypes.data, out.strides[-1] // 8, limits)

    def minimise(
        self, sources: NDArray[np.int64], layout: Layout, iterations: int, tolerance: float, length: int, starts: Starts
    ) -> None:
        """Run `minimise_each` with this program's outputs as its columns, which have at most this length."""
        matrix = aligned(layout.columns, (length + LINE - 1) & -LINE)
        constants = self._bytecode.constants.copy()
        places = np.array(self._bytecode.parameters.get(CONSTANT, ((), ())), np.int64)
        kernel = ctypes.cast(self._kernel, ctypes.c_void_p).value  # type: ignore[arg-type]
        call = kernel, self._header_at, _scratch(self._scratch_size), address(constants), address(sources)
        integers = np.array([*call, address(matrix), layout.weights, layout.inner], np.int64)
        arrays = *starts, layout.slopes, places, matrix, layout.workspace()
        table = np.array([(address(array), *array.shape, 0, 0)[:4] for array in arrays], np.int64)
        MINIMISER.function()(address(integers), address(table), iterations, tolerance)
