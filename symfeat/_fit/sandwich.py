"""Robust and clustered standard errors, by the sandwich H⁻¹ M H⁻¹.

H is the Hessian of the loss, and M sums the outer products of the gradients of the rows, or of the clusters (Liang and
Zeger, 1986). Both are summed from the model's own Jacobian, in which a wide category is still an index.
"""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from symfeat._checks import check_choice
from symfeat._data.table import Dates, Floats, Labels
from symfeat._errors import DataError, Option, SymfeatError
from symfeat._families.family import Family, Scorer
from symfeat._families.method import Method
from symfeat._fit.likelihood import added
from symfeat._fit.scores import FittedScore
from symfeat._language.nodes import Node
from symfeat._language.printing import name_of
from symfeat._model.fitted import Fitted, Robust, Uncertainty
from symfeat._model.predictor import Predictor
from symfeat._model.residuals import FULL_LEVERAGE
from symfeat._model.wide import WideUncertainty
from symfeat._rows.sample import CLUSTER, Batch, Sample
from symfeat._solvers.jacobian import Jacobian
from symfeat._solvers.linalg import upper_factor

KINDS = ("HC0", "HC1", "HC3")

_WORST_GRAM = 1e8  # past this condition number, M is summed again as a QR
_OPEN = 1e-3  # of the greatest curvature: below it the rows leave a direction open, and its error stays huge


def check_errors(errors: str | None, has_cluster: bool, method: Method) -> None:
    check_choice("errors", errors, None, *KINDS)
    if errors is None and not has_cluster:
        return
    if errors is not None and has_cluster:
        raise SymfeatError(
            "Give ", Option("errors"), " or ", Option("cluster"), ", but not both. Clustered errors are robust already."
        )
    option = Option("cluster" if has_cluster else "errors")
    if method.penalised:
        raise SymfeatError(option, " needs a fit with no penalty, as no error covers a penalty's bias. Leave out one.")
    if not method.has_errors:
        raise SymfeatError(option, f" does not apply to {method!r}. Leave it out.")


def with_robust_errors(fitted: Fitted, sample: Sample, errors: str | None, score: FittedScore | None) -> Fitted:
    if errors is None and sample.cluster is None:
        return fitted
    old, count = fitted.uncertainty, len(fitted.linear.weights)
    if errors == "HC3" and (count > 1 or not fitted.family.has_likelihood):
        cause = "With more than two classes" if count > 1 else f"Under {fitted.method!r}"
        raise SymfeatError(f"{cause} a row has no one leverage, which HC3 needs. Use HC1.")
    noise = fitted.error_scale if fitted.error_scale > 0 else 1.0
    leverages = fitted.leverages if errors == "HC3" and fitted.residual_df > 0 else None
    # The fit's own score is ready, whereas a predictor must first read every term.
    if score is not None and score.sample.where is sample.where:
        scorer, sample = score.values, score.sample
    else:
        scorer = Predictor(fitted.plan, fitted.body).on_batch
    gradients = _Gradients(scorer, fitted.family, sample.target.node, old, noise, leverages)
    rows = sample.census.rows
    spare = max(rows - (fitted.report.parameters or 0), 1)
    if sample.cluster is None:
        hessian, root = _by_row(gradients, sample)
        robust, correction = Robust(str(errors)), rows / spare if errors == "HC1" else 1.0
    else:
        hessian, root, clusters = _by_cluster(gradients, sample, sample.cluster)
        robust = Robust("cluster", clusters, None if sample.cluster.value == CLUSTER else name_of(sample.cluster))
        correction = clusters / (clusters - 1) * (rows - 1) / spare
    root = root * math.sqrt(correction)

    constants = fitted.constants
    if isinstance(old, WideUncertainty):
        observed = dataclasses.replace(old.covariance, gram=hessian)
        bread = old.covariance if observed.is_singular else observed
        new: Uncertainty = WideUncertainty(old.unknowns, bread, noise, old.hessian, root)
    else:
        change, of_hessian = _change(hessian, root), old.of_hessian
        if of_hessian is None and fitted.leverages:
            of_hessian = old.of_columns / noise
        new = Uncertainty(old.columns, old.of_columns @ change, old.of_weights @ change, of_hessian)
        constants = constants and dataclasses.replace(constants, factor=constants.factor @ change)
    body = dataclasses.replace(fitted.linear, find_uncertainty=lambda: new)
    return dataclasses.replace(fitted, body=body, constants=constants, robust=robust)


def _change(hessian: Floats, root: Floats) -> Floats:
    """H⁻¹ @ sqrt(M), where M is root.T @ root."""
    change, curvatures = np.eye(len(hessian)), hessian.diagonal()
    if len(live := np.flatnonzero(curvatures > _OPEN * curvatures.max(initial=0.0))):
        square = upper_factor(root[:, live], np.zeros((len(live), len(live))))
        change[np.ix_(live, live)] = np.linalg.solve(hessian[np.ix_(live, live)], square.T)
    return change


@dataclass(frozen=True)
class _Gradients:
    """It holds no more of the model than it needs, as it may go to a cluster."""

    scorer: Scorer
    family: Family
    target: Node
    uncertainty: Uncertainty
    noise: float  # Dividing the gradients by it keeps their squares in range.
    leverages: Callable[[Batch], Floats] | None  # for HC3

    def __call__(self, batch: Batch) -> tuple[Any, Jacobian, Floats]:
        """The batch's Hessian, and the gradient of each row as a row of a Jacobian times a slope."""
        scores, jacobians = self.scorer(batch), self.uncertainty.jacobians(batch, self.noise)
        loss = self.family.row_loss(scores, batch, self.target)
        slopes = loss.gradient.T * (batch.weights / self.noise)
        curvatures = loss.curvatures.T * batch.weights
        if len(jacobians) > 1:
            # A row's Hessian is the covariance of its classes' derivatives, under their probabilities.
            dense = np.array([jacobian.dense for jacobian in jacobians])
            centred = dense - np.einsum("sji,is->ji", dense, loss.curvatures)
            hessian = sum(Jacobian(own).gram(weights) for own, weights in zip(centred, curvatures, strict=True))
            return hessian, Jacobian(np.einsum("sji,si->ji", dense, slopes)), np.ones(len(scores))
        leverages = np.zeros(1) if self.leverages is None else curvatures[0] * self.leverages(batch)
        if leverages.max() > FULL_LEVERAGE:
            raise DataError(
                f"Row {batch.numbers[leverages.argmax()]} (counting from 0) has the leverage 1, as it alone "
                "determines a weight, so HC3 has no value. Remove the row, group rare levels, or use HC1."
            )
        return jacobians[0].gram(curvatures[0]), jacobians[0], slopes[0] / (1 - leverages)

    def of_rows(self, batch: Batch) -> tuple[Any, Any]:
        """The batch's Hessian, and a matrix with the gradient of each row."""
        hessian, jacobian, slopes = self(batch)
        return hessian, jacobian.scaled_rows(slopes)

    @property
    def width(self) -> int:
        """The values held for each row."""
        scores = len(self.family.classes) if len(self.family.classes) > 2 else 1
        return len(self.uncertainty.basis) * scores * (scores + 3)


def _by_row(gradients: _Gradients, sample: Sample) -> tuple[Any, Any]:
    """H, and a square root of M."""

    def summarise(batch: Batch) -> tuple[Any, Any]:
        hessian, jacobian, slopes = gradients(batch)
        return hessian, jacobian.gram(slopes**2)

    hessian, meat = sample.reduce(summarise, added, gradients.width)
    if isinstance(gradients.uncertainty, WideUncertainty):
        return hessian, dataclasses.replace(gradients.uncertainty.covariance, gram=meat).gram_root()
    values, vectors = np.linalg.eigh(meat)
    if not len(values) or values[0] * _WORST_GRAM > values[-1]:
        return hessian, (vectors * np.sqrt(values)).T
    root = sample.reduce(lambda batch: upper_factor(gradients.of_rows(batch)[1]), upper_factor, gradients.width)
    return hessian, root


class _Sums(NamedTuple):
    keys: NDArray[Any]  # of some clusters
    gradients: Any  # a row for each, in a dense or a sparse array


def _by_cluster(gradients: _Gradients, sample: Sample, cluster: Node) -> tuple[Floats, Floats, int]:
    """H, a square root of M, and the number of clusters."""

    def summarise(batch: Batch) -> tuple[Floats, list[_Sums]]:
        hessian, rows = gradients.of_rows(batch)
        return hessian, [_of_batch(cluster, batch, rows)]

    def merge(first: tuple[Floats, list[_Sums]], second: tuple[Floats, list[_Sums]]) -> tuple[Floats, list[_Sums]]:
        parts = first[1] + second[1]
        # Adding up only when the list has doubled keeps the time linear in the rows, and the memory in the clusters.
        has_doubled = sum(len(part.keys) for part in parts) >= 2 * len(parts[0].keys)
        return first[0] + second[0], [_merged(parts)] if has_doubled else parts

    hessian, parts = sample.reduce(summarise, merge, gradients.width)
    sums = _merged(parts)
    if len(sums.keys) < 2:
        raise DataError(
            Option("cluster"),
            " puts every row in one cluster, and clustered errors need at least two. Check the column, or use ",
            Option("errors"),
            ".",
        )
    return hessian, sums.gradients, len(sums.keys)


def _of_batch(cluster: Node, batch: Batch, rows: Floats) -> _Sums:
    column = batch.block.columns[cluster.value] if cluster.op == "input" else batch.values(cluster)
    if isinstance(column, Labels):
        sums = _grouped(column.codes, rows)
        return _Sums(np.array([column.levels[code] for code in sums.keys.tolist()], object), sums.gradients)
    values = column.days if isinstance(column, Dates) else np.asarray(column)
    if values.dtype.kind == "f" and len(bad := np.flatnonzero(~(np.abs(values) < 2.0**53))):
        raise DataError(
            f"The cluster is {values[bad[0]]:g} in row {batch.numbers[bad[0]]} (counting from 0), which cannot be told "
            "apart from others. Give each row a smaller number, or text."
        )
    return _grouped(values, rows)


def _merged(parts: list[_Sums]) -> _Sums:
    if len(parts) == 1:
        return parts[0]
    from scipy import sparse

    joined: Any = np.vstack if isinstance(parts[0].gradients, np.ndarray) else sparse.vstack
    return _grouped(np.concatenate([part.keys for part in parts]), joined([part.gradients for part in parts]))


def _grouped(keys: NDArray[Any], gradients: Any) -> _Sums:
    if keys.dtype == object:  # which is slow to sort
        labels = Labels.of(keys.tolist())
        distinct, codes = np.array(labels.levels, object), labels.codes
    else:
        distinct, codes = np.unique(keys, return_inverse=True)
    from scipy import sparse

    members = sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), (len(distinct), len(codes)))
    return _Sums(distinct, members.tocsr() @ gradients)
