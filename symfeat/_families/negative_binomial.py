"""Negative binomial regression, for counts whose variance is mean + mean²/theta. The score is the log of the mean.

The family holds 1/theta as its `overdispersion`, so that Poisson's is the plain case 0.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from symfeat._checks import check_amount
from symfeat._data.table import Floats
from symfeat._errors import SymfeatError
from symfeat._families.family import Family, Scorer, weighted_sums
from symfeat._families.method import MaximumLikelihood
from symfeat._families.poisson import PoissonFamily, tabled
from symfeat._rows.sample import Batch, Sample

_THETA = "(1/max(overdispersion, 1e-100))"
_LOG_RATIO = "(s - log(y))"
_INVERSE_MEAN = "exp(-max(s, -600))"  # The limit keeps it finite.
_ROOT = f"(1/sqrt({_INVERSE_MEAN} + overdispersion))"

_UNSEEN = 1e-6  # a share of Poisson's variance that is too small an addition for any data to show
_STIRLING = 50  # From here on Stirling's series is good to rounding, and the exact forms cancel.


def _half_deviance(part: str, log_ratio: str) -> str:
    """This is the same for y and the log ratio as for theta and minus that. The lesser part cancels less."""
    return f"(y + {_THETA})*log1p({part}/(y + {_THETA})*expm1({log_ratio})) - {part}*{log_ratio}"


@dataclass(frozen=True)
class NegativeBinomialFamily(PoissonFamily):
    overdispersion: float = 1.0
    finds_overdispersion: bool = True  # type: ignore[misc]

    loss = (
        f"where(y > {_THETA}, {_half_deviance(_THETA, f'(-{_LOG_RATIO})')}, "
        f"where(y > 0, {_half_deviance('y', _LOG_RATIO)}, {_THETA}*log1p(exp(s)/{_THETA})))"
    )
    root_curvature = _ROOT
    pearson_residual = f"(y*{_INVERSE_MEAN} - 1)*{_ROOT}"
    curvature_ratio = "(1 + overdispersion*y)/(1 + overdispersion*exp(s))"
    skew = None

    @np.errstate(all="ignore")
    def nll(self, losses: Floats, targets: Floats, weights: Floats | float) -> Floats:
        """The NLL of a perfect fit is in the form of Loader (2000), which holds for any size of count and of theta."""
        theta = 1 / max(self.overdispersion, 1e-100)
        of_theta = _stirling_error(np.array(theta))
        errors = tabled(lambda y: _stirling_error(y) + of_theta - _stirling_error(y + theta), targets)
        saturated = (np.log(math.tau * targets) + np.log1p(targets / theta)) / 2 + errors
        return losses + np.where(targets > 0, saturated, 0)

    def likeliest_overdispersion(self, sample: Sample, scorer: Scorer, errors: Scorer | None) -> float:
        """Walk uphill in log(1/theta) until the likelihood falls, and then find the root of its slope."""
        from scipy.optimize import brentq

        @functools.cache
        def slope(at: float) -> float:
            def figures(batch: Batch) -> dict[str, Floats]:
                means, theta = np.exp(scorer(batch)[:, 0]), math.exp(-at)
                adjustment = 0 if errors is None else theta / 2 * (errors(batch) * means / (means + theta)) ** 2
                return {"slope": _slopes(batch.values(target), means, theta) + adjustment}

            return weighted_sums(sample, figures)["slope"]

        target, least = sample.target.node, _UNSEEN / sample.target_range[1]
        at = math.log(max(self.overdispersion, least))
        step = math.copysign(0.03, slope(at))
        while slope(at + step) * step > 0:
            at, step = at + step, float(np.clip(4 * step, -2, 2))
            if step < 0 and at < math.log(least):
                return 0.0
        return math.exp(brentq(slope, at, at + step, xtol=1e-8))

    def margins(self, means: Floats, tails: list[float]) -> Floats:
        from scipy.special import gammaincinv
        from scipy.stats import nbinom

        # SciPy's quantiles fail for huge means, where a gamma distribution of the same variance is as good.
        capped, shape = np.minimum(means, 1e6), 1 / (1 / means + self.overdispersion)
        theta = 1 / np.maximum(self.overdispersion, _UNSEEN / capped)
        counts = nbinom.ppf(tails, theta, theta / (theta + capped))
        return np.where(means > capped, means * gammaincinv(shape, tails) / shape, counts) - means


def _stirling_error(x: Floats) -> Floats:
    """log(x!) less Stirling's approximation to it."""
    from scipy.special import gammaln

    exact = gammaln(x + 1) - x * np.log(x) + x - np.log(math.tau * x) / 2
    return np.where(x < _STIRLING, exact, (1 / 12 - (1 / 360 - 1 / (1260 * x * x)) / (x * x)) / x)


def _digamma_less_log(x: Floats) -> Floats:
    from scipy.special import digamma

    series = -(1 / 2 + (1 / 12 - (1 / 120 - 1 / (252 * x * x)) / (x * x)) / x) / x
    return np.where(x < _STIRLING, digamma(x) - np.log(x), series)


def _slopes(counts: Floats, means: Floats, theta: float) -> Floats:
    """The derivative of each row's log-likelihood in log(1/theta), in a form that does not cancel for a large theta."""
    excess = (counts - means) / (means + theta)
    log_ratio = np.where(excess > -0.5, np.log1p(np.maximum(excess, -0.5)), np.log((counts + theta) / (means + theta)))
    of_counts = tabled(lambda y: _digamma_less_log(y + theta), counts)
    return theta * (excess - log_ratio + _digamma_less_log(np.array(theta)) - of_counts)


@dataclass(frozen=True, repr=False)
class NegativeBinomial(MaximumLikelihood):
    """A method for counts that scatter more than Poisson's, which minimises half the deviance. The mean is exp(score).

    Parameters
    ----------
    theta : float, optional
        The variance is mean + mean²/theta. By default it is found by maximum likelihood.
        `report.dispersion` is 1/theta.
    l2, l1, standardize, penalize_constant
        As in `LeastSquares`.

    Examples
    --------
    >>> ward = {"age": [20, 25, 30, 35, 40, 45, 50, 55], "days": [0, 7, 1, 2, 19, 3, 31, 9]}
    >>> print(sf.fit("days ~ age", ward, method=sf.NegativeBinomial()).formula)
    days = exp(0.0725*age - 0.799)
    """

    theta: float | None = None

    cli_name = "negative-binomial"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.theta is not None:
            check_amount("theta", self.theta, positive=True)
            if not 1e-50 <= self.theta <= 1e50:
                raise SymfeatError(f"theta must be from 1e-50 to 1e50, not {self.theta!r}. Leave it out to find it.")

    @property
    def family(self) -> Family:  # type: ignore[override]
        return NegativeBinomialFamily(overdispersion=1 / float(self.theta or 1), finds_overdispersion=not self.theta)
