"""Fuel economy from weight: a line, a parabola and a cubic, each scored on cars that it has not seen.

Usage: python examples/cars.py [picture.png]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt

import symfeat as sf
from symfeat import plots

# The file is in order of year, so its last rows would be an unfair test. A random split is fair.
train, test = sf.split(Path(__file__).parent / "data/auto-mpg.csv", test=0.3, seed=0)

figure, axes = plt.subplots(1, 3, figsize=(11, 4.6), sharey=True, layout="constrained")
for degree, ax in zip([1, 2, 3], axes, strict=True):
    model = sf.fit(f"poly(weight, {degree})", train, "mpg")
    print(model.formula)
    print(f"  degree {degree}: RMSE {model.report.rmse:.2f} in training, {model.evaluate(test).rmse:.2f} on test")
    plots.curve(model, train, ax=ax)

figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "cars.png")
