"""The figures that describe a fit, or a model's score on some data."""

import math
from dataclasses import dataclass, fields


@dataclass(frozen=True, kw_only=True, repr=False)
class Report:
    """A figure that does not apply is None. With sample weights, means are weighted."""

    rows: int  # used
    dropped: int  # for a missing value
    nll: float | None = None  # the negative log-likelihood, summed over the rows
    mean_nll: float | None = None  # of a logistic model
    r2: float | None = None
    adjusted_r2: float | None = None
    rmse: float | None = None
    sigma: float | None = None  # the residual standard error
    error_rate: float | None = None
    aic: float | None = None
    bic: float | None = None
    parameters: float | None = None  # independent weights; under a ridge penalty, the effective number
    vc_dimension: int | None = None  # at most
    vc_bound: float | None = None  # on the error rate on new rows, with 95% confidence
    converged: bool | None = None
    iterations: int | None = None

    def __repr__(self) -> str:
        figures = {field.name: getattr(self, field.name) for field in fields(self)}
        shown = (
            f"{name}={v if isinstance(v, int) else format(v, '.6g')}" for name, v in figures.items() if v is not None
        )
        return f"Report({', '.join(shown)})"


def gaussian_nll(squares: float, rows: int, variance: float, log_weight: float) -> float:
    if variance == 0:
        return -math.inf if squares == 0 else math.inf
    return (squares / variance + rows * math.log(math.tau * variance) - log_weight) / 2


def explained(squares: float, total: float) -> float:
    """R², which has no meaning for a target that does not vary."""
    return 1 - squares / total if total > 0 else math.nan
