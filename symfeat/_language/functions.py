"""The table of operations: one row for each function and operator of the language."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Function:
    name: str
    compute: Callable[..., Any]  # on NumPy values: the meaning that every back end must match
    sympy: Callable[..., Any] | str  # a SymPy name, or a builder that is given the module and the arguments
    latex: str = ""  # a command to apply, or a template with #1 and #2; by default the name, upright
    parameters: str = "x"
    aliases: tuple[str, ...] = ()

    @property
    def arity(self) -> int:
        return len(self.parameters.removesuffix(", ...").split(","))

    def accepts(self, count: int) -> bool:
        return count >= self.arity if self.parameters.endswith("...") else count == self.arity


def _special(name: str) -> Any:
    import scipy.special  # slow to import, and few maps need it

    return getattr(scipy.special, name)


def _sigmoid(x: Any) -> Any:
    decay = np.exp(-np.abs(x))
    return np.where(x < 0, decay, 1.0) / (1.0 + decay)


def _where(condition: Any, yes: Any, no: Any) -> Any:
    return np.where(np.isnan(condition), np.nan, np.where(condition != 0, yes, no))


def _comparison(symbol: str, test: np.ufunc, relation: str, latex: str) -> Function:
    return Function(
        symbol,
        lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, test(a, b)),
        lambda sp, a, b: sp.Piecewise((1, getattr(sp, relation)(a, b)), (0, True)),
        latex,
        "a, b",
    )


def _symbolic_power(sp: Any, base: Any, exponent: Any) -> Any:
    # SymPy would work out a huge power of a number digit by digit.
    return sp.Pow(base, exponent, evaluate=not (exponent.is_Number and abs(exponent) > 1000))


def _symbolic_exp(sp: Any, x: Any) -> Any:
    # SymPy turns exp(x - 1000.5) into 3e-435*exp(x), but leaves exp(x - 2001/2) alone.
    offset, rest = x.as_coeff_Add()
    return sp.exp(sp.Rational(repr(float(offset))) + rest if offset.is_Float else x)


def _by_name(*rows: Function) -> dict[str, Function]:
    return {row.name: row for row in rows}


FUNCTIONS = _by_name(
    Function("sin", np.sin, "sin", r"\sin"),
    Function("cos", np.cos, "cos", r"\cos"),
    Function("tan", np.tan, "tan", r"\tan"),
    Function("asin", np.arcsin, "asin", r"\arcsin", aliases=("arcsin",)),
    Function("acos", np.arccos, "acos", r"\arccos", aliases=("arccos",)),
    Function("atan", np.arctan, "atan", r"\arctan", aliases=("arctan",)),
    Function("atan2", np.arctan2, "atan2", parameters="y, x", aliases=("arctan2",)),
    Function("sinh", np.sinh, "sinh", r"\sinh"),
    Function("cosh", np.cosh, "cosh", r"\cosh"),
    Function("tanh", np.tanh, "tanh", r"\tanh"),
    Function("exp", np.exp, _symbolic_exp, r"\exp"),
    Function("expm1", np.expm1, lambda sp, x: _symbolic_exp(sp, x) - 1, r"\left(e^{#1} - 1\right)"),
    Function("log", np.log, "log", r"\ln", aliases=("ln",)),
    Function("log1p", np.log1p, lambda sp, x: sp.log(1 + x)),
    Function("log2", np.log2, lambda sp, x: sp.log(x, 2), r"\log_{2}"),
    Function("log10", np.log10, lambda sp, x: sp.log(x, 10), r"\log_{10}"),
    Function("sqrt", np.sqrt, "sqrt", r"\sqrt{#1}"),
    Function("cbrt", np.cbrt, lambda sp, x: sp.sign(x) * sp.cbrt(abs(x)), r"\sqrt[3]{#1}"),
    Function("abs", np.abs, "Abs", r"\left|#1\right|"),
    Function("sign", np.sign, "sign", r"\operatorname{sgn}"),
    Function("floor", np.floor, "floor", r"\left\lfloor #1\right\rfloor"),
    Function("ceil", np.ceil, "ceiling", r"\left\lceil #1\right\rceil"),
    Function("mod", np.mod, "Mod", parameters="x, divisor"),
    Function("min", lambda *values: functools.reduce(np.minimum, values), "Min", r"\min", "a, b, ..."),
    Function("max", lambda *values: functools.reduce(np.maximum, values), "Max", r"\max", "a, b, ..."),
    Function(
        "clip",
        lambda x, low, high: np.minimum(np.maximum(x, low), high),
        lambda sp, x, low, high: sp.Min(sp.Max(x, low), high),
        parameters="x, low, high",
    ),
    Function(
        "where",
        _where,
        lambda sp, condition, yes, no: sp.Piecewise((yes, sp.Ne(condition, 0)), (no, True)),
        parameters="condition, a, b",
    ),
    Function("sigmoid", _sigmoid, lambda sp, x: 1 / (1 + _symbolic_exp(sp, -x)), r"\sigma", aliases=("σ",)),
    Function("softplus", lambda x: np.logaddexp(0.0, x), lambda sp, x: sp.log(1 + _symbolic_exp(sp, x))),
    Function("relu", lambda x: np.maximum(x, 0.0), lambda sp, x: sp.Max(x, 0), r"\left(#1\right)_{+}"),
    Function("erf", lambda x: _special("erf")(x), "erf"),
    Function(
        "chebyshevt", lambda n, x: _special("eval_chebyt")(int(n), x), "chebyshevt", r"T_{#1}\!\left(#2\right)", "n, x"
    ),
    Function(
        "legendrep", lambda n, x: _special("eval_legendre")(int(n), x), "legendre", r"P_{#1}\!\left(#2\right)", "n, x"
    ),
)

COMPARISONS = _by_name(
    _comparison("<", np.less, "Lt", "<"),
    _comparison("<=", np.less_equal, "Le", r"\le"),
    _comparison(">", np.greater, "Gt", ">"),
    _comparison(">=", np.greater_equal, "Ge", r"\ge"),
    _comparison("==", np.equal, "Eq", "="),
    _comparison("!=", np.not_equal, "Ne", r"\ne"),
)

ARITHMETIC = _by_name(
    Function("neg", np.negative, lambda sp, x: -x),
    Function("+", np.add, "Add", parameters="a, b"),
    Function("-", np.subtract, lambda sp, a, b: a - b, parameters="a, b"),
    Function("*", np.multiply, "Mul", parameters="a, b"),
    Function("/", np.divide, lambda sp, a, b: a / b, parameters="a, b"),
    Function("**", np.power, _symbolic_power, parameters="a, b"),
)

OPERATIONS = FUNCTIONS | COMPARISONS | ARITHMETIC
SPELLINGS = {spelling: row for row in FUNCTIONS.values() for spelling in (row.name, *row.aliases)}
CONSTANTS = {"pi": np.pi, "π": np.pi, "e": np.e}
