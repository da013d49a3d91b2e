"""Robust and clustered standard errors, by the sandwich H⁻¹ M H⁻¹.

H is the Hessian of the loss, and M sums the outer products of the gradients of the rows, or of the clusters. Both are
summed in the coordinates that the ordinary covariance's factor F whitens, where they are near the identity whatever
the units. The new factor is then F @ H⁻¹ @ sqrt(M). With a wide category the rows stay sparse, and the sums are
whitened afterwards.
"""

import dataclasses
import functools
import math
import operator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from symfeat._checks import check_choice
from symfeat._data.table import Dates, Floats, Labels
from symfeat._errors import DataError, Option, SymfeatError
from symfeat._families.family import Family
from symfeat._families.gaussian import Sparse
from symfeat._families.method import Method, PenalisedMethod
from symfeat._language.nodes import Node
from symfeat._language.printing import name_of
from symfeat._model.fitted import Fitted, Robust, Uncertainty
from symfeat._model.predictor import Predictor
from symfeat._model.residuals import FULL_LEVERAGE, curvature_ratios, leverages
from symfeat._model.wide import WideUncertainty
from symfeat._rows.sample import CLUSTER, Batch, Sample
from symfeat._solvers.linalg import covariance_factor, upper_factor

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
    if not isinstance(method, PenalisedMethod | Sparse):
        raise SymfeatError(option, f" does not apply to {method!r}. Leave it out.")


def with_robust_errors(fitted: Fitted, sample: Sample, errors: str | None) -> Fitted:
    if errors is None and sample.cluster is None:
        return fitted
    old, count = fitted.uncertainty, len(fitted.linear.weights)
    if errors == "HC3" and (count > 1 or not fitted.has_likelihood):
        cause = "With more than two classes" if count > 1 else f"Under {fitted.method!r}"
        raise SymfeatError(f"{cause} a row has no one leverage, which HC3 needs. Use HC1.")
    unit = fitted.error_scale if fitted.error_scale > 0 else 1.0
    hessian_factor, wide = fitted.inverse_hessian_factor, old if isinstance(old, WideUncertainty) else None
    gradients = _Gradients(
        Predictor(fitted.plan, fitted.body),
        fitted.family,
        sample.target.node,
        old.columns,
        wide.of_unknowns * (wide.noise / unit) if wide else np.nan_to_num(old.of_columns / unit),
        unit,
        hessian_factor if errors == "HC3" and fitted.residual_df > 0 else None,
        wide,
    )
    rows = sample.census.rows
    spare = max(rows - (fitted.report.parameters or 0), 1)
    if sample.cluster is None:
        hessian, root = _by_row(gradients, sample)
        robust, correction = Robust(str(errors)), rows / spare if errors == "HC1" else 1.0
    else:
        hessian, root, clusters = _by_cluster(gradients, sample, sample.cluster)
        robust = Robust("cluster", clusters, None if sample.cluster.value == CLUSTER else name_of(sample.cluster))
        correction = clusters / (clusters - 1) * (rows - 1) / spare
    change = _change(hessian, root * math.sqrt(correction))
    new = Uncertainty(old.columns, old.of_columns @ change, old.of_weights @ change, hessian_factor)
    constants = fitted.constants and dataclasses.replace(fitted.constants, factor=fitted.constants.factor @ change)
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

    scorer: Predictor
    family: Family
    target: Node
    columns: tuple[Node, ...]
    whitening: Floats  # the rows of one score follow those of another
    unit: float  # of the gradients, which keeps their squares in range
    leverage_factor: Floats | None  # for HC3
    wide: WideUncertainty | None

    def __call__(self, batch: Batch) -> tuple[Any, Any]:
        """The batch's Hessian, and a column with the gradient of each of its rows."""
        design = self.wide.design(batch) if self.wide else batch.evaluate(self.columns)
        scores, weights = self.scorer.on_batch(batch), batch.weights
        loss, ratios = (
            self.family.row_loss(scores, batch, self.target),
            curvature_ratios(self.family, scores, batch, self.target),
        )
        blocks, axes = np.split(self.whitening, scores.shape[1]), np.eye(scores.shape[1])
        hessian, whitened = 0, [design.T] if self.wide else [block.T @ design.T for block in blocks]
        for axis, own in zip(axes, whitened, strict=True):
            curvatures = [weights * ratios * loss.curvature(axis, other) for other in axes]
            hessian += own @ functools.reduce(np.add, map(operator.mul, whitened, curvatures)).T
        slopes = loss.gradient.T * (weights / self.unit)
        if self.leverage_factor is not None:
            leverage = curvatures[0] * (
                self.wide.leverages(batch) if self.wide else leverages(design, self.leverage_factor)
            )
            if leverage.max() > FULL_LEVERAGE:
                raise DataError(
                    f"Row {batch.numbers[leverage.argmax()]} (counting from 0) has the leverage 1, as it alone "
                    "determines a weight, so HC3 has no value. Remove the row, group rare levels, or use HC1."
                )
            slopes /= 1 - leverage
        return hessian, functools.reduce(np.add, map(operator.mul, whitened, slopes))

    def whitened(self, hessian: Any, root: Any) -> tuple[Floats, Floats]:
        """H, and a square root of M, from their sums."""
        return (self.whitening.T @ (hessian @ self.whitening), root @ self.whitening) if self.wide else (hessian, root)

    @property
    def width(self) -> int:
        """The values held for each row."""
        if self.wide:
            return 8 * len(self.wide.unknowns.columns)
        return self.whitening.size // len(self.columns) * (len(self.whitening) // len(self.columns) + 2)


def _by_row(gradients: _Gradients, sample: Sample) -> tuple[Floats, Floats]:
    """H, and a square root of M."""

    def summarise(batch: Batch) -> tuple[Any, Any]:
        hessian, rows = gradients(batch)
        return hessian, rows @ rows.T

    hessian, meat = sample.reduce(summarise, lambda a, b: (a[0] + b[0], a[1] + b[1]), gradients.width)
    if gradients.wide:
        return gradients.whitened(hessian, covariance_factor(meat.toarray()).T)
    values, vectors = np.linalg.eigh(meat)
    if not len(values) or values[0] * _WORST_GRAM > values[-1]:
        return hessian, (vectors * np.sqrt(values)).T
    return hessian, sample.reduce(lambda batch: upper_factor(gradients(batch)[1].T), upper_factor, gradients.width)


class _Sums(NamedTuple):
    keys: NDArray[Any]  # of some clusters
    gradients: Floats  # a column for each


def _by_cluster(gradients: _Gradients, sample: Sample, cluster: Node) -> tuple[Floats, Floats, int]:
    """H, a square root of M, and the number of clusters."""

    def summarise(batch: Batch) -> tuple[Floats, list[_Sums]]:
        hessian, rows = gradients(batch)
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
    return *gradients.whitened(hessian, sums.gradients.T), len(sums.keys)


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

    joined: Any = np.hstack if isinstance(parts[0].gradients, np.ndarray) else sparse.hstack
    return _grouped(np.concatenate([part.keys for part in parts]), joined([part.gradients for part in parts]))


def _grouped(keys: NDArray[Any], gradients: Any) -> _Sums:
    if keys.dtype == object:  # which is slow to sort
        labels = Labels.of(keys.tolist())
        distinct, codes = np.array(labels.levels, object), labels.codes
    else:
        distinct, codes = np.unique(keys, return_inverse=True)
    if not isinstance(gradients, np.ndarray):
        from scipy import sparse

        return _Sums(distinct, gradients @ sparse.eye_array(len(distinct), format="csr")[codes])
    sums = [np.bincount(codes, row, len(distinct)) for row in gradients]
    return _Sums(distinct, np.array(sums, np.float64).reshape(len(gradients), len(distinct)))
