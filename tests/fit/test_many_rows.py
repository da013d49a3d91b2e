"""Fits of several batches, whose rows are picked out once, and whose sums are long enough for BLAS to share out."""

import operator

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import threadpoolctl
from statsmodels.api import families

import symfeat as sf
from symfeat._data.adapters import as_table
from symfeat._rows import sample as module
from symfeat._rows.sample import Sample

ROWS = 30_000


@pytest.fixture
def frame(monkeypatch):
    """It has gaps and weights of 0, and takes several batches."""
    monkeypatch.setattr(module, "_VALUES_PER_BATCH", 1 << 13)
    random = np.random.default_rng(0)
    x, g = random.uniform(1, 3, ROWS), random.choice(["a", "b", "c"], ROWS)
    data = pd.DataFrame({"x": x, "g": g, "y": random.poisson(x + (g == "b")), "w": random.integers(0, 9, ROWS)})
    data.loc[::11, "x"] = data.loc[5::13, "g"] = np.nan
    return data


@pytest.mark.parametrize(("method", "family"), [("least-squares", families.Gaussian), ("poisson", families.Poisson)])
def test_rows_that_are_picked_once_give_the_fit_of_statsmodels(frame, spy, method, family):
    picked = spy(Sample, "picked")
    model = sf.fit("y ~ g + log(x)", frame, method=method, sample_weight="w")
    used = frame.dropna().query("w > 0")
    expected = smf.glm("y ~ g + np.log(x)", used, family=family(), freq_weights=used.w).fit()
    np.testing.assert_allclose(model.weights, expected.params, rtol=1e-7, atol=1e-9)
    assert (model.report.rows, model.report.dropped) == (len(used), ROWS - len(frame.dropna()))
    numbers = picked[0].reduce(lambda batch: [batch.numbers], operator.add)
    assert picked[0].census.held
    assert len(numbers) > 1
    np.testing.assert_array_equal(np.concatenate(numbers), used.index)


def test_folds_that_are_picked_once_give_the_errors_of_statsmodels(frame):
    frame["fold"] = np.arange(ROWS) % 3
    choice = sf.select(["x", "x, log(x)"], frame, "y", method="poisson", groups="fold", folds=3, metric="rmse")
    used, squares = frame.dropna(subset="x"), 0
    for fold in range(3):
        training, held = used[used.fold != fold], used[used.fold == fold]
        fitted = smf.glm("y ~ x", training, family=families.Poisson()).fit()
        squares += ((held.y - fitted.predict(held)) ** 2).sum()
    assert choice.table[0].validation_error == pytest.approx(np.sqrt(squares / len(used)), rel=1e-8)


@pytest.mark.parametrize("terms", ["log(x)", "scale(log(x))", "x, offset(log(x))"])
def test_an_error_gives_the_number_that_the_row_has_in_the_data(frame, terms):
    frame.loc[[3, 29_000], ["x", "w"]] = [[0, 0], [0, 1]]
    with pytest.raises(sf.DataError, match="-inf in row 29000 "):
        sf.fit(terms, frame, "y", sample_weight="w")


def blas_threads():
    return {each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"}


def test_one_long_batch_holds_blas_to_one_thread():
    with threadpoolctl.threadpool_limits(2):
        assert as_table(np.zeros(12_000)).scan(["x1"], lambda _: blas_threads(), operator.or_, 10**6) == {1}


@pytest.mark.parametrize("method", ["least-squares", "huber", "quantile"])
def test_the_threads_of_blas_do_not_change_a_fit_of_few_terms(method):
    x, noise = np.random.default_rng(0).normal(size=(2, 12_000))

    def results(threads):
        with threadpoolctl.threadpool_limits(threads):
            model = sf.fit("x1", x, x + noise, method=method)
            return [*model.weights, *model.standard_errors]

    assert results(1) == results(2)
