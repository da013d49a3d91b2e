"""A higher degree always fits the training rows better. Only held-out rows show when it is fitting the noise.

Usage: python examples/overfitting.py [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import symfeat as sf
from symfeat import plots

random = np.random.default_rng(0)


def measure(x: np.ndarray) -> dict[str, np.ndarray]:
    """A cubic, with noise."""
    return {"x": x, "y": 4 * x**3 - 3 * x + random.normal(0, 0.3, len(x))}


train, new = measure(np.linspace(-1, 1, 20)), measure(random.uniform(-1, 1, 1000))

choice = sf.select([f"poly(x, {degree})" for degree in range(1, 11)], train, "y", folds=5, seed=0)
print(choice.table)

figure, axes = plt.subplots(1, 3, figsize=(12, 4.2), layout="constrained")
for model, ax in zip([choice.best, sf.fit("poly(x, 16)", train, "y")], axes[:2], strict=True):
    degree = len(model.features) - 1
    print(f"degree {degree}: RMSE {model.report.rmse:.2f} in training, {model.evaluate(new).rmse:.2f} on new rows")
    plots.curve(model, train, band=None, ax=ax).set(title=f"Degree {degree}", ylim=(-2, 2))
plots.errors(choice, ax=axes[2])

figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "overfitting.png")
