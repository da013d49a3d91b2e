"""How well the rows determine the weights: their covariance, and warnings of redundant terms."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from symfeat._basis.basis import Basis
from symfeat._data.table import Floats
from symfeat._errors import Option, counted, listing, method_option, warn
from symfeat._language import nodes
from symfeat._language.printing import text, texts
from symfeat._model.fitted import Uncertainty
from symfeat._plan.plan import Plan
from symfeat._rows.sample import Sample
from symfeat._solvers.least_squares import OLS


def warn_redundant(plan: Plan, sample: Sample, estimated: Sequence[bool]) -> None:
    redundant = [term for term, kept in zip(plan.terms, estimated, strict=True) if not kept]
    if not redundant:
        return
    rows, ranges = sample.census.rows, sample.census.ranges
    constant = [name for name in nodes.input_names(redundant) if name in ranges and ranges[name][0] == ranges[name][1]]
    remedy: list[str | Option]
    if len(plan.terms) > rows:
        cause = f"There are more terms ({len(plan.terms):,}) than rows ({rows:,})"
        ridge = Option("l2", 1, "LeastSquares({})")
        remedy = ["Use fewer terms, a penalty such as ", ridge, ", or ", method_option("Sparse"), "."]
    elif constant:
        cause, remedy = f"The input {listing(constant)} is constant", ["Leave it out."]
    else:
        cause, remedy = "On these rows some terms are combinations of the others", ["Leave out what is redundant."]
    named = listing(texts(redundant))
    warn(f"{cause}, so {counted(len(redundant), 'redundant term')} got the weight 0: {named}. ", *remedy)


def warn_nearly_redundant(plan: Plan, ols: OLS) -> None:
    if len(ols.rounding_shares) and (share := ols.rounding_shares.max()) > 1e-4:
        term = plan.terms[plan.span.pivots[ols.independent[ols.rounding_shares.argmax()]].term]
        warn(
            f"The term {text(term)} is so nearly redundant that rounding leaves the weights only about "
            f"{counted(int(-math.log10(share)), 'correct digit')}. Leave it out, or add a penalty."
        )


def uncertainty(
    basis: Basis, factors: Iterable[Floats], estimated: Sequence[Sequence[bool]], of_hessian: Floats | None = None
) -> Uncertainty:
    """Each score has a factor of its coefficients' covariance, and says which of its weights were estimated."""
    of_weights = np.vstack([basis.rows_to_terms(factor) for factor in factors])
    of_weights[~np.ravel(estimated)] = np.nan
    return Uncertainty(basis, np.vstack(list(factors)), of_weights, of_hessian)
