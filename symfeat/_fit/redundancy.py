"""Redundant terms under a penalty, which alone decides how they share their weight.

Rounding makes two copies of a large term differ by a trace of every other. If the penalty is tiny in their units, the
fit would use that trace to spare a small term its own penalty. So such a term is written as an exact combination of the
few that it is made of.
"""

import numpy as np

from symfeat._basis.basis import Basis
from symfeat._data.table import Floats
from symfeat._errors import DataError, Option
from symfeat._fit.factorisation import Factorisation
from symfeat._language.polynomials import add_into
from symfeat._language.printing import text
from symfeat._solvers.elastic_net import ElasticNet
from symfeat._solvers.least_squares import NOISE_MARGIN, solve_ols
from symfeat._solvers.problem import QR, Exact, Expansion, combined, exact, terms_in, to_floats

_LARGE = 1e4  # the length of a term over the root of its penalty
_HARMFUL_RATIO = 1e6  # of two such sizes. A trace moves the weights by a share of about 1e-16 times its square.
_REFINEMENTS, _MOST_SHARES = 4, 100


@np.errstate(all="ignore")
def exact_expansion(factored: Factorisation, penalties: Floats) -> Expansion:
    """The expansion of the basis, in which each large redundant term is exactly a combination of others."""
    basis, qr = factored.basis, factored.qr
    if not penalties[1].any() or all(is_kept := basis.terms_of(solve_ols(qr, basis.noise).independent)):
        return basis.expansion
    terms = terms_in(qr.factor, basis.expansion)
    lengths = np.hypot.reduce(terms, axis=0)
    sizes = lengths / (np.sqrt(penalties[1]) * penalties[2:].prod(axis=0))
    if not (is_large := (sizes > _LARGE) & ~np.array(is_kept)).any():
        return basis.expansion
    expansion, has_traces = _rewritten(basis, qr, is_large)
    if not has_traces or sizes[is_large].max() < _HARMFUL_RATIO * max(sizes.min(where=sizes > 0, initial=np.inf), 1):
        return expansion

    # A small share in a large term is known to few digits. So a made-up target is fitted twice, with other last bits.
    random = np.random.default_rng(0)
    target, ridge = np.nan_to_num(terms / lengths) @ random.normal(size=len(basis)), penalties.copy()
    ridge[0] = 0
    other = QR(qr.factor * (1 + 2e-16 * random.normal(size=qr.factor.shape)), target, 0.0)
    first = to_floats(ElasticNet(QR(qr.factor, target, 0.0), expansion, ridge).weights) * lengths
    second = to_floats(ElasticNet(other, _rewritten(basis, other, is_large)[0], ridge).weights) * lengths
    changes = np.where(is_large, np.abs(first - second) / (np.abs(first) + np.linalg.norm(target)), 0)
    if changes.max() > 1e-3:
        raise DataError(
            f"The term {text(factored.plan.terms[changes.argmax()])} is a combination of others, and the penalty is so "
            "small in its units that rounding would decide their weights. Leave it out, or use ",
            Option("standardize", True),
            ".",
        )
    return expansion


def _rewritten(basis: Basis, qr: QR, is_large: np.ndarray) -> tuple[Expansion, bool]:
    """The new expansion, and whether a large term may still hold a trace of a much smaller one."""
    ols, factor, expansion = solve_ols(qr, basis.noise), qr.factor, list(basis.expansion)
    columns = np.setdiff1d(np.arange(len(basis)), ols.independent)
    redundant, terms = np.array(basis.span.ranking)[columns], terms_in(factor, expansion)

    # 1. Regress each redundant column on the independent ones before it, and bound the rounding of that.
    inverse, rounding = ols.inverse_factor, NOISE_MARGIN * basis.noise * qr.lengths
    null = -inverse @ ((factor @ inverse).T @ factor[:, columns] * (ols.independent[:, None] < columns))
    null[columns, np.arange(len(columns))] = 1
    errors = np.outer(np.hypot.reduce(basis.rows_to_terms(inverse), axis=1), rounding @ np.abs(null))

    # 2. Write these relations in the terms, each with only one redundant term.
    relations = basis.rows_to_terms(null)
    separated = np.linalg.inv(relations[redundant])
    relations, errors = relations @ separated, errors @ np.abs(separated)
    relations[redundant] = 0

    # 3. Keep the shares that are more than rounding, and refine them. They must then give the term.
    lengths, is_unsure = np.hypot.reduce(terms, axis=0), is_large.copy()
    for term, relation, error in zip(redundant.tolist(), relations.T, errors.T, strict=True):
        others = np.flatnonzero(np.abs(relation) > error).tolist()
        # A term that is made of many, as happens with more terms than rows, would take long.
        if not is_large[term] or len(others) > _MOST_SHARES:
            continue
        weights = _refined(factor, basis.expansion, term, others, terms[:, others])
        rest = combined(basis.expansion, weights)
        if np.linalg.norm(factor @ rest) <= rounding @ np.abs(rest) + 1e-25 * lengths[term]:
            made: dict[int, Exact] = {}
            for place in others:
                add_into(made, basis.expansion[place], -weights[place])  # type: ignore[arg-type]
            expansion[term], is_unsure[term] = made, (1e3 * lengths[others] < lengths[term]).any()
    return expansion, bool(is_unsure.any())


def _refined(factor: Floats, expansion: Expansion, term: int, others: list[int], columns: Floats) -> list[Exact]:
    """The weights by which the others best cancel the term, whose own is 1."""
    lengths = np.hypot.reduce(columns, axis=0)
    solver = np.linalg.pinv(columns / lengths, 1e-15) / lengths[:, None]
    weights: list[Exact] = [int(place == term) for place in range(len(expansion))]
    for _ in range(_REFINEMENTS):
        steps = solver @ (factor @ combined(expansion, weights))
        for place, step in zip(others, np.nan_to_num(steps).tolist(), strict=True):
            weights[place] -= exact(step)
    return weights
