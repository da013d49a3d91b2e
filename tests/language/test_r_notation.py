import itertools
import pickle
import re
import subprocess
import sys

import formulaic
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st

import symfeat as sf
from symfeat.estimators import FeatureClassifier, FeatureRegressor, FeatureTransformer


def table():
    random = np.random.default_rng(0)
    cells = list(itertools.product("pqr", "uv", (1, 2, 3))) * 20
    data = pd.DataFrame(cells, columns=["g", "h", "k"])
    data[["a", "b", "x"]] = random.uniform(0.5, 3, (len(data), 3))
    data["y"] = 3 + data.a * (data.g == "q") + np.log(data.x) + random.uniform(size=len(data))
    return data


DATA = table()


def rank(*matrices):
    return np.linalg.matrix_rank(np.column_stack(matrices))


def assert_same_span(ours, theirs, data=DATA):
    found = sf.FeatureMap(ours).bind(data).transform(data)
    wanted = formulaic.model_matrix(theirs, data).rhs.to_numpy(float)
    assert found.shape[1] == rank(found) == rank(wanted) == rank(found, wanted)


@pytest.mark.parametrize(
    "right",
    """1; a + b; a:b; a*b; a*g + log(x); 0 + a; a - 1; a + 0; -1 + g; 0 + g + h; g:x; g:h; 0 + g:h; a:g:h; g + g:h; g/h
    g/x; g/h/x; (g + h)/x; g/(a + h); g*h*C(k); g*h*C(k) - g:h:C(k); g:h:C(k); g:h + h:C(k); g*h - g; a*g - a; x:g + x:h
    (a + b + g)^2; (a + g + h)**3; (a + b)^2:g; (a + b):(g + h); (a:b + g)^2; a:a; .; . - k; .^2; . + a:g; .:g; 0 + .
    I(a*b); I(a + b):g; I(x**2) + x; C(k); C(k):a; np.log(x)*h; `a`:`g`; a - 1 + 1; b:a + a:b; poly(x, 3)*g
    poly(x, degree=2); 0 + poly(x, 2, raw=True):g; C(g, contr.treatment('q'))*a; a + (b + (g))""".replace(
        "\n", ";"
    ).split(";"),
)
def test_a_formula_spans_what_formulaics_does(right):
    assert_same_span(f"y ~ {right}", f"y ~ {right}")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("x + x^2 + log(x)² + x^-0.5 + 2^a", "x + I(x**2) + I(log(x)**2) + I(x**-0.5) + I(2**a)"),
        ("g:x^2 + x^(1/3)", "g:I(x**2) + I(x**(1/3))"),
        ("factor(k)*a + as.factor(h)", "C(k)*a + h"),
        ("onehot(k):a + cut(x, 1, 2)", "C(k):a + C(1*(x > 1) + 1*(x > 2))"),
        ("a*(x > 2) + (g in ('p', 'q'))", "a*I(1.0*(x > 2)) + I(1.0*(g != 'r'))"),
        ("poly(x, 2) + x:g", "x + I(x**2) + x:g"),
        ("g*A + g:C(g)", "g*a"),
        ("spline(x, knots=(1, 1.5, 2, 2.5))*g", "cr(x, knots=(1.5, 2), lower_bound=1, upper_bound=2.5)*g"),
    ],
)
def test_our_mathematics_stands_inside(ours, theirs):
    assert_same_span(f"y ~ {ours}", f"y ~ {theirs}")


VARIABLES = st.sampled_from(["a", "b", "log(x)", "g", "h", "C(k)"])
SUMS = st.recursive(
    VARIABLES,
    lambda parts: (
        st.builds("({} {} {})".format, parts, st.sampled_from("+*:/"), parts)
        | st.builds("({} + {})^2".format, parts, parts).map("({})".format)
    ),
    max_leaves=6,
)


@settings(max_examples=30)
@given(SUMS, SUMS, st.sampled_from(["", " - 1", " + 0", " + g - g", " + a - a", " + g:h - g:h"]))
def test_any_formula_spans_what_formulaics_does(first, second, last):
    formula = f"y ~ {first} + {second} + x{last}"
    assert_same_span(formula, formula)


def test_weights_and_errors_are_those_of_statsmodels():
    model = sf.fit("log(y) ~ a*C(g, Treatment(reference='q')) + h + log(x)", DATA)
    peer = smf.ols("np.log(y) ~ a*C(g, Treatment(reference='q')) + h + np.log(x)", DATA).fit()
    np.testing.assert_allclose(sorted(model.weights), sorted(peer.params), rtol=1e-8)
    np.testing.assert_allclose(sorted(row.error for row in model.table), sorted(peer.bse), rtol=1e-8)


@pytest.mark.parametrize(
    "call", ['C(g, ref="q")', "C(g, Treatment('q'))", 'relevel(g, "q")', 'relevel(factor(g), ref = "q")']
)
def test_a_reference_level(call):
    assert sf.fit(f"y ~ {call}", DATA).features.names == ["1", 'g == "p"', 'g == "r"']


def test_each_term_is_one_group_under_its_own_label():
    plan = sf.fit("y ~ a*g + spline(x, df=2):h + log(b)", DATA)._fitted.plan
    labels = ["1", "a", "g", "g", "log(b)", "a:g", "a:g", *["spline(x, df=2):h"] * 4]
    assert [plan.as_written(i) for i in range(len(plan.terms))] == labels


def test_the_intercept_is_the_formulas_and_else_the_options():
    assert sf.fit("y ~ h", DATA, intercept=False).features.names == ['h == "u"', 'h == "v"']
    assert sf.fit("y ~ 1 + h", DATA, intercept=False).features.names == ["1", 'h == "v"']
    assert sf.fit("y ~ 0 + h:a", DATA).features.names == ['a*(h == "u")', 'a*(h == "v")']
    assert sf.fit("y ~ 1", DATA).weights == pytest.approx([DATA.y.mean()])


def test_a_dot_leaves_out_the_target_the_weights_and_dates():
    data = DATA[["y", "a", "b", "h", "x"]].assign(d=pd.Timestamp("2020-01-01"), x=np.nan)
    model = sf.fit("log(y) ~ . - x", data, sample_weight="b")
    assert (model.features.names, model.report.rows) == (["1", "a", 'h == "v"'], len(data))
    assert "They left out x, d." in " ".join(model.summary().split())


def test_an_offset_and_a_share():
    data = DATA.assign(n=np.arange(len(DATA)) % 7 + 8, dead=DATA.y.round())
    counts = sf.fit("dead ~ g + offset(log(n))", data, method="poisson")
    peer = smf.glm("dead ~ g", data, family=sm.families.Poisson(), offset=np.log(data.n)).fit(tol=1e-12)
    np.testing.assert_allclose(counts.weights, peer.params, rtol=1e-7)
    shares = sf.fit("dead/n ~ g", data, method="logistic", sample_weight="n")
    peer = smf.glm("dead + I(n - dead) ~ g", data, family=sm.families.Binomial()).fit(tol=1e-12)
    np.testing.assert_allclose(shares.weights, peer.params, rtol=1e-7)


def test_an_offset_is_no_column_of_a_map():
    phi = sf.FeatureMap("a, offset(log(x))")
    assert phi.transform(DATA).shape == (len(DATA), 1)
    assert repr(phi) == "FeatureMap(['a', 'offset(log(x))'], inputs=['a', 'x'])"
    with pytest.raises(sf.FeatureError, match=r"offset.* would be lost"):
        FeatureTransformer("a, offset(log(x))").fit(DATA)


def test_awkward_names():
    data = DATA.rename(columns={"y": "Sepal.Length", "a": "Petal.Width", "b": "model year", "x": "p~q"})
    wanted = sf.fit("log(y) ~ a*b + x", DATA).weights
    found = sf.fit("np.log(Sepal.Length) ~ Petal.Width*`model year` + `p~q`", data).weights
    np.testing.assert_array_equal(found, wanted)
    assert sf.fit("model year ~ k", data).weights == pytest.approx(sf.fit("k", DATA, "b").weights)
    assert sf.fit("p~q ~ k", data).weights == pytest.approx(sf.fit("k", DATA, "x").weights)
    # With no ~ of their own, terms mean what they always did.
    assert sf.fit("p~q, k", data, "Sepal.Length").features.names == ["1", "`p~q`", "k"]
    assert sf.FeatureMap('g == "~", `a~b`').names == ['g == "~"', "`a~b`"]


def test_arrays_and_a_formula_with_no_left_side():
    wanted = sf.fit("y ~ a*b", DATA).weights
    X, y = DATA[["a", "b"]].to_numpy(), DATA.y.to_numpy()
    for formula in ("y ~ x1*x2", "~ .^2", "y ~ a*b"):
        np.testing.assert_allclose(sf.fit(formula, X, y).weights, wanted)
    np.testing.assert_allclose(sf.fit("~ a*b", DATA, "y").weights, wanted)
    np.testing.assert_allclose(sf.fit(pickle.loads(pickle.dumps(sf.FeatureMap("y ~ a*b"))), DATA).weights, wanted)
    np.testing.assert_array_equal(sf.FeatureMap("~ 0 + x1:x2").transform(X)[:, 0], X[:, 0] * X[:, 1])


def test_fit_each_select_and_the_estimators():
    fits = sf.fit_each("y ~ .", DATA[["y", "a", "g", "h"]], by="h")
    np.testing.assert_allclose(fits["u"].weights, sf.fit("y ~ a + g", DATA[DATA.h == "u"]).weights)
    choice = sf.select(["y ~ a + g", "y ~ a*g + log(x)", "poly(a, 2)", "y = c*a"], DATA)
    wanted = sf.fit("y ~ a*g + log(x)", DATA)
    np.testing.assert_allclose(choice.best.weights, wanted.weights)
    X = DATA[["a", "g", "x"]]
    for formula in ("y ~ a*g + log(x)", "~ a*g + log(x)", "y ~ . - x + a:g + log(x)"):
        np.testing.assert_allclose(FeatureRegressor(formula).fit(X, DATA.y).predict(X), wanted.predict(DATA))
    labels = np.where(DATA.y > 5, "high", "low")
    chances = sf.fit("factor(z) ~ a + g", DATA.assign(z=labels), method="logistic").predict_proba(X)
    np.testing.assert_allclose(FeatureClassifier("z ~ a + g").fit(X, labels).predict_proba(X), chances)
    assert list(FeatureTransformer("~ 0 + a:x").fit(X).get_feature_names_out()) == ["a*x"]


def test_files_dask_saving_and_exports(tmp_path):
    import dask.dataframe as dd

    formula = "y ~ a*g + h:log(x)"
    wanted = smf.ols("y ~ a*g + h:np.log(x)", DATA).fit().fittedvalues
    DATA.to_csv(tmp_path / "data.csv", index=False)
    for data in (tmp_path / "data.csv", dd.from_pandas(DATA, npartitions=3)):
        sf.fit(formula, data).save(tmp_path / "model.json")
        model = sf.load(tmp_path / "model.json")
        np.testing.assert_allclose(model.predict(DATA), wanted)
    exec(model.formula.export("python"), scope := {})
    np.testing.assert_allclose(scope["predict"](*(DATA[name] for name in model.features.inputs)), wanted)


def test_the_command_line(tmp_path):
    DATA.to_csv(tmp_path / "data.csv", index=False)
    command = [sys.executable, "-m", "symfeat", "fit", "data.csv", "y ~ a*g", "--save", "model.json"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    wanted = smf.ols("y ~ a*g", DATA).fit().fittedvalues
    np.testing.assert_allclose(sf.load(tmp_path / "model.json").predict(DATA), wanted)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~", "one ~ and some terms"),
        ("y ~ a ~ b", "one ~ and some terms"),
        (["y ~ a", "b"], "stands alone"),
        ("y ~ a, b", "joined by +"),
        ("y ~ +", "joined by +"),
        ("y ~ a b", "Join terms with +"),
        ("y ~ 0", "no terms"),
        ("y ~ a + bb", "Did you mean 'b'"),
        ("y ~ 2*x", "I(2*x)"),
        ("y ~ a - b", "I(a - b)"),
        ("y ~ . - bb", "bb is not among those before it"),
        ("y ~ cut(x, 3)", "3 bands of equal width, and in our own terms it is one edge at 3"),
        ("y ~ a:factor(cut(log(x), 4))", "cut(x, 20, 40). For the one edge, write C(x > 4)"),
        ("y ~ 1/x", "I(1/x)"),
        ("y ~ (x - 1)^2", "I((x - 1)^2)"),
        ("y ~ (a + b)^0.5", "use I()"),
        ("y ~ a + x > 2", "a + (x > 3)"),
        ("y ~ log(a:b)", "a*b for a product"),
        ("y ~ log(.)", "no place"),
        ("y ~ I(a, b)", "one expression"),
        ("y ~ g*offset(x)", "stands alone"),
        ("y ~ C(g, Sum)", "no other contrasts"),
        ("y ~ factor(g, levels=c('q', 'p'))", 'C(g, ref="b")'),
        ("y ~ bs(x, df=4, intercept=TRUE)", "spline(x, df=4)"),
        ("y ~ ns(x, knots=c(1, 2))", "spline(x, df=4)"),
        ("cbind(a, b) ~ x", "dead/(dead + alive) ~"),
        ("y ~ a + (a|g)", "no random slopes"),
        ("y ~ g + h %in% g", "write a:b"),
        ("y ~ d$a", "column alone"),
        ("y ~ C(g, ref='z')", 'no level "z"'),
        ("~ a", "no target"),
    ],
)
def test_a_faulty_formula_gets_its_remedy(formula, message):
    with pytest.raises(sf.SymfeatError, match=re.escape(message)):
        sf.fit(formula, DATA)


def test_another_target_or_a_start_is_refused():
    with pytest.raises(sf.FeatureError, match="left side, y, is not the target, x"):
        sf.fit("y ~ a", DATA, "x")
    for function in (sf.fit, sf.select):
        with pytest.raises(sf.SymfeatError, match="only to an equation"):
            function("y ~ a", DATA, start={"k": 1})


def test_numbers_with_a_slip_are_a_category_only_on_request():
    data = DATA.assign(power=[str(i % 21 or "?") for i in range(len(DATA))])
    with pytest.raises(sf.DataError, match=r"'\?' among its numbers.*category of 21 levels, write C\(power\)"):
        sf.fit("y ~ power", data)
    assert len(sf.fit("y ~ C(power)", data).weights) == 21


def test_a_dot_may_lose_a_column_that_it_passed_over():
    data = DATA[["a", "y"]].assign(day=pd.Timestamp("2020-03-01"))
    assert sf.fit(sf.FeatureMap("y ~ . - day"), data).features.names == ["1", "a"]


def test_one_edge_of_cut_is_read_where_it_can_be_no_count():
    assert_same_span("y ~ cut(x, 1.5) + C(x > 2)", "y ~ C(x > 1.5) + C(x > 2)")


@pytest.mark.parametrize(
    "right",
    [
        "(" + " + ".join(f"x{i}" for i in range(40)) + ")^9",
        "*".join(f"x{i}" for i in range(40)),
        ":".join(f"x{i}" for i in range(5000)),
        ":".join(f"cut(x{i}, 0)" for i in range(40)),
        "/".join(f"x{i}" for i in range(5000)),
        "poly(a, 999):poly(b, 999)",
        "(" * 200 + "a" + ")" * 200,
    ],
    ids=range(7),
)
def test_the_expansion_is_bounded(right):
    with pytest.raises(sf.FeatureError, match="limit"):
        sf.FeatureMap(f"~ {right}")


def test_a_high_power_of_few_terms_is_cheap():
    assert len(sf.fit("y ~ (a + b + x)^1e9", DATA).weights) == 8
