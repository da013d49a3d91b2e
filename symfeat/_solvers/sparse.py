"""Choose the few terms that matter: a beam search over subsets of every size, ranked by an extended BIC."""

import math
from collections import defaultdict
from collections.abc import Sequence
from decimal import Context, localcontext
from typing import TypeAlias

import numpy as np

from symfeat._solvers.active_set import remove_from_inverse_factor
from symfeat._solvers.problem import Expansion, Floats, Triangle
from symfeat._solvers.scaled import ScaledBasis, ScaledTerms

Subset: TypeAlias = tuple[int, ...]  # sorted

_DEPENDENT = 1e-12  # the least that a term of unit length must add to the span of others
_ROUNDING = 32 * float(np.finfo(float).eps)
_WIDEST_BEAM = 24
_SIZES_AROUND_BEST = 4


def select_terms(
    triangle: Triangle,
    expansion: Expansion,
    *,
    rows: int,
    keep: Sequence[int],
    max_terms: int | None,
    complexity: Sequence[int],
    target_norm: float,
) -> list[int]:
    """The sorted indices of `keep` and of at most `max_terms` other terms that earn their place."""
    kept = sorted(set(keep))
    if len(kept) == len(expansion) or not triangle.projection.any():
        return kept
    basis = ScaledBasis(triangle)
    with localcontext(Context(prec=20)):
        columns = basis.factor @ ScaledTerms(basis, expansion, np.zeros(len(expansion))).rounded().T
    spanned = _orthonormal(columns, kept)[1]
    target = _remainder(basis.projection, spanned)
    columns = _remainder(columns, spanned)
    lengths = np.linalg.norm(columns, axis=0)
    # Simplest first, so that every later tie goes to the simpler term.
    usable = sorted(np.flatnonzero(lengths > _DEPENDENT / 10).tolist(), key=lambda term: (complexity[term], term))
    freedom = rows - spanned.shape[1]
    most = min(len(usable), freedom - 1, len(usable) if max_terms is None else max_terms)
    if most <= 0:
        return kept

    problem = _Regression(
        columns[:, usable] / lengths[usable],
        target,
        leftover=(math.sqrt(max(triangle.leftover, 0.0)) / basis.target_scale) ** 2 + basis.dropped,
        target_norm=max(target_norm / basis.target_scale, 0.5),
    )
    # The best of p useless terms gains about 2*log(p) by chance, so a term must gain clearly more than that.
    search = _Search(problem, freedom, most, term_cost=math.log(rows) + 2.5 * math.log(len(usable)))
    search.run()
    chosen = search.simplest_of_best([complexity[term] for term in usable])
    return sorted(kept + [usable[position] for position in chosen])


def _remainder(values: Floats, orthonormal: Floats) -> Floats:
    for _ in range(2):  # the second pass removes the rounding of the first
        values = values - orthonormal @ (orthonormal.T @ values)
    return values


def _orthonormal(columns: Floats, order: Sequence[int]) -> tuple[list[int], Floats]:
    """The terms in `order` that add to the span of those before them, and a basis of that span."""
    taken: list[int] = []
    spanned = np.zeros((len(columns), 0))
    for term in order:
        new = _remainder(columns[:, term], spanned)
        length = np.linalg.norm(new)
        if length > _DEPENDENT:
            taken.append(term)
            spanned = np.column_stack([spanned, new / length])
    return taken, spanned


class _Regression:
    """Unit columns and a target, both with the kept terms projected out."""

    def __init__(self, columns: Floats, target: Floats, *, leftover: float, target_norm: float) -> None:
        self.columns, self.target = np.asfortranarray(columns), target
        self.leftover, self.target_norm = leftover, target_norm
        self.products = self.columns.T @ self.columns
        self.floor = (_ROUNDING * target_norm) ** 2


class _Fit:
    """Least squares on one subset, from which that on each neighbouring subset follows cheaply."""

    def __init__(self, problem: _Regression, subset: Subset) -> None:
        self.problem, self.terms = problem, list(subset)
        self.spanned, triangle = np.linalg.qr(problem.columns[:, self.terms])
        self.independent = bool((abs(np.diagonal(triangle)) > _DEPENDENT / 10).all())
        if not self.independent:
            self.rss = math.inf
            return
        self.inverse = np.linalg.inv(triangle)
        self.weights = self.inverse @ (problem.target @ self.spanned)
        self.residual = _remainder(problem.target, self.spanned)
        self.rss = float(self.residual @ self.residual) + problem.leftover
        # Terms that cancel round more coarsely than the target; the cap stops wild weights passing as an exact fit.
        self.rounding = _ROUNDING * (problem.target_norm + min(float(abs(self.weights).sum()), 1e4))
        if self.rss <= self.rounding**2:
            self.rss = problem.floor

    def imitations(self) -> tuple[Floats, Floats, Floats]:
        """For every term: the subset's weights that imitate it, the square of what they miss, and its pull."""
        problem = self.problem
        overlaps = self.inverse.T @ problem.products[self.terms]
        weights = self.inverse @ overlaps
        missed = 1 - np.einsum("ij,ij->j", overlaps, overlaps)
        pull = self.residual @ problem.columns
        size = 1 + np.einsum("ij,ij->j", weights, weights)
        missed[self.terms] = math.inf
        # Cross-products square the condition, so nearly dependent terms are done again from the columns.
        doubtful = np.flatnonzero(missed < 1e-11 * size)
        if len(doubtful):
            weights[:, doubtful] = self.inverse @ (self.spanned.T @ problem.columns[:, doubtful])
            remainders = _remainder(problem.columns[:, doubtful], self.spanned)
            squares = np.einsum("ij,ij->j", remainders, remainders)
            noise = _DEPENDENT**2 + _ROUNDING**2 * (weights[:, doubtful] ** 2).sum(axis=0)
            missed[doubtful] = np.where(squares > noise, squares, 0.0)
            pull[doubtful] = self.residual @ remainders
        return weights, missed, pull

    def neighbours(self) -> tuple[Floats, Floats, Floats]:
        """The RSS after adding each term, after dropping each member, and after swapping each member for each term."""
        weights, missed, pull = self.imitations()
        barred = (missed == 0) | (missed == math.inf)  # the same span again is no progress
        missed[barred] = 1.0
        own_length = 1 / np.linalg.norm(self.inverse, axis=1)
        lost, freed = self.weights * own_length, weights * own_length[:, None]
        added = self.rss - pull**2 / missed
        dropped = self.rss + lost**2
        swapped = dropped[:, None] - (pull + lost[:, None] * freed) ** 2 / (missed + freed**2)
        added[barred] = swapped[:, barred] = math.inf
        return added, dropped, swapped


class _Search:
    """Keeps the best few subsets of each size, and visits their neighbours until none of those is new."""

    def __init__(self, problem: _Regression, freedom: int, most: int, *, term_cost: float) -> None:
        self.problem, self.freedom, self.most, self.term_cost = problem, freedom, most, term_cost
        self.beams: defaultdict[int, dict[Subset, float]] = defaultdict(dict)  # by size; the RSS may be an estimate
        self.visited: dict[Subset, float] = {}
        self.best: Subset = ()
        self.best_score = math.inf

    def score(self, size: int, rss: float) -> float:
        # Dividing by the degrees of freedom left, not by the rows, keeps a near-interpolation from winning.
        return math.log(max(rss, self.problem.floor)) + size * self.term_cost / (self.freedom - size)

    def could_win(self, size: int) -> bool:
        return size <= self.most and self.score(size, self.problem.leftover) < self.best_score

    def width(self, size: int) -> int:
        """Narrower where a visit costs more. It never depends on the clock, so neither does the result."""
        size = max(size, len(self.best))
        cost = (self.problem.columns.size + 40 * size * len(self.problem.products)) / 2e5 + (size / 12) ** 2
        return max(3, min(_WIDEST_BEAM, int(4 * _WIDEST_BEAM / (1 + cost))))

    def run(self) -> None:
        self._offer_backward_path(self._forward_path())
        if len(self.problem.products) <= min(400, self.freedom - 1):
            self._offer_backward_path(tuple(_orthonormal(self.problem.columns, range(len(self.problem.products)))[0]))
        while pending := self._pending():
            for subset in pending:
                self._visit(subset)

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
        """Greedy steps far past the best size: many terms of like effect pay off only once most of them are in."""
        subset: Subset = ()
        while (added := self._visit(subset)) is not None and added.min() < math.inf:
            if not self.could_win(len(subset) + 1) or len(subset) > 2 * len(self.best) + 100:
                break
            subset = _with(subset, int(np.argmin(added)))
        return subset

    def _offer_backward_path(self, subset: Subset) -> None:
        """Drop the least useful term again and again, which finds terms that help only together."""
        fit = _Fit(self.problem, subset)
        if not fit.independent:
            return
        terms, inverse, weights, rss = fit.terms, fit.inverse, fit.weights, fit.rss
        while terms:
            if len(terms) <= self.most:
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
            self.beams[len(subset)][subset] = max(rss, self.problem.floor)

    def _visit(self, subset: Subset) -> Floats | None:
        """Fit a subset and offer its best neighbours. Returns the RSS after adding each term."""
        fit, size = _Fit(self.problem, subset), len(subset)
        self.visited[subset] = self.beams[size][subset] = fit.rss
        if not fit.independent:
            return None
        if self.score(size, fit.rss) < self.best_score:
            self.best, self.best_score = subset, self.score(size, fit.rss)
        added, dropped, swapped = fit.neighbours()
        for position in self._promising(dropped, size - 1):
            self._offer(_without(subset, position), dropped[position])
        if fit.rss <= self.problem.floor:
            return None
        for index in self._promising(swapped.ravel(), size):
            position, term = divmod(index, len(added))
            self._offer(_with(_without(subset, position), term), swapped[position, term])
        if size < self.most:
            for term in self._promising(added, size + 1):
                self._offer(_with(subset, term), added[term])
        return added

    def _promising(self, estimates: Floats, size: int) -> list[int]:
        width, known = self.width(size), sorted(self.beams[size].values())
        better = np.flatnonzero(estimates < (known[width - 1] if len(known) >= width else math.inf))
        return [int(index) for index in better[np.argsort(estimates[better], kind="stable")[:width]]]

    def simplest_of_best(self, complexity: Sequence[int]) -> Subset:
        """Among the subsets that fit as well as the best, to rounding, the one that is simplest as written."""
        best = _Fit(self.problem, self.best)
        limit = (math.sqrt(best.rss) + best.rounding) ** 2
        ties = [subset for subset, rss in self.visited.items() if len(subset) == len(self.best) and rss <= limit]
        for subset in list(ties):
            in_span = np.flatnonzero(_Fit(self.problem, subset).imitations()[1] == 0).tolist()
            simplest = tuple(_orthonormal(self.problem.columns, sorted([*subset, *in_span]))[0])
            if len(simplest) == len(subset) and _Fit(self.problem, simplest).rss <= limit * (1 + 1e-9):
                ties.append(simplest)
        return min(ties, key=lambda subset: (sum(complexity[term] for term in subset), subset))


def _with(subset: Subset, term: int) -> Subset:
    return tuple(sorted((*subset, term)))


def _without(subset: Subset, position: int) -> Subset:
    return subset[:position] + subset[position + 1 :]
