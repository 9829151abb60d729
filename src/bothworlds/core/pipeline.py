"""A Numba compiler pipeline for kernels, which compiles them about twice as fast.

Numba's `register_jitable` optimises each callee and generates machine code for it, which is wasted
on a function that is always inlined. Here a callee is lowered to LLVM IR only. The outermost kernel
is optimised once, without loop unrolling, since its values are already SIMD vectors.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numba
from llvmlite import binding as llvm
from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typed_passes import NopythonRewrites
from numba.core.types.functions import BaseFunction
from numba.core.typing.templates import AbstractTemplate, fold_arguments, infer_global
from numba.core.untyped_passes import InlineClosureLikes
from numba.extending import lower_builtin

# Division by zero gives infinity instead of a branch, and kernels allocate nothing.
OPTIONS = {"error_model": "numpy", "_nrt": False}


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self.codegen._data_layout

    def _optimize_final_module(self) -> None:
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_unrolling = options.loop_interleaving = False
        options.loop_vectorization = True
        builder = llvm.create_pass_builder(self.codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class _InlineLibrary(_KernelLibrary):
    """LLVM IR that is only linked into other libraries."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelCompiler(compiler.Compiler):
    def define_pipelines(self) -> Any:
        library_class = _InlineLibrary if self.state.flags.forceinline else _KernelLibrary
        name = self.state.func_id.func_qualname
        self.state.library = library_class(self.state.targetctx.codegen(), name)
        self.state.library.enable_object_caching()
        (pipeline,) = super().define_pipelines()
        unneeded: set[Any] = {NopythonRewrites}  # it fuses array expressions, which allocate
        if not any(map(inspect.iscode, self.state.func_id.code.co_consts)):
            unneeded.add(InlineClosureLikes)
        pipeline.passes = [step for step in pipeline.passes if step[0] not in unneeded]
        return [pipeline]


@contextlib.contextmanager
def configure_compiler() -> Iterator[None]:
    """Hold Numba's compiler lock, and change two of its behaviours meanwhile.

    `NUMBA_DISABLE_JIT` is overridden: kernels take raw pointers, so they cannot be interpreted.
    Overload resolution is memoised: Numba repeats it for every operator in every pass.
    """
    config: Any = numba.config
    function_type: Any = BaseFunction
    with global_compiler_lock:
        config.reload_config()  # or the compiler would reload it, and undo the override
        is_disabled, resolve = config.DISABLE_JIT, function_type.get_call_type
        resolve_positional = functools.cache(lambda *arguments: resolve(*arguments, {}))

        def get_call_type(function: Any, context: Any, arguments: Any, keywords: Any) -> Any:
            if keywords:
                return resolve(function, context, arguments, keywords)
            return resolve_positional(function, context, tuple(arguments))

        config.DISABLE_JIT, function_type.get_call_type = False, get_call_type
        try:
            yield
        finally:
            config.DISABLE_JIT, function_type.get_call_type = is_disabled, resolve


def register_inline_function(function: Callable[..., Any]) -> None:
    """Let compiled code call `function`, specialised to the argument types of each call."""

    class Template(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            parameters = inspect.signature(function)
            folded = fold_arguments(
                parameters,
                arguments,
                keywords,
                lambda index, parameter, value: value,
                lambda index, parameter, default: types.Omitted(default),
                lambda index, parameter, values: types.StarArgTuple(values),
            )
            return _lower_to_ir(function, folded).signature.replace(pysig=parameters)

    infer_global(function, types.Function(Template))

    @lower_builtin(function, types.VarArg(types.Any))
    def emit_call(context: Any, builder: Any, call: Any, values: Any) -> Any:
        callee = _lower_to_ir(function, call.args)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, call, values)


@functools.cache
def _lower_to_ir(function: Callable[..., Any], argument_types: tuple[Any, ...]) -> Any:
    flags = cpu_target.options.parse_as_flags(compiler.Flags(), {"nopython": True, **OPTIONS})
    flags.forceinline = flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    contexts = cpu_target.typing_context, cpu_target.target_context
    return compiler.compile_extra(
        *contexts, function, argument_types, None, flags, {}, pipeline_class=KernelCompiler
    )
