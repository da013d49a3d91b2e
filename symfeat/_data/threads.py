"""The one place that puts work on threads.

Work is divided without regard to the number of threads, and results come back in order, so that number never
changes a result.
"""

import contextlib
import contextvars
import functools
import importlib
import itertools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from symfeat._errors import SymfeatError

T = TypeVar("T")
R = TypeVar("R")


def thread_count() -> int:
    """SYMFEAT_THREADS if it is set; else the cores that we may use, but no more than threadpoolctl allows BLAS."""
    setting = os.environ.get("SYMFEAT_THREADS")
    if not setting:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        with _state.lock:
            allowed = [threads for _, threads in _state.limited.values()] or [each.num_threads for each in _libraries()]
        return min([cores, *filter(None, allowed)])
    if not setting.isdecimal() or int(setting) < 1:
        raise SymfeatError(f"SYMFEAT_THREADS must be a whole number, 1 or more, not {setting!r}.")
    return int(setting)


class _State:
    """What a forked child must not inherit: the pool's threads do not exist there, and a lock may be held."""

    def __init__(self) -> None:
        self.pools: dict[int, ThreadPoolExecutor] = {}
        self.worker = threading.local()
        self.lock = threading.Lock()
        self.blas_users = 0
        self.limited: dict[str, tuple[Any, int]] = {}  # each BLAS library that we hold to one thread, and what it had


def _after_fork() -> None:
    limited = _state.limited
    _State.__init__(_state)
    _restore(limited)


_state = _State()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _mark_worker() -> None:
    _state.worker.active = True


def _threads_for(tasks: Sequence[object]) -> int:
    return 1 if len(tasks) < 2 or getattr(_state.worker, "active", False) else thread_count()


def _helpers(threads: int) -> ThreadPoolExecutor:
    """The calling thread is one of the `threads`."""
    with _state.lock:
        if threads not in _state.pools:
            _state.pools[threads] = ThreadPoolExecutor(threads - 1, "symfeat", _mark_worker)
        return _state.pools[threads]


def for_each(work: Callable[[T], None], tasks: Sequence[T]) -> None:
    """Do the tasks in any order."""
    waiting = deque(tasks)

    def drain() -> None:
        try:
            while True:
                try:
                    task = waiting.popleft()
                except IndexError:
                    return
                work(task)
        finally:
            waiting.clear()

    threads = _threads_for(tasks)
    helpers = [_helpers(threads).submit(drain) for _ in range(min(threads, len(tasks)) - 1)]
    try:
        drain()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()


def in_order(work: Callable[[T], R], tasks: Sequence[T]) -> Iterator[R]:
    """`map(work, tasks)` on all cores, holding only a few unread results at a time."""
    threads = _threads_for(tasks)
    if threads == 1:
        yield from map(work, tasks)
        return
    pool, coming = _helpers(threads), iter(tasks)
    running: deque[tuple[T, Future[R]]] = deque()
    try:
        for _ in tasks:
            for task in itertools.islice(coming, 2 * threads + 1 - len(running)):
                running.append((task, pool.submit(contextvars.copy_context().run, work, task)))
            # Rather than wait for the oldest, this thread takes on those that no helper has started.
            for place in range(len(running)):
                if running[0][1].done():
                    break
                if (entry := running[place])[1].cancel():
                    running[place] = entry[0], _done_here(work, entry[0])
            yield running.popleft()[1].result()
    finally:
        wait([future for _, future in running if not future.cancel()])


def _done_here(work: Callable[[T], R], task: T) -> Future[R]:
    """An error waits its turn, so that the one reported is always that of the earliest task."""
    future: Future[R] = Future()
    _state.worker.active = True
    try:
        future.set_result(work(task))
    except Exception as error:
        future.set_exception(error)
    finally:
        _state.worker.active = False
    return future


@functools.lru_cache(maxsize=1)
def _found_libraries(_with_scipy: bool) -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _libraries() -> list[Any]:
    """Those of BLAS. Looking is slow, so we look again only when SciPy has brought its own."""
    return _found_libraries("scipy.linalg" in sys.modules)


def _restore(limited: Mapping[str, tuple[Any, int]]) -> None:
    for library, threads in limited.values():
        library.set_num_threads(threads)


@contextlib.contextmanager
def serial_blas(*, with_scipy: bool = False) -> Iterator[None]:
    """Keep BLAS to one thread while ours fill the cores. The setting is global, so overlapping users are counted.

    Work that may load SciPy's BLAS must say so, or its first run would differ from later ones in the last bits.
    """
    if with_scipy:
        importlib.import_module("scipy.linalg")
    with _state.lock:
        for library in _libraries():
            if library.filepath not in _state.limited:
                _state.limited[library.filepath] = library, library.num_threads
                library.set_num_threads(1)
        _state.blas_users += 1
    try:
        yield
    finally:
        with _state.lock:
            _state.blas_users -= 1
            if _state.blas_users == 0:
                _restore(_state.limited)
                _state.limited = {}
