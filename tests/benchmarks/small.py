"""Warm fits of few rows of a data frame, with their standard errors. The fixed cost of a call is most of their time.

Every call gets a frame that nothing has seen before, so nothing is won by remembering rows.
"""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from timing import show

import symfeat as sf

REGIONS = ["centre", "coast", "east", "north", "south", "west"]


class Job(NamedTuple):
    terms: str
    formula: str  # the right side in statsmodels' notation
    inputs: Callable  # makes the columns from a random generator and a number of rows
    by_hand: Callable  # makes the columns of the design matrix from the frame's arrays, with no constant

    def frame(self, random, rows, is_binary):
        columns = self.inputs(random, rows)
        first = np.nan_to_num(next(iter(columns.values())))
        y = (first - first.mean()) / first.std() + random.logistic(size=rows)
        return pd.DataFrame(columns | {"y": (y > 0) * 1.0 if is_binary else y})

    def matrix(self, frame):
        """The target and the design matrix, on the complete rows."""
        arrays = {name: frame[name].array if name == "region" else frame[name].to_numpy() for name in frame.columns}
        y = arrays.pop("y")
        matrix = np.column_stack([np.ones(len(y)), *self.by_hand(**arrays)])
        if self.inputs is not _with_gaps:
            return y, matrix
        complete = ~np.isnan(matrix).any(axis=1)
        return y[complete], matrix[complete]


def _normal(random, rows):
    return dict(zip(("a", "b", "c"), random.normal(size=(3, rows)), strict=True))


def _from_one_to_two(random, rows):
    return dict(zip(("a", "b", "c"), random.uniform(1, 2, (3, rows)), strict=True))


def _people(random, rows):
    region = random.permutation(np.resize(REGIONS, rows))
    return {"age": random.integers(18, 70, rows), "income": random.lognormal(10, 0.5, rows), "region": region}


def _with_gaps(random, rows):
    values = np.where(random.random((4, rows)) < 0.03, np.nan, random.gamma(4, size=(4, rows)))
    return dict(zip(("a", "b", "c", "d"), values, strict=True))


def _dummies(region):
    codes, levels = region.factorize()
    places = {level: code for code, level in enumerate(levels.tolist())}
    return [codes == places[level] for level in REGIONS[1:]]


JOBS = {
    "powers and sines": Job(
        "poly(2), sin(_)",
        "a + b + c + I(a**2) + a:b + a:c + I(b**2) + b:c + I(c**2) + np.sin(a) + np.sin(b) + np.sin(c)",
        _normal,
        lambda a, b, c: [a, b, c, a * a, a * b, a * c, b * b, b * c, c * c, np.sin(a), np.sin(b), np.sin(c)],
    ),
    "ill-conditioned": Job(
        "1, _, poly(a, b, 2), log(_), cos(_)",
        "a + b + c + I(a**2) + a:b + I(b**2) + np.log(a) + np.log(b) + np.log(c) + np.cos(a) + np.cos(b) + np.cos(c)",
        _from_one_to_two,
        lambda a, b, c: [a, b, c, a * a, a * b, b * b, *np.log([a, b, c]), *np.cos([a, b, c])],
    ),
    "a category": Job(
        "onehot(region), poly(age, 2), log(income)",
        "region + age + I(age**2) + np.log(income)",
        _people,
        lambda age, income, region: [*_dummies(region), age, age * age, np.log(income)],
    ),
    "gaps": Job(
        "a, b, a*b, log(c), sqrt(d)",
        "a*b + np.log(c) + np.sqrt(d)",
        _with_gaps,
        lambda a, b, c, d: [a, b, a * b, np.log(c), np.sqrt(d)],
    ),
    "R's notation": Job(
        "y ~ region*age + log(income)",
        "region*age + np.log(income)",
        _people,
        lambda age, income, region: [*(d := _dummies(region)), age, np.log(income), *(each * age for each in d)],
    ),
}


def _contenders(job, is_binary):
    """Each takes a frame, its target and its design matrix, and gives the weights and their errors."""
    method, target = sf.Logistic() if is_binary else sf.LeastSquares(), None if "~" in job.terms else "y"
    by_formula, by_matrix, options = (smf.logit, sm.Logit, {"disp": False}) if is_binary else (smf.ols, sm.OLS, {})

    def ours(frame, *_):
        model = sf.fit(job.terms, frame, target, method=method)
        return model.weights, model.standard_errors

    def theirs(model):
        result = model.fit(**options)
        return result.params, result.bse

    return {
        "symfeat": ours,
        "formula": lambda frame, *_: theirs(by_formula(f"y ~ {job.formula}", frame)),
        "matrix made from the frame": lambda frame, *_: theirs(by_matrix(*job.matrix(frame))),
        "matrix ready made": lambda _, y, matrix: theirs(by_matrix(y, matrix)),
    }


def race_small(name, rows, is_binary=False, turns=12, calls=15):
    job, random = JOBS[name], np.random.default_rng(0)
    contenders = _contenders(job, is_binary)
    sf.FeatureMap("x1").transform([1.0], backend="numba")  # This loads the kernel, as a long loop of fits would.

    def fresh():
        frame = job.frame(random, rows, is_binary)
        return frame, *job.matrix(frame.copy())

    # The contenders order their terms differently, so each is checked with its weights sorted.
    arguments = fresh()
    expected, *others = (np.array(work(*arguments)) for work in contenders.values())
    for found in others:
        np.testing.assert_allclose(found[:, found[0].argsort()], expected[:, expected[0].argsort()], rtol=1e-5)
    best = dict.fromkeys(contenders, np.inf)
    for _ in range(turns):
        for contender, work in contenders.items():
            times = []
            for arguments in [fresh() for _ in range(calls)]:
                start = time.perf_counter()
                work(*arguments)
                times.append(time.perf_counter() - start)
            best[contender] = min(best[contender], statistics.median(times))
    show(f"{'logistic' if is_binary else 'least squares'}, {name}, {rows:,} rows", best)


def small_fits():
    for is_binary in (False, True):
        for rows in (100, 1000, 10_000):
            for name in JOBS:
                race_small(name, rows, is_binary)
