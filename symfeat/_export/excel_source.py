"""A model as one spreadsheet formula. An error cell stands for NaN, and every function passes it on."""

import dataclasses
import itertools
import math
import re
from collections.abc import Mapping, Sequence

from symfeat._export.emit import OPERATORS, Dialect, calls, emit
from symfeat._export.rewriting import program_for
from symfeat._export.routine import Routine
from symfeat._language.functions import COMPARISONS

_MOST_LEVELS = 64
_MOST_ARGUMENTS = 255
_LONGEST_LITERAL = 127  # the limit is 255 units of UTF-16, and a character may take two
_LARGEST, _SMALLEST = 9.99999999999999e307, 2.2251e-308


def _number(value: float) -> str:
    if not abs(value) <= _LARGEST:
        return "NA()" if not math.isfinite(value) else f"({_number(value / 2)}*2)"
    return "0" if abs(value) < _SMALLEST else repr(float(value)).removesuffix(".0").upper()


def _text(text: str) -> str:
    parts = [
        f"CHAR({ord(part)})" if part < " " else '"' + part.replace('"', '""') + '"'
        for part in re.findall(rf"[\x00-\x1f]|[^\x00-\x1f]{{1,{_LONGEST_LITERAL}}}", text)
    ]
    return "&".join(parts) or '""'


# Powers are calls, as -x^2 is (-x)^2 here. Text is compared by EXACT, as = ignores case.
EXCEL = Dialect(
    "Excel",
    {name: f"{name.upper()}({{0}})" for name in ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh")}
    | calls(exp="EXP", log="LN", log10="LOG10", sqrt="SQRT", abs="ABS", sign="SIGN", floor="INT", erf="ERF")
    | calls(erfc="ERFC")
    | OPERATORS
    | {op: f"IF({{0}}{op.replace('==', '=').replace('!=', '<>')}{{1}},1,0)" for op in COMPARISONS}
    | {
        "label ==": "IF(EXACT({0},{1}),1,0)",
        "label !=": "IF(EXACT({0},{1}),0,1)",
        "**": "IF(AND({0}<0,{1}<>INT({1})),NA(),POWER({0},{1}))",  # POWER(-8,1/3) is -2
        "whole power": "POWER({0},{1})",
        "atan2": "IF(AND({0}=0,{1}=0),0,ATAN2({1},{0}))",
        "log1p": "2*ASINH({0}/(2*SQRT(1 + {0})))",
        "log2": "LOG({0},2)",
        "cbrt": "SIGN({0})*POWER(ABS({0}),1/3)",
        "ceil": "-INT(-{0})",
        "mod": "MOD({0},{1})",
        "min": "MIN({0},{1})",
        "max": "MAX({0},{1})",
        "where": "IF({0}<>0,{1},{2})",
        "filled": "IFERROR({0},{1})",
        "isna": "IF(ISERROR({0}),1,0)",
    }
    | calls(year="YEAR", month="MONTH", day="DAY", hour="HOUR")
    | {
        "weekday": "WEEKDAY({0},2)",
        "dayofyear": "INT({0}) - DATE(YEAR({0}),1,0)",
        "clock": "ROUND(({0} - DATE(1970,1,1))*86400000,0)/86400000",  # a cell holds milliseconds
        "length": "{0}",
    },
    number=_number,
    text=_text,
    recipes={"sigmoid": "1/(1 + exp(min(-x, 700)))"},
    longest=8192,
    has_infinity=False,
    refuses_overflow=True,
)


def excel_source(routine: Routine, cells: Mapping[str, str]) -> str:
    # Arithmetic takes an empty cell for 0, so every input is checked.
    routine = dataclasses.replace(routine, checked=routine.required)
    values = {name: _value(routine, name, cells[name]) for name in routine.used}
    [result] = emit(program_for(EXCEL, routine), EXCEL, values, routine.checked)
    tests = [_is_known(routine, name, cells[name]) for name in routine.checked]
    source = f"=IF({_joined('AND', tests)},{result},NA())" if tests else f"={result}"
    EXCEL.check_length(len(source.encode("utf-16-le", errors="surrogatepass")) // 2)
    brackets = re.findall(r"\"[^\"]*\"|'[^']*'|([()])", source)
    if max(itertools.accumulate((mark == "(") - (mark == ")") for mark in brackets), default=0) > _MOST_LEVELS:
        raise EXCEL.too_large(f"pass the limit of {_MOST_LEVELS} levels of nesting")
    return source


def _value(routine: Routine, name: str, cell: str) -> str:
    value = f"N({cell})" if routine.may_be_true_or_false(name) else cell
    return value if name in routine.required else f"IF({_is_known(routine, name, cell)},{value},NA())"


def _is_known(routine: Routine, name: str, cell: str) -> str:
    is_flag = routine.may_be_true_or_false(name)
    matches = [
        f"EXACT({cell},{_text(level)})"
        if isinstance(level, str)
        else f"{f'N({cell})' if is_flag else cell}={_number(level)}"
        for level in routine.levels.get(name, ())
    ]
    if name not in routine.as_text:
        is_number = f"OR(ISNUMBER({cell}),ISLOGICAL({cell}))" if is_flag else f"ISNUMBER({cell})"
        return f"AND({is_number},{_joined('OR', matches)})" if matches else is_number
    if matches and "" not in routine.levels[name]:
        return _joined("OR", matches)
    # A category such as 7 or TRUE is no longer text once it is typed into a cell.
    return f"AND(NOT(ISBLANK({cell})),{_joined('OR', matches)})" if matches else f"NOT(ISBLANK({cell}))"


def _joined(function: str, tests: Sequence[str]) -> str:
    if len(tests) > _MOST_ARGUMENTS:
        tests = [_joined(function, tests[i : i + _MOST_ARGUMENTS]) for i in range(0, len(tests), _MOST_ARGUMENTS)]
    return tests[0] if len(tests) == 1 else f"{function}({','.join(tests)})"
