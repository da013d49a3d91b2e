"""On a real cluster of two worker processes on this machine."""

import io
import json
import operator
import os
import pickle
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from helpers import cli

import symfeat as sf
from symfeat._data.adapters import as_table
from symfeat._data.cluster import on_cluster
from symfeat._data.distributed import _Job
from symfeat._data.files import parquet
from symfeat._data.table import Block

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame({"a": np.sort(RANDOM.lognormal(size=6000)), "b": RANDOM.uniform(2000, 2020, 6000)})
TABLE["g"] = np.where(np.arange(6000) > 5900, "last", RANDOM.choice(["u", "v"], 6000))
TABLE["y"] = np.log(TABLE.a) + (TABLE.b - 2010) ** 2 / 50 + (TABLE.g == "v") + RANDOM.normal(size=6000)
TABLE.loc[[5, 4000], "b"] = np.nan
CUTS = [0, 0, 1, 2500, 2500, 5800, 6000]
TERMS = "poly(b, 3), spline(a, 4), onehot(g), rbf(a, b, 3), scale(a*b)"


def frame(table=TABLE):
    return dd.from_map(lambda i: table.iloc[CUTS[i] : CUTS[i + 1]], range(len(CUTS) - 1), meta=table[:0])


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize(
    ("formula", "method"), [("y ~ s(.) + pairs(.)", "least-squares"), ("(y > 1) ~ s(b) + (1 | g)", "logistic")]
)
def test_smooths_are_those_of_the_table_in_memory(client, formula, method):
    here, there = (sf.fit(formula, data, method=method) for data in (TABLE, frame()))
    np.testing.assert_allclose(there.decision_function(TABLE), here.decision_function(TABLE), atol=1e-5)


@pytest.mark.parametrize(("target", "method"), [("y", sf.LeastSquares()), ("y > 1", sf.Logistic())])
def test_a_dataframe_gives_the_weights_of_the_table_in_memory(client, target, method):
    here, there = (sf.fit(TERMS, data, target, method=method) for data in (TABLE, frame()))
    assert there.features.names == here.features.names
    assert (there.report.rows, there.report.dropped) == (5998, 2)
    np.testing.assert_allclose(there.weights, here.weights, rtol=1e-10)


def test_a_job_is_passed_on_as_it_came_whatever_its_caches_hold():
    cache = {}
    arrived = pickle.loads(sent := pickle.dumps(_Job(lambda block: cache.setdefault("rows", block.rows), None, 0)))
    assert arrived.applied(Block({}, 7)) == 7
    assert pickle.dumps(arrived) == sent


def test_many_classes_reach_the_workers(client):
    here, there = (sf.fit("b", data, "g", method=sf.Logistic()) for data in (TABLE, frame()))
    np.testing.assert_allclose(there.weights, here.weights, rtol=1e-7)


def test_an_array_chunked_both_ways_with_a_target_and_weights_chunked_otherwise(client):
    X, y, weight = TABLE[["a", "b"]].to_numpy(), TABLE.y.to_numpy(), RANDOM.integers(0, 3, 6000)
    expected = sf.fit("poly(2)", X, y, sample_weight=weight).weights
    lazy = da.from_array(X, ((1000, 0, 5000), 1))
    np.testing.assert_allclose(
        sf.fit("poly(2)", lazy, da.from_array(y, 700), sample_weight=weight).weights, expected, rtol=1e-10
    )
    model = sf.fit("poly(2)", frame()[["a", "b"]], frame().y, sample_weight=da.from_array(weight, 2500))
    np.testing.assert_allclose(model.weights, expected, rtol=1e-10)
    assert str(model.formula).startswith("y = ")


def test_select_gives_the_same_table(client):
    here, there = (
        sf.select(["a", "poly(a, b, 2)", "spline(a, 2)"], data, "y", folds=2, test=0.2) for data in (TABLE, frame())
    )
    assert [row.validation_error for row in there.table] == pytest.approx(
        [row.validation_error for row in here.table], rel=1e-10
    )
    assert there.test.rmse == pytest.approx(here.test.rmse, rel=1e-10)


def test_transform_and_predict_stay_lazy(client):
    model, X = sf.fit(TERMS, TABLE, "y"), TABLE[["a", "b"]].to_numpy()
    with dask.config.set(scheduler=lambda *args, **options: pytest.fail("something was computed")):
        lazy = [
            model.predict(frame()),
            model.predict_interval(frame()),
            sf.FeatureMap("poly(2)").transform(da.from_array(X, 999)),
        ]
    assert lazy[2].shape == (6000, 6)
    for result, expected in zip(
        lazy, [model.predict(TABLE), model.predict_interval(TABLE), sf.FeatureMap("poly(2)").transform(X)], strict=True
    ):
        np.testing.assert_allclose(result.compute(), expected, rtol=1e-12)


def test_an_error_on_a_worker_names_the_row_in_the_whole_data(client):
    with pytest.raises(sf.DataError, match=r"1/a is inf in row 3000"):
        sf.fit("1/a", frame(TABLE.assign(a=TABLE.a - TABLE.a[3000])), "y")


def test_no_rows_come_back(client):
    def received():
        return client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values()

    X = da.random.default_rng(0).normal(size=(800_000, 4), chunks=(100_000, 4)).persist()
    client.gather(client.compute(X.sum()))
    before = sum(received())
    assert sf.fit("poly(x1, x2, x3, 2)", X, "x4").report.rows == 800_000
    assert sum(received()) - before < X.nbytes / 50


def test_the_commands_take_a_scheduler(client, tmp_path):
    for i in range(3):
        TABLE[2000 * i : 2000 * (i + 1)].to_csv(tmp_path / f"part{i}.csv", index=False)
    TABLE.to_parquet(tmp_path / "all.parquet")
    model, cluster = sf.fit("poly(a, b, 2), onehot(g)", TABLE, "y"), ("--scheduler", client.scheduler.address)
    for name in ("part*.csv", "all.parquet"):
        result = cli(
            "fit",
            tmp_path / name,
            "-t",
            "y",
            "-f",
            "poly(2), onehot(g)",
            "--json",
            "--save",
            tmp_path / "m.json",
            *cluster,
        )
        assert result.returncode == 0, result.stderr
        np.testing.assert_allclose(json.loads(result.stdout)["weights"], model.weights, rtol=1e-10)
    printed = cli("predict", tmp_path / "m.json", tmp_path / "part*.csv", *cluster).stdout
    np.testing.assert_allclose(pd.read_csv(io.StringIO(printed)).y, model.predict(TABLE), rtol=1e-9)


def test_workers_read_the_files_of_a_pattern_as_one_table(client, tmp_path, monkeypatch):
    (tmp_path / "part0.csv").write_text("g,y\nlow,1\nlow,3\nhigh,5\n")
    (tmp_path / "part1.csv").write_text("g,y\n3,8\n")  # alone, its labels would pass for numbers
    (tmp_path / "part2.csv").mkdir()
    options = ("-t", "y", "-f", "onehot(g)", "--no-intercept", "--json", "--scheduler", client.scheduler.address)
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path))
    result = cli("fit", "~/part*.csv", *options)
    assert result.returncode == 0, result.stderr
    np.testing.assert_allclose(json.loads(result.stdout)["weights"], [8, 5, 2])


def test_workers_read_as_text_the_parquet_columns_that_a_model_knows_as_text(client, tmp_path):
    sf.fit("onehot(g)", {"g": ["3", "3", "5+", "5+"], "y": [1, 3, 4, 6]}, "y").save(tmp_path / "m.json")
    pd.DataFrame({"g": [3, 3]}).to_parquet(tmp_path / "new.parquet")
    result = cli("predict", tmp_path / "m.json", tmp_path / "new.parquet", "--scheduler", client.scheduler.address)
    assert result.returncode == 0, result.stderr
    np.testing.assert_allclose(pd.read_csv(io.StringIO(result.stdout)).y, [2, 2])


SHUFFLES = {
    "shuffle": lambda rows, other: rows.shuffle("key"),
    "on disk": lambda rows, other: rows.shuffle("key", shuffle_method="disk"),
    "merge": lambda rows, other: rows.merge(other, on="key"),
    "merge on disk": lambda rows, other: rows.merge(other, on="key", shuffle_method="disk").query("b > 0"),
    "sorted with ties": lambda rows, other: rows.sort_values("key"),
    "indexed": lambda rows, other: rows.set_index("key"),
    "distinct": lambda rows, other: rows.drop_duplicates(split_out=3),
}


@pytest.fixture(scope="module", params=SHUFFLES.values(), ids=SHUFFLES)
def shuffled(request, tmp_path_factory):
    """Parquet in several parts, as Dask joins those according to the columns that are read."""
    rows = TABLE.dropna().assign(key=lambda rows: rows.index % 37, w=lambda rows: 1 + rows.index % 3)
    dd.from_pandas(rows, 4).to_parquet(folder := tmp_path_factory.mktemp("parts"))
    other = dd.from_pandas(pd.DataFrame({"key": range(37), "z": 1.0}), 2)
    return rows, request.param(dd.read_parquet(folder), other)


def test_a_shuffled_frame_lines_up_with_its_own_series(client, shuffled, request):
    rows, lazy = shuffled
    with dask.config.set(scheduler=client if request.node.name.endswith("[merge]") else "threads"):
        model = sf.fit("log(a), b", lazy, 2 * lazy.y, sample_weight=lazy.w)
    np.testing.assert_allclose(model.weights, sf.fit("log(a), b", rows, "2*y", sample_weight="w").weights, rtol=1e-9)


def test_a_shuffled_frame_numbers_its_rows_alike_in_every_pass(shuffled):
    table = as_table(shuffled[1])
    with dask.config.set(scheduler="threads"):
        passes = [
            table.scan(names, lambda block: list(block.columns["y"]), operator.add, 999) for names in ("y", "yab", "gy")
        ]
    assert passes[0] == passes[1] == passes[2]
    assert sorted(passes[0]) == sorted(shuffled[0].y)


LINE = pd.DataFrame({"note": "a long label", "x": np.arange(3000.0), "y": 1 + 2 * np.arange(3000.0)})
UNSETTLED = {
    "in a new order each time": lambda rows: rows.map_partitions(lambda part: part.sample(frac=1)),
    "divided by size": lambda rows: rows.repartition(partition_size="6kB"),
    "numbers divided by size": lambda rows: rows[["x", "y"]].repartition(partition_size="6kB"),
}


@pytest.mark.parametrize("change", UNSETTLED.values(), ids=UNSETTLED)
def test_the_columns_of_a_partition_are_computed_together(change):
    lazy = change(dd.from_pandas(LINE, 3))
    with dask.config.set(scheduler="threads"):
        for target in "y", lazy.y:
            np.testing.assert_allclose(sf.fit("x", lazy, target, sample_weight=lazy.x + 1).weights, [1, 2])


def test_rows_in_a_new_order_each_time_cannot_be_paired_by_position():
    lazy = dd.from_pandas(LINE, 3).map_partitions(lambda part: part.sample(frac=1))
    with dask.config.set(scheduler="threads"):
        for data, target in (lazy[["x"]].values, lazy.y.values), (lazy[["x"]], LINE.y.to_numpy()):
            with pytest.raises(sf.DataError, match="would not line up"):
                sf.fit("poly(1)", data, target)


@pytest.mark.parametrize("options", [{}, {"test": 0.3}, {"groups": "x > 1500", "folds": 2}], ids=str)
def test_rows_in_a_new_order_each_time_cannot_be_divided_into_folds(options):
    lazy = dd.from_pandas(LINE, 3).map_partitions(lambda part: part.sample(frac=1))
    with dask.config.set(scheduler="threads"):
        with pytest.raises(sf.DataError, match=r"folds, test rows.*persist"):
            sf.select(["1", "x"], lazy, "y", **options)
        np.testing.assert_allclose(sf.select(["1", "x"], lazy.persist(), "y", **options).best.weights, [1, 2])


def test_a_series_with_another_index_is_paired_by_position():
    lazy = dd.from_pandas(LINE.set_index(LINE.index + 5), 3)
    with dask.config.set(scheduler="threads"):
        np.testing.assert_allclose(sf.fit("x", lazy[["x"]], lazy.y.reset_index(drop=True)).weights, [1, 2])


def test_a_partition_whose_text_is_all_missing():
    rows = TABLE.assign(g=TABLE.g.where(TABLE.index >= 2500))
    with dask.config.set(scheduler="threads"):
        for terms, target, method in ("onehot(g)", "y", sf.LeastSquares()), ("a", "g", sf.Logistic(l2=1)):
            there = sf.fit(terms, frame(rows), target, method=method)
            np.testing.assert_allclose(there.weights, sf.fit(terms, rows, target, method=method).weights, rtol=1e-7)


def test_parquet_gives_the_model_of_the_frame_here_and_on_workers(client, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "ROWS_PER_PART", 1000)
    rows = TABLE.rename(columns={"a": "x", "b": "X"}).assign(g=TABLE.g.replace({"u": "NA", "v": " v", "last": ""}))
    rows = rows.assign(n=pd.Categorical(TABLE.index % 3), id=TABLE.index**2).set_index("id")
    (path := tmp_path / "y=7/data").mkdir(parents=True)
    rows.to_parquet(path / "all.parquet", row_group_size=700)
    expected = sf.fit("poly(1), onehot(g)", rows, "y")
    with on_cluster(client.scheduler.address, str(path), {"levels": {}}) as on_workers:
        for model in (sf.fit("poly(1), onehot(g)", data, "y") for data in (path, on_workers)):
            assert model.features.names == expected.features.names
            np.testing.assert_allclose(model.weights, expected.weights, rtol=1e-9)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_workers_settle_dates_by_all_the_files(client, tmp_path, suffix):
    for i, day in enumerate(["01/02/1970", "13/01/1970"]):
        part = pd.DataFrame({"d": [day] * 600 + ["Source: us"] * i})
        (part.to_csv if suffix == "csv" else part.to_excel)(tmp_path / f"{i}.{suffix}", index=False)
    with (
        pytest.warns(sf.SymfeatWarning, match="footer") as caught,
        on_cluster(client.scheduler.address, str(tmp_path / "*"), {"levels": {}}) as table,
    ):
        days = table.scan(["d"], lambda block: list(block.columns["d"].days), operator.add, 999)
    assert (days, len(caught)) == ([31] * 600 + [12] * 600, 1)


def test_a_worker_killed_in_the_middle_changes_nothing(client, tmp_path):
    def partition(i):
        # The census and the count of rows read each partition first, so the third reading is well inside the fit.
        readings = tmp_path / f"read{i}"
        with readings.open("a") as marks:
            marks.write(".")
        if i == 2 and readings.read_text() == "...":
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return TABLE[1500 * i : 1500 * (i + 1)]

    model = sf.fit("poly(a, b, 3)", dd.from_map(partition, range(4), meta=TABLE[:0]), "y")
    assert (tmp_path / "killed").exists()
    np.testing.assert_allclose(model.weights, sf.fit("poly(a, b, 3)", TABLE, "y").weights, rtol=1e-10)
    client.wait_for_workers(2)
