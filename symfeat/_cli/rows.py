"""Writing a result for each row of a table, a block at a time."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from symfeat._cli.options import DataFile
from symfeat._data.output import is_parquet_name, write_table
from symfeat._data.table import Block, Table
from symfeat._engine.choice import choose_engine
from symfeat._errors import SymfeatWarning, collected_warnings, warn
from symfeat._featuremap import FeatureMap, plan_of
from symfeat._language.nodes import Node
from symfeat._language.printing import name_of
from symfeat._language.resolve import read_back
from symfeat._model.intervals import columns_of, new_rows
from symfeat._model.model import Model
from symfeat._model.population import absent_groups
from symfeat._model.system.model import SystemModel
from symfeat._model.tables import Results
from symfeat._plan.plan import Plan
from symfeat._units import full_name

_VALUES_AT_ONCE = 1 << 19
_Columns = tuple[list[str], Iterator[Any]]  # their names, and their values for each block of rows


def write_terms(output: str | None, features: FeatureMap, table: Table) -> None:
    plan = plan_of(features)
    plan.inputs.view(table).ready(plan.used)
    engine = choose_engine(table.rows, plan.size)
    terms, inputs = plan.terms, plan.inputs
    blocks = _results(plan, table, plan.used, lambda block: engine.evaluator(terms)(inputs.checked(block)), len(terms))
    write_table(output, features.names, blocks)


def kept_columns(file: DataFile, table: Table, keep: Sequence[str] | None, output: str | None) -> _Columns | None:
    if not keep:
        return None
    from symfeat._cli.kept import kept_rows  # It imports Arrow, which only some commands need.

    names = list(dict.fromkeys(full_name(table.kinds, name) for name in keep))
    has_points = file.decimal != "," and file.thousands != "."
    return names, kept_rows(table, names, typed=is_parquet_name(output), has_decimal_points=has_points)


def write_beside(
    output: str | None, kept: _Columns | None, names: Sequence[str], blocks: Iterable[Any], labels: DTypeLike = str
) -> None:
    """Writes the results after any kept columns, whose names they must not take."""
    from symfeat._cli.kept import beside

    keep = kept[0] if kept else []
    header = list(keep)
    for name in names:
        while name in header or name.lower() in map(str.lower, keep):  # SQL would not tell y from Y
            name = f"predicted_{name}"
        header.append(name)
    write_table(output, header, beside(kept[1], blocks) if kept else blocks, labels)


def write_predictions(
    output: str | None, model: Model, table: Table, kept: _Columns | None, level: float | None, sigma: Any, unknown: str
) -> None:
    if isinstance(model, SystemModel):
        names, blocks = _of_system(model, table, level, sigma, unknown)
    else:
        names, blocks = _of_formula(model, table, level, sigma, unknown, len(kept[0]) if kept else 0)
    write_beside(output, kept, names, blocks, np.array([*_labels(model).values()]).dtype)


def _labels(model: Model) -> dict[Any, Any]:
    """How each class is written."""
    classes = [] if model.classes is None else model.classes.tolist()
    return {each: int(each) if isinstance(each, float) and each.is_integer() else each for each in classes}


def _of_system(model: Model, table: Table, level: float | None, sigma: Any, unknown: str) -> _Columns:
    """All the rows are one block, as a run is integrated whole."""
    targets = [name_of(read_back(target)) for target in model.targets]
    values = model.predict(table, unknown=unknown).reshape(table.rows, len(targets), 1)
    if level is not None:
        ends = model.predict_interval(table, level=level, sigma=sigma, unknown=unknown)
        values = np.concatenate([values, ends.reshape(table.rows, len(targets), 2)], axis=2)
    names = []
    for name in targets:
        names += [name, *(f"{name}_{end}" if len(targets) > 1 else end for end in ("low", "high") if level is not None)]
    return names, iter([list(values.reshape(table.rows, len(names)).T)])


def _of_formula(model: Model, table: Table, level: float | None, sigma: Any, unknown: str, kept: int) -> _Columns:
    plan, family, labels = plan_of(model.features), model._fitted.family, _labels(model)
    classes = list(labels)
    has_probabilities = family.has_probabilities and bool(classes)  # a share of trials is its own probability
    kind = "observation" if family.predicts_rows else "mean"

    used, noise, absent = plan.used, None, absent_groups(plan, table)
    if level is not None:
        table, used, noise = _with_sigma(model, table, sigma, absent)
    used = tuple(name for name in used if name not in absent)

    def columns(block: Block) -> list[Any]:
        rows = Table.of_block(block)
        values = model.predict(rows, unknown=unknown)
        if classes:
            values = np.array([labels.get(value) for value in values.tolist()], object)
        probabilities = model.predict_proba(rows, unknown=unknown).T if has_probabilities else ()
        ends = (
            ()
            if level is None
            else model.predict_interval(rows, level=level, kind=kind, sigma=noise, unknown=unknown).T
        )
        return [values, *probabilities, *ends]

    columns(Block(dict.fromkeys(used, np.zeros(0)), 0))  # refuses a bad interval before anything is written
    plan.inputs.view(table).ready(used)
    names = [
        name_of(read_back(model.target)),
        *(f"P({label})" for label in classes if has_probabilities),
        *(["low", "high"] * (level is not None)),
    ]
    return names, _results(plan, table, used, columns, kept + len(names) + len(used))


def _with_sigma(
    model: Model, table: Table, sigma: str | None, absent: Collection[str]
) -> tuple[Table, tuple[str, ...], Node | None]:
    """The table, the columns that an interval reads, and the sigma in terms of those. It may be the model's own."""
    fitted = model._fitted
    rows = new_rows(fitted, table, None, sigma, absent)
    if rows is None:
        return table, fitted.plan.used, None
    return rows.table, columns_of(fitted, rows.weighting), rows.sigma


def write_results(output: str | None, results: Results) -> None:
    """A cell holds one value, so the second of a pair goes in a column of its own."""
    columns = {}
    for name, values in results.to_dict().items():
        if any(isinstance(value, tuple) for value in values):
            pairs = [value if isinstance(value, tuple) else (value, None) for value in values]
            columns[name], columns[f"{name}2"] = map(list, zip(*pairs, strict=True))
        else:
            columns[name] = values

    def array(values: list[Any]) -> Any:
        if not any(value is None or isinstance(value, str) for value in values):
            return np.array(values)
        # A column of Parquet has one type.
        return np.array([str(v) if v is not None and is_parquet_name(output) else v for v in values], object)

    write_table(output, list(columns), [list(map(array, columns.values()))])


def _results(plan: Plan, table: Table, used: Sequence[str], work: Callable[[Block], Any], width: int) -> Iterator[Any]:
    def quietly(block: Block) -> tuple[Any, list[SymfeatWarning]]:
        with collected_warnings() as warnings:
            return work(block), warnings

    given = set()
    for result, warnings in plan.inputs.view(table).stream(used, quietly, max(1024, _VALUES_AT_ONCE // width)):
        for warning in warnings:
            # Each block would repeat a warning with its own figures, so one on each topic is enough.
            if (topic := warning.topic or str(warning)) not in given:
                given.add(topic)
                warn(*warning.args)
        yield result
