"""A formula as a title: typeset if it can be, else as text, else just described."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from symfeat._errors import counted
from symfeat._formula.formula import Equation, Formula
from symfeat._language.latex import Latex, aligned
from symfeat._language.printing import text
from symfeat._model.fitted import Kernel
from symfeat._model.model import Model, fitted_of
from symfeat._model.system.model import SystemModel
from symfeat.plots._canvas import LITERAL, Axes, room, width, wrapped

_SIZE = 10.0
_MOST_LINES = 4
_RATE = r"\dfrac{\mathrm{d}"
_MOST_WEIGHTS = 30  # more could never fit, and finding their digits takes time


def entitle(ax: Axes, model: Model, *, as_boundary: bool = False) -> None:
    if isinstance(model, SystemModel):
        is_short = len(model.constants) <= _MOST_WEIGHTS
        _set(ax, _description(model), *((model.formula.latex(), model.formula.text()) if is_short else ()), packed=True)
        return
    fitted = fitted_of(model)
    as_boundary = as_boundary and not fitted.smoothing  # A boundary has no short form.
    folded = sum(len(block.terms) - 1 for block in fitted.plan.blocks if block.smooth)
    if isinstance(fitted.body, Kernel) or fitted.body.weights.size - folded > _MOST_WEIGHTS:
        _set(ax, _description(model))
    else:
        formula: Formula | Equation = model.formula.boundary() if as_boundary else model.formula
        options: dict[str, Any] = {} if as_boundary else {"form": "short"}
        _set(ax, _description(model), formula.latex(**options), formula.text(**options))


def entitle_each(ax: Axes, model: Model) -> None:
    """Set as the title what all groups share: the equation with its constants' names, or the method."""
    if isinstance(model, SystemModel) or (constants := (fitted := fitted_of(model)).constants) is None:
        _set(ax, _description(model))
    else:
        style, right = Latex(), constants.with_names(constants.names)
        latex = aligned(style.equation(style.pieces([fitted.target])[0].text, right))
        _set(ax, _description(model), latex, f"{model.target} = {text(right)}")


def _description(model: Model) -> str:
    if model.constants or isinstance(model, SystemModel):
        kind = "A system" if isinstance(model, SystemModel) else "An equation"
        return f"{kind} with {counted(len(model.constants), 'constant')}"
    has_terms = not isinstance(fitted_of(model).body, Kernel)
    return repr(model.method) + f" on {counted(len(model.features), 'term')}" * has_terms


def _set(ax: Axes, description: str, latex: str = "", plain: str = "", *, packed: bool = False) -> None:
    space = room(ax)
    if latex and 0 < len(lines := _typeset(latex, space, packed)) <= _MOST_LINES:
        ax.set_title("\n".join(lines), fontsize=_SIZE, parse_math=True, usetex=False)
        return
    lines = [line for equation in plain.splitlines() for line in wrapped(equation, _SIZE, space)]
    if not 0 < len(lines) <= _MOST_LINES:
        lines = wrapped(description, _SIZE, space)
    ax.set_title("\n".join(lines), fontsize=_SIZE, **LITERAL)


def _typeset(latex: str, space: float, packed: bool) -> list[str]:
    """Lines of mathtext that fit the space, or none if there are no such. It stops at one line too many."""
    if not latex.isascii() or r"\begin{cases}" in latex:
        return []
    # Mathtext has no environments, overdoes negative spaces, and knows only the long names of some relations.
    latex = re.sub(r"\\(begin|end)\{aligned\}|(?<!\\)&|\\!", "", latex)
    latex = latex.replace(r"\frac{\mathrm{d}", _RATE)
    latex = re.sub(r"\\(le|ge|ne)(?![a-z])", r"\\\1q", latex)
    latex = re.sub(r"(?<=[A-Za-z])\.(?=[A-Za-z])", r".\\!", latex)  # It would put a space in Sepal.Length.
    equations = re.sub(r" \\\\\n\\quad", "", _with_large_fractions(latex)).split(" \\\\\n")
    lines = (f"${line}$" for equation in equations for line in _broken(equation.strip(), space))
    try:
        return list(itertools.islice(_packed(lines, space) if packed else lines, _MOST_LINES + 1))
    except ValueError:
        return []


def _packed(lines: Iterator[str], space: float) -> Iterator[str]:
    """The lines, with short equations side by side. Rates keep apart from starting values."""
    present = next(lines)
    for line in lines:
        both = rf"{present[:-1]},\quad {line[1:]}"
        if line.startswith("${}") or (_RATE in line) != (_RATE in present) or width(both, _SIZE, maths=True) > space:
            yield present
            both = line
        present = both
    yield present


def _broken(equation: str, space: float) -> Iterator[str]:
    """The equation in lines. Mathtext is slow, so each summand is measured once, and the widths are added."""
    line, used = "", 0.0
    for summand in _summands(equation):
        # A sign is spaced as an operator only after something, if only {}.
        if (own := width(f"${{}}{summand}$", _SIZE, maths=True)) > space:
            raise ValueError("A summand is wider than a line.")
        if used + own > space:
            yield line
            line, used = "{}", 0.0
        line += summand
        used += own
    yield line


def _with_large_fractions(latex: str) -> str:
    """Enlarge the outermost fractions, which mathtext would set as in running text, too small to read."""
    depth = 0

    def enlarged(token: re.Match[str]) -> str:
        nonlocal depth
        depth += (token[0] == "{") - (token[0] == "}")
        return r"\dfrac" if token[0] == r"\frac" and not depth else token[0]

    return re.sub(r"\\frac|\\.|[{}]", enlarged, latex)


def _summands(equation: str) -> list[str]:
    """The equation, cut before each sign that is outside all brackets."""
    depth, cuts = 0, [0]
    for token in re.finditer(r"\\.|[({\[]|[)}\]]| [-+] ", equation):
        depth += (token[0] in "({[") - (token[0] in ")}]")
        if depth == 0 and token[0] in (" + ", " - "):
            cuts.append(token.start())
    return [equation[start:stop] for start, stop in zip(cuts, [*cuts[1:], None], strict=True)]
