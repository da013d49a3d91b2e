"""Signs of long work, which appear on a terminal or in a notebook, and never in a pipe."""

import contextlib
import sys
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

T = TypeVar("T")

_PATIENCE = 0.7  # seconds of work before a bar appears
_showing: list[object] = []


def _is_terminal() -> bool:
    return bool(sys.stderr and sys.stderr.isatty())


@contextlib.contextmanager
def announced(message: str) -> Iterator[None]:
    """Show a message on a terminal while the work lasts."""
    line = f"{message}..." if _is_terminal() else ""
    if line:
        print(f"\r{line}", end="", file=sys.stderr, flush=True)
    try:
        yield
    finally:
        if line:
            print(f"\r{' ' * len(line)}\r", end="", file=sys.stderr, flush=True)


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """The items, with a bar while they take long. Inside another such loop it shows nothing."""
    if _showing or not ("ipykernel" in sys.modules or _is_terminal()):
        yield from items
        return
    total = len(items) if isinstance(items, Sized) else total
    start, bar = time.monotonic(), None
    _showing.append(description)
    try:
        for done, item in enumerate(items):
            if bar is None and time.monotonic() - start > _PATIENCE:
                from rich.console import Console
                from rich.progress import Progress

                bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
                task = bar.add_task(description, total=total)
                bar.start()
            if bar is not None:
                bar.update(task, completed=done)
            yield item
    finally:
        _showing.clear()
        if bar is not None:
            bar.stop()
