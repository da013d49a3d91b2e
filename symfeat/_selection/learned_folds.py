"""Cross-validating least squares on few rows, where each fold learns terms of its own, such as a spline's knots.

A whole fit would spend nearly all its time on a basis and programs for terms that are used once. A fold's error needs
no weights and few digits, so the terms serve as they stand if they are well conditioned.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from symfeat._data.table import Floats
from symfeat._engine.choice import choose_engine
from symfeat._families.method import PenalisedMethod
from symfeat._fit.penalty import term_penalties
from symfeat._language.nodes import ONE, Node
from symfeat._plan.plan import Plan
from symfeat._rows.levels import unknown_rows
from symfeat._rows.sample import Batch, Sample
from symfeat._selection.folds import Folds
from symfeat._selection.shared_pass import FoldLosses
from symfeat._selection.splines import SplineFolds
from symfeat._solvers.elastic_net import ElasticNet
from symfeat._solvers.linalg import upper_factor
from symfeat._solvers.problem import QR

_MOST_WORK = 2e7  # rows times terms squared; above it, whole fits are as quick
_WORST_CONDITION = 1e5
_TIGHT = 1e-10  # of the residual sum of squares to the target's: below it, rounding would show in the errors


class LearnedFolds:
    """The rows of all the folds, held in memory. The first fit is on all of them, and each other leaves a fold out."""

    def __init__(self, sample: Sample, folds: Folds, batch: Batch) -> None:
        self._sample, self._batch, group = sample, batch, folds.group_of(batch.numbers)
        splits = [(groups, held) for groups, held in folds.splits() if held in group]
        self._parts, held = (
            [folds.part(groups) for groups, _ in splits],
            np.array([held for _, held in splits])[:, None],
        )
        everything = np.ones((1, len(group)), bool)
        self._trains = np.concatenate([everything, group < held if folds.in_time_order else group != held])
        self._scored = np.concatenate([everything, group == held])
        self._roots, self._fewest = np.sqrt(batch.weights)[:, None], int(self._trains.sum(axis=1).min())
        self._totals, self._splines = self._scored @ batch.weights, SplineFolds(sample, batch, self._trains)

    @classmethod
    def of(cls, sample: Sample, folds: Folds) -> "LearnedFolds | None":
        batch = sample.only_batch if sample.table.rows * folds.groups <= _MOST_WORK else None
        return None if batch is None else cls(sample, folds, batch)

    @np.errstate(all="ignore")
    def losses(self, plan: Plan, method: PenalisedMethod) -> FoldLosses | None:
        """None at any doubt. Whole fits then give the errors, or name the fault."""
        sums: list[float] = []
        for terms, matrices in self._matrices(plan) if self._fewest else ():
            fits = slice(len(sums), len(sums) + len(matrices))
            if (found := self._squared_errors(terms, method, matrices, self._trains[fits])) is None:
                return None
            if not sums:
                count, parameters = len(terms), found[1]
            sums += np.vecdot(found[0], self._scored[fits]).tolist()
        if len(sums) < len(self._trains):
            return None
        train, *losses = (sums / self._totals).tolist()
        return FoldLosses(count, parameters, train, losses, self._totals[1:].tolist())

    def _matrices(self, plan: Plan) -> Iterator[tuple[tuple[Node, ...], Floats]]:
        """For one fit after another, or several at once: the terms, and their values and the target on all the rows."""
        sample, block = self._sample, self._batch.block
        if together := self._splines.matrices(plan):
            yield together
            return
        folds = (plan.learned(sample.within(part), is_partial=True) for part in self._parts)
        for own in itertools.chain([plan.learned(sample)], folds):
            if block.rows * len(own.terms) ** 2 > _MOST_WORK or unknown_rows(own.levels, block):
                return
            evaluator = choose_engine(sample.table.rows, own.size).evaluator((*own.terms, sample.target.node))
            yield own.terms, evaluator.on_this_thread(block, {})[None]

    def _squared_errors(
        self, terms: tuple[Node, ...], method: PenalisedMethod, matrices: Floats, trains: np.ndarray
    ) -> tuple[Floats, float] | None:
        """For each fit, the weighted ones of all the rows; and the number of parameters of the first."""
        count, constant = len(terms), terms.index(ONE) if ONE in terms else None
        if self._fewest <= count or len(self._roots) * count**2 > _MOST_WORK:
            return None
        if constant is not None and not (method.penalised and method.penalize_constant):
            matrices[..., -1] -= self._sample.target_centre
        if self._batch.weight is not None:
            matrices *= self._roots
        # A row that is left out counts as zeros. Any value of it that is not finite still shows, as NaN.
        factors = upper_factor(matrices * trains[:, :, None])
        squares, corners = np.vecdot(factors.mT, factors.mT), np.square(factors.diagonal(axis1=1, axis2=2))
        if not (squares.min() > 1e-200 and squares.max() < 1e200 and (corners / squares).min() > _TIGHT):
            return None
        inverses = np.linalg.inv(factors[:, :-1, :-1])
        if not np.vecdot(squares[:, :-1], np.vecdot(inverses, inverses)).max() < _WORST_CONDITION**2:
            return None
        weights, parameters = inverses @ factors[:, :-1, -1:], [float(count)] * len(factors)
        for i, qr in enumerate(map(QR.of, factors) if method.penalised else ()):
            identity, total = [{j: 1} for j in range(count)], float(self._batch.weights @ trains[i])
            shrunk = ElasticNet(qr, identity, term_penalties(method, terms, qr.factor, identity, constant, total))
            if constant is None or not shrunk.converged:
                return None
            weights[i, :, 0], parameters[i] = shrunk.coefficients, shrunk.parameters
        errors = np.square(matrices[..., -1] - (matrices[..., :-1] @ weights)[..., 0])
        return (errors, parameters[0]) if errors.max() < np.inf else None
