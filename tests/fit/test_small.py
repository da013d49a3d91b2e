"""Fits of about a thousand rows, by QR and by the Gram matrix that takes over from it."""

import pickle
import warnings

import mpmath as mp
import numpy as np
import pytest
import statsmodels.api as sm

import symfeat as sf
from symfeat._engine.interface import cached_evaluator
from symfeat._fit import factorisation

ROWS = 1003


@pytest.fixture(params=[0, np.inf], ids=["Gram", "QR"])
def rows(request, monkeypatch):
    monkeypatch.setattr(factorisation, "_QUICK_QR", request.param)
    random = np.random.default_rng(0)
    X = random.normal(size=(ROWS, 3))
    return X, X[:, 0] * X[:, 1] + np.sin(X[:, 2]) + random.normal(size=ROWS)


def outcome(*arguments, **options):
    """All that a user sees of a fit."""
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        try:
            model = sf.fit(*arguments, **options)
        except sf.SymfeatError as error:
            return str(error)
    return [str(each.message) for each in given], str(model.summary()), pytest.approx(model.weights, rel=1e-12)


@pytest.mark.parametrize(("shift", "unit"), [(0, 1), (2000, 1), (-3, 1e-9), (1e6, 1e12)])
def test_weights_are_the_exact_ones_correctly_rounded(rows, shift, unit):
    X, y = (rows[0][:, :2] + shift) * unit, rows[1]
    model = sf.fit("poly(2), x1**3", X, y)
    with mp.workdps(150):
        columns = np.array(
            [[a**0, a, b, a * a, a * b, b * b, a**3] for a, b in (map(mp.mpf, row) for row in X.tolist())]
        )
        gram = mp.matrix([[mp.fdot(first, second) for second in (*columns.T, y)] for first in columns.T])
        exact = mp.lu_solve(gram[:, :7], gram[:, 7])
    assert model.weights.tolist() == [float(weight) for weight in exact]


def test_a_model_needs_no_rows_after_its_fit(rows):
    X, y = rows
    data = {"a": X[:, 0], "b": X[:, 1].astype(np.float32), "c": (X[:, 2] * 5).astype(int), "y": np.exp(y)}
    model = sf.fit("poly(a, b, 2), sin(c)", data, "log(y)")
    matrix = sf.FeatureMap("poly(a, b, 2), sin(c)").transform(data)
    theirs, kept, weights = sm.OLS(y, matrix).fit(), {name: data[name].copy() for name in data}, model.weights
    for column in data.values():
        column[:] = 0
    np.testing.assert_allclose(model.standard_errors, theirs.bse, rtol=1e-12)
    assert (model.report.r2, model.report.aic) == pytest.approx((theirs.rsquared, theirs.aic), rel=1e-12)
    np.testing.assert_allclose(model.predict(kept), theirs.fittedvalues, atol=1e-12)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).weights, weights)


def with_value(values, value):
    values = values.copy()
    values[7] = value
    return values


CASES = {
    "reversed columns": lambda X, y: ("x3, x1, x1*x3**2", np.asfortranarray(X)[::-1], y[::-1]),
    "named inputs": lambda X, y: (sf.FeatureMap("c, exp(a), b**2", inputs=["a", "b", "c"]), X, y),
    "ties": lambda X, y: ("poly(2)", (X * 3).round() / 1000 - 9999.995, y),
    "R's notation": lambda X, y: ("y ~ x1*x2", X, y),
    "sums of powers": lambda X, y: ("legendre(2)", X, y),
    "a gap": lambda X, y: ("poly(2)", with_value(X, np.nan), y),
    "an infinite target": lambda X, y: ("poly(2)", X, with_value(y, np.inf)),
    "a huge target": lambda X, y: ("poly(2)", X, y * 1e150),
    "a huge weight": lambda X, y: ("poly(x1, 3)", X * 1e-110, y),
    "an outlier": lambda X, y: ("x1, x2", with_value(X, 9), with_value(y, 900)),
    "a far input": lambda X, y: ("x1, x2", with_value(X, [1e4, 0, 0]), y),
    "two classes": lambda X, y: ("poly(2)", X, np.sign(y)),
    "no logarithm": lambda X, y: ("log(x1)", X, y),
    "a redundant term": lambda X, y: ("x1, x2, x1 + x2, x3", X.round(), y),
    "a constant input": lambda X, y: ("x1, x2", X * [1, 0, 1], y),
    "a pitfall": lambda X, y: ("x1 + x2", X, y),
    "no such column": lambda X, y: ("x4", X, y),
}


@pytest.mark.parametrize("case", CASES)
def test_a_repeated_fit_says_the_same(rows, case):
    arguments = CASES[case](*rows)
    expected, found = outcome(*arguments), outcome(*arguments)
    assert found[:2] == expected[:2]
    assert found == expected if isinstance(found, str) else found[2].expected == expected[2]


@pytest.mark.parametrize(
    ("method", "family"),
    [(sf.Logistic(), sm.families.Binomial()), (sf.Poisson(), sm.families.Poisson())],
)
def test_weights_and_an_offset_agree_with_statsmodels(rows, method, family):
    X, y = rows
    y, weights = (y > 0.3) * 1.0, np.arange(ROWS) % 3 + 1.0
    data, terms = {"a": X[:, 0], "b": X[:, 1], "c": X[:, 2] / 9}, "poly(a, b, 2), offset(c)"
    model = sf.fit(terms, data, y, method=method, sample_weight=weights)
    matrix = sf.FeatureMap("poly(a, b, 2)").transform(data)
    theirs = sm.GLM(y, matrix, family, offset=data["c"], freq_weights=weights).fit(tol=1e-13)
    estimates, deviance = [theirs.params, theirs.bse], theirs.deviance
    np.testing.assert_allclose([model.weights, model.standard_errors], estimates, rtol=1e-6)
    assert model.report.deviance == pytest.approx(deviance, rel=1e-12)


def test_terms_that_learn_other_numbers_keep_their_programs(rows):
    for turn in range(2):
        random, built = np.random.default_rng(turn), cached_evaluator.cache_info().misses
        data = {"a": random.gamma(3, size=ROWS), "b": with_value(random.normal(5, size=ROWS), np.nan), "y": rows[1]}
        model = sf.fit("spline(a, 4), impute(b)", data, "y")
        built = cached_evaluator.cache_info().misses - built
        theirs = sm.OLS(rows[1], model.features.transform(data)).fit()
        np.testing.assert_allclose([model.weights, model.standard_errors], [theirs.params, theirs.bse], rtol=1e-10)
    assert built == 0


def test_a_computed_category_with_a_number_inside_gives_the_means_of_its_levels(rows):
    x, y = np.arange(ROWS) % 12 * 0.37, rows[1]
    model = sf.fit("onehot(sin(log(x + 1.5)))", {"x": x}, y)
    np.testing.assert_allclose(model.predict({"x": x[:12]}), [y[i::12].mean() for i in range(12)], atol=1e-12)
