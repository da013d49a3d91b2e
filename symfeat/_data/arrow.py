"""Arrow's arrays as NumPy's, and as labels."""

from collections.abc import Iterable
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


def to_strings(texts: Iterable[str]) -> ArrowArray:
    """The array is built from its bytes, as Arrow would import pandas to convert a list."""
    encoded = [text.encode(errors="replace") for text in texts]
    return strings_of(np.cumsum([0, *map(len, encoded)]), np.frombuffer(b"".join(encoded), np.uint8))


def cast(strings: ArrowArray, kind: Any) -> ArrowArray:
    """A few are tried first, as Arrow writes a message for every string that it cannot cast, which is slow."""
    strings.drop_null()[:32].cast(kind)
    return strings.cast(kind)


def bytes_of(strings: ArrowArray) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """Where each string starts and where the last ends, and the bytes of them all."""
    _, offsets, text = strings.buffers()
    ends = np.frombuffer(offsets, np.int32)[strings.offset :][: len(strings) + 1]
    return ends - ends[0], np.frombuffer(text, np.uint8)[ends[0] : ends[-1]]


def strings_of(ends: NDArray[Any], text: NDArray[np.uint8]) -> ArrowArray:
    """The inverse of `bytes_of`."""
    import pyarrow as pa

    return pa.StringArray.from_buffers(len(ends) - 1, pa.py_buffer(ends.astype(np.int32)), pa.py_buffer(text))


def filtered(array: ArrowArray, is_kept: NDArray[np.bool_]) -> ArrowArray:
    """The mask is built from its bits, as Arrow would import pandas to convert it."""
    import pyarrow as pa

    bits = pa.py_buffer(np.packbits(is_kept, bitorder="little"))
    return array if is_kept.all() else array.filter(pa.Array.from_buffers(pa.bool_(), len(array), [None, bits]))
