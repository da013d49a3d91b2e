"""Reading delimited files as people save them, and writing results."""

import csv
import errno
import gzip
import io
import os
import re
import stat
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from helpers import cli, python, shared

import symfeat as sf
from symfeat._data import files
from symfeat._data.files import open_files
from symfeat._data.files import rows as file_rows
from symfeat._data.output import atomic_write, write_csv
from symfeat._data.table import Dates, Labels
from symfeat._errors import DataError, SymfeatError

needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")

CLEAN = "x,y,name\n1.5,10,ann\n-2,20,#bo\n3.25,30,ann\n"
CLEAN_COLUMNS = {"x": [1.5, -2, 3.25], "y": [10, 20, 30], "name": ["ann", "#bo", "ann"]}


@pytest.fixture(params=["in one chunk", "in many chunks"])
def read(tmp_path, monkeypatch, request):
    def read(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        if request.param == "in many chunks":
            monkeypatch.setattr(file_rows, "CHUNK_CHARACTERS", len(content) // 30 + 1)
            monkeypatch.setattr(files, "LARGE_BYTES", 0)
        return sf.read(path, **options)

    return read


def values(table, name):
    column = table.column(name)
    if isinstance(column, Labels):
        return [column.levels[code] if code >= 0 else None for code in column.codes]
    column = column.days if isinstance(column, Dates) else column
    assert column.dtype == np.float64
    return [None if np.isnan(value) else value for value in column]


def columns(table):
    return {name: values(table, name) for name in table.names}


SAME_AS_CLEAN = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("3.25", '"3,25"'),
    "byte-order mark": "\ufeff" + CLEAN.replace("x", '"x"'),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.strip(),
    "title": "Results, 2024\n\n" + CLEAN,
    "title with a loose quote": '"Best" results\n' + CLEAN,
    "padded title": "Results,,\nExported,2024-01-31,\n,,\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n  \n") + ",,\n\n,,\n",
    "blank lines among the data": CLEAN.replace("ann\n", "ann\n\n") + ",,\n",
    "tabs in an empty row": CLEAN + "\t,\t,\n",
    "empty last columns": CLEAN.replace("\n", ",,\n"),
    "empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "empty inner columns": CLEAN.replace(",", ",,"),
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "spaces round quotes": re.sub(r",(#?[a-z]{2,})", r',  "\1" ', CLEAN),
    "rows of several widths": CLEAN.replace("ann\n", "ann,,\n", 1).replace("bo\n", "bo,\n"),
    "no-break spaces": CLEAN.replace("\n", "\xa0\n"),
    "split by spaces": CLEAN.replace(",", " "),
    "aligned with spaces": "  " + CLEAN.replace(",", "   ").replace("\n", " \r\n "),
    "spaces, then a tab before quotes": re.sub(r",(#?[a-z]{2,})", r'\t"\1"', CLEAN).replace(",", "  "),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "UTF-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "commas, then tabs": re.sub(r",(#?[a-z]{2,})", r',"\1"', CLEAN).replace(",", ",\t"),
    "tabs and spaces": CLEAN.replace(",", " ", 3).replace(",", "\t"),
    "tabs that line columns up": CLEAN.replace(",", "\t").replace("-2\t", "-2\t\t"),
    "units": CLEAN.replace("name\n", "name\nkg/m³,[N],\n"),
    "comments": '# a, "b\n' + CLEAN.replace("\n", '\n# so, 3" or "4, as said\n'),
    "a commented header": "# " + CLEAN,
    "a stray in the margin": CLEAN.replace("\n", ",,\n").replace("bo,,", "bo,,checked") + ",,,,7\n",
    "typographic minus": CLEAN.replace("-", "−"),
}


@pytest.mark.parametrize("content", SAME_AS_CLEAN.values(), ids=SAME_AS_CLEAN)
def test_a_file_saved_another_way_reads_the_same(read, content):
    table = read(content)
    assert (table.rows, table.positional) == (3, False)
    assert table.kinds == {"x": "number", "y": "number", "name": "text"}
    assert columns(table) == CLEAN_COLUMNS


def test_gzip_is_read_only_when_whole(read):
    assert columns(read(gzip.compress(CLEAN.encode()), "data.csv.gz")) == CLEAN_COLUMNS
    long = gzip.compress("".join(f"{i}\n" for i in range(20_000)).encode())
    with pytest.raises(DataError, match="not a whole gzip file"):
        columns(read(long[:-100], "cut.csv.gz"))
    with pytest.raises(DataError, match="not a whole gzip file"):
        columns(read(long[:-4], "cut.csv.gz"))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1.5,2\n3,4\n", {"x1": [1.5, 3], "x2": [2, 4]}),
        ("1,5;2\n3,5;4\n", {"x1": [1.5, 3.5], "x2": [2, 4]}),
        ("a,1\nb,2\n", {"x1": ["a", "b"], "x2": [1, 2]}),
        ("1,a\n1,b\n", {"x1": [1, 1], "x2": ["a", "b"]}),
        ("?,a\n1,b\n", {"x1": [None, 1], "x2": ["a", "b"]}),
        ("1,\n2,\n3,4\n", {"x1": [1, 2, 3], "x2": [None, None, 4]}),
        ("1,2\nNA,NA\n", {"x1": [1, None], "x2": [2, None]}),
        ("# made by savetxt\n1,2,\n3,4,\n", {"x1": [1, 3], "x2": [2, 4]}),
        ('""\n1\n2\n', {"x1": [None, 1, 2]}),
        ("7", {"x1": [7]}),
    ],
)
def test_without_a_header_columns_are_numbered_and_the_first_row_is_kept(read, content, expected):
    table = read(content)
    assert table.positional
    assert columns(table) == expected


def test_a_quoted_first_cell_after_a_byte_order_mark(read):
    assert columns(read('\ufeff"mass\n(kg)",y\n1,2\n')) == {"mass\n(kg)": [1], "y": [2]}
    assert columns(read('\ufeff"a,b",1\nc,2\n')) == {"x1": ["a,b", "c"], "x2": [1, 2]}
    assert columns(read('\ufeff"a",1\nc,2\n')) == {"x1": ["a", "c"], "x2": [1, 2]}


def test_missing_values(read):
    spellings = ["NA", "n/a", "NaN", "NULL", " ? ", "", '""']
    table = read("i,x,g\n0,1,a\n" + "".join(f"1,{word},{word}\n" for word in spellings))
    assert values(table, "x") == [1] + [None] * 7
    assert values(table, "g") == ["a"] + [None] * 7


def test_kinds(read):
    table = read(",ok,day,empty,Na\n0,TRUE,2024-01-31,,inf\n1,false,31 Jan 2024,,1e-3\n2,,1/31/2024 10:30,,+4\n")
    assert table.kinds == {"column1": "category", "ok": "number", "day": "date", "empty": "other", "Na": "number"}
    assert values(table, "ok") == [1, 0, None]
    assert values(table, "Na") == [np.inf, 0.001, 4]
    assert values(table, "empty") == [None] * 3
    assert values(table, "day") == [19753, 19753, 19753.4375]


def test_a_column_that_starts_late_gets_its_kind_from_its_values(read):
    table = read("i,x,g,c\n1,oops,,\n" + "1,,,\n" * 600 + '1,2,a,"1,5"\n1,3,b,2\n')
    assert table.kinds == {"i": "number", "x": "number", "g": "text", "c": "number"}
    assert values(table, "c")[-3:] == [None, 1.5, 2]


@pytest.mark.parametrize("header", ["x,y\n", ""])
@pytest.mark.parametrize("row", [0, 1, 29_999])
def test_a_stray_word_is_reported_with_its_line_only_when_its_column_is_used(read, header, row):
    lines = [f"{i},{'oops' if i == row else 0.5}\n" for i in range(30_000)]
    table = read(header + "".join(lines))
    good, bad = table.names
    assert table.kinds[bad] == "number"
    np.testing.assert_array_equal(table.column(good), np.arange(30_000))
    with pytest.raises(DataError, match=f"'oops' on line {row + 1 + bool(header)} "):
        table.column(bad)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('Title\n\nx,note\n1,"two\nlines"\n\nbad,b\n2,c\n', "'bad' on line 7 "),
        ("x,y\nlost,lost\n1,2\n3,4\n", "'lost' on line 2 "),
        ("x,y\n1,2\n1_2,3\n", "'1_2' on line 3 "),
        ("x,y\n1,2\n+-1,3\n", "'\\+-1' on line 3 "),
        ("x,y\ntrue,2\nmaybe,3\n", "'maybe' on line 3 .* neither true nor false"),
        ("x;y\n1,234;1\n999;2\n", "'1,234' on line 2 .* could mean 1234 or 1.234"),
        ("x;y\n1.234;1,5\n999;2\n", "'1.234' on line 2 .* could mean 1234 or 1.234"),
        ("x;y\n1,5;1\n2,5;1\n3.5;2\n", "'3.5' on line 4 .* one kind of decimal mark"),
        ('x,y\n"1,234",1.5\n3,2.5\n', "'1,234' on line 2 .* thousands=','.* decimal=','"),
        ("x;y\n1.234 €;1\n3 €;2\n", "'1.234 €' on line 2 .* could mean 1234 or 1.234"),
        ("x,y\n$1,1\n€3,2\n", "'€3' on line 3 .* one currency"),
        ("x,y\n1,1\n(3,2\n", "'\\(3' on line 3 .* not a well-formed number"),
    ],
)
def test_a_cell_that_is_not_plainly_a_number_is_refused(read, content, message):
    table = read(content)
    assert table.kinds["x"] == "number"
    with pytest.raises(DataError, match=message):
        table.column("x")


def test_other_numbers_settle_what_a_comma_means(read):
    assert columns(read("x;y\n1,234;0,5\n")) == {"x": [1.234], "y": [0.5]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n ,\n", "is empty"),
        ("x,y\n", "header but no rows"),
        ("x,y\n1,2\n3\n4,5\n", "Line 3 .* has 1 cell but line 1 has 2"),
        ("x,y\n1,2,3\n4,5,6\n", "Line 2 .* has 3 cells but line 1 has 2"),
        ("x,y,z\n1,2\n4,5\n", "Line 2 .* has 2 cells but line 1 has 3"),
        ("1,2\n3,4,5\n6,7,8\n", "Line 2 .* has 3 cells but line 1 has 2"),
        ("x\n1,5\n2,5\n", "Line 2 .* has 2 cells but line 1 has 1"),
        pytest.param("x,y\n" + "1,2\n" * 5000 + "1,2,,3\n", "Line 5002 .* has 4 cells", id="late extra cell"),
        ('x,y\n1,a\n2,"b\n3,c\n', "Line 3 .* quotes do not close"),
        ('x,y\n1,a\n2,"b\n3,"c"\n4,d\n', "Line 3 .* quotes do not close"),
        ('x,y\n1,a\n2,"b"c\n', "Line 3 .* quotes do not close"),
        ('"x"a,y\n1,2\n', "Line 1 .* quotes do not close"),
        ("x,y\n1,2\n3,4\n# a note\n5\n", "Line 5 .* has 1 cell"),
        ("People\n\nname,city\nJo,Rome\nAl,Oslo\n", "table starts on line 3, give .*skip=2"),
        ("x,y, x\n1,2,3\n", "Several columns of .* are named 'x'"),
        ("0,1,2\n0.5,0.1,0.2\n", "could be a header or data"),
        ("x    y\n1.0  2\n3.5\n4 5\n", "Line 3 .* has 1 cell but line 1 has 2"),
        ('{\n  "x": [1, 2],\n  "y": [3, 4]\n}', "not a table"),
        (b"\x89PNG\r\n\x1a\n\x00", "not a table"),
        (b"PAR1\x15\x04 cut short", "Cannot read .* as Parquet"),
        pytest.param("x,y\n" + "1,2\n" * 5000 + "1\n", "Line 5002 .* has 1 cell", id="late short row"),
        pytest.param("x,y\n" + "1,a\n" * 5000 + '1,"b\n2,c\n', "Line 5002 .* quotes", id="late open quote"),
        (b"PK\x03\x04\x14\x00\x00\x00", "not a table"),
        ("x,g\n1,é\n".encode("cp1252"), "not UTF-8.*encoding='cp1252'"),
        pytest.param(("x,g\n" + "1,a\n" * 5000 + "1,é\n").encode("latin-1"), "not UTF-8", id="late latin-1"),
    ],
)
def test_a_faulty_file_is_refused_in_one_sentence(read, content, message):
    with pytest.raises(DataError, match=message) as caught:
        columns(read(content))
    assert "\n" not in str(caught.value)


def test_a_path_that_is_not_a_file(tmp_path):
    with pytest.raises(DataError, match="is a folder with no Parquet"):
        sf.read(tmp_path)
    with pytest.raises(DataError, match="There is no file"):
        sf.read(tmp_path / "*.csv")


@needs_posix
@pytest.mark.parametrize("name", ["a[1].csv", "a*.csv", "a?.csv", "it's.csv", "a\\[1].csv", "c0=5/a.csv", "~/a.csv"])
def test_a_path_means_that_file_only(read, tmp_path, monkeypatch, name):
    read("x\n9\n", "a1.csv")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("x\n1\n")
    monkeypatch.chdir(tmp_path)
    assert columns(sf.read(name)) == {"x": [1]}


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("x,g\n-200,-200\n-200.0,a\n1.5,b\n2,c\n", {"na": [-200]}, {"x": [None, None, 1.5, 2], "g": [None, *"abc"]}),
        ("x;y\n-200,0;-200\n1,5;2\n", {"na": ["-200"]}, {"x": [None, 1.5], "y": [None, 2]}),
        ("x,y\n-,1\n-,2\nLost,3\n4,4\n", {"na": ["-", "lost"]}, {"x": [None, None, None, 4], "y": [1, 2, 3, 4]}),
        ("x;y\n999.000;1\n999;2\n", {"na": [999], "thousands": "."}, {"x": [999000, None], "y": [1, 2]}),
        ("x;y\n1,234;1\n", {"decimal": ","}, {"x": [1.234], "y": [1]}),
        ("é,y\nü,1\n".encode("cp1252"), {"encoding": "cp1252"}, {"é": ["ü"], "y": [1]}),
        ("é\ty\r\nü\t1\r\n".encode("utf-16"), {"encoding": "utf-16"}, {"é": ["ü"], "y": [1]}),
        ("land,2019\na,1\n", {"header": True}, {"land": ["a"], "2019": [1]}),
        ("a,b\nc,d\n", {"header": False}, {"x1": ["a", "c"], "x2": ["b", "d"]}),
        ("0,1,2\n3,4,5\n", {"header": False}, {"x1": [0, 3], "x2": [1, 4], "x3": [2, 5]}),
        ('"g" "h"\n"1" "a" "b, c"\n', {}, {"column1": [1], "g": ["a"], "h": ["b, c"]}),
        ('"g" "h"\n"a" "b, c"\n', {}, {"g": ["a"], "h": ["b, c"]}),
        ("room\nRoom 1\nRoom 2\n", {}, {"room": ["Room 1", "Room 2"]}),
        ('car mpg\n"ford  t" 20\nvw ?\n', {}, {"car": ["ford  t", "vw"], "mpg": [20, None]}),
    ],
)
def test_options_and_spaces(read, content, options, expected):
    assert columns(read(content, **options)) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"sf.read\(path, decimal=','\)"),
        ({"decimal": ";"}, "decimal mark cannot be"),
        ({"encoding": "klingon"}, "no encoding"),
        ({"sheet": "a"}, "not a workbook"),
    ],
)
def test_messages_name_the_option(read, options, message):
    with pytest.raises(DataError, match=message):
        columns(read("x;y\n1,234;1\n", **options))


def test_a_pattern_joins_files_in_order_and_columns_by_name(read, tmp_path):
    for name, content in {"b": "g;x\nv;2\n", "a": "x,g\n1,u\n", "c": "", "d": "x,g\n"}.items():
        (tmp_path / f"{name}.csv").write_text(content)
    assert columns(sf.read(tmp_path / "*.csv")) == {"x": [1, 2], "g": ["u", "v"]}
    (tmp_path / "c.csv").write_text("x,g\noops,u\n")
    with pytest.raises(DataError, match=r"'oops' on line 2 of .*c\.csv"):
        columns(sf.read(tmp_path / "*.csv"))
    (tmp_path / "c.csv").write_text("x,h\n3,u\n")
    with pytest.raises(DataError, match=r"a\.csv has a column 'g' but .*c\.csv does not"):
        columns(sf.read(tmp_path / "*.csv"))
    assert values(sf.read(tmp_path / "*.csv"), "x") == [1, 2, 3]


def test_standard_input_leaves_no_copy_behind(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    assert columns(sf.read("-")) == CLEAN_COLUMNS
    assert not list(tmp_path.iterdir())


def test_a_small_text_file_does_not_wait_for_arrow_nor_any_file_of_numbers_for_pandas(tmp_path):
    (tmp_path / "small.csv").write_text("Title\n" + CLEAN + 'NA,1,"two\nlines"\n,,\n')
    (tmp_path / "large.csv").write_text(CLEAN + 'NA,1,"two"\n' * 60_000)
    pd.read_csv(tmp_path / "small.csv", skiprows=1)[:3].to_parquet(tmp_path / "data.parquet")
    code = """if True:
        import sys, symfeat as sf
        sf.read("small.csv").block(["x", "y", "name"])
        assert "pyarrow" not in sys.modules
        for name in "large.csv", "data.parquet":
            sf.read(name).block(["x", "y", "name"])
        print(*sys.modules)"""
    assert not {"duckdb", "pandas", "narwhals"} & set(python(code, cwd=tmp_path).split())


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ("x;y\n1,234;1\n", "give --decimal ,."),
        ("x,y\n1,1\n2,2\nn.d.,3\n", "with --na n.d.. If the column holds labels, give --text x."),
        ("0,1,2\n0.5,0.1,0.2\n", "give --no-header or --header."),
        ("x,y\né,1\n", "--encoding cp1252."),
        ("Scans to average: 5\n1,3\n2,5\n", "If the table starts on line 2, give --skip 1."),
    ],
)
def test_the_command_line_names_its_own_flags(tmp_path, content, flags):
    (path := tmp_path / "data.csv").write_bytes(content.encode("cp1252"))
    assert flags in cli("fit", path, "-t", "y", "-f", "x").stderr


FRAME = pd.DataFrame(
    {
        "x": [1.234, -200, None],
        "n": [1, 2, -200],
        "ok": [True, False, True],
        "g": ["a", None, "b"],
        "day": pd.to_datetime(["2024-01-31"] * 3),
    }
)


@pytest.mark.parametrize("format", ["xlsx", "parquet"])
def test_typed_formats(tmp_path, format):
    path = tmp_path / f"data.{format}"
    FRAME.to_excel(path, index=False, startrow=2, startcol=1) if format == "xlsx" else FRAME.to_parquet(path)
    table = sf.read(path, na=[-200])
    assert table.rows == 3
    assert table.kinds == {"x": "number", "n": "number", "ok": "number", "g": "text", "day": "date"}
    expected = {"x": [1.234, None, None], "n": [1, 2, None], "ok": [1, 0, 1], "g": ["a", None, "b"]}
    assert {name: values(table, name) for name in expected} == expected
    assert values(table, "day") == [19753] * 3


def test_a_workbook_of_several_sheets(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"x": [1, 2]}).to_excel(book, sheet_name="good", index=False)
        pd.DataFrame({"x": [1, "oops", 3]}).to_excel(book, sheet_name="bad", index=False, startrow=4)
    assert columns(sf.read(path, sheet="good")) == {"x": [1, 2]}
    for sheet, message in {
        None: "sheets good, bad.*sheet='good'",
        "c": "no sheet 'c'",
        "bad": "'oops' on line 7 ",
    }.items():
        with pytest.raises(DataError, match=message):
            columns(sf.read(path, sheet=sheet))


def test_a_folder_of_parquet(tmp_path):
    frame = pd.DataFrame({"x": np.float32([1, -999.9, 3]), "year": [2020, 2020, 2021]})
    frame.to_parquet(tmp_path, partition_cols=["year"], index=False)
    (tmp_path / "_SUCCESS").touch()
    assert columns(sf.read(tmp_path, na=[-999.9])) == {"x": [1, None, 3], "year": [2020, 2020, 2021]}
    for odd, message in [
        ({"x": ["a"]}, "'x' is float in .* but (large_)?string in"),
        ({"z": [1]}, "has a column 'x' but"),
    ]:
        pd.DataFrame(odd).to_parquet(tmp_path / "year=2021/z.parquet")
        with pytest.raises(DataError, match=message):
            sf.read(tmp_path).column("x")


def test_folders_give_labels_and_gaps(tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 3], "g": ["a b", "007", None], "n": pd.array([1, None, 2])})
    frame.to_parquet(tmp_path, partition_cols=["g", "n"], index=False)
    assert columns(sf.read(tmp_path)) == {"x": [2, 3, 1], "g": ["007", None, "a b"], "n": [None, 2, 1]}


def test_parquet_of_other_types(tmp_path):
    exact = [Decimal("123.35"), None]
    frame = pd.DataFrame(
        {"d": exact, "D": pd.Categorical(["a", None]), "t": np.array([5, 6], "m8[ms]"), "l": [[1], []]}
    )
    frame.to_parquet(path := tmp_path / "data.parquet")
    table = sf.read(path)
    assert [values(table, name) for name in "dDt"] == [[123.35, None], ["a", None], [5, 6]]
    with pytest.raises(DataError, match=r"'l'.*holds list"):
        table.column("l")


def test_names_stay_text(read):
    assert columns(read('a,A,"b""); --",it\'s\n1,2,3,4\n')) == {"a": [1], "A": [2], 'b"); --': [3], "it's": [4]}


@pytest.mark.parametrize(
    ("file", "rows", "width", "name", "first", "missing"),
    [
        ("cars/auto-mpg.csv", 398, 9, "horsepower", 130, 6),
        ("wage/Wage.csv", 3000, 11, "education", "1. < HS Grad", 0),
        ("microchip/ex2data2.txt", 118, 3, "x1", 0.051267, 0),
        ("cars/auto-mpg.data", 398, 9, "x9", "chevrolet chevelle malibu", 0),
        ("lfd/in.dta", 35, 3, "x1", -0.77947021, 0),
        ("wild/AirQualityUCI.csv", 9357, 15, "CO(GT)", 2.6, 0),
        ("wild/winequality-red.csv", 1599, 12, "fixed acidity", 7.4, 0),
        ("wild/Concrete_Data.csv", 1030, 9, "Age (day)", 28, 0),
    ],
)
def test_public_files(file, rows, width, name, first, missing):
    table = sf.read(shared(file))
    assert (table.rows, len(table.names)) == (rows, width)
    assert (values(table, name)[0], values(table, name).count(None)) == (first, missing)
    assert all(len(table.column(other)) == rows for other, kind in table.kinds.items() if kind != "other")


@pytest.mark.parametrize(("file", "x", "y"), [("auto-mpg.csv", "horsepower", "mpg"), ("auto-mpg.data", "x4", "x1")])
def test_the_published_fit_of_the_cars(file, x, y):
    model = sf.fit(f"poly({x}, 2)", shared(f"cars/{file}"), y)
    assert model.report.rows == 392
    np.testing.assert_allclose(model.weights, [56.9000997, -0.4661896, 0.0012305], atol=5e-8, rtol=0)


def test_the_published_fits_of_wild_files():
    wine = sf.fit("alcohol", shared("wild/winequality-red.csv"), "quality")
    assert [*wine.weights.round(5), round(wine.report.r2, 4)] == [1.87497, 0.36084, 0.2267]
    table = sf.read(shared("wild/Concrete_Data.csv"))
    concrete = sf.fit("poly(1)", table, table.names[-1])
    assert (round(concrete.weights[-1], 6), round(concrete.report.r2, 4)) == (0.114222, 0.6155)
    air = sf.read(path := shared("wild/AirQualityUCI.csv"), na=[-200])
    expected = pd.read_csv(path, sep=";", decimal=",")[:9357].replace(-200, np.nan)
    for name in air.names[2:]:
        np.testing.assert_allclose(air.column(name), expected[name], rtol=1e-14)


@pytest.mark.parametrize(("degree", "errors"), [(1, [111, 46]), (3, [103, 40])])
def test_the_known_errors_on_the_digits(degree, errors):
    train, test = (sf.read(shared(f"digits/features.{part}")) for part in ("train", "test"))
    model = sf.fit(f"poly(x2, x3, {degree})", train, "2*(x1 == 1) - 1")
    assert [np.sum((model.predict(part) > 0) != (part.column("x1") == 1)) for part in (train, test)] == errors


def csv_text(header, *blocks):
    handle = io.StringIO()
    write_csv(handle, header, [np.asarray(block, dtype=float) for block in blocks])
    return handle.getvalue()


def test_written_numbers_read_back_exactly(read):
    random = np.random.default_rng(0)
    data = np.asfortranarray(random.normal(size=(40_000, 2)) * 10.0 ** random.integers(-300, 300, (40_000, 2)))
    data[:3, 0] = np.nan, np.inf, 5e-324
    table = read(csv_text(["-x1**2", "max(a, b)"], data[:5], data[5:5], data[5:]))
    assert table.names == ("-x1**2", "max(a, b)")
    np.testing.assert_array_equal(np.column_stack([table.column(name) for name in table.names]), data)


def test_nan_is_an_empty_cell_and_never_an_empty_line(read):
    assert csv_text(["nan", "b"], [[np.nan, 0.1]]) == "nan,b\n,0.1\n"
    one_column = csv_text(["y"], [[np.nan], [1], [np.nan]])
    assert one_column == 'y\n""\n1.0\n""\n'
    assert values(read(one_column + "\n"), "y") == [None, 1, None]


def test_the_constant_term_reads_back_as_a_name(read):
    assert columns(read(csv_text(["1", "x"], [[1, 2], [1, 3]]))) == {"1": [1, 1], "x": [2, 3]}


def test_a_header_is_not_a_spreadsheet_formula():
    assert csv_text(["=1+1", "-x1**2", "+a", "@b", "a-b"]) == "'=1+1,'-x1**2,'+a,'@b,a-b\n"


def test_labels_are_written_as_text(read):
    labels = ["=a", 'b,"c"', None, "null!"]
    write_csv(handle := io.StringIO(), ["g", "p"], [[np.array(labels, object), np.array([0.5, -np.inf, 1, np.nan])]])
    assert handle.getvalue() == 'g,p\n\'=a,0.5\n"b,""c""",-inf\n,1.0\nnull!,\n'
    assert values(read(handle.getvalue()), "g") == labels


def write(path, text, then=None):
    with atomic_write(path) as handle:
        handle.write(text)
        handle.flush()
        if then:
            raise then


@pytest.mark.parametrize(
    ("failure", "raised", "message"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt, None),
        (OSError(errno.ENOSPC, "No space left on device"), SymfeatError, "No space left.*disk has room"),
    ],
)
def test_a_failed_write_leaves_things_as_they_were(tmp_path, failure, raised, message):
    old = tmp_path / "old.csv"
    old.write_text("old")
    for path in old, tmp_path / "new.csv":
        with pytest.raises(raised, match=message):
            write(path, "half", then=failure)
    assert list(tmp_path.iterdir()) == [old]
    assert old.read_text() == "old"


def test_a_path_that_cannot_be_written(tmp_path):
    with pytest.raises(SymfeatError, match="create its folder"):
        write(tmp_path / "absent" / "out.csv", "")
    with pytest.raises(SymfeatError, match="Cannot write"):
        write(tmp_path, "")


@needs_posix
def test_permissions_and_links_are_those_of_an_ordinary_write(tmp_path):
    plain, written, link = tmp_path / "plain", tmp_path / "written", tmp_path / "link"
    plain.touch()
    write(written, "first")
    assert written.stat().st_mode == plain.stat().st_mode
    written.chmod(0o600)
    link.symlink_to(written)
    write(link, "é\n")
    assert link.is_symlink()
    assert written.read_bytes() == "é\n".encode()
    assert stat.S_IMODE(written.stat().st_mode) == 0o600


@needs_posix
def test_streams_are_written_in_place(tmp_path, capfd):
    write("/dev/stdout", "one ")
    write("/dev/stdout", "two")
    assert capfd.readouterr().out == "one two"
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write(tmp_path / "pipe", "three")
        assert reader.read() == "three"


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("late_line", ["", "  \n"])
def test_a_row_of_separators_is_missing_values_if_data_follows(read, separator, late_line):
    table = read(f"x,g\n,\n1,a\n\n,\n,\n,\n2,b\n,\n{late_line}3,a\n,\n\n,\n,\n".replace(",", separator))
    assert columns(table) == {
        "x": [None, 1, None, None, None, 2, None, 3],
        "g": [None, "a", None, None, None, "b", None, "a"],
    }


def test_a_column_can_be_forced_to_be_text(read):
    content = "g,area,y\n10,NA,1\n2,EU,NA\n5+,,3\n2,-,4\n"
    assert columns(read(content, text=["g", "area"], na=["-"])) == {
        "g": ["10", "2", "5+", "2"],
        "area": ["NA", "EU", None, None],
        "y": [1, None, 3, 4],
    }
    with pytest.raises(DataError, match=r"text=\['g'\]"):
        read(content).column("g")
    with pytest.raises(DataError, match="Did you mean 'area'"):
        read(content, text=["aera"])


def test_parquet_can_be_forced_to_be_text(tmp_path):
    pd.DataFrame({"g": [3, np.nan, 2.5], "area": ["NA", None, "EU"]}).to_parquet(path := tmp_path / "data.parquet")
    assert columns(sf.read(path, text=["g", "area"])) == {"g": ["3", None, "2.5"], "area": ["NA", None, "EU"]}


def test_a_marker_is_text_only_if_it_is_a_known_level(tmp_path):
    (path := tmp_path / "data.csv").write_text("g,area\n3,NA\nNA,null\n")
    table = open_files(path, {"g": ["3"], "area": ["NA"], "absent": []}).table()
    assert columns(table) == {"g": ["3", None], "area": ["NA", None]}


def test_savetxt_keeps_its_names(read):
    np.savetxt(saved := io.StringIO(), [[1, 2], [3, 4]], header="a note above\nx y")
    assert columns(read(saved.getvalue())) == {"x": [1, 3], "y": [2, 4]}
    assert columns(read("# x y z\n1 2 3\n")) == {"x": [1], "y": [2], "z": [3]}
    assert read(saved.getvalue(), header=False).names == ("x1", "x2")
    assert read("# my data\nx y\n1 2\n3 4\n").names == ("x", "y")


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("before", [2, 3000])
@pytest.mark.parametrize(
    ("header", "row", "stray"),
    [
        ("x,g,y", "1,a,1", '2,"b,2\n3,c,3\n\n4,d",4'),
        ("x,y,g", "1,,a", '2,,"\n3,3,"'),
        ("g;x", "a;1", '"b;2\nc";3'),
        ("x,g,", "1,a,", '2,"b,\n3,c",'),
    ],
)
def test_stray_quotes_that_join_rows_give_one_warning(read, header, row, stray, before, line_end):
    content = "\n".join([header, *[row] * before, stray, row, stray, row, ""]).replace("\n", line_end)
    first, last = before + 2, before + 2 + stray.count("\n")
    with pytest.warns(sf.SymfeatWarning, match=f"join lines {first} to {last} ") as caught:
        found = values(read(content), "x")
    assert len(caught) == 1
    records = csv.DictReader(io.StringIO(content, newline=""), delimiter=header[1])
    assert found == [float(record["x"]) for record in records]


@pytest.mark.parametrize("note", ["two\nlines", "1 Main St\nSpringfield, 12345", "a, b\nc, d", "1,5"])
def test_a_cell_of_several_lines_is_no_cause_for_a_warning(read, note):
    frame = pd.DataFrame({"x": range(1000), "note": ["plain", note] * 500})
    assert columns(read(frame.to_csv(index=False), text=["note"])) == frame.to_dict("list")


@pytest.mark.parametrize(("options", "half"), [({}, "2.5"), ({"decimal": ","}, "2,5")])
def test_a_workbook_can_be_forced_to_be_text(tmp_path, options, half):
    frame = pd.DataFrame({"g": [3, "5+", 2.5, None, "NA", "007", -200], "y": [1.5, 2, 3, 4, "NA", 6, -200]})
    frame.to_excel(path := tmp_path / "data.xlsx", index=False)
    assert columns(sf.read(path, text=["g"], na=[-200], **options)) == {
        "g": ["3", "5+", half, None, "NA", "007", None],
        "y": [1.5, 2, 3, 4, None, 6, None],
    }


@pytest.mark.parametrize(
    "use",
    [
        lambda path: sf.fit("x", path, "y", method=sf.Logistic()),
        lambda path: sf.select(["x", "poly(x, 2)"], path, "y"),
    ],
    ids=["fit", "select"],
)
def test_the_warning_of_late_stray_quotes_reaches_the_user(tmp_path, use):
    rows = "".join(f"{i},{i % 2},a\n" for i in range(600))
    (path := tmp_path / "data.csv").write_text(f'x,y,g\n{rows}1,0,"\n2,1,"\n')
    with pytest.warns(sf.SymfeatWarning, match="join lines 602 to 603"):
        use(path)
