"""Huber and quantile regression, against statsmodels and against exact linear programmes."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import linprog, minimize, minimize_scalar

import symfeat as sf
from symfeat._fit import robust
from symfeat._solvers import quantile, rows

BOTH = [sf.Huber(), sf.Quantile(0.8)]


def column(model, name):
    return np.array([row[name] for row in model.table])


def pinball(residuals, level, weights=1):
    return np.sum(weights * residuals * (level - (residuals < 0)))


def least_pinball(Z, y, level, weights=None):
    """From the dual of the linear programme."""
    weights = np.ones(len(y)) if weights is None else weights
    found = linprog(-y, A_eq=Z.T, b_eq=(1 - level) * Z.T @ weights, bounds=np.c_[0 * weights, weights])
    return pinball(y + Z @ found.eqlin.marginals, level, weights)


def noisy(count=200, seed=0):
    random = np.random.default_rng(seed)
    x, z = random.uniform(1, 5, count), random.normal(size=count)
    return pd.DataFrame({"x": x, "z": z, "y": 20 + 2 * x + 0.3 * random.standard_t(2, count).clip(-50, None)})


def decay(seed=0):
    t = np.linspace(0, 10, 61)
    y = 5 * np.exp(-0.4 * t) + np.random.default_rng(seed).normal(0, 0.05, 61)
    y[[10, 30, 50]] += [4, 1000, 3]
    return pd.DataFrame({"t": t, "y": y})


def assert_like(model, theirs):
    for name, values in {"value": theirs.params, "error": theirs.bse, "p": theirs.pvalues}.items():
        np.testing.assert_allclose(column(model, name), values, rtol=1e-6, atol=1e-12 * (name == "p"))
    np.testing.assert_allclose(np.c_[column(model, "low"), column(model, "high")], theirs.conf_int(), rtol=1e-5)


@pytest.mark.parametrize("threshold", [1.345, 2])
def test_huber_matches_statsmodels_on_stackloss(threshold):
    data = sm.datasets.stackloss.load()
    model = sf.fit("_", data.exog, data.endog, method=sf.Huber(threshold))
    theirs = sm.RLM(data.endog, sm.add_constant(data.exog), sm.robust.norms.HuberT(threshold)).fit(tol=1e-13)
    assert_like(model, theirs)
    assert model.report.dispersion == pytest.approx(theirs.scale**2, rel=1e-8)
    assert f"The robust scale is {theirs.scale:.4g}" in model.summary()


@pytest.mark.parametrize("level", [0.1, 0.5, 0.75])
def test_quantiles_match_statsmodels_on_engel(level):
    data = sm.datasets.engel.load().data
    Z, y = sm.add_constant(data.income).to_numpy(), data.foodexp.to_numpy()
    model, theirs = sf.fit("income", data, "foodexp", method=sf.Quantile(level)), sm.QuantReg(y, Z).fit(level)
    assert_like(model, theirs)
    assert model.report.deviance / 2 <= pinball(theirs.resid, level)
    assert model.report.deviance / 2 == pytest.approx(least_pinball(Z, y, level), rel=1e-13)
    assert 1 - model.report.deviance / model.report.null_deviance == pytest.approx(theirs.prsquared, rel=1e-3)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.filterwarnings("ignore:This quantile leaves")
def test_quantiles_are_exact_with_ties_and_weights(seed):
    random = np.random.default_rng(seed)
    count, level = (15, 60)[seed % 2], (0.5, 0.25, 0.9, 0.02)[seed // 2]
    X, y, weights = (random.integers(1, 6, shape).astype(float) for shape in ((count, 3), count, count))
    model = sf.fit("_", X, y, method=sf.Quantile(level), sample_weight=weights)
    expected = least_pinball(sm.add_constant(X), y, level, weights)
    assert pinball(y - model.predict(X), level, weights) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("level", [0.5, 0.98])
def test_many_rows_with_a_rare_level_give_the_exact_quantile(level):
    data = noisy(8000).assign(rare=lambda d: (d.index % 4000 == 7) * 1.0)
    model = sf.fit("x, z, rare", data, "y", method=sf.Quantile(level))
    expected = least_pinball(sm.add_constant(data[["x", "z", "rare"]]).to_numpy(), data.y.to_numpy(), level)
    assert model.report.deviance / 2 == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("method", BOTH, ids=repr)
@pytest.mark.parametrize("weight", [None, "floor(x)"])
def test_passes_over_a_file_give_what_memory_does(method, weight, tmp_path, monkeypatch):
    data = noisy(20_000)
    data.to_parquet(tmp_path / "rows.parquet")
    held = sf.fit("x, z", data, "y", method=method, sample_weight=weight)
    monkeypatch.setattr(robust, "_MOST_HELD", 0)
    monkeypatch.setattr(rows, "_MOST_SORTED", 2000)
    passed = sf.fit("x, z", tmp_path / "rows.parquet", "y", method=method, sample_weight=weight)
    np.testing.assert_allclose(passed.weights, held.weights, rtol=1e-8)
    np.testing.assert_allclose(column(passed, "error"), column(held, "error"), rtol=1e-8)


@pytest.mark.parametrize("method", BOTH, ids=repr)
def test_dask_gives_what_memory_does(method, monkeypatch):
    frames, data = pytest.importorskip("dask.dataframe"), noisy(100)
    held = sf.fit("x, z", data, "y", method=method)
    monkeypatch.setattr(robust, "_MOST_HELD", 0)
    passed = sf.fit("x, z", frames.from_pandas(data, npartitions=3), "y", method=method)
    np.testing.assert_allclose(passed.weights, held.weights, rtol=1e-8)


def test_too_many_rows_near_a_quantile_are_refused(monkeypatch):
    monkeypatch.setattr(quantile, "MOST_HELD", 100)
    with pytest.raises(sf.DataError, match="holds the rows that are near it"):
        sf.fit("x, z", noisy(70_000), "y", method="quantile")


@pytest.mark.parametrize("method", BOTH, ids=repr)
def test_calendar_years_are_as_good_as_centred_ones(method):
    years, random = np.arange(1950.0, 2021), np.random.default_rng(0)
    y = np.sin(years / 12) + 0.1 * random.standard_t(2, len(years))
    raw, centred = (sf.fit("poly(x, 6)", {"x": x}, y, method=method) for x in (years, (years - 1985) / 35))
    np.testing.assert_allclose(raw.predict({"x": years}), centred.predict({"x": (years - 1985) / 35}), atol=1e-10)
    assert raw.table[-1].statistic == pytest.approx(centred.table[-1].statistic, rel=1e-8)


@pytest.mark.parametrize("method", BOTH, ids=repr)
def test_a_sample_weight_counts_a_row_so_many_times(method):
    data = noisy(60).assign(n=lambda d: d.index % 3 + 1)
    weighted = sf.fit("x, z", data, "y", method=method, sample_weight="n")
    repeated = sf.fit("x, z", data.loc[data.index.repeat(data.n)], "y", method=method)
    np.testing.assert_allclose(weighted.weights, repeated.weights, rtol=1e-8)
    scaled = sf.fit("x, z", data, "y", method=method, sample_weight="n/1024")
    np.testing.assert_allclose(column(scaled, "error"), column(weighted, "error"), rtol=1e-8)


@pytest.mark.parametrize("method", BOTH, ids=repr)
def test_how_far_an_outlier_lies_makes_no_difference(method):
    data = noisy()
    near, far = (sf.fit("x, z", data, data.y + size * (data.index == 5), method=method) for size in (1e3, 1e15))
    np.testing.assert_allclose(far.weights, near.weights, rtol=1e-8)
    np.testing.assert_allclose(column(far, "error"), column(near, "error"), rtol=1e-8)
    assert str(far.formula) == str(near.formula)


@pytest.mark.parametrize("method", BOTH, ids=repr)
def test_an_offset_comes_off_the_target(method):
    data = noisy()
    model = sf.fit("x, offset(z)", data, "y", method=method)
    np.testing.assert_allclose(model.predict(data), sf.fit("x", data, "y - z", method=method).predict(data) + data.z)


@pytest.mark.parametrize("method", [sf.Huber(), sf.Quantile()], ids=repr)
def test_exact_fits_and_ties(method):
    x = np.arange(20.0)
    exact = sf.fit("x", {"x": x}, 1 + 2 * x, method=method)
    assert str(exact.formula) == "y = 1 + 2*x"
    assert not column(exact, "error").any()
    with pytest.warns(sf.SymfeatWarning, match="lie exactly on the fit"):
        tied = sf.fit("x", {"x": x}, 1 + 2 * x + 50 * (x % 7 == 3), method=method)
    np.testing.assert_allclose(tied.weights, [1, 2], rtol=1e-10)
    assert np.isnan(column(tied, "error")).all()
    two = sf.fit("x", {"x": [1, 2]}, [3, 5], method=method)
    assert str(two.formula) == "y = 1 + 2*x"
    assert np.isnan(column(two, "error")).all()


def test_a_lasso_on_a_quantile_is_the_linear_programme():
    data, level, l1 = noisy(), 0.7, 15.0
    model = sf.fit("x, z", data, "y", method=sf.Quantile(level, l1=l1))
    penalty = l1 * np.eye(3)[1:]
    Z, y = np.r_[sm.add_constant(data[["x", "z"]]), penalty, -penalty], np.r_[data.y, np.zeros(4)]
    assert pinball(y - Z @ model.weights, level) == pytest.approx(least_pinball(Z, y, level), rel=1e-7)
    assert model.weights[2] == 0


def test_a_ridge_on_a_quantile_is_the_quadratic_programme():
    data, level, l2 = noisy(30), 0.7, 3.0
    model, X, y = sf.fit("x, z", data, "y", method=sf.Quantile(level, l2=l2)), data[["x", "z"]].to_numpy(), data.y
    dual = minimize(
        lambda a: (np.sum((a @ X) ** 2) / l2 / 2 - a @ y, X @ (a @ X) / l2 - y),
        np.zeros(30),
        jac=True,
        bounds=[(level - 1, level)] * 30,
        constraints={"type": "eq", "fun": np.sum},
        tol=1e-13,
    )
    np.testing.assert_allclose(model.weights[1:], dual.x @ X / l2, atol=1e-5)


def test_a_penalised_huber_fit_is_stationary_at_its_own_scale():
    data = noisy()
    model = sf.fit("x, z", data, "y", method=sf.Huber(l1=20, l2=5))
    residuals = data.y - model.predict(data)
    width = 1.345 * sm.robust.mad(residuals, center=0)
    pull = residuals.clip(-width, width) @ sm.add_constant(data[["x", "z"]])
    np.testing.assert_allclose(pull[:2], [0, 20 + 5 * model.weights[1]], atol=1e-6)
    assert model.weights[2] == 0
    assert abs(pull.z) < 20


@pytest.mark.parametrize("method", BOTH, ids=repr)
def test_an_equation_has_the_errors_of_its_tangent(method):
    data = decay()
    model = sf.fit("y = a*exp(-k*t)", data, method=method)
    a, k = model.constants.values()
    assert (a, k) == pytest.approx((5, 0.4), rel=0.05)
    J, residuals = np.c_[np.exp(-k * data.t), -a * data.t * np.exp(-k * data.t)], data.y - model.predict(data)
    if isinstance(method, sf.Huber):
        theirs = sm.RLM(residuals, J).fit(conv="coefs", tol=1e-13, maxiter=200)
    else:
        theirs = sm.QuantReg(residuals, J).fit(method.quantile, p_tol=1e-12)
    np.testing.assert_allclose(theirs.params, 0, atol=1e-5)
    np.testing.assert_allclose(column(model, "error"), theirs.bse, rtol=1e-4)


@pytest.mark.parametrize("method", [sf.Huber(), sf.Quantile()], ids=repr)
def test_a_peak_is_found_where_least_squares_takes_the_outliers(method):
    x = np.linspace(0, 10, 101)
    y = 2 * np.exp(-((x - 3) ** 2)) + np.random.default_rng(0).normal(0, 0.02, 101) + 12 * np.isin(x, x[[78, 81]])
    model = sf.fit("y = a*exp(-((x - m)/w)^2)", {"x": x, "y": y}, method=method)
    assert list(model.constants.values()) == pytest.approx([2, 3, 1], rel=0.02)


@pytest.mark.parametrize("method", BOTH, ids=repr)
def test_an_equation_keeps_its_bounds_and_warnings(method):
    data = decay()
    with pytest.warns(sf.SymfeatWarning, match="k ended on a bound"):
        bounded = sf.fit("y = a*exp(-k*t)", data, method=method, bounds={"k": (0, 0.35)})
    terms = sf.fit("exp(-0.35*t)", data, "y", method=method, intercept=False)
    assert list(bounded.constants.values()) == pytest.approx([terms.weights[0], 0.35], rel=1e-7)
    with pytest.warns(sf.SymfeatWarning, match="cannot tell"):
        sf.fit("y = a*b*exp(-k*t)", data, method=method)


@pytest.mark.parametrize("method", BOTH, ids=repr)
def test_a_linear_equation_is_fitted_as_terms_are(method):
    data = noisy()
    law, terms = sf.fit("y = a + b*x + z", data, method=method), sf.fit("x", data, "y - z", method=method)
    for name in ("value", "error", "p"):
        np.testing.assert_allclose(column(law, name), column(terms, name))


@pytest.mark.parametrize("method", [*BOTH, sf.Huber(2, l2=1)], ids=repr)
@pytest.mark.parametrize("features", ["x, z", "y = a*x^b + c"])
def test_a_model_survives_saving(method, features, tmp_path):
    data = noisy().assign(y=lambda d: d.y + d.x**2)
    if method.penalised and "=" in features:
        with pytest.raises(sf.SymfeatError, match="applies only to terms"):
            sf.fit(features, data, method=method)
        return
    model = sf.fit(features, data, "y", method=method)
    model.save(tmp_path / "model.json")
    for copy in (sf.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert (copy.method, copy.summary(), str(copy.formula)) == (method, model.summary(), str(model.formula))
        kind = "observation" if method.penalised else "mean"
        np.testing.assert_allclose(*(each.predict_interval(data, kind=kind) for each in (copy, model)))
        assert copy.evaluate(data).mae == pytest.approx(np.abs(data.y - model.predict(data)).mean())


def test_intervals_and_inverses():
    data, at = noisy(), {"x": [3.0]}
    huber, upper = (sf.fit("x", data, "y", method=method) for method in BOTH)
    margins = [np.ptp(huber.predict_interval(at, kind=kind)) / 2 / 1.959964 for kind in ("observation", "mean")]
    assert margins[0] ** 2 == pytest.approx(margins[1] ** 2 + huber.report.dispersion)
    with pytest.raises(sf.SymfeatError, match=r"Fit Quantile\(0.025\) and Quantile\(0.975\)"):
        upper.predict_interval(at)
    with pytest.raises(sf.SymfeatError, match="applies only to least squares"):
        huber.predict_interval(at, sample_weight=2)
    found, low, high = upper.invert(26.0)
    assert upper.predict({"x": [found]}) == pytest.approx(26)
    assert np.diag(upper.predict_interval({"x": [high, low]}, kind="mean")) == pytest.approx([26, 26])


@pytest.mark.parametrize("method", BOTH, ids=repr)
def test_back_transform_keeps_the_fit(method):
    data = noisy()
    model = sf.fit("x", data, "1/y", method=method)
    back = model.back_transform()
    np.testing.assert_allclose(back.predict(data), 1 / model.predict(data))
    np.testing.assert_array_equal(column(back, "p"), column(model, "p"))
    ends = model.predict_interval(data, kind="mean")
    np.testing.assert_allclose(back.predict_interval(data, kind="mean"), 1 / ends[:, ::-1])
    assert ("0.2 quantile of y" if isinstance(method, sf.Quantile) else "median of y") in " ".join(
        back.summary().split()
    )


@pytest.mark.parametrize("method", BOTH, ids=repr)
def test_select_is_not_led_by_outliers(method):
    data = noisy().assign(y=lambda d: d.y + (d.x - 3) ** 2 + 1e4 * (d.index % 40 == 0))
    choice = sf.select(["z", "x", "poly(x, 2)"], data, "y", method=method)
    assert len(choice.best.weights) == 3


@pytest.mark.parametrize("method", BOTH, ids=repr)
def test_leverages_sum_to_the_number_of_weights(method):
    data = noisy()
    assert sum(row.leverage for row in sf.fit("x, z", data, "y", method=method).residuals(data)) == pytest.approx(3)


@pytest.mark.parametrize("make", [lambda: sf.Quantile(1), lambda: sf.Quantile([0.1, 0.9]), lambda: sf.Huber(0)])
def test_bad_options_are_refused(make):
    with pytest.raises(sf.SymfeatError, match=r"quantile must be|threshold must be"):
        make()


@pytest.mark.parametrize("method", BOTH, ids=repr)
def test_fit_each_uses_the_method(method):
    data = pd.concat([decay(seed).assign(run=seed) for seed in range(2)])
    fits = sf.fit_each("y = a*exp(-k*t)", data, by="run", method=method)
    alone = sf.fit("y = a*exp(-k*t)", decay(1), method=method)
    assert (fits.table[1].k, fits[1].constants["k"]) == pytest.approx([alone.constants["k"]] * 2)


@pytest.mark.parametrize("method", BOTH, ids=repr)
def test_an_outlier_stands_out_among_the_studentized_residuals(method):
    data = noisy().assign(y=lambda d: d.y + 100 * (d.index == 5))
    assert sf.fit("x", data, "y", method=method).residuals(data)[5].studentized > 50


@pytest.mark.parametrize(("seed", "rows", "level"), [(7, 60, 0.25), (13, 60, 0.1), (48, 20, 0.5)])
def test_a_quantile_of_an_equation_may_pass_through_fewer_rows_than_it_has_constants(seed, rows, level):
    random = np.random.default_rng(seed)
    x = random.uniform(0, 10, rows)
    y = 5 * np.exp(-0.5 * x) + 1 + 0.4 * random.standard_t(3, rows)

    def least_loss(k):
        """By the dual of the linear programme in the weights."""
        columns = np.array([np.exp(-k * x), np.ones(rows)])
        return -linprog(-y, A_eq=columns, b_eq=[0, 0], bounds=(level - 1, level)).fun

    model = sf.fit("y = a*exp(-k*x) + c", {"x": x, "y": y}, method=sf.Quantile(level))
    residuals, k = y - model.predict({"x": x}), model.constants["k"]
    best = minimize_scalar(least_loss, bounds=(0.8 * k, 1.2 * k), options={"xatol": 1e-8})
    assert residuals @ (level - (residuals < 0)) == pytest.approx(best.fun, rel=1e-8)
