"""A few doubles at once, with Python's operators writing LLVM vector instructions.

Code written on `Lanes` is vector code by construction: it does not depend on the optimiser choosing to vectorise a
loop, and LLVM maps it to whatever vector width the machine has. No fast-math flag is set.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir

from symfeat._engine.cpu.cache import has_fma
from symfeat._solvers.doubled import two_product, two_sum

DOUBLE, INTEGER = ir.DoubleType(), ir.IntType(64)

# Adding this rounds a double to a whole number, and leaves that number in the low bits.
ROUNDER = 1.5 * 2.0**52

Operand: TypeAlias = "Lanes | float"


def fetch(builder: Any, pointer: Any, cache: int) -> None:
    """Ask for a line of memory to be brought into the first or second cache. Any address is safe."""
    word = ir.IntType(32)
    signature = ir.FunctionType(ir.VoidType(), [pointer.type, word, word, word])
    function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=signature)
    builder.call(function, [pointer, word(0), word(4 - cache), word(1)])


def _binary(on_doubles: str, on_integers: str, reflected: bool = False) -> Callable[["Lanes", Operand], "Lanes"]:
    def operator(self: "Lanes", other: Operand) -> "Lanes":
        emit = getattr(self.builder, on_doubles if self.value.type.element == DOUBLE else on_integers)
        operands = (self.value, self.like(other).value)
        return Lanes(self.builder, emit(*(operands[::-1] if reflected else operands)))

    return operator


class Lanes:
    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    @classmethod
    def load(cls, builder: Any, pointer: Any, offset: Any, count: int) -> "Lanes":
        address = builder.bitcast(builder.gep(pointer, [offset]), ir.VectorType(DOUBLE, count).as_pointer())
        return cls(builder, builder.load(address, align=8))

    @classmethod
    def filled(cls, builder: Any, number: float, count: int) -> "Lanes":
        return cls(builder, ir.VectorType(DOUBLE, count)(None)).like(number)

    @classmethod
    def spread(cls, builder: Any, pointer: Any, offset: Any, count: int) -> "Lanes":
        """One double from memory, in every lane."""
        scalar = builder.load(builder.gep(pointer, [offset]))
        blank = ir.Constant(ir.VectorType(DOUBLE, count), ir.Undefined)
        first = builder.insert_element(blank, scalar, INTEGER(0))
        return cls(builder, builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), count)(None)))

    @classmethod
    def gather(cls, builder: Any, first: Any, stride: Any, count: int) -> "Lanes":
        vector = ir.VectorType(DOUBLE, count)(None)
        for i in range(count):
            scalar = builder.load(builder.gep(first, [builder.mul(stride, INTEGER(i))]))
            vector = builder.insert_element(vector, scalar, INTEGER(i))
        return cls(builder, vector)

    @property
    def count(self) -> int:
        return int(self.value.type.count)

    def picked(self, places: Sequence[int]) -> "Lanes":
        mask = ir.VectorType(ir.IntType(32), len(places))(list(places))
        return Lanes(self.builder, self.builder.shuffle_vector(self.value, self.value, mask))

    def store(self, pointer: Any, offset: Any, align: int = 8) -> Any:
        address = self.builder.bitcast(self.builder.gep(pointer, [offset]), self.value.type.as_pointer())
        return self.builder.store(self.value, address, align=align)

    def like(self, other: Operand) -> "Lanes":
        if isinstance(other, Lanes):
            return other
        kind = self.value.type
        return Lanes(self.builder, kind([kind.element(float(other) if kind.element == DOUBLE else other)] * kind.count))

    __add__, __radd__ = _binary("fadd", "add"), _binary("fadd", "add", True)
    __sub__, __rsub__ = _binary("fsub", "sub"), _binary("fsub", "sub", True)
    __mul__, __rmul__ = _binary("fmul", "mul"), _binary("fmul", "mul", True)
    __truediv__, __rtruediv__ = _binary("fdiv", ""), _binary("fdiv", "", True)
    __and__, __or__, __xor__ = _binary("", "and_"), _binary("", "or_"), _binary("", "xor")
    __lshift__, __rshift__ = _binary("", "shl"), _binary("", "lshr")

    def __neg__(self) -> "Lanes":
        return Lanes(self.builder, self.builder.fneg(self.value))

    def __invert__(self) -> "Lanes":
        return Lanes(self.builder, self.builder.not_(self.value))

    def __abs__(self) -> "Lanes":
        return self.intrinsic("fabs")

    def __lt__(self, other: Operand) -> "Lanes":
        return self.compare("<", other)

    def __gt__(self, other: Operand) -> "Lanes":
        return self.compare(">", other)

    def compare(self, op: str, other: Operand) -> "Lanes":
        """The comparison as a mask. It is false wherever a double is NaN, even for !=."""
        emit = self.builder.fcmp_ordered if self.value.type.element == DOUBLE else self.builder.icmp_signed
        return Lanes(self.builder, emit(op, self.value, self.like(other).value))

    def is_nan(self) -> "Lanes":
        return Lanes(self.builder, self.builder.fcmp_unordered("uno", self.value, self.value))

    def choose(self, yes: Operand, no: Operand) -> "Lanes":
        """Doubles from `yes` where this mask is true, and from `no` elsewhere."""
        doubles = Lanes.filled(self.builder, 0, self.count)
        return Lanes(self.builder, self.builder.select(self.value, doubles.like(yes).value, doubles.like(no).value))

    def bits(self) -> "Lanes":
        return Lanes(self.builder, self.builder.bitcast(self.value, ir.VectorType(INTEGER, self.count)))

    def doubles(self) -> "Lanes":
        return Lanes(self.builder, self.builder.bitcast(self.value, ir.VectorType(DOUBLE, self.count)))

    def narrowed(self, combine: Callable[["Lanes", "Lanes"], "Lanes"], count: int) -> "Lanes":
        """Fewer lanes, by combining halves."""
        lanes = self
        while (half := lanes.count // 2) >= count:
            lanes = combine(lanes.picked(range(half)), lanes.picked(range(half, 2 * half)))
        return lanes

    def folded(self, combine: Callable[["Lanes", "Lanes"], "Lanes"]) -> Any:
        """One scalar from all the lanes."""
        return self.builder.extract_element(self.narrowed(combine, 1).value, INTEGER(0))

    def any(self) -> Any:
        """Whether this mask is true in any lane."""
        packed = self.builder.bitcast(self.value, ir.IntType(self.count))
        return self.builder.icmp_unsigned("!=", packed, packed.type(0))

    def fma(self, factor: Operand, addend: Operand) -> "Lanes":
        """self*factor + addend, fused if the processor can. If not, LLVM's own would call the C library per lane."""
        return self.intrinsic("fma", factor, addend) if has_fma() else self * factor + addend

    def exact_fma(self, factor: Operand, addend: Operand) -> "Lanes":
        """self*factor + addend with no rounding of the product on any processor, for a sum that cancels."""
        if has_fma():
            return self.fma(factor, addend)
        factor, addend = self.like(factor), self.like(addend)
        product, rest = two_product(self, factor)
        total, lost = two_sum(product, addend)
        result: Lanes = total + (lost + rest)
        return result.unless(~(abs(result) < math.inf), "fma", self, factor, addend)  # Dekker's split may overflow

    def polynomial(self, coefficients: Sequence[float]) -> "Lanes":
        """The polynomial with these coefficients, of which the constant comes first."""
        result = self.like(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            result = result.fma(self, coefficient)
        return result

    def unless(self, is_hard: "Lanes", name: str, *arguments: "Lanes") -> "Lanes":
        """These values, but the C library's function of the arguments in the few lanes that are hard."""
        return is_hard.rarely([self], lambda: [arguments[0].libm(name, *arguments[1:])])[0]

    def intrinsic(self, name: str, *others: Operand) -> "Lanes":
        kind = self.value.type
        signature = ir.FunctionType(kind, [kind] * (1 + len(others)))
        function = self.builder.module.declare_intrinsic(f"llvm.{name}.v{kind.count}f64", fnty=signature)
        return Lanes(self.builder, self.builder.call(function, [self.value, *(self.like(x).value for x in others)]))

    def libm(self, name: str, *others: "Lanes") -> "Lanes":
        """The C library's function of this name, on each lane."""
        module = self.builder.module
        function = module.globals.get(name) or ir.Function(
            module, ir.FunctionType(DOUBLE, [DOUBLE] * (1 + len(others))), name
        )
        return self.each(function, *others)[0]

    def each(self, function: Any, *others: "Lanes") -> list["Lanes"]:
        """A scalar function of the module, called on one lane at a time. It returns a double or a structure of them."""
        builder, returned = self.builder, function.function_type.return_type
        vectors = [self.value.type(None)] * (1 if returned == DOUBLE else len(returned))
        for lane in map(INTEGER, range(self.count)):
            result = builder.call(function, [builder.extract_element(x.value, lane) for x in (self, *others)])
            for i, vector in enumerate(vectors):
                scalar = result if returned == DOUBLE else builder.extract_value(result, i)
                vectors[i] = builder.insert_element(vector, scalar, lane)
        return [Lanes(builder, vector) for vector in vectors]

    def rarely(self, usual: Sequence["Lanes"], rare: Callable[[], Sequence["Lanes"]]) -> list["Lanes"]:
        """`rare()` where this mask is true, and `usual` elsewhere. It costs nothing if no lane needs it."""
        builder, before = self.builder, self.builder.block
        with builder.if_then(self.any(), likely=False):
            mended = [self.choose(new, old) for new, old in zip(rare(), usual, strict=True)]
            after = builder.block
        results = [builder.phi(old.value.type) for old in usual]
        for result, old, new in zip(results, usual, mended, strict=True):
            result.add_incoming(old.value, before)
            result.add_incoming(new.value, after)
        return [Lanes(builder, result) for result in results]
