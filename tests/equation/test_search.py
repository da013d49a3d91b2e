"""The search finds the best fit with no starts, in any units, and gives the same answer every time."""

import itertools
import warnings
import zlib

import nist_nonlinear
import numpy as np
import pytest
from benchmarks import voigt
from laws import LAWS
from scipy import optimize, special

import symfeat as sf

rng = np.random.default_rng


@pytest.mark.parametrize("name", nist_nonlinear.EQUATIONS)
def test_nist_with_no_starts_and_from_each_of_its_own(name):
    problem = nist_nonlinear.read(name)
    for start in (None, *problem.starts):
        model = sf.fit(problem.equation, problem.data, start=start)
        constants, errors = problem.digits(model.constants, {row.name: row.error for row in model.table})
        assert constants >= 8
        assert errors >= 5 or name == "Lanczos1"  # whose residuals are rounding


@pytest.mark.parametrize("name", nist_nonlinear.EQUATIONS)
def test_nist_in_other_units(name):
    for units in nist_nonlinear.UNITS[1:3]:
        problem = nist_nonlinear.read(name).in_units(*units)
        assert problem.digits(sf.fit(problem.equation, problem.data).constants)[0] >= 8


def test_laws_are_fitted_as_well_as_scipy_does_from_the_truth():
    missed = []
    for name, law in LAWS.items():
        data, truth = law.draw(rng([zlib.crc32(name.encode()), 1000]))
        with warnings.catch_warnings(action="ignore", category=sf.SymfeatWarning):
            found = sf.fit(law.equation, data).constants
        missed += [name] * (law.rss(data, found) > law.reference_rss(data, truth) * (1 + 1e-6))
    assert len(missed) <= 2, missed


@pytest.mark.parametrize("name", nist_nonlinear.EQUATIONS)
def test_nist_without_a_compiler(name, use_engine):
    problem = nist_nonlinear.read(name)
    compiled = sf.fit(problem.equation, problem.data)
    use_engine("numpy")
    model = sf.fit(problem.equation, problem.data)
    assert problem.digits(model.constants)[0] >= 8
    assert model.constants == pytest.approx(compiled.constants, rel=1e-10, abs=0)
    if name != "Lanczos1":  # whose residuals are rounding
        np.testing.assert_allclose(model.table.to_dict()["error"], compiled.table.to_dict()["error"], rtol=1e-10)


@pytest.mark.parametrize("seed", [11, 48])
def test_four_voigt_peaks_on_a_baseline(seed):
    equation, data, expected, _ = voigt.spectrum(seed)
    found = sf.fit(equation, data).constants
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("sigma", "gamma", "seed"), [(0.5, 0, 1), (0, 0.5, 0), (0, 0.5, 3)])
@pytest.mark.filterwarnings("ignore:The data cannot determine s")
def test_a_width_that_vanishes_is_not_negative(sigma, gamma, seed):
    x = np.linspace(0, 10, 200)
    y = rng(seed).normal(2 * special.voigt_profile(x - 4, sigma, gamma) + 0.2, 0.01)
    found = sf.fit("y = a*voigt(x - c, s, g) + b", {"x": x, "y": y}).constants
    assert [found["s"], found["g"]] == pytest.approx([sigma, gamma], abs=0.01)
    assert min(found["s"], found["g"]) >= 0


@pytest.mark.parametrize("seed", range(5))
def test_a_narrow_peak(seed):
    x, place = np.linspace(0, 1000, 1500), rng(seed).uniform(50, 950)
    y = rng(seed).normal(3 * np.exp(-(((x - place) / 2.5) ** 2)) + 1, 0.1)
    found = sf.fit("y = a*exp(-((x - m)/s)^2) + c", {"x": x, "y": y}).constants
    assert found["m"] == pytest.approx(place, abs=0.3)
    assert found["s"] == pytest.approx(2.5, rel=0.15)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("is_even", [False, True])
def test_a_sine_of_forty_cycles_is_no_alias(seed, is_even):
    t = np.linspace(0, 10, 200) if is_even else rng(seed).uniform(0, 10, 200)
    y = rng(seed).normal(2 * np.sin(2 * np.pi * 4 * t + 0.7), 0.2)
    found = sf.fit("y = a*sin(2*pi*f*t + phase)", {"t": t, "y": y}).constants
    assert found == pytest.approx({"a": 2, "f": 4, "phase": 0.7}, abs=0.08)


@pytest.mark.parametrize("seed", range(4))
def test_like_parts_come_in_rising_order_and_widths_are_positive(seed):
    x = rng(seed).uniform(0, 10, 150)
    noise = rng(seed).normal(0, 0.01, len(x))
    decays = {"x": x, "y": 2 * np.exp(-3 * x) + np.exp(-0.3 * x) + noise}
    found = sf.fit("y = a*exp(-k*x) + b*exp(-m*x)", decays).constants
    assert found == pytest.approx({"a": 1, "k": 0.3, "b": 2, "m": 3}, rel=0.05)
    peaks = {"x": x, "y": np.exp(-(((x - 7) / 0.5) ** 2)) + 2 * np.exp(-((x - 3) ** 2)) + noise}
    found = sf.fit("y = a*exp(-((x - m)/s)^2) + b*exp(-((x - n)/r)^2)", peaks).constants
    assert found == pytest.approx({"a": 2, "m": 3, "s": 1, "b": 1, "n": 7, "r": 0.5}, rel=0.05)


def test_a_start_picks_among_equal_solutions():
    x = np.linspace(0, 10, 100)
    data = {"x": x, "y": rng(0).normal(2 * np.exp(-3 * x) + np.exp(-0.3 * x), 0.01)}
    found = sf.fit("y = a*exp(-k*x) + b*exp(-m*x)", data, start={"k": 5}).constants
    assert found == pytest.approx({"a": 2, "k": 3, "b": 1, "m": 0.3}, rel=0.05)


@pytest.mark.parametrize(
    ("equation", "curve", "truth"),
    [
        ("y = a*x^b", lambda x, a, b: a * x**b, (2, 0.6)),
        ("y = a*log(x - c)", lambda x, a, c: a * np.log(x - c), (2, -0.01)),
        ("y = a*sqrt(c - x)", lambda x, a, c: a * np.sqrt(c - x), (2, 5.002)),
    ],
)
def test_the_edge_of_a_domain(equation, curve, truth):
    x = np.linspace(0, 5, 40)
    y = rng(0).normal(curve(x, *truth), 0.005)
    expected, covariance = optimize.curve_fit(curve, x, y, truth, xtol=1e-14, ftol=1e-14)
    table = sf.fit(equation, {"x": x, "y": y}).table.to_dict()
    np.testing.assert_allclose(table["value"], expected, rtol=1e-6)
    np.testing.assert_allclose(table["error"], np.sqrt(np.diag(covariance)), rtol=1e-3)


def test_time_in_unix_seconds():
    t = 1.7e9 + np.linspace(0, 3600, 50)
    data = {"t": t, "y": rng(0).normal(5 * np.exp(-(t - t[0]) / 900), 0.02)}
    with pytest.raises(sf.DataError, match=r"Shift it: write \(t - 1.7e9\)"):
        sf.fit("y = a*exp(-k*t)", data)
    assert sf.fit("y = a*exp(-k*(t - 1700000000))", data).constants == pytest.approx({"a": 5, "k": 1 / 900}, rel=0.01)


def test_a_peak_that_runs_away_is_not_blamed_on_the_origin():
    x = np.linspace(500, 520, 40)
    y = np.exp((x - 500) / 8) + rng(3).normal(1, 0.1, 40)
    with pytest.warns(sf.SymfeatWarning):
        model = sf.fit("y = a*exp(-(x - m)^2/(2*s^2))", {"x": x, "y": y})
    limit = optimize.curve_fit(lambda x, a, k: a * np.exp(k * (x - 500)), x, y, [1, 0.1])[0]
    np.testing.assert_allclose(model.predict({"x": x}), limit[0] * np.exp(limit[1] * (x - 500)), rtol=0.01)


def test_an_idle_exponent_is_not_made_whole_so_that_its_base_turns_negative():
    x = np.geomspace(0.01, 100, 12)
    usual = [0.151, 1.801, 0.653, 1.484, 1.186, 1.72, 0.956, 1.152, 1.606, 1.545, 0.97, 1.89]
    # Only some searches end where that can happen, so there are several.
    for y in rng(0).normal(usual, 1e-3, (16, 12)):
        with pytest.warns(sf.SymfeatWarning):
            model = sf.fit("y = lo + (hi - lo)/(1 + (c/x)^h)", {"x": x, "y": y})
        np.testing.assert_allclose(model.predict({"x": x}), [y[0], *[y[1:].mean()] * 11], rtol=1e-3)


@pytest.mark.filterwarnings("ignore::symfeat.SymfeatWarning")
def test_an_exponent_with_a_huge_error_is_not_taken_for_one_held_at_zero():
    x = np.linspace(1950, 2020, 30)
    for y in rng(0).normal(10, 1, (8, 30)) + 3 * (x > 1980):
        model = sf.fit("y = c + K/(1 + nu*exp(-r*(x - mid)))^(1/nu)", {"x": x, "y": y})
        step = np.where(x > 1980, y[x > 1980].mean(), y[x <= 1980].mean())
        assert np.sum((model.predict({"x": x}) - y) ** 2) < 1.001 * np.sum((step - y) ** 2)


def test_a_search_may_change_engine_half_way(monkeypatch):
    problem, runs = nist_nonlinear.read("Lanczos3"), itertools.count()
    expected = sf.fit(problem.equation, problem.data).constants
    monkeypatch.setattr("symfeat._engine.choice._wants_minimiser", lambda *_: next(runs) >= 2)
    assert sf.fit(problem.equation, problem.data).constants == pytest.approx(expected, rel=1e-10)
    assert next(runs) > 3


def test_the_number_of_threads_changes_no_digit(monkeypatch):
    problem = nist_nonlinear.read("Gauss2")
    first = sf.fit(problem.equation, problem.data).constants
    monkeypatch.setattr("symfeat._engine.cpu.engine.for_each", lambda work, parts: list(map(work, parts[::-1])))
    assert sf.fit(problem.equation, problem.data).constants == first


@pytest.mark.parametrize("centre", ["m[g]", 'where(g == "rare", n, m)', "(m + (n - m)*is_rare)"])
def test_a_rare_level_is_fitted_although_long_data_is_searched_on_a_sample(centre):
    x, is_rare = rng(0).uniform(0, 5, 100_000), np.arange(100_000) // 6 == 200
    x[is_rare] = [3, 3.5, 3.8, 4.1, 4.4, 4.9]
    y = rng(1).normal(2 * np.exp(-(((x - np.where(is_rare, 4, 1)) / 0.4) ** 2)), 0.01)
    data = {"x": x, "y": y, "g": np.where(is_rare, "rare", "usual"), "is_rare": 1.0 * is_rare}
    found = sf.fit(f"y = a*exp(-((x - {centre})/s)^2)", data).constants
    assert sorted(found.values()) == pytest.approx([0.4, 1, 2, 4], abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_a_few_precise_rows_decide_although_long_data_is_searched_on_a_sample(seed):
    x, sigma = rng(seed).uniform(0, 5, 100_000), np.where(np.arange(100_000) % 2000, 100, 0.01)
    y = rng(seed).normal(2 * np.exp(-(((x - 3.3) / 0.2) ** 2)), sigma)
    found = sf.fit("y = a*exp(-((x - m)/s)^2)", {"x": x, "y": y}, sigma=sigma).constants
    assert found == pytest.approx({"a": 2, "m": 3.3, "s": 0.2}, rel=0.02)
