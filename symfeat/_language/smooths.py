"""Smooths: blocks of terms with a penalty, whose stiffness the fit chooses. Here they learn their knots."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from symfeat._caching import cached_property
from symfeat._errors import DataError, FeatureError, listing, unless_refused
from symfeat._language import nodes
from symfeat._language.learned import Learner, Questions, find_knots, rounded_to
from symfeat._language.margins import Broken, Cubic, Cycle, Knotted, Levels, Margin
from symfeat._language.nodes import ONE, Node, apply, number
from symfeat._language.printing import name_of, text, texts

SHAPES = ("increasing", "decreasing", "convex", "concave")
USAGE = 'Write s(x), s(a, b), s(x, df=9, shape="increasing") or s(x, period=24), or s(x):g for each level.'
ONE_GROUP = (
    "After the | comes one column. For nested groups, give the inner ones names of their own, and write "
    "(1 | outer) + (1 | inner)."
)

_KNOTS, _SURFACE_KNOTS, _HARMONICS = 20, 7, 10
_MOST_COLUMNS = 400  # of one smooth
_TABLE_KNOTS, _TABLE_COLUMNS = 32, 1200  # for one column of a whole table, and for all of them together
_PAIR_KNOTS, _PAIR_LEVELS = 7, 12
_TAIL = 0.002  # Beyond this share of the rows at each end, a broken line is flat.
_DATE_PARTS = {"month": 730, "weekday": 14, "hour": 2}  # with the days that the rows must span


@dataclass(frozen=True)
class Smooth:
    """A "curve" has one margin. A "surface" has two, and a "pair" has only their interaction.

    The margins of "pairs" are those among which the fit is to look for pairs.
    """

    label: str
    margins: tuple[Margin, ...]
    kind: Literal["curve", "surface", "pair", "pairs"] = "curve"
    shape: str | None = None
    by: tuple[Node, ...] = (ONE,)  # It has a copy for each of these, which multiplies it.

    @cached_property
    def columns(self) -> tuple[Node, ...]:
        """The columns of one copy."""
        if self.kind in ("curve", "pairs"):
            return self.margins[0].columns if self.kind == "curve" else ()
        sides = [(*[ONE] * (self.kind == "surface"), *margin.columns) for margin in self.margins]
        return tuple(map(nodes.product, itertools.product(*sides)))[self.kind == "surface" :]

    @cached_property
    def terms(self) -> tuple[Node, ...]:
        return tuple(map(nodes.product, itertools.product(self.by, self.columns)))

    @property
    def is_random(self) -> bool:
        """Whether it is a random intercept."""
        return self.kind == "curve" and isinstance(self.margins[0], Levels)

    def times(self, factors: Sequence[Node], label: str) -> "Smooth":
        if self.by != (ONE,) or isinstance(self.margins[0], Levels):
            raise FeatureError(f"{self.label} cannot be multiplied further. Only a curve can, once, as in s(x):g.")
        return dataclasses.replace(self, by=tuple(factors), label=f"{self.label}:{label}")


def _label(inputs: Sequence[Node]) -> str:
    return f"s({', '.join(texts(inputs))})"


def smooth_of(
    inputs: Sequence[Node], options: Mapping[str, Node], rows: Questions | None, written: Sequence[Node]
) -> Smooth:
    """The smooth of a call of s. Its label shows the inputs as `written`, without what they learned."""
    if unknown := set(options) - {"df", "shape", "period"}:
        raise FeatureError(f"s has no option {min(unknown)!r}. {USAGE}")
    if not 0 < len(inputs) <= 2 or any(x.constant is not None for x in inputs) or len(set(inputs)) < len(inputs):
        raise FeatureError(f"s takes one input or two. {USAGE}")
    df, period = (options[name].constant or math.nan if name in options else None for name in ("df", "period"))
    shape = options["shape"].value if "shape" in options else None
    if df is not None and df not in range(3 if len(inputs) == 2 else 2 if period else 1, _MOST_COLUMNS + 1):
        raise FeatureError(
            f"df is the most columns, a whole number up to {_MOST_COLUMNS}: 2 or more for a cycle, 3 for a surface."
        )
    if period is not None and not 0 < period < math.inf:
        raise FeatureError("The period must be a positive number, as in s(hour, period=24).")
    if "shape" in options and shape not in SHAPES:
        raise FeatureError(f"The shape must be one of {listing([repr(each) for each in SHAPES])}, in quotes.")
    if len(inputs) + (period is not None) + (shape is not None) > 2:
        raise FeatureError("A shape or a period is for a curve in one input, and a cycle has no shape. Leave one out.")

    if rows is None:
        margins = [Margin(apply("isna", x.args[0]) if nodes.is_text(x) else x) for x in inputs]
    elif period is not None:
        margins = [rows.ask(_cycle, inputs[0], period, int(df or 2 * _HARMONICS) // 2)]
    else:
        knots = int((df + 1) ** (1 / len(inputs)) + 1e-9) if df else _KNOTS if len(inputs) == 1 else _SURFACE_KNOTS
        margins = [rows.ask(_margin, x, knots) for x in inputs]
    if any(isinstance(margin, Levels) for margin in margins) and (options or len(inputs) > 1):
        raise FeatureError("A category stands alone in s, with no option. For a curve for each level, write s(x):g.")
    label = _label(written) if period is None else f"s({text(written[0])}, period={period:g})"
    return Smooth(label, tuple(margins), "curve" if len(inputs) == 1 else "surface", shape)


def random_intercept(category: Node, rows: Questions | None) -> Smooth:
    if category.op in ("/", "*", "+") or category.constant is not None:
        raise FeatureError(ONE_GROUP)
    margins = smooth_of([category], {}, None, [category]).margins if rows is None else (rows.ask(_levels, category),)
    return Smooth(f"(1 | {text(category)})", margins)


def _as_number(x: Node, learner: Learner) -> Node:
    return apply("days", x) if learner.kind(x) in ("date", "duration") else x


def _margin(x: Node, count: int, learner: Learner) -> Margin:
    if learner.kind(x) in ("text", "category"):
        return _levels(x, learner)
    x = _as_number(x, learner)
    knots = unless_refused(lambda: find_knots(x, count, learner)) or learner.distinct(x, count)
    if len(knots) < 2:
        raise DataError(f"{text(x)} is {knots[0]:g} on every row, so it has no curve. Leave it out.")
    if not all(1e-100 < high - low < 1e100 for low, high in itertools.pairwise(knots)):  # Their cubes must be doubles.
        raise DataError(f"The values of {text(x)} are too large or too close for a spline. Use other units.")
    return _centred(Cubic(x, tuple(knots)), learner)


def _cycle(x: Node, period: float, harmonics: int, learner: Learner) -> Margin:
    return Cycle(_as_number(x, learner), period, harmonics)


def _levels(category: Node, learner: Learner) -> Margin:
    return Levels(category, tuple(learner.levels(category)))


def _centred(margin: Knotted, learner: Learner) -> Margin:
    values = margin.at_knots()
    spans = (values.max(axis=0) - values.min(axis=0)).tolist()
    means = learner.means(margin.uncentred(), values[0].tolist())
    return dataclasses.replace(margin, centres=tuple(map(rounded_to, means, (1e-6 * span for span in spans))))


def table_smooths(names: Sequence[str], rows: Questions | None) -> list[Smooth]:
    """A suitable smooth for each column as it stands, or several for a date. An id or a constant gets none."""
    if rows is None:
        return [Smooth(_label([x]), (Margin(apply("isna", x)),)) for x in map(nodes.column, names)]
    most = min(max(_TABLE_COLUMNS // max(len(names), 1), 8), _TABLE_KNOTS)
    found = (pair for name in names for pair in rows.ask(_table_margins, nodes.column(name), most, None))
    return [Smooth(_label([x]), (margin,)) for x, margin in found]


def table_pairs(names: Sequence[str], rows: Questions | None) -> list[Smooth]:
    if rows is None:
        return table_smooths(names, None)
    found = (rows.ask(_table_margins, nodes.column(name), _PAIR_KNOTS, _PAIR_LEVELS) for name in names)
    return [Smooth("pairs(.)", tuple(margin for own in found for _, margin in own), "pairs")]


def pair_of(first: Margin, second: Margin) -> Smooth:
    # A category comes first, so that the pair prints as a curve for each level.
    margins = tuple(sorted((first, second), key=lambda margin: not isinstance(margin, Levels)))
    return Smooth(_label([shown_input(margin) for margin in (first, second)]), margins, "pair")


def shown_input(margin: Margin) -> Node:
    """The margin's input, without what fills its gaps."""
    return margin.x.args[0] if isinstance(margin, Levels) and margin.x.op == "coalesce" else margin.x


def variance_name(margin: Margin) -> str:
    """A random intercept's key among the variances, where "residual" is taken."""
    return "`residual`" if (name := name_of(shown_input(margin))) == "residual" else name


def _table_margins(x: Node, knots: int, most_levels: int | None, learner: Learner) -> list[tuple[Node, Margin]]:
    kind = learner.kind(x)
    if (present := learner.where_present(x)) is None:
        return []
    found: dict[Node, Margin | None] = {}
    if kind == "text":
        found[x] = _common_levels(apply("coalesce", x, nodes.label("")), most_levels, learner)
    elif kind == "category":
        filler = number(present.quantiles(x, [0.0])[0] - 1)
        found[x] = _common_levels(apply("coalesce", x, filler), most_levels, learner)
    else:
        values = _as_number(x, learner)
        found[values] = line = _broken(values, knots, present, learner)
        span = line.knots[-1] - line.knots[0] if kind == "date" and isinstance(line, Broken) else 0
        for part in (apply(name, x) for name, days in _DATE_PARTS.items() if span >= days):
            if len(present.distinct(part, 2)) > 1:  # Otherwise its only other level would be the gaps.
                found[part] = _common_levels(apply("coalesce", part, number(-1)), most_levels and 24, learner)
    return [(shown, margin) for shown, margin in found.items() if margin is not None]


def _common_levels(category: Node, most: int | None, learner: Learner) -> Margin | None:
    counts = unless_refused(lambda: learner.levels(category)) or {}
    if not 1 < len(counts) <= max(learner.rows / 2, min(10, learner.rows - 1)):
        return None
    common = set(sorted(counts, key=counts.__getitem__, reverse=True)[:most])
    return Levels(category, tuple(level for level in counts if level in common))


def _broken(x: Node, most: int, present: Learner, learner: Learner) -> Margin | None:
    """Knots at even quantiles. Where ties merge those, finer ones make up their number."""
    most, steps = min(most, max(present.rows // 8, 4)), 8 * (most - 1)
    values = present.quantiles(x, [_TAIL + (1 - 2 * _TAIL) * i / steps for i in range(steps + 1)])
    knots = {values[round(i * steps / (most - 1))] for i in range(most)}
    others = sorted(set(values) - knots) if len(knots) > 1 else present.distinct(x, 2)
    room = min(most - len(knots), len(others))
    ordered = sorted(knots | {others[(2 * i + 1) * len(others) // (2 * room)] for i in range(room)})
    gaps = [high - low for low, high in itertools.pairwise(ordered)]
    if len(set(values)) > most:  # A value that many rows share must stay a knot.
        nearest = map(min, zip([gaps[0], *gaps], [*gaps, gaps[-1]], strict=True))
        ordered = [
            knot if values.count(knot) > 2 else rounded_to(knot, gap / 20)
            for knot, gap in zip(ordered, nearest, strict=True)
        ]
    has_gaps = present.rows < learner.rows
    if len(ordered) < 2 and not has_gaps:
        return None
    return _centred(
        Broken(x, tuple(ordered), (), min(ordered, key=lambda knot: abs(knot - values[steps // 2])), has_gaps), learner
    )
