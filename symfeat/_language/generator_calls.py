"""Calls of generators: their arguments checked, and a record of what they make."""

import functools
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from symfeat._errors import DataError, FeatureError
from symfeat._language import categories, generators, learned, nodes, smooths
from symfeat._language.blocks import Generated
from symfeat._language.categories import Indicators, Level
from symfeat._language.learned import Questions
from symfeat._language.limits import MAX_DEGREE, MAX_TERMS, check_term_count
from symfeat._language.margins import Broken, Cubic, through
from symfeat._language.nodes import ONE, ZERO, Node
from symfeat._language.printing import ATOM, text
from symfeat._language.smooths import Smooth
from symfeat._language.values import Keyword, Value, category, flattened, level, single, whole_number

_BY_DEGREE: dict[str, Callable[[Sequence[Node], int], list[Node]]] = {
    "poly": generators.poly,
    "polykernel": generators.polykernel,
    "powers": generators.powers,
    "interactions": generators.interactions,
    "legendre": functools.partial(generators.orthogonal, "legendrep"),
    "chebyshev": functools.partial(generators.orthogonal, "chebyshevt"),
}
# Each generator, with its usage.
GENERATORS = {name: f"{name}(3) or {name}(a, b, 3)" for name in _BY_DEGREE} | {
    "fourier": "fourier(t, 3) or fourier(t, 3, period=12)",
    "expand": "expand((a + b)**3)",
    "scale": "scale(x), or scale(_) for every input",
    "spline": "spline(x, 4), spline(x, df=4) or spline(x, knots=(1, 5, 20))",
    "onehot": 'onehot(g), onehot(g, ref="b") or onehot(g, min_count=20)',
    "cut": "cut(x, 20, 40) or cut(x, 20, 40, ref=30)",
    "impute": "impute(x), or impute(_) for every input",
    "interp": "interp(x, knots=(1, 5, 20), values=(0, 3, 4))",
    "rbf": "rbf(10) or rbf(a, b, 10)",
}
# These combine their inputs, so that a `_` among those stands for all the inputs at once.
CROSSING = ("poly", "polykernel", "interactions", "legendre", "chebyshev", "rbf")
_NUMBER = re.compile(r"\s*[-+]?[0-9.,]+([eE][-+]?[0-9]+)?\s*")
_OPTIONS = {
    "cut": ("ref",),
    "fourier": ("period",),
    "onehot": ("ref", "min_count"),
    "spline": ("df", "knots", "values"),
    "interp": ("knots", "values"),
}


@dataclass
class GeneratorCalls:
    numeric: Sequence[str] | None
    questions: Questions | None
    pi: Node
    inputs: dict[str, None]  # those met so far, shared with the caller to keep the order of first appearance
    takes_all: bool = False
    needs: str = ""
    levels: dict[Node, tuple[Level, ...]] = field(default_factory=dict)
    # The last three describe the term that is being read.
    generated: list[Generated] = field(default_factory=list)
    baselines: set[nodes.TermKey] = field(default_factory=set)
    last_indicators: Indicators | None = None

    def start_term(self) -> None:
        self.generated, self.baselines, self.last_indicators = [], set(), None

    def all_inputs(self, taker: str) -> list[Node]:
        self.takes_all = True
        if self.numeric is None:
            self.needs = f"{taker} takes all the inputs, which are not known yet. Give inputs=, or call bind(data)."
            return [nodes.column("_")]
        if not self.numeric:
            raise DataError(f"There is no numeric input for {taker} to take. Name the inputs, or add a column.")
        self.inputs.update(dict.fromkeys(self.numeric))
        return [nodes.column(name) for name in self.numeric]

    def call(self, name: str, args: list[Value]) -> Value:
        usage = f"Write {GENERATORS[name]}."
        options = {arg.name: arg.value for arg in args if isinstance(arg, Keyword)}
        for option in options:
            if option not in _OPTIONS.get(name, ()):
                raise FeatureError(f"{name} has no option {option!r}. {usage}")
        given = [arg for arg in args if not isinstance(arg, Keyword)]
        if len(given) + len(options) < len(args):
            raise FeatureError(f"{name} has an option twice. {usage}")
        if name == "interp" or "values" in options:
            return _tabulated(name, given, {arg.name: arg for arg in args if isinstance(arg, Keyword)})
        if name == "spline" and len(options) > 1:
            raise FeatureError(f"spline takes df or knots, but not both. {usage}")
        given += [options[size] for size in ("df", "knots") if size in options]
        if not given:
            raise FeatureError(f"{name} needs arguments. {usage}")
        if any(node.op == "parameter" for node in nodes.postorder(arg for arg in given if isinstance(arg, Node))):
            raise FeatureError(f"{name} takes columns, but here it has a name that is none. Check the spelling.")
        if name == "expand":
            return generators.expand(flattened(given))
        if name == "cut":
            x, edges = single(given[0], name), [level(edge, "An edge of cut") for edge in given[1:]]
            ref = level(options["ref"], "ref") if options else None
            return self._indicators(name, x, categories.cut(x, edges, ref))
        if name == "onehot" and len(given) == 1 and self.last_indicators and given[0] is self.last_indicators.terms:
            if options:
                raise FeatureError("These are indicators already. Leave out the option, or give ref to cut itself.")
            return given[0]
        if name in ("scale", "impute", "onehot"):
            term = (category if name == "onehot" else single)(given[0], name)
            if len(given) > 1 or term.constant is not None:
                raise FeatureError(f"{name} cannot take these arguments. {usage}")
            return self._onehot(term, **options) if name == "onehot" else self._one_learned(name, term)
        return self._sized(name, given, next((arg for arg in args if isinstance(arg, Keyword)), None))

    def smooth(self, name: str, args: list[Value]) -> Smooth:
        """Read a call of s, or (1 | g)."""
        options = {arg.name: arg.value for arg in args if isinstance(arg, Keyword)}
        inputs = [category(arg, "s") for arg in args if not isinstance(arg, Keyword)]
        if name == "s":
            calls = {
                own.columns[0]: nodes.verbatim(f"{own.generator}({text(own.inputs[0])})", ATOM)
                for own in self.generated
                if own.generator in ("scale", "impute")
            }
            written = [nodes.substituted(x, calls) for x in inputs]
            return smooths.smooth_of(inputs, options, self._rows("s"), written)
        if len(args) != 1 or options:
            raise FeatureError("After the | comes one column, as in (1 | g).")
        return smooths.random_intercept(inputs[0], self._rows("A random intercept"))

    def whole_table(self, name: str, columns: Sequence[str] | None) -> list[Smooth]:
        """Read s(.) or pairs(.), for these columns if they are known."""
        self.takes_all = True
        if columns is None:
            self.needs = f"{name} takes all the columns, which are not known yet. Call bind(data); fit binds by itself."
        self.inputs.update(dict.fromkeys(columns or ()))
        find = smooths.table_smooths if name == "s" else smooths.table_pairs
        return find(["_"] if columns is None else columns, self._rows(name))

    def _sized(self, name: str, given: Sequence[Value], option: Keyword | None) -> list[Node]:
        """Call a generator that takes some inputs and then a number."""
        *given, last = given
        misplaced = any(isinstance(arg, Node) and arg.constant is not None for arg in given)
        if misplaced or not isinstance(last, Node) or last.constant is None:
            raise FeatureError(f"{name} takes inputs or expressions, then one number. Write {GENERATORS[name]}.")
        variables = [term for term in dict.fromkeys(flattened(given)) if term is not ONE]
        variables = variables if given else self.all_inputs(name)
        if name == "fourier":
            harmonics = whole_number(last, "The number of harmonics", 1, MAX_TERMS // 2)
            return generators.fourier(variables, harmonics, option and single(option.value, name), self.pi)
        if option and option.name == "knots":
            knots = _knots(option)
            check_term_count(len(variables) * (len(knots) - 1))
            return [term for x in variables for term in self._spline(x, knots)]
        if name in _BY_DEGREE:
            return _BY_DEGREE[name](variables, whole_number(last, "The degree", 0, MAX_DEGREE))
        columns = whole_number(last, "The number of columns", 1, MAX_DEGREE)
        if (rows := self._rows(name)) is None:
            return variables
        if name == "rbf":
            return self._record(name, variables, rows.ask(learned.rbf, tuple(variables), columns))
        return [term for x in variables for term in self._spline(x, rows.ask(learned.find_knots, x, columns + 1))]

    def _spline(self, x: Node, knots: Sequence[float]) -> list[Node]:
        return self._record("spline", [x], learned.spline_on(x, knots))

    def _rows(self, user: str) -> Questions | None:
        if self.questions is None and not self.needs:
            self.needs = f"{user} learns from data. Use the map that bind(training data) returns; fit binds by itself."
        return self.questions

    def _record(self, generator: str, inputs: Sequence[Node], columns: list[Node]) -> list[Node]:
        self.generated.append(Generated(generator, tuple(inputs), tuple(columns)))
        return columns

    def _one_learned(self, name: str, term: Node) -> Node:
        if (rows := self._rows(name)) is None:
            return term if name == "scale" else nodes.apply("coalesce", term, ZERO)
        return self._record(name, [term], [rows.ask(learned.scale if name == "scale" else learned.impute, term)])[0]

    def _onehot(self, term: Node, ref: Node | None = None, min_count: Node | None = None) -> list[Node]:
        least = 0 if min_count is None else whole_number(min_count, "min_count", 1, 10**15)
        first = None if ref is None else categories.level_of(level(ref, "ref"))
        if (rows := self._rows("onehot")) is None:
            return [nodes.apply("isna", term.args[0]) if nodes.is_text(term) else term]
        levels = rows.ask(learned.grouping, term, first, least)
        if known := levels.known:
            self.levels[term] = known
        return self._indicators("onehot", term, categories.onehot(term, levels))

    def category(self, column: Node) -> list[Node]:
        """The indicators of a column that nobody called a category, so that it may be numbers with a slip in them."""
        terms = self._onehot(column)
        levels = [level for level in self.levels.get(column, ()) if isinstance(level, str)]
        words = [level for level in levels if not _NUMBER.fullmatch(level)]
        if 0 < 10 * len(words) < len(levels):
            raise DataError(
                f"{text(column)} has text such as {words[0]!r} among its numbers. If it is a number, mend those cells. "
                f"If it is a category of {len(levels):,} levels, write C({text(column)})."
            )
        return terms

    def indicators_by_level(self, column: Node) -> tuple[tuple[str, Node], ...]:
        """Each level's name and indicator, or none until there is data."""
        if (rows := self._rows("A constant for each level")) is None:
            return ()
        levels = rows.ask(learned.grouping, column, None, 0).kept
        names = (level if isinstance(level, str) else text(nodes.number(level)) for level in levels)
        return tuple(zip(names, self._onehot(column), strict=True))

    def _indicators(self, generator: str, value: Node, found: Indicators) -> list[Node]:
        self.baselines.add(nodes.term_key(found.baseline))
        self.last_indicators = found
        return self._record(generator, [value], found.terms)


def _tabulated(name: str, given: Sequence[Value], options: Mapping[str, Keyword]) -> Node:
    """A curve through some values at some knots, which is how a fitted smooth prints."""
    usage = f"Write {name}(x, knots=(1, 5, 20), values=(0, 3, 4)), with a value for each knot."
    if len(given) != 1 or options.keys() != {"knots", "values"}:
        raise FeatureError(usage)
    knots, values = _knots(options["knots"]), [options["values"].value, *options["values"].rest]
    if len(values) != len(knots):
        raise FeatureError(usage)
    x = single(given[0], name)
    if name == "spline":
        return through(Cubic(x, tuple(knots)), values)
    # A gap stays a gap here.
    return nodes.substituted(through(Broken(x, tuple(knots)), values), {nodes.apply("coalesce", x, ZERO): x})


def _knots(option: Keyword) -> list[float]:
    given = (option.value, *option.rest)
    knots = [knot.constant for knot in given if knot.constant is not None]
    if len(knots) < max(2, len(given)):
        raise FeatureError("The knots are two or more numbers, and include the ends: spline(x, knots=(1, 5, 20)).")
    if len(knots) > MAX_DEGREE + 1:
        raise FeatureError(f"The number of columns passes the limit of {MAX_DEGREE:,}. Give fewer knots.")
    gaps = [high - low for low, high in itertools.pairwise(knots)]
    if not all(gap > 0 for gap in gaps):
        raise FeatureError("The knots must rise from left to right, as in spline(x, knots=(1, 5, 20)).")
    if not all(1e-100 < gap < 1e100 for gap in gaps):  # Their cubes must be doubles.
        raise FeatureError("The gaps between knots must be from 1e-100 to 1e100. Use other units.")
    return knots
