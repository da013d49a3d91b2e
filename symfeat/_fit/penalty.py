"""A method's penalty, as a strength for each term."""

from collections.abc import Sequence

import numpy as np

from symfeat._data.table import Floats
from symfeat._errors import DataError
from symfeat._families.method import PenalisedMethod
from symfeat._language.nodes import ONE, Node
from symfeat._language.printing import text
from symfeat._solvers.problem import Exact, Expansion, terms_in, to_float

MAX_PENALISED_TERMS = 5_000

_SAFE_SCALE = 1e100


def check_penalised_size(terms: int) -> None:
    if terms > MAX_PENALISED_TERMS:
        raise DataError(
            f"A penalised fit of {terms:,} terms passes the limit of {MAX_PENALISED_TERMS:,}. Use fewer terms, "
            "or KernelRidge, which never writes them out."
        )


def term_penalties(
    method: PenalisedMethod,
    terms: Sequence[Node],
    factor: Floats,
    expansion: Expansion,
    constant: int | None,
    weight: float,
) -> Floats:
    """The penalties for `ElasticNet`. `factor` is the R of the design matrix, and `constant` its column of ones."""
    scales = np.ones(len(terms))
    if method.standardize:
        scales = _deviations(terms, factor / np.sqrt(weight), expansion, constant)
    if not method.penalize_constant:
        scales[[term is ONE for term in terms]] = 0
    # A scale whose square could leave the range of doubles stays apart from the strengths.
    apart = np.where((scales > _SAFE_SCALE) | ((scales > 0) & (scales < 1 / _SAFE_SCALE)), scales, 1.0)
    strengths = [float(method.l1) * (scales / apart), float(method.l2) * (scales / apart) ** 2]
    return np.array(strengths if (apart == 1).all() else [*strengths, apart])


def _deviations(terms: Sequence[Node], factor: Floats, expansion: Expansion, constant: int | None) -> Floats:
    """Each term's standard deviation; its RMS if it does not vary, or there is no constant; or 1 if that is 0."""
    for term, shares in zip(terms, expansion, strict=True):
        if (largest := max(map(abs, shares.values()), default=0)) and not 1e-305 < to_float(largest) < 1e305:
            raise DataError(
                f"The term {text(term)} is beyond the range of floating point, so it cannot be standardised. "
                "Change the units of the inputs, or wrap them in scale()."
            )
    columns = terms_in(factor, expansion)
    sizes = spreads = np.hypot.reduce(columns, axis=0, initial=0.0)
    if constant is not None:
        ones = factor[:, constant] / np.linalg.norm(factor[:, constant])
        spreads = np.hypot.reduce(columns - np.outer(ones, ones @ columns), axis=0, initial=0.0)
    return np.asarray(np.select([spreads > 1e-15 * sizes, sizes > 0], [spreads, sizes], 1.0))


def selected(weights: Sequence[Exact], penalties: Floats) -> list[bool]:
    """Whether the lasso kept each term."""
    return [bool(weight or not l1) for weight, l1 in zip(weights, penalties[0], strict=True)]
