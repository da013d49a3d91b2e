"""numba's front end alone: from Python functions to one module of LLVM code, which is then optimised once.

`numba.cfunc` would optimise and emit every function, and again within each of its callers, which takes far longer.
"""

import functools
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from numba import types
from numba.core import codegen, compiler, registry
from numba.core.compiler_lock import global_compiler_lock
from numba.core.cpu_options import FastMathOptions
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from symfeat._engine.cpu.cache import target_machine


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A library that is only linked. These methods are numba's own: if it renames them, only time is lost."""

    def _optimize_functions(self, ll_module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@functools.cache
def _lowered(function: Callable[..., Any], arguments: Any, fastmath: tuple[str, ...], is_entry: bool) -> Any:
    flags: Any = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_rewrites = True
    flags.no_cfunc_wrapper = not is_entry
    flags.nrt = flags.boundscheck = False  # so that the code needs nothing of numba's when it is loaded again
    flags.error_model = "numpy"
    flags.fastmath = FastMathOptions(set(fastmath))
    typing, target = registry.cpu_target.typing_context, registry.cpu_target.target_context
    library = _Library(target.codegen(), function.__name__)
    return compiler.compile_extra(typing, target, function, arguments, None, flags, {}, library)


def stands_for(original: Callable[..., Any], *fastmath: str) -> Callable[[Callable[..., Any]], None]:
    """Have compiled code that calls `original` call the decorated function, which has these fast-math flags."""

    def register(function: Callable[..., Any]) -> None:
        def lowered(arguments: Any) -> Any:
            return _lowered(function, tuple(map(types.unliteral, arguments)), fastmath, False)

        @infer_global(original)
        class Template(AbstractTemplate):  # type: ignore[misc]
            def generic(self, arguments: Any, _: Any) -> Any:
                return lowered(arguments).signature

        @lower_builtin(original, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
        def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            result = lowered(signature.args)
            context.add_linking_libs([result.library])
            return context.call_internal(builder, result.fndesc, signature, values)

    return register


class Lowered:
    """A function with C's calling convention, in the form that `MachineCode` takes."""

    def __init__(self, function: Callable[..., Any], signature: Any) -> None:
        with global_compiler_lock:
            result = _lowered(function, signature.args, (), True)
            result.library.finalize()
        self.native_name = result.fndesc.llvm_cfunc_wrapper_name
        self._module = llvm.parse_assembly(result.library.get_llvm_str())

    def inspect_llvm(self) -> str:
        """The optimised code. numba checks each call by means of its runtime, but LLVM can prove that none fails."""
        for function in self._module.functions:
            if not function.is_declaration and function.name != self.native_name:
                function.linkage = "internal"
        options = llvm.create_pipeline_tuning_options(speed_level=1)  # higher levels give no quicker code
        options.loop_vectorization = True
        options.loop_unrolling = False
        builder = llvm.create_pass_builder(target_machine(), options)
        builder.getModulePassManager().run(self._module, builder)
        return str(self._module)
