"""`table`: several models side by side, as in a paper."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from symfeat._checks import check_choice
from symfeat._errors import SymfeatError
from symfeat._language import printing
from symfeat._model.folding import folded_places, lasso_zeros
from symfeat._model.labels import latex_of
from symfeat._model.model import Model, estimates_of, fitted_of, is_system
from symfeat._model.tables import Printout, as_text
from symfeat._model.typesetting import latex_number, latex_text, latex_unit, tabular, to_error

_STARS = (0.1, 0.05, 0.01)
_LEGEND = "* p < 0.1, ** p < 0.05, *** p < 0.01"
_LATEX_LEGEND = r"$^{*}\,p < 0.1$, $^{**}\,p < 0.05$, $^{***}\,p < 0.01$"
_FIGURES = (("R²", "$R^2$", "r2", ".3f"), ("AUC", "AUC", "auc", ".3f"), ("AIC", "AIC", "aic", ".1f"))


class _Cell(NamedTuple):
    text: str = ""
    latex: str = ""

    @classmethod
    def word(cls, text: str) -> "_Cell":
        return cls(text, latex_text(text))

    @classmethod
    def number(cls, digits: str) -> "_Cell":
        return cls(digits, latex_number(digits))


_Line = list[_Cell]
_Entries = dict[object, tuple[_Cell, _Cell]]  # By what it is the same as in other models: a row's name, and a cell.


class SideBySide:
    """What `table` returns, with a column for each model. It prints as aligned text.

    Examples
    --------
    >>> model = sf.fit("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [3.1, 4.9, 7.2, 8.8, 11.1]})
    >>> print(sf.table({"line": model}, stars=True))
    line...1.990***...
    """

    def __init__(self, sections: list[list[_Line]], has_stars: bool) -> None:
        self._sections, self._has_stars = sections, has_stars

    def to_dict(self) -> dict[str, list[str]]:
        """The cells as they print, by column, for `pd.DataFrame` or `pl.DataFrame`. The rows' names are under "".

        Examples
        --------
        >>> model = sf.fit("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [3.1, 4.9, 7.2, 8.8, 11.1]})
        >>> sf.table({"line": model}).to_dict()["line"][:4]
        ['1.05', '(0.20)', '1.990', '(0.060)']
        """
        lines = ([cell.text for cell in line] for section in self._sections for line in section)
        return {head: cells for head, *cells in zip(*lines, strict=True)}

    def latex(self) -> str:
        r"""The table as a `tabular` for text mode. It needs only amsmath.

        Examples
        --------
        >>> model = sf.fit("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [3.1, 4.9, 7.2, 8.8, 11.1]})
        >>> print(sf.table({"line": model}).latex())
        \begin{tabular}{lc}...
        """
        width = len(self._sections[0][0])
        sections = [[[cell.latex for cell in line] for line in section] for section in self._sections]
        body, end = tabular("l" + "c" * (width - 1), *sections).rsplit("\n", 1)
        legend = [rf"\multicolumn{{{width}}}{{l}}{{\footnotesize {_LATEX_LEGEND}}} \\"] * self._has_stars
        return "\n".join([body, *legend, end])

    def __str__(self) -> str:
        head, *sections = ([[cell.text for cell in line] for line in section] for section in self._sections)
        blank = [""] * len(head[0])
        lines = [*head, *sections[0], blank, *sections[1]]
        return "\n".join([*map(str.rstrip, as_text(lines).splitlines()), *[_LEGEND] * self._has_stars])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return Printout(self)._repr_html_()


def table(models: Mapping[str, Model], *, stars: bool = False) -> SideBySide:
    """Set models side by side, with each standard error in brackets below its weight or constant.

    Parameters
    ----------
    models : dict
        Each model under the name of its column.
    stars : bool, default False
        Mark p-values below 0.1, 0.05 and 0.01.

    Returns
    -------
    SideBySide
        It prints. Its `latex()` is for a paper, and its `to_dict()` for a data frame.

    Examples
    --------
    >>> data = {"x": [1, 2, 3, 4, 5], "y": [3.1, 4.9, 7.2, 8.8, 11.1]}
    >>> print(sf.table({"line": sf.fit("x", data, "y"), "parabola": sf.fit("poly(x, 2)", data, "y")}))
             line  parabola
    1        1.05      1.20
           (0.20)    (0.48)
    ...
    """
    check_choice("stars", stars, True, False)
    if not isinstance(models, Mapping) or not models or not all(isinstance(m, Model) for m in models.values()):
        raise SymfeatError('table takes a dict of models under their names, such as {"pooled": a, "within": b}.')
    fits = list(models.values())
    head = [[_Cell(), *(_Cell.word(str(name)) for name in models)]]
    targets = [
        model.targets if is_system(model) else (printing.text(fitted_of(model).target_of_fit),) for model in fits
    ]
    if len(set(targets)) > 1:
        head.append([_Cell(), *(_Cell(", ".join(own), ", ".join(latex_of(own))) for own in targets)])
    weights = _joined([_weights(model, stars) for model in fits])
    figures = _joined(list(map(_blocks, fits))) + _descriptions(fits) + _joined(list(map(_figures, fits)))
    return SideBySide([head, weights, figures], stars)


def _joined(columns: list[_Entries]) -> list[_Line]:
    names = {key: name for own in columns for key, (name, _) in own.items()}
    return [[name, *(own[key][1] if key in own else _Cell() for own in columns)] for key, name in names.items()]


def _weights(model: Model, stars: bool) -> _Entries:
    """Two rows for each weight that a summary lists."""
    estimates = estimates_of(model)
    labels = [*(estimates.labels or estimates.names), *estimates.derived]
    is_hidden = np.zeros(len(labels), bool)
    if not model.constants:
        fitted = fitted_of(model)
        zeros = lasso_zeros(fitted.linear)
        zeros[:, [place for places in folded_places(fitted.plan).values() for place in places]] = True
        is_hidden = zeros.ravel()
    entries: _Entries = {}
    for row, label, latex, hide in zip(model.table, labels, estimates.find_latex(), is_hidden, strict=True):
        if hide:
            continue
        value, error = _Cell.number(to_error(row.value, row.error)), _Cell.number(to_error(row.error, row.error))
        if marks := "*" * sum(stars and row.p < bound for bound in _STARS):
            value = _Cell(value.text + marks, rf"{value.latex}$^{{{marks}}}$")
        # Values in different units do not compare, so they get rows of their own.
        key = row.name, (unit := row.get("unit") or "")
        entries[key] = _Cell(label + f" ({unit})" * bool(unit), latex + f" ({latex_unit(unit)})" * bool(unit)), value
        has_error = not (math.isnan(row.error) or math.isnan(estimates.df))  # A biased fit has no df.
        entries[key, "error"] = _Cell(), _Cell(f"({error.text})", f"({error.latex})") if has_error else _Cell()
    return entries


def _blocks(model: Model) -> _Entries:
    labels = {} if is_system(model) else folded_places(fitted_of(model).plan)
    return {label: (_Cell.word(label), _Cell("yes", "yes")) for label in labels}


def _descriptions(models: list[Model]) -> list[_Line]:
    """How the models were fitted, where that is not all alike and ordinary."""
    described: dict[str, Callable[[Model], str]] = {
        "method": lambda m: repr(m.method).removesuffix("()"),
        "errors": _errors,
    }
    lines = {name: list(map(describe, models)) for name, describe in described.items()}
    ordinary = ({"LeastSquares"}, {"ordinary"})
    return [[_Cell(name, name), *map(_Cell.word, own)] for name, own in lines.items() if set(own) not in ordinary]


def _errors(model: Model) -> str:
    if is_system(model) or (robust := fitted_of(model).robust) is None:
        return "ordinary"
    return robust.kind if robust.clusters is None else f"by {robust.by}" if robust.by else "clustered"


def _figures(model: Model) -> _Entries:
    entries: _Entries = {}
    for text, latex, name, style in (("rows", "rows", "rows", ","), *_FIGURES):
        if (value := getattr(model.report, name)) is not None and not math.isnan(value):
            entries[name] = _Cell(text, latex), _Cell.number(format(value, style))
    return entries
