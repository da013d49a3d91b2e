"""Least squares on badly scaled data, against certified values and 150-digit arithmetic."""

import itertools
import re

import mpmath as mp
import numpy as np
import pytest
import statsmodels.api as sm
from helpers import NIST, exact_fit, read_nist, right_side, shared
from hypothesis import given
from hypothesis import strategies as st

import symfeat as sf
from symfeat._engine.cpu.engine import CpuEngine
from symfeat._fit import factorisation


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_values(name):
    X, y, weights, errors, r2 = read_nist(shared(f"nist/{name}.dat"))
    model = sf.fit(NIST[name], X, y, intercept=not name.startswith("NoInt"))
    np.testing.assert_allclose(model.weights, weights, rtol=1e-13)
    np.testing.assert_allclose(model.standard_errors[errors > 0], errors[errors > 0], rtol=1e-10)
    assert model.report.r2 == pytest.approx(r2, rel=1e-11)


def test_filip_written_out_by_hand_in_any_order():
    X, y, weights, _, _ = read_nist(shared("nist/Filip.dat"))
    order = [7, 2, 10, 1, 4, 9, 3, 6, 8, 5]
    model = sf.fit(["*".join(["x1"] * k) if k % 2 else f"x1^{k}" for k in order], X, y)
    np.testing.assert_allclose(model.weights, weights[[0, *order]], rtol=1e-13)


RANDOM = np.random.default_rng(1)
ROWS = 60
INPUTS = {
    "years": RANDOM.uniform(1990, 2020, ROWS),
    "pascals": RANDOM.normal(101325, 300, ROWS),
    "tiny": RANDOM.uniform(1e-9, 3e-9, ROWS),
    "skewed": RANDOM.lognormal(0, 3, ROWS),
    "outliers": np.append(RANDOM.uniform(0, 1, ROWS - 3), [1e6, 3e4, -1e3]),
    "two clusters": np.append(RANDOM.uniform(0, 1, ROWS // 2), RANDOM.uniform(1000, 1001, ROWS // 2)),
}
NOISE = RANDOM.normal(size=ROWS)
OTHER = RANDOM.uniform(500, 501, ROWS)
GROUP = RANDOM.integers(0, 3, ROWS)

TERMS = {
    "poly(x, 7)": lambda x, z, g: [x**k for k in range(8)],
    "poly(x, z, 3)": lambda x, z, g: [
        mp.fprod(c) for k in range(4) for c in itertools.combinations_with_replacement([x, z], k)
    ],
    "x, x**2, x**3, x**4, sin(z), x*sin(z)": lambda x, z, g: [
        1,
        x,
        x**2,
        x**3,
        x**4,
        mp.mpf(np.sin(float(z))),
        x * np.sin(float(z)),
    ],
    "x**3/2, 3*x, (x - 5)**2": lambda x, z, g: [1, x**3 / 2, 3 * x, (x - 5) ** 2],
    "x**2, x**3, x**4": lambda x, z, g: [1, x**2, x**3, x**4],
    "x, x**5": lambda x, z, g: [1, x, x**5],
    "legendre(z, 5)": lambda x, z, g: [mp.legendre(k, z) for k in range(6)],
    "poly(z, 4)*onehot(g)": lambda x, z, g: [1, *(z**k * (g == level) for k in range(5) for level in range(not k, 3))],
}


@pytest.mark.parametrize("terms", TERMS)
@pytest.mark.parametrize("kind", INPUTS)
def test_weights_errors_and_predictions_on_hard_inputs(kind, terms):
    data = {"x": INPUTS[kind], "z": OTHER, "g": GROUP}
    y = np.sin(np.argsort(np.argsort(data["x"])) / 10) + NOISE
    weights, errors, fitted = exact_fit(
        lambda: [TERMS[terms](mp.mpf(x), mp.mpf(z), int(g)) for x, z, g in zip(*data.values(), strict=True)], y
    )
    model = sf.fit(terms, data, y)
    np.testing.assert_allclose(model.weights, weights, rtol=1e-13)
    np.testing.assert_allclose(
        model.standard_errors, errors, rtol=1e-7 if kind == "outliers" and "z" in terms else 1e-9
    )
    np.testing.assert_allclose(model.predict(data), fitted, atol=1e-6 if kind == "outliers" and "z" in terms else 1e-8)


@pytest.mark.parametrize("kind", ["years", "skewed", "outliers"])
@pytest.mark.parametrize("noise", [1, 1e-9])
def test_large_data_is_as_accurate_as_small(kind, noise):
    """Each row many times over has the same solution, and takes the streamed routes."""
    x = INPUTS[kind]
    y = np.tanh(x - np.median(x)) * (noise == 1) + x / 7 + noise * NOISE
    weights, errors, _ = exact_fit(lambda: [[mp.mpf(value) ** k for k in range(6)] for value in x], y)
    order = np.random.default_rng(0).permutation(np.repeat(np.arange(ROWS), 10_000))
    model = sf.fit("poly(5)", x[order], y[order])
    assert np.all(np.abs(model.weights - weights) <= 1e-10 * np.maximum(np.abs(weights), errors))
    np.testing.assert_allclose(model.standard_errors, errors * np.sqrt((ROWS - 6) / (len(order) - 6)), rtol=1e-7)


def test_high_degree_keeps_the_fit():
    x = np.linspace(1500, 1600, 2000)
    y = np.sin((x - 1500) / 5)
    np.testing.assert_allclose(sf.fit("poly(45)", x, y).predict(x), y, atol=1e-12)


def test_ridge_penalises_the_weights_as_written():
    x, y = INPUTS["years"], NOISE + INPUTS["years"] / 10
    weights, _, fitted = exact_fit(lambda: [[mp.mpf(value) ** k for k in range(6)] for value in x], y, l2=0.5)
    model = sf.fit("poly(5)", x, y, method=sf.LeastSquares(l2=0.5))
    np.testing.assert_allclose(model.weights, weights, rtol=1e-8)
    np.testing.assert_allclose(model.predict(x), fitted, atol=1e-9)


def thermocouple(name):
    """Temperatures and voltages from a table with ten steps to a line, upwards or downwards."""
    table, direction = {}, 1
    for line in shared(f"thermocouple/{name}.tab").read_text("latin-1").split("****")[0].splitlines():
        if "°C" in line:
            direction = -1 if "-1" in line else 1
        elif re.fullmatch(r"\s*-?\d+(\s+-?\d+\.\d{3})+\s*", line):
            start, *volts = map(float, line.split())
            table |= {start + direction * step: value for step, value in enumerate(volts)}
    return np.array(sorted(table.items())).T


@pytest.mark.parametrize(
    ("name", "side", "terms"),
    [("type_k", 1, "poly(t, 9), exp(-1.183432e-4*(t - 126.9686)**2)"), ("type_t", -1, "poly(t, 14)")],
)
def test_thermocouple_curves(name, side, terms):
    t, volts = thermocouple(name)
    t, volts = t[side * t >= 0], volts[side * t >= 0]
    ranges = shared(f"thermocouple/{name}.tab").read_text("latin-1").split("range:")[1 + (side > 0)]
    published = [mp.mpf(c) for c in re.findall(r"^\s*(-?0\.\d+E[-+]\d+)\s*$", ranges, re.MULTILINE)]
    with mp.workdps(50):
        curve = np.array([float(mp.polyval(published[::-1], value)) for value in t])
    curve += (side > 0) * 0.1185976 * np.exp(-1.183432e-4 * (t - 126.9686) ** 2)
    assert len(t) > 270
    np.testing.assert_allclose(sf.fit(terms, {"t": t}, volts).predict({"t": t}), curve, atol=0.0005)


SEEDS = st.integers(0, 10_000)


def noisy(seed, rows=50):
    random = np.random.default_rng(seed)
    # Multiples of 1/1024 stay exact when they are shifted.
    return random, np.round(random.normal(size=(rows, 2)) * 1024) / 1024, random.normal(size=rows)


@given(SEEDS, st.integers(1, 5), st.integers(-(10**9), 10**9), st.floats(1e-12, 1e12))
def test_shifting_or_rescaling_an_input_changes_no_prediction(seed, degree, shift, scale):
    _, X, y = noisy(seed)
    moved = (X + [shift, 0]) * [1, scale]  # noqa: RUF005 - arrays
    expected = sf.fit(f"poly({degree})", X, y).predict(X)
    np.testing.assert_allclose(sf.fit(f"poly({degree})", moved, y).predict(moved), expected, atol=1e-9)


@given(SEEDS)
def test_the_order_of_rows_and_terms_changes_nothing(seed):
    random, X, y = noisy(seed)
    X = X + 100
    model = sf.fit("poly(3), sin(x1)", X, y)
    rows, terms = random.permutation(len(y)), random.permutation(len(model.weights))
    shuffled = sf.fit([model.features.names[i] for i in terms], X[rows], y[rows])
    np.testing.assert_allclose(shuffled.weights, model.weights[terms], rtol=1e-12)
    np.testing.assert_allclose(shuffled.predict(X), model.predict(X), atol=1e-11)


@given(
    SEEDS,
    st.sampled_from(["poly(3)", "spline(x1, 4), scale(x2)", "rbf(5)"]),
    st.sampled_from([sf.LeastSquares(), sf.LeastSquares(l2=2, l1=1, standardize=True)]),
)
def test_a_whole_weight_is_a_repeated_row(seed, terms, method):
    random, X, y = noisy(seed)
    counts = random.integers(0, 4, len(y))
    weighted = sf.fit(terms, X, y, sample_weight=counts, method=method)
    repeated = sf.fit(terms, X.repeat(counts, axis=0), y.repeat(counts), method=method)
    assert weighted.features.names == repeated.features.names
    np.testing.assert_allclose(weighted.weights, repeated.weights, rtol=1e-9)


@given(st.lists(st.integers(-20, 20), min_size=2, max_size=5), st.integers(-2000, 2000))
def test_exact_data_gives_back_its_polynomial(coefficients, start):
    x = np.arange(start, start + 12)
    y = np.polynomial.polynomial.polyval(x, coefficients)
    np.testing.assert_allclose(
        sf.fit("poly(4)", x, y).weights, np.pad(coefficients, (0, 5 - len(coefficients))), rtol=1e-14, atol=1e-14
    )


@pytest.mark.parametrize(
    ("terms", "inputs", "rows"),
    [
        ("poly(3)", 6, 70_001),
        ("poly(2)", 34, 3001),
        ("poly(x2, x3, 3)*onehot(x1), x2*x3**5, sin(x2), exp(x3)", 3, 20_003),
        ("poly(11)", 1, 50_000),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_shared_sums_give_the_fit_that_qr_gives(terms, inputs, rows, weighted, spy):
    by_gram, by_qr = spy(factorisation, "_by_gram"), spy(factorisation, "_by_qr")
    random = np.random.default_rng(0)
    X = random.uniform(-1, 1.5, (rows, inputs))
    X[:, 0] = np.round(X[:, 0]) if "onehot" in terms else X[:, 0]
    y, weight = np.sin(X.sum(axis=1)) + random.normal(size=rows), random.uniform(0.1, 2, rows) ** weighted
    model = sf.fit(terms, X, y, sample_weight=weight if weighted else None)
    assert (bool(by_gram), by_qr) == (True, [])
    theirs = sm.WLS(y, model.features.transform(X, backend="numpy"), weight).fit(method="qr")
    assert np.abs((model.weights - theirs.params) / theirs.bse).max() < 1e-8
    np.testing.assert_allclose(model.standard_errors, theirs.bse, rtol=1e-8)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("noise", [0, 1e-9, 1])
def test_the_kernel_refines_to_the_last_digit(noise, weighted, spy):
    refinements = spy(CpuEngine, "doubled_products")
    random = np.random.default_rng(0)
    x, z = random.uniform(1990, 2020, 1203), random.normal(size=1203)
    y = np.sin(x / 9) * bool(noise) + x * z + noise * random.normal(size=len(x))
    counts = random.integers(1, 3, len(x)) if weighted else np.ones(len(x), int)
    model = sf.fit("poly(x, 4), z, x*z", {"x": x, "z": z}, y, sample_weight=counts if weighted else None)
    pairs = np.repeat([x, z], counts, axis=1).T.tolist()

    def rows():
        return [[*(mp.mpf(a) ** k for k in range(5)), b, mp.mpf(a) * b] for a, b in pairs]

    np.testing.assert_allclose(model.weights, exact_fit(rows, np.repeat(y, counts))[0], rtol=1e-13)
    assert refinements


@pytest.mark.parametrize("outlier", [8, 150, -700])
def test_a_computed_term_far_beyond_its_typical_values(outlier):
    random = np.random.default_rng(0)
    x = random.normal(size=1500)
    x[1] = outlier  # a row that no even sample takes
    y, exponentials = np.cos(x) + random.normal(size=len(x)), sf.FeatureMap("exp(x1)").transform(x)[:, 0]
    model = sf.fit("x1, exp(x1)", x, y)
    weights, errors = exact_fit(lambda: [[1, a, b] for a, b in zip(x.tolist(), exponentials.tolist(), strict=True)], y)[
        :2
    ]
    np.testing.assert_allclose(model.weights, weights, rtol=1e-13)
    np.testing.assert_allclose(model.standard_errors, errors, rtol=1e-11)
    assert np.std(right_side(model.formula, x) - model.predict(x)) <= 0.05 * model.report.rmse


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("rows", "degree", "outliers"),
    [(200, 4, [1e7, 0]), (5000, 6, [1e5, 0]), (300, 8, [1e4, 0]), (300, 4, [3e7, 2e2, 5e4])],
)
def test_far_outliers_leave_the_reported_error_true(rows, degree, outliers, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, len(outliers)))
    y = x[:, 0] * x[:, 1] + random.normal(size=rows)
    x[: len(outliers)] += np.diag(outliers)
    with pytest.warns(sf.SymfeatWarning):
        model = sf.fit(f"poly({degree})", x, y)
    assert np.sqrt(np.mean((model.predict(x) - y) ** 2)) == pytest.approx(model.report.rmse, rel=1e-3)
    assert 0.7 < model.report.rmse < 1.2


def test_a_prediction_that_rounding_spoils_is_warned_of():
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 2))
    y = x[:, 0] * x[:, 1] + random.normal(size=200)
    x[0] = 1e7
    with pytest.warns(sf.SymfeatWarning, match="far outliers") as caught:
        model = sf.fit("poly(2)", x, y, method=sf.LeastSquares(l2=1))
    # The fit can bend to meet the outlier at no cost, so what it misses by is rounding.
    assert abs(model.predict(x)[0] - y[0]) <= float(re.search(r"up to (\S+)\. ", str(caught[0].message))[1])


@pytest.mark.parametrize("rows", [1500, 300_000])
def test_the_first_row_without_a_finite_term_is_named(rows):
    x = np.linspace(1, 2, rows)
    x[[rows // 3 + 1, rows // 2 + 1, rows - 2]] = -1
    with pytest.raises(sf.DataError, match=rf"log\(x1\) is nan in row {rows // 3 + 1} "):
        sf.fit("x1, log(x1)", x, x**2)


@pytest.mark.parametrize("rows", [200, 3000])
@pytest.mark.parametrize("terms", ["poly(3)", "poly(6)", "chebyshev(4)"])
def test_an_exact_line_in_time_stamps_keeps_its_constant(terms, rows):
    X = 1.7e9 + np.random.default_rng(0).integers(0, 1000, (rows, 2))
    model = sf.fit(terms, X, 2 * X[:, 0] + 3)
    np.testing.assert_allclose(model.predict(X), 2 * X[:, 0] + 3, rtol=4e-16)
    np.testing.assert_allclose(model.weights[:2], [3, 2], rtol=1e-9)
    assert not model.weights[2:].any()


def test_a_constant_other_than_one_is_refined_like_any_term():
    x = np.random.default_rng(0).uniform(-1, 0.9, 3000)
    y, terms = 6 + 5 * x + np.sin(999 * x), "2, x1, (x1 + 0.1)**900"
    expected = np.linalg.lstsq(sf.FeatureMap(terms).transform(x), y)[0]
    np.testing.assert_allclose(sf.fit(terms, x, y, intercept=False).weights, expected, rtol=1e-11)
