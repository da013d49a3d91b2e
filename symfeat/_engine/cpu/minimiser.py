"""Levenberg-Marquardt as machine code, which calls the kernel for its columns. Like it, it is compiled once."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import np_cfarray

from symfeat._engine.cpu.lanes import INTEGER
from symfeat._engine.cpu.lowering import Lowered, stands_for
from symfeat._engine.cpu.steps import INT, INTEGERS, emitted, integer_at, pointer
from symfeat._solvers import levenberg_marquardt as lm

_FLOAT = types.float64
_STARTS = INT[:, ::1], _FLOAT[:, :, ::1], _FLOAT[:, ::1], _FLOAT[::1], INT[::1], _FLOAT[:, :, ::1]
_ARRAYS = *_STARTS, INT[:, ::1], INT[:, ::1], _FLOAT[:, ::1], _FLOAT[:, :, ::1]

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


@stands_for(lm.multiply)
def _multiply(target: Any, factor: float, length: int) -> None:
    for i in range(length):
        target[i] *= factor


@stands_for(lm.copy)
def _copy(target: Any, source: Any, length: int, as_zeros: bool) -> None:
    for i in range(length):
        target[i] = 0.0 if as_zeros else source[i]


@emitted(*[INT] * 12, returns=INT)
def _call_at(builder: Any, address: Any, *values: Any) -> Any:
    kind = ir.FunctionType(INTEGER, [INTEGER] * len(values))
    return builder.call(builder.inttoptr(address, kind.as_pointer()), values)


@intrinsic  # type: ignore[untyped-decorator]
def _arrays(_: Any, table: Any) -> Any:
    """The arrays of a table, in which each has an address and three places for its shape."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        arrays = []
        for i, kind in enumerate(_ARRAYS):
            address, *shape = (integer_at(builder, args[0], 4 * i + j) for j in range(1 + kind.ndim))
            first = builder.inttoptr(address, context.get_value_type(kind.dtype).as_pointer())
            carray = kind(types.CPointer(kind.dtype), types.UniTuple(INT, kind.ndim))
            arrays.append(np_cfarray(context, builder, carray, [first, cgutils.pack_array(builder, shape)]))
        return context.make_tuple(builder, signature.return_type, arrays)

    return types.Tuple(_ARRAYS)(table), generate


@stands_for(lm.fill)
def _fill(source: Any, span: Any, constants: Any, matrix: Any) -> Any:
    kernel, header, registers, numbers, sources, out, places = source
    values, start, stop = pointer((numbers,)), span[0], span[1]
    for i in range(places.shape[1]):
        values[places[0, i]] = constants[places[1, i]]
    _call_at((kernel, header, registers, 0, 0, numbers, sources, start, stop, out - 8 * start, matrix.shape[1], 0))
    return stop - start


def _minimise(integers: Any, table: Any, iterations: int, tolerance: float) -> int:
    """The arguments are those that `KernelCall.minimise` gives."""
    spans, bounds, constants, rss, used, factors, slopes, places, matrix, work = _arrays(table)
    source = (integers[0], integers[1], integers[2], integers[3], integers[4], integers[5], places)
    layout = lm.Layout(integers[6], integers[7], slopes)
    starts = lm.Starts(spans, bounds, constants, rss, used, factors)
    lm.minimise_each(source, layout, starts, iterations, tolerance, matrix, work)
    return 0


def lowered() -> Lowered:
    return Lowered(_minimise, INT(INTEGERS, INTEGERS, INT, _FLOAT))
