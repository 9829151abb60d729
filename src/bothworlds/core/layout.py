"""The memory layout of a `State` in compiled code: one pointer, and fields at constant offsets.

Per-arm columns follow the pointer and all other fields precede it, so the fields of a base class
have the same offsets in every subclass. Slot 0 holds the number of arms.
"""

import hashlib
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr, signature
from numba.extending import NativeValue, models, register_model, unbox

from bothworlds.core.columns import WORD, Column, emit_pointer
from bothworlds.core.lanes import make_lane_type

EXTERNAL_SHAPES = ("array", "rows", "links")  # each takes two slots: a pointer and a length


class Field(NamedTuple):
    """The storage of one field.

    `shape` is "lanes" (a value for each run), "shared" (one for all runs), "arms" (a value for
    each arm and run), "array" or "rows" (an external array, shared or with a value for each run),
    "link" (another state), "links" (a list of states) or "routine" (a compiled function).
    """

    shape: str
    dtype: str = "float64"
    saved: bool = False
    members: tuple[Any, ...] = ()  # a linked state's layout, or a routine's result and arguments
    offset: int = 0
    per_arm: bool = False  # whether "rows" are one equal block for each arm


Layout = tuple[tuple[str, Field], ...]


class StateType(types.Type):
    def __init__(self, layout: Layout, width: int) -> None:
        self.fields, self.width = dict(layout), width
        super().__init__(f"State{hashlib.sha256(repr(layout).encode()).hexdigest()[:12]}x{width}")

    def get_field_type(self, field: Field) -> Any:
        dtype = getattr(types, field.dtype)
        match field.shape:
            case "lanes":
                return make_lane_type(dtype, self.width)
            case "arms" | "rows":
                return Column(dtype, self.width)
            case "array":
                return Column(dtype, 1)
            case "link":
                return StateType(field.members, self.width)
            case "links":
                return Column(StateType(field.members, self.width), 1)
            case "routine":
                result, *arguments = map(self.get_field_type, field.members)
                return types.ExternalFunctionPointer(signature(result, self, *arguments), None)
        return dtype


register_model(StateType)(models.OpaqueModel)


@unbox(StateType)
def _unbox_address(state: StateType, address: Any, c: Any) -> Any:
    return NativeValue(c.pyapi.long_as_voidptr(address))


@infer_getattr
class StateAttributes(AttributeTemplate):
    key = StateType

    def generic_resolve(self, state: StateType, name: str) -> Any:
        return state.get_field_type(state.fields[name]) if name in state.fields else None


def _emit_slot_pointer(
    builder: Any, state: StateType, base: Any, offset: int, llvm_type: Any
) -> Any:
    return emit_pointer(builder, base, WORD(-(offset + 1) * state.width), llvm_type)


def _emit_invariant_load(
    builder: Any, state: StateType, base: Any, offset: int, llvm_type: Any
) -> Any:
    """Load a slot that no kernel writes, so that LLVM can hoist the load and vectorise loops."""
    value = builder.load(_emit_slot_pointer(builder, state, base, offset, llvm_type), align=8)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@lower_getattr_generic(StateType)
def _get_field(context: Any, builder: Any, state: StateType, base: Any, name: str) -> Any:
    field = state.fields[name]
    llvm_type = context.get_value_type(state.get_field_type(field))
    if field.shape == "arms":
        arms = _emit_invariant_load(builder, state, base, 0, WORD)
        start = builder.mul(arms, WORD(field.offset * state.width))
        data = emit_pointer(
            builder, base, start, context.get_value_type(state.get_field_type(field).dtype)
        )
        return cgutils.make_anonymous_struct(builder, [data, arms], llvm_type)
    if field.shape in EXTERNAL_SHAPES:
        members = enumerate(llvm_type.elements, field.offset)
        values = [
            _emit_invariant_load(builder, state, base, offset, part) for offset, part in members
        ]
        return cgutils.make_anonymous_struct(builder, values, llvm_type)
    if field.shape in ("link", "routine") or field.offset == 0:
        return _emit_invariant_load(builder, state, base, field.offset, llvm_type)
    return builder.load(_emit_slot_pointer(builder, state, base, field.offset, llvm_type), align=8)


@lower_setattr_generic(StateType)
def _set_field(context: Any, builder: Any, call: Any, values: Any, name: str) -> None:
    (state, value_type), (base, value) = call.args, values
    field = state.fields[name]
    if field.shape not in ("lanes", "shared") or field.offset == 0:
        raise TypeError(f"a kernel can assign only to scalar fields, not to {name!r}")
    value = context.cast(builder, value, value_type, state.get_field_type(field))
    builder.store(
        value, _emit_slot_pointer(builder, state, base, field.offset, value.type), align=8
    )
