"""The kernel: one numba function that walks any bytecode over one tile of rows at a time.

It is compiled once for a machine, so a new map never waits for a compiler. It takes bare pointers, allocates nothing
and cannot raise, so its machine code runs without numba's runtime and without the GIL.
"""

from typing import Any

from symfeat._engine.cpu import steps
from symfeat._engine.cpu.bytecode import (
    BLOCK,
    DOT,
    DOT_LANES,
    DOUBLED_LANES,
    LINE,
    LOAD,
    RANGE,
    STORE,
    SUM_LANES,
    SUMS,
)
from symfeat._engine.cpu.lowering import Lowered
from symfeat._engine.cpu.steps import DOUBLES, INT, INTEGERS
from symfeat._engine.evaluator import ODD_RESULT, OUTSIDE, STREAM, WATCH

_BLOCK_WORDS, _BLOCK_BYTES = sum(BLOCK), 8 * BLOCK[0] * BLOCK[1] * SUM_LANES
_DOUBLED_BYTES = 8 * 2 * DOUBLED_LANES


def _walk(
    header: Any,
    registers: Any,
    mode: int,
    base: int,
    constants: Any,
    sources: Any,
    start: int,
    stop: int,
    out: int,
    out_stride: int,
    limits: Any,
) -> int:
    """Run the code on these rows, and return what WATCH has found.

    `sources` has each input's distance from `base` and its stride.
    """
    code, length, tile, pace, inputs = steps.integers((header[0],)), header[1], header[2], header[3], header[4]
    low_parts = header[5]  # where the second bank of registers starts, if the code is doubled
    found = 0
    for place in range(low_parts):
        registers[low_parts + place] = 0.0
    while start < stop:
        count = tile if start + tile < stop else stop - start
        padded = (count + DOT_LANES - 1) & -DOT_LANES
        at, ahead = 0, 0
        while at < length:
            # Ask for the next tile's inputs a little at a time, so that memory works while the arithmetic does.
            if ahead < tile and start + tile < stop:
                for source in range(inputs):
                    address, step = sources[2 * source], 8 * sources[2 * source + 1]
                    if source == 0 or address - sources[2 * source - 2] != 8 or source & 7 == 0:
                        offset, end = (start + tile + ahead) * step, (start + tile + ahead + pace) * step
                        while offset < end:
                            steps.prefetch((base + address + offset,))
                            offset += step if step > 64 else 64
                ahead += pace
            op, first, second = code[at], code[at + 1], code[at + 2]
            if op == LOAD:
                column, stride = steps.pointer((base + sources[2 * second],)), sources[2 * second + 1]
                row = count & -LINE
                if stride == 1:
                    steps.copy_lines((registers, first, column, start, row, 0))
                else:
                    steps.gather((registers, first, column, start, stride, row))
                while row < padded:
                    registers[first + row] = column[(start + (row if row < count else 0)) * stride]
                    row += 1
                if mode & WATCH:
                    low, high, _ = steps.extremes((registers, first, padded))
                    found |= OUTSIDE * (low < limits[2 * second] or high > limits[2 * second + 1])
                at += 3
            elif op == RANGE:
                low, high, probe = steps.extremes((registers, first, padded))
                limits[2 * second] = (low if low < limits[2 * second] else limits[2 * second]) + probe
                limits[2 * second + 1] = (high if high > limits[2 * second + 1] else limits[2 * second + 1]) + probe
                at += 3
            elif op == STORE:
                address = out + 8 * (second * out_stride + start)
                target, row = steps.pointer((address,)), 0
                if mode & STREAM and address & (8 * LINE - 1):
                    # The line that two tiles share cannot be streamed, and later stores would wait until it is read.
                    steps.prefetch((address + 8 * 2 * tile,))
                while row < count and (address + 8 * row) & (8 * LINE - 1):
                    target[row] = registers[first + row]
                    row += 1
                lines = (count - row) & -LINE
                steps.copy_lines((target, row, registers, first + row, lines, mode & STREAM))
                row += lines
                while row < count:
                    target[row] = registers[first + row]
                    row += 1
                if mode & WATCH:
                    low, high, probe = steps.extremes((registers, first, padded))
                    found |= ODD_RESULT * (probe != 0 or low < limits[2 * inputs] or high > limits[2 * inputs + 1])
                at += 3
            elif op == SUMS:
                for register in range(second if count < padded else 0):
                    for row in range(count, padded):
                        registers[register * tile + row] = 0.0
                at += 3
                for block in range(first):
                    if low_parts:
                        sums = steps.pointer((out + block * _DOUBLED_BYTES,))
                        steps.add_doubled((code, at, registers, low_parts, sums, padded))
                    else:
                        steps.add_block((code, at, registers, steps.pointer((out + block * _BLOCK_BYTES,)), padded))
                    at += 2 if low_parts else _BLOCK_WORDS
            elif op == DOT:
                if low_parts:
                    steps.doubled_dot((code, at, registers, low_parts, constants, padded))
                else:
                    steps.dot((code, at, registers, constants, padded))
                at += 5 + 2 * (code[at + 3] + code[at + 4])
            else:
                steps.elementwise((code, at, registers, constants, padded))
                at += 6
        start += count
    if mode & STREAM:
        steps.fence((0,))
    return found


def lowered() -> Lowered:
    signature = INT(INTEGERS, DOUBLES, INT, INT, DOUBLES, INTEGERS, INT, INT, INT, INT, DOUBLES)
    return Lowered(_walk, signature)
