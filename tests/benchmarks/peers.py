"""Each peer at its best settings, on the work that a `Case` describes."""

import jax
import numba
import numexpr
import numpy as np
import symengine
import sympy
from sklearn.preprocessing import PolynomialFeatures

import symfeat as sf

jax.config.update("jax_enable_x64", True)


class Case:
    def __init__(self, terms, inputs, rows, *, positive=False, degree=None):
        random = np.random.default_rng(0)
        self.X = random.uniform(0.5, 2, (rows, inputs)) if positive else random.normal(size=(rows, inputs))
        if "onehot" in terms:
            self.X[:, -1] = random.integers(0, 4, rows)
        self.text, self.degree = terms, degree
        self.phi = sf.FeatureMap(terms, inputs=inputs).bind(self.X)
        self.symbols = sympy.symbols(self.phi.inputs)
        self.terms = [sf.FeatureMap(name).formula([1]).sympy() for name in self.phi.names]
        weights = random.normal(size=len(self.phi)) / self.phi.transform(self.X[:1000]).std(axis=0).clip(1)
        self.signal = self.phi.formula(weights).evaluate(self.X)
        self.y = self.signal + random.normal(size=rows)

    def polynomial_features(self):
        return PolynomialFeatures(self.degree, order="F").fit_transform(self.X)


def _symengine(case, terms):
    compiled = symengine.Lambdify(case.symbols, terms, backend="llvm", cse=True)
    return lambda: compiled(case.X).reshape(len(case.X), -1)


def _jax(case, terms, finish):
    """The input is on the device already, both as a matrix and as columns."""
    function = sympy.lambdify(case.symbols, terms, "jax", cse=True)
    by_columns = jax.jit(lambda *columns: finish(function(*columns), columns[0]))
    by_rows = jax.jit(lambda matrix: by_columns(*matrix.T))
    matrix, columns = jax.device_put(case.X), [jax.device_put(column.copy()) for column in case.X.T]
    return {"JAX": lambda: np.asarray(by_rows(matrix)).T, "JAX, columns": lambda: np.asarray(by_columns(*columns)).T}


def _numba(case, terms):
    doubles = tuple(sympy.Float(1) * term for term in terms)  # numba needs one type; LLVM removes the factor
    row = numba.njit(sympy.lambdify([case.symbols], doubles, "math", cse=True))
    count = len(terms)

    @numba.njit(parallel=True)
    def whole(X):
        out = np.empty((len(X), count))
        for i in numba.prange(len(X)):
            for j, value in enumerate(row(X[i])):
                out[i, j] = value
        return out

    return lambda: whole(case.X)


def _by_column(case, functions):
    def work():
        out, columns = np.empty((len(case.X), len(functions)), order="F"), np.asfortranarray(case.X).T
        for j, function in enumerate(functions):
            function(columns, out[:, j])
        return out

    return work


def _numexpr(case, terms):
    def one(text):
        return lambda columns, out: numexpr.evaluate(text, dict(zip(case.phi.inputs, columns, strict=True)), out=out)

    return _by_column(case, [one(str(term.evalf(17)) if not term.is_number else "x1*0 + 1") for term in terms])


def _lambdify(case, terms):
    def one(function):
        return lambda columns, out: np.copyto(out, function(*columns))

    return _by_column(case, [one(sympy.lambdify(case.symbols, term, "numpy", cse=True)) for term in terms])


def _by_terms(case, terms, everyone):
    """Without `everyone` there is no numexpr: it cannot compile some of the other shapes."""
    makers = {"SymEngine": _symengine, "lambdify": _lambdify, "lambdify under numba": _numba}
    return {name: make(case, terms) for name, make in (makers | ({"numexpr": _numexpr} if everyone else {})).items()}


def transformers(case, *, everyone):
    stacked = lambda terms, like: jax.numpy.stack([jax.numpy.broadcast_to(term, like.shape) for term in terms])  # noqa: E731
    peers = _by_terms(case, case.terms, everyone) | _jax(case, case.terms, stacked)
    if case.degree:
        peers["PolynomialFeatures, order F"] = case.polynomial_features
    if everyone and case.degree:
        peers["PolynomialFeatures"] = lambda: PolynomialFeatures(case.degree).fit_transform(case.X)
    return peers


def predictors(case, weights, *, everyone):
    formula = case.phi.formula(weights).sympy()
    columns = _by_terms(case, [formula], everyone)
    flat = {name: lambda work=work: work().reshape(-1) for name, work in columns.items()}
    return flat | _jax(case, formula, lambda value, like: value)
