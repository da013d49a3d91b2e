"""Robust and clustered standard errors, by the sandwich H⁻¹ M H⁻¹.

H is the Hessian of the loss, and M sums the outer products of the gradients of the rows, or of the clusters (Liang and
Zeger, 1986). Both are summed from the model's own Jacobian, in which a wide category is still an index.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from symfeat._checks import check_choice
from symfeat._data.table import Column, Dates, Floats, Labels
from symfeat._errors import DataError, Option, SymfeatError
from symfeat._families.family import Family, Scorer
from symfeat._families.method import Method
from symfeat._fit.likelihood import added
from symfeat._fit.scores import FittedScore
from symfeat._language.nodes import Node
from symfeat._language.printing import name_of
from symfeat._model.fitted import Fitted, Robust, Uncertainty
from symfeat._model.multiway import Multiway, net_factor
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
        robust, roots = Robust(str(errors)), [root * math.sqrt(rows / spare if errors == "HC1" else 1.0)]
    else:
        hessian, roots, robust = _by_cluster(gradients, sample, sample.cluster)
        roots = [root * math.sqrt((rows - 1) / spare) for root in roots]

    constants, parts = fitted.constants, list[Uncertainty]()
    if isinstance(old, WideUncertainty):
        observed = dataclasses.replace(old.covariance, gram=hessian)
        bread = WideUncertainty(old.unknowns, old.covariance if observed.is_singular else observed, noise, old.hessian)
        parts += map(bread.with_meat, roots)
    else:
        changes = [_change(hessian, root, keeps_open=root is roots[0]) for root in roots]
        of_hessian = old.of_columns / noise if old.of_hessian is None and fitted.leverages else old.of_hessian
        parts += [Uncertainty(old.columns, old.of_columns @ c, old.of_weights @ c, of_hessian) for c in changes]
        if constants:
            factor, *overlap = (constants.factor @ change for change in changes)
            constants = dataclasses.replace(constants, factor=net_factor(factor, *overlap) if overlap else factor)
    new = Multiway(*parts) if len(parts) > 1 else parts[0]
    body = dataclasses.replace(fitted.linear, find_uncertainty=lambda: new)
    return dataclasses.replace(fitted, body=body, constants=constants, robust=robust)


def _change(hessian: Floats, root: Floats, keeps_open: bool) -> Floats:
    """H⁻¹ @ sqrt(M), where M is root.T @ root."""
    change, curvatures = np.eye(len(hessian)) * keeps_open, hessian.diagonal()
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
    """The summed gradients of some cells, in each of which the rows share a cluster of every kind."""

    keys: Sequence[NDArray[Any]]  # for each kind, the cluster of each cell
    gradients: Any  # a row for each cell, in a dense or a sparse array


def _by_cluster(gradients: _Gradients, sample: Sample, kinds: tuple[Node, ...]) -> tuple[Floats, list[Any], Robust]:
    """H; a square root of M, and of anything that is subtracted from it; and a description of the clusters."""

    def summarise(batch: Batch) -> tuple[Floats, list[_Sums]]:
        hessian, rows = gradients.of_rows(batch)
        return hessian, [_of_batch(kinds, batch, rows)]

    def merge(first: tuple[Floats, list[_Sums]], second: tuple[Floats, list[_Sums]]) -> tuple[Floats, list[_Sums]]:
        parts = first[1] + second[1]
        # Adding up only when the list has doubled keeps the time linear in the rows, and the memory in the clusters.
        has_doubled = sum(len(part.keys[0]) for part in parts) >= 2 * len(parts[0].keys[0])
        return first[0] + second[0], [_merged(parts)] if has_doubled else parts

    hessian, parts = sample.reduce(summarise, merge, gradients.width)
    cells, counts = _merged(parts), {}
    terms: list[list[Any]] = [[], []]  # those that are added and subtracted, by inclusion and exclusion
    for size in range(1, len(kinds) + 1):
        for subset in itertools.combinations(range(len(kinds)), size):
            sums = cells if size == len(kinds) else _grouped([cells.keys[i] for i in subset], cells.gradients)
            if (count := len(sums.keys[0])) < 2:
                raise DataError(
                    Option("cluster"),
                    " puts every row in one cluster, and clustered errors need at least two. Check the column, or use ",
                    Option("errors"),
                    ".",
                )
            counts[subset] = count
            terms[1 - size % 2].append(sums.gradients * math.sqrt(count / (count - 1)))
    return hessian, [_stacked(each) for each in terms if each], _described({k: counts[i,] for i, k in enumerate(kinds)})


def _described(counts: dict[Node, int]) -> Robust:
    """The kind with the fewest clusters comes last, and sets the degrees of freedom."""
    *others, last = sorted(counts, key=counts.__getitem__, reverse=True)
    names = {kind: name_of(kind) for kind in counts}
    names |= {kind: kind.value.replace(CLUSTER, "array") for kind in counts if str(kind.value).startswith(CLUSTER)}
    by = " and ".join([*(f"{names[kind]} ({counts[kind]:,} clusters)" for kind in others), names[last]])
    return Robust("cluster", counts[last], by if others or not str(last.value).startswith(CLUSTER) else None)


def _of_batch(kinds: tuple[Node, ...], batch: Batch, rows: Floats) -> _Sums:
    columns = [batch.block.columns[kind.value] if kind.op == "input" else batch.values(kind) for kind in kinds]
    sums = _grouped([_numbers(column, batch) for column in columns], rows)
    # Each batch has codes of its own for text.
    keys = [
        np.array([column.levels[code] for code in own.tolist()], object) if isinstance(column, Labels) else own
        for column, own in zip(columns, sums.keys, strict=True)
    ]
    return _Sums(keys, sums.gradients)


def _numbers(column: Column, batch: Batch) -> NDArray[Any]:
    values = column.codes if isinstance(column, Labels) else column.days if isinstance(column, Dates) else column
    if values.dtype.kind == "f" and len(bad := np.flatnonzero(~(np.abs(values) < 2.0**53))):
        raise DataError(
            f"The cluster is {values[bad[0]]:g} in row {batch.numbers[bad[0]]} (counting from 0), which cannot be told "
            "apart from others. Give each row a smaller number, or text."
        )
    return np.asarray(values)


def _stacked(gradients: list[Any]) -> Any:
    from scipy import sparse

    return np.vstack(gradients) if isinstance(gradients[0], np.ndarray) else sparse.vstack(gradients, "csr")


def _merged(parts: list[_Sums]) -> _Sums:
    if len(parts) == 1:
        return parts[0]
    keys = [np.concatenate(own) for own in zip(*(part.keys for part in parts), strict=True)]
    return _grouped(keys, _stacked([part.gradients for part in parts]))


def _grouped(keys: Sequence[NDArray[Any]], gradients: Any) -> _Sums:
    from scipy import sparse

    codes = _codes(keys[0])
    for own in map(_codes, keys[1:]):
        codes = _codes(codes.astype(np.int64) * (int(own.max()) + 1) + own)
    examples = np.empty(int(codes.max()) + 1, np.intp)  # a row of each cell
    examples[codes] = np.arange(len(codes))
    members = sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), (len(examples), len(codes)))
    return _Sums([own[examples] for own in keys], members.tocsr() @ gradients)


def _codes(keys: NDArray[Any]) -> NDArray[Any]:
    """A number from 0 up for each distinct key. Text is hashed, as it is slow to sort."""
    return Labels.of(keys.tolist()).codes if keys.dtype == object else np.unique(keys, return_inverse=True)[1]
