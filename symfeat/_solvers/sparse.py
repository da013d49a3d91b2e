"""Subset selection: a beam search over subsets of every size, ranked by an extended BIC."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import TypeAlias

import gmpy2
import numpy as np

from symfeat._solvers.active_set import remove_from_inverse_factor
from symfeat._solvers.linalg import Floats, gram_schmidt, project_out, upper_inverse
from symfeat._solvers.problem import QR, Expansion
from symfeat._solvers.scaled import ScaledBasis, ScaledTerms

Subset: TypeAlias = tuple[int, ...]  # sorted

_DEPENDENT = 1e-12  # a unit column nearer than this to the span of others counts as dependent on them
_ROUNDING = 32 * float(np.finfo(float).eps)
_WIDEST_BEAM = 24
_SIZES_AROUND_BEST = 4


def select_terms(
    qr: QR,
    expansion: Expansion,
    *,
    rows: int,
    keep: Sequence[int],
    max_terms: int | None,
    complexity: Sequence[int],
    target_norm: float,
) -> list[int]:
    """The sorted indices of `keep` and of at most `max_terms` other terms, chosen to minimise the criterion."""
    kept = sorted(set(keep))
    if len(kept) == len(expansion) or not qr.projection.any():
        return kept
    basis = ScaledBasis(qr)
    with gmpy2.context(precision=70):
        columns = basis.factor @ ScaledTerms(basis, expansion).rounded().T
    q = _independent(columns, kept)[1]
    target = project_out(basis.projection, q)
    columns = project_out(columns, q)
    norms = np.linalg.norm(columns, axis=0)
    # Simplest first, so that every later tie goes to the simpler term.
    usable = sorted(np.flatnonzero(norms > _DEPENDENT / 10).tolist(), key=lambda term: (complexity[term], term))
    dof = rows - q.shape[1]
    max_size = min(len(usable), dof - 1, len(usable) if max_terms is None else max_terms)
    if max_size <= 0:
        return kept

    problem = _Regression(
        columns[:, usable] / norms[usable],
        target,
        least_rss=(math.sqrt(max(qr.rss, 0.0)) / basis.target_scale) ** 2 + basis.truncated_rss,
        target_norm=max(target_norm / basis.target_scale, 0.5),
    )
    # The best of p useless terms gains about 2*log(p) by chance, so a term must gain clearly more than that.
    search = _BeamSearch(problem, dof, max_size, term_cost=math.log(rows) + 2.5 * math.log(len(usable)))
    chosen = search.run([complexity[term] for term in usable])
    return sorted(kept + [usable[position] for position in chosen])


def _independent(columns: Floats, terms: Sequence[int]) -> tuple[Subset, Floats]:
    """Those of the terms that add to the span of the ones before them, and a basis of that span."""
    places, basis = gram_schmidt(columns[:, terms], np.zeros(len(terms)), _DEPENDENT)
    return tuple(terms[place] for place in places), basis


class _Regression:
    """A design matrix of unit columns and a target, both with the kept terms projected out."""

    def __init__(self, columns: Floats, target: Floats, *, least_rss: float, target_norm: float) -> None:
        self.columns, self.target = np.asfortranarray(columns), target
        self.least_rss, self.target_norm = least_rss, target_norm
        self.gram = self.columns.T @ self.columns
        self.rss_floor = (_ROUNDING * target_norm) ** 2


class _SubsetFit:
    """Least squares on one subset by QR, from which the RSS of each neighbouring subset follows by an update."""

    def __init__(self, problem: _Regression, subset: Subset) -> None:
        self.problem, self.terms = problem, list(subset)
        self.q, r = np.linalg.qr(problem.columns[:, self.terms])
        self.independent = bool((abs(np.diagonal(r)) > _DEPENDENT / 10).all())
        if not self.independent:
            self.rss = math.inf
            return
        self.inverse = upper_inverse(r)
        self.weights = self.inverse @ (problem.target @ self.q)
        self.residual = project_out(problem.target, self.q)
        self.rss = float(self.residual @ self.residual) + problem.least_rss
        # Rounding error grows with the weights; the cap stops huge ones from passing as an exact fit.
        self.rounding = _ROUNDING * (problem.target_norm + min(float(abs(self.weights).sum()), 1e4))
        if self.rss <= self.rounding**2:
            self.rss = problem.rss_floor

    def regress_columns(self) -> tuple[Floats, Floats, Floats]:
        """Regress every column on the subset.

        Returns the coefficients, the squared distance from the subset's span (a Schur complement of the Gram matrix;
        0 if dependent, infinite for a member), and the column's inner product with the residual.
        """
        problem = self.problem
        projections = self.inverse.T @ problem.gram[self.terms]
        coefficients = self.inverse @ projections
        schur = 1 - np.einsum("ij,ij->j", projections, projections)
        correlations = self.residual @ problem.columns
        amplification = 1 + np.einsum("ij,ij->j", coefficients, coefficients)
        schur[self.terms] = math.inf
        # The Gram matrix squares the condition number, so nearly dependent terms are done again from the columns.
        inexact = np.flatnonzero(schur < 1e-11 * amplification)
        if len(inexact):
            coefficients[:, inexact] = self.inverse @ (self.q.T @ problem.columns[:, inexact])
            orthogonal = project_out(problem.columns[:, inexact], self.q)
            squares = np.einsum("ij,ij->j", orthogonal, orthogonal)
            tolerance = _DEPENDENT**2 + _ROUNDING**2 * (coefficients[:, inexact] ** 2).sum(axis=0)
            schur[inexact] = np.where(squares > tolerance, squares, 0.0)
            correlations[inexact] = self.residual @ orthogonal
        return coefficients, schur, correlations

    def neighbours(self) -> tuple[Floats, Floats, Floats]:
        """The RSS after adding each term, after dropping each member, and after swapping each member for each term."""
        coefficients, schur, correlations = self.regress_columns()
        excluded = (schur == 0) | (schur == math.inf)  # the same span again is no progress
        schur[excluded] = 1.0
        # Dropping a member takes one direction out of the span. These are the components along it.
        distances = 1 / np.linalg.norm(self.inverse, axis=1)
        of_target, of_columns = self.weights * distances, coefficients * distances[:, None]
        added = self.rss - correlations**2 / schur
        dropped = self.rss + of_target**2
        swapped = dropped[:, None] - (correlations + of_target[:, None] * of_columns) ** 2 / (schur + of_columns**2)
        added[excluded] = swapped[:, excluded] = math.inf
        return added, dropped, swapped


class _BeamSearch:
    """Keeps the best few subsets of each size, and visits their neighbours until none of those is new."""

    def __init__(self, problem: _Regression, dof: int, max_size: int, *, term_cost: float) -> None:
        self.problem, self.dof, self.max_size, self.term_cost = problem, dof, max_size, term_cost
        self.beams: defaultdict[int, dict[Subset, float]] = defaultdict(dict)  # by size; the RSS may be an estimate
        self.visited: dict[Subset, float] = {}
        self.best: Subset = ()
        self.best_score = math.inf

    def score(self, size: int, rss: float) -> float:
        # Dividing by the degrees of freedom left, not by the rows, keeps a near-interpolation from winning.
        return math.log(max(rss, self.problem.rss_floor)) + size * self.term_cost / (self.dof - size)

    def could_win(self, size: int) -> bool:
        return size <= self.max_size and self.score(size, self.problem.least_rss) < self.best_score

    def width(self, size: int) -> int:
        """Narrower where a visit costs more. It never depends on the clock, so neither does the result."""
        size = max(size, len(self.best))
        cost = (self.problem.columns.size + 40 * size * len(self.problem.gram)) / 2e5 + (size / 12) ** 2
        return max(3, min(_WIDEST_BEAM, int(4 * _WIDEST_BEAM / (1 + cost))))

    def run(self, complexity: Sequence[int]) -> Subset:
        self._offer_backward_path(self._forward_path())
        if len(self.problem.gram) <= min(400, self.dof - 1):
            self._offer_backward_path(_independent(self.problem.columns, range(len(self.problem.gram)))[0])
        while pending := self._pending():
            for subset in pending:
                self._visit(subset)
        return self._simplest_of_best(complexity)

    def _pending(self) -> list[Subset]:
        """The best subset not yet visited in each beam that is near the best size."""
        leaders = {size: min(beam.values()) for size, beam in self.beams.items() if beam}
        centre = min(leaders, key=lambda size: (self.score(size, leaders[size]), size))
        pending = []
        for size in range(max(0, centre - 2 * _SIZES_AROUND_BEST), centre + _SIZES_AROUND_BEST + 1):
            beam = self.beams[size]
            ranked = sorted(beam, key=beam.__getitem__)[: self.width(size)]
            self.beams[size] = {subset: beam[subset] for subset in ranked}
            if self.could_win(size - 1) or size <= len(self.best):
                pending += [subset for subset in ranked if subset not in self.visited][:1]
        return pending

    def _forward_path(self) -> Subset:
        """Forward selection, far past the best size: many terms of like effect pay off only once most are in."""
        subset: Subset = ()
        while (added := self._visit(subset)) is not None and added.min() < math.inf:
            if not self.could_win(len(subset) + 1) or len(subset) > 2 * len(self.best) + 100:
                break
            subset = _with(subset, int(np.argmin(added)))
        return subset

    def _offer_backward_path(self, subset: Subset) -> None:
        """Backward elimination, which finds terms that help only together."""
        fit = _SubsetFit(self.problem, subset)
        if not fit.independent:
            return
        terms, inverse, weights, rss = fit.terms, fit.inverse, fit.weights, fit.rss
        while terms:
            if len(terms) <= self.max_size:
                self._offer(tuple(sorted(terms)), rss)
            variances = np.einsum("ij,ij->i", inverse, inverse)
            least = int(np.argmin(weights**2 / variances))
            rss += float(weights[least] ** 2 / variances[least])
            weights = weights - inverse @ inverse[least] * (weights[least] / variances[least])
            remove_from_inverse_factor(inverse, least)
            terms[least], weights[least] = terms[-1], weights[-1]
            terms, inverse, weights = terms[:-1], inverse[:-1, :-1], weights[:-1]

    def _offer(self, subset: Subset, rss: float) -> None:
        if subset not in self.visited:
            self.beams[len(subset)][subset] = max(rss, self.problem.rss_floor)

    def _visit(self, subset: Subset) -> Floats | None:
        """Fit a subset and offer its best neighbours. Returns the RSS after adding each term."""
        fit, size = _SubsetFit(self.problem, subset), len(subset)
        self.visited[subset] = self.beams[size][subset] = fit.rss
        if not fit.independent:
            return None
        if self.score(size, fit.rss) < self.best_score:
            self.best, self.best_score = subset, self.score(size, fit.rss)
        added, dropped, swapped = fit.neighbours()
        for position in self._promising(dropped, size - 1):
            self._offer(_without(subset, position), dropped[position])
        if fit.rss <= self.problem.rss_floor:
            return None
        for index in self._promising(swapped.ravel(), size):
            position, term = divmod(index, len(added))
            self._offer(_with(_without(subset, position), term), swapped[position, term])
        if size < self.max_size:
            for term in self._promising(added, size + 1):
                self._offer(_with(subset, term), added[term])
        return added

    def _promising(self, estimates: Floats, size: int) -> list[int]:
        width, known = self.width(size), sorted(self.beams[size].values())
        better = np.flatnonzero(estimates < (known[width - 1] if len(known) >= width else math.inf))
        return [int(index) for index in better[np.argsort(estimates[better], kind="stable")[:width]]]

    def _simplest_of_best(self, complexity: Sequence[int]) -> Subset:
        """Among the subsets that fit as well as the best, to rounding, the one that is simplest as written."""
        best = _SubsetFit(self.problem, self.best)
        limit = (math.sqrt(best.rss) + best.rounding) ** 2
        ties = [subset for subset, rss in self.visited.items() if len(subset) == len(self.best) and rss <= limit]
        for subset in list(ties):
            in_span = np.flatnonzero(_SubsetFit(self.problem, subset).regress_columns()[1] == 0).tolist()
            simplest = _independent(self.problem.columns, sorted([*subset, *in_span]))[0]
            if len(simplest) == len(subset) and _SubsetFit(self.problem, simplest).rss <= limit * (1 + 1e-9):
                ties.append(simplest)
        return min(ties, key=lambda subset: (sum(complexity[term] for term in subset), subset))


def _with(subset: Subset, term: int) -> Subset:
    return tuple(sorted((*subset, term)))


def _without(subset: Subset, position: int) -> Subset:
    return subset[:position] + subset[position + 1 :]
