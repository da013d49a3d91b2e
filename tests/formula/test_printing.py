import decimal
import re

import numpy as np
import pytest
import sympy
from helpers import CARS, right_side
from hypothesis import given
from hypothesis import strategies as st

import symfeat as sf


def printed(terms, weights):
    return sf.FeatureMap(terms).formula(weights)


@pytest.mark.parametrize(
    ("terms", "weights", "text", "latex"),
    [
        ("1, x1, x1**2", [2, -1, 1], "y = 2 - x1 + x1**2", "y = 2 - x_{1} + x_{1}^{2}"),
        ("1, x, x**2", [-2, 0, 3], "y = 3*x**2 - 2", r"y = 3\,x^{2} - 2"),
        ("x", [0], "y = 0", "y = 0"),
        ("-x, x - 1", [2, -1], "y = -2*x - (x - 1)", r"y = -2\,x - (x - 1)"),
        ("weight**2", [1.7e-6], "y = 1.7e-6*weight**2", r"y = 1.7 \times 10^{-6}\,\mathrm{weight}^{2}"),
        ("1/x, a/b", [3, 0.5], "y = 3/x + 0.5*a/b", r"y = \frac{3}{x} + 0.5\,\frac{a}{b}"),
        ("sin(theta)**2, exp(-t)", [1, 2], "y = sin(theta)**2 + 2*exp(-t)", r"y = \sin^{2}(\theta) + 2\,e^{-t}"),
        ("x > 1", [2], "y = 2*(x > 1)", r"y = 2 \cdot \mathbf{1}\!\left[x > 1\right]"),
        ("(x - 1987.5)**2", [0.1], "y = 0.1*(x - 1987.5)**2", r"y = 0.1\,(x - 1987.5)^{2}"),
        (
            "model_year, `50% & up`",
            [1, 1],
            "y = model_year + `50% & up`",
            r"y = \mathrm{model\_year} + \mathrm{50\%\ \&\ up}",
        ),
    ],
)
def test_text_and_latex(terms, weights, text, latex):
    assert (str(printed(terms, weights)), printed(terms, weights).latex()) == (text, latex)


def test_weights_from_another_library_keep_every_digit():
    formula = printed("x, exp(x - 1000.5)", np.array([[0.1 + 0.2, 1 / 3]]))
    assert str(formula) == "y = 0.30000000000000004*x + 0.3333333333333333*exp(x - 1000.5)"
    assert formula.text(digits=2) == "y = 0.3*x + 0.33*exp(x - 1000.5)"
    assert sympy.lambdify(sympy.Symbol("x"), formula.sympy())(1000.5) == (0.1 + 0.2) * 1000.5 + 1 / 3
    with pytest.raises(sf.DataError, match="2 terms"):
        printed("x, y", [1, 2, 3])


def test_the_cars_parabola_is_short():
    formula = sf.fit("poly(weight, 2)", CARS, "mpg").formula
    assert str(formula) == "mpg = 62.5 - 0.0186*weight + 1.72e-6*weight**2"
    assert formula.latex(symbols={"weight": "w"}) == r"\mathrm{mpg} = 62.5 - 0.0186\,{w} + 1.72 \times 10^{-6}\,{w}^{2}"
    assert "(weight - 3000)**2" in formula.text(form="centred")
    with pytest.warns(sf.SymfeatWarning, match="It needs 3"):
        formula.text(digits=1)


def test_years_are_centred_on_a_round_number():
    year = np.arange(2000.0, 2021)
    y = 3.1 + 0.52 * (year - 2010) - 0.004 * (year - 2010) ** 2
    formula = sf.fit("poly(year, 4)", {"year": year}, y).formula
    assert str(formula) == "y = 3.1 + 0.52*(year - 2010) - 0.004*(year - 2010)**2"
    assert formula.text(form="plain") == "y = 16.6*year - 0.004*year**2 - 17202.5"


@pytest.mark.parametrize("x", [np.linspace(-1, 1, 50), np.linspace(0.1, 7, 3000), np.linspace(100, 130, 50)])
def test_an_exact_law_prints_as_one(x):
    assert str(sf.fit("poly(x, 5), sin(x)", {"x": x}, 3 * x**2 - 2).formula) == "y = 3*x**2 - 2"


def test_a_small_weight_on_a_large_term_is_printed():
    x = np.linspace(0, 1000, 30)
    assert str(sf.fit("x**2", {"x": x}, 5 - 0.0002 * x**2).formula) == "y = 5 - 0.0002*x**2"


@given(
    st.integers(0, 10_000),
    st.sampled_from(
        [
            "poly(2)",
            "poly(4)",
            "poly(x1, 12)",
            "poly(x1, 30)",
            "spline(x1, 5), x2",
            "poly(x1, 3), rbf(4)",
            "x1**2, x1**3, x1*x2",
            "chebyshev(x1, 8)",
        ]
    ),
    st.sampled_from([0, 3, 2000, -1e6]),
    st.sampled_from([1e-3, 1, 1e3]),
    st.sampled_from([0, 1e-7, 1e-2, 1]),
)
def test_the_printed_formula_is_the_fitted_model(seed, terms, offset, scale, noise):
    random = np.random.default_rng(seed)
    unit = random.uniform(-1, 1, (120, 2))
    X, y = (
        (unit + offset) * scale,
        np.exp(unit[:, 0]) + unit[:, 0] * unit[:, 1] * (seed % 2) + noise * random.normal(size=120),
    )
    model = sf.fit(terms, X, y)
    distance = np.sqrt(np.mean((right_side(model.formula, X) - model.predict(X)) ** 2))
    stable = model._fitted.body.stable[0]
    floor = 1e-14 * np.mean(np.abs(sf.FeatureMap(stable.terms).transform(X)) @ np.abs(stable.weights))
    assert distance <= max(0.05 * model.report.rmse, 1e-9 * y.std(), floor)
    assert not re.search(r"\+ -|- -| 1(\.0)?\*(?!\*)|\n", str(model.formula))


def test_long_formulas_break_over_aligned_lines():
    lines = sf.fit("poly(weight, horsepower, 3)", CARS, "mpg").formula.latex().splitlines()
    assert (lines[0], lines[-1]) == (r"\begin{aligned}", r"\end{aligned}")
    assert lines[1].startswith(r"\mathrm{mpg} &= ")
    assert all(re.match(r"&\\quad [-+] ", line) for line in lines[2:-1])


def test_maps_formulas_and_models_show_in_a_notebook():
    model = sf.fit("weight", CARS, "mpg")
    assert model.features._repr_latex_() == r"$\displaystyle \Phi(\mathrm{weight}) = \left(1,\; \mathrm{weight}\right)$"
    assert model.formula.latex() in model._repr_latex_()
    assert str(model.formula) in repr(model)
    assert "&lt;0.0001" in model.summary()._repr_html_()
    assert repr(sf.FeatureMap("poly(2)")) == "FeatureMap(['poly(2)'])"


def test_errors_print_alike_under_any_decimal_context():
    x = np.arange(1.0, 9.0)
    formula = sf.fit("x", {"x": x, "y": 12345.678 + 2 * x + 0.001 * np.array([1, -1, -1, 1] * 2)}, "y").formula
    with decimal.localcontext(prec=4, rounding=decimal.ROUND_DOWN, traps=[decimal.FloatOperation]):
        assert formula.text(errors=True) == "y = (12345.67800 ± 0.00090) + (2.00000 ± 0.00018)*x"
