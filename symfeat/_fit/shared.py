"""Steps that every method takes."""

from collections.abc import Sequence

import numpy as np

from symfeat._data.table import Floats
from symfeat._design.basis import Basis
from symfeat._design.task import Task
from symfeat._errors import DataError, counted, listing, warn
from symfeat._formula.sums import Sum
from symfeat._language import nodes
from symfeat._language.nodes import ONE
from symfeat._language.printing import text, texts
from symfeat._solvers.methods import Penalty
from symfeat._solvers.problem import Exact, terms_in, to_floats

MAX_TRIANGLE = 100_000_000  # numbers in the solver's factor


def basis_for(task: Task) -> Basis:
    terms, rows = task.bound.terms, task.sample.census.rows
    if len(terms) * min(len(terms), rows) > MAX_TRIANGLE:
        raise DataError(
            f"Fitting {len(terms):,} terms to {rows:,} rows passes the limit of {MAX_TRIANGLE:,} for the terms times "
            "the lesser of terms and rows. Use fewer terms."
        )
    return Basis.of(terms, task.bound.inputs.levels, task.sample)


def penalties(method: Penalty, task: Task, basis: Basis, factor: Floats) -> tuple[Floats, Floats]:
    """l1 and l2 for each term. `factor` is the R of the basis columns on the weighted rows."""
    scales = np.ones(len(basis))
    if method.standardize:
        columns = terms_in(factor, basis.expansion)
        sizes = spreads = np.hypot.reduce(columns, axis=0)
        if basis.span.constant is not None:
            ones = factor[:, basis.span.constant] / np.linalg.norm(factor[:, basis.span.constant])
            spreads = np.hypot.reduce(columns - np.outer(ones, ones @ columns), axis=0)
        scales = np.where(spreads > 1e-15 * sizes, spreads, sizes) / np.sqrt(task.sample.census.weight)
    if not method.penalize_constant:
        scales[[term is ONE for term in task.bound.terms]] = 0
    return method.l1 * scales, method.l2 * scales**2


def warn_redundant(task: Task, basis: Basis, estimated: Sequence[bool]) -> None:
    redundant = [term for term, kept in zip(task.bound.terms, estimated, strict=True) if not kept]
    if not redundant:
        return
    rows, ranges = task.sample.census.rows, task.sample.census.ranges
    constant = [name for name in nodes.input_names(redundant) if name in ranges and ranges[name][0] == ranges[name][1]]
    if len(basis) > rows:
        cause = f"There are more terms ({len(basis):,}) than rows ({rows:,})"
        remedy = "Use fewer terms, a penalty such as LeastSquares(l2=1), or Sparse()."
    elif constant:
        cause, remedy = f"The input {listing(constant)} is constant", "Leave it out."
    else:
        cause, remedy = "On these rows some terms are combinations of the others", "Leave out what is redundant."
    named = listing(texts(redundant))
    warn(f"{cause}, so {counted(len(redundant), 'redundant term')} got the weight 0: {named}. {remedy}")


def checked_weights(task: Task, weights: Sequence[Exact], stable: Sum) -> Floats:
    values = to_floats(weights)
    lost = [i for i, weight in enumerate(weights) if weight and not 1e-308 < abs(values[i]) < np.inf]
    if lost or not np.isfinite(stable.weights).all():
        raise DataError(
            f"The weight of {text(task.bound.terms[lost[0] if lost else -1])} is beyond the range of floating point. "
            "Change the units of the inputs, or wrap them in scale()."
        )
    return values


def term_factor(basis: Basis, factor: Floats, estimated: Sequence[bool]) -> Floats:
    converted = basis.rows_to_terms(factor)
    converted[~np.array(estimated)] = np.nan
    return converted
