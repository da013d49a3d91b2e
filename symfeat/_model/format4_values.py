"""Numbers, terms and arrays in JSON's own types, as format 4 holds them."""

import base64
import math
from typing import Any

import numpy as np

from symfeat._data.table import Floats
from symfeat._language.nodes import Node
from symfeat._language.printing import unambiguous_text, unambiguous_texts

Saved = dict[str, Any]

FORMS = ("plain", "centred", "factored", "stable", "boundary")  # of a score


def plain(value: Any) -> Any:
    """A number, label or term, or an array or tuple of them. JSON lacks NaN and infinities, so they become text."""
    if isinstance(value, Node):
        return unambiguous_text(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if np.isfinite(value).all() else plain(value.tolist())
    if isinstance(value, list | tuple):
        return unambiguous_texts(value) if value and isinstance(value[0], Node) else list(map(plain, value))
    return repr(value) if isinstance(value, float) and not math.isfinite(value) else value


def record(value: Any, *names: str) -> Any:
    """These attributes of the value under their own names, or None for no value."""
    return None if value is None else {name: plain(getattr(value, name)) for name in names}


def array(values: list[Any]) -> Floats:
    return np.array(values, np.float64)


def packed(values: Floats, kind: str = "<f8") -> str:
    """Little-endian doubles or 32-bit indices in base64, which is many times quicker than their digits."""
    return base64.b64encode(values.astype(kind).tobytes()).decode()


def unpacked(text: str, kind: str = "<f8") -> Any:
    return np.frombuffer(base64.b64decode(text), kind).astype(kind[1:])
