"""Fitting and selecting, beside the peers."""

import warnings

import numpy as np
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from timing import race, race_to_minimum

import symfeat as sf


def normal_equations(Z, y):
    return np.linalg.solve(Z.T @ Z, Z.T @ y)


def race_least_squares(title, case, data, transformers):
    peers = {
        f"{name} and normal equations": lambda work=work: normal_equations(work(), case.y)
        for name, work in transformers.items()
    }
    peers["SymEngine and Ridge"] = lambda: (
        Ridge(1e-9, fit_intercept=False, copy_X=False).fit(transformers["SymEngine"](), case.y).coef_
    )
    Z = case.phi.transform(case.X)
    with warnings.catch_warnings(action="ignore"):
        race_to_minimum(
            title,
            lambda: sf.fit(case.phi, data, case.y).weights,
            peers,
            lambda weights: np.sum((Z @ weights - case.y) ** 2),
            rtol=1e-8,
            seconds=0.3,
        )


def race_logistic(title, case, transform, *, rtol, solvers=("lbfgs", "newton-cholesky", "newton-cg")):
    y = (case.signal / 5 > np.random.default_rng(1).logistic(size=len(case.X))) * 1
    Z = transform()

    def by(make):
        return lambda: np.ravel(make().fit(transform(), y).coef_)

    peers = {
        name: by(lambda n=name: LogisticRegression(C=np.inf, solver=n, tol=1e-6, fit_intercept=False, max_iter=200))
        for name in solvers
    }
    peers["glum"] = by(lambda: GeneralizedLinearRegressor(family="binomial", alpha=0, fit_intercept=False))
    with warnings.catch_warnings(action="ignore"):
        race_to_minimum(
            title,
            lambda: sf.fit(case.phi, case.X, y, method=sf.Logistic()).weights,
            peers,
            lambda weights: np.logaddexp(0, (1 - 2 * y) * (Z @ weights)).sum(),
            rtol=rtol,
        )


def race_selection(title, *, inputs, rows, degrees):
    X = np.random.default_rng(0).normal(size=(rows, inputs))
    y = np.sin(X).sum(axis=1) + np.random.default_rng(1).normal(size=rows)
    maps = [f"poly({k})" for k in range(1, degrees + 1)]
    folds = PredefinedSplit(sf.select(maps, X, y).folds)

    def search(jobs):
        pipeline = make_pipeline(PolynomialFeatures(order="F", include_bias=False), Ridge(1e-9, copy_X=False))
        grid = GridSearchCV(
            pipeline,
            {"polynomialfeatures__degree": range(1, degrees + 1)},
            cv=folds,
            scoring="neg_mean_squared_error",
            n_jobs=jobs,
        )
        return np.sqrt(-grid.fit(X, y).cv_results_["mean_test_score"])

    peers = {"GridSearchCV": lambda: search(1), "GridSearchCV, all cores": lambda: search(-1)}
    race(title, lambda: [row.validation_error for row in sf.select(maps, X, y).table], peers, rtol=1e-6)
