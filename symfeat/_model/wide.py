"""The covariance of a fit with wide categories, kept as the sums that it follows from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symfeat._caching import cached_property
from symfeat._data.table import Block, Floats
from symfeat._errors import DataError
from symfeat._language.nodes import Node
from symfeat._model.fitted import Uncertainty
from symfeat._rows.lookup import Indexed, other_places
from symfeat._rows.sample import Batch
from symfeat._solvers.jacobian import Jacobian
from symfeat._solvers.schur import Schur
from symfeat._solvers.schur_sandwich import SchurSandwich

MAX_FACTOR = 100_000_000  # numbers


@dataclass(frozen=True, eq=False)
class Unknowns:
    """A weight for each indicator, and then coordinates for the other terms."""

    terms: tuple[Node, ...]
    indexed: Indexed
    columns: tuple[Node, ...]  # the solver's basis for the other terms
    to_columns: Floats  # from the coordinates
    to_weights: Floats  # with NaN in the row of a weight that was not estimated

    @cached_property
    def others(self) -> NDArray[np.intp]:
        return other_places(len(self.terms), self.indexed.categories)

    @cached_property
    def ranks(self) -> NDArray[np.intp]:
        """The place of each term among the indicators and then the others."""
        return np.argsort(np.append(self.indexed.places, self.others))


class WideUncertainty(Uncertainty):
    """Its columns are the indicators and then the basis. Whole factors are large, and are made only if asked for."""

    def __init__(
        self,
        unknowns: Unknowns,
        covariance: Schur,
        noise: float,
        hessian: Schur | None,
        meat: Any = None,
        is_bayesian: bool = False,
    ) -> None:
        """The covariance is noise² times the inverse of `covariance`, or times a sandwich with that as its bread.

        `meat` is the sparse root of the middle of a robust sandwich. `hessian` is for the leverages.
        If it `is_bayesian`, the ridge is a prior, and so makes no sandwich.
        """
        self.unknowns, self.covariance, self.noise, self.hessian, self.meat = unknowns, covariance, noise, hessian, meat
        self.is_bayesian = is_bayesian

    def with_meat(self, meat: Any) -> "WideUncertainty":
        return WideUncertainty(self.unknowns, self.covariance, self.noise, self.hessian, meat)

    @cached_property
    def _at_unit_noise(self) -> Schur | SchurSandwich:
        if self.meat is None and (self.is_bayesian or self.covariance.ridge.is_zero):
            return self.covariance
        return SchurSandwich(self.covariance, self.covariance.gram_root() if self.meat is None else self.meat)

    @cached_property
    def columns(self) -> tuple[Node, ...]:
        return (*(self.unknowns.terms[i] for i in self.unknowns.indexed.places), *self.unknowns.columns)

    @cached_property
    def of_columns(self) -> Floats:
        return self.for_columns(range(len(self.unknowns.terms)))

    @cached_property
    def of_weights(self) -> Floats:
        return self.for_weights(range(len(self.unknowns.terms)))

    def for_columns(self, places: Sequence[int]) -> Floats:
        return self._factor(np.array(places, np.intp), self.unknowns.to_columns)

    def for_weights(self, places: Sequence[int]) -> Floats:
        rows = self._factor(self.unknowns.ranks[list(places)], self.unknowns.to_weights)
        rows[~self._estimated[list(places)]] = np.nan
        return rows

    def _factor(self, ranks: NDArray[np.intp], from_coordinates: Floats) -> Floats:
        terms = len(self.unknowns.terms)
        if len(ranks) * (terms if self.meat is None else self.meat.shape[0]) > MAX_FACTOR:
            raise DataError(
                f"This needs the whole covariance of {terms:,} weights, which passes the limit of {MAX_FACTOR:,} "
                "numbers. Use standard_errors, table or estimate, or group rare levels."
            )
        return self.noise * self._at_unit_noise.factor(self._picking(ranks, from_coordinates))

    def _picking(self, ranks: NDArray[np.intp], from_coordinates: Floats) -> Jacobian:
        """The derivatives of some weights in the unknowns. A rank past the indicators is a row of the matrix."""
        count = len(self.unknowns.indexed)
        dense = np.where(ranks >= count, from_coordinates[np.maximum(ranks - count, 0)].T, 0.0)
        return Jacobian(dense, [np.minimum(ranks, count)], count)

    @cached_property
    def _has_rows(self) -> NDArray[np.bool_]:
        """Whether each indicator has rows or a penalty. The others are held at 0."""
        return np.asarray(self.covariance.gram.counts + self.covariance.ridge.levels > 0)

    @cached_property
    def _estimated(self) -> NDArray[np.bool_]:
        return np.append(self._has_rows, ~np.isnan(self.unknowns.to_weights).any(axis=1))[self.unknowns.ranks]

    @property
    def errors(self) -> Floats:
        ranks, to_weights = self.unknowns.ranks, self.unknowns.to_weights
        with np.errstate(all="ignore"):
            # The squares of these sizes may be out of range.
            sizes = np.maximum(np.abs(to_weights).max(axis=1), 1e-300)
            variances = self._at_unit_noise.variances(self._picking(ranks, to_weights / sizes[:, None]))
            errors = np.sqrt(variances) * np.append(np.ones(len(self._has_rows)), sizes)[ranks]
        return np.where(self._estimated, self.noise * errors, np.nan)

    def wald(self, weights: Floats, places: Sequence[int]) -> float | None:
        own = self.unknowns.indexed.places
        if np.count_nonzero(tested := np.isin(own, places)) < len(places):
            return None
        return self._at_unit_noise.wald(weights[own] / self.noise, tested) if self.noise > 0 else np.nan

    @property
    def basis(self) -> tuple[Node, ...]:
        return self.unknowns.columns

    def _jacobian(self, block: Block, values: Floats) -> Jacobian:
        count = len(self._has_rows)
        kept = np.append(np.where(self._has_rows, np.arange(count), count), count)
        slots = [kept[own] for own in self.unknowns.indexed.slots(block)]
        return Jacobian(self.unknowns.to_columns.T @ values.T, slots, count)

    def of_scores(self, block: Block, values: Floats) -> Floats:
        return self.noise * np.sqrt(self._at_unit_noise.variances(self._jacobian(block, values)))

    def sums(self, block: Block, values: Floats, weights: Floats) -> Floats:
        indexed = self.unknowns.indexed
        return Jacobian(values.T, indexed.slots(block), len(indexed)).sums(weights)

    def of_sums(self, sums: Floats) -> Floats:
        levels, dense = np.hsplit(sums, [len(self._has_rows)])
        gradients, own = np.hstack([levels * self._has_rows, dense @ self.unknowns.to_columns]), self._at_unit_noise
        solved = np.array([self.covariance.solve(gradient) for gradient in gradients]).reshape(gradients.shape)
        if isinstance(own, SchurSandwich):
            return np.asarray(self.noise * np.linalg.norm(own.root @ solved.T, axis=0))
        return np.asarray(self.noise * np.sqrt(np.einsum("ij,ij->i", gradients, solved)))

    def jacobians(self, batch: Batch, noise: float = 1.0) -> list[Jacobian]:
        return [self._jacobian(batch.block, batch.evaluate(self.basis))]

    def leverages(self, noise: float | None) -> Callable[[Batch], Floats] | None:
        hessian = self.hessian
        return None if hessian is None else lambda batch: hessian.variances(self.jacobians(batch)[0])

    def __getstate__(self) -> dict[str, Any]:
        """It may go to a cluster, which needs no whole factor."""
        return {
            name: vars(self)[name] for name in ("unknowns", "covariance", "noise", "hessian", "meat", "is_bayesian")
        }
