"""Elementary functions and reductions for kernels. A call to libm would stop vectorisation."""

import math

from bothworlds.core.compilation import kernel
from bothworlds.core.primitives import (
    bits_to_float,
    evaluate_polynomial,
    float_to_bits,
    fma,
    maximum,
    minimum,
)
from bothworlds.core.state import PerArm, Real

LN2 = math.log(2)
LN2_HIGH = round(LN2 * 2**32) / 2**32  # exact when multiplied by an exponent
LN2_LOW = -4.2009150726810846e-11
ONE_BITS, SQRT_HALF_BITS, TWO_TO_52_BITS = map(int, float_to_bits([1.0, math.sqrt(0.5), 2.0**52]))
FRACTION_MASK = 2**52 - 1

# Taylor series, highest power first.
EXP_SERIES = tuple(1 / math.factorial(n) for n in range(12, -1, -1))
LOG_SERIES = tuple(2 / n for n in range(17, 0, -2))
SHORT_LOG_SERIES = LOG_SERIES[-5:]
SINE_SERIES = tuple((-1) ** (n // 2) / math.factorial(n) for n in range(19, 0, -2))


@kernel
def exp(x: Real) -> Real:
    """Return e^x, with x clamped to [-600, 600] to avoid zero, infinity and slow subnormals.

    Args:
        x: The exponent.

    Returns:
        The power.

    Examples:
        >>> from bothworlds import kit
        >>> float(kit.exp(0.0))
        1.0
    """
    x = minimum(maximum(x, -600.0), 600.0)
    shifted = fma(x, 1 / LN2, 1.5 * 2.0**52)  # rounds to an integer in the low bits
    exponent = shifted - 1.5 * 2.0**52
    remainder = fma(exponent, -LN2_LOW, fma(exponent, -LN2_HIGH, x))
    return evaluate_polynomial(remainder, EXP_SERIES) * bits_to_float(
        ((float_to_bits(shifted) + 1023) & 0x7FF) << 52
    )


@kernel
def log(x: Real) -> Real:
    """Return ln x for x > 0. At 0 it returns about -709, so that 0 ln 0 is 0.

    Args:
        x: A non-negative number.

    Returns:
        The natural logarithm.

    Examples:
        >>> from bothworlds import kit
        >>> float(kit.log(1.0))
        0.0
    """
    return _evaluate_log(x, LOG_SERIES)


@kernel
def approximate_log(x: Real) -> Real:
    """Return ln x with an absolute error below 1e-9."""
    return _evaluate_log(x, SHORT_LOG_SERIES)


@kernel
def _evaluate_log(x: Real, series: tuple[float, ...]) -> Real:
    bits = float_to_bits(x) + (ONE_BITS - SQRT_HALF_BITS)
    exponent = bits_to_float((bits >> 52) & 0x7FF | TWO_TO_52_BITS) - (2.0**52 + 1023)
    mantissa = bits_to_float((bits & FRACTION_MASK) + SQRT_HALF_BITS)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return fma(exponent, LN2, ratio * evaluate_polynomial(ratio * ratio, series))


@kernel
def compute_sine(x: Real) -> Real:
    """Return sin x for x in [-pi/2, pi/2]."""
    return x * evaluate_polynomial(x * x, SINE_SERIES)


# Reductions use four accumulators to hide instruction latency in a single run with many arms.
# They are separate from the loops that fill a column, which LLVM can then vectorise over arms.


@kernel
def total(column: PerArm) -> Real:
    """Return the sum of `column` over arms.

    Args:
        column: A per-arm field.

    Returns:
        The sum in each run.

    Examples:
        >>> import numpy as np
        >>> from bothworlds import kit
        >>> float(kit.total(np.array([1.0, 2.0])))
        3.0
    """
    return sum_range(column, 0, len(column))


@kernel
def sum_range(column: PerArm, first: int, stop: int) -> Real:
    a = b = c = d = 0.0
    unrolled_stop = first + ((stop - first) & -4)
    for arm in range(first, unrolled_stop, 4):
        a, b, c, d = a + column[arm], b + column[arm + 1], c + column[arm + 2], d + column[arm + 3]
    for arm in range(unrolled_stop, stop):
        a += column[arm]
    return (a + b) + (c + d)


@kernel
def smallest(column: PerArm) -> Real:
    """Return the minimum of `column` over arms.

    Args:
        column: A per-arm field.

    Returns:
        The minimum in each run.

    Examples:
        >>> import numpy as np
        >>> from bothworlds import kit
        >>> float(kit.smallest(np.array([2.0, 1.0])))
        1.0
    """
    a = b = c = d = column[0]
    unrolled_stop = len(column) & -4
    for arm in range(0, unrolled_stop, 4):
        a, b = minimum(a, column[arm]), minimum(b, column[arm + 1])
        c, d = minimum(c, column[arm + 2]), minimum(d, column[arm + 3])
    for arm in range(unrolled_stop, len(column)):
        a = minimum(a, column[arm])
    return minimum(minimum(a, b), minimum(c, d))


@kernel
def copy(source: PerArm, target: PerArm) -> None:
    """Copy each arm's value from `source` to `target`.

    Args:
        source: A per-arm field.
        target: The per-arm field to overwrite.

    Examples:
        >>> import numpy as np
        >>> from bothworlds import kit
        >>> kit.copy(np.ones(2), target := np.empty(2))
        >>> target
        array([1., 1.])
    """
    for arm in range(len(source)):
        target[arm] = source[arm]


@kernel
def softmin(losses: PerArm, rate: Real, weights: PerArm) -> None:
    """Fill `weights` with the distribution proportional to exp(-rate losses).

    Args:
        losses: A per-arm field.
        rate: The inverse temperature.
        weights: The per-arm field to overwrite.

    Examples:
        >>> import numpy as np
        >>> from bothworlds import kit
        >>> kit.softmin(np.ones(2), 1.0, weights := np.empty(2))
        >>> weights
        array([0.5, 0.5])
    """
    min_loss = smallest(losses)
    for arm in range(len(losses)):
        weights[arm] = exp(rate * (min_loss - losses[arm]))
    scale = 1.0 / total(weights)
    for arm in range(len(losses)):
        weights[arm] *= scale
