"""Cross-validating many least-squares candidates from one pass, which keeps a QR factorisation for each fold."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from symfeat._caching import cached_property
from symfeat._data.table import Floats
from symfeat._families.method import PenalisedMethod
from symfeat._fit.factorisation import Partition, factorise_target
from symfeat._fit.penalty import term_penalties
from symfeat._language.nodes import ONE, Node
from symfeat._plan.plan import Plan
from symfeat._rows.folds import Folds
from symfeat._rows.sample import Sample
from symfeat._solvers.elastic_net import ElasticNet
from symfeat._solvers.least_squares import factor_of_gram, solve_ols
from symfeat._solvers.linalg import upper_factor
from symfeat._solvers.problem import QR, Expansion

MOST_VALUES = 50_000_000  # in the factors of all folds
# Errors need far fewer digits than weights, so a Gram matrix serves up to a higher condition number here.
_WORST_GRAM = 1e10


@dataclass(frozen=True)
class FoldLosses:
    terms: int
    parameters: float
    train: float  # the mean loss on all rows, when fitted on them
    losses: list[float]  # the mean loss of each fold
    total_weights: list[float]  # and its total sample weight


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

    def losses(self, terms: Sequence[Node], method: PenalisedMethod) -> FoldLosses:
        columns = sorted(self._column_of[term] for term in terms)
        expansion = self._expansion(terms, columns) if method.penalised else None

        def fitted(fold: int, weight: float) -> tuple[Floats, float]:
            """Coefficients for the columns and -1 for the target, and the number of parameters."""
            chosen = np.zeros(len(self._basis) + 1)
            chosen[-1] = -1
            if expansion is None:
                chosen[columns], parameters = self._ordinary(fold, columns)
            else:
                qr = _restricted(self._training[fold], columns)
                chosen[columns], parameters = self._penalised(qr, weight, terms, columns, expansion, method)
            return chosen, parameters

        losses, weights = [], []
        for fold, (groups, held) in enumerate(self._folds.splits()):
            if self._weights[held] and (weight := self._weights[groups].sum()):
                errors = self._factors[held] @ fitted(fold, weight)[0]
                losses.append(float(errors @ errors / self._weights[held]))
                weights.append(float(self._weights[held]))
        chosen, parameters = fitted(-1, self._weights.sum())
        errors = self._training[-1] @ chosen
        return FoldLosses(len(terms), parameters, float(errors @ errors / self._weights.sum()), losses, weights)

    def _ordinary(self, fold: int, columns: list[int]) -> tuple[Floats, float]:
        count, factor, known = len(columns), self._training[fold], self._inverses.get(fold)
        is_leading = columns[-1] == count - 1
        if is_leading and known is not None and count <= len(known):
            return known[:count, :count] @ factor[:count, -1], count
        solution = solve_ols(_restricted(factor, columns), self._basis.noise[columns])
        if is_leading and len(solution.independent) == count:
            self._inverses[fold] = solution.inverse_factor
        return solution.coefficients[0], len(solution.independent)

    def _penalised(
        self,
        qr: QR,
        weight: float,
        terms: Sequence[Node],
        columns: list[int],
        expansion: Expansion,
        method: PenalisedMethod,
    ) -> tuple[Floats, float]:
        constant = columns.index(self._basis.span.constant) if self._basis.span.constant in columns else None
        shift = np.zeros(len(columns))
        if method.penalize_constant and constant is not None:
            shift[constant] = self._factored.design.centre  # the penalty is on the constant for the target itself
            qr = QR(qr.factor, qr.projection + qr.factor @ shift, qr.rss)
        penalties = term_penalties(method, terms, qr.factor, expansion, constant, weight)
        shrunk = ElasticNet(qr, expansion, penalties)
        return shrunk.coefficients - shift, shrunk.parameters


def _restricted(factor: Floats, columns: list[int]) -> QR:
    count = len(columns)
    if columns[-1] == count - 1:
        return QR(factor[:count, :count], factor[:count, -1], float(np.sum(factor[count:, -1] ** 2)))
    return QR.of(upper_factor(factor[:, [*columns, -1]]))
