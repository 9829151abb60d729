"""Indexing the per-arm fields and external arrays of a `State` in compiled code."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from bothworlds.core.lanes import (
    INT,
    Lanes,
    call_intrinsic,
    emit_splat,
    get_dtype,
    get_width,
    make_lane_type,
    register_function,
)

WORD = ir.IntType(64)
# Up to this length, a masked pass over a column is faster than one access for each lane.
MAX_MASKED_LENGTH = 8


class Column(types.Type):
    """A sequence with a length, indexed by one integer or by an integer for each run."""

    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width, self.element = dtype, width, make_lane_type(dtype, width)
        super().__init__(f"Column({self.element})")


@register_model(Column)
class ColumnModel(models.StructModel):
    def __init__(self, manager: Any, column: Column) -> None:
        super().__init__(manager, column, [("data", types.CPointer(column.dtype)), ("size", INT)])


def emit_pointer(builder: Any, base: Any, word_offset: Any, llvm_type: Any) -> Any:
    """Emit a pointer to the `llvm_type` that lies `word_offset` 64-bit words after `base`."""
    start = builder.bitcast(base, WORD.as_pointer())
    return builder.bitcast(builder.gep(start, [word_offset], inbounds=True), llvm_type.as_pointer())


def _emit_item_pointer(context: Any, builder: Any, column: Column, value: Any, index: Any) -> Any:
    data, offset = builder.extract_value(value, 0), builder.mul(index, WORD(column.width))
    return emit_pointer(builder, data, offset, context.get_value_type(column.element))


def _emit_store(builder: Any, item: Any, pointer: Any) -> None:
    """The fence keeps LLVM from turning select and store into a masked store, which is slow."""
    if isinstance(getattr(item.type, "element", None), ir.DoubleType):
        item = call_intrinsic(builder, "arithmetic.fence", item)
    builder.store(item, pointer, align=8)


def _type_get_item(column: Any, index: Any) -> Any:
    if not isinstance(column, Column) or get_dtype(index) != INT:
        return None
    width = get_width(index)
    result = make_lane_type(column.dtype, max(width, column.width))
    return result, column, make_lane_type(INT, width)


def _type_set_item(column: Any, index: Any, item: Any) -> Any:
    resolved = _type_get_item(column, index)
    return (types.none, *resolved[1:], column.element) if resolved else None


def _get_item(context: Any, builder: Any, call: Any, value: Any, index: Any) -> Any:
    column, index_type = call.args
    if not isinstance(index_type, Lanes):
        return builder.load(_emit_item_pointer(context, builder, column, value, index), align=8)
    result = context.get_value_type(call.return_type)(None)
    if column.width > 1:
        return _access_lanes(context, builder, column, value, index, result, store=False)
    for lane in map(ir.IntType(32), range(index_type.width)):
        row = builder.extract_element(index, lane)
        item = builder.load(_emit_item_pointer(context, builder, column, value, row))
        result = builder.insert_element(result, item, lane)
    return result


def _set_item(context: Any, builder: Any, call: Any, value: Any, index: Any, item: Any) -> Any:
    column, index_type, _ = call.args
    if isinstance(index_type, Lanes):
        _access_lanes(context, builder, column, value, index, item, store=True)
    else:
        _emit_store(builder, item, _emit_item_pointer(context, builder, column, value, index))
    return context.get_dummy_value()


def _access_lanes(
    context: Any, builder: Any, column: Column, value: Any, index: Any, item: Any, *, store: bool
) -> Any:
    """Store `item`, or load over it, at each lane's own index. Out-of-range lanes are skipped."""
    data, length = builder.extract_value(value, 0), builder.extract_value(value, 1)
    is_short = builder.icmp_signed("<=", length, WORD(MAX_MASKED_LENGTH))
    result = cgutils.alloca_once_value(builder, item)
    with builder.if_else(is_short) as (if_short, if_long):
        with if_short, cgutils.for_range(builder, length) as loop:
            matches = builder.icmp_signed(
                "==", index, emit_splat(builder, loop.index, column.width)
            )
            row = _emit_item_pointer(context, builder, column, value, loop.index)
            source, target = (result, row) if store else (row, result)
            values = [builder.load(pointer, align=8) for pointer in (source, target)]
            _emit_store(builder, builder.select(matches, *values), target)
        with if_long:
            indices, items = (cgutils.alloca_once_value(builder, v) for v in (index, item))
            pointers = [builder.bitcast(p, WORD.as_pointer()) for p in (data, indices, items)]
            builder.call(
                _define_lane_copy(builder.module, column.width, store), [*pointers, length]
            )
            builder.store(builder.load(items), result)
    return builder.load(result)


def _define_lane_copy(module: Any, width: int, store: bool) -> Any:
    """Define a scatter or gather. It is not inlined, which keeps each call site small."""
    function_type = ir.FunctionType(ir.VoidType(), [*[WORD.as_pointer()] * 3, WORD])
    name = f"bothworlds_{'scatter' if store else 'gather'}_{width}"
    function = cgutils.get_or_insert_function(module, function_type, name)
    if function.is_declaration:
        function.linkage = "internal"
        function.attributes.add("noinline")
        builder = ir.IRBuilder(function.append_basic_block())
        data, indices, items, length = function.args
        with cgutils.for_range(builder, WORD(width)) as lane:
            index = builder.load(builder.gep(indices, [lane.index]))
            with builder.if_then(builder.icmp_unsigned("<", index, length), likely=True):
                cell = builder.gep(data, [builder.add(builder.mul(index, WORD(width)), lane.index)])
                item = builder.gep(items, [lane.index])
                source, target = (item, cell) if store else (cell, item)
                builder.store(builder.load(source), target)
        builder.ret_void()
    return function


register_function(operator.getitem, _type_get_item, _get_item, Column, types.Any)
register_function(operator.setitem, _type_set_item, _set_item, Column, types.Any, types.Any)
register_function(
    len,
    lambda column: (INT, column) if isinstance(column, Column) else None,
    lambda context, builder, call, value: builder.extract_value(value, 1),
    Column,
)
