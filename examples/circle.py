"""No line separates a disc from its surroundings. Among the squares of the inputs, one does.

Usage: python examples/circle.py [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import symfeat as sf
from symfeat import plots

X = np.random.default_rng(0).uniform(-1, 1, (150, 2))
y = np.where(X[:, 0] ** 2 + X[:, 1] ** 2 > 0.6, 1, -1)

# The perceptron stops once no row is wrong.
model = sf.fit("x1**2, x2**2", X, y, method=sf.Perceptron())
print(f"boundary: {model.formula.boundary()}")
print(f"error rate: {model.report.error_rate:.0%}")

plots.boundary(model, X, y, space="both")
plt.savefig(sys.argv[1] if len(sys.argv) > 1 else "circle.png")
