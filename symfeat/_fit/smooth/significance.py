"""`anova` for an additive model: Wald's test of each block given all the others, with the Bayesian covariance."""

import itertools
import math

import numpy as np
from numpy.typing import NDArray

from symfeat._data.table import Floats
from symfeat._fit.smooth.scoring import Additive
from symfeat._language.nodes import ONE
from symfeat._model.fitted import Uncertainty, Wald


def wald_tests(fit: Additive, dispersion: float, weights: Floats, uncertainty: Uncertainty) -> tuple[Wald, ...]:
    design, degrees, tests = fit.design, fit.shrunk.degrees_of_freedom, []
    slots = dict(zip(design.indexed.places.tolist(), itertools.count())) if design.levels else {}
    end = 0
    for block in design.plan.blocks:
        places, end = range(end, end + len(block.terms)), end + len(block.terms)
        if block.terms == (ONE,):
            continue
        if block.smooth or places[0] in slots:
            own = [part.unknowns for part in design.parts if part.smooth is block.smooth]
            unknowns = np.concatenate(own) if own else np.array([slots[place] for place in places if place in slots])
            unknowns = unknowns[~design.is_held[unknowns]]
            df, chi2 = float(degrees[unknowns].sum()), _statistic(fit, unknowns) / (dispersion or math.nan)
        else:
            factor = uncertainty.for_weights(places)
            sizes = np.hypot.reduce(factor, axis=1, initial=0.0)
            kept = np.flatnonzero((sizes > 0) & [term is not ONE for term in block.terms])
            whitened = np.linalg.lstsq(factor[kept] / sizes[kept, None], weights[places][kept] / sizes[kept])[0]
            df, chi2 = len(kept), float(whitened @ whitened)
        tests.append(Wald(block.label, df, chi2))
    return tuple(tests)


def _statistic(fit: Additive, unknowns: NDArray[np.intp]) -> float:
    """β @ V⁻¹ @ β for some unknowns, at unit noise."""
    hessian, values = fit.shrunk.hessian, fit.point[unknowns]
    factor = hessian.whitening[unknowns]
    if len(unknowns) and unknowns.max() < hessian.first:
        # Their covariance is a diagonal and a part of low rank, so Woodbury's identity inverts it.
        scales = 1 / np.sqrt(np.where(hessian.inverse_pivots[unknowns] > 0, hessian.inverse_pivots[unknowns], np.inf))
        values, factor = values * scales, factor * scales[:, None]
        products = values @ factor
        return float(values @ values - products @ np.linalg.solve(np.eye(len(products)) + factor.T @ factor, products))
    scales = 1 / np.linalg.norm(factor, axis=1)
    factor = factor * scales[:, None]
    return float(values * scales @ np.linalg.solve(factor @ factor.T + 1e-13 * np.eye(len(factor)), values * scales))
