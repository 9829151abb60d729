"""Random numbers as pure functions of a key and a counter.

No draw depends on earlier draws, so lanes, threads and machines cannot change a result.
`derive(key, n)` makes further keys; use one counter for a key or for a draw, never for both.
"""

import enum
import functools
import hashlib
import math
import secrets

import numpy as np

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import FRACTION_MASK, ONE_BITS, compute_sine, log
from bothworlds.core.primitives import any_lane, bits_to_float, derive, sqrt, where
from bothworlds.core.state import Index, Real
from bothworlds.core.validation import whole_number


class RandomStream(enum.IntEnum):
    """Independent random streams under one seed."""

    CHOICES = 0
    POLICY = 1
    ENVIRONMENT = 2
    DELAYS = 3
    REPLAY = 4


def resolve_seed(seed: int | None) -> int:
    return secrets.randbits(63) if seed is None else whole_number("seed", seed, 0, math.inf)


def derive_run_keys(seed: int, runs: int | np.ndarray, stream: RandomStream) -> Index:
    """Return the key of each run index in `runs`. A live bandit is run 0."""
    return derive(_derive_root_key(seed, stream), runs)


@functools.lru_cache
def _derive_root_key(seed: int, stream: RandomStream) -> int:
    digest = hashlib.sha256(f"{seed},{stream:d}".encode()).digest()
    return int.from_bytes(digest[:8], signed=True)


@kernel
def uniform(key: Index, counter: Index) -> Real:
    """Return the uniform variate on [0, 1) for `key` and `counter`.

    Args:
        key: A random key, such as `state.key`.
        counter: An integer that no other draw with this key uses.

    Returns:
        The variate.

    Examples:
        >>> from bothworlds import kit
        >>> bool(0 <= kit.uniform(7, 0) < 1)
        True
    """
    return bits_to_float((derive(key, counter) >> 12) & FRACTION_MASK | ONE_BITS) - 1.0


@kernel
def normal(key: Index, counter: Index) -> Real:
    """Return the standard normal variate for `key` and `counter` (Box-Muller).

    Args:
        key: A random key, such as `state.key`.
        counter: An integer that no other draw with this key uses.

    Returns:
        The variate.

    Examples:
        >>> from bothworlds import kit
        >>> bool(kit.normal(7, 0) == kit.normal(7, 0))
        True
    """
    draw_key = derive(key, counter)
    return sqrt(-2.0 * log(1.0 - uniform(draw_key, 0))) * compute_sine(
        math.pi * (uniform(draw_key, 1) - 0.5)
    )


@kernel
def try_gamma(key: Index, counter: Index, shape: Real, attempt: int) -> Real:
    """Return one branch-free Marsaglia-Tsang proposal, or 0 if it is rejected."""
    draw_key, centre = derive(key, counter), shape - 1 / 3
    x, u = normal(draw_key, 2 * attempt), uniform(draw_key, 2 * attempt + 1)
    root = 1.0 + x * (1.0 / sqrt(9.0 * centre))
    cube = root * root * root
    accepted = log(u) < 0.5 * x * x + centre * (1.0 - cube + log(abs(cube)))
    return where((root > 0.0) & accepted, centre * cube, 0.0)


@kernel
def gamma(key: Index, counter: Index, shape: Real, value: Real = 0.0, attempt: int = 0) -> Real:
    """Return a Gamma(shape >= 1) variate. `value` is the result of attempts before `attempt`.

    Args:
        key: A random key, such as `state.key`.
        counter: An integer that no other draw with this key uses.
        shape: The shape parameter.
        value: A variate to keep, or 0.
        attempt: The index of the first attempt.

    Returns:
        The variate.

    Examples:
        >>> from bothworlds import kit
        >>> bool(kit.gamma(7, 0, 2.0) > 0)
        True
    """
    while any_lane(value == 0.0):
        value = where(value == 0.0, try_gamma(key, counter, shape, attempt), value)
        attempt += 1
    return value
