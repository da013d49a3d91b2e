"""Levenberg-Marquardt as machine code, which calls the kernel for its columns. Like it, it is compiled once."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import np_cfarray

from symfeat._engine.cpu.lanes import INTEGER
from symfeat._engine.cpu.lowering import Lowered, stands_for
from symfeat._engine.cpu.steps import INT, INTEGERS, integers, pointer
from symfeat._solvers import levenberg_marquardt as lm

for _function in (
    *(lm.triangularise, lm.solve_within, lm.write_jacobian, lm.project, lm.keep, lm.take_step),
    *(lm.minimise, lm.minimise_each),
):
    stands_for(_function)(_function)

stands_for(lm.where)(lambda condition, yes, no: yes if condition else no)
stands_for(lm.somewhere)(lambda condition: condition)


@stands_for(lm.dot, "reassoc", "contract")
def _dot(left: Any, right: Any, length: int) -> Any:
    total = 0.0
    for i in range(length):
        total += left[i] * right[i]
    return total


@stands_for(lm.subtract, "contract")
def _subtract(target: Any, share: float, source: Any, length: int) -> None:
    for i in range(length):
        target[i] -= share * source[i]


@stands_for(lm.copy)
def _copy(target: Any, source: Any, length: int, as_zeros: bool) -> None:
    for i in range(length):
        target[i] = 0.0 if as_zeros else source[i]


@intrinsic  # type: ignore[untyped-decorator]
def call_at(_: Any, arguments: Any) -> Any:
    """Call the function at the first of these integers with the others."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, *values = cgutils.unpack_tuple(builder, args[0])
        kind = ir.FunctionType(INTEGER, [INTEGER] * len(values))
        return builder.call(builder.inttoptr(address, kind.as_pointer()), values)

    return INT(types.UniTuple(INT, len(arguments))), generate


@intrinsic  # type: ignore[untyped-decorator]
def array_at(_: Any, first: Any, shape: Any) -> Any:
    """numba's own carray brings in its reference counts."""
    kind = types.Array(first.dtype, len(shape), "C")
    return kind(first, types.UniTuple(INT, len(shape))), np_cfarray


@stands_for(lm.fill)
def _fill(source: Any, span: Any, constants: Any, matrix: Any) -> Any:
    kernel, header, registers, numbers, sources, out, places = source
    values, start, stop = pointer((numbers,)), span[0], span[1]
    for i in range(places.shape[1]):
        values[places[0, i]] = constants[places[1, i]]
    call_at((kernel, header, registers, 0, 0, numbers, sources, start, stop, out - 8 * start, matrix.shape[1], 0))
    return stop - start


def _minimise(call: Any, shapes: Any, arrays: Any, tolerance: float) -> int:
    """The arguments are lists of integers, in the order of `KernelCall.minimise`."""
    weights, inner, slopes, count, bounded, factored = shapes[0], shapes[1], shapes[2], shapes[3], shapes[4], shapes[5]
    size, side = weights + inner, shapes[7]
    starts = lm.Starts(
        array_at(integers((arrays[0],)), (count, 2)),
        array_at(pointer((arrays[1],)), (bounded, 2, size)),
        array_at(pointer((arrays[2],)), (count, size)),
        array_at(pointer((arrays[3],)), (count,)),
        array_at(integers((arrays[4],)), (count,)),
        array_at(pointer((arrays[5],)), (factored, size, size)),
    )
    layout = lm.Layout(weights, inner, array_at(integers((arrays[6],)), (slopes, 2)))
    matrix = array_at(pointer((call[5],)), (weights + 1 + slopes, shapes[6]))
    work = array_at(pointer((arrays[7],)), (shapes[10], side, side))
    places = array_at(integers((arrays[8],)), (2, shapes[8]))
    source = (call[0], call[1], call[2], call[3], call[4], call[5], places)
    lm.minimise_each(source, layout, starts, shapes[9], tolerance, matrix, work)
    return 0


def compile_minimiser() -> Any:
    signature = INT(INTEGERS, INTEGERS, INTEGERS, types.float64)
    return Lowered(_minimise, signature)
