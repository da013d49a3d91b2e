"""Format 1 of a saved model, which opens as format 3 with the later keys empty.

Its keys are method, target, inputs, terms, report, variance, history and notes, and then either kernel, or weights,
penalties, scores and uncertainty. Each holds what it does in format 4.
"""

from typing import Any


def upgraded(saved: dict[str, Any]) -> dict[str, Any]:
    return saved | {
        "version": 3,
        "kinds": {},
        "target_range": None,
        "expression_levels": {},
        "other_order": [],
        "printed_errors": [None] * len(saved.get("scores", ())),
        "constants": None,
        "sigma": None,
        "chi2": None,
        "link": None,
    }
