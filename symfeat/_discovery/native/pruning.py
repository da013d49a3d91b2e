"""Dropping the parts of a formula that earn too little, and rounding its powers."""

import math

from symfeat._discovery.native.descent import descend, factorise, solve, take_step
from symfeat._discovery.native.evaluation import backward, forward, is_odd, linearise
from symfeat._discovery.native.expressions import total
from symfeat._discovery.native.layout import HELD, PRUNED, TERM, Workspace


def _cost(space: Workspace, first: int) -> float:
    """Return the cost of describing a part, with its own parts."""
    cost = 0.0
    for place in range(first, space.parts[first].end):
        part = space.parts[place]
        if part.state != PRUNED:
            cost += part.cost
            if part.kind != TERM:
                power_cost = space.simple_costs[0]
                for k in range(1, space.simple_count):
                    power_cost = space.simple_costs[k] if part.coefficient == space.simple_powers[k] else power_cost
                cost += power_cost
    return cost


def _is_only_term(space: Workspace, place: int) -> bool:
    part, siblings = space.parts[place], 0
    for other in range(part.parent + 1, space.parts[part.parent].end):
        siblings += other != place and space.parts[other].parent == part.parent and space.parts[other].state != PRUNED
    return part.kind == TERM and not siblings


def _next_to_round(space: Workspace, loss: float) -> int:
    """Of the free coefficients that it pays to round, return the best determined, or -1. Its `rounded` is set."""
    chosen, least_variance = -1, math.inf
    for i in range(space.free_count):
        part, variance = space.parts[space.free[i]], space.gram[i][i]
        if part.state == HELD or part.state == PRUNED or part.is_refused or not 0 < variance < least_variance:
            continue
        is_only_term = _is_only_term(space, space.free[i])
        best = 0.0
        for k in range(1 if part.kind == TERM else space.simple_count):
            change = space.origin[i] + space.step[i] - space.simple_powers[k]
            if k and abs(change) > 1:
                continue
            saved = space.simple_costs[0] - space.simple_costs[k] if k else space.savings[i]
            gain = space.parsimony * saved - 0.5 * space.rows * math.log1p(change * change / variance / loss)
            if gain > best and (k or not is_only_term):
                best = gain
                chosen, least_variance = i, variance
                part.rounded = space.simple_powers[k]
    return chosen


def _round(space: Workspace, loss: float, most: int) -> int:
    """Set coefficients to 0 or powers to simple ones, where the loss's quadratic model says that it pays.

    Each change moves the other coefficients to make up for it, as in Babai's rounding. It returns how many it made.
    """
    linearise(space)
    count, covariance = space.free_count, space.gram
    space.effort += space.part_count + count * count // 4
    loss = max(loss + space.loss_floor, 1e-11 * space.rows)  # The model is no finer than the Gram matrix.
    factorise(space, 0.0, 0.1 * loss / space.rows)
    for i in range(count):
        for j in range(count):
            covariance[i][j] = i == j
        solve(space, covariance[i])
        space.step[i] = 0.0
        space.savings[i] = _cost(space, space.free[i])
    made = 0
    for _ in range(most):
        chosen = _next_to_round(space, loss)
        if chosen < 0:
            break
        space.last_rounded = space.free[chosen]
        part, variance = space.parts[space.last_rounded], covariance[chosen][chosen]
        change = part.rounded - space.origin[chosen] - space.step[chosen]
        loss += change * change / variance
        for i in range(count):
            space.spare[i] = covariance[chosen][i]
        for i in range(count):
            share = space.spare[i] / variance
            space.step[i] += share * change
            for j in range(count):
                covariance[i][j] -= share * space.spare[j]
        part.state = HELD
        if part.rounded == 0:
            for inner in range(space.last_rounded, part.end):
                space.parts[inner].state = PRUNED
        made += 1
    take_step(space)
    for i in range(count):
        part = space.parts[space.free[i]]
        if part.state == HELD:
            part.coefficient = part.rounded
            # A fitted power is of the absolute value. An odd one keeps the sign, so the weight makes up for that.
            if part.kind >= 0 and is_odd(part.rounded) and total(space.signs[part.source][0]) < 0:
                space.parts[part.parent].coefficient *= -1
    return made


def _prune(space: Workspace) -> None:
    """Round and refit while that shortens the description. Where it does not, try again with fewer changes."""
    most, half = space.part_count, 0.5 * space.rows
    for _ in range(space.iterations // 3):
        length = half * math.log(space.loss + space.loss_floor) + space.parsimony * _cost(space, 0)
        for place in range(space.part_count):
            part = space.parts[place]
            part.saved_coefficient, part.saved_state = part.coefficient, part.state
        made = _round(space, space.loss, most)
        if not made:
            break
        bound = math.exp((length - space.parsimony * _cost(space, 0)) / half) - space.loss_floor
        new = descend(space, space.iterations // 2, bound)
        if new < bound:
            space.loss = new
            most = space.part_count
            continue
        for place in range(space.part_count):
            part = space.parts[place]
            part.coefficient, part.state = part.saved_coefficient, part.saved_state
        space.parts[space.last_rounded].is_refused = made == 1
        most = max(made // 2, 1)
        forward(space)


def refine(space: Workspace) -> int:
    """Fit and prune the formula, or with no iterations only differentiate it. This is what `Fitter` calls."""
    for place in range(space.part_count):
        space.parts[place].is_refused = False
    space.loss = descend(space, space.iterations, space.bound)
    if not space.iterations:
        backward(space)
    elif space.parsimony and space.loss < space.bound:
        _prune(space)
    return 0
