"""Everything that a fit leaves behind, as plain values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from symfeat._data.table import Floats
from symfeat._design.binding import Bound
from symfeat._formula.sums import Score, Sum
from symfeat._language.nodes import Node
from symfeat._model.report import Report
from symfeat._solvers.methods import Method


@dataclass(frozen=True)
class Uncertainty:
    """Square roots F of covariances F @ F.T, which keep twice the digits of the covariances themselves."""

    columns: tuple[Node, ...]  # the solver's basis
    of_columns: Floats
    of_weights: Floats  # NaN in the row of a weight that was not estimated


@dataclass(frozen=True)
class Fitted:
    method: Method
    bound: Bound
    target: Node
    named_target: bool  # False if it came as an array, and `target` only labels it
    weights: Floats
    stable: Sum  # what predictions are computed from
    forms: Callable[[], Score]  # put off until the formula is asked for
    uncertainty: Uncertainty
    report: Report
    ranges: Mapping[str, tuple[float, float]]  # of each numeric input in training
    variance: float  # of the noise, by maximum likelihood
    notes: tuple[str, ...] = ()
