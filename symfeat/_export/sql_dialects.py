"""What each SQL database calls each operation, and how it reads a column.

NULL stands for NaN. SQLite makes that so itself; in DuckDB and PostgreSQL, NaN equals itself and is above infinity.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from symfeat._errors import SymfeatError
from symfeat._export.emit import OPERATORS, Dialect, calls
from symfeat._language.functions import COMPARISONS

_LONGEST = 1_000_000  # characters; SQLite's default limit on a statement before version 3.18
_DEEPEST = 900  # SQLite and DuckDB stop at 1,000, and the query around the expression needs some
_dialect = functools.partial(Dialect, longest=_LONGEST, deepest=_DEEPEST)
_TESTS = {op: f"{{0}} {op.replace('==', '=').replace('!=', '<>')} {{1}}" for op in COMPARISONS}


@dataclass(frozen=True)
class Database:
    dialect: Dialect
    quote: str
    as_number: str  # templates for a quoted column
    as_text: str
    is_number: str
    finite: str  # NULL, unless the value is finite
    ignores_case: bool = True
    true_or_false: str = ""  # for a column that may be either that or a number, if `as_number` cannot take both


def quoted_text(text: str, quote: str = "'") -> str:
    if "\0" in text:
        raise SymfeatError(f"SQL cannot hold the text {text!r}. Remove the NUL character from the data.")
    return quote + text.replace(quote, 2 * quote) + quote


def _postgres_text(text: str) -> str:
    """A literal, as an E string if it has a backslash, so that the server's settings do not matter."""
    return "E" + quoted_text(text.replace("\\", "\\\\")) if "\\" in text else quoted_text(text)


def _sqlite_number(value: float) -> str:
    return "NULL" if math.isnan(value) else repr(float(value)).replace("inf", "9e999")


def _typed_number(double: str, suffix: str) -> Callable[[float], str]:
    def number(value: float) -> str:
        if not math.isfinite(value):
            return f"'{repr(value).replace('inf', 'Infinity').replace('nan', 'NaN')}'::{double}"
        digits = repr(float(value))
        return digits if "e" in digits else digits.removesuffix(".0") if value % 1 == 0 else digits + suffix

    return number


def _careful(without_nan: str) -> Callable[[str, str, Sequence[str]], str]:
    def careful(key: str, template: str, nan_slots: Sequence[str]) -> str:
        if key.startswith("label"):
            return template  # missing text is NULL, which a comparison passes on
        # least and greatest skip NULL, but NaN is the greatest of all.
        template = "-greatest(-{0}, -{1})" if key == "min" else template
        wrapper = "coalesce({0}, 'NaN')" if key in ("min", "max") else without_nan
        for slot in nan_slots:
            template = template.replace(slot, wrapper.format(slot))
        return template

    return careful


def _shared(cast: str) -> dict[str, str]:
    """The common templates. `cast` makes a double of a truth value or an integer, to avoid integer division."""
    return (
        calls("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "exp")
        | calls("log2", "log10", "sqrt", "cbrt", "abs", "floor", "ceil", log="ln")
        | OPERATORS
        | {op: cast.format(test) for op, test in _TESTS.items()}
        | {f"label {op}": cast.format(_TESTS[op]) for op in ("==", "!=")}
        | {
            "**": "power({0}, {1})",
            "whole power": "power({0}, {1})",
            "atan2": "atan2({0}, {1})",
            "log1p": "2*asinh({0}/(2*sqrt(1 + {0})))",
            "min": "least({0}, {1})",
            "max": "greatest({0}, {1})",
            "sign": cast.format("sign({0})"),
        }
    )


def _calendar(cast: str, **fields: str) -> dict[str, str]:
    """The templates that take each part from a date or a timestamp by the standard's EXTRACT."""
    fields = {"year": "YEAR", "month": "MONTH", "day": "DAY", **fields}
    return {op: cast.format(f"EXTRACT({field} FROM {{0}})") for op, field in fields.items()}


def _with_epoch(double: str) -> dict[str, str]:
    """The date templates of DuckDB and PostgreSQL, where a timestamp with a zone is on the session's clock."""
    days = f"EXTRACT(EPOCH FROM {{}})::{double}/86400"
    return _calendar(f"{{}}::{double}", weekday="ISODOW", dayofyear="DOY") | {
        # The sum makes a timestamp of a date, which has no hour, and leaves a duration as it is.
        "hour": f"mod(EXTRACT(HOUR FROM {{0}} + INTERVAL '0 seconds')::int, 24)::{double}",
        "clock": days.format("{0}::timestamp"),
        **dict.fromkeys(("days", "length"), days.format("{0}")),
    }


_POSITIVE = "nullif(greatest({0}, 0), 0)"
_TO_THE_MINUTE = "substr({0}, 1, 16)"  # ISO text without any offset, by which SQLite would go to UTC

_SQLITE = _dialect(
    "SQLite",
    _shared("CAST({} AS REAL)")
    | {
        "min": "min({0}, {1})",
        "max": "max({0}, {1})",
        "cbrt": "sign({0})*power(abs({0}), 1.0/3)",
        "mod": "mod({0}, {1}) + CASE WHEN mod({0}, {1})*sign({1}) < 0 THEN {1} ELSE 0 END",
        "where": "CASE {0} <> 0 WHEN 1 THEN {1} WHEN 0 THEN {2} END",
        "filled": "coalesce({0}, {1})",
        "isna": "CAST(({0}) IS NULL AS REAL)",
        "days": "round((julianday({0}) - 2440587.5)*86400000)/86400000",  # it keeps milliseconds
        "clock": f"(round((julianday({_TO_THE_MINUTE}) - 2440587.5)*86400) + strftime('%f', {{0}}))/86400",
    }
    | {
        op: f"CAST(strftime('%{letter}', {_TO_THE_MINUTE}) AS REAL)"
        for op, letter in {"year": "Y", "month": "m", "day": "d", "hour": "H", "dayofyear": "j"}.items()
    },
    number=_sqlite_number,
    text=quoted_text,
)

_DUCKDB = _dialect(
    "DuckDB",
    _shared("({})::DOUBLE")
    | {
        "mod": "({0})%({1}) + CASE WHEN (({0})%({1}))*sign({1}) < 0 THEN {1} ELSE 0 END",
        # It would expand the short CASE and nullif to these itself, unseen by the check of size.
        "where": "(CASE WHEN {0} <> 0 THEN {1} WHEN {0} = 0 THEN {2} END)::DOUBLE",
        "filled": "CASE WHEN NOT isnan(TRY({0})) THEN {0} ELSE {1} END",
        "isna": "coalesce(isnan(TRY({0})), TRUE)::DOUBLE",
    }
    | _with_epoch("DOUBLE"),
    number=_typed_number("DOUBLE", "e0"),  # without an exponent, a literal is a DECIMAL
    text=quoted_text,
    careful=_careful("CASE WHEN NOT isnan({0}) THEN {0} END"),
)

# It raises an error where others give NaN, infinity or, by underflow, 0. One such row would fail the whole query.
_POSTGRES = _dialect(
    "PostgreSQL",
    _shared("({})::int::float8")
    | {name: f"CASE WHEN abs({{0}}) <= 1 THEN {name}({{0}}) END" for name in ("asin", "acos")}
    | {
        "/": "{0}/nullif({1}, 0)",
        "number /": OPERATORS["/"],
        "**": "CASE WHEN {0} > 0 OR {0} = 0 AND {1} >= 0 OR {0} < 0 AND {1} = floor({1}) THEN power({0}, {1}) END",
        "sqrt": "CASE WHEN {0} >= 0 THEN sqrt({0}) END",
        "log": f"ln({_POSITIVE})",
        "log10": f"log({_POSITIVE})",
        "log2": f"ln({_POSITIVE})/ln(2::float8)",
        "log1p": "2*asinh({0}/(2*sqrt(nullif(greatest(1 + {0}, 0), 0))))",
        "sign": "sign({0})",
        "mod": "{0} - {1}*floor({0}/nullif({1}, 0))",
        "where": "(CASE {0} <> 0 WHEN TRUE THEN {1} WHEN FALSE THEN {2} END)::float8",
        "filled": "coalesce(nullif({0}, 'NaN'::float8), {1})",
        "isna": "(nullif({0}, 'NaN'::float8) IS NULL)::int::float8",
    }
    | _with_epoch("float8"),
    number=_typed_number("float8", ""),
    text=_postgres_text,
    refuses_overflow=True,
    careful=_careful("nullif({0}, 'NaN')"),
    # What the clipping leaves is subtracted, as a later product with 1e-304 could underflow.
    recipes={
        "exp": "exp(max(x, -700)) - exp(-700)",
        "expm1": "tanh(x/2)*(exp(max(x, -700)) + 1)",
        "sigmoid": "1/(1 + exp(max(-max(x, -700), -700))) - 1/(1 + exp(700))",
        "softplus": "max(x, 0) + log1p(exp(max(-abs(x), -700)) - exp(-700))",
    },
)

_DOUBLE = "CAST({} AS DOUBLE PRECISION)"
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_STAMP = "CAST({0} AS TIMESTAMP)"


def _ansi_number(value: float) -> str:
    """A literal with an exponent, which makes it approximate. The standard has no NaN or infinity."""
    digits = repr(float(value)).upper()
    return _DOUBLE.format("NULL") if not math.isfinite(value) else digits if "E" in digits else digits + "E0"


def _choice(test: str, yes: str, opposite: str, no: str) -> str:
    """A CASE that is NULL if neither test holds. It is cast, as some databases take a literal for a decimal."""
    return _DOUBLE.format(f"CASE WHEN {test} THEN {yes} WHEN {opposite} THEN {no} END")


# SQL:2016, with no extension. The standard makes an error of what is outside a function's domain.
_ANSI = _dialect(
    "ANSI SQL",
    {name: f"{name.upper()}({{0}})" for name in ("sin", "cos", "tan", "atan", "sinh", "cosh", "tanh", "abs", "floor")}
    | {name: f"CASE WHEN ABS({{0}}) <= 1 THEN {name.upper()}({{0}}) END" for name in ("asin", "acos")}
    | OPERATORS
    | {op: _choice(_TESTS[op], "1", _TESTS[opposite], "0") for op, opposite in _OPPOSITES.items()}
    | _calendar(_DOUBLE)
    | {
        "/": "{0}/NULLIF({1}, 0)",
        "number /": OPERATORS["/"],
        "**": "CASE WHEN {0} > 0 OR {0} = 0 AND {1} >= 0 OR {0} < 0 AND {1} = FLOOR({1}) THEN POWER({0}, {1}) END",
        "whole power": "POWER({0}, {1})",
        "sqrt": "CASE WHEN {0} >= 0 THEN SQRT({0}) END",
        "exp": _choice("{0} < -700", "0", "{0} >= -700", "EXP({0})"),
        "log": "CASE WHEN {0} > 0 THEN LN({0}) END",
        "ceil": "CEILING({0})",
        "sign": _DOUBLE.format("CASE WHEN {0} > 0 THEN 1 WHEN {0} < 0 THEN -1 WHEN {0} = 0 THEN 0 END"),
        "mod": "{0} - {1}*FLOOR({0}/NULLIF({1}, 0))",
        "min": _choice("{0} <= {1}", "{0}", "{0} > {1}", "{1}"),
        "max": _choice("{0} >= {1}", "{0}", "{0} < {1}", "{1}"),
        "where": _choice("{0} <> 0", "{1}", "{0} = 0", "{2}"),
        "filled": "COALESCE({0}, {1})",
        "isna": _DOUBLE.format("CASE WHEN ({0}) IS NULL THEN 1 ELSE 0 END"),
        "hour": _DOUBLE.format(f"EXTRACT(HOUR FROM {_STAMP})"),
        "hour of a duration": _DOUBLE.format("MOD(CAST(EXTRACT(HOUR FROM {0}) AS INTEGER), 24)"),
        "seconds": _DOUBLE.format(
            f"3600*EXTRACT(HOUR FROM {_STAMP}) + 60*EXTRACT(MINUTE FROM {_STAMP}) + EXTRACT(SECOND FROM {_STAMP})"
        ),
    },
    number=_ansi_number,
    text=quoted_text,
    has_infinity=False,
    refuses_overflow=True,
    recipes={
        "log2": "log(x)/log(2)",
        "log10": "log(x)/log(10)",
        "log1p": "where(1 + x == 1, x, log(1 + x)*x/((1 + x) - 1))",
        "cbrt": "sign(x)*abs(x)**(1/3)",
        "sigmoid": "exp(min(x, 0))/(1 + exp(-abs(x)))",
    },
)

DATABASES = {
    # SQLite reads an unknown name in double quotes as text, and casts any text to 0.
    "sqlite": Database(
        _SQLITE,
        quote="`",
        as_number="CAST({0} AS REAL)",
        as_text="{0}",
        is_number="{0} = CAST({0} AS NUMERIC)",
        finite="nullif(nullif({0}, 9e999), -9e999)",
    ),
    # TRY gives NULL for a row that would raise an error, as ln(0) does.
    "duckdb": Database(
        _DUCKDB,
        quote='"',
        as_number="{0}::DOUBLE",
        as_text="{0}",
        is_number="NOT isnan({0}::DOUBLE)",
        finite="list_filter([TRY({0})::DOUBLE], lambda value: isfinite(value))[1]",
    ),
    "postgres": Database(
        _POSTGRES,
        quote='"',
        as_number="{0}::float8",
        as_text="{0}::text",
        is_number="{0}::float8 <> 'NaN'",
        finite="nullif(nullif(nullif(({0})::float8, 'NaN'), 'Infinity'), '-Infinity')",
        ignores_case=False,
        true_or_false="(CASE {0}::text WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {0}::text END)",
    ),
    "ansi": Database(
        _ANSI,
        quote='"',
        as_number=_DOUBLE.format("{0}"),
        as_text="{0}",
        is_number="{0} IS NOT NULL",
        finite="{0}",
        true_or_false="CASE UPPER(CAST({0} AS VARCHAR(40))) WHEN 'TRUE' THEN '1' WHEN 'FALSE' THEN '0' "
        "ELSE CAST({0} AS VARCHAR(40)) END",
    ),
}
