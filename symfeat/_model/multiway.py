"""The covariance under clusters of several kinds, such as firms and years (Cameron, Gelbach and Miller, 2011).

It is the sum of those of each kind, less that of their intersection, which the sum counts twice. Such a difference can
be negative in some directions, so the two parts are kept, and are subtracted only for the quantity that is asked for.
"""

from collections.abc import Callable, Sequence

import numpy as np

from symfeat._caching import cached_property
from symfeat._data.table import Block, Floats
from symfeat._language.nodes import Node
from symfeat._model.fitted import Uncertainty
from symfeat._rows.sample import Batch


def net_errors(total: Floats, overlap: Floats) -> Floats:
    """The root of total² - overlap². Where that would leave nothing, the total stands, which errs on the safe side."""
    with np.errstate(all="ignore"):
        share = 1 - (overlap / total) ** 2
        return np.where(share > 1e-9, total * np.sqrt(share), total)


def net_factor(total: Floats, overlap: Floats) -> Floats:
    """A factor of total @ total.T - overlap @ overlap.T, with no negative eigenvalue and with the `net_errors`."""
    sizes, shared = (np.hypot.reduce(part, axis=1, initial=0.0) for part in (total, overlap))
    with np.errstate(all="ignore"):
        both = np.nan_to_num(np.hstack([total, overlap]) / sizes[:, None], posinf=0, neginf=0)
    left, lengths, right = np.linalg.svd(both, full_matrices=False)
    right = right * (lengths > 1e-14)[:, None]
    signs = np.where(np.arange(both.shape[1]) < total.shape[1], 1, -1)
    values, vectors = np.linalg.eigh((right * signs) @ right.T)
    # The floor is too low to count in a test, but it keeps each row from vanishing.
    factor = (left * lengths) @ vectors * np.sqrt(np.maximum(values, 1e-24))
    return np.asarray(
        factor * (net_errors(sizes, shared) / np.maximum(np.linalg.norm(factor, axis=1), 1e-300))[:, None]
    )


class Multiway(Uncertainty):
    """`for_columns` and `for_weights` give the factors of the two parts side by side, for `net` to subtract."""

    def __init__(self, total: Uncertainty, overlap: Uncertainty) -> None:
        self.total, self.overlap = total, overlap

    @property
    def parts(self) -> tuple[Uncertainty, ...]:
        return self.total, self.overlap

    @property
    def columns(self) -> tuple[Node, ...]:
        return self.total.columns

    @property
    def basis(self) -> tuple[Node, ...]:
        return self.total.basis

    @cached_property
    def of_columns(self) -> Floats:
        return net_factor(self.total.of_columns, self.overlap.of_columns)

    @cached_property
    def of_weights(self) -> Floats:
        return net_factor(self.total.of_weights, self.overlap.of_weights)

    @property
    def errors(self) -> Floats:
        return net_errors(self.total.errors, self.overlap.errors)

    def for_columns(self, places: Sequence[int]) -> Floats:
        return np.hstack([part.for_columns(places) for part in self.parts])

    def for_weights(self, places: Sequence[int]) -> Floats:
        return np.hstack([part.for_weights(places) for part in self.parts])

    def net(self, factor: Floats) -> Floats:
        return net_factor(*np.hsplit(factor, [self.total.for_weights([0]).shape[1]]))

    def of_scores(self, block: Block, values: Floats) -> Floats:
        return net_errors(*(part.of_scores(block, values) for part in self.parts))

    def sums(self, block: Block, values: Floats, weights: Floats) -> Floats:
        return self.total.sums(block, values, weights)

    def of_sums(self, sums: Floats) -> Floats:
        return net_errors(*(part.of_sums(sums) for part in self.parts))

    def leverages(self, noise: float | None) -> Callable[[Batch], Floats] | None:
        return self.total.leverages(noise)
