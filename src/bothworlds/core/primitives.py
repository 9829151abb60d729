"""Operations with the same semantics on scalars and on lanes, each a few machine instructions.

The Python body of each is its reference implementation, and accepts NumPy arrays.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from bothworlds.core.lanes import (
    BOOL,
    FLOAT,
    INT,
    call_intrinsic,
    emit_splat,
    get_width,
    make_lane_type,
    promote_types,
    register_function,
)

# The increment and the mixing steps of SplitMix64 (Steele, Lea and Flood 2014).
GOLDEN_GAMMA = 0x9E3779B97F4A7C15
MIXING_STEPS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))


def _register_primitive[Function: Callable[..., Any]](
    typer: Callable[..., Any], emit: Callable[..., Any]
) -> Callable[[Function], Function]:
    """Return a decorator. `emit(builder, result_type, *values)` emits the instructions."""

    def register(function: Function) -> Function:
        def lower(context: Any, builder: Any, call: Any, *values: Any) -> Any:
            return emit(builder, context.get_value_type(call.return_type), *values)

        register_function(function, typer, lower, *[types.Any] * function.__code__.co_argcount)
        return function

    return register


def _make_uniform_typer(dtype: Any, result: Any = None) -> Callable[..., Any]:
    def resolve_types(*values: Any) -> Any:
        common = make_lane_type(dtype, get_width(*values))
        if promote_types(values, dtype) != common:
            return None
        return make_lane_type(result or dtype, get_width(common)), *[common] * len(values)

    return resolve_types


def _type_where(condition: Any, if_true: Any, if_false: Any) -> Any:
    mask = make_lane_type(BOOL, get_width(condition))
    result = promote_types([mask, if_true, if_false])
    return (result, mask, result, result) if promote_types([condition]) == mask else None


def _make_intrinsic_emitter(name: str) -> Callable[..., Any]:
    return lambda builder, result, *values: call_intrinsic(builder, name, *values)


def _make_select_emitter(symbol: str) -> Callable[..., Any]:
    return lambda builder, result, a, b: builder.select(builder.fcmp_ordered(symbol, a, b), a, b)


def _emit_any(builder: Any, result: Any, mask: Any) -> Any:
    packed = ir.IntType(getattr(mask.type, "count", 1))
    return builder.icmp_unsigned("!=", builder.bitcast(mask, packed), packed(0))


def _emit_sum(builder: Any, result: Any, lanes: Any) -> Any:
    if not isinstance(lanes.type, ir.VectorType):
        return lanes
    function_type = ir.FunctionType(result, [result, lanes.type])
    name = f"llvm.vector.reduce.fadd.v{lanes.type.count}f64"
    add = builder.module.declare_intrinsic(name, (), function_type)
    return builder.call(add, [result(0), lanes], fastmath=("reassoc",))


def _emit_polynomial(builder: Any, result: Any, x: Any, coefficients: Any) -> Any:
    values = cgutils.unpack_tuple(builder, coefficients)
    if isinstance(result, ir.VectorType):
        values = [emit_splat(builder, value, result.count) for value in values]
    return functools.reduce(lambda a, b: call_intrinsic(builder, "fmuladd", a, x, b), values)


def _type_polynomial(x: Any, coefficients: Any) -> Any:
    result = make_lane_type(FLOAT, get_width(x))
    return result, result, coefficients


def _emit_derive(builder: Any, result: Any, key: Any, counter: Any) -> Any:
    bits = builder.add(key, builder.mul(builder.add(counter, result(1)), result(GOLDEN_GAMMA)))
    for shift, factor in MIXING_STEPS:
        bits = builder.mul(builder.xor(bits, builder.lshr(bits, result(shift))), result(factor))
    return bits


@_register_primitive(_type_where, lambda builder, result, *values: builder.select(*values))
def where(condition: Any, if_true: Any, if_false: Any) -> Any:
    """Select a value in each run: the replacement for `if` on a per-run condition.

    Args:
        condition: A boolean for each run.
        if_true: The result where `condition` holds. Both alternatives are always evaluated.
        if_false: The result elsewhere.

    Returns:
        The selected value.

    Examples:
        >>> from bothworlds import kit
        >>> float(kit.where(2 > 1, 0.5, 0.0))
        0.5
    """
    return np.where(condition, if_true, if_false)[()]


@_register_primitive(_make_uniform_typer(FLOAT), _make_select_emitter("<"))
def minimum(a: Any, b: Any) -> Any:
    """Return the smaller of `a` and `b` in each run, as a float.

    Args:
        a: A number.
        b: A number.

    Returns:
        The minimum.

    Examples:
        >>> from bothworlds import kit
        >>> float(kit.minimum(1.0, 2.0))
        1.0
    """
    return where(a < b, a, b)


@_register_primitive(_make_uniform_typer(FLOAT), _make_select_emitter(">"))
def maximum(a: Any, b: Any) -> Any:
    """Return the larger of `a` and `b` in each run, as a float.

    Args:
        a: A number.
        b: A number.

    Returns:
        The maximum.

    Examples:
        >>> from bothworlds import kit
        >>> float(kit.maximum(1.0, 2.0))
        2.0
    """
    return where(a > b, a, b)


@_register_primitive(_make_uniform_typer(FLOAT), _make_intrinsic_emitter("sqrt"))
def sqrt(x: Any) -> Any:
    """Return the square root of `x`.

    Args:
        x: A non-negative number.

    Returns:
        The root.

    Examples:
        >>> from bothworlds import kit
        >>> float(kit.sqrt(4.0))
        2.0
    """
    return np.sqrt(x)


@_register_primitive(_make_uniform_typer(FLOAT), _make_intrinsic_emitter("fmuladd"))
def fma(a: Any, b: Any, c: Any) -> Any:
    """Return a b + c, in one instruction where the processor has it.

    Args:
        a: A factor.
        b: A factor.
        c: The addend.

    Returns:
        The fused multiply-add.

    Examples:
        >>> from bothworlds import kit
        >>> kit.fma(2.0, 3.0, 1.0)
        7.0
    """
    return a * b + c


@_register_primitive(
    _make_uniform_typer(FLOAT, INT), lambda builder, result, x: builder.fptosi(x, result)
)
def truncate(x: Any) -> Any:
    """Return `x` rounded towards zero, as an integer.

    Args:
        x: A float.

    Returns:
        The integer part.

    Examples:
        >>> from bothworlds import kit
        >>> int(kit.truncate(2.7))
        2
    """
    return np.asarray(x).astype(np.int64)[()]


@_register_primitive(
    _make_uniform_typer(FLOAT, INT), lambda builder, result, x: builder.bitcast(x, result)
)
def float_to_bits(x: Any) -> Any:
    return np.asarray(x, np.float64).view(np.int64)[()]


@_register_primitive(
    _make_uniform_typer(INT, FLOAT), lambda builder, result, bits: builder.bitcast(bits, result)
)
def bits_to_float(bits: Any) -> Any:
    return np.asarray(bits, np.int64).view(np.float64)[()]


@_register_primitive(lambda mask: (BOOL, make_lane_type(BOOL, get_width(mask))), _emit_any)
def any_lane(mask: Any) -> bool:
    """Return whether `mask` holds in any run. The answer must not affect the other runs.

    Args:
        mask: A boolean for each run.

    Returns:
        One boolean, which can control an `if` or a `while`.

    Examples:
        >>> import numpy as np
        >>> from bothworlds import kit
        >>> kit.any_lane(np.array([False, True]))
        True
    """
    return bool(np.any(mask))


@_register_primitive(lambda lanes: (FLOAT, make_lane_type(FLOAT, get_width(lanes))), _emit_sum)
def sum_lanes(lanes: Any) -> float:
    """Return the sum over runs. The order is unspecified, so only integer sums are exact."""
    return float(np.sum(lanes))


@_register_primitive(_type_polynomial, _emit_polynomial)
def evaluate_polynomial(x: Any, coefficients: tuple[float, ...]) -> Any:
    """Evaluate a polynomial by Horner's method. The highest power's coefficient comes first."""
    return functools.reduce(lambda value, coefficient: value * x + coefficient, coefficients)


@_register_primitive(_make_uniform_typer(INT), _emit_derive)
def derive(key: Any, counter: Any) -> Any:
    """Return 64 random bits that depend only on `key` and `counter`, usable as another key.

    Args:
        key: A random key, such as `state.key`.
        counter: An integer.

    Returns:
        A 64-bit integer.

    Examples:
        >>> from bothworlds import kit
        >>> bool(kit.derive(7, 0) != kit.derive(7, 1))
        True
    """
    start, count = (np.asarray(value, np.int64).view(np.uint64) for value in (key, counter))
    with np.errstate(over="ignore"):
        bits = start + (count + 1) * GOLDEN_GAMMA
        for shift, factor in MIXING_STEPS:
            bits = (bits ^ (bits >> shift)) * factor
    return bits.view(np.int64)
