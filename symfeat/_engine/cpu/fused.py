"""A whole program as one loop of machine code, which keeps its values in the processor's own registers.

It does the same operations in the same order as the kernel, so every number is the same to the bit. It reads constants
at run time, so models with the same terms share the code.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from symfeat._engine.cpu.bytecode import LINE
from symfeat._engine.cpu.cache import compile_function
from symfeat._engine.cpu.lanes import DOUBLE, INTEGER, Lanes, fetch
from symfeat._engine.cpu.vectormath import computed
from symfeat._engine.evaluator import ODD_RESULT, OUTSIDE
from symfeat._engine.program import Program

_POINTER = DOUBLE.as_pointer()
_MARKS = 4  # lanes that remember what has been seen
_AHEAD = 512  # doubles by which fetching runs before reading


@functools.lru_cache(maxsize=64)
def fuse(shape: Program, strides: tuple[int, ...], lanes: int) -> Callable[..., int]:
    """A function of the constants, the kernel's sources, start, stop, out, out_stride and limits.

    It needs at least `lanes` rows. In `shape` the value of an input is its place, and other leaves have none.
    """
    parameters = [_POINTER, INTEGER.as_pointer(), INTEGER, INTEGER, _POINTER, INTEGER, _POINTER]
    function = ir.Function(ir.Module(), ir.FunctionType(INTEGER, parameters), "fused")
    # Values that spill to a stack that is off a cache line cost a third more time.
    function.attributes.add("nounwind")  # llvmlite prints no alignment without another attribute
    function.attributes.alignstack = 64
    _Loop(function, shape, strides, lanes).write()
    return compile_function(str(function.module), "fused", "i" * len(parameters))


class _Loop:
    def __init__(self, function: Any, shape: Program, strides: tuple[int, ...], lanes: int) -> None:
        self.function, self.shape, self.strides, self.lanes = function, shape, strides, lanes
        self.constants, table, self.start, self.stop, self.out, self.out_stride, self.limits = function.args
        self.builder = builder = ir.IRBuilder(function.append_basic_block())
        addresses = (builder.load(builder.gep(table, [INTEGER(2 * i)])) for i in range(len(strides)))
        self.columns = [builder.inttoptr(address, _POINTER) for address in addresses]
        self.values: dict[int, Lanes] = {}
        self.inputs: list[Lanes] = []

    def write(self) -> None:
        builder, entry, body = self.builder, self.builder.block, self.function.append_basic_block()
        last = builder.sub(self.stop, INTEGER(self.lanes))
        builder.branch(body)
        builder.position_at_end(body)
        marks = ir.VectorType(INTEGER, _MARKS)
        row, *seen = (builder.phi(kind) for kind in (INTEGER, marks, marks))
        outside, odd = (Lanes(builder, phi) for phi in seen)

        self.inputs = [self._read(place, row) for place in range(len(self.strides))]
        for place, values in enumerate(self.inputs):
            # A difference is negative just where its sign bit is set, and these steps leave the multipliers free.
            low, high = (self._spread(self.limits, 2 * place + end) for end in (0, 1))
            outside |= ((values - low).bits() | (high - values).bits()).narrowed(operator.or_, _MARKS)
        for column, place in enumerate(self.shape.outputs):
            values = self._value(place)
            values.store(self.out, builder.add(row, builder.mul(self.out_stride, INTEGER(column))))
            least, most = (self._spread(self.limits, 2 * len(self.strides) + end) for end in (0, 1))
            # These differ in sign only within the limits. NaN has one sign in both.
            odd |= (~((values - least).bits() ^ (values - most).bits())).narrowed(operator.or_, _MARKS)

        # The last turn goes back over a few rows, rather than past the end.
        ahead = builder.add(row, INTEGER(self.lanes))
        following = builder.select(builder.icmp_signed("<", ahead, last), ahead, last)
        firsts, laters = (self.start, marks(None), marks(None)), (following, outside.value, odd.value)
        for phi, first, later in zip((row, *seen), firsts, laters, strict=True):
            phi.add_incoming(first, entry)
            phi.add_incoming(later, builder.block)
        end = self.function.append_basic_block()
        builder.cbranch(builder.icmp_signed("<", row, last), body, end)
        builder.position_at_end(end)
        found = [(OUTSIDE, outside < 0), (ODD_RESULT, odd < 0)]
        builder.ret(builder.or_(*(builder.select(mask.any(), INTEGER(flag), INTEGER(0)) for flag, mask in found)))

    def _spread(self, numbers: Any, place: int) -> Lanes:
        return Lanes.spread(self.builder, numbers, INTEGER(place), self.lanes)

    def _read(self, place: int, row: Any) -> Lanes:
        builder, stride = self.builder, self.strides[place]
        first = builder.gep(self.columns[place], [builder.mul(row, INTEGER(stride))])
        if stride == 1:
            return Lanes.load(builder, first, INTEGER(0), self.lanes)
        if stride > 1 and place % LINE == 0:  # The inputs of a row-major matrix share their cache lines.
            for offset in range(0, self.lanes * stride, max(stride, LINE)):
                fetch(builder, builder.gep(first, [INTEGER(offset + (_AHEAD // stride + LINE) * stride)]), cache=1)
        return Lanes.gather(builder, first, INTEGER(stride), self.lanes)

    def _value(self, place: int) -> Lanes:
        """Each value is worked out just where it is first used, so that few are alive at once."""
        step = self.shape.instructions[place]
        if step.op == "input":
            return self.inputs[int(step.value)]
        if not step.args:
            return self._spread(self.constants, place)
        if place not in self.values:
            if step.op == "dot":
                self.values[place] = self._dot(place)
            else:
                results = computed(step.op, *map(self._value, step.args))
                self.values.update(zip(self.shape.results_of(place), results, strict=True))
        return self.values[place]

    def _dot(self, place: int) -> Lanes:
        weighted, products = self.shape.pairs_of(place)
        total = self._value(self.shape.instructions[place].args[0])
        for left, right in (*weighted, *products):
            factor = self._value(right)
            total = self._value(left).fma(factor, total)
        return total
