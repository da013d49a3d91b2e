"""What Huber and quantile regression share: each is an M-estimator, whose loss is a function of the residual."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from symfeat._data.table import Floats
from symfeat._errors import DataError
from symfeat._families.family import Family
from symfeat._families.method import PenalisedMethod
from symfeat._language.nodes import Node
from symfeat._rows.sample import Sample
from symfeat._solvers.newton import Penalty, Point
from symfeat._solvers.rows import Fit, Rows


class Sandwich(NamedTuple):
    """The covariance of the coordinates is meat @ meat.T / curvature². The meat is NaN if the rows give none."""

    meat: Floats
    curvature: float  # the expected second derivative of a row's loss
    hessian: Floats  # by the family's expressions, for the leverages
    dispersion: float
    note: str = ""  # for the summary; a warning too if there is no meat


class RobustFamily(Family, ABC):
    """Its expressions serve reports and residuals. The fit itself is by the methods here."""

    has_likelihood = False
    plain_residual = "y - s"  # Its own residual is capped.

    @abstractmethod
    def minimised(self, rows: Rows, penalty: Penalty, start: Point) -> Fit: ...

    @abstractmethod
    def slopes(self, residuals: Floats, width: float) -> Floats:
        """The derivative ψ of the loss, which is ψ·residual - ψ²/2 if there is a width, and else ψ·residual."""

    @abstractmethod
    def sandwich(self, rows: Rows, fit: Fit, parameters: float) -> Sandwich: ...

    def changes(self, residuals: Floats, moves: Floats, width: float) -> Floats:
        """The change in each row's loss as its score moves, in a form that no far outlier can swamp."""
        old, new = self.slopes(residuals, width), self.slopes(residuals - moves, width)
        return (new - old) * (residuals - bool(width) * (new + old) / 2) - new * moves

    def null_deviance(self, targets: Rows) -> float | None:
        return None

    def check(self, sample: Sample) -> None:
        low, high = sample.target_range
        if not 1e-100 < (max(-low, high) or 1) < 1e100:
            raise DataError(f"The target reaches {max(low, high, key=abs):g}, which is too extreme. Change its units.")

    def start(self, sample: Sample) -> Node:
        return sample.target.node


@dataclass(frozen=True, kw_only=True, repr=False)
class RobustMethod(PenalisedMethod):
    """Minimise the loss of a `RobustFamily` and the penalty."""

    is_smooth = False
