"""The kernel: one numba function that walks any bytecode over one tile of rows at a time.

It is compiled once for a machine, so a new map never waits for a compiler. It takes bare pointers, allocates nothing
and cannot raise, so its machine code runs without numba's runtime and without the GIL.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from symfeat._compiler.bytecode import CALL, DOT, DOT_LANES, LANES, LOAD, OPCODES, STORE
from symfeat._compiler.fused import SIGNATURE
from symfeat._compiler.lanes import DOUBLE, INTEGER, Lanes
from symfeat._compiler.vectormath import ROUTINES
from symfeat._language.functions import OPERATIONS

_DOUBLES, _INTEGERS, _INT = types.CPointer(types.float64), types.CPointer(types.int64), types.int64
_LINE = 8  # doubles in a cache line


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


@_emitted(_INT, returns=_DOUBLES)
def _pointer(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, DOUBLE.as_pointer())


@_emitted(_INTEGERS, _INT, _DOUBLES, _DOUBLES, _INT)
def _elementwise(builder: Any, code: Any, at: Any, registers: Any, constants: Any, rows: Any) -> None:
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


@_emitted(_INTEGERS, _INT, _DOUBLES, _DOUBLES, _INT)
def _dot(builder: Any, code: Any, at: Any, registers: Any, constants: Any, rows: Any) -> None:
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


@_emitted(_INT, _DOUBLES, _DOUBLES, _INT)
def _call(builder: Any, address: Any, *args: Any) -> None:
    builder.call(builder.inttoptr(address, SIGNATURE.as_pointer()), args)


@_emitted(_DOUBLES, _INT, _DOUBLES, _INT, _INT)
def _widen(builder: Any, extremes: Any, at: Any, registers: Any, register: Any, rows: Any) -> None:
    """Fold a register into a running minimum and maximum for each lane, passing over NaN."""
    places = [at, builder.add(at, INTEGER(LANES))]
    running = [cgutils.alloca_once_value(builder, Lanes.load(builder, extremes, p, LANES).value) for p in places]
    with _steps(builder, rows, LANES) as (row, _):
        values = Lanes.load(builder, registers, builder.add(register, row), LANES)
        for op, slot in zip("<>", running, strict=True):
            best = Lanes(builder, builder.load(slot))
            builder.store(values.compare(op, best).choose(values, best).value, slot)
    for place, slot in zip(places, running, strict=True):
        Lanes(builder, builder.load(slot)).store(extremes, place)


@_emitted(_DOUBLES, _INT, _DOUBLES, _INT, _INT, _INT)
def _copy_lines(builder: Any, target: Any, to: Any, source: Any, start: Any, count: Any, stream: Any) -> None:
    """Copy whole cache lines. Streaming needs an aligned target, and spares the read that a plain store causes."""
    with builder.if_else(builder.icmp_signed("!=", stream, INTEGER(0))) as branches:
        for streaming, branch in zip((True, False), branches, strict=True):
            with branch, _steps(builder, count, _LINE) as (row, _):
                values = Lanes.load(builder, source, builder.add(start, row), _LINE)
                store = values.store(target, builder.add(to, row), align=8 * _LINE if streaming else 8)
                if streaming:
                    store.set_metadata("nontemporal", builder.module.add_metadata([cgutils.int32_t(1)]))


@_emitted(_INT)
def _prefetch(builder: Any, address: Any) -> None:
    word, pointer = cgutils.int32_t, cgutils.voidptr_t
    signature = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [builder.inttoptr(address, pointer), word(0), word(2), word(1)])  # data, to the second cache


@_emitted(_INT)
def _fence(builder: Any, _: Any) -> None:
    builder.fence("seq_cst")


def _walk(
    code: Any,
    length: int,
    constants: Any,
    registers: Any,
    tile: int,
    sources: Any,
    inputs: int,
    pace: int,
    rows: int,
    out_address: int,
    out_stride: int,
    stream: int,
    extremes: Any,
    watch: int,
) -> None:
    start = 0
    while start < rows:
        count = tile if start + tile < rows else rows - start
        padded = (count + DOT_LANES - 1) & -DOT_LANES
        at, ahead = 0, 0
        while at < length:
            # Ask for the next tile's inputs a little at a time, so that memory works while the arithmetic does.
            if ahead < tile:
                for source in range(inputs):
                    address, step = sources[2 * source], 8 * sources[2 * source + 1]
                    if source == 0 or address - sources[2 * source - 2] != 8 or source & 7 == 0:
                        offset, end = (start + tile + ahead) * step, (start + tile + ahead + pace) * step
                        while offset < end:
                            _prefetch((address + offset,))
                            offset += step if step > 64 else 64
                ahead += pace
            op, first, second = code[at], code[at + 1], code[at + 2]
            if op == LOAD:
                column, stride = _pointer((sources[2 * second],)), sources[2 * second + 1]
                row = count & -_LINE if stride == 1 else 0
                _copy_lines((registers, first, column, start, row, 0))
                while row < count:
                    registers[first + row] = column[(start + row) * stride]
                    row += 1
                while row < padded:
                    registers[first + row] = registers[first]
                    row += 1
                if watch:
                    _widen((extremes, 2 * LANES * second, registers, first, padded))
                at += 3
            elif op == STORE:
                address = out_address + 8 * (second * out_stride + start)
                target, row = _pointer((address,)), 0
                while first < 0 and row < count:
                    target[row] = constants[~first]
                    row += 1
                while row < count and (address + 8 * row) & (8 * _LINE - 1):
                    target[row] = registers[first + row]
                    row += 1
                lines = (count - row) & -_LINE
                _copy_lines((target, row, registers, first + row, lines, stream))
                row += lines
                while row < count:
                    target[row] = registers[first + row]
                    row += 1
                at += 3
            elif op == CALL:
                _call((first, registers, constants, padded))
                at += 3
            elif op == DOT:
                _dot((code, at, registers, constants, padded))
                at += 5 + 2 * (code[at + 3] + code[at + 4])
            else:
                _elementwise((code, at, registers, constants, padded))
                at += 6
        start += count
    _fence((0,))


def compile_kernel() -> Any:
    program, data = (_INTEGERS, _INT, _DOUBLES, _DOUBLES, _INT), (_INTEGERS, _INT, _INT, _INT)
    signature = types.void(*program, *data, _INT, _INT, _INT, _DOUBLES, _INT)
    return numba.cfunc(signature, error_model="numpy", boundscheck=False)(_walk)
