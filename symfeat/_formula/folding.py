"""The terms of each smooth, folded for print into one call that lists its values at its knots, or into its name."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from symfeat._data.table import Floats
from symfeat._formula.plus_minus import Errors, with_errors
from symfeat._formula.sums import ALL_DIGITS, Sum, rounded
from symfeat._language import nodes
from symfeat._language.blocks import TermBlock
from symfeat._language.margins import Broken, Cubic, Knotted, Levels, Margin
from symfeat._language.nodes import Node
from symfeat._language.printing import ATOM, Style
from symfeat._language.smooths import Smooth, shown_input

_STEPS = 5  # from each knot to the next, at which a spline's rounding is measured


@dataclass(frozen=True)
class Folding:
    blocks: tuple[TermBlock, ...]
    errors: tuple[float, ...]  # as in `Sum`, for the folded form

    def folded(self, total: Sum, digits: int | None, style: Style, is_short: bool) -> Sum:
        """The sum with the weight 1 on each smooth. `digits` are those of its values, by default the fewest."""
        digits = digits or Sum((), (), self.errors).digits
        pairs: list[tuple[Node, float]] = []
        own = dict(zip(total.terms, total.weights, strict=True))  # A saved file prints no wide category.
        for block in self.blocks:
            weights = np.array([own.get(term, 0.0) for term in block.terms])
            if block.smooth and is_short:
                inputs = (
                    *map(shown_input, block.smooth.margins),
                    *map(nodes.column, nodes.input_names(block.smooth.by)),
                )
                pairs.append((nodes.verbatim(style.smooth(block.label, style.pieces(inputs)), ATOM), 1.0))
            elif block.smooth and (tables := _tables(block, weights)) is not None:
                pairs += ((term, 1.0) for term in _calls(block.smooth, tables, digits, style))
            else:
                pairs += ((term, own[term]) for term in block.terms if term in own)
        return Sum(tuple(term for term, _ in pairs), tuple(weight for _, weight in pairs), self.errors)

    def with_errors(self, total: Sum, errors: Floats, digits: int | None, style: Style) -> Node:
        """The short form, with the standard errors of the other terms."""
        short, own = (
            self.folded(total, digits, style, is_short=True),
            dict(zip(total.terms, errors.tolist(), strict=True)),
        )
        names = tuple(place for place, term in enumerate(short.terms) if term not in own)
        sizes = np.array([own.get(term, np.nan) for term in short.terms])
        return with_errors(short, Errors(short.terms, sizes, fixed=names), digits)


def _tables(block: TermBlock, weights: Floats) -> Floats | None:
    """The values of each copy of a smooth, with an axis for each margin's knots or levels, if it has any knots."""
    smooth = block.smooth
    assert smooth is not None
    if not isinstance(smooth.margins[-1], Knotted):
        return None
    own = dict(zip(map(nodes.term_key, block.terms), weights.tolist(), strict=True))  # Another block may have a term.
    tables = np.array([own.get(nodes.term_key(term), 0.0) for term in smooth.terms]).reshape(len(smooth.by), -1)
    sides = [m.at_knots() - m.centres if isinstance(m, Knotted) else np.eye(len(m.columns)) for m in smooth.margins]
    if smooth.kind == "surface":
        sides, tables = [np.insert(side, 0, 1.0, axis=1) for side in sides], np.insert(tables, 0, 0.0, axis=1)
    at_points = sides[0] if len(sides) == 1 else np.kron(sides[0], sides[1])
    return np.asarray(tables @ at_points.T).reshape(len(smooth.by), *map(len, sides))


def _calls(smooth: Smooth, tables: Floats, digits: int, style: Style) -> Iterator[Node]:
    first, *others = smooth.margins
    for factor, table in zip(smooth.by, tables, strict=True):
        if isinstance(first, Levels):
            for indicator, values in zip(first.columns, table, strict=True):
                yield nodes.product([factor, indicator, _call(others, values, digits, style)])
        else:
            yield nodes.product([factor, _call(smooth.margins, table, digits, style)])


def _call(margins: Sequence[Margin], table: Floats, digits: int, style: Style) -> Node:
    """The call for the first margin, whose values are numbers or else calls for the second."""
    margin, *others = margins
    assert isinstance(margin, Knotted)
    inner = (_call(others, row, digits, style) for row in table)
    values = list(inner if others else map(nodes.number, rounded(table.tolist(), digits)))
    x, *knots = style.pieces([margin.x, *map(nodes.number, margin.knots)])
    if len(knots) == 1:
        return nodes.apply("where", nodes.apply("isna", margin.x), values[-1], values[0])
    call = nodes.verbatim(*style.tabulated(margin.call, x, knots, style.pieces(values[: len(knots)])))
    # The last value of a broken line is that for a gap.
    return nodes.apply("coalesce", call, values[-1]) if isinstance(margin, Broken) else call


def rounding_errors(
    blocks: Sequence[TermBlock],
    weights: Floats,
    places: NDArray[np.intp],
    evaluate: Callable[[tuple[Node, ...]], Floats],
    allowed: float,
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The errors of `Sum`, unfolded and folded. They are the largest on the few rows that `evaluate` has.

    The terms that are not at these places are indicators, which err by no more than their worst weight does.
    """
    terms = [term for block in blocks for term in block.terms]
    values = evaluate(tuple(terms[place] for place in places))

    def of_terms(weights: Floats) -> Floats:
        changes = _changes(weights)
        return _largest(values @ changes[places]) + _largest(np.delete(changes, places, axis=0))

    rest, of_calls = [], np.zeros(ALL_DIGITS)
    ends = np.cumsum([len(block.terms) for block in blocks])
    for block, own in zip(blocks, np.split(weights, ends[:-1]), strict=True):
        tables = _tables(block, own) if block.smooth else None
        rest.append(own * (tables is None))
        if block.smooth and tables is not None:
            factors = np.abs(evaluate(block.smooth.by)).max(axis=0)
            changes = _changes(tables)
            for axis, margin in enumerate(block.smooth.margins, 1):
                if isinstance(margin, Cubic):
                    changes = np.moveaxis(np.tensordot(_cardinals(margin), changes, (1, axis)), 0, axis)
            # A factor that is 0 on these rows is taken for the indicator of a rare level.
            of_calls += _largest((changes.T * np.where(factors > 0, factors, 1.0)).T)
    unfolded, folded = of_terms(weights) / allowed, (of_terms(np.concatenate(rest)) + of_calls) / allowed
    return tuple(unfolded.tolist()), tuple(folded.tolist())


@np.errstate(all="ignore")
def _changes(numbers: Floats) -> Floats:
    """How far each number moves when it is rounded, with a last axis for 1 to 17 digits."""
    numbers = numbers[..., None]
    units = 10 ** (np.floor(np.log10(np.abs(numbers))) - np.arange(ALL_DIGITS))
    return np.asarray(np.nan_to_num(np.round(numbers / units) * units - numbers))


def _largest(changes: Floats) -> Floats:
    return np.asarray(np.abs(changes).reshape(-1, ALL_DIGITS).max(axis=0, initial=0.0))


def _cardinals(margin: Cubic) -> Floats:
    """The matrix from a spline's values at its knots to those all along it.

    Where the knots are uneven, a small change between two close ones makes a large swing between two far ones.
    """
    count = len(margin.knots)
    places = np.interp(np.linspace(0, count - 1, _STEPS * (count - 1) + 1), np.arange(count), margin.knots)
    columns = np.insert(margin.at(places), 0, 1.0, axis=1)
    return np.asarray(columns @ np.linalg.inv(columns[::_STEPS]))
