"""Correct digits on NIST's certified problems: `python tests/benchmarks/accuracy.py FOLDER`, with their .dat files."""

import sys
import warnings
from pathlib import Path

import numpy as np
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

import symfeat as sf

sys.path.insert(0, str(Path(__file__).parent.parent))
from helpers import NIST, read_nist


def digits(found, certified):
    """Of the worst value. The certified ones have 15."""
    known = certified != 0
    if not known.any():
        return "-"
    worst = np.abs(np.asarray(found)[known] / certified[known] - 1).max()
    return f"{np.clip(-np.log10(max(worst, 1e-15)), 0, 15) + 0.0:.1f}"


warnings.simplefilter("ignore")
print("| Set | symfeat | scikit-learn | statsmodels | NumPy | symfeat, errors | statsmodels, errors |")
print("|---|---|---|---|---|---|---|")
for name, terms in NIST.items():
    X, y, weights, errors, _ = read_nist(Path(sys.argv[1], f"{name}.dat"))
    intercept = terms != "x1"
    ours = sf.fit(terms, X, y, intercept=intercept)
    Z = ours.features.transform(X)
    linear = LinearRegression(fit_intercept=intercept).fit(Z[:, intercept:], y)
    ols = sm.OLS(y, Z).fit()
    one_polynomial = intercept and X.shape[1] == 1
    plain = (
        np.polynomial.Polynomial.fit(X[:, 0], y, len(weights) - 1).convert().coef
        if one_polynomial
        else np.linalg.lstsq(Z, y)[0]
    )
    found = [ours.weights, [linear.intercept_] * intercept + [*linear.coef_], ols.params, plain]
    cells = [digits(values, weights) for values in found] + [digits(e, errors) for e in (ours.standard_errors, ols.bse)]
    print(f"| {name} | {' | '.join(cells)} |")
