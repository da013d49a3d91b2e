"""A solution in the solver's basis, written out in each form that a formula can take."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from symfeat._data.table import Floats
from symfeat._design.basis import Basis
from symfeat._formula.sums import Score, Sum, Tolerance, leading_weight, measured
from symfeat._language.nodes import Node
from symfeat._solvers.problem import Exact, terms_in, to_floats


def stable_sum(basis: Basis, weights: Sequence[Exact], coefficients: Sequence[Exact]) -> Sum:
    """What to predict from: centred powers, which are quicker and shorter, unless they cancel much more."""
    centred = basis.centred
    if centred is basis:
        return _unscaled_sum(basis, coefficients)
    simpler = _unscaled_sum(centred, centred.from_terms(weights))
    with np.errstate(all="ignore"):
        # No column of the solver's basis passes 1.
        cancels = not np.abs(simpler.weights) @ centred.peaks() <= 16 * np.abs(to_floats(coefficients)).sum()
    return _unscaled_sum(basis, coefficients) if cancels else simpler


def _unscaled_sum(basis: Basis, coefficients: Sequence[Exact]) -> Sum:
    terms, scales = basis.unscaled
    return Sum(terms, tuple(to_floats(c * scale for c, scale in zip(coefficients, scales, strict=True)).tolist()))


@dataclass(frozen=True)
class Forms:
    terms: tuple[Node, ...]
    basis: Basis
    weights: Sequence[Exact]
    stable: Sum
    effects: Floats | None  # a change d in the basis coefficients moves the fit by the norm of effects @ d, or of d
    tolerance: Tolerance
    boundary_share: float | None = None  # of the tolerance, if the score's zero is a decision boundary

    def __call__(self) -> Score:
        ranking = [pivot.term for pivot in self.basis.span.pivots]
        in_basis = np.eye(len(ranking)) if self.effects is None else self.effects
        ways = [
            (self.terms, to_floats(self.weights), terms_in(in_basis, self.basis.expansion)),
            self._rewritten(self.basis.centred, in_basis, np.argsort(ranking)),
            self._rewritten(self.basis, in_basis, np.argsort(ranking)),
        ]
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

    def _rewritten(self, other: Basis, in_basis: Floats, order: np.ndarray) -> tuple[tuple[Node, ...], Floats, Floats]:
        """In another basis of the span, with each column in the place of the term that it stands for."""
        total = _unscaled_sum(other, other.from_terms(self.weights))
        effects = in_basis if other is self.basis else terms_in(in_basis, self.basis.expansion_of(other))
        with np.errstate(all="ignore"):
            effects = effects / to_floats(other.unscaled[1])
        return tuple(total.terms[i] for i in order), np.array(total.weights)[order], effects[:, order]
