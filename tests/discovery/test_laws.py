"""A quick, seeded part of the benchmark: laws are found, and they print as a person would write them."""

import numpy as np
import pytest
from discovery_problems import Problem, discovered
from science_laws import TUNING
from scipy import stats

import symfeat as sf
from symfeat._discovery.pool import Pool
from symfeat._discovery.trees import INPUT, Factor, Term

BOX = dict.fromkeys("abc", (1, 5))
RANDOM = np.random.default_rng(0)
(A, B), NOISE = RANDOM.uniform(1, 5, (2, 600)), RANDOM.normal(size=600)


@pytest.mark.parametrize(
    "problem",
    [
        Problem("ratio", "a*b/(a + 2.7*c)", BOX),
        Problem("distance", "sqrt((a - b)**2 + c**2)", BOX),
        Problem("wave", "a*sin(b/c)", BOX, "units"),
        Problem("signs", "a*b - c**2", dict.fromkeys("abc", (-3, 3))),
        Problem("decay", "a*exp(-b/c)", BOX, "noise"),
        Problem("Arrhenius", *TUNING["Arrhenius"]),
        Problem("Michaelis-Menten", *TUNING["Michaelis-Menten"], "relative"),
    ],
    ids=lambda problem: problem.name,
)
def test_a_law_is_found(problem):
    row = discovered(problem, effort=1 if problem.kind in ("exact", "units") else 0.2)
    assert problem.is_true(row.equation, row.model.constants), row.equation


@pytest.mark.parametrize(
    ("equation", "start", "is_true"),
    [
        ("out = k*a/b", {"k": 1}, True),
        ("out = k*sqrt(2)*a/b", {"k": 1}, True),
        ("out = k*a/b + m*c", {"k": 1, "m": 0.1}, False),
        ("out = k*a*exp(-m*b)", {"k": 1, "m": 0.1}, False),
    ],
)
def test_only_the_law_with_no_idle_term_counts_as_true(equation, start, is_true):
    assert Problem("ratio", "3.3*a/b", BOX).is_true(equation, start) == is_true


@pytest.mark.parametrize(
    ("target", "formula", "equation"),
    [
        (A * B**2 / 2, "a*b**2/2", "c1*a*b**2/2"),
        (4 * np.pi * A**2 + NOISE / 5, "4*pi*a**2", "c1*pi*a**2"),
        (-3 / A, "-3/a", "-c1/a"),
        (1 + 2 * A, "1 + 2*a", "c1 + c2*a"),
        (2.2 * A / (0.7 + A), "2.2*a/(0.7 + a)", "c1*a/(c2 + a)"),
        # These are near simple values, but the data tells them apart.
        (0.501 * A**1.98, "0.501*a**1.98", "c1*a**c2"),
    ],
)
def test_numbers_snap_only_where_the_data_agrees(target, formula, equation):
    found = sf.discover({"a": A, "b": B, "y": target}, "y", effort=0.1)
    assert str(found.best.formula) == f"y = {formula}"
    assert next(row.equation for row in found.table if row.model is found.best) == f"y = {equation}"
    assert "?" not in found.best.formula.text(errors=True)


def test_relative_noise_keeps_the_small_values_of_a_law_that_spans_decades():
    x = 10 ** (3 * (A - 3))
    best = sf.discover({"x": x, "y": 3.1 * x**1.37 * (1 + 0.01 * NOISE)}, "y", effort=0.1).best
    ends = np.array([1e-5, 1e5])
    np.testing.assert_allclose(best.predict({"x": ends}), 3.1 * ends**1.37, rtol=0.003)
    low, high = best.predict_interval({"x": ends})[1]
    assert (high - low) / (high + low) == pytest.approx(0.0196, rel=0.15)
    assert "relative error" in best.summary()


def test_relative_noise_on_few_rows_allows_for_the_constants():
    x = 10 ** (A[:10] - 3)
    y = 3.1 * x**1.37 * (1 + 0.01 * (-1) ** np.arange(10))
    error = sf.discover({"x": x, "y": y}, "y", effort=0.02).best.table["c2"].error
    assert error == pytest.approx(stats.linregress(np.log(x), np.log(y)).stderr, rel=0.04)


def test_a_fitted_power_in_a_bracket_gets_no_idle_constant():
    x = 10 * A - 9.5
    best = sf.discover({"x": x, "y": 7.3 / (1 + (x / 9) ** 1.7) + 0.01 * NOISE}, "y", effort=0.1).best
    assert list(best.constants.values()) == pytest.approx([7.3 * 9**1.7, 9**1.7, 1.7], rel=0.01)


def test_formulas_whose_powers_have_one_hash_in_python_are_both_kept():
    pool = Pool()
    for power in (-0.5, -1.0, -2.0):
        pool.add((Term(1.0, (Factor(INPUT, 0, power),)),), 0.0, 0.0)
    assert len(pool.trees) == 3


def test_a_gap_does_not_spoil_a_law():
    found = sf.discover({"a": np.where(NOISE > 1.5, np.nan, A), "b": B, "y": A * B}, "y")
    assert str(found.best.formula) == "y = a*b"


def test_a_wide_table_is_screened():
    table = np.random.default_rng(1).uniform(1, 3, (400, 300))
    found = sf.discover(table, table[:, 7] * table[:, 200] / table[:, 55], effort=0.3)
    assert str(found.best.formula) == "y = x8*x201/x56"


def test_a_long_table_is_refitted_on_all_of_its_rows():
    rng = np.random.default_rng(2)
    x = rng.uniform(1, 5, 100_000)
    y = 1.73 * x**2 + rng.normal(0, 0.3, len(x))
    best = sf.discover({"x": x, "y": y}, "y", effort=0.05).best
    assert best.report.rows == len(x)
    assert best.constants == {"c1": pytest.approx(y @ x**2 / (x**4).sum(), rel=1e-9)}


def test_a_law_that_fails_on_a_row_outside_the_sample_is_not_dropped_in_silence():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 5, 60_000) * rng.choice([-1, 1], 60_000)
    y = 3 / x
    x[2] = 0
    with pytest.warns(sf.SymfeatWarning, match="Row 2 .* the formula gives inf"):
        best = sf.discover({"x": x, "y": y}, "y", effort=0.05).best
    assert str(best.formula) == "y = 3/x"
