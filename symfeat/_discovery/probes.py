"""Telling whether a formula has a pole or an extreme value in or near the data."""

import math

import numpy as np

from symfeat._discovery import trees
from symfeat._discovery.functions import BRACKET
from symfeat._discovery.observations import Observations, are_binary
from symfeat._discovery.trees import INPUT, Factor, Sum, Term

_PROBES = 256  # There are so many of each kind.
_MARGIN = 0.15  # They reach this share of an input's range beyond each end.
_LEAST_POWER, _MOST_POWER = 0.1, 6
_WIDEST_ARGUMENT = 40.0  # Over a wider range tanh is a step, and sin is noise.


class Probes:
    """A probe is a row with one input moved, a point between two rows, or a point anywhere in the rows' box."""

    def __init__(self, rows: Observations, seed: int) -> None:
        rng = np.random.default_rng(seed)
        inputs = rows.inputs
        low, high = inputs.min(axis=1, keepdims=True), inputs.max(axis=1, keepdims=True)
        margin = _MARGIN * (high - low)
        is_binary = are_binary(inputs)[:, None]
        # An input that keeps its sign in the data keeps it here too.
        least, most = np.where(low < 0, low - margin, np.maximum(low - margin, 0.7 * low)), high + margin
        box = least + (most - least) * np.clip(rng.uniform(-0.3, 1.3, (len(inputs), _PROBES)), 0, 1)
        inside = low + (high - low) * rng.random(box.shape)
        first, second, moved = (inputs[:, rng.integers(len(rows), size=_PROBES)] for _ in range(3))
        numbers = np.flatnonzero(~is_binary) if not is_binary.all() else np.arange(len(inputs))
        which = np.resize(numbers, _PROBES), np.arange(_PROBES)
        moved[which] = box[which]
        between = first + rng.random(_PROBES) * (second - first)
        extremes = inputs[:, np.r_[inputs.argmin(axis=1), inputs.argmax(axis=1)]]
        points = np.hstack([np.where(is_binary, first, each) for each in (box, inside, between, moved)] + [extremes])
        ones = np.ones(points.shape[1])
        self._fitter = Observations(points, 0 * ones, ones, ones > 0).fitter()
        bottom, top = float(rows.target.min()), float(rows.target.max())
        # A probability stays between 0 and 1 however far its log odds go.
        self._centre, self._reach = (top + bottom) / 2, math.inf if rows.has_classes else top - bottom

    def is_well_behaved(self, tree: Sum) -> bool:
        if _diverges(tree) or (values := self._fitter.evaluate(tree)).loss == math.inf:
            return False
        distances = np.abs(values.sums[0] - self._centre)
        # The box has corners that no row is near.
        inside, near = slice(_PROBES, None), slice(2 * _PROBES, None)
        if distances[near].max() > 1.5 * self._reach or distances[inside].max() > 4 * self._reach:
            return False
        for place, (_, part) in enumerate(trees.walk(tree), 1):
            if isinstance(part, Factor) and part.function is not INPUT:
                low, high = values.signs[place].min(), values.signs[place].max()
                # A root has no value once its argument changes sign.
                has_pole = low <= 0 <= high if part.power < 0 else part.power % 1 and low < 0 <= high
                has_scale = part.function not in (BRACKET, "relu", "log")
                if has_pole or (has_scale and np.ptp(values.sums[place, near]) > _WIDEST_ARGUMENT):
                    return False
        return True


def _diverges(tree: Sum) -> bool:
    """Tell whether the best constants are at infinity: a tiny power mimics a logarithm, and a huge one a step."""
    terms = (part for _, part in trees.walk(tree) if isinstance(part, Term) and part.factors)
    return not all(_LEAST_POWER <= max(abs(f.power) for f in term.factors) <= _MOST_POWER for term in terms)
