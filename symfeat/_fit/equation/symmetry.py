"""One choice among constants that give the same curve, such as two peaks in either order, or a width of either sign.

The choice is the nearest to the user's start. Failing that, `lo` is below `hi`, constants are positive, phases are near
0, and like terms are in rising order. A change is kept only if the rows confirm that the fit stays as it is.
"""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator

import numpy as np

from symfeat._data.table import Floats
from symfeat._fit.equation.problem import InMemory, Objective, Places, Problem
from symfeat._fit.equation.scales import scales_of
from symfeat._fit.equation.search import Found
from symfeat._fit.equation.separable import Separable, computed
from symfeat._fit.equation.soundness import inspected
from symfeat._language import nodes
from symfeat._language.nodes import Node

_ENDS = {"lo": "hi", "low": "high", "lower": "upper", "bottom": "top", "min": "max"}


def canonical(problem: InMemory, found: Found) -> Floats:
    objective, (constants, reached), groups = problem.objective, _among_ties(problem, found), problem.groups
    inner, (low, high) = slice(objective.separable.weights, None), objective.bounds
    for _ in range(4 * len(objective.scales.rules)):
        present = constants[groups]
        changed, bonus = map(np.array, zip(*_changes(objective, present), strict=True))
        goal = _costs(objective, present).sum(axis=-1) + bonus - 1e-6
        is_hopeful = _costs(objective, changed)[..., inner].sum(axis=-1) < goal
        moves, owners = np.nonzero(is_hopeful & ((low <= changed) & (changed <= high))[..., inner].all(axis=-1))
        # Other constants may have to follow, as the share f does when f*a + (1 - f)*b has a and b exchanged.
        moved = changed[moves, owners]
        bounds = np.where((moved != present[owners])[:, None], moved[:, None], objective.bounds)
        tried = problem.minimised(groups[owners], moved, 8 * bool(bonus[moves, owners].any()), 1e-5, bounds=bounds)
        gains = goal[moves, owners] - _costs(objective, tried.constants).sum(axis=-1)
        # A fit that is clearly better is another curve, which the search has passed over for a flaw such as a pole.
        own, rss = groups[owners], reached[groups[owners]]
        sound = np.flatnonzero(
            (gains > 0) & problem.ties(own, tried.rss, rss) & problem.ties(own, rss, tried.rss, 1e-3)
        )
        if not len(sound):
            break
        best = _first_of_each(owners[sound], -gains[sound])
        constants[groups := groups[owners[sound[best]]]] = tried.constants[sound[best]]
    return _unless_flawed(problem, found, constants)


def _unless_flawed(problem: InMemory, found: Found, constants: Floats) -> Floats:
    """Undo a change after which the curve cancels to rounding, as lo + (hi - lo)*f does if lo becomes huge."""
    if len(groups := np.flatnonzero((constants != found.constants).any(axis=1) & ~found.is_flawed)):
        scores = inspected(problem, groups, constants[groups], found.rss[groups]).scores
        flawed = groups[~problem.ties(groups, scores, found.rss[groups], 1e-3)]
        constants[flawed] = found.constants[flawed]
    return constants


def mirrored(problem: Problem, before: Floats, after: Floats, rss: Floats) -> Floats:
    """The constants, in which each that has just crossed 0 is positive again if that fits as well, as a width does."""
    flipped = np.where((before > 0) & (after < 0), -after, after)
    flipped[:, : problem.objective.separable.weights] = after[:, : problem.objective.separable.weights]
    groups = np.flatnonzero((flipped != after).any(axis=1))
    tried, chosen = problem.minimised(groups, flipped[groups]), after.copy()
    is_same = problem.ties(groups, tried.rss, rss[groups], 1e-12)
    chosen[groups[is_same]] = tried.constants[is_same]
    return chosen


def _among_ties(problem: Problem, found: Found) -> tuple[Floats, Floats]:
    """The preferred one of the equal solutions that the search met, and its sum of squares.

    No change of sign or order may lead to it.
    """
    objective, chosen, reached = problem.objective, found.constants.copy(), found.rss.copy()
    if not objective.scales.waves:  # Among waves the search has already preferred the lowest frequency.
        groups, constants, rss = found.minima()
        gains = _costs(objective, chosen).sum(axis=1)[groups] - _costs(objective, constants).sum(axis=1)
        better = np.flatnonzero((gains > 0.5) & problem.ties(groups, rss, found.rss[groups], 1e-6))
        best = better[_first_of_each(groups[better], -gains[better])]
        chosen[groups[best]], reached[groups[best]] = constants[best], rss[best]
    return chosen, reached


def _first_of_each(groups: Places, keys: Floats) -> Places:
    order = np.argsort(keys, kind="stable")
    return order[np.unique(groups[order], return_index=True)[1]]


def _costs(objective: Objective, constants: Floats) -> Floats:
    """How far each constant, along the last axis, is from the preferred choice."""
    start = objective.start
    costs = np.where(constants < 0, np.where(np.arange(len(start)) < objective.separable.weights, 1.0, 3.0), 0.0)
    for place, slope in objective.scales.phases.items():
        angle = np.abs(constants[..., place] * computed(slope, np.moveaxis(constants, -1, 0)))
        costs[..., place] = 0.01 * angle
    for lower, upper in _named_ends(objective.equation.names, tuple(objective.separable.order.tolist())):
        costs[..., lower] += 10 * (constants[..., lower] > constants[..., upper])
    if np.isnan(start).all():
        return costs
    distances = np.abs(constants - start) / (np.abs(constants) + np.abs(start) + 1e-300)
    return np.where(np.isnan(start) | (start == 0), costs, 100 * distances)


@functools.lru_cache(maxsize=32)
def _named_ends(names: tuple[str, ...], order: tuple[int, ...]) -> list[tuple[int, int]]:
    """The places of each two constants whose names say which is the lower, as ymin and ymax do."""
    places = {names[i].lower(): place for place, i in enumerate(order)}
    partners = ((name, name.replace(*words)) for name in places for words in _ENDS.items() if words[0] in name)
    return [(places[name], places[other]) for name, other in partners if other in places]


def _changes(objective: Objective, constants: Floats) -> Iterator[tuple[Floats, Floats]]:
    """The constants after each change of sign, order or phase, with a small bonus where it mends their order."""
    none = np.zeros(len(constants))
    for signs in _flips(objective.separable):
        yield constants * signs, none
    for order, (first, second) in _swaps(objective.separable):
        yield constants[:, order], 1e-3 * np.sign(constants[:, first] - constants[:, second])
    for place, slope in objective.scales.phases.items():
        half_turn = np.divide(np.pi, computed(slope, constants.T))
        halves = np.round((constants[:, place] - np.nan_to_num(objective.start[place])) / half_turn)
        for extra in (-1, 0, 1):
            shifted = constants.copy()
            shifted[:, place] -= (halves + extra) * half_turn
            yield shifted, none
        # An inner constant may need half a turn to change its sign, as a and w do in exp(a*sin(w*x + p)).
        for signs, side in itertools.product(_flips(objective.separable)[: objective.separable.inner], (-1, 1)):
            shifted = constants * signs
            shifted[:, place] = side * constants[:, place] + half_turn
            yield shifted, none


@functools.lru_cache(maxsize=32)
def _flips(separable: Separable) -> Floats:
    inner = range(separable.weights, len(separable.order))
    subsets = dict.fromkeys([*itertools.combinations(inner, 1), *itertools.combinations(inner, 2), tuple(inner)])
    return np.array([[-1.0 if i in subset else 1.0 for i in range(inner.stop)] for subset in subsets])


@functools.lru_cache(maxsize=32)
def interchangeable(separable: Separable) -> frozenset[int]:
    """The inner constants of like parts, such as two peaks, that stand nowhere else. Their order means nothing."""
    uses = _uses(separable.right)
    return frozenset(
        place
        for left, right, pairs in _like_parts(separable)
        if all(uses[i] == _uses(left)[i] + _uses(right)[i] for pair in pairs for i in pair)
        for pair in pairs
        for place in pair
    )


@functools.lru_cache(maxsize=256)
def _uses(root: Node) -> Counter[int]:
    """How often each constant is written in an expression."""

    def visit(node: Node, parts: list[Counter[int]]) -> Counter[int]:
        return sum(parts, Counter([node.value[1]] if node.op == "parameter" else []))

    return nodes.fold([root], visit)[0]


@functools.lru_cache(maxsize=32)
def _swaps(separable: Separable) -> list[tuple[list[int], tuple[int, int]]]:
    """Exchanges of the constants of two parts of one shape, each with the pair that decides their order."""
    scales, swaps = scales_of(separable), {}
    # In (x - m)**2 + s**2 both are locations, but the place of the peak is drawn first.
    rules = enumerate(scales.rules)
    ranks = {rule.place: i for i, rule in rules if rule.is_location and rule.place not in scales.phases}
    for *_, pairs in _like_parts(separable):
        partner = {a: b for pair in pairs for a, b in (pair, pair[::-1])}
        order = [partner.get(i, i) for i in range(len(separable.order))]
        swaps[tuple(order)] = order, min(pairs, key=lambda pair: (ranks.get(pair[0], np.inf), pair))
    return list(swaps.values())


def _like_parts(separable: Separable) -> Iterator[tuple[Node, Node, list[tuple[int, int]]]]:
    """Each two parts of one shape, with the pairs of inner constants that stand in the same places in them."""
    shapes: dict[object, int] = {}
    members: dict[int, dict[tuple[int, ...], Node]] = {}

    def visit(node: Node, parts: list[tuple[int, tuple[int, ...]]]) -> tuple[int, tuple[int, ...]]:
        is_inner = node.op == "parameter" and node.value[1] >= separable.weights
        key = (node.op, is_inner if node.op == "parameter" else node.value, *(shape for shape, _ in parts))
        shape = shapes.setdefault(key, len(shapes))
        places = (node.value[1],) if is_inner else tuple(dict.fromkeys(i for _, own in parts for i in own))
        members.setdefault(shape, {})[places] = node
        return shape, places

    nodes.fold([separable.right], visit)
    for alike in members.values():
        for left, right in itertools.combinations(alike, 2):
            pairs = [(min(pair), max(pair)) for pair in zip(left, right, strict=False) if pair[0] != pair[1]]
            if pairs and len({place for pair in pairs for place in pair}) == 2 * len(pairs):
                yield alike[left], alike[right], pairs
