"""The grouped binomial: each row's target is a share of its trials, and its sample weight counts them."""

from collections.abc import Mapping
from typing import Any, ClassVar

from numpy.typing import NDArray

from symfeat._data.table import Floats
from symfeat._families.auc import Pairs, Scores, mean_auc, sums_and_sides
from symfeat._families.family import Family, Scorer, Totals
from symfeat._language.nodes import Node
from symfeat._rows.sample import Batch, Sample
from symfeat._rows.statistics import Statistics
from symfeat._solvers.newton import Outcome

_ROOT_ODDS = "exp(0.5*clip(s, -600, 600))"  # the limits keep it and its inverse finite


class Proportions(Family):
    link_function, inverse_link = "log(y/(1 - y))", "sigmoid(s)"
    loss = "where(y > 0, y*(softplus(-s) + log(y)), 0) + where(y < 1, (1 - y)*(softplus(s) + log1p(-y)), 0)"
    root_curvature = f"1/({_ROOT_ODDS} + 1/{_ROOT_ODDS})"
    pearson_residual = f"y/{_ROOT_ODDS} - (1 - y)*{_ROOT_ODDS}"

    ratio = "odds ratio"
    has_probabilities = True
    weights_are_trials = True
    failure_messages: ClassVar[Mapping[Outcome, str]] = {
        "partly separated": (
            "The terms single out rows whose shares are all 0 or all 1, so some weights grow without limit, and their "
            "size and standard errors mean nothing. Group rare levels, or add a penalty."
        ),
    }

    @staticmethod
    def suits(sample: Sample) -> bool:
        """Whether the target is shares rather than classes. Two values, or whole ones, are classes as a rule."""
        if sample.weight is None or sample.target_is_text:
            return False
        values = Statistics(sample).distinct(sample.target.node, 4)
        if all(value.is_integer() for value in values):
            return sample.target.node.op == "/"
        return len(values) != 2 or sample.target.node.op == "/"

    def check(self, sample: Sample) -> None:
        self.require(sample, "0 <= y <= 1", 'a share of trials is from 0 to 1. Give a target such as "dead/total"')

    def row_figures(self, scores: Floats, batch: Batch, target: Node) -> dict[str, NDArray[Any]]:
        from scipy.special import gammaln, xlogy

        figures, trials, shares = super().row_figures(scores, batch, target), batch.weights, batch.values(target)
        parts = [xlogy(trials * share, share) - gammaln(trials * share + 1) for share in (shares, 1 - shares)]
        saturated = -(gammaln(trials + 1) + parts[0] + parts[1])  # the NLL of a perfect fit
        return {**figures, "nll": figures["nll"] + saturated / trials}

    def totals(self, sample: Sample, scorer: Scorer) -> Totals:
        """The AUC and the base rate are those of the single trials."""
        target = sample.target.node

        def figures(batch: Batch) -> tuple[dict[str, NDArray[Any]], Pairs]:
            scores, shares = scorer(batch), batch.values(target)
            hits, misses = (Scores.where(s > 0, scores[:, 0], batch.weights * s) for s in (shares, 1 - shares))
            return self.row_figures(scores, batch, target), [(hits, misses)]

        sums, [(hits, misses)] = sums_and_sides(sample, figures)
        return Totals(**sums, auc=mean_auc([(hits, misses)]), base_rate=hits.total / (hits.total + misses.total))

    def prediction_interval(self, scores: Floats, errors: Floats, level: float, df: float, sigma: Any) -> Floats:
        """The interval is for the probability, as it is for two classes."""
        return self.confidence_interval(scores, errors, level, df)

    def score_tolerance(self, noise: float) -> float:
        return min(0.0196, max(0.05 * noise, 1e-9))  # a probability moves by at most a quarter of its score's error
