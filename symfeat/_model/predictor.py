"""Predicting from the stable form, without the feature matrix, and warning where a prediction is doubtful."""

import functools

import numpy as np

from symfeat._compiler.evaluator import Backend, choose_backend, evaluator
from symfeat._compiler.horner import nested_sum, with_missing
from symfeat._data.table import Block, Floats, Table, missing_rows
from symfeat._errors import counted, listing, warn
from symfeat._language import nodes
from symfeat._language.printing import text
from symfeat._model.fitted import Fitted

_ROWS_AT_ONCE = 1 << 20  # divided by the columns


class Predictor:
    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted
        self.used = nodes.input_names(fitted.bound.terms)
        live = [i for i, weight in enumerate(fitted.stable.weights) if weight]
        total = nested_sum([fitted.stable.terms[i] for i in live], [fitted.stable.weights[i] for i in live])
        self.total = with_missing(total, fitted.bound.terms)

    def _backend(self, rows: int) -> Backend:
        # A model that was trained with the kernel keeps to it: there is no compile left to spare.
        return choose_backend(max(rows, self._fitted.report.rows), len(self._fitted.bound.terms))

    def block(self, table: Table) -> Block:
        return self._fitted.bound.inputs.block(table, self.used)

    def scores(self, block: Block) -> Floats:
        run = evaluator((self.total,), self._backend(block.rows))
        scores, extremes = run.with_extremes(block)
        for name, (low, high) in zip(run.signature.inputs, extremes.tolist(), strict=True):
            self._check_range(name, low, high)
        if not np.isfinite(scores).all():
            self._explain_not_finite(block, scores[:, 0])
        return scores[:, 0]

    def standard_errors(self, block: Block) -> Floats:
        """Of the score on each row."""
        uncertainty = self._fitted.uncertainty
        run = evaluator(uncertainty.columns, self._backend(block.rows))
        pieces = block.pieces(max(256, _ROWS_AT_ONCE // len(uncertainty.columns)))
        with np.errstate(all="ignore"):
            return np.concatenate([[], *(np.linalg.norm(run(p) @ uncertainty.of_columns, axis=1) for p in pieces)])

    def _check_range(self, name: str, low: float, high: float) -> None:
        least, most = self._fitted.ranges.get(name, (-np.inf, np.inf))
        if low < least - (most - least) or high > most + (most - least):
            warn(
                f"The input {name!r} reaches {low if least - low > high - most else high:g}, far outside the range "
                f"{least:g} to {most:g} that the model was fitted on. Predictions there may mean nothing."
            )

    def _explain_not_finite(self, block: Block, scores: Floats) -> None:
        missing = functools.reduce(np.logical_or, map(missing_rows, block.columns.values()), np.zeros(block.rows, bool))
        rows = np.flatnonzero(~(np.isfinite(scores) | missing))
        if len(rows):
            terms = self._fitted.bound.terms
            values = evaluator(terms, self._backend(block.rows))(block.take(rows[:1]))[0]
            culprits = [text(term) for term, value in zip(terms, values, strict=True) if not np.isfinite(value)]
            warn(
                f"The prediction is not finite on {counted(len(rows), 'row')}. In row {block.start + rows[0]} "
                f"(counting from 0), {listing(culprits, 3) or 'the sum'} has no finite value."
            )
