"""Terms need not be powers. With sin, cos, exp and sigmoid the model is still linear in its weights.

Usage: python examples/functions.py [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import symfeat as sf
from symfeat import plots

random = np.random.default_rng(0)
x = random.uniform(-6, 3, 200)
y = 1 + 2 * np.sin(x) - np.cos(x) + 0.3 * np.exp(x) - 4 / (1 + np.exp(-x)) + random.normal(0, 0.3, 200)
data = {"x": x, "y": y}

model = sf.fit("sin(x), cos(x), exp(x), sigmoid(x)", data, "y")
print("truth: y = 1 + 2*sin(x) - cos(x) + 0.3*exp(x) - 4*sigmoid(x)")
print("fit:  ", model.formula)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
plots.curve(model, data, band="observation", ax=left)
plots.residuals(model, data, along="x", ax=right)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "functions.png")
