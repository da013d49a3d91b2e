"""The options that commands share, and the method that they describe."""

import dataclasses
from enum import StrEnum
from typing import Annotated, Any

from typer import Argument, Option

from symfeat._errors import SymfeatError
from symfeat._solvers.methods import LeastSquares, Logistic, Method, Perceptron, Sparse

_METHODS: dict[str, type[Method]] = {
    "least-squares": LeastSquares,
    "logistic": Logistic,
    "perceptron": Perceptron,
    "sparse": Sparse,
}


class MethodName(StrEnum):
    LEAST_SQUARES = "least-squares"
    LOGISTIC = "logistic"
    PERCEPTRON = "perceptron"
    SPARSE = "sparse"


def _option(panel: str, *names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel=panel, show_default=False, **settings)


File = Annotated[str, Argument(metavar="FILE", help="A table, such as a CSV file.", show_default=False)]
Target = Annotated[
    str,
    Option("--target", "-t", metavar="COLUMN", help="What to predict: a column, or an expression such as `log(mpg)`."),
]
Features = Annotated[
    list[str],
    Option(
        "--features", "-f", metavar="TERMS", help="Terms separated by commas, such as `x, sin(x)` or `poly(x, y, 3)`."
    ),
]
SampleWeight = Annotated[str | None, Option(metavar="COLUMN", help="A column that says how much each row counts.")]
NoIntercept = Annotated[bool, Option("--no-intercept", help="Do not add the constant term.")]
Test = Annotated[float | None, Option(metavar="SHARE", help="Set aside this share of the rows, and score on them.")]
Seed = Annotated[int, Option(metavar="N", help="For the test rows, the folds and the perceptron.")]

Named = Annotated[
    MethodName | None,
    _option(
        "Method",
        "--method",
        metavar="NAME",
        case_sensitive=False,
        help="`least-squares` (the default), `logistic`, `perceptron` or `sparse`.",
    ),
]
L2 = Annotated[list[float] | None, _option("Method", "--l2", metavar="X", help="A ridge penalty.")]
L1 = Annotated[list[float] | None, _option("Method", "--l1", metavar="X", help="A lasso penalty.")]
Standardize = Annotated[bool, _option("Method", "--standardize", help="Make the penalty independent of units.")]
MaxTerms = Annotated[int | None, _option("Method", metavar="N", help="For `sparse`: keep at most this many terms.")]

Latex = Annotated[bool, _option("Output", "--latex", help="Print the formula as LaTeX too.")]
Json = Annotated[bool, _option("Output", "--json", help="Print one JSON object instead, with the weights in full.")]
Output = Annotated[str | None, Option("--output", "-o", metavar="FILE", help="Write here, not to standard output.")]


def methods(
    name: str | None,
    l2: list[float] | None,
    l1: list[float] | None,
    standardize: bool,
    max_terms: int | None,
    seed: int,
) -> list[Method]:
    """One for each pair of penalties."""
    name = name or ("least-squares" if max_terms is None else "sparse")
    kind = _METHODS[name]
    accepted = {field.name for field in dataclasses.fields(kind)}
    given = {"l2": l2, "l1": l1, "standardize": standardize, "max_terms": max_terms is not None}
    for option, value in given.items():
        if value and option not in accepted:
            raise SymfeatError(f"--{option.replace('_', '-')} does not apply to --method {name}. Leave it out.")
    shared = {"standardize": standardize, "max_terms": max_terms, "seed": seed}
    settings = [{"l2": ridge, "l1": lasso, **shared} for ridge in l2 or [0.0] for lasso in l1 or [0.0]]
    return [kind(**{key: value for key, value in each.items() if key in accepted}) for each in settings]
