"""A feature from what you know: years at one address help a credit limit, but only the first three.

Usage: python examples/saturating.py [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import symfeat as sf
from symfeat import plots

random = np.random.default_rng(0)
years = random.uniform(0, 12, 150)
customers = {"years": years, "credit": 2 + 1.5 * np.minimum(years, 3) + random.normal(0, 0.5, 150)}
train, test = sf.split(customers, seed=0)

# Both models have two weights, so the better feature costs nothing in generalisation.
figure, axes = plt.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
for feature, ax in zip(["years", "min(years, 3)"], axes, strict=True):
    model = sf.fit(feature, train, "credit")
    print(f"{model.formula}   (test RMSE {model.evaluate(test).rmse:.2f})")
    plots.curve(model, train, ax=ax)

figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "saturating.png")
