"""A cached property that takes no lock."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class cached_property(Generic[T]):
    """This is `functools.cached_property` as it is from Python 3.12 on.

    In 3.11 that has one lock for all instances. Threads wait for each other's fits, and a fork while one is held hangs
    the child.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        # If two threads compute it at once, both get the first result.
        value: T = instance.__dict__.setdefault(self._compute.__name__, self._compute(instance))
        return value
