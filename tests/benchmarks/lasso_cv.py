"""`l1="cv"` against scikit-learn's LassoCV, on 150 terms and 100,000 rows."""

import numpy as np
from sklearn.linear_model import LassoCV
from timing import best_times, show

import symfeat as sf

ROWS = 100_000


def _race(title, terms, X):
    """A fifth of the terms matter. LassoCV gets its design matrix ready made, and half the rows are held out."""
    random = np.random.default_rng(1)
    design = sf.FeatureMap(terms).transform(X)
    design = np.ascontiguousarray(design[:, design.std(axis=0) > 0])
    count = design.shape[1]
    y = design @ (random.normal(size=count) * (random.random(count) < 0.2)) + 3 * random.normal(size=len(X))
    contenders = {
        "symfeat": lambda: sf.fit(terms, X[:ROWS], y[:ROWS], method=sf.LeastSquares(l1="cv")),
        "LassoCV": lambda: LassoCV().fit(design[:ROWS], y[:ROWS]),
    }
    show(f"{title}, {count} terms", best_times(contenders, seconds=1.0, least=2))
    for name, rows in {"symfeat": X, "LassoCV": design}.items():
        error = np.sqrt(np.mean((contenders[name]().predict(rows[ROWS:]) - y[ROWS:]) ** 2))
        print(f"    held-out RMSE of {name}: {error:.5f}")


def lasso_by_cross_validation():
    """The inputs are independent, which suits LassoCV best, as correlation slows its coordinate descent."""
    random = np.random.default_rng(0)
    _race("l1 by cross-validation, plain columns", "_", random.normal(size=(2 * ROWS, 150)))
    _race("l1 by cross-validation, degree 2", "poly(2)", random.normal(size=(2 * ROWS, 16)))
