"""Predicting from the stable form, without the design matrix, and warning where a prediction is unreliable."""

import dataclasses
import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from symfeat._data.table import Block, Floats
from symfeat._engine.choice import choose_engine
from symfeat._engine.evaluator import ODD_RESULT, OUTSIDE
from symfeat._engine.interface import Engine, FastPath
from symfeat._engine.missing import incomplete, requirements, with_missing
from symfeat._engine.signature import Signature
from symfeat._errors import counted, listing, warn
from symfeat._formula.sums import Sum
from symfeat._language import nodes
from symfeat._language.nodes import Node, column
from symfeat._language.printing import text
from symfeat._model.fitted import Kernel, Linear, Uncertainty
from symfeat._plan.plan import Plan
from symfeat._rows.domain import Domain, Range, range_of
from symfeat._rows.levels import check_levels, guarded, is_guarded, refuse_unknown, unknown_rows
from symfeat._rows.lookup import Category, other_places, wide_categories
from symfeat._rows.sample import Batch

_VALUES_AT_ONCE = 1 << 20
_ANY, _FINITE = (-np.inf, np.inf), (-sys.float_info.max, sys.float_info.max)


class _Lookup(NamedTuple):
    name: str  # of the column
    category: Category
    table: Floats


def warn_if_far(domain: Domain, name: str, limits: Range, low: float, high: float) -> bool:
    least, most = limits
    if is_far := low < least or high > most:
        warn(
            f"The input {name!r} reaches {domain.shown(name, low if least - low > high - most else high)}, far outside "
            f"the range {domain.range_text(name)} that the model was fitted on. Predictions there may mean nothing.",
            topic=f"range of {name}",
        )
    return is_far


class Predictor:
    """A column for each score, or for a function of each that `output` builds.

    `domain` is that of training. It holds no more of the model than it needs, as it may go to a cluster.
    """

    def __init__(
        self,
        plan: Plan,
        body: Linear | Kernel,
        domain: Domain = Domain(),  # noqa: B008 - it is frozen
        output: Callable[[Node], Node] = lambda score: score,
    ) -> None:
        self._terms = plan.parts
        self._inputs = plan.inputs
        self._size = plan.size
        self._required = requirements(plan.outline)
        self._domain = domain
        self._levels = plan.inputs.levels_within(plan.used)
        self._dual = body.dual if isinstance(body, Kernel) else None
        self._lookups: list[_Lookup] = []
        first, *others = (
            body.terms if isinstance(body, Kernel) else [output(plan.score(self._nested(s, plan))) for s in body.stable]
        )
        # A lookup gives NaN for an unknown level, as a guard does.
        looked_up = {lookup.category.node for lookup in self._lookups}
        self._unguarded = {k: known for k, known in self._levels.items() if not (is_guarded(known) or k in looked_up)}
        cheap = {key: known for key, known in self._levels.items() if is_guarded(known)}
        self._outputs = (guarded(with_missing(first, plan.outline), cheap), *others)
        self._trends = {name: days for name, days in plan.trends.items() if name in domain.ranges}
        self._ranged = {name: column(name) for name in plan.extrapolated if name in domain.ranges} | self._trends
        self._input_limits = {name: domain.limits(name, plan.degrees.get(name, 1)) for name in self._ranged}
        watched = [self._input_limits.get(name, _ANY) for name in Signature.for_engine(self._outputs)[1].inputs]
        self._limits = np.array([*watched, _FINITE if self._dual else np.clip(domain.target_limits, *_FINITE)])
        self._fast_paths: dict[tuple[int, Engine], FastPath | None] = {}

    def _nested(self, total: Sum, plan: Plan) -> Node:
        """The sum, in which the weights of a wide category come from a table, as a column of their own."""
        if not (categories := wide_categories(total.terms, plan.generated("onehot"))):
            return total.nested()
        weights, looked_up = np.array(total.weights), []
        for category in categories:
            known = self._levels.get(category.node)
            listed = category.knowing(known or ())
            table = listed.table(weights[category.places], 0.0, np.nan if known else None)
            self._lookups.append(_Lookup(f"\0lookup {len(self._lookups)}", listed, table))
            looked_up.append(column(self._lookups[-1].name))
        return nodes.total([total.only(other_places(len(weights), categories).tolist()).nested(), *looked_up])

    def _looked_up(self, block: Block) -> Block:
        if not self._lookups:
            return block
        found = {name: table.take(category.positions(block)) for name, category, table in self._lookups}
        return Block({**block.columns, **found}, block.rows, block.start)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fast_paths": {}}  # they hold addresses in this process

    def _finished(self, outputs: Floats) -> Floats:
        return outputs if self._dual is None else self._dual(outputs)[:, None]

    def on_block(self, block: Block, unknown: str = "error") -> Floats:
        """The results for a block. Their pass also watches for trouble, so slow checks run only if there is some."""
        outputs, found = (
            choose_engine(block.rows, self._size).evaluator(self._outputs).watched(self._looked_up(block), self._limits)
        )
        results, blank = self._finished(outputs), []
        if strangers := unknown_rows(self._levels if found & ODD_RESULT else self._unguarded, block):
            if unknown == "error":  # but not in a row that gets no prediction anyway
                complete = ~self._incomplete(block)
                refuse_unknown(self._levels, block, {key: rows[complete[rows]] for key, rows in strangers.items()})
            results[blank := np.concatenate(list(strangers.values())).tolist()] = np.nan
        suspects = self._ranged if found & OUTSIDE else self._trends
        far = [name for name, term in suspects.items() if self.check_range(name, *range_of(term, block))]
        if found & ODD_RESULT or self._dual:
            self._check_finite(block, results, None, blank)
            if not far:
                self._check_size(block, results[:, 0])
        return results

    def on_matrix(self, matrix: Floats) -> Floats | None:
        """The results for a small matrix of doubles, or None if it needs the checks of `on_block`."""
        if self._dual or self._lookups:
            return None
        key = width, engine = matrix.shape[1], choose_engine(len(matrix), self._size)
        if key not in self._fast_paths:
            self._fast_paths[key] = self._inputs.fast_path(engine, self._outputs, width, self._limits)
        fast_path = self._fast_paths[key]
        return None if fast_path is None else fast_path(matrix)

    def on_batch(self, batch: Batch) -> Floats:
        check_levels(self._unguarded, batch.block, batch.numbers)
        scores = self._finished(dataclasses.replace(batch, block=self._looked_up(batch.block)).evaluate(self._outputs))
        if not np.isfinite(scores).all() or self._dual:
            check_levels(self._levels, batch.block, batch.numbers)
        self._check_finite(batch.block, scores, batch.numbers, [])
        return scores

    def standard_errors(self, block: Block, uncertainty: Uncertainty) -> Floats:
        """The standard error of the first score, on each row."""
        basis = choose_engine(block.rows, self._size).evaluator(uncertainty.basis)
        pieces = block.pieces(max(256, _VALUES_AT_ONCE // len(uncertainty.basis)))
        with np.errstate(all="ignore"):
            return np.concatenate([[], *(uncertainty.of_scores(piece, basis(piece)) for piece in pieces)])

    def check_range(self, name: str, low: float, high: float) -> bool:
        """Warn if an input goes far outside its training range, and say whether it did."""
        return warn_if_far(self._domain, name, self._input_limits.get(name, _ANY), low, high)

    def _check_size(self, block: Block, results: Floats) -> None:
        """Warn of a wild prediction, as a row can be far from the training rows with each input in its range."""
        least, most = self._domain.target_limits
        if len(rows := np.flatnonzero(((results < least) | (results > most)) & np.isfinite(results))):
            low, high = self._domain.target_range or _ANY
            warn(
                f"The prediction is {results[rows[0]]:.4g} in row {block.start + rows[0]} (counting from 0), far "
                f"outside the range {low:.6g} to {high:.6g} of the targets that the model was fitted on. That row is "
                "unlike the training rows: fit on rows like it, or use fewer terms or a penalty.",
                topic="size of the prediction",
            )

    def _incomplete(self, block: Block) -> NDArray[np.bool_]:
        gaps = (rows for _, rows in incomplete(self._required, block))
        return functools.reduce(np.logical_or, gaps, np.zeros(block.rows, bool))

    def _check_finite(self, block: Block, scores: Floats, numbers: np.ndarray | None, blank: list[int]) -> None:
        if np.isfinite(scores).all():
            return
        rows = np.setdiff1d(np.flatnonzero(~(np.isfinite(scores).all(axis=1) | self._incomplete(block))), blank)
        if len(rows):
            values = choose_engine(block.rows, self._size).evaluator(self._terms)(block.take(rows[:1]))[0]
            culprits = [text(term) for term, value in zip(self._terms, values, strict=True) if not np.isfinite(value)]
            first = block.start + rows[0] if numbers is None else numbers[rows[0]]
            warn(
                f"The prediction is not finite on {counted(len(rows), 'row')}. In row {first} (counting from 0), "
                f"{listing(culprits, 3) or 'the sum'} has no finite value.",
                topic="not finite",
            )
