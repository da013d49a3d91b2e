"""`fit_each` gives each level what a fit of its own would."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import symfeat as sf

DECAY = "y = a*exp(-k*t) + c"


def decay(t, a, k, c):
    return a * np.exp(-k * t) + c


def wells(count, seed=0):
    """In no order, and each with its own number of rows and its own units."""
    rng, parts = np.random.default_rng(seed), []
    for well in range(count):
        unit, t = 10 ** rng.uniform(-3, 3), rng.uniform(0, 10, rng.integers(25, 50))
        truth = rng.uniform([2, 0.3, 0.5], [5, 1, 2])
        rows = {"well": f"w{well:03}", "t": t * unit, "y": rng.normal(decay(t, *truth), 0.03), "sd": 0.02 + t / 300}
        parts.append(pd.DataFrame(rows).assign(a0=truth[0], k0=truth[1] / unit, c0=truth[2]))
    return pd.concat(parts).sample(frac=1, random_state=0)


@pytest.mark.parametrize(("count", "sigma"), [(5, None), (5, "sd"), (300, None)])
def test_each_level_as_scipy_fits_it(count, sigma):
    data = wells(count)
    table = pd.DataFrame(sf.fit_each(DECAY, data[["well", "t", "y", "sd"]], by="well", sigma=sigma).table.to_dict())
    assert list(table) == ["well", "a", "a_error", "k", "k_error", "c", "c_error", "rows", "rmse", "failure"]
    for row, (well, rows) in zip(table.itertuples(), data.groupby("well"), strict=True):
        options = {"sigma": rows[sigma], "absolute_sigma": True} if sigma else {}
        start = rows[["a0", "k0", "c0"]].iloc[0]
        values, covariance = optimize.curve_fit(decay, rows.t, rows.y, start, xtol=1e-14, ftol=1e-14, **options)
        assert (row.well, row.rows, row.failure) == (well, len(rows), None)
        np.testing.assert_allclose([row.a, row.k, row.c], values, rtol=1e-6)
        np.testing.assert_allclose([row.a_error, row.k_error, row.c_error], np.sqrt(np.diag(covariance)), rtol=1e-4)


def test_a_levels_model_is_whole_and_survives_pickling():
    data = wells(3)[["well", "t", "y"]]
    fits, rows = sf.fit_each(DECAY, data, by="well"), data[data.well == "w001"]
    alone = sf.fit(DECAY, rows)
    for model in fits["w001"], pickle.loads(pickle.dumps(fits))["w001"]:
        assert str(model.formula) == str(alone.formula)
        assert model.report.aic == pytest.approx(alone.report.aic)
        np.testing.assert_allclose(model.predict_interval(rows), alone.predict_interval(rows), rtol=1e-7)
    with pytest.raises(KeyError, match="w001"):
        fits["w01"]


def test_one_failure_does_not_stop_the_others():
    faulty = pd.DataFrame({"well": ["few"] * 2 + ["inf"] * 4, "t": [1, 2, 1, 2, 3, 4], "y": [2, 1, 3, np.inf, 1, 0]})
    with pytest.warns(sf.SymfeatWarning, match="2 of 5 groups failed"):
        fits = sf.fit_each(DECAY, pd.concat([wells(3)[["well", "t", "y"]], faulty]), by="well")
    assert list(fits) == ["w000", "w001", "w002"]
    assert "only 2 rows" in fits.table["few"].failure
    assert "inf" in fits.table["inf"].failure
    assert np.isnan(fits.table["few"].k)


def test_a_doubt_names_its_group():
    t = np.linspace(0, 5, 30)
    y = np.random.default_rng(1).normal([*t / (1 + t), *t], 0.02)
    with pytest.warns(sf.SymfeatWarning, match=r"1 of 2 groups gave a warning \(run 8\).*run away"):
        fits = sf.fit_each("y = Vm*t/(K + t)", {"t": [*t, *t], "y": y, "run": np.repeat([7, 8], 30)}, by="run")
    assert [np.isinf([fits[run].table["K"].low, fits[run].table["K"].high]).any() for run in (7, 8)] == [False, True]


def test_terms_and_other_methods():
    data = wells(3)[["well", "t", "y"]]
    fits = sf.fit_each("poly(2)", data, "y", by="well")
    classes = sf.fit_each("t", data, "sin(1000*y) > 0", by="well", method=sf.Logistic())
    for well, rows in data.groupby("well"):
        np.testing.assert_allclose(fits[well].weights, np.polyfit(rows.t, rows.y, 2)[::-1])
        assert fits.table[well].t == fits[well].weights[1]
        assert classes[well].predict_proba(rows)[:, 1].mean() == pytest.approx((np.sin(1000 * rows.y) > 0).mean())


def test_the_table_for_a_paper_names_failures_only_if_there_are_any():
    rows = {"g": list("aaabbb"), "t": [1, 2, 3] * 2, "y": [2.1, 3.9, 6.0, 3.2, 5.9, 9.1]}
    assert "failure" not in sf.fit_each("y = k*t", rows, by="g").table.latex()
    with pytest.warns(sf.SymfeatWarning, match="1 of 2"):
        fits = sf.fit_each("y = k*log(t)", rows | {"t": [1, 2, 3, -1, -2, -3]}, by="g")
    assert "failure" in fits.table.latex()


@pytest.mark.parametrize(
    ("equation", "x", "curve", "noise"),
    [
        (
            "y = low + (top - low)/(1 + (m/x)**h)",
            np.logspace(-2, 2, 10),
            lambda x, u: 90 / (1 + 10 ** (3 * u - 1) / x),
            6,
        ),
        (DECAY.replace("t", "x"), np.linspace(0, 10, 8), lambda x, u: decay(x, 5, 10 ** (2 * u - 1.5), 1), 0.3),
        ("y = 100/(1 + 10**(m - x))", np.linspace(991, 995, 9), lambda x, u: 100 / (1 + 10 ** (994 + 3 * u - x)), 5),
    ],
)
def test_the_same_groups_get_a_warning_as_in_fits_of_their_own(equation, x, curve, noise):
    y = np.random.default_rng(0).normal(curve(x, np.linspace(0, 1, 40)[:, None]), noise)
    with pytest.warns(sf.SymfeatWarning) as alone:
        _ = [sf.fit(equation, {"x": x, "y": own}) for own in y]
    count = sum(" away: " in str(each.message) for each in alone)
    with pytest.warns(sf.SymfeatWarning, match=f"^{count} of 40 groups gave a warning"):
        sf.fit_each(equation, {"x": np.tile(x, 40), "y": y.ravel(), "g": np.arange(40).repeat(len(x))}, by="g")


@pytest.mark.filterwarnings("ignore::symfeat.SymfeatWarning")
def test_many_noisy_groups_reach_the_minima_of_fits_of_their_own():
    random, x, equation = np.random.default_rng(0), np.linspace(0, 10, 25), "y = a*exp(-(x - m)^2/(2*s^2)) + c"
    centres, widths = random.uniform(9, 11, (30, 1)), random.uniform(0.5, 1, (30, 1))
    y = random.normal(2 * np.exp(-(((x - centres) / widths) ** 2) / 2), 0.3)
    alone = np.array([sf.fit(equation, {"x": x, "y": own}).report.rmse for own in y])
    # Four copies make the groups so many that the search is hasty.
    data = {"x": np.tile(x, 120), "y": np.tile(y.ravel(), 4), "g": np.arange(120).repeat(len(x))}
    together = np.array(sf.fit_each(equation, data, by="g").table.to_dict()["rmse"])[:30]
    assert (together < 1.001 * alone).all()
