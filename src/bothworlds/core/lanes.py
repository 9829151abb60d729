"""A Numba type for one value in each of several independent runs: a SIMD vector.

Kernels are written as if on scalars. Compiled at width 1 they are on scalars; at a larger width,
arithmetic and comparisons act on every lane. No operation is reordered or approximated, so a run
gives the same bits at every width.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, lower_cast, models, register_model

BOOL, INT, FLOAT = DTYPES = (types.boolean, types.int64, types.float64)
SCALAR_TYPES = (types.Boolean, types.Integer, types.Float)


class Lanes(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"{dtype}x{width}")

    def unify(self, context: Any, other: Any) -> Any:
        return promote_types([self, other])

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if promote_types([self, other]) == self else None


@register_model(Lanes)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


def make_lane_type(dtype: Any, width: int) -> Any:
    return dtype if width == 1 else Lanes(dtype, width)


def get_width(*values: Any) -> int:
    return max(value.width if isinstance(value, Lanes) else 1 for value in values)


def get_dtype(value: Any) -> Any:
    """Return BOOL, INT or FLOAT, or None for a non-numeric type."""
    if isinstance(value, Lanes):
        return value.dtype
    pairs = zip(SCALAR_TYPES, DTYPES, strict=True)
    return next((dtype for value_type, dtype in pairs if isinstance(value, value_type)), None)


def promote_types(values: Sequence[Any], min_dtype: Any = BOOL) -> Any:
    dtypes = [min_dtype, *map(get_dtype, values)]
    if None in dtypes:
        return None
    return make_lane_type(max(dtypes, key=DTYPES.index), get_width(*values))


def emit_splat(builder: Any, value: Any, width: int) -> Any:
    undefined = ir.VectorType(value.type, width)(ir.Undefined)
    first = builder.insert_element(undefined, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, undefined, ir.VectorType(ir.IntType(32), width)(None))


@lower_cast(types.Boolean, Lanes)
@lower_cast(types.Number, Lanes)
@lower_cast(types.IntegerLiteral, Lanes)
@lower_cast(types.BooleanLiteral, Lanes)
def _cast_scalar_to_lanes(
    context: Any, builder: Any, source: Any, target: Lanes, value: Any
) -> Any:
    return emit_splat(builder, context.cast(builder, value, source, target.dtype), target.width)


@lower_cast(Lanes, Lanes)
def _cast_lanes(context: Any, builder: Any, source: Lanes, target: Lanes, value: Any) -> Any:
    result = context.get_value_type(target)
    if source.dtype == BOOL:
        return builder.select(value, result(1), result(0))
    return builder.sitofp(value, result)


def register_function(
    function: Any, typer: Callable[..., Any], emit: Callable[..., Any], *argument_types: Any
) -> None:
    """Register the typing and lowering of `function` for `argument_types`.

    `typer(*types)` returns (result, *arguments) or None, and Numba casts the arguments to match.
    `emit(context, builder, signature, *values)` emits the instructions.
    """

    class Template(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            resolved = typer(*arguments) if len(arguments) == len(argument_types) else None
            return signature(*resolved) if resolved and None not in resolved else None

    infer_global(function, types.Function(Template))

    @lower_builtin(function, *argument_types)
    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        return emit(context, builder, call, *values)


def _register_operator(
    name: str, min_dtype: Any, on_integers: str | None, on_floats: str | None
) -> None:
    def resolve_types(left: Any, right: Any) -> Any:
        common = promote_types([left, right], min_dtype)
        if isinstance(common, Lanes) and (on_floats or common.dtype != FLOAT):
            return common, common, common
        return None

    def emit(context: Any, builder: Any, call: Any, left: Any, right: Any) -> Any:
        instruction = on_floats if call.return_type.dtype == FLOAT else on_integers
        return getattr(builder, str(instruction))(left, right)

    for function in (f"__{name}__", f"__i{name}__"):
        register_function(getattr(operator, function), resolve_types, emit, Lanes, Lanes)


def _register_comparison(function: Any, symbol: str) -> None:
    def resolve_types(left: Any, right: Any) -> Any:
        common = promote_types([left, right], INT)
        return (Lanes(BOOL, common.width), common, common) if isinstance(common, Lanes) else None

    def emit(context: Any, builder: Any, call: Any, left: Any, right: Any) -> Any:
        if call.args[0].dtype == INT:
            return builder.icmp_signed(symbol, left, right)
        compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        return compare(symbol, left, right)

    register_function(function, resolve_types, emit, Lanes, Lanes)


def _register_unary_operator(
    function: Any, dtypes: Sequence[Any], emit: Callable[[Any, Any], Any]
) -> None:
    register_function(
        function,
        lambda x: (x, x) if isinstance(x, Lanes) and x.dtype in dtypes else None,
        lambda context, builder, call, x: emit(builder, x),
        Lanes,
    )


def call_intrinsic(builder: Any, name: str, *values: Any) -> Any:
    """Emit a call to an LLVM intrinsic on scalar or vector floats."""
    value_type = values[0].type
    suffix = f"v{value_type.count}f64" if isinstance(value_type, ir.VectorType) else "f64"
    function_type = ir.FunctionType(value_type, [value_type] * len(values))
    return builder.call(
        builder.module.declare_intrinsic(f"llvm.{name}.{suffix}", (), function_type), values
    )


_register_operator("add", INT, "add", "fadd")
_register_operator("sub", INT, "sub", "fsub")
_register_operator("mul", INT, "mul", "fmul")
_register_operator("truediv", FLOAT, None, "fdiv")
_register_operator("floordiv", INT, "udiv", None)  # // and % require non-negative operands
_register_operator("mod", INT, "urem", None)
_register_operator("and", BOOL, "and_", None)
_register_operator("or", BOOL, "or_", None)
_register_operator("xor", BOOL, "xor", None)
_register_operator("lshift", INT, "shl", None)
_register_operator("rshift", INT, "ashr", None)
for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    _register_comparison(getattr(operator, _name), _symbol)
_register_unary_operator(operator.neg, [FLOAT], lambda builder, x: builder.fneg(x))
_register_unary_operator(
    operator.invert, [BOOL, INT], lambda builder, x: builder.xor(x, x.type(-1))
)
_register_unary_operator(abs, [FLOAT], lambda builder, x: call_intrinsic(builder, "fabs", x))
