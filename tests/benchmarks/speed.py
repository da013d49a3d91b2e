"""symfeat beside its peers: `python tests/benchmarks/speed.py [GROUP ...]`. It needs the extra `bench`.

The groups are the names in GROUPS; by default all run. Results are checked equal before anything is timed.
"""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

# Some machines pin an old BLAS kernel, which would slow the peers.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import numpy as np
import pandas as pd
import symengine
from glum import GeneralizedLinearRegressor
from peers import Case, predictors, transformers
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from timing import best_times, machine

import symfeat as sf

MIXED = "1, _, _**2, sin(_), cos(_), exp(_), sigmoid(_)"
CARS = Path(__file__).parents[2] / "examples/data/auto-mpg.csv"


def race(title, ours, peers, *, rtol=1e-7, seconds=1.0, limits=None):
    expected = ours()
    for name, work in peers.items():
        np.testing.assert_allclose(work(), expected, rtol=rtol, atol=rtol, err_msg=name)
    del expected
    show(title, best_times({"symfeat": ours, **peers, **(limits or {})}, seconds=seconds))


def show(title, times):
    ours = times.pop("symfeat")
    others = (
        f"{name} {seconds * 1e3:.4g} ({seconds / ours:.2f}x)"
        for name, seconds in sorted(times.items(), key=lambda pair: pair[1])
    )
    print(f"{title}: {ours * 1e3:.4g} ms | {'; '.join(others)}", flush=True)


def fill_on_all_cores(shape):
    from concurrent.futures import ThreadPoolExecutor

    out = np.empty(shape[0] * shape[1])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda part: part.fill(1), np.array_split(out, os.cpu_count())))
    return out


def main_maps():
    for name, case in (("poly", Case("poly(3)", 8, 500_000, degree=3)), ("mixed", Case(MIXED, 4, 2_000_000))):
        shape, model = (len(case.X), len(case.phi)), sf.fit(case.phi, case.X, case.y)
        limits = {
            "np.ones": lambda shape=shape: np.ones(shape),
            "filling on all cores": lambda shape=shape: fill_on_all_cores(shape),
        }
        race(f"transform {name}", lambda c=case: c.phi.transform(c.X), transformers(case, everyone=True), limits=limits)
        race(f"predict {name}", lambda c=case, m=model: m.predict(c.X), predictors(case, model.weights, everyone=True))


def normal_equations(Z, y):
    return np.linalg.solve(Z.T @ Z, Z.T @ y)


def least_squares():
    case = Case("poly(3)", 8, 500_000, degree=3)
    peers = {
        "normal equations": lambda: normal_equations(case.polynomial_features(), case.y),
        "Ridge": lambda: Ridge(1e-9, fit_intercept=False, copy_X=False).fit(case.polynomial_features(), case.y).coef_,
        "LinearRegression": lambda: (
            LinearRegression(fit_intercept=False, copy_X=False).fit(case.polynomial_features(), case.y).coef_
        ),
    }
    race("least squares", lambda: sf.fit("poly(3)", case.X, case.y).weights, peers)
    tracemalloc.start()
    model = sf.fit("poly(3)", case.X, case.y)
    print(f"least squares, peak memory beyond the input: {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB")
    tracemalloc.stop()
    row, pipeline = (
        case.X[:1].copy(),
        make_pipeline(PolynomialFeatures(3, include_bias=False), Ridge(1e-9)).fit(case.X, case.y),
    )
    race("predict one row", lambda: model.predict(row), {"pipeline": lambda: pipeline.predict(row)})


def logistic():
    case = Case("poly(3)", 6, 300_000, degree=3)
    y = (case.signal / 5 > np.random.default_rng(1).logistic(size=len(case.X))) * 1
    Z = case.polynomial_features()

    def by(make):
        return lambda: np.ravel(make().fit(case.polynomial_features(), y).coef_)

    solvers = {"lbfgs": 1e-6, "newton-cholesky": 1e-6, "newton-cg": 1e-6}
    peers = {
        name: by(lambda n=name, t=tol: LogisticRegression(C=np.inf, solver=n, tol=t, fit_intercept=False, max_iter=999))
        for name, tol in solvers.items()
    }
    peers["glum"] = by(lambda: GeneralizedLinearRegressor(family="binomial", alpha=0, fit_intercept=False))
    contenders = {"symfeat": lambda: sf.fit("poly(3)", case.X, y, method=sf.Logistic()).weights, **peers}
    losses = [log_loss(y, 1 / (1 + np.exp(-Z @ work()))) for work in contenders.values()]
    np.testing.assert_allclose(losses, losses[0], rtol=1e-8)
    show("logistic", best_times(contenders))


def selection():
    X = np.random.default_rng(0).normal(size=(100_000, 3))
    y, maps = np.sin(X).sum(axis=1) + np.random.default_rng(1).normal(size=len(X)), [f"poly({k})" for k in range(1, 9)]
    folds = PredefinedSplit(sf.select(maps, X, y).folds)

    def search(jobs):
        pipeline = make_pipeline(PolynomialFeatures(order="F", include_bias=False), Ridge(1e-9, copy_X=False))
        grid = GridSearchCV(
            pipeline,
            {"polynomialfeatures__degree": range(1, 9)},
            cv=folds,
            scoring="neg_mean_squared_error",
            n_jobs=jobs,
        )
        return np.sqrt(-grid.fit(X, y).cv_results_["mean_test_score"])

    peers = {"GridSearchCV": lambda: search(1), "GridSearchCV, all cores": lambda: search(-1)}
    race("select", lambda: [row.validation_error for row in sf.select(maps, X, y).table], peers, rtol=1e-6)


def new_maps():
    """Each turn uses inputs of other names, so that nothing is cached."""
    for degree, rows in ((3, 500_000), (6, 1000)):
        X, turns = np.random.default_rng(0).normal(size=(rows, 8)), iter(range(10**6))
        powers = PolynomialFeatures(degree).fit(X[:1]).powers_.tolist()

        def ours(X=X, degree=degree, turns=turns):
            return sf.FeatureMap(f"poly({degree})", inputs=[f"v{next(turns)}" for _ in range(8)]).transform(X)

        def theirs(X=X, powers=powers, turns=turns):
            symbols = [symengine.Symbol(f"v{next(turns)}") for _ in range(8)]
            terms = [symengine.Mul(*(symbol**n for symbol, n in zip(symbols, row, strict=True))) for row in powers]
            return symengine.Lambdify(symbols, terms, backend="llvm", cse=True)(X)

        race(f"a new map, poly({degree}) on {rows:,} rows", ours, {"SymEngine": theirs})


PEER_SCRIPT = """
import sys, pandas
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import PolynomialFeatures
cars = pandas.read_csv(sys.argv[1])
print(LinearRegression().fit(PolynomialFeatures(2).fit_transform(cars[["weight"]]), cars.mpg).coef_)
"""


def whole_process():
    def run(*args):
        with tempfile.TemporaryDirectory() as empty:
            subprocess.run(
                [sys.executable, *args], check=True, capture_output=True, env=os.environ | {"SYMFEAT_CACHE_DIR": empty}
            )

    ours = ("-m", "symfeat", "fit", CARS, "-t", "mpg", "-f", "poly(weight, 2)")
    show(
        "a whole process",
        best_times({"symfeat": lambda: run(*ours), "script": lambda: run("-c", PEER_SCRIPT, CARS)}, seconds=4),
    )


def other_shapes():
    shapes = {
        "degree 12": Case("poly(12)", 1, 1_000_000, degree=12),
        "30 inputs": Case("poly(2)", 30, 50_000, degree=2),
        "logs, ratios, roots": Case(
            "1, log(_), sqrt(_), x1/x2, x2/x3, x3/x1, log(x1/x2 + x3)", 3, 1_000_000, positive=True
        ),
        "Fourier": Case("1, fourier(x1, 10, period=2)", 1, 1_000_000),
        "splines, categories": Case("1, onehot(x2), spline(x1, 5)*onehot(x2)", 2, 500_000),
        **{f"{rows:,} rows": Case("poly(2), sin(_)", 3, rows) for rows in (1000, 100_000, 1_000_000, 10_000_000)},
    }
    for name, case in shapes.items():
        model, peers = sf.fit(case.phi, case.X, case.y), transformers(case, everyone=False)
        race(f"transform, {name}", lambda c=case: c.phi.transform(c.X), peers, seconds=0.3)
        race(
            f"predict, {name}",
            lambda c=case, m=model: m.predict(c.X),
            predictors(case, model.weights, everyone=False),
            seconds=0.3,
        )
        fits = {
            f"{peer} and normal equations": lambda work=work, c=case: normal_equations(work(), c.y)
            for peer, work in peers.items()
        }
        show(f"fit, {name}", best_times({"symfeat": lambda c=case: sf.fit(c.phi, c.X, c.y), **fits}, seconds=0.3))
    case = shapes["1,000,000 rows"]
    table = pd.DataFrame(case.X, columns=case.phi.inputs)
    race("transform, a table", lambda: case.phi.transform(table), transformers(case, everyone=False), seconds=0.3)


def threads():
    case = Case(MIXED, 4, 2_000_000)
    model = sf.fit(case.phi, case.X, case.y)

    def on(count):
        os.environ["SYMFEAT_THREADS"] = count
        model.predict(case.X)
        del os.environ["SYMFEAT_THREADS"]

    show(
        "predict mixed, two threads", best_times({"symfeat": lambda: on("2"), "one thread": lambda: on("1")}, seconds=2)
    )


GROUPS = (main_maps, least_squares, logistic, selection, new_maps, whole_process, other_shapes, threads)

if __name__ == "__main__":
    print(machine())
    for group in GROUPS:
        if group.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            group()
