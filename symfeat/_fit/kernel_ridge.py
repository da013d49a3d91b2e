"""The solver for `KernelRidge`: on the kernel's own feature map where that is readable, and else in the dual."""

import math

import numpy as np

from symfeat._errors import DataError, FeatureError
from symfeat._families.family import Family, Totals
from symfeat._families.gaussian import KernelRidge, LeastSquares
from symfeat._fit import least_squares
from symfeat._fit.equation.thinning import gathered
from symfeat._fit.solution import Solution
from symfeat._language.generators import polykernel
from symfeat._language.learned import scale
from symfeat._language.nodes import ONE, Node
from symfeat._model.fitted import Kernel
from symfeat._plan.plan import Plan
from symfeat._rows.sample import Sample
from symfeat._rows.statistics import Statistics
from symfeat._solvers.kernel_ridge import default_gamma, solve_dual

MAX_READABLE_TERMS = 500
MAX_KERNEL_ROWS = 15_000


def solve(plan: Plan, sample: Sample, family: Family, method: KernelRidge) -> Solution:
    terms = tuple(term for term in plan.terms if term is not ONE)
    if not terms:
        raise FeatureError('A kernel needs a term beside the constant. For all the inputs as they are, write "_".')
    degree = method.degree if method.kernel == "poly" else None
    is_dual = not degree or math.comb(len(terms) + degree, degree) > MAX_READABLE_TERMS
    if is_dual and (count := sample.census.rows) > MAX_KERNEL_ROWS:
        raise DataError(
            f"The kernel matrix of {count:,} rows passes the limit of {MAX_KERNEL_ROWS:,} rows. Fit on a sample, "
            "or write the terms out with rbf(n) or polykernel(k) and use LeastSquares(l2=...)."
        )
    if method.standardize:
        statistics = Statistics(sample)
        terms = tuple(scale(term, statistics) for term in terms)
    if is_dual:
        return _in_the_dual(plan, sample, method, terms, degree)
    explicit = Plan.of(tuple(polykernel(terms, method.degree, method.gamma or 1.0)), plan.inputs)
    ridge = LeastSquares(l2=method.l2, penalize_constant=method.penalize_constant)
    return least_squares.solve(explicit, sample.same_rows(size=explicit.size), family, ridge)


def _in_the_dual(
    plan: Plan, sample: Sample, method: KernelRidge, terms: tuple[Node, ...], degree: int | None
) -> Solution:
    batch = gathered(sample)
    points = np.ascontiguousarray(batch.evaluate(terms))
    batch.check_finite(terms, points)
    target, weight = batch.values(sample.target.node), batch.weights
    gamma = method.gamma or default_gamma(points, weight, degree)
    has_constant = degree or ONE in plan.terms
    constant = "absent" if not has_constant else "penalised" if method.penalize_constant else "free"
    dual, errors, parameters = solve_dual(points, target, weight, gamma, degree, float(method.l2), constant)
    totals = Totals(
        rss=float(weight @ errors**2),
        tss=float(weight @ (target - np.average(target, weights=weight)) ** 2),
        misclassified=float(weight @ ((target >= errors) != (target > 0))) if (np.abs(target) == 1).all() else None,
    )
    note = f"The kernel has gamma = {gamma:.6g}. Its feature map is too large to write out, so there is no formula."
    return Solution(plan, Kernel(terms, dual), totals, parameters, notes=(note,))
