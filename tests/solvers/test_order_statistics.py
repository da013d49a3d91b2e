"""Quantiles of rows that come in parts."""

import functools

import numpy as np
import pytest

from symfeat._solvers.order_statistics import values_reaching

KINDS = {
    "normal": lambda random: random.normal(size=5000),
    "close together": lambda random: 1e9 + random.normal(0, 1e-5, 5000),
    "all sizes": lambda random: random.choice([-1, 1], 5000) * 10 ** random.uniform(-320, 308, 5000),
    "ties": lambda random: random.choice([-2.5, 0, 0, 0, 7], 5000),
    "half tied": lambda random: np.maximum(random.normal(size=5000), 0),
}


@pytest.mark.parametrize("most_held", [3, 500, 5000])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_quantiles_are_those_of_numpy_and_few_rows_are_held(kind, is_weighted, most_held):
    random = np.random.default_rng(0)
    values, weights = KINDS[kind](random), random.integers(1, 9 if is_weighted else 2, 5000) / 4
    parts, held = [(values[rows], weights[rows]) for rows in np.array_split(random.permutation(5000), 7)], [0]

    def reduce(summarise, merge):
        summary = functools.reduce(merge, map(summarise, parts))
        held.append(sum(len(own) for own, _ in summary) if isinstance(summary, list) else 0)
        return summary

    for shares in np.array([0.5]), np.arange(257) / 256:
        found = values_reaching(reduce, lambda part: part, shares * weights.sum(), 5000, most_held)
        np.testing.assert_array_equal(found, np.quantile(values, shares, weights=weights, method="inverted_cdf"))
    assert max(held) <= most_held
