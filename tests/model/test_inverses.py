"""`invert` and `back_transform`."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import CARS, read_nist, right_side, shared
from scipy import optimize, special, stats

import symfeat as sf

cars = pd.read_csv(CARS)
noise = np.random.default_rng(0).normal(size=40)
x = np.linspace(0, 10, 40)


def fieller(weights, covariance, value, variance, critical):
    """The inputs x at which (a + b*x - value)² = critical²·(the variance of a + b*x, and that of a new row)."""
    (a, b), c = weights, critical**2 * np.asarray(covariance)
    ends = np.roots(
        [b**2 - c[1, 1], 2 * (b * (a - value) - c[0, 1]), (a - value) ** 2 - c[0, 0] - critical**2 * variance]
    )
    return [(value - a) / b, *np.sort(ends)]


def test_pontius():
    X, y, *_ = read_nist(shared("nist/Pontius.dat"))
    assert sf.fit("poly(2)", X, y).invert(1.0).round().tolist() == [1_373_232, 1_372_642, 1_373_822]


@pytest.mark.parametrize("slope", [2, -3e-9])
def test_a_line_gives_fiellers_interval(slope):
    y = slope * (1 + x + 0.2 * noise)
    model, peer = sf.fit("x", {"x": x, "y": y}, "y"), sm.OLS(y, sm.add_constant(x)).fit()
    values = slope * np.linspace(2, 10, 1500)
    wanted = [fieller(peer.params, peer.cov_params(), v, peer.scale, stats.t.ppf(0.95, 38)) for v in values[::100]]
    np.testing.assert_allclose(model.invert(values, level=0.9)[::100], wanted, rtol=1e-9)
    assert model.invert([]).shape == (0, 3)
    assert np.isnan(model.invert([np.nan])).all()


def test_a_known_sigma_for_each_value():
    data = {"x": x, "y": 5 + x + 0.2 * noise}
    model = sf.fit("x", data, "y", sigma="0.02*y")
    wanted = [fieller(model.weights, model.covariance, v, (0.02 * v) ** 2, stats.norm.ppf(0.975)) for v in (7, 12)]
    np.testing.assert_allclose(model.invert([7, 12]), wanted)
    np.testing.assert_allclose(model.invert([7, 12], sigma=[0.14, 0.24]), wanted)
    with pytest.raises(sf.SymfeatError, match="sigma="):
        sf.fit("x", data, "y", sigma=np.ones(40)).invert(7)


def test_the_dose_for_a_probability_or_a_count():
    peer = sm.Logit(cars.mpg > 25, sm.add_constant(cars.weight)).fit(disp=0)
    wanted = fieller(peer.params, peer.cov_params(), special.logit(0.9), 0, stats.norm.ppf(0.975))
    np.testing.assert_allclose(sf.fit("weight", cars, "mpg > 25", method=sf.Logistic()).invert(0.9), wanted, rtol=1e-7)
    model = sf.fit("x", {"x": x, "n": np.round(np.exp(2 + x / 2))}, "n", method=sf.Poisson())
    value, low, high = model.invert(100)
    assert model.predict(value) == pytest.approx(100)
    assert model.predict_interval(low - 1e-9)[1] < 100 <= model.predict_interval(low + 1e-9)[1]
    assert model.predict_interval(high - 1e-9)[0] <= 100 < model.predict_interval(high + 1e-9)[0]


def test_a_curve_that_turns_or_falls_short():
    model = sf.fit("poly(x, 2)", {"x": x, "y": 30 - (x - 4.321) ** 2}, "y")
    with pytest.raises(sf.SymfeatError, match=r"x: 2\.321, 6\.321\. .*within="):
        model.invert(26)
    with pytest.raises(sf.SymfeatError, match=r"4\.3209, 4\.3211"):
        model.invert(30 - 1e-8)
    assert model.invert(26, within=(5, None))[0] == pytest.approx(6.321)
    assert model.invert(-70, within=(5, np.inf))[0] == pytest.approx(14.321)
    with pytest.warns(sf.SymfeatWarning, match="never 31 for x from 0 to 10"):
        assert np.isnan(model.invert([31, 5])).tolist() == [[True] * 3, [False] * 3]


def test_decades_poles_and_steps():
    dose = np.geomspace(1e-12, 1e3, 40)
    model = sf.fit("log(dose)", {"dose": dose, "y": np.log(dose) + 0.1 * noise}, "y")
    on_logs = sf.fit("u", {"u": np.log(dose), "y": np.log(dose) + 0.1 * noise}, "y")
    np.testing.assert_allclose(model.invert([-25, 0, 5]), np.exp(on_logs.invert([-25, 0, 5])), rtol=1e-9)
    model = sf.fit("1/(x - 5)", {"x": x, "y": 1 / (x - 5)}, "y")
    np.testing.assert_allclose(model.invert([1e6, -2])[:, 0], [5.000001, 4.5], rtol=1e-12)
    model = sf.fit("x, x > 5", {"x": x, "y": x + 10 * (x > 5)}, "y")
    with pytest.warns(sf.SymfeatWarning, match="never 10"):
        assert np.isnan(model.invert(10)).all()


def test_ends_beyond_the_range():
    y = 1 + x + 0.5 * noise
    model, peer = sf.fit("x", {"x": x, "y": y}, "y"), sm.OLS(y, sm.add_constant(x)).fit()
    wanted = fieller(peer.params, peer.cov_params(), model.predict(10), peer.scale, stats.t.ppf(0.975, 38))
    with pytest.warns(sf.SymfeatWarning, match="beyond the range of x"):
        np.testing.assert_allclose(model.invert(model.predict(10)), wanted)
    flat = sf.fit("x", {"x": x, "y": noise - np.polyval(np.polyfit(x, noise, 1), x) + 0.01 * x}, "y")
    with pytest.warns(sf.SymfeatWarning, match="no bound on x"):
        assert flat.invert(0.05).tolist() == [pytest.approx(5), -np.inf, np.inf]


def test_other_inputs_are_held():
    model, at = sf.fit("log(weight), year, onehot(origin)", cars, "mpg"), {"year": 1976, "origin": "Japan"}

    def miss(weight):
        return model.predict({"weight": [weight], "year": [1976], "origin": ["Japan"]})[0] - 25

    assert model.invert(25, at=at)[0] == pytest.approx(optimize.brentq(miss, 2000, 4000))
    for options, message in [
        ({}, "along= must name"),
        ({"along": "weight"}, "year, origin too.*at="),
        ({"at": at | {"origin": "Mars"}}, "never saw"),
        ({"at": at | {"yaer": 1}}, "'yaer'"),
        ({"at": at, "within": (3, 1)}, "within= must"),
    ]:
        with pytest.raises(sf.SymfeatError, match=message):
            model.invert(25, **options)


INVERSES = {
    "log(p)": np.exp,
    "log10(p + 1)/2 - 3": lambda s: 10 ** (2 * (s + 3)) - 1,
    "-log2(p)": lambda s: 2**-s,
    "log1p(p)": np.expm1,
    "sqrt(p)": np.square,
    "1/p": np.reciprocal,
    "p**3": np.cbrt,
    "(p - 0.5)**5 + 1": lambda s: 0.5 + np.sign(s - 1) * np.abs(s - 1) ** 0.2,
    "p**-0.5": lambda s: s**-2,
    "log(p/(1 - p))": special.expit,
    "log(p) - log(100 - p)": lambda s: 100 * special.expit(s),
    "asin(sqrt(p))": lambda s: np.sin(s) ** 2,
    "log(-log(1 - p))": lambda s: 1 - np.exp(-np.exp(s)),
    "2**p": np.log2,
    "tanh(p)": np.arctanh,
    "sigmoid(p)": special.logit,
}
shares = {"x": x, "p": 0.6 + 0.02 * x + 0.005 * noise}


@pytest.mark.parametrize("target", INVERSES)
def test_a_model_transformed_back(target):
    inner, inverse = sf.fit("x", shares, target), INVERSES[target]
    model = pickle.loads(pickle.dumps(inner.back_transform()))
    wanted = inverse(inner.predict(shares))
    np.testing.assert_allclose(model.predict(shares), wanted)
    np.testing.assert_allclose(model.predict_interval(shares), np.sort(inverse(inner.predict_interval(shares))))
    np.testing.assert_allclose(right_side(model.formula.text(digits=17), shares), wanted)
    slope = (model.predict(8 + 1e-5) - model.predict(8 - 1e-5)) / 2e-5
    assert model.formula.diff("x").evaluate({"x": [8]}) == pytest.approx([slope], rel=1e-6)
    np.testing.assert_allclose(model.invert(wanted[20]), inner.invert(inner.predict(x[20])))
    assert model.evaluate(shares).rmse == pytest.approx(np.sqrt(np.mean((shares["p"] - wanted) ** 2)))
    assert (model.target, model.report, model.loss(shares)) == ("p", inner.report, pytest.approx(inner.loss(shares)))
    assert "median of p" in " ".join(model.summary().split())


@pytest.mark.parametrize(
    ("target", "below", "above"),
    [
        ("sqrt(p)", 0, None),
        ("p**0.3", 0, None),
        ("(p**0.5 - 1)/0.5", 0, None),
        ("sqrt(p - 0.5)", 0.5, None),
        ("asin(sqrt(p))", 0, 1),
        ("asin(p)", -1, 1),
        ("acos(p)", -1, 1),
    ],
)
def test_beyond_its_domain_an_inverse_stays_at_the_edge(target, below, above, export_engine):
    model = sf.fit("x", shares, target).back_transform()
    far = {"x": np.array([-1e5, -1e4] + [1e4, 1e5] * bool(above))}
    wanted = [below] * 2 + [above] * 2 * bool(above)
    with pytest.warns(sf.SymfeatWarning, match="far outside"):
        found = [model.predict(far), *model.predict_interval(far).T, right_side(model.formula, far)]
    np.testing.assert_allclose([*found, *export_engine[1]([(model.formula, far, {})])], [wanted] * 5, atol=1e-12)


@pytest.mark.filterwarnings("ignore:.*(far outside|not finite)")
@pytest.mark.parametrize("target", ["exp(p)", "2**p", "expm1(p)", "softplus(p)", "sigmoid(p)", "tanh(p)", "atan(p)"])
def test_an_inverse_with_no_edge_goes_to_infinity_and_never_turns_back(target):
    values = sf.fit("x", shares, target).back_transform().predict(np.linspace(-1000, 1000, 200))
    assert (values[0] < -1e15, (values[1:] >= values[:-1]).all()) == (True, True)


def test_an_interval_stops_at_a_pole_or_an_edge():
    line = 0.3 + x + 0.2 * noise
    for target, p, wanted in [("1/p", 1 / line, lambda s: [1 / s, np.inf]), ("sqrt(p)", line**2, lambda s: [0, s**2])]:
        inner = sf.fit("x", {"x": x, "p": p}, target)
        low, high = inner.predict_interval(0)
        assert low < 0 < inner.predict(0)
        assert inner.back_transform().predict_interval(0).tolist() == pytest.approx(wanted(high))


@pytest.mark.parametrize(
    ("target", "method", "message"),
    [
        ("p", sf.LeastSquares(), "no transform"),
        ("log(p/x1)", sf.LeastSquares(), "function of p, x1"),
        ("p**2", sf.LeastSquares(), "no known inverse"),
        ("log(abs(p))", sf.LeastSquares(), r"abs\(p\) has no"),
        ("p + log(p)", sf.LeastSquares(), "no known inverse"),
        (np.log(shares["p"]), sf.LeastSquares(), "an array"),
        ("sqrt(p)", sf.Poisson(), "least-squares"),
    ],
)
def test_what_cannot_be_transformed_back(target, method, message):
    with pytest.raises(sf.SymfeatError, match=message):
        sf.fit("x", shares | {"x1": x + 1}, target, method=method).back_transform()


def test_a_model_transformed_back_exports(export_engine):
    models = [sf.fit("x", shares, target).back_transform() for target in INVERSES]
    results = export_engine[1]([(model.formula, {"x": x}, {}) for model in models])
    np.testing.assert_allclose(results, [model.predict(shares) for model in models], rtol=1e-10)


def test_a_model_transformed_back_is_drawn_on_its_own_scale():
    from matplotlib.figure import Figure

    from symfeat import plots

    model = sf.fit("x", shares, "log(p)").back_transform()
    ax = plots.curve(model, shares, ax=Figure().subplots())
    steps, heights = ax.lines[0].get_data()
    np.testing.assert_allclose(heights, model.predict({"x": steps}))
    assert ax.get_ylabel() == "p"
