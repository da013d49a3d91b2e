"""Files that do not fit in memory: one pass, columns kept on disk, and the same answers."""

import errno
import itertools
import tempfile
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from helpers import python

import symfeat as sf
from symfeat._data import files
from symfeat._data.adapters import as_table
from symfeat._data.arrow import to_strings
from symfeat._data.date_text import DAY, DateParser
from symfeat._data.dates import as_dates, from_strings
from symfeat._data.files import parquet, store, text
from symfeat._data.files import rows as file_rows
from symfeat._data.files.converter import Converter

ROWS = 6000
TERMS = "poly(a, b, 3), onehot(g)"


@pytest.fixture(autouse=True)
def _every_file_is_large(monkeypatch):
    monkeypatch.setattr(file_rows, "CHUNK_CHARACTERS", 1)
    monkeypatch.setattr(files, "LARGE_BYTES", 0)
    monkeypatch.setattr(store, "MEMORY_BYTES", 1000)
    monkeypatch.setattr(parquet, "VALUES_PER_BLOCK", 2800)


@pytest.fixture(scope="module")
def frame():
    """Sorted, with gaps, and with a category that only the last rows have."""
    random = np.random.default_rng(0)
    a, b = np.sort(random.uniform(0, 9, ROWS)), random.normal(size=ROWS)
    g = [*random.choice(["m", "n"], ROWS - 5), *["last"] * 5]
    y = np.sin(a) + a * b + random.normal(size=ROWS)
    return pd.DataFrame({"a": a, "b": np.where(np.arange(ROWS) % 97, b, np.nan), "g": g, "y": y})


def save(frame, path):
    if path.suffix == ".parquet":
        frame.to_parquet(path, index=False, row_group_size=1000)
    else:
        frame.to_csv(path, index=False, sep=" " if path.suffix == ".txt" else ",", na_rep="NA")
    return path


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".txt", ".parquet"])
@pytest.mark.parametrize("cuts", [[0, ROWS], [0, 0, 3, 2500, 2500, ROWS - 5, ROWS]], ids=["one file", "several"])
def test_a_file_gives_the_weights_of_the_table_in_memory(frame, tmp_path, suffix, cuts):
    for i in range(len(cuts) - 1):
        part = frame[cuts[i] : cuts[i + 1]]
        save(part.iloc[:, ::-1] if i % 2 else part, tmp_path / f"{i}{suffix}")
    table = sf.read(tmp_path / f"*{suffix}")
    model, expected = sf.fit(TERMS, table, "y"), sf.fit(TERMS, frame, "y")
    assert isinstance(table.column("a"), store.StoredColumn)
    assert (model.features.names, model.report.rows) == (expected.features.names, expected.report.rows)
    np.testing.assert_allclose(model.weights, expected.weights, rtol=1e-10)
    np.testing.assert_allclose(model.predict(table), expected.predict(frame), rtol=1e-10)


def test_a_logistic_fit_of_a_file(frame, tmp_path):
    path = save(frame, tmp_path / "data.csv")
    model, expected = (sf.fit("spline(a, 4), b", data, "y > 0", method=sf.Logistic()) for data in (path, frame))
    np.testing.assert_allclose(model.weights, expected.weights, rtol=1e-10)


def test_a_fit_converts_the_columns_that_it_uses_in_one_fast_pass(frame, tmp_path):
    path = save(frame, tmp_path / "data.csv")
    path.write_text("A title\n\n" + path.read_text())
    with (
        patch.object(text, "batches", side_effect=text.batches) as passes,
        patch.object(Converter, "convert", autospec=True, side_effect=Converter.convert) as columns,
        patch.object(Converter, "_value", autospec=True, side_effect=Converter._value) as one_by_one,
    ):
        table = sf.read(path)
        assert (passes.call_count, columns.call_count) == (1, 0)  # for the first rows
        sf.fit("poly(b, 2)", table, "y")
    assert passes.call_count == 2
    assert {call.args[1] for call in columns.call_args_list} == {"b", "y"}
    # Only the last 500 rows or so, among which a footer may be, are read cell by cell.
    assert len([call for call in one_by_one.call_args_list if call.args[1] != "NA"]) < 2 * 510


def test_one_row_group_is_read_a_part_at_a_time(tmp_path):
    code = f"""if True:
        import pyarrow, symfeat as sf
        sf.read({str(path := tmp_path / "data.parquet")!r}).column("a")
        print(pyarrow.default_memory_pool().max_memory())"""
    pd.DataFrame({"a": np.random.default_rng(0).random(4_000_000)}).to_parquet(path, row_group_size=4_000_000)
    assert int(python(code)) < path.stat().st_size / 3


def test_no_row_is_lost_or_repeated_round_a_late_line_of_spaces(tmp_path):
    (path := tmp_path / "data.csv").write_bytes(
        b"i,pad\n" + b"".join(b"%d,%s\n" % (i, b"p" * 40) for i in range(4000)) + b"   \r\n" + b"4000,p\n" * 999
    )
    np.testing.assert_array_equal(sf.read(path).column("i"), np.minimum(np.arange(4999), 4000))


def test_a_stored_column_slices_as_an_array_does_on_any_thread(frame, tmp_path):
    column = sf.read(save(frame, tmp_path / "data.parquet")).column("a")
    slices = [slice(start, stop) for start in (None, 1, 699, 700, -3) for stop in (None, 0, 701, 3000, 10**6)]
    with ThreadPoolExecutor(4) as pool:
        for rows, found in zip(slices, pool.map(column.__getitem__, slices), strict=True):
            np.testing.assert_array_equal(found, frame["a"].to_numpy()[rows])


def test_a_full_disk_names_the_setting(frame, tmp_path, monkeypatch):
    def full(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = save(frame, tmp_path / "data.csv")
    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    with pytest.raises(sf.DataError, match=r"No space left.*TMPDIR"):
        sf.fit("a", path, "y")


def test_a_file_that_grows_between_passes_is_refused(frame, tmp_path):
    table = sf.read(save(frame[:1000], tmp_path / "data.csv"))
    table.column("a")
    save(frame, tmp_path / "data.csv")
    with pytest.raises(sf.DataError, match="changed while it was in use"):
        table.column("y")


@pytest.mark.parametrize(
    "spelling", ["${:,.2f}", "{:,.0f}", "{:.3f}%", "£ {:,.9f}", "{:.3e} €", "{:020.1f}%", "({:,.2f})", "{:,.1f}-"]
)
@pytest.mark.parametrize("decimal", ".,")
def test_amounts_have_the_very_bits_that_python_gives_their_digits(tmp_path, spelling, decimal):
    cells = [spelling.format(value) for value in np.random.default_rng(0).lognormal(3, 5, 1500)]
    digits = [cell.strip("$£€%()- ").replace(",", "") + "e-2" * ("%" in cell) for cell in cells]
    expected = np.array(digits, float) * (-1 if spelling[-1] in ")-" else 1)
    cells = [cell.translate(str.maketrans(".,", ",.")) if decimal == "," else cell for cell in cells]
    cells[7], expected[7] = "NA", np.nan
    path = save(pd.DataFrame({"amount": cells, "one": 1}), tmp_path / "amounts.csv")
    np.testing.assert_array_equal(sf.read(path, decimal=decimal, footer=0).column("amount"), expected)
    expected[expected == expected[3]] = np.nan
    marked = sf.read(path, decimal=decimal, footer=0, na=[cells[3]])
    np.testing.assert_array_equal(marked.column("amount"), expected)


@pytest.mark.parametrize("is_large", [False, True])
def test_only_a_zero_or_a_gap_may_lack_the_percent_sign_of_other_cells(tmp_path, monkeypatch, is_large):
    monkeypatch.setattr(files, "LARGE_BYTES", 0 if is_large else 10**9)

    def column(cells):
        path = save(pd.DataFrame({"rate": cells, "one": 1}), tmp_path / "rates.csv")
        return sf.read(path, na=[-999], footer=0).column("rate")

    found = column(["0"] * 2000 + ["5%", "-999", "0.0", "NA"] * 500)
    np.testing.assert_array_equal(found, [0] * 2000 + [0.05, np.nan, 0, np.nan] * 500)
    for usual, odd in ("5%", "7"), ("7", "5%"):
        for cells, line in ([usual] * 9 + [odd] + [usual] * 4000, 11), ([usual, *"0" * 4000, odd], 4003):
            with pytest.raises(sf.DataError, match=rf"'{odd}' on line {line}\b.*'{usual}'. So 7 could be"):
                column(cells)


@pytest.mark.parametrize("bare", [slice(100, 101), slice(3000), slice(3000, None)])
def test_a_time_with_no_zone_among_others_is_refused(tmp_path, bare):
    moments = pd.date_range("2020-03-01", periods=ROWS, freq="h", tz="+02:00")
    cells, values = np.array([each.isoformat() for each in moments], object), moments.to_pydatetime()
    cells[bare] = [cell[:-6] for cell in cells[bare]]
    values[bare] = [value.replace(tzinfo=None) for value in values[bare]]
    for data in save(pd.DataFrame({"d": cells, "one": 1}), tmp_path / "times.csv"), {"d": cells}, {"d": values}:
        with pytest.raises(sf.DataError, match=f"zone, but {cells[bare][0][:10]}.* has none"):
            sf.FeatureMap("days(d)").transform(data)


def test_an_amount_with_a_leading_zero_is_not_read_as_others_of_its_length(tmp_path):
    cells = [f"${1000 + i:,}.50" for i in range(1500)]
    cells[100] = "$0,123.50"
    path = save(pd.DataFrame({"amount": cells, "one": 1}), tmp_path / "amounts.csv")
    with pytest.raises(sf.DataError, match=r"0,123.50' on line 102"):
        sf.read(path).column("amount")


@pytest.mark.parametrize(
    ("spelling", "is_given"),
    [
        *itertools.product(
            ["%d/%m/%Y", "%m/%d/%y %I:%M %p", "%b %d, %Y %H:%M:%S", "%d.%m.%Y %H:%M:%S.%f%z"], [False, True]
        ),
        *((each, True) for each in ["%Y%m%d%H%M%S", "%d/%b/%Y:%H:%M:%S %z", "%a %b %d %H:%M:%S %Y", "%Hh%M à %j/%Y"]),
    ],
)
def test_spelt_dates_are_those_of_pandas(tmp_path, spelling, is_given):
    moments = pd.to_datetime(np.random.default_rng(0).integers(10**15, 17 * 10**14, 1500), unit="us", utc=True)
    cells = pd.Series(moments.tz_convert("Asia/Kolkata").strftime(spelling)).mask(np.arange(1500) % 50 == 7)
    expected = pd.to_datetime(cells, format=spelling).dt.tz_localize(None) - pd.Timestamp(0)
    path = save(pd.DataFrame({"when": cells, "one": 1}), tmp_path / "dates.csv")
    options = {"date_format": spelling} if is_given else {}
    found = sf.read(path, **options).column("when")
    np.testing.assert_allclose(found.days, expected / pd.Timedelta(days=1), rtol=1e-15)
    assert found.offset[0] == 5.5 / 24 if "%z" in spelling else found.offset is None

    cells[100] = "31/02/2020 25:00"
    with pytest.raises(sf.DataError, match="25:00' on line 102"):
        sf.read(save(pd.DataFrame({"when": cells, "one": 1}), path), **options).column("when")


@pytest.mark.parametrize(
    ("spelling", "date_format"),
    [
        ("31/3/2020 {}:{:02}:{:02}.{}", None),
        ("31.03.20 {:02}.{:02}.{:02}", None),
        ("Mar 31, 2020 {}:{:02}\u202fPM", None),
        ("Mar 31, 2020 at {}am", None),
        ("{0}.03.{1:02}", None),
        ("{0}{1}:{1:02}:{2:02},{3:09}", None),
        ("-{}:{:02}:{:02}", None),
        ("-1 days +{:02}:{:02}:{:02}", None),
        ("{1}:{2}.{3}", "%M:%S.%f"),
        ("31/3/2020 {}{}{}", "%d/%m/%Y %H%M%S"),
        ("20200331{:02}{:02}{:02}", "%Y%m%d%H%M%S"),
        ("2020年3月31日 {}時{}分", "%Y年%m月%d日 %I時%M分"),
    ],
)
def test_a_cell_means_the_same_among_many_as_alone(spelling, date_format):
    """Some of the times are out of range, and are then refused both ways."""
    fields = itertools.product([0, 1, 9, 11, 12, 13, 23, 24, 25], [0, 7, 59, 60], [0, 59, 60], [0, 5, 123456])
    cells = sorted({spelling.format(*each) for each in fields})
    parser = DateParser.of("d", cells, date_format, lambda: cells)
    moments = {cell: parser.moment(cell) for cell in cells}
    good = [cell for cell in cells if moments[cell]]
    assert list(from_strings(to_strings(good), parser).days) == [moments[cell].clock / DAY for cell in good]
    assert not any(from_strings(to_strings([good[0], cell]), parser) for cell in cells if not moments[cell])


@pytest.mark.parametrize("source", ["file", "file with a format", "Parquet", "memory"])
def test_times_of_day_are_not_parsed_one_by_one(tmp_path, monkeypatch, source):
    monkeypatch.setattr(parquet, "VALUES_PER_BLOCK", 10**6)
    moments = pd.date_range("2020-03-13", periods=12_000, freq="61234ms")
    frame = pd.DataFrame({"when": moments.strftime(spelling := "%d/%m/%Y %H:%M:%S.%f"), "one": 1})
    path = save(frame, tmp_path / ("dates.parquet" if source == "Parquet" else "dates.csv"))
    table = as_table(frame) if source == "memory" else sf.read(path, date_format=None if source == "file" else spelling)
    with patch.object(DateParser, "moment", autospec=True, side_effect=DateParser.moment) as parsed:
        found = as_dates(table.column("when"), "when")
    np.testing.assert_allclose(found.days, (moments - pd.Timestamp(0)) / pd.Timedelta(days=1), rtol=1e-15)
    assert parsed.call_count < 600


def test_a_marker_with_a_time_of_day_is_only_that_moment(tmp_path):
    cells = ["13/03/2020 01:00", "13/03/2020 02:00"] * 700
    path = save(pd.DataFrame({"when": cells, "one": 1}), tmp_path / "dates.csv")
    for marker in 0, 1:
        gaps = np.isnan(sf.read(path, na=[cells[marker]]).column("when").days)
        np.testing.assert_array_equal(gaps, np.arange(1400) % 2 == marker)
