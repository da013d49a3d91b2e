"""The `Formula` that users print."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from symfeat._compiler.inputs import Inputs
from symfeat._errors import warn
from symfeat._formula.sums import ALL_DIGITS, FORMS, Score, Sum
from symfeat._language.functions import COMPARISONS
from symfeat._language.latex import Latex
from symfeat._language.nodes import Node
from symfeat._language.printing import text
from symfeat._solvers.methods import check_choice, check_count

MOST_TERMS_RENDERED = 300  # a notebook's typesetter chokes on more


@dataclass(frozen=True, repr=False)
class Formula:
    """A model as mathematics. It prints with the fewest digits that keep the fit."""

    _score: Score
    _target: Node
    _inputs: Inputs

    def text(self, *, digits: int | None = None, form: str | None = None) -> str:
        """One line whose right-hand side is valid in the language of terms.

        `digits` is the significant digits of each weight. `form` is "plain" for the terms as written, "centred" for
        powers of (x - centre), or "factored". Either warns if the result no longer keeps the fit.
        """
        left = text(self._target)
        return f"{f'({left})' if self._target.op in COMPARISONS else left} = {text(self._right(digits, form))}"

    def latex(
        self, *, digits: int | None = None, form: str | None = None, symbols: Mapping[str, str] | None = None
    ) -> str:
        """For maths mode, with amsmath. `symbols` gives your own LaTeX for a column, as in {"weight": "w"}."""
        style = Latex(symbols)
        return style.equation(style.pieces([self._target])[0].text, self._right(digits, form))

    def sympy(self) -> Any:
        """The right-hand side as a SymPy expression, with the weights at full precision."""
        from symfeat._language.symbolic import to_sympy

        return to_sympy(self._score.shortest().node())

    def _right(self, digits: int | None, form: str | None) -> Node:
        check_choice("form", form, *FORMS, None)
        if digits is not None:
            check_count("digits", digits, 1, ALL_DIGITS)
        chosen: Sum = self._score.shortest(digits) if form is None else getattr(self._score, form)
        if not chosen.keeps_fit(digits or chosen.digits):
            enough = chosen.keeps_fit(chosen.digits)
            remedy = f"It needs {chosen.digits}." if enough else "No number of digits is enough; use another form."
            warn(f"At {digits or chosen.digits} digits this formula is not the fitted model. {remedy}")
        return chosen.node(digits or chosen.digits)

    def __str__(self) -> str:
        return self.text()

    __repr__ = __str__

    def _repr_latex_(self) -> str | None:
        return f"$\\displaystyle {self.latex()}$" if len(self._score.plain.terms) <= MOST_TERMS_RENDERED else None
