"""The commands, their options and their help."""

from typing import Annotated

import typer

from symfeat._cli import options
from symfeat._cli.output import as_json, as_text, written_to
from symfeat._compiler.evaluator import choose_backend, evaluator
from symfeat._data.adapters import as_table
from symfeat._data.output import write_csv
from symfeat._errors import SymfeatError
from symfeat._featuremap import bind, written
from symfeat._fit.api import Request
from symfeat._language.printing import texts
from symfeat._selection.folds import Folds
from symfeat._selection.select import fit_and_test, select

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
    method: options.Named = None,
    l2: options.L2 = None,
    l1: options.L1 = None,
    standardize: options.Standardize = False,
    max_terms: options.MaxTerms = None,
    sample_weight: options.SampleWeight = None,
    no_intercept: options.NoIntercept = False,
    test: options.Test = None,
    seed: options.Seed = 0,
    latex: options.Latex = False,
    json: options.Json = False,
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

    A classifier, scored on 30% of the rows that it has not seen:

    ```
    symfeat fit cars.csv -t "mpg > 30" -f weight --method logistic --test 0.3
    ```

    The few terms that matter among all cubic ones:

    ```
    symfeat fit cars.csv -t mpg -f "poly(3)" --method sparse
    ```
    """
    chosen, *others = options.methods(method, l2, l1, standardize, max_terms, seed)
    if others:
        raise SymfeatError("fit takes one value for each penalty. To compare several, use symfeat select.")
    request = Request.of(as_table(file), target, not no_intercept, sample_weight, "drop")
    model, score = fit_and_test(
        request, request.draft(features), chosen, Folds.test_only(request.table.rows, test, seed)
    )
    print(as_json(model, test=score) if json else as_text(model, latex=latex, test=score))


@app.command("select")
def _select(
    file: options.File,
    target: options.Target,
    features: options.Features,
    folds: Annotated[int, typer.Option(metavar="N", help="How many parts to cross-validate on.")] = 5,
    one_se: Annotated[bool, typer.Option("--one-se", help="Prefer the simplest within one standard error.")] = False,
    time_order: Annotated[bool, typer.Option("--time-order", help="Always train on earlier rows.")] = False,
    method: options.Named = None,
    l2: options.L2 = None,
    l1: options.L1 = None,
    standardize: options.Standardize = False,
    max_terms: options.MaxTerms = None,
    sample_weight: options.SampleWeight = None,
    no_intercept: options.NoIntercept = False,
    test: options.Test = None,
    seed: options.Seed = 0,
    latex: options.Latex = False,
    json: options.Json = False,
) -> None:
    """Choose among feature maps and penalties by cross-validation.

    Each `--features` is one candidate:

    ```
    symfeat select cars.csv -t mpg -f "poly(weight, 1)" -f "poly(weight, 2)"
    ```

    Repeat a penalty to try several, and keep some rows for an honest score:

    ```
    symfeat select cars.csv -t mpg -f "poly(2)" --l2 0.1 --l2 10 --test 0.3
    ```
    """
    choice = select(
        features,
        file,
        target,
        methods=options.methods(method, l2, l1, standardize, max_terms, seed),
        folds=folds,
        seed=seed,
        test=test,
        rule="one_se" if one_se else "best",
        time_order=time_order,
        intercept=not no_intercept,
        sample_weight=sample_weight,
    )
    if json:
        print(as_json(choice.best, test=choice.test, table=choice.table))
    else:
        print(as_text(choice.best, latex=latex, test=choice.test, table=choice.table))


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
