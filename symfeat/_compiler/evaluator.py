"""Terms made ready to run on blocks of rows, on the back end that suits the work."""

import functools
from typing import Any, Literal, TypeAlias

import numpy as np

from symfeat._compiler.reference import Reference
from symfeat._compiler.signature import Signature
from symfeat._compiler.tuned import Tuned
from symfeat._data.table import Block, Floats
from symfeat._data.threads import for_each
from symfeat._errors import DataError, SymfeatError
from symfeat._language.nodes import Node, input_names

Backend: TypeAlias = Literal["numpy", "numba"]

_SMALL_ROWS, _SMALL_TERMS = 1000, 200
_STREAMED_BYTES = 16 << 20  # an output this large will not stay in cache, so it is written straight to memory
_WORK_PER_TASK = 1 << 21  # rows times operations: enough to repay handing it to a thread


def choose_backend(rows: int, terms: int, requested: str | None = None) -> Backend:
    """The choice depends on sizes alone, so that timing and the cache never change a result."""
    if requested is None:
        return "numpy" if rows < _SMALL_ROWS and terms <= _SMALL_TERMS else "numba"
    if requested not in ("numpy", "numba"):
        raise SymfeatError(f'backend must be "numpy", "numba" or None, not {requested!r}.')
    return "numpy" if requested == "numpy" else "numba"


class Evaluator:
    def __init__(self, terms: tuple[Node, ...], backend: Backend) -> None:
        self.signature = Signature.of(terms)
        self._terms, self._backend, self._width = terms, backend, len(terms)
        self._engine = (Reference if backend == "numpy" else Tuned)(terms, self.signature)
        self._task_rows = max(1024, _WORK_PER_TASK // sum(term.size for term in terms) // 1024 * 1024)

    def __reduce__(self) -> tuple[Any, ...]:
        return evaluator, (self._terms, self._backend)

    def __call__(self, block: Block) -> Floats:
        """A column for each term, computed on all cores."""
        return self._run(block, watch=False)[0]

    def with_extremes(self, block: Block) -> tuple[Floats, Floats]:
        """Also the least and greatest value of each input of the signature, found in the same pass."""
        return self._run(block, watch=True)

    def fill(self, block: Block, out: Floats) -> None:
        """Write the terms into the columns of `out`, which must be contiguous, on this thread."""
        self._engine.fill(self.signature.read(block), out, None, False)

    def _run(self, block: Block, watch: bool) -> tuple[Floats, Floats]:
        try:
            out = np.empty((block.rows, self._width), order="F")
        except MemoryError:
            raise DataError(
                f"{block.rows:,} rows of {self._width:,} terms do not fit in memory. Transform fewer rows at a time; "
                "fit and predict never need the whole matrix."
            ) from None
        if isinstance(self._engine, Tuned):
            self._engine.expect(block.rows)
        # A few tasks for each core even out the load; many more would only add overhead.
        size = max(self._task_rows, min(block.rows // 16 // 1024 * 1024, 1 << 18))
        starts = range(0, block.rows, size)
        extremes = np.empty((len(starts), len(self.signature.inputs), 2))
        stream = out.nbytes >= _STREAMED_BYTES

        def work(start: int) -> None:
            columns = self.signature.read(block.slice(start, start + size))
            self._engine.fill(columns, out[start : start + size], extremes[start // size] if watch else None, stream)

        for_each(work, starts)
        if watch:
            extremes = np.stack([extremes[..., 0].min(0, initial=np.inf), extremes[..., 1].max(0, initial=-np.inf)], 1)
        return out, extremes


def computed(terms: tuple[Node, ...], size: int, requested: str | None, block: Block) -> Floats:
    """The terms on a block, by the back end that suits a map of this size."""
    return evaluator(terms, choose_backend(block.rows, size, requested))(block)


@functools.lru_cache(maxsize=256)
def used_by(terms: tuple[Node, ...]) -> tuple[str, ...]:
    return input_names(terms)


@functools.lru_cache(maxsize=64)
def evaluator(terms: tuple[Node, ...], backend: Backend) -> Evaluator:
    return Evaluator(terms, backend)
