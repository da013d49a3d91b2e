"""symfeat beside its peers: `python tests/benchmarks/speed.py [words that pick rows]`. Needs the extra `bench`."""

import os
import tracemalloc

# Some machines pin an old BLAS kernel, which would slow the peers and us alike.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import jax
import numpy as np
import symengine
import sympy
from sklearn.preprocessing import PolynomialFeatures
from timing import best_times, machine

import symfeat as sf

jax.config.update("jax_enable_x64", True)

MIXED = "1, _, _**2, sin(_), cos(_), exp(_), sigmoid(_)"


class Case:
    def __init__(self, terms, inputs, rows):
        random = np.random.default_rng(0)
        self.phi = sf.FeatureMap(terms, inputs=inputs)
        self.X = random.normal(size=(rows, inputs))
        self.y = self.phi.transform(self.X) @ random.normal(size=len(self.phi)) + random.normal(size=rows)
        self.symbols = sympy.symbols(self.phi.inputs)
        self.terms = [self.phi.formula(weights).sympy() for weights in np.eye(len(self.phi))]


def race(title, ours, peers):
    expected = ours()
    for work in peers.values():
        np.testing.assert_allclose(work(), expected, rtol=1e-8, atol=1e-9)
    del expected
    report(title, best_times({"symfeat": ours, **peers}))


def report(title, times):
    ours = times.pop("symfeat")
    print(f"{title}: {ours * 1e3:.1f} ms")
    for name, time in times.items():
        print(f"    {name}: {time * 1e3:.1f} ms, {time / ours:.2f}x ours", flush=True)


def transforms(name, case):
    compiled = symengine.Lambdify(case.symbols, case.terms, backend="llvm", cse=True)
    peers = {"SymEngine": lambda: compiled(case.X)}
    if name == "poly":
        peers["PolynomialFeatures"] = lambda: PolynomialFeatures(3).fit_transform(case.X)
        peers['PolynomialFeatures(order="F")'] = lambda: PolynomialFeatures(3, order="F").fit_transform(case.X)
    race(f"transform {name}", lambda: case.phi.transform(case.X), peers)
    shape = (len(case.X), len(case.phi))
    report("  the same", best_times({"symfeat": lambda: case.phi.transform(case.X), "np.ones": lambda: np.ones(shape)}))


def predictions(name, case):
    model = sf.fit(case.phi, case.X, case.y)
    formula = sympy.lambdify(case.symbols, case.phi.formula(model.weights).sympy(), "jax", cse=True)
    by_rows, by_columns = jax.jit(lambda X: formula(*X.T)), jax.jit(formula)
    matrix, columns = jax.device_put(case.X), [jax.device_put(column.copy()) for column in case.X.T]
    peers = {
        "jax.jit, a matrix on the device": lambda: by_rows(matrix).block_until_ready(),
        "jax.jit, columns on the device": lambda: by_columns(*columns).block_until_ready(),
    }
    race(f"predict {name}", lambda: model.predict(case.X), peers)


def fits(case):
    def normal_equations():
        Z = PolynomialFeatures(3, order="F").fit_transform(case.X)
        return np.linalg.solve(Z.T @ Z, Z.T @ case.y)

    race("fit poly", lambda: sf.fit(case.phi, case.X, case.y).weights, {"normal equations": normal_equations})
    tracemalloc.start()
    sf.fit(case.phi, case.X, case.y)
    print(f"    peak memory beyond the input: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
    tracemalloc.stop()


if __name__ == "__main__":
    print(machine())
    for name, case in (("poly", Case("poly(3)", 8, 500_000)), ("mixed", Case(MIXED, 4, 2_000_000))):
        transforms(name, case)
        predictions(name, case)
        if name == "poly":
            fits(case)
