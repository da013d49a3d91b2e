"""Fitting formulas on some rows, in the search's units."""

import ctypes
import math
from typing import Any, NamedTuple

import numpy as np

from symfeat._caching import cached_property
from symfeat._data.table import Floats
from symfeat._discovery import trees
from symfeat._discovery.functions import BRACKET, EXP, LOSSES, PRIMITIVES, Loss
from symfeat._discovery.native import layout
from symfeat._discovery.native.layout import ADDED, HELD, INPUT_FACTOR, MOST_PARTS, MULTIPLIED, TABLES
from symfeat._discovery.trees import INPUT, SIMPLE, Sum
from symfeat._engine.cpu.cache import MachineCode
from symfeat._engine.cpu.structures import LANES, aligned

_SOURCES = ("_discovery/native/*.py", "_discovery/functions.py", "_families/binomial.py", "_language/*.py")
_KINDS = {name: kind for kind, name in enumerate(PRIMITIVES)}
_SIMPLE = np.array([[0.0, *SIMPLE], [trees.FITTED_POWER_COST, *SIMPLE.values()]])
_GIVEN = ["kind", "parent", "end", "source", "state", "is_positive", "coefficient", "cost"]


def _compiled() -> object:
    from symfeat._discovery.native.pruning import refine
    from symfeat._engine.cpu.translator import Translation

    return Translation(refine)


_REFINE = MachineCode("search", _compiled, _SOURCES, "i")


def most_wild(rows: int, price: float) -> int:
    """Return how many rows may be called wild. On a dozen, any formula could choose the row that it fits worst."""
    return min((rows + 5) // 20, 30) if price < math.inf else 0


class Evaluation(NamedTuple):
    """An evaluation has a formula's loss and `TABLES`. Part 0 is the whole, and the rest are in the order of `walk`."""

    loss: float
    sums: Floats
    outputs: Floats
    signs: Floats
    adjoints: Floats
    jacobian: Floats


class Fitter:
    """A fitter of any formula to these rows, where `inputs` has a row for each input.

    `effort` adds up the work done, in parts of a formula evaluated on a row.
    """

    def __init__(
        self, inputs: Floats, target: Floats, weights: Floats, loss: Loss, threshold: float, price: float = math.inf
    ) -> None:
        self.inputs, self.rows = inputs, len(target)
        self.logs = np.log(np.where(inputs == 0, 1.0, np.abs(inputs)))
        self.is_positive = [bool(row.min() > 0) for row in inputs]
        middle = float(np.median(target))
        self._middle = middle if threshold == math.inf else math.copysign(threshold * math.expm1(abs(middle)), middle)
        self._floor = loss.floor * self.rows
        self.exact = self.nats(1e-19 * self.rows)
        # The last vector is filled up with copies of the first row, which have no weight.
        padded = np.r_[: self.rows, np.zeros(-self.rows % LANES, np.intp)]
        self._data = aligned(2, len(padded))
        self._data[:] = target[padded], np.sqrt(weights / weights.mean())[padded] * (np.arange(len(padded)) < self.rows)
        tables = aligned(len(TABLES), MOST_PARTS + len(inputs), len(padded))
        tables[TABLES.index("outputs"), MOST_PARTS:] = self.logs[:, padded]
        tables[TABLES.index("signs"), MOST_PARTS:] = np.sign(inputs)[:, padded]
        self._tables = tables[:, :, : self.rows]
        self._addresses = tables.ctypes.data + np.arange(0, tables.nbytes, tables.strides[1]).reshape(len(TABLES), -1)
        self._space = space = layout.Workspace(
            rows=self.rows,
            vectors=len(padded) // LANES,
            loss_kind=LOSSES.index(loss),
            threshold=threshold,
            loss_floor=self._floor,
            most_wild=most_wild(self.rows, price),
            wild_factor=math.exp(min(2 * price / self.rows, 700)),
            simple_count=_SIMPLE.shape[1],
        )
        names = (*TABLES, "target", "root_weights", "simple_powers", "simple_costs")
        for name, array in zip(names, (*self._addresses, *self._data, *_SIMPLE), strict=True):
            setattr(space, name, array.ctypes.data_as(type(getattr(space, name))))
        self._parts = np.frombuffer(space.parts, layout.Part)[_GIVEN]
        self._refine = _REFINE.function()

    def nats(self, squares: float) -> float:
        """Return the negative log-likelihood, up to a constant."""
        return self.rows / 2 * math.log(squares + self._floor)

    @cached_property
    def null_squares(self) -> float:
        """The loss of the best constant."""
        return self._run(self.refine((trees.Term(self._middle),), iterations=50)[0], iterations=0)

    @property
    def effort(self) -> float:
        return float(self._space.effort * self._data.shape[1])

    def refine(
        self, tree: Sum, parsimony: float = 0.0, bound: float = math.inf, iterations: int = 25, tolerance: float = 0.0
    ) -> tuple[Sum, float]:
        """Return the fitted formula and its loss in nats, which counts as infinite unless it is under the bound.

        A part is pruned unless it earns `parsimony` times its cost.
        """
        space = self._space
        space.parsimony = parsimony
        space.bound = math.exp(min(2 * bound / self.rows, 700)) - self._floor
        space.tolerance = tolerance or 0.3 / self.rows
        if not (loss := self.nats(self._run(tree, iterations))) < bound:
            return tree, math.inf
        parts = self._parts[1 : space.part_count]
        values = np.where(parts["state"] == layout.PRUNED, 0.0, parts["coefficient"])
        return trees.with_values(tree, iter(values.tolist())), loss

    def evaluate(self, tree: Sum) -> Evaluation:
        """Evaluate and differentiate the formula. The arrays hold until the next call."""
        loss = self._run(tree, iterations=0)
        sums, outputs, signs, adjoints = self._tables[:4, : self._space.part_count]
        return Evaluation(loss, sums, outputs, signs, adjoints, self._tables[-1, : self._space.free_count])

    def leverages(self, tree: Sum) -> Floats:
        jacobian = np.nan_to_num(self.evaluate(tree).jacobian)
        basis, singular, _ = np.linalg.svd(
            jacobian.T / (np.linalg.norm(jacobian, axis=1) + 1e-300), full_matrices=False
        )
        return np.asarray((basis[:, singular > 1e-7] ** 2).sum(axis=1))

    def standard_errors(self, tree: Sum) -> dict[int, float]:
        """Return the standard error of each fitted coefficient, by its place in `walk`."""
        squares, *_, jacobian = self.evaluate(tree)
        lengths = np.linalg.norm(jacobian, axis=1)
        if not (squares < math.inf and np.isfinite(lengths).all() and lengths.all() and 0 < len(lengths) < self.rows):
            return {}
        _, singular, directions = np.linalg.svd(jacobian.T / lengths, full_matrices=False)
        noise = math.sqrt(squares / (self.rows - len(lengths)))
        errors = np.linalg.norm(directions.T / singular, axis=1) / lengths * noise
        return {part - 1: error for part, error in zip(self._space.free, errors.tolist(), strict=False)}

    def _run(self, tree: Sum, iterations: int) -> float:
        """Run the machine code, and return the loss. That is infinite if a sum is empty or the parts are too many."""
        parts: list[Any] = [None]

        def add(terms: Sum, parent: int, has_scale: bool) -> bool:
            # A sum whose scale the weight outside can make up for has one weight fewer to fit.
            is_pinned = has_scale or any(term.is_held for term in terms)
            largest = None if is_pinned else max(terms, key=lambda term: abs(term.weight), default=None)
            for term in terms:
                place = len(parts)
                state = MULTIPLIED if len(terms) == 1 and parent else ADDED
                parts.append(None)
                for function, argument, power in term.factors:
                    here = len(parts)
                    own = HELD if power in SIMPLE else ADDED
                    parts.append(None)
                    if function == INPUT:
                        kind, source, is_positive = INPUT_FACTOR, MOST_PARTS + argument, self.is_positive[argument]
                    elif add(argument, here, function not in (BRACKET, "relu")):
                        kind, source, is_positive = _KINDS[function], here, function == EXP
                        state = MULTIPLIED if function == EXP or own != HELD else state
                    else:
                        return False
                    parts[here] = kind, place, len(parts), source, own, is_positive, power, trees.own_cost(function)
                state = HELD if term.is_held or term is largest else state
                parts[place] = layout.TERM, parent, len(parts), place, state, True, term.weight, trees.TERM_COST
            return bool(terms)

        if not add(tree, 0, True) or len(parts) > MOST_PARTS:
            return math.inf
        parts[0] = layout.TERM, -1, len(parts), 0, HELD, True, 0.0, 0.0
        self._parts[: len(parts)] = parts
        self._space.part_count, self._space.iterations = len(parts), iterations
        self._refine(ctypes.addressof(self._space))
        return float(self._space.loss)
