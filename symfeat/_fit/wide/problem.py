"""A plan divided into indicators and other terms, with its first sums, its penalty, and what is redundant."""

import dataclasses
import operator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from symfeat._caching import cached_property
from symfeat._data.table import Floats
from symfeat._families.gaussian import Gaussian
from symfeat._families.method import PenalisedMethod
from symfeat._fit.factorisation import Factorisation
from symfeat._fit.likelihood import Likelihood
from symfeat._fit.penalty import term_penalties
from symfeat._fit.scores import LinearScore, WideScore
from symfeat._language import nodes
from symfeat._language.functions import CONDITIONS
from symfeat._language.nodes import Node
from symfeat._plan.plan import Plan, Wide
from symfeat._rows.levels import Places
from symfeat._rows.sample import Batch
from symfeat._solvers.least_squares import OLS, solve_ols
from symfeat._solvers.newton import Loss
from symfeat._solvers.problem import QR
from symfeat._solvers.schur import Ridge, Schur

_SMALL = 2e7  # rows times terms: up to here a dense fit is affordable, and refines what is delicate in double-double

_WORST_IF_SMALL, _WORST = 1e7, 1e9  # condition numbers of the complement
_EXACT = 1e-11  # of the size of its parts: a combination of columns that is below this on the rows is 0


@dataclass(frozen=True)
class Problem:
    """Least squares on the factorisation's target, which for IRLS is the start."""

    plan: Plan
    wide: Wide
    factored: Factorisation  # of the other terms alone
    method: PenalisedMethod
    redundant: frozenset[int] = frozenset()  # among the indicators and then the columns of the basis

    @cached_property
    def ols(self) -> OLS:
        qr, count = self.factored.qr, len(self.wide.indexed)
        is_kept = [count + column not in self.redundant for column in range(qr.factor.shape[1])]
        return solve_ols(QR(qr.factor * is_kept, qr.projection, qr.rss), self.factored.basis.noise)

    @cached_property
    def whitening(self) -> Floats:
        """The coefficients of the basis are whitening @ coordinates. Under a penalty, a redundant one counts too."""
        redundant = np.delete(np.eye(len(self.factored.basis)), self.ols.independent, axis=1)
        return np.hstack([self.ols.inverse_factor, redundant]) if self.method.penalised else self.ols.inverse_factor

    def coefficients(self, point: Floats) -> Floats:
        return self.whitening @ point[len(self.wide.indexed) :]

    def score(self, offsets: tuple[Node, ...] = (), origin: Floats | None = None) -> WideScore:
        kept = ~np.isin(np.arange(len(self.wide.indexed)), list(self.redundant))
        rest = LinearScore(self.factored.basis, self.whitening, offsets, origin)
        return WideScore(self.wide.indexed, kept, rest, self.factored.sample.table)

    @cached_property
    def squares(self) -> Likelihood:
        """Half the sum of squares, for the target less its centre."""
        design, sample = self.factored.design, self.factored.sample
        target = dataclasses.replace(sample.target, node=nodes.shifted(design.target, design.centre))
        return Likelihood(sample.same_rows(target=target), self.score(), Gaussian())

    @cached_property
    def sums(self) -> Loss:
        """The sums of `squares` where every unknown is 0."""
        return self.squares.sums(np.zeros(len(self.wide.indexed) + self.whitening.shape[1]), True)

    def loss(self, likelihood: Likelihood, point: Floats, with_hessian: bool) -> Loss:
        """The likelihood's loss with the penalty. Least squares has the same Hessian everywhere."""
        schur, is_constant = self.schur, likelihood is self.squares
        value, misclassified, gradient, gram = likelihood.sums(point, with_hessian and not is_constant)
        hessian = schur if is_constant else dataclasses.replace(schur, gram=gram)
        return Loss(value + schur.ridge.value(point), misclassified, gradient + schur.ridge.gradient(point), hessian)

    @cached_property
    def to_weights(self) -> Floats:
        """The weights of the other terms are to_weights @ coordinates."""
        return self.factored.basis.rows_to_terms(self.whitening)

    @cached_property
    def penalties(self) -> Floats:
        """The penalty on each term, as `term_penalties` gives it."""
        method, basis, weight = self.method, self.factored.basis, self.factored.sample.census.weight
        if not method.penalised:
            return np.zeros((2, len(self.plan.terms)))
        terms, factor = self.wide.rest.terms, self.factored.qr.factor
        own = term_penalties(method, terms, factor, basis.expansion, basis.span.constant, weight)
        penalties, shares = np.ones((len(own), len(self.plan.terms))), self.sums.hessian.counts / weight
        variances = np.where(shares < 1 - 1e-15, shares * (1 - shares), shares) if method.standardize else 1.0
        penalties[:, self.wide.others] = own
        penalties[0, self.wide.indexed.places], penalties[1, self.wide.indexed.places] = 0, float(method.l2) * variances
        return penalties

    @cached_property
    def schur(self) -> Schur:
        roots = np.sqrt(self.penalties[1]) * self.penalties[2:].prod(axis=0)
        with np.errstate(all="ignore"):
            root = np.where(roots[self.wide.others, None] > 0, roots[self.wide.others, None] * self.to_weights, 0)
        ridge = Ridge(self.penalties[1, self.wide.indexed.places], root)
        return Schur(self.sums.hessian, ridge, len(self.wide.indexed.categories[0]))

    @property
    def is_small(self) -> bool:
        return self.factored.sample.census.rows * len(self.plan.terms) <= _SMALL

    def is_accurate(self, schur: Schur) -> bool:
        """Whether these sums keep the digits of the standard errors, and no term is nearly redundant."""
        rounding = self.ols.rounding_shares.max(initial=0.0) * schur.condition**0.5
        return bool(schur.condition <= (_WORST_IF_SMALL if self.is_small else _WORST) and rounding < 1e-5)

    @cached_property
    def estimated(self) -> NDArray[np.bool_]:
        """Whether each term gets a weight of its own, and so is not redundant."""
        estimated = np.ones(len(self.plan.terms), bool)
        if not self.method.penalised:
            estimated[self.wide.indexed.places] = self.sums.hessian.counts > 0
            estimated[self.wide.others] = self.factored.basis.terms_of(self.ols.independent)
        return estimated

    @cached_property
    def order(self) -> Places:
        """The indicators and the columns of the basis, as a basis of all the terms would have them."""
        span, places = self.factored.basis.span, self.wide.indexed.places
        stages, within = [1] * len(places), places.tolist()
        for column, pivot in enumerate(span.pivots):
            is_step = all(span.atoms[atom].op in (*CONDITIONS, "isna") for atom, _ in pivot.monomial)
            stages.append(2 if not is_step else 1 if pivot.monomial else 0)
            within.append(self.wide.others[pivot.term] if is_step else column)
        return np.lexsort((within, stages))

    def without_redundant(self) -> "Problem":
        """The problem without the columns that are combinations of earlier ones, if the rows confirm that they are."""
        score, count = self.squares.score, len(self.wide.indexed)
        null = self.schur.null_space(1e-2 / _WORST)
        if not null.size:
            return self
        # A random mixture shows any direction that is not quite null.
        mixed = null @ np.random.default_rng(0).uniform(1, 2, null.shape[1])

        def squares(batch: Batch) -> float:
            return float(batch.weights @ score.values(batch, mixed)[:, 0] ** 2)

        lengths = np.sqrt(self.sums.hessian.diagonal)
        length = self.factored.sample.reduce(squares, operator.add, score.width) ** 0.5
        if not length < _EXACT * np.linalg.norm(lengths * mixed):
            return self
        lengths = np.append(lengths[:count], np.linalg.norm(self.factored.qr.factor, axis=0))
        shares = (lengths[:, None] * np.vstack([null[:count], self.whitening @ null[count:]]))[self.order]
        return dataclasses.replace(self, redundant=frozenset(self.order[_last_rows(shares)].tolist()))


def _last_rows(null: Floats) -> list[int]:
    """The pivots of Gaussian elimination from the bottom up, which are the columns that earlier ones explain."""
    rest, found = np.linalg.qr(null)[0], []
    for _ in range(null.shape[1]):
        row = int(np.flatnonzero(np.einsum("ij,ij->i", rest, rest) > 1e-15)[-1])
        direction = rest[row] / np.linalg.norm(rest[row])
        rest = rest[:row] - np.outer(rest[:row] @ direction, direction)
        found.append(row)
    return found
