"""Differential equations, against published fits, closed forms and SciPy."""

import dataclasses
import warnings

import dynamics
import numpy as np
import pandas as pd
import pytest
import sympy
from scipy.integrate import solve_ivp
from scipy.optimize import curve_fit, minimize
from scipy.special import erfc
from scipy.stats import gamma, nbinom, poisson

import symfeat as sf
from symfeat._engine.ode import tableaus
from symfeat._fit.system import likelihood

T = np.array([0.0, 0.3, 0.5, 1.1, 1.2, 2.0, 2.7, 3.1, 4.5, 5.0, 6.6, 8.0])
DECAY = {"t": T, "x": 5 * np.exp(-0.4 * T) + 0.05 * np.random.default_rng(0).normal(size=len(T))}


def noisy(values, size, seed=0):
    return values + size * np.random.default_rng(seed).normal(size=np.shape(values))


def assert_same_fit(model, other, rtol=1e-6):
    for column in ("value", "error"):
        np.testing.assert_allclose(sorted(model.table.to_dict()[column]), sorted(other.table.to_dict()[column]), rtol)


@pytest.mark.parametrize(("tableau", "order"), [(tableaus.EXPLICIT, 5), (tableaus.IMPLICIT, 4)])
def test_the_methods_have_their_order(tableau, order):
    stages = tableau.stages
    matrix = np.array(tableau.weights)[:stages, :stages] + tableau.diagonal * np.diag(np.arange(stages) > 0)
    times, weights = np.array(tableau.times)[:stages], matrix[-1]
    for own, highest in ((weights, order), (weights - np.array(tableau.errors)[:stages], order - 1)):
        for power in range(highest):
            assert own @ times**power == pytest.approx(1 / (power + 1))
            assert own @ np.linalg.matrix_power(matrix, power).sum(axis=1) == pytest.approx(
                1 / np.prod(range(1, power + 2))
            )


@pytest.mark.parametrize("unit", [1.0, 3.6e6])
@pytest.mark.parametrize("name", ["pinene", "gasoil", "lynx_hare", "influenza_1978"])
def test_published_fits_need_no_starts_in_any_unit_of_time(name, unit):
    problem, data, squares = dynamics.published()[name]
    text = dataclasses.replace(problem, origin=problem.origin * unit).text
    model = sf.fit(text, data.assign(t=data["t"] * unit), sigma=1)
    assert model.report.chi2 == pytest.approx(squares, rel=1e-5)
    for constant, value in problem.truth.items():
        assert model.constants[constant] * (1 if constant.endswith("0") else unit) == pytest.approx(value, rel=2e-3)


def test_a_constraint_gives_the_published_fit_of_methanol():
    problem, data, squares = dynamics.published()["methanol"]
    with pytest.warns(sf.SymfeatWarning, match="k5 ended on a bound"):
        model = sf.fit(f"{problem.text}; k5 >= 0", data, sigma=1)
    assert model.report.chi2 == pytest.approx(squares, rel=1e-5)
    assert "times smaller than sigma says" in model.summary()


@pytest.mark.parametrize("name", ["Robertson", "FitzHugh-Nagumo", "prey alone", "forced pendulum", "Lorenz, one state"])
def test_hard_systems_fit_better_than_the_truth_does(name):
    problem = dynamics.TUNING[name]
    data = problem.data(1, is_relative=False)
    model = sf.fit(problem.text, data)
    values = np.array([data[target] for target in problem.targets])
    ours = problem.solved([model.constants[constant] for constant in problem.truth])
    np.testing.assert_allclose(
        model.predict(data).T.reshape(ours.shape) / np.ptp(ours, axis=1)[:, None],
        ours / np.ptp(ours, axis=1)[:, None],
        atol=1e-5,
    )
    assert np.log(((values - ours) ** 2).sum(axis=1) / ((values - problem.solved()) ** 2).sum(axis=1)).sum() < 0


def test_chaos_is_followed_to_the_last_row():
    problem = dynamics.odebench()["55"]
    model = sf.fit(problem.text, problem.data(0))
    assert model.constants == pytest.approx(problem.truth, rel=0.03)


def test_everything_agrees_with_the_closed_form():
    model, closed = sf.fit("x' = -k*x; half = log(2)/k", DECAY), sf.fit("x = a*exp(-k*t); half = log(2)/k", DECAY)
    assert list(model.constants) == ["k", "x(0)"]
    assert_same_fit(model, closed)
    assert model.table["half"].low == pytest.approx(closed.table["half"].low, rel=1e-3)
    new = {"t": [9.0, -1.0, np.nan, 0.0, 3.3, 3.3]}
    np.testing.assert_allclose(model.predict(new), closed.predict(new), 1e-6)
    for kind in ("mean", "observation"):
        np.testing.assert_allclose(
            model.predict_interval(new, kind=kind), closed.predict_interval(new, kind=kind), 1e-5
        )
    for figure in ("r2", "rmse", "sigma", "aic", "rows", "parameters"):
        assert getattr(model.report, figure) == pytest.approx(getattr(closed.report, figure))
    assert model.evaluate(DECAY).rmse == pytest.approx(closed.report.rmse)
    np.testing.assert_allclose(
        model.residuals(DECAY).to_dict()["residual"], DECAY["x"] - closed.predict(DECAY), atol=1e-6
    )


def test_profile_intervals_are_those_of_the_closed_form():
    data = {"t": T[:7], "x": noisy(20 * (1 - np.exp(-0.5 * T[:7])), 0.8)}
    model, closed = sf.fit("x' = k*(A - x); x(0) = 0", data), sf.fit("x = A*(1 - exp(-k*t))", data)
    for name in ("A", "k"):
        assert [model.table[name][end] for end in ("low", "high")] == pytest.approx(
            [closed.table[name][end] for end in ("low", "high")], rel=3e-3
        )
    assert model.table["A"].high - model.constants["A"] > 1.5 * (model.constants["A"] - model.table["A"].low)


@pytest.mark.parametrize(
    "text",
    [
        "dx/dt = -k*x",
        "x′ = −k·x",
        "x'(t) = -k*x(t)",
        ["x' = -rate", "rate = k*x"],
        "# a decay\nx' = -k*\n  x  # first order\n\nx(0) = x0\n",
        "x' = -k*x; gone' = k*x",
        [sympy.Eq((x := sympy.Function("x")(t := sympy.Symbol("t"))).diff(t), -sympy.Symbol("k") * x)],
    ],
)
def test_ways_to_write_one_decay(text):
    assert_same_fit(sf.fit(text, DECAY), sf.fit("x = a*exp(-k*t)", DECAY))


def test_second_order_with_a_fitted_velocity():
    t = np.sort(np.random.default_rng(0).uniform(0, 12, 150))
    data = {"t": t, "x": noisy(np.exp(-0.15 * t) * (2 * np.cos(3 * t) + np.sin(3 * t)), 0.03)}
    model = sf.fit("x'' = -w^2*x - c*x'; x(0) = x0; x'(0) = v0", data)

    def closed(t, w, c, x0, v0):
        damped = np.sqrt(w**2 - c**2 / 4)
        return np.exp(-c * t / 2) * (x0 * np.cos(damped * t) + (v0 + c * x0 / 2) / damped * np.sin(damped * t))

    values, covariance = curve_fit(closed, t, data["x"], [3, 0.3, 2, 2.7], xtol=1e-13, ftol=1e-13)
    np.testing.assert_allclose([*model.constants.values()], values, 1e-6)
    np.testing.assert_allclose(model.covariance, covariance, 1e-3)


@pytest.fixture
def runs():
    data = pd.DataFrame(
        {"t": np.tile(T, 3), "run": np.repeat(["a", "b", "c"], len(T)), "dose": np.repeat([1.0, 2.0, 5.0], len(T))}
    )
    return data.assign(x=noisy(3 * data.dose * np.exp(-0.4 * data.t), 0.05)).sample(frac=1, random_state=0)


def test_runs_share_their_constants_and_each_has_a_start(runs):
    model = sf.fit("x' = -k*x", runs, series="run")
    assert list(model.constants) == ["k", "x(0)[a]", "x(0)[b]", "x(0)[c]"]
    assert_same_fit(model, sf.fit("x = a[run]*exp(-k*t)", runs))
    later = runs.assign(t=runs.t + 100 * runs.dose)
    shifted = sf.fit("x' = -k*x", later, series="run")
    assert_same_fit(shifted, model)
    np.testing.assert_allclose(shifted.predict(later), model.predict(runs), 1e-6)
    with pytest.raises(sf.DataError, match="training never saw"):
        model.predict({"t": [1.0], "run": ["d"]})
    assert np.isnan(model.predict({"t": [1.0, 1.0], "run": ["d", "a"]}, unknown="nan")).tolist() == [True, False]


def test_a_start_from_a_column_predicts_new_runs(runs):
    model, closed = sf.fit("x' = -k*x; x(0) = dose/V", runs, series="run"), sf.fit("x = dose/V*exp(-k*t)", runs)
    assert_same_fit(model, closed)
    new = {"t": [1.0, 1.0, 2.0], "dose": [7.0, 0.5, 7.0]}
    np.testing.assert_allclose(model.predict(new), closed.predict(new), 1e-6)
    with pytest.raises(sf.DataError, match=r"depends on dose.*series="):
        sf.fit("x' = -k*x; x(0) = dose/V", runs)


def test_constants_by_level_in_a_rate_and_in_a_target(runs):
    assert_same_fit(
        sf.fit("x' = -k[run]*x; x(0) = dose/V", runs, series="run"), sf.fit("x = dose/V*exp(-k[run]*t)", runs)
    )
    data = {"t": T, "g": ["u", "v"] * 6, "y": DECAY["x"] + [0, 1] * 6}
    assert_same_fit(sf.fit("h' = -k*h; y = h + s[g]", data), sf.fit("y = a*exp(-k*t) + s[g]", data))


def test_each_run_on_its_own(runs):
    table = sf.fit_each("x' = -k*x; half = log(2)/k", runs, by="run").table.to_dict()
    closed = sf.fit_each("x = a*exp(-k*t); half = log(2)/k", runs, by="run").table.to_dict()
    for name in ("k", "k_error", "half", "half_error", "rmse", "rows"):
        np.testing.assert_allclose(table[name], closed[name], 1e-5)


def test_an_input_that_changes_is_a_forcing_along_straight_lines():
    t = np.linspace(0, 24, 49)
    outside = 10 + 8 * np.sin(t / 3) + 3 * (t > 15)
    exact = solve_ivp(
        lambda s, y: 0.3 * (np.interp(s, t, outside) - y), (0, 24), [20.0], t_eval=t, max_step=0.02, rtol=1e-10
    ).y[0]
    data = pd.DataFrame({"t": t, "outside": outside, "room": np.where(np.arange(49) % 3 == 1, np.nan, exact)})
    model = sf.fit("room' = k*(outside - room)", data)
    assert model.constants == pytest.approx({"k": 0.3, "room(0)": 20}, rel=1e-6)
    assert (model.report.rows, model.report.dropped) == (33, 16)
    np.testing.assert_allclose(model.predict(data), exact, 1e-6)
    with pytest.raises(sf.DataError, match="at all earlier times"):
        model.predict(data[10:])
    with pytest.raises(sf.DataError, match="times repeat or start again"):
        sf.fit("room' = k*(outside - room)", pd.concat([data, data.assign(outside=0)]))


def test_a_short_pulse_between_two_rows_is_not_missed():
    exact = np.where(T > 3.6, 100 / 0.4 * (np.exp(-0.4 * (T - 3.501)) - np.exp(-0.4 * (T - 3.5))), 0)
    model = sf.fit("x' = q*(3.5 < t < 3.501) - k*x; x(0) = 0", {"t": T, "x": exact})
    assert model.constants == pytest.approx({"q": 100, "k": 0.4}, rel=1e-5)


@pytest.mark.parametrize(
    ("pulse", "doses"),
    [
        ("(mod(t, 24) < 0.5)", [0, 24, 48, 72, 96]),
        ("(t - 24*floor(t/24) > 23.5)", [23.5, 47.5, 71.5, 95.5]),
        ("(cos(2*pi*(t - 3)/48) > cos(2*pi*0.25/48))", [2.75, 50.75, 98.75]),
        ("(abs(t - 52) < 0.25)", [51.75]),
    ],
)
def test_doses_that_repeat_between_the_rows_are_not_missed(pulse, doses):
    times = np.arange(0.0, 119, 7)
    since = np.maximum(times[:, None] - doses, 0)
    added = 400 * (np.exp(-0.05 * np.maximum(since - 0.5, 0)) - np.exp(-0.05 * since))
    values = 3 * np.exp(-0.05 * times) + added.sum(axis=1)
    model = sf.fit(f"x' = q*{pulse} - k*x", {"t": times, "x": values})
    assert [*model.constants.values()] == pytest.approx([20, 0.05, 3], rel=1e-6)
    assert model.predict(times[-1]) == pytest.approx(values[-1], rel=1e-6)
    with pytest.raises(sf.SymfeatError, match="cannot find the jumps"):
        model.formula.export("python")


def test_a_forcing_keeps_its_line_through_a_start_between_two_rows():
    data = {"t": T, "u": T, "x": 1 + 2 * (T**2 - 3.5**2)}
    model = sf.fit("x' = b*u; x(3.5) = a", data)
    assert model.constants == pytest.approx({"b": 4, "a": 1})
    exec(model.formula.export("python"), code := {})
    np.testing.assert_allclose(code["predict"](T, T), data["x"], 1e-7)
    with pytest.raises(sf.DataError, match="two values at one time"):
        model.predict({"t": [3.5, 5, 3.5, 6], "u": [1, 1, 9, 9]})


def test_levels_that_follow_one_another_may_be_phases_or_runs():
    data = DECAY | {"phase": np.where(T < 3, "early", "late")}
    with pytest.raises(sf.DataError, match=r'phases of one run.*series="phase"'):
        sf.fit("x' = -k[phase]*x", data)
    model = sf.fit("x' = -k[phase]*x; x(0) = a", data, series="phase")
    assert_same_fit(model, sf.fit("x = a*exp(-k[phase]*t)", data))


def test_the_variable_of_a_derivative_is_the_time():
    assert_same_fit(sf.fit("dx/dz = -k*x/(1 + z/99)", DECAY), sf.fit("x' = -k*x/(1 + t/99)", DECAY))
    assert_same_fit(sf.fit("d^2x/dt^2 = k*x", DECAY), sf.fit("x'' = k*x", DECAY))


def test_a_start_far_from_the_rows_is_named_when_the_fit_is_bad():
    with pytest.warns(sf.SymfeatWarning) as caught:
        sf.fit("x' = -k*x; x(0) = 5", DECAY | {"t": T + 1990})
    assert "given 1990 away from the nearest row" in str(caught[-1].message)


def test_new_rows_get_the_likelihood_that_a_curve_gives_them():
    new = DECAY | {"x": noisy(DECAY["x"], 0.05, 1)}
    curve = sf.fit("x = a*exp(-k*t)", DECAY)
    assert sf.fit("x' = -k*x", DECAY).evaluate(new).nll == pytest.approx(curve.evaluate(new).nll)


def test_new_rows_are_weighted_by_their_trials_also_after_saving(tmp_path):
    data = {"t": T, "n": np.full(len(T), 50), "x": np.random.default_rng(0).binomial(50, 0.8 * np.exp(-0.3 * T)) / 50}
    sf.fit("x' = -k*x", data, method="logistic", sample_weight="n").save(tmp_path / "m.json")
    model = sf.load(tmp_path / "m.json")
    assert model.evaluate(data).deviance == pytest.approx(model.report.deviance)
    means = model.predict(data)
    pearson = (data["x"] - means) / np.sqrt(means * (1 - means) / 50)
    np.testing.assert_allclose(model.residuals(data).to_dict()["pearson"], pearson)


def test_an_amount_whose_mean_is_zero_has_an_interval_at_zero():
    data = {"t": T, "x": np.random.default_rng(0).poisson(30 * T)}
    model = sf.fit("x' = q; x(0) = 0", data, method="tweedie")
    assert model.predict_interval(0.0) == pytest.approx([0, 0], abs=1e-6)


def test_dates_count_in_days_and_special_functions_run():
    data = {"date": pd.Timestamp("2020-03-01") + pd.to_timedelta(T, "D"), "x": DECAY["x"]}
    model = sf.fit("x' = -k*x", data, time="date")
    assert list(model.constants) == ["k", 'x("2020-03-01")']
    assert_same_fit(model, sf.fit("x = a*exp(-k*t)", DECAY))
    switched = sf.fit('x\' = -k*x - 0.1*x*(date > "2020-03-04 12:00")', data, time="date")
    assert_same_fit(switched, sf.fit("x = a*exp(-k*t - 0.1*max(t - 3.5, 0))", DECAY))
    exact = solve_ivp(lambda _, y: 2 * erfc(0.5 * y), (0, 8), [0.0], t_eval=T, rtol=1e-11, atol=1e-12).y[0]
    assert sf.fit("x' = a*erfc(b*x); x(0) = 0", {"t": T, "x": exact}).constants == pytest.approx(
        {"a": 2, "b": 0.5}, rel=1e-6
    )


def test_units_pass_through_the_rates():
    model = sf.fit("x' = -k*x^2; rate = k*x(0); x(0) = x0", {"t (s)": T, "x (mM)": noisy(1 / (0.2 + 0.3 * T), 0.02)})
    assert model.units == {"k": "1/(mM·s)", "x0": "mM", "rate": "1/s"}


@pytest.mark.parametrize("method", ["poisson", "negative-binomial", "gamma"])
def test_other_noise_maximises_its_likelihood(method):
    rng, t = np.random.default_rng(3), np.linspace(0, 10, 60)

    def means(r, size, first):
        return size / (1 + (size / first - 1) * np.exp(-r * t))

    exact = means(0.9, 200, 6)
    drawn = {
        "poisson": rng.poisson(exact),
        "negative-binomial": rng.poisson(rng.gamma(9, exact / 9)),
        "gamma": rng.gamma(30, exact / 30),
    }
    y = drawn[method]
    logs = {
        "poisson": lambda m, _: poisson.logpmf(y, m),
        "negative-binomial": lambda m, theta: nbinom.logpmf(y, theta, theta / (theta + m)),
        "gamma": lambda m, shape: gamma.logpdf(y, shape, scale=m / shape),
    }
    options = {"xatol": 1e-9, "fatol": 1e-11, "maxfev": 5000}
    best = minimize(
        lambda p: -logs[method](means(*np.exp(p[:3])), np.exp(p[3])).sum(),
        np.log([0.9, 200, 6, 10]),
        method="Nelder-Mead",
        options=options,
    )
    model = sf.fit("n' = r*n*(1 - n/K)", {"t": t, "n": y}, method=method)
    np.testing.assert_allclose([*model.constants.values()], np.exp(best.x[:3]), 1e-5)
    closed = sf.fit("n = K/(1 + (K/n0 - 1)*exp(-r*t))", {"t": t, "n": y}, method=method)
    assert_same_fit(model, closed, 1e-4)
    np.testing.assert_allclose(model.predict_interval({"t": [2, 9]}), closed.predict_interval({"t": [2, 9]}), 1e-3)


def test_a_blow_up_is_a_bad_draw_in_a_fit_and_a_warning_in_a_prediction():
    t = np.linspace(0, 0.9, 20)
    model = sf.fit("x' = k*x^2", {"t": t, "x": noisy(1 / (1 - t), 0.01)})
    assert model.constants["k"] == pytest.approx(1, rel=0.02)
    with pytest.warns(sf.SymfeatWarning, match="grows without limit.*before t = 2"):
        assert np.isnan(model.predict({"t": [0.5, 2, 3, -1]})).tolist() == [False, True, True, False]
    with pytest.raises(sf.SymfeatError, match="No values of the constants"):
        sf.fit("x' = exp(k^2)*(1 + x^2); x(0) = 1", DECAY)


def test_work_has_a_limit(monkeypatch):
    model = sf.fit("x'' = -w^2*x", {"t": T, "x": np.cos(T)})
    with pytest.raises(sf.SymfeatError, match="limit of 1,000,000 steps"):
        model.predict({"t": [1e9]})
    monkeypatch.setattr(likelihood, "MOST_WORK", 1e6)
    with pytest.raises(sf.SymfeatError, match=r"limit of 1e\+06 operations"):
        sf.fit("x' = -k*x", DECAY)


@pytest.mark.parametrize(
    ("text", "data", "message"),
    [
        ("x' = -a*b*x", DECAY, "cannot tell a, b apart"),
        ("x' = -k*x", {"t": np.arange(60.0), "x": 3 + np.sin(np.arange(60) / 4)}, "explains nothing|clear pattern"),
        ("x' = -Vm*x/(K + x)", DECAY, "run away"),
        ("Prey' = -k*Prey; x = 2*Prey", DECAY | {"prey": T}, "hidden state.*close to the column 'prey'"),
    ],
)
def test_warnings(text, data, message):
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        sf.fit(text, data)
    assert pd.Series([str(warning.message) for warning in given]).str.contains(message).any()


@pytest.mark.parametrize("marks", [(0.0, 1.0), (2.0, 3.0)])
def test_a_short_run_is_fitted_although_long_data_is_searched_on_a_sample(marks):
    t, is_rare = np.sort(np.random.default_rng(0).uniform(0, 10, 20_000)), np.arange(20_000) % 1500 == 7
    data = {"t": t, "u": noisy(2 * np.cos(np.where(is_rare, 0.5, 3) * t), 0.02), "r": np.where(is_rare, *marks[::-1])}
    found = sf.fit("u' = v; v' = -(w + d*r)*u; u(0) = A; v(0) = 0", data, time="t", series="r").constants
    assert found == pytest.approx({"w": 9 + 8.75 * marks[0], "d": -8.75, "A": 2}, rel=0.01)
