"""Work on threads: the results and errors of a plain loop, whatever the number of threads."""

import os
import threading
import time

import pytest
from helpers import python

from symfeat._data import threads as module
from symfeat._data.threads import for_each, in_order, thread_count


@pytest.fixture(params=[1, 2, 5])
def threads(request, monkeypatch):
    monkeypatch.setenv("SYMFEAT_THREADS", str(request.param))
    return request.param


def test_results_come_in_order_and_few_tasks_are_taken_ahead(threads):
    def square(number):
        time.sleep(number % 3 / 1000)
        return number**2

    tasks = iter(range(60))
    results = in_order(square, tasks)
    assert [next(results) for _ in range(30)] == [number**2 for number in range(30)]
    assert next(tasks) <= 30 + 2 * threads


def test_the_error_is_that_of_the_earliest_task(threads):
    def fail(number):
        time.sleep(0.05 * (number == 0))
        raise KeyError(number)

    with pytest.raises(KeyError, match="0"):
        list(in_order(fail, range(9)))


def test_every_thread_takes_part_and_nested_work_stays_on_its_own(threads):
    together, found = threading.Barrier(threads, timeout=30), []

    def work(_):
        together.wait()
        found.append(set(in_order(lambda _: threading.get_ident(), range(9))) == {threading.get_ident()})

    for_each(work, range(3 * threads))
    assert found == [True] * 3 * threads


def test_an_error_stops_the_other_tasks(threads):
    started = []

    def work(number):
        started.append(number)
        time.sleep(0.001 / number)

    with pytest.raises(ZeroDivisionError):
        for_each(work, range(10**6))
    assert len(started) < 10**6


@pytest.mark.parametrize(
    "start", ["import symfeat; threading.Thread(target=fit).start()", "import symfeat; atexit.register(fit)"]
)
def test_a_fit_can_outlive_the_main_thread(start):
    code = f"""if True:
        import atexit, threading
        def fit():
            if threading.current_thread() is not threading.main_thread():
                threading.main_thread().join()
            import numpy as np, symfeat as sf
            x = np.linspace(0, 1, 500_000)
            print(sf.fit("x", dict(x=x, y=1 + 2*x), "y").formula)
        {start}"""
    assert python(code, env=os.environ | {"SYMFEAT_THREADS": "3"}) == "y = 1 + 2*x"


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/pod/job", {"pod/cpu.max": "300000 100000", "pod/job/cpu.max": "800000 100000"}, 3),
        ("4:cpu,cpuacct:/docker/1f", {"cpu/cpu.cfs_quota_us": "5000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ("1:cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        ("3:cpuset:/a", {"cpu/a/cpu.cfs_quota_us": "100000", "cpu/a/cpu.cfs_period_us": "100000"}, 64),
        (None, {}, 64),
    ],
)
def test_there_are_as_many_threads_as_the_cpu_quota(tmp_path, monkeypatch, groups, files, cores):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups} if groups else files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    quotas = module._cpu_quotas(tmp_path)
    monkeypatch.delenv("SYMFEAT_THREADS", raising=False)
    monkeypatch.setattr(module, "_cpu_quotas", lambda: quotas)
    monkeypatch.setattr(module, "_libraries", list)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert thread_count() == cores


def test_a_fork_while_another_thread_fits():
    code = """
import os, signal, threading, numpy as np, symfeat as sf
from symfeat._rows.sample import Sample
X, inside, forked, count = np.arange(9.0), threading.Event(), threading.Event(), Sample._count

def waiting(*arguments):
    if threading.current_thread().name == "other":
        inside.set()
        forked.wait()
    return count(*arguments)

Sample._count = waiting
sf.fit("x1", X, X**2)
threading.Thread(target=sf.fit, args=("x1", X, X), name="other").start()
inside.wait()
if not os.fork():
    signal.alarm(20)
    print(sf.fit("x1", X, 2 * X).formula, flush=True)
    os._exit(0)
forked.set()
os.wait()
"""
    assert python(code) == "y = 2*x1"
