"""The work of `invert`, on typed values or on a file of readings."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from symfeat._cli.values import number
from symfeat._data.table import Floats, Labels, Table, missing_rows
from symfeat._errors import DataError, Option
from symfeat._featuremap import FeatureMap, plan_of
from symfeat._language.nodes import Node, column, input_names, substituted
from symfeat._language.printing import name_of, text
from symfeat._language.resolve import read_back
from symfeat._model.intervals import found_in
from symfeat._model.model import Model, fitted_of
from symfeat._rows.dataset import Dataset

_Columns = tuple[list[str], list[list[Floats]]]  # their names, and one block of values


def inverses(model: Model, values: Floats, sigma: Any, at: Mapping[str, Any], **options: Any) -> _Columns:
    found = model.invert(values, sigma=sigma, at=at, **options)
    return _header(model, list(at)), [[values, *found.T]]


def inverses_of_file(
    model: Model, table: Table, target: str | None, sigma: Any, at: Mapping[str, Any], **options: Any
) -> _Columns:
    """Each row is inverted at its own values of the other inputs. One with a gap is left empty."""
    values, sigma = _computed(_readings(model, table, target), table), _sigma(model, table, sigma)
    others = _other_inputs(model, table, at, options["along"])
    groups = defaultdict[tuple[Any, ...], list[int]](list)
    has_gap = np.any(list(map(missing_rows, [values, *others.values()])), axis=0)
    for row in np.flatnonzero(~has_gap).tolist():
        cells = (each.levels[each.codes[row]] if isinstance(each, Labels) else each[row] for each in others.values())
        groups[tuple(cells)].append(row)
    model.invert([], at={**at, **dict.fromkeys(others)}, **options)  # This checks the options even if no row is whole.
    found = np.full((len(values), 3), np.nan)
    for key, rows in groups.items():
        held = {**at, **dict(zip(others, key, strict=True))}
        noise = sigma[rows] if isinstance(sigma, np.ndarray) else sigma
        found[rows] = model.invert(values[rows], sigma=noise, at=held, **options)
    return _header(model, [*at, *others]), [[values, *found.T]]


def _header(model: Model, held: Sequence[str]) -> list[str]:
    (along,) = set(plan_of(model.features).used).difference(held)
    header = [name_of(read_back(model.target)) if model.classes is None else f"P({model.classes[-1]})", along]
    return header + [f"{along}_{end}" if end in map(str.lower, header) else end for end in ("low", "high")]


def _readings(model: Model, table: Table, target: str | None) -> Node:
    """The model's target in terms of the file. A column of readings goes through a transform such as log(y)."""
    fitted = fitted_of(model)
    if target is None and table.positional and len(table.names) == 1:
        (target,) = table.names
    if target is not None:
        given, names = Dataset(table, target).target.node, input_names([fitted.target])
        is_one_column = model.classes is None and len(names) == 1
        return substituted(fitted.target, {column(names[0]): given}) if is_one_column else given
    if model.classes is not None or not (found := found_in(table, fitted.target, fitted.plan.inputs.units)):
        what = f"the target, {model.target}" if model.classes is None else "probabilities"
        raise DataError(f"The file has no column that is known to hold {what}. Name it with ", Option("target"), ".")
    return found


def _sigma(model: Model, table: Table, given: Any) -> Any:
    """Each row's sigma, if it comes from the file. By default it is the model's own."""
    fitted = fitted_of(model)
    if isinstance(given, str) and number(given) is None:
        return _computed(Dataset(table, given).target.node, table)
    own = found_in(table, fitted.sigma, fitted.plan.inputs.units) if given is None else None
    return _computed(own, table) if own and input_names([own]) else given


def _other_inputs(model: Model, table: Table, at: Mapping[str, Any], along: str | None) -> dict[str, Any]:
    """The file's columns of numbers and labels for the inputs that are neither given nor to be found."""
    plan = plan_of(model.features)
    if table.positional:
        return {}
    table = plan.inputs.view(table)
    free = [name for name in plan.used if name not in (*at, plan.inputs.spelling(along))]
    names = [name for name in free if table.kinds.get(name) in ("number", "category", "text")]
    if along is None and names == free:  # The file has the input to find too, as that of the fit does.
        names = [name for name in names if table.kinds[name] != "number"]
    return dict(table.block(names).slice(0, table.rows).columns)


def _computed(node: Node, table: Table) -> Floats:
    return np.asarray(FeatureMap(f"({text(node)})").transform(table)[:, 0])
