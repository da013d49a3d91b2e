"""`compare`: a test of one model against a larger one that contains it."""

import math

import numpy as np

from symfeat._data.table import Floats
from symfeat._errors import SymfeatError, counted, listing
from symfeat._language.printing import text
from symfeat._model.anova import SINGULAR, tests_of
from symfeat._model.fitted import Fitted
from symfeat._model.model import Model, fitted_of, is_system
from symfeat._model.nesting import Probes, check_nested
from symfeat._model.tables import Results, Row
from symfeat._solvers.linalg import project_out

_SAME = 1e-7  # the relative difference that rounding may leave between two sums over the same rows


def compare(small: Model, big: Model) -> Row:
    """Test whether a small model is enough, against a big one that contains it.

    Parameters
    ----------
    small, big : Model
        Fits of one target on the same rows, by the same family and with no penalty.

    Returns
    -------
    Row
        It has `df`, `statistic` and `p`. The statistic is F, or where the scale is known the likelihood ratio's χ².
        It is Wald's if the big model has robust errors, or is by `Huber` or `Quantile`.

    Examples
    --------
    >>> data = {"x": [1, 2, 3, 4, 5], "y": [3.1, 4.9, 7.2, 8.8, 11.1]}
    >>> round(sf.compare(sf.fit("x", data, "y"), sf.fit("poly(x, 2)", data, "y")).p, 2)
    0.75
    """
    for model in (small, big):
        if not isinstance(model, Model):
            raise SymfeatError(f"compare takes two models from fit, not a {type(model).__name__}.")
        if is_system(model):
            raise SymfeatError(
                "compare cannot check that one system contains another. Compare report.aic. If you know that they are "
                "nested, test twice the fall in report.nll against χ², with a degree of freedom for each new constant."
            )
        if fitted_of(model).smoothing:
            raise SymfeatError(
                "compare takes no smooths or random intercepts, as each fit chooses its own stiffness, and so neither "
                "contains the other. See the big model's anova(), or compare report.aic."
            )
        fitted_of(model).check_testable()
        _ = fitted_of(model).uncertainty  # which refuses a perceptron
    first, second = fitted_of(small), fitted_of(big)
    _check_alike(first, second)
    _check_same_rows(first, second)
    counts = [round(fitted.report.parameters or 0) for fitted in (first, second)]
    if (df := counts[1] - counts[0]) < 1:
        raise SymfeatError(
            f"The second model has {counted(counts[1], 'parameter')} and the first has {counts[0]:,}, so it is not the "
            f"larger. {'Give the smaller first' if df else 'For models that are not nested, compare report.aic'}."
        )
    check_nested(first, second)
    if first.robust and not second.robust:
        raise SymfeatError(
            "The test takes the big model's errors, and only the small one's are robust. Fit both alike."
        )
    if second.robust or not second.family.has_likelihood:
        chi2, residual_df = _wald(first, second, df), second.residual_df
    else:
        chi2, residual_df = _likelihood_ratio(first, second)
    if first.is_exact:  # Then what the big model gains is only rounding.
        chi2 = math.nan
    degrees = np.array([df])
    row: Row = Results({"df": degrees, **tests_of(np.array([chi2]), degrees, residual_df)})[0]
    return row


def _check_alike(small: Fitted, big: Fitted) -> None:
    if small.method.family != big.method.family:
        raise SymfeatError(
            f"The models are of different families, {small.method!r} and {big.method!r}. Fit both alike."
        )
    targets = small.target_of_fit, big.target_of_fit
    if small.named_target and big.named_target and targets[0] is not targets[1]:
        raise SymfeatError(f"The models have different targets, {text(targets[0])} and {text(targets[1])}.")
    weights = {fitted.sigma or fitted.sample_weight for fitted in (small, big)}
    if small.knows_sigma != big.knows_sigma or (len(weights) > 1 and None in weights and not big.knows_sigma):
        raise SymfeatError("Only one of the models has sample weights or a known sigma. Fit both alike.")


def _check_same_rows(small: Fitted, big: Fitted) -> None:
    """Compares the rows by their number, their ranges and the target's variation, as a model keeps none."""
    if small.report.rows != big.report.rows:
        has_gaps = small.report.dropped or big.report.dropped
        raise SymfeatError(
            f"The models were fitted on different rows: {small.report.rows:,} and {big.report.rows:,}. "
            + ("Drop the rows with a gap in either model's columns first." if has_gaps else "Fit both on the same.")
        )
    ranges = small.domain.ranges
    differing = [f"the range of {name}" for name, ends in big.domain.ranges.items() if ranges.get(name, ends) != ends]
    figures = [(small.variation, big.variation), (small.report.base_rate, big.report.base_rate)]
    if small.plan.offsets != big.plan.offsets:
        figures.pop(0)  # which is of the target less the offset
    elif not big.family.finds_overdispersion:  # on which a deviance depends
        figures.append((small.report.null_deviance, big.report.null_deviance))
    if small.domain.target_range and big.domain.target_range and small.target is big.target:
        figures += zip(small.domain.target_range, big.domain.target_range, strict=True)
    is_same = all(a is None or b is None or math.isclose(a, b, rel_tol=_SAME) for a, b in figures)
    if differing or not is_same or small.family.classes != big.family.classes:
        raise SymfeatError(
            f"The models were fitted on different rows, targets or weights, as they differ in "
            f"{listing(differing, 3) or 'the spread of the target'}. Fit both on the same."
        )


def _deviance(fitted: Fitted) -> float:
    report = fitted.report
    if fitted.family.has_dispersion:
        return fitted.variance * report.rows
    if report.deviance is None or fitted.family.finds_overdispersion:  # Each model then has its own saturated fit.
        return 2 * (report.nll or 0.0)
    return report.deviance


def _likelihood_ratio(small: Fitted, big: Fitted) -> tuple[float, float]:
    """The fall in deviance in units of the big model's dispersion, and the degrees of freedom of that."""
    before, after = _deviance(small), _deviance(big)
    if after > before * (1 + 1e-6) + 1e-20 * (big.variation or 0.0):
        raise SymfeatError(
            "The big model fits worse than the small one, so it does not contain it, or its fit missed the best. "
            "Check its warnings and any bounds, or start it from the small model's constants."
        )
    is_estimated = big.family.estimates_dispersion or big.residual_df < math.inf
    residual_df = big.report.rows - (big.report.parameters or 0) if is_estimated else math.inf
    with np.errstate(all="ignore"):
        return float(np.divide(max(before - after, 0.0), big.error_scale**2)), residual_df


def _wald(small: Fitted, big: Fitted, df: int) -> float:
    """The least squared change in the big model, in its standard errors, that makes it a case of the small one."""
    if big.constants or small.constants or len(big.linear.weights) > 1:
        kind = "more than two classes. Use anova()" if big.family.classes else "equations. See the big one's table"
        raise SymfeatError(f"compare has no Wald test for {kind}, or fit both by least squares with ordinary errors.")
    probes = Probes(small, big)
    changes = probes.columns(big) @ big.uncertainty.of_columns
    rest = project_out(np.column_stack([changes, probes.score(big) - probes.score(small)]), probes.span(small))
    if not np.isfinite(rest).all():
        return math.nan
    directions, sizes, _ = np.linalg.svd(rest[:, :-1], full_matrices=False)
    if (
        big.residual_df < df
        or (big.robust and (big.robust.clusters or math.inf) <= df)
        or sizes[df - 1] <= SINGULAR * sizes[0]
    ):
        raise SymfeatError(
            f"The big model's errors come from too few rows or clusters to test {counted(df, 'weight')} at once. "
            "Test fewer, or use ordinary errors."
        )
    whitened: Floats = directions[:, :df].T @ rest[:, -1] / sizes[:df]
    return float(whitened @ whitened)
