"""No small job waits for a compiler, much work ends up in machine code, and the results are the same either way."""

import json
import os
import pickle
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import python

import symfeat as sf
from symfeat._data.table import Block
from symfeat._engine import choice
from symfeat._engine.cpu.cache import MachineCode
from symfeat._language.nodes import column
from symfeat._solvers import doubled

PRELUDE = """
import json, sys, numpy as np, symfeat as sf
from symfeat._engine.cpu.call import KERNEL, MINIMISER

def state():
    heavy = {"numba", "llvmlite", "sympy", "pandas", "sklearn", "matplotlib", "dask"} & set(sys.modules)
    return [code.name for code in (KERNEL, MINIMISER) if code.loaded] + sorted(heavy)

def table(rows):
    random = np.random.default_rng(0)
    x, z = random.uniform(1, 2, (2, rows))
    mean = 3*x/(0.5 + x) + np.sin(3*z)
    return {"x": x, "z": z, "y": random.gamma(40, mean/40), "count": random.poisson(mean)}
"""


def run(code, **settings):
    """Each line that the code prints, read as JSON. The cache is full unless the settings name another."""
    printed = python(PRELUDE + code, env=os.environ | {name: str(value) for name, value in settings.items()})
    return [json.loads(line) for line in printed.splitlines()]


SMALL_JOBS = """
large, small, terms = table(10_000), table(100), "poly(x, z, 2), log(x), cos(z)"
models = [
    sf.fit(terms, large, "y"),
    sf.fit("poly(x, 2), z", large, "y > 1.5", method=sf.Logistic()),
    sf.fit("poly(x, 2), z", large, "count", method=sf.Poisson()),
    sf.fit("poly(x, 2), z", large, "y", method=sf.Gamma()),
    sf.fit("poly(x, 2), z", small, "y", method=sf.Huber()),
    sf.fit("y = a*x/(K + x) + sin(w*z)", small),
]
for model in models:
    model.summary()
    columns = model.table.to_dict()
    print(json.dumps([*columns["value"], *columns["error"], *model.predict(small).tolist()]))
sf.fit("x, z", small, "y > 1.5", method=sf.Perceptron())
print(json.dumps(state()))
"""


def test_small_jobs_need_no_compiler_and_agree_with_machine_code(tmp_path):
    *cold, cold_state = run(SMALL_JOBS, SYMFEAT_CACHE_DIR=tmp_path)
    *warm, warm_state = run(SMALL_JOBS, SYMFEAT_BACKEND="numba")
    assert (cold_state, list(tmp_path.iterdir())) == ([], [])
    assert warm_state == ["kernel", "minimiser", "llvmlite"]  # The cache spares numba.
    for ours, theirs in zip(cold, warm, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-10)


@pytest.mark.parametrize(
    ("job", "code"),
    [('sf.fit("poly(x, 3)", data, "y").report', "kernel"), ('sf.fit("y = a*x/(K + x)", data)', "minimiser")],
)
def test_a_loop_of_small_jobs_loads_what_the_cache_holds(job, code):
    loop = f"""
data = table(100)
for count in (1, 500):
    [{job} for _ in range(count)]
    print(json.dumps(state()))
"""
    first, last = run(loop)
    assert first == []
    assert code in last


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="this system has no terminals to open")
def test_a_long_loop_compiles_and_a_terminal_is_told(tmp_path):
    loop = """
phi, data, count = sf.FeatureMap("poly(x, z, 4)"), table(5000), 0
while not KERNEL.loaded and count < 10_000:
    phi.transform(data)
    count += 1
print(count)
"""
    reader, terminal = os.openpty()
    with open(reader, "rb", buffering=0) as shown, open(terminal, "wb") as errors:
        settings = {"SYMFEAT_CACHE_DIR": str(tmp_path), "NUMBA_DISABLE_JIT": "1"}  # The second must change nothing.
        options = {"env": os.environ | settings, "stderr": errors, "timeout": 300}
        count = int(subprocess.check_output([sys.executable, "-c", PRELUDE + loop], **options))
        errors.write(b"\n")  # so that the read cannot wait for ever
        errors.flush()
        assert b"Compiling the kernel" in shown.read(1000)
    assert 100 < count < 10_000
    assert [entry.name.split("-")[0] for entry in tmp_path.iterdir()] == ["kernel"]


def test_a_huge_job_asks_for_the_kernel_at_once_and_a_setting_overrules_that(tmp_path):
    code = """
from symfeat._engine.choice import choose_engine
print(json.dumps([type(choose_engine(rows, 100)).__name__ for rows in (10_000, 10_000_000)]))
"""
    assert run(code, SYMFEAT_CACHE_DIR=tmp_path) == [["NumpyEngine", "CpuEngine"]]
    assert run(code, SYMFEAT_BACKEND="numpy") == [["NumpyEngine", "NumpyEngine"]]


def test_an_unknown_setting_is_refused(monkeypatch):
    monkeypatch.setenv("SYMFEAT_BACKEND", "gpu")
    choice._pinned.cache_clear()
    with pytest.raises(sf.SymfeatError, match="SYMFEAT_BACKEND must be numpy or numba, not 'gpu'"):
        sf.fit("x1", [1, 2, 3], [1, 2, 4])


def test_importing_is_light_and_only_the_reference_needs_sympy():
    code = """
import symfeat._cli.commands
print(json.dumps(state()))
sf.FeatureMap("exp(x1)").transform([0.0], backend="numpy")
print(json.dumps(state()))
"""
    assert run(code) == [[], ["sympy"]]


def test_every_public_name_is_listed_and_found():
    assert set(sf.__all__) <= set(dir(sf))
    assert all(callable(getattr(sf, name)) for name in sf.__all__)
    assert not hasattr(sf, "selection")


@pytest.mark.parametrize("category", ["log(x)", "x**3 + 1", "exp(x)/3", "log(month(d))"])
@pytest.mark.parametrize("levels", [40, 80], ids=["few levels", "many levels"])
@pytest.mark.parametrize("engines", [("numpy", "numba"), ("numba", "numpy")], ids=" then ".join)
def test_levels_that_one_engine_learns_are_known_to_the_other(use_engine, category, levels, engines):
    steps = np.repeat(np.arange(1, levels + 1), 30)
    months = steps % 12
    y = np.sin(months if "month" in category else steps)
    data = {"x": 0.037 * steps, "d": (np.datetime64("2020-01") + months).astype("datetime64[D]"), "y": y}
    use_engine(engines[0])
    model = sf.fit(f"onehot({category})", data, "y")
    use_engine(engines[1])
    np.testing.assert_allclose(model.predict(data), y, atol=1e-12)


def test_sums_from_both_engines_can_be_added_as_the_workers_of_a_cluster_might():
    block, a = Block({"a": np.arange(100.0)}, 100), column("a")
    engines = [pickle.loads(pickle.dumps(engine)) for engine in (choice._NUMPY, choice._CPU)]
    total = doubled.add(*(engine.doubled_products((a,), a, block, {}) for engine in engines))
    assert doubled.rounded(total).tolist() == [2 * sum(i * i for i in range(100))]


def test_the_cache_spares_the_compiler_and_damage_costs_only_time(tmp_path, monkeypatch, capfd):
    source, builds = "define i64 @twice(i64 %x) {\n %y = add i64 %x, %x\n ret i64 %y\n}", []

    def build():
        builds.append(1)
        return SimpleNamespace(native_name="twice", inspect_llvm=lambda: source)

    def compiles(folder):
        monkeypatch.setenv("SYMFEAT_CACHE_DIR", str(folder))
        builds.clear()
        assert MachineCode("twice", build, (), "i").function()(21) == 42
        return bool(builds)

    assert compiles(tmp_path)
    (entry,) = tmp_path.iterdir()
    content = entry.read_bytes()
    entry.write_bytes(content[:100] + bytes([content[100] ^ 1]) + content[101:])
    assert compiles(tmp_path)
    assert not compiles(tmp_path)
    assert compiles(entry / "not a folder")
    assert capfd.readouterr() == ("", "")  # Only a terminal is told.
