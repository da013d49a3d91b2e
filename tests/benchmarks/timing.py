"""Timing contenders side by side."""

import os
import platform
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from symfeat._engine.cpu.call import KERNEL, MINIMISER


def best_times(contenders, *, seconds=2.0, least=3):
    """The best time of one call of each, warm. They take turns, so that a busy moment on the machine hits them all."""
    KERNEL.function()  # A process that has done much work has loaded its machine code.
    MINIMISER.function()
    best = dict.fromkeys(contenders, float("inf"))
    spent = dict.fromkeys(contenders, 0.0)
    for turn in range(60):
        for name, work in contenders.items():
            if turn >= least and spent[name] > seconds:
                continue
            _wait_until_idle()
            # That pause cools the caches and the cores, so short work is repeated within its turn.
            end = spent[name] + 0.02
            while spent[name] < end:
                start = time.perf_counter()
                result = work()
                elapsed = time.perf_counter() - start
                del result
                best[name], spent[name] = min(best[name], elapsed), spent[name] + elapsed
    return best


def _wait_until_idle():
    """After a call, the threads of BLAS spin for a tenth of a second, on cores that the next contender needs."""
    for _ in range(100):
        busy = time.process_time()
        time.sleep(0.01)
        if time.process_time() - busy < 0.001:
            return


def race(title, ours, peers, *, rtol=1e-7, seconds=1.0, limits=None):
    expected = ours()
    for name, work in peers.items():
        np.testing.assert_allclose(work(), expected, rtol=rtol, atol=rtol, err_msg=name)
    del expected
    show(title, best_times({"symfeat": ours, **peers, **(limits or {})}, seconds=seconds))


def race_to_minimum(title, ours, peers, loss, *, rtol, seconds=1.0):
    """For fits whose weights are ill-determined. A peer that stops short of our loss is named, and not timed."""
    reached, theirs = loss(ours()), {name: loss(work()) for name, work in peers.items()}
    assert reached <= min(theirs.values()) * (1 + rtol), (title, reached, theirs)
    short = [name for name in peers if not theirs[name] <= reached * (1 + rtol)]
    timed = {name: work for name, work in peers.items() if name not in short}
    note = f" (short of the minimum: {', '.join(short)})" if short else ""
    show(title + note, best_times({"symfeat": ours, **timed}, seconds=seconds))


def show(title, times):
    ours = times.pop("symfeat")
    others = (
        f"{name} {seconds * 1e3:.4g} ({seconds / ours:.2f}x)"
        for name, seconds in sorted(times.items(), key=lambda pair: pair[1])
    )
    print(f"{title}: {ours * 1e3:.4g} ms | {'; '.join(others)}", flush=True)


def fill_on_all_cores(shape):
    out = np.empty(shape[0] * shape[1])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda part: part.fill(1), np.array_split(out, os.cpu_count())))
    return out


def machine():
    info = Path("/proc/cpuinfo")
    names = (
        [line.split(":")[1].strip() for line in info.read_text().splitlines() if "model name" in line]
        if info.exists()
        else []
    )
    return f"{names[0] if names else platform.processor()}, {os.cpu_count()} cores, Python {platform.python_version()}"
