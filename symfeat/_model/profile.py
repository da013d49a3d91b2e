"""A constant's profile as a model keeps it, which gives an interval at any level."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from symfeat._data.table import Floats
from symfeat._formula.lines import evaluated
from symfeat._language.calculus import derivatives
from symfeat._language.nodes import ONE, Node


@dataclass(frozen=True)
class Profile:
    """The constant's value at some knots of τ, the signed root of the rise in chi-squared.

    Where the constant meets a bound or infinity, the last knot has an infinite τ.
    """

    taus: Floats  # in rising order
    values: Floats
    error: float  # the ordinary standard error, which is the slope at the fitted value; NaN if there is none

    def interval(self, critical: float, error: float) -> tuple[float, float]:
        """A robust `error` rescales τ, as in the adjusted profile likelihood of Stafford (1996)."""
        ratio = error / self.error if 0 < self.error < math.inf and error >= 0 else 1.0
        return self._at(-critical * ratio), self._at(critical * ratio)

    @np.errstate(all="ignore")
    def _at(self, tau: float) -> float:
        place = int(np.abs(self.taus - tau).argmin())
        if math.isclose(self.taus[place], tau, rel_tol=1e-9):
            return float(self.values[place])
        place = int(np.searchsorted(self.taus, tau))
        if 0 < place < len(self.taus) and np.isinf(self.taus[place - 1 : place + 1]).any():
            return float(self.values[place - (tau < 0)])

        from scipy.interpolate import PchipInterpolator

        is_finite = np.isfinite(self.taus) & np.isfinite(self.values)
        taus, values = self.taus[is_finite], self.values[is_finite]
        if len(taus) < 2:
            return math.nan
        # A factor such as that of Arrhenius spans decades, and is straight in its logarithm.
        is_logarithmic = (values * np.sign(values[0]) > 0).all() and np.ptp(np.log10(np.abs(values))) > 1
        heights = np.log(np.abs(values)) if is_logarithmic else values
        # Beyond the last knot, the line through the last two goes on.
        inside, slopes = min(max(tau, taus[0]), taus[-1]), np.diff(heights) / np.diff(taus)
        height = PchipInterpolator(taus, heights)(inside) + (tau - inside) * slopes[0 if tau < 0 else -1]
        return float(np.copysign(np.exp(height), values[0]) if is_logarithmic else height)


@np.errstate(all="ignore")
def range_over(function: Node, leaf: Node, value: float, ends: Floats) -> Floats | None:
    """The least and the greatest of a function of one constant over that constant's interval."""
    if np.isnan(ends).any():
        return None
    # The grid is dense at every scale, and passes close by 0 on both sides, where most functions have their poles.
    low, high = np.clip(ends, -1e300, 1e300)
    sizes = np.append(np.geomspace(1e-300, 1e300, 2401), 0.0)
    grid = np.unique(np.clip([*np.linspace(low, high, 1001), *sizes, *-sizes, value, *ends], *ends))
    (slope,) = derivatives([function], {leaf: ONE})
    heights, slopes = (np.broadcast_to(each, grid.shape) for each in evaluated([function, slope], {leaf: grid}))
    # A function that falls between two points at which it rises, or the reverse, has passed a pole.
    signs = np.sign(slopes)
    if ((signs[1:] == signs[:-1]) & (np.diff(heights) * signs[1:] < -1e-6 * np.abs(heights[1:]))).any():
        return np.array([[-np.inf], [np.inf]])

    def extreme(find: Callable[[Floats], np.intp]) -> float:
        """Zoom in, as it may lie between two points or at the edge of the function's domain."""
        points, values = grid, heights
        for _ in range(8):
            beside = points[np.clip(find(values) + np.arange(-1, 2), 0, len(points) - 1)]
            first, _, last = np.clip(beside, low, high)
            points = np.unique([*beside, *np.linspace(first, last, 201)])
            values = np.broadcast_to(evaluated([function], {leaf: points})[0], points.shape)
        return float(values[find(values)])

    return np.array([[extreme(np.nanargmin)], [extreme(np.nanargmax)]])
