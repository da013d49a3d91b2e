"""The `Formula` that users print."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from symfeat._checks import check_choice, check_count
from symfeat._data.adapters import as_table
from symfeat._data.table import Label
from symfeat._engine.choice import map_size
from symfeat._engine.missing import with_missing
from symfeat._engine.signature import Signature
from symfeat._errors import FeatureError, Option, SymfeatError, listing, warn
from symfeat._export.routine import Routine
from symfeat._formula.export import exported, exported_values
from symfeat._formula.folding import Folding
from symfeat._formula.lines import Line, filled, slot
from symfeat._formula.plus_minus import Errors, with_errors
from symfeat._formula.slopes import differentiated
from symfeat._formula.sums import ALL_DIGITS, FORMS, Score, Sum, rounded
from symfeat._formula.template import Template
from symfeat._language import nodes
from symfeat._language.calculus import derivatives
from symfeat._language.latex import Latex, aligned, fits_a_line
from symfeat._language.nodes import Node
from symfeat._language.printing import Style, text
from symfeat._rows.domain import Domain
from symfeat._rows.inputs import Inputs

MOST_TERMS_RENDERED = 300  # a notebook's typesetter chokes on more


@dataclass(frozen=True, repr=False)
class Formula:
    """A model as mathematics, from `model.formula` or `FeatureMap.formula`.

    It prints with the fewest digits that keep the fit, and a notebook typesets it.

    Examples
    --------
    >>> print(sf.fit("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [3.1, 4.9, 7.2, 8.8, 11.1]}).formula)
    y = 1.05 + 1.99*x
    """

    _lines: tuple[Line, ...]
    _scores: tuple[Score, ...]
    _inputs: Inputs
    _domain: Domain = dataclasses.field(default_factory=Domain)
    # For each score, those of each form that has any. Most formulas are never asked for them.
    _find_errors: Callable[[], tuple[tuple[Errors, ...], ...]] = dataclasses.field(default=tuple, compare=False)
    _folding: Folding | None = None  # for the first score, if it has smooths
    _offsets: tuple[Node, ...] = ()

    def text(self, *, digits: int | None = None, form: str | None = None, errors: bool = False) -> str:
        """The formula as text, whose right side is valid in the language of terms.

        It has one line, or one for each of more than two classes, or for each equation and starting value of a system.

        Parameters
        ----------
        digits : int, optional
            The significant digits of each fitted number. By default they are the fewest that keep the fit.
            Too few get a warning, as does a form that loses the fit.
        form : {"plain", "centred", "factored", "short"}, optional
            The terms as written; powers of (x - centre); products (x - a)(x - b)...; or each smooth by its name alone,
            which is only for reading. By default it is "plain", unless another needs clearly fewer digits.
            An equation keeps the form that it was written in.
        errors : bool, default False
            Give each fitted number its standard error, as in (212.7 ± 6.9). That too is only for reading.

        Examples
        --------
        >>> model = sf.fit("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [3.1, 4.9, 7.2, 8.8, 11.1]})
        >>> model.formula.text(errors=True)
        'y = (1.05 ± 0.20) + (1.990 ± 0.060)*x'
        """
        scores = self._printed(digits, form, errors, Style())
        rights = [(line, text(filled(line.shown, scores))) for line in self._lines]
        return "\n".join(
            f"{line.left_text()} = {f'({right})' if line.shown.op == '>=' else right}" for line, right in rights
        )

    def latex(
        self,
        *,
        digits: int | None = None,
        form: str | None = None,
        symbols: Mapping[str, str] | None = None,
        errors: bool = False,
    ) -> str:
        r"""The formula as LaTeX for maths mode. It needs only amsmath, and a long one breaks over aligned lines.

        Parameters
        ----------
        digits, form, errors
            As in `text`.
        symbols : dict, optional
            Your own LaTeX for any column, as in {"weight": "w"}.

        Examples
        --------
        >>> print(sf.FeatureMap("1, sqrt(x)").formula([1, 2]).latex())
        y = 1 + 2\,\sqrt{x}
        """
        count, letter = len(self._scores), r"\eta" if self._folding else "s"
        letters = {slot(i).value: f"{letter}_{{{i + 1}}}" if count > 1 else letter for i in range(count)}
        style, rows = Latex({**self._inputs.respelt(checked_symbols(symbols)), **letters}), []
        scores = self._printed(digits, form, errors, style)
        equation = style.abbreviated if errors or isinstance(self._scores[0].plain, Template) else style.equation
        for line in self._lines:
            left, right = line.left_latex(style), filled(line.shown, scores)
            if line.shown.op == "input" or fits_a_line(left + style.pieces([right])[0].text):
                rows += equation(left, right)
            else:
                # A sum cannot break inside brackets, so it gets a letter and lines of its own.
                rows += style.equation(left, line.shown)
                for name in filter(letters.__contains__, nodes.input_names([line.shown])):
                    rows += equation(letters[name], filled(nodes.column(name), scores))
        return aligned(rows)

    def sympy(self) -> Any:
        """The right side as a SymPy expression, at full precision. More than two classes give a column of scores.

        A system gives a list of equations, in which a state or a forcing is a function of the time.

        Examples
        --------
        >>> sf.FeatureMap("x, sin(x)").formula([2.5, -1]).sympy()
        2.5*x - sin(x)
        """
        import sympy

        from symfeat._language.symbolic import to_sympy

        scores = [score.shortest().node() for score in self._scores]
        results = [to_sympy(filled(line.value, scores)) for line in self._lines]
        return results[0] if len(results) == 1 else sympy.Matrix(results)

    def diff(self, name: str) -> "Formula":
        """The partial derivative, as another formula. A step has the slope 0, even where it jumps.

        Parameters
        ----------
        name : str
            The input to differentiate in. It must be a number, and not a category, true or false, or a date.

        Examples
        --------
        >>> print(sf.FeatureMap("x**2, sin(x)").formula([3, 1]).diff("x"))
        d y/d x = 6*x + cos(x)
        """
        name = self._inputs.spelling(str(name))
        if name not in self._inputs.names:
            raise FeatureError(f"The formula has no input {name!r}. Its inputs are {listing(self._inputs.names)}.")
        signature = Signature.of(self._terms)
        if name in signature.as_date:
            raise FeatureError(f"The input {name!r} is a date. For a slope, fit on a column that counts the days.")
        if name in signature.as_text or name in self._inputs.column_levels:
            raise FeatureError(f"The input {name!r} is a category, so the formula has no slope in it.")
        if self._domain.kinds.get(name) == "category":
            raise FeatureError(f"The input {name!r} is true or false, so it has no slope. Predict at each value.")
        count = len(self._scores)
        seeds = {nodes.column(name): nodes.ONE} | {slot(i): slot(count + i) for i in range(count)}
        slopes = derivatives([line.value for line in self._lines], seeds)
        if nodes.ZERO in slopes:
            raise SymfeatError("A perceptron's decision is a step, which has no slope. Fit Logistic() instead.")
        lines = tuple(
            dataclasses.replace(line, shown=slope, value=slope, derivatives=(*line.derivatives, name))
            for line, slope in zip(self._lines, slopes, strict=True)
        )
        scores = self._scores + tuple(differentiated(score, name) for score in self._scores)
        return dataclasses.replace(self, _lines=lines, _scores=scores, _find_errors=tuple)

    def evaluate(self, data: Any) -> Any:
        """An array of the right side on each row, at full precision. Several classes or targets have a column each.

        Parameters
        ----------
        data : table, array or path
            Rows in any form that `fit` takes.

        Examples
        --------
        >>> sf.FeatureMap("1, x**2").formula([1, 3]).evaluate({"x": [1, 2]})
        array([ 4., 13.])
        """
        table, sums = as_table(data), self._nested_sums()
        outputs = tuple(with_missing(filled(line.value, sums), self._terms) for line in self._lines)
        values = self._inputs.map_rows(
            table,
            nodes.input_names(outputs),
            functools.partial(self._inputs.computed, outputs, map_size(self._terms), None),
        )
        return values[:, 0] if len(outputs) == 1 else values

    __call__ = evaluate

    def export(
        self,
        to: str,
        *,
        name: str | None = None,
        dialect: str | None = None,
        cells: Mapping[str, str] | None = None,
        label: Label | None = None,
    ) -> str:
        """Source code that computes the formula at full precision. A logistic model exports its probability.

        Parameters
        ----------
        to : {"c", "python", "sql", "excel"}
            The language. Only "python" can hold the solver of an implicit law or of differential equations.
        name : str, optional
            The name of the function in C or Python, by default "predict". It has an argument for each input.
        dialect : {"sqlite", "duckdb", "postgres", "ansi"}, optional
            The kind of database, which "sql" requires.
        cells : dict, optional
            Each input's cell for "excel", as in {"weight": "E2"}. By default they are A2, B2, and so on.
        label : str or number, optional
            One of more than two classes, or of several targets. Without it only "python" serves, with a column each.

        Examples
        --------
        >>> print(sf.FeatureMap("1, x").formula([1, 2]).export("excel", cells={"x": "B2"}))
        =IF(ISNUMBER(B2),1 + 2*B2,NA())
        """
        outputs = exported_values(to, self._lines, self._nested_sums(), label)
        routine = Routine.of_model(outputs, self._terms, self._inputs, self._domain)
        return exported(to, routine, name=name, dialect=dialect, cells=self._inputs.respelt(cells))

    @property
    def _terms(self) -> tuple[Node, ...]:
        """The terms, and any offset."""
        return (*self._scores[0].plain.terms, *self._offsets)

    def _nested_sums(self) -> list[Node]:
        return [score.stable.nested() for score in self._scores]

    def boundary(self) -> "Equation":
        """Where the score of a classifier of two classes is 0, as an equation.

        Its leading weight is 1, unless the model has a smooth or an offset.

        Examples
        --------
        >>> data = {"x": [1, 2, 3, 4, 5, 6], "y": [0, 0, 1, 0, 1, 1]}
        >>> print(sf.fit("y ~ x", data, method="logistic").formula.boundary())
        x = 3.5
        """
        if len(self._scores) > 1 or self._scores[0].boundary is None:
            raise SymfeatError(
                "Only a model of two classes has one decision boundary. Fit Logistic(), Perceptron(), or least "
                "squares on a target of -1 and 1; with more classes, fit one against the rest."
            )
        return Equation(self._scores[0].boundary, self._folding, self._offsets)

    def _printed(self, digits: int | None, form: str | None, errors: bool, style: Style) -> list[Node]:
        check_choice("form", form, *FORMS, "short", None)
        check_choice("errors", errors, True, False)
        is_short, form = form == "short", None if form == "short" else form
        if errors:
            return self._printed_with_errors(_checked(digits), form, style)
        sums = [score.shortest(_checked(digits)) if form is None else getattr(score, form) for score in self._scores]
        if self._folding:
            sums[0] = self._folding.folded(sums[0], digits, style, is_short)
        for total in sums:
            digits_for(total, digits)  # which warns if they are too few
        return [total.node(digits) if digits else total.shortened() for total in sums]

    def _printed_with_errors(self, digits: int | None, form: str | None, style: Style) -> list[Node]:
        if not (known := self._find_errors()):
            raise SymfeatError(
                "This formula has no standard errors, as it is a derivative, is of a penalised, sparse or "
                "perceptron fit, or is made from weights that you gave. Leave out ",
                Option("errors", True),
                ".",
            )
        if self._folding:
            return [self._folding.with_errors(self._scores[0].plain, known[0][0].sizes, digits, style)]
        printed = []
        for score, choices in zip(self._scores, known, strict=True):
            by_terms = {errors.terms: errors for errors in choices}
            forms = [score.shortest(), score.plain] if form is None else [getattr(score, form)]
            if (total := next((total for total in forms if total.terms in by_terms), None)) is None:
                raise SymfeatError(f"The errors of the {form} form are not known. Leave out ", Option("form"), ".")
            digits_for(total, digits)  # which warns if they are too few
            printed.append(with_errors(total, by_terms[total.terms], digits))
        return printed

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_find_errors": functools.partial(tuple, self._find_errors())}

    def __str__(self) -> str:
        return self.text()

    __repr__ = __str__

    def _repr_latex_(self) -> str | None:
        terms = sum(len(score.plain.terms) for score in self._scores)
        terms -= sum(len(block.terms) for block in self._folding.blocks if block.smooth) if self._folding else 0
        return f"$\\displaystyle {self.latex(form='short')}$" if terms <= MOST_TERMS_RENDERED else None


@dataclass(frozen=True, repr=False)
class Equation:
    """A decision boundary, from `Formula.boundary`. It prints, and a notebook typesets it.

    Examples
    --------
    >>> print(sf.FeatureMap("1, x1**2, x2**2").formula([-3, 5, 5]).boundary())
    x1**2 + x2**2 = 0.6
    """

    _zero: Sum
    _folding: Folding | None
    _offsets: tuple[Node, ...]

    def text(self, *, digits: int | None = None) -> str:
        """The equation as text.

        Parameters
        ----------
        digits
            As in `Formula.text`.

        Examples
        --------
        >>> sf.FeatureMap("1, x1, x2").formula([-3, 2, 1]).boundary().text()
        'x1 + 0.5*x2 = 1.5'
        """
        return " = ".join(map(text, self._printed(digits, Style())))

    def latex(self, *, digits: int | None = None, symbols: Mapping[str, str] | None = None) -> str:
        r"""The equation as LaTeX for maths mode. It needs only amsmath.

        Parameters
        ----------
        digits, symbols
            As in `Formula.latex`.

        Examples
        --------
        >>> print(sf.FeatureMap("1, x1, x2").formula([-3, 2, 1]).boundary().latex())
        x_{1} + 0.5\,x_{2} = 1.5
        """
        left, right = self._printed(digits, style := Latex(checked_symbols(symbols)))
        rows = style.wrapped(left)
        rows[-1] += f" = {style.pieces([right])[0].text}"
        return aligned([("", rows[0]), *(("", rf"\quad {row}") for row in rows[1:])])

    def sympy(self) -> Any:
        """The equation as a SymPy `Eq`, at full precision.

        Examples
        --------
        >>> sf.FeatureMap("1, x1, x2").formula([-3, 2, 1]).boundary().sympy()
        Eq(x1 + 0.5*x2, 1.5)
        """
        import sympy

        from symfeat._language.symbolic import to_sympy

        return sympy.Eq(*map(to_sympy, self._sides(self._zero, ALL_DIGITS)), evaluate=False)

    def _printed(self, digits: int | None, style: Style) -> tuple[Node, Node]:
        zero = self._folding.folded(self._zero, _checked(digits), style, False) if self._folding else self._zero
        return self._sides(zero, digits_for(zero, digits))

    def _sides(self, zero: Sum, digits: int) -> tuple[Node, Node]:
        pairs = [*zip(rounded(zero.weights, digits), zero.terms, strict=True), *((1.0, each) for each in self._offsets)]
        left = nodes.total(nodes.weighted(weight, term) for weight, term in pairs if weight and term.constant is None)
        return left, nodes.number(-sum(weight * term.constant for weight, term in pairs if term.constant is not None))

    def __str__(self) -> str:
        return self.text()

    __repr__ = __str__

    def _repr_latex_(self) -> str | None:
        return f"$\\displaystyle {self.latex()}$" if len(self._zero.terms) <= MOST_TERMS_RENDERED else None


def _checked(digits: int | None) -> int | None:
    if digits is not None:
        check_count("digits", digits, 1, ALL_DIGITS)
    return digits


def checked_symbols(symbols: object) -> Mapping[str, str]:
    if symbols is not None and not (isinstance(symbols, Mapping) and all(isinstance(s, str) for s in symbols.values())):
        raise SymfeatError(f'symbols must be a dict from columns to LaTeX, such as {{"weight": "w"}}, not {symbols!r}.')
    return symbols or {}


def digits_for(total: Sum, wanted: int | None) -> int:
    digits = _checked(wanted) or total.digits
    if not total.keeps_fit(digits):
        enough = total.keeps_fit(total.digits)
        remedy = f"It needs {total.digits}." if enough else "No number of digits is enough; use another form."
        warn(f"At {digits} digits this formula is not the fitted model. {remedy}")
    return digits
