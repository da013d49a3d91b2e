"""Everything that a fit leaves behind."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from symfeat._basis.basis import Basis
from symfeat._caching import cached_property
from symfeat._data.table import Block, Floats
from symfeat._errors import SymfeatError, method_option
from symfeat._families.family import Family
from symfeat._families.method import Method
from symfeat._families.transformed import BackTransformed
from symfeat._formula.sums import Score, Sum
from symfeat._language import nodes
from symfeat._language.nodes import Node
from symfeat._model.profile import Profile
from symfeat._model.report import Report
from symfeat._plan.plan import Plan
from symfeat._rows.domain import Domain
from symfeat._rows.sample import Batch
from symfeat._solvers.jacobian import Jacobian
from symfeat._solvers.kernel_ridge import Dual
from symfeat._solvers.problem import Exact


@dataclass(frozen=True)
class Uncertainty:
    """Square roots F of covariances F @ F.T, which keep twice the digits of the covariances themselves.

    With several scores, the rows of one score follow those of another.
    """

    source: Basis | tuple[Node, ...]  # the solver's basis, or only its columns
    of_columns: Floats
    of_weights: Floats  # NaN in the row of a weight that was not estimated
    # For leverage: a factor of the inverse Hessian in the columns, where that is not `of_columns` at unit noise.
    of_hessian: Floats | None = None

    @property
    def columns(self) -> tuple[Node, ...]:
        return self.source.columns if isinstance(self.source, Basis) else self.source

    @property
    def errors(self) -> Floats:
        """The standard errors of the weights."""
        errors: Floats = np.hypot.reduce(self.of_weights, axis=1, initial=0.0)
        return errors

    def for_columns(self, places: Sequence[int]) -> Floats:
        return self.of_columns[list(places)]

    def for_weights(self, places: Sequence[int]) -> Floats:
        return self.of_weights[list(places)]

    @property
    def parts(self) -> tuple["Uncertainty", ...]:
        """This covariance, or the two that it is the difference of."""
        return (self,)

    def net(self, factor: Floats) -> Floats:
        """A factor of the covariance of some combinations of the rows of `for_columns` and `for_weights`."""
        return factor

    @property
    def basis(self) -> tuple[Node, ...]:
        """The columns that the methods below need the values of."""
        return self.columns

    def of_scores(self, block: Block, values: Floats) -> Floats:
        """The standard error of the first score on each row."""
        return np.asarray(np.linalg.norm(values @ self.of_columns[: len(self.columns)], axis=1))

    def sums(self, block: Block, values: Floats, weights: Floats) -> Floats:
        """The weighted sum of each of the `columns` over some rows."""
        return np.asarray(weights @ values)

    def of_sums(self, sums: Floats) -> Floats:
        """The standard error of the first score at each row of such sums."""
        return np.asarray(np.hypot.reduce(sums @ self.of_columns[: len(self.columns)], axis=1, initial=0.0))

    def leverages(self, noise: float | None) -> Callable[[Batch], Floats] | None:
        """A function for the diagonal of the hat matrix where each row has the curvature 1, if the model has one.

        `noise` is given if the covariance is the inverse Hessian times its square.
        """
        if self.of_hessian is None and noise is None:
            return None
        factor = self.of_columns / (noise or 1.0) if self.of_hessian is None else self.of_hessian
        return functools.partial(_leverages, self.columns, factor)

    def jacobians(self, batch: Batch, noise: float) -> list[Jacobian]:
        """The Jacobian of each score, in coordinates that the covariance whitens, so that they are free of units."""
        design, factor = batch.evaluate(self.columns), np.nan_to_num(self.of_columns / noise)
        return [Jacobian(block.T @ design.T) for block in np.split(factor, len(factor) // len(self.columns))]

    def wald(self, weights: Floats, places: Sequence[int]) -> float | None:
        """Wald's statistic for the test that some weights are 0, if it can be had without their whole covariance."""
        return None


def _leverages(columns: tuple[Node, ...], factor: Floats, batch: Batch) -> Floats:
    whitened = factor.T @ batch.evaluate(columns).T
    return np.asarray(np.einsum("ij,ij->j", whitened, whitened))


@dataclass(frozen=True)
class Robust:
    """How the errors were found, if by a sandwich."""

    kind: str  # such as "HC3", or "cluster"
    clusters: int | None = None  # of several kinds, the fewest
    by: str | None = None  # what the clusters are levels of, unless that was one array


class Wald(NamedTuple):
    """The test of one group of terms."""

    name: str
    df: float  # A smooth's is its effective number.
    chi2: float


class Trial(NamedTuple):
    """A penalty that cross-validation tried."""

    l1: float
    l2: float
    parameters: float  # of its fit on all the rows
    validation_error: float
    spread: float  # the standard error of that
    chosen: bool = False


@dataclass(frozen=True)
class Linear:
    """Weights on the terms: one score, or one for each of more than two classes.

    What only printing, predicting or inference needs is worked out when it is first asked for.
    """

    weights: Floats  # a row for each score
    penalties: Floats  # rows l1, l2 and any scale, with a column for each term
    find_stable: Callable[[], tuple[Sum, ...]]
    find_scores: Callable[[], tuple[Score, ...]]
    find_uncertainty: Callable[[], Uncertainty | None]
    find_printed_errors: Callable[["Linear"], tuple[Floats | None, ...]] = lambda body: (None,) * len(body.weights)
    # The solver's basis, and each score's exact coefficients in it. A file does not keep them.
    find_coefficients: Callable[[], tuple[Basis, list[list[Exact]]]] | None = None

    @cached_property
    def stable(self) -> tuple[Sum, ...]:
        """Each score in the form that predictions are computed from."""
        return self.find_stable()

    @cached_property
    def scores(self) -> tuple[Score, ...]:
        """Each score in every form that it can be printed in."""
        return self.find_scores()

    @cached_property
    def uncertainty(self) -> Uncertainty | None:
        return self.find_uncertainty()

    @cached_property
    def printed_errors(self) -> tuple[Floats | None, ...]:
        """For each score that prints in terms of its own, such as centred ones, the errors of those weights."""
        return self.find_printed_errors(self)


@dataclass(frozen=True)
class Kernel:
    """A kernel model in its dual form, which has no weights on terms."""

    terms: tuple[Node, ...]  # what the kernel is applied to
    dual: Dual


@dataclass(frozen=True)
class Constants:
    """The constants of a fitted equation, in order of appearance."""

    right: Node  # the right side as the user wrote it, with parameter(CONSTANT, i) for constant i
    names: tuple[str, ...]
    values: Floats
    factor: Floats  # F, with F @ F.T their covariance, which is huge along any direction that the rows leave open
    undetermined: tuple[bool, ...]  # True for one that has no standard error
    rounding: tuple[float, ...]  # as `Sum.errors`, with every constant at 1 to 17 digits
    profiles: tuple[Profile | None, ...] = ()  # A constant without one has Wald's interval.
    derived: tuple[tuple[str, Node], ...] = ()  # the functions of them that have a name, and a row of the table

    @property
    def errors(self) -> Floats:
        return np.where(self.undetermined, np.nan, np.hypot.reduce(self.factor, axis=1, initial=0.0))

    def with_names(self, names: Sequence[str], node: Node | None = None) -> Node:
        """The right side, or another expression, with each constant written as a column of that name."""
        named = {nodes.parameter(nodes.CONSTANT, i): nodes.column(name) for i, name in enumerate(names)}
        return nodes.substituted(node or self.right, named)


@dataclass(frozen=True)
class Smoothing:
    """What only a fit with smooths has."""

    variances: dict[str, float]  # of each random intercept, and of the residuals
    rounding: tuple[float, ...]  # as `Sum.errors`, for the formula with each smooth as one call


@dataclass(frozen=True)
class Fitted:
    """What a `Model` holds, and what a saved file restores."""

    method: Method
    family: Family
    plan: Plan
    target: Node
    named_target: bool  # False if it came as an array, and `target` only labels it
    domain: Domain
    body: Linear | Kernel
    report: Report
    variance: float = 0.0  # the mean squared residual in training
    history: tuple[float, ...] = ()
    path: tuple[Trial, ...] = ()
    notes: tuple[str, ...] = ()
    constants: Constants | None = None  # of an equation
    sigma: Node | None = None  # each row's known standard deviation, if it was given by a number or by columns
    input_sigmas: tuple[tuple[str, Node], ...] = ()  # of the inputs that have errors, unless they were arrays
    sample_weight: Node | None = None  # an array stands as the column WEIGHT
    robust: Robust | None = None
    variation: float | None = None  # the target's sum of squares about its mean, which helps to tell the rows
    saved_tests: tuple[Wald, ...] | None = None  # for `anova`, in a model that was loaded or has smooths
    smoothing: Smoothing | None = None
    is_biased: bool = False  # by a penalty, or by a choice among the terms, so that no test or interval holds
    is_exact: bool = False  # The errors measure only rounding, so there is nothing to test against.

    def with_notes(self, notes: Iterable[str]) -> "Fitted":
        """The model with further sentences for its summary, each of which stands there once."""
        return replace(self, notes=tuple(dict.fromkeys([*self.notes, *notes])))

    def bias_note(self, wanted: str) -> str:
        if self.method.selects_terms:
            return f"The same rows chose the terms, so the model has no {wanted}. Fit model.features on new rows."
        return f"A penalty biases the weights, so the model has no {wanted}. For that, fit without it."

    def check_unbiased(self, wanted: str) -> None:
        if self.is_biased:
            raise SymfeatError(self.bias_note(wanted))

    def check_testable(self) -> None:
        """A model of an earlier release is not marked as biased, but its penalty shows."""
        replace(self, is_biased=self.is_biased or bool(self.linear.penalties[:2].any())).check_unbiased("tests")

    @property
    def linear(self) -> Linear:
        if isinstance(self.body, Kernel):
            raise SymfeatError(
                "This kernel's feature map is infinite or too large to read, so the model has no weights, formula or "
                "intervals; it can predict, evaluate and be saved. For a formula, use rbf(n) or a lower degree."
            )
        return self.body

    @property
    def uncertainty(self) -> Uncertainty:
        if self.linear.uncertainty is None:
            raise SymfeatError(
                "A perceptron has no standard errors or intervals. Use ", method_option("Logistic"), " for those."
            )
        return self.linear.uncertainty

    @property
    def target_of_fit(self) -> Node:
        """What the weights and the report are on the scale of. `back_transform` does not change it."""
        return self.family.link if isinstance(self.family, BackTransformed) else self.target

    @property
    def knows_sigma(self) -> bool:
        return self.report.chi2 is not None

    @property
    def noise(self) -> float:
        """The standard deviation of a row of weight 1, as a multiple of what the family's mean implies."""
        return math.sqrt(self.family.dispersion) if self.report.sigma is None else self.report.sigma

    @property
    def error_scale(self) -> float:
        """The noise that ordinary standard errors take."""
        return 1.0 if self.knows_sigma else self.noise

    @property
    def leverages(self) -> Callable[[Batch], Floats] | None:
        """A function for the leverages of rows whose curvature is 1, if the model has them."""
        if not isinstance(self.body, Linear) or self.body.uncertainty is None:
            return None
        is_plain = self.family.has_likelihood and self.error_scale > 0 and not self.body.penalties[:2].any()
        return self.body.uncertainty.leverages(self.error_scale if is_plain else None)

    @property
    def residual_df(self) -> float:
        """The degrees of freedom of Student's t. They are infinite, which gives z, unless the noise was estimated."""
        if not self.family.has_dispersion or (self.knows_sigma and not self.robust):
            return math.inf
        if self.robust and self.robust.clusters:
            return self.robust.clusters - 1
        return self.report.rows - (self.report.parameters or 0)
