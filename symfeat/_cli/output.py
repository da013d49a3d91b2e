"""What commands print, and where it goes."""

import dataclasses
import json
import math
from typing import Any

from symfeat._cli.options import Result
from symfeat._discovery.result import Discovery, printed_front
from symfeat._errors import unless_refused
from symfeat._model import tables
from symfeat._model.model import Model, fitted_of
from symfeat._model.report import Report
from symfeat._model.summary import figures, row_count
from symfeat._model.system.model import SystemModel
from symfeat._selection.choice import Candidates
from symfeat._units import labelled

Tried = Candidates | Discovery


def deliver(
    result: Result, model: Model, test: Report | None, table: Tried | None = None, *, with_anova: bool = False
) -> None:
    anova = model.anova() if with_anova else None
    if result.back_transform:
        model = model.back_transform()
    if result.json:
        printed = _as_json(model, test=test, table=table, anova=anova)
    else:
        printed = as_text(model, latex=result.latex, test=test, table=table, anova=anova)
    if result.save is not None:  # This comes late, so that a refusal leaves no file.
        model.save(result.save)
    print(printed)


def deliver_each(result: Result, by: str, table: tables.Results) -> None:
    """Prints the table of `fit_each`, with every row, and with the failures under it."""
    units = dict(table.column_units)
    if result.json:
        print(_dumped({"by": by, "table": [dict(row) for row in table]} | ({"units": units} if units else {})))
        return
    columns = table.to_dict()
    failures = [f"{by} {level}: {why}" for level, why in zip(columns[by], columns.pop("failure"), strict=True) if why]
    head = [labelled(name, units.get(name)) for name in columns]
    cells = [head, *([str(level), *map(_cell, row)] for level, *row in zip(*columns.values(), strict=True))]
    latex = tables.with_units(tables.Results(columns), units).latex() if result.latex else ""
    print("\n\n".join(filter(None, [tables.as_text(cells), "\n".join(failures), latex])))


def _cell(value: float) -> str:
    return str(value) if isinstance(value, int) else "-" if math.isnan(value) else f"{value:.6g}"


def as_text(
    model: Model,
    *,
    latex: bool,
    digits: int | None = None,
    test: Report | None = None,
    table: Tried | None = None,
    anova: tables.Results | None = None,
) -> str:
    formula = unless_refused(lambda: model.formula)
    parts = [printed_front(table) if isinstance(table, Discovery) else str(table)] if table else []
    if formula is None:
        return model.summary()
    errors = bool(model.constants)
    parts.append(formula.text(digits=digits, form="short", errors=errors))
    if latex:
        parts.append(formula.latex(digits=digits, form="short", errors=errors))
    if model.report.vc_bound is not None:
        parts.append(f"Boundary: {formula.boundary()}")
    parts.append(model.summary())
    if anova is not None:
        parts.append(_anova_text(anova, "F" if math.isfinite(fitted_of(model).residual_df) else "χ²"))
        parts += [anova.latex()] * latex
    if test is not None:
        parts.append(f"On the test set, {row_count(test)}: {figures(test)}")
    return "\n\n".join(parts)


def _anova_text(anova: tables.Results, statistic: str) -> str:
    rows = ([name, *map(_cell, numbers)] for name, *numbers in zip(*anova.to_dict().values(), strict=True))
    return f"Tests of each term (type II)\n{tables.as_text([['term', 'df', statistic, 'p'], *rows])}"


def _as_json(model: Model, *, test: Report | None, table: Tried | None, anova: tables.Results | None) -> str:
    content = {
        "formula": str(model.formula),
        "latex": model.formula.latex(),
        "constants": model.constants,
        "targets": model.targets if isinstance(model, SystemModel) else None,
        "terms": unless_refused(lambda: model.features.names),
        "classes": None if model.classes is None else model.classes.tolist(),
        "weights": unless_refused(lambda: model.weights.tolist()),
        "standard_errors": unless_refused(lambda: model.standard_errors.tolist()),
        **dataclasses.asdict(model.report),
        "anova": None if anova is None else [dict(row) for row in anova],
        "path": unless_refused(lambda: [dict(row) for row in model.path]) or None,
        "test": test and _known(dataclasses.asdict(test)),
        "is_law": table.is_law if isinstance(table, Discovery) else None,
        "table": _rows(table) if table else unless_refused(lambda: [dict(row) for row in model.table]),
    }
    return _dumped(content)


def _rows(tried: Tried) -> list[dict[str, Any]]:
    if isinstance(tried, Discovery):
        rows = [(dict(row), row.model) for row in tried.table]
        return [row | {"model": str(model.formula), "chosen": model is tried.best} for row, model in rows]
    return [vars(row) | {"method": repr(row.method)} for row in tried]


def score(report: Report, *, as_json: bool) -> str:
    return _dumped(dataclasses.asdict(report)) if as_json else f"On {row_count(report)}: {figures(report)}"


def _dumped(content: dict[str, Any]) -> str:
    return json.dumps(_finite(_known(content)), indent=2)


def _known(content: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in content.items() if value is not None}


def _finite(value: Any) -> Any:
    """The value with None for each NaN and infinity, which JSON lacks."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
