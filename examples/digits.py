"""Is this handwritten digit a 1? A linear and a cubic classifier on two features, intensity and symmetry.

Usage: python examples/digits.py [picture.png] [--features FILE]
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import symfeat as sf
from symfeat import plots

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("picture", nargs="?", default="digits.png")
parser.add_argument("--features", metavar="FILE", help="columns digit, intensity and symmetry, with no header")
options = parser.parse_args()

if options.features:
    digit, intensity, symmetry = np.loadtxt(options.features, unpack=True)
else:
    from sklearn.datasets import load_digits

    bundled = load_digits()
    digit, images = bundled.target, bundled.images / 16  # 8 by 8 pixels, from 0 (paper) to 1 (ink)
    intensity = images.mean(axis=(1, 2))
    symmetry = -np.abs(images - images[:, :, ::-1]).mean(axis=(1, 2))  # 0 for an image equal to its mirror image

digits = {"intensity": intensity, "symmetry": symmetry, "digit": np.where(digit == 1, "1", "other")}
train, test = sf.split(digits, test=0.3, seed=0, stratify="digit")
print(f'always "other": {np.mean(digit == 1):.2%} wrong')

figure, axes = plt.subplots(1, 2, figsize=(9, 4.4), layout="constrained")
for name, degree, ax in zip(["linear", "cubic"], [1, 3], axes, strict=True):
    model = sf.fit(f"poly(intensity, symmetry, {degree})", train, "digit", method=sf.Perceptron(pocket=True))
    result = f"{name}: {model.report.error_rate:.2%} wrong in training, {model.evaluate(test).error_rate:.2%} on test"
    print(result)
    plots.boundary(model, train, ax=ax).set_title(result, fontsize=10)

figure.savefig(options.picture)
