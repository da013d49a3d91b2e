"""Arrow's arrays as NumPy's, and as labels."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from symfeat._data.table import Labels

ArrowArray: TypeAlias = Any


def to_numpy(numbers: ArrowArray) -> NDArray[Any]:
    """The numbers, with NaN for a null. DLPack spares the usual case Arrow's import of pandas."""
    return np.asarray(numbers) if numbers.null_count else np.from_dlpack(numbers)


def declared_order(array: ArrowArray, is_ordered: bool = False) -> list[Any]:
    """The levels of a dictionary that its type or the caller says is ordered. Others have them as they came."""
    if not hasattr(array.type, "ordered") or not (array.type.ordered or is_ordered):
        return []
    chunks = getattr(array, "chunks", [array])
    return list(dict.fromkeys(level for chunk in chunks for level in chunk.dictionary.drop_null().to_pylist()))


def to_labels(strings: ArrowArray) -> Labels:
    encoded = strings.dictionary_encode()
    codes = encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices
    return Labels(to_numpy(codes).astype(np.intp), tuple(encoded.dictionary.to_pylist()))
