import numpy as np
import pandas as pd
import pytest
from helpers import CARS
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import symfeat as sf
from symfeat.estimators import FeatureClassifier, FeatureRegressor, FeatureTransformer

cars = pd.read_csv(CARS).dropna()
X, y = cars[["weight", "year", "origin"]], cars.mpg
ESTIMATORS = [FeatureTransformer(), FeatureRegressor(), FeatureClassifier()]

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
