"""Effects and margins, against statsmodels and against differences of predictions."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import CARS, cli
from numpy.testing import assert_allclose

import symfeat as sf

RANDOM, N = np.random.default_rng(0), 1500
data = pd.DataFrame(
    {
        "x": RANDOM.uniform(1, 5, N),
        "z": RANDOM.normal(size=N),
        "age": RANDOM.integers(18, 70, N),
        "g": RANDOM.choice(["a", "b", "c"], N),
        "h": RANDOM.choice(["u", "v"], N),
        "flag": RANDOM.random(N) < 0.4,
        "firm": np.arange(N) % 60,
        "d": pd.Timestamp("2020-01-01") + pd.to_timedelta(RANDOM.integers(0, 900, N), "D"),
        "w": RANDOM.integers(1, 4, N),
    }
)
score = 0.3 * data.x - 0.05 * data.x**2 + 0.4 * data.z * (data.g == "b") + 0.3 * data.flag + np.sin(data.firm) / 4
data["y"], data["n"] = score + RANDOM.normal(size=N), RANDOM.poisson(np.exp(score))
data["bad"], data["gappy"] = (data.y > 0.5) * 1, data.z.where(np.arange(N) % 7 > 0)


def effects(model, rows=data, **options):
    return dict(list(pd.DataFrame(model.effects(rows, **options).to_dict()).groupby("term")))


def figures(table, *names):
    return np.array([[table[name].value, table[name].error] for name in names])


@pytest.mark.parametrize("terms", ["x + I(x^2) + g", "x + I(x^2) + g + x:z"])
def test_a_curve_is_centred_and_a_category_is_against_its_baseline(terms):
    found = effects(sf.fit(f"n ~ {terms}", data, method="poisson"), level=0.9, points=7)
    peer = smf.glm(f"n ~ {terms.replace('^', '**')}", data, family=sm.families.Poisson()).fit(tol=1e-12)
    curve, levels = found["x + I(x^2)"], found["g"]
    at = np.linspace(data.x.min(), data.x.max(), 7)
    contrasts = pd.DataFrame({"x": at - data.x.mean(), "I(x ** 2)": at**2 - (data.x**2).mean()})
    contrasts["x:z"] = contrasts.x * data.z.mean()
    test = peer.t_test(contrasts.reindex(columns=peer.params.index, fill_value=0).to_numpy())
    assert_allclose(curve["at"].astype(float), at)
    assert_allclose(curve[["effect", "low", "high"]], np.column_stack([test.effect, test.conf_int(0.1)]), atol=1e-6)
    assert curve.rows.tolist() == np.bincount(np.abs(data.x.to_numpy()[:, None] - at).argmin(axis=1)).tolist()
    assert (levels["at"].tolist(), levels.rows.tolist()) == (["a", "b", "c"], data.groupby("g").size().tolist())
    assert_allclose(levels.ratio, np.exp([0, *peer.params[["g[T.b]", "g[T.c]"]]]), rtol=1e-6)
    assert_allclose(levels.low, [0, *peer.conf_int(0.1)[0][["g[T.b]", "g[T.c]"]]], atol=1e-6)


def test_the_effects_add_up_to_the_score_but_for_a_constant():
    rows = data.assign(k=data.age % 4, gappy=data.gappy.round(), year=data.d.dt.year, month=data.d.dt.month)
    terms = "spline(age, 3) + g*h + k:g + w:k + flag + C(month(d)) + year(d) + impute(gappy) + isna(gappy) + C(firm)"
    model = sf.fit(f"y ~ {terms}", rows)
    columns = [["age"], ["g"], ["h"], ["flag"], ["month"], ["year"], ["gappy"], ["firm"], ["g", "h"], ["k", "g"]]
    table, total = pd.DataFrame(model.effects(rows).to_dict()), 0
    for (_, own), names in zip(table.groupby("term", sort=False), [*columns, ["w", "k"]], strict=True):
        lookup = dict(zip(own["at"], own.effect, strict=True))
        keys = rows[names].astype(object).where(rows[names].notna(), None).itertuples(index=False, name=None)
        total += np.array([lookup[key if len(key) > 1 else key[0]] for key in keys])
        assert own.rows.sum() == N
    assert np.ptp(model.predict(rows) - total) < 1e-9


@pytest.mark.parametrize("terms", ["weight*origin", "origin + weight:origin", "weight*year*origin", "origin*C(late)"])
@pytest.mark.filterwarnings("ignore:No grid")
def test_an_effect_is_averaged_over_what_it_interacts_with(terms):
    cars = pd.read_csv(CARS, na_values="?").eval("late = year > 1976")
    found, peer = effects(sf.fit(f"mpg ~ {terms}", cars), cars, points=3), smf.ols(f"mpg ~ {terms}", cars).fit()

    def mean_row(**values):
        return patsy.dmatrix(terms, pd.concat([cars.assign(**values), cars]))[: len(cars)].mean(axis=0)

    for name, against in (("origin", mean_row(origin="Europe")), ("weight", mean_row(weight=cars.weight.mean()))):
        if name in found:
            test = peer.t_test(np.array([mean_row(**{name: at}) - against for at in found[name]["at"]]))
            expected = np.column_stack([test.effect, test.conf_int()])
            assert_allclose(found[name][["effect", "low", "high"]], expected, atol=1e-5)


def test_bands_dates_and_pooled_levels_have_their_names():
    rows = data.assign(g=data.g.where(np.arange(N) > 3, list("pqrs") * (N // 4)))
    model = sf.fit('cut(age, 25, 60), onehot(g, min_count=9), d >= "2021-01-01", days(d), flag', rows, "y")
    found = effects(model, rows, points=2)
    bands = found["cut(age, 25, 60)"]
    assert bands["at"].tolist() == ["age <= 25", "25 < age <= 60", "age > 60"]
    assert bands.rows.tolist() == pd.cut(data.age, [0, 25, 60, 99]).value_counts(sort=False).tolist()
    assert_allclose(bands.effect, [0, *model.weights[1:3]])
    assert found["onehot(g, min_count=9)"][["at", "rows"]].to_numpy()[-1].tolist() == ["(other)", 4]
    assert found['d >= "2021-01-01"'].rows.tolist() == (data.d >= "2021").value_counts().sort_index().tolist()
    assert found["days(d)"]["at"].tolist() == [str(data.d.min().date()), str(data.d.max().date())]
    assert found["flag"].effect.tolist() == [0, model.weights[-1]]


def test_a_polynomial_in_calendar_years_keeps_its_digits():
    rows = data.assign(year=2015 + data.age % 10, t=data.age % 10)
    far, near = (effects(sf.fit(f"poly({name}, 7), z", rows, "y"), rows) for name in ("year", "t"))
    columns = ["effect", "low", "high"]
    assert_allclose(far["poly(year, 7)"][columns], near["poly(t, 7)"][columns], atol=1e-9)
    with pytest.raises(sf.SymfeatError, match="cancel to rounding"):
        sf.fit("poly(year, 7), year*z", rows, "y").effects(rows)


def test_a_wide_category_gives_its_weights_and_errors():
    found = effects(sf.fit("y ~ x + C(firm)", data))["C(firm)"]
    peer = smf.ols("y ~ x + C(firm)", data).fit()
    assert_allclose(found[["low", "high"]], [[0, 0], *peer.conf_int().to_numpy()[1:-1]], atol=1e-9)


def test_what_has_no_effects_or_no_intervals_says_so():
    with pytest.warns(sf.SymfeatWarning, match="x:z:age, which join more than two"):
        assert set(effects(sf.fit("y ~ x + x:z:age", data))) == {"x"}
    assert set(effects(sf.fit("poly(x, z, age, 2)", data, "y"))) == {"x", "z", "age", "x:z", "x:age", "z:age"}
    ridge = sf.fit("y ~ x + g", data, method=sf.LeastSquares(l2=5))
    assert np.isnan([*ridge.effects(data).to_dict()["low"], ridge.margins(data)["x"].low]).all()
    with pytest.raises(sf.SymfeatError, match="An equation has constants"):
        sf.fit("y = a*x", data).effects(data)
    with pytest.raises(sf.SymfeatError, match="two classes only"):
        sf.fit("g ~ x", data, method="logistic").margins(data)
    with pytest.raises(sf.DataError, match="never saw"):
        ridge.effects(data.assign(g="new"))


@pytest.mark.parametrize(("target", "method", "peer"), [("bad", "logistic", smf.logit), ("n", "poisson", smf.poisson)])
def test_margins_are_those_of_statsmodels(target, method, peer):
    table = sf.fit(f"{target} ~ x + z + h + flag", data, method=method).margins(data.drop(columns=target))
    expected = peer(f"{target} ~ h + flag + x + z", data).fit(disp=0).get_margeff(dummy=True)
    assert sorted(row.name.split()[0] for row in table) == ["flag", "h", "x", "z"]
    found = figures(table, 'h == "v"', table[-1].name, "x", "z")
    assert_allclose(found, np.column_stack([expected.margeff, expected.margeff_se]), rtol=1e-5)


@pytest.mark.parametrize("extra", ["", " + C(firm)"])
@pytest.mark.parametrize("errors", [{}, {"errors": "HC1"}, {"cluster": ["age", "firm"]}])
def test_margins_follow_every_term_and_kind_of_error(extra, errors):
    terms = f"n ~ spline(x, 3) + z*g + x:z + cut(age, 30, 50) + offset(log(w)){extra}"
    model = sf.fit(terms, data, method="poisson", **errors)

    def change(before, after, size=1):
        means, gradients = [], []
        for rows in (data.assign(**before), data.assign(**after)):
            means.append((mean := model.predict(rows)).mean())
            gradients.append(mean @ model.features.transform(rows) / N)
        gradient = (gradients[1] - gradients[0]) / size
        combination = " + ".join(f"{g!r}*`{n}`" for g, n in zip(gradient.tolist(), model.features.names, strict=True))
        return (means[1] - means[0]) / size, model.estimate(combination).error

    table = model.margins(data)
    expected = [
        change({"x": data.x - 1e-5}, {"x": data.x + 1e-5}, 2e-5),
        change({"g": "a"}, {"g": "c"}),
        change({"age": 20}, {"age": 40}),
    ]
    assert_allclose(figures(table, "x", 'g == "c"', "30 < age <= 50"), expected, rtol=1e-6)
    assert ("Not shown: the many levels of firm" in str(table)) == bool(extra)


@pytest.mark.parametrize("terms", ["onehot(g, min_count=10)", "onehot(g, min_count=10)*year, onehot(g, min_count=10)"])
def test_the_margins_of_pooled_levels_are_changes_in_the_prediction(terms):
    cars = pd.read_csv(CARS).assign(g=lambda rows: rows.cylinders.map(lambda n: "other" if n == 4 else str(n)))
    model = sf.fit(terms, cars, "mpg")
    base, *means = (model.predict(cars.assign(g=level)).mean() for level in ("6", "8", "other", "3"))
    names = 'g == "8"', 'g == "other"', 'g not in ("6", "8", "other")'
    assert_allclose(figures(model.margins(cars), *names)[:, 0], np.subtract(means, base))


def test_margins_of_an_equation_of_gaps_and_of_corners():
    law = sf.fit("n = a*exp(b*z)", data, method="poisson")
    peer = smf.poisson("n ~ z", data).fit(disp=0).get_margeff()
    assert_allclose(figures(law.margins(data), "z"), [[*peer.margeff, *peer.margeff_se]], rtol=1e-4)
    filled = sf.fit("impute(gappy), isna(gappy), years(d)", data, "y")
    assert_allclose(figures(filled.margins(data), "gappy", "years(d)")[:, 0], filled.weights[[1, 3]])
    bent = sf.fit("clip(age, 0, 40), clip(age, 40, 99)", data, "y")
    assert bent.margins({"age": [40]})["age"].value == pytest.approx(bent.weights[1:].mean())


def test_a_weight_counts_as_so_many_rows():
    repeated = data.loc[data.index.repeat(data.w)]
    weighted = sf.fit("n ~ x + I(x^2) + g", data, method="poisson", sample_weight="w")
    plain = sf.fit("n ~ x + I(x^2) + g", repeated, method="poisson")
    assert_allclose(weighted.margins(data).to_dict()["value"], plain.margins(repeated).to_dict()["value"], rtol=1e-7)
    assert_allclose(weighted.effects(data).to_dict()["high"], plain.effects(repeated).to_dict()["high"], atol=1e-7)


def test_files_dask_saved_models_and_the_shell_agree(tmp_path):
    cars = pd.read_csv(CARS, na_values="?")
    model = sf.fit("mpg ~ spline(horsepower, 3) + year*origin", cars, method="gamma")
    model.save(saved := tmp_path / "m.json")
    for name, column in (("effects", "low"), ("margins", "error")):
        expected = getattr(model, name)(cars).to_dict()[column]
        for rows in (CARS, dd.from_pandas(cars, npartitions=3)):
            assert_allclose(getattr(sf.load(saved), name)(rows).to_dict()[column], expected, atol=1e-10)
        for read, output in ((pd.read_csv, tmp_path / "t.csv"), (pd.read_parquet, tmp_path / "t.parquet")):
            assert cli(name, saved, CARS, "-o", output).stderr == ""
            assert_allclose(read(output)[column], expected, atol=1e-10)
    for flags in ("--kind effects", "--kind calibration", "--along horsepower --by year --at origin=Japan"):
        assert cli("plot", saved, CARS, *flags.split(), "-o", tmp_path / "p.svg").stderr == ""
    refused = cli("plot", saved, CARS, "--kind", "qq", "--by", "origin", "-o", tmp_path / "p.svg")
    assert "--by does not apply to --kind qq" in refused.stderr


def test_random_intercepts_are_those_of_a_mixed_model():
    found = effects(sf.fit("y ~ z + (1 | firm)", data))["(1 | firm)"]
    peer = smf.mixedlm("y ~ z", data, groups="firm").fit()
    assert found["at"].tolist() == list(range(60))
    assert_allclose(found.effect, [own.iloc[0] for own in peer.random_effects.values()], atol=1e-3)


def test_the_smooths_of_a_raw_table_have_effects_and_margins():
    rows = data[["gappy", "d", "y"]].assign(g=data.g.where(data.age > 22), k=data.flag * 1)
    rows["y"] += rows.g.isna() + (rows.g == "c") * data.z
    model = sf.fit("y ~ s(.) + pairs(.)", rows)
    found, margins = effects(model, rows), model.margins(rows)
    assert found["s(g)"]["at"].tolist() == ["a", "b", "c", None]
    assert found["s(gappy)"][["at", "rows"]].to_numpy()[-1].tolist() == [None, rows.gappy.isna().sum()]
    assert found["s(weekday(d))"].rows.tolist() == data.d.dt.day_of_week.value_counts().sort_index().tolist()
    assert found["s(g)"].effect @ found["s(g)"].rows == pytest.approx(0, abs=1e-9)
    assert any(isinstance(at, tuple) for at in model.effects(rows).to_dict()["at"])
    for name, column, before, after in [("k", "k", 0, 1), ("isna(g)", "g", "a", None), ('g == "c"', "g", "a", "c")]:
        means = [model.predict(rows.assign(**{column: value})).mean() for value in (before, after)]
        assert margins[name].value == pytest.approx(means[1] - means[0])
    named = sf.fit("y ~ s(`5% a_b`)", data.assign(**{"5% a_b": data.x}))
    assert r"5\%\ a\_b" in named.table.latex()
    assert str(sf.table({"smooth": named})).count("s(") == 1
