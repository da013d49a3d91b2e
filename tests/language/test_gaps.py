import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import symfeat as sf
from symfeat.estimators import FeatureRegressor

NAN = np.nan


def applicants(rows):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"income": random.lognormal(size=rows), "age": random.uniform(20, 60, rows)})
    data["home"] = random.choice(["own", "rent", None], rows)
    gap = random.random(rows) < 0.2
    data["bad"] = random.logistic(size=rows) + 2 * gap - 0.5 * data.income + (data.home == "rent") > 0
    return data.assign(income=data.income.mask(gap))


def test_values(backend):
    data = {"a": [1, NAN, NAN, 4], "b": [5, 6, NAN, NAN], "g": ["u", None, "v", "u"]}
    phi = sf.FeatureMap('isna(a), isna(g), coalesce(a, b), coalesce(a, b, -1), impute(a), coalesce(g, "v") == "v"')
    expected = [[0, 1, 1, 0], [0, 1, 0, 0], [1, 6, NAN, 4], [1, 6, -1, 4], [1, 2.5, 2.5, 4], [0, 1, 1, 0]]
    np.testing.assert_array_equal(phi.bind(data).transform(data, backend=backend).T, expected)


@pytest.mark.parametrize("rows", [400, 4000])
def test_every_applicant_is_fitted_and_scored(rows):
    data = applicants(rows)
    terms = 'isna(income), impute(income), age, onehot(coalesce(home, "none"))'
    model = sf.fit(terms, data, "bad", method=sf.Logistic(), missing="error")
    columns = [
        data.income.isna(),
        data.income.fillna(data.income.mean()),
        data.age,
        data.home == "own",
        data.home == "rent",
    ]
    peer = sm.Logit(data.bad, sm.add_constant(np.array(columns, float).T)).fit(disp=0)
    assert (model.report.rows, model.report.dropped, model.evaluate(data).rows) == (rows, 0, rows)
    np.testing.assert_allclose(model.weights, peer.params, rtol=1e-8)
    np.testing.assert_allclose(model.predict_proba(data)[:, 1], peer.predict(), rtol=1e-8)
    assert np.isnan(model.predict_proba({"income": [None], "age": [None], "home": [None]})).all()
    with pytest.raises(sf.DataError, match="level 'boat'"):
        model.predict({"income": [None], "age": [30], "home": ["boat"]})


def test_a_gap_that_is_also_used_bare_or_that_nothing_fills_drops_its_row():
    data = {"a": [1, NAN, NAN, 4, 2, 7], "b": [5, 6, NAN, NAN, 1, 1], "y": [1, 6, 0, 4, 2, 7]}
    assert sf.fit("impute(a), a**2", data, "y").report.dropped == 2
    model = sf.fit("coalesce(a, b)", data, "y")
    assert (model.report.dropped, str(model.formula)) == (1, "y = coalesce(a, b)")
    np.testing.assert_allclose(model.predict(data), [1, 6, NAN, 4, 2, 7])
    np.testing.assert_allclose(model.formula.diff("b")(data), [0, 1, 1, 0, 0, 0], atol=1e-12)


def test_impute_learns_the_weighted_mean_of_the_training_rows_alone():
    data = {"x": [1, 4, NAN, 100, 2], "y": [1, 2, 5, NAN, 3], "w": [1, 2, 1, 1, 1]}
    assert sf.fit("impute(x)", data, "y", sample_weight="w").features.names == ["1", "coalesce(x, 2.75)"]
    with pytest.raises(sf.DataError, match="missing on every row"):
        sf.fit("impute(x)", {"x": [NAN] * 3, "y": [1, 2, 3]}, "y")


def test_select_compares_on_the_rows_that_all_candidates_can_use():
    data = applicants(300)
    assert len(sf.select(["age", "impute(income)"], data, "age + bad").table) == 2
    with pytest.warns(sf.SymfeatWarning, match=f"without {data.income.isna().sum()} rows, as some need 'income'"):
        both = sf.select(["impute(income)", "income"], data, "age").table
    assert both[0].train_error == pytest.approx(both[1].train_error)


def test_a_gap_that_is_tested_but_dropped_is_refused():
    with pytest.raises(sf.FeatureError, match=r"also used bare.*impute\(income\)"):
        sf.fit("where(isna(income), 0, income)", applicants(50), "age")


def test_a_fold_with_nothing_to_average_does_not_fail_its_candidate():
    data = applicants(200)
    data.loc[:60, "income"] = NAN
    assert sf.select(["age, impute(income)", "1"], data, "2*age + bad", time_order=True).table[0].chosen


def test_an_estimator_takes_an_array_with_the_gaps_that_it_models():
    X = applicants(50)[["income", "age"]].to_numpy()
    assert np.isfinite(FeatureRegressor("impute(_)").fit(X, X[:, 1] ** 2).predict(X)).all()


@pytest.mark.parametrize("rows", [60, 9000])
def test_terms_learn_from_the_same_rows_among_many_columns(rows):
    random = np.random.default_rng(0)
    data = {f"v{i}": random.normal(i, 1, rows) for i in range(20)}
    data |= {"g": random.choice(["a", "b"], rows), "w": random.integers(0, 3, rows), "y": random.normal(size=rows)}
    data["g"][3], data["v7"][3::9], data["v19"][::4] = "c", np.nan, np.nan
    kept = ~np.isnan(data["v7"]) & (data["w"] > 0)
    terms = [*(f"scale(v{i})" for i in range(18)), "spline(v18, 2)", "impute(v19)", "onehot(g)"]
    names = sf.fit(terms, data, "y", sample_weight="w").features.names
    repeated = {name: np.repeat(column[kept], data["w"][kept]) for name, column in data.items()}
    alone = [name for term in terms[:-1] for name in sf.FeatureMap(term).bind(repeated).names]
    assert names == ["1", *alone, 'g == "b"']
    scaled = sf.FeatureMap(names[1:19]).transform(repeated)
    np.testing.assert_allclose([scaled.mean(axis=0) + 1, scaled.std(axis=0)], 1)
