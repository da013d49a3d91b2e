"""A constant inside a comparison has no slope, so it is put in each gap between the rows in turn.

As the constant passes a row, only that row's part of the Gram matrix changes. So running sums give the least sum of
squares in every gap at once. The other constants move along their Jacobian, which is exact for the weights.
"""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from symfeat._data.table import Floats
from symfeat._fit.equation.problem import InMemory, Places
from symfeat._fit.equation.scales import Step, difference
from symfeat._fit.equation.separable import constant
from symfeat._language import nodes
from symfeat._language.calculus import derivatives
from symfeat._language.nodes import ONE, ZERO, Node, apply

_MOVED = nodes.column("\0step")  # the constant within its comparisons, with a value for each row
_NEWTON_STEPS = 20
_MOST_COLUMNS = 24  # With more, the others are held where they are.
_VALUES_AT_ONCE = 1 << 22
_MOST_SWEEPS = 8


class Scan(NamedTuple):
    """A row for each fit, and a column for each gap in rising order."""

    lows: Floats
    highs: Floats
    rss: Floats  # infinite where there is no such gap


def with_best_steps(problem: InMemory, groups: Places, constants: Floats, rss: Floats, tolerance: float) -> None:
    """Move each step to its best gap and descend from there, in place, until no move helps."""
    steps, active = problem.objective.steps, np.flatnonzero(np.isfinite(rss))
    most = _VALUES_AT_ONCE // (int(problem.sizes.max()) * min(constants.shape[1] + 1, _MOST_COLUMNS) ** 2) + 1
    for _ in range(_MOST_SWEEPS if len(steps) > 1 or problem.objective.separable.inner > 1 else 1):
        before = rss[active]
        for step, first in itertools.product(steps, range(0, len(active), most)):
            own = active[first : first + most]
            scan, moved = scanned(problem, step, groups[own], constants[own]), constants[own]
            best = np.arange(len(own)), scan.rss.argmin(axis=1)
            middles = (scan.lows[best] + scan.highs[best]) / 2
            if step.partner is not None:
                rates = problem.on_block((step.rate,), problem.batch.block.take(problem.firsts[groups[own]]), moved.T)
                moved[:, step.partner] += rates[:, 0] * (middles - moved[:, step.place])
            moved[:, step.place] = middles
            fit = problem.minimised(groups[own], moved, 40, tolerance)
            better = np.isfinite(scan.rss[best]) & problem.ties(groups[own], fit.rss, rss[own], 1e-12)
            constants[own[better]], rss[own[better]] = fit.constants[better], fit.rss[better]
        active = active[~problem.ties(groups[active], before, rss[active])]


def scanned(problem: InMemory, step: Step, groups: Places, constants: Floats) -> Scan:
    objective, count, sizes = problem.objective, len(groups), problem.sizes[groups]
    pairs = zip(objective.jacobian, np.less(*objective.bounds), strict=True)
    slopes = [slope for slope, is_free in pairs if is_free and slope is not ZERO]
    columns, corrections = _nodes(step, (*slopes[:_MOST_COLUMNS], objective.residual))
    # Every group gets as many rows as the largest, and those that it has too many count for nothing.
    is_row = (offsets := np.arange(sizes.max())) < sizes[:, None]
    block = problem.batch.block.take((problem.firsts[groups, None] + offsets * is_row).ravel())
    spread, present = np.repeat(constants, len(offsets), axis=0).T, constants[:, [step.place]]

    def at(terms: tuple[Node, ...], values: Floats) -> Floats:
        moved = {_MOVED.value: np.broadcast_to(values, is_row.shape).ravel()}
        return np.where(is_row, problem.on_block(terms, block, spread, moved).T.reshape(-1, *is_row.shape), 0.0)

    switches: list[Floats] = []
    for correction in corrections:
        value = present + np.where(is_row, 0.0, np.nan)
        for _ in range(_NEWTON_STEPS):
            value = value - (change := at((correction,), value)[0])
            if not (np.abs(change) > 1e-12 * np.abs(value)).any():
                break
        # Both x < t and x >= t switch at once, which must count once.
        is_known = np.any([np.isclose(value, other, 1e-12, 0) for other in switches], axis=0)
        switches.append(np.where(is_known | np.isinf(value), np.nan, value))
    margins = [1e-9 * (np.abs(value) + np.abs(present)) + 1e-300 for value in switches]
    below, above = (
        np.concatenate([at(columns, value + side * margin) for value, margin in zip(switches, margins, strict=True)], 2)
        for side in (-1, 1)
    )
    order = np.arange(count)[:, None], np.hstack(switches).argsort(axis=1)
    places = np.hstack(switches)[order]
    below, above, here = below[:, *order], above[:, *order], at(columns, present)
    is_ahead, is_behind = places >= present, places < present

    def sums(i: int, j: int) -> Floats:
        """An entry of the Gram matrix in each gap. It is summed outwards, as a far row may have a wild value."""
        changes = above[i] * above[j] - below[i] * below[j]
        ahead = np.cumsum(np.where(is_ahead, changes, 0.0), axis=1)[:, :-1]
        behind = np.cumsum(np.where(is_behind, changes, 0.0)[:, ::-1], axis=1)[:, -2::-1]
        return np.asarray(np.vecdot(here[i], here[j])[:, None] + ahead - behind)

    size = len(columns)
    rss = _least_squares({(i, j): sums(i, j) for i in range(size) for j in range(i, size)}, np.vecdot(here, here))
    low, high = objective.bounds[:, step.place]
    lows, highs = np.maximum(places[:, :-1], low), np.minimum(places[:, 1:], high)
    is_gap = (highs - lows > 1e-13 * np.abs(lows)) & np.isfinite(rss)
    # The last column keeps the arrays from being empty.
    return Scan(
        *(np.hstack([each, np.full((count, 1), np.inf)]) for each in (lows, highs, np.where(is_gap, rss, np.inf)))
    )


def _least_squares(gram: dict[tuple[int, int], Floats], scales: Floats) -> Floats:
    """What the other columns leave of the last one's squares, by elimination in all the Gram matrices at once."""
    last = len(scales) - 1
    least = [1e-11 * np.maximum(gram[i, i], scales[i][:, None]) for i in range(last)]
    for i in range(last):
        inverse = np.where(gram[i, i] > least[i], 1 / gram[i, i], 0.0)
        for j, k in itertools.combinations_with_replacement(range(i + 1, last + 1), 2):
            gram[j, k] -= gram[i, j] * inverse * gram[i, k]
    return gram[last, last]


@functools.lru_cache(maxsize=32)
def _nodes(step: Step, columns: tuple[Node, ...]) -> tuple[tuple[Node, ...], tuple[Node, ...]]:
    """The columns with the step moved, and Newton's correction to the value at which each comparison switches."""
    own = {constant(step.place): _MOVED}
    if step.partner is not None:
        change = apply("*", step.rate, apply("-", _MOVED, constant(step.place)))
        own[constant(step.partner)] = apply("+", constant(step.partner), change)
    tests = {test: nodes.substituted(test, own) for test in step.tests}
    columns = tuple(nodes.substituted(column, tests) for column in columns)
    branches = (_branch(difference(test), is_negative) for test in tests.values() for is_negative in (False, True))
    differences = list(dict.fromkeys(branches))
    pairs = zip(differences, derivatives(differences, {_MOVED: ONE}), strict=True)
    return columns, tuple(apply("/", *pair) for pair in pairs)


def _branch(root: Node, is_negative: bool) -> Node:
    """One side of each `abs` of the step. A row enters the pulse abs(x - t) < w on one, and leaves it on the other."""

    def opened(node: Node) -> Node:
        if node.op != "abs" or _MOVED not in nodes.postorder([node]):
            return node
        return nodes.negate(node.args[0]) if is_negative else node.args[0]

    return nodes.rewritten([root], opened)[0]
