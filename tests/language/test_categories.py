import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import CARS, right_side

import symfeat as sf

cars = pd.read_csv(CARS)
GROUPS = {"g": list("aaabbbbccd"), "y": [1, 1, 1, 2, 2, 2, 2, 5, 5, 8]}


def names(terms, data=GROUPS):
    return sf.FeatureMap(f"1, {terms}").bind(data).names[1:]


@pytest.mark.parametrize("copies", [1, 3], ids=["numpy", "kernel"])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ('onehot(origin, ref="Japan")', "C(origin, Treatment('Japan'))"),
        ("onehot(cylinders, ref=4)", "C(cylinders, Treatment(4))"),
        ("onehot(floor(weight/1000))", "C(weight // 1000)"),
        ("cut(weight, 2130, 3504)", "pd.cut(weight, [0, 2130, 3504, 9999])"),
        ("onehot(cut(weight, 2130, 3504))", "pd.cut(weight, [0, 2130, 3504, 9999])"),
        (
            'origin in ("Japan", "Europe"), cylinders + 1 not in (5, 7,)',
            "I(1*(origin != 'USA')) + I(1 - cylinders.isin([4, 6]))",
        ),
        ("onehot(cylinders, min_count=5)", "C(cylinders.replace({3: 9, 5: 9}))"),
    ],
)
def test_weights_agree_with_statsmodels(ours, theirs, copies):
    data = pd.concat([cars] * copies, ignore_index=True)
    model = sf.fit(ours.replace("count=5", f"count={5 * copies}"), data, "mpg")
    peer = smf.ols(f"mpg ~ {theirs}", data).fit()
    np.testing.assert_allclose([model.weights, model.standard_errors], [peer.params, peer.bse], rtol=1e-10)
    np.testing.assert_allclose(right_side(model.formula, data), peer.fittedvalues, atol=0.05 * model.report.rmse * 3)
    assert sf.FeatureMap(model.features.names).names == model.features.names


def test_rare_and_unseen_levels_share_a_term():
    assert names("onehot(g, min_count=3)") == ['g == "b"', 'g not in ("a", "b")']
    model = sf.fit("onehot(g, min_count=3)", GROUPS, "y")
    np.testing.assert_allclose(model.predict({"g": ["a", "b", "c", "d", "new", None]}), [1, 2, 6, 6, 6, np.nan])
    assert r"g \notin \{\mathrm{a}, \mathrm{b}\}" in model.features.latex()


@pytest.mark.parametrize("ref", ["a", "b"])
def test_where_no_level_is_rare_an_unseen_one_counts_as_the_commonest(ref):
    model = sf.fit(f'onehot(g, min_count=1, ref="{ref}")', GROUPS, "y")
    np.testing.assert_allclose(model.predict({"g": ["a", "b", "d", "new"]}), [1, 2, 8, 2])


def test_pooled_groups_keep_their_accuracy_in_calendar_years():
    year, g = np.tile(np.arange(1990.0, 2020), 4), np.repeat(list("aabc"), 30)
    y = np.where(g == "a", 1, -2) * ((year - 2005) / 10) ** 6
    for terms in ("onehot(g, min_count=31)", "onehot(g, min_count=1)", "cut(k, 0.5)", "cut(k, 0, 1)"):
        data = {"year": year, "g": g, "k": np.repeat([0, 0, 1, 2], 30), "y": y}
        np.testing.assert_allclose(sf.fit(f"poly(year, 6)*{terms}", data, "y").predict(data), y, atol=1e-10)


@pytest.mark.parametrize("copies", [1, 3], ids=["numpy", "kernel"])
@pytest.mark.parametrize(
    ("terms", "odd"),
    [
        ("onehot(origin)", {"origin": "Mars"}),
        ("onehot(cylinders)", {"cylinders": 7}),
        ("onehot(floor(weight/1000))", {"weight": 6500}),
    ],
)
def test_an_unknown_level_is_an_error_or_on_request_a_blank(terms, odd, copies):
    data = pd.concat([cars] * copies, ignore_index=True)
    new = pd.concat([cars[:2], cars[2:3].assign(**odd), cars[3:5]])
    for target, method in (("mpg", sf.LeastSquares()), ("mpg > 18", sf.Logistic(l2=1))):
        model = sf.fit(f"year, {terms}", data, target, method=method)
        with pytest.raises(sf.DataError, match=r"in row 2 .*min_count.*unknown='nan'"):
            model.predict(new)
        expected = np.where(np.arange(5) == 2, np.nan, model.predict(cars[:5]))
        np.testing.assert_array_equal(model.predict(new, unknown="nan"), expected)
        if target == "mpg":  # A penalised fit has no interval for a probability.
            assert np.isnan(model.predict_interval(new, unknown="nan")).all(axis=1).tolist() == [0, 0, 1, 0, 0]
    with pytest.raises(sf.DataError, match="training never saw"):
        model.features.transform(new)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ('onehot(g, ref="B")', "no level \"B\". Did you mean 'b'"),
        ('onehot(g, ref="d", min_count=2)', 'fewer than 2 rows at "d"'),
        ("onehot(g, min_count=9)", "Lower min_count"),
        ("onehot(g, ref=g)", "text in double quotes"),
        ("cut(y, 4, 2)", "must rise"),
        ("cut(y)", r"cut\(x, 20, 40\)"),
        ('g in ("a", 1)', "numbers alone or text alone"),
        ('g in "a"', "round brackets"),
        ('g > "a"', r'g in \("a", "b"\)'),
        ('coalesce(g, "a")', "onehot"),
    ],
)
def test_a_mistake_is_explained(terms, message):
    with pytest.raises(sf.SymfeatError, match=message):
        sf.fit(terms, GROUPS, "y")


def test_levels_that_look_alike_are_named():
    data = {"g": ["North", "NORTH", "North.", "South east", "South-east", "West"], "y": range(6)}
    with pytest.warns(sf.SymfeatWarning, match="'NORTH' and 'North' and 'North.', 'South east' and 'South-east'"):
        sf.fit("onehot(g)", data, "y")
    assert len(names("onehot(g)", {"g": ["A", "A+", "A-", "1.5", "15", "-1", "1", "C++", "C"]})) == 8


def test_a_level_that_one_fold_lacks_counts_there_as_the_commonest():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"g": [*random.choice(list("aabc"), 99), "rare"], "x": random.normal(size=100)})
    data["y"] = data.g.map({"a": 0, "b": 9, "c": -9, "rare": 1}) + random.normal(size=100)
    choice = sf.select(["x", 'onehot(g, ref="rare")'], data, "y")
    squares = 0
    for fold in range(5):
        means = data[choice.folds != fold].groupby("g").y.mean()
        held = data[choice.folds == fold]
        squares += ((held.y - held.g.map(means).fillna(means["a"])) ** 2).sum()
    assert choice.table[1].chosen
    assert choice.table[1].validation_error == pytest.approx(np.sqrt(squares / 100))
    with pytest.warns(sf.SymfeatWarning, match="leaves out 1 row with a level"):
        test = sf.select(["onehot(g)"], data, "y", test=20, time_order=True).test
    assert (test.rows, test.dropped) == (19, 1)


def test_a_misspelt_level_in_a_set_is_named():
    with pytest.warns(sf.SymfeatWarning, match="level 'japan' .* Did you mean 'Japan'"):
        sf.fit('origin in ("USA", "japan", "Korea")', cars, "mpg")


def test_a_test_set_of_only_new_levels_costs_no_more_than_its_score():
    with pytest.warns(sf.SymfeatWarning, match="leaves out 20 rows"):
        assert (
            sf.select(
                ["weight, onehot(year)"],
                cars[cars.year < 1979].pipe(lambda t: pd.concat([t, cars[-20:]])),
                "mpg",
                test=20,
                time_order=True,
                folds=2,
            ).test
            is None
        )


@pytest.mark.parametrize(("ref", "band"), [(-5, 0), (20, 0), (30, 1), (60, 2), (61, 3)])
@pytest.mark.parametrize("written", ["y ~ cut(x, 20, 40, 60, ref={})", "cut(x, 20, 40, 60, ref={})"])
def test_the_baseline_of_cut_is_the_band_that_holds_its_ref(written, ref, band):
    x = np.arange(80.0)
    y = np.sin(x) + x / 10
    model = sf.fit(written.format(ref), {"x": x, "y": y}, "y")
    means = np.array([part.mean() for part in np.split(y, [21, 41, 61])])
    np.testing.assert_allclose(model.weights, [means[band], *np.delete(means - means[band], band)])
    assert [row.df for row in model.anova()] == [3]


def test_the_ref_of_cut_is_of_the_kind_of_its_edges():
    days = {"d": ["2020-01-01", "2021-01-01"]}
    assert sf.FeatureMap('1, cut(d, "2020-06-01", ref="2020-12-01")').bind(days).names == ["1", 'd <= "2020-06-01"']
    with pytest.raises(sf.FeatureError, match="a value in the baseline's band"):
        sf.FeatureMap('cut(x, 20, 40, ref="(20, 40]")')


@pytest.mark.parametrize("levels", [("a", "b", "c"), (1, 2, 3)])
def test_evaluate_can_drop_the_rows_of_unknown_levels(levels):
    a, b, new = levels
    model = sf.fit("onehot(g)", {"g": [a, a, b, b], "y": [1, 3, 5, 7]}, "y")
    test = {"g": [a, new, b, new, a], "y": [5, 0, 2, 0, None]}
    report = model.evaluate(test, unknown="nan")
    assert (report.rows, report.dropped, report.mae) == (2, 3, pytest.approx(3.5))
    with pytest.raises(sf.DataError, match="training never saw"):
        model.evaluate(test)
    with pytest.raises(sf.DataError, match="Every row has a level"):
        model.evaluate({"g": [new], "y": [1]}, unknown="nan")
