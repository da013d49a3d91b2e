"""What an engine does: it evaluates terms, and it sums their products over a block of rows.

An engine need only compile terms. The sums then come from the matrix of their values, unless it has a better way.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from symfeat._data.table import Block, Floats
from symfeat._engine.evaluator import Compiled, Evaluator, Parameters
from symfeat._engine.signature import Signature
from symfeat._language.nodes import Node
from symfeat._solvers.doubled import Doubled
from symfeat._solvers.levenberg_marquardt import Layout, Starts

# The results on a small matrix of doubles, or None if the general path must run.
FastPath = Callable[[Floats], Floats | None]
# It takes the starts, the most iterations, the tolerance, and the length of the longest span.
Minimiser = Callable[[Starts, int, float, int], None]


class InnerProducts(NamedTuple):
    """Sums over the rows of one term times another: a Gram matrix row after row, and then those of `pairs`."""

    terms: tuple[Node, ...]
    pairs: tuple[tuple[int, int], ...]
    # The Gram matrix is of the first terms, one for each entry here. An entry numbers the factors of its term, which
    # shows the sums that are equal.
    gram: tuple[tuple[int, ...], ...] = ()
    ranged: tuple[Node, ...] = ()  # other terms, whose least and greatest values are found in the same pass


class Engine(ABC):
    @abstractmethod
    def compile(self, terms: Sequence[Node], signature: Signature) -> Compiled: ...

    @abstractmethod
    def doubled_products(self, terms: tuple[Node, ...], other: Node, block: Block, parameters: Parameters) -> Doubled:
        """The inner product of each term with `other`, with every dot and sum in double-double.

        Each comes as a row of parts, which `doubled.rounded` adds up. Every engine gives as many, so they can be mixed.
        """

    def evaluator(self, terms: tuple[Node, ...]) -> Evaluator:
        return cached_evaluator(self, terms)

    def fast_path(self, terms: tuple[Node, ...], columns: Sequence[str], limits: Floats | None) -> FastPath | None:
        """A short way for a matrix with these columns, if there is one. `limits` are as in `Evaluator.watched`."""
        return None

    def inner_products(self, wanted: InnerProducts, block: Block, parameters: Parameters) -> tuple[Floats, Floats]:
        """The sums, and a row with the ends of each ranged term. An end is not finite if any value is not."""
        values = self.evaluator(wanted.terms + wanted.ranged).on_this_thread(block, parameters)
        design, (left, right) = values[:, : len(wanted.gram)], np.array(wanted.pairs).T
        partners, which = np.unique(right, return_inverse=True)
        with np.errstate(all="ignore"):
            sums = np.append(design.T @ design, (values.T @ values[:, partners])[left, which])
        return sums, _ranges(values.T[len(wanted.terms) :])

    def values_held(self, wanted: InnerProducts) -> int:
        """How many values `inner_products` holds in memory for each row."""
        return len(wanted.terms)

    @abstractmethod
    def minimiser(self, columns: tuple[Node, ...], layout: Layout, block: Block) -> Minimiser:
        """Levenberg-Marquardt on spans of this block. The columns take the constants as their parameters."""

    def ranges(self, block: Block, names: tuple[str, ...]) -> Floats:
        """A row with the least and the greatest value of each of these numeric columns: NaN if one is missing."""
        return _ranges([block.columns[name] for name in names])


def _ranges(columns: Iterable[Any]) -> Floats:
    ends = [(np.minimum.reduce(x), np.maximum.reduce(x)) if len(x) else (np.inf, -np.inf) for x in columns]
    return np.array(ends, np.float64).reshape(-1, 2)


@functools.lru_cache(maxsize=64)
def cached_evaluator(engine: Engine, terms: tuple[Node, ...]) -> Evaluator:
    return Evaluator(terms, engine.compile)
