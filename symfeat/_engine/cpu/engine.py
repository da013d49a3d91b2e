"""The compiled engine. It sums products of terms while they are in cache, and never builds their matrix."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symfeat._data.table import Block, Floats
from symfeat._data.threads import for_each
from symfeat._engine.cpu.bytecode import BLOCK, DOUBLED_LANES, IN_SCIPY, SUM_LANES, Summary
from symfeat._engine.cpu.call import KernelCall, address, sources_of
from symfeat._engine.cpu.fusing import MOST_LANES, Fusing
from symfeat._engine.cpu.pairs import MAX_PAIRED_TERMS, packed_pairs
from symfeat._engine.cpu.structures import aligned
from symfeat._engine.evaluator import WATCH, WORK_PER_TASK, Evaluator, Parameters
from symfeat._engine.interface import Engine, FastPath, InnerProducts, Minimiser
from symfeat._engine.program import lower
from symfeat._engine.signature import Signature
from symfeat._language.definitions import written_out
from symfeat._language.nodes import Node, column
from symfeat._solvers.doubled import Doubled
from symfeat._solvers.levenberg_marquardt import Layout, Starts

_FEWEST_RANGED = 12_000  # On fewer values, NumPy has the ranges before the kernel is called.


@dataclass(frozen=True)
class CpuEngine(Engine):
    def compile(self, terms: Sequence[Node], signature: Signature) -> "_Assembled":
        return _Assembled(terms, signature)

    def fast_path(self, terms: tuple[Node, ...], columns: Sequence[str], limits: Floats | None) -> FastPath | None:
        evaluator = self.evaluator(terms)
        signature = evaluator.signature
        return None if signature.as_text or signature.derived else _MatrixCall(evaluator, columns, limits)

    def inner_products(self, wanted: InnerProducts, block: Block, parameters: Parameters) -> tuple[Floats, Floats]:
        if len(wanted.terms) > MAX_PAIRED_TERMS:
            return super().inner_products(wanted, block, parameters)
        call, count, places = _summing(wanted)
        parts, ranges = _summarised(call, block, parameters, (count, SUM_LANES), len(wanted.ranged))
        with np.errstate(all="ignore"):
            return ((parts[:, 0] + parts[:, 1]) + (parts[:, 2] + parts[:, 3]))[places], ranges

    def values_held(self, wanted: InnerProducts) -> int:
        return super().values_held(wanted) if len(wanted.terms) > MAX_PAIRED_TERMS else 1

    def doubled_products(self, terms: tuple[Node, ...], other: Node, block: Block, parameters: Parameters) -> Doubled:
        parts, _ = _summarised(_summing_doubled(terms, other), block, parameters, (len(terms), 2, DOUBLED_LANES), 0)
        return parts[:, 0], parts[:, 1]

    def minimiser(self, columns: tuple[Node, ...], layout: Layout, block: Block) -> Minimiser:
        evaluator = self.evaluator(columns)
        assert isinstance(evaluator.compiled, _Assembled)
        call, inputs = evaluator.compiled.call, evaluator.signature.read(block)
        sources = sources_of(inputs)

        # The default keeps alive what the addresses point into.
        def minimise(starts: Starts, iterations: int, tolerance: float, length: int, _: object = inputs) -> None:
            work = (length + 64) * (len(columns) + 4) ** 2 * min(iterations + 1, 20)  # for one start, roughly
            size = max(WORK_PER_TASK // work + 1, len(starts.spans) // 16)
            parts = [starts.part(slice(i, i + size)) for i in range(0, len(starts.spans), size)]
            for_each(functools.partial(call.minimise, sources, layout, iterations, tolerance, length), parts)

        return minimise

    def ranges(self, block: Block, names: tuple[str, ...]) -> Floats:
        if block.rows * len(names) < _FEWEST_RANGED:
            return super().ranges(block, names)
        ends = _summarised(_ranging(names), block, {}, (0, SUM_LANES), len(names))[1]
        # The kernel gives NaN for an infinite value too.
        return super().ranges(block, names) if np.isnan(ends).any() else ends


def _summary_call(terms: Sequence[Node], summary: Summary) -> KernelCall:
    terms, signature = Signature.for_engine(terms)
    return KernelCall(lower(written_out(terms, IN_SCIPY)), signature, summary)


@functools.lru_cache(maxsize=64)
def _summing(wanted: InnerProducts) -> tuple[KernelCall, int, NDArray[np.intp]]:
    """The call, the number of sums that it makes, and where the wanted ones are among them."""
    blocks, places = packed_pairs(wanted.gram, wanted.pairs)
    call = _summary_call(wanted.terms + wanted.ranged, Summary(blocks, len(wanted.ranged)))
    return call, len(blocks) * BLOCK[0] * BLOCK[1], places


@functools.lru_cache(maxsize=32)
def _summing_doubled(terms: tuple[Node, ...], other: Node) -> KernelCall:
    return _summary_call([*terms, other], Summary(np.array([(i, len(terms)) for i in range(len(terms))]), doubled=True))


@functools.lru_cache(maxsize=64)
def _ranging(names: tuple[str, ...]) -> KernelCall:
    return _summary_call([column(name) for name in names], Summary(np.zeros(0, np.intp), len(names)))


def _summarised(
    call: KernelCall, block: Block, parameters: Parameters, shape: tuple[int, ...], ranged: int
) -> tuple[Floats, Floats]:
    """The sums, each in several parts along the last axis, and the ranges."""
    parts, ranges = aligned(*shape), np.full((ranged, 2), [np.inf, -np.inf])
    call.on_columns(call.signature.read(block), block.rows, parts, parameters, address(ranges) if ranged else 0)
    return parts, ranges


class _Assembled:
    def __init__(self, terms: Sequence[Node], signature: Signature) -> None:
        program = lower(written_out(terms, IN_SCIPY))
        self.call, self._fusing = KernelCall(program, signature), Fusing(program, signature)

    def fill(self, columns: Sequence[Floats], out: Floats, parameters: Parameters) -> None:
        self.call.on_columns(columns, len(out), out, parameters)

    def filler(self, columns: Sequence[Floats], out: Floats, mode: int, limits: Floats) -> Callable[[int, int], int]:
        """A call hardly holds the GIL, so threads seldom wait for it."""
        sources, call = sources_of(columns), self.call
        fused, constants_at = self._fusing.loop_for(columns, len(out)), address(self._fusing.constants)
        sources_at, output = address(sources), (out.ctypes.data, out.strides[-1] // 8, address(limits))

        # The default keeps alive what the addresses point into.
        def fill(start: int, stop: int, _: object = (self, sources, columns, out, limits)) -> int:
            if fused is not None and stop - start >= MOST_LANES:
                return fused(constants_at, sources_at, start, stop, *output)
            return call.run(mode, 0, call.constants_at, sources_at, start, stop, *output)

        return fill


class _MatrixCall:
    """A call of the kernel straight on a small matrix of doubles, for work so short that every microsecond shows."""

    def __init__(self, evaluator: Evaluator, columns: Sequence[str], limits: Floats | None) -> None:
        assert isinstance(evaluator.compiled, _Assembled)
        places = {name: place for place, name in enumerate(columns)}
        self._places = [places[name] for name in evaluator.signature.inputs]
        self._call, self._width, self._most_rows = evaluator.compiled.call, evaluator.width, evaluator.task_rows
        self._limits = limits  # kept alive for its address
        self._mode, self._limits_at = (0, 0) if limits is None else (WATCH, address(limits))
        self._sources: dict[tuple[int, ...], tuple[int, Any]] = {}

    def __call__(self, matrix: Floats) -> Floats | None:
        rows, strides = len(matrix), matrix.strides
        if not 0 < rows <= self._most_rows:
            return None
        sources = self._sources.get(strides)
        if sources is None:
            table = np.array([(place * strides[1], strides[0] // 8) for place in self._places], np.int64)
            sources = address(table), table
            self._sources = {strides: sources}
        out, call = np.empty((self._width, rows)), self._call
        trouble = call.run(
            self._mode, address(matrix), call.constants_at, sources[0], 0, rows, address(out), rows, self._limits_at
        )
        return None if trouble else out.T
