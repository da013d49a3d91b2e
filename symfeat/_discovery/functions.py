"""What the search computes: the functions that it may use, with the scales at which it tries each, and its losses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from symfeat._data.table import Floats
from symfeat._errors import Option, SymfeatError, listing
from symfeat._families.binomial import Binomial
from symfeat._language.functions import SPELLINGS

BRACKET, EXP = "", "exp"  # A bracket is a sum that is raised to a power.


class Primitive(NamedTuple):
    cost: float  # nats
    chances: tuple[float, float]  # These weight its draws, first for a law and then for prediction.
    starts: Floats  # f(offset + scale*u) is tried for each row of offset and scale, where u is at most about 1.
    steps: tuple[int, ...] = ()  # f(sign*(u - place)) is tried with these signs, at several places along u.
    wraps: bool = False  # f(u) is nearly a line for small u, so it can be put round any term.


def _at(*scales: float, offset: float = 0.0) -> Floats:
    return np.array([(offset, scale) for scale in scales]).reshape(-1, 2)


PRIMITIVES = {
    BRACKET: Primitive(1.5, (5, 2), np.r_[_at(1, 3, 10, 30, -0.3, -0.55, -0.75, offset=1), _at(1)], (1,)),
    EXP: Primitive(3.0, (2, 1.5), _at(0.7, 1.5, 3, 6, -0.7, -1.5, -3, -6, -12, -25, -60)),
    "expm1": Primitive(4.0, (2, 0.2), _at(0.5, 1.5, 3, 6, 12, 25, -0.5, -1.5, -3, -6, -12, -25, -60), wraps=True),
    "log": Primitive(3.5, (1.5, 0.5), np.r_[_at(1, 3, 10, 100), _at(1, 3, 30, -0.6, offset=1)], wraps=True),
    "sin": Primitive(3.5, (2, 0.3), _at(*range(1, 42)), wraps=True),
    "cos": Primitive(3.5, (2, 0.3), _at(*range(1, 42))),
    "tanh": Primitive(4.5, (1.2, 2), _at(0.7, 1.5, 3, 6, 12, 25, 60), (1,), wraps=True),
    "cosh": Primitive(5.5, (0.5, 0), _at(1.5, 3, 6, 12, 25)),
    "sinh": Primitive(5.5, (0.3, 0), _at(1.5, 3, 6, 12), wraps=True),
    "atan": Primitive(5.5, (0.3, 0), _at(0.7, 1.5, 3, 6, 12, 25), wraps=True),
    "asin": Primitive(5.5, (0.3, 0), _at(0.6, 0.9), wraps=True),
    "relu": Primitive(3.0, (0.5, 5), _at(), (1, -1)),
}
_POWERS = ("sqrt", "abs", "cbrt")


class Loss(NamedTuple):
    """A loss is given by expressions in the prediction `s`, the target `y` and the threshold `t` of a transform."""

    root: str  # Its square is a row's loss.
    residual: str
    slope: str  # This is the derivative of minus the residual.
    floor: float = 1e-22  # A mean loss this small is as good as none.


_LOG_RESIDUAL = "y - sign(s)*log1p(abs(s)/t)"

SQUARES = Loss("y - s", "y - s", "1")
LOG_SQUARES = Loss(_LOG_RESIDUAL, _LOG_RESIDUAL, "1/(t + abs(s))")
DEVIANCE = Loss(f"sqrt(2*{Binomial.loss})", Binomial.pearson_residual, Binomial.root_curvature, floor=0.3)
LOSSES = (SQUARES, LOG_SQUARES, DEVIANCE)


def allowed_primitives(functions: str | Sequence[str] | None) -> list[str]:
    if functions is None:
        return list(PRIMITIVES)
    given = functions.replace(",", " ").split() if isinstance(functions, str) else list(functions)
    names = [SPELLINGS[name].name if name in SPELLINGS else name for name in given]
    if unknown := [name for name in names if not name or name not in (*PRIMITIVES, *_POWERS)]:
        known = listing([name for name in PRIMITIVES if name and name != "expm1"], len(PRIMITIVES))
        raise SymfeatError(Option("functions"), f" has {unknown[0]!r}, which a search cannot use. Choose from {known}.")
    return [name for name in PRIMITIVES if not name or name in names or (name == "expm1" and EXP in names)]
