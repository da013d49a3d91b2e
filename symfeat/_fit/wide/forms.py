"""The forms of a formula with wide categories: those of the other terms, with the indicators put among them."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from symfeat._caching import cached_property
from symfeat._data.table import Floats
from symfeat._fit.forms import MOST_WEIGHTS_READ, Forms
from symfeat._formula.sums import ALL_DIGITS, Score, Sum, Tolerance, leading_weight, measured, rounded
from symfeat._language.nodes import Node
from symfeat._model.fitted import Linear
from symfeat._model.wide import WideUncertainty
from symfeat._rows.levels import Places
from symfeat._solvers.jacobian import Gram


@dataclass(frozen=True)
class WideForms:
    levels: Floats  # the weights of the indicators
    others: Forms
    uncertainty: WideUncertainty
    order: Places  # of the indicators and the basis in the stable form
    # A model must not keep its rows, and these three are all that the forms need of them.
    gram: Gram  # of the indicators and the coordinates
    axes: Floats  # the coordinates' own columns, in the rows of the other terms' QR factor
    weight: float

    def body(self, penalties: Floats) -> Linear:
        basis, weights = self.others.basis, np.append(self.levels, self.others.rounded_weights())
        return Linear(
            weights[None, self.uncertainty.unknowns.ranks],
            penalties,
            lambda: (self._stable,),
            lambda: (self._score,),
            lambda: self.uncertainty,
            self._printed_errors,
            lambda: (basis, [basis.from_terms(self.others.weights)]),
        )

    def _merged(self, levels: Floats, others: Sum, order: np.ndarray) -> Sum:
        terms = self.uncertainty.columns[: len(levels)] + others.terms
        weights = np.append(levels, others.weights)[order]
        return Sum(tuple(map(terms.__getitem__, order.tolist())), tuple(weights.tolist()))

    @cached_property
    def _stable(self) -> Sum:
        return self._merged(self.levels, self.others.stable, self.order)

    @cached_property
    def _shown(self) -> Floats:
        """The weights of the indicators, with 0 for any that is only rounding."""
        sizes, tolerance = np.abs(self.levels), self.others.tolerance
        if tolerance.order == 2:
            sizes = sizes * np.sqrt(self.gram.counts / self.weight)
        return np.where(sizes > tolerance.negligible / np.sqrt(len(sizes)), self.levels, 0.0)

    def _changes(self, leading: float) -> Floats:
        """How the indicators' weights change if they are divided by `leading` and rounded to each number of digits."""
        shown = self._shown[:, None] / leading
        with np.errstate(all="ignore"):
            units = 10 ** (np.floor(np.log10(np.abs(shown))) - np.arange(ALL_DIGITS))
            return np.asarray(np.nan_to_num(np.round(shown / units) * units) * leading - self.levels[:, None])

    def _measured(self, way: tuple[tuple[Node, ...], Floats, Floats], leading: float, tolerance: Tolerance) -> Sum:
        """The sum that `measured` would give for all the terms."""
        terms, weights, effects = way[0], way[1] / leading, way[2] * leading
        own = measured(terms, weights, effects, self.others.basis.span.ranking, tolerance)
        changes = self._changes(leading)
        with np.errstate(all="ignore"):
            if tolerance.order == 1:
                added = 2 * np.abs(changes).sum(axis=0)  # a basis of all the terms has half of each indicator
            else:
                moves = effects @ (np.array([rounded(own.weights, d + 1) for d in range(ALL_DIGITS)]) - weights).T
                added = self._distances(changes, moves) - np.linalg.norm(moves, axis=0)
            errors = np.nan_to_num(own.errors + (added + 2.0**-52 * np.abs(self.levels).max()) / tolerance.allowed)
        total = self._merged(self._shown / leading, own, self.uncertainty.unknowns.ranks)
        return dataclasses.replace(total, errors=tuple(errors.tolist()))

    def _distances(self, changes: Floats, moves: Floats) -> Floats:
        """The RMS by which the fit moves. `moves` are the effects of the changes in the other terms."""
        gram, axes, weight = self.gram, self.axes, self.weight
        products = axes @ (gram.cross[:, : axes.shape[1]].T @ changes) / weight**0.5
        of_levels = (gram.among_levels(changes) * changes).sum(axis=0) / weight
        return np.asarray(np.sqrt(np.maximum(of_levels + (moves * (moves + 2 * products)).sum(axis=0), 0)))

    @cached_property
    def _score(self) -> Score:
        ways, tolerance, share = self.others.ways(), self.others.tolerance, self.others.boundary_share
        plain, centred, factored = (self._measured(way, 1.0, tolerance) for way in ways)
        score = Score(plain, centred, factored, self._stable)
        if share is None:
            return score
        tolerance = dataclasses.replace(tolerance, allowed=tolerance.allowed * share)
        leading = map(leading_weight, (plain, centred, factored))
        scaled = [self._measured(*pair, tolerance) for pair in zip(ways, leading, strict=True)]
        return dataclasses.replace(score, boundary=Score(scaled[0], scaled[1], scaled[2], self._stable).shortest())

    def _printed_errors(self, body: Linear) -> tuple[Floats | None]:
        if body.weights.size > MOST_WEIGHTS_READ or (uncertainty := body.uncertainty) is None:
            return (None,)
        places, score = self.uncertainty.unknowns.others.tolist(), self._score
        own = Score(score.plain.only(places), score.centred.only(places), score.factored.only(places), score.stable)
        factor = uncertainty.net(uncertainty.for_columns(range(len(self.levels), body.weights.size)))
        if (others := self.others.printed_errors(own, factor)) is None:
            return (None,)
        errors = np.nan_to_num(uncertainty.errors)
        errors[places] = others
        return (errors,)
