"""The penalised solver against mpmath at high precision, and against scikit-learn where that is accurate."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import gmpy2
import mpmath
import numpy as np
import pytest
from sklearn.linear_model import ElasticNet, Ridge

import symfeat as sf
from symfeat._errors import SymfeatError
from symfeat._solvers import elastic_net
from symfeat._solvers.problem import QR


def solve_penalised(qr, expansion, l1, l2, start=()):
    return elastic_net.ElasticNet(qr, expansion, np.array([l1, l2], float), start)


def reduce(basis, target):
    orthonormal, factor = np.linalg.qr(basis)
    projection = target @ orthonormal
    return QR(factor, projection, float(np.sum((target - orthonormal @ projection) ** 2)))


def identity(size):
    return [{term: 1} for term in range(size)]


def polynomial(inputs, degree):
    """Powers of the centred and scaled inputs, and the raw monomials' exact expansion in them."""
    centres, scales = inputs.mean(axis=0), 2.0 ** np.ceil(np.log2(inputs.std(axis=0)))
    count = inputs.shape[1]
    powers = [
        tuple(factors.count(column) for column in range(count))
        for total in range(degree + 1)
        for factors in itertools.combinations_with_replacement(range(count), total)
    ]
    place = {power: position for position, power in enumerate(powers)}
    basis = np.column_stack([np.prod(((inputs - centres) / scales) ** power, axis=1) for power in powers])
    expansion = [
        {
            place[lower]: math.prod(
                math.comb(n, k) * Fraction(centre) ** (n - k) * Fraction(scale) ** k
                for n, k, centre, scale in zip(power, lower, centres, scales, strict=True)
            )
            for lower in itertools.product(*(range(n + 1) for n in power))
        }
        for power in powers
    ]
    return basis, expansion


def make_problem(name, seed=0):
    rng = np.random.default_rng(seed)
    inputs, degree = {
        "plain": (rng.normal(size=(80, 3)), 2),
        "positive": (rng.uniform(1, 3, (80, 2)), 4),
        "years 4": (rng.uniform(2000, 2020, (80, 1)), 4),
        "years 10": (rng.uniform(2000, 2020, (80, 1)), 10),
        "mixed sizes": (rng.uniform(1, 3, (80, 3)) * [1e7, 1e-6, 1], 3),
        "years and sizes": (rng.uniform([2000, 1e7], [2020, 3e7], (80, 2)), 4),
        "wide": (rng.normal(size=(9, 3)), 3),
        "wide mixed sizes": (rng.uniform(1, 3, (9, 3)) * [1e7, 1e-6, 1], 3),
    }[name]
    basis, expansion = polynomial(inputs, degree)
    return reduce(basis, basis @ rng.normal(size=len(expansion)) + rng.normal(size=len(basis))), expansion


def penalty(size, value):
    return np.array([0.0] + [value] * (size - 1))


def precise(value):
    return mpmath.mpf(value.numerator) / value.denominator


def assert_optimal(qr, expansion, l1, l2, solution):
    """Solve again for the solution's signs, and check that this meets the conditions for a minimum."""
    assert solution.converged
    size = len(expansion)
    active = [term for term in range(size) if solution.weights[term] or not l1[term]]
    with mpmath.workdps(600):
        terms = mpmath.matrix([[precise(row.get(column, 0)) for row in expansion] for column in range(size)])
        chosen = mpmath.matrix([[terms[column, term] for term in active] for column in range(size)])
        factor, target = mpmath.matrix(qr.factor.tolist()), mpmath.matrix(qr.projection.tolist())
        columns = factor * chosen
        inverse = (columns.T * columns + mpmath.diag(l2[active].tolist())) ** -1
        l1_slope = mpmath.matrix([l1[term] * (1 if solution.weights[term] > 0 else -1) for term in active])
        expected = inverse * (columns.T * target - l1_slope)
        correlations = terms.T * (factor.T * (target - columns * expected))
        actual = mpmath.matrix([precise(solution.weights[term]) for term in active])

        assert all(abs(correlations[term]) <= l1[term] * (1 + 1e-9) for term in range(size) if term not in active)
        assert max(abs(got / wanted - 1) for got, wanted in zip(actual, expected, strict=True)) < 1e-9
        assert mpmath.norm(chosen * (actual - expected)) < 1e-10 * mpmath.norm(chosen * expected)
        covariance = np.array((chosen * inverse * chosen.T).tolist(), dtype=float)
    spread = np.sqrt(np.diag(covariance))
    error = solution.inverse_factor @ solution.inverse_factor.T - covariance
    assert (abs(error) <= 1e-8 * np.outer(spread, spread)).all()


PROBLEMS = ["plain", "positive", "years 4", "years 10", "mixed sizes", "years and sizes", "wide", "wide mixed sizes"]


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize(("l1", "l2"), [(0, 1), (0, 1e-12), (1, 0), (1e-7, 0), (0.3, 2)])
def test_finds_the_minimiser(name, l1, l2):
    qr, expansion = make_problem(name)
    l1, l2 = penalty(len(expansion), l1), penalty(len(expansion), l2)
    assert_optimal(qr, expansion, l1, l2, solve_penalised(qr, expansion, l1, l2))


@pytest.mark.parametrize("name", ["positive", "years 10", "wide"])
def test_any_start_leads_to_the_minimiser(name):
    qr, expansion = make_problem(name, seed=1)
    l2, start = np.zeros(len(expansion)), [1] * len(expansion)
    for strength in (10, 0.1, 1):
        l1 = np.full(len(expansion), float(strength))
        solution = solve_penalised(qr, expansion, l1, l2, start=start)
        assert_optimal(qr, expansion, l1, l2, solution)
        start = solution.weights


@pytest.mark.parametrize(("rows", "size"), [(200, 40), (30, 60)])
@pytest.mark.parametrize(("l1", "l2"), [(0, 3), (8, 0), (8, 3)])
def test_agrees_with_scikit_learn(rows, size, l1, l2):
    rng = np.random.default_rng(2)
    inputs = rng.normal(size=(rows, size))
    target = 4 + inputs[:, :6] @ rng.normal(size=6) + rng.normal(size=rows)
    peer = ElasticNet((l1 + l2) / rows, l1_ratio=l1 / (l1 + l2), tol=1e-14, max_iter=100_000) if l1 else Ridge(l2)
    peer.fit(inputs, target)
    qr = reduce(np.column_stack([np.ones(rows), inputs]), target)
    weights = solve_penalised(qr, identity(size + 1), penalty(size + 1, l1), penalty(size + 1, l2)).weights
    np.testing.assert_allclose(np.array(weights, dtype=float), [peer.intercept_, *peer.coef_], rtol=1e-7)


@pytest.mark.parametrize("scale", [1, 1e7])
def test_redundant_terms(scale):
    rng = np.random.default_rng(3)
    x, noise = rng.normal(size=(2, 50))
    target = 1 + 2 * x + noise
    inputs = np.column_stack([scale * x, 3 * scale * x, np.zeros(50), np.full(50, 7)])
    centred = scale * (x - x.mean())
    moment, square = centred @ target, centred @ centred

    with pytest.warns(sf.SymfeatWarning, match="3 redundant terms"):
        np.testing.assert_allclose(sf.fit("_", inputs, target).weights[1:], [moment / square, 0, 0, 0], rtol=1e-9)

    def solve(**options):
        return sf.fit("_", inputs[:, :3], target, method=sf.LeastSquares(**options)).weights[1:]

    np.testing.assert_allclose(solve(l2=1), np.array([1, 3, 0]) * moment / (10 * square + 1), rtol=1e-9)
    np.testing.assert_allclose(solve(l1=1), [0, (3 * moment - 1) / (9 * square), 0], rtol=1e-9)
    shrunk = moment / square / (2 + 1 / 50)
    np.testing.assert_allclose(solve(l2=1, standardize=True), [shrunk, shrunk / 3, 0], rtol=1e-9)


def test_a_large_penalty_or_a_zero_target_gives_exact_zeros():
    qr, expansion = make_problem("positive")
    size = len(expansion)
    solution = solve_penalised(qr, expansion, np.full(size, 1e300), np.zeros(size))
    assert solution.weights == [0] * size
    assert solution.inverse_factor.shape == (size, 0)
    nothing = QR(qr.factor, np.zeros(size), 0.0)
    assert solve_penalised(nothing, expansion, penalty(size, 1), penalty(size, 1)).weights == [0] * size


def test_precision_is_independent_of_the_caller_and_of_other_threads():
    problems = [make_problem(name) for name in ("years 10", "plain", "wide", "mixed sizes")] * 3

    def solve(problem):
        size = len(problem[1])
        return solve_penalised(*problem, penalty(size, 1e-7), penalty(size, 0)).weights

    expected = [solve(problem) for problem in problems]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(solve, problems)) == expected
    with gmpy2.ieee(32):
        assert [solve(problem) for problem in problems] == expected
        assert gmpy2.get_context().precision == 24


def test_refuses_a_problem_too_large_for_multiple_precision(monkeypatch):
    monkeypatch.setattr("symfeat._solvers.elastic_net._MOST_MPFR_TERMS", 5)
    qr, expansion = make_problem("years 10")
    with pytest.raises(SymfeatError, match="11 terms are too nearly dependent"):
        solve_penalised(qr, expansion, penalty(11, 0), penalty(11, 1))
