"""Starts for constants that have a value for each level: from one fit to all the levels, and from a fit to each."""

import dataclasses

import numpy as np

from symfeat._data.table import Floats
from symfeat._fit.equation.problem import InMemory, Objective
from symfeat._fit.equation.search import Found, search
from symfeat._fit.equation.symmetry import canonical
from symfeat._fit.equation.thinning import thinned
from symfeat._language import nodes

_POOLED_ROWS = 2000


def search_by_level(joint: InMemory) -> Found:
    equation, start, batch = joint.objective.equation, joint.objective.start, joint.batch
    plain = Objective.of(joint.objective.plan, joint.objective.sample, with_levels=False)
    written = joint.objective.separable.written
    pooled = _best(InMemory(plain, thinned(batch, _POOLED_ROWS / batch.block.rows)), plain.start)
    starts = [np.where(np.isnan(start), pooled[0, written], start), pooled[0, written]]
    found = search(joint, np.array([starts]))
    is_shared = np.array([not equation.constants[i].levels for i in plain.separable.order])
    if is_shared[plain.separable.weights :].all():
        return found
    places = _places_of_levels(joint)
    combinations, codes = np.unique(places, axis=0, return_inverse=True)

    def from_each(objective: Objective) -> Floats:
        """Each constant's median over the combinations of levels that it applies to."""
        fits = _best(InMemory(objective, batch, codes.ravel()), pooled[0])
        owners = joint.objective.separable.order
        applies = (
            (combinations[:, plain.separable.order[i]] == owner, i) for owner, i in zip(owners, written, strict=True)
        )
        return np.array([np.median(fits[rows, i]) if rows.any() else pooled[0, i] for rows, i in applies])

    found = search(joint, np.array([[found.constants[0], from_each(plain)]]))
    for _ in range(2 * is_shared.any()):  # A level with few rows needs the shared constants to be right.
        shared = found.constants[0, np.unique(written, return_index=True)[1]]
        held = dataclasses.replace(plain, bounds=np.where(is_shared, shared, plain.bounds))
        found = search(joint, np.array([[found.constants[0], from_each(held)]]))
    return found


def _best(problem: InMemory, start: Floats) -> Floats:
    found = search(problem, np.tile(start, (len(problem.sizes), 1, 1)))
    return canonical(problem, found)


def _places_of_levels(joint: InMemory) -> Floats:
    """For each row and each constant as it is written, the place among the equation's names of the row's own value."""
    columns, first = [], 0
    for constant in joint.objective.equation.constants:
        pairs = (node for i, (_, test) in enumerate(constant.levels) for node in (nodes.number(i), test))
        columns.append(nodes.apply("dot", nodes.number(first), *pairs) if constant.levels else nodes.number(first))
        first += len(constant.names)
    return joint.batch.evaluate(tuple(columns))
