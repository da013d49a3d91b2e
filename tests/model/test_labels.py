import pickle

import pandas as pd
import pytest
from helpers import CARS

import symfeat as sf

cars = pd.read_csv(CARS)


@pytest.mark.parametrize(
    ("terms", "labels"),
    [
        ("spline(weight, 2)", ["spline(weight)[1]", "spline(weight)[2]"]),
        ("spline(scale(weight), 2)*year", ["spline(scale(weight))[1]*year", "spline(scale(weight))[2]*year"]),
        ("rbf(weight, year, 2)", ["rbf(weight, year)[1]", "rbf(weight, year)[2]"]),
        ("cut(weight, 2000, 3000)", ["2000 < weight <= 3000", "weight > 3000"]),
        ("year, year*cut(weight, 2000, 3000)", ["year", "year*(2000 < weight <= 3000)", "year*(weight > 3000)"]),
        ("scale(weight)*impute(horsepower)", ["scale(weight)*impute(horsepower)"]),
        ("year in (1970, 1971, 1972, 1973, 1974)", ["year in (1970, 4 more)"]),
        ("exp(-((weight - 3000)/500)**2), weight/3.14159265358979", None),
    ],
)
def test_tables_print_short_labels_and_keep_the_names(terms, labels):
    model = pickle.loads(pickle.dumps(sf.fit(terms, cars, "mpg")))
    names = list(model.features.names)
    labels = ["1", *(labels or names[1:])]
    for lines in (str(model.table).splitlines()[1:], model.summary().splitlines()[3:]):
        assert [line.split("  ")[0] for line in lines[: len(names)]] == labels
    assert model.table.to_dict()["name"] == names
    assert model.table[labels[-1]] == model.table[names[-1]]
    assert model.estimate(f"2*`{labels[-1]}`").value == 2 * model.weights[-1]


def labels(model):
    return [line.split("  ")[0] for line in str(model.table).splitlines()[2:]]


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("scale(x)", ["scale(x)"]),
        ("y ~ scale(x)", ["scale(x)"]),
        ("impute(x)", ["impute(x)"]),
        ("scale(x), z/3.14159265358979", ["scale(x)", "z/3.14159265358979"]),
        ("spline(z, knots=(1, 9)), relu(z - 1)**2", ["spline(z)[1]", "relu(z - 1)**2"]),
    ],
)
def test_a_label_follows_what_was_written_whatever_the_digits(terms, expected):
    data = {"x": [0, 4, 0, 4], "z": [1, 2, 5, 9], "y": [1, 3, 2, 7]}
    assert labels(sf.fit(terms, data, "y")) == expected


def test_a_column_keeps_its_number_when_others_are_left_out():
    whole = sf.fit("spline(weight, 8)", cars, "mpg")
    label_of = dict(zip(whole.features.names[1:], labels(whole), strict=True))
    sparse = sf.fit("spline(weight, 8)", cars, "mpg", method=sf.Sparse(max_terms=3))
    assert labels(sparse) == [label_of[name] for name in sparse.features.names[1:]]
    assert labels(sparse) != labels(whole)[: len(labels(sparse))]


def test_ratios_are_only_for_terms_that_can_rise_alone():
    summary = sf.fit(
        "poly(year, 2), spline(weight, 3), acceleration, onehot(origin)", cars, "mpg", method="gamma"
    ).summary()
    ratios = next(part for part in summary.split("\n\n") if "mean ratio" in part).splitlines()[1:]
    assert [line.split("  ")[0] for line in ratios] == ["acceleration", 'origin == "Japan"', 'origin == "USA"']


def test_a_settled_map_keeps_what_was_written():
    terms = "1, spline(weight, 3), onehot(origin), offset(year/10)"
    direct = sf.fit(terms, cars, "mpg")
    bound = sf.FeatureMap(terms).bind(cars)
    for features in (bound, pickle.loads(pickle.dumps(bound)), direct.features):
        model = sf.fit(features, cars, "mpg")
        assert [(row.name, row.df) for row in model.anova()] == [("spline(weight, 3)", 3), ("onehot(origin)", 2)]
        assert model.summary() == direct.summary()
