"""A few doubles at once, with Python's operators writing LLVM vector instructions.

Code written on `Lanes` is vector code by construction: it does not depend on the optimiser choosing to vectorise a
loop, and LLVM maps it to whatever vector width the machine has. No fast-math flag is set.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir

DOUBLE, INTEGER = ir.DoubleType(), ir.IntType(64)

# Adding this rounds a double to a whole number, and leaves that number in the low bits.
ROUNDER = 1.5 * 2.0**52

Operand: TypeAlias = "Lanes | float"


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
    def spread(cls, builder: Any, scalar: Any, count: int) -> "Lanes":
        blank = ir.Constant(ir.VectorType(DOUBLE, count), ir.Undefined)
        first = builder.insert_element(blank, scalar, INTEGER(0))
        return cls(builder, builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), count)(None)))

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

    def __abs__(self) -> "Lanes":
        return self.intrinsic("fabs")

    def __lt__(self, other: Operand) -> "Lanes":
        return self.compare("<", other)

    def __gt__(self, other: Operand) -> "Lanes":
        return self.compare(">", other)

    def compare(self, op: str, other: Operand) -> "Lanes":
        """A mask. It is false wherever a double is NaN, even for !=."""
        emit = self.builder.fcmp_ordered if self.value.type.element == DOUBLE else self.builder.icmp_signed
        return Lanes(self.builder, emit(op, self.value, self.like(other).value))

    def is_nan(self) -> "Lanes":
        return Lanes(self.builder, self.builder.fcmp_unordered("uno", self.value, self.value))

    def choose(self, yes: Operand, no: Operand) -> "Lanes":
        """Of a mask: doubles from `yes` where it is true, and from `no` elsewhere."""
        doubles = Lanes(self.builder, ir.VectorType(DOUBLE, self.value.type.count)(None))
        return Lanes(self.builder, self.builder.select(self.value, doubles.like(yes).value, doubles.like(no).value))

    def bits(self) -> "Lanes":
        return Lanes(self.builder, self.builder.bitcast(self.value, ir.VectorType(INTEGER, self.value.type.count)))

    def doubles(self) -> "Lanes":
        return Lanes(self.builder, self.builder.bitcast(self.value, ir.VectorType(DOUBLE, self.value.type.count)))

    def folded(self, combine: Callable[["Lanes", "Lanes"], "Lanes"]) -> Any:
        """One scalar from all the lanes, by combining halves."""
        lanes, builder = self, self.builder
        while (half := lanes.value.type.count // 2) > 0:
            masks = (ir.VectorType(ir.IntType(32), half)(list(range(at, at + half))) for at in (0, half))
            lanes = combine(*(Lanes(builder, builder.shuffle_vector(lanes.value, lanes.value, mask)) for mask in masks))
        return builder.extract_element(lanes.value, INTEGER(0))

    def fma(self, factor: Operand, addend: Operand) -> "Lanes":
        """self*factor + addend, rounded once."""
        return self.intrinsic("fma", factor, addend)

    def intrinsic(self, name: str, *others: Operand) -> "Lanes":
        kind = self.value.type
        signature = ir.FunctionType(kind, [kind] * (1 + len(others)))
        function = self.builder.module.declare_intrinsic(f"llvm.{name}.v{kind.count}f64", fnty=signature)
        return Lanes(self.builder, self.builder.call(function, [self.value, *(self.like(x).value for x in others)]))

    def libm(self, name: str, *others: "Lanes") -> "Lanes":
        """The C library's function."""
        module = self.builder.module
        function = module.globals.get(name) or ir.Function(
            module, ir.FunctionType(DOUBLE, [DOUBLE] * (1 + len(others))), name
        )
        return self.each(lambda builder, *scalars: [builder.call(function, scalars)], *others)[0]

    def each(self, emit: Callable[..., list[Any]], *others: "Lanes") -> list["Lanes"]:
        """Scalar code, one lane at a time."""
        from numba.core import cgutils  # fused sums use this class too, and have no other need of numba

        builder, kind = self.builder, self.value.type

        def slot() -> Any:
            return builder.bitcast(cgutils.alloca_once(builder, kind), DOUBLE.as_pointer())

        operands = [slot() for _ in range(1 + len(others))]
        for operand, place in zip((self, *others), operands, strict=True):
            operand.store(place, INTEGER(0))
        with cgutils.for_range(builder, INTEGER(kind.count)) as loop:
            scalars = emit(builder, *(builder.load(builder.gep(place, [loop.index])) for place in operands))
            results = [cgutils.alloca_once(builder, ir.ArrayType(DOUBLE, kind.count)) for _ in scalars]
            for scalar, result in zip(scalars, results, strict=True):
                builder.store(scalar, builder.gep(result, [INTEGER(0), loop.index]))
        return [Lanes.load(builder, builder.bitcast(r, DOUBLE.as_pointer()), INTEGER(0), kind.count) for r in results]

    def rarely(self, usual: Sequence["Lanes"], rare: Callable[[], Sequence["Lanes"]]) -> list["Lanes"]:
        """Of a mask that is seldom true: `rare()` where it is, at no cost where no lane needs it."""
        builder, before = self.builder, self.builder.block
        packed = builder.bitcast(self.value, ir.IntType(self.value.type.count))
        with builder.if_then(builder.icmp_unsigned("!=", packed, packed.type(0)), likely=False):
            mended = [self.choose(new, old) for new, old in zip(rare(), usual, strict=True)]
            after = builder.block
        results = [builder.phi(old.value.type) for old in usual]
        for result, old, new in zip(results, usual, mended, strict=True):
            result.add_incoming(old.value, before)
            result.add_incoming(new.value, after)
        return [Lanes(builder, result) for result in results]
