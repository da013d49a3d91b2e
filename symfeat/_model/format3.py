"""Format 3 of a saved model, which opens as format 4.

In place of blocks it has groups: for each term, the text that it was written as, or null. The keys of `_OPTIONAL` may
be absent, as may groups. The rest is as in format 4.
"""

from typing import Any

from symfeat._language.resolve import read_back
from symfeat._plan.recovery import recovered_blocks
from symfeat._plan.saved import encode_blocks

_OPTIONAL = {
    "offsets": [],
    "dispersion": 1.0,
    "figures": {},
    "anova": None,
    "robust": None,
    "inverse_hessian": None,
    "sample_weight": False,
    "variation": None,
}


def upgraded(saved: dict[str, Any]) -> dict[str, Any]:
    terms = list(map(read_back, saved["terms"]))
    blocks = recovered_blocks(terms, saved.get("groups", [None] * len(terms)))
    return _OPTIONAL | saved | {"version": 4, "blocks": encode_blocks(blocks)}
