"""Units come from names, rows and options. They label the results, and never change a number."""

import pickle
from fractions import Fraction
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sympy
from laws import LAWS
from numpy.testing import assert_allclose, assert_array_equal

import symfeat as sf
from symfeat._language import nodes
from symfeat._language.resolve import Scope, read_back, read_terms
from symfeat._language.units import infer, unit_of
from symfeat._units import are_same, headings, powers, unit_text

PLAIN = pd.read_csv(Path(__file__).parents[2] / "examples/data/puromycin.csv")
HEADED = PLAIN.rename(columns={"conc": "conc (µM)", "rate": "rate [µM/min]"})
LAW, GIVEN, FOUND = "rate = Vm*conc/(K + conc)", {"conc": "µM", "rate": "µM/min"}, {"Vm": "µM/min", "K": "µM"}


def inferred(equation, **units):
    """The unit of each constant, and the clashes."""
    left, right = equation.split(" = ")
    reading = read_terms([right], Scope(tuple(units), constants=frozenset()))
    known = {nodes.column(name): unit for name, unit in units.items() if unit is not None}
    found, clashes = infer([(read_back(left), reading.terms[0])], known)
    leaves = {each.name: nodes.parameter(nodes.CONSTANT, i) for i, each in enumerate(reading.constants)}
    return {name: found[leaf] for name, leaf in leaves.items() if leaf in found}, clashes


@pytest.mark.parametrize(
    ("text", "expected"),
    {
        **dict.fromkeys(["m/s^2", "m s-2", "m·s⁻²", "m*s**-2", "m/s/s", "m/s2", "m s^{-2}", "(m/s)/s"], "m/s^2"),
        **dict.fromkeys(["J/(kg·K)", "J/kg K", "J kg-1 K-1"], "J/(kg·K)"),
        "kg·m²": "kg·m^2",
        "1/s": "1/s",
        "s^-1": "1/s",
        "%": "%",
        "m/m": "",
        "V/Hz^0.5": "V/Hz^(1/2)",
        "g CO2/L": "g·CO2/L",
        "(m": "(m",
        "a, b": "a, b",
        "m^": "m^",
        "m^(1/0)": "m^(1/0)",
    }.items(),
)
def test_a_unit_is_a_product_of_powers(text, expected):
    assert unit_text(powers(text)) == expected


def test_one_unit_may_be_written_in_several_ways():
    for pair in [("µM", "uM"), ("μM", "µmol/L"), ("s", "seconds"), ("kN", "Mg m/s^2"), ("mL", "cm3"), ("day", "d")]:
        assert are_same(*pair), pair
    assert [are_same("sq ft", other) for other in ("ft²", "square feet", "sq m", "cu ft")] == [True, True, False, False]
    for pair in [("s", "ms"), ("mM", "mm"), ("°C", "K"), ("rad/s", "Hz"), ("%", ""), ("m", "min")]:
        assert not are_same(*pair), pair


@pytest.mark.parametrize(("written", "column"), [("t", "t [s]"), ("`t [s]`", "t")])
def test_one_row_of_a_frame_is_known_with_or_without_its_units(written, column):
    model = sf.fit(written, {"t [s]": [1, 2, 4], "x": [3, 5, 9]}, "x")
    assert model.predict(pd.DataFrame({column: [3.0], "other": [0.0]}).iloc[0]) == pytest.approx([7])


def test_only_some_brackets_hold_units():
    units = ["t [s]", "time(s)", "T (°C)", "Age (day)", "y [widgets]", "n (cells/mL)", "c (J/(kg K))", "A (a.u.)"]
    units += ["lot (sq ft)", "GLA (Sq. Ft.)", "floor (sqm)", "rent ($/square foot)", "V (cu ft)", "fill (cubic yards)"]
    assert list(headings(tuple(units))) == units
    others = ["weight (before)", "log(x)", "log(m)", "Q1 (optional)", "CO(GT)", "x[0]", "x [1]", "N(t)", "Roe(D)"]
    others += ["paid (yes/no)", "C(g)[T.b]", "(s)", "score (A)", "score (B)", "x*sin(h)", "sex (0/1)", "GDP (2010)"]
    assert not headings((*others, "rain (cum)", "y (sqrt)", "z (sq)"))


@pytest.mark.parametrize("name", LAWS)
def test_a_law_holds_in_any_units_once_its_constants_are_converted_by_theirs(name):
    law = LAWS[name]
    data, truth = law.draw(np.random.default_rng(0))
    found, clashes = inferred(law.equation, **{column: column for column in data})
    assert not clashes
    if len(found) == len(truth) and law.equation.partition(" ")[0] in data:
        scales = dict(zip(data, (2.0, 3.0, 5.0), strict=False)) | {"pH": 1.0, "n": 1.0}  # which are pure numbers
        factors = {
            key: np.prod([scales[s] ** float(p) for s, p in powers(unit).items()]) for key, unit in found.items()
        }
        scaled = law.curve({c: data[c] * scales[c] for c in data}, {key: truth[key] * factors[key] for key in truth})
        assert_allclose(scaled, law.curve(data, truth) * scales[law.equation.partition(" ")[0]], rtol=1e-6)


@pytest.mark.parametrize(
    ("equation", "expected"),
    {
        "y = a*t^n": {"n": ""},
        "y = a*t^n/(K^n + t^n)": {"a": "m", "K": "s", "n": ""},
        "y = a*n*t^(n - 1)/K^n*exp(-(t/K)^n)": {"a": "m·s", "K": "s", "n": ""},
        "y = a + b*log(t)": {"a": "m", "b": "m"},
        "y = h - g*t^2/2": {"h": "m", "g": "m/s^2"},
        "y = h + v*t - 4.9*t^2": {"h": "m", "v": "m/s"},
        "y = h + v*t - 2*t^2": {"h": "m", "v": "m/s"},
        "y = a*exp(-k*t/60)": {"a": "m"},
        "y = a*exp(-B/(T + 273.15))": {"a": "m", "B": "K"},
        "y = a*exp(-E/(8.314*(T + 273.15)))": {"a": "m"},
        "y = exp(a + b*t)": {"a": "", "b": "1/s"},
        "y = a*b^t": {"a": "m", "b": ""},
        "y = a*2^(t/d)": {"a": "m", "d": "s"},
        "y = a*sqrt(t)": {"a": "m/s^(1/2)"},
        "y = a*b*t + c": {"c": "m"},
        "y = a*z + b*log(1 + z)": {"b": "m"},
        "y = a*sin(angle + p)": {"a": "m", "p": "rad"},
        "log(y) = log(a*t) - k*t": {"k": "1/s"},
    }.items(),
)
def test_ordinary_equations_have_no_clash_and_no_doubtful_unit(equation, expected):
    found, clashes = inferred(equation, y="m", t="s", T="°C", z=None, angle="rad")
    assert (found, clashes) == (expected, [])


def test_equal_units_under_other_names_do_not_clash():
    assert inferred("F = m*a + c", F="N", m="kg", a="m/s²") == ({"c": "kg·m/s^2"}, [])
    assert not inferred("V = I*R + c", V="mV", I="mA", R="Ω")[1]
    assert not inferred("T = T0 + rise*a + rise", T="°C", T0="°C", rise="K")[1]
    assert inferred("V = I*R + c", V="V", I="mA", R="Ω")[1]


def test_several_equalities_share_their_unknowns():
    k, hidden = nodes.parameter(nodes.CONSTANT, 0), nodes.column("B")
    pairs = [("A/t", "-k*A*B"), ("B/t", "A/t")]
    equalities = [tuple(nodes.substituted(read_back(side), {nodes.column("k"): k}) for side in pair) for pair in pairs]
    known = {nodes.column("A"): "mM", nodes.column("t"): "s"}
    found, clashes = infer(equalities, known)
    assert (found[hidden], powers(found[k]), clashes) == ("mM", {"mM": Fraction(-1), "s": Fraction(-1)}, [])
    assert unit_of(nodes.apply("*", k, hidden), known | found) == "1/s"


def test_unlike_units_get_a_warning_that_names_them():
    data = HEADED.assign(**{"t (s)": np.arange(23.0) / 23})
    with pytest.warns(sf.SymfeatWarning, match="conc is in µM, but t is in s"):
        assert sf.fit("rate = a*(conc + t) + b", data).units == {}
    with pytest.warns(sf.SymfeatWarning, match="conc is in µM, but t is in s"):
        sf.fit("(conc - t)", data, "rate")
    with pytest.warns(sf.SymfeatWarning, match="-conc is in µM, but it is the argument"):
        assert sf.fit("rate = a*exp(-conc) + b", data).units == {"a": "µM/min", "b": "µM/min"}
    sf.fit("sin(_), exp(-t), rbf(3), poly(2)", data, "rate")


@pytest.mark.parametrize("source", ["option", "pandas", "polars", "dask", "file", "row"])
def test_units_from_every_source_label_the_same_numbers(source, tmp_path):
    HEADED.to_csv(tmp_path / "a.csv", index=False)
    rows = PLAIN[["conc", "rate"]].to_csv(index=False, header=False)
    (tmp_path / "b.csv").write_text(f"conc,rate\n[µM],µM/min\n{rows}", encoding="utf-8")
    frames = {"option": PLAIN, "pandas": HEADED, "polars": pl.from_pandas(HEADED), "dask": dd.from_pandas(HEADED, 2)}
    data = {**frames, "file": tmp_path / "a.csv", "row": tmp_path / "b.csv"}[source]
    model, plain = sf.fit(LAW, data, units=GIVEN if source == "option" else None), sf.fit(LAW, PLAIN)
    assert (model.units, plain.units, str(model.formula)) == (FOUND, {}, str(plain.formula))
    model.save(tmp_path / "m.json")
    for each in (model, sf.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(model))):
        assert each.units == FOUND
        for new in (data, PLAIN, HEADED):
            assert_allclose(np.asarray(each.predict(new)), plain.predict(PLAIN), rtol=1e-8)
        assert each.evaluate(HEADED).rmse == pytest.approx(plain.report.rmse)
        with pytest.raises(sf.DataError, match=r"conc in µM.*'conc \(mM\)' is in mM"):
            each.predict({"conc (mM)": [1.0]})
        with pytest.raises(sf.DataError, match=r"rate in µM/min.*is in µM/s"):
            each.evaluate(PLAIN.rename(columns={"rate": "rate (µM/s)"}))


def test_a_row_of_other_units_is_refused(tmp_path):
    for name, unit in (("a", "µM"), ("b", "mM")):
        (tmp_path / f"{name}.csv").write_text(f"conc,rate\n{unit},µM/min\n0.1,2\n0.2,3\n0.3,5\n", encoding="utf-8")
    with pytest.raises(sf.DataError, match=r"conc in µM.*is in mM"):
        sf.fit(LAW, HEADED).predict(tmp_path / "b.csv")
    with pytest.raises(sf.DataError, match="µM in one file, but in mM"):
        sf.fit("conc", tmp_path / "*.csv", "rate")


def test_bare_names_serve_wherever_a_column_is_named():
    extra = {"sd": 1 + PLAIN.conc, "dose": np.arange(23) % 2, "body mass": np.arange(23.0) % 5}
    plain = PLAIN.assign(**extra)
    headed = HEADED.assign(**dict(zip(["sd (µM/min)", "dose [mg]", "body mass (g)"], extra.values(), strict=True)))
    for fit in (
        lambda data: sf.fit("conc, log(conc), body mass", data, "log(rate)", sample_weight="1/sd"),
        lambda data: sf.fit("rate ~ conc*state + C(dose) + `body mass`", data, cluster="body mass"),
        lambda data: sf.fit("rate ~ . - sd - dose", data),
        lambda data: sf.fit("poly(2)", data.drop(columns=data.columns[-3:]), "rate"),
        lambda data: sf.fit("rate = Vm[dose]*conc/(K + conc)", data, sigma="sd"),
        lambda data: sf.fit([sympy.Symbol("conc") ** 2], data, sympy.Symbol("rate")),
        lambda data: sf.fit(sf.FeatureMap("conc, sqrt(conc)"), data, "rate"),
        lambda data: sf.fit("conc", data, PLAIN.rate[::-1]),
        lambda data: sf.fit_each(LAW, data, by="dose")[1],
        lambda data: sf.select([LAW, "poly(conc, 2)"], data, groups="body mass").best,
    ):
        model, expected = fit(headed), fit(plain)
        assert_array_equal(model.weights, expected.weights)
        assert_array_equal(model.standard_errors, expected.standard_errors)
        assert_array_equal(model.predict(plain), expected.predict(headed))
    model = sf.fit(LAW, headed, sigma="sd")
    assert_array_equal(model.predict_interval(headed), model.predict_interval(plain))


def test_whole_names_keep_their_terms_and_answer_to_bare_options():
    model = sf.fit("`conc (µM)`, conc**2", HEADED, "rate [µM/min]")
    assert (model.features.names, model.target) == (["1", "`conc (µM)`", "`conc (µM)`**2"], "`rate [µM/min]`")
    assert model.estimate("conc").value == model.weights[1]
    assert str(model.formula.diff("conc")) == str(model.formula.diff("conc (µM)"))
    assert model.invert(140, along="conc", within=(0, 0.5))[0] == model.invert(140, within=(0, 0.5))[0]


def test_an_exact_name_wins_and_an_ambiguous_one_is_refused():
    t = np.arange(1.0, 9)
    data = {"t [s]": 60 * t, "t [min]": t, "y": 2 * t + np.sin(t)}
    for features in ("t", "y ~ t", "y = a*t"):
        with pytest.raises(sf.DataError, match=r"'t \[s\]', 't \[min\]'"):
            sf.fit(features, data, "y")
    assert_array_equal(sf.fit("t", data | {"t": -t}, "y").weights, sf.fit("t", {"t": -t}, data["y"]).weights)
    model = sf.fit("t", {"t [min]": t}, data["y"])
    assert_array_equal(model.predict(data), model.predict(t))
    both = sf.fit("`t [s]`, `t [min]`**2", data, "y")
    with pytest.raises(sf.DataError, match="no column"):
        both.predict({"t": t})


def test_a_remark_in_brackets_takes_no_name_from_a_constant():
    data = PLAIN.assign(**{"K (optional)": 1.0, "Vm (before)": 2.0})
    assert sf.fit(LAW, data).constants == sf.fit(LAW, PLAIN).constants


def test_an_estimate_has_the_unit_of_its_expression():
    assert sf.fit(LAW, HEADED).estimate("Vm/K").unit == "1/min"


def test_weights_have_the_unit_of_the_score_over_that_of_their_term():
    model = sf.fit("conc, conc**2, log(conc), scale(conc)**3, onehot(state)", HEADED, "rate")
    assert [row.unit for row in model.table] == ["µM/min", "1/min", "1/(µM·min)", "µM/min", "µM/min", "µM/min"]
    logged = sf.fit("conc", HEADED, "log(rate)")
    for each in (sf.fit("conc", HEADED, "rate", method="gamma"), logged, logged.back_transform()):
        assert each.units == {"1": "", "conc": "1/µM"}
    assert sf.fit("conc", HEADED, "state", method="logistic").units == {"1": "", "conc": "1/µM"}
    assert sf.fit("spline(conc, 3)", HEADED, "rate").units == {"1": "µM/min"}
    assert sf.fit("x1", PLAIN.conc.to_numpy(), PLAIN.rate.to_numpy(), units={"x1": "s", "y": "m"}).units["x1"] == "m/s"


def test_tables_show_units_as_text():
    model = sf.fit(LAW, PLAIN, units={"conc": r"<b>\x_$%", "rate": "kg·m^2"})
    assert r"$\mathrm{{<}b{>}{\backslash}x\_\$\%}$" in model.table.latex()
    assert r"$\mathrm{kg}{\cdot}\mathrm{m}{}^{2}$" in model.table.latex()
    assert "&lt;b&gt;" in model.table._repr_html_()
    assert "kg·m^2" in model.summary()
    assert "Vm (kg·m^2)" in str(sf.table({"a": model}))
    fits = sf.fit_each(LAW, PLAIN, by="state", units=GIVEN)
    assert "K (µM)" in str(pickle.loads(pickle.dumps(fits)))
    assert (fits["treated"].units, list(fits.table[0])[:2]) == (FOUND, ["state", "Vm"])


def test_the_option_is_checked():
    assert sf.fit("rate = a*conc^n", HEADED, units={"a": "own", "conc": "uM"}).units == {"a": "own", "n": ""}
    for units, message in [
        ({"cnoc": "µM"}, "names 'cnoc'"),
        ({"conc": "mM"}, "the unit mM, but the data gives it µM"),
        ({"conc": 1}, "must be a dict"),
        ("µM", "must be a dict"),
    ]:
        with pytest.raises(sf.SymfeatError, match=message):
            sf.fit(LAW, HEADED, units=units)


def test_options_name_a_column_with_or_without_its_unit():
    t = np.arange(8.0)
    rows = {"t (min)": t, "A (mM)": np.exp(-0.3 * t) + 0.01 * np.cos(5 * t), "B (mM)": 1 - np.exp(-0.3 * t)}
    for law in ("A = c*exp(-k*t)", "`A (mM)` = c*exp(-k*`t (min)`)"):
        expected = sf.fit(law, rows, sigma=0.01)
        for target, time in (("A", "t"), ("A (mM)", "t (min)")):
            model = sf.fit(law, rows, sigma={target: 0.01})
            assert model.table["k"].error == pytest.approx(expected.table["k"].error)
            assert "Q7" in model.formula.export("excel", cells={time: "Q7"})
            assert r"\tau" in model.formula.latex(symbols={time: r"\tau"})
    sigma, bare = {"A (mM)": 0.01, "B (mM)": 0.02}, {"A": 0.01, "B": 0.02}
    system, expected = (sf.fit("A' = -k*A; B' = k*A", rows, sigma=each) for each in (sigma, bare))
    np.testing.assert_array_equal(*(m.predict_interval(rows, sigma=s) for m, s in ((system, sigma), (expected, bare))))
    assert "min" not in system.formula.latex()


@pytest.mark.parametrize(("terms", "target"), [("y ~ .", None), ("_", "y"), ("poly(1)", "y"), ("y ~ t + .", None)])
def test_terms_that_take_every_column_follow_a_bare_name(terms, target):
    rows = pd.DataFrame({"t [s]": [1, 2, 3, 4, 5], "c (mM)": [2, 1, 4, 3, 7], "y [m]": [1, 3, 2, 5, 6]})
    model, whole = sf.fit(terms, rows, target), sf.fit("`y [m]` ~ .", rows)
    assert (model.features.inputs, whole.features.inputs) == (["t", "c"], ["t [s]", "c (mM)"])
    assert model.units["c"] == "m/mM"
    assert model.predict(rows) == pytest.approx(whole.predict(rows))
    assert sf.fit("t, _", rows, rows["y [m]"]).features.inputs == ["t", "c"]
