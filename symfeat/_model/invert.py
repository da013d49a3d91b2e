"""Calibration: the input at which a model predicts a value, and the inputs whose prediction interval holds it."""

import dataclasses
import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symfeat._data.adapters import as_table
from symfeat._data.table import Block, Floats, Table
from symfeat._errors import Option, SymfeatError, collected_warnings, listing, method_option, unless_refused, warn
from symfeat._language.nodes import input_names
from symfeat._model import roots
from symfeat._model.fitted import Fitted
from symfeat._model.intervals import Intervals, columns_of, new_rows
from symfeat._model.predictor import Predictor
from symfeat._rows.domain import Range


def inverted(fitted: Fitted, values: Any, along: Any, at: Any, within: Any, level: float, sigma: Any) -> Floats:
    family, wanted = fitted.family, _checked_values(values)
    if family.classes and not (family.has_probabilities and len(family.classes) == 2):
        cause = "This model predicts classes, not one number."
        raise SymfeatError(f"{cause} To invert, fit ", method_option("Logistic"), " to two classes.")
    along, at = _checked_inputs(fitted, along, at)
    trained = fitted.domain.ranges[along]
    low, high = _checked_range(within, trained, along)
    result = np.full((len(wanted), 3), np.nan)
    if len(wanted):
        curve = _Calibration(fitted, along, at, wanted, level, sigma)
        # The range is a little wider, so that rounding cannot hide a root at an end.
        margin = 1e-10 * np.minimum(np.abs([low, high]), high - low) + 1e-15 * (high - low) * (
            np.array([low, high]) == 0
        )
        x = np.concatenate(
            [roots.grid(low, high), roots.grid(*np.clip(trained, low, high)), [low, high] + margin * [-1, 1]]
        )
        x, y = roots.traced(curve.means, np.unique(x))
        places, found = roots.roots(curve.means, x, y, wanted)
        _check_one_each(wanted, places, found, along)
        _warn_of_unreached(wanted, places, y, f"{along} from {low:.6g} to {high:.6g}")
        result[places, 0] = found = np.clip(found, low, high)
        result[places, 1:] = curve.interval(places, found, trained[1] - trained[0] or high - low)
        _warn_of_far_ends(wanted, result, (min(low, trained[0]), max(high, trained[1])), along)
    return result if np.ndim(values) else result[0]


class _Calibration:
    """A made-up row for each value, on which one input varies."""

    def __init__(
        self, fitted: Fitted, along: str, at: Mapping[str, Any], values: Floats, level: float, sigma: Any
    ) -> None:
        self._family, self._along, self._values = fitted.family, along, values
        self._scorer = Predictor(fitted.plan, fitted.body)
        given = as_table({along: [0.0], **{name: [value] for name, value in at.items()}})
        block = given.block(given.names).take(np.zeros(len(values), np.intp))
        # The model's own sigma may be a function of the target, which is the value here.
        target = {fitted.target.value: values} if fitted.target.op == "input" else {}
        table = Table.of_block(Block({**target, **block.columns}, block.rows))
        sample = new_rows(fitted, table, None, sigma)
        weighting = None if sample is None else sample.weighting
        self._block = (table if sample is None else sample.table).block(columns_of(fitted, weighting))
        kind = "observation" if fitted.family.predicts_rows else "mean"
        self._intervals = unless_refused(lambda: Intervals.of(fitted, self._scorer, level, kind, weighting))

    def _computed(self, work: Callable[[Block], Floats], inputs: Floats, places: roots.Places) -> Floats:
        block = self._block.take(places)
        block = dataclasses.replace(block, columns={**block.columns, self._along: inputs})
        with collected_warnings():  # the inputs are ours, so a warning about them is no news to the user
            return work(block)

    def means(self, inputs: Floats) -> Floats:
        return self._family.means(self._computed(self._scorer.on_block, inputs, np.zeros(len(inputs), np.intp))[:, 0])

    def interval(self, places: roots.Places, found: Floats, width: float) -> Floats:
        """The ends around the root of each of these values, or NaN where the model has no interval."""
        ends, intervals = np.full((len(places), 2), np.nan), self._intervals
        if intervals is None:
            return ends
        known = ~np.isnan(self._computed(intervals, found, places)).any(axis=1)
        places = places[known]

        def holds(inputs: Floats, which: roots.Places) -> NDArray[np.bool_]:
            low, high = self._computed(intervals, inputs, places[which]).T
            return np.asarray((low <= self._values[places[which]]) & (self._values[places[which]] <= high))

        ends[known] = np.column_stack([roots.reach(holds, found[known], width, direction) for direction in (-1, 1)])
        return ends


def _checked_values(values: Any) -> Floats:
    try:
        if (wanted := np.asarray(values, np.float64)).ndim <= 1:
            return wanted.reshape(-1)
    except (TypeError, ValueError):
        pass
    raise SymfeatError("The values to invert must be one number or a flat list of them, such as [1.0, 1.5].")


def _checked_inputs(fitted: Fitted, along: Any, at: Any) -> tuple[str, Mapping[str, Any]]:
    used, domain, at = fitted.plan.used, fitted.domain, {} if at is None else at
    if not isinstance(at, Mapping) or any(np.ndim(value) for value in at.values()):
        raise SymfeatError(Option("at"), ' must give one value for each other input, such as {"state": "treated"}.')
    spelling = fitted.plan.inputs.spelling
    along, at = spelling(along), {spelling(name): value for name, value in at.items()}
    at = fitted.plan.unseen_levels | at  # The curve is the population's, unless the user names a level.
    known = (*fitted.plan.inputs.names, *(input_names([fitted.sigma]) if fitted.sigma else ()))
    if strangers := [repr(name) for name in at if name not in known]:
        raise SymfeatError(Option("at"), f" names {listing(strangers)}, but the inputs are {listing(used)}.")
    numeric = [name for name in used if name in domain.ranges and name not in domain.kinds]
    free = [name for name in numeric if name not in at]
    if along is None and len(free) == 1:
        along = free[0]
    if not free:
        raise SymfeatError("There is no numeric input left to find. A date or a category cannot be found by inverting.")
    if not isinstance(along, str) or along not in free:
        found = "" if along is None else f", not {along!r}"
        raise SymfeatError(Option("along"), f" must name the input to find, which is one of {listing(free)}{found}.")
    if absent := [name for name in used if name != along and name not in at]:
        raise SymfeatError(
            f"The prediction depends on {listing(absent)} too. Give a value for each with ", Option("at"), "."
        )
    return along, at


def _checked_range(within: Any, trained: Range, along: str) -> Range:
    """The range to look in, where None stands for an end of the training range."""
    given = (None, None) if within is None else tuple(within) if np.iterable(within) else ()
    if len(given) == 2 and all(end is None or isinstance(end, numbers.Real) for end in given):
        low, high = (own if end is None else float(end) for end, own in zip(given, trained, strict=True))
        far = roots.FARTHEST * (trained[1] - trained[0])
        low, high = trained[0] - far if low == -math.inf else low, trained[1] + far if high == math.inf else high
        if 0 < high - low < math.inf:
            return low, high
    raise SymfeatError(
        Option("within"), f" must be the least and the greatest {along} to look among, such as (0, 10), not {within!r}."
    )


def _check_one_each(values: Floats, places: roots.Places, found: Floats, along: str) -> None:
    if len(repeated := places[1:][np.diff(places) == 0]):
        shown = listing([f"{root:.8g}" for root in found[places == repeated[0]]])
        raise SymfeatError(
            f"The prediction is {values[repeated[0]]:.8g} at more than one {along}: {shown}. Pick one by giving the "
            f"least and the greatest {along} with ",
            Option("within"),
            ".",
        )


def _warn_of_unreached(values: Floats, places: roots.Places, curve: Floats, where: str) -> None:
    if len(missed := np.setdiff1d(np.flatnonzero(~np.isnan(values)), places)):
        span = f"It runs from {np.fmin.reduce(curve):.6g} to {np.fmax.reduce(curve):.6g} there"
        warn(
            f"The prediction is never {_listed(values[missed])} for {where}, so the result is NaN. {span}. "
            "To look further, give ",
            Option("within"),
            ".",
        )


def _warn_of_far_ends(values: Floats, result: Floats, searched: Range, along: str) -> None:
    endless = np.isinf(result).any(axis=1)
    if endless.any():
        warn(f"The fit puts no bound on {along} for {_listed(values[endless])}, so an end of the interval is infinite.")
    if (beyond := ~endless & ((result[:, 1] < searched[0]) | (result[:, 2] > searched[1]))).any():
        warn(
            f"The interval for {_listed(values[beyond])} reaches beyond the range of {along}, {searched[0]:.6g} to "
            f"{searched[1]:.6g}. That end assumes that the model holds there too."
        )


def _listed(values: Floats) -> str:
    return listing([f"{value:.8g}" for value in values], 5)
