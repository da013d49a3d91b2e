"""A fitted equation does all that a model of terms does, checked against its law in NumPy and SciPy's fit of that."""

import functools
import pickle
import re

import nist_nonlinear
import numpy as np
import pandas as pd
import pytest
import sympy
from engines import program, run
from helpers import right_side
from numpy.testing import assert_allclose
from scipy import optimize, stats

import symfeat as sf

RANDOM = np.random.default_rng(13)
ROWS = pd.DataFrame({"x": np.linspace(0.5, 10, 60), "g": ["a", "b'c"] * 30, "sd": np.linspace(0.02, 0.04, 60)})
ROWS["t"] = 1.7e9 + ROWS.x
NOISE = ROWS.sd * RANDOM.normal(size=60)

# The equation, its right side in NumPy, the true constants, and options. The input that varies is x, or else t.
LAWS = {
    "decay": ("y = c + a*exp(k*x)", lambda d, c, a, k: c + a * np.exp(k * d.x), (-1, 3, -0.5), {}),
    "sigma": ("y = a*x^b", lambda d, a, b: a * d.x**b, (3, -0.7), {"sigma": "sd"}),
    "levels": (
        "y = V[g]*x/(K[g] + x)",
        lambda d, V, W, K, L: np.where(d.g == "a", V * d.x / (K + d.x), W * d.x / (L + d.x)),
        (5, 4, 1, 2),
        {},
    ),
    "where": (
        "y = where(x < c, a + b*(x - c), a + m*(x - c))",
        lambda d, c, a, b, m: a + np.where(d.x < c, b, m) * (d.x - c),
        (4.1, -2, -1, -0.2),
        {},
    ),
    "log": ("log(y) = a - b*exp(-x/tau)", lambda d, a, b, tau: a - b * np.exp(-d.x / tau), (1, 2, 3), {}),
    "step": (
        "y = c + a*tanh((t - mid)/w)",
        lambda d, c, a, mid, w: c + a * np.tanh((d.t - mid) / w),
        (1, 2, 1.7e9 + 5, 2),
        {},
    ),
}
every_law = pytest.mark.parametrize("name", LAWS)


@functools.cache
def case(name):
    """The model, which predicts y, and its data."""
    equation, law, truth, options = LAWS[name]
    score = law(ROWS, *truth) + NOISE
    data = ROWS.assign(score=score, y=np.exp(score) if name == "log" else score)
    model = sf.fit(equation, data, **options)
    return (model.back_transform() if name == "log" else model), data


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def test_puromycin_with_its_errors():
    conc = np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.1], 2)  # Treloar's treated cells, as in R's datasets
    rate = [76, 47, 97, 107, 123, 139, 159, 152, 191, 201, 207, 200]
    formula = sf.fit("rate = Vm*conc/(K + conc)", {"conc": conc, "rate": rate}).formula
    assert str(formula) == "rate = 213*conc/(0.0641 + conc)"
    assert formula.text(errors=True) == "rate = (212.7 ± 6.9)*conc/((0.0641 ± 0.0083) + conc)"
    assert all(part in formula.latex(errors=True) for part in (r"(212.7 \pm 6.9)", r"(0.0641 \pm 0.0083)"))


@every_law
def test_the_printed_text_read_back_keeps_the_fit(name):
    model, data = case(name)
    fitted, scale = model.predict(data), np.log if name == "log" else np.asarray
    for text in (model.formula.text(), re.sub(r" ± [^)]+", "", model.formula.text(errors=True))):
        assert rms(scale(right_side(text, data)) - scale(fitted)) <= 0.05 * rms(data.score - scale(fitted))
    assert_allclose(right_side(model.formula.text(digits=17), data), fitted, rtol=1e-12)
    assert_allclose(model.formula(data), fitted, rtol=1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_one_long_constant_does_not_lengthen_the_others(seed):
    random = np.random.default_rng(seed)
    t, size = ROWS.x + 10.0 ** (7 + seed % 3), 10 ** random.uniform(-3, 3)
    y = size * (1 + 5 * np.exp(-(((ROWS.x - 4) / 1.3) ** 2)) + 10 ** random.uniform(-2, -1) * random.normal(size=60))
    model = sf.fit("y = c + a*exp(-((t - mid)/w)^2)", data := {"t": t, "y": y})
    assert rms(right_side(model.formula, data) - model.predict(data)) <= 0.05 * model.report.rmse
    *short, long = sorted(len(n.replace(".", "").strip("0")) for n in re.findall(r"[\d.]+", str(model.formula)))
    assert max(short) <= 6 < long
    assert f"{model.constants['w']:.15g}" in model.formula.text(digits=15)


def test_rounding_to_the_errors_keeps_the_fit_where_two_digits_do_by_luck():
    problem = nist_nonlinear.read("Rat43")
    model = sf.fit(problem.equation, problem.data)
    text = re.sub(r" ± [^)]+", "", model.formula.text(errors=True))
    assert rms(right_side(text, problem.data) - model.predict(problem.data)) <= 0.05 * model.report.rmse


def test_the_latex_compiles_and_fits_the_page(tmp_path):
    formulas = [case(name)[0].formula for name in LAWS]
    displays = [each.latex(errors=errors) for each in formulas for errors in (False, True)]
    displays += [each.diff("t" if name == "step" else "x").latex() for name, each in zip(LAWS, formulas, strict=True)]
    body = "\n".join(f"\\[{display}\\]" for display in displays)
    (tmp_path / "t.tex").write_text(
        f"\\documentclass{{article}}\\usepackage{{amsmath}}\\begin{{document}}{body}\\end{{document}}"
    )
    log = run(program("pdflatex"), "-halt-on-error", "-interaction=nonstopmode", "t.tex", cwd=tmp_path)
    assert "Overfull" not in log
    assert re.findall(r"u_\{(\d)", case("where")[0].formula.latex()) == list("1212")


@every_law
def test_slopes_agree_with_finite_differences(name):
    (model, data), along, step = case(name), "t" if name == "step" else "x", 2.0**-12
    up, down = (model.predict(data.assign(**{along: data[along] + shift})) for shift in (step, -step))
    slope = model.formula.diff(along)
    assert_allclose(slope(data), (up - down) / (2 * step), rtol=1e-6)
    assert_allclose(right_side(slope, data), slope(data), rtol=0.01)


@pytest.mark.parametrize("name", ["decay", "sigma", "where", "log"])
def test_second_slopes_agree_with_sympy(name):
    (model, data), x = case(name), sympy.Symbol("x")
    expected = sympy.lambdify(x, model.formula.sympy().diff(x, 2))(data.x.to_numpy())
    assert_allclose(model.formula.diff("x").diff("x")(data), expected, rtol=1e-10)


def test_exports(export_engine):
    jobs, expected = [], []
    for name in LAWS:
        model, data = case(name)
        columns = {column: data[column].tolist()[::7] for column in ("x", "t", "g")}
        slope = model.formula.diff("t" if name == "step" else "x")
        jobs += [(model.formula, columns, {}), (slope, columns, {})]
        expected += [model.predict(columns), slope(columns)]
    jobs.append((case("levels")[0].formula, {"x": [1.0, np.nan, 1.0], "g": ["new", "a", None]}, {}))
    for found, wanted in zip(export_engine[1](jobs), [*expected, [np.nan] * 3], strict=True):
        assert_allclose(found, wanted, rtol=1e-12)


@pytest.mark.parametrize("name", [name for name in LAWS if name != "step"])
def test_intervals_are_the_delta_method_on_scipys_covariance(name):
    (model, data), (_, law, truth, options) = case(name), LAWS[name]
    known = {"sigma": data.sd, "absolute_sigma": True} if options else {}
    values, covariance = optimize.curve_fit(
        lambda _, *p: law(data, *p), data.x, data.score, truth, xtol=1e-14, ftol=1e-14, **known
    )
    assert_allclose([row.error for row in model.table], np.sqrt(np.diag(covariance)), rtol=1e-4)
    df, centre = len(data) - len(truth), np.asarray(law(data, *values))
    jacobian = optimize.approx_fprime(values, lambda p: np.asarray(law(data, *p)))
    variance = np.einsum("ij,jk,ik->i", jacobian, covariance, jacobian)
    noise = data.sd**2 if options else np.sum((data.score - centre) ** 2) / df
    critical, scale = (stats.norm if options else stats.t(df)).ppf(0.95), np.log if name == "log" else np.asarray
    for kind, total in (("mean", variance), ("observation", variance + noise)):
        ends = scale(model.predict_interval(data, level=0.9, kind=kind))
        assert_allclose(ends - centre[:, None], critical * np.outer(np.sqrt(total), [-1, 1]), rtol=1e-4)
    first, second, *_ = model.constants
    gradient = np.array([1 / values[1], -values[0] / values[1] ** 2])
    error = np.sqrt(gradient @ covariance[:2, :2] @ gradient)
    assert model.estimate(f"`{first}`/`{second}`").error == pytest.approx(error, rel=1e-4)


@every_law
def test_the_inverse_predicts_the_value_and_its_ends_just_hold_it(name):
    (model, data), along = case(name), "t" if name == "step" else "x"
    at = {"levels": {"g": "b'c"}, "sigma": {"sd": 0.03}}.get(name, {})
    value = model.predict({along: [data[along][15]]} | {key: [each] for key, each in at.items()})[0]
    rows = pd.DataFrame({along: pickle.loads(pickle.dumps(model)).invert(value, at=at), **at})
    assert rows[along][0] == pytest.approx(data[along][15], abs=1e-6)
    assert_allclose(np.abs(model.predict_interval(rows)[1:] - value).min(axis=1), 0, atol=1e-6)


@every_law
def test_evaluate_scores_the_predictions(name):
    model, data = case(name)
    other = data[::3].assign(y=data.y * 1.01)
    left, report = other.y - model.predict(other), model.evaluate(other)
    if name == "sigma":
        assert report.chi2 == pytest.approx(np.sum((left / other.sd) ** 2))
    else:
        assert report.rmse == pytest.approx(rms(left))


def test_the_loss_is_that_which_a_known_sigma_minimised():
    model, data = case("sigma")
    assert model.loss(data) == pytest.approx(model.report.chi2 / 2)
    assert_allclose(model.gradient(data), 0, atol=1e-6)


def test_an_array_or_a_column_goes_through_the_left_side():
    data = case("log")[1]
    X, y = data[["x"]].to_numpy(), data.y.to_numpy()
    on_arrays, on_table = sf.fit("log(y) = a + b*exp(-k*x1)", X, y), sf.fit("log(y) = a + b*exp(-k*x)", data)
    error = pytest.approx(rms(np.log(y[::2]) - on_arrays.predict(X[::2])))
    assert pickle.loads(pickle.dumps(on_arrays)).evaluate(X[::2], y[::2]).rmse == error
    for target in (None, y[::2], data.y[::2], "y", "log(y)"):
        assert on_table.evaluate(data[::2], target).rmse == error
    back = pickle.loads(pickle.dumps(on_arrays.back_transform()))
    assert back.evaluate(X, y).rmse == pytest.approx(rms(y - np.exp(on_arrays.predict(X))))


def test_several_curves_warn_far_from_their_rows_as_one_does():
    model = sf.fit("u = a*x; v = a*x + b", {"x": [1, 2, 3, 4], "u": [2.1, 3.9, 6.2, 7.9], "v": [3, 5.2, 6.9, 9.1]})
    with pytest.warns(sf.SymfeatWarning, match="'x' reaches 100, far outside the range 1 to 4"):
        model.predict({"x": [100]})
