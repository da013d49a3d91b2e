"""Equations on the command line. Most run in this process, as starting one takes longer than the fit."""

import io
import json
import os

import numpy as np
import pandas as pd
import pytest
from helpers import python
from scipy.optimize import curve_fit
from scipy.stats import chi2, norm

import symfeat as sf

# R's Puromycin: Treloar (1974), in Bates and Watts, Nonlinear Regression Analysis and Its Applications.
conc = np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.1], 2)
treated = pd.DataFrame({"conc": conc, "rate": [76, 47, 97, 107, 123, 139, 159, 152, 191, 201, 207, 200]})
treated["sd"] = 5 + 10 * conc
untreated = pd.DataFrame({"conc": conc[:-1], "rate": [67, 51, 84, 86, 98, 115, 131, 124, 144, 158, 160]})
both = pd.concat([treated.assign(state="treated"), untreated.assign(state="untreated")])
LAW = "rate = Vm*conc/(K + conc)"
FIT = f"fit treated.csv '{LAW}'"


def law(conc, Vm, K):
    return Vm * conc / (K + conc)


@pytest.fixture
def run(run, tmp_path):
    treated.to_csv(tmp_path / "treated.csv", index=False)
    both.to_csv(tmp_path / "both.csv", index=False)
    return run


def as_json(printed):
    return json.loads(printed.out, parse_constant=pytest.fail)


def as_frame(printed):
    return pd.read_csv(io.StringIO(printed.out))


def test_a_small_fit_prints_its_errors_and_needs_no_compiler(tmp_path):
    treated.to_csv(tmp_path / "treated.csv", index=False)
    code = f"""if True:
        import atexit, sys
        from symfeat._cli import main
        atexit.register(lambda: print(sorted({{"numba", "llvmlite", "pyarrow", "pandas"}} & set(sys.modules))))
        sys.argv = ["symfeat", "fit", "treated.csv", "{LAW}"]
        main()"""
    environment = os.environ | {"SYMFEAT_CACHE_DIR": str(tmp_path / "cache"), "PYTHONUTF8": "1"}
    lines = python(code, cwd=tmp_path, env=environment, encoding="utf-8").splitlines()
    assert (lines[0], lines[-1]) == ("rate = (212.7 ± 6.9)*conc/((0.0641 ± 0.0083) + conc)", "[]")


def test_json_has_the_constants_and_their_table(run):
    result = as_json(run(f"{FIT} --json --start K=0.1 --bound K=0: --bound Vm=:1e3"))
    assert result["constants"] == pytest.approx({"Vm": 212.68, "K": 0.06412}, rel=1e-4)
    assert {row["name"]: row["error"] for row in result["table"]} == pytest.approx({"Vm": 6.947, "K": 0.008281}, 1e-4)
    loose = as_json(run("fit treated.csv -f 'rate = a*b*max(conc, 0.1)' --json"))
    assert [row["error"] for row in loose["table"]] == [None, None]
    terms = as_json(run("fit treated.csv conc -t rate --json"))
    assert (terms["constants"], [row["name"] for row in terms["table"]]) == ({}, ["1", "conc"])


def test_a_bound_holds_and_show_prints_what_fit_did(run):
    printed = run(f"{FIT} --bound K=0.07:1 --latex --save m.json")
    assert (sf.load("m.json").constants["K"], printed.err[:27]) == (0.07, "Warning: K ended on a bound")
    assert r"\pm" in printed.out
    assert run("show m.json --latex").out == printed.out


def test_sigma_carries_through_to_intervals_and_scores(run):
    constants, covariance = curve_fit(law, conc, treated.rate, [200, 0.1], treated.sd, absolute_sigma=True, xtol=1e-14)
    result = as_json(run(f"{FIT} --sigma sd --json --save m.json"))
    np.testing.assert_allclose([row["error"] for row in result["table"]], np.sqrt(np.diag(covariance)), rtol=1e-4)
    slopes = np.column_stack([law(conc, 1, constants[1]), -law(conc, *constants) / (constants[1] + conc)])
    for flag, sd in ("", treated.sd), ("--sigma 3", 3), ("--sigma 2*sd", 2 * treated.sd):
        found = as_frame(run(f"predict m.json treated.csv --interval 0.9 {flag}"))
        half = norm.ppf(0.95) * np.sqrt(((slopes @ covariance) * slopes).sum(axis=1) + sd**2)
        np.testing.assert_allclose(found.high - found.rate, half, rtol=1e-4)
    score, squares = as_json(run("evaluate m.json treated.csv --json")), (treated.rate - law(conc, *constants)) ** 2
    assert score["chi2_p"] == pytest.approx(chi2.sf((squares / treated.sd**2).sum(), 12), 1e-5)
    assert as_json(run("evaluate m.json treated.csv --json --sigma 2"))["chi2"] == pytest.approx(
        squares.sum() / 4, 1e-4
    )
    assert list(as_frame(run("predict m.json --at conc=1"))) == ["rate"]
    assert "with --sigma" in run("predict m.json --at conc=1 --interval 0.9", 2).err


def test_by_gives_a_row_for_every_level(run):
    result = as_json(run(f"fit both.csv '{LAW}' --by state --json"))
    assert {row["state"]: row["Vm"] for row in result["table"]} == pytest.approx(
        {"treated": 212.68, "untreated": 160.28}, 1e-4
    )
    wells = pd.DataFrame({"well": [*np.repeat(range(70), 3), 70], "x": np.arange(211) % 3})
    wells.assign(y=wells.well * wells.x + (wells.x == 1)).to_csv("wells.csv", index=False)
    printed = run("fit wells.csv 'y = a + b*x' --by well --latex")
    table, failures, latex = printed.out.split("\n\n")
    assert [line.split()[3] for line in table.splitlines()[2:]] == [*map(str, range(1, 70)), "-"]
    assert failures.startswith("well 70: The equation has 2 constants")
    assert latex.startswith(r"\begin{tabular}")
    assert "1 of 71 groups failed" in printed.err
    assert as_json(run("fit wells.csv 'y = a + b*x' --by well --json"))["table"][70]["b"] is None


def test_back_transform_saves_a_model_of_the_column(run):
    assert run("fit treated.csv 'log(rate) = a + b*conc' --back-transform --save m.json").out.startswith("rate = exp(")
    line = np.polyfit(conc, np.log(treated.rate), 1)
    np.testing.assert_allclose(as_frame(run("predict m.json treated.csv")).rate, np.exp(np.polyval(line, conc)))


def test_invert_takes_negative_values_and_other_inputs(run):
    run("fit both.csv 'rate = c + Vm[state]*conc/(K + conc)' --save m.json")
    model = sf.load("m.json")
    c, Vm, _, K = model.constants.values()
    printed = run("invert m.json -1e1 150 --at state=treated -2.5 --within -0.03:5 --level 0.8 --along conc")
    found, values = as_frame(printed), np.array([-10, 150, -2.5])
    assert list(found) == ["rate", "conc", "low", "high"]
    np.testing.assert_allclose(found.conc, K * (values - c) / (Vm - values + c))
    expected = model.invert(150, at={"state": "treated"}, level=0.8)
    np.testing.assert_allclose(found.iloc[1, 1:], expected)
    missed = run("invert m.json 1000 --at state=treated")
    assert (missed.out.splitlines()[1], "give --within" in missed.err) == ("1000.0,,,", True)
    for flags, message in [
        ("100", "with --at"),
        ("100 --at sate=treated", "Did you mean 'state'"),
        ("100 --within 5:1", "the lower first"),
        ("100 --levl 0.9", "no option --levl"),
        ("1,2", "numbers with spaces"),
    ]:
        assert message in run(f"invert m.json {flags}", 2).err


def test_invert_takes_a_file_with_the_other_inputs_and_a_sigma(run, tmp_path):
    run("fit both.csv 'rate = Vm[state]*conc/(K + conc)' --save m.json")
    model = sf.load("m.json")
    *Vm, K = model.constants.values()
    rows = "id;rate;state;sd\n01;100,5;treated;1\n02;;treated;1\n03;120;untreated;5\n04;130;treated;9\n05;99;;1\n"
    (tmp_path / "readings.csv").write_text(rows)
    printed = run("invert m.json readings.csv --keep id --sigma sd")
    found, rate = as_frame(printed), np.array([100.5, np.nan, 120, 130, np.nan])
    assert printed.out.startswith("id,rate,conc,low,high\n01,100.5,")
    np.testing.assert_allclose(found.conc, K * rate / (np.take(Vm, [0, 0, 1, 0, 0]) - rate))
    np.testing.assert_allclose(found.iloc[3, 2:], model.invert(130, at={"state": "treated"}, sigma=9))
    assert "also an input" in run("invert m.json readings.csv -o readings.csv", 2).err
    assert "--keep applies only to a file" in run("invert m.json 100 --keep id", 2).err


@pytest.mark.parametrize(
    ("rows", "flags"), [("rate,conc\n90,\n150,1\n", ""), ("90\n150\n", ""), ("raw value\n90\n150\n", "-t 'raw value'")]
)
def test_readings_in_a_file_go_through_the_transform_of_the_target(run, tmp_path, rows, flags):
    run("fit treated.csv 'log(rate) ~ log(conc)' --save m.json")
    (tmp_path / "readings.csv").write_text(rows)
    slope, level = np.polyfit(np.log(conc), np.log(treated.rate), 1)
    found = as_frame(run(f"invert m.json readings.csv {flags}"))
    np.testing.assert_allclose(found.conc, np.exp((np.log([90, 150]) - level) / slope))
    if flags:
        assert "Name it with --target" in run("invert m.json readings.csv", 2).err


def test_select_takes_equations_and_no_target(run):
    result = as_json(run(f"select treated.csv '{LAW}' 'rate = min(a, b*conc)' -f conc --bound K=0: --sigma sd --json"))
    expected = sf.select([LAW, "rate = min(a, b*conc)", "conc"], treated, sigma="sd")
    assert [row["validation_error"] for row in result["table"]] == pytest.approx(
        [row.validation_error for row in expected.table]
    )
    assert result["constants"] == pytest.approx(expected.best.constants)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        *((f"{FIT} --start {bad}", "as in --start K=0.1") for bad in ("K", "K=", "=1", "K=nan", "K=1,Vm=2")),
        *(
            (f"{FIT} --bound {bad}", "K=0:1, K=0: or K=:1")
            for bad in ("K=0", "K=0,1", "K=2:1", "'K>0'", "K=nan:", "K=0:1:2")
        ),
        (f"{FIT} --start K=1 --start K=2", "gives K twice"),
        (f"{FIT} --bound k=0:", "--bound names 'k'"),
        (f"{FIT} --l2 1", "use --bound."),
        (f"select treated.csv '{LAW}' --l2 1", "use --bound."),
        (f"{FIT} --sigma sd --sample-weight sd", "--sigma or --sample-weight"),
        (f"{FIT} -f conc", "fitted alone"),
        (f"{FIT} '{LAW}'", "symfeat select"),
        (f"{FIT} --back-transform", "no transform to undo"),
        *(
            (f"{FIT} --by sd {flag}", "does not go with --by")
            for flag in ("--save m.json", "--test 0.3", "--back-transform")
        ),
        ("fit treated.csv rate = a*conc", "in quotes"),
        ("fit treated.csv", "nothing to fit"),
        ("select treated.csv -f conc", "--target"),
        ("fit treated.csv -t rate -f conc --bound a=0:", "--bound applies only to an equation"),
    ],
)
def test_mistakes_name_the_flag(run, line, message):
    printed = run(line, 2)
    assert (printed.out, message in printed.err) == ("", True), printed.err


def test_units_come_from_a_flag_or_a_header(run, tmp_path):
    assert "µM/min" in run(f"{FIT} --units conc=µM --units rate=µM/min --save m.json").out
    assert sf.load("m.json").units == {"Vm": "µM/min", "K": "µM"}
    assert "Vm (µM/min)" in run(f"fit both.csv '{LAW}' --by state --units conc=µM,rate=µM/min").out
    assert "a column and its unit" in run(f"{FIT} --units conc", status=2).err
    for unit in ("µM", "mM"):
        treated.rename(columns={"conc": f"conc ({unit})"}).to_csv(tmp_path / f"{unit}.csv", index=False)
    assert as_json(run(f"fit µM.csv '{LAW}' --json"))
    assert list(as_frame(run("predict m.json µM.csv --keep conc"))) == ["conc (µM)", "rate"]
    assert "is in mM" in run("predict m.json mM.csv", status=2).err
