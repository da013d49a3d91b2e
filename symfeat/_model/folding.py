"""Which weights a table for people leaves out. `Model.table` has them all."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from symfeat._language.blocks import TermBlock
from symfeat._model.fitted import Linear
from symfeat._plan.plan import Plan

MOST_LEVELS = 20  # A category with more takes one line.


def is_folded(block: TermBlock) -> bool:
    """Whether the block takes one line, as its weights are too many to read, or mean nothing one by one."""
    levels = max((len(each.columns) for each in block.generated if each.generator == "onehot"), default=0)
    return block.kind == "smooth" or (levels > MOST_LEVELS and len(block.terms) > 1)


def folded_places(plan: Plan) -> dict[str, list[int]]:
    """The places of the terms of each folded block, by its label."""
    places, start = defaultdict[str, list[int]](list), 0
    for block in plan.blocks:
        if is_folded(block):
            places[block.label] += range(start, start + len(block.terms))
        start += len(block.terms)
    return dict(places)


def lasso_zeros(body: Linear) -> NDArray[np.bool_]:
    """For each score, the weights that the lasso has set to 0."""
    return np.asarray((body.weights == 0) & (body.penalties[0] > 0))
