"""The language's functions on `Lanes`. Polynomials are Taylor series, cut where the next term is below rounding."""

import functools
import math
import operator
from collections.abc import Callable, Sequence

from symfeat._compiler.machine.angles import reduced
from symfeat._compiler.machine.lanes import ROUNDER, Lanes, Operand
from symfeat._compiler.program import WAVES
from symfeat._language.functions import COMPARISONS

# Each constant as a sum of doubles, largest first.
_LN_2 = (0.6931471805599453, 2.3190468138462996e-17)
_LOG2_E = (1.4426950408889634, 2.0355273740931033e-17)
_LOG10_E = (0.4342944819032518, 1.098319650216765e-17)
_LOG10_2 = (0.3010299956639812, -2.8037281277851704e-18)

_BITS_OF_ONE, _BITS_OF_ROOT_HALF, _BITS_OF_TWO_52 = 0x3FF << 52, 0x3FE6A09E667F3BCD, 0x433 << 52


def _polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result.fma(x, coefficient)
    return result


def _clamp(x: Lanes, low: float, high: float) -> Lanes:
    x = (x < low).choose(low, x)
    return (x > high).choose(high, x)


def sincos(x: Lanes) -> list[Lanes]:
    rounded, angle, lost = reduced(x)
    square = angle * angle
    sine_tail = _polynomial(square, [(-1) ** n / math.factorial(2 * n + 1) for n in range(1, 9)])
    cosine_tail = _polynomial(square, [(-1) ** n / math.factorial(2 * n) for n in range(1, 9)])
    sine = (angle + (angle * square).fma(sine_tail, lost)).intrinsic("copysign", angle)
    cosine = 1.0 + square.fma(cosine_tail, -(angle * lost))
    quadrant = rounded.bits()
    odd = (quadrant << 63) < 0
    return [
        (odd.choose(cosine, sine).bits() ^ (quadrant >> 1 << 63)).doubles(),
        (odd.choose(sine, cosine).bits() ^ ((quadrant + 1) >> 1 << 63)).doubles(),
    ]


def _exp_parts(x: Lanes) -> tuple[Lanes, Lanes]:
    """k and q such that exp(x) = 2**k * (1 + q)."""
    k = x.fma(_LOG2_E[0], ROUNDER) - ROUNDER
    rest = k.fma(-_LN_2[1], k.fma(-_LN_2[0], x))
    return k, (rest * rest).fma(_polynomial(rest, [1 / math.factorial(n) for n in range(2, 14)]), rest)


def _two_to(k: Lanes) -> Lanes:
    """2**k for whole k in -1022..1023."""
    return ((k + (ROUNDER + 1023)).bits() << 52).doubles()


def _halves(k: Lanes) -> tuple[Lanes, Lanes]:
    """k in two whole parts, as 2**k itself may overflow or underflow where the result does not."""
    first = k.fma(0.5, ROUNDER) - ROUNDER
    return first, k - first


def exp(x: Lanes) -> Lanes:
    k, q = _exp_parts(_clamp(x, -746, 710))
    first, second = map(_two_to, _halves(k))
    return q.fma(first, first) * second


def expm1(x: Lanes) -> Lanes:
    k, q = _exp_parts(_clamp(x, -50, 710))
    first, second = _halves(k)
    return (q.fma(_two_to(first), _two_to(first) - _two_to(-second)) * _two_to(second)).intrinsic("copysign", x)


def _log_parts(x: Lanes, shift: int) -> tuple[Lanes, Lanes, Lanes]:
    """k, f and a small c such that log(x/2**shift) = k*log(2) + f + c, for a positive normal x."""
    bits = x.bits() + (_BITS_OF_ONE - _BITS_OF_ROOT_HALF)
    k = ((bits >> 52) | _BITS_OF_TWO_52).doubles() - (2.0**52 + 1023 + shift)
    f = ((bits & ((1 << 52) - 1)) + _BITS_OF_ROOT_HALF).doubles() - 1.0
    ratio = f / (2.0 + f)  # log(1 + f) = 2*atanh(ratio)
    square, half_f_squared = ratio * ratio, 0.5 * f * f
    series = square.fma(_polynomial(square, [2 / (2 * n + 1) for n in range(1, 11)]), half_f_squared)
    return k, f, ratio.fma(series, -half_f_squared)


def _logarithm(x: Lanes, from_parts: Callable[[Lanes, Lanes, Lanes], Lanes]) -> Lanes:
    def unusual() -> list[Lanes]:
        edge = x.compare("==", 0).choose(-math.inf, (x < 0).choose(math.nan, x))
        return [((x > 0) & (x < 1)).choose(from_parts(*_log_parts(x * 2.0**54, 54)), edge)]

    # As integers, the positive normal numbers are one stretch. The sum moves it to the bottom of the range.
    is_unusual = x.bits() + ((1 << 63) - (1 << 52)) > (0x7FE << 52) - (1 << 63) - 1
    return is_unusual.rarely([from_parts(*_log_parts(x, 0))], unusual)[0]


def log(x: Lanes, addend: Operand = -0.0) -> Lanes:
    return _logarithm(x, lambda k, f, c: k.fma(_LN_2[0], f + (k.fma(_LN_2[1], c) + addend)))


def _log_in_base(x: Lanes, of_two: tuple[float, float], of_e: tuple[float, float]) -> Lanes:
    def from_parts(k: Lanes, f: Lanes, c: Lanes) -> Lanes:
        return k.fma(of_two[0], f.fma(of_e[0], c.fma(of_e[0], f.fma(of_e[1], k * of_two[1]))))

    return _logarithm(x, from_parts)


def log1p(x: Lanes) -> Lanes:
    rounded = 1.0 + x
    return log(rounded, (x - (rounded - 1.0)) / rounded).intrinsic("copysign", x)


def tanh(x: Lanes) -> Lanes:
    grown = expm1(_clamp(2.0 * abs(x), 0, 40))
    return (grown / (grown + 2.0)).intrinsic("copysign", x)


def _unless_near_overflow(x: Lanes, usual: Lanes, name: str) -> Lanes:
    return (abs(x) > 700).rarely([usual], lambda: [x.libm(name)])[0]


def sinh(x: Lanes) -> Lanes:
    grown = expm1(abs(x))
    return _unless_near_overflow(x, (0.5 * (grown + grown / (grown + 1.0))).intrinsic("copysign", x), "sinh")


def cosh(x: Lanes) -> Lanes:
    grown = exp(abs(x))
    return _unless_near_overflow(x, grown.fma(0.5, 0.5 / grown), "cosh")


def sigmoid(x: Lanes) -> Lanes:
    decay = exp(-abs(x))
    return (x < 0).choose(decay, 1) / (1.0 + decay)


def cbrt(x: Lanes) -> Lanes:
    # Some C libraries are off by more than 3 units in the last place. A Newton step mends that.
    root = x.libm("cbrt")
    better = root + (x / (root * root) - root) / 3.0
    return better.is_nan().choose(root, better)


def mod(x: Lanes, divisor: Lanes) -> Lanes:
    rest = x.libm("fmod", divisor)
    wrong_side = ((rest < 0) & (divisor > 0)) | ((rest > 0) & (divisor < 0))
    return wrong_side.choose(rest + divisor, rest).intrinsic("copysign", divisor)


def _comparison(op: str, a: Lanes, b: Lanes) -> Lanes:
    return (a.is_nan() | b.is_nan()).choose(math.nan, a.compare(op, b).choose(1, 0))


# An operation that is not here goes to the C library's function of the same name.
_ROUTINES: dict[str, Callable[..., Lanes]] = {
    "neg": operator.neg,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": lambda base, exponent: base.libm("pow", exponent),
    "abs": abs,
    "sqrt": lambda x: x.intrinsic("sqrt"),
    "floor": lambda x: x.intrinsic("floor"),
    "ceil": lambda x: x.intrinsic("ceil"),
    "sign": lambda x: (x > 0).choose(1, (x < 0).choose(-1, abs(x))),
    "min": lambda a, b: ((a < b) | a.is_nan()).choose(a, b),
    "max": lambda a, b: ((a > b) | a.is_nan()).choose(a, b),
    "where": lambda test, yes, no: test.is_nan().choose(test, test.compare("!=", 0).choose(yes, no)),
    "tan": lambda x: operator.truediv(*sincos(x)),
    "log2": lambda x: _log_in_base(x, (1.0, 0.0), _LOG2_E),
    "log10": lambda x: _log_in_base(x, _LOG10_2, _LOG10_E),
    "softplus": lambda x: (x > 0).choose(x, 0) + log1p(exp(-abs(x))),
    **{op: functools.partial(_comparison, op) for op in COMPARISONS},
    **{routine.__name__: routine for routine in (exp, expm1, log, log1p, tanh, sinh, cosh, sigmoid, cbrt, mod)},
}


def computed(op: str, first: Lanes, *rest: Lanes) -> list[Lanes]:
    """An operation's result. Either of sin and cos gives both, as they share nearly all their work."""
    if op in WAVES:
        return sincos(first)
    return [_ROUTINES[op](first, *rest) if op in _ROUTINES else first.libm(op, *rest)]
