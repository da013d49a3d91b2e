"""What `select` can judge by, and which methods it can then compare."""

from collections.abc import Sequence

from symfeat._errors import Option, SymfeatError, listing, nearest
from symfeat._families.family import Metric
from symfeat._families.method import Method
from symfeat._families.poisson import PoissonFamily
from symfeat._model.report import Report

METRICS = {
    "rmse": Metric("RMSE", "rmse", 2),
    "mae": Metric("MAE", "mae"),
    "deviance": Metric("deviance", "mean_deviance"),
    "nll": Metric("NLL", "mean_nll"),
    "error_rate": Metric("error rate", "error_rate"),
    "auc": Metric("AUC", "auc"),
}
AUC = METRICS["auc"]  # it alone is better when higher, and is no mean over the rows
OF_SQUARES = (METRICS["rmse"], METRICS["deviance"])  # for least squares, these need only sums of squares
_OF_THE_FAMILY = (METRICS["deviance"], METRICS["nll"])


class UnsuitableMetric(SymfeatError):
    """An error that ends the selection, where others end only their own candidate."""


def metric_for(methods: Sequence[Method], name: object) -> Metric:
    """The named metric, or else the family's own. Several families need one that means the same for each."""
    key = name.lower().replace("-", "_") if isinstance(name, str) else ""
    if name is not None and key not in METRICS:
        guess = nearest(key, METRICS)
        remedy = f"Did you mean {guess!r}?" if guess else f"The names are {listing(list(map(repr, METRICS)))}."
        raise SymfeatError(Option("metric", name), f" is unknown. {remedy}")
    families = {method.family: method for method in methods}
    metric = METRICS.get(key, methods[0].family.metric)
    is_shared = name is not None or all(family.metric == metric for family in families)
    if metric == METRICS["deviance"] and any(family.finds_overdispersion for family in families):
        cause = "Each fit finds its own theta, and so their deviances cannot be compared. Give theta, or use "
        raise SymfeatError(cause, Option("metric", "nll"), ".")
    if metric == METRICS["nll"] and all(isinstance(family, PoissonFamily) for family in families):
        return metric  # They all give probabilities of the same counts.
    if len(families) > 1 and (metric in _OF_THE_FAMILY or not is_shared):
        names = (f"the {METRICS.get(key, family.metric).name} of {each!r}" for family, each in families.items())
        raise SymfeatError(
            f"These methods are judged by {' and '.join(names)}. Select for each separately, or judge all alike, ",
            "as with ",
            Option("metric", "auc" if all(family.most_classes for family in families) else "rmse"),
            ".",
        )
    return metric


def figure(metric: Metric, report: Report, weight: float) -> float | None:
    """The metric in a report on rows of this total weight. Least squares reports its deviance only as a sum."""
    if metric == METRICS["deviance"] and report.deviance is not None:
        return report.deviance / weight
    value: float | None = getattr(report, metric.figure)
    return value


def unsuitable(metric: Metric, method: Method, report: Report) -> UnsuitableMetric:
    others = [repr(name) for name, other in METRICS.items() if figure(other, report, 1) is not None]
    return UnsuitableMetric(
        f"{method!r} cannot be judged by its {metric.name} on this target. Change the method, or give ",
        Option("metric"),
        f" one of {listing(others)}.",
    )
