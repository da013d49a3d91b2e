"""Coordinates in which the design matrix is orthonormal. The iterative solvers work in them."""

from collections.abc import Callable, Sequence

import numpy as np

from symfeat._data.table import Floats
from symfeat._errors import DataError
from symfeat._families.family import Family
from symfeat._families.method import PenalisedMethod
from symfeat._fit.factorisation import Factorisation, factorise
from symfeat._fit.forms import Forms, linear_body
from symfeat._fit.penalty import check_penalised_size, term_penalties
from symfeat._fit.redundancy import exact_expansion
from symfeat._fit.scores import LinearScore
from symfeat._formula.sums import Tolerance
from symfeat._language.nodes import Node, apply, total
from symfeat._model.fitted import Linear, Uncertainty
from symfeat._plan.plan import Plan
from symfeat._rows.sample import Sample
from symfeat._solvers.least_squares import solve_ols
from symfeat._solvers.problem import Exact, exact
from symfeat._solvers.proximal import ElasticNetPenalty

MAX_UNKNOWNS = 10_000
_WELL_CONDITIONED = 1e3


def check_size(terms: int, rows: int, count: int, penalised: bool) -> None:
    """Without a penalty, each of `count` contrasts has at most as many unknowns as there are rows."""
    if penalised:
        check_penalised_size(terms)
    if (unknowns := count * (terms if penalised else min(terms, rows))) > MAX_UNKNOWNS:
        raise DataError(f"This fit has {unknowns:,} weights, and the limit is {MAX_UNKNOWNS:,}. Use fewer terms.")


def factorise_start(plan: Plan, sample: Sample, family: Family, offsets: tuple[Node, ...]) -> Factorisation:
    """The least-squares problem for the family's working response. The solver's own steps make up for its rounding."""
    start = family.working_response(sample)
    return factorise(plan, sample, apply("-", start, total(offsets)) if offsets else start, refined=True)


class Whitening:
    """The coefficients of the basis are matrix @ coordinates. Redundant columns get no coordinate."""

    def __init__(self, plan: Plan, sample: Sample, family: Family) -> None:
        self.factored = factorise_start(plan, sample, family, plan.offsets)
        self.basis, qr = self.factored.basis, self.factored.qr
        ols = solve_ols(qr, self.basis.noise)
        self.matrix = ols.inverse_factor
        if not self.matrix.size:
            raise DataError("Every term is 0 on every row. Add a term that varies, or keep the intercept.")
        self.rank = self.matrix.shape[1]
        self.is_well_conditioned = ols.condition <= _WELL_CONDITIONED
        self.estimated = self.basis.terms_of(ols.independent)
        self.score = LinearScore(self.basis, self.matrix, plan.offsets)
        self.start = self.matrix.T @ (qr.projection @ qr.factor)  # the least-squares fit of the working response
        self._has_boundary = len(family.classes) == 2 and not plan.offsets
        if self._has_boundary and qr.target_squares:
            # This gives the slopes of linear discriminant analysis, which are near the logistic's.
            # Past a factor of 2, Newton's steps may swing about the score of a small group.
            self.start *= qr.target_squares / max(qr.rss, qr.target_squares / 2)

    def weights(self, coordinates: Floats, noise: float = 0.0) -> list[Exact]:
        """The weights of the terms as written. An exact fit gives the rounding of its scores as the `noise`."""
        return self.factored.weights([exact(value) for value in (self.matrix @ coordinates).tolist()], noise)

    def penalties(self, method: PenalisedMethod) -> Floats:
        basis, terms, factor = self.basis, self.factored.plan.terms, self.factored.qr.factor
        weight = self.factored.sample.census.weight
        return term_penalties(method, terms, factor, basis.expansion, basis.span.constant, weight)

    def penalty(self, penalties: Floats, count: int = 1) -> ElasticNetPenalty:
        """The penalty for `count` contrasts, each with its own weights under the same penalty."""
        factor, width = self.factored.qr.factor, len(self.basis)
        expansion, written = (
            [{i + a * width: c for i, c in row.items()} for a in range(count) for row in each]
            for each in (exact_expansion(self.factored, penalties), self.basis.expansion)
        )
        to_coordinates = np.kron(np.eye(count), (factor @ self.matrix).T @ factor).astype(np.float64)
        return ElasticNetPenalty(expansion, np.tile(penalties, count), to_coordinates, written)

    def body(
        self,
        weights: Sequence[list[Exact]],
        tolerance: Tolerance,
        penalties: Floats | None = None,
        uncertainty: Callable[[], Uncertainty | None] = lambda: None,
    ) -> Linear:
        """The body of a model that has these weights for each score."""
        share = 1.0 if self._has_boundary else None
        space = self.factored.plan.terms, self.basis, self.factored.column_bounds
        return linear_body([Forms(*space, row, None, tolerance, share) for row in weights], penalties, uncertainty)
