"""Dates, times and durations from files and from memory. Python's own arithmetic gives the expected values."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from zoneinfo import ZoneInfo

import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import shared

import symfeat as sf
from symfeat._data import files
from symfeat._data.adapters import as_table
from symfeat._data.dates import as_dates
from symfeat._data.files import open_files, store
from symfeat._data.files import rows as file_rows
from symfeat._data.table import Block

MOMENTS = [datetime(2020, 3, 31, 18, 5, 9), datetime(1999, 1, 2, 0, 30), None, datetime(2024, 2, 29, 12)]


def days(values):
    def length(value):
        value = datetime.combine(date(1970, 1, 1), value) if isinstance(value, time) else value
        value = datetime.combine(value, time()) if type(value) is date else value
        return value if isinstance(value, timedelta) else value.replace(tzinfo=None) - datetime(1970, 1, 1)

    return [np.nan if value is None else length(value) / timedelta(days=1) for value in values]


def check(data, expected, name="d"):
    table = as_table(data)
    found = table.scan([name], lambda block: [block], lambda a, b: a + b, 3)
    column = as_dates(Block.joined(found).columns[name], name)
    np.testing.assert_array_equal(column.days, days(expected))
    first = next(value for value in expected if value is not None)
    assert column.is_duration == isinstance(first, time | timedelta)
    if getattr(first, "tzinfo", None) is None:
        assert column.offset is None
    else:
        np.testing.assert_array_equal(column.offset, days([v and v.utcoffset() for v in expected]))


@pytest.fixture
def saved(tmp_path):
    def saved(cells):
        pd.DataFrame({"d": cells, "n": range(len(cells))}).to_csv(path := tmp_path / "data.csv", index=False)
        return path

    return saved


@pytest.mark.parametrize(
    "day",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%Y.%m.%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%d-%m-%Y",
        "%d/%m/%y",
        "%m/%d/%y",
        "%d.%m.%y",
        "%b %d, %Y",
        "%B %d %Y",
        "%d %b %Y",
        "%d-%b-%y",
        "%d%b%Y",
        "%A, %B %d, %Y",
        "%a %d %b. %Y",
    ],
)
@pytest.mark.parametrize("clock", ["", " %H:%M:%S", "T%H:%M:%S.%f", ", %I:%M:%S %p", " %H.%M.%S"])
def test_spellings(saved, day, clock):
    cells = [moment and moment.strftime(day + clock) for moment in MOMENTS]
    for data in saved(cells), {"d": cells}:
        check(data, [moment and (moment if clock else moment.date()) for moment in MOMENTS])


EAST = timezone(timedelta(hours=5, minutes=30))


@pytest.mark.parametrize(
    "spelt",
    [
        {"31.3.2020": date(2020, 3, 31), "1.4.2020": date(2020, 4, 1)},
        {"2020-03": date(2020, 3, 1), "2021-12": date(2021, 12, 1)},
        {"March 2020": date(2020, 3, 1), "Sept 2021": date(2021, 9, 1)},
        {"March 1st, 2020 at 6pm": datetime(2020, 3, 1, 18)},
        {"1/1/2020": date(2020, 1, 1), "2/2/2020": date(2020, 2, 2)},
        {"99-03-31": date(1999, 3, 31), "01-02-03": date(2001, 2, 3)},
        {"2020-03-31 24:00": date(2020, 4, 1), "9999-12-31 23:59:59.999999": datetime.max},
        {
            "2020-03-31T18:00Z": datetime(2020, 3, 31, 18, tzinfo=UTC),
            "2020-04-01 01:00 +0530": datetime(2020, 4, 1, 1, tzinfo=EAST),
        },
        {"18:00": time(18), "6:30:15.25": time(6, 30, 15, 250000), "12:05 AM": time(0, 5)},
        {"18.00.00": time(18), "10.03.20": time(10, 3, 20)},
        {"125:30:00": timedelta(hours=125.5), "-0:30:00": timedelta(minutes=-30)},
        {str(pd.Timedelta(hours=-1)): timedelta(hours=-1), str(timedelta(days=2, hours=3)): timedelta(hours=51)},
    ],
    ids=lambda spelt: next(iter(spelt)),
)
def test_other_spellings(saved, spelt):
    for data in saved(list(spelt)), {"d": list(spelt)}:
        check(data, list(spelt.values()))


@pytest.mark.parametrize("order", ["%d/%m/%Y", "%m/%d/%Y"])
def test_the_whole_column_settles_the_order(saved, monkeypatch, order):
    monkeypatch.setattr(file_rows, "CHUNK_CHARACTERS", 1)
    monkeypatch.setattr(files, "LARGE_BYTES", 0)
    monkeypatch.setattr(store, "MEMORY_BYTES", 1000)
    expected = [date(2020, 1, 2)] * 3000 + [date(2020, 1, 13)]
    table = sf.read(saved([day.strftime(order) for day in expected]))
    np.testing.assert_array_equal(table.column("d").days, days(expected))
    train, test = sf.split(table, test=10)
    assert sorted([*train.column("d").days, *test.column("d").days]) == days(expected)


def test_dates_that_read_both_ways_need_a_format(saved):
    path = saved(cells := ["01/02/2020 10:30", "03/04/2020 11:00"])
    assert list(sf.read(path).column("n")) == [0, 1]
    for data in path, {"d": cells}:
        with pytest.raises(sf.DataError, match=r"date_format='%d/%m/%Y'. if the day.*date_format='%m/%d/%Y'"):
            as_dates(as_table(data).column("d"), "d")
    check(sf.read(path, date_format="%d/%m/%Y"), [datetime(2020, 2, 1, 10, 30), datetime(2020, 4, 3, 11)])
    check(sf.read(path, date_format="%m/%d/%Y %H:%M"), [datetime(2020, 1, 2, 10, 30), datetime(2020, 3, 4, 11)])


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_format_is_for_the_columns_that_it_fits(tmp_path, suffix):
    frame = pd.DataFrame(
        {"d": [20200331, 20210102], "price": [123456, 250011], "iso": ["2020-01-02"] * 2, "t": ["18:00"] * 2}
    )
    getattr(frame, f"to_{suffix.replace('xlsx', 'excel')}")(path := tmp_path / f"data.{suffix}", index=False)
    table = sf.read(path, date_format="%Y%m%d")
    check(table, [date(2020, 3, 31), date(2021, 1, 2)])
    check(table, [date(2020, 1, 2)] * 2, "iso")
    check(table, [time(18)] * 2, "t")
    assert list(table.column("price")) == [123456, 250011]


@pytest.mark.parametrize("odd", ["31/02/2020", "03/30/2020", "soon", "31/03/2020 25:00", "31/03/2020 10:00 EST"])
def test_a_faulty_date_is_named_with_its_line(saved, odd):
    table = sf.read(saved(["31/03/2020", "30/03/2020", odd, "29/03/2020"]))
    assert table.rows == 4
    with pytest.raises(sf.DataError, match=f"'{odd}' on line 4 .* not a date"):
        table.column("d")


def test_dates_may_be_labels(saved):
    path = saved(["2020-03", "2020-04"])
    for table in sf.read(path, text=["d"]), open_files(path, {"d": ["2020-03"]}).table():
        assert table.column("d").levels == ("2020-03", "2020-04")
    np.testing.assert_allclose(sf.fit("onehot(d)", saved(["Apr 2020", "May 2020"] * 2), "n").weights, [1, 1])


def test_a_marker_among_dates(saved):
    check(sf.read(saved(["2020-03-31", "1900-01-01", "NA"]), na=["1900-01-01"]), [date(2020, 3, 31), None, None])
    check(sf.read(saved(["2020-03-31", "1900-01-01"]), na=["1900-01-01"]), [date(2020, 3, 31), None])


TYPED = {
    "moments": [*MOMENTS, datetime(2300, 1, 1, 0, 0, 0, 1), datetime(1600, 5, 6, 7, 8, 9, 123457)],
    "days": [date(2020, 3, 31), None, date(1969, 12, 31), date(1, 1, 1)],
    "zoned": [moment and moment.replace(tzinfo=ZoneInfo("Europe/Berlin")) for moment in MOMENTS],
    "offset": [moment and moment.replace(tzinfo=UTC) for moment in MOMENTS],
    "durations": [timedelta(days=3, microseconds=1), None, timedelta(hours=-1), timedelta(0)],
    "times": [time(18), None, time(0, 0, 1, 500), time(23, 59)],
}


@pytest.mark.parametrize("values", TYPED.values(), ids=TYPED)
def test_typed_columns(tmp_path, values):
    arrow, frame = pa.table({"d": values}), pd.DataFrame({"d": values})
    pq.write_table(arrow, path := tmp_path / "data.parquet", row_group_size=2)
    forms = [
        {"d": values},
        {"d": list(frame.d)},
        frame,
        arrow,
        arrow.to_pandas(types_mapper=pd.ArrowDtype),
        pl.from_arrow(arrow),
        path,
    ]
    if frame.d.dtype != object:
        forms.append(dd.from_pandas(frame, 4))
    for data in forms:
        check(data, values)


@pytest.mark.parametrize("unit", ["D", "s", "ms", "ns"])
def test_numpy(unit):
    expected = [date(2020, 3, 31), None, date(1960, 1, 1)]
    array = np.array(expected, f"M8[{unit}]")
    for column in array, [array[0], None, array[2]], np.ma.masked_array(array[[0, 0, 2]], [0, 1, 0]):
        check({"d": column}, expected)
    check(array - array[0], [timedelta(0), None, expected[2] - expected[0]], "x1")


def test_summer_time_goes_on_after_2037():
    zone = ZoneInfo("America/New_York")
    values = [datetime(year, month, 1, 0, 30, tzinfo=zone) for year in (2020, 2038, 2100, 9000) for month in (1, 7)]
    check(pa.table({"d": [*values, None]}), [*values, None])


def test_the_dates_that_spark_writes(tmp_path):
    values = [datetime(9999, 12, 31), datetime(1500, 1, 1, 12)]
    pq.write_table(pa.table({"d": values}), path := tmp_path / "data.parquet", use_deprecated_int96_timestamps=True)
    check(path, values)


def test_a_fixed_offset_and_a_single_date():
    values = [datetime(2020, 3, 31, 1, tzinfo=EAST), None]
    check(pd.DataFrame({"d": values}), values)
    check({"d": date(2020, 3, 31), "x": [1, 2]}, [date(2020, 3, 31)] * 2)


def test_a_workbook(tmp_path):
    columns = {
        "d": MOMENTS,
        "day": [date(2020, 1, 2)] * 4,
        "t": [time(18, 5)] * 4,
        "long": [timedelta(hours=h) for h in (1, 30, 400.5, 2)],
    }
    book = openpyxl.Workbook()
    for row in [list(columns), *zip(*columns.values(), strict=True)]:
        book.active.append(row)
    book.save(path := tmp_path / "data.xlsx")
    for name, values in columns.items():
        check(path, values, name)


@pytest.mark.parametrize("memory", [0, store.MEMORY_BYTES])
def test_a_duration_in_parquet_is_also_a_count_of_its_unit(tmp_path, monkeypatch, memory):
    monkeypatch.setattr(store, "MEMORY_BYTES", memory)
    seconds = np.array([1, 2, 4, "NaT"], "m8[s]")
    for name, unit in ("a", "s"), ("b", "ms"):
        pq.write_table(pa.table({"t": seconds.astype(f"m8[{unit}]"), "y": [3, 5, 9, 0]}), tmp_path / f"{name}.parquet")
    np.testing.assert_array_equal(sf.read(tmp_path).column("t"), [1, 2, 4, np.nan] * 2)
    np.testing.assert_allclose(sf.fit("days(t)", tmp_path, "y").weights, [1, 2 * 86400])


def test_a_trend_from_a_file(saved):
    model = sf.fit("days(d)", saved(["31/12/1969", "02/01/1970", "04/01/1970"]), "n")
    np.testing.assert_allclose(model.weights, [0.5, 0.5])


def test_the_air_quality_file():
    path = shared("wild/AirQualityUCI.csv")
    frame = pd.read_csv(path, sep=";")[:9357]
    moments = pd.to_datetime(frame.Date + frame.Time, format="%d/%m/%Y%H.%M.%S")
    table = sf.read(path)
    np.testing.assert_array_equal(table.column("Date").days, days(moments.dt.date))
    np.testing.assert_array_equal(table.column("Time").days, days(moments.dt.time))
