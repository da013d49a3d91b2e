"""Batch work: kept columns, one row from options, Parquet output and scores."""

import csv
import datetime
import decimal
import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import CARS, cli

import symfeat as sf

cars = pd.read_csv(CARS)


@pytest.fixture(autouse=True)
def line(tmp_path, monkeypatch):
    """y = 1 + 2*x + 10*(g == "a=b"), in the working folder."""
    monkeypatch.chdir(tmp_path)
    sf.fit("x", {"x": [1, 2, 4], "y": [3, 5, 9]}, "y").save("line.json")
    data = {"x (µm), raw": [1, 2, 4, 1, 2], "g": ["3", "3", "3", "a=b", "a=b"], "y": [3, 5, 9, 13, 15]}
    sf.fit("`x (µm), raw`, onehot(g)", data, "y").save("levels.json")


def run(*args, **options):
    result = cli(*args, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def frame(*args, **options):
    return pd.read_csv(io.StringIO(run(*args, **options)))


KEPT = """\
id,big,x,y,day,note,count
007,1234567890123456789,1.50,-4,31/03/2020,"a, ""b""
c",3
010,1234567890123456788,,NA,01/04/2020,=1+1,
11,-9,2,5.5,02/04/2020,,NA
"""
KEEP_ALL = [part for name in KEPT.split()[0].split(",") for part in ("--keep", name)]


def test_kept_columns_stand_as_in_the_file():
    printed = list(csv.reader(io.StringIO(run("predict", "line.json", "-", *KEEP_ALL, "--keep", "id", input=KEPT))))
    assert [row[:-1] for row in printed] == list(csv.reader(io.StringIO(KEPT.replace("=1+1", "'=1+1"))))
    assert printed[0][-1] == "predicted_y"
    np.testing.assert_allclose([float(row[-1] or "nan") for row in printed[1:]], [4, np.nan, 5])


def test_kept_text_becomes_numbers_in_parquet_only_if_nothing_is_lost():
    run("predict", "line.json", "-", *KEEP_ALL, "-o", "out.parquet", input=KEPT)
    assert (table := pq.read_table("out.parquet")).to_pydict() == {
        "id": ["007", "010", "11"],
        "big": [1234567890123456789, 1234567890123456788, -9],
        "x": [1.5, None, 2],
        "y": [-4, None, 5.5],
        "day": ["31/03/2020", "01/04/2020", "02/04/2020"],
        "note": ['a, "b"\nc', "=1+1", None],
        "count": [3, None, None],
        "predicted_y": [pytest.approx(4), None, pytest.approx(5)],
    }
    assert table["count"].type == pa.int64()
    flags = ("--keep", "id", "--keep", "n", "--text", "id", "--decimal", ",", "-o", "out.parquet")
    run("predict", "line.json", "-", *flags, input="id;n;x\n1;1.234;0,5\n2;2.500;1,5\n")
    assert pq.read_table("out.parquet", columns=["id", "n"]).to_pydict() == {"id": ["1", "2"], "n": ["1.234", "2.500"]}
    run("predict", "line.json", "-", "--keep", "n", "-o", "out.parquet", input="n;x\n1.234;0,5\n2.500;1,5\n")
    assert pq.read_table("out.parquet")["n"].to_pylist() == ["1.234", "2.500"]


def test_kept_columns_of_parquet_keep_their_types():
    columns = {
        "id": pa.array([2**64 - 1, None], pa.uint64()),
        "code": ["12", "-5"],
        "kind": pa.array(["=a", None]).dictionary_encode(),
        "price": [decimal.Decimal("1.10"), None],
        "day": [datetime.date(2020, 3, 31), None],
        "tags": [[1, 2], None],
        "x": pa.array([1, 2], pa.int8()),
    }
    pq.write_table(given := pa.table(columns), "in.parquet")
    args = ("predict", "line.json", "in.parquet", *(part for name in columns for part in ("--keep", name)))
    run(*args, "-o", "out.parquet")
    assert (written := pq.read_table("out.parquet", columns=list(columns))).to_pydict() == given.to_pydict()
    assert written.drop_columns("kind").schema.types == given.drop_columns("kind").schema.types
    assert [row.rpartition(",")[0] for row in run(*args).splitlines()[1:]] == [
        '18446744073709551615,12,\'=a,1.10,2020-03-31,"[1, 2]",1',
        ",-5,,,,,2",
    ]


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_kept_ids_stay_with_their_rows_across_files_and_blocks(kind, monkeypatch):
    monkeypatch.setattr("symfeat._cli.rows._VALUES_AT_ONCE", 5000)
    monkeypatch.setattr("symfeat._data.files.parquet.VALUES_PER_BLOCK", 12_000)
    monkeypatch.setattr("symfeat._data.files.LARGE_BYTES", 0)
    monkeypatch.setattr("symfeat._data.files.rows.CHUNK_CHARACTERS", 30_000)
    ids = np.random.default_rng(0).permutation(20_000)
    for i, part in enumerate(np.split(ids, [7001, 7003])):
        data = pd.DataFrame({"x": part, "id": part.astype(np.int32 if i == 0 else np.int64)})
        getattr(data[["id", "x"] if i else ["x", "id"]], f"to_{kind}")(f"part{i}.{kind}", index=False)
    run("predict", "line.json", f"part*.{kind}", "--keep", "id", "-o", f"out.{kind}")
    written = getattr(pd, f"read_{kind}")(f"out.{kind}")
    np.testing.assert_array_equal(written.id, ids)
    np.testing.assert_allclose(written.y, 1 + 2 * ids, atol=1e-6)


def test_one_row_from_options():
    at = ("predict", "levels.json", "--at", "x (µm), raw=-2.5e-1", "--at")
    assert frame(*at, "g=a=b").y.tolist() == pytest.approx([10.5])
    assert frame(*at, "g=3", "--keep", "g").to_dict("list") == {"g": [3], "y": [pytest.approx(0.5)]}
    assert run(*at, "g=new", "--unknown", "nan") == 'y\n""\n'
    assert frame("predict", "line.json", "--at", "x=true").y.tolist() == pytest.approx([3])
    assert run("predict", "line.json", "--at", "x=") == 'y\n""\n'


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["line.json"], "either a file, or --at"),
        (["line.json", CARS, "--at", "x=1"], "either a file, or --at"),
        (["line.json", "--at", "x"], "an input and its value"),
        (["line.json", "--at", "X=1"], "no input 'X'. Did you mean 'x'?"),
        (["line.json", "--at", "x=1", "--at", "x=2"], "twice"),
        (["line.json", "--at", "x=1,5"], "Write a number"),
        (["line.json", "--at", "x=1,5", "--decimal", ","], "--decimal applies only to a file"),
        (["levels.json", "--at", "g=3"], "also needs 'x (µm), raw'"),
        (["levels.json", "--at", "g=4", "--at", "x (µm), raw=1"], "the level '4'"),
        (["line.json", CARS, "--keep", "Name"], "no column 'Name'. Did you mean 'name'?"),
    ],
)
def test_mistakes_name_their_cause_and_write_nothing(args, message, tmp_path):
    result = cli("predict", *args, "-o", "out.parquet")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"line.json", "levels.json"}


def test_an_unknown_level_can_leave_its_row_empty():
    known = cars[cars.origin != "Japan"]
    (model := sf.fit("weight, onehot(origin)", known, "mpg > 25", method=sf.Logistic())).save("m.json")
    table = frame("predict", "m.json", CARS, "--unknown", "nan", "--interval", "0.9")
    assert table[cars.origin == "Japan"].isna().all(axis=None)
    expected = np.hstack([model.predict_proba(known), model.predict_interval(known, level=0.9)])
    np.testing.assert_allclose(table.iloc[known.index, 1:], expected)


def test_terms_in_parquet_have_nulls():
    run("transform", CARS, "-f", "-weight, log(horsepower)", "-o", "terms.PQ")
    table = pq.read_table("terms.PQ")
    assert table.schema == pa.schema({"-weight": pa.float64(), "log(horsepower)": pa.float64()})
    assert table["log(horsepower)"].null_count == cars.horsepower.isna().sum() == 6
    np.testing.assert_allclose(table.to_pandas(), np.column_stack([-cars.weight, np.log(cars.horsepower)]), rtol=1e-15)


@pytest.mark.parametrize("classes", [("=a", "None"), (-1, 1), (False, True), (0.5, 2.0)])
def test_classes_keep_their_type(classes):
    low, high = classes
    sf.fit("x", {"x": range(6)}, np.array([low, low, high, low, high, high]), method=sf.Logistic()).save("m.json")
    run("predict", "m.json", "-", "-o", "out.parquet", input="x\n0\nNA\n5\n")
    assert pq.read_table("out.parquet")["y"].combine_chunks().equals(pa.array([low, None, high]))
    first = run("predict", "m.json", "-", input="x\n0\nNA\n").splitlines()[1]
    assert first.split(",")[0] == str(low).replace("=", "'=")


def test_an_error_half_way_leaves_the_old_parquet(tmp_path):
    (tmp_path / "out.parquet").write_text("old")
    rows = '"x (µm), raw",g\n' + "1,3\n" * 400_000 + "1,new\n"
    result = cli("predict", "levels.json", "-", "-o", "out.parquet", input=rows)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert {path.name for path in tmp_path.iterdir()} == {"line.json", "levels.json", "out.parquet"}
    assert (tmp_path / "out.parquet").read_text() == "old"


def test_evaluate_scores_other_rows():
    rows, args = "x,y,other,w\n1,4,3,1\n2,5,5,1\n3,5,8,2\n4,,9,0\n", ("evaluate", "line.json", "-")
    result = json.loads(run(*args, "--json", input=rows))
    assert (result["rows"], result["dropped"]) == (3, 1)
    assert (result["rmse"], result["r2"]) == pytest.approx(((5 / 3) ** 0.5, 1 - 5 / (2 / 3)))
    weighted = json.loads(run(*args, "--json", "--target", "other", "--sample-weight", "w", input=rows))
    assert weighted["rmse"] == pytest.approx((2 / 4) ** 0.5)
    assert run(*args, input=rows).startswith("On 3 rows (1 dropped for a missing value): R² -6.5   RMSE 1.291")
    assert "does not have the target, y" in cli(*args, input="x\n1\n").stderr


def test_evaluate_reads_classes_as_the_model_knows_them():
    data = {"x": range(6), "y": ["3", "3", "5+", "3", "5+", "5+"]}
    sf.fit("x", data, "y", method=sf.Logistic()).save("m.json")
    assert json.loads(run("evaluate", "m.json", "-", "--json", input="x,y\n0,3\n5,3\n"))["error_rate"] == 0.5


@pytest.mark.parametrize(
    ("flags", "content"),
    [
        (["--skip", "2"], "a,b\n5,6\nx,y\n1,3\n2,5\n"),
        (["--comment", "%"], "x,y\n1,3\n%7,70\n2,5\n"),
        (["--thousands", ","], 'x,y\n"1,000","2,001"\n"2,000","4,001"\n'),
    ],
)
def test_reading_flags_reach_the_reader(flags, content):
    result = json.loads(run("evaluate", "line.json", "-", "--json", *flags, input=content))
    assert (result["rows"], result["rmse"]) == (2, pytest.approx(0, abs=1e-9))


def test_dates_come_from_a_file_or_an_option():
    rows, flags = "d,y\n01/02/2020,1\n02/02/2020,3\n04/02/2020,7\n", ("--date-format", "%d/%m/%Y")
    run("fit", "-", "-t", "y", "-f", "days(d)", "--save", "m.json", *flags, input=rows)
    assert frame("predict", "m.json", "--at", "d=2020-02-03").y.tolist() == pytest.approx([5])
    table = frame("predict", "m.json", "-", "--keep", "d", *flags, input=rows)
    assert table.to_dict("list") == {"d": ["01/02/2020", "02/02/2020", "04/02/2020"], "y": pytest.approx([1, 3, 7])}
    # A model does not lend its format to another file, which may have the month first.
    assert "--date-format %d/%m/%Y if the day" in cli("predict", "m.json", "-", input=rows).stderr
