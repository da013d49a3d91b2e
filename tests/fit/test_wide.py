"""Wide categories: the same results as the dense solvers and statsmodels give, from sums by level."""

import gc
import pickle
import tracemalloc
import warnings
import weakref

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import symfeat as sf
from symfeat._fit.wide import solver
from symfeat._model.model import fitted_of
from symfeat._model.wide import WideUncertainty
from symfeat._solvers import schur


def table(rows=4000, levels=70, seed=0):
    random = np.random.default_rng(seed)
    g, h = random.integers(levels, size=rows), random.integers(55, size=rows)
    x, year = random.normal(size=rows), random.uniform(1990, 2020, rows)
    score = 0.4 * np.sin(g) + 0.2 * np.cos(h) + 0.3 * x + 0.002 * (year - 2000) ** 2 - 0.3
    return pd.DataFrame(
        {
            "g": 3 * g - 20,
            "half": g / 2,
            "name": [f"n{level:03}" for level in g],
            "rare": np.where(np.arange(rows) < 6, -1 - np.arange(rows), g),
            "h": h,
            "region": g // 10,
            "size": np.sqrt(g),
            "x": x,
            "year": year,
            "w": random.uniform(0.2, 3, rows),
            "y": 100 + score + random.normal(size=rows),
            "yes": random.random(rows) < 1 / (1 + np.exp(-score)),
            "sign": np.where(score + random.normal(size=rows) > 0, 1, -1),
            "count": random.poisson(2 * np.exp(score)),
            "amount": random.gamma(3, np.exp(score)),
        }
    )


data = table()

CASES = {
    "least squares": ("x, onehot(g), poly(year, 3)", "y", {}),
    "text": ('onehot(name, ref="n007"), x', "y", {"sample_weight": "w"}),
    "fractions": ("onehot(half), spline(year, 4)", "y", {"sigma": "w"}),
    "expression": ("onehot(floor(year*2)), x, offset(w)", "y", {}),
    "rare levels": ("onehot(rare, min_count=5), x", "y", {}),
    "no constant": ("onehot(g), x", "y", {"intercept": False}),
    "levels alone": ("y ~ 0 + name", None, {}),
    "two classes": ("onehot(g), x", "sign", {}),
    "crossed": ("y ~ C(h) + name + x*factor(year > 2000)", None, {}),
    "nested": ("onehot(region), onehot(g), size, x", "y", {}),
    "nested and crossed": ("onehot(g), onehot(h), onehot(name), onehot(region), x", "y", {}),
    "ridge": ("onehot(g), onehot(region), x, year", "y", {"method": sf.LeastSquares(l2=20)}),
    "standardised": ("onehot(g), onehot(h), x", "y", {"method": sf.LeastSquares(l2=300, standardize=True)}),
    "all penalised": ("onehot(g), x, 2*x", "y", {"method": sf.LeastSquares(l2=2, penalize_constant=True)}),
    "logistic": ("onehot(g), onehot(h), poly(year, 2)", "yes", {"method": "logistic"}),
    "logistic ridge": ("onehot(name), x", "yes", {"method": sf.Logistic(l2=3), "sample_weight": "w"}),
    "poisson": ("onehot(g), size, x, offset(log(w))", "count", {"method": "poisson"}),
    "gamma": ("onehot(g), x", "amount", {"method": "gamma"}),
    "tweedie ridge": ("onehot(g), x", "count", {"method": sf.Tweedie(power=1.5, l2=2)}),
}


def is_wide(model):
    return isinstance(fitted_of(model).uncertainty, WideUncertainty)


def with_warnings(features, rows, target, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return sf.fit(features, rows, target, **options), [str(each.message) for each in caught]


def both(monkeypatch, features, target, options, rows=data):
    wide, warned = with_warnings(features, rows, target, **options)
    with monkeypatch.context() as patch:
        patch.setattr(solver, "suits", lambda *_: False)
        dense, expected = with_warnings(features, rows, target, **options)
    assert warned == expected
    assert not is_wide(dense)
    return wide, dense


def close(found, expected, rtol):
    expected = np.asarray(expected, float)
    size = np.abs(np.nan_to_num(expected)).max()
    np.testing.assert_allclose(np.asarray(found, float), expected, rtol, atol=rtol * size * 1e-2)


@pytest.mark.parametrize("case", CASES)
def test_equals_the_dense_fit(case, monkeypatch, tmp_path):
    wide, dense = both(monkeypatch, *CASES[case])
    # IRLS takes its errors from the Hessian one short step before the end.
    tight, loose = (1e-10, 1e-8) if isinstance(wide.method, sf.LeastSquares) else (1e-7, 1e-4)
    wide.save(tmp_path / "model.json")
    for model in (wide, loaded := sf.load(tmp_path / "model.json")):
        assert is_wide(model)
        assert model.features.names == dense.features.names
        close(model.weights, dense.weights, tight)
        close(model.decision_function(data), dense.decision_function(data), tight)
        np.testing.assert_array_equal(model.predict(data), wide.predict(data))
        close(model.standard_errors, wide.standard_errors, 1e-13)
        close(model.standard_errors, dense.standard_errors, loose)
        close(model.covariance, dense.covariance, loose)
        close(*(pd.DataFrame(each.residuals(data).to_dict()) for each in (model, dense)), loose)
        if not model.method.penalised:
            close(model.predict_interval(data, kind="mean"), dense.predict_interval(data, kind="mean"), loose)
            assert list(model.anova().to_dict()["df"]) == list(dense.anova().to_dict()["df"])
            close(model.anova().to_dict()["statistic"], dense.anova().to_dict()["statistic"], loose)
        assert str(model.formula) == str(wide.formula)
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == (tmp_path / "model.json").read_text()
    for name, expected in vars(dense.report).items():
        if name not in ("iterations", *["vc_dimension", "vc_bound"] * wide.method.penalised):
            assert getattr(wide.report, name) == (None if expected is None else pytest.approx(expected, loose)), name
    if case != "ridge":  # where a dense fit prints the same function without its redundant terms
        assert str(wide.formula) == str(dense.formula)
    if not wide.method.penalised:
        assert wide.formula.text(errors=True) == dense.formula.text(errors=True)
    if wide.report.error_rate is not None:
        assert str(loaded.formula.boundary()) == str(dense.formula.boundary())
    close(wide.formula(data), dense.formula(data), tight)
    assert wide.summary().count("\n") == dense.summary().count("\n")


def design(*names):
    dummies = [pd.get_dummies(data[name], drop_first=True, dtype=float) for name in names]
    return np.column_stack([np.ones(len(data)), *dummies, data.x])


@pytest.mark.parametrize(
    ("options", "theirs"),
    [
        ({}, {}),
        ({"errors": "HC3"}, {"cov_type": "HC3"}),
        ({"cluster": "floor(10*year)"}, {"cov_type": "cluster", "cov_kwds": {"groups": (10 * data.year).astype(int)}}),
    ],
)
def test_least_squares_equals_statsmodels(options, theirs):
    model = sf.fit("onehot(g), onehot(h), x", data, "y", **options)
    expected = sm.OLS(data.y, design("g", "h")).fit(**theirs)
    close(model.weights, expected.params, 1e-10)
    close(model.standard_errors, expected.bse, 1e-8)
    close(model.residuals(data).to_dict()["leverage"], expected.get_influence().hat_matrix_diag, 1e-9)
    assert model.anova()["x"].statistic == pytest.approx(expected.tvalues.iloc[-1] ** 2, 1e-8)
    difference = model.estimate("`g == -17` - `h == 3`")
    test = expected.t_test(np.eye(len(model.weights))[1] - np.eye(len(model.weights))[72])
    assert (difference.value, difference.error) == pytest.approx((test.effect.item(), test.sd.item()), 1e-8)


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("nested and crossed", {"errors": "HC1"}),
        ("text", {"cluster": "floor(10*year)"}),
        ("fractions", {"errors": "HC0"}),
        ("poisson", {"errors": "HC3"}),
        ("gamma", {"cluster": "floor(5*year)"}),
    ],
)
def test_robust_errors_equal_the_dense_ones(case, options, monkeypatch):
    features, target, own = CASES[case]
    wide, dense = both(monkeypatch, features, target, own | options)
    loaded, rtol = pickle.loads(pickle.dumps(wide)), 1e-4 if "method" in own else 1e-8
    close(loaded.covariance, dense.covariance, rtol)
    close(loaded.predict_interval(data, kind="mean"), dense.predict_interval(data, kind="mean"), rtol)
    close(loaded.residuals(data).to_dict()["leverage"], dense.residuals(data).to_dict()["leverage"], rtol)
    close(loaded.anova().to_dict()["statistic"], dense.anova().to_dict()["statistic"], rtol)


@pytest.mark.parametrize("method", [sf.Poisson(), sf.Poisson(l2=2)])
def test_rough_steps_end_at_the_exact_minimum(method, monkeypatch):
    exact = sf.fit("onehot(g), onehot(h), x", data, "count", method=method)
    monkeypatch.setattr(schur, "_MOST_FACTORED", 0)
    monkeypatch.setattr(schur, "_UNKNOWNS_PER_STEP", 1)
    rough = sf.fit("onehot(g), onehot(h), x", data, "count", method=method)
    assert is_wide(rough)
    assert rough.loss_history[1] != exact.loss_history[1]
    close(rough.weights, exact.weights, 1e-8)


def test_a_model_does_not_keep_its_rows():
    columns = {name: data[name].to_numpy().copy() for name in ("g", "x", "y")}
    x, model = weakref.ref(columns["x"]), sf.fit("onehot(g), x", columns, "y")
    del columns
    gc.collect()
    assert is_wide(model)
    assert x() is None


@pytest.mark.parametrize(
    ("method", "target", "family"),
    [
        ("logistic", "yes", sm.families.Binomial()),
        ("poisson", "count", sm.families.Poisson()),
        ("gamma", "amount", sm.families.Gamma(sm.families.links.Log())),
    ],
)
def test_irls_equals_statsmodels(method, target, family):
    model = sf.fit("onehot(g), x", data, target, method=method)
    expected = sm.GLM(data[target].astype(float), design("g"), family).fit(tol=1e-12)
    assert is_wide(model)
    close(model.weights, expected.params, 1e-6)
    close(model.standard_errors, expected.bse, 1e-5)
    assert model.report.deviance == pytest.approx(expected.deviance, 1e-10)


@pytest.mark.parametrize(
    ("features", "target", "options"),
    [
        ("onehot(g), x, onehot(g)*x", "y", {}),
        ("onehot(g), x", "y", {"method": sf.LeastSquares(l1=5)}),
        ("onehot(g), x", "floor(w)", {"method": "logistic"}),
        ("onehot(g), x", "g + 2*x", {}),
        ("onehot(g), size + 1e-7*x", "y", {}),
        ("onehot(g), x", "x > 0", {"method": "logistic"}),
    ],
    ids=["interaction", "lasso", "softmax", "exact", "nearly redundant", "separated"],
)
def test_what_is_left_to_the_dense_solvers(features, target, options, monkeypatch):
    model, dense = both(monkeypatch, features, target, options)
    assert not is_wide(model)
    np.testing.assert_array_equal(model.weights, dense.weights)
    scores = model.features.transform(data) @ model.weights.T
    close(model.decision_function(data), scores, 1e-6)


@pytest.mark.parametrize("level", [-20, 10], ids=["baseline", "another"])
def test_a_level_of_one_class_gets_the_warning(level, monkeypatch):
    rows = data.assign(yes=data.yes | (data.g == level))
    wide, dense = both(monkeypatch, "onehot(g), x", "yes", {"method": "logistic"}, rows)
    assert is_wide(wide)
    assert not wide.report.converged
    np.testing.assert_allclose(wide.predict_proba(rows), dense.predict_proba(rows), atol=1e-6)


@pytest.mark.parametrize(("column", "value"), [("y", 1e4), ("x", 1e5)])
def test_a_row_that_dominates_is_noted(column, value, monkeypatch):
    rows = data.assign(**{column: data[column].where(data.index != 17, value)})
    wide, dense = both(monkeypatch, "onehot(g), x", "y", {}, rows)
    assert is_wide(wide)
    assert "row 17" in wide.summary()
    assert fitted_of(wide).notes == fitted_of(dense).notes


def test_a_level_with_no_rows_is_redundant(monkeypatch):
    features = sf.fit("onehot(g), x", data, "y").features
    wide, dense = both(monkeypatch, features, "y", {}, data[data.g != 10])
    assert is_wide(wide)
    close(wide.standard_errors, dense.standard_errors, 1e-10)
    close(wide.predict_interval(data), dense.predict_interval(data), 1e-10)


@pytest.mark.parametrize(
    ("name", "strangers"), [("g", [-21, -19, 1e30, 0.5, np.inf]), ("half", [-1, 0.25, 99]), ("name", ["m"])]
)
def test_lookup_knows_gaps_and_strangers(name, strangers):
    model, known = sf.fit(f"onehot({name}), x", data, "y"), data[name][0]
    for stranger in strangers:
        rows = pd.DataFrame({name: [known, None, stranger], "x": data.x[0]})
        with pytest.raises(sf.DataError, match=r"row 2 .* never saw"):
            model.predict(rows)
        with pytest.raises(sf.DataError, match=r"row 2 .* never saw"):
            model.evaluate(rows.assign(y=1.0))
        np.testing.assert_array_equal(model.predict(rows, unknown="nan"), [model.predict(data)[0], np.nan, np.nan])
    with pytest.raises(sf.DataError, match="holds numbers" if name == "name" else "holds text"):
        model.predict({name: [1.0 if name == "name" else "a"], "x": [0.0]})


def test_a_new_level_counts_as_a_rare_one():
    model = sf.fit("onehot(rare, min_count=5), x", data, "y")
    rows = {"rare": [-3, 1000, 0.5, 7, np.nan], "x": np.zeros(5)}
    close(model.predict(rows), model.features.transform(rows) @ model.weights, 1e-14)


@pytest.mark.parametrize("method", [sf.LeastSquares(), sf.Logistic(l2=1)])
def test_files_and_dask_give_the_same_fit(method, tmp_path):
    dask = pytest.importorskip("dask.dataframe")
    rows = table(20_000).sort_values("g", ignore_index=True)[["name", "h", "x", "yes"]].astype({"yes": int})
    rows.loc[5, "name"] = None
    rows.to_csv(tmp_path / "rows.csv", index=False)
    expected = sf.fit("onehot(name), onehot(h), x", rows, "yes", method=method)
    for source in (tmp_path / "rows.csv", dask.from_pandas(rows, npartitions=3)):
        model = sf.fit("onehot(name), onehot(h), x", source, "yes", method=method)
        assert is_wide(model)
        close(model.weights, expected.weights, 1e-9)
        close(pickle.loads(pickle.dumps(model)).standard_errors, expected.standard_errors, 1e-9)
        if not method.penalised:
            close(np.asarray(model.predict_interval(source)), expected.predict_interval(rows), 1e-9)


def test_select_and_compare_agree_with_the_dense_solvers(monkeypatch):
    def figures():
        choice = sf.select(["onehot(g)", "onehot(g), x"], data, "yes", method=sf.Logistic(l2=1), folds=4)
        small, big = (sf.fit(terms, data, "y") for terms in ("onehot(g)", "onehot(g), x"))
        return [*(each.validation_error for each in choice.table), sf.compare(small, big).statistic]

    found = figures()
    monkeypatch.setattr(solver, "suits", lambda *_: False)
    assert found == pytest.approx(figures(), 1e-8)


def test_ten_thousand_levels_need_little_memory(tmp_path):
    random = np.random.default_rng(0)
    g, y = np.arange(30_000) % 10_000, random.normal(size=30_000)
    sf.fit("onehot(g)", data, "y", method=sf.LeastSquares(l2=2)).predict_interval(data)  # the imports
    tracemalloc.start()
    model = sf.fit("1, onehot(g)", {"g": g}, y, method=sf.LeastSquares(l2=2))
    errors, _ = model.standard_errors, model.predict_interval({"g": g})
    model.save(tmp_path / "model.json")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    assert (tmp_path / "model.json").stat().st_size < 1e6
    # At the minimum each level's residuals add up to its penalty's slope.
    close(np.bincount(g, y - model.predict({"g": g}))[1:], 2 * model.weights[1:], 1e-10)
    assert errors[1:] == pytest.approx(model.report.sigma * 3**0.5 / 5, 1e-3)


@pytest.mark.parametrize("options", [{"errors": "HC1"}, {"cluster": "g"}, {"cluster": "c"}], ids=str)
def test_robust_errors_of_five_thousand_levels_need_little_memory(options, tmp_path):
    random = np.random.default_rng(0)
    g, c, x = np.arange(50_000) % 5000, random.integers(40, size=50_000), random.normal(size=50_000)
    rows = pd.DataFrame({"g": g, "c": c, "x": x, "y": np.sin(g) + x + x * random.normal(size=50_000)})
    sf.fit("onehot(g), x", data, "y", errors="HC1").anova()  # the imports
    tracemalloc.start()
    sf.fit("onehot(g), x", rows, "y", **options).save(tmp_path / "model.json")
    error = sf.load(tmp_path / "model.json").standard_errors[-1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    # By the theorem of Frisch, Waugh and Lovell, the slope's errors are those of the fit within the levels.
    within = rows[["x", "y"]] - rows.groupby("g")[["x", "y"]].transform("mean")
    theirs = sm.OLS(within.y, within.x)
    groups = options.get("cluster") and {"groups": rows[options["cluster"]]}
    expected = theirs.fit(cov_type="cluster" if groups else "HC1", cov_kwds=groups).bse.item()
    assert error == pytest.approx(expected * (49_999 / (50_000 - 5001)) ** 0.5, 1e-8)
