"""What several test files use: data, independent answers, and ways to run the product."""

import contextlib
import contextvars
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import mpmath
import numpy as np
import pytest
from hypothesis import strategies as st

import symfeat as sf
from symfeat import _cli

ROOT = Path(__file__).parent.parent
CARS = ROOT / "examples/data/auto-mpg.csv"
SHARED = ROOT.parent / "shared/data"

NIST = {
    "Norris": "poly(1)",
    "Pontius": "poly(2)",
    "NoInt1": "x1",
    "NoInt2": "x1",
    "Filip": "poly(10)",
    "Longley": "poly(1)",
}
NIST |= {f"Wampler{i}": "poly(5)" for i in range(1, 6)}


def shared(name):
    if not SHARED.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the public data in ../shared/data is absent")
    return SHARED / name


def read_nist(path):
    """Inputs, target, certified weights, their standard errors, and R²."""
    lines = path.read_text().splitlines()
    certified = np.array([line.split()[1:3] for line in lines[30:60] if re.match(r"\s+B\d", line)], float)
    r2 = next(float(line.split()[-1]) for line in lines[30:60] if "R-Squared" in line)
    data = np.loadtxt(lines[60:])
    return data[:, 1:], data[:, 0], *certified.T, r2


def at(term, backend=None, **values):
    """One term on one row."""
    return sf.FeatureMap([term], inputs=list(values) or None).transform(values or [0], backend=backend)[0, 0]


def right_side(text, data, inputs=None):
    """A printed formula, read back and computed."""
    return sf.FeatureMap([str(text).split(" = ", 1)[1]], inputs=inputs).transform(data)[:, 0]


def exact_fit(rows, y, l2=0):
    """Least squares at 150 digits. `rows()` gives the terms of each row as mpmath numbers."""
    with mpmath.workdps(150):
        A, b = mpmath.matrix(rows()), mpmath.matrix([mpmath.mpf(float(value)) for value in y])
        inverse = (A.T * A + mpmath.diag([0] + [l2] * (A.cols - 1))) ** -1
        weights = inverse * (A.T * b)
        variance = mpmath.norm(A * weights - b) ** 2 / (A.rows - A.cols)
        errors = [mpmath.sqrt(variance * inverse[i, i]) for i in range(A.cols)]
        return [np.array([float(value) for value in values]) for values in (weights, errors, A * weights)]


def cli(*args, cwd=".", input=""):
    """A command, run in this process, as starting Python would take most of a test's time."""
    streams = {"stdin": input, "stdout": "", "stderr": ""}
    with contextlib.ExitStack() as stack:
        for name, text in streams.items():
            streams[name] = stack.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8"))
            streams[name].write(text)
            streams[name].seek(0)
        stack.enter_context(contextlib.chdir(cwd))
        stack.enter_context(patch.multiple(sys, argv=["symfeat", *map(str, args)], **streams))
        stack.enter_context(patch.object(_cli, "unwind_on_signals"))
        with pytest.raises(SystemExit) as stop:
            contextvars.copy_context().run(_cli.main)
        for stream in streams.values():
            stream.seek(0)
        printed = streams["stdout"].read(), streams["stderr"].read()
        return subprocess.CompletedProcess(args, stop.value.code or 0, *printed)


def cli_process(*args, **options):
    """A command, run in a process of its own."""
    return subprocess.run([sys.executable, "-m", "symfeat", *map(str, args)], capture_output=True, text=True, **options)


def python(code, **options):
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def expressions(unary, binary, leaves=("x1", "x2", "x3", "2", "0.5", "pi", "1e-3")):
    """Random terms as text, from templates."""
    return st.recursive(
        st.sampled_from(leaves),
        lambda inner: (
            st.builds(str.format, st.sampled_from(unary), inner)
            | st.builds(str.format, st.sampled_from(binary), inner, inner)
        ),
        max_leaves=10,
    )
