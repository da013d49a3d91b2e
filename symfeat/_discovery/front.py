"""From the formulas that a search met to a short front, and the choice of one by rows that were held out."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from symfeat._data.table import Floats
from symfeat._discovery.fitter import Evaluation, Fitter
from symfeat._discovery.observations import Observations
from symfeat._discovery.probes import Probes
from symfeat._discovery.search import MOST_LAW_ERROR, ROUNDING_ERROR, Search
from symfeat._discovery.snapping import Units, snapped
from symfeat._discovery.trees import Sum
from symfeat._discovery.writing import WrittenFormula

MOST_FORMULAS = 10
_CAUTION = 1.3  # The best of many tries flatters itself, so a part must earn somewhat more than its cost.
_ERRORS = 0.5  # A formula is as good as the most accurate if it is within so many standard errors.


class Entry(NamedTuple):
    formula: WrittenFormula
    train_error: float
    validation_error: float
    losses: Floats  # Each validation row has one, on the scale of the search.
    noise: tuple[float, float] | None  # These are a and b, if the noise of a law grows as a + b*abs(value).


def front_of(
    search: Search,
    held_out: Observations,
    probes: Probes,
    units: Units,
    write: Callable[[Sum, Fitter], WrittenFormula | None],
) -> list[Entry]:
    """Return the front, simplest first. Each formula is larger than all before it, and has a shorter description."""
    pool = search.round.pool
    rows = search.rows
    if not search.fills_gaps and held_out.is_complete.any():
        held_out = held_out[held_out.is_complete]
    held_out = replace(held_out, threshold=rows.threshold)
    fitter, validator, refitter = rows.fitter(), held_out.fitter(), rows.joined(held_out).fitter()
    scale = 1.0 if rows.has_classes else units.target
    losses, costs, _ = pool.figures
    lengths = losses + _CAUTION * costs / search.round.parsimony
    # For prediction a part need earn less, but only once something is seen to beat the constant.
    if not search.stage.seeks_law and lengths.argmin() != costs.argmin():
        lengths = losses + costs
    front: list[Entry] = []
    shortest = math.inf
    for place in np.lexsort((lengths, costs)):
        if not lengths[place] < shortest:
            continue
        tree = snapped(pool.trees[place], units, fitter, keeps_outermost=rows.has_classes)
        training, validation = fitter.evaluate(tree), validator.evaluate(tree)
        if math.inf in (training.loss, validation.loss):
            continue
        error = rows.relative_error(training.sums[0])
        # It is the fit on all the rows that users get, so that must be well behaved. A law may have a true pole.
        tree = refitter.refine(tree, iterations=100, tolerance=1e-9)[0]
        if (error < MOST_LAW_ERROR or probes.is_well_behaved(tree)) and (formula := write(tree, refitter)):
            shortest = lengths[place]
            share = math.sqrt(training.loss / len(rows))
            is_relative = ROUNDING_ERROR < error < MOST_LAW_ERROR and rows.threshold < math.inf
            noise = (share * rows.threshold * scale, share) if is_relative else None
            errors = scale * _error(training, rows), scale * _error(validation, held_out)
            front = [entry for entry in front if entry.formula.size < formula.size]
            front.append(Entry(formula, *errors, validation.signs[0] ** 2, noise))
    return front


def _error(values: Evaluation, rows: Observations) -> float:
    """Return the RMSE, or for two classes the mean NLL."""
    return values.loss / len(rows) / 2 if rows.has_classes else replace(rows, threshold=math.inf).rmse(values.sums[0])


def chosen(front: Sequence[Entry]) -> int:
    """Return the simplest that cannot be told from the most accurate, by their differences row by row."""
    least = min((entry.losses for entry in front), key=lambda losses: float(losses.sum()))

    def is_as_good(entry: Entry) -> bool:
        excess = entry.losses - least
        return bool(excess.mean() <= _ERRORS * excess.std() / math.sqrt(len(excess)) + 1e-20)

    return next(place for place, entry in enumerate(front) if is_as_good(entry))


def thinned(front: Sequence[Entry], kept: int) -> list[int]:
    """Return the places of a few that span the front. Those that gain least on their neighbour go first."""
    places = list(range(len(front)))
    while len(places) > MOST_FORMULAS:
        gaps = {
            here: math.log(front[after].formula.size / front[before].formula.size)
            + math.log((front[here].train_error + 1e-300) / (front[before].train_error + 1e-300)) ** 2
            for before, here, after in zip(places, places[1:], places[2:], strict=False)
            if here != kept
        }
        places.remove(min(gaps, key=gaps.__getitem__))
    return places
