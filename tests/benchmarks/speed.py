"""symfeat beside its peers: `python tests/benchmarks/speed.py [GROUP ...]`. It needs the extra `bench`.

The groups are the names in GROUPS; by default all run. Results are checked equal before anything is timed.

Every peer works in float64 at its best settings: column-major output where it offers that, no copies, and JAX's input
already on its device. Tolerances are loosened for as long as a peer still reaches the minimum. All work is warm, so a
fit reuses the plan of its terms, and only "a new map" pays to read them.

An arithmetic limit is a count of multiply-adds at the rate that `machine_limits` finds for BLAS in the same run.
Predicting takes 82 million for the cubic map, and about 600 million for the mixed one. For each row, least squares has
3,169 distinct sums, `select` has 1,135, and a logistic or Poisson fit is allowed six passes of about 1,100.
"""

import functools
import os
import subprocess
import sys
import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Some machines pin an old BLAS kernel, which would slow the peers.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import numpy as np
import symengine
from extremes import many_classes, many_columns, memory_bound
from fits import normal_equations, race_family, race_logistic, race_robust, race_selection
from kinds import further_kinds
from lasso_cv import lasso_by_cross_validation
from peers import Case, predictors, transformers
from shapes import other_shapes, other_sizes
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from small import small_fits
from spelt import spelt_cells
from splines import spline_choice
from threadpoolctl import threadpool_limits
from timing import best_times, fill_on_all_cores, machine, race, show
from wide import flights, wide_categories

import symfeat as sf

MIXED = "1, _, _**2, sin(_), cos(_), exp(_), sigmoid(_)"
CARS = Path(__file__).parents[2] / "examples/data/auto-mpg.csv"


def main_maps():
    for name, case in (("poly", Case("poly(3)", 8, 500_000, degree=3)), ("mixed", Case(MIXED, 4, 2_000_000))):
        shape, model = (len(case.X), len(case.phi)), sf.fit(case.phi, case.X, case.y)
        limits = {
            "np.ones": lambda shape=shape: np.ones(shape),
            "filling on all cores": lambda shape=shape: fill_on_all_cores(shape),
        }
        race(f"transform {name}", lambda c=case: c.phi.transform(c.X), transformers(case, everyone=True), limits=limits)
        race(f"predict {name}", lambda c=case, m=model: m.predict(c.X), predictors(case, model.weights, everyone=True))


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
    race_logistic("logistic", case, case.polynomial_features, rtol=1e-8)


def families():
    case = Case("poly(3)", 6, 300_000, degree=3)
    race_family("Poisson", case, sf.Poisson())
    race_family("gamma", case, sf.Gamma())
    race_family("Tweedie", case, sf.Tweedie())


def robust():
    race_robust(Case("poly(2)", 6, 100_000, degree=2))


def selection():
    race_selection("select", inputs=3, rows=100_000, degrees=8)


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
    """With Python's bytecode cached on both sides, as it is after an install."""

    def run(*args):
        with tempfile.TemporaryDirectory() as empty:
            settings = os.environ | {"SYMFEAT_CACHE_DIR": empty, "PYTHONDONTWRITEBYTECODE": ""}
            subprocess.run([sys.executable, *args], check=True, capture_output=True, env=settings)

    ours = ("-m", "symfeat", "fit", CARS, "-t", "mpg", "-f", "poly(weight, 2)")
    show(
        "a whole process",
        best_times({"symfeat": lambda: run(*ours), "script": lambda: run("-c", PEER_SCRIPT, CARS)}, seconds=4),
    )


def threads():
    case = Case(MIXED, 4, 2_000_000)
    model, square = sf.fit(case.phi, case.X, case.y), np.random.default_rng(0).normal(size=(200, 200))

    def predict(count):
        os.environ["SYMFEAT_THREADS"] = str(count)
        model.predict(case.X)
        del os.environ["SYMFEAT_THREADS"]

    def multiply(count):
        """Arithmetic in cache, with nothing shared: what the machine itself gains from a second thread."""
        with threadpool_limits(1), ThreadPoolExecutor(count) as pool:
            list(pool.map(lambda _: [np.dot(square, square).shape for _ in range(40)], range(2)))

    works = {"predict mixed": predict, "matrix products": multiply}
    turns = {(name, count): functools.partial(work, count) for name, work in works.items() for count in (1, 2)}
    times = best_times(turns, seconds=3)
    for name in works:
        one, two = times[name, 1], times[name, 2]
        print(f"{name}: one thread {one * 1e3:.4g} ms, two {two * 1e3:.4g} ms ({one / two:.2f}x)")


def machine_limits():
    square, long = np.random.default_rng(0).normal(size=(2000, 2000)), np.ones(50_000_000)
    times = best_times({"multiply": lambda: square @ square, "read": lambda: long @ long})
    print(f"BLAS on all cores: {len(square) ** 3 / times['multiply'] / 1e9:.0f} billion multiply-adds a second")
    print(f"reading memory on all cores: {long.nbytes / times['read'] / 1e9:.0f} GB a second")


GROUPS = (
    *(machine_limits, main_maps, least_squares, logistic, families, robust, selection, new_maps, whole_process),
    *(other_shapes, other_sizes, small_fits, spline_choice, threads),
    *(memory_bound, many_columns, many_classes, wide_categories, flights),
    *(lasso_by_cross_validation, further_kinds, spelt_cells),
)

if __name__ == "__main__":
    print(machine())
    for group in GROUPS:
        if group.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            group()
