import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import CARS
from scipy.optimize import curve_fit
from sklearn import linear_model
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import LinearRegression
from sklearn.metrics import get_scorer, r2_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import symfeat as sf
from symfeat.estimators import FeatureClassifier, FeatureRegressor, FeatureTransformer

cars = pd.read_csv(CARS).dropna()
X, y = cars[["weight", "year", "origin"]], cars.mpg
ESTIMATORS = [FeatureTransformer(), FeatureRegressor(), FeatureClassifier()]
NEWTON = {"alpha": 0, "solver": "newton-cholesky", "tol": 1e-12}

# The checks fit separable classes, and more terms than rows.
lenient = pytest.mark.filterwarnings("ignore::symfeat.SymfeatWarning")


@lenient
@estimator_checks.parametrize_with_checks(ESTIMATORS)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@lenient
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names_are_checked(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_global_set_output_transform_polars,
    ],
)
def test_feature_names_and_set_output(check):
    check("FeatureTransformer", FeatureTransformer())


def test_in_a_column_transformer_and_a_pipeline():
    columns = ColumnTransformer(
        [("curve", FeatureTransformer("log(weight), onehot(origin)"), ["weight", "origin"])], remainder="passthrough"
    )
    pipeline = make_pipeline(columns, LinearRegression()).set_output(transform="pandas").fit(X, y)
    assert list(pipeline[0].transform(X))[:2] == ["curve__log(weight)", 'curve__origin == "Europe"']
    np.testing.assert_allclose(pipeline.predict(X), sf.fit("log(weight), onehot(origin), year", X, y).predict(X))


def test_in_a_grid_search_on_two_processes():
    grid = {
        "features": ["weight", "poly(weight, year, 2), onehot(origin)"],
        "method": [sf.LeastSquares(), sf.LeastSquares(l2=1e3, standardize=True)],
    }
    search = GridSearchCV(FeatureRegressor(), grid, cv=KFold(3, shuffle=True, random_state=0), n_jobs=2).fit(X, y)
    assert str(search.best_estimator_.formula_) == str(sf.fit(grid["features"][1], cars, "mpg").formula)


def test_a_classifier_keeps_its_labels_and_gives_a_formula():
    pipeline = make_pipeline(StandardScaler(), FeatureClassifier("poly(2)")).fit(cars[["weight", "year"]], cars.origin)
    direct = sf.fit("poly(weight, year, 2)", cars, "origin", method=sf.Logistic())
    np.testing.assert_allclose(pipeline.predict_proba(cars[["weight", "year"]]), direct.predict_proba(cars), atol=1e-9)
    assert (pipeline.predict(cars[["weight", "year"]]) == direct.predict(cars)).all()
    assert str(pipeline[-1].formula_).startswith('score(origin = "Europe") = ')
    assert not hasattr(FeatureClassifier(method=sf.Perceptron()), "predict_proba")


def test_a_methods_options_can_be_set_by_nested_name():
    assert FeatureClassifier().set_params(method__l2=2, features="x1").method == sf.Logistic(l2=2)


def test_an_unknown_option_of_the_method_is_named():
    with pytest.raises(ValueError, match=r"no option 'alpha'.*l2"):
        FeatureClassifier().set_params(method__alpha=2)


def decay(x, a, k, c):
    return a * np.exp(-k * x) + c


@pytest.mark.parametrize(
    ("equation", "inputs", "target"),
    [
        ("y = a*exp(-k*x1) + c", X[["weight"]].to_numpy(), y.to_numpy()),
        ("mpg = a*exp(-k*weight) + c", X, y),
        ("y = a*exp(-k*weight) + c", X, y),
        ("mpg = a*exp(-k*weight) + c", cars, y),
    ],
)
def test_an_equation_clones_pickles_and_cross_validates(equation, inputs, target):
    estimator = FeatureRegressor(equation, start={"k": 1e-3}, bounds={"c": (0, None)})
    weight, mpg, folds, expected = X.weight.to_numpy(), y.to_numpy(), KFold(3, shuffle=True, random_state=0), []
    for train, test in folds.split(weight):
        constants = curve_fit(decay, weight[train], mpg[train], [60, 5e-4, 5], xtol=1e-14, ftol=1e-14)[0]
        expected.append(r2_score(mpg[test], decay(weight[test], *constants)))
    np.testing.assert_allclose(cross_val_score(estimator, inputs, target, cv=folds), expected, rtol=1e-6)
    fitted = clone(estimator).fit(inputs, target)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(fitted)).predict(inputs), fitted.predict(inputs))


def test_bounds_reach_the_fit():
    estimator = FeatureRegressor("y = a*exp(-k*weight) + c").set_params(bounds={"c": (12, None)})
    with pytest.warns(sf.SymfeatWarning, match="bound"):
        assert estimator.fit(X, y).model_.constants["c"] == 12


@pytest.mark.parametrize(("name", "inputs"), [("x1", X[["weight"]].to_numpy()), ("weight", X)])
def test_a_transformed_left_side_predicts_in_the_units_of_y(name, inputs):
    fitted = FeatureRegressor(f"log(y) = a + b*log({name})").fit(inputs, y, sample_weight=cars.cylinders)
    line = np.polyfit(np.log(X.weight), np.log(y), 1, w=np.sqrt(cars.cylinders))
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(fitted)).predict(inputs), np.exp(np.polyval(line, np.log(X.weight)))
    )


def test_an_equation_may_model_the_gaps_of_an_array():
    gappy = np.array([[1.0], [2.0], [np.nan], [4.0]])
    fitted = FeatureRegressor("y = a*coalesce(x1, 3) + b").fit(gappy, [3, 5, 7, 9])
    np.testing.assert_allclose(fitted.predict(gappy), [3, 5, 7, 9])


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (FeatureRegressor("y^2 = a*weight"), "no known inverse"),
        (FeatureRegressor("y/year = a*weight"), "a function of it alone"),
        (FeatureRegressor("year = a*weight"), "another column of X"),
        (FeatureRegressor("weight", start={"a": 1}), "only to an equation"),
    ],
)
def test_an_equation_that_cannot_predict_y_is_refused(estimator, message):
    with pytest.raises(sf.SymfeatError, match=message):
        estimator.fit(X, y)


@lenient
@pytest.mark.parametrize("method", ["poisson", "negative-binomial", "gamma", "tweedie", "huber", "quantile"])
def test_each_method_passes_the_checks_of_a_regressor(method):
    estimator = FeatureRegressor("poly(1)", method=method)
    estimator_checks.check_regressors_train("FeatureRegressor", estimator)
    estimator_checks.check_estimators_pickle("FeatureRegressor", estimator)


@pytest.mark.parametrize(
    ("ours", "theirs", "target"),
    [
        (FeatureRegressor("poly(1)"), LinearRegression(), y),
        (FeatureRegressor("_", intercept=False), LinearRegression(fit_intercept=False), y),
        (FeatureRegressor("y ~ .", method="poisson"), linear_model.PoissonRegressor(**NEWTON), y),
        (FeatureRegressor("~ x1 + x2", method="gamma"), linear_model.GammaRegressor(**NEWTON), y),
        (FeatureRegressor("_", method=sf.Tweedie(power=1.2)), linear_model.TweedieRegressor(power=1.2, **NEWTON), y),
        (FeatureRegressor("_", method=sf.Quantile(0.8)), linear_model.QuantileRegressor(quantile=0.8, alpha=0), y),
        (
            FeatureClassifier("y ~ x1 + x2", method=sf.Logistic(l2=1)),
            linear_model.LogisticRegression(tol=1e-12),
            y > 25,
        ),
        (FeatureClassifier("y ~ .", method=sf.Logistic(l2=1)), linear_model.LogisticRegression(tol=1e-12), cars.origin),
    ],
)
def test_coef_and_intercept_are_those_of_scikit_learn(ours, theirs, target):
    inputs = StandardScaler().fit_transform(cars[["weight", "year"]])
    assert not hasattr(ours, "coef_")
    ours, theirs = clone(ours).fit(inputs, target), clone(theirs).fit(inputs, target)
    for name in ("coef_", "intercept_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-6, strict=True)
    predict = "predict_proba" if isinstance(ours, FeatureClassifier) else "predict"
    np.testing.assert_allclose(getattr(ours, predict)(inputs), getattr(theirs, predict)(inputs), atol=1e-5)


def test_a_formula_may_have_an_offset_and_a_category():
    fitted = FeatureRegressor("n ~ origin + offset(log(weight))").set_params(method="poisson").fit(X, cars.cylinders)
    sums = cars.groupby("origin")[["cylinders", "weight"]].sum()
    rates = np.log(sums.cylinders / sums.weight).to_numpy()
    np.testing.assert_allclose([fitted.intercept_, *fitted.coef_], [rates[0], *(rates[1:] - rates[0])])
    np.testing.assert_allclose(fitted.predict(X), X.weight * X.origin.map(sums.cylinders / sums.weight))
    assert FeatureRegressor(method="quantile").set_params(method__quantile=0.9).method == sf.Quantile(0.9)
    assert not hasattr(FeatureRegressor("year", method=sf.KernelRidge(kernel="gaussian")).fit(X, y), "coef_")


@pytest.mark.parametrize("left", ["y", "log(y)"])
def test_a_formula_names_the_columns_of_an_array_in_order(left):
    named = cars[["weight", "year"]].set_axis(["a", "b"], axis=1)
    expected = sf.fit(f"{left} ~ a*b", named.assign(y=y)).predict(named)
    found = FeatureRegressor(f"{left} ~ a*b").fit(named.to_numpy(), y.to_numpy()).predict(named.to_numpy())
    np.testing.assert_allclose(found, expected if left == "y" else np.exp(expected), rtol=1e-10)


SCALED = StandardScaler().set_output(transform="pandas").fit_transform(cars[["acceleration", "weight"]])


@pytest.mark.parametrize("wrapped", [clone, OneVsRestClassifier, OneVsOneClassifier])
@pytest.mark.parametrize("target", [y > 25, cars.origin], ids=["two classes", "three"])
def test_the_decision_function_is_that_of_scikit_learn(wrapped, target):
    ours, theirs = FeatureClassifier("_", method=sf.Logistic(l2=1)), linear_model.LogisticRegression(tol=1e-12)
    found, expected = (wrapped(each).fit(SCALED, target).decision_function(SCALED) for each in (ours, theirs))
    np.testing.assert_allclose(found, expected, atol=1e-5, strict=True)


def test_a_perceptron_has_an_auc_and_takes_more_classes_one_at_a_time():
    estimator = FeatureClassifier("_", method=sf.Perceptron(max_updates=50))
    fitted = clone(estimator).fit(SCALED, y > 25)
    assert get_scorer("roc_auc")(fitted, SCALED, y > 25) == roc_auc_score(y > 25, SCALED @ fitted.coef_[0])
    assert OneVsRestClassifier(estimator).fit(SCALED, cars.origin).score(SCALED, cars.origin) > 0.5


@pytest.mark.parametrize("selector", [SelectFromModel, RFE])
@pytest.mark.parametrize("terms", ["_", "scale(_)", "y ~ ."])
def test_a_selector_picks_the_column_that_matters(selector, terms):
    assert selector(FeatureRegressor(terms)).fit(SCALED, y).get_support().tolist() == [False, True]


@pytest.mark.parametrize("terms", ["weight, acceleration", "weight, weight**2", "weight", "poly(2)", "x2, x1", "x1"])
@pytest.mark.parametrize(("estimator", "target"), [(FeatureRegressor, y), (FeatureClassifier, y > 25)])
def test_a_selector_is_refused_terms_that_are_not_the_columns(estimator, target, terms):
    inputs = SCALED.to_numpy() if "x" in terms else SCALED
    assert estimator(terms).fit(inputs, target).coef_.size
    with pytest.raises(sf.DataError, match="one weight for each column"):
        SelectFromModel(estimator(terms)).fit(inputs, target).get_support()


@pytest.mark.parametrize("rows", [np.arange(9.0)[:, None], pd.DataFrame({"x1": np.arange(9.0)})])
def test_several_lines_are_refused_with_a_remedy(rows):
    with pytest.raises(sf.FeatureError, match="an equation of one line"):
        FeatureRegressor("y = a*x1 + b; a > 0").fit(rows, np.arange(9.0))
