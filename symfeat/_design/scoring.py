"""Sums that say how well some scores match a target."""

import operator
from dataclasses import dataclass

import numpy as np

from symfeat._data.table import Floats
from symfeat._design.sample import Batch, Sample
from symfeat._language.nodes import Node


@dataclass(frozen=True)
class Residuals:
    squares: float
    total: float  # of squares about the target's mean
    error_rate: float | None  # of the score's sign, if every target is -1 or 1


def residuals(sample: Sample, score: Node, target: Node, offset: float) -> Residuals:
    """`offset` is any number near the targets, which keeps their variance from cancelling."""

    def summarise(batch: Batch) -> Floats:
        scores, values = batch.values(score), batch.values(target)
        batch.check_finite([target], values, "target")
        weight = np.ones(len(values)) if batch.weight is None else batch.weight
        near = values - offset
        parts = [(values - scores) ** 2, near, near**2, (scores >= 0) != (values > 0), np.abs(values) != 1]
        return np.array([weight @ part for part in parts])

    squares, first, second, errors, not_labels = sample.reduce(summarise, operator.add).tolist()
    weight = sample.census.weight
    return Residuals(squares, second - first * first / weight, None if not_labels else errors / weight)
