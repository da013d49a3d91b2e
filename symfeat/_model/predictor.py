"""Predicting from the stable form, without the feature matrix, and warning where a prediction is doubtful."""

import functools

import numpy as np

from symfeat._compiler.evaluator import Backend, choose_backend, evaluator
from symfeat._compiler.horner import nested_sum, with_missing
from symfeat._data.table import Block, Floats, missing_rows
from symfeat._design.sample import Batch
from symfeat._errors import counted, listing, warn
from symfeat._language import nodes
from symfeat._language.printing import text
from symfeat._model.fitted import Fitted, Kernel, Uncertainty

_ROWS_AT_ONCE = 1 << 20  # divided by the columns


class Predictor:
    def __init__(self, fitted: Fitted) -> None:
        self._fitted, body = fitted, fitted.body
        self.used = nodes.input_names(fitted.bound.terms)
        outputs = body.terms if isinstance(body, Kernel) else [nested_sum(s.terms, s.weights) for s in body.stable]
        self._outputs = tuple(with_missing(output, fitted.bound.terms) for output in outputs[:1]) + tuple(outputs[1:])

    def _backend(self, rows: int) -> Backend:
        # A model that was trained with the kernel keeps to it: there is no compile left to spare.
        return choose_backend(max(rows, self._fitted.report.rows), len(self._fitted.bound.terms))

    def _finished(self, outputs: Floats) -> Floats:
        body = self._fitted.body
        return body.dual(outputs)[:, None] if isinstance(body, Kernel) else outputs

    def scores(self, block: Block) -> Floats:
        """A column for each score."""
        run = evaluator(self._outputs, self._backend(block.rows))
        outputs, extremes = run.with_extremes(block)
        scores = self._finished(outputs)
        for name, (low, high) in zip(run.signature.inputs, extremes.tolist(), strict=True):
            self.check_range(name, low, high)
        self._check_finite(block, scores, None)
        return scores

    def score_batch(self, batch: Batch) -> Floats:
        self._fitted.bound.inputs.check_levels(batch.block, batch.numbers)
        scores = self._finished(batch.evaluate(self._outputs))
        self._check_finite(batch.block, scores, batch.numbers)
        return scores

    def standard_errors(self, block: Block, uncertainty: Uncertainty) -> Floats:
        """Of the one score, on each row."""
        run = evaluator(uncertainty.columns, self._backend(block.rows))
        pieces = block.pieces(max(256, _ROWS_AT_ONCE // len(uncertainty.columns)))
        with np.errstate(all="ignore"):
            return np.concatenate([[], *(np.linalg.norm(run(p) @ uncertainty.of_columns, axis=1) for p in pieces)])

    def check_range(self, name: str, low: float, high: float) -> None:
        least, most = self._fitted.ranges.get(name, (-np.inf, np.inf))
        if low < least - (most - least) or high > most + (most - least):
            warn(
                f"The input {name!r} reaches {low if least - low > high - most else high:.12g}, far outside the range "
                f"{least:.12g} to {most:.12g} that the model was fitted on. Predictions there may mean nothing."
            )

    def _check_finite(self, block: Block, scores: Floats, numbers: np.ndarray | None) -> None:
        if np.isfinite(scores).all():
            return
        missing = functools.reduce(np.logical_or, map(missing_rows, block.columns.values()), np.zeros(block.rows, bool))
        rows = np.flatnonzero(~(np.isfinite(scores).all(axis=1) | missing))
        if len(rows):
            terms = self._fitted.bound.terms
            values = evaluator(terms, self._backend(block.rows))(block.take(rows[:1]))[0]
            culprits = [text(term) for term, value in zip(terms, values, strict=True) if not np.isfinite(value)]
            first = block.start + rows[0] if numbers is None else numbers[rows[0]]
            warn(
                f"The prediction is not finite on {counted(len(rows), 'row')}. In row {first} (counting from 0), "
                f"{listing(culprits, 3) or 'the sum'} has no finite value."
            )
