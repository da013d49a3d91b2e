"""From the formulas that a search met to a short front, and the choice of one."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from symfeat._data.table import Floats
from symfeat._discovery import trees
from symfeat._discovery.fitter import Fitter
from symfeat._discovery.observations import Observations
from symfeat._discovery.probes import Probes
from symfeat._discovery.round import POLE_COST, Round
from symfeat._discovery.search import MOST_LAW_COST, MOST_LAW_ERROR, ROUNDING_ERROR
from symfeat._discovery.snapping import Units, snapped
from symfeat._discovery.trees import Sum
from symfeat._discovery.writing import WrittenFormula

Writer = Callable[[Sum, Fitter], WrittenFormula | None]

MOST_FORMULAS = 10
_CAUTION = 1.3  # The best of many tries flatters itself, so a part must earn somewhat more than its cost.
_ERRORS = 0.5  # A formula is as good as the most accurate if it is within so many standard errors.
_LENIENCY = 0.2  # On few rows a true part may earn less than its cost, so the front goes on at this share of it.
_PLAIN_FAVOUR = 6.0  # A plain formula yields its place only to one of its size that is shorter by so many nats.


class Score(NamedTuple):
    """How well a formula fits the training rows, and predicts those that judge it."""

    gain: float  # This is the training rows' log-likelihood, less that of the constant.
    spare: float  # Each fitted constant takes up the error of one row, which leaves this share of them.
    relative_error: float  # This is a share of the target's standard deviation.
    train_error: float
    validation_error: float
    losses: Floats  # Each row that judges it has one, on the scale of the search.


class Entry(NamedTuple):
    tree: Sum
    formula: WrittenFormula
    score: Score
    length: float  # This is that of its description, with caution.
    is_plain: bool  # A power law and its logarithm stay on the front, although others may be better.


@dataclass
class Judge:
    """The rows by which formulas are fitted, and judged. If none are `held_out`, each row is left out in turn."""

    training: Observations
    held_out: Observations
    whole: Observations
    probes: Probes
    units: Units
    write: Writer

    def __post_init__(self) -> None:
        self._fitter, self._refitter = self.training.fitter(), self.whole.fitter()
        self._validator = self.held_out.fitter() if len(self.held_out) else None

    def front(self, last: Round) -> list[Entry]:
        """Return the front, simplest first. Each formula is larger than all before it."""
        losses, costs, _ = last.pool.figures
        cautious = losses + _CAUTION * costs / last.parsimony
        is_constant = cautious.argmin() == costs.argmin()  # Nothing clearly beats the constant.
        lengths = losses + costs * (1 if len(self.held_out) else _LENIENCY / last.parsimony)
        entries, shortest = list[Entry | None](), math.inf
        for place in np.lexsort((lengths, costs))[: 1 if is_constant else None]:
            if lengths[place] < shortest and (entry := self._entry(last.pool.trees[place], False)):
                shortest = lengths[place]
                entries.append(entry)
        entries += [self._entry(tree, True) for tree in last.plain_formulas() if not is_constant]
        return _undominated([entry for entry in entries if entry])

    def _entry(self, tree: Sum, is_plain: bool) -> Entry | None:
        """Return a formula's entry, unless it fails one of the steps."""
        tree = snapped(tree, self.units, self._fitter, keeps_outermost=self.training.has_classes)
        if not (score := self._score(tree)):
            return None
        # It is the fit on all the rows that users get, so that must be well behaved.
        tree = self._refitter.refine(tree, iterations=100, tolerance=1e-9)[0]
        penalty = self._penalty(tree, score.relative_error, is_plain)
        if penalty == math.inf or not (formula := self.write(tree, self._refitter)):
            return None
        return Entry(tree, formula, score, _CAUTION * trees.cost(tree) + penalty - score.gain * score.spare, is_plain)

    def _score(self, tree: Sum) -> Score | None:
        """Score a formula, unless it lacks a value on some row, or is wild on the rows that are left out."""
        fitter, rows = self._fitter, self.training
        null, fitted = fitter.null_squares, fitter.evaluate(tree)
        if fitted.loss == math.inf:
            return None
        values, roots = fitted.sums[0], fitted.signs[0]
        gain, spare = fitter.nats(null) - fitter.nats(fitted.loss), max(1 - len(fitted.jacobian) / len(rows), 0.0)
        relative_error, train_error = rows.relative_error(values), self._error(rows, values, roots)
        if self._validator is None:
            inflation = 1 / np.maximum(1 - fitter.leverages(tree), 1e-9)
            values, roots = rows.target + (values - rows.target) * inflation, roots * inflation
            if trees.inputs_in(tree) and roots @ roots > 10 * null:
                return None
        elif (held := self._validator.evaluate(tree)).loss < math.inf:
            rows, values, roots = self.held_out, held.sums[0], held.signs[0]
        else:
            return None
        return Score(gain, spare, relative_error, train_error, self._error(rows, values, roots), roots**2)

    def _penalty(self, tree: Sum, error: float, is_plain: bool) -> float:
        """Only a close fit may have a pole, at a price. Only a law may have constants that cannot be told apart."""
        fitter, is_close = self._refitter, error < MOST_LAW_ERROR
        may_be_law = error < ROUNDING_ERROR or (is_close and trees.cost(tree) <= MOST_LAW_COST)
        if not may_be_law and fitter.leverages(tree).sum() < len(fitter.evaluate(tree).jacobian) - 0.5:
            return math.inf
        if self.probes.is_well_behaved(tree, is_law=is_close or is_plain):
            return 0.0
        return POLE_COST if is_close else math.inf

    def _error(self, rows: Observations, values: Floats, roots: Floats) -> float:
        """Return the RMSE in the target's own units, or for two classes the mean NLL."""
        if rows.has_classes:
            return float(np.mean(roots**2)) / 2
        return self.units.target * math.sqrt(np.average((rows.target - values) ** 2, weights=rows.given_weights))

    def chosen(self, front: Sequence[Entry]) -> int:
        """Choose the simplest that held-out rows cannot tell from the most accurate, or else by description length."""
        if not len(self.held_out):
            return min(range(len(front)), key=lambda place: front[place].length)
        least = min((entry.score.losses for entry in front), key=lambda losses: float(losses.sum()))

        def is_as_good(entry: Entry) -> bool:
            excess = entry.score.losses - least
            return bool(excess.mean() <= _ERRORS * excess.std() / math.sqrt(len(excess)) + 1e-20)

        return next(place for place, entry in enumerate(front) if is_as_good(entry))


def _undominated(entries: list[Entry]) -> list[Entry]:
    """Keep one formula of each size, if it is plain or more accurate than all smaller ones."""
    front, most = list[Entry](), -math.inf
    ordered = sorted(entries, key=lambda entry: (entry.formula.size, entry.length - _PLAIN_FAVOUR * entry.is_plain))
    for _, (entry, *_) in itertools.groupby(ordered, key=lambda entry: entry.formula.size):
        if entry.score.gain > most or entry.is_plain:
            front.append(entry)
            most = max(most, entry.score.gain)
    while front[-1].score.gain < most:  # The last is always the most accurate.
        front.pop()
    return front


def thinned(front: Sequence[Entry], kept: int) -> list[int]:
    """Return the places of a few that span the front. Those that gain least on their neighbour go first."""
    places, errors = list(range(len(front))), [entry.score.train_error + 1e-300 for entry in front]
    while len(places) > MOST_FORMULAS:
        gaps = {
            here: math.log(front[after].formula.size / front[before].formula.size)
            + math.log(errors[here] / errors[before]) ** 2
            for before, here, after in zip(places, places[1:], places[2:], strict=False)
            if here != kept and not front[here].is_plain
        }
        places.remove(min(gaps, key=gaps.__getitem__))
    return places
