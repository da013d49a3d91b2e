"""The penalties that a proximal step minimises exactly: an elastic net, and bounds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from symfeat._solvers.elastic_net import ElasticNet, penalty_at
from symfeat._solvers.linalg import Floats, upper_factor
from symfeat._solvers.newton import Penalty, Point
from symfeat._solvers.problem import QR, Exact, Expansion, combined, exact, to_floats


@dataclass(frozen=True)
class ElasticNetPenalty(Penalty):
    """It applies to the weights as written, so each point keeps those exactly."""

    expansion: Expansion
    penalties: Floats
    to_coordinates: Floats  # from basis coefficients
    written: Expansion = ()  # as in `ElasticNet`

    def shrunk(self, root: Floats, goal: Floats, start: Point) -> ElasticNet:
        qr = QR.of(upper_factor(root @ np.column_stack([self.to_coordinates, goal])))
        return ElasticNet(qr, self.expansion, self.penalties, start.weights, self.written)

    def nearest(self, root: Floats, goal: Floats, start: Point) -> Point:
        shrunk = self.shrunk(root, goal, start)
        return self._point(shrunk.weights, shrunk.coefficients)

    def started(self, point: Point) -> Point:
        """A start at or near a point, with its weights and their penalty."""
        if point.weights:
            return self._point(point.weights, combined(self.expansion, point.weights))
        if not point.coordinates.any():
            return Point(point.coordinates, [0] * len(self.expansion))
        return self.nearest(np.eye(len(point.coordinates)), point.coordinates, point)

    def between(self, start: Point, end: Point, share: float) -> Point:
        weights = [a + exact(share) * (b - a) for a, b in zip(start.weights, end.weights, strict=True)]
        return self._point(weights, combined(self.expansion, weights))

    def _point(self, weights: Sequence[Exact], coefficients: Floats) -> Point:
        return Point(self.to_coordinates @ coefficients, weights, penalty_at(self.penalties, to_floats(weights)))


@dataclass(frozen=True)
class Bounds(Penalty):
    """The coordinates are to_coordinates @ values, and each value must stay between its low and its high."""

    to_coordinates: Floats
    low: Floats
    high: Floats

    def nearest(self, root: Floats, goal: Floats, start: Point) -> Point:
        from scipy.optimize import lsq_linear

        matrix = root @ self.to_coordinates
        lengths = np.linalg.norm(matrix, axis=0)
        bounds = self.low * lengths, self.high * lengths
        found = lsq_linear(matrix / lengths, root @ goal, bounds, method="bvls", tol=1e-15)
        return Point(self.to_coordinates @ (found.x / lengths))
