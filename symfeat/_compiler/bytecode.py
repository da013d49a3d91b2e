"""A `Program` as the integers that the kernel walks, with each value given a register of one tile of rows.

An operand is an offset into the registers or, if negative, the complement of an offset into the constants.

    LOAD   register, input
    STORE  register, output column
    SUMS   n, the number of registers, then n blocks of registers whose products are summed into the output
    DOT    register, constant, m, n, then m (constant, register) pairs, then n (register, register) pairs
    CALL   the address of a fused nest of DOTs, 0
    other  register, second register, three operands
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from symfeat._compiler.program import DERIVED, Instruction, Program
from symfeat._compiler.signature import Signature
from symfeat._data.table import Floats
from symfeat._language.functions import OPERATIONS

LANES = 16  # doubles that an operation handles at once: several machine vectors, to hide latency
DOT_LANES = 32  # and the rows of a tile are padded to a multiple of this

BLOCK, SUM_LANES = (4, 3), 4  # 12 running sums, 3 values and 1 more fill the 16 vector registers of AVX2

LOAD, STORE, DOT, CALL, SUMS = -1, -2, -3, -4, -5
# Modes: write past the cache; compare inputs with their limits and check the outputs; widen the limits to fit.
STREAM, WATCH, WIDEN = 1, 2, 4
OUTSIDE, NOT_FINITE = 1, 2  # what WATCH can find
# "sincos" alone fills both registers. It serves sin and cos, which share nearly all their work.
OPCODES = {op: i for i, op in enumerate(["sincos", *(op for op in OPERATIONS if op not in ("sin", "cos", *DERIVED))])}

_FIRST_CACHE, _SECOND_CACHE = 24 << 10, 384 << 10  # bytes that registers may fill
_FUSED_TILE = 96  # with few instructions to dispatch, short tiles let reading and arithmetic overlap
_SUMMED_CACHE = 200 << 10  # the running sums need room too


_Pairs = tuple[tuple[int, int], ...]


class Nest(NamedTuple):
    """DOTs that feed one another. An operand is a register's number, or the complement of an earlier sum's place."""

    sums: tuple[tuple[int, _Pairs, _Pairs], ...]  # a constant, (constant, operand) pairs and (operand, operand) pairs
    register: int  # for the last sum


@dataclass(frozen=True)
class Bytecode:
    code: NDArray[np.int64]
    constants: Floats
    registers: int
    tile: int
    pace: int  # rows of the next tile to prefetch at each instruction
    nests: Mapping[int, Nest]  # by the place in `code` that is to hold the address


def assemble(
    program: Program, signature: Signature, *, fused: bool = False, blocks: NDArray[np.intp] | None = None
) -> Bytecode:
    """With `blocks` of outputs, the code sums their products instead of storing them."""
    return _Assembler(program, signature, fused).run(program.outputs, blocks)


class _Assembler:
    def __init__(self, program: Program, signature: Signature, fused: bool) -> None:
        self.instructions = program.instructions
        self.members = _nest_members(program) if fused else {}
        self.nests: dict[int, Nest] = {}
        # A DOT inside a nest has no instruction of its own: its arguments are used where the nest is.
        self.uses = [() if fused and step.op == "dot" else step.args for step in self.instructions]
        for root, members in self.members.items():
            self.uses[root] = tuple(arg for member in members for arg in self.instructions[member].args)
        self.fused = fused
        self.inputs = {name: i for i, name in enumerate(signature.inputs)}
        self.labels = {label: float(i) for i, label in enumerate(signature.labels)}
        self.last_use = {arg: place for place, args in enumerate(self.uses) for arg in args}
        self.columns: dict[int, list[int]] = {}
        for column, place in enumerate(program.outputs):
            self.columns.setdefault(place, []).append(column)
        self.waves = {(step.op, step.args): i for i, step in enumerate(self.instructions) if step.op in ("sin", "cos")}
        self.code: list[int] = []
        self.register_slots: list[int] = []  # where `code` names a register, to be scaled once the tile is chosen
        self.constants: list[float] = []
        self.broadcast: dict[int, int] = {}
        self.register_of: dict[int, int] = {}
        self.free: list[int] = []
        self.registers = 0

    def run(self, outputs: Sequence[int], blocks: NDArray[np.intp] | None) -> Bytecode:
        if blocks is not None:
            self.last_use |= dict.fromkeys(outputs, len(self.instructions))
        spread = {}  # constants that are outputs, each in a register
        for place, step in enumerate(self.instructions):
            if step.op == "input":
                self.code.append(LOAD)
                self._result(place)
                self.code.append(self.inputs[step.value])
            elif place in self.members:
                self._nest(place)
            elif step.op == "dot":
                self._dot(place)
            elif step.args and place not in self.register_of:
                self._elementwise(place, step)
            elif not step.args and place in self.columns:
                spread[place] = self._spread(place)
            for column in self.columns.get(place, ()) if blocks is None else ():
                self.code.append(STORE)
                self._register(spread[place] if place in spread else self.register_of[place])
                self.code.append(column)
            for used in (*self.uses[place], place):
                if self.last_use.get(used, place) == place and used in self.register_of:
                    self.free.append(self.register_of.pop(used))
        if blocks is not None:
            self.code += [SUMS, len(blocks), self.registers]
            self.register_slots += range(len(self.code), len(self.code) + blocks.size)
            self.code += (
                np.array([spread.get(place, self.register_of.get(place)) for place in outputs])[blocks].ravel().tolist()
            )
        # Arithmetic is quickest with the registers in the first cache. Many outputs are quickest in long runs.
        room = _SECOND_CACHE if len(self.columns) > 4 else _FIRST_CACHE
        tile = min(max(room // (8 * max(self.registers, 1)) // DOT_LANES * DOT_LANES, 128), 1024)
        if self.nests:
            tile = _FUSED_TILE
        if blocks is not None:
            tile = min(max(_SUMMED_CACHE // (8 * self.registers) // DOT_LANES * DOT_LANES, 64), 256)
        code = np.array(self.code, np.int64)
        code[self.register_slots] *= tile
        working = sum(map(bool, self.uses)) + len(self.inputs) + len(self.columns)
        pace = (tile // (8 * working) + 1) * 8
        return Bytecode(code, np.array(self.constants or [0.0]), self.registers, tile, pace, self.nests)

    def _elementwise(self, place: int, step: Instruction) -> None:
        if step.op in ("sin", "cos"):
            self.code.append(OPCODES["sincos"])
            spares = []
            for op in ("sin", "cos"):
                partner = self.waves.get((op, step.args), -1)
                self._result(partner)
                spares += [self.register_of.pop(partner)] if partner < 0 else []
            self.free += spares
        else:
            self.code.append(OPCODES[step.op])
            self._result(place)
            self.code.append(0)
        for arg in step.args:
            self._operand(arg)
        self.code += [0] * (3 - len(step.args))

    def _pairs(self, place: int) -> tuple[list[Sequence[int]], list[Sequence[int]]]:
        """A DOT's (weight, value) pairs, and its pairs of values."""
        args = self.instructions[place].args
        is_value = {arg: self.instructions[arg].op != "number" for arg in args}
        pairs: list[Sequence[int]] = [
            sorted(p, key=is_value.__getitem__) for p in zip(args[1::2], args[2::2], strict=True)
        ]
        return [pair for pair in pairs if not is_value[pair[0]]], [pair for pair in pairs if is_value[pair[0]]]

    def _dot(self, place: int) -> None:
        if self.fused:
            return
        weighted, products = self._pairs(place)
        self.code.append(DOT)
        self._result(place)
        self.code += [self._constant(self.instructions[place].args[0], 1), len(weighted), len(products)]
        for weight, value in weighted:
            self.code.append(self._constant(weight, 1))
            self._operand(value)
        for left, right in products:
            self._operand(left)
            self._operand(right)

    def _nest(self, root: int) -> None:
        operand = self.register_of | {member: ~i for i, member in enumerate(self.members[root])}
        sums = []
        for member in self.members[root]:
            weighted, products = self._pairs(member)
            start = self._constant(self.instructions[member].args[0], 1)
            scaled = tuple((self._constant(weight, 1), operand[value]) for weight, value in weighted)
            sums.append((start, scaled, tuple((operand[left], operand[right]) for left, right in products)))
        self.code.append(CALL)
        self.nests[len(self.code)] = Nest(tuple(sums), self._allocate(root))
        self.code += [0, 0]

    def _allocate(self, place: int) -> int:
        if not self.free:
            self.free.append(self.registers)
            self.registers += 1
        self.register_of[place] = self.free.pop()
        return self.register_of[place]

    def _result(self, place: int) -> None:
        self._allocate(place)
        self._operand(place)

    def _register(self, register: int) -> None:
        self.register_slots.append(len(self.code))
        self.code.append(register)

    def _spread(self, place: int) -> int:
        """Copy a constant to a register that nothing else will use."""
        self.registers += 1
        self.code.append(OPCODES["min"])
        self._register(self.registers - 1)
        self.code.append(0)
        self._operand(place)
        self._operand(place)
        self.code.append(0)
        return self.registers - 1

    def _operand(self, place: int) -> None:
        if place in self.register_of:
            self._register(self.register_of[place])
        else:
            if place not in self.broadcast:
                self.broadcast[place] = self._constant(place, LANES)
            self.code.append(~self.broadcast[place])

    def _constant(self, place: int, copies: int) -> int:
        step = self.instructions[place]
        self.constants += [self.labels[step.value] if step.op == "label" else step.value] * copies
        return len(self.constants) - copies


def _nest_members(program: Program) -> dict[int, list[int]]:
    """For each DOT that something other than a DOT needs, the DOTs that it is made of, in order, itself last."""
    steps = program.instructions
    needed = {*program.outputs, *(arg for step in steps if step.op != "dot" for arg in step.args)}
    nests = {}
    for root in (place for place in needed if steps[place].op == "dot"):
        members, waiting = {root}, [root]
        while waiting:
            inner = {arg for arg in steps[waiting.pop()].args if steps[arg].op == "dot"} - members
            members |= inner
            waiting += inner
        nests[root] = sorted(members)
    return nests
