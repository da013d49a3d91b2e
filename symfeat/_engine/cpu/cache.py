"""Machine code: compiled once, kept on disk, and loaded without importing numba.

numba's own cache can be corrupted by two processes, and runs whatever it finds. Here a file is written in one step
and carries a checksum, so anything wrong with it costs one more compile.
"""

import contextlib
import ctypes
import functools
import glob
import hashlib
import os
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from symfeat._caching import cached_property
from symfeat._data.output import replacing
from symfeat._progress import announced

_ENTRY = "symfeat_kernel"
_SHARED_SOURCES = ("_engine/cpu/*.py", "_engine/evaluator.py", "_engine/program.py", "_solvers/doubled.py")

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A fork in the middle of a compile would leave the child with LLVM's and numba's locks held for ever.
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@dataclass(eq=False)
class MachineCode:
    """A function with C's calling convention that returns an integer, and that needs nothing of numba's to run."""

    name: str
    build: Callable[[], Any]  # Its result has the function's `native_name`, and gives its code by `inspect_llvm()`.
    sources: tuple[str, ...]  # patterns for the files of the package that it is compiled from, beside the shared ones
    parameters: str  # "i" for each 64-bit integer, and "d" for each double
    compile_seconds: float = 3.0
    loaded: Callable[..., int] | None = None

    @cached_property
    def is_cached(self) -> bool:
        # The exact path takes an import of LLVM, which a first run is spared.
        return bool(glob.glob(f"{self.name}-*", root_dir=_folder())) and os.path.exists(self._path())

    def function(self) -> Callable[..., int]:
        """The function, which is loaded, or else compiled, when it is first asked for."""
        if self.loaded is None:
            with _lock:
                self.loaded = self.loaded or self._load()
        return self.loaded

    def _path(self) -> Path:
        with _lock:
            import llvmlite.binding as llvm

            key = hashlib.sha256(f"{_host()} {llvm.llvm_version_info}".encode())
        for pattern in (*_SHARED_SOURCES, *self.sources):
            for source in sorted(Path(__file__).parents[2].glob(pattern)):
                key.update(source.read_bytes())
        return _folder() / f"{self.name}-{key.hexdigest()[:24]}.bin"

    def _load(self) -> Callable[..., int]:
        import llvmlite.binding as llvm

        machine, path = target_machine(), self._path()
        if (machine_code := _read(path)) is None:
            with announced(f"Compiling the {self.name}, once for this machine"):
                compiled = self.build()
                module = llvm.parse_assembly(compiled.inspect_llvm().replace(compiled.native_name, _ENTRY))
                machine_code = machine.emit_object(module)
            _write(path, machine_code)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        engine.add_object_file(llvm.ObjectFileRef.from_data(machine_code))
        return _function_of(engine, _ENTRY, self.parameters)


def compile_function(code: str, name: str, parameters: str) -> Callable[..., int]:
    """A small function from LLVM code, which is kept in memory only."""
    import llvmlite.binding as llvm

    with _lock:
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(code, llvm.create_context()), target_machine())
        return _function_of(engine, name, parameters)


def _function_of(engine: Any, name: str, parameters: str) -> Callable[..., int]:
    """A function that releases the GIL, and keeps alive the engine that owns its memory."""
    engine.finalize_object()
    kinds = [ctypes.c_double if kind == "d" else ctypes.c_int64 for kind in parameters]
    function = ctypes.CFUNCTYPE(ctypes.c_int64, *kinds)(engine.get_function_address(name))
    # In a cycle of garbage, Python might free the engine's LLVM context first. So the engine is held outside any cycle.
    weakref.finalize(function, engine.close).atexit = False
    return function


def _folder() -> Path:
    import platformdirs

    return Path(os.environ.get("SYMFEAT_CACHE_DIR") or platformdirs.user_cache_dir("symfeat"))


def _host() -> tuple[str, str, str]:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


@functools.cache
def register_lanes() -> int:
    """The doubles in one vector register. Narrower machines do well enough on code written for 4."""
    return 8 if "+avx512f" in _host()[2].split(",") else 4


@functools.cache
def has_fma() -> bool:
    """Whether the processor has a fused multiply-add. Of 64-bit ones, only some x86 lack it."""
    triple, _, features = _host()
    return not triple.startswith("x86") or "+fma" in features.split(",")


def target_machine() -> Any:
    import llvmlite.binding as llvm

    triple, cpu, features = _host()
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=3, jit=True)


def _checksum(path: Path, machine_code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + machine_code).digest()


def _read(path: Path) -> bytes | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    return content[32:] if content[:32] == _checksum(path, content[32:]) else None


def _write(path: Path, machine_code: bytes) -> None:
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path) as handle:
            handle.buffer.write(_checksum(path, machine_code) + machine_code)
