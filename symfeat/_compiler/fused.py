"""A whole nested sum as one piece of machine code, with its partial sums in the processor's own registers.

It does the same operations in the same order as the kernel's DOT instructions, so the results are the same to the bit.
"""

import functools
from typing import Any, NamedTuple

from llvmlite import ir

from symfeat._compiler.bytecode import Nest
from symfeat._compiler.cache import compile_function
from symfeat._compiler.lanes import DOUBLE, INTEGER, Lanes

SIGNATURE = ir.FunctionType(ir.VoidType(), [DOUBLE.as_pointer(), DOUBLE.as_pointer(), INTEGER])

_LANES = 8  # with more, the values in use no longer fit the processor's registers


class Compiled(NamedTuple):
    address: int
    owner: Any  # of the memory at that address


@functools.lru_cache(maxsize=64)
def fuse(nest: Nest, tile: int) -> Compiled:
    """Weights are read at run time, so models with the same terms share the code."""
    function = ir.Function(ir.Module(), SIGNATURE, "nest")
    registers, constants, rows = function.args
    entry, body, end = (function.append_basic_block() for _ in range(3))
    builder = ir.IRBuilder(entry)
    builder.branch(body)
    builder.position_at_end(body)
    row = builder.phi(INTEGER)
    here = builder.gep(registers, [row])

    def constant(offset: int) -> Lanes:
        return Lanes.spread(builder, builder.load(builder.gep(constants, [INTEGER(offset)])), _LANES)

    def value(operand: int) -> Lanes:
        """An inner sum is worked out just where it is used, so that few are alive at once."""
        if operand >= 0:
            return Lanes.load(builder, here, INTEGER(operand * tile), _LANES)
        start, weighted, products = nest.sums[~operand]
        total = constant(start)
        for weight, inner in weighted:
            total = constant(weight).fma(value(inner), total)
        for left, right in products:
            total = value(right).fma(value(left), total)
        return total

    value(-len(nest.sums)).store(here, INTEGER(nest.register * tile))
    following = builder.add(row, INTEGER(_LANES))
    row.add_incoming(INTEGER(0), entry)
    row.add_incoming(following, body)
    builder.cbranch(builder.icmp_signed("<", following, rows), body, end)
    builder.position_at_end(end)
    builder.ret_void()
    return Compiled(*compile_function(str(function.module), "nest"))
