"""Compiled terms, run on a block of rows on all cores."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeAlias

import numpy as np

from symfeat._data.table import Block, Floats
from symfeat._data.threads import for_each
from symfeat._engine.signature import Signature
from symfeat._errors import DataError
from symfeat._language.nodes import Node

Parameters: TypeAlias = Mapping[str, Floats]  # the numbers of the "parameter" nodes, by name

STREAM, WATCH = 1, 2  # modes: write past the cache; compare inputs and outputs with their limits
OUTSIDE, ODD_RESULT = 1, 2  # what WATCH can find: an input outside its limits; an output that is not within its own

_STREAMED_BYTES = 16 << 20  # An output this large will not stay in cache, so it is written straight to memory.
WORK_PER_TASK = 1 << 21  # rows times operations: enough to repay handing it to a thread


class Compiled(Protocol):
    """What an engine makes of some terms. `columns` are the signature's inputs, and `out` has contiguous columns."""

    def fill(self, columns: Sequence[Floats], out: Floats, parameters: Parameters) -> None:
        """Write each term into its column of `out`."""

    def filler(self, columns: Sequence[Floats], out: Floats, mode: int, limits: Floats) -> Callable[[int, int], int]:
        """A function that fills the rows from a start to a stop, and returns what WATCH found there."""


class Evaluator:
    def __init__(self, terms: tuple[Node, ...], compile: Callable[[Sequence[Node], Signature], Compiled]) -> None:
        plain, self.signature = Signature.for_engine(terms)
        self.compiled, self.width = compile(plain, self.signature), len(terms)
        self.task_rows = max(1024, WORK_PER_TASK // sum(term.size for term in terms) // 1024 * 1024)
        self._no_limits = np.tile([-np.inf, np.inf], (len(self.signature.inputs) + 1, 1))

    def __call__(self, block: Block) -> Floats:
        """A column for each term, computed on all cores."""
        return self.watched(block, None)[0]

    def on_this_thread(self, block: Block, parameters: Parameters) -> Floats:
        out = np.empty((block.rows, self.width), order="F")
        self.compiled.fill(self.signature.read(block), out, parameters)
        return out

    def watched(self, block: Block, limits: Floats | None) -> tuple[Floats, int]:
        """The columns, and what WATCH finds. `limits` has a row for each input, and a last for the outputs."""
        try:
            out = np.empty((block.rows, self.width), order="F")
        except MemoryError:
            raise DataError(
                f"{block.rows:,} rows of {self.width:,} terms do not fit in memory. Transform fewer rows at a time; "
                "fit and predict never need the whole matrix."
            ) from None
        mode = STREAM * (out.nbytes >= _STREAMED_BYTES) | WATCH * (limits is not None)
        limits = self._no_limits if limits is None else limits
        # A few tasks for each core even out the load; many more would only add overhead.
        size = max(self.task_rows, min(block.rows // 16384 * 1024 + 1024, 1 << 18))
        if self.signature.is_ready(block):
            fill = self.compiled.filler(self.signature.read(block), out, mode, limits)
        else:

            def fill(start: int, stop: int) -> int:
                columns = self.signature.read(block.slice(start, stop))
                return self.compiled.filler(columns, out[start:stop], mode, limits)(0, stop - start)

        found = {0}
        for_each(lambda start: found.add(fill(start, min(start + size, block.rows))), range(0, block.rows, size))
        return out, functools.reduce(operator.or_, found)
