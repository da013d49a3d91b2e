"""symfeat as scikit-learn estimators. Needs the extra `sklearn`."""

import dataclasses
import sys
from collections.abc import Collection, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from symfeat._data.adapters import as_table
from symfeat._data.table import Floats, Table, position_names
from symfeat._errors import DataError, FeatureError, SymfeatError, listing, missing_extra
from symfeat._families import as_method
from symfeat._families.binomial import Logistic
from symfeat._families.gaussian import LeastSquares
from symfeat._families.method import Method
from symfeat._featuremap import FeatureMap, plan_of, without_offset, written
from symfeat._fit.driver import fit
from symfeat._fit.planning import as_text, left_side
from symfeat._formula.formula import Formula
from symfeat._language import nodes
from symfeat._language.functions import GAPS
from symfeat._language.lines import Line, lines_of, names_in
from symfeat._language.printing import texts
from symfeat._language.resolve import Scope, read_terms
from symfeat._model.fitted import Linear
from symfeat._model.model import Model, fitted_of

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
    from sklearn.utils.metaestimators import available_if
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data
except ImportError as error:
    raise missing_extra("symfeat.estimators", "scikit-learn", "sklearn") from error

__all__ = ["FeatureClassifier", "FeatureRegressor", "FeatureTransformer"]


class _Estimator(BaseEstimator):  # type: ignore[misc]
    def _table(self, X: Any, *, reset: bool) -> Table:
        """The columns under the names that they had in `fit`. Data frames go in whole, so they may hold text."""
        if not reset:
            check_is_fitted(self)
        if hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            has_text = isinstance(X, np.ndarray) and X.dtype.kind in "OU" and any(isinstance(v, str) for v in X.flat)
            takes_gaps = self.__sklearn_tags__().input_tags.allow_nan or _models_gaps(self.features)
            finite = "allow-nan" if takes_gaps else True
            X = validate_data(self, X, reset=reset, dtype=None if has_text else "numeric", ensure_all_finite=finite)
        table = as_table(X)
        renamed = table.aliased(dict(zip(self._names, table.names, strict=True)))
        return Table(renamed.kinds, renamed.count, renamed.load, positional=not hasattr(self, "feature_names_in_"))

    @property
    def _names(self) -> tuple[str, ...]:
        return tuple(getattr(self, "feature_names_in_", position_names(self.n_features_in_)))


def _models_gaps(features: Any) -> bool:
    if line := _equation_in(features):
        # An equation cannot be read without its columns, but its calls can.
        return any(token.kind == "call" and token.text in GAPS for token in names_in(line.right))
    return written(features).alone().has_gaps


def _equation_in(features: Any, columns: Collection[str] = ()) -> Line | None:
    """Among several lines, nothing would say which name stands for y."""
    lines = lines_of(features if isinstance(features, list | tuple) else [features], columns)
    if lines and len(lines) > 1:
        raise FeatureError(
            "An estimator takes an equation of one line. Write any definitions into it and give any constraints as "
            "bounds, or use symfeat.fit."
        )
    return lines[0] if lines else None


class FeatureTransformer(TransformerMixin, _Estimator):  # type: ignore[misc]
    """A feature map as a scikit-learn transformer. Missing values pass through it.

    Parameters
    ----------
    features : str, list or FeatureMap, default "poly(2)"
        Terms, or a formula in R's notation. A data frame's columns go by name, and an array's are x1, x2, and so on.

    Attributes
    ----------
    features_ : FeatureMap
        The map, bound to the training data.

    Examples
    --------
    >>> from symfeat.estimators import FeatureTransformer
    >>> FeatureTransformer("x1**2, x1*x2").fit_transform([[3, 4]])
    array([[ 9., 12.]])
    """

    def __init__(self, features: Any = "poly(2)") -> None:
        self.features = features

    def fit(self, X: Any, y: Any = None) -> Self:
        """Bind the map to the rows, so that terms such as scale learn from them, and return the transformer.

        Parameters
        ----------
        X : data frame or array
            The training rows. A data frame may hold text.
        y : array, optional
            It is ignored.

        Examples
        --------
        >>> from symfeat.estimators import FeatureTransformer
        >>> FeatureTransformer().fit([[1], [2]]).features_.names
        ['1', 'x1', 'x1**2']
        """
        self.features_ = without_offset(FeatureMap(self.features).bind(self._table(X, reset=True)))
        return self

    def transform(self, X: Any) -> Floats:
        """A matrix with a row for each row, and a column for each term.

        Parameters
        ----------
        X : data frame or array
            Rows with the columns that `fit` saw.

        Examples
        --------
        >>> from symfeat.estimators import FeatureTransformer
        >>> FeatureTransformer().fit([[1], [2]]).transform([[3]])
        array([[1., 3., 9.]])
        """
        table = self._table(X, reset=False)
        matrix: Floats = self.features_.transform(table)
        return matrix

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """An array of the terms as text.

        Parameters
        ----------
        input_features : list of str, optional
            Other names for an array's columns than x1, x2, and so on.

        Examples
        --------
        >>> from symfeat.estimators import FeatureTransformer
        >>> FeatureTransformer().fit([[1], [2]]).get_feature_names_out(["t"]).tolist()
        ['1', 't', 't**2']
        """
        check_is_fitted(self)
        given = self._names if input_features is None else tuple(map(str, input_features))
        if hasattr(self, "feature_names_in_") and given != self._names:
            raise DataError(f"input_features is not equal to feature_names_in_, which is {list(self._names)}.")
        if len(given) != self.n_features_in_:
            raise DataError(f"input_features should have length equal to the {self.n_features_in_} columns fitted on.")
        renamed = {nodes.column(old): nodes.column(new) for old, new in zip(self._names, given, strict=True)}
        return np.array(texts([nodes.substituted(term, renamed) for term in plan_of(self.features_).terms]), object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class _Predictor(_Estimator):
    def __init__(
        self, features: Any = "poly(2)", *, method: Method | str | None = None, intercept: bool = True
    ) -> None:
        self.features, self.method, self.intercept = features, method, intercept

    def set_params(self, **params: Any) -> Self:
        """Set parameters, and return the estimator.

        Parameters
        ----------
        **params
            Its own parameters by name, or an option of its method, as in `method__l2`.

        Examples
        --------
        >>> from symfeat.estimators import FeatureRegressor
        >>> FeatureRegressor().set_params(method__l2=3).method
        LeastSquares(l2=3)
        """
        nested = {
            name.removeprefix("method__"): params.pop(name) for name in list(params) if name.startswith("method__")
        }
        super().set_params(**params)
        known = [field.name for field in dataclasses.fields(self._method)] if nested else []
        if unknown := [name for name in nested if name not in known]:
            raise SymfeatError(f"{self._method!r} has no option {unknown[0]!r}. Its options are {listing(known)}.")
        if nested:
            self.method = dataclasses.replace(self._method, **nested)
        return self

    @property
    def _method(self) -> Method:
        default = Logistic() if isinstance(self, ClassifierMixin) else LeastSquares()
        return as_method(default if self.method is None else self.method)

    def _fit(self, X: Any, y: Any, sample_weight: Any, **hints: Any) -> NDArray[Any]:
        table, name, method = self._table(X, reset=True), getattr(y, "name", None), self._method
        if y is None:
            raise DataError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        is_classifier = isinstance(self, ClassifierMixin)
        if is_classifier != bool(method.family.most_classes):
            raise DataError(f"{method!r} does not suit {type(self).__name__}. Use the other estimator.")
        y = column_or_1d(
            check_array(y, ensure_2d=False, dtype=None if is_classifier else "numeric", input_name="y"), warn=True
        )
        if is_classifier:
            check_classification_targets(y)
        if sample_weight is not None:
            sample_weight = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
            if sample_weight.ndim != 1 or not sample_weight.any():
                raise DataError("sample_weight must be one weight for each row, and not all zero.")
        options = {"method": method, "intercept": self.intercept, "sample_weight": sample_weight, "missing": "error"}
        _equation_in(features := as_text(self.features), table.names)  # which refuses several lines
        if (left := left_side(features, table)) is None:
            self.model_ = fit(self.features, table, _Named(y, name), **options, **hints)
        else:
            self.model_ = _fit_equation(self.features, left, table, np.asarray(y), options | hints)
        return np.asarray(y)

    @property
    def formula_(self) -> Formula:
        """This is the fitted model as mathematics."""
        check_is_fitted(self)
        return self.model_.formula

    def _weights(self) -> tuple[Floats, Floats]:
        """The weights of the terms but the constant, and those of the constant, with a row for each score."""
        check_is_fitted(self)
        if not isinstance((fitted := fitted_of(self.model_)).body, Linear):
            raise AttributeError("This kernel model has no weights on terms, so it has no coef_ or intercept_.")
        is_constant = np.array([term is nodes.ONE for term in fitted.plan.terms], bool)
        return fitted.body.weights[:, ~is_constant], fitted.body.weights[:, is_constant].sum(axis=1)

    def _check_reader(self) -> None:
        """Refuses coef_ to a selector that would take its terms for other columns.

        Selectors read that attribute as a user does, so only the calling module tells them apart.
        """
        if not sys._getframe(2).f_globals.get("__name__", "").startswith("sklearn.feature_selection"):
            return
        check_is_fitted(self)
        plan = fitted_of(self.model_).plan
        is_renamed = not hasattr(self, "feature_names_in_") and len(plan.inputs.names) == self.n_features_in_
        columns = plan.inputs.names if is_renamed else self._names
        read = [tuple(nodes.input_names([term])) for term in plan.terms if term is not nodes.ONE]
        if read != [(name,) for name in columns]:
            raise DataError(
                f"A selector needs one weight for each column of X, in the order {listing(columns)}, but coef_ has one "
                'for each term. Use the terms "_", or select among terms: put a FeatureTransformer before the selector.'
            )


def _fit_equation(equation: Any, left: str, table: Table, y: NDArray[Any], options: dict[str, Any]) -> Model:
    """Fits with y as the one name on the left. The model predicts y, and not a function of it."""
    terms = (nodes.column(left),) if left in table.kinds else read_terms([left], Scope()).terms
    if len(terms) != 1 or len(names := nodes.input_names(terms)) != 1:
        raise FeatureError(f"The left side, {left}, must be a name for y or a function of it alone, such as log(y).")
    target = as_table({names[0]: y})
    if names[0] not in table.kinds and table.positional:
        options = options | {"target": y}  # one more column would upset names that go by their order
    elif names[0] not in table.kinds:
        table = table.with_column(names[0], target.kinds[names[0]], target.column(names[0]))
    elif not np.array_equal(table.column(names[0]), y):  # type: ignore[arg-type]
        raise DataError(f"{names[0]} on the left side stands for y, but is another column of X. Give y another name.")
    model = fit(equation, table, **options)
    return model if terms[0].op == "input" else model.back_transform()


class _Named:
    """A checked target that keeps its name for the formula."""

    def __init__(self, values: NDArray[Any], name: object) -> None:
        self.values, self.name = values, name

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        return self.values


class FeatureRegressor(RegressorMixin, _Predictor):  # type: ignore[misc]
    """`symfeat.fit` as a scikit-learn regressor.

    Parameters
    ----------
    features : str, list or FeatureMap, default "poly(2)"
        Terms, a formula in R's notation, or an equation such as "y = a*exp(-k*x1)". A data frame's columns go by name,
        and an array's are x1, x2, and so on. The name on a left side stands for `y`. After a fit of a function of it,
        such as log(y), the model is transformed back.
    method : method or str, optional
        By default it is `LeastSquares()`. A search can set its options, as in `method__l2`.
    intercept, start, bounds
        As in `symfeat.fit`.

    Attributes
    ----------
    model_ : Model
        The fitted model.

    Examples
    --------
    >>> from symfeat.estimators import FeatureRegressor
    >>> print(FeatureRegressor("x1**2").fit([[1], [2], [3]], [3, 9, 19]).formula_)
    y = 1 + 2*x1**2
    """

    # For a pickle from before there were these options.
    start: Mapping[str, float] | None = None
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None

    def __init__(
        self,
        features: Any = "poly(2)",
        *,
        method: Method | str | None = None,
        intercept: bool = True,
        start: Mapping[str, float] | None = None,
        bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    ) -> None:
        super().__init__(features, method=method, intercept=intercept)
        self.start, self.bounds = start, bounds

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model, and return the estimator.

        Parameters
        ----------
        X : data frame or array
            The training rows. A data frame may hold text. A gap is refused, unless the terms model it.
        y : array
            The target of each row, by position.
        sample_weight : array, optional
            A weight of 2 counts a row twice.

        Examples
        --------
        >>> from symfeat.estimators import FeatureRegressor
        >>> FeatureRegressor("x1").fit([[1], [2], [3]], [3, 5, 7]).coef_.round(6)
        array([2.])
        """
        self._fit(X, y, sample_weight, start=self.start, bounds=self.bounds)
        return self

    def predict(self, X: Any) -> Any:
        """An array with the prediction for each row, in the units of `y`.

        Parameters
        ----------
        X : data frame or array
            Rows with the columns that `fit` saw.

        Examples
        --------
        >>> from symfeat.estimators import FeatureRegressor
        >>> FeatureRegressor("x1").fit([[1], [2], [3]], [3, 5, 7]).predict([[4]]).round(6)
        array([9.])
        """
        table = self._table(X, reset=False)
        return self.model_.predict(table)

    @property
    def coef_(self) -> Floats:
        """These are the weights of the terms of `model_.features`, but for the constant."""
        self._check_reader()
        return self._weights()[0].ravel()

    @property
    def intercept_(self) -> float:
        """This is the weight of the constant, or 0 if there is none."""
        return float(self._weights()[1][0])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self._method.family.link_function == "log(y)"
        return tags


class FeatureClassifier(ClassifierMixin, _Predictor):  # type: ignore[misc]
    """`symfeat.fit` as a scikit-learn classifier.

    Parameters
    ----------
    features : str, list or FeatureMap, default "poly(2)"
        Terms, or a formula in R's notation. A data frame's columns go by name, and an array's are x1, x2, and so on.
    method : method or str, optional
        By default it is `Logistic()`. A search can set its options, as in `method__l2`.
    intercept
        As in `symfeat.fit`.

    Attributes
    ----------
    model_ : Model
        The fitted model.
    classes_ : array
        The labels, sorted.

    Examples
    --------
    >>> from symfeat.estimators import FeatureClassifier
    >>> print(FeatureClassifier("x1").fit([[1], [2], [3], [4]], [0, 1, 0, 1]).formula_)
    P(y = 1) = sigmoid(0.908*x1 - 2.27)
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model, and return the estimator.

        Parameters
        ----------
        X, y, sample_weight
            As in `FeatureRegressor.fit`, with a label for each row in `y`.

        Examples
        --------
        >>> from symfeat.estimators import FeatureClassifier
        >>> FeatureClassifier("x1").fit([[1], [2], [3], [4]], [0, 1, 0, 1]).classes_
        array([0, 1])
        """
        self.classes_ = np.unique(self._fit(X, y, sample_weight))
        return self

    def predict(self, X: Any) -> Any:
        """An array with the class of each row.

        Parameters
        ----------
        X : data frame or array
            Rows with the columns that `fit` saw.

        Examples
        --------
        >>> from symfeat.estimators import FeatureClassifier
        >>> FeatureClassifier("x1").fit([[1], [2], [3], [4]], [0, 1, 0, 1]).predict([[1], [4]])
        array([0, 1])
        """
        table = self._table(X, reset=False)
        labels = self.model_.predict(table)
        return labels.astype(self.classes_.dtype) if labels.dtype == np.asarray(self.model_.classes).dtype else labels

    @property
    def coef_(self) -> Floats:
        """These are the weights of the terms but the constant. Two classes have one row, and more have one each."""
        self._check_reader()
        return self._weights()[0]

    @property
    def intercept_(self) -> Floats:
        """These are the weights of the constant, with one for each row of `coef_`."""
        return self._weights()[1]

    def decision_function(self, X: Any) -> Floats:
        """The score of the second of two classes on each row, or a column of scores for each of more.

        Parameters
        ----------
        X
            As in `predict`.

        Examples
        --------
        >>> from symfeat.estimators import FeatureClassifier
        >>> FeatureClassifier("x1").fit([[1], [2], [3], [4]], [0, 1, 0, 1]).decision_function([[4]]).round(2)
        array([1.36])
        """
        table = self._table(X, reset=False)
        scores: Floats = self.model_.decision_function(table)
        if len(self.classes_) == 2:
            return scores
        return self._for_each_class(scores if scores.ndim == 2 else np.outer(scores, [0, 1]), -np.inf)

    @available_if(lambda self: self._method.family.has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """The probabilities for each row, with a column for each of `classes_`. A perceptron has none.

        Parameters
        ----------
        X
            As in `predict`.

        Examples
        --------
        >>> from symfeat.estimators import FeatureClassifier
        >>> FeatureClassifier("x1").fit([[1], [2], [3], [4]], [0, 1, 0, 1]).predict_proba([[4]]).round(2)
        array([[0.2, 0.8]])
        """
        table = self._table(X, reset=False)
        return self._for_each_class(self.model_.predict_proba(table), 0.0)

    def _for_each_class(self, known: Floats, otherwise: float) -> Floats:
        """A column for each of `classes_`. One whose rows all had the weight 0 is unknown to the model."""
        values = np.full((len(known), len(self.classes_)), otherwise)
        values[:, np.isin(self.classes_, np.asarray(self.model_.classes))] = known
        return values

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._method.family.most_classes > 2
        return tags
