"""The one row that `--at` gives."""

import dataclasses
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from symfeat._data.dates import as_dates
from symfeat._data.table import Block, Column, Labels, Table
from symfeat._errors import DataError, SymfeatError, listing, nearest
from symfeat._plan.plan import Plan

_WORDS = {"true": "1", "false": "0", "": "nan", "na": "nan"}


def row_at(pairs: Sequence[str], plan: Plan) -> Table:
    texts = _texts(pairs, plan)
    if absent := [repr(name) for name in plan.used if name not in (*texts, *plan.unseen_levels)]:
        raise SymfeatError(f"The model also needs {listing(absent)}. Give --at INPUT=VALUE for each.")
    columns = {name: _column(name, text, plan.text_levels.get(name)) for name, text in texts.items()}

    def originals(names: Sequence[str]) -> Iterator[list[Any]]:
        yield [[texts[name]] for name in names]

    return dataclasses.replace(Table.of_block(Block(columns, 1)), originals=originals)


def values_at(pairs: Sequence[str], plan: Plan) -> dict[str, Any]:
    """A number for each input that is one. A label or a date stays text."""
    levels, texts = plan.text_levels, _texts(pairs, plan)
    columns = {name: _column(name, text, levels.get(name)) for name, text in texts.items()}
    return {name: column[0] if isinstance(column, np.ndarray) else texts[name] for name, column in columns.items()}


def _texts(pairs: Sequence[str], plan: Plan) -> dict[str, str]:
    inputs, texts = plan.inputs.names, dict[str, str]()
    for pair in pairs:
        name, equals, text = unicodedata.normalize("NFC", pair).partition("=")
        name = name if name in inputs else plan.inputs.spelling(name.strip())
        if not equals:
            raise SymfeatError(f"--at takes an input and its value, as in --at weight=3000, not {pair!r}.")
        if name not in inputs:
            guess = nearest(name, inputs)
            remedy = f"Did you mean {guess!r}?" if guess else f"Its inputs are {listing(inputs)}."
            raise SymfeatError(f"The model has no input {name!r}. {remedy}")
        if name in texts:
            raise SymfeatError(f"--at gives {name!r} twice, but makes one row. For several rows, predict takes a file.")
        texts[name] = text.strip()
    return texts


def _column(name: str, text: str, levels: Sequence[str] | None) -> Column:
    number = _WORDS.get(text.lower(), text)
    if levels is not None:
        return Labels.of([None if number == "nan" and text not in levels else text])
    try:
        return np.array([float(number)])
    except ValueError:
        try:
            return as_dates(Labels.of([text]), name)
        except DataError:
            remedy = "Write a number, such as 1234.5, or a date, such as 2020-03-31."
            raise DataError(f"--at gives {name!r} the value {text!r}. {remedy}") from None
