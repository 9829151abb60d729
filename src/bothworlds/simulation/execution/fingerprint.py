"""A digest of the inputs of a simulation that is stable across processes and releases."""

import copyreg
import hashlib
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

LIBRARY_PATHS = tuple(map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
ATOMIC_TYPES = (type(None), bool, int, float, complex, str, bytes, range, slice, type(...))


def compute_fingerprint(value: Any) -> str:
    """Hash parameters, tables, and the code of user-defined classes and functions."""
    digest = hashlib.sha256()
    for part in _Traversal().iterate_parts(value):
        digest.update(part.data if isinstance(part, np.ndarray) else f"{part!r},".encode())
    return digest.hexdigest()


class _Traversal:
    def __init__(self) -> None:
        self.seen: dict[int, tuple[int, Any]] = {}  # the reference prevents reuse of an id

    def iterate_parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, ATOMIC_TYPES):
            yield int(value) if isinstance(value, float) and value.is_integer() else value
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            yield value.dtype.str, value.shape
            yield np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        elif isinstance(value, Mapping):
            yield from self.iterate_parts(list(value.items()))
        elif isinstance(value, set | frozenset):
            yield sorted(map(compute_fingerprint, value))
        elif isinstance(value, list | tuple):
            yield f"{len(value)} items"
            for item in value:
                yield from self.iterate_parts(item)
        elif id(value) in self.seen:
            yield f"object {self.seen[id(value)][0]}"
        else:
            self.seen[id(value)] = len(self.seen), value
            yield from self.iterate_parts(_get_contents(value))


def _get_contents(value: Any) -> Any:
    if isinstance(value, types.ModuleType):
        return value.__name__
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_names, value.co_consts
    if isinstance(value, types.FunctionType):
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__name__, captured, value.__defaults__, _get_user_code(value)
    if isinstance(value, type):
        bases = [base for base in value.__mro__ if not _is_library_code(base)]
        members = [
            member
            for base in bases
            for member in vars(base).items()
            if _is_significant_member(*member)
        ]
        return value.__name__, members
    if hasattr(value, "__wrapped__"):  # a cached or compiled function
        return value.__wrapped__
    try:  # the same data that pickle would store
        reduce = copyreg.dispatch_table.get(type(value))
        reduction: Any = reduce(value) if reduce else value.__reduce_ex__(4)
    except TypeError:  # such as an open file or a lock
        return type(value)
    return [list(part) if isinstance(part, Iterator) else part for part in reduction]


def _get_user_code(function: types.FunctionType) -> Any:
    """Return a user function's code, and the constants and same-module functions that it uses."""
    if _is_library_code(function):
        return None
    named = (function.__globals__.get(name) for name in _list_names(function.__code__))
    return function.__code__, [
        item
        for item in named
        if isinstance(item, (*ATOMIC_TYPES, tuple, list, dict, np.ndarray, np.generic))
        or getattr(item, "__module__", None) == function.__module__
    ]


def _list_names(code: types.CodeType) -> list[str]:
    inner = [const for const in code.co_consts if isinstance(const, types.CodeType)]
    return [*code.co_names, *(name for const in inner for name in _list_names(const))]


def _is_library_code(value: Any) -> bool:
    """Return whether a class or function belongs to a library, so that its name identifies it."""
    if str(value.__module__).partition(".")[0] in ("bothworlds", *sys.builtin_module_names):
        return True
    return str(getattr(sys.modules.get(value.__module__), "__file__", "")).startswith(LIBRARY_PATHS)


def _is_significant_member(name: str, member: Any) -> bool:
    is_method = isinstance(member, types.FunctionType) and name in ("__call__", "__init__")
    is_setting = isinstance(member, (*ATOMIC_TYPES, tuple, list, np.ndarray, types.FunctionType))
    return is_method or (is_setting and not name.startswith("__"))
