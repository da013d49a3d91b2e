"""What the user wrote, kept beside the plain terms that it stands for."""

import dataclasses
import itertools
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from symfeat._language import printing
from symfeat._language.nodes import Node, input_names
from symfeat._language.smooths import Smooth


class Generated(NamedTuple):
    """The columns that one call of a generator made, including any that the model leaves out, such as a baseline."""

    generator: str  # scale, impute, spline, rbf, cut or onehot
    inputs: tuple[Node, ...]
    columns: tuple[Node, ...]


@dataclass(frozen=True)
class TermBlock:
    """The terms that one written term gave, such as `spline(x, 4)*onehot(g)` or R's `a:g`.

    The variables of an "interaction" are those that R's notation crosses in it. Those of other blocks are the
    columns that they read. A term with `_` gives a block for each input.
    """

    text: str  # empty for a term that was not written as text, which is a block by itself
    terms: tuple[Node, ...]
    variables: tuple[str, ...]
    kind: Literal["terms", "interaction", "smooth"] = "terms"
    generated: tuple[Generated, ...] = ()  # at any depth within the terms
    smooth: Smooth | None = None  # its margins, and so its penalty and any bounds on its shape

    @classmethod
    def of(cls, text: str, terms: Iterable[Node], generated: Iterable[Generated] = ()) -> "TermBlock":
        terms = tuple(terms)
        return cls(text, terms, input_names(terms), "terms", tuple(generated))

    @classmethod
    def of_smooth(cls, smooth: Smooth) -> "TermBlock":
        variables = input_names([*(margin.x for margin in smooth.margins), *smooth.by])
        generated = (Generated("onehot", (smooth.margins[0].x,), smooth.terms),) if smooth.is_random else ()
        return cls(smooth.label, smooth.terms, variables, "smooth", generated, smooth)

    @property
    def label(self) -> str:
        return self.text or printing.text(self.terms[0])


def regrouped(owned: Iterable[tuple[TermBlock, Node]]) -> tuple[TermBlock, ...]:
    """Blocks that hold just these terms in this order, where each term comes with the block that it is from."""
    runs = itertools.groupby(owned, operator.itemgetter(0))
    return tuple(dataclasses.replace(block, terms=tuple(term for _, term in run)) for block, run in runs)
