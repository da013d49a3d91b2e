"""The losses by which the search judges a formula."""

from typing import NamedTuple

from symfeat._families.binomial import Binomial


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
