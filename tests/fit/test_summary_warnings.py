"""Each warning at the time of a fit stands once in the model's summary."""

import pickle
import warnings

import numpy as np
import pytest
from helpers import cli

import symfeat as sf

random = np.random.default_rng(0)
x = np.linspace(1, 5, 40)
data = {"x": x, "copy": x, "g": np.arange(40) % 2}
data["y"] = 2 * np.exp(-x) + random.normal(0, 0.01, 40)


def warned(call):
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        result = call()
    assert {each.filename for each in given} == {__file__}
    return result, [str(each.message) for each in given]


def times_shown(warning, model):
    """Lines may break at any space or hyphen."""
    return "".join(pickle.loads(pickle.dumps(model)).summary().split()).count("".join(warning.split()))


@pytest.mark.parametrize(
    ("features", "target", "method"),
    [
        ("x, copy", "y", "least-squares"),
        ("x, copy", "y", "huber"),
        ("x, copy", "x > 3", "logistic"),
        ("x, copy", "y > 0.05", sf.Perceptron()),
        ("x, copy", "y", sf.Quantile(0.99)),
        ("y = a*b*exp(-k*x)", None, "least-squares"),
        ("abs(y) = a*b*exp(-k*x)", None, "gamma"),
    ],
)
def test_every_kind_of_fit(features, target, method):
    model, given = warned(lambda: sf.fit(features, data, target, method=method))
    assert [times_shown(warning, model) for warning in given] == [1] * len(given)
    assert "redundant" not in sf.fit("x", data, "y").summary()


def test_a_warning_from_reading_a_file(tmp_path):
    (path := tmp_path / "in.csv").write_text("n,x,y\na,1,3\nb,2,5\nc,4,9\nTotal,7,17\n")
    model, (warning,) = warned(lambda: sf.fit("x", path, "y"))
    assert times_shown(warning, model) == 1
    printed = cli("fit", path, "y ~ x", "--save", tmp_path / "m.json").stderr
    assert times_shown(printed.splitlines()[0].removeprefix("Warning: "), sf.load(tmp_path / "m.json")) == 1


@pytest.mark.parametrize("features", ["x, x*(g == 1)", "y = a*exp(-k*x) + b*g*x"])
def test_each_group_has_its_own_warnings_and_those_about_all(features):
    levels = data | {"h": np.where(x > 4.8, np.nan, x > 3), "g": data["g"] * (x > 3)}
    fits, (shared, summed) = warned(lambda: sf.fit_each(features, levels, "y", by="h"))
    assert [times_shown(shared, model) for model in fits.values()] == [1, 1]
    _, (alone,) = warned(lambda: sf.fit(features, {name: own[x <= 3] for name, own in levels.items()}, "y"))
    assert summed.startswith("1 of 2 groups")
    assert [times_shown(alone, model) for model in fits.values()] == [1, 0]


def test_the_winner_has_its_own_warnings_and_not_those_of_other_candidates():
    choice, given = warned(lambda: sf.select(["exp(-x), exp(-copy)", "y = cpy*x"], data, "y"))
    assert {"redundant" in warning: times_shown(warning, choice.best) for warning in given} == {True: 1, False: 0}
