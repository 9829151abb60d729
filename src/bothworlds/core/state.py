"""State that Python and kernels share: a class of annotated fields over one block of memory."""

import ctypes
import functools
import inspect
import typing
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, ClassVar

import numpy as np
from numba import types
from numba.core.codegen import get_host_cpu_features
from numba.core.typing.ctypes_utils import to_ctypes

from bothworlds.core.compilation import compile_entry, compile_routine, is_kernel
from bothworlds.core.layout import EXTERNAL_SHAPES, Field, Layout, StateType
from bothworlds.core.scale import NUMBER_TYPES

# The number of runs that a vectorised kernel advances together: four SIMD registers of them.
WIDTH = 32 if "+avx512f" in get_host_cpu_features() else 16
MAX_RING_LENGTH = 10**8

type Snapshot = list[tuple[np.ndarray, np.ndarray]]

# Learned values, which are saved.
Real = Annotated[Any, Field("lanes", saved=True)]
Index = Annotated[Any, Field("lanes", "int64", saved=True)]  # an arm, or a random key
Count = Annotated[int, Field("shared", "int64", saved=True)]  # the same in every run
PerArm = Annotated[Any, Field("arms", saved=True)]

# Saved ring buffers; see `State.allocate_rings` and core/rings.py.
Ring = Annotated[Any, Field("rows", saved=True)]
ArmRing = Annotated[Any, Field("rows", "int64", saved=True)]  # of arms; -1 if empty or removed
PerArmRing = Annotated[Any, Field("rows", saved=True, per_arm=True)]

# Parameters and temporary values, which are not saved.
Setting = Annotated[float, Field("shared")]
Option = Annotated[int, Field("shared", "int64")]
Temporary = Annotated[Any, Field("lanes")]
Scratch = Annotated[Any, Field("arms")]

# Flat NumPy arrays stored outside the state. Rows have shape (length, width).
Floats = Annotated[Any, Field("array")]
Integers = Annotated[Any, Field("array", "int64")]
Rows = Annotated[Any, Field("rows")]
IndexRows = Annotated[Any, Field("rows", "int64")]


def declare_routine(*arguments: Any, returns: Any = None) -> Field:
    """Describe a field that holds a function of its own state and `arguments`."""
    result = _get_field(returns) if returns else Field("shared", "void")
    return Field("routine", members=(result, *map(_get_field, arguments)))


def declare_states(state_class: type[State]) -> Field:
    """Describe a saved field that holds a list of states of `state_class` or its subclasses."""
    return Field("links", saved=True, members=state_class.layout)


def _get_field(annotation: Any) -> Field:
    if isinstance(annotation, type) and issubclass(annotation, State):
        return Field("link", members=annotation.layout)
    if not hasattr(annotation, "__metadata__"):
        raise TypeError(f"a state field needs a kit annotation such as PerArm, not {annotation}")
    return annotation.__metadata__[0]


class State:
    """Subclass this and annotate the fields. Numbers start at zero.

    In a kernel, `state.column[arm]` is one arm's value in every run. In Python, a per-arm field
    is a NumPy view of shape (arms,), or (arms, width) for several runs; assigning fills every run.
    A routine takes a kernel or, at width 1, a plain function, whose exception is kept in `failure`.
    """

    layout: ClassVar[Layout] = (
        ("arms", Field("shared", "int64", offset=0)),
        ("failed", Field("shared", "int64", offset=1)),
    )
    slot_count: ClassVar[int] = 2
    column_count: ClassVar[int] = 0
    ring_names: ClassVar[tuple[str, ...]] = ()
    arms: int
    failed: int
    width: int
    address: int
    memory: np.ndarray
    slots: np.ndarray
    columns: np.ndarray
    references: dict[str, Any]  # keeps the targets of pointers alive
    failure: BaseException | None

    def __init_subclass__(cls) -> None:
        for name, annotation in inspect.get_annotations(cls, eval_str=True).items():
            field = _get_field(annotation)
            if hasattr(cls.__mro__[1], name) or name in State.__annotations__:
                raise TypeError(f"{cls.__name__} inherits the name {name!r}; choose another")
            if field.shape == "arms":
                cls.layout += ((name, field._replace(offset=cls.column_count)),)
                cls.column_count += 1
            else:
                cls.layout += ((name, field._replace(offset=cls.slot_count)),)
                cls.slot_count += 2 if field.shape in EXTERNAL_SHAPES else 1
            if field.saved and field.shape == "rows":
                cls.ring_names += (name,)
        for name, field in cls.layout:
            setattr(cls, name, _make_property(name, field))

    def __init__(self, arms: int, width: int = 1) -> None:
        slot_words = self.slot_count * width
        size = slot_words + self.column_count * arms * width
        buffer = np.zeros(size + 16)
        start = -buffer.ctypes.data % 64 // 8  # whole cache lines, shared with no other thread
        self.memory = buffer[start : start + size]
        self.address = self.memory.ctypes.data + 8 * slot_words
        self.slots = self.memory[:slot_words].reshape(-1, width)[::-1]
        self.columns = self.memory[slot_words:].reshape(-1, arms, width)
        self.references, self.failure = {}, None
        self.width, self.arms = width, arms

    @classmethod
    @functools.cache
    def get_numba_type(cls, width: int) -> StateType:
        return StateType(cls.layout, width)

    def allocate_rings(self, **capacities: int) -> None:
        """Allocate the named ring buffers, empty. A `PerArmRing` has that capacity for each arm."""
        fields = dict(self.layout)
        for name, capacity in capacities.items():
            field = fields[name]
            length = capacity * (self.arms if field.per_arm else 1)
            if not 1 <= length <= MAX_RING_LENGTH:
                raise ValueError(f"{name} must hold 1 to {MAX_RING_LENGTH:,} values, not {length}")
            shape = (length,) if self.width == 1 else (length, self.width)
            setattr(self, name, np.full(shape, -1 if field.dtype == "int64" else 0, field.dtype))

    def locate_field(self, name: str) -> range:
        """Return the indices in a single run's `memory` of a scalar or per-arm field."""
        field = dict(self.layout)[name]
        if field.shape == "arms":
            start = self.slot_count + field.offset * self.arms
            return range(start, start + self.arms)
        return range(self.slot_count - 1 - field.offset, self.slot_count - field.offset)

    def list_linked_states(self) -> list[State]:
        """Return this state and every state that it links to, recursively."""
        states = [self]
        for value in self.references.values():
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, State):
                    states += item.list_linked_states()
        return states

    def list_buffers(self) -> list[np.ndarray]:
        """Return the memory blocks and ring buffers of this state and its linked states."""
        buffers = []
        for state in self.list_linked_states():
            buffers += [state.memory, *(getattr(state, name) for name in state.ring_names)]
        return buffers

    def take_snapshot(self) -> Snapshot:
        """Copy `list_buffers()`, for `restore_snapshot`."""
        return [(buffer, buffer.copy()) for buffer in self.list_buffers()]

    @staticmethod
    def restore_snapshot(snapshot: Snapshot) -> None:
        for buffer, values in snapshot:
            buffer[:] = values

    def serialize(self) -> dict[str, Any]:
        """Return the saved fields as plain numbers, lists and dicts."""
        return {
            name: [state.serialize() for state in getattr(self, name)]
            if field.shape == "links"
            else np.asarray(getattr(self, name)).tolist()
            for name, field in self.layout
            if field.saved
        }

    def restore(self, saved: Mapping[str, Any]) -> None:
        """Load the output of `serialize` into a started state of the same size."""
        for name, field in self.layout:
            if field.shape == "links":
                for state, fields in zip(getattr(self, name), saved[name], strict=True):
                    state.restore(fields)
            elif field.saved:
                values = np.array(saved[name], field.dtype)
                if values.shape != np.shape(getattr(self, name)) or not np.isfinite(values).all():
                    raise ValueError(f"{name!r} has the wrong length, or a non-finite value")
                if _is_arm_ring(field) and not ((values >= -1) & (values < self.arms)).all():
                    raise ValueError(f"{name!r} has an index outside the {self.arms} arms")
                setattr(self, name, values)

    def copy_learned(
        self, source: State, kept_arms: np.ndarray, only: Collection[str] | None = None
    ) -> None:
        """Copy the saved fields, or `only` those named, from a single run with other arms.

        The arms `kept_arms` of `source` become the first arms of this state.
        """
        for name, field in self.layout:
            if not field.saved or (only is not None and name not in only):
                continue
            values, target = getattr(source, name), getattr(self, name)
            if field.shape == "links":
                for state, source_state in zip(target, values, strict=True):
                    state.copy_learned(source_state, kept_arms)
            elif field.shape == "arms" or field.per_arm:
                kept = values.reshape(source.arms, -1)[kept_arms].ravel()
                target[: len(kept)] = kept
            elif _is_arm_ring(field):
                new_indices = np.full(source.arms + 1, -1)
                new_indices[kept_arms] = np.arange(len(kept_arms))
                target[:] = new_indices[values]
            else:
                setattr(self, name, values)

    def _bind_routine(self, function: Any, field: Field) -> tuple[int, Any]:
        """Return the address to call, and the object that owns it."""
        signature = self.get_numba_type(self.width).get_field_type(field).sig
        if is_kernel(function):
            compiled = compile_routine(function, signature)
            return compiled.address, compiled

        def call_function(address: int, *arguments: Any) -> Any:
            try:
                value = 0 if self.failed else function(self, *arguments)
                if result and not isinstance(value, allowed_types):
                    expected = "an integer" if is_integer else "a number"
                    raise ValueError(
                        f"{function.__name__} must return {expected}, not {value!r:.60}"
                    )
                return value
            except BaseException as error:  # compiled code cannot propagate an exception
                self.failure, self.failed = error, True
                return 0

        result, *arguments = map(to_ctypes, (signature.return_type, *signature.args[1:]))
        is_integer = result is ctypes.c_int64
        allowed_types = (int, np.integer) if is_integer else NUMBER_TYPES
        callback = ctypes.CFUNCTYPE(result, ctypes.c_void_p, *arguments)(call_function)
        return ctypes.cast(callback, ctypes.c_void_p).value or 0, callback


def _is_arm_ring(field: Field) -> bool:
    return field.shape == "rows" and field.dtype == "int64"


def _make_property(name: str, field: Field) -> property:
    def get_value(state: State) -> Any:
        if field.shape == "arms":
            return state.columns[field.offset, :, 0 if state.width == 1 else slice(None)]
        if field.shape not in ("lanes", "shared"):
            return state.references[name]
        values = state.slots[field.offset].view(field.dtype)
        return values if field.shape == "lanes" and state.width > 1 else values.item(0)

    def set_value(state: State, value: Any) -> None:
        if field.shape == "arms":
            state.columns[field.offset].T[:] = value
            return
        if field.shape in ("lanes", "shared"):
            state.slots[field.offset].view(field.dtype)[:] = value
            return
        words = state.slots.view(np.int64)
        if field.shape == "link":
            words[field.offset] = value.address
        elif field.shape == "links":
            value = list(value)
            addresses = np.array([linked.address for linked in value], np.int64)
            words[field.offset], words[field.offset + 1] = addresses.ctypes.data, len(value)
            state.references[f"{name} addresses"] = addresses
        elif field.shape == "routine":
            words[field.offset], value = state._bind_routine(value, field)
        else:
            value = np.ascontiguousarray(value, field.dtype)
            words[field.offset] = value.ctypes.data
            words[field.offset + 1] = value.size // (state.width if field.shape == "rows" else 1)
        state.references[name] = value

    return property(get_value, set_value)


@functools.cache
def compile_for_python(function: Any, width: int = 1, *, nogil: bool = False) -> Callable[..., Any]:
    """Compile a kernel for Python to call, with the types that its annotations give.

    Pass a state's `address`, and for `Floats` or `Integers` a flat contiguous array of float64 or
    int64. These are not checked.
    """

    def resolve_type(annotation: Any) -> Any:
        if annotation in (int, float, bool):
            return {int: types.int64, float: types.float64, bool: types.boolean}[annotation]
        field = _get_field(annotation)
        if field.shape == "array":
            return getattr(types, field.dtype)[::1]
        return State.get_numba_type(width).get_field_type(field)

    hints = typing.get_type_hints(function, include_extras=True)
    arguments = [resolve_type(hints[name]) for name in inspect.signature(function).parameters]
    return compile_entry(function, tuple(arguments), nogil)
