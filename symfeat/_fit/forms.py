"""A solution in the solver's basis, written out in each form that a formula can take."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from symfeat._data.table import Floats
from symfeat._design.basis import Basis
from symfeat._formula.sums import Score, Sum, Tolerance, measured
from symfeat._language.nodes import Node
from symfeat._solvers.problem import Exact, terms_in, to_floats


def stable_sum(basis: Basis, weights: Sequence[Exact], coefficients: Sequence[Exact]) -> Sum:
    """What to predict from: centred powers, which are quicker and shorter, unless they cancel much more."""
    centred = basis.centred()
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
    effects: Floats  # a change d in the basis coefficients moves the fit by the norm of effects @ d
    tolerance: Tolerance

    def __call__(self) -> Score:
        ranking = [pivot.term for pivot in self.basis.span.pivots]
        effects = terms_in(self.effects, self.basis.expansion)
        plain = measured(self.terms, to_floats(self.weights), effects, ranking, self.tolerance)
        return Score(plain, self._rewritten(self.basis.centred(), ranking), self._rewritten(self.basis, ranking))

    def _rewritten(self, other: Basis, ranking: list[int]) -> Sum:
        """In another basis of the span, with each column in the place of the term that it stands for."""
        total, order = _unscaled_sum(other, other.from_terms(self.weights)), np.argsort(ranking)
        effects = self.effects if other is self.basis else terms_in(self.effects, self.basis.expansion_of(other))
        with np.errstate(all="ignore"):
            effects = effects / to_floats(other.unscaled[1])
        terms = [total.terms[i] for i in order]
        return measured(terms, np.array(total.weights)[order], effects[:, order], ranking, self.tolerance)
