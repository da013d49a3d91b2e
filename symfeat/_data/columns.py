"""The check that no two columns share a name."""

from collections import Counter
from collections.abc import Iterable

from symfeat._errors import DataError, listing


def check_distinct(names: Iterable[str]) -> None:
    if repeated := [repr(name) for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"Several columns of the data are named {listing(repeated)}; give each a name of its own.")
