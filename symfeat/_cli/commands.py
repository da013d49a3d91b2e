"""The commands, their options and their help."""

import dataclasses
import json
import math
from typing import Any

import typer

from symfeat._cli import options
from symfeat._cli.output import written_to
from symfeat._compiler.evaluator import choose_backend, evaluator
from symfeat._data.adapters import as_table
from symfeat._data.output import write_csv
from symfeat._featuremap import bind, written
from symfeat._fit.api import fit
from symfeat._language.printing import texts
from symfeat._model.model import Model

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode="markdown"
)

_VALUES_AT_ONCE = 1 << 20


@app.callback()
def _root() -> None:
    """Write features as mathematics, fit a linear model on them, and read the formula.

    ```
    symfeat fit cars.csv --target mpg --features "poly(weight, 2)"
    symfeat transform cars.csv --features "log(weight), weight/horsepower"
    ```
    """


@app.command("fit")
def _fit(
    file: options.File,
    target: options.Target,
    features: options.Features,
    sample_weight: options.SampleWeight = None,
    no_intercept: options.NoIntercept = False,
    latex: options.Latex = False,
    as_json: options.Json = False,
) -> None:
    """Fit a model, and print its formula and a table of its weights.

    A parabola in one column, then in LaTeX as well:

    ```
    symfeat fit cars.csv --target mpg --features "poly(weight, 2)"
    symfeat fit cars.csv --target mpg --features "poly(weight, 2)" --latex
    ```

    A power law, with its own level for each origin:

    ```
    symfeat fit cars.csv -t "log(mpg)" -f "log(weight), onehot(origin)"
    ```

    Every product of up to two numeric columns, for another program to read:

    ```
    symfeat fit cars.csv -t mpg -f "poly(2)" --json
    ```
    """
    model = fit(features, file, target, intercept=not no_intercept, sample_weight=sample_weight)
    if as_json:
        print(json.dumps(_finite(_described(model)), indent=2))
    else:
        print("\n\n".join([str(model.formula), *[model.formula.latex()] * latex, model.summary()]))


@app.command("transform")
def _transform(file: options.File, features: options.Features, output: options.Output = None) -> None:
    """Compute the terms for each row, and write them as CSV.

    ```
    symfeat transform cars.csv --features "weight**2, sin(year)"
    symfeat transform cars.csv --features "poly(3)" --output terms.csv
    ```

    A term is left empty in a row where it has no value.
    """
    table = as_table(file)
    bound = bind(written(features), table)
    run = evaluator(bound.terms, choose_backend(table.rows, len(bound.terms)))
    pieces = bound.inputs.block(table, run.signature.inputs).pieces(max(1024, _VALUES_AT_ONCE // len(bound.terms)))
    with written_to(output) as handle:
        write_csv(handle, texts(bound.terms), map(run, pieces))


def _described(model: Model) -> dict[str, Any]:
    return {
        "formula": str(model.formula),
        "latex": model.formula.latex(),
        "terms": model.features.names,
        "weights": model.weights.tolist(),
        "standard_errors": model.standard_errors.tolist(),
        **{name: value for name, value in dataclasses.asdict(model.report).items() if value is not None},
    }


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
