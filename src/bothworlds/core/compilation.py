"""Compiling kernels.

Each compiled function is named after a digest of all the code and constants that it reaches, so
the disk cache never returns stale code. Kernels defined outside this package are not cached.
"""

import functools
import inspect
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.ccallback import CFunc

from bothworlds.core.cache import DiskCache, compute_digest
from bothworlds.core.pipeline import (
    OPTIONS,
    KernelCompiler,
    configure_compiler,
    register_inline_function,
)

CODE_GENERATING_FILES = ("lanes.py", "primitives.py", "layout.py", "columns.py", "pipeline.py")


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a function as a kernel: Numba compiles it on first use, and Python can still call it.

    Args:
        function: A function that allocates nothing and calls only kernels and primitives.

    Returns:
        The same function.

    Examples:
        >>> from bothworlds import kit
        >>> @kit.kernel
        ... def clip_loss(loss):
        ...     return kit.minimum(loss, 1.0)
        >>> float(clip_loss(3.0))
        1.0
    """
    if captured := [cell.cell_contents for cell in function.__closure__ or ()]:
        labels = [(v.__module__, v.__qualname__) if callable(v) else v for v in captured]
        function.__qualname__ += f"_{compute_digest(labels)}"
    function.is_kernel = True  # type: ignore[attr-defined]
    register_inline_function(function)
    return function


def is_kernel(function: Any) -> bool:
    """Return whether `function` was decorated with `kernel`."""
    return isinstance(function, types.FunctionType) and hasattr(function, "is_kernel")


@functools.cache
def compile_routine(function: Any, signature: Any) -> Any:
    """Compile a kernel for other compiled code, which calls it at the result's `address`."""
    renamed, cache = _rename_by_digest(function, signature, {})
    routine: Any = CFunc(
        renamed, (signature.args, signature.return_type), {}, OPTIONS, KernelCompiler
    )
    routine._cache = cache
    with configure_compiler():
        routine.compile()
    return routine


@functools.cache
def compile_entry(function: Any, arguments: tuple[Any, ...], nogil: bool) -> Callable[..., Any]:
    """Compile a kernel for Python. The result skips Numba's dispatch, and so its type checks."""
    options: dict[str, Any] = {"nogil": nogil, "no_cfunc_wrapper": True}
    renamed, cache = _rename_by_digest(function, arguments, options)
    with configure_compiler():
        dispatcher = numba.njit(pipeline_class=KernelCompiler, **options, **OPTIONS)(renamed)
        dispatcher._cache = cache
        return dispatcher.compile(arguments)


def _rename_by_digest(function: Any, signature: Any, options: dict[str, Any]) -> tuple[Any, Any]:
    """Return a copy of `function` that is named after its digest, and the cache to use."""
    reached: list[Any] = []
    dependencies = list(_list_dependencies(function, reached))
    renamed = types.FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    digest = compute_digest([dependencies, str(signature), options, _hash_code_generators()])
    renamed.__qualname__ = f"{function.__name__}_{digest}"
    is_built_in = all(callee.__module__.startswith("bothworlds.") for callee in reached)
    return renamed, DiskCache(renamed.__qualname__) if is_built_in else NullCache()


def _list_dependencies(value: Any, reached: list[Any]) -> Iterator[Any]:
    """Yield the code and constants that compiling `value` reads, adding kernels to `reached`."""
    if is_kernel(value):
        yield value.__module__, value.__qualname__
        if value not in reached:
            reached.append(value)
            code = value.__code__
            referenced = [value.__globals__.get(name) for name in code.co_names]
            modules = [item for item in referenced if isinstance(item, types.ModuleType)]
            referenced += [vars(module).get(name) for module in modules for name in code.co_names]
            referenced += [cell.cell_contents for cell in value.__closure__ or ()]
            yield from _list_dependencies((code, value.__defaults__, *referenced), reached)
    elif isinstance(value, types.CodeType):
        yield value.co_code, value.co_names
        has_docstring = bool(value.co_flags & inspect.CO_HAS_DOCSTRING)
        yield from _list_dependencies(value.co_consts[has_docstring:], reached)
    elif isinstance(value, tuple):
        for item in value:
            yield from _list_dependencies(item, reached)
    elif isinstance(value, np.ndarray):
        yield value.shape, value.tobytes()
    elif isinstance(value, int | float | str | np.generic):
        yield value
    else:
        yield getattr(value, "__qualname__", None)


@functools.cache
def _hash_code_generators() -> str:
    """Hash the modules that emit LLVM instructions directly, ignoring docstrings and comments."""
    modules = []
    for name in CODE_GENERATING_FILES:
        path = Path(__file__).with_name(name)
        modules.append(compile(path.read_bytes(), name, "exec"))
    return compute_digest(list(_list_dependencies(tuple(modules), [])))
