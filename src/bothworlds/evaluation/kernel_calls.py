"""Calling a kernel with arrays from Python."""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from bothworlds.core.compilation import compile_entry


def call_kernel(function: Callable[..., Any], *arguments: Any) -> Any:
    """Compile `function` for these arrays and floats, and call it without the GIL."""
    types = tuple((a.dtype, a.ndim) if isinstance(a, np.ndarray) else None for a in arguments)
    contiguous = (np.ascontiguousarray(a) if isinstance(a, np.ndarray) else a for a in arguments)
    return _compile_kernel(function, types)(*contiguous)


@functools.cache
def _compile_kernel(function: Callable[..., Any], types: tuple[Any, ...]) -> Callable[..., Any]:
    signature = tuple(
        numba.types.Array(numba.from_dtype(array[0]), array[1], "C") if array else numba.float64
        for array in types
    )
    return compile_entry(function, signature, True)
