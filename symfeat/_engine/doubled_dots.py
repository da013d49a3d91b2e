"""Double-double arithmetic for graphs of dots, on NumPy. Dots of one depth and length are computed together."""

import functools
from collections.abc import Sequence

import numpy as np

from symfeat._data.table import Floats
from symfeat._engine.cpu.bytecode import DOUBLED_LANES
from symfeat._engine.evaluator import Parameters
from symfeat._language import nodes
from symfeat._language.nodes import Node
from symfeat._solvers import doubled
from symfeat._solvers.doubled import Doubled

_VALUES_AT_ONCE = 1 << 17  # so that NumPy's many temporary arrays stay in cache


class DoubledDots:
    """The inner products of some terms with one other. What lies below the dots, `leaves`, comes in doubles."""

    def __init__(self, terms: Sequence[Node], other: Node) -> None:
        graph = list(nodes.postorder([*terms, other], lambda node: node.args if node.op == "dot" else ()))
        self.leaves = tuple(node for node in graph if node.op not in ("dot", "parameter"))
        self._parameters = [node for node in graph if node.op == "parameter"]
        dots = [node for node in graph if node.op == "dot"]
        place = {node: i for i, node in enumerate([*self.leaves, *self._parameters, *dots])}
        depths: dict[Node, int] = {}
        stages: dict[tuple[int, int], list[list[int]]] = {}
        for dot in dots:
            depths[dot] = 1 + max(depths.get(arg, 0) for arg in dot.args)
            stages.setdefault((depths[dot], len(dot.args)), []).append([place[node] for node in (dot, *dot.args)])
        self._stages = [np.array(stages[key]).T for key in sorted(stages)]  # a column for each dot
        self._size, self._terms, self._other = len(place), [place[term] for term in terms], place[other]

    def __call__(self, leaves: Floats, parameters: Parameters) -> Doubled:
        numbers = np.array([parameters[name][index] for name, index in (node.value for node in self._parameters)])
        size = max(256, _VALUES_AT_ONCE // self._size)
        pieces = (self._on_piece(leaves[start : start + size], numbers) for start in range(0, len(leaves), size))
        parts = np.zeros((2, len(self._terms), DOUBLED_LANES))
        parts[:, :, 0] = functools.reduce(doubled.add, pieces)
        return parts[0], parts[1]

    def _on_piece(self, leaves: Floats, numbers: Floats) -> Doubled:
        high, low = np.zeros((2, self._size, len(leaves)))
        high[: len(self.leaves)] = leaves.T
        high[len(self.leaves) : len(self.leaves) + len(numbers)] = numbers[:, None]
        for stage in self._stages:
            results, first, left, right = stage[0], stage[1], stage[2::2], stage[3::2]
            products = doubled.multiply((high[left], low[left]), (high[right], low[right]))
            products = doubled.total(products) if len(left) > 1 else (products[0][0], products[1][0])
            high[results], low[results] = doubled.add(products, (high[first], 0.0))
        products = doubled.multiply((high[self._terms], low[self._terms]), (high[self._other], low[self._other]))
        return doubled.total((products[0].T, products[1].T))
