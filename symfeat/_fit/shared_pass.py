"""Cross-validating many least-squares candidates from one pass, which keeps a QR factorisation for each fold."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from symfeat._caching import cached_property
from symfeat._data.table import Floats
from symfeat._errors import DataError
from symfeat._families.method import PenalisedMethod
from symfeat._fit.factorisation import Factorisation, Partition, factorise_target
from symfeat._fit.penalty import term_penalties
from symfeat._language.nodes import ONE, Node
from symfeat._plan.plan import Plan
from symfeat._rows.folds import Folds
from symfeat._rows.sample import Sample
from symfeat._solvers.elastic_net import ElasticNet
from symfeat._solvers.least_squares import factor_of_gram, solve_ols
from symfeat._solvers.linalg import upper_factor
from symfeat._solvers.path import Path
from symfeat._solvers.problem import QR, Exact, Expansion, terms_in

MOST_VALUES = 50_000_000  # in the factors of all folds
# Errors need far fewer digits than weights, so a Gram matrix serves up to a higher condition number here.
_WORST_GRAM, _WORST_FOR_WEIGHTS = 1e10, 1e4


@dataclass(frozen=True)
class FoldLosses:
    terms: int
    parameters: float
    train: float  # the mean loss on all rows, when fitted on them
    losses: list[float]  # the mean loss of each fold
    total_weights: list[float]  # and its total sample weight

    def validation(self, power: int, is_pooled: bool = True) -> tuple[float, float]:
        """That root of the mean held-out loss, and its standard error. Unless pooled, each fold counts the same."""
        if (count := len(self.losses)) < 2:
            raise DataError("Fewer than two folds have complete rows. Use more rows or fewer folds.")
        weights = self.total_weights if is_pooled else [1.0] * count
        mean = sum(self.losses) / count
        error = float(sum(map(operator.mul, self.losses, weights)) / sum(weights)) ** (1 / power)
        spread = math.hypot(*(loss - mean for loss in self.losses)) / math.sqrt(count * (count - 1))
        return error, spread and spread / (power * error ** (power - 1))  # by the delta method


class SharedPass:
    """One pass, which serves the plan's own terms and any that span some of its basis columns."""

    def __init__(self, plan: Plan, sample: Sample, folds: Folds) -> None:
        factored = factorise_target(plan, sample, partition=Partition(folds.groups, folds.group_of), worst=_WORST_GRAM)
        self._folds, self._factored = folds, factored
        self._basis, self._factors, self._weights = factored.basis, factored.factors, factored.total_weights
        self._inverses: dict[int, Floats] = {}  # by fold; a leading block is the inverse for the leading columns
        self._column_of = {plan.terms[term]: i for i, term in enumerate(self._basis.span.ranking)}

    def serves(self, terms: Sequence[Node]) -> bool:
        if not all(term in self._column_of for term in terms) or (ONE in terms) != (ONE in self._column_of):
            return False
        columns = sorted(self._column_of[term] for term in terms)
        return columns[-1] == len(columns) - 1 or self._expansion(terms, columns) is not None

    def _expansion(self, terms: Sequence[Node], columns: list[int]) -> Expansion | None:
        place = {column: i for i, column in enumerate(columns)}
        rows = [self._basis.expansion[self._basis.span.ranking[self._column_of[term]]] for term in terms]
        if not all(column in place for row in rows for column in row):
            return None
        return [{place[column]: share for column, share in row.items()} for row in rows]

    @cached_property
    def _training(self) -> list[Floats]:
        """The factor of each fold's training groups, and last that of all the groups."""
        if self._factored.from_grams:
            # These are well enough conditioned to be merged as Gram matrices, which is quicker.
            grams = [factor.T @ factor for factor in self._factors]
            parts = [*(groups for groups, _ in self._folds.splits()), range(len(grams))]
            found = [factor_of_gram(sum((grams[i] for i in part), 0.0 * grams[0])) for part in parts]
            if len(whole := [factor for factor in found if factor is not None]) == len(parts):
                return whole
        before = list(itertools.accumulate(self._factors, upper_factor))
        if self._folds.in_time_order:
            return before
        after = list(itertools.accumulate(reversed(self._factors), upper_factor))[::-1]
        return [after[1], *map(upper_factor, before[:-2], after[2:]), *before[-2:]]

    def whole(self) -> Factorisation | None:
        """The factorisation of all the rows, if it is accurate enough for weights too."""
        merged = replace(self._factored, factors=self._training[-1:], total_weights=self._weights.sum(keepdims=True))
        return merged if merged.is_accurate(_WORST_FOR_WEIGHTS, refined=False) else None

    def losses(self, terms: Sequence[Node], method: PenalisedMethod) -> FoldLosses:
        columns = sorted(self._column_of[term] for term in terms)
        if not method.penalised:
            return self._validated(columns, lambda fold, _: self._ordinary(fold, columns))
        expansion = self._expansion(terms, columns)
        assert expansion is not None

        def fitted(fold: int, weight: float) -> tuple[Floats, float]:
            qr, shift, constant = self._for_penalty(fold, columns, method)
            shrunk = ElasticNet(qr, expansion, term_penalties(method, terms, qr.factor, expansion, constant, weight))
            return shrunk.coefficients - shift, shrunk.parameters

        return self._validated(columns, fitted)

    def path(self, method: Any) -> tuple[Callable[[Any], FoldLosses], Floats]:
        """A function for the losses of the plan's own terms at any l1 and l2, and the sizes of those that they act on.

        All the rows standardise the terms, as a fold may have nothing but rounding for a rare level.
        """
        terms, expansion, columns = self._factored.plan.terms, self._basis.expansion, list(range(len(self._basis)))
        qrs, (*_, shift), (*_, constant) = zip(
            *(self._for_penalty(fold, columns, method) for fold in range(len(self._training))), strict=True
        )
        unit = replace(method, l1=1.0, l2=1.0)
        units = term_penalties(unit, terms, qrs[-1].factor, expansion, constant, self._weights.sum())
        free = terms.index(ONE) if ONE in terms and not method.penalize_constant else None
        dense = terms_in(np.eye(len(columns)), expansion)
        paths, start = [Path(qr, dense, free) for qr in qrs], list[Exact]()

        def losses(method: Any) -> FoldLosses:
            penalties = np.vstack([method.l1 * units[0], method.l2 * units[1], *units[2:]])

            def fitted(fold: int, _: float) -> tuple[Floats, float]:
                if len(penalties) > 2 or (found := paths[fold].solve(*penalties)) is None:
                    shrunk = ElasticNet(qrs[fold], expansion, penalties, start)
                    found, start[:] = (shrunk.coefficients, shrunk.parameters), shrunk.weights
                return found[0] - shift, found[1]

            return self._validated(columns, fitted)

        return losses, paths[-1].lengths[units[0] > 0] / math.sqrt(self._weights.sum())

    def _validated(self, columns: list[int], fitted: Callable[[int, float], tuple[Floats, float]]) -> FoldLosses:
        """`fitted` takes a fold, or -1 for all the rows, and its weight. It gives coefficients and the parameters."""

        def mean_square(factor: Floats, coefficients: Floats, weight: float) -> float:
            errors = factor[:, columns] @ coefficients - factor[:, -1]
            return float(errors @ errors / weight)

        losses, weights = [], []
        for fold, (groups, held) in enumerate(self._folds.splits()):
            if self._weights[held] and (weight := self._weights[groups].sum()):
                losses.append(mean_square(self._factors[held], fitted(fold, weight)[0], self._weights[held]))
                weights.append(float(self._weights[held]))
        coefficients, parameters = fitted(-1, weight := self._weights.sum())
        train = mean_square(self._training[-1], coefficients, weight)
        return FoldLosses(len(columns), parameters, train, losses, weights)

    def _ordinary(self, fold: int, columns: list[int]) -> tuple[Floats, float]:
        count, factor, known = len(columns), self._training[fold], self._inverses.get(fold)
        is_leading = columns[-1] == count - 1
        if is_leading and known is not None and count <= len(known):
            return known[:count, :count] @ factor[:count, -1], count
        solution = solve_ols(_restricted(factor, columns), self._basis.noise[columns])
        if is_leading and len(solution.independent) == count:
            self._inverses[fold] = solution.inverse_factor
        return solution.coefficients[0], len(solution.independent)

    def _for_penalty(self, fold: int, columns: list[int], method: PenalisedMethod) -> tuple[QR, Floats, int | None]:
        """The fold's problem, what that adds to the coefficients, and the place of the constant among them."""
        qr = _restricted(self._training[fold], columns)
        constant = columns.index(self._basis.span.constant) if self._basis.span.constant in columns else None
        shift = np.zeros(len(columns))
        if method.penalize_constant and constant is not None:
            shift[constant] = self._factored.design.centre  # the penalty is on the constant for the target itself
            qr = QR(qr.factor, qr.projection + qr.factor @ shift, qr.rss)
        return qr, shift, constant


def _restricted(factor: Floats, columns: list[int]) -> QR:
    count = len(columns)
    if columns[-1] == count - 1:
        return QR(factor[:count, :count], factor[:count, -1], float(np.sum(factor[count:, -1] ** 2)))
    return QR.of(upper_factor(factor[:, [*columns, -1]]))
