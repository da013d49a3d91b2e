"""Arrow's arrays as NumPy's, and as labels."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from symfeat._data.table import Labels

ArrowArray: TypeAlias = Any


def to_numpy(numbers: ArrowArray) -> NDArray[Any]:
    """The numbers, with NaN for a null. DLPack spares the usual case Arrow's import of pandas."""
    return np.asarray(numbers) if numbers.null_count else np.from_dlpack(numbers)


def to_labels(strings: ArrowArray) -> Labels:
    encoded = strings.dictionary_encode()
    codes = encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices
    return Labels(to_numpy(codes).astype(np.intp), tuple(encoded.dictionary.to_pylist()))
