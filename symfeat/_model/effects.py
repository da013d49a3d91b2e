"""Effects: the part of the score that follows one variable or two, on a grid of them.

A variable's effect is its partial dependence (Friedman, 2001), and that of a pair is what those of its variables leave.
"""

import functools
import itertools
import math
import operator
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from symfeat._data.table import Block, Floats, Table
from symfeat._errors import SymfeatError, listing, warn
from symfeat._families.family import critical_value
from symfeat._formula.lines import slot
from symfeat._language import nodes
from symfeat._language.nodes import ONE, Node
from symfeat._language.printing import name_of
from symfeat._model.fitted import Fitted
from symfeat._model.folding import MOST_LEVELS
from symfeat._model.grids import Grid, baseline_of, grid_of, is_shrunk, made_up, sample_of, values_on
from symfeat._model.tables import Results
from symfeat._model.variables import leaves, variables_of, varied
from symfeat._plan.plan import Plan
from symfeat._rows.lookup import WIDE, Category, Places
from symfeat._rows.sample import Batch, Sample

_ROWS_AT_ONCE = 512
_FEW_POINTS = 5  # on each curve, where there is one for each of many levels


@dataclass(frozen=True)
class Effect:
    name: str
    grids: list[Grid]  # any curve comes first
    places: list[Places]  # the point of each cell, on each grid
    values: Floats
    errors: Floats  # NaN if the model has no intervals
    rows: Places  # how many are nearest to each cell

    @property
    def at(self) -> list[Any]:
        labels = [[grid.labels[i] for i in own.tolist()] for grid, own in zip(self.grids, self.places, strict=True)]
        return labels[0] if len(labels) == 1 else list(zip(*labels, strict=True))

    def ends(self, level: float, df: float) -> Floats:
        """The lows and the highs."""
        return np.asarray(self.values + np.outer([-1, 1], critical_value(level, df) * self.errors))


class Group(NamedTuple):
    """The terms of one effect."""

    name: str
    places: list[int]
    terms: tuple[Node, ...]
    is_shared: bool = False  # whether some terms are only the effect's share of those in their places


def has_ratios(fitted: Fitted) -> bool:
    return fitted.family.ratio is not None or fitted.family.mean(slot(0)) is nodes.apply("exp", slot(0))


def effect_table(fitted: Fitted, table: Table, level: float, points: int) -> Results:
    sample = sample_of(fitted, table)
    effects = [effect_of(group, fitted, sample, points) for group in groups_of(fitted, sample)]
    values = np.concatenate([effect.values for effect in effects])
    low, high = np.hstack([effect.ends(level, fitted.residual_df) for effect in effects])
    columns: dict[str, Any] = {
        "term": [effect.name for effect in effects for _ in effect.values],
        "at": [at for effect in effects for at in effect.at],
        "effect": values,
        "low": low,
        "high": high,
        "rows": np.concatenate([effect.rows for effect in effects]),
    }
    with np.errstate(over="ignore"):
        return Results(columns | ({"ratio": np.exp(values)} if has_ratios(fitted) else {}))


def groups_of(fitted: Fitted, sample: Sample) -> list[Group]:
    """The terms, gathered by the variables that they follow. Those of more than two are left out, with a warning."""
    if fitted.constants is not None:
        raise SymfeatError("An equation has constants, not terms, and so no effects. See its margins, or its curve.")
    if len(fitted.linear.weights) > 1:
        raise SymfeatError("Effects are given for two classes only. Fit one class against the rest.")
    groups = _shared_out(_gathered(fitted.plan), sample)
    shown = [group for group in groups if len(variables_of(group.terms)) <= 2]
    if left := [group.name for group in groups if group not in shown]:
        message = f"No grid can show the terms in {listing(left, 3)}, which join more than two inputs."
        if not shown:
            raise SymfeatError(f"{message} See the model's margins.")
        warn(f"{message} The effects have only their averages, and so do not add up to the score.")
    if not shown:
        raise SymfeatError("The model has only a constant, and so no effects. Fit it with some terms.")
    return shown


def _gathered(plan: Plan) -> list[Group]:
    """A block stays whole, unless it reads more than two columns, as `poly(2)` may."""
    parts = defaultdict[frozenset[Node], list[tuple[int, Node]]](list)
    start = 0
    for block in plan.blocks:
        whole = leaves(block.terms)
        for place, term in enumerate(block.terms, start):
            if term.constant is None:
                parts[frozenset(whole if len(whole) <= 2 else leaves([term]))].append((place, term))
        start += len(block.terms)
    labels = {key: list({plan.owners[place].label: None for place, _ in own}) for key, own in parts.items()}
    counts = Counter(label for own in labels.values() for label in own)
    groups = []
    for key, own in parts.items():
        places, terms = zip(*own, strict=True)
        is_whole = all(counts[label] == 1 for label in labels[key])
        joint = ", " if plan.owners[places[0]].kind == "terms" else " + "
        name = joint.join(labels[key]) if is_whole else ":".join(map(name_of, leaves(terms)))
        groups.append(Group(name, list(places), terms))
    return groups


def _shared_out(groups: list[Group], sample: Sample) -> list[Group]:
    """Each product gives the effects of fewer variables its mean over the others, and keeps the rest.

    Otherwise the effect of x beside x:z would be that at z = 0, which may be far from every row.
    """
    by_leaves = {frozenset(leaves(group.terms)): group for group in groups}
    splits = defaultdict[tuple[frozenset[Node], int], dict[frozenset[Node], tuple[Node, Node]]](dict)
    for key, group in by_leaves.items():
        subsets = (frozenset(own) for size in (1, 2) for own in itertools.combinations(leaves(group.terms), size))
        for part in (part for part in subsets if part < key and part in by_leaves):
            for place, term in zip(group.places, group.terms, strict=True):
                if (sides := _factored(term, part)) and leaves(sides[:1]):
                    splits[key, place][part] = sides
    others = tuple({other: None for own in splits.values() for _, other in own.values()})
    means = dict(zip(others, _means(others, sample).tolist(), strict=True)) if others else {}
    terms = {key: dict(zip(group.places, group.terms, strict=True)) for key, group in by_leaves.items()}
    for (key, place), own in splits.items():
        shares = {part: nodes.weighted(means[other], factor) for part, (factor, other) in own.items()}
        for part, share in (shares | {key: terms[key][place]}).items():  # The smaller parts come first.
            given = (nodes.negate(terms[each][place]) for each in shares if each < part)
            terms[part][place] = nodes.total([share, *given])
    pairs = ((group, list(terms[key]), tuple(terms[key].values())) for key, group in by_leaves.items())
    return [Group(group.name, places, own, own != group.terms) for group, places, own in pairs]


def _factored(term: Node, part: frozenset[Node]) -> tuple[Node, Node] | None:
    """The term as a factor that reads only these leaves and one that reads none of them, if it is such a product."""

    def visit(node: Node, args: list[Any]) -> Any:
        if args:
            return None if None in args else tuple(nodes.apply(node.op, *side) for side in zip(*args, strict=True))
        reads = leaves([node])
        return (node, ONE) if part.issuperset(reads) else (ONE, node) if part.isdisjoint(reads) else None

    sides: tuple[Node, Node] | None = nodes.fold([term], visit, lambda n: n.args if n.op in ("*", "/") else ())[0]
    return sides


def _means(terms: tuple[Node, ...], sample: Sample) -> Floats:
    sums = sample.reduce(lambda batch: batch.weights @ batch.evaluate(terms), operator.add, len(terms))
    return np.asarray(sums / sample.census.weight)


def effect_of(group: Group, fitted: Fitted, sample: Sample, points: int) -> Effect:
    written = {name: place for place, name in enumerate(fitted.plan.owners[group.places[0]].variables)}
    variables = sorted(variables_of(group.terms), key=lambda each: written.get(nodes.input_names([each.node])[0], 0))
    if sum(each.kind == "number" for each in variables) > 1:
        points = math.ceil(2 * math.sqrt(points))
    elif any(len(each.levels) > MOST_LEVELS for each in variables):
        points = min(points, _FEW_POINTS)
    grids = sorted((grid_of(each, fitted, sample, points) for each in variables), key=lambda grid: not grid.is_curve)
    places, rows = _cells(grids, sample)
    block, own = made_up(grids, places), varied(group.terms, variables)
    is_wide = len(own) >= WIDE and all(term.op in ("==", "not in") and term.args[0] is own[0].args[0] for term in own)
    if is_wide and not (grids[0].is_curve or group.is_shared):
        values, errors = _looked_up(group, own, fitted, block)
    else:
        values, errors = _summed(group, fitted, sample, grids, block)
    return Effect(group.name, grids, places, values, errors, rows)


def _cells(grids: list[Grid], sample: Sample) -> tuple[list[Places], Places]:
    """The cells and their rows. A gap, any other level, and a pair of levels have a cell only if they have rows."""
    shape = tuple(map(len, grids))
    counts = sample.reduce(functools.partial(_counted, grids), operator.add)
    cells = np.array(sorted(counts), np.intp)
    if len(grids) == 1 or grids[0].is_curve:
        regular = [np.arange(len(grid) - 1 - (grid.variable.kind == "level")) for grid in grids]
        kept = map(np.union1d, regular, np.unravel_index(cells, shape))
        cells = np.ravel_multi_index(np.meshgrid(*kept), shape).ravel()
    return list(np.unravel_index(cells, shape)), np.array([counts[cell] for cell in cells.tolist()], np.intp)


def _counted(grids: list[Grid], batch: Batch) -> Counter[int]:
    cells = np.ravel_multi_index([grid.places(batch.block) for grid in grids], tuple(map(len, grids)))
    return Counter(dict(zip(*(part.tolist() for part in np.unique(cells, return_counts=True)), strict=True)))


def _has_intervals(fitted: Fitted) -> bool:
    return fitted.linear.uncertainty is not None and not fitted.is_biased


def _looked_up(group: Group, terms: Sequence[Node], fitted: Fitted, block: Block) -> tuple[Floats, Floats]:
    """The weight and error of each level of a wide category, whose whole covariance would be too large."""
    category, places = Category.of(terms, range(len(terms))), group.places
    positions = category.positions(block)
    errors = fitted.uncertainty.errors[places] if _has_intervals(fitted) else np.full(len(places), np.nan)
    values = category.table(fitted.linear.weights[0, places], 0.0)[positions]
    return values, category.table(errors, 0.0 if _has_intervals(fitted) else np.nan)[positions]


def _summed(group: Group, fitted: Fitted, sample: Sample, grids: list[Grid], block: Block) -> tuple[Floats, Floats]:
    """The terms times their weights, and the errors of that."""
    terms, weights, columns, factor = _form(group, fitted, all(grid.is_curve for grid in grids))
    made = varied(terms + columns, [grid.variable for grid in grids])
    centre = _centre(group, fitted, sample, grids, terms + columns)
    values, errors, sizes = [], [], []
    for piece in block.pieces(_ROWS_AT_ONCE):
        of_terms, of_columns = np.hsplit(values_on(made, piece) - centre, [len(terms)])
        values.append(of_terms @ weights)
        sizes.append(np.abs(of_terms) @ np.abs(weights))
        if factor is None:
            errors.append(np.full(piece.rows, np.nan))
        else:
            errors.append(np.hypot.reduce(fitted.uncertainty.net(of_columns @ factor), axis=1, initial=0.0))
    found = np.concatenate(values)
    if grids[0].is_curve and np.concatenate(sizes).max() > 1e11 * np.abs(found).max() > 0:
        raise SymfeatError(f"The terms of {group.name} cancel to rounding. Fit again with scale() around their inputs.")
    return found, np.concatenate(errors)


def _centre(group: Group, fitted: Fitted, sample: Sample, grids: list[Grid], terms: tuple[Node, ...]) -> Floats:
    """What the terms are measured against: their means over the rows, or their values at a baseline."""
    grid, variable = grids[0], grids[0].variable
    lacks_baseline = group.is_shared and (len(grids) > 1 or is_shrunk(variable, fitted.plan))
    # The weights of s(g) share the intercept's large error, which centring takes out. Those of (1 | g) are as in lme4.
    if grid.is_curve or group.name.startswith("s(") or lacks_baseline:
        return _means(terms, sample)
    if len(grids) == 1 and variable.kind == "number":  # A flag's baseline is 0.
        baseline = Block({variable.stand_in.value: np.zeros(1)}, 1)
    elif group.is_shared:
        baseline = made_up(grids, [np.array([baseline_of(grid, fitted)])])
    else:
        return np.zeros(len(terms))
    return np.asarray(values_on(varied(terms, [variable]), baseline)[0])


def _form(
    group: Group, fitted: Fitted, is_curve: bool
) -> tuple[tuple[Node, ...], Floats, tuple[Node, ...], Floats | None]:
    """Terms and their weights; and columns with a factor of their covariance, if the model has intervals.

    Raw powers cancel. A curve whose inputs no other term reads is taken from the stable form, where they do not.
    """
    plan, body, names = fitted.plan, fitted.linear, set(nodes.input_names(group.terms))
    own = set(group.places)
    others = [term for place, term in enumerate(plan.terms) if place not in own]
    if group.is_shared or not (is_curve and names.isdisjoint(nodes.input_names(others))):
        if not _has_intervals(fitted):
            return group.terms, body.weights[0, group.places], (), None
        # A redundant term has the weight 0, and no error.
        factor = fitted.uncertainty.for_weights(group.places)
        factor = np.where(np.isnan(factor) & (body.weights[0, group.places] == 0)[:, None], 0.0, factor)
        return group.terms, body.weights[0, group.places], group.terms, factor

    def picked(terms: Sequence[Node]) -> tuple[list[int], tuple[Node, ...]]:
        reads = nodes.fold(terms, lambda node, args: any(args) or (node.op == "input" and node.value in names))
        places = np.flatnonzero(reads).tolist()
        return places, tuple(terms[place] for place in places)

    places, terms = picked(body.stable[0].terms)
    weights = np.array(body.stable[0].weights)[places]
    if not _has_intervals(fitted):
        return terms, weights, (), None
    places, columns = picked(fitted.uncertainty.columns)
    return terms, weights, columns, fitted.uncertainty.for_columns(places)
