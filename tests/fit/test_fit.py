import math
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from helpers import CARS, shared
from scipy.interpolate import CubicSpline
from sklearn.linear_model import ElasticNet, Ridge

import symfeat as sf

cars = pd.read_csv(CARS)
complete = cars.dropna()


def test_published_figures_for_auto_mpg():
    path = shared("cars/auto-mpg.csv")
    model = sf.fit("poly(horsepower, 2)", path, "mpg")
    assert (model.report.rows, model.report.dropped) == (392, 6)
    np.testing.assert_allclose(model.weights, [56.9000997, -0.4661896, 0.0012305], atol=5e-8)
    np.testing.assert_allclose(model.standard_errors, [1.8004268, 0.0311246, 0.0001221], atol=5e-8)
    assert (round(model.report.r2, 4), round(model.report.sigma, 3)) == (0.6876, 4.374)
    np.testing.assert_allclose(sf.fit("horsepower", path, "mpg").weights, [39.935861, -0.157845], atol=5e-7)
    model = sf.fit("poly(weight, 2)", path, "mpg")
    assert model.report.rows == 398
    np.testing.assert_allclose(model.weights, [62.5166522, -1.86423243e-2, 1.71652679e-6], rtol=5e-9)


def test_published_figures_for_wage():
    models = [sf.fit(f"poly(age, {k})", shared("wage/Wage.csv"), "wage") for k in range(1, 6)]
    np.testing.assert_allclose(models[3].weights, [-184.1542, 21.24552, -0.5638593, 6.810688e-3, -3.204e-5], rtol=1e-4)
    np.testing.assert_allclose(
        models[3].standard_errors, [60.04038, 5.886748, 0.2061083, 3.065931e-3, 1.641e-5], rtol=3e-4
    )
    squares = [model.report.rmse**2 * model.report.rows for model in models]
    np.testing.assert_allclose(squares, [5.022216e6, 4.793430e6, 4.777674e6, 4.771604e6, 4.770322e6], atol=0.5)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("intercept", [True, False])
def test_inference_follows_statsmodels(weighted, intercept):
    weight = np.random.default_rng(0).uniform(-0.2, 3, len(complete)).clip(0) if weighted else np.ones(len(complete))
    terms = "weight, weight**2, log(horsepower)"
    model = sf.fit(terms, complete, "mpg", intercept=intercept, sample_weight=weight if weighted else None)
    Z, used = model.features.transform(complete), weight > 0
    theirs = sm.WLS(complete.mpg.to_numpy()[used], Z[used], weight[used]).fit(method="qr")
    report = model.report
    assert (report.rows, report.dropped) == (used.sum(), 0)
    np.testing.assert_allclose(model.weights, theirs.params, rtol=1e-9)
    np.testing.assert_allclose(model.covariance, theirs.cov_params(), rtol=1e-7)
    np.testing.assert_allclose(
        [report.r2, report.adjusted_r2, report.sigma**2, -report.nll, report.aic, report.bic],
        [theirs.rsquared, theirs.rsquared_adj, theirs.scale, theirs.llf, theirs.aic, theirs.bic],
        rtol=1e-10,
    )
    prediction = theirs.get_prediction(Z, weights=1)
    for kind in ("observation", "mean"):
        expected = prediction.conf_int(obs=kind == "observation", alpha=0.1)
        np.testing.assert_allclose(model.predict_interval(complete, level=0.9, kind=kind), expected, rtol=1e-8)
    row = next(line for line in model.summary().splitlines() if line.startswith("weight**2")).split()
    at = model.features.names.index("weight**2")
    np.testing.assert_allclose(
        [float(row[i]) for i in (1, 2, 5, 6)], [theirs.params[at], theirs.bse[at], *theirs.conf_int()[at]], rtol=1e-4
    )
    assert row[3:5] == [
        f"{theirs.tvalues[at]:.2f}",
        "<0.0001" if theirs.pvalues[at] < 1e-4 else f"{theirs.pvalues[at]:.4f}",
    ]


@pytest.mark.parametrize(("l1", "l2"), [(0, 30), (40, 0), (20, 50)])
@pytest.mark.parametrize("standardize", [False, True])
def test_penalties_agree_with_scikit_learn(l1, l2, standardize):
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 3)) * [1, 2, 0.5] + 0.3
    y = X[:, 0] - X[:, 1] ** 2 + random.normal(size=200)
    model = sf.fit("poly(2)", X, y, method=sf.LeastSquares(l1=l1, l2=l2, standardize=standardize))
    Z = model.features.transform(X)[:, 1:]
    scale = Z.std(axis=0) if standardize else 1
    theirs = ElasticNet((l1 + l2) / 200, l1_ratio=l1 / (l1 + l2), tol=1e-14, max_iter=10**5) if l1 else Ridge(l2)
    theirs.fit(Z / scale, y)
    np.testing.assert_allclose(model.weights, [theirs.intercept_, *(theirs.coef_ / scale)], rtol=1e-8)
    assert str(model.formula).count("*x") >= 2
    assert len(model.formula.sympy().args) == np.count_nonzero(model.weights) < 10 + (not l1)


def test_the_constant_can_be_penalised_too():
    Z = sf.FeatureMap("1, acceleration").transform(cars)
    model = sf.fit("acceleration", cars, "mpg", method=sf.LeastSquares(l2=100, penalize_constant=True))
    inverse = np.linalg.inv(Z.T @ Z + 100 * np.eye(2))
    np.testing.assert_allclose(model.weights, inverse @ Z.T @ cars.mpg, rtol=1e-11)
    np.testing.assert_allclose(model.covariance, model.report.sigma**2 * inverse @ Z.T @ Z @ inverse, rtol=1e-9)


def test_sparse_recovers_random_laws_whatever_the_units():
    recovered = 0
    for seed in range(20):
        random = np.random.default_rng(seed)
        X = random.uniform(1, 3, (500, 4)) * 10.0 ** random.integers(-4, 6, 4)
        phi = sf.FeatureMap("poly(4), log(_)", inputs=4)
        true = random.choice(np.arange(1, len(phi)), random.integers(2, 6), replace=False)
        Z = phi.transform(X)[:, true]
        y = Z / Z.std(axis=0) @ (random.uniform(1, 2, len(true)) * random.choice([-1, 1], len(true)))
        model = sf.fit(phi, X, y + 0.01 * y.std() * random.normal(size=500), method=sf.Sparse())
        recovered += set(model.features.names) == {"1", *(phi.names[i] for i in true)}
    assert recovered >= 18


def test_sparse_refits_without_shrinkage_and_says_to_take_care():
    model = sf.fit("poly(2)", cars, "mpg", method=sf.Sparse(max_terms=2))
    assert len(model.features) == 3
    np.testing.assert_allclose(model.weights, sf.fit(model.features.names, complete, "mpg").weights, rtol=1e-12)
    assert "optimistic" in model.summary()


def test_small_cases():
    assert sf.fit("x**2", {"x": [1, 2, 3]}, [1, 4, 9]).weights.tolist() == [0, 1]
    huge = {"x": [1e15, 2e15, 3e15]}
    np.testing.assert_allclose(sf.fit("x", huge, [5, 4, 3]).predict(huge), [5, 4, 3], rtol=1e-15)
    years = np.arange(2000, 2021)
    assert sf.fit("poly(3)", years, (years - 2010) ** 3).predict([2020]) == pytest.approx([1000], rel=1e-14)
    X = np.random.default_rng(0).normal(size=(30, 2)) * [1e7, 1]
    assert sf.fit("_", X, X @ [1e-7, 1]).report.r2 == 1
    assert sf.fit("1", X, np.full(30, 2.5)).predict(X[:2]).tolist() == [2.5, 2.5]


def test_the_constant_comes_first_unless_it_is_there():
    assert sf.fit("weight", cars, "mpg").features.names == ["1", "weight"]
    assert sf.fit("weight, 1", cars, "mpg").features.names == ["weight", "1"]
    assert sf.fit("weight", cars, "mpg", intercept=False).features.names == ["weight"]


def test_generators_leave_the_target_and_the_weights_alone():
    table = cars[["mpg", "weight", "year", "origin"]]
    assert sf.fit("poly(1)", table, "log(mpg)").features.inputs == ["weight", "year"]
    assert sf.fit("poly(1)", table, "mpg", sample_weight="year").features.inputs == ["weight"]
    assert str(sf.fit("_", table, table.mpg).formula).startswith("mpg = ")
    assert str(sf.fit("_", table, np.log(table.mpg)).formula).startswith("y = ")


def test_an_expression_as_target_and_evaluate():
    model = sf.fit("log(weight)", cars[::2], "log(mpg)")
    test = cars[1::2]
    errors = np.log(test.mpg) - np.polyval(
        np.polyfit(np.log(cars.weight[::2]), np.log(cars.mpg[::2]), 1), np.log(test.weight)
    )
    score = model.evaluate(test)
    assert score.rmse == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert score.r2 == pytest.approx(1 - np.mean(errors**2) / np.var(np.log(test.mpg)))
    assert score == model.evaluate(test, np.log(test.mpg).to_numpy()) == model.evaluate(test, "log(mpg)")
    assert model.evaluate(cars[::2]).nll == pytest.approx(model.report.nll)
    with pytest.warns(sf.SymfeatWarning, match=r"predicts log\(mpg\)"):
        model.evaluate(test, "mpg")
    with pytest.raises(sf.DataError, match="does not have the target"):
        model.evaluate(test[["weight"]])


def test_scale_learns_from_the_rows_that_are_used():
    model = sf.fit("scale(x)", {"x": [2, np.nan, 4, 100]}, [1, 2, 3, np.nan])
    assert (model.report.rows, model.report.dropped) == (2, 2)
    assert model.features.names == ["1", "(x - 3)/1"]
    np.testing.assert_allclose(
        sf.FeatureMap("scale(weight)").bind(cars).transform(cars)[:, 0],
        (cars.weight - cars.weight.mean()) / cars.weight.std(ddof=0),
        rtol=1e-13,
    )
    with pytest.raises(sf.FeatureError, match="bind"):
        sf.FeatureMap("scale(weight)").transform(cars)


def test_spline_spans_the_natural_cubic_splines_on_its_knots():
    x = np.arange(101.0)
    y = CubicSpline([0, 25, 50, 75, 100], [1, -2, 0.5, 3, 1], bc_type="natural")
    model = sf.fit("spline(x1, 4)", x, y(x))
    assert len(model.features) == 5
    np.testing.assert_allclose(model.predict(x + 0.3)[:-1], y(x + 0.3)[:-1], atol=1e-12)
    np.testing.assert_allclose(model.predict([-90, 190]), [1 - 90 * y(0, 1), 1 + 90 * y(100, 1)], rtol=1e-12)


def test_spline_copes_with_ties_or_says_why_not():
    x = np.append(np.zeros(5000), [1, 2, 3, 4])
    assert len(sf.FeatureMap("spline(x1, 4)").bind(x)) == 4
    with pytest.raises(sf.DataError, match="needs 6 distinct values"):
        sf.FeatureMap("spline(x1, 5)").bind(x)


def test_rbf_follows_a_smooth_surface_in_any_units():
    X = np.random.default_rng(0).uniform(-1, 1, (800, 2))
    y = np.sin(3 * X[:, 0]) * np.cos(2 * X[:, 1])
    model = sf.fit("rbf(30)", X * [1e-6, 1e5] + [1, 0], y)
    assert len(model.features) == 31
    assert model.report.r2 > 0.99


@pytest.mark.parametrize("weighted", [False, True])
def test_many_columns_of_any_size_are_scaled_by_their_exact_moments(weighted):
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 20)) * 10.0 ** random.integers(-100, 100, 20)
    X[:2, 3], X[:, 4], X[:, 5] = (1e140, -1e140), 1e9 + random.normal(size=60), 10.0 ** random.uniform(-99, 0, 60)
    counts = random.integers(1, 4, 60) if weighted else np.ones(60, int)
    model = sf.fit("scale(_)", X, random.normal(size=60), sample_weight=counts if weighted else None)
    for column, scaled in zip(X.T, model.features.transform(X).T[1:], strict=True):
        values = list(map(Fraction, np.repeat(column, counts)))
        mean = float(sum(values) / len(values))
        deviation = math.sqrt(sum((value - Fraction(mean)) ** 2 for value in values) / len(values))
        np.testing.assert_allclose(scaled, (column - mean) / deviation, rtol=1e-15)


def test_scaling_a_column_is_not_stopped_by_its_neighbours():
    data = {"a": [1, 3], "b": [2, 6], "c": [1, np.inf], "d": [0, 4], "e": [np.nan, 1]}
    phi = sf.FeatureMap("scale(a), scale(b), tanh(c), scale(d), isna(e)").bind(data)
    assert phi.transform(data)[:, [0, 1, 3]].tolist() == [[-1, -1, -1], [1, 1, 1]]
    data = {"a": [1, 1, 3, 3], "b": [2, 2, 6, 6], "c": np.array([1, 1, 1, -1]) * 1.7e308}
    assert sf.FeatureMap("scale(a), scale(b), sign(c)").bind(data).transform(data)[3].tolist() == [1, 1, -1]


def test_what_is_learned_does_not_depend_on_the_order_of_rows_or_their_blocks():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"a": random.lognormal(size=150_000), "b": 1e6 + random.normal(size=150_000)})
    table["g"] = np.where(table.a > 20, "rare", "usual")
    phi = sf.FeatureMap("scale(b), spline(a, 5), rbf(a, b, 4), onehot(g)")
    bound = phi.bind(table)
    assert bound.names == phi.bind(table.sort_values("a")).names
    assert sf.FeatureMap(bound.names).names == bound.names


@pytest.mark.parametrize(
    ("terms", "intercept", "expected"),
    [
        ("onehot(g)", True, ["1", 'g == "b"']),
        ("onehot(g)", False, ['g == "a"', 'g == "b"']),
        ("x*onehot(g)", True, ["1", 'x*(g == "a")', 'x*(g == "b")']),
        ("x, x*onehot(g)", True, ["1", "x", 'x*(g == "b")']),
        ("poly(x, 1)*onehot(g)", True, ["1", 'g == "b"', 'x*(g == "a")', 'x*(g == "b")']),
        ("onehot(on), onehot(kind)", True, ["1", "on == 1", "kind == 10"]),
    ],
)
def test_onehot_leaves_out_the_first_level_only_where_it_must(terms, intercept, expected):
    table = pd.DataFrame(
        {
            "x": [1, 2, 4, 8, 9, 3],
            "g": pd.Categorical(list("babbaa")),
            "on": [True, True, False] * 2,
            "kind": pd.Categorical([10, 2, 2, 2, 2, 10]),
        }
    )
    assert sf.fit(terms, table, [1, 5, 2, 7, 3, 3], intercept=intercept).features.names == expected


def test_each_group_gets_its_own_whole_curve():
    model = sf.fit("poly(weight, 2)*onehot(origin)", pl.read_csv(CARS, infer_schema_length=None), "mpg")
    for _, group in cars.groupby("origin"):
        np.testing.assert_allclose(
            model.predict(group), np.polyval(np.polyfit(group.weight, group.mpg, 2), group.weight)
        )


def test_an_unknown_level_is_never_the_baseline():
    model = sf.fit("onehot(origin), onehot(cylinders)", cars, "mpg")
    for use in (model.predict, model.features.transform, model.evaluate):
        with pytest.raises(sf.DataError, match="'Mars' in row 1"):
            use({"origin": ["USA", "Mars"], "cylinders": [4, 4], "mpg": [1, 2]})
    with pytest.raises(sf.DataError, match="level 7"):
        model.predict({"origin": "USA", "cylinders": 7})
    assert np.isnan(model.predict({"origin": [None], "cylinders": [4]})).all()


X = np.linspace(1, 5, 40)


@pytest.mark.parametrize(
    ("terms", "data", "message"),
    [
        ("1, sin(x)**2, cos(x)**2", {"x": X}, r"1 redundant term got the weight 0: cos\(x\)\*\*2"),
        ("x, 2*x", {"x": X}, r": 2\*x"),
        ("poly(2)", {"x": X, "c": np.full(40, 7.0)}, "The input c is constant"),
        ("poly(2)", {"kelvin": X + 273.15, "celsius": X}, r"celsius, kelvin\*celsius, celsius\*\*2"),
        ("c, b*c, a*c, a*b, a*a, b*b, c*c, a, b", {"a": X, "b": np.sin(X), "c": X + np.sin(X)}, "4 redundant"),
        ("poly(x, 4)", {"x": np.round(X / 2.4)}, r"x\*\*3, x\*\*4"),
        ("sin(x)**2 + cos(x)**2, x", {"x": X}, "1 redundant"),
        ("x, x*z, z*x**2, z", {"x": np.round(X / 2.4), "z": np.round(X / 2.4)}, "redundant"),
    ],
)
def test_redundant_terms_are_named_and_predictions_stay_sound(terms, data, message):
    y = np.cos(3 * X)
    with pytest.warns(sf.SymfeatWarning, match=message):
        model = sf.fit(terms, data, y)
    Z = model.features.transform(data)
    centred = (Z - Z.mean(axis=0) * (np.ptp(Z, axis=0) > 1e-9)) / np.abs(Z).max(axis=0)
    expected = centred @ np.linalg.lstsq(centred, y, rcond=1e-11)[0]
    np.testing.assert_allclose(model.predict(data), expected, atol=1e-7)
    np.testing.assert_allclose(Z @ model.weights, expected, atol=1e-7)
    assert (np.isnan(model.standard_errors) == (model.weights == 0)).all()


def test_more_terms_than_rows():
    X = np.random.default_rng(0).normal(size=(8, 3))
    with pytest.warns(sf.SymfeatWarning, match=r"more terms \(20\) than rows \(8\)"):
        model = sf.fit("poly(3)", X, np.arange(8))
    np.testing.assert_allclose(model.predict(X), np.arange(8), atol=1e-12)
    with pytest.raises(sf.SymfeatError, match="no rows to spare"):
        model.predict_interval(X)
    assert sf.fit("poly(3)", X, np.arange(8), method=sf.LeastSquares(l2=1)).report.parameters < 8


@pytest.mark.parametrize(
    ("terms", "target", "options", "message"),
    [
        ("x, 1/x", "y", {}, r"term 1/x is inf in row 17"),
        ("y/x**2", "y", {}, r"term y/x\*\*2 is inf in row 17"),
        ("scale(log(x))", "y", {}, r"log\(x\) is nan in row 0"),
        ("(1e9*x)**40", "y", {}, "is inf in row 0"),
        ("y", "1/x", {}, "target 1/x is inf in row 17"),
        ("gap", "y", {"missing": "error"}, "'gap' in row 3"),
        ("empty", "y", {}, "nothing is given for the column 'empty'"),
        ("scale(one)", "y", {}, "one is 1 on every row"),
        ("x", "g", {}, "target holds text"),
        ("x", [1, 2], {}, "2 values, but the data has 30 rows"),
        ("x", np.ones((30, 2)), {}, "one column"),
        ("one", "y", {"sample_weight": "x"}, "sample_weight is -17 in row 0"),
        ("x", "y", {"sample_weight": np.zeros(30)}, "weight 0"),
    ],
)
def test_trouble_names_the_term_the_row_or_the_input(terms, target, options, message):
    x = np.arange(30.0) - 17
    data = {
        "x": x,
        "y": x + 20,
        "gap": np.where(x == -14, np.nan, x),
        "empty": x * np.nan,
        "one": x**0,
        "g": ["a"] * 30,
    }
    with pytest.raises(sf.DataError, match=message):
        sf.fit(terms, data, target, **options)


@pytest.mark.parametrize(
    "call",
    [
        lambda: sf.LeastSquares(l2=-1),
        lambda: sf.LeastSquares(l1=np.nan),
        lambda: sf.Sparse(max_terms=0),
        lambda: sf.fit("x1", X, X, method=3),
        lambda: sf.fit("x1", X, X, missing="skip"),
        lambda: sf.fit("x1", X, X).predict_interval(X, level=95),
        lambda: sf.FeatureMap("x1").transform(X, backend="gpu"),
    ],
)
def test_bad_options_are_refused(call):
    with pytest.raises(sf.SymfeatError, match="must be"):
        call()


@pytest.mark.parametrize("rows", [40, 4000])
def test_predict_gives_nan_for_a_missing_input_and_warns_where_it_is_doubtful(rows):
    x = np.linspace(1, 5, rows)
    model = sf.fit("log(a), where(a > 3, b, 0)", {"a": x, "b": np.sin(x)}, x)
    assert np.isnan(model.predict({"a": [2, np.nan, 2], "b": [0, 0, np.nan]})).tolist() == [False, True, True]
    assert model.predict({"a": [], "b": []}).shape == (0,)
    with pytest.warns(sf.SymfeatWarning, match="'a' reaches 50, far outside the range 1 to 5"):
        model.predict({"a": [2, np.nan, 50], "b": [0, 0, 0]})
    with pytest.warns(sf.SymfeatWarning, match=r"row 1 .*log\(a\)"):
        model.predict({"a": [2, -1], "b": [0, 0]})


def test_repeated_prediction_gives_the_same_bits_once_the_sum_is_fused():
    X = np.random.default_rng(0).normal(size=(400_003, 4))
    model = sf.fit("poly(4), where(x1 > 0, x2, 0)", X[:5000], np.sin(X[:5000]).sum(axis=1))
    first = model.predict(X)
    np.testing.assert_allclose(first, model.features.transform(X) @ model.weights, atol=1e-12)
    for _ in range(3):
        np.testing.assert_array_equal(model.predict(X), first)
    assert model.predict(X[7:8]) == first[7]


def test_a_model_pickles_and_keeps_no_rows():
    X = np.random.default_rng(0).normal(size=(100_000, 2))
    model = sf.fit("poly(2)", X, np.sin(X[:, 0]))
    content = pickle.dumps(model)
    assert len(content) < 20_000
    assert str(pickle.loads(content).formula) == str(model.formula)
    np.testing.assert_array_equal(pickle.loads(content).predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("fourier(month, 6, period=12)", r"weight 0: sin\(12\*pi\*month/12\)\."),
        ("fourier(day, 4, period=7)", "2 redundant terms"),
        ("x, big - less", "weight 0: big - less"),
        ("poly(year, 4), log(year)", "nearly redundant|redundant term"),
    ],
)
def test_rounding_noise_is_not_taken_for_a_term(terms, message):
    x, z, y = np.random.default_rng(0).uniform(1, 3, (3, 300))
    data = {
        "month": np.arange(300) % 12 + 1,
        "day": np.arange(300),
        "x": x,
        "big": 1e3 + z + x,
        "less": 1e3 + z,
        "year": 1990 + 10 * x,
    }
    with pytest.warns(sf.SymfeatWarning, match=message):
        sf.fit(terms, data, y)


def test_dummy_columns_count_as_a_constant():
    dummies = pd.get_dummies(cars.origin, dtype=float)
    model = sf.fit("_", dummies, cars.mpg, intercept=False)
    assert model.report.r2 == pytest.approx(sm.OLS(cars.mpg, dummies).fit().rsquared)


def test_mistakes_that_would_pass_silently_are_flagged():
    with pytest.raises(sf.FeatureError, match="mpg is the target itself"):
        sf.fit("weight, mpg", cars, "mpg")
    assert sf.fit("poly(1)", cars[["weight", "mpg"]], cars.mpg.to_numpy()).features.names == ["1", "weight"]
    with pytest.raises(sf.DataError, match="does not have the target"):
        sf.fit("x", {"x": X}, np.log(X)).evaluate({"x": X, "y": X})
    with pytest.raises(sf.DataError, match="Change its units"):
        sf.fit("x1", X, X * 1e200)


def test_records_and_intervals_as_users_hold_them():
    table = cars.assign(size=pd.cut(cars.displacement, 3))
    model = sf.fit("weight, onehot(size), onehot(origin)", table, "mpg")
    record = {"weight": table.weight[0], "size": str(table["size"][0]), "origin": "USA"}
    for same in (record, [record], pd.Series(record), record | {"weight": [table.weight[0]] * 2}):
        assert model.predict(same)[0] == model.predict(table)[0]


def test_a_level_seen_only_in_a_dropped_row_is_a_gap():
    data = {"x": [1, 2, 4, np.nan], "g": ["a", "b", "a", "c"]}
    assert np.isnan(sf.fit("x, onehot(g)", data, [1, 2, 3, 4]).predict(data)).tolist() == [False] * 3 + [True]


def test_unknown_levels_of_both_kinds_are_gaps_in_an_incomplete_row():
    rows = np.arange(60)
    data = {"x": rows, "k": rows % 3, "g": np.where(rows % 2, "a", "b")}
    model = sf.fit("x, onehot(k), onehot(g)", data, rows + 3.0 * (rows % 3 == 1))
    np.testing.assert_allclose(model.predict({"x": [np.nan, 1], "k": [9, 1], "g": ["z", "a"]}), [np.nan, 4])
