"""I.i.d. arms with finitely many outcomes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bothworlds.core.compilation import kernel
from bothworlds.core.primitives import truncate, where
from bothworlds.core.random import uniform
from bothworlds.core.scale import Scale
from bothworlds.core.state import Floats, Index, Integers, Option, Real
from bothworlds.environments.base import (
    Dynamics,
    Environment,
    WorldState,
    draw_number,
    resolve_arm_names,
    validate_rows,
)

SUM_TOLERANCE = 1e-6


class EmpiricalState(WorldState):
    values: Floats
    length: Option  # the number of values of each arm, if it is the same for all
    cumulative: Floats  # for each value, the total probability of the values before it
    starts: Integers  # the offset of each arm's values, and the total length


@kernel
def search_cumulative(cumulative: Floats, offset: Index, length: int, point: Real) -> Index:
    """Invert a row of `compute_cumulative`, by a binary search with the same steps in every run."""
    index = offset
    while length > 1:
        half = length >> 1
        index = where(cumulative[index + half] <= point, index + half, index)
        length -= half
    return index


@kernel
def draw_weighted(state: Any, arm: Index) -> Real:
    point = uniform(state.key, draw_number(state, arm))
    index = search_cumulative(state.cumulative, arm * state.length, state.length, point)
    return state.values[index]


@kernel
def draw_from_row(state: Any, arm: Index) -> Real:
    row = truncate(uniform(state.key, state.round) * state.length)
    return state.values[row * state.arms + arm]


@kernel
def draw_from_sample(state: Any, arm: Index) -> Real:
    first = state.starts[arm]
    point = uniform(state.key, draw_number(state, arm))
    return state.values[first + truncate(point * (state.starts[arm + 1] - first))]


class Discrete(Environment):
    """Each arm draws i.i.d. from a finite distribution.

    Args:
        losses: The possible losses, as one row for all arms or a row for each.
        rewards: The possible rewards, instead of `losses`.
        probabilities: A row of probabilities for each arm, as a list or a mapping from names.
        bounds: The range of the outcomes.
        arms: The arms' names.

    Examples:
        >>> import bothworlds as bw
        >>> bw.Discrete(losses=[0, 1], probabilities={"a": [0.9, 0.1], "b": [0.5, 0.5]}).mean
        array([0.1, 0.5])
    """

    def __init__(
        self,
        *,
        losses: ArrayLike | None = None,
        rewards: ArrayLike | None = None,
        probabilities: ArrayLike | Mapping[Any, Sequence[float]],
        bounds: tuple[float, float] = (0, 1),
        arms: Sequence[Any] | None = None,
    ) -> None:
        self.scale, self.in_rewards = Scale.from_bounds(bounds), losses is None
        values = self.scale.to_losses(rewards=rewards, losses=losses)
        self.probabilities = validate_probabilities("probabilities", probabilities, 2)
        by_name = probabilities if isinstance(probabilities, Mapping) else None
        shape = self.probabilities.shape
        if values.shape not in (shape, shape[1:]):
            raise ValueError(
                f"the probabilities are for {shape[0]:,} arms with {shape[1]:,} outcomes each, "
                f"but the outcomes have shape {values.shape}"
            )
        self.values = np.broadcast_to(values, shape).copy()
        self.mean = np.average(self.values, axis=1, weights=self.probabilities)
        self.arms = resolve_arm_names(arms, by_name, shape[0])

    def dynamics(self) -> Dynamics:
        return Dynamics(EmpiricalState, draw_weighted)

    def start(self, state: EmpiricalState, rounds: int) -> None:
        state.cumulative = compute_cumulative(self.probabilities)
        state.values, state.length, state.mean = self.values, self.values.shape[1], self.mean

    def get_variances(self) -> np.ndarray:
        squares = (self.values - self.mean[:, None]) ** 2
        return np.average(squares, axis=1, weights=self.probabilities)


def validate_probabilities(name: str, data: Any, dimensions: int) -> np.ndarray:
    """Validate an array, or a mapping by arm, whose last axis holds distributions."""
    try:
        rows = np.array(list(data.values()) if isinstance(data, Mapping) else data, np.float64)
    except TypeError, ValueError:
        rows = np.empty(0)
    if rows.ndim != dimensions or rows.size == 0:
        entry = "row" if dimensions == 2 else "matrix"
        raise ValueError(f"{name} must have a {entry} for each arm, of equal length: {data!r:.60}")
    is_valid = (rows >= 0).all(axis=-1) & (abs(rows.clip(0).sum(axis=-1) - 1) <= SUM_TOLERANCE)
    if not is_valid.all():
        index = np.argwhere(~is_valid)[0].tolist()
        raise ValueError(
            f"each row of {name} must be at least 0 and sum to 1, but the row at {index} is "
            f"{rows[*index].tolist()!r:.60}"
        )
    return rows


def compute_cumulative(probabilities: np.ndarray) -> np.ndarray:
    """Return the total probability before each value, along the last axis."""
    sums = probabilities.cumsum(axis=-1)
    return np.insert(sums[..., :-1] / sums[..., -1:], 0, 0, axis=-1)


class Resampled(Environment):
    """Bootstrap resampling of observed outcomes.

    Args:
        losses: A table of rows x arms, from which each round draws a row, preserving correlation;
            or a mapping from arm names to samples of any length, which are drawn independently.
        rewards: The same for rewards, instead of `losses`.
        bounds: The range of the outcomes.
        arms: The arms' names. By default they are the labels of a mapping or frame, or 0, 1, ...

    Examples:
        >>> import bothworlds as bw
        >>> bw.Resampled(losses={"a": [0, 4], "b": [1, 2, 3]}, bounds=(0, 4)).mean
        array([0.5, 0.5])
    """

    def __init__(
        self,
        *,
        losses: ArrayLike | Mapping[Any, ArrayLike] | None = None,
        rewards: ArrayLike | Mapping[Any, ArrayLike] | None = None,
        bounds: tuple[float, float] = (0, 1),
        arms: Sequence[Any] | None = None,
    ) -> None:
        self.scale, self.in_rewards = Scale.from_bounds(bounds), losses is None
        data = rewards if losses is None else losses
        self.starts: np.ndarray | None = None
        if isinstance(data, Mapping) and (losses is None or rewards is None):
            self.arms = resolve_arm_names(arms, data, len(data))
            samples = [self._convert_sample(name, sample) for name, sample in data.items()]
            self.values, self.starts = np.concatenate(samples), np.cumsum([0, *map(len, samples)])
        else:
            self.values = validate_rows(self.scale.convert(rewards, losses)[0], (2,))
            self.arms = resolve_arm_names(arms, data, self.values.shape[1])
            samples = list(self.values.T)
        self.mean = np.array([sample.mean() for sample in samples])
        self.variance = np.array([sample.var() for sample in samples])

    def _convert_sample(self, name: Any, data: Any) -> np.ndarray:
        sample = self.convert_arm_outcomes(name, data)
        if sample.ndim != 1 or sample.size == 0:
            raise ValueError(f"arm {name!r} requires a list of at least one outcome")
        return sample

    def dynamics(self) -> Dynamics:
        return Dynamics(EmpiricalState, draw_from_row if self.starts is None else draw_from_sample)

    def start(self, state: EmpiricalState, rounds: int) -> None:
        state.values, state.mean = self.values, self.mean
        if self.starts is None:
            state.length = len(self.values)
        else:
            state.starts = self.starts

    def get_variances(self) -> np.ndarray:
        return self.variance
