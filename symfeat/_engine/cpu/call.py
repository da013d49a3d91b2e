"""Calling the kernel: it takes bytecode, and the bare addresses of arrays."""

import ctypes
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symfeat._data.table import Floats
from symfeat._engine.cpu.bytecode import LINE, Summary, assemble
from symfeat._engine.cpu.cache import MachineCode
from symfeat._engine.evaluator import Parameters
from symfeat._engine.program import Program
from symfeat._engine.signature import Signature
from symfeat._language.nodes import CONSTANT
from symfeat._solvers.levenberg_marquardt import Layout, Starts

_KERNEL_FILES = (
    *("_engine/cpu/*.py", "_engine/evaluator.py", "_engine/program.py"),
    *("_language/functions.py", "_solvers/doubled.py"),
)

_MINIMISER_FILES = ("_engine/cpu/*.py", "_solvers/levenberg_marquardt.py")

_per_thread = threading.local()


def _compiled() -> object:
    from symfeat._engine.cpu.kernel import compile_kernel

    return compile_kernel()


def _compiled_minimiser() -> object:
    from symfeat._engine.cpu.minimiser import compile_minimiser

    return compile_minimiser()


KERNEL = MachineCode("kernel", _compiled, _KERNEL_FILES, "i" * 11, compile_seconds=1.6)
MINIMISER = MachineCode("minimiser", _compiled_minimiser, _MINIMISER_FILES, "iiid", compile_seconds=4.5)  # for both


def address(array: NDArray[Any]) -> int:
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]  # quickest, if allowed
    except (TypeError, ValueError):
        return array.ctypes.data


def sources_of(columns: Sequence[Floats]) -> NDArray[np.int64]:
    """Each column's address and stride."""
    return np.array([number for column in columns for number in (column.ctypes.data, column.strides[0] // 8)], np.int64)


def thread_scratch(size: int) -> int:
    """This thread's scratch space, on a cache line. It is kept, as fresh pages would cost more than a small job."""
    if getattr(_per_thread, "size", -1) < size:
        _per_thread.memory, _per_thread.size = np.empty(size + 8), size
        _per_thread.address = (address(_per_thread.memory) + 63) & -64
    start: int = _per_thread.address
    return start


class KernelCall:
    """The kernel with one program's bytecode."""

    def __init__(self, program: Program, signature: Signature, summary: Summary | None = None) -> None:
        self._kernel = KERNEL.function()
        self._bytecode = bytecode = assemble(program, signature, summary)
        self.signature, bank = signature, bytecode.registers * bytecode.tile
        low_parts, inputs = bank * bytecode.doubled, len(signature.inputs)
        numbers = [address(bytecode.code), len(bytecode.code), bytecode.tile, bytecode.pace, inputs, low_parts]
        self._header = np.array(numbers, np.int64)
        self._header_at, self.scratch = address(self._header), bank + low_parts
        self.constants_at = address(bytecode.constants)

    @property
    def kernel_at(self) -> int:
        """For other machine code to call, with `addresses` and so many doubles of `scratch`."""
        return ctypes.cast(self._kernel, ctypes.c_void_p).value or 0  # type: ignore[arg-type]

    @property
    def addresses(self) -> tuple[int, int]:
        return self._header_at, self.constants_at

    def run(self, *arguments: int) -> int:
        """The kernel, with all but its first two arguments."""
        return self._kernel(self._header_at, thread_scratch(self.scratch), *arguments)

    def constants_for(self, parameters: Parameters) -> Floats:
        constants = self._bytecode.constants.copy()
        for name, (places, indices) in self._bytecode.parameters.items():
            constants[places] = parameters[name][indices]
        return constants

    def on_columns(
        self, columns: Sequence[Floats], rows: int, out: Floats, parameters: Parameters, limits: int = 0
    ) -> None:
        constants, sources = self.constants_for(parameters), sources_of(columns)
        self.run(0, 0, address(constants), address(sources), 0, rows, out.ctypes.data, out.strides[-1] // 8, limits)

    def minimise(
        self, sources: NDArray[np.int64], layout: Layout, iterations: int, tolerance: float, length: int, starts: Starts
    ) -> None:
        """`minimise_each`, with this program's outputs as its columns, which have at most this length."""
        minimiser = MINIMISER.function()
        stride, work, numbers = (length + LINE - 1) & -LINE, layout.workspace(), self._bytecode.constants.copy()
        matrix = np.empty((layout.weights + 1 + len(layout.slopes)) * stride + LINE)
        places = np.array(self._bytecode.parameters.get(CONSTANT, ((), ())), np.int64)
        kernel, on_a_line = self.kernel_at, (address(matrix) + 63) & -64
        call = (kernel, self._header_at, thread_scratch(self.scratch), address(numbers), address(sources), on_a_line)
        counts = map(len, (layout.slopes, starts.spans, starts.bounds, starts.factors))
        shapes = (layout.weights, layout.inner, *counts, stride, work.shape[1], places.shape[1], iterations, len(work))
        arrays = map(address, (*starts, layout.slopes, work, places))
        integers = np.array([*call, *shapes, *arrays], np.int64)
        first = address(integers)
        minimiser(first, first + 8 * len(call), first + 8 * (len(call) + len(shapes)), tolerance)
