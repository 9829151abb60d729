"""Kernels that build and read a `Decision` through CPython's C API.

Doing that in Python, and taking the lock, would cost more than most policies do. A plain call, one
without a mask or a context, is a single kernel that the GIL makes atomic. If it cannot finish, it
changes nothing, and the caller takes the lock.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba import types

from bothworlds.bandit import c_api as c
from bothworlds.bandit.c_api import OBJECT, PyTuple_GetItem, clear_error, set_borrowed_item
from bothworlds.bandit.decisions import Decision, PackedDistribution
from bothworlds.bandit.state import BanditState, choose_arm, try_update
from bothworlds.core.compilation import compile_entry, kernel
from bothworlds.core.scale import NUMBER_TYPES

FIELD_COUNT = len(Decision._fields)
ARM, PROBABILITY, SERIAL, FEEDBACK_COUNT, BANDIT, DISTRIBUTION, CONTEXT = range(FIELD_COUNT)

# Indices into the tuple that `create_handles` returns.
NONE, IS_LOCKED, DECISION_CLASS, OUTCOME_TYPES, ARMS, NAMES, INDICES = range(7)
PACKED_CLASS, ARMS_ATTRIBUTE, PACKED_ATTRIBUTE, SAMPLING_BYTES, DRAWN_BYTES, FULL_SLICE = range(
    7, 13
)

_STATE, _FLAG = BanditState.get_numba_type(1), types.boolean


def create_handles(state: BanditState, lock: Any) -> tuple[Any, ...]:
    """Return the Python objects that the kernels need. The last keeps the state's memory alive."""
    arms, sampling_bytes = state.arm_names, state.sampling_distribution.data.cast("B")
    general = None, lock.locked, Decision, (float, *NUMBER_TYPES), arms, arms.names, arms.index
    packing = PackedDistribution, "arms", "packed", sampling_bytes, state.drawn_bytes, slice(None)
    return *general, *packing, state


@kernel
def pack_distribution(handles: Any) -> Any:
    """Return a new `PackedDistribution` of the state's `sampling_distribution`."""
    result = c.PyType_GenericAlloc(PyTuple_GetItem(handles, PACKED_CLASS), 0)
    packed = c.PyBytes_FromObject(PyTuple_GetItem(handles, SAMPLING_BYTES))
    c.PyObject_SetAttr(
        result, PyTuple_GetItem(handles, ARMS_ATTRIBUTE), PyTuple_GetItem(handles, ARMS)
    )
    c.PyObject_SetAttr(result, PyTuple_GetItem(handles, PACKED_ATTRIBUTE), packed)
    c.Py_DecRef(packed)
    return result


@kernel
def unpack_distribution(handles: Any, distribution: Any) -> bool:
    """Copy a `PackedDistribution` to the policy's `drawn`, if it is on the current arms."""
    arms = c.PyObject_GetAttr(distribution, PyTuple_GetItem(handles, ARMS_ATTRIBUTE))
    is_current = arms is PyTuple_GetItem(handles, ARMS)
    c.Py_DecRef(arms)
    if is_current:
        packed = c.PyObject_GetAttr(distribution, PyTuple_GetItem(handles, PACKED_ATTRIBUTE))
        c.PyObject_SetItem(
            PyTuple_GetItem(handles, DRAWN_BYTES), PyTuple_GetItem(handles, FULL_SLICE), packed
        )
        c.Py_DecRef(packed)
    return not clear_error() and is_current


@kernel
def choose_decision(
    state: BanditState, handles: Any, is_masked: bool, distribution: Any, context: Any
) -> Any:
    arm, probability, serial, feedback_count = choose_arm(state, is_masked)
    decision = c.PyType_GenericAlloc(PyTuple_GetItem(handles, DECISION_CLASS), FIELD_COUNT)
    set_borrowed_item(decision, ARM, PyTuple_GetItem(PyTuple_GetItem(handles, NAMES), arm))
    c.PyTuple_SetItem(decision, PROBABILITY, c.PyFloat_FromDouble(probability))
    c.PyTuple_SetItem(decision, SERIAL, c.PyLong_FromLongLong(serial))
    c.PyTuple_SetItem(decision, FEEDBACK_COUNT, c.PyLong_FromLongLong(feedback_count))
    c.PyTuple_SetItem(decision, BANDIT, c.PyLong_FromLongLong(state.bitmap.owner_id))
    if state.needs_distribution and not is_masked:
        c.PyTuple_SetItem(decision, DISTRIBUTION, pack_distribution(handles))
    else:
        set_borrowed_item(decision, DISTRIBUTION, distribution)
    set_borrowed_item(decision, CONTEXT, context)
    return decision


@kernel
def read_fields(decision: Any) -> tuple[int, int, float, int]:
    """Return the `fields` of `try_update`. A field of the wrong type sets an error."""
    return (
        c.PyLong_AsLongLong(PyTuple_GetItem(decision, BANDIT)),
        c.PyLong_AsLongLong(PyTuple_GetItem(decision, SERIAL)),
        c.PyFloat_AsDouble(PyTuple_GetItem(decision, PROBABILITY)),
        c.PyLong_AsLongLong(PyTuple_GetItem(decision, FEEDBACK_COUNT)),
    )


@kernel
def update_decision(
    state: BanditState, decision: Any, arm: int, is_masked: bool, outcome: float, is_reward: bool
) -> bool:
    fields = read_fields(decision)
    return not clear_error() and try_update(state, fields, arm, is_masked, outcome, is_reward)


@kernel
def is_available(state: BanditState, handles: Any) -> bool:
    """Whether `state` is current and no thread holds its lock."""
    is_locked = c.PyObject_CallNoArgs(PyTuple_GetItem(handles, IS_LOCKED))  # an immortal bool
    return not (state.is_replaced or c.PyObject_IsTrue(is_locked))


@kernel
def try_choose_plain(state: BanditState, handles: Any) -> Any:
    """Return a decision, or None."""
    none = PyTuple_GetItem(handles, NONE)  # immortal
    return (
        choose_decision(state, handles, False, none, none) if is_available(state, handles) else none
    )


@kernel
def try_update_plain(
    state: BanditState, handles: Any, decision: Any, reward: Any, loss: Any
) -> bool:
    """Learn a valid outcome, or return False."""
    none, indices = PyTuple_GetItem(handles, NONE), PyTuple_GetItem(handles, INDICES)
    outcome = reward if loss is none else loss if reward is none else none
    if not (
        c.PyObject_IsInstance(decision, PyTuple_GetItem(handles, DECISION_CLASS)) == 1
        and c.PyObject_IsInstance(outcome, PyTuple_GetItem(handles, OUTCOME_TYPES)) == 1
        and c.PyDict_Contains(indices, PyTuple_GetItem(decision, ARM)) == 1
    ):
        clear_error()
        return False
    distribution = PyTuple_GetItem(decision, DISTRIBUTION)
    if state.needs_distribution:
        is_plain = c.PyObject_IsInstance(distribution, PyTuple_GetItem(handles, PACKED_CLASS)) == 1
    else:
        is_plain = distribution is none
    arm = c.PyLong_AsLongLong(c.PyDict_GetItem(indices, PyTuple_GetItem(decision, ARM)))
    value, fields = c.PyFloat_AsDouble(outcome), read_fields(decision)
    # The calls above can run Python code, and so switch threads. Those below cannot.
    if clear_error() or not (is_plain and is_available(state, handles)):
        return False
    if state.needs_distribution and not unpack_distribution(handles, distribution):
        return False
    return try_update(state, fields, arm, False, value, loss is none)


@functools.cache
def compile_choose() -> Callable[..., Decision]:
    return compile_entry(choose_decision, (_STATE, OBJECT, _FLAG, OBJECT, OBJECT), False)


@functools.cache
def compile_update() -> Callable[..., bool]:
    arguments = _STATE, OBJECT, types.int64, _FLAG, types.float64, _FLAG
    return compile_entry(update_decision, arguments, False)


def bind_plain_kernel(function: Any, state: BanditState, handles: Any) -> Callable[..., Any]:
    """Compile `try_choose_plain` or `try_update_plain`, and bind its first two arguments."""
    arguments = _STATE, *[OBJECT] * (function.__code__.co_argcount - 1)
    return functools.partial(compile_entry(function, arguments, False), state.address, handles)
