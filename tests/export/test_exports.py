"""Exports, run in the engines that they are for."""

import functools
import itertools
import math
import sqlite3

import engines
import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from helpers import CARS, read_nist, shared
from oracles import EDGES, ORACLES, SPECIAL, arguments, term_of, voigt

import symfeat as sf

NAN = math.nan
SQL = ("sqlite", "duckdb", "postgres", "ansi")
IEEE = ("c", "python")


def term(text, inputs=None):
    return sf.FeatureMap([text], inputs=inputs).formula([1])


def total(terms, inputs=None):
    phi = sf.FeatureMap(terms, inputs=inputs)
    return phi.formula(np.random.default_rng(0).normal(size=len(phi)))


@functools.cache
def function_case(name):
    """A formula, rows of ordinary and of extreme arguments, mpmath's answers for the former, and ours for all."""
    count = ORACLES[name].__code__.co_argcount
    edges = EDGES if count < 3 else [NAN, math.inf, 0.0, 1.0, -2.5]
    ordinary = arguments(name, 48)[8:]
    # Away from the ends of the range, and from the differences in the 15th digit that spreadsheets ignore.
    ordinary = ordinary[((np.abs(ordinary) < 690) & ((np.abs(ordinary - 1) > 1e-13) | (ordinary == 1))).all(axis=1)]
    X = np.vstack([ordinary, np.stack(np.meshgrid(*[edges] * count), axis=-1).reshape(-1, count)])
    with mp.workprec(130):
        exact = [float(ORACLES[name](*map(mp.mpf, row))) for row in ordinary.tolist()]
    formula = term(term_of(name), count)
    return formula, X, np.array(exact), formula.evaluate(X)


def test_every_function_against_mpmath(export_engine):
    target, run = export_engine
    names = [name for name in ORACLES if not (name == "erf" and target in SQL) and (name, target) != ("atan2", "ansi")]
    cases = [function_case(name) for name in names]
    jobs = [(formula, {f"x{i + 1}": x for i, x in enumerate(X.T)}, {}) for formula, X, _, _ in cases]
    results = run(jobs, lenient=True) if target in ("postgres", "ansi") else run(jobs)
    wrong = []
    for name, (_, X, exact, ours), values in zip(names, cases, results, strict=True):
        wanted = np.concatenate([exact, ours[len(exact) :]])
        if target not in IEEE:
            wanted[np.isinf(wanted)] = NAN
        # PostgreSQL has no remainder of doubles, so mod is exact only to the last place of x.
        inexact_mod = name == "mod" and target in ("postgres", "ansi", "excel")
        floor = 1e-15 * np.nan_to_num(np.abs(X).max(axis=1)) if inexact_mod else 1e-14 if "(" in name else 1e-300
        right = np.isclose(
            values, wanted, rtol=1e-13 if "(" in name or name == "cbrt" else 1e-14, atol=floor, equal_nan=True
        )
        if target not in IEEE:
            # With an infinity or at the ends of the range, on the way or at the end, they may give up.
            sizes = np.abs(np.column_stack([X, ours]))
            extreme = ((sizes > 1e300) | ((sizes > 0) & (sizes < 1e-300))).any(axis=1)
            right |= (extreme | ((ours == 0) & (name == "**"))) & np.isnan(values)
        if target in ("sqlite", "excel"):
            right |= ((X == 0) & np.signbit(X)).any(axis=1) & (name == "atan2")  # they store -0 as 0
        if target == "ansi":
            right |= np.isinf(np.column_stack([X, ours])).any(axis=1)  # the standard has no infinity
        if target == "excel":
            right |= (X == 5e-324).any(axis=1)  # no cell holds it
        if "(" in name:
            right |= ~np.isfinite(values) & ~np.isfinite(wanted)  # a recurrence makes NaN of infinity
        wrong += [(name, X[i].tolist(), values[i], wanted[i]) for i in np.flatnonzero(~right)]
    assert wrong == []


def test_special_functions_are_right_or_refused(export_engine):
    target, run = export_engine
    elementary = ("asinh", "acosh", "atanh", "sech", "coth", "sinc")
    held = {"c": ("erfc", "normcdf", "gamma", "lgamma", "polygamma", "lambertw", "voigt"), "python": ("",)}
    held |= {"excel": ("erfc", "normcdf")}
    cases = SPECIAL | {"voigt(x, 2, 0.1)": (lambda x: voigt(x, 2, 0.1), np.linspace(-40, 40, 9))}
    jobs, expected = [], []
    for name, (function, x) in cases.items():
        x = x[(np.abs(x) > 1e-9) & (np.abs(x) < 26) & (np.abs(x - 1) > 1e-3) & (np.abs(x + 0.368) > 0.01)][::4]
        if name.startswith((*elementary, *held.get(target, ()))):
            jobs.append((term(name), {"x": x}, {}))
            with mp.workdps(40):
                expected.append([float(function(mp.mpf(each))) for each in x])
        else:
            with pytest.raises(sf.SymfeatError, match="has no function"):
                term(name).export("sql", dialect=target) if target in SQL else term(name).export(target)
    for job, values, exact in zip(jobs, run(jobs), expected, strict=True):
        np.testing.assert_allclose(values, exact, rtol=1e-12, err_msg=str(job[0]))


@functools.cache
def cars():
    table = pd.read_csv(CARS, na_values="?")
    table["many"] = np.digitize(table["weight"] + 20 * table["acceleration"] ** 1.5, [3700, 4400]) + table.index % 2
    return table


def model_job(model, data, label=None, slope=None):
    """A job, and what it should give."""
    formula = model.formula.diff(slope) if slope else model.formula
    if slope:
        wanted = formula.evaluate(data)
    elif str(formula).startswith(("P(", "score(")):
        wanted = model.predict_proba(data)[:, -1 if label is None else list(model.classes).index(label)]
    else:
        wanted = np.asarray(model.predict(data), dtype=float)
    return (formula, data, {} if label is None else {"label": label}), wanted


@functools.cache
def fitted_jobs():
    some = cars().iloc[2::6]  # row 32 has no horsepower
    data = {name: some[name].tolist() for name in some if name != "name"}
    complete = {name: some.dropna()[name].tolist() for name in data}
    regressions = [
        "poly(weight, horsepower, year, 3)",
        "poly(weight, 25)",
        "spline(weight, 5), spline(horsepower, 4)",
        "poly(weight, 2)*onehot(origin), onehot(cylinders)",
        "rbf(weight, horsepower, 8)",
        "scale(weight), log(horsepower), horsepower/weight, cylinders/year, sqrt(displacement)",
        "chebyshev(scale(weight)/3, 12), legendre(scale(year)/2, 5), fourier(acceleration, 2, period=20)",
        'where(year > 1975, horsepower, 0), mod(year, 4), origin != "USA", max(weight, 30*horsepower)',
    ]
    models = [sf.fit(terms, cars(), "mpg") for terms in regressions]
    logistic = sf.fit("poly(weight, 2), horsepower, onehot(origin)", cars(), "mpg > 25", method=sf.Logistic(l2=1.0))
    counts = sf.fit("poly(weight, 2), onehot(origin)", cars(), "cylinders", method=sf.Poisson())
    perceptron = sf.fit("scale(weight), scale(year)", cars(), "mpg > 25", method=sf.Perceptron(max_updates=50))
    origins = sf.fit("weight, horsepower, displacement", cars(), "origin", method=sf.Logistic(l2=1.0))
    numbered = sf.fit("weight, acceleration", cars(), "many", method=sf.Logistic(l2=1.0))
    statistical = [
        sf.fit("mpg ~ spline(weight, df=3)*origin", cars(), method=sf.Huber()),
        sf.fit("log(mpg) ~ poly(weight, 2) + C(cylinders)", cars(), method=sf.Quantile(0.9)).back_transform(),
        sf.fit("mpg ~ 0 + origin/log(horsepower)", cars(), method=sf.Gamma()),
        sf.fit("mpg ~ year + offset(-log(weight))", cars(), method=sf.Tweedie()),
        sf.fit("horsepower ~ cut(year, 1973, 1977, ref=1975)", cars(), method=sf.NegativeBinomial()),
        sf.fit("cylinders/10 ~ weight", cars(), method=sf.Logistic(), sample_weight="acceleration"),
        sf.fit("mpg = a[origin]*exp(-k*horsepower) + c", cars(), method=sf.Quantile(0.25)),
    ]
    return [
        *(model_job(model, data) for model in [*models, logistic, counts, *statistical]),
        model_job(perceptron, complete),
        model_job(origins, data, label="Japan"),
        model_job(numbered, data, label=0),
        *(model_job(model, data, slope="weight") for model in (models[0], models[2], models[3], logistic, counts)),
    ]


def deviation(values, wanted):
    """As a share of the spread."""
    np.testing.assert_array_equal(np.isnan(values), np.isnan(wanted))
    return np.nanmax(np.abs(values - wanted)) / np.nanstd(wanted)


def test_fitted_models_agree_with_predict(export_engine):
    jobs, wanted = zip(*fitted_jobs(), strict=True)
    deviations = [deviation(*pair) for pair in zip(export_engine[1](jobs), wanted, strict=True)]
    print(f"{export_engine[0]}: {max(deviations):.1e}")
    assert max(deviations) <= 1e-12, deviations


def test_filip_agrees_with_predict(export_engine):
    X, y, *_ = read_nist(shared("nist/Filip.dat"))
    model = sf.fit("poly(10)", X, y)
    [values] = export_engine[1]([(model.formula, {"x1": X[:, 0]}, {})])
    print(f"{export_engine[0]}, Filip: {deviation(values, model.predict(X)):.1e}")
    assert deviation(values, model.predict(X)) <= 1e-12


AWKWARD_NAMES = ["double", "y0", "sin", "a */ b", 'it\'s "x"', "NAN", "t1", "np", "a b", "a_b", "é", "a`b", "{0}", "2"]
AWKWARD_LEVELS = ["a", "A", "a ", 'it\'s "x"', "what??/", "é\\1", "=1+1", "*", "{0}", "a\nb", "(" * 300]


def small_cases():
    """Formulas, their data and their values."""
    texts = [*AWKWARD_LEVELS, "b", "É\\1", None]
    with pytest.warns(sf.SymfeatWarning, match="differ only in"):
        by_text = sf.FeatureMap("1, onehot(g)").bind({"g": AWKWARD_LEVELS}).formula(np.arange(len(AWKWARD_LEVELS)) + 1)
    by_number = sf.FeatureMap("1, onehot(n)").bind({"n": [0, 4, 6]}).formula([1, 2, 0])
    quoted = [f"`{name.replace('`', '``')}`" for name in AWKWARD_NAMES]
    awkward = sf.FeatureMap([*quoted, "sin(`y0`)"], inputs=AWKWARD_NAMES).formula(np.arange(len(quoted) + 1) + 1)
    numbers = {name: [float(i)] for i, name in enumerate(AWKWARD_NAMES)}
    return [
        (term("hp/w"), {"hp": [130], "w": [3504]}, [130 / 3504]),
        (term("(hp > 1)/(sign(w) + where(w, 1, 2))"), {"hp": [130], "w": [3504]}, [0.5]),
        (term("x**6 + x*x*x*x*x*x"), {"x": [5100]}, [2 * 5100.0**6]),
        (term("log(x) + log(100)"), {"x": [100]}, [2 * math.log(100)]),
        (term("5 - -3 + x - -x - (2 - 5)"), {"x": [-1]}, [9]),
        (term("-x^2"), {"x": [3]}, [-9]),
        (term("exp(-x^2)"), {"x": [3, 30]}, [math.exp(-9), 0]),
        (term("a - (b - a)/(a*b)/-a"), {"a": [2], "b": [5]}, [2.15]),
        (term("pi*10**20*x"), {"x": [1]}, [math.pi * 1e20]),
        (term("0.5*sigmoid(x)"), {"x": [800, -800, 0]}, [0.5, 0, 0.25]),
        (term("softplus(x)"), {"x": [800, -800]}, [800, 0]),
        (term("1e-30*exp(-x)*exp(-2*x)"), {"x": [800]}, [0]),
        (term("x**(1/3)"), {"x": [-8, 8]}, [NAN, 2]),
        (term("where(x > 0, log(x), 7)"), {"x": [-1.0, 0, 1, NAN, NAN]}, [7, 7, 0, NAN, NAN]),
        (term("where(x > 0, y, 7)"), {"x": [-1, -1, -1], "y": [NAN, NAN, 1]}, [NAN, NAN, 7]),
        *(
            (term(text.format("sqrt(x)")), {"x": [-1, 4]}, [NAN, value])
            for text, value in {
                "min({}, 3)": 2,
                "max(1, {})": 2,
                "clip({}, 0, 1)": 1,
                "{} > 1": 1,
                "{} != 1": 1,
                "sign({})": 1,
                "where({}, 5, 6)": 5,
                "sigmoid(400*{})": 1,
                "exp({} - 2)": 1,
            }.items()
        ),
        (term("x + log(-1)"), {"x": [1]}, [NAN]),
        (term("2", ["x"]), {"x": [1, 5]}, [2, 2]),
        (sf.FeatureMap("x, y").formula([2, 0]), {"x": [1, 1, 1], "y": [NAN, NAN, 3]}, [NAN, NAN, 2]),
        (term('g == "a"'), {"g": ["a", "A", None]}, [1, 0, NAN]),
        (by_text, {"g": texts}, [*by_text.evaluate({"g": AWKWARD_LEVELS}), NAN, NAN, NAN]),
        (by_number, {"n": [0, 4, 6, 5, NAN, NAN][::-1]}, [1, 3, 1, NAN, NAN, NAN][::-1]),
        (awkward, numbers, awkward.evaluate(numbers)),
    ]


def test_small_cases_that_other_tools_get_wrong(export_engine):
    cases = small_cases()
    results = export_engine[1]([(formula, data, {}) for formula, data, _ in cases])
    for (formula, _, wanted), values in zip(cases, results, strict=True):
        np.testing.assert_allclose(
            values, wanted, rtol=1e-15, atol=1e-300, err_msg=engines.export(formula, export_engine[0])
        )


THROUGH_INFINITY = [
    "5 + 95/(1 + (3.2/x)**1.3)",
    "5 + 95/(1 + (x/3.2)**-1.3)",
    "5 + 95/(1 + x**-2)",
    "5 + 95/(1 + 10**((0.5 - log10(x))*1.2))",
    "5 + 95/(1 + 10**((0.5 - log10(x))*-150))",
    "5 + 95/(1 + (x/3.2)**250)",
    "5 + 95/(1 + exp(z*(log(x) - log(3.2))))",
    "z + (95 - z)/(1 + ((2 + z)/x)**z)",
    "95*exp(-exp(-1.3*(log(x) - 1)))",
    "95/(1 + exp(-2*(x - 900)))",
    "1/cosh(x)**2 + 1/sinh(x*z) + x/expm1(x + 1)",
    "exp(-z/x)",
    "exp(-1/x**2)",
    "1/(1/x + 1/z)",
    "exp(2*log(x) + 0.5*log(z))",
    "exp(2*log(x) - 0.5*log(z) + sqrt(z))",
    "exp(log(x) + z/2 - max(sqrt(z), 1)**2 + (z > 1))",
    "sigmoid(1 + 2*log(x) - z)",
    "sigmoid(1 + log(x)*(2 + 3*log(x)))",
    "softplus(log2(x)) + tanh(1/x) + atan(z/x) + expm1(log1p(x - 1))",
    "max(log(x), z) + min(1/x, 5) + clip(log(x), -3, 3) + relu(log(x))",
    "(log(x) < z) + sign(1/x) + (log10(x) > 2)",
    "isna(log(x)) + exp(coalesce(log(x), 2))",
    "exp(where(z > 0, log(x), 1))",
    "z**log(x)",
]


def test_a_step_may_be_infinite_on_the_way_to_a_finite_result(export_engine):
    x, z = np.array(list(itertools.product([0, 1e-3, 2, 1000], [0, 0.5, 2, -1.5, NAN]))).T
    jobs = [(term(f"{text} + 0*z"), {"x": x, "z": z}, {}) for text in THROUGH_INFINITY]
    target, run = export_engine
    results = run(jobs, lenient=True) if target in ("postgres", "ansi") else run(jobs)
    for text, (formula, data, _), values in zip(THROUGH_INFINITY, jobs, results, strict=True):
        with np.errstate(all="ignore"):
            wanted = engines.python_function(formula.export("python"))(**data)
        values, wanted = (np.where(np.isfinite(each), each, NAN) for each in (values, wanted))
        np.testing.assert_allclose(values, wanted, rtol=1e-12, atol=1e-290, err_msg=text)


def test_the_test_for_a_log_of_zero_does_not_repeat_the_score():
    for terms in ("offset(log(year))", "log(year)"):
        model = sf.fit(f"mpg ~ s(weight, df=5) + origin + sqrt(acceleration) + {terms}", cars(), method="gamma")
        assert model.formula.export("excel").count(repr(abs(float(model.weights[-2])))[:12]) == 1


def test_literals_keep_every_digit(export_engine):
    if export_engine[0] == "excel":
        assert "0.30000000000000004*A2" in term("0.30000000000000004*x").export("excel")
        return
    weights = [0.30000000000000004, 123456789.12345679, 9007199254740991.0, -1 / 3, 1.2345678901234567e-30, 1e22]
    results = export_engine[1]([(sf.FeatureMap("x").formula([weight]), {"x": [1]}, {}) for weight in weights])
    assert np.concatenate(results).tolist() == weights


@pytest.mark.parametrize(("terms", "inputs"), [("poly(4)", 10), ("1, fourier(x1, 500)", 1), ("poly(65)", 1)])
def test_long_and_deep_sums(export_engine, terms, inputs):
    formula, X = total(terms, inputs), np.random.default_rng(0).uniform(-1, 1, (5, inputs))
    if export_engine[0] == "excel":
        with pytest.raises(sf.SymfeatError, match=r"(8,192 characters|64 levels).*fewer"):
            formula.export("excel")
        return
    [values] = export_engine[1]([(formula, {f"x{i + 1}": x for i, x in enumerate(X.T)}, {})])
    assert deviation(values, formula.evaluate(X)) <= 1e-12


@pytest.mark.parametrize(
    "shape", ["sin({})", "1 + x*({})", "max(x, 2 - {})", "where(x, 1, {})", "-(x > {})", "({})*x + 1"]
)
def test_sqlite_runs_whatever_is_not_refused_as_too_deep(shape):
    texts = itertools.accumulate(range(100), lambda text, _: shape.format(text), initial="x")
    jobs = [(term(text), {"x": [0.5]}, {}) for text in texts]
    engines.in_sqlite(jobs[:7])
    with pytest.raises(sf.SymfeatError, match="nested too deeply"):
        engines.in_sqlite(jobs)


def test_sqlite_takes_neither_text_nor_an_absent_column_for_zero():
    source, database = term("2*x").export("sql", dialect="sqlite"), sqlite3.connect(":memory:")
    database.executescript("CREATE TABLE t (x TEXT); INSERT INTO t VALUES ('1.5'), (''), ('?')")
    assert database.execute(f"SELECT {source} FROM t").fetchall() == [(3,), (None,), (None,)]
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        database.execute(f"SELECT {source}")
    database.close()


@pytest.mark.parametrize("target", [*SQL, "excel"])
def test_exponential_repeats_are_refused_before_they_are_written(target):
    formula = term("softplus(" * 60 + "x" + ")" * 60)
    with pytest.raises(sf.SymfeatError, match=r'characters.*"c" or "python"'):
        engines.export(formula, target)
    assert len(formula.export("c")) < 20_000


def test_horners_rule_can_be_recognised():
    formula = sf.FeatureMap("poly(x, 3)", inputs=["x"]).formula([0, 2, -3, -1])
    assert formula.export("c", name="f") == (
        "#include <math.h>\n\ndouble f(double x)\n{\n    return x*(2.0 + x*(-3.0 - x));\n}\n"
    )
    assert formula.export("excel") == "=IF(ISNUMBER(A2),A2*(2 + A2*(-3 - A2)),NA())"
    for (formula, _, options), _ in fitted_jobs():
        for target in engines.NAMES:
            source = engines.export(formula, target, **options)
            assert not any(noise in source for noise in ("+ -", "- -", "--", "(0.0 +", " 0.0*", "(0 +")), source


def test_python_takes_scalars_and_gives_a_column_for_each_class():
    model = sf.fit("weight, onehot(cylinders)", cars(), "origin", method=sf.Logistic(l2=1.0))
    function = engines.python_function(model.formula.export("python", name="origin"), "origin")
    np.testing.assert_allclose(function(cars().weight, cars().cylinders), model.predict_proba(cars()), atol=1e-14)
    assert function(weight=3000, cylinders=4).shape == (3,)
    assert np.isnan(function(3000, 7)).all()
    for target in ("c", *SQL, "excel"):
        with pytest.raises(sf.SymfeatError, match=r"3 classes.*label="):
            engines.export(model.formula, target)
    function = engines.python_function(term('x*(g == "a")').export("python"))
    assert isinstance(function(2, "a"), float)
    np.testing.assert_array_equal(function(2, pd.array(["a", "b", None], dtype="string")), [2, 0, NAN])


def test_cells_may_be_absolute_or_on_another_sheet():
    formula = term("a - b")
    assert "$A$1 - 'My (data)'!c2" in formula.export("excel", cells={"a": "$A$1", "b": "'My (data)'!c2", "c": "D2"})
    assert "AB2" in total("_", 28).export("excel")


@pytest.mark.parametrize(
    ("text", "to", "options", "message"),
    [
        ("x", "rust", {}, "'c' or 'python' or 'sql' or 'excel', not 'rust'"),
        ("x", ["c"], {}, "'c' or 'python'"),
        ("x", "sql", {}, "Pass dialect='sqlite' or dialect='duckdb' or dialect='postgres'"),
        ("x", "sql", {"dialect": "mysql"}, "'ansi', not 'mysql'"),
        ("x", "c", {"dialect": "sqlite"}, "dialect= applies only to an export to 'sql'"),
        ("x", "excel", {"name": "f"}, "name= applies only to an export to 'c' or 'python'"),
        ("x", "python", {"cells": {}}, "cells= applies only"),
        *(("x", to, {"name": name}, "cannot name") for to in IEEE for name in ("", "f(); g", "2f", "é", 3)),
        *(("x", "c", {"name": name}, "another name") for name in ("double", "sin", "main", "abs", "printf")),
        *(("x", "python", {"name": name}, "another name") for name in ("class", "np", "float")),
        ("x*y", "excel", {"cells": {"x": "A1", "z": "B1"}}, "no cell for 'y'"),
        ("x", "excel", {"cells": ["A1"]}, "must be a dict"),
        *(
            ("x", "excel", {"cells": {"x": c}}, "is not a cell")
            for c in ("A0", "A1+1", "A1:A9", "ZZZ1", "A1\n", "A", 1)
        ),
        *(("erf(x)", "sql", {"dialect": dialect}, "has no function erf") for dialect in SQL),
        ("x + X", "sql", {"dialect": "duckdb"}, "cannot tell the column 'x' from 'X'"),
        ('g == "a\0"', "c", {}, "NUL"),
        ('g == "a\0"', "sql", {"dialect": "sqlite"}, "NUL"),
    ],
)
def test_refusals_give_the_remedy(text, to, options, message):
    with pytest.raises(sf.SymfeatError, match=message):
        term(text).export(to, **options)
