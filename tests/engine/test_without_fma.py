"""The kernel on a processor with no fused multiply-add, such as an old one or a virtual machine's default."""

import os
import platform

import pytest
from helpers import ROOT, python

AS_NEHALEM = """
import sys, llvmlite.binding as llvm, pytest
from symfeat._engine.cpu import cache, call, lanes

triple, intrinsic = cache._host()[0], lanes.Lanes.intrinsic
cache._host = lambda: (triple, "nehalem", "+sse4.2,-avx,-fma")

def checked(self, name, *others):
    assert name != "fma", "LLVM would call the C library for every lane"
    return intrinsic(self, name, *others)

lanes.Lanes.intrinsic = checked
call.MINIMISER.function = lambda: None  # These tests fit no equation, so they are spared its compile.
"""


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="only x86 processors can lack it")
def test_functions_and_fits_are_as_accurate(tmp_path):
    files = ["tests/engine/test_functions.py", "tests/fit/test_accuracy.py::test_the_kernel_refines_to_the_last_digit"]
    code = AS_NEHALEM + f"sys.exit(pytest.main({['-q', '-p', 'no:cacheprovider', *files]}))"
    python(code, cwd=ROOT, env={**os.environ, "SYMFEAT_CACHE_DIR": str(tmp_path)})
