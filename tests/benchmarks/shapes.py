"""The same kinds of work on other maps, sizes and kinds of input."""

import itertools
import re

import pandas as pd
import symengine
from fits import race_least_squares, race_logistic, race_selection
from peers import Case, predictors, transformers
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from timing import race

import symfeat as sf

_TURNS = itertools.count()


def _race_new_map(title, case):
    """Each turn uses inputs of other names, so that nothing is cached. SymEngine is spared building its terms."""
    text = ", ".join(case.phi.names) if "onehot" in case.text else case.text
    terms = [symengine.sympify(term) for term in case.terms]

    def ours():
        prefix = f"v{next(_TURNS)}_"
        inputs = [prefix + name for name in case.phi.inputs]
        return sf.FeatureMap(re.sub(r"\b(?=x\d)", prefix, text), inputs=inputs).transform(case.X)

    def theirs():
        return symengine.Lambdify(case.symbols, terms, backend="llvm", cse=True)(case.X).reshape(len(case.X), -1)

    race(title, ours, {"SymEngine": theirs}, seconds=0.3)


def _races(name, case, *, as_table=False, logistic=True):
    """The peers always get an array, whatever we get."""
    data = pd.DataFrame(case.X, columns=case.phi.inputs) if as_table else case.X
    model, peers = sf.fit(case.phi, data, case.y), transformers(case, everyone=False)
    race(f"transform, {name}", lambda: case.phi.transform(data), peers, seconds=0.3)
    race(f"predict, {name}", lambda: model.predict(data), predictors(case, model.weights, everyone=False), seconds=0.5)
    race_least_squares(f"least squares, {name}", case, data, peers)
    if not as_table:
        _race_new_map(f"a new map, {name}", case)
    if case.degree:
        row, last = case.X[:1].copy(), LinearRegression(fit_intercept=False)
        pipeline = make_pipeline(PolynomialFeatures(case.degree), last).fit(case.X[:10], case.y[:10])
        last.coef_ = model.weights  # its own fit loses the high powers
        race(f"one row, {name}", lambda: model.predict(row), {"pipeline": lambda: pipeline.predict(row)})
    if logistic:
        race_logistic(f"logistic, {name}", case, peers["SymEngine"], rtol=1e-6, solvers=("lbfgs", "newton-cholesky"))


def other_shapes():
    _races("degree 12", Case("poly(12)", 1, 1_000_000, degree=12))
    _races("30 inputs", Case("poly(2)", 30, 50_000, degree=2))
    logs = "1, log(_), sqrt(_), x1/x2, x2/x3, x3/x1, log(x1/x2 + x3)"
    _races("logs, ratios, roots", Case(logs, 3, 1_000_000, positive=True))
    _races("Fourier", Case("1, fourier(x1, 10, period=2)", 1, 1_000_000))
    _races("splines, categories", Case("1, onehot(x2), spline(x1, 5)*onehot(x2)", 2, 500_000))
    race_selection("select, degree 12", inputs=1, rows=100_000, degrees=12)
    race_selection("select, 30 inputs", inputs=30, rows=20_000, degrees=2)


def other_sizes():
    for rows in (1000, 10_000, 100_000, 1_000_000, 10_000_000):
        _races(f"{rows:,} rows", Case("poly(2), sin(_)", 3, rows), logistic=rows < 10_000_000)
    _races("a table", Case("poly(2), sin(_)", 3, 1_000_000), as_table=True, logistic=False)
    for rows in (1000, 1_000_000):
        race_selection(f"select, {rows:,} rows", inputs=3, rows=rows, degrees=4)
