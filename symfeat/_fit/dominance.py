"""A note for the summary if one row dominates the fit, from the residuals and the leverages.

Few rows are always looked at. Many are looked at only if an input or the target has a far value, or if a few hundred
typical rows fit much better than the whole does. So an ordinary large fit makes no pass for this.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from symfeat._data.table import Block, Floats
from symfeat._families.family import Family
from symfeat._fit.scores import FittedScore
from symfeat._language.functions import CONDITIONS
from symfeat._language.nodes import Node
from symfeat._model.residuals import FULL_LEVERAGE
from symfeat._rows.sample import Batch, Sample

_FEW_ROWS = 1000
_FEWEST_SPARE = 5  # rows beyond the parameters; with fewer, every row counts for much
_FALSE_ALARM = 1e-3  # the most that normal noise may have, over all the rows
_LEAST_DISTANCE = 3.0  # Cook's, with the row left out of σ
_FAR = 0.05  # A value that seems to hold this share of its column's variation calls for a pass.
_EXCESS = 1.35  # Normal noise puts under 1% of fits so far above the deviance of their typical rows.
_MOST = 0.9  # of an input's variation, and of the leverage
_EXACT = 1e-20  # A deviance below this share of the target's squares is only rounding.

_NOTE = "One row dominates the fit: row {} (counting from 0) {}. Check it, and see residuals(data) for its influence."
_OUTLIER = "lies far off the curve, and pulls it away from the rest"
_LONE = "has an input so far from the rest that it sets a weight"


class _Finding(NamedTuple):
    distance: float = 0.0
    notes: tuple[str, ...] = ()


def dominance_notes(fit: FittedScore, family: Family, deviance: float, parameters: float) -> tuple[str, ...]:
    sample, rows = fit.sample, fit.sample.census.rows
    size = max(map(abs, sample.target_range)) if family.has_dispersion else 1.0
    if not (rows - parameters >= _FEWEST_SPARE and parameters > 0):
        return ()
    if not _EXACT * size**2 * sample.census.weight < deviance < math.inf:
        return ()
    if sample.table.rows >= _FEW_ROWS:
        block = Block.joined(list(sample.census.typical))
        typical = Batch(block, range(-block.rows, 0), None, sample.engine)  # No batch of a pass has these places.
        if not (_has_far_value(sample, typical, not family.classes) or _has_excess(fit, family, typical, deviance)):
            return ()
    # Where the noise is known, more scatter than that is no one row's fault.
    knows_noise = bool(sample.sigma) or family.knows_variance
    look = functools.partial(_finding, fit, family, deviance, parameters, float(knows_noise))
    return sample.reduce(look, max, fit.function.width).notes


@np.errstate(all="ignore")
def _finding(
    fit: FittedScore, family: Family, deviance: float, parameters: float, least_variance: float, batch: Batch
) -> _Finding:
    rows = fit.sample.census.rows
    df = rows - parameters - 1
    scores, jacobian = fit.function.on(batch, fit.coordinates)
    expressions = f"max({family.curvature}, 0)", family.loss
    curvatures, losses = family.on_rows(expressions, scores[:, None], batch, fit.sample.target.node) * batch.weights
    leverages = curvatures * fit.hessian.variances(jacobian)
    rest = np.maximum(1 - leverages, 1 - FULL_LEVERAGE)
    falls = 2 * losses / rest  # in the deviance, were the row removed
    row = int((falls * leverages / rest).argmax())
    squared = falls[row] / max((deviance - falls[row]) / df, least_variance, 1e-14 * deviance)
    distance = squared * leverages[row] / rest[row] / parameters
    if distance > _LEAST_DISTANCE and leverages[row] <= FULL_LEVERAGE and _is_outlier(squared, df, rows):
        return _Finding(distance, (_NOTE.format(batch.places[row], _OUTLIER),))
    lone = _lone_row(batch, fit.function.atoms, leverages)
    return _Finding() if lone is None else _Finding(1.0, (_NOTE.format(batch.places[lone], _LONE),))


def _is_outlier(squared: float, df: float, rows: int) -> bool:
    """Bonferroni's test of a squared studentized residual."""
    if squared < 10:  # No number of rows makes that significant, and a plain fit is spared the import.
        return False
    from scipy.special import fdtrc

    return bool(rows * fdtrc(1, df, squared) < _FALSE_ALARM)


def _lone_row(batch: Batch, atoms: tuple[Node, ...], leverages: Floats) -> int | None:
    """A level with one row has the leverage 1 too, but that is ordinary, so indicators do not count."""
    if leverages.max() < _MOST or not (sized := tuple(a for a in atoms if a.op not in (*CONDITIONS, "isna"))):
        return None
    values = batch.evaluate(sized)
    squares = (values - values.mean(axis=0)) ** 2
    is_lone = (squares > _MOST * squares.sum(axis=0)).any(axis=1) & (leverages > _MOST)
    return int(is_lone.argmax()) if is_lone.any() else None


@np.errstate(all="ignore")
def _has_excess(fit: FittedScore, family: Family, typical: Batch, deviance: float) -> bool:
    """Whether the deviance is well above what the typical rows imply. The worst of them may be the outlier."""
    sample = fit.sample
    (losses,) = family.on_rows([family.loss], fit.values(typical), typical, sample.target.node)
    losses = losses * (1 if sample.weighting is None else sample.weighting.on(typical))
    return bool(deviance > _EXCESS * sample.census.rows * 2 * np.sort(losses)[:-1].sum() / len(losses))


def _has_far_value(sample: Sample, typical: Batch, with_target: bool) -> bool:
    """The range of each column is set against the spread of its values on the census's typical rows."""
    census = sample.census
    columns = [(ends, np.asarray(typical.block.columns[name])) for name, ends in census.ranges.items()]
    if with_target and sample.target.node.op != "input":
        columns.append((sample.target_range, typical.values(sample.target.node)))
    for (low, high), values in columns:
        if len(ordered := np.sort(values[~np.isnan(values)])) < 2:
            continue
        trimmed = len(ordered) // 20
        first, last = float(ordered[trimmed]), float(ordered[-1 - trimmed])
        # The middle 90% of normal values spans about three standard deviations. A column of mostly 0 has no such span.
        deviation = (last - first or float(ordered[-2]) - float(ordered[1])) / 3
        if 0 < deviation * math.sqrt(_FAR * census.rows) < max(high - last, first - low):
            return True
    return False
