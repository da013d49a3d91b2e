"""Blocks as plain text and numbers, as saved models and pickled maps hold them. Every key must keep its meaning."""

import itertools
from collections.abc import Sequence
from typing import Any

from symfeat._language.blocks import Generated, TermBlock
from symfeat._language.nodes import Node
from symfeat._language.printing import unambiguous_text
from symfeat._language.resolve import read_back


def encode_blocks(blocks: Sequence[TermBlock]) -> list[dict[str, Any]]:
    """The blocks without their terms, which are saved beside them. A column that is a term is given by its place."""
    places = {term: place for place, term in enumerate(term for block in blocks for term in block.terms)}

    def encode_generated(made: Generated) -> dict[str, Any]:
        return {
            "generator": made.generator,
            "inputs": list(map(unambiguous_text, made.inputs)),
            "columns": [places[column] if column in places else unambiguous_text(column) for column in made.columns],
        }

    return [
        {
            "text": block.text,
            "terms": len(block.terms),
            "variables": list(block.variables),
            "kind": block.kind,
            "generated": list(map(encode_generated, block.generated)),
        }
        for block in blocks
    ]


def decode_blocks(saved: Sequence[dict[str, Any]], terms: Sequence[Node]) -> tuple[TermBlock, ...]:
    if sum(block["terms"] for block in saved) != len(terms):
        raise ValueError("its terms and their blocks differ in number")
    remaining = iter(terms)

    def decode_generated(made: dict[str, Any]) -> Generated:
        columns = (read_back(column) if isinstance(column, str) else terms[column] for column in made["columns"])
        return Generated(made["generator"], tuple(map(read_back, made["inputs"])), tuple(columns))

    return tuple(
        TermBlock(
            text=block["text"],
            terms=tuple(itertools.islice(remaining, block["terms"])),
            variables=tuple(block["variables"]),
            kind=block["kind"],
            generated=tuple(map(decode_generated, block["generated"])),
        )
        for block in saved
    )
