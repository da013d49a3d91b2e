"""Everything that a fit leaves behind."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from symfeat._data.table import Floats, Label
from symfeat._design.binding import Bound
from symfeat._formula.sums import Score, Sum
from symfeat._language.nodes import Node
from symfeat._model.report import Report
from symfeat._solvers.kernel_ridge import Dual
from symfeat._solvers.methods import Method


@dataclass(frozen=True)
class Uncertainty:
    """Square roots F of covariances F @ F.T, which keep twice the digits of the covariances themselves.

    With several scores, the rows of one score follow those of another.
    """

    columns: tuple[Node, ...]  # the solver's basis
    of_columns: Floats
    of_weights: Floats  # NaN in the row of a weight that was not estimated


class Writer(Protocol):
    """One score. It may put off the work until it is asked."""

    @property
    def stable(self) -> Sum:
        """What predictions are computed from."""

    def score(self) -> Score: ...


@dataclass(frozen=True)
class Linear:
    """One score, or one for each of more than two classes."""

    weights: Floats  # a row for each score
    forms: tuple[Writer, ...]
    penalties: Floats  # rows l1 and l2, with a column for each term
    find_uncertainty: Callable[[], Uncertainty] | None

    @property
    def stable(self) -> tuple[Sum, ...]:
        return tuple(form.stable for form in self.forms)

    @functools.cached_property
    def uncertainty(self) -> Uncertainty | None:
        return None if self.find_uncertainty is None else self.find_uncertainty()


@dataclass(frozen=True)
class Kernel:
    terms: tuple[Node, ...]  # what the kernel is applied to
    dual: Dual


@dataclass(frozen=True)
class Fitted:
    method: Method
    bound: Bound
    target: Node
    named_target: bool  # False if it came as an array, and `target` only labels it
    ranges: Mapping[str, tuple[float, float]]  # of each numeric input in training
    body: Linear | Kernel
    report: Report
    variance: float = 0.0  # of a regression's noise, by maximum likelihood
    classes: tuple[Label, ...] = ()
    history: tuple[float, ...] = ()
    notes: tuple[str, ...] = ()
