"""Timing contenders side by side."""

import os
import platform
import time
from pathlib import Path


def best_times(contenders, *, seconds=2.0, least=3):
    """The best time of each, warm. They take turns, so that a busy moment on the machine hits them all."""
    best = dict.fromkeys(contenders, float("inf"))
    spent = dict.fromkeys(contenders, 0.0)
    for turn in range(200):
        for name, work in contenders.items():
            if turn >= least and spent[name] > seconds:
                continue
            if best[name] > 0.001:
                time.sleep(0.03)  # lets the last contender's idle threads stop spinning
            start = time.perf_counter()
            result = work()
            elapsed = time.perf_counter() - start
            del result
            best[name], spent[name] = min(best[name], elapsed), spent[name] + elapsed
    return best


def machine():
    info = Path("/proc/cpuinfo")
    names = (
        [line.split(":")[1].strip() for line in info.read_text().splitlines() if "model name" in line]
        if info.exists()
        else []
    )
    return f"{names[0] if names else platform.processor()}, {os.cpu_count()} cores, Python {platform.python_version()}"
