"""The kernel's inner loops, written as vector instructions and callable from numba."""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from symfeat._compiler.bytecode import BLOCK, DOT_LANES, LANES, OPCODES, SUM_LANES
from symfeat._compiler.fused import SIGNATURE
from symfeat._compiler.lanes import DOUBLE, INTEGER, Lanes
from symfeat._compiler.vectormath import ROUTINES
from symfeat._language.functions import OPERATIONS

DOUBLES, INTEGERS, INT = types.CPointer(types.float64), types.CPointer(types.int64), types.int64
LINE = 8  # doubles in a cache line


def _emitted(*parameters: Any, returns: Any = types.void) -> Callable[[Callable[..., Any]], Any]:
    """Make a function that writes LLVM instructions callable from the kernel, with its arguments as one tuple."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return emit(builder, *cgutils.unpack_tuple(builder, args[0])) or context.get_dummy_value()

        return intrinsic(lambda typing_context, arguments: (returns(types.Tuple(parameters)), generate))

    return decorate


def _integer(builder: Any, pointer: Any, *offsets: Any) -> Any:
    for offset in offsets:
        pointer = builder.gep(pointer, [INTEGER(offset) if isinstance(offset, int) else offset])
    return builder.load(pointer)


def _steps(builder: Any, stop: Any, step: int) -> Any:
    return cgutils.for_range_slice(builder, INTEGER(0), stop, INTEGER(step))


@_emitted(INT, returns=DOUBLES)
def pointer(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, DOUBLE.as_pointer())


@_emitted(INT, returns=INTEGERS)
def integers(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, INTEGER.as_pointer())


@_emitted(DOUBLES, INT, DOUBLES, INT, INT, INT)
def gather(builder: Any, target: Any, to: Any, source: Any, start: Any, stride: Any, count: Any) -> None:
    """Copy whole lines from a strided column, with one store for several loads."""
    with _steps(builder, count, LINE) as (row, _):
        first, line = (
            builder.gep(source, [builder.mul(builder.add(start, row), stride)]),
            ir.VectorType(DOUBLE, LINE)(None),
        )
        for i in range(LINE):
            line = builder.insert_element(
                line, builder.load(builder.gep(first, [builder.mul(stride, INTEGER(i))])), INTEGER(i)
            )
        Lanes(builder, line).store(target, builder.add(to, row))


@_emitted(INTEGERS, INT, DOUBLES, DOUBLES, INT)
def elementwise(builder: Any, code: Any, at: Any, registers: Any, constants: Any, rows: Any) -> None:
    targets = [builder.gep(registers, [_integer(builder, code, at, i)]) for i in (1, 2)]
    sources = []
    for i in (3, 4, 5):
        operand = _integer(builder, code, at, i)
        fixed = builder.icmp_signed("<", operand, INTEGER(0))
        start = builder.select(
            fixed, builder.gep(constants, [builder.not_(operand)]), builder.gep(registers, [operand])
        )
        # A constant is one vector that every row reads, so its offset is masked to zero.
        sources.append((start, builder.select(fixed, INTEGER(0), INTEGER(-1))))
    done = builder.append_basic_block("done")
    switch = builder.switch(_integer(builder, code, at), done)
    for op, opcode in OPCODES.items():
        block = builder.append_basic_block()
        switch.add_case(INTEGER(opcode), block)
        builder.position_at_end(block)
        count = OPERATIONS[op].arity if op in OPERATIONS else 1
        with _steps(builder, rows, LANES) as (row, _):
            first, *rest = (
                Lanes.load(builder, start, builder.and_(row, mask), LANES) for start, mask in sources[:count]
            )
            results = ROUTINES[op](first, *rest) if op in ROUTINES else first.libm(op, *rest)
            for result, target in zip(results if isinstance(results, list) else [results], targets, strict=False):
                result.store(target, row)
        builder.branch(done)
    builder.position_at_end(done)


@_emitted(INTEGERS, INT, DOUBLES, DOUBLES, INT)
def dot(builder: Any, code: Any, at: Any, registers: Any, constants: Any, rows: Any) -> None:
    target, start, weighted, products = (_integer(builder, code, at, i) for i in (1, 2, 3, 4))
    with _steps(builder, rows, DOT_LANES) as (row, _):
        here = builder.gep(registers, [row])

        def constant(offset: Any) -> Lanes:
            return Lanes.spread(builder, builder.load(builder.gep(constants, [offset])), DOT_LANES)

        def register(offset: Any) -> Lanes:
            return Lanes.load(builder, here, offset, DOT_LANES)

        total = cgutils.alloca_once_value(builder, constant(start).value)
        for left, first, last in (
            (constant, INTEGER(0), weighted),
            (register, weighted, builder.add(weighted, products)),
        ):
            with cgutils.for_range(builder, last, start=first) as loop:
                a, b = (_integer(builder, code, at, loop.index, loop.index, i) for i in (5, 6))
                builder.store(left(a).fma(register(b), Lanes(builder, builder.load(total))).value, total)
        Lanes(builder, builder.load(total)).store(here, target)


@_emitted(INT, DOUBLES, DOUBLES, INT)
def call(builder: Any, address: Any, *args: Any) -> None:
    builder.call(builder.inttoptr(address, SIGNATURE.as_pointer()), args)


@_emitted(DOUBLES, INT, INT, returns=types.UniTuple(types.float64, 3))
def extremes(builder: Any, registers: Any, register: Any, rows: Any) -> Any:
    """The least and greatest value in a register, passing over NaN, and a number that is NaN unless all are finite."""
    zero = Lanes.spread(builder, DOUBLE(0), LANES)
    slots = [cgutils.alloca_once_value(builder, zero.like(start).value) for start in (math.inf, -math.inf, 0)]
    with _steps(builder, rows, LANES) as (row, _):
        values = Lanes.load(builder, registers, builder.add(register, row), LANES)
        low, high, probe = (Lanes(builder, builder.load(slot)) for slot in slots)
        updated = (values < low).choose(values, low), (values > high).choose(values, high), values.fma(zero, probe)
        for slot, lanes in zip(slots, updated, strict=True):
            builder.store(lanes.value, slot)
    ways = (lambda a, b: (a < b).choose(a, b), lambda a, b: (a > b).choose(a, b), operator.add)
    folded = [Lanes(builder, builder.load(slot)).folded(way) for slot, way in zip(slots, ways, strict=True)]
    return cgutils.pack_array(builder, folded)


@_emitted(INTEGERS, INT, DOUBLES, DOUBLES, INT)
def add_block(builder: Any, code: Any, at: Any, registers: Any, sums: Any, rows: Any) -> None:
    """Add the products of some registers with some others to `sums`. Each value that is loaded serves several."""
    starts = [builder.gep(registers, [_integer(builder, code, at, i)]) for i in range(sum(BLOCK))]
    zero = Lanes.spread(builder, DOUBLE(0), SUM_LANES)
    slots = [cgutils.alloca_once_value(builder, zero.value) for _ in range(BLOCK[0] * BLOCK[1])]
    with _steps(builder, rows, SUM_LANES) as (row, _):
        rights = [Lanes.load(builder, start, row, SUM_LANES) for start in starts[BLOCK[0] :]]
        for i, start in enumerate(starts[: BLOCK[0]]):
            left = Lanes.load(builder, start, row, SUM_LANES)
            for right, slot in zip(rights, slots[i * BLOCK[1] :], strict=False):
                builder.store(left.fma(right, Lanes(builder, builder.load(slot))).value, slot)
    for i, slot in enumerate(slots):
        place = INTEGER(i * SUM_LANES)
        (Lanes.load(builder, sums, place, SUM_LANES) + Lanes(builder, builder.load(slot))).store(sums, place)


@_emitted(DOUBLES, INT, DOUBLES, INT, INT, INT)
def copy_lines(builder: Any, target: Any, to: Any, source: Any, start: Any, count: Any, stream: Any) -> None:
    """Copy whole cache lines. Streaming needs an aligned target, and spares the read that a plain store causes."""
    with builder.if_else(builder.icmp_signed("!=", stream, INTEGER(0))) as branches:
        for streaming, branch in zip((True, False), branches, strict=True):
            with branch, _steps(builder, count, LINE) as (row, _):
                values = Lanes.load(builder, source, builder.add(start, row), LINE)
                store = values.store(target, builder.add(to, row), align=8 * LINE if streaming else 8)
                if streaming:
                    store.set_metadata("nontemporal", builder.module.add_metadata([cgutils.int32_t(1)]))


@_emitted(INT)
def prefetch(builder: Any, address: Any) -> None:
    word, pointer = cgutils.int32_t, cgutils.voidptr_t
    signature = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [builder.inttoptr(address, pointer), word(0), word(2), word(1)])  # data, to the second cache


@_emitted(INT)
def fence(builder: Any, _: Any) -> None:
    builder.fence("seq_cst")
