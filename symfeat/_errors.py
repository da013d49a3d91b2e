"""The errors and warnings that users see, and helpers for wording them."""

import contextlib
import contextvars
import difflib
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence


class SymfeatError(ValueError):
    """Something that the caller can put right. The message names the cause and the remedy."""

    __module__ = "symfeat"


class FeatureError(SymfeatError):
    """The terms cannot be read, or pass a limit."""

    __module__ = "symfeat"


class DataError(SymfeatError):
    """The data does not suit the terms or the fit."""

    __module__ = "symfeat"


class SymfeatWarning(UserWarning):
    """There is a result, but it needs care."""

    __module__ = "symfeat"


_collecting: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar("collecting", default=None)


@contextlib.contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Gather our warnings instead of giving them. Unlike warnings.catch_warnings, this leaves other threads alone."""
    token = _collecting.set(messages := list[str]())
    try:
        yield messages
    finally:
        _collecting.reset(token)


def warn(message: str) -> None:
    """Warn at the caller's own line, however deep in the package the trouble was found."""
    if (messages := _collecting.get()) is not None:
        messages.append(message)
        return
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "symfeat":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, SymfeatWarning, stacklevel=level)


class MissingExtraError(SymfeatError, ImportError):
    """An optional package is not installed."""


def missing_extra(what: str, package: str, extra: str) -> MissingExtraError:
    return MissingExtraError(f'{what} needs {package}. In a clone of symfeat, run: pip install ".[{extra}]"')


def nearest(name: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `name` is most likely a slip for."""
    by_lower_case = {candidate.lower(): candidate for candidate in candidates}
    matches = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None


def listing(items: Sequence[object], most: int = 10) -> str:
    """Items separated by commas, cut short so that a message stays readable."""
    shown = ", ".join(str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
