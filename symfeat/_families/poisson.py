"""Poisson regression for counts, whose score is the logarithm of the expected count."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from symfeat._data.table import Floats
from symfeat._errors import DataError
from symfeat._families.family import Family, Noise
from symfeat._families.method import MaximumLikelihood
from symfeat._language.nodes import Node
from symfeat._rows.sample import Sample

_ROOT_MEAN = "exp(0.5*max(s, -600))"  # the limit keeps its inverse finite


def tabled(function: Callable[[Floats], Floats], counts: Floats) -> Floats:
    """The function of each count. Counts repeat, so a table of the whole numbers is often shorter than they are."""
    is_small = 0 <= counts.min(initial=0) <= counts.max(initial=0) < len(counts)
    if not is_small or ((places := counts.astype(np.intp)) != counts).any():
        return function(counts)
    return function(np.arange(counts.max() + 1.0))[places]


def _saturated(targets: Floats) -> Floats:
    """The NLL of a perfect fit."""
    from scipy.special import gammaln, xlogy

    return np.asarray(gammaln(targets + 1) - xlogy(targets, targets) + targets)


class PoissonFamily(Family):
    link_function, inverse_link = "log(y)", "exp(s)"
    # Half the deviance. Unlike exp(s) - y*s, it does not cancel for large counts.
    loss = "where(y > 0, y*(expm1(s - log(y)) - (s - log(y))), exp(s))"
    root_curvature = _ROOT_MEAN
    pearson_residual = f"y/{_ROOT_MEAN} - {_ROOT_MEAN}"
    skew: ClassVar[str | None] = f"y/{_ROOT_MEAN}**2 - 1"

    ratio = "rate ratio"
    unreachable = "counts are all 0"

    def check(self, sample: Sample) -> None:
        self.require(sample, "y >= 0", "a count cannot be negative. Remove such rows, or use least squares")

    def start(self, sample: Sample) -> Node:
        if not (largest := sample.target_range[1]):
            raise DataError("The target is 0 on every row, so there is no rate to fit. Check the target.")
        return self.node(f"log(y + {min(largest, 1.0) / 2!r})", target=sample.target.node)

    def nll(self, losses: Floats, targets: Floats, weights: Floats | float) -> Floats:
        return losses + tabled(_saturated, targets)

    def prediction_interval(self, scores: Floats, errors: Floats, level: float, df: float, sigma: Noise) -> Floats:
        """On each side, the margins of a count and of its mean are added in quadrature (the MOVER method)."""
        means, of_mean = self.means(scores), self.confidence_interval(scores, errors, level, df)
        with np.errstate(all="ignore"):
            margins = self.margins(means, [(1 - level) / 2, (1 + level) / 2])
            return np.asarray(np.maximum(np.round(means + np.hypot(margins, of_mean - means) * [-1, 1]), 0))

    def margins(self, means: Floats, tails: list[float]) -> Floats:
        """How far each of these quantiles of a count is from its mean."""
        from scipy.stats import poisson

        # SciPy's quantiles fail for huge means, whose margins simply grow with the square root.
        capped = np.minimum(means, 1e8)
        return np.asarray((poisson.ppf(tails, capped) - capped) * np.sqrt(np.maximum(means / 1e8, 1)))


@dataclass(frozen=True, kw_only=True, repr=False)
class Poisson(MaximumLikelihood):
    """A method for counts, which minimises half the Poisson deviance. The mean is exp(score).

    To model a rate, add a term such as "offset(log(exposure))".

    Parameters
    ----------
    l2, l1, standardize, penalize_constant
        As in `LeastSquares`.

    Examples
    --------
    >>> print(sf.fit("n ~ t", {"t": [0, 1, 2, 3], "n": [41, 19, 11, 5]}, method=sf.Poisson()).formula)
    n = exp(3.7 - 0.689*t)
    """

    family = PoissonFamily()
    cli_name = "poisson"
