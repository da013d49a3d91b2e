"""Which rows and columns go together, and what a column's type says of its levels."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf

import symfeat as sf
from symfeat.estimators import FeatureRegressor

ROWS = 60
random = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": random.normal(size=ROWS), "w": random.uniform(1, 3, ROWS), "firm": np.arange(ROWS) % 6})
FRAME["y"] = 1 + 2 * FRAME.x + random.normal(size=ROWS)
FORMS = ["pandas", "dict", "polars", "arrow", "parquet", "dask"]


def shuffled(rows):
    return rows.sample(frac=1, random_state=1)


@pytest.fixture
def in_form(tmp_path):
    def convert(frame, form):
        if form in ("csv", "parquet"):
            getattr(frame, f"to_{form}")(tmp_path / f"t.{form}", index=False)
            return tmp_path / f"t.{form}"
        makers = {"pandas": pd.DataFrame, "dict": dict, "polars": pl.from_pandas, "arrow": pa.table}
        return dd.from_pandas(frame, 3) if form == "dask" else makers[form](frame)

    with dask.config.set(scheduler="sync"):
        yield convert


@pytest.mark.parametrize(
    "index", [range(ROWS), [f"row {i}" for i in range(ROWS)], pd.MultiIndex.from_product([range(6), range(10)])]
)
def test_series_are_paired_by_index(index):
    frame = FRAME.set_axis(index)
    other, peer = shuffled(frame), smf.wls("y ~ x", frame, weights=frame.w)
    for data, terms in [(frame, "x"), (dict(frame), "x"), (frame.x, "x1"), ({"w": frame.w, "x": other.x}, "x")]:
        model = sf.fit(terms, data, other.y, sample_weight=other[["w"]], cluster=other.firm)
        expected = peer.fit(cov_type="cluster", cov_kwds={"groups": frame.firm})
        np.testing.assert_allclose([model.weights, model.standard_errors], [expected.params, expected.bse])
    model = sf.fit("x", frame, "y", sigma=other.w**-0.5)
    np.testing.assert_allclose(model.weights, peer.fit().params)
    assert model.evaluate(frame, other.y, sigma=other.w**-0.5).chi2 == pytest.approx(peer.fit().ssr)


def test_split_and_select_pair_by_index():
    other = shuffled(FRAME)
    train, test, y, _ = sf.split(FRAME, other.y, groups=other.firm)
    assert y.equals(train.y)
    assert set(train.firm).isdisjoint(test.firm)
    for option in ("folds", "groups", "stratify"):
        found, expected = (sf.select(["x"], FRAME, "y", **{option: rows.firm}).folds for rows in (other, FRAME))
        np.testing.assert_array_equal(found, expected)


def test_the_estimators_pair_by_position():
    other = shuffled(FRAME)
    found = FeatureRegressor("x").fit(FRAME[["x"]], other.y, sample_weight=other.w)
    assert found.coef_ == pytest.approx(np.polyfit(FRAME.x, other.y, 1, w=other.w**0.5)[0])


@pytest.mark.parametrize("index", [range(30), range(100, 130)], ids=["default", "unrelated"])
def test_an_index_that_says_nothing_pairs_by_position(index):
    frame = FRAME[::2]
    np.testing.assert_allclose(
        sf.fit("x", frame, frame.y.set_axis(index)).weights, smf.ols("y ~ x", frame).fit().params
    )


def test_labels_that_do_not_pair_one_to_one_are_refused():
    by_firm = FRAME.set_index("firm")
    for frame, target in [(by_firm, shuffled(by_firm.y)), (FRAME[1:-1], FRAME.y[2:])]:
        for arguments in [(frame, target), ({"x": frame.x, "y": target}, "y")]:
            with pytest.raises(sf.DataError, match=r"by position.*to_numpy.*by label"):
                sf.fit("x", *arguments)


@pytest.mark.parametrize("form", [*FORMS, "csv"])
def test_a_targets_namesake_is_left_out_only_if_it_holds_the_same_values(form, in_form):
    frame = pd.DataFrame({"x": FRAME.x, "price": FRAME.y.cumsum()})
    data, later = in_form(frame, form), frame.price.shift(-1)
    expected = smf.ols("later ~ x + price", frame.assign(later=later)).fit().params
    for terms in ("poly(1)", "~ ."):
        np.testing.assert_allclose(sf.fit(terms, data, later).weights, expected)
        assert sf.fit(terms, data, data.price if form == "dask" else frame.price).features.names == ["1", "x"]


def test_discover_keeps_a_namesake_with_other_values():
    assert sf.discover(FRAME[["x", "w"]], 3 * FRAME.w).best.predict({"x": [0], "w": [2]}) == pytest.approx(6)


ORDER = ["low", "mid", "unused", "high"]
GRADED = FRAME.assign(g=pd.Categorical(["high"] * 25 + ["mid", "high"] * 10 + ["low"] * 15, ORDER, ordered=True))


@pytest.mark.parametrize("form", [*FORMS, "unordered", "unordered parquet", "enum", "enum parquet"])
def test_levels_come_in_the_order_that_their_type_declares(form, in_form, tmp_path):
    if form.startswith("unordered"):
        data = in_form(GRADED.assign(g=GRADED.g.cat.as_unordered()), form.partition(" ")[2] or "pandas")
    elif form in ("polars", "enum", "enum parquet"):
        data = pl.from_pandas(GRADED).cast({"g": pl.String}).cast({"g": pl.Enum(ORDER)})
        if form == "enum parquet":
            data.write_parquet(data := tmp_path / "enum.parquet", row_group_size=20)
    else:
        data = in_form(GRADED, form)
    peer = smf.ols("y ~ g", GRADED.assign(g=GRADED.g.cat.remove_unused_categories())).fit()
    for terms in ("y ~ g", "onehot(g)"):
        model = pickle.loads(pickle.dumps(sf.fit(terms, data, "y")))
        assert model.features.names == ["1", 'g == "mid"', 'g == "high"']
        np.testing.assert_allclose(model.weights, peer.params)
    assert list(sf.fit("y = a[g] + b*x", data).constants) == ["a[low]", "a[mid]", "a[high]", "b"]
    assert list(sf.fit_each("x", data, "y", by="g")) == ["low", "mid", "high"]


def test_numbers_too_have_a_declared_order():
    frame = FRAME.assign(k=pd.Categorical(FRAME.firm % 3, [2, 0, 1]))
    np.testing.assert_allclose(sf.fit("y ~ k", frame).weights, smf.ols("y ~ k", frame).fit().params)
    assert list(sf.fit_each("x", frame, "y", by="k")) == [2, 0, 1]


def test_levels_that_are_coded_as_they_come_are_sorted(in_form):
    plain = GRADED.astype({"g": str})[::-1].reset_index(drop=True)
    arrow = pa.table({"g": pa.array(list(plain.g)).dictionary_encode(), "y": plain.y})
    polars = pl.from_pandas(plain).cast({"g": pl.Categorical})
    for data in (arrow, polars, in_form(plain, "dask").astype({"g": "category"})):
        assert sf.fit("y ~ g", data).features.names == ["1", 'g == "low"', 'g == "mid"']


def test_a_classifiers_labels_stay_sorted():
    frame = FRAME.assign(g=shuffled(GRADED.g).array)
    assert sf.fit("g ~ x", frame, method="logistic").classes.tolist() == ["high", "low", "mid"]


@pytest.mark.parametrize("has_gap", [False, True])
@pytest.mark.parametrize("form", [*FORMS, "csv"])
def test_a_true_or_false_input_has_no_slope(form, has_gap, in_form):
    frame = FRAME.assign(on=FRAME.firm > 2, dose=FRAME.firm % 2)
    if has_gap:
        frame["on"] = frame.on.astype(object if form == "dict" else "boolean").mask(frame.index == 0)
    model = pickle.loads(pickle.dumps(sf.fit("on, dose", in_form(frame, form), "y")))
    with pytest.raises(sf.FeatureError, match="'on' is true or false"):
        model.formula.diff("on")
    assert float(model.formula.diff("dose").sympy()) == pytest.approx(model.weights[2])


@pytest.mark.parametrize("form", ["pandas", "csv", "dask"])
def test_a_column_whose_gaps_drop_most_rows_is_named(form, in_form):
    data = in_form(FRAME.assign(w=FRAME.w.mask(FRAME.firm > 1), x=FRAME.x.mask(FRAME.firm > 2)), form)
    with pytest.warns(sf.SymfeatWarning, match="40 of 60 rows are dropped.*: the column 'w' has 40") as caught:
        model = sf.fit("x, w", data, "y")
    assert str(caught[0].message) in " ".join(model.summary().split())
    assert sf.fit("x, impute(w)", data, "y").report.dropped == 30


@pytest.mark.parametrize("rows", [1100, 4454])
def test_a_text_target_and_no_input(rows):
    frame = pd.DataFrame({"x": np.arange(rows) // 3 % 2, "y": np.where(np.arange(rows) % 3, "a", "b")})
    share = (frame.y == "b").mean()
    assert sf.fit("y ~ 1", frame, method="logistic").weights == pytest.approx([np.log(share / (1 - share))])
    assert sf.discover(frame, "y").best.predict_proba(frame)[0, 1] == pytest.approx(share)
