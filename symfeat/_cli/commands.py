"""The commands, and help that teaches by example."""

import contextlib
import inspect
from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
import typer

from symfeat._cli import options
from symfeat._cli.at import row_at, values_at
from symfeat._cli.fitting import check_has_target, check_suits_by, fit_all, given_features, model_file, read_model
from symfeat._cli.inverting import inverses, inverses_of_file
from symfeat._cli.options import DataFile, Errors, Fitting, OptionalFile, Result, Runs, Searching, with_groups
from symfeat._cli.output import as_text, deliver, deliver_each, score
from symfeat._cli.overwriting import check_output, check_table_output
from symfeat._cli.process import tell
from symfeat._cli.rows import kept_columns, write_beside, write_predictions, write_results, write_terms
from symfeat._cli.values import number_range, numbers_to_invert, refuse_options_of_files, sigma_of
from symfeat._data.output import atomic_write, write_table, written_to
from symfeat._data.table import Table
from symfeat._discovery.discover import discover
from symfeat._errors import Option, SymfeatError
from symfeat._featuremap import FeatureMap, plan_of, without_offset
from symfeat._fit.each import fit_each
from symfeat._fit.sandwich import check_errors
from symfeat._formula.export import default_cells
from symfeat._language.printing import name_of
from symfeat._language.resolve import read_back
from symfeat._model.model import Model, load
from symfeat._model.system.model import plan_behind
from symfeat._model.tables import Results
from symfeat._rows.names import as_written
from symfeat._selection.metrics import METRICS
from symfeat._selection.select import select

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode="markdown"
)


@app.callback()
def _root() -> None:
    """Write an equation or some features as mathematics, fit them, and read the formula.

    ```
    symfeat fit enzyme.csv "rate = Vm*conc/(K + conc)"
    symfeat fit cars.csv -t mpg -f "poly(weight, 2)" --save m.json
    symfeat discover cars.csv --target mpg
    symfeat predict m.json new-cars.csv
    symfeat export m.json --to c
    ```
    """


@app.command("fit")
@with_groups
def _fit(
    file: DataFile,
    *,
    equation: options.Equation = None,
    model: options.ModelText = None,
    target: options.Target = None,
    features: options.OptionalFeatures = None,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="Fit each level apart, and print a table.")] = None,
    fitting: Fitting,
    errors: Errors,
    runs: Runs,
    result: Result,
    anova: options.Anova = False,
) -> None:
    """Fit an equation or some terms, and print the formula and a table of what was fitted.

    An equation, which needs no starting values; then one fit for each well:

    ```
    symfeat fit enzyme.csv "rate = Vm*conc/(K + conc)"
    symfeat fit plate.csv "y = a*exp(-k*t) + c" --bound c=0: --by well
    ```

    Differential equations, as arguments or in a text file:

    ```
    symfeat fit decay.csv "x' = -k*x; x(0) = 2" --time day --series flask
    symfeat fit pelts.csv --model cycle.txt --time year --save m.json
    ```

    A line with errors in both columns:

    ```
    symfeat fit stars.csv "y = a + b*x" --sigma y=sy --sigma x=sx
    ```

    R's notation, in which a text column is a category:

    ```
    symfeat fit cars.csv "mpg ~ weight*origin + log(horsepower)"
    ```

    Counts, with errors clustered by firm, and a test of each term:

    ```
    symfeat fit claims.csv "n ~ region + offset(log(years))" --method poisson --cluster firm --anova
    ```

    A parabola in one column, as text and as LaTeX:

    ```
    symfeat fit cars.csv --target mpg --features "poly(weight, 2)" --latex
    ```

    A power law, with its own level for each origin:

    ```
    symfeat fit cars.csv -t "log(mpg)" -f "log(weight), onehot(origin)"
    ```

    A classifier, scored on 30% of the rows that it has not seen:

    ```
    symfeat fit cars.csv -t "mpg > 30" -f weight --method logistic --test 0.3
    ```

    The few terms that matter among all cubic ones:

    ```
    symfeat fit cars.csv -t mpg -f "poly(3)" --method sparse
    ```
    """
    path = model_file(equation, model)
    check_output(result.save, file.file, path or "")
    method, *others = fitting.methods()
    if others:
        raise SymfeatError(
            "fit takes one value for each penalty or other option. To compare several, use symfeat select."
        )
    features = given_features(equation if path is None else [read_model(path)], features, many=False)
    if by is not None:
        check_suits_by(by, vars(fitting) | vars(result) | {"anova": anova})
    check_errors(errors.errors, errors.cluster is not None, method)
    with file.opened() as table:
        check_has_target(features, table, target, many=False)
        if by is None:
            deliver(result, *fit_all(features, table, target, method, fitting, errors, runs), with_anova=anova)
        else:
            shared = fitting.shared(table) | vars(errors) | vars(runs)
            fits = fit_each(features, table, target, by=by, method=method, **shared)
            deliver_each(result, fits.by, fits.table)


@app.command("select")
@with_groups
def _select(
    file: DataFile,
    *,
    equations: options.Equations = None,
    target: options.Target = None,
    features: options.OptionalFeatures = None,
    fitting: Fitting,
    result: Result,
    metric: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help=f"One of {', '.join(f'`{name}`' for name in METRICS)}. By default, the method's own."
        ),
    ] = None,
    stratify: Annotated[bool, typer.Option("--stratify", help="Give each class its share of every fold.")] = False,
    groups: Annotated[str | None, typer.Option(metavar="COLUMN", help="Keep the rows of each value together.")] = None,
    folds: Annotated[int, typer.Option(metavar="N", help="How many parts to cross-validate on.")] = 5,
    one_se: Annotated[bool, typer.Option("--one-se", help="Prefer the simplest within one standard error.")] = False,
    time_order: Annotated[bool, typer.Option("--time-order", help="Always train on earlier rows.")] = False,
) -> None:
    """Choose among equations, feature maps and penalties by cross-validation.

    Each equation, and each `--features`, is one candidate:

    ```
    symfeat select decay.csv "y = a*exp(-k*t)" "y = a/(1 + k*t)" -f "poly(t, 2)"
    symfeat select cars.csv -t mpg -f "poly(weight, 1)" -f "poly(weight, 2)"
    ```

    Repeat a penalty to try several, and keep some rows for an honest score:

    ```
    symfeat select cars.csv -t mpg -f "poly(2)" --l2 0.1 --l2 10 --test 0.3
    ```

    Classifiers by their AUC, with each class in every fold:

    ```
    symfeat select loans.csv "late ~ debt" "late ~ debt*age" --method logistic --metric auc --stratify
    ```
    """
    check_output(result.save, file.file)
    features = given_features(equations, features, many=True)
    with file.opened() as table:
        check_has_target(features, table, target, many=True)
        choice = select(
            features,
            table,
            target,
            methods=fitting.methods(),
            metric=metric,
            folds=folds,
            stratify=stratify,
            groups=groups,
            seed=fitting.seed,
            test=fitting.test,
            rule="one_se" if one_se else "best",
            time_order=time_order,
            **fitting.shared(table),
        )
    deliver(result, choice.best, choice.test, choice.table)


@app.command("discover")
@with_groups
def _discover(
    file: DataFile,
    *,
    target: Annotated[
        str, typer.Option("--target", "-t", metavar="COLUMN", help="A column, or an expression like `log(mpg)`.")
    ],
    searching: Searching,
    result: Result,
) -> None:
    """Search for formulas that predict a column, and print a few from the simplest to the most accurate.

    ```
    symfeat discover planets.csv --target period --latex
    symfeat discover cars.csv --target mpg --max-size 30 --test 0.3 --save m.json
    ```

    Ctrl-C ends the search, and gives the best so far.
    """
    check_output(result.save, file.file)
    with file.opened() as table:
        found = discover(table, target, **vars(searching))
    deliver(result, found.best, found.test, found)


@app.command("transform")
@with_groups
def _transform(file: DataFile, features: options.Features, output: options.Output = None) -> None:
    """Compute the terms for each row, and write them as CSV or Parquet.

    ```
    symfeat transform cars.csv --features "weight**2, sin(year)"
    symfeat transform cars.csv --features "poly(3)" --output terms.parquet
    ```

    A term is left empty in a row where it has no value.
    """
    check_table_output(output, file.file)
    with file.opened() as table:
        named = as_written(table, features)
        write_terms(output, without_offset(FeatureMap(features).bind(named)), named)


@app.command("predict")
@with_groups
def _predict(
    model: options.ModelFile,
    file: OptionalFile,
    at: Annotated[
        list[str] | None, typer.Option(metavar="INPUT=VALUE", help="One row in place of a file. Give each input.")
    ] = None,
    keep: options.Keep = None,
    unknown: Annotated[
        Literal["error", "nan"], typer.Option(help="With `nan`, a row with a level never seen is left empty.")
    ] = "error",
    interval: Annotated[float | None, typer.Option(metavar="LEVEL", help="Add the ends of this interval.")] = None,
    sigma: options.Sigma = None,
    output: options.Output = None,
) -> None:
    """Predict each row with a saved model, and write CSV or Parquet.

    ```
    symfeat predict m.json new-cars.csv --interval 0.95 --output mpg.csv
    symfeat predict m.json new-cars.csv --keep name --output mpg.parquet
    symfeat predict m.json --at weight=3000 --at origin=USA
    ```

    A classifier gives the class, and its probabilities if it has them. A row that lacks an input is left empty.
    A model of several targets gives a column for each.
    """
    if bool(file.file) == bool(at):
        raise SymfeatError("predict takes either a file, or --at for each input, as in --at weight=3000.")
    if at:
        refuse_options_of_files(file.given(), "--at")
    if sigma is not None and interval is None:
        raise SymfeatError("--sigma sets the width of an interval. Add --interval 0.95, or leave it out.")
    check_table_output(output, model, file.file)
    loaded = load(model)
    plan = plan_behind(loaded)
    rows = contextlib.nullcontext(row_at(at, plan)) if at else file.opened(plan.text_levels)
    with rows as table:
        kept = kept_columns(file, table, keep, output)
        write_predictions(output, loaded, table, kept, interval, sigma_of(sigma, table.names), unknown)


@app.command("invert", context_settings={"ignore_unknown_options": True})  # so that -1.5 is a value
@with_groups
def _invert(
    model: options.ModelFile,
    file: options.FileOrValue,
    more: Annotated[list[str] | None, typer.Argument(metavar="VALUE", help="More values.", show_default=False)] = None,
    target: options.OtherTarget = None,
    keep: options.Keep = None,
    along: Annotated[str | None, typer.Option(metavar="INPUT", help="The input to find, if there are several.")] = None,
    at: Annotated[list[str] | None, typer.Option(metavar="INPUT=VALUE", help="Give each other input.")] = None,
    within: Annotated[
        str | None, typer.Option(metavar="LOW:HIGH", help="Where to look. By default, the range of the training rows.")
    ] = None,
    level: options.Level = 0.95,
    sigma: options.Sigma = None,
    output: options.Output = None,
) -> None:
    """Find the input at which a saved model predicts each value, with its interval, and write CSV or Parquet.

    ```
    symfeat invert m.json 100 150
    symfeat invert m.json 100 --at state=treated --within 0:5
    symfeat invert m.json readings.csv --keep sample --output found.csv
    ```

    A file has the target's column, and any other inputs. A value that the model never predicts is left empty.
    """
    typed = numbers_to_invert([file.file, *(more or ())])
    if typed:
        refuse_options_of_files(file.given() | {"target": target, "keep": keep}, "typed values")
    check_table_output(output, model, "" if typed else file.file)
    ends = None if within is None else number_range(within)
    if within is not None and (ends is None or ends[0] == ends[1]):
        raise SymfeatError(f"--within takes the two ends, the lower first, as in 0:10, 0: or :10, not {within!r}.")
    loaded = load(model)
    plan = plan_of(loaded.features)
    held, search = values_at(at or (), plan), {"along": along, "within": ends, "level": level}
    if typed:
        write_table(output, *inverses(loaded, np.array(typed), sigma_of(sigma, ()), held, **search))
        return
    with file.opened(plan.text_levels) as table:
        kept = kept_columns(file, table, keep, output)
        known = sigma_of(sigma, table.names)
        write_beside(output, kept, *inverses_of_file(loaded, table, target, known, held, **search))


@app.command("evaluate")
@with_groups
def _evaluate(
    model: options.ModelFile,
    file: DataFile,
    target: options.OtherTarget = None,
    sample_weight: Annotated[str | None, typer.Option(metavar="COLUMN", help="Says how much each row counts.")] = None,
    sigma: options.Sigma = None,
    unknown: Annotated[
        Literal["error", "nan"], typer.Option(help="With `nan`, a row with a level never seen is dropped.")
    ] = "error",
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object instead, with every digit.")] = False,
) -> None:
    """Score a saved model on rows whose target is known.

    ```
    symfeat evaluate m.json new-cars.csv --json
    ```
    """
    check_output(None, model, file.file)
    loaded = load(model)
    with file.opened(_text_columns(loaded, target)) as table:
        known = sigma_of(sigma, table.names)
        report = loaded.evaluate(table, target, sample_weight=sample_weight, sigma=known, unknown=unknown)
        print(score(report, as_json=json))


@app.command("effects")
@with_groups
def _effects(
    model: options.ModelFile,
    file: DataFile,
    points: Annotated[int, typer.Option(metavar="N", help="The most that a curve has.")] = 100,
    level: options.Level = 0.95,
    output: options.Output = None,
) -> None:
    """Write what each term of a saved model adds, along its input or at each level, as CSV or Parquet.

    ```
    symfeat effects m.json policies.csv --output relativities.csv
    ```
    """
    _write_about(model, file, output, lambda loaded, table: loaded.effects(table, level=level, points=points))


@app.command("margins")
@with_groups
def _margins(
    model: options.ModelFile, file: DataFile, level: options.Level = 0.95, output: options.Output = None
) -> None:
    """Write each input's mean slope and each level's mean change, on the target's scale, as CSV or Parquet.

    ```
    symfeat margins m.json loans.csv
    ```
    """
    _write_about(model, file, output, lambda loaded, table: loaded.margins(table, level=level))


def _write_about(model: str, file: DataFile, output: str | None, ask: Callable[[Model, Table], Results]) -> None:
    check_table_output(output, model, file.file)
    loaded = load(model)
    with file.opened(plan_of(loaded.features).text_levels) as table:
        write_results(output, ask(loaded, table))


@app.command("show")
def _show(
    model: options.ModelFile,
    latex: options.Latex = False,
    digits: Annotated[int | None, typer.Option(metavar="N", help="By default, the fewest that keep the fit.")] = None,
) -> None:
    """Print a saved model's formula, and its constants or weights.

    ```
    symfeat show m.json --latex --digits 6
    ```
    """
    check_output(None, model)
    print(as_text(load(model), latex=latex, digits=digits))


@app.command("export")
def _export(
    model: options.ModelFile,
    to: Annotated[str, typer.Option(metavar="TARGET", help="`c`, `python`, `sql` or `excel`.")],
    dialect: Annotated[
        str | None, typer.Option(metavar="NAME", help="`sqlite`, `duckdb`, `postgres` or `ansi`.")
    ] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="Of the function.")] = None,
    cell: Annotated[
        list[str] | None, typer.Option(metavar="INPUT=CELL", help="Where a spreadsheet has an input.")
    ] = None,
    label: Annotated[str | None, typer.Option(metavar="CLASS", help="One of more than two classes.")] = None,
    output: options.Output = None,
) -> None:
    """Write a saved model as code, at full precision.

    ```
    symfeat export m.json --to c --name mpg --output mpg.c
    symfeat export m.json --to sql --dialect postgres
    symfeat export m.json --to excel --cell weight=A2
    ```
    """
    check_output(output, model)
    loaded = load(model)
    if any("=" not in pair for pair in cell or ()):
        raise SymfeatError("--cell takes an input and its cell, as in --cell weight=A2.")
    cells = {pair.rpartition("=")[0]: pair.rpartition("=")[2] for pair in cell} if cell else None
    classes = [] if loaded.classes is None else loaded.classes.tolist()
    chosen = next((each for each in classes if str(each) == label), label)
    code = loaded.formula.export(to, name=name, dialect=dialect, cells=cells, label=chosen)
    with written_to(output) as handle:
        print(code.rstrip("\n"), file=handle)
    if to == "excel" and not cells:  # The formula cannot say so itself, and a wrong cell gives a wrong number.
        places = [f"{name} in {place}" for name, place in default_cells(plan_behind(loaded).inputs.names).items()]
        tell(f"The formula reads {', '.join(places) or 'no cell'}. Give --cell to change that.")


@app.command("plot")
@with_groups
def _plot(
    model: options.ModelFile,
    file: DataFile,
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="A PNG, PDF or SVG file.")],
    kind: Annotated[
        Literal["curve", "effects", "calibration", "residuals", "qq", "boundary"], typer.Option(help="What to draw.")
    ] = "curve",
    target: options.OtherTarget = None,
    along: Annotated[str | None, typer.Option(metavar="INPUT", help="The axis of a curve or of residuals.")] = None,
    by: Annotated[str | None, typer.Option(metavar="INPUT", help="Draw a curve for each level of this.")] = None,
    at: Annotated[list[str] | None, typer.Option(metavar="INPUT=VALUE", help="Hold an input of a curve here.")] = None,
    space: Annotated[
        Literal["x", "z"] | None, typer.Option(help="Draw a boundary over the inputs, by default, or the terms.")
    ] = None,
    components: Annotated[bool, typer.Option("--components", help="Draw each part of a sum too.")] = False,
    log: Annotated[Literal["x", "y", "xy"] | None, typer.Option(help="Make these axes logarithmic.")] = None,
    residuals: Annotated[bool, typer.Option("--residuals", help="Add a panel of residuals to a curve.")] = False,
) -> None:
    """Draw a saved model over some data.

    ```
    symfeat plot m.json cars.csv --kind effects --output effects.png
    symfeat plot m.json cars.csv --along weight --by origin --at year=80 --output fit.png
    ```
    """
    check_output(output, model, file.file)
    from symfeat import plots

    loaded = load(model)
    suffix = output.rpartition(".")[2].lower()
    if suffix not in ("png", "pdf", "svg"):
        raise SymfeatError(f"Cannot tell the kind of picture from {output}. End its name in .png, .pdf or .svg.")
    held = values_at(at, plan_behind(loaded)) if at else None
    flags: dict[str, object] = {"target": target, "along": along, "by": by, "at": held, "space": space, "log": log}
    flags |= {"components": components or None, "residuals": residuals or None}
    given, draw = {name: value for name, value in flags.items() if value is not None}, getattr(plots, kind)
    for name in given:
        if name not in inspect.signature(draw).parameters or (name, kind) == ("along", "boundary"):
            raise SymfeatError(Option(name), f" does not apply to --kind {kind}. Leave it out.")
    with file.opened(_text_columns(loaded, target)) as table:
        axes = draw(loaded, table, **given)
    with atomic_write(output) as handle:
        np.ravel(axes)[0].figure.savefig(handle.buffer, format=suffix, dpi=200)


def _text_columns(model: Model, target: str | None) -> dict[str, list[str]]:
    """The inputs and the target that the model knows to be text, even if some rows of them look like numbers."""
    levels = plan_behind(model).text_levels
    if model.classes is None or model.classes.dtype.kind != "U":
        return levels
    return {target or name_of(read_back(model.target)): model.classes.tolist(), **levels}
