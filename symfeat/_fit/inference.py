"""How well the rows determine the weights: their covariance, and warnings of redundant terms."""

import dataclasses
import math
from collections.abc import Iterable, Sequence

import numpy as np

from symfeat._basis.basis import Basis
from symfeat._data.table import Block, Floats
from symfeat._errors import DataError, Option, counted, listing, method_option, warn
from symfeat._fit.factorisation import factorise
from symfeat._language import nodes
from symfeat._language.printing import text, texts
from symfeat._model.fitted import Linear, Uncertainty
from symfeat._plan.plan import Plan
from symfeat._rows.sample import Batch, Sample
from symfeat._solvers.least_squares import OLS, solve_ols
from symfeat._solvers.problem import to_floats

_FAR = 10  # interquartile ranges
_NO_OUTLIERS = "Look for far outliers in the inputs, take logs of skewed ones, or lower the degree."


def warn_redundant(plan: Plan, sample: Sample, estimated: Sequence[bool]) -> None:
    redundant = [term for term, kept in zip(plan.terms, estimated, strict=True) if not kept]
    if not redundant:
        return
    rows, ranges = sample.census.rows, sample.census.ranges
    constant = [name for name in nodes.input_names(redundant) if name in ranges and ranges[name][0] == ranges[name][1]]
    remedy: list[str | Option]
    if cause := _swamping(plan, sample, sum(estimated)):
        remedy = [_NO_OUTLIERS]
    elif len(plan.terms) > rows:
        cause = f"There are more terms ({len(plan.terms):,}) than rows ({rows:,})"
        ridge = Option("l2", 1, "LeastSquares({})")
        remedy = ["Use fewer terms, a penalty such as ", ridge, ", or ", method_option("Sparse"), "."]
    elif constant:
        cause, remedy = f"The input {listing(constant)} is constant", ["Leave it out."]
    else:
        cause, remedy = "On these rows some terms are combinations of the others", ["Leave out what is redundant."]
    named = listing(texts(redundant))
    warn(f"{cause}, so {counted(len(redundant), 'redundant term')} got the weight 0: {named}. ", *remedy)


def check_not_swamped(plan: Plan, sample: Sample, rank: int) -> None:
    """A penalised fit sets no term aside, so it would miss its minimum in silence."""
    if cause := _swamping(plan, sample, rank):
        raise DataError(f"{cause}. {_NO_OUTLIERS}")


def _swamping(plan: Plan, sample: Sample, rank: int) -> str:
    """Words for any far values beside which terms only look redundant. Fewer rows cannot truly have a higher rank."""
    if rank >= min(len(plan.terms), sample.census.rows) or plan.wide:
        return ""
    typical, far, is_near = Block.joined(list(sample.census.typical)), {}, []
    for name in plan.used:
        if (
            name in sample.census.ranges
            and len(values := np.unique(np.nan_to_num(np.asarray(typical.columns[name])))) > 2
        ):
            first, last = np.quantile(values, [0.25, 0.75], method="nearest").tolist()
            least, most = first - _FAR * (last - first), last + _FAR * (last - first)
            if ends := [end for end in sample.census.ranges[name] if not least <= end <= most]:
                far[name], column = max(ends, key=abs), nodes.column(name)
                is_near.append(
                    nodes.apply("==", nodes.apply("clip", column, *map(nodes.number, (least, most))), column)
                )
    if not far or (near := dataclasses.replace(sample, where=nodes.product(is_near))).is_empty:
        return ""
    factored = factorise(plan, near, nodes.ZERO)
    if len(solve_ols(factored.qr, factored.basis.noise).independent) <= rank:
        return ""
    shown = listing([f"{name} = {end:g}" for name, end in far.items()], 3)
    return f"Beside values as far out as {shown}, rounding cannot tell some terms apart"


def warn_nearly_redundant(plan: Plan, ols: OLS) -> None:
    if len(ols.rounding_shares) and (share := ols.rounding_shares.max()) > 1e-4:
        term = plan.terms[plan.span.pivots[ols.independent[ols.rounding_shares.argmax()]].term]
        warn(
            f"The term {text(term)} is so nearly redundant that rounding leaves the weights only about "
            f"{counted(int(-math.log10(share)), 'correct digit')}. Leave it out, or add a penalty."
        )


def warn_if_cancelling(sample: Sample, basis: Basis, coefficients: Floats, spread: float) -> None:
    """Warn if rounding swamps a row's score, whose usual `spread` is given. Each score has a column."""
    if not 1e-15 * np.abs(coefficients).sum() > 0.01 * spread:  # No column passes 1.
        return

    def worst(batch: Batch) -> tuple[float, int]:
        columns = basis.on(batch)
        rounding = 1e-15 * np.abs(columns) @ np.abs(coefficients)
        rounding = (rounding * (rounding > 0.01 * (spread + np.abs(columns @ coefficients)))).max(axis=1)
        return float(rounding.max()), int(batch.places[rounding.argmax()])

    rounding, row = sample.reduce(worst, max, len(basis))
    if rounding:
        warn(
            f"In row {row} (counting from 0) the terms cancel so much that rounding may move their sum by up to "
            f"{rounding:.1g}. {_NO_OUTLIERS}"
        )


def warn_if_body_cancels(sample: Sample, body: Linear, spread: float) -> None:
    assert body.find_coefficients is not None
    basis, scores = body.find_coefficients()
    warn_if_cancelling(sample, basis, np.column_stack(list(map(to_floats, scores))), spread)


def uncertainty(
    basis: Basis, factors: Iterable[Floats], estimated: Sequence[Sequence[bool]], of_hessian: Floats | None = None
) -> Uncertainty:
    """Each score has a factor of its coefficients' covariance, and says which of its weights were estimated."""
    of_weights = np.vstack([basis.rows_to_terms(factor) for factor in factors])
    of_weights[~np.ravel(estimated)] = np.nan
    return Uncertainty(basis, np.vstack(list(factors)), of_weights, of_hessian)
