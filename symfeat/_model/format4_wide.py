"""The key `wide` of format 4, for a fit with wide categories.

`uncertainty` is then null, and the sums that it follows from stand here. `scores` leaves out the indicators.
"""

import dataclasses
from typing import Any

import numpy as np

from symfeat._data.table import Floats
from symfeat._formula.sums import Score, Sum
from symfeat._language.nodes import Node
from symfeat._language.resolve import read_back
from symfeat._model.fitted import Fitted, Linear, Uncertainty
from symfeat._model.format4_values import FORMS, Saved, array, packed, plain, unpacked
from symfeat._model.multiway import Multiway
from symfeat._model.wide import Unknowns, WideUncertainty
from symfeat._rows.lookup import Category, Indexed
from symfeat._solvers.jacobian import Gram
from symfeat._solvers.schur import Ridge, Schur

_SPARSE = ("<f8", "<i4", "<i4")  # the values, columns and starts of compressed rows


def without_indicators(fitted: Fitted) -> tuple[Fitted, Saved]:
    """The model with only the other terms in its score and with no uncertainty, and what puts the indicators back."""
    if not isinstance(body := fitted.body, Linear) or body.uncertainty is None:
        return fitted, {}
    if not isinstance(uncertainty := body.uncertainty.parts[0], WideUncertainty):
        return fitted, {}
    places = np.sort(uncertainty.unknowns.indexed.places)
    indicators, forms, short = {fitted.plan.terms[i] for i in places.tolist()}, Saved(), {}
    for name in FORMS:
        if (total := getattr(body.scores[0], name)) is not None:
            others = [place for place, term in enumerate(total.terms) if term not in indicators]
            weights, short[name] = np.delete(total.weights, others), total.only(others)
            forms[name] = {
                "places": others,  # of the other terms in the whole sum
                "weights": None if (weights == body.weights[0, places]).all() else plain(weights),  # if not its own
            }
    narrow = dataclasses.replace(
        body,
        find_scores=lambda: (Score(**short),),
        find_uncertainty=lambda: None,
        find_printed_errors=lambda _: body.printed_errors,
    )
    return dataclasses.replace(fitted, body=narrow), forms


def divided(fitted: Fitted) -> tuple[Fitted, Saved | None]:
    """The model that the other keys are to hold, and the content of this one."""
    narrow, forms = without_indicators(fitted)
    if not forms or not isinstance(uncertainty := fitted.uncertainty.parts[0], WideUncertainty):
        return fitted, None
    unknowns, covariance, hessian = uncertainty.unknowns, uncertainty.covariance, uncertainty.hessian
    saved = {
        "forms": forms,
        "categories": [category.places.tolist() for category in unknowns.indexed.categories],
        "columns": plain(unknowns.columns),  # the solver's basis for the other terms
        "to_columns": plain(unknowns.to_columns),  # from the coordinates
        "to_weights": plain(unknowns.to_weights),
        "ridge": plain(covariance.ridge.root),  # A, with A.T @ A the penalty's Hessian in the coordinates
        "noise": plain(uncertainty.noise),
        "gram": _encode_gram(covariance.gram),
        # The Hessian is for leverage. It is true if it is `gram`, and false if there is none.
        "hessian": hessian is not None and (hessian is covariance or _encode_gram(hessian.gram)),
    }
    if uncertainty.is_bayesian:
        saved["prior"] = packed(covariance.ridge.levels)  # the precision of each indicator's weight
    if uncertainty.meat is not None:
        saved["meat"] = _encode_sparse(uncertainty.meat)  # Q, with Q.T @ Q the middle of a robust sandwich
    for overlap in fitted.uncertainty.parts[1:]:
        assert isinstance(overlap, WideUncertainty)
        saved["overlap"] = _encode_sparse(
            overlap.meat
        )  # the same for what is subtracted, under several kinds of cluster
    return narrow, saved


def _encode_gram(gram: Gram) -> Saved:
    pairs = _encode_sparse(gram.pairs)
    return {"counts": packed(gram.counts), "pairs": pairs, "cross": packed(gram.cross), "dense": plain(gram.dense)}


def _encode_sparse(matrix: Any) -> list[str]:
    return [] if matrix is None else list(map(packed, (matrix.data, matrix.indices, matrix.indptr), _SPARSE))


def _decode_sparse(saved: list[str], width: int) -> Any:
    if not saved:
        return None
    from scipy import sparse

    values, columns, starts = map(unpacked, saved, _SPARSE)
    matrix = sparse.csr_array((values, columns, starts), (len(starts) - 1, width))
    matrix.check_format()  # SciPy's loops trust the indices.
    return matrix


def joined(saved: Saved, terms: tuple[Node, ...], narrow: Linear) -> Linear:
    total = _decode_uncertainty(saved, terms, narrow.penalties[1])
    places = np.sort(total.unknowns.indexed.places)
    uncertainty: Uncertainty = total
    if "overlap" in saved:
        uncertainty = Multiway(total, total.with_meat(_decode_sparse(saved["overlap"], total.meat.shape[1])))

    def whole(short: Sum, form: Saved) -> Sum:
        own = [terms[i] for i in places.tolist()]
        weights = narrow.weights[0, places] if form["weights"] is None else array(form["weights"])
        numbers = weights.reshape(len(own)).tolist()
        for place, term, weight in zip(form["places"], short.terms, short.weights, strict=True):
            own.insert(place, term)
            numbers.insert(place, weight)
        return Sum(tuple(own), tuple(numbers), short.errors)

    score = Score(**{name: whole(getattr(narrow.scores[0], name), form) for name, form in saved["forms"].items()})
    return dataclasses.replace(
        narrow, find_stable=lambda: (score.stable,), find_scores=lambda: (score,), find_uncertainty=lambda: uncertainty
    )


def _decode_uncertainty(saved: Saved, terms: tuple[Node, ...], l2: Floats) -> WideUncertainty:
    """The uncertainty from the saved sums, where `l2` is the penalty on each term."""
    indexed = Indexed(tuple(Category.of(terms, places) for places in saved["categories"]))
    to_columns, to_weights, root = (array(saved[key]) for key in ("to_columns", "to_weights", "ridge"))
    unknowns = Unknowns(terms, indexed, tuple(map(read_back, saved["columns"])), to_columns, to_weights)
    shape = len(terms) - len(indexed), to_columns.shape[1]
    if (
        {to_columns.shape, to_weights.shape} != {shape}
        or root.shape[1:] != shape[1:]
        or len(unknowns.columns) != shape[0]
    ):
        raise ValueError("its terms and their covariance differ in size")

    def schur(gram: Saved) -> Schur:
        ridge = Ridge(unpacked(saved["prior"]).reshape(len(indexed)) if "prior" in saved else l2[indexed.places], root)
        return Schur(_decode_gram(gram, len(indexed), shape[1]), ridge, len(indexed.categories[0]))

    covariance, own = schur(saved["gram"]), saved["hessian"]
    hessian = (covariance if own else None) if isinstance(own, bool) else schur(own)
    meat = _decode_sparse(saved.get("meat", []), len(indexed) + shape[1])
    return WideUncertainty(unknowns, covariance, float(saved["noise"]), hessian, meat, "prior" in saved)


def _decode_gram(saved: Saved, count: int, width: int) -> Gram:
    pairs = _decode_sparse(saved["pairs"], count)
    counts, cross = unpacked(saved["counts"]).reshape(count), unpacked(saved["cross"]).reshape(count, width)
    return Gram(counts, pairs, cross, array(saved["dense"]).reshape(width, width))
