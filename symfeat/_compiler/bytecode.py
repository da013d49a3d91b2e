"""A `Program` as the integers that the kernel walks, with each value given a register of one tile of rows.

An operand is an offset into the registers or, if negative, the complement of an offset into the constants.

    LOAD   register, input
    STORE  operand, output column
    DOT    register, constant, m, n, then m (constant, register) pairs, then n (register, register) pairs
    other  register, second register, three operands
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from symfeat._compiler.program import DERIVED, Instruction, Program
from symfeat._compiler.signature import Signature
from symfeat._data.table import Floats
from symfeat._language.functions import OPERATIONS

LANES = 16  # doubles that an operation handles at once: several machine vectors, to hide latency
DOT_LANES = 32  # and the rows of a tile are padded to a multiple of this

LOAD, STORE, DOT = -1, -2, -3
# "sincos" alone fills both registers. It serves sin and cos, which share nearly all their work.
OPCODES = {op: i for i, op in enumerate(["sincos", *(op for op in OPERATIONS if op not in ("sin", "cos", *DERIVED))])}

_CACHE_BYTES = 32 * 1024


@dataclass(frozen=True)
class Bytecode:
    code: NDArray[np.int64]
    constants: Floats
    registers: int
    tile: int


def assemble(program: Program, signature: Signature) -> Bytecode:
    return _Assembler(program, signature).run()


class _Assembler:
    def __init__(self, program: Program, signature: Signature) -> None:
        self.instructions = program.instructions
        self.inputs = {name: i for i, name in enumerate(signature.inputs)}
        self.labels = {label: float(i) for i, label in enumerate(signature.labels)}
        self.last_use = {arg: place for place, step in enumerate(self.instructions) for arg in step.args}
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

    def run(self) -> Bytecode:
        for place, step in enumerate(self.instructions):
            if step.op == "input":
                self.code.append(LOAD)
                self._result(place)
                self.code.append(self.inputs[step.value])
            elif step.op == "dot":
                self._dot(place, step.args)
            elif step.args and place not in self.register_of:
                self._elementwise(place, step)
            for column in self.columns.get(place, ()):
                self.code.append(STORE)
                self._operand(place)
                self.code.append(column)
            for used in (*step.args, place):
                if self.last_use.get(used, place) == place and used in self.register_of:
                    self.free.append(self.register_of.pop(used))
        fitting = _CACHE_BYTES // (8 * max(self.registers, 1)) // DOT_LANES * DOT_LANES
        tile = min(max(fitting, 128), 512)
        code = np.array(self.code, np.int64)
        code[self.register_slots] *= tile
        return Bytecode(code, np.array(self.constants or [0.0]), self.registers, tile)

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

    def _dot(self, place: int, args: Sequence[int]) -> None:
        pairs = [sorted(pair, key=self.register_of.__contains__) for pair in zip(args[1::2], args[2::2], strict=True)]
        weighted = [pair for pair in pairs if pair[0] not in self.register_of]
        products = [pair for pair in pairs if pair[0] in self.register_of]
        self.code.append(DOT)
        self._result(place)
        self.code += [self._constant(args[0], 1), len(weighted), len(products)]
        for weight, value in weighted:
            self.code.append(self._constant(weight, 1))
            self._operand(value)
        for left, right in products:
            self._operand(left)
            self._operand(right)

    def _result(self, place: int) -> None:
        if not self.free:
            self.free.append(self.registers)
            self.registers += 1
        self.register_of[place] = self.free.pop()
        self._operand(place)

    def _operand(self, place: int) -> None:
        if place in self.register_of:
            self.register_slots.append(len(self.code))
            self.code.append(self.register_of[place])
        else:
            if place not in self.broadcast:
                self.broadcast[place] = self._constant(place, LANES)
            self.code.append(~self.broadcast[place])

    def _constant(self, place: int, copies: int) -> int:
        step = self.instructions[place]
        self.constants += [self.labels[step.value] if step.op == "label" else step.value] * copies
        return len(self.constants) - copies
