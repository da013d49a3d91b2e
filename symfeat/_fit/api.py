"""`fit`."""

from typing import Any

from symfeat._data.adapters import as_table
from symfeat._design.task import Target, Task, gather
from symfeat._errors import SymfeatError
from symfeat._featuremap import written
from symfeat._fit.regression import fit_least_squares, fit_sparse
from symfeat._model.model import Model
from symfeat._solvers.methods import LeastSquares, Method, Sparse, check_choice


def fit(
    features: Any,
    data: Any,
    target: Any,
    *,
    method: Method = LeastSquares(),  # noqa: B008 - methods are frozen
    intercept: bool = True,
    sample_weight: Any = None,
    missing: str = "drop",
) -> Model:
    """Fit a linear model on the features.

    features: a string such as "poly(weight, 2), log(horsepower)", a list of strings or SymPy expressions, or a map.
    data: an array, a dict of columns, a pandas, Polars or Arrow table, or the path of a file.
    target: an array, a column's name, or an expression such as "log(mpg)".
    intercept: put the constant 1 first, unless the features have it already.
    sample_weight: an array or a column's name. A weight of 2 counts a row twice.
    missing: "drop" leaves out and counts the rows that lack a value in use; "error" refuses them.
    """
    check_choice("intercept", intercept, True, False)
    check_choice("missing", missing, "drop", "error")
    terms, table = written(features), as_table(data)
    wanted = Target.of(target, table)
    reserved = (*wanted.reserved, *([sample_weight] if isinstance(sample_weight, str) else []))
    draft = terms.against(table, reserved=reserved, intercept=intercept)
    sample = gather(table, draft.inputs, draft.reading.inputs, wanted, sample_weight, missing)
    return solved(Task.of(draft, sample, wanted), method)


def solved(task: Task, method: Method) -> Model:
    match method:
        case LeastSquares():
            return Model(fit_least_squares(task, method))
        case Sparse():
            return Model(fit_sparse(task, method))
    raise SymfeatError(f"method must be a method such as LeastSquares() or Sparse(), with brackets, not {method!r}.")
