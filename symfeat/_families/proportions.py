"""The grouped binomial: each row's target is a share of its trials, and its sample weight counts them."""

from typing import Any

from numpy.typing import NDArray

from symfeat._data.table import Floats
from symfeat._families.auc import Pairs, Scores, mean_auc, sums_and_sides
from symfeat._families.family import Family, Scorer, Totals
from symfeat._rows.sample import Batch, Sample
from symfeat._rows.statistics import Statistics

_ROOT_ODDS = "exp(0.5*clip(s, -600, 600))"  # the limits keep it and its inverse finite


class Proportions(Family):
    link_function, inverse_link = "log(y/(1 - y))", "sigmoid(s)"
    loss = "where(y > 0, y*(softplus(-s) + log(y)), 0) + where(y < 1, (1 - y)*(softplus(s) + log1p(-y)), 0)"
    root_curvature = f"1/({_ROOT_ODDS} + 1/{_ROOT_ODDS})"
    pearson_residual = f"y/{_ROOT_ODDS} - (1 - y)*{_ROOT_ODDS}"
    skew = f"(1/{_ROOT_ODDS} - {_ROOT_ODDS})*({pearson_residual})"

    ratio = "odds ratio"
    has_probabilities = True
    weights_are_trials = True
    unreachable = "shares are all 0 or all 1"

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

    def nll(self, losses: Floats, targets: Floats, weights: Floats | float) -> Floats:
        from scipy.special import gammaln, xlogy

        hits, misses = (
            xlogy(weights * share, share) - gammaln(weights * share + 1) for share in (targets, 1 - targets)
        )
        saturated: Floats = -(gammaln(weights + 1) + hits + misses)  # the NLL of a perfect fit
        return losses + saturated / weights

    def totals(self, sample: Sample, scorer: Scorer) -> Totals:
        """The AUC and the base rate are those of the single trials."""
        target = sample.target.node

        def figures(batch: Batch) -> tuple[dict[str, NDArray[Any]], Pairs]:
            scores, shares = scorer(batch), batch.values(target)
            hits, misses = (Scores.where(s > 0, scores[:, 0], batch.weights * s) for s in (shares, 1 - shares))
            return self.row_figures(scores, batch, target), [(hits, misses)]

        sums, [(hits, misses)] = sums_and_sides(sample, figures)
        return Totals(**sums, auc=mean_auc([(hits, misses)]), base_rate=hits.total / (hits.total + misses.total))

    def score_tolerance(self, noise: float) -> float:
        return min(0.0196, max(0.05 * noise, 1e-9))  # a probability moves by at most a quarter of its score's error
