"""The terms that are to blame where a likelihood has no maximum."""

import numpy as np

from symfeat._families.method import MaximumLikelihood
from symfeat._fit.irls import IrlsResult, irls
from symfeat._language.nodes import ONE
from symfeat._model.labels import labels_of
from symfeat._plan.plan import Plan
from symfeat._rows.sample import Sample

_MOST_TRIED = 4  # terms, each of which costs a small fit


def separating_terms(plan: Plan, sample: Sample, fit: IrlsResult) -> list[str]:
    weights, uncertainty = np.abs(fit.body.weights), fit.body.uncertainty
    assert uncertainty is not None
    errors = uncertainty.errors.reshape(weights.shape)
    if fit.drift is not None:
        # The weights that have a limit have reached it, and each step still moves the others.
        places = np.flatnonzero((np.abs(fit.drift) > 1e-3 * weights + 1e-9 * errors).any(axis=0)).tolist()
    else:
        ranked = np.argsort(-np.nan_to_num(weights / errors).max(axis=0), kind="stable").tolist()
        places = _enough(plan, sample, fit, [i for i in ranked if fit.estimated[i]])
    labels = labels_of(plan)
    return [labels[i] for i in places if plan.terms[i] is not ONE] or labels


def _enough(plan: Plan, sample: Sample, fit: IrlsResult, ranked: list[int]) -> list[int]:
    """Once all rows are separated every weight grows, even an idle term's. So the leading terms are tried alone."""
    constant = [i for i in ranked if plan.terms[i] is ONE]
    others = [i for i in ranked if i not in constant]
    for count in range(1, min(len(others), _MOST_TRIED + 1)):
        fewer = plan.keeping(sorted(constant + others[:count])).with_offsets(plan.offsets)
        if irls(fewer, sample, fit.family, MaximumLikelihood(), None).minimum.outcome == "separated":
            return sorted(others[:count])
    return sorted(others)
