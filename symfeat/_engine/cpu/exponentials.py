"""Exponentials, logarithms and what is made of them, on `Lanes`.

Polynomials are Taylor series, cut where the next term is below rounding.
"""

import math
from collections.abc import Callable

from symfeat._engine.cpu.lanes import ROUNDER, Lanes, Operand
from symfeat._solvers.doubled import two_sum

# Each constant as a sum of doubles, largest first.
_LN_2 = (0.6931471805599453, 2.3190468138462996e-17)
_LOG2_E = (1.4426950408889634, 2.0355273740931033e-17)
_LOG10_E = (0.4342944819032518, 1.098319650216765e-17)
_LOG10_2 = (0.3010299956639812, -2.8037281277851704e-18)

_BITS_OF_ONE, _BITS_OF_ROOT_HALF, _BITS_OF_TWO_52 = 0x3FF << 52, 0x3FE6A09E667F3BCD, 0x433 << 52

_EXP_TAIL = [1 / math.factorial(n) for n in range(2, 14)]
# erfc(x)*exp(x**2) for x in 1..6, interpolated at 16 Chebyshev points of (x - 2)/(x + 2).
_SCALED_ERFC = (
    0.2553956763105057,
    -0.4271858474139585,
    0.24165819424248763,
    -0.07897858101571269,
    0.0037328924016564484,
    0.006997461739200575,
    -0.0008471431229415333,
    -0.0009819771114740715,
    4.355265359817883e-05,
    0.00017436477257256738,
    2.7560352756678313e-05,
    -2.7640727821912852e-05,
    -1.4166339069117108e-05,
    1.859427387429402e-06,
    4.146302183268488e-06,
    -2.22812957637235e-07,
)


def _clamp(x: Lanes, low: float, high: float) -> Lanes:
    x = (x < low).choose(low, x)
    return (x > high).choose(high, x)


def _exp_parts(x: Lanes) -> tuple[Lanes, Lanes]:
    """k and q such that exp(x) = 2**k * (1 + q)."""
    k = x.fma(_LOG2_E[0], ROUNDER) - ROUNDER
    rest = k.fma(-_LN_2[1], k.exact_fma(-_LN_2[0], x))
    return k, (rest * rest).fma(rest.polynomial(_EXP_TAIL), rest)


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


def _split(x: Lanes, shift: int) -> tuple[Lanes, Lanes]:
    """k and a small f such that x/2**shift = 2**k * (1 + f), for a positive normal x."""
    bits = x.bits() + (_BITS_OF_ONE - _BITS_OF_ROOT_HALF)
    k = ((bits >> 52) | _BITS_OF_TWO_52).doubles() - (2.0**52 + 1023 + shift)
    return k, ((bits & ((1 << 52) - 1)) + _BITS_OF_ROOT_HALF).doubles() - 1.0


def _is_unusual(x: Lanes) -> Lanes:
    """As integers, the positive normal numbers are one stretch. The sum moves it to the bottom of the range."""
    return x.bits() + ((1 << 63) - (1 << 52)) > (0x7FE << 52) - (1 << 63) - 1


def _log_parts(k: Lanes, f: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """k, f, and a small c such that log(1 + f) = f + c."""
    ratio = f / (2.0 + f)  # log(1 + f) = 2*atanh(ratio)
    square, half_f_squared = ratio * ratio, 0.5 * f * f
    series = square.fma(square.polynomial([2 / (2 * n + 1) for n in range(1, 11)]), half_f_squared)
    return k, f, ratio.fma(series, -half_f_squared)


def _logarithm(x: Lanes, from_parts: Callable[[Lanes, Lanes, Lanes], Lanes]) -> Lanes:
    def unusual() -> list[Lanes]:
        edge = x.compare("==", 0).choose(-math.inf, (x < 0).choose(math.nan, x))
        return [((x > 0) & (x < 1)).choose(from_parts(*_log_parts(*_split(x * 2.0**54, 54))), edge)]

    return _is_unusual(x).rarely([from_parts(*_log_parts(*_split(x, 0)))], unusual)[0]


def log(x: Lanes, addend: Operand = -0.0) -> Lanes:
    return _logarithm(x, lambda k, f, c: k.fma(_LN_2[0], f + (k.fma(_LN_2[1], c) + addend)))


def log2(x: Lanes) -> Lanes:
    return _log_in_base(x, (1.0, 0.0), _LOG2_E)


def log10(x: Lanes) -> Lanes:
    return _log_in_base(x, _LOG10_2, _LOG10_E)


def _log_in_base(x: Lanes, of_two: tuple[float, float], of_e: tuple[float, float]) -> Lanes:
    def from_parts(k: Lanes, f: Lanes, c: Lanes) -> Lanes:
        return k.exact_fma(of_two[0], f.fma(of_e[0], c.fma(of_e[0], f.fma(of_e[1], k * of_two[1]))))

    return _logarithm(x, from_parts)


def log1p(x: Lanes) -> Lanes:
    rounded = 1.0 + x
    return log(rounded, (x - (rounded - 1.0)) / rounded).intrinsic("copysign", x)


def tanh(x: Lanes) -> Lanes:
    grown = expm1(_clamp(2.0 * abs(x), 0, 40))
    return (grown / (grown + 2.0)).intrinsic("copysign", x)


def sinh(x: Lanes) -> Lanes:
    grown = expm1(abs(x))
    return (0.5 * (grown + grown / (grown + 1.0))).intrinsic("copysign", x).unless(abs(x) > 700, "sinh", x)


def cosh(x: Lanes) -> Lanes:
    grown = exp(abs(x))
    return grown.fma(0.5, 0.5 / grown).unless(abs(x) > 700, "cosh", x)


def sigmoid(x: Lanes) -> Lanes:
    decay = exp(-abs(x))
    return (x < 0).choose(decay, 1) / (1.0 + decay)


def softplus(x: Lanes) -> Lanes:
    return (x > 0).choose(x, 0) + log1p(exp(-abs(x)))


def power(x: Lanes, y: Lanes) -> Lanes:
    """exp(y*log(x)) with all but the series' tails in two parts, so that a power which a double holds is exact."""
    k, f = _split(x, 0)
    below = 2.0 + f
    ratio = f / below
    ratio_rest = ratio.exact_fma(-f, ratio.fma(-2, f)) / below
    square = ratio * ratio
    tail = ratio * square * square.polynomial([2 / (2 * n + 1) for n in range(1, 12)])
    whole = k * _LN_2[0]
    logarithm, lost = two_sum(whole, 2.0 * ratio)
    lost += k.fma(_LN_2[1], k.exact_fma(_LN_2[0], -whole)) + ratio_rest * square.fma(2, 2)
    logarithm, lost_too = two_sum(logarithm, tail)
    exponent = y * logarithm
    exponent_rest = y.fma(lost + lost_too, y.exact_fma(logarithm, -exponent))

    doublings = exponent.fma(_LOG2_E[0], ROUNDER) - ROUNDER
    rest, small = two_sum(doublings.exact_fma(-_LN_2[0], exponent), doublings.fma(-_LN_2[1], exponent_rest))
    near = 1.0 + rest
    result: Lanes = near + (rest * rest).fma(rest.polynomial(_EXP_TAIL), small.fma(near, rest - (near - 1.0)))
    is_easy = (abs(exponent) < 700) & (abs(y * tail) < 0.03)  # or y would magnify the rounding of the tail
    return (result * _two_to(doublings)).unless(_is_unusual(x) | ~is_easy, "pow", x, y)


def cbrt(x: Lanes) -> Lanes:
    """The cube root, by a Newton step with an exact residual from a rough one."""
    is_tiny = abs(x) < 2.0**-600
    size = abs(x) * is_tiny.choose(2.0**600, 1)
    root = exp(log(size) * (1 / 3))
    square = root * root
    better = root + root.fma(-root.exact_fma(root, -square), root.exact_fma(-square, size)) / (3.0 * square)
    return (better.is_nan().choose(root, better) * is_tiny.choose(2.0**-200, 1)).intrinsic("copysign", x)


def erf(x: Lanes) -> Lanes:
    size = _clamp(abs(x), 0, 6)
    square = size * size
    series = [2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(1, 18)]
    near = size.fma(square.polynomial([0.1283791670955126, *series]), size)  # the first is 2/sqrt(pi) - 1
    far = exp(-square).fma(-((size - 2.0) / (size + 2.0)).polynomial(_SCALED_ERFC), 1)
    return (size < 1).choose(near, far).intrinsic("copysign", x)
