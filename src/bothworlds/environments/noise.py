"""Outcomes drawn around means.

A Beta distribution with mean m and concentration c has variance m (1 - m) / (1 + c). So c spans
Bernoulli outcomes (c = 0) and noiseless ones (c = infinity).
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import exp, log
from bothworlds.core.primitives import any_lane, derive, maximum, minimum, where
from bothworlds.core.random import gamma, uniform
from bothworlds.core.scale import Scale
from bothworlds.core.state import Floats, Index, Real
from bothworlds.environments.base import (
    Environment,
    WorldState,
    align_to_arms,
    draw_number,
    resolve_arm_names,
    validate_rows,
)

# Outside this range, a Beta draw is numerically a Bernoulli draw or its mean.
MIN_CONCENTRATION, MAX_CONCENTRATION = 1e-15, 1e15


class MeansState(WorldState):
    rows: Floats  # the mean losses, as rows x arms
    concentration: Floats


@kernel
def draw_bernoulli(state: Any, arm: Index) -> Real:
    return where(uniform(state.key, draw_number(state, arm)) < state.mean[arm], 1.0, 0.0)


@kernel
def get_mean(state: Any, arm: Index) -> Real:
    return state.mean[arm]


@kernel
def draw_beta(state: Any, arm: Index) -> Real:
    mean, requested = state.mean[arm], state.concentration[arm]
    concentration = minimum(maximum(requested, MIN_CONCENTRATION), MAX_CONCENTRATION)
    a, b = concentration * mean, concentration * (1.0 - mean)
    key = derive(state.key, draw_number(state, arm))
    odds = gamma(key, 0, where(b < 1.0, b + 1.0, b)) / gamma(key, 1, where(a < 1.0, a + 1.0, a))
    if any_lane(minimum(a, b) < 1.0):
        odds *= exp(draw_log_scale_factor(key, 2, b) - draw_log_scale_factor(key, 3, a))
    is_deterministic = (requested > MAX_CONCENTRATION) | (mean == 0.0) | (mean == 1.0)
    return where(is_deterministic, mean, 1.0 / (1.0 + odds))


@kernel
def draw_log_scale_factor(key: Index, counter: int, shape: Real) -> Real:
    """Return ln(U) / shape if shape < 1, since Gamma(shape) = Gamma(shape + 1) U^(1 / shape)."""
    return where(shape < 1.0, log(uniform(key, counter)) / shape, 0.0)


class MeansEnvironment(Environment):
    """An environment defined by rows of means and a Beta concentration for each arm."""

    means: np.ndarray  # rows x arms, as losses in [0, 1]
    concentration: np.ndarray

    def set_means(
        self,
        losses: Any,
        rewards: Any,
        bounds: tuple[float, float],
        arms: Sequence[Any] | None,
        concentration: Any,
        dimensions: tuple[int, ...],
    ) -> None:
        self.scale, self.in_rewards = Scale.from_bounds(bounds), losses is None
        data = rewards if losses is None else losses
        if isinstance(data, Mapping) and (losses is None or rewards is None):
            columns = [self.convert_arm_outcomes(name, column) for name, column in data.items()]
            if len({column.shape for column in columns}) > 1:
                raise ValueError("every arm needs the same number of values")
            means = np.transpose(columns)
        else:
            means = self.scale.convert(rewards, losses)[0]
        self.means = validate_rows(means, dimensions)
        self.arms = resolve_arm_names(arms, data, self.means.shape[1])
        self.concentration = broadcast_to_arms("concentration", concentration, self.arms)

    def select_noise_kernel(self) -> Callable[..., Any]:
        if (self.concentration == math.inf).all():
            return get_mean
        return draw_beta if self.concentration.any() else draw_bernoulli

    def start(self, state: Any, rounds: int) -> None:
        state.rows, state.mean, state.concentration = self.means, self.means[0], self.concentration


def broadcast_to_arms(name: str, data: ArrayLike, names: tuple[Any, ...]) -> np.ndarray:
    """Validate a non-negative number, or one for each arm, and return one for each arm."""
    values, arms = np.asarray(align_to_arms(names, data)), len(names)
    if values.dtype.kind not in "iuf" or values.shape not in ((), (arms,)) or not values.min() >= 0:
        raise ValueError(
            f"{name} must be a number of at least 0, or one for each of the {arms:,} arms, "
            f"not {data!r:.60}"
        )
    return np.full(arms, values, np.float64)
