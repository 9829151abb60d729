"""The functions of CPython's C API that kernels call. Such a kernel must run with the GIL held."""

from typing import Any

from numba import types
from numba.extending import NativeValue, box, models, register_model, unbox

from bothworlds.core.compilation import kernel


class ObjectType(types.Opaque):
    """A `PyObject *`: borrowed as a kernel's argument, and a new reference as its result."""


register_model(ObjectType)(models.OpaqueModel)
unbox(ObjectType)(lambda object_type, value, context: NativeValue(value))
box(ObjectType)(lambda object_type, value, context: value)

OBJECT = ObjectType("PyObject")


def _declare_function(name: str, result: Any, *arguments: Any) -> Any:
    return types.ExternalFunction(name, result(*arguments))


# These return new references.
PyBytes_FromObject = _declare_function("PyBytes_FromObject", OBJECT, OBJECT)
PyFloat_FromDouble = _declare_function("PyFloat_FromDouble", OBJECT, types.float64)
PyLong_FromLongLong = _declare_function("PyLong_FromLongLong", OBJECT, types.int64)
PyObject_CallNoArgs = _declare_function("PyObject_CallNoArgs", OBJECT, OBJECT)
PyObject_GetAttr = _declare_function("PyObject_GetAttr", OBJECT, OBJECT, OBJECT)
PyType_GenericAlloc = _declare_function("PyType_GenericAlloc", OBJECT, OBJECT, types.intp)

# These return borrowed references.
PyDict_GetItem = _declare_function("PyDict_GetItem", OBJECT, OBJECT, OBJECT)
PyTuple_GetItem = _declare_function("PyTuple_GetItem", OBJECT, OBJECT, types.intp)

# This steals the item's reference.
PyTuple_SetItem = _declare_function("PyTuple_SetItem", types.intc, OBJECT, types.intp, OBJECT)

Py_DecRef = _declare_function("Py_DecRef", types.void, OBJECT)
Py_IncRef = _declare_function("Py_IncRef", types.void, OBJECT)
PyDict_Contains = _declare_function("PyDict_Contains", types.intc, OBJECT, OBJECT)
PyErr_Clear = _declare_function("PyErr_Clear", types.void)
PyErr_Occurred = _declare_function("PyErr_Occurred", types.intp)
PyFloat_AsDouble = _declare_function("PyFloat_AsDouble", types.float64, OBJECT)
PyLong_AsLongLong = _declare_function("PyLong_AsLongLong", types.int64, OBJECT)
PyObject_IsInstance = _declare_function("PyObject_IsInstance", types.intc, OBJECT, OBJECT)
PyObject_IsTrue = _declare_function("PyObject_IsTrue", types.intc, OBJECT)
PyObject_SetAttr = _declare_function("PyObject_SetAttr", types.intc, OBJECT, OBJECT, OBJECT)
PyObject_SetItem = _declare_function("PyObject_SetItem", types.intc, OBJECT, OBJECT, OBJECT)


@kernel
def set_borrowed_item(target: Any, index: int, value: Any) -> None:
    Py_IncRef(value)
    PyTuple_SetItem(target, index, value)


@kernel
def clear_error() -> bool:
    """Clear Python's error indicator, and return whether it was set."""
    if not PyErr_Occurred():
        return False
    PyErr_Clear()
    return True
