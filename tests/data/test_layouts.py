"""Finding the table in a text file or workbook: comments, titles, units, row names, footers and totals."""

import decimal
import io
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

import symfeat as sf
from symfeat._data import files
from symfeat._data.files import rows as file_rows


@pytest.fixture(params=["in one chunk", "in many chunks"])
def read(tmp_path, monkeypatch, request):
    """A slash between spaces ends a line."""
    if request.param == "in many chunks":
        monkeypatch.setattr(file_rows, "CHUNK_CHARACTERS", 1)
        monkeypatch.setattr(files, "LARGE_BYTES", 0)

    def read(content, **options):
        (path := tmp_path / "data.txt").write_text(lines(content), "utf-8")
        return sf.read(path, **options)

    return read


def lines(content):
    return "".join(f"{line}\n" for line in content.replace(" / / ", " /  / ").split(" / "))


def check_line(table, dropped=0, x="x", y="y"):
    model = sf.fit(x, table, y)
    np.testing.assert_allclose(model.weights, [1, 2], rtol=1e-12)
    assert (model.report.rows, model.report.dropped) == (3, dropped)


def workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "content",
    [
        "# run 4, warm / # / # x,y / 1,3 / 2,5 / 4,9",
        "# x,y / 1,3 / 2,5 / 4,9",
        "#x;y / 1;3 / 2;5 / 4;9",
        "#\tx\ty / 1\t3 / 2\t5 / 4\t9",
        "## x, y / # ----- / 1 3 / 2 5 / 4 9",
        "#Lab:4 / #By:Ann / #On:Monday / #x,y / 1,3 / 2,5 / 4,9",
        "# my data / # x y / 1 3 / 2 5 / 4 9",
        "# x y / # m s / 1 3 / 2 5 / 4 9",
        "x y / # first run / 1 3 / # run 4 / 2 5 / 4 9 / # the end",
        "x,y / 1,3 # good / 2,5#fair, or so / 4,9",
        "#,x,y / 1,1,3 / 2,2,5 / 3,4,9",
        "id,x,y / #12,1,3 / #13,2,5 / #14,4,9",
        "Colours / colour x y / #ff0000 1 3 / #00ff00 2 5 / #0000ff 4 9",
        "x y colour / 1 3 #ff0000 / 2 5 #00ff00 / 4 9 #0000ff",
        "z,x,y / 1,1,3 / #N/A,2,5 / #DIV/0!,4,9",
        'id,x,y / a,1,3 / "#b",2,5 / "c / # d",4,9',
        '"x" "y" / "1" 1 3 / "2" 2 5 / "3" 4 9',
        '"x","y" / "Fiat 128",1,3 / "Volvo",2,5 / "Dino",4,9',
        "x\ty / TP53\t1\t3 / MYC\t2\t5 / KRAS\t4\t9",
        "   x  y / 0  1  3 / 1  2  5 / 2  4  9",
        "n\tx\ty / a\t1\t3\t / b\t2\t5\t / c\t4\t9\t",
        "x,y / mm,N / 1,3 / 2,5 / 4,9",
        "Run 4 / x y / [s] [a.u.] / 1 3 / 2 5 / 4 9",
        "id;x;y / ;°C;mg/L / a;1;3 / b;2;5 / c;4;9",
        "x,y / seconds,widgets / 1,3 / 2,5 / 4,9",
        "t x y / s mm / 0 1 3 / 0 2 5 / 0 4 9",
        "x,y,n / mm / 1,3,0 / 2,5,0 / 4,9,0",
        "n,x,y / ,,N / a,1,3 / b,2,5 / c,4,9",
        "Run 4\0\0\0 / x,y / 1,3 / 2,5 / 4,9",
        "Operator,Ann / Run 4 / x,y / 1,3 / 2,5 / 4,9",
        "x,y / mm,mm / 1,3 / 2,5 / 4,9",
        "x,\ty / 1.0,\t3.0 / 2.0,\t5.0 / 4.0,\t9.0",
        "x\ty / 1 3 / 2\t5 / 4 \t 9",
        "x y / 1\t3 / 2\t5 / 4\t9",
        "x,y,err,err / 1,3,0,0 / 2,5,0,0 / 4,9,0,0",
        "Trial one notes / load, stretch, trial / x y n / 1 3 0 / 2 5 1 / 4 9 2",
        "Operator,Ann / Samples,3 / x,y / 1,3 / 2,5 / 4,9",
        "Results, final / x,y / 1,3 / 2,5 / 4,9",
        "One / Two / Three / Four / Five / Six / x,y / 1,3 / 2,5 / 4,9",
        "day time x y / 2020-03-31 10:00 1 3 / 2020-03-31 11:00 2 5 / 2020-03-31 12:00 4 9",
        "note\tx\ty / a,\t1\t3 / b,\t2\t5 / c,\t4\t9",
        "x y / === === / 1 3 / 2 5 / 4 9",
        "sep=; / x;y / 1;3 / 2;5 / 4;9",
        "rating,x,y / Good,1,3 / Poor,2,5 / Average,4,9",
        "eclipse,x,y / Total,1,3 / Partial,2,5 / Total,4,9",
    ],
)
def test_the_table_is_found(read, content):
    check_line(read(content))


@pytest.mark.parametrize(
    "content",
    [
        "run x y / 1 1 3 / 2 2 5 / #3 3 70 / 4 4 9",
        "run x y / a 1 3 / b 2 5 / #c 3 70 / d 4 9",
        "x,y / 1,3 / 2,5 /   # 3,70 / # the gauge slipped, twice / 4,9",
        "# x y / 1 3 / 2 5 / #3 70 / 4 9",
    ],
)
def test_a_row_that_is_commented_out_is_counted_and_keeps_its_place(read, content):
    check_line(table := read(content), dropped=1)
    np.testing.assert_allclose(sf.fit("x", table, "y").predict(table), [3, 5, np.nan, 9])


def test_rows_commented_out_at_either_end(read):
    check_line(read("x,y / #0,70 / 1,3 / 2,5 / 4,9 / #5,70 / #6,70"), dropped=3)
    check_line(read("n,x,y / #a,0,70 / b,1,3 / c,2,5 / d,4,9 / #e,5,70"), dropped=2)


def test_labels_that_mostly_start_with_the_mark_are_refused(read):
    with pytest.raises(sf.DataError, match=r"Most rows .*comment=''"):
        read(content := "colour,x,y / #ff0000,1,3 / red,2,5 / #0000ff,4,9")
    check_line(read(content, comment=""))


@pytest.mark.parametrize(
    "content", ["g,y / ann,m / bo,3 / cy,4", "g,y / -,- / bo,3 / cy,4", "g,y / a,1 / / b,2 / / c,"]
)
def test_an_odd_row_is_neither_units_nor_a_footer(read, content):
    assert read(content).rows == 3


def test_another_mark_or_none(read):
    check_line(read("% x y / 1 3 % good / %3 70 / 2 5 / 4 9", comment="%"), dropped=1)
    check_line(read("x,y,g / 1,3,a // so / // 3,70,b / 2,5,#c / 4,9,d", comment="//"), dropped=1)
    check_line(read("tag,x,y / a,1,3 / #b,2,5 / c,4,9", comment=""))
    assert read("# of rooms,y / 1,3").names == ("# of rooms", "y")


@pytest.mark.parametrize(
    "content",
    [
        "0 1 2 / 3 4 5",
        '# 5" pipe / # 1 2 3 4 / 1 2 # a / 3 4#b /  # c / / 5e-1\tnan #d e / -inf +7. / #',
        "1 / # a remark / 2 # so / 3",
        "# made by savetxt / 1 / 2",
        " / ".join(["# a long preamble"] * 600 + ["100 200", "300 400"]),
    ],
    ids=range(5),
)
def test_what_loadtxt_reads(read, content):
    table, expected = read(content), np.loadtxt(io.StringIO(lines(content)), ndmin=2)
    assert table.positional
    np.testing.assert_array_equal(np.column_stack([table.column(name) for name in table.names]), expected)


def test_units_that_look_like_names(read):
    assert str(sf.fit("poly(1)", read("# s t / # m s / 3 1 / 5 2 / 9 4"), "s").formula) == "s = 1 + 2*t"
    with pytest.raises(sf.DataError, match=r"Line 1 or line 2 .*skip=1"):
        read("# s t / # cubit s / 3 1 / 5 2 / 9 4")
    assert read("# s t / # m s / 3 1 / 5 2", skip=1).names == ("m", "s")


def test_skip(read):
    check_line(read('7,1 / {"a": "b / x,y / mm,N / 1,3 / 2,5 / 4,9', skip=2))
    check_line(read("Data: y x / 1 3 / 2 5 / 4 9", skip=1), x="x1", y="x2")
    with pytest.raises(sf.DataError, match="'oops' on line 4 "):
        read("a / b / x,y / 1,oops / 2,3 / 3,4", skip=2).column("y")
    with pytest.raises(sf.DataError, match="empty below"):
        read("x,y / 1,3", skip=2)
    with pytest.raises(sf.DataError, match="skip="):
        read("My results / 1,3 / 2,5")


@pytest.mark.parametrize("write", [{}, {"sep": "\t"}, {"quoting": 1}, {"sep": "\t", "index_label": False}])
@pytest.mark.parametrize("names", [["y", "g"], ["g"], ["y"]])
def test_an_index_as_pandas_and_r_write_it(read, write, names):
    frame = pd.DataFrame({"y": [1.5, 3.5, 1.5, 3.5], "g": list("abab")})
    table = read(frame[names].to_csv(**write))
    assert (table.names, table.rows) == (("column1", *names), 4)
    if len(names) == 2:
        assert str(sf.fit("onehot(g)", table, "y").formula) == 'y = 1.5 + 2*(g == "b")'


def test_a_repeated_name_is_an_error_where_it_is_used(read):
    table = read("x,y,err,err / 1,3,0,1 / 2,5,1,0 / 4,9,0,0")
    for terms in "err", "poly(1)":
        with pytest.raises(sf.DataError, match=r"Several columns .* 'err'"):
            sf.fit(terms, table, "y")


@pytest.mark.parametrize(
    ("content", "place"),
    [
        ("x,y / 1,3 / 2,5 / 4,9 / / Source: bench 2", "line 6 .*'Source: bench 2'"),
        ("x y / 1 3 / 2 5 / 4 9 / Source: bench 2", "line 5 "),
        ("n x y / a 1 3 / b 2 5 / c 4 9 / / Source: bench 2", "line 6 "),
        ("n,x,y / a,1,3 / b,2,5 / c,4,9 / ,, / Source: bench 2,, / Checked,,", "lines 6 to 7 "),
        ("x|y / 1|3 / 2|5 / 4|9 / (3 rows)", "line 5 "),
        ("x,y / 1,3 / 2,5 / 4,9 / Total,17", "line 5 .*'Total 17'"),
    ],
)
def test_a_footer_is_left_out_with_one_warning(read, content, place):
    with pytest.warns(sf.SymfeatWarning, match=f"Left out {place}") as caught:
        check_line(read(content))
    assert len(caught) == 1


def test_a_footer_and_a_total_below_many_rows(read):
    rows = " / ".join(f"r{i},{i},{1 + 2 * i}" for i in range(3000))
    with pytest.warns(sf.SymfeatWarning) as caught:
        assert read(f"n,x,y / {rows} / Yhteensä,4498500,9000000 / / Source: us").rows == 3000
    assert [re.search(r"\d+", str(each.message))[0] for each in caught] == ["3004", "3002"]


@pytest.mark.parametrize(
    ("content", "line", "dropped"),
    [
        ("n,x,y / a,1,3 / b,2,5 / c,4,9 / Total,7,17", 5, 0),
        ("n,x,y / a,1,3 / b,2,5 / c,4,9 / ,, / Σύνολο,7,17", 6, 0),
        ("n,x,y / a,1,3 / b,2,5 / c,4,9 / ,7,17", 5, 0),
        ("n;x;y;share / a;1,0;3,0;0,1 / b;2,0;5,0;0,7 / c;4,0;9,0;0,3 / Razem;7,0;17,0;0,4", 5, 0),
        ("n,x,y / All regions,7,17 / a,1,3 / b,2,5 / c,4,9", 2, 1),
    ],
)
def test_a_total_in_any_language_is_left_out_with_one_warning(read, content, line, dropped):
    with pytest.warns(sf.SymfeatWarning, match=f"Left out line {line} of .* a total.*footer=0") as caught:
        check_line(read(content), dropped)
    assert len(caught) == 1
    assert read(content, footer=0).rows == content.count(" / ")


def test_subtotals_keep_their_places(read):
    content = "n,x,y / a,1,3 / b,2,5 / c,4,9 / North,7,17 / d,3,7 / e,5,11 / f,6,13 / South,14,31 / Both,21,48"
    with pytest.warns(sf.SymfeatWarning, match="Left out lines 5, 9, 10 "):
        np.testing.assert_array_equal(read(content).column("x"), [1, 2, 4, np.nan, 3, 5, 6])


@pytest.mark.parametrize(
    ("rows", "x"),
    [
        ("a,12.3,40 / b,20.1,55 / c,7.7,31 / d,15.2,62 / Summe,55.4,187", [12.3, 20.1, 7.7, 15.2]),
        ("a,12,40 / b,20,55 / Nord,32,95 / c,7,31 / d,15,62 / Süd,22,93", [12, 20, np.nan, 7, 15]),
        ("a,12,40 / b,20,55 / Nord,32,95 / c,7,31 / d,15,62 / Süd,22,93 / Alle,54,188", [12, 20, np.nan, 7, 15]),
    ],
    ids=["rounded", "subtotals of two rows", "and a grand total"],
)
def test_rounded_totals_and_short_subtotals_are_left_out(read, rows, x):
    with pytest.warns(sf.SymfeatWarning, match="a total of other rows"):
        np.testing.assert_array_equal(read(f"n,x,y / {rows}").column("x"), x)


@pytest.mark.parametrize("groups", [3, 700])
def test_subtotals_that_cannot_all_be_found_are_refused(read, groups):
    """One group has a single row, or they go on above the last lines."""
    sizes = [3, 1, 3] if groups == 3 else [3] * groups
    parts = np.split(np.random.default_rng(0).integers(100, 999, (sum(sizes), 2)), np.cumsum(sizes)[:-1])
    rows = (f"r,{x},{y}" for part in parts for x, y in [*part, part.sum(0)])
    with pytest.raises(sf.DataError, match="may be a total"):
        read(" / ".join(["n,x,y", *rows])).column("x")


def test_a_total_above_a_given_footer_is_left_out(read):
    with pytest.warns(sf.SymfeatWarning, match="Left out line 5 "):
        check_line(read("n,x,y / a,1,3 / b,2,5 / c,4,9 / Summe,7,17 / Mittel,2.33,5.67", footer=1))


def test_a_label_padded_with_nuls_is_the_same_label(read):
    assert read("g,y / ok\0\0,1 / ok,2").column("g").levels == ("ok",)


@pytest.mark.parametrize("last", ["GRAND TOTAL:,,17", "Average,2.33,5.67"])
def test_a_row_that_may_be_a_total_or_a_mean_is_refused(read, last):
    content = f"n,x,y / a,1,3 / b,2,5 / c,4,9 / {last}"
    with pytest.raises(sf.DataError, match=r"total or a mean on line 5 .*footer=1.*footer=0"):
        read(content)
    assert read(content, footer=0).rows == 4
    check_line(read(content, footer=1))


@pytest.mark.parametrize(
    "rows",
    [
        [("a", 1, 2), ("b", 2, 4), ("c", 3, 6)],
        [(10, 20, 3), (20, 40, 1), (30, 60, 4), (60, 120, 1)],
        [(f"day{i}", i, 2**i) for i in range(60)],
        [(f"day{i}", i, 0.5**i) for i in range(60)],
        [(f"day{i}", i, round(1.618034**i / 5**0.5)) for i in range(30)],
        [("a", 1e-12, 2e-12), ("b", 7971.69, 10194.44), ("c", 7971.69, 10194.44)],
    ],
    ids=["counting", "minutes", "doubling", "halving", "Fibonacci", "a repeat"],
)
def test_a_sum_by_chance_is_no_total(read, rows):
    assert read(" / ".join(["n,x,y", *(",".join(map(str, row)) for row in rows)])).rows == len(rows)


@pytest.mark.parametrize("header", [None, False])
@pytest.mark.parametrize("names", ["year,temp,frost,sun / ", ""])
def test_rows_that_start_with_placeholders_are_data(read, names, header):
    rows = (f"{1900 + i},{i % 7}.5,{'---' if i < 6 else i % 11},{'---' if i < 40 else i % 13}" for i in range(120))
    table = read(names + " / ".join(rows), header=header)
    assert table.rows == 120 + (bool(names) and header is False)
    if not (names and header is False):
        np.testing.assert_array_equal(table.column("year" if names else "x1"), 1900 + np.arange(120))


def test_an_empty_column_keeps_its_number(read):
    assert str(sf.fit("x3 ~ x1", read("0,,1,0 / 1,,3,10 / 2,,5,20")).formula) == "x3 = 1 + 2*x1"


@pytest.mark.parametrize("separator", ",\t ")
def test_settings_above_a_table_with_no_names(read, separator):
    rows = "1,3 / 2,5 / 4,9".replace(",", separator)
    content = f"Spectrum of the lamp / Scans to average: 5 / Boxcar width: 0 / >>>Begin<<< / {rows}"
    with pytest.raises(sf.DataError, match=r"table starts on line 5, give .*skip=4"):
        read(content)
    check_line(read(content, skip=4), x="x1", y="x2")


def test_a_separator_can_be_given(read):
    content = "1,5;2 / 3,5;4"
    assert read(content, separator=",").column("x2").levels == ("5;2", "5;4")
    check_line(read("x\ty / 1\t3 / 2\t5 / 4\t9", separator=r"\t"))


def test_a_percentage_owes_nothing_to_the_callers_decimal_context(read):
    with decimal.localcontext(prec=4):
        assert list(read("x,n / 12.34567%,1 / 1.5e3%,2").column("x")) == [0.1234567, 15]


@pytest.mark.parametrize(("cells", "x"), [([1, "#N/A", 3, 4], [1, np.nan, 3, 4]), ([1, 3, "#N/A"], [1, 3, np.nan])])
def test_an_error_in_a_workbook_is_a_gap(tmp_path, cells, x):
    np.testing.assert_array_equal(sf.read(workbook(tmp_path / "a.xlsx", [["x"], *zip(cells)])).column("x"), x)


def test_a_merged_label_is_on_each_of_its_rows(tmp_path):
    rows = [["Sales"], [], ["g", "y"], ["a", 1], [None, 2], [None, 4], ["b", 9]]
    book = openpyxl.load_workbook(path := workbook(tmp_path / "a.xlsx", [[], *([None, *row] for row in rows)]))
    for cells in "B2:C2", "B5:B7":
        book.active.merge_cells(cells)
    book.save(path)
    column = sf.read(path).column("g")
    assert [column.levels[code] for code in column.codes] == list("aaab")


def test_the_rules_hold_in_a_workbook(tmp_path):
    rows = [["Run 4"], ["x", "y"], ["mm", "N"], [1, 3, None, "checked"], ["#3", 70], [2, 5], [4, 9], [None, None, 8]]
    check_line(sf.read(workbook(tmp_path / "a.xlsx", rows)), dropped=1)
    rows = [[2024, 4], ["id", "x", "y"], ["#1", 1, 3], ["#2", 2, 5], ["#3", 4, 9], [], ["Source: bench 2"]]
    with pytest.warns(sf.SymfeatWarning, match="Left out line 7 "):
        check_line(sf.read(workbook(tmp_path / "b.xlsx", rows), skip=1))


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["$3,000.50", "-$2", "$-1", "($1,200)", "$ 7"], {}, [3000.5, -2, -1, -1200, 7]),
        (["$1,234", "$999"], {}, [1234, 999]),
        (["1 234,5", "1\u202f234\u202f567", "−2,5"], {}, [1234.5, 1234567, -2.5]),
        (["1.234,50 €", "1.234 €", "3 €"], {}, [1234.5, 1234, 3]),
        (["1'234.5", "12,34,567", "1,234", "5-"], {}, [1234.5, 1234567, 1234, -5]),
        (["3%", "0.7 %", "-12.5%", "0"], {}, [0.03, 0.007, -0.125, 0]),
        (["1,234,567", "1,234"], {}, [1234567, 1234]),
        (["1,234", "999"], {"thousands": ","}, [1234, 999]),
        (["1,234", "999"], {"decimal": "."}, [1234, 999]),
        (["1,234", "999"], {"decimal": ","}, [1.234, 999]),
        (["1.234", "999"], {"thousands": "."}, [1234, 999]),
        (["1.234", "9"], {}, [1.234, 9]),
    ],
)
@pytest.mark.parametrize("separator", ",;\t")
def test_numbers_as_people_write_them(read, cells, options, expected, separator):
    content = pd.DataFrame({"x": cells, "n": range(len(cells))}).to_csv(sep=separator, index=False)
    assert list(read(content, **options).column("x")) == expected


def test_points_that_may_separate_thousands_are_refused_where_they_are_used(read):
    table = read(content := "x;n / 1.500;1 / 980;2 / 12.000;3")
    table.column("n")
    with pytest.raises(sf.DataError, match=r"1\.500.*thousands='\.'.*decimal='\.'"):
        table.column("x")
    assert list(read(content, decimal=".").column("x")) == [1.5, 980, 12]
    assert list(read("x / 1.125 / 2 / 3.375").column("x")) == [1.125, 2, 3.375]


@pytest.mark.parametrize(("cells", "other"), [(["3.463", 812, "1.114"], "0,5"), (["1.500", "980", "12.000"], "a")])
def test_text_in_a_workbook_may_separate_thousands_but_a_true_number_cannot(tmp_path, cells, other):
    rows = [["x", "other", "exact"], *zip(cells, [other] * 3, [3.463, 812, 1.114], strict=True)]
    with pytest.raises(sf.DataError, match=r"thousands='\.'"):
        sf.read(path := workbook(tmp_path / "a.xlsx", rows)).column("x")
    assert list(sf.read(path, thousands=".").column("x")) == [int(str(cell).replace(".", "")) for cell in cells]
    for options in {}, {"thousands": "."}:
        assert list(sf.read(path, **options).column("exact")) == [3.463, 812, 1.114]


def test_a_sheet_of_notes_is_passed_over(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"About": ["Bench 2"]}).to_excel(book, sheet_name="notes", index=False)
        pd.DataFrame({"x": ["1,0", "2,0", 4], "y": [3, 5, 9]}).to_excel(book, sheet_name="data", index=False)
    check_line(sf.read(path))


def test_one_column_with_commas_in_its_numbers(read):
    with pytest.raises(sf.DataError, match=r"decimal=','.*thousands=','"):
        read("x / 1,500 / 2,500")
    assert list(read("x / 1,500 / 2,500", decimal=",").column("x")) == [1.5, 2.5]
    assert list(read("x / 1,500 / 2,500", thousands=",").column("x")) == [1500, 2500]


@pytest.mark.parametrize(
    "options",
    [
        {"skip": -1},
        {"skip": 1.5},
        {"footer": -1},
        {"separator": "ab"},
        {"comment": " "},
        {"thousands": "x"},
        {"thousands": ",", "decimal": ","},
        {"date_format": "dd/mm/yyyy"},
        {"date_format": "%Q"},
    ],
    ids=str,
)
def test_a_faulty_option_is_named(read, options):
    with pytest.raises(sf.DataError, match=next(iter(options))):
        read("x,y / 1,3", **options)
