"""Least squares from start to finish: plain, penalised or sparse."""

import dataclasses
import functools
import math
from dataclasses import dataclass

import numpy as np

from symfeat._compiler.horner import nested_sum
from symfeat._data.table import Floats
from symfeat._design.basis import Basis
from symfeat._design.reduction import reduce_rows
from symfeat._design.sample import Batch
from symfeat._design.scoring import residuals
from symfeat._design.squares import Squares
from symfeat._design.task import Task, numeric_range
from symfeat._errors import DataError, counted, warn
from symfeat._fit.forms import Forms
from symfeat._fit.shared import (
    SHRINKAGE_NOTE,
    estimated_terms,
    fitted_on,
    penalties,
    uncertainty,
    warn_doubtful,
    warn_redundant,
    with_vc_bound,
)
from symfeat._formula.sums import Tolerance
from symfeat._language.nodes import ONE
from symfeat._model.fitted import Fitted, Linear
from symfeat._model.report import Report, explained, gaussian_nll
from symfeat._solvers.least_squares import Solution, refine, solve
from symfeat._solvers.methods import LeastSquares, Method, Sparse
from symfeat._solvers.penalised import solve_penalised
from symfeat._solvers.problem import Exact, Triangle, combined, exact, to_float, to_floats
from symfeat._solvers.sparse import select_terms

# Rows times terms: below the first, double-double refinement costs nothing; above the second, too much.
_ALWAYS_DOUBLED, _NEVER_DOUBLED = 2e5, 2e7


@dataclass(frozen=True)
class Reduced:
    """A task after its passes over the rows."""

    task: Task
    squares: Squares
    triangle: Triangle
    products_condition: float
    middle: float  # of the targets
    signs: bool  # whether the targets lie in -1..1 and reach both, so that they may be labels

    @classmethod
    def of(cls, task: Task, *, centre: bool = True, refined: bool = True) -> "Reduced":
        low, high = numeric_range(task.sample, task.target)
        if not 1e-140 < (max(-low, high) or 1) < 1e140:
            raise DataError(f"The target reaches {max(low, high, key=abs):g}, too extreme to square. Change its units.")
        offset = low / 2 + high / 2 if centre and ONE in task.bound.terms else 0.0
        found = reduce_rows(task, task.target.node, offset, refined=refined)
        return cls(
            task,
            found.squares,
            Triangle.from_qr(found.factors[0]),
            found.condition,
            low / 2 + high / 2,
            (low, high) == (-1, 1),
        )

    @property
    def basis(self) -> Basis:
        return self.squares.basis

    def with_offset(self, weights: list[Exact]) -> list[Exact]:
        """The weights for the target itself, from those for the target less its offset."""
        offset, terms = exact(self.squares.offset), self.task.bound.terms
        return [weight + offset if term is ONE else weight for weight, term in zip(weights, terms, strict=True)]

    @functools.cached_property
    def variation(self) -> tuple[float, bool]:
        """The target's sum of squares about its mean, and whether the terms span the constant."""
        triangle, weight = self.triangle, self.task.sample.census.weight
        if self.basis.span.constant is not None:
            ones = triangle.factor[:, self.basis.span.constant]
            rest = triangle.projection - ones * (ones @ triangle.projection) / (ones @ ones)
            return float(rest @ rest) + triangle.leftover, True
        # They may still do so on these rows, as a full set of dummy columns does.
        sums, squares = self.squares.sums(self.middle)
        ones = solve(triangle, self.basis.noise).inverse_factor.T @ sums[:-1]
        return max(squares - float(sums[-1]) ** 2 / weight, 0.0), bool(ones @ ones > weight * (1 - 1e-13))


@dataclass(frozen=True)
class Estimate:
    weights: list[Exact]
    coefficients: Floats  # on the basis, for the target less its offset
    factor: Floats  # of the basis coefficients' covariance, at unit noise
    squares: float
    parameters: float
    estimated: list[bool]
    notes: tuple[str, ...] = ()
    penalties: Floats | None = None


def fit_least_squares(task: Task, method: LeastSquares) -> Fitted:
    if method.penalised:
        reduced = Reduced.of(task, centre=not method.penalize_constant, refined=False)
        return _fitted(reduced, _penalised(reduced, method), method)
    reduced = Reduced.of(task)
    estimate = _ordinary(reduced)
    warn_redundant(task, reduced.basis, estimate.estimated)
    return _fitted(reduced, estimate, method)


def fit_sparse(task: Task, method: Sparse) -> Fitted:
    chosen = _sparse_terms(Reduced.of(task, refined=False), method)
    reduced = Reduced.of(task.keeping(chosen))
    note = (
        f"Sparse kept {len(chosen):,} of {counted(len(task.bound.terms), 'term')}. The same rows chose them, so the "
        "standard errors and p-values are optimistic."
    )
    fitted = _fitted(reduced, dataclasses.replace(_ordinary(reduced), notes=(note,)), method)
    if fitted.report.vc_dimension is None:
        return fitted
    return dataclasses.replace(fitted, report=with_vc_bound(fitted.report, len(task.bound.terms)))  # all had a chance


def _sparse_terms(reduced: Reduced, method: Sparse) -> list[int]:
    terms, census = reduced.task.bound.terms, reduced.task.sample.census
    size = math.sqrt(reduced.triangle.size) + abs(reduced.squares.offset) * census.weight**0.5
    chosen = select_terms(
        reduced.triangle,
        reduced.basis.expansion,
        rows=census.rows,
        keep=[i for i, term in enumerate(terms) if term is ONE],
        max_terms=method.max_terms,
        complexity=[term.size for term in terms],
        target_norm=size,
    )
    if not chosen:
        warn("No term explains the target. Sparse kept the first, as a model needs one; try intercept=True.")
    return chosen or [0]


def _ordinary(reduced: Reduced) -> Estimate:
    basis = reduced.basis
    rough = solve(reduced.triangle, basis.noise)
    solution = _refined(reduced, rough)
    high, low = (part.tolist() for part in solution.coefficients)
    weights = reduced.with_offset(basis.to_terms([exact(a) + exact(b) for a, b in zip(high, low, strict=True)]))
    if _is_doubled(reduced, rough):  # what is left of a true zero after double-double refinement is given as zero
        noise = 1e-28 * max(map(abs, high))
        sizes = zip(weights, basis.term_sizes(), strict=True)
        weights = [0 if abs(to_float(weight)) < noise * size else weight for weight, size in sizes]
    estimated = estimated_terms(basis, solution.independent)
    if any(weight for weight, is_kept in zip(weights, estimated, strict=True) if not is_kept):
        return _refitted_without_redundant(reduced, estimated)
    if all(estimated):
        warn_doubtful(reduced.task, basis, solution)
    return Estimate(
        weights, solution.coefficients[0], solution.inverse_factor, solution.residual, sum(estimated), estimated
    )


def _refitted_without_redundant(reduced: Reduced, estimated: list[bool]) -> Estimate:
    """A column that was kept has a redundant term inside it, so that term's weight is not 0 in this basis."""
    kept = np.flatnonzero(estimated).tolist()
    smaller = Reduced.of(reduced.task.keeping(kept), centre=bool(reduced.squares.offset))
    estimate = _ordinary(smaller)
    weights: list[Exact] = [0] * len(estimated)
    estimated = [False] * len(estimated)
    for i, term in enumerate(kept):
        weights[term], estimated[term] = estimate.weights[i], estimate.estimated[i]
    moved = np.zeros((len(weights), len(kept)))
    for column in range(len(kept)):
        shares = dict(zip(kept, smaller.basis.to_terms([int(i == column) for i in range(len(kept))]), strict=True))
        moved[:, column] = to_floats(reduced.basis.from_terms([shares.get(i, 0) for i in range(len(weights))]))
    return Estimate(
        weights,
        moved @ estimate.coefficients,
        moved @ estimate.factor,
        estimate.squares,
        estimate.parameters,
        estimated,
    )


def _is_doubled(reduced: Reduced, solution: Solution) -> bool:
    values = reduced.task.sample.census.rows * len(reduced.basis)
    delicate = solution.residual < 1e-12 * reduced.triangle.size or solution.condition > 1e4
    return values <= _ALWAYS_DOUBLED or (delicate and values <= _NEVER_DOUBLED)


def _refined(reduced: Reduced, solution: Solution) -> Solution:
    """As much refinement as can matter. On noisy, well-conditioned large data that is none."""
    size = reduced.triangle.size
    if _is_doubled(reduced, solution):
        # What a step leaves undone is this share of it, so a step below the floor is the last that could matter.
        share = min(1.0, 1e-15 * max(solution.condition, 1.0) ** 2)
        floor = max(1e-20 * math.sqrt(solution.residual) / share, 1e-26 * math.sqrt(size))
        return refine(solution, reduced.squares.doubled_gradient, 8, floor)
    if reduced.products_condition and (reduced.products_condition > 1e4 or solution.residual < 1e-5 * size):
        return refine(solution, reduced.squares.gradient, 1, 0.0)
    return solution


def _penalised(reduced: Reduced, method: LeastSquares) -> Estimate:
    basis, triangle = reduced.basis, reduced.triangle
    terms, weight = reduced.task.bound.terms, reduced.task.sample.census.weight
    l1, l2 = penalties(method, terms, triangle.factor, basis.expansion, basis.span.constant, weight)
    solution = solve_penalised(triangle, basis.expansion, l1, l2)
    if not solution.converged:
        warn("The penalised fit has not converged, so its weights are approximate. Try standardize=True.")
    shrunk = triangle.factor @ solution.inverse_factor
    coefficients = to_floats(combined(basis.expansion, solution.weights, len(basis)))
    return Estimate(
        reduced.with_offset(solution.weights),
        coefficients,
        solution.inverse_factor @ shrunk.T,
        triangle.residual(coefficients),
        float(np.sum(shrunk**2)),
        [bool(weight or not amount) for weight, amount in zip(solution.weights, l1, strict=True)],
        (SHRINKAGE_NOTE,),
        np.array([l1, l2]),
    )


def _fitted(reduced: Reduced, estimate: Estimate, method: Method) -> Fitted:
    task, basis, census = reduced.task, reduced.basis, reduced.task.sample.census
    total, has_constant = reduced.variation
    total = total if has_constant else reduced.triangle.size
    report = regression_report(task, estimate.squares, total, estimate.parameters, has_constant)
    effects = reduced.triangle.factor / math.sqrt(census.weight)
    forms = Forms(task.bound.terms, basis, estimate.weights, effects, _tolerance(reduced, estimate))
    weights = forms.rounded_weights()
    if reduced.signs:
        scorer = functools.partial(Batch.evaluate, terms=(nested_sum(forms.stable.terms, forms.stable.weights),))
        if (error_rate := residuals(task.sample, scorer, task.target.node, 0.0).error_rate) is not None:
            dimension = sum(estimate.estimated) if estimate.penalties is None else len(basis)
            report = with_vc_bound(dataclasses.replace(report, error_rate=error_rate), dimension)
            forms = dataclasses.replace(forms, boundary_share=0.1)
    body = Linear(
        weights[None],
        (forms,),
        np.zeros((2, len(basis))) if estimate.penalties is None else estimate.penalties,
        functools.partial(uncertainty, basis, [estimate.factor * (report.sigma or 0.0)], [estimate.estimated]),
    )
    return fitted_on(task, method, body, report, variance=estimate.squares / census.rows, notes=estimate.notes)


def regression_report(task: Task, squares: float, total: float, parameters: float, has_constant: bool) -> Report:
    census = task.sample.census
    freedom = census.rows - parameters
    variance = squares / freedom if freedom > 1e-9 else math.nan
    nll = gaussian_nll(squares, census.rows, squares / census.rows, census.log_weight)
    return Report(
        rows=census.rows,
        dropped=census.dropped,
        nll=nll,
        r2=explained(squares, total),
        adjusted_r2=explained(variance * (census.rows - has_constant), total),
        rmse=math.sqrt(squares / census.weight),
        sigma=math.sqrt(variance),
        aic=2 * nll + 2 * parameters,
        bic=2 * nll + math.log(census.rows) * parameters,
        parameters=parameters,
    )


def _tolerance(reduced: Reduced, estimate: Estimate) -> Tolerance:
    """5% of the residual RMS; or 1e-9 of the target's spread, or the rounding floor, if that is more."""
    sample, factor = reduced.task.sample, reduced.triangle.factor
    spread, coefficients = math.sqrt(reduced.variation[0]), estimate.coefficients.copy()
    if reduced.squares.offset:
        coefficients[reduced.basis.span.constant] += reduced.squares.offset
    floor = max(1e-9 * spread, 1e-14 * float(np.linalg.norm(factor, axis=0) @ np.abs(coefficients)) / 2)
    # Rows of small weight count for little here, but the formula should serve them too.
    margin = (0.98 if sample.weight is None else 0.25) / math.sqrt(sample.census.weight)
    return Tolerance(margin * max(0.05 * math.sqrt(estimate.squares), floor), 0.25 * margin * floor, 2)
