"""Sums over the rows of products of pairs of terms, as cross-products and gradients need.

Many entries of a polynomial map's cross-products are the same sum, as x·(x*y) is (x*x)·y. Degree 3 in 8 inputs has
3,003 distinct ones among 13,695. One pair of terms is picked for each, and the pairs are packed into small blocks.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symfeat._compiler.machine.bytecode import BLOCK
from symfeat._compiler.machine.tuned import TunedSums
from symfeat._compiler.signature import Signature
from symfeat._data.table import Block, Floats
from symfeat._language.nodes import Node
from symfeat._solvers.doubled import Doubled

MAX_TERMS = 600  # past this the terms of one tile outgrow the cache, and BLAS does better


@dataclass(frozen=True, eq=False)
class Pairs:
    blocks: NDArray[np.intp]  # a row for each block: its left terms, then its right terms
    places: NDArray[np.intp]  # where each wanted sum is among those of the blocks

    @classmethod
    def of(cls, left: NDArray[np.intp], right: NDArray[np.intp]) -> "Pairs":
        partners: dict[int, set[int]] = {}
        for a, b in zip(left.tolist(), right.tolist(), strict=True):
            partners.setdefault(a, set()).add(b)
        # Terms with much the same partners share a block, so that few of its sums are wasted.
        order = sorted(partners, key=lambda a: (max(partners[a]), min(partners[a]), len(partners[a])))
        blocks = [
            (*lefts, *rights)
            for lefts in _filled(order, BLOCK[0])
            for rights in _filled(sorted(set().union(*(partners[a] for a in lefts))), BLOCK[1])
        ]
        pairs = (pair for block in blocks for pair in itertools.product(block[: BLOCK[0]], block[BLOCK[0] :]))
        place = {pair: i for i, pair in enumerate(pairs)}
        wanted = [place[pair] for pair in zip(left.tolist(), right.tolist(), strict=True)]
        return cls(np.array(blocks, np.intp), np.array(wanted, np.intp))


def _filled(items: Sequence[int], size: int) -> list[list[int]]:
    return [[*items[i : i + size], *[items[-1]] * (i + size - len(items))] for i in range(0, len(items), size)]


def all_pairs(factors: Sequence[tuple[int, ...]], more: tuple[tuple[int, int], ...]) -> Pairs:
    """The square of sums, row after row, for terms that are products of these numbered factors. Then `more` pairs."""
    return _all_pairs(tuple(tuple(sorted(term)) for term in factors), more)


@functools.lru_cache(maxsize=16)
def _all_pairs(factors: tuple[tuple[int, ...], ...], more: tuple[tuple[int, int], ...]) -> Pairs:
    # A product is known by the sum of its factors' random 64-bit tags. Two of them clash about once in 1e9 maps.
    tags = np.random.default_rng(0).integers(2**63, size=sum(map(len, factors))).tolist()
    keys = np.array([sum(tags[factor] for factor in term) % 2**64 for term in factors], np.uint64)
    degrees = np.array([len(term) for term in factors])
    ranks = np.argsort(sorted(range(len(factors)), key=lambda i: (len(factors[i]), factors[i])))
    left, right = np.indices((len(factors), len(factors))).reshape(2, -1)
    # For each product take the most even split, with the earliest factors on the left. The pairs then form a staircase.
    order = np.lexsort((ranks[left], np.abs(degrees[left] - degrees[right])))
    _, first, which = np.unique((keys[left] + keys[right])[order], return_index=True, return_inverse=True)
    others = np.array(more, np.intp).reshape(-1, 2).T
    chosen = Pairs.of(np.append(left[order[first]], others[0]), np.append(right[order[first]], others[1]))
    return Pairs(chosen.blocks, np.append(chosen.places[which[np.argsort(order)]], chosen.places[len(first) :]))


class _Sums:
    """It is compiled where it is first used, which may be on another machine."""

    def __init__(self, terms: Sequence[Node], blocks: NDArray[np.intp], doubled: bool) -> None:
        self._terms, self._blocks, self._doubled = terms, blocks, doubled

    @functools.cached_property
    def _compiled(self) -> tuple[Signature, TunedSums]:
        signature = Signature.of(self._terms)
        return signature, TunedSums(self._terms, signature, self._blocks, self._doubled)

    def _by_lane(self, block: Block, parameters: Floats) -> Floats:
        signature, sums = self._compiled
        return sums(signature.read(block), block.rows, parameters)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled"}


class Products(_Sums):
    """Call it on blocks of rows, add the results, and pick out the wanted sums."""

    def __init__(self, terms: Sequence[Node], pairs: Pairs) -> None:
        super().__init__(terms, pairs.blocks, doubled=False)
        self._places = pairs.places

    def __call__(self, block: Block, parameters: Floats) -> Floats:
        parts = self._by_lane(block, parameters)
        with np.errstate(all="ignore"):
            sums: Floats = (parts[:, 0] + parts[:, 1]) + (parts[:, 2] + parts[:, 3])
        return sums

    def wanted(self, sums: Floats) -> Floats:
        return sums[..., self._places]


class DoubledProducts(_Sums):
    """Each term times one other, with every dot and sum in double-double. Add its results in that arithmetic too."""

    def __init__(self, terms: Sequence[Node], other: Node) -> None:
        super().__init__([*terms, other], np.array([(i, len(terms)) for i in range(len(terms))]), doubled=True)

    def __call__(self, block: Block, parameters: Floats) -> Doubled:
        parts = self._by_lane(block, parameters)
        return parts[:, 0], parts[:, 1]

    def wanted(self, sums: Doubled) -> Floats:
        rows = np.concatenate(sums, axis=1)
        return np.array(list(map(math.fsum, rows.tolist()))) if np.isfinite(rows).all() else rows.sum(axis=1)
