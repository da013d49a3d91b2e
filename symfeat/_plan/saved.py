"""Blocks as plain text and numbers, as saved models and pickled maps hold them. Every key must keep its meaning."""

import itertools
from collections.abc import Sequence
from typing import Any

from symfeat._language.blocks import Generated, TermBlock
from symfeat._language.margins import Broken, Cubic, Cycle, Levels, Margin
from symfeat._language.nodes import Node
from symfeat._language.printing import unambiguous_text
from symfeat._language.resolve import read_back
from symfeat._language.smooths import Smooth

_MARGINS: dict[str, tuple[type[Margin], tuple[str, ...]]] = {
    "cubic": (Cubic, ("knots", "centres")),
    "broken": (Broken, ("knots", "centres", "fill", "has_gaps")),
    "cycle": (Cycle, ("period", "harmonics")),
    "levels": (Levels, ("levels",)),
}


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
            **({"smooth": _encode_smooth(block.smooth)} if block.smooth else {}),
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
            smooth=_decode_smooth(block["smooth"], block["text"]) if "smooth" in block else None,
        )
        for block in saved
    )


def _encode_smooth(smooth: Smooth) -> dict[str, Any]:
    margins = [
        {"kind": kind, "x": unambiguous_text(margin.x), **{key: getattr(margin, key) for key in keys}}
        for margin in smooth.margins
        for kind, (own, keys) in _MARGINS.items()
        if type(margin) is own
    ]
    return {
        "kind": smooth.kind,
        "shape": smooth.shape,
        "by": list(map(unambiguous_text, smooth.by)),
        "margins": margins,
    }


def _decode_smooth(saved: dict[str, Any], label: str) -> Smooth:
    margins = []
    for margin in saved["margins"]:
        kind, keys = _MARGINS[margin["kind"]]
        fields = {key: tuple(margin[key]) if isinstance(margin[key], list) else margin[key] for key in keys}
        margins.append(kind(read_back(margin["x"]), **fields))
    return Smooth(label, tuple(margins), saved["kind"], saved["shape"], tuple(map(read_back, saved["by"])))
