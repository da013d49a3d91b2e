"""What the user wrote, kept beside the plain terms that it stands for."""

import dataclasses
import itertools
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from symfeat._language import printing
from symfeat._language.nodes import Node, input_names


class Generated(NamedTuple):
    """The columns that one call of a generator made, including any that the model leaves out, such as a baseline."""

    generator: str  # scale, impute, spline, rbf, cut or onehot
    inputs: tuple[Node, ...]
    columns: tuple[Node, ...]


@dataclass(frozen=True)
class TermBlock:
    """The terms that one written term gave, such as `spline(x, 4)*onehot(g)` or R's `a:g`.

    The variables of an "interaction" are those that R's notation crosses in it. Other blocks have the kind "terms",
    and their variables are the columns that they read. A term with `_` gives a block for each input.
    """

    text: str  # empty for a term that was not written as text, which is a block by itself
    terms: tuple[Node, ...]
    variables: tuple[str, ...]
    kind: Literal["terms", "interaction"] = "terms"
    generated: tuple[Generated, ...] = ()  # at any depth within the terms

    @classmethod
    def of(cls, text: str, terms: Iterable[Node], generated: Iterable[Generated] = ()) -> "TermBlock":
        terms = tuple(terms)
        return cls(text, terms, input_names(terms), "terms", tuple(generated))

    @property
    def label(self) -> str:
        return self.text or printing.text(self.terms[0])


def regrouped(owned: Iterable[tuple[TermBlock, Node]]) -> tuple[TermBlock, ...]:
    """Blocks that hold just these terms in this order, where each term comes with the block that it is from."""
    runs = itertools.groupby(owned, operator.itemgetter(0))
    return tuple(dataclasses.replace(block, terms=tuple(term for _, term in run)) for block, run in runs)
