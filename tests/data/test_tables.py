"""Tables in memory, and one table in every form."""

import os
import re
import sys
import tempfile
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import symfeat as sf
from symfeat._data.adapters import as_table

FRAME = pd.DataFrame({"x": [4.0, 1, 2], "y": [9.0, 3, 5]}, index=["fiat", "volvo", "dino"])


@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 2**32),
    rows=st.integers(40, 80),
    units=st.tuples(*[st.integers(-12, 12)] * 3),
    levels=st.lists(st.sampled_from(["a", "B b", "é", 'c,"d"', "x;y", "北"]), min_size=2, max_size=3, unique=True),
)
def test_one_table_gives_one_model(seed, rows, units, levels):
    random, levels = np.random.default_rng(seed), sorted(levels)
    a, b, noise = random.normal(size=(3, rows))
    g = np.array(levels, object)[np.arange(rows) % len(levels)]
    y = 1 + a - a * b + (g == levels[1]) + noise
    design = np.column_stack([np.ones(rows), a, a * b, *(g == level for level in levels[1:])])
    expected = np.linalg.lstsq(design[3:], y[3:])[0]
    a[0], g[1], y[2] = np.nan, None, np.nan

    order, (ua, ub, uy) = random.permutation(rows), 10.0 ** np.array(units)
    columns = {"a": (a * ua)[order], "b": (b * ub)[order], "g": list(g[order]), "y": (y * uy)[order]}
    frame, scales = pd.DataFrame(columns), uy / np.array([1, ua, ua * ub, *[1] * len(levels[1:])])
    with tempfile.TemporaryDirectory() as folder, dask.config.set(scheduler="sync"):
        frame.to_csv(csv := Path(folder, "t.csv"), index=False)
        frame.to_parquet(parquet := Path(folder, "t.parquet"))
        shuffled = dd.from_pandas(frame, 3).shuffle("b")
        named = (columns, frame, pl.DataFrame(columns), pa.table(columns), csv, parquet)
        for data, target in [
            *((data, "y") for data in named),
            (frame.to_numpy()[:, :3], frame.y),
            (shuffled, shuffled.y),
        ]:
            model = sf.fit("a, a*b, onehot(g)", data, target)
            assert (model.report.rows, model.report.dropped) == (rows - 3, 3)
            np.testing.assert_allclose(model.weights / scales, expected, atol=1e-10)


@pytest.mark.parametrize("frame", [FRAME, FRAME.reset_index(drop=True), FRAME.assign(g="u")], ids=range(3))
def test_a_labelled_series_is_a_row_or_a_column_as_the_inputs_say(frame):
    row, column = (as_table(series).read_for(["x"]) for series in (frame.iloc[0], frame["x"]))
    assert (list(row.column("x")), list(column.column("x1"))) == ([4], [4, 1, 2])


@pytest.mark.parametrize(
    "column",
    [
        pa.array([2**63 + 1, None, 2**53 + 1], pa.uint64()),
        pa.array([2**62 + 1, None, 2**53 + 1], pa.int64()),
        pa.array([2**63 + 1, 0, 2**53 + 1], pa.uint64()),
        pa.array(["a", None, "b"], pa.string_view()),
        pa.array([None, None, None], pa.string_view()),
    ],
    ids=range(5),
)
def test_unusual_arrow_types(tmp_path, column):
    pq.write_table(table := pa.table({"c": column}), path := tmp_path / "t.parquet")
    is_text = column.type == pa.string_view()
    term = 'c == "a"' if is_text else "c"
    expected = [np.nan if value is None else float(value == "a" if is_text else value) for value in column.to_pylist()]
    frames = [] if is_text else [table.to_pandas(types_mapper=pd.ArrowDtype)]
    for data in table, pl.from_arrow(table), {"c": column}, path, *frames:
        np.testing.assert_array_equal(sf.FeatureMap(term).transform(data)[:, 0], expected)


@pytest.mark.parametrize(
    "odd", [[10**400, 1, 2], np.array([10**17, 1, 2], "m8[D]"), [1j, 2, 3], [[1], [], 2]], ids=range(4)
)
def test_a_faulty_column_matters_only_if_it_is_used(odd):
    data = {"x": [1, 2, 4], "y": [3, 5, 9], "odd": odd}
    array = np.array([list(row) for row in zip(*data.values(), strict=True)], object) if isinstance(odd, list) else None
    np.testing.assert_allclose(sf.fit("x", data, "y").weights, [1, 2])
    with pytest.raises(sf.DataError, match="'odd'"):
        sf.fit("odd", data, "y")
    if array is not None:
        np.testing.assert_allclose(sf.fit("x1", array, "x2").weights, [1, 2])


@pytest.mark.parametrize("style", ["[h]:mm:ss", "yyyy-mm-dd"])
@pytest.mark.parametrize("huge", [1e9, -1e20])
def test_a_huge_duration_in_a_cell_that_is_not_used(tmp_path, huge, style):
    book = openpyxl.Workbook()
    for row in ["x", "y", "t"], [1, 3, huge], [2, 5, 1], [4, 9, 2]:
        book.active.append(row)
    book.active["C2"].number_format = style
    book.save(path := tmp_path / "t.xlsx")
    try:
        outcome = str(sf.fit("x", path, "y").formula)
    except sf.DataError as error:  # Calamine cannot give every such row.
        outcome = str(error)
    assert re.match(r"y = 1 \+ 2\*x$|Line 2 .* out of range", outcome)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse the name")
@pytest.mark.parametrize("write", ["to_csv", "to_parquet", "to_excel"])
def test_a_file_name_that_is_not_utf8(tmp_path, write):
    with open(tmp_path / "plain", "wb") as handle:
        getattr(FRAME, write)(handle)
    path = (tmp_path / "plain").rename(tmp_path / os.fsdecode(b"caf\xe9"))
    np.testing.assert_allclose(sf.fit("x", path, "y").weights, [1, 2])


def test_parquet_parts_of_different_types_are_exact(tmp_path):
    pq.write_table(pa.table({"x": np.float32([0.5])}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"x": np.int32([20240131])}), tmp_path / "b.parquet")
    assert list(sf.read(tmp_path).column("x")) == [0.5, 20240131]


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(["b", None, "a", "b"], dtype="string"),
        pd.Series(pd.Categorical(["b", None, "a", "b"], ["unused", "a", "b"])),
        pl.Series(["b", None, "a", "b"], dtype=pl.Enum(["unused", "a", "b"])),
        pl.Series(["b", None, "a", "b"], dtype=pl.Categorical),
        pa.chunked_array([["b", None], ["a", "b"]]),
    ],
)
def test_text_that_a_library_codes_keeps_its_gaps_and_has_no_unused_level(column):
    labels = as_table({"g": column}).column("g")
    assert (labels.codes.tolist(), labels.levels) == ([0, -1, 1, 0], ("b", "a"))


def test_intervals_are_named_alike_with_a_gap_and_without():
    sizes = pd.cut(pd.Series([1, 5, None]), [0, 2, 9])
    assert [as_table({"g": rows}).column("g").levels for rows in (sizes, sizes[:2])] == [("(0, 2]", "(2, 9]")] * 2


@pytest.mark.parametrize("has_private_method", [True, False])
def test_a_pandas_frame_reads_as_its_columns_do_in_polars(has_private_method, monkeypatch):
    frame = pd.DataFrame(
        {
            "real": [0.5, np.nan, 2],
            "whole": [3, 1, 2],
            "nullable": pd.array([3, None, 2], "Int16"),
            "flag": [True, False, True],
            "text": ["b", None, "a"],
            "text in Python": pd.array(["b", None, "a"], "string[python]"),
            "no text": pd.array([None] * 3, "string"),
            "objects": pd.Series(["b", None, "a"], dtype=object),
            "levels": pd.Categorical(["b", None, "a"]),
            "zoned": pd.date_range("2020-03-28", periods=3, tz="Europe/Paris"),
        }
    )
    expected = as_table(pl.from_pandas(frame))
    frame["coded"] = pd.Categorical([8, None, 4])
    if not has_private_method:
        monkeypatch.delattr(pd.DataFrame, "_iter_column_arrays")
    table = as_table(frame)
    monkeypatch.undo()
    assert table.kinds == {**expected.kinds, "coded": "category"}
    np.testing.assert_array_equal(table.column("coded"), [8, np.nan, 4])
    for name in expected.names:
        found, wanted = (getattr(column, "__dict__", column) for column in (table.column(name), expected.column(name)))
        np.testing.assert_equal(found, wanted)
