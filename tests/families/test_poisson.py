import io
import json

import dask.dataframe as dd
import matplotlib
import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import cli, right_side
from sklearn.linear_model import PoissonRegressor

import symfeat as sf
from symfeat import plots
from symfeat.estimators import FeatureRegressor

matplotlib.use("Agg")

VISITS = sm.datasets.randhie.load_pandas().data  # the RAND health insurance experiment
TERMS = "poly(disea, 2), lncoins, idp, onehot(hlthg)"
POISSON = sf.Poisson()


def glm(model, data, target="mdvis", **options):
    return sm.GLM(data[target], model.features.transform(data), sm.families.Poisson(), **options).fit(tol=1e-13)


def counts(rows=300, scale=1.0, seed=0):
    random = np.random.default_rng(seed)
    x = random.uniform(-1, 2, rows)
    return pd.DataFrame({"x": x, "y": random.poisson(scale * np.exp(0.5 + 0.8 * x))})


@pytest.mark.parametrize("step", [1, 41], ids=["kernel", "numpy"])
@pytest.mark.filterwarnings("ignore:The counts scatter")
def test_it_agrees_with_statsmodels(step):
    data = VISITS[::step]
    model = sf.fit(TERMS, data, "mdvis", method=POISSON)
    peer, report = glm(model, data), model.report
    np.testing.assert_allclose(model.weights, peer.params, rtol=1e-9)
    np.testing.assert_allclose(model.covariance, peer.cov_params(), rtol=1e-5, atol=1e-12)
    np.testing.assert_allclose(model.standard_errors, peer.bse, rtol=1e-6)
    np.testing.assert_allclose(model.predict(data), peer.fittedvalues, rtol=1e-9)
    np.testing.assert_allclose([report.nll, report.aic, report.bic], [-peer.llf, peer.aic, peer.bic_llf], rtol=1e-12)
    np.testing.assert_allclose(report.rmse, np.sqrt(np.mean(peer.resid_response**2)), rtol=1e-9)
    np.testing.assert_allclose(2 * model.loss(data), peer.deviance, rtol=1e-12)
    ends = peer.get_prediction(model.features.transform(data[:9])).conf_int(alpha=0.1)
    np.testing.assert_allclose(model.predict_interval(data[:9], level=0.9, kind="mean"), ends, rtol=1e-6)
    assert report.converged
    assert (report.r2, report.sigma, report.error_rate, report.vc_dimension) == (None,) * 4
    assert model.evaluate(data).nll == pytest.approx(report.nll)
    assert np.abs(model.gradient(data)).max() < 1e-6


def test_a_sample_weight_repeats_a_row():
    data = counts().assign(w=np.arange(300) % 4)
    model = sf.fit("x", data, "y", method=POISSON, sample_weight="w")
    peer = glm(model, data, "y", freq_weights=data.w)
    np.testing.assert_allclose([model.weights, model.standard_errors], [peer.params, peer.bse], rtol=1e-6)
    assert model.report.nll == pytest.approx(-peer.llf)


def test_ridge_agrees_with_scikit_learn_and_the_lasso_meets_its_conditions():
    data = counts()
    ridge = sf.fit("poly(x, 3)", data, "y", method=sf.Poisson(l2=30))
    X = ridge.features.transform(data)
    peer = PoissonRegressor(alpha=30 / len(data), solver="newton-cholesky", tol=1e-12).fit(X[:, 1:], data.y)
    np.testing.assert_allclose(ridge.weights, [peer.intercept_, *peer.coef_], rtol=1e-7)
    weights = sf.fit("poly(x, 3)", data, "y", method=sf.Poisson(l1=100)).weights
    slope = X.T @ (data.y - np.exp(X @ weights))
    assert 0 < np.count_nonzero(weights[1:]) < 3
    np.testing.assert_allclose(slope[weights != 0], (100 * np.sign(weights) * [0, 1, 1, 1])[weights != 0], atol=1e-6)
    assert (np.abs(slope[weights == 0]) <= 100).all()


@pytest.mark.parametrize("scale", [1e-2, 1, 1e6, 1e14])
@pytest.mark.parametrize("rows", [400, 2000])
@pytest.mark.filterwarnings("ignore:The counts scatter")
def test_calendar_years_and_counts_of_any_size_give_the_exact_maximum(scale, rows):
    random = np.random.default_rng(1)
    year = 1960 + np.arange(rows) % 61
    y = random.poisson(20 * scale * np.exp(np.sin((year - 1990) / 15))).astype(float)
    model = sf.fit("poly(year, 6)", {"year": year, "y": y}, "y", method=POISSON)
    with mpmath.workdps(120):
        X = mpmath.matrix([[mpmath.mpf(t) ** k for k in range(7)] for t in range(1960, 2021)])
        total, times = mpmath.matrix(np.bincount(year - 1960, y).tolist()), np.bincount(year - 1960).tolist()
        weights = mpmath.matrix([mpmath.log(y.mean()), *[0] * 6])
        for _ in range(12):
            means = mpmath.matrix([n * mpmath.exp(s) for n, s in zip(times, X * weights, strict=True)])
            weights += (X.T * mpmath.diag(means) * X) ** -1 * (X.T * (total - means))
        exact = [float(mpmath.exp(s)) for s in X * weights]
    np.testing.assert_allclose(model.predict({"year": np.arange(1960, 2021)}), exact, rtol=1e-10)
    np.testing.assert_allclose(model.weights, [float(w) for w in weights], rtol=1e-6)


def test_the_formula_is_the_model():
    data = counts()
    model = sf.fit("poly(x, 2)", data, "y", method=POISSON)
    assert str(model.formula).startswith("y = exp(")
    np.testing.assert_allclose(right_side(model.formula, data), model.predict(data), rtol=0.005)
    np.testing.assert_allclose(np.exp(model.decision_function(data)), model.predict(data), rtol=1e-14)
    slope = model.predict(data) * (model.weights[1] + 2 * model.weights[2] * data.x)
    np.testing.assert_allclose(model.formula.diff("x")(data), slope, rtol=1e-12)
    x = np.arange(10.0)
    exact = sf.fit("poly(x, 2)", {"x": x, "y": np.exp(1 + 0.25 * x)}, "y", method=POISSON)
    assert str(exact.formula) == "y = exp(1 + 0.25*x)"


def test_intervals_for_new_counts_cover():
    covered = []
    for seed in range(30):
        new = counts(200, 50, 100 + seed)
        low, high = sf.fit("x", counts(8, 50, seed), "y", method=POISSON).predict_interval(new.clip(-1, 1e9)).T
        covered.append(((low <= new.y) & (new.y <= high)).mean())
    assert 0.93 < np.mean(covered) < 0.975


def test_a_negative_count_is_named_in_a_fit_and_in_a_score():
    data = counts()
    bad = data.assign(y=np.where(data.index == 17, -2, data.y))
    for ask in (
        lambda: sf.fit("x", bad, "y", method=POISSON),
        lambda: sf.fit("x", data, "y", method=POISSON).loss(bad),
    ):
        with pytest.raises(sf.DataError, match=r"is -2 in row 17 .* cannot be negative"):
            ask()
    with pytest.raises(sf.DataError, match="holds text"):
        sf.fit("x", data.assign(y="many"), "y", method=POISSON)


@pytest.mark.parametrize("scale", [1, 1e4, 1e9])
@pytest.mark.parametrize("rows", [60, 6000])
def test_a_level_of_only_zeros_warns_and_spoils_no_other_level(scale, rows):
    data = counts(rows, scale).assign(g=np.resize(["a", "b", "c"], rows))
    data.loc[data.g == "b", "y"] = 0
    with pytest.warns(sf.SymfeatWarning, match="counts are all 0"):
        model = sf.fit("x, onehot(g)", data, "y", method=POISSON)
    rest = data[data.g != "b"]
    expected = sf.fit("x, onehot(g)", rest, "y", method=POISSON).predict(rest)
    np.testing.assert_allclose(model.predict(rest), expected, rtol=1e-6)
    assert sf.fit("x, onehot(g)", data, "y", method=sf.Poisson(l2=1)).report.converged


def test_a_far_row_with_no_count_changes_nothing():
    data = counts()
    far = pd.concat([data, pd.DataFrame({"x": [-1e15], "y": [0]})])
    near, found = (sf.fit("x", each, "y", method=POISSON).weights for each in (data, far))
    np.testing.assert_allclose(found, near, rtol=1e-8)


def test_select_scores_each_fold_as_statsmodels_does():
    data = counts()
    choice = sf.select(["1", "x", "poly(x, 5)"], data, "y", method=POISSON, rule="one_se")
    losses = []
    for fold in range(5):
        peer, held = glm(choice.best, data[choice.folds != fold], "y"), data[choice.folds == fold]
        losses.append(-peer.family.loglike(held.y, peer.predict(choice.best.features.transform(held))))
    assert (choice.best.features.names, choice.table.metric) == (["1", "x"], "NLL")
    assert choice.table[1].validation_error == pytest.approx(sum(losses) / len(data), rel=1e-9)


@pytest.mark.filterwarnings("ignore:The counts scatter")
def test_a_file_dask_scikit_learn_and_the_command_line_give_the_same_model(tmp_path):
    VISITS.to_csv(tmp_path / "visits.csv", index=False)
    expected = sf.fit(TERMS, VISITS, "mdvis", method=POISSON)
    flags = ["-t", "mdvis", "-f", TERMS, "--method", "poisson", "--json", "--save", "m.json"]
    fitted = cli("fit", "visits.csv", *flags, cwd=tmp_path)
    for weights in (
        sf.fit(TERMS, tmp_path / "visits.csv", "mdvis", method=POISSON).weights,
        sf.fit(TERMS, dd.from_pandas(VISITS, npartitions=3), "mdvis", method=POISSON).weights,
        FeatureRegressor(TERMS, method=POISSON).fit(VISITS.drop(columns="mdvis"), VISITS.mdvis).model_.weights,
        json.loads(fitted.stdout)["weights"],
    ):
        np.testing.assert_allclose(weights, expected.weights, rtol=1e-10)
    written = pd.read_csv(io.StringIO(cli("predict", "m.json", "visits.csv", cwd=tmp_path).stdout))
    np.testing.assert_allclose(written.mdvis, expected.predict(VISITS), rtol=1e-10)


def test_plots_show_the_expected_count():
    data = counts()
    model = sf.fit("x", data, "y", method=POISSON)
    x, height = plots.curve(model, data).lines[0].get_data()
    np.testing.assert_allclose(height, np.exp(model.weights[0] + model.weights[1] * x), rtol=1e-12)
    fitted, residuals = plots.residuals(model, data).collections[0].get_offsets().T
    np.testing.assert_allclose(fitted + residuals, data.y, atol=1e-12)


@pytest.mark.parametrize("l2", [0, 1e-6])
def test_tiny_rates_change_only_the_constant(l2):
    data = counts()
    plain = sf.fit("x", data, "y", method=sf.Poisson(l2=l2)).weights
    tiny = sf.fit("x", data, "y*1e-15", method=sf.Poisson(l2=l2 * 1e-15)).weights
    np.testing.assert_allclose(tiny, plain + np.log([1e-15, 1]), rtol=1e-9)
    with pytest.raises(sf.DataError, match="0 on every row"):
        sf.fit("x", data, "0*y", method=sf.Poisson(l2=l2))


@pytest.mark.parametrize("scale", [1, 1e13])
def test_the_interval_for_a_count_holds_that_for_its_mean(scale):
    model, far = sf.fit("poly(x, 3)", counts(40, scale), "y", method=POISSON), {"x": [-3, 0, 4.5]}
    count, mean = model.predict_interval(far), model.predict_interval(far, kind="mean")
    assert (count[:, 0] <= mean[:, 0] + 0.5).all()
    assert (count[:, 1] >= mean[:, 1] - 0.5).all()
