"""The options that commands share, in groups."""

import contextlib
import dataclasses
import functools
import inspect
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from typer import Argument, Option

from symfeat._cli.values import by_name, number, number_range, sigma_of
from symfeat._data.table import Table
from symfeat._errors import Option as Named
from symfeat._errors import SymfeatError, missing_extra
from symfeat._families import BY_NAME
from symfeat._families.method import Method
from symfeat._fit.sandwich import KINDS

_MethodName: Any = Literal[tuple(BY_NAME)]
_ErrorsName: Any = Literal[tuple(KINDS)]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Lets a command take a dataclass of options as one argument, while Typer sees each field."""
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
            parameters += inspect.signature(parameter.annotation).parameters.values()  # type: ignore[arg-type]
        else:
            parameters.append(parameter)

    def run(**values: Any) -> None:
        made = {
            name: kind(**{f.name: values.pop(f.name) for f in dataclasses.fields(kind)})
            for name, kind in groups.items()
        }
        command(**values, **made)

    run.__doc__ = command.__doc__
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    run.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])  # type: ignore[attr-defined]
    return run


def _strength(given: str) -> float | str:
    """A number, or else the text, which the method then checks."""
    try:
        return float(given)
    except ValueError:
        return given


_reading = functools.partial(Option, rich_help_panel="Reading the file", show_default=False)
_fitting = functools.partial(Option, rich_help_panel="The fit", show_default=False)
_penalty = functools.partial(_fitting, metavar="X", parser=_strength)
_search = functools.partial(Option, rich_help_panel="The search", show_default=False)
_output = functools.partial(Option, rich_help_panel="Output", show_default=False)

ModelFile = Annotated[str, Argument(metavar="MODEL", help="A file from `fit --save`.", show_default=False)]
Target = Annotated[
    str | None,
    Option("--target", "-t", metavar="COLUMN", help="What terms predict: a column, or an expression like `log(mpg)`."),
]
_features = functools.partial(
    Option,
    "--features",
    "-f",
    metavar="TERMS",
    help="Terms separated by commas, such as `x, sin(x)` or `poly(x, y, 3)`.",
)
Features = Annotated[list[str], _features()]
OptionalFeatures = Annotated[list[str] | None, _features()]
_equation = functools.partial(Argument, show_default=False)
Equation = Annotated[
    list[str] | None,
    _equation(
        metavar="EQUATION",
        help="In quotes. After =, each name that is no column is fitted. After ~, terms are as in R. A model may "
        "have several lines, each as an argument or with ; between them.",
    ),
]
ModelText = Annotated[
    str | None,
    Option("--model", metavar="FILE", help="Read the model's lines from this text file. # starts a comment."),
]
Equations = Annotated[list[str] | None, _equation(metavar="EQUATION", help="Candidates, each in quotes.")]
Sigma = Annotated[
    list[str] | None,
    Option(
        metavar="SD",
        help="The known standard deviation: a number, a column or an expression. Name each of several targets, as in "
        "`y=sy`. By default, the model's own.",
    ),
]
Level = Annotated[float, Option("--level", metavar="LEVEL", help="Of the interval.")]
Latex = Annotated[bool, _output("--latex", help="Print the formula as LaTeX too.")]
Anova = Annotated[bool, _output("--anova", help="Test each term as it was written, such as a whole category.")]
Output = Annotated[str | None, Option("--output", "-o", metavar="FILE", help="Write here, not to standard output.")]
Keep = Annotated[list[str] | None, Option(metavar="COLUMN", help="Copy this column, such as an id, to the output.")]
OtherTarget = Annotated[str | None, Option("--target", "-t", metavar="COLUMN", help="By default, the model's own.")]

_file = functools.partial(
    Argument, metavar="FILE", help="CSV, TSV, Parquet or xlsx; a quoted pattern such as `'data/*.csv'`; or `-`."
)


@dataclass(frozen=True)
class DataFile:
    file: Annotated[str, _file()]
    na: Annotated[
        list[str] | None, _reading(metavar="MARKER", help="Another way that a value is missing, such as `-200`.")
    ] = None
    text: Annotated[
        list[str] | None, _reading(metavar="COLUMN", help="A column of labels, even if they look like `10` or `NA`.")
    ] = None
    decimal: Annotated[str | None, _reading(metavar="MARK", help="The decimal mark: `.` or `,`.")] = None
    thousands: Annotated[str | None, _reading(metavar="MARK", help="What parts the thousands, such as `,`.")] = None
    date_format: Annotated[str | None, _reading(metavar="FORMAT", help="Such as `%d/%m/%Y`.")] = None
    encoding: Annotated[str | None, _reading(metavar="NAME", help="Such as `latin-1`. The default is UTF-8.")] = None
    skip: Annotated[int | None, _reading(metavar="N", min=0, help="Leave out this many lines at the top.")] = None
    comment: Annotated[str | None, _reading(metavar="MARK", help="Leave out lines that start so, such as `#`.")] = None
    footer: Annotated[int | None, _reading(metavar="N", min=0, help="Leave out this many lines at the end.")] = None
    separator: Annotated[str | None, _reading(metavar="MARK", help=r"`,` `;` `|` `\t` or a space.")] = None
    header: Annotated[bool | None, _reading("--header/--no-header", help="Whether the first row is names.")] = None
    sheet: Annotated[str | None, _reading(metavar="NAME", help="The sheet of a workbook.")] = None
    scheduler: Annotated[
        str | None, _reading(metavar="ADDRESS", help="Have the workers of this Dask cluster do the work.")
    ] = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None and name != "file"}

    @contextlib.contextmanager
    def opened(self, levels: Mapping[str, Sequence[str]] | None = None) -> Iterator[Table]:
        """Opens the file. `levels` has the inputs that a model knows to be text."""
        settings: dict[str, Any] = {"levels": levels or {}, "text": (), "na": ()} | self.given()
        settings.pop("scheduler", None)
        if self.scheduler is None:
            from symfeat._data.files import open_files

            yield open_files(self.file, **settings).table()
            return
        try:
            from symfeat._data.cluster import on_cluster
        except ImportError as error:
            raise missing_extra("--scheduler", "Dask", "dask") from error
        with on_cluster(self.scheduler, self.file, settings) as table:
            yield table


@dataclass(frozen=True)
class OptionalFile(DataFile):
    file: Annotated[str, _file(show_default=False)] = ""


@dataclass(frozen=True)
class FileOrValue(DataFile):
    file: Annotated[str, Argument(metavar="VALUE|FILE", help="A value of the target, or a file of them.")]


@dataclass(frozen=True)
class _CommonOptions:
    """The options of the methods that have help of their own."""

    method: Annotated[
        _MethodName | None,
        _fitting(
            metavar="NAME",
            case_sensitive=False,
            help=f"One of {', '.join(f'`{name}`' for name in BY_NAME)}. The first is the default.",
        ),
    ] = None
    l2: Annotated[list[str] | None, _penalty("--l2", help="A ridge penalty, or `cv` to cross-validate it.")] = None
    l1: Annotated[list[str] | None, _penalty("--l1", help="A lasso penalty, or `cv`.")] = None
    standardize: Annotated[bool, _fitting("--standardize", help="Make the penalty independent of units.")] = False
    theta: Annotated[
        list[float] | None, _fitting(metavar="X", help="For `negative-binomial`; by default it is found.")
    ] = None
    max_terms: Annotated[int | None, _fitting(metavar="N", help="For `sparse`: keep at most this many terms.")] = None
    seed: Annotated[int, _fitting(metavar="N", help="For the test rows, the folds and the perceptron.")] = 0


def _takers(option: str) -> list[str]:
    return [name for name, kind in BY_NAME.items() if option in kind.__dataclass_fields__]


def _flag_for(field: dataclasses.Field[Any]) -> tuple[str, Any, None]:
    """The field for a method's option. A number may be repeated, for `select` to try each."""
    flag, takers = field.name.replace("_", "-"), _takers(field.name)
    whose = "the methods with a penalty" if takers == _takers("l2") else " and ".join(f"`{name}`" for name in takers)
    if field.type is bool:
        words = f"For {whose}: turn `{field.name}` {'off' if field.default else 'on'}."
        return field.name, Annotated[bool | None, _fitting(f"--{'no-' * bool(field.default)}{flag}", help=words)], None
    kind, metavar = {float: (list[float], "X"), int: (list[int], "N"), str: (str, "NAME")}[type(field.default)]
    words = f"For {whose}; by default `{field.default}`."
    return field.name, Annotated[kind | None, _fitting(f"--{flag}", metavar=metavar, help=words)], None


# Every other field of a method is a flag too, so a new method needs no line here.
_FIELDS = {field.name: field for kind in BY_NAME.values() for field in dataclasses.fields(kind)}
_MethodOptions: Any = dataclasses.make_dataclass(
    "_MethodOptions",
    [_flag_for(field) for name, field in _FIELDS.items() if name not in _CommonOptions.__dataclass_fields__],
    bases=(_CommonOptions,),
    frozen=True,
)


@dataclass(frozen=True)
class Fitting(_MethodOptions):  # type: ignore[misc]
    sample_weight: Annotated[str | None, _fitting(metavar="COLUMN", help="Says how much each row counts.")] = None
    sigma: Annotated[
        list[str] | None,
        _fitting(
            metavar="SD",
            help="Each row's known standard deviation: a column, expression or number. For an equation, repeat it by "
            "name for each target or input, as in `y=sy`.",
        ),
    ] = None
    start: Annotated[
        list[str] | None, _fitting(metavar="NAME=X", help="Where the search for a constant begins. None is needed.")
    ] = None
    bound: Annotated[
        list[str] | None, _fitting(metavar="NAME=LOW:HIGH", help="Limits on a constant, such as `K=0:` or `n=1:4`.")
    ] = None
    units: Annotated[
        list[str] | None, _fitting(metavar="NAME=UNIT", help="A unit that the header does not give, such as `t=s`.")
    ] = None
    no_intercept: Annotated[bool, _fitting("--no-intercept", help="Do not add the constant term.")] = False
    test: Annotated[float | None, _fitting(metavar="SHARE", help="Set these rows aside, and score on them.")] = None

    def hints(self) -> dict[str, Any]:
        ends = "a constant and its limits, the lower first, as in --bound K=0:1, K=0: or K=:1"
        return {
            "start": by_name("--start", self.start, number, "a constant and a number, as in --start K=0.1"),
            "bounds": by_name("--bound", self.bound, number_range, ends),
        }

    def given_units(self) -> dict[str, str]:
        pairs = [pair for each in self.units or () for pair in re.split(r",(?=[^,=]+=)", each)]
        return by_name("--units", pairs, str.strip, "a column and its unit, as in --units t=s")

    def shared(self, table: Table) -> dict[str, Any]:
        """The arguments that `fit`, `fit_each` and `select` have in common."""
        weighting = {"sample_weight": self.sample_weight, "sigma": sigma_of(self.sigma, table.names)}
        return {"intercept": not self.no_intercept, **weighting, **self.hints(), "units": self.given_units()}

    def methods(self) -> list[Method]:
        """A method for each combination of the values given. A flag that only one method takes implies it."""
        given = {
            option: value if isinstance(value, list) else [not _FIELDS[option].default if value is True else value]
            for option, value in vars(self).items()
            if option in _FIELDS and option != "seed" and value is not None and value is not False and value != []
        }
        implied = (takers[0] for takers in map(_takers, given) if len(takers) == 1)
        name = self.method or next(implied, next(iter(BY_NAME)))
        for option, values in given.items():
            flag = Named(option, values[0] if isinstance(values[0], bool) else None)
            if name not in _takers(option):
                raise SymfeatError(flag, f" does not apply to --method {name}. Leave it out.")
            for value in values:
                try:
                    BY_NAME[name](**{option: value})
                except SymfeatError as error:
                    raise SymfeatError(Named(option, value), " is refused: ", *error.args) from None
        given |= {"seed": [self.seed]} if name in _takers("seed") else {}
        return [BY_NAME[name](**dict(zip(given, each, strict=True))) for each in itertools.product(*given.values())]


@dataclass(frozen=True)
class Errors:
    """The options for standard errors, named as `fit` and `fit_each` take them."""

    errors: Annotated[
        _ErrorsName | None,
        _fitting(
            metavar="KIND", case_sensitive=False, help="Errors that hold for uneven noise: `HC0`, `HC1` or `HC3`."
        ),
    ] = None
    cluster: Annotated[
        list[str] | None,
        _fitting(metavar="COLUMN", help="Errors that hold where rows of one value share their noise. It may repeat."),
    ] = None


@dataclass(frozen=True)
class Runs:
    """The options for differential equations, named as `fit` and `fit_each` take them."""

    time: Annotated[
        str | None, _fitting(metavar="COLUMN", help="The time of a differential equation; by default `t` or `time`.")
    ] = None
    series: Annotated[
        str | None, _fitting(metavar="COLUMN", help="Tells the runs of a differential equation, which share constants.")
    ] = None


@dataclass(frozen=True)
class Searching:
    """The options of the search, named as `discover` takes them."""

    inputs: Annotated[
        list[str] | None, _search(metavar="COLUMNS", help="What to build on, as in `a, b`. By default, all the rest.")
    ] = None
    functions: Annotated[str | None, _search(metavar="NAMES", help="Those that it may use, as in `exp, log`.")] = None
    max_size: Annotated[int, _search(metavar="N", help="The most operations, inputs and numbers; by default 150.")] = (
        150
    )
    effort: Annotated[float, _search(metavar="N", help="Scales the work. The default, 1, takes about ten seconds.")] = (
        1.0
    )
    seed: Annotated[int, _search(metavar="N", help="For the search and the rows that it holds out.")] = 0
    test: Annotated[float | None, _search(metavar="SHARE", help="Set these rows aside, and score the best.")] = None
    groups: Annotated[str | None, _search(metavar="COLUMN", help="Keep the rows of each group together.")] = None
    time_order: Annotated[bool, _search("--time-order", help="Choose and test on the last rows.")] = False
    sample_weight: Annotated[str | None, _search(metavar="COLUMN", help="Says how much each row counts.")] = None
    method: Annotated[
        str | None, _search(metavar="NAME", help="As for an equation, such as `poisson`. By default, as suits it.")
    ] = None


@dataclass(frozen=True)
class Result:
    save: Annotated[str | None, _output(metavar="FILE", help="Save the model as JSON.")] = None
    back_transform: Annotated[
        bool, _output("--back-transform", help="From a fit of `log(y)` or the like, make a model that predicts `y`.")
    ] = False
    latex: Latex = False
    json: Annotated[bool, _output("--json", help="Print one JSON object instead, with every digit.")] = False
