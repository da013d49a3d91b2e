"""A summary stays short, and says what it leaves out."""

import numpy as np
from sklearn.linear_model import Lasso

import symfeat as sf

RANDOM = np.random.default_rng(0)


def test_a_wide_category_takes_one_line_and_a_narrow_one_a_line_for_each_level():
    data = {"firm": np.arange(600) % 30, "g": np.arange(600) // 200, "x": RANDOM.normal(size=600)}
    data["n"] = RANDOM.poisson(np.exp(1 + 0.3 * data["x"]))
    model = sf.fit("x, onehot(g), onehot(firm)", data, "n", method="poisson")
    summary, own = model.summary(), model.weights[4:]
    assert f"onehot(firm): 29 weights from {own.min():.4g} to {own.max():.4g}\n" in summary
    assert "firm ==" not in summary
    assert summary.count("g == 2") == 2  # among the weights, and among the ratios
    assert len(model.table) == 33


def test_the_zeros_of_a_lasso_are_counted():
    X = RANDOM.normal(size=(200, 12))
    y = 3 * X[:, 0] - 2 * X[:, 5] + RANDOM.normal(size=200)
    summary = sf.fit("_", X, y, method=sf.LeastSquares(l1=60)).summary()
    kept = np.flatnonzero(Lasso(alpha=60 / 200).fit(X, y).coef_)
    assert [line.split()[0] for line in summary.splitlines() if line.startswith("x")] == [f"x{i + 1}" for i in kept]
    assert f"Not shown: {12 - len(kept)} weights that the lasso set to 0." in summary
