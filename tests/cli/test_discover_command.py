"""`symfeat discover`."""

import json

import numpy as np
import pandas as pd
import pytest

import symfeat as sf


@pytest.fixture(autouse=True)
def _pendulums(tmp_path):
    length, mass = np.random.default_rng(0).uniform(0.2, 3, (2, 60))
    table = pd.DataFrame({"length": length, "mass": mass, "period": 2.006 * np.sqrt(length)})
    table.to_csv(tmp_path / "swings.csv", index=False, sep=";", decimal=",")


def test_it_prints_the_front_and_saves_the_best(run):
    printed = run("discover swings.csv --target period --test 0.3 --latex --save m.json").out
    assert "best  period = 2.006*sqrt(length)\n" in printed
    assert r"\sqrt{\mathrm{length}}" in printed
    assert "On the test set, 18 rows" in printed
    assert sf.load("m.json").predict({"length": [1.0]}) == pytest.approx([2.006])


def test_json_has_each_formula_of_the_front(run):
    content = json.loads(run("discover swings.csv -t period --inputs 'length, mass' --json").out)
    (best,) = [row for row in content["table"] if row["chosen"]]
    assert (best["size"], best["equation"], best["model"]) == (4, "period = c1*sqrt(length)", content["formula"])
    assert content["constants"] == {"c1": pytest.approx(2.006)}


def test_columns_with_units_go_by_their_bare_names(run):
    table = pd.read_csv("swings.csv", sep=";", decimal=",").set_axis(["length (m)", "mass [kg]", "T (s)"], axis=1)
    table.to_csv("units.csv", index=False)
    assert "best  T = 2.006*sqrt(length)\n" in run("discover units.csv -t T --save m.json").out
    np.testing.assert_allclose(sf.load("m.json").predict(table), table["T (s)"])
    assert sf.discover(table, table["T (s)"]).best.evaluate(table).rmse < 1e-9
    # A program that writes whole headings keeps them, as its SQL must find those columns.
    assert "`length (m)`" in sf.discover(table, "T (s)").best.formula.export("sql", dialect="sqlite")
    assert run("transform units.csv -f 'sqrt(length)'").out.startswith("sqrt(length)\n")


def test_an_output_with_no_folder_is_refused_before_the_search(run, monkeypatch):
    monkeypatch.setattr("symfeat._cli.commands.discover", lambda *_, **__: pytest.fail("The search began."))
    assert "no folder absent" in run("discover swings.csv -t period --save absent/m.json", 2).err


def test_a_mistake_is_explained_with_the_flag(run):
    assert "--functions has 'erf'" in run("discover swings.csv -t period --functions erf", 2).err
