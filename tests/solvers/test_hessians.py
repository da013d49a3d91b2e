"""Each kind of Hessian, and the sandwich on a Schur complement, against NumPy on the whole matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from symfeat._solvers.hessian import DenseHessian
from symfeat._solvers.jacobian import Jacobian
from symfeat._solvers.schur import Ridge, Schur
from symfeat._solvers.schur_sandwich import SchurSandwich

ROWS, FIRST, SECOND, DENSE = 600, 30, 6, 3
LEVELS = FIRST + SECOND

random = np.random.default_rng(0)
# The last value of each draw stands for the baseline, which has no indicator.
g, h = random.integers(FIRST + 1, size=ROWS), random.integers(SECOND + 1, size=ROWS)
slots = [np.where(g < FIRST, g, LEVELS), FIRST + h]
indexed = Jacobian(random.normal(size=(DENSE, ROWS)), slots, LEVELS)
whole = np.hstack([sum(np.eye(LEVELS + 1)[own] for own in slots)[:, :LEVELS], indexed.dense.T])
weights, slopes = random.uniform(0.5, 2, ROWS), random.normal(size=ROWS)
right = random.normal(size=LEVELS + DENSE)


def schur(l2):
    return Schur(indexed.gram(weights), Ridge(np.full(LEVELS, l2), np.eye(DENSE) * l2**0.5), FIRST)


def matrix(l2):
    return whole.T @ (whole * weights[:, None]) + l2 * np.eye(LEVELS + DENSE)


@pytest.mark.parametrize("l2", [0.0, 3.0])
@pytest.mark.parametrize("kind", ["dense", "Schur"])
def test_a_hessian_solves_and_gives_variances_and_its_determinant(kind, l2):
    hessian, jacobian = (DenseHessian(matrix(l2)), Jacobian(whole.T)) if kind == "dense" else (schur(l2), indexed)
    assert_allclose(hessian.solve(right), np.linalg.solve(matrix(l2), right))
    assert_allclose(hessian.variances(jacobian), np.diag(whole @ np.linalg.inv(matrix(l2)) @ whole.T))
    assert hessian.logdet == pytest.approx(np.linalg.slogdet(matrix(l2)).logabsdet)


@pytest.mark.parametrize("meat", ["rows", "Gram"])
def test_the_sandwich(meat):
    of_gram = Schur(indexed.gram(slopes**2), schur(0.0).ridge, FIRST).gram_root()
    sandwich = SchurSandwich(schur(0.0), indexed.scaled_rows(slopes) if meat == "rows" else of_gram)
    half = np.linalg.solve(matrix(0.0), whole.T * slopes)
    covariance, factor = half @ half.T, sandwich.factor(indexed)
    assert_allclose(factor @ factor.T, whole @ covariance @ whole.T, atol=1e-12)
    assert_allclose(sandwich.variances(indexed), np.diag(whole @ covariance @ whole.T))
    for places in (np.arange(FIRST), np.arange(FIRST, LEVELS)):
        expected = right[places] @ np.linalg.solve(covariance[np.ix_(places, places)], right[places])
        assert sandwich.wald(right[:LEVELS], np.isin(np.arange(LEVELS), places)) == pytest.approx(expected)


def test_a_singular_covariance_has_no_wald_statistic():
    few = indexed.scaled_rows(slopes)[:10]
    assert np.isnan(SchurSandwich(schur(0.0), few).wald(right[:LEVELS], np.arange(LEVELS) < FIRST))
