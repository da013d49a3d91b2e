"""Sines, cosines and their inverses on `Lanes`, by Taylor series that are cut where the next term is below rounding."""

import math

from symfeat._engine.cpu.angles import HALF_PI, reduced
from symfeat._engine.cpu.lanes import Lanes

_TAN_SIXTEENTH = math.sqrt(2) - 1  # of a whole turn


def sincos(x: Lanes) -> list[Lanes]:
    rounded, angle, lost = reduced(x)
    square = angle * angle
    sine_tail = square.polynomial([(-1) ** n / math.factorial(2 * n + 1) for n in range(1, 9)])
    cosine_tail = square.polynomial([(-1) ** n / math.factorial(2 * n) for n in range(1, 9)])
    sine = (angle + (angle * square).fma(sine_tail, lost)).intrinsic("copysign", angle)
    cosine = 1.0 + square.fma(cosine_tail, -(angle * lost))
    quadrant = rounded.bits()
    odd = (quadrant << 63) < 0
    return [
        (odd.choose(cosine, sine).bits() ^ (quadrant >> 1 << 63)).doubles(),
        (odd.choose(sine, cosine).bits() ^ ((quadrant + 1) >> 1 << 63)).doubles(),
    ]


def _angle(y: Lanes, x: Lanes) -> Lanes:
    """The angle of a point that is neither huge nor at the origin, from the nearest eighth of a turn."""
    across, up = abs(x), abs(y)
    is_flat, is_steep = up < across * _TAN_SIXTEENTH, across < up * _TAN_SIXTEENTH
    above = is_flat.choose(up, is_steep.choose(-across, up - across))
    slope = above / is_flat.choose(across, is_steep.choose(up, up + across))
    eighths, is_left = is_flat.choose(0, is_steep.choose(2, 1)), x < 0
    eighths, slope = is_left.choose(4.0 - eighths, eighths), is_left.choose(-slope, slope)
    square = slope * slope
    tail = square.polynomial([(-1) ** n / (2 * n + 1) for n in range(1, 21)])
    rest = slope + (slope * square).fma(tail, eighths * (HALF_PI[1] / 2))
    return eighths.fma(HALF_PI[0] / 2, rest).intrinsic("copysign", y)


def atan(x: Lanes) -> Lanes:
    return _angle(x, x.like(1))


def atan2(y: Lanes, x: Lanes) -> Lanes:
    size = abs(x) + abs(y)
    return _angle(y, x).unless(~((size > 1e-290) & (size < math.inf)), "atan2", y, x)


def _other_side(x: Lanes) -> Lanes:
    return x.exact_fma(-x, 1).intrinsic("sqrt")


def asin(x: Lanes) -> Lanes:
    return _angle(x, _other_side(x))


def acos(x: Lanes) -> Lanes:
    return _angle(_other_side(x), x)
