"""The options that commands share."""

from typing import Annotated

from typer import Argument, Option

File = Annotated[str, Argument(metavar="FILE", help="A CSV file.", show_default=False)]
Target = Annotated[
    str, Option("--target", "-t", metavar="COLUMN", help="The column to predict, or an expression such as `log(mpg)`.")
]
Features = Annotated[
    list[str],
    Option(
        "--features",
        "-f",
        metavar="TERMS",
        help="Terms separated by commas, such as `x, x**2, sin(x)` or `poly(x, y, 3)`.",
    ),
]
SampleWeight = Annotated[str | None, Option(metavar="COLUMN", help="A column that says how much each row counts.")]
NoIntercept = Annotated[bool, Option("--no-intercept", help="Do not add the constant term.")]
Latex = Annotated[bool, Option("--latex", help="Print the formula as LaTeX too.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead, with the weights in full.")]
Output = Annotated[str | None, Option("--output", "-o", metavar="FILE", help="Write here, not to standard output.")]
