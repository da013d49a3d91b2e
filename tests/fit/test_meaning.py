"""Input that is valid, but whose result would surprise the one who wrote it."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import CARS
from sklearn.preprocessing import PolynomialFeatures

import symfeat as sf

cars = pd.read_csv(CARS)
X = np.random.default_rng(0).uniform(1, 2, (50, 2))
TABLE = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": X[:, 0] + 10 * X[:, 1] ** 2})


@pytest.mark.parametrize(
    ("terms", "advice"),
    [
        ("a + b", '"a, b"'),
        ("a - 1", '"a", with intercept=False'),
        ("0 + a", '"a", with intercept=False'),
        ("a + a^2", '"a, a^2"'),
        ("-1 + scale(a) + b^-1", '"scale(a), b^-1", with'),
        ("log(a) + (a*b) + 1", '"log(a), (a*b)"'),
    ],
)
def test_a_lone_sum_is_refused_with_each_reading(terms, advice):
    with pytest.raises(sf.FeatureError, match=".*".join(map(re.escape, [advice, f'"y ~ {terms}"', f'"({terms})"']))):
        sf.fit(terms, TABLE, "y")
    assert len(sf.fit(f"({terms})", TABLE, "y").weights) == 2


@pytest.mark.parametrize("terms", ["a**2 + b**2", "a - b", "a - 1980", "2*a + b", "a + b, a", "log(a + b)"])
def test_other_sums_are_meant(terms):
    assert len(sf.fit(terms, TABLE, "y").weights) == 2 + terms.count(",")


@pytest.mark.parametrize(
    "terms",
    [
        *("poly(a, 2)", "powers(a, 2)", "polykernel(a, 2)", "-poly(a, 2)", "poly(a, 1)*poly(a, 1)"),
        *("expand((a + 1)^2)", "powers(a, 0), a, a^2", "y ~ poly(a, 2)"),
        sf.FeatureMap("poly(a, 2)"),
        sf.FeatureMap("poly(a, 2)").bind(TABLE),
    ],
    ids=str,
)
def test_a_generator_has_no_constant_without_an_intercept(terms):
    model, peer = sf.fit(terms, TABLE, "y", intercept=False), sm.OLS(TABLE.y, np.c_[TABLE.a, TABLE.a**2]).fit()
    assert len(model.weights) == 2
    np.testing.assert_allclose(model.predict(TABLE), peer.fittedvalues)


def test_a_typed_constant_stays_without_an_intercept():
    assert sf.fit("poly(a, 2), 1", TABLE, "y", intercept=False).features.names == ["a", "a**2", "1"]
    names = sf.fit("poly(a, 1), onehot(b > 1.5)", TABLE, "y", intercept=False).features.names
    assert names == ["a", "(b > 1.5) == 0", "(b > 1.5) == 1"]


@pytest.mark.parametrize(
    ("blank", "named"),
    [
        ("poly(scale(_), 2)", "poly(scale(a), scale(b), 2)"),
        ("poly(log(_), 2)", "poly(log(a), log(b), 2)"),
        ("y ~ poly(log(_), 2)", "poly(log(a), log(b), 2)"),
        ("chebyshev(scale(_), 3)", "chebyshev(scale(a), scale(b), 3)"),
        ("interactions(_, sqrt(_), 2)", "interactions(a, b, sqrt(a), sqrt(b), 2)"),
        ("rbf(log(_), 3)", "rbf(log(a), log(b), 3)"),
        ("exp(_)*poly(log(_), 1)", "exp(a)*poly(log(a), log(b), 1), exp(b)*poly(log(a), log(b), 1)"),
        ("powers(log(_), 2)", "poly(log(a), 2), poly(log(b), 2)"),
    ],
)
def test_a_blank_in_a_generator_that_crosses_is_all_the_inputs(blank, named):
    assert sf.fit(blank, TABLE, "y").features.names == sf.fit(named, TABLE, "y").features.names


def test_a_polynomial_of_all_logarithms_is_scikit_learns():
    expected = PolynomialFeatures(3).fit_transform(np.log(X))
    np.testing.assert_allclose(sf.FeatureMap("poly(log(_), 3)").transform(X), expected)


def test_the_summary_says_which_columns_a_generator_took():
    data = TABLE.assign(id=range(50), note="x", town="y")
    summary = " ".join(sf.fit("_", data, "y").summary().split())
    assert "took every numeric column: a, b, id. They left out note, town, which are not numeric." in summary
    assert "took" not in sf.fit("a, b", data, "y").summary()


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("factor(a)", "onehot(g)"),
        ("bs(a, df=4)", "spline("),
        ("ns(a)", "spline("),
        ("ifelse(a > 1, a, b)", "where("),
    ],
)
def test_another_librarys_function_gets_our_spelling(theirs, ours):
    with pytest.raises(sf.FeatureError, match=re.escape(ours)):
        sf.fit(theirs, TABLE, "y")


def test_a_name_in_another_case_reads_the_one_column_that_matches(tmp_path):
    (tmp_path / "f.csv").write_text("X,Y,W\n1,3,1\n2,5,2\n4,9,1\n")
    model = sf.fit("x, _", tmp_path / "f.csv", "y", sample_weight="w")
    assert str(model.formula) == "Y = 1 + 2*X"
    assert model.predict({"x": [3]}) == pytest.approx(7)
    assert model.evaluate({"x": [1, 3], "y": [3, 7]}).rmse < 1e-14
    with pytest.raises(sf.FeatureError, match="no column 'ab'"):
        sf.fit("ab", {"aB": [1, 2], "Ab": [1, 2], "y": [1, 2]}, "y")
    for terms in ("t, T", "T, t"):
        with pytest.raises(sf.FeatureError, match="no column 'T'"):
            sf.fit(terms, {"t": [1, 2, 3], "y": [1, 2, 3]}, "y")


@pytest.mark.parametrize("copies", [1, 30], ids=["numpy", "kernel"])
def test_an_array_that_may_be_in_the_order_of_the_frame_is_refused(copies, tmp_path):
    data = pd.concat([TABLE] * copies)
    sf.fit("b, a", data, "y").save(tmp_path / "m.json")
    model = sf.load(tmp_path / "m.json")
    for use in (model.predict, model.predict_interval, model.formula, model.features.transform):
        with pytest.raises(sf.DataError, match=r"may be b, a, as in the terms, or a, b.*inputs="):
            use(np.tile(X, (copies, 1)))
    with pytest.raises(sf.DataError, match="may be z2, z1, as in the terms, or z1, z2"):
        sf.fit("z2, z1", X, TABLE.y)
    stated = sf.fit(sf.FeatureMap("b, a", inputs=["a", "b"]), data, "y")
    np.testing.assert_allclose(stated.predict(X), sf.fit("a, b", data, "y").predict(X))


@pytest.mark.parametrize("first", ["y", "x0"])
def test_a_column_named_x1_is_not_taken_for_the_first_of_its_table(first):
    data = pd.DataFrame({first: TABLE.y, "x1": TABLE.a, "x2": TABLE.b})
    model = sf.fit("x1, x2", data, first)
    np.testing.assert_array_equal(model.predict(X), model.predict(data))
    with pytest.raises(sf.DataError, match="has 3 columns, but the map expects 2"):
        model.predict(data.to_numpy())


def test_a_subscript_is_a_place_in_an_array():
    np.testing.assert_array_equal(sf.FeatureMap("x_2^2, x_1^2").transform(X), X[:, ::-1] ** 2)
    many = np.tile(X, (30, 1))
    model = sf.fit("x_2^2", many, 3 * many[:, 1] ** 2)
    assert str(model.formula) == "y = 3*x_2**2"
    np.testing.assert_allclose(model.predict(X), 3 * X[:, 1] ** 2)


@pytest.mark.parametrize("rows", [500, 2000])
def test_a_polynomial_is_trusted_less_far_than_a_line(rows):
    volts = np.linspace(0, 20.6, rows)
    data = {"mV": volts, "T": 24 * volts + np.sin(volts)}
    for terms in ("poly(mV, 9)", "chebyshev(scale(mV), 9)", ", ".join(f"mV^{k}" for k in range(1, 10))):
        model = sf.fit(terms, data, "T")
        with pytest.warns(sf.SymfeatWarning, match="'mV' reaches 30, far outside the range 0 to 20.6"):
            model.predict(np.array([[30.0]]))
        assert np.isfinite(model.predict(21))
    assert all(np.isfinite(sf.fit(terms, data, "T").predict(30)) for terms in ("mV", "mV^4", "spline(mV, 8)"))


@pytest.mark.parametrize("rows", [200, 2000])
def test_a_wild_prediction_inside_every_range_is_warned_of(rows):
    random = np.random.default_rng(0)
    a = random.uniform(size=rows)
    b = a + 1e-4 * random.normal(size=rows)
    model = sf.fit("a, b", {"a": a, "b": b, "y": a + 1e3 * (b - a)}, "y")
    with pytest.warns(sf.SymfeatWarning, match="The prediction is 800.1 in row 1 "):
        model.predict(np.array([[0.5, 0.5], [0.1, 0.9]]))


@pytest.mark.parametrize(("target", "method"), [("mpg", sf.LeastSquares()), ("mpg > 25", sf.Logistic())])
def test_the_summary_gives_the_errors_of_the_weights_that_print(target, method, tmp_path):
    sf.fit("poly(year, 2)", cars, target, method=method).save(tmp_path / "m.json")
    model = sf.load(tmp_path / "m.json")
    centre = float(re.search(r"year - (\d+)", str(model.formula))[1])
    design = np.vander(cars.year - centre, 3, increasing=True)
    peer = sm.OLS(cars.mpg, design).fit() if target == "mpg" else sm.Logit(cars.mpg > 25, design).fit(disp=0)
    rows = model.summary().partition("formula prints")[2].splitlines()[2:5]
    found = np.array([re.split(r"\s{2,}", row)[1:3] for row in rows], float)
    np.testing.assert_allclose(found.T, [peer.params, peer.bse], rtol=1e-4)
    assert "formula prints" not in sf.fit("weight", cars, target, method=method).summary()


def test_a_subscript_in_the_name_of_a_real_column_is_no_place():
    model = sf.fit("x_1, x_2", dict(zip(["x_0", "x_1", "x_2"], TABLE.T.to_numpy(), strict=True)), "x_0")
    with pytest.raises(sf.DataError, match="has 3 columns, but the map expects 2"):
        model.predict(TABLE.to_numpy())


def test_an_input_that_is_only_tested_may_be_of_any_size():
    assert np.isfinite(sf.fit("cut(a, 1.5), b", TABLE, "y").predict({"a": [1e9], "b": [1.5]}))


def test_a_labelled_row_is_one_row_and_a_labelled_column_is_a_column():
    labelled = TABLE.set_axis([f"car {i}" for i in range(50)])
    both, one = sf.fit("a, b", labelled, "y"), sf.fit("a", labelled, "y")
    for model in (both, one):
        np.testing.assert_array_equal(model.predict(labelled.iloc[3]), model.predict(labelled)[3:4])
    np.testing.assert_array_equal(one.predict(labelled.a), one.predict(labelled))
    assert sf.FeatureMap("a*b").transform(labelled.iloc[3]).tolist() == [[X[3].prod()]]


def test_a_bare_duration_in_parquet_keeps_its_unit_with_a_warning(tmp_path):
    pd.DataFrame({"t": np.array([1, 2, 4], "m8[ms]"), "y": [3, 5, 9]}).to_parquet(tmp_path / "f.parquet")
    with pytest.warns(sf.SymfeatWarning, match=r"unit, ms. Use days\(t\)"):
        assert str(sf.fit("t", tmp_path / "f.parquet", "y").formula) == "y = 1 + 2*t"
    np.testing.assert_allclose(sf.fit("days(t)", tmp_path / "f.parquet", "y").weights, [1, 2 * 86_400_000])
