"""Tables with no law, the honesty of the choice, and the options of `discover`."""

import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import CARS
from numpy.testing import assert_allclose

import symfeat as sf
from symfeat import plots
from symfeat._discovery.round import Round

cars = pd.read_csv(CARS).drop(columns="name")
RANDOM = np.random.default_rng(0)
(A, B), NOISE = RANDOM.uniform(1, 5, (2, 400)), RANDOM.normal(size=400)
LAW = {"a": A, "b": B, "y": A * np.exp(-0.37 * B)}


@pytest.fixture(scope="module")
def found():
    return sf.discover(cars, "mpg", effort=0.15, test=0.25)


def test_the_front_is_short_and_goes_from_simple_to_accurate(found):
    columns = found.table.to_dict()
    assert list(columns) == ["size", "train_error", "validation_error", "equation", "model"]
    assert 4 <= len(found.table) <= 10
    assert columns["size"] == sorted(set(columns["size"]))
    assert columns["train_error"][-1] < 0.45 * columns["train_error"][0]
    assert "optimistic" in str(found)
    assert "optimistic" in found.best.summary()


def test_the_best_beats_a_line_on_the_test_rows(found):
    train, test = sf.split(cars.fillna({"horsepower": 95}), test=0.25)
    assert found.test.rows == len(test)
    assert found.test.rmse == pytest.approx(
        np.sqrt(np.mean((found.best.predict(cars.loc[test.index]) - test.mpg) ** 2))
    )
    assert found.test.rmse < sf.fit("mpg ~ .", train).evaluate(test).rmse


@pytest.mark.filterwarnings("ignore::symfeat.SymfeatWarning")
def test_no_formula_swings_wildly_between_the_rows(found):
    first, second = (cars.dropna().sample(2000, replace=True, random_state=seed).reset_index() for seed in (1, 2))
    share = RANDOM.random((2000, 1))
    between = (share * first.select_dtypes("number") + (1 - share) * second.select_dtypes("number")).join(first.origin)
    for row in found.table:
        assert np.abs(row.model.predict(between) - 28).max() < 60


@pytest.mark.filterwarnings("ignore::symfeat.SymfeatWarning")
def test_each_model_saves_and_is_the_fit_of_its_equation(found, tmp_path):
    train, _ = sf.split(cars, test=0.25)
    for row in found.table[:5]:
        row.model.save(tmp_path / "model.json")
        assert_allclose(sf.load(tmp_path / "model.json").predict(cars), row.model.predict(cars), rtol=1e-14)
        again = sf.fit(row.equation, train, start=row.model.constants or None)
        assert again.report.rmse == pytest.approx(row.model.report.rmse, rel=0.01)


def test_the_test_rows_have_no_say(found):
    _, test = sf.split(cars, test=0.25)
    changed = cars.copy()
    changed.loc[test.index, ["mpg", "weight"]] *= 3
    again = sf.discover(changed, "mpg", effort=0.15, test=0.25)
    assert [str(row.model.formula) for row in again.table] == [str(row.model.formula) for row in found.table]
    assert again.test.rmse > 3 * found.test.rmse


@pytest.mark.parametrize("seed", range(3))
def test_pure_noise_gives_the_constant(seed):
    table = np.random.default_rng(seed).normal(size=(300, 6))
    best = sf.discover(table[:, 1:], table[:, 0], effort=0.1, seed=seed).best
    assert best.features.names == ["1"]


@pytest.mark.parametrize("value", [0, 3.5])
def test_a_constant_target_gives_the_constant(value):
    assert str(sf.discover({"a": A, "y": 0 * A + value}, "y").best.formula) == f"y = {value}"


def test_categories_and_dates_are_inputs():
    days, kind = np.round(300 * A), np.where(B > 3, "new", "old")
    table = pd.DataFrame({"day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"), "kind": kind})
    truth = 0.01 * days + 4 * (kind == "new")
    best = sf.discover(table, truth + 0.1 * NOISE, effort=0.1).best
    assert_allclose(best.predict(table), truth, atol=0.1)


def test_two_classes_get_a_logistic_formula():
    a, b = A - 3, B - 3
    with pytest.warns(sf.SymfeatWarning, match="separate the classes"):
        best = sf.discover({"a": a, "b": b, "y": np.where(a**2 + b**2 < 2.4, "in", "out")}, "y", effort=0.1).best
    fresh = np.random.default_rng(1).uniform(-2, 2, (2, 1000))
    truth = np.where((fresh**2).sum(axis=0) < 2.4, "in", "out")
    with pytest.warns(sf.SymfeatWarning, match="outside"):
        assert np.mean(best.predict({"a": np.r_[fresh[0], 9], "b": np.r_[fresh[1], 9]})[:-1] == truth) > 0.97


@pytest.mark.parametrize("seed", range(3))
def test_separable_classes_do_not_make_the_formula_so_sure_that_one_miss_rules_it_out(seed):
    with pytest.warns(sf.SymfeatWarning, match="separate the classes"):
        found = sf.discover({"a": A, "b": B, "y": A > 1.2 * B}, "y", effort=0.02, seed=seed)
    assert 1e-5 < found.table[-1].train_error < 0.01
    assert found.best is found.table[-1].model


@pytest.mark.filterwarnings("ignore::symfeat.SymfeatWarning")
def test_the_options_limit_the_formulas():
    def equations(**options):
        return " ".join(row.equation for row in sf.discover(LAW, "y", effort=0.03, **options).table)

    assert "exp(" in equations()
    assert set(re.findall(r"(\w+)\(", equations(functions=["log"]))) <= {"log", "sqrt", "abs"}
    assert not re.search(r"\bb\b", equations(inputs=["a"]))
    assert max(row.size for row in sf.discover(LAW, "y", effort=0.03, max_size=5).table) <= 5


def test_the_least_size_leaves_the_constant_whatever_its_sign():
    assert sf.discover({"a": A, "y": -A}, "y", effort=0.01, max_size=1).best.weights == pytest.approx([-A.mean()])


def test_rows_of_little_weight_count_little():
    is_bad = NOISE > 1
    found = sf.discover({"a": A, "y": 1.7 * A + 50 * is_bad}, "y", sample_weight=1e-12**is_bad, effort=0.1)
    assert str(found.best.formula) == "y = 1.7*a"


def test_an_interruption_gives_the_best_so_far(monkeypatch):
    def improve(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Round, "improve", improve)
    with pytest.warns(sf.SymfeatWarning, match="interrupted"):
        assert sf.discover(cars, "mpg").best.report.r2 > 0.7


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"effort": 0}, "effort must be"),
        ({}, {"max_size": 10**6}, "from 1 to 250"),
        ({}, {"functions": ["bessel"]}, "'bessel', which a search cannot use"),
        ({}, {"inputs": ["nothing"]}, "nothing"),
        ({}, {"inputs": ["a", "y"]}, "is the target"),
        ({}, {"method": sf.LeastSquares(l1=0.1)}, "the methods that an equation does"),
        ({}, {"groups": "a", "time_order": True}, "groups"),
        ({"y": np.array(["p", "q", "r", "s"] * 100)}, {}, "4 classes"),
        ({"a": 0 * A, "b": 0 * B}, {}, "No input varies"),
        ({"a": np.r_[np.inf, A[1:]]}, {}, "inf in row 0"),
        ({name: values[:4] for name, values in LAW.items()}, {}, "at least 5 rows"),
    ],
)
def test_bad_input_is_explained(changes, options, message):
    with pytest.raises(sf.SymfeatError, match=message):
        sf.discover(LAW | changes, "y", **options)


def test_the_plot_shows_the_front_and_rings_the_best(found):
    plt.switch_backend("agg")
    train, validation, ring = (line.get_xydata().tolist() for line in plots.front(found).lines)
    plt.close("all")
    assert train == [[row.size, row.train_error] for row in found.table]
    assert validation == [[row.size, row.validation_error] for row in found.table]
    assert ring == [[row.size, row.validation_error] for row in found.table if row.model is found.best]
    with pytest.raises(sf.SymfeatError, match="what discover returns"):
        plots.front(found.best)
