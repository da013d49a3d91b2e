import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import PredefinedSplit, StratifiedGroupKFold, cross_val_score, train_test_split

import symfeat as sf
from symfeat._rows import strata

random = np.random.default_rng(0)
DATA = pd.DataFrame(random.normal(size=(600, 3)), columns=["a", "b", "noise"])
DATA["firm"] = random.choice(40, 600, p=np.arange(1, 41) / 820)
DATA["name"] = "firm " + DATA.firm.astype(str)
DATA["y"] = DATA.a + DATA.b + random.normal(size=600)
DATA["rare"] = (DATA.y > 2.2) * 1
DATA["kind"] = np.array(["low", "middle", "high"])[np.digitize(DATA.y, [-2, 1])]
DATA["n"] = random.poisson(np.exp(DATA.a / 2 + DATA.b / 2))
PEERS = {
    "least-squares": LinearRegression(),
    "logistic": LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12),
    "poisson": PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12),
}


@pytest.mark.parametrize(
    ("method", "target", "metric", "scoring", "factor"),
    [
        ("logistic", "rare", "auc", "roc_auc", 1),
        ("logistic", "kind", "AUC", "roc_auc_ovr", 1),
        ("logistic", "rare", "nll", "neg_log_loss", -1),
        ("logistic", "kind", "deviance", "neg_log_loss", -2),
        ("logistic", "kind", "error_rate", lambda m, X, y: np.mean(m.predict(X) != y), 1),
        ("least-squares", "y", "mae", "neg_mean_absolute_error", -1),
        ("least-squares", "y", "deviance", "neg_mean_squared_error", -1),
        ("poisson", "n", "deviance", "neg_mean_poisson_deviance", -1),
        ("poisson", "n", "mae", "neg_mean_absolute_error", -1),
    ],
)
def test_scores_are_those_of_cross_val_score(method, target, metric, scoring, factor):
    choice = sf.select(["noise", "a, b", "a"], DATA, target, method=method, metric=metric, stratify=True)
    for row in choice.table:
        X, everything = DATA[row.features.split(", ")], [(DATA.index, DATA.index)]
        held, train = (
            factor * cross_val_score(PEERS[method], X, DATA[target], cv=cv, scoring=scoring)
            for cv in (PredefinedSplit(choice.folds), everything)
        )
        expected = [held.mean(), held.std(ddof=1) / 5**0.5, train[0]]
        assert [row.validation_error, row.spread, row.train_error] == pytest.approx(expected, rel=1e-6)
    assert [row.chosen for row in choice.table] == [False, True, False]


def test_one_standard_error_goes_down_from_the_best_auc():
    options = {"method": "logistic", "metric": "auc", "stratify": True}
    maps = ["noise", "I", "a, b"]
    data = DATA.assign(I=DATA.a + 0.85 * DATA.b)
    best, simplest = (sf.select(maps, data, "rare", rule=rule, **options).table for rule in ("best", "one_se"))
    assert best[2].validation_error - best[2].spread < best[1].validation_error < best[2].validation_error
    assert (best[2].chosen, simplest[1].chosen) == (True, True)
    assert "train AUC" in str(best)


def test_a_metric_that_means_the_same_for_each_compares_families():
    table = sf.select(["a, b"], DATA, "n", methods=["least-squares", "poisson"], metric="rmse").table
    assert [row.chosen for row in table] == [False, True]
    assert table[0].validation_error == sf.select(["a, b"], DATA, "n").table[0].validation_error
    assert "train MAE" in str(sf.select(["a"], DATA, "y", methods=[sf.Huber(1), sf.Huber(2)]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "auc"}, r"^LeastSquares\(\) cannot be judged by its AUC.*'rmse', 'mae', 'deviance'\."),
        ({"metric": "rmse", "method": "logistic"}, "'deviance', 'nll', 'error_rate', 'auc'"),
        ({"metric": "nll", "method": "perceptron"}, "one of 'error_rate', 'auc'"),
        ({"metric": "roc_auc"}, "Did you mean 'auc'"),
        ({"metric": len}, "The names are"),
        ({"metric": "deviance", "methods": ["poisson", "least-squares"]}, "metric='rmse'"),
        ({"methods": ["logistic", "perceptron"]}, "metric='auc'"),
        ({"metric": "auc", "method": "logistic", "folds": 60}, "one class only.*stratify=True"),
        ({"stratify": True, "time_order": True}, "stratify= does not go with time_order=True"),
        ({"groups": "firm", "folds": DATA.firm}, "groups= does not go with folds="),
        ({"groups": "rare"}, "2 groups, and at least 5"),
        ({"groups": True}, "not True"),
        ({"groups": [1, 2]}, "2 labels, but the data has 600 rows"),
        ({"groups": DATA.name.where(DATA.index != 7)}, "no value in row 7"),
        ({"groups": "frim"}, "firm"),
    ],
)
def test_what_does_not_suit_is_refused(options, message):
    with pytest.raises(sf.SymfeatError, match=message):
        sf.select(["a"], DATA, "rare", **options)


@pytest.mark.parametrize(
    ("target", "stratify"), [("rare", True), (DATA.kind, True), ("y > 2", True), ("y", "kind"), ("y", DATA.rare)]
)
def test_each_label_is_shared_evenly_among_the_folds(target, stratify):
    method = "logistic" if stratify is True else "least-squares"
    labels = target if stratify is True else stratify
    folds = sf.select(["a"], DATA, target, method=method, stratify=stratify, folds=7, test=0.2, seed=3).folds
    counts = pd.crosstab(folds, np.asarray(DATA.eval(labels) if isinstance(labels, str) else labels))
    assert np.ptp(counts.loc[0:], axis=0).max() <= 1
    assert np.ptp(counts.loc[0:].sum(axis=1)) <= 1
    assert np.abs(counts.loc[-1] - 0.2 * counts.sum()).max() <= 1
    assert np.flatnonzero(folds < 0).tolist() == list(sf.split(DATA, stratify=labels, test=0.2, seed=3)[1].index)


@pytest.mark.parametrize("stratify", [None, "kind"])
def test_groups_stay_whole_in_even_folds(stratify):
    seen = set()
    for seed in range(4):
        folds = sf.select(["a"], DATA, "y", groups="firm", stratify=stratify, test=0.25, seed=seed).folds
        assert (pd.Series(folds).groupby(DATA.firm).nunique() == 1).all()
        assert np.abs(np.bincount(folds + 1) - [150, 90, 90, 90, 90, 90]).max() <= 12  # the mean group has 15 rows
        test = sf.split(DATA, groups=DATA.name, stratify=stratify, test=0.25, seed=seed)[1]
        assert np.flatnonzero(folds < 0).tolist() == list(test.index)
        seen.add(tuple(folds))
    assert len(seen) == 4


def test_groups_are_stratified_as_well_as_by_scikit_learn():
    def unevenness(folds):
        return pd.crosstab(folds, DATA.rare, normalize="columns").std().mean()

    theirs = np.zeros(600, int)
    for fold, (_, rows) in enumerate(StratifiedGroupKFold(5).split(DATA, DATA.rare, DATA.firm)):
        theirs[rows] = fold
    plain, stratified = (
        np.mean([unevenness(sf.select(["a"], DATA, "y", groups="firm", stratify=s, seed=i).folds) for i in range(5)])
        for s in (None, "rare")
    )
    assert stratified < min(plain / 2, unevenness(theirs) + 0.01)


def test_grouped_errors_are_pooled_and_the_group_is_no_input():
    choice = sf.select(["poly(1)"], DATA[["a", "firm", "y"]], "y", groups="firm")
    cv = PredefinedSplit(choice.folds)
    squares = -cross_val_score(LinearRegression(), DATA[["a"]], DATA.y, cv=cv, scoring="neg_mean_squared_error")
    assert choice.table[0].validation_error ** 2 == pytest.approx(
        np.average(squares, weights=np.bincount(choice.folds))
    )
    assert choice.best.features.names == ["1", "a"]


def test_very_uneven_and_very_many_groups():
    for seed in range(10):
        train, test = sf.split(groups := np.repeat([0, 1, 2], [80, 15, 5]), groups=groups, test=0.01, seed=seed)
        assert len(train) >= 80
        assert len(test) > 0
    groups = np.append(np.repeat([-1, -2], 30_000), np.arange(140_000) // 2)
    train, test = sf.split(groups, groups=groups, stratify=random.random(200_000), test=0.3)
    assert not np.intersect1d(train, test).size
    assert abs(len(test) - 60_000) < 100


def test_a_split_in_time_order_tests_on_the_last_rows():
    ours, theirs = sf.split(DATA, DATA.y, time_order=True), train_test_split(DATA, DATA.y, test_size=0.3, shuffle=False)
    assert all(a.equals(b) for a, b in zip(ours, theirs, strict=True))
    assert list(np.flatnonzero(sf.select(["a"], DATA, "y", time_order=True, test=0.3).folds < 0)) == list(ours[1].index)
    with pytest.raises(sf.SymfeatError, match="Sort the rows"):
        sf.split(DATA, time_order="a")
    with pytest.raises(sf.SymfeatError, match="does not go with"):
        sf.split(DATA, time_order=True, groups="firm")


def test_files_and_dask_get_the_same_folds_up_to_a_limit(tmp_path, monkeypatch):
    options = {"stratify": True, "groups": "name"}

    def choose(data):
        return sf.select(["a"], data, "y > 1", method="logistic", metric="auc", folds=2, test=0.2, **options)

    DATA.to_csv(tmp_path / "data.csv", index=False)
    expected, frame = choose(DATA), dd.from_pandas(DATA, 2)
    for found in (choose(tmp_path / "data.csv"), choose(frame)):
        assert found.folds.tolist() == expected.folds.tolist()
        assert found.table[0].validation_error == pytest.approx(expected.table[0].validation_error)
        assert found.test.auc == pytest.approx(expected.test.auc)
    monkeypatch.setattr(strata, "MOST_GATHERED", 599)
    with pytest.raises(sf.DataError, match="limit of 599"):
        choose(frame)
    assert choose(DATA).test.rows == expected.test.rows
