import math
import multiprocessing
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import threadpoolctl
from helpers import expressions, python
from hypothesis import given
from hypothesis import strategies as st

import symfeat as sf
from symfeat._data.threads import thread_count
from symfeat._engine.cpu.engine import _MatrixCall

NAN = math.nan


@pytest.mark.parametrize(
    ("term", "x", "expected"),
    [
        ("1", [5, 6], [1, 1]),
        ("x**6", [5100], [1.7596287801e22]),
        ("x**-2", [2], [0.25]),
        ("(x - 1e8)**2", [1e8 + 1], [1]),
        ("exp(-(x - 30)**2)", [30], [1]),
        ("exp(x - 1000.0)", [1000], [1]),
        ("sigmoid(x)", [800, -800], [1, 0]),
        ("softplus(x)", [800], [800]),
        ("tanh(x)", [1e-10], [1e-10]),
        ("sin(x)", [1e22], [math.sin(1e22)]),
        ("exp(x)", [-745, 710], [5e-324, math.inf]),
        ("log(x)", [5e-324, 0], [math.log(5e-324), -math.inf]),
        ("sqrt(x)**2", [-4], [NAN]),
        ("exp(log(x))", [-4], [NAN]),
        ("x**(1/3)", [-8], [NAN]),
        ("cbrt(x)", [-8], [-2]),
        ("max(x, 0)", [NAN], [NAN]),
        ("x > 1", [NAN], [NAN]),
        ("floor(x)", [NAN], [NAN]),
        ("min(x, 3)", [5], [3]),
        ("min(x, 4, 3, 7)", [5], [3]),
        ("clip(x, 0.3, 3)", [5], [3]),
        ("where(x < 3, x, 3)", [5], [3]),
        ("where(x > 0, log(x), 0)", [-1, NAN], [0, NAN]),
        ("0.30000000000000004*x", [1], [0.30000000000000004]),
        ("x + 1e16 - 1e16", [1], [0]),
    ],
)
def test_terms_are_computed_as_written(term, x, expected, backend):
    np.testing.assert_array_equal(sf.FeatureMap(term).transform({"x": np.array(x)}, backend=backend)[:, 0], expected)


@pytest.mark.parametrize(
    ("one", "other", "power"), [("x**2", "x*x", 2), ("x**0.5", "sqrt(x)", 0.5), ("relu(x)", "max(x, 0)", 1)]
)
def test_waves_of_one_angle_that_is_spelt_in_two_ways(one, other, power, backend):
    x = np.linspace(0.5, 3, 50)
    found = sf.FeatureMap(f"sin({one}), x*cos({one}), sin({other}), cos({other})").transform({"x": x}, backend=backend)
    sine, cosine = np.sin(x**power), np.cos(x**power)
    np.testing.assert_allclose(found, np.column_stack([sine, x * cosine, sine, cosine]), atol=1e-14)


def test_a_difference_is_taken_before_its_exponential(backend):
    assert sf.FeatureMap("exp(x1 - x2)").transform([[800, 799]], backend=backend)[0, 0] == pytest.approx(math.e, 3e-16)


def test_a_zero_in_a_large_array_spoils_only_its_row(backend):
    x = np.arange(-100_000.0, 100_001.0)
    with np.errstate(divide="ignore"):
        expected = np.column_stack([1 / x**2, 1 / x])
    np.testing.assert_allclose(sf.FeatureMap("x1**-2, 1/x1").transform(x, backend=backend), expected, rtol=3e-16)


@given(
    st.lists(
        expressions(
            [
                "-({})",
                "sin({})",
                "cos({})",
                "tanh({})",
                "sigmoid({})",
                "softplus({})",
                "atan({})",
                "abs({})",
                "relu({})",
                "sin({})**5",
                "log(1 + ({})**2)",
                "exp(cos({}))",
                "sqrt(1 + abs({}))",
            ],
            [
                "{} + {}",
                "{} - {}",
                "({})*cos({})",
                "({})/(2 + sin({}))",
                "min({}, {})",
                "where(x1 > x2, {}, {})",
                "clip({}, {}, 2)",
            ],
        ),
        min_size=1,
        max_size=6,
    ),
    st.sampled_from([1, 31, 33, 1500]),
)
def test_engines_and_source_agree_on_random_terms(terms, rows):
    phi = sf.FeatureMap(terms, inputs=3)
    X = np.random.default_rng(rows).normal(size=(rows, 3))
    reference, namespace = phi.transform(X, backend="numpy"), {}
    exec(phi.source(), namespace)
    np.testing.assert_allclose(phi.transform(X, backend="numba"), reference, rtol=1e-12, atol=1e-12)
    np.testing.assert_allclose(namespace["features"](*X.T), reference, rtol=1e-12, atol=1e-12)


def test_source_keeps_names_and_labels_as_text():
    data = {"np": [1.0, 2.0], "a b\n": [3.0, 4.0], "class": ['it\'s "x"', None]}
    phi = sf.FeatureMap('np*`a b\n`, erf(np), class == "it\'s ""x"""')
    namespace = {}
    exec(phi.source(), namespace)
    np.testing.assert_allclose(namespace["features"](*data.values()), [[3, math.erf(1), 1], [8, math.erf(2), NAN]])


def test_any_layout_or_type_gives_the_same_values(backend):
    X = np.random.default_rng(0).integers(-9, 9, (3001, 3)).astype(float)
    phi = sf.FeatureMap("poly(2), sin(_)", inputs=3)
    frozen = X.copy()
    frozen.flags.writeable = False
    unaligned = np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)
    packed = np.rec.fromarrays([np.zeros(len(X), "i1"), *X.T], names="pad,x1,x2,x3")
    layouts = [
        frozen,
        unaligned,
        packed,
        np.asfortranarray(X),
        np.repeat(X, 2, axis=0)[::2],
        X[::-1].copy()[::-1],
        X.tolist(),
    ]
    for same in [*layouts, *(X.astype(kind) for kind in ("f4", "f2", "i1", "i8", ">f8", "g", "O"))]:
        np.testing.assert_array_equal(phi.transform(same, backend=backend), phi.transform(X, backend=backend))
    assert phi.transform(X[:0], backend=backend).shape == (0, len(phi))
    repeated = phi.transform(np.broadcast_to(X[0], X.shape), backend=backend)
    assert (repeated == phi.transform(X, backend=backend)[0]).all()


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pd.DataFrame,
        pl.DataFrame,
        pl.LazyFrame,
        pa.table,
        pa.record_batch,
        lambda c: pd.DataFrame(c).convert_dtypes(),
    ],
)
def test_tables_are_matched_by_name(make, backend):
    table = make({"g": ["u", None, "v"], "b": [1, None, 3], "a": [0.5, 1.5, 2.5], "on": [True, False, None]})
    result = sf.FeatureMap('a*b, g == "v", on, a').transform(table, backend=backend)
    np.testing.assert_array_equal(result, [[0.5, 0, 1, 0.5], [NAN, NAN, 0, 1.5], [7.5, 1, NAN, 2.5]])
    assert sf.FeatureMap("_").bind(table).names == ["b", "a", "on"]


@pytest.mark.parametrize(
    "column",
    [
        np.ma.array([1, 9, 3], mask=[0, 1, 0]),
        [Decimal(1), None, Decimal(3)],
        pd.Series([1, pd.NA, 3], dtype=object),
        pd.Series([1, None, 3], dtype="category"),
        pd.array([1, None, 3], dtype="Int8"),
        pl.Series([1, None, 3], dtype=pl.UInt8),
        pa.array([1, None, 3]),
    ],
)
def test_missing_values_of_every_library_are_nan(column):
    np.testing.assert_array_equal(sf.FeatureMap("2*x").transform({"x": column})[:, 0], [2, NAN, 6])


def test_arrays_go_by_number_or_by_the_order_of_inputs():
    assert sf.FeatureMap("x3, x1").transform([[1, 2, 3, 4]]).tolist() == [[3, 1]]
    assert sf.FeatureMap("b - a").transform([[1, 5]]).tolist() == [[-4]]
    assert sf.FeatureMap("b - a", inputs=["a", "b"]).transform([[1, 5]]).tolist() == [[4]]
    assert sf.FeatureMap("x2").transform(pd.DataFrame([[1, 5]])).tolist() == [[5]]


@pytest.mark.parametrize(
    ("phi", "data", "message"),
    [
        (sf.FeatureMap("x3"), np.ones((2, 2)), "no x3"),
        (sf.FeatureMap("x3").bind(np.ones((1, 3))), np.ones((2, 2)), "no x3"),
        (sf.FeatureMap("poly(2)", inputs=2), np.ones((2, 3)), "3 columns, but the map expects 2"),
        (sf.FeatureMap("a*b"), np.ones(2), "one row as"),
        (sf.FeatureMap("t*x1"), np.ones((2, 2)), "unclear which column"),
        (sf.FeatureMap("weight", inputs=["weight"]), {"weigth": [1]}, "Did you mean 'weigth'"),
        (sf.FeatureMap("x1"), np.ones((2, 2, 2)), "shape"),
        (sf.FeatureMap("x1"), [[1, 2], [3]], "different lengths"),
        (sf.FeatureMap("x1"), None, "must be an array"),
        (sf.FeatureMap("x1"), np.array([1j]), "real numbers"),
        (sf.FeatureMap("a"), {"a": [1, 2], "b": [1]}, "differ in length"),
        (sf.FeatureMap("a"), {"a": ["1", "2", "3", "?"]}, r"because of '\?'"),
        (sf.FeatureMap("a"), {"a": [1, "?"]}, r"row 1 .* '\?'"),
        (sf.FeatureMap("log(a)"), {"a": ["u", "v"]}, "holds text"),
        (sf.FeatureMap('a == "1"'), {"a": [1, 2]}, "holds numbers"),
        (sf.FeatureMap("a"), pd.DataFrame({"a": pd.to_datetime(["2020-01-01"])}), "dates"),
        (sf.FeatureMap("a"), pd.DataFrame([[1, 2]], columns=["a", "a"]), "Several columns"),
    ],
)
def test_bad_data_is_explained(phi, data, message):
    with pytest.raises(sf.DataError, match=message):
        phi.transform(data)


LARGE = np.random.default_rng(0).normal(size=(300_001, 3))
PHI = sf.FeatureMap("poly(2), exp(_)", inputs=3)


def checksum(_=None):
    return PHI.transform(LARGE).sum(), sf.fit(PHI, LARGE, np.sin(LARGE[:, 0])).weights.tolist()


def test_large_outputs_are_right_in_every_row():
    np.testing.assert_allclose(PHI.transform(LARGE), PHI.transform(LARGE, backend="numpy"), rtol=5e-16)


def test_the_number_of_threads_changes_nothing(monkeypatch):
    results = []
    for count in "137":
        monkeypatch.setenv("SYMFEAT_THREADS", count)
        results.append(checksum())
    assert results[0] == results[1] == results[2]


def test_python_threads_can_share_a_map():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(checksum, range(6))) == [checksum()] * 6


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_go_on():
    expected = checksum()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(checksum, range(2)).get(timeout=120) == [expected] * 2


def test_a_map_pickles_and_is_not_changed_through_its_names():
    PHI.names.clear()
    assert pickle.loads(pickle.dumps(PHI)).names == PHI.names != []


def test_the_short_way_for_small_matrices_gives_the_same_bits_and_warnings(spy, use_engine):
    use_engine("numba")
    model = sf.fit("poly(x3, x1, 3), exp(x2)", LARGE[:2000], LARGE[:2000].sum(axis=1) ** 2)
    whole, direct = model.predict(LARGE), spy(_MatrixCall, "__call__")
    for rows in (LARGE[:1], LARGE[:77:3], np.asfortranarray(LARGE[:50]), LARGE[:50].copy()[::-1]):
        np.testing.assert_array_equal(
            model.predict(rows), model.predict({f"x{i + 1}": c for i, c in enumerate(rows.T)})
        )
    assert model.predict(LARGE[5:6]) == whole[5]
    np.testing.assert_array_equal(PHI.transform(LARGE[:1000]), PHI.transform(LARGE, backend="numba")[:1000])
    assert [result is not None for result in direct] == [True] * 6
    with pytest.warns(sf.SymfeatWarning, match="'x2' reaches -99"):
        model.predict(np.array([[0.0, -99, 0]]))
    with pytest.raises(sf.DataError, match="no x3"):
        model.predict(LARGE[:1, :2])


def test_threadpoolctl_limits_our_threads_and_finds_its_limit_restored(monkeypatch):
    monkeypatch.delenv("SYMFEAT_THREADS", raising=False)
    before = threadpoolctl.threadpool_info()
    with threadpoolctl.threadpool_limits(1):
        assert thread_count() == 1
        limited = checksum()
    assert checksum() == limited
    assert threadpoolctl.threadpool_info()[: len(before)] == before


def test_the_first_fit_in_a_process_gives_the_bits_of_later_ones():
    code = """
import numpy as np, symfeat as sf
X = np.random.default_rng(0).normal(size=(5000, 8))
print(len({sf.fit("poly(3)", X, np.sin(X[:, 0])).standard_errors.tobytes() for _ in range(2)}))
"""
    assert python(code) == "1"
