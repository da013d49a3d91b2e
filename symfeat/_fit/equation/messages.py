"""The warnings of a fitted equation."""

from collections.abc import Iterator

import numpy as np

from symfeat._errors import Option, listing
from symfeat._fit.equation.diagnosis import MOST_ITERATIONS, Estimates
from symfeat._fit.equation.problem import Mask, main_input
from symfeat._language.printing import text

_HINTS = (Option("start"), " or ", Option("bounds"), ".")


def warnings_of(estimates: Estimates, group: int) -> Iterator[tuple[str | Option, ...]]:
    """The parts of each warning."""
    objective = estimates.problem.objective
    names, order = objective.equation.names, np.argsort(objective.separable.order)

    def named(mask: Mask) -> list[str]:
        return [name for name, is_named in zip(names, mask[group][order], strict=True) if is_named]

    if estimates.explains_nothing[group]:
        yield (
            "The curve explains nothing: it fits no better than it would on pure noise, so its constants mean little. "
            "Check that the equation suits the data. If it does, guide the search with ",
            *_HINTS,
        )
    if running := named(estimates.runs_away):
        one = len(running) == 1
        yield (
            f"{listing(running)} run{'s' * one} away: the data sets {'it' if one else 'them'} no limit, so the "
            f"interval{' has' if one else 's have'} an infinite end. The curve holds only within the data. Measure "
            "over a wider range, or use a simpler equation.",
        )
    if vague := named(estimates.is_open & ~estimates.runs_away):
        cause = f"tell {listing(vague)} apart" if len(vague) > 1 else f"determine {vague[0]}"
        yield (
            f"The data cannot {cause}: other values give the same curve, so there is no standard error. Take a "
            "constant out of the equation, or write a number in its place.",
        )
    if bounded := named(estimates.on_bounds):
        yield (
            f"{listing(bounded)} ended on a bound, where a standard error is no guide, so go by the intervals. Or "
            "widen the bounds, or write the number into the equation.",
        )
    if not np.isnan(pole := estimates.poles[group]):
        yield (
            f"The curve has a pole among the rows, near {text(main_input(objective.scales))} = {pole:.6g}, as no curve "
            "without one fits nearly as well. It predicts wild values there. If the law has no pole, rule it out with ",
            Option("bounds"),
            ".",
        )
    if not np.isnan(rival := estimates.rivals[group][order]).any():
        # The digits must be enough to tell the two apart, as where a long gap leaves the count of cycles open.
        closeness = np.nan_to_num(np.abs(rival) / estimates.spreads[group][order], posinf=0)
        digits = np.clip(np.log10(closeness), 4, 12).astype(int)
        other = listing([f"{name} = {value:.{n}g}" for name, value, n in zip(names, rival, digits, strict=True)])
        yield (f"Another solution fits as well: {other}. The errors do not cover it. Pick one with ", *_HINTS)
    if estimates.iterations[group] >= MOST_ITERATIONS and not running:
        cause = f"The fit has not converged in {MOST_ITERATIONS} iterations"
        yield (f"{cause}, so its constants are approximate. Try ", *_HINTS)
    elif estimates.has_pattern[group] and not (running or vague or bounded):  # Those would be its cause.
        yield (
            "The search has not converged on a curve that follows the data: the residuals have a clear pattern. "
            "Check that the equation suits the data. If it does, guide the search with ",
            *_HINTS,
        )
