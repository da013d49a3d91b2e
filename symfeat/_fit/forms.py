"""A solution in the solver's basis, written out in each form that a formula can take."""

import dataclasses
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from symfeat._basis.basis import Basis
from symfeat._caching import cached_property
from symfeat._data.table import Floats
from symfeat._errors import DataError
from symfeat._formula.sums import Score, Sum, Tolerance, leading_weight, measured
from symfeat._language.nodes import Node
from symfeat._language.printing import text
from symfeat._model.fitted import Linear, Uncertainty
from symfeat._solvers.problem import Exact, terms_in, to_floats

MOST_WEIGHTS_READ = 500  # nobody reads a longer formula, and finding its form takes time
_SAFE_EXPONENT = 200  # no coefficient is so extreme that this power of two could put it out of range


def _beyond_doubles(values: Sequence[Exact], rounded: Floats) -> list[int]:
    return [i for i, value in enumerate(rounded.tolist()) if not 1e-308 < abs(value) < np.inf and values[i]]


def _unscaled_sum(basis: Basis, coefficients: Sequence[Exact]) -> Sum:
    terms, scales = basis.unscaled
    return Sum(terms, tuple(to_floats(c * scale for c, scale in zip(coefficients, scales, strict=True)).tolist()))


@dataclass(frozen=True)
class Forms:
    """One score's weights, convertible to each printed form."""

    terms: tuple[Node, ...]
    basis: Basis
    column_bounds: Floats
    weights: Sequence[Exact]  # of the terms as written
    effects: Floats | None  # a change d in the basis coefficients moves the fit by the norm of effects @ d, or of d
    tolerance: Tolerance
    boundary_share: float | None = None  # of the tolerance, if the score's zero is a decision boundary

    @cached_property
    def stable(self) -> Sum:
        """What to predict from: centred powers, which are quicker and shorter, unless they cancel much more."""
        basis, centred = self.basis, self.basis.centred
        coefficients = basis.from_terms(self.weights)
        if centred is basis:
            return _unscaled_sum(basis, coefficients)
        simpler = _unscaled_sum(centred, centred.from_terms(self.weights))
        with np.errstate(all="ignore"):
            parts = np.abs(to_floats(coefficients)) @ self.column_bounds
            cancels = not np.abs(simpler.weights) @ centred.peaks() <= 16 * parts
        return _unscaled_sum(basis, coefficients) if cancels else simpler

    def rounded_weights(self) -> Floats:
        """The weights as doubles, once it is sure that doubles can hold them and the stable form."""
        basis, rounded = self.basis, to_floats(self.weights)
        lost = _beyond_doubles(self.weights, rounded)
        is_risky = max(map(abs, basis.exponents)) > _SAFE_EXPONENT
        stable = list(map(operator.mul, basis.from_terms(self.weights), basis.unscaled[1])) if is_risky else []
        if lost or (stable and _beyond_doubles(stable, to_floats(stable))):
            raise DataError(
                f"The weight of {text(self.terms[lost[0] if lost else -1])} is beyond the range of floating point. "
                "Change the units of the inputs, or wrap them in scale()."
            )
        return rounded

    def ways(self) -> list[tuple[tuple[Node, ...], Floats, Floats]]:
        """The terms, the weights and their effects in the plain, the centred and the factored form."""
        in_basis = np.eye(len(self.terms)) if self.effects is None else self.effects
        return [
            (self.terms, to_floats(self.weights), terms_in(in_basis, self.basis.expansion)),
            self._rewritten(self.basis.centred, in_basis),
            self._rewritten(self.basis, in_basis),
        ]

    def score(self) -> Score:
        ranking, ways = self.basis.span.ranking, self.ways()
        plain, centred, factored = (measured(*way, ranking, self.tolerance) for way in ways)
        score = Score(plain, centred, factored, self.stable)
        if self.boundary_share is None:
            return score
        tolerance = dataclasses.replace(self.tolerance, allowed=self.tolerance.allowed * self.boundary_share)
        scaled = []
        for (terms, weights, effects), total in zip(ways, (plain, centred, factored), strict=True):
            leading = leading_weight(total)
            scaled.append(measured(terms, weights / leading, effects * leading, ranking, tolerance))
        return dataclasses.replace(score, boundary=Score(scaled[0], scaled[1], scaled[2], self.stable).shortest())

    def printed_errors(self, score: Score, factor: Floats) -> Floats | None:
        """The errors of the weights in the form that prints, from a factor of the coefficients' covariance."""
        printed = score.shortest()
        if printed.terms == score.plain.terms:
            return None
        other = self.basis.centred if printed is score.centred else self.basis
        with np.errstate(all="ignore"):
            factor = terms_in(np.eye(len(factor)), other.expansion_of(self.basis)) @ factor
            errors: Floats = np.hypot.reduce(factor, axis=1, initial=0.0) * to_floats(other.unscaled[1])
        return errors[np.argsort(self.basis.span.ranking)]

    def _rewritten(self, other: Basis, in_basis: Floats) -> tuple[tuple[Node, ...], Floats, Floats]:
        """The score in another basis of the span, with each column in the place of the term that it stands for."""
        total = _unscaled_sum(other, other.from_terms(self.weights))
        effects = in_basis if other is self.basis else terms_in(in_basis, self.basis.expansion_of(other))
        with np.errstate(all="ignore"):
            effects = effects / to_floats(other.unscaled[1])
        order = np.argsort(self.basis.span.ranking)
        return tuple(total.terms[i] for i in order), np.array(total.weights)[order], effects[:, order]


def linear_body(
    scores: Sequence[Forms], penalties: Floats | None, uncertainty: Callable[[], Uncertainty | None]
) -> Linear:
    weights = np.array([forms.rounded_weights() for forms in scores])

    def printed_errors(body: Linear) -> tuple[Floats | None, ...]:
        if weights.size > MOST_WEIGHTS_READ or body.uncertainty is None:
            return (None,) * len(scores)
        return tuple(map(Forms.printed_errors, scores, body.scores, np.split(body.uncertainty.of_columns, len(scores))))

    return Linear(
        weights,
        np.zeros((2, weights.shape[1])) if penalties is None else penalties,
        lambda: tuple(forms.stable for forms in scores),
        lambda: tuple(forms.score() for forms in scores),
        uncertainty,
        printed_errors,
        lambda: (scores[0].basis, [forms.basis.from_terms(forms.weights) for forms in scores]),
    )
