"""Environments whose mean outcome is a formula of the point. All are oblivious."""

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike

from bothworlds.continuous.base import LearnerState
from bothworlds.continuous.domains.convex import (
    MAX_MAGNITUDE,
    Domain,
    require_domain,
    to_finite_array,
)
from bothworlds.core.compilation import kernel
from bothworlds.core.primitives import fma
from bothworlds.core.random import uniform
from bothworlds.core.scale import Scale
from bothworlds.core.state import (
    Count,
    Floats,
    Index,
    Option,
    Real,
    Setting,
    State,
    declare_routine,
)
from bothworlds.core.validation import number_in

NOISE_HALF_WIDTH = math.sqrt(3)  # of a uniform variable, in standard deviations


class PointEnvironmentState(State):
    learner: LearnerState
    key: Index
    round: Count
    noise_width: Setting
    table: Floats  # a row for each round, or one for all
    stride: Option  # from one round's row to the next
    weights: Floats
    mean_loss: Annotated[Any, declare_routine(returns=Real)]  # of the learner's point, in [0, 1]


@kernel
def draw_noise(state: Any) -> Real:
    return state.noise_width * (uniform(state.key, state.round) - 0.5)


@kernel
def compute_linear_loss(state: PointEnvironmentState) -> Real:
    row = state.round * state.stride
    loss = state.table[row + state.arms]
    for axis in range(state.arms):
        loss = fma(state.table[row + axis], state.learner.point[axis], loss)
    return loss


@kernel
def compute_quadratic_loss(state: PointEnvironmentState) -> Real:
    row, loss = state.round * state.stride, state.weights[state.arms]
    for axis in range(state.arms):
        offset = state.learner.point[axis] - state.table[row + axis]
        loss = fma(state.weights[axis] * offset, offset, loss)
    return loss


class PointEnvironment:
    """An outcome is its mean plus uniform noise, whose standard deviation is `noise`."""

    scale: Scale  # of user units
    rounds: int | None = None  # the maximum number of rounds
    compiled = True

    def __init__(self, domain: Domain, noise: float) -> None:
        self.domain = require_domain(domain)
        self.noise = number_in("noise", noise, 0, MAX_MAGNITUDE)

    @property
    def noise_width(self) -> float:
        return 2 * NOISE_HALF_WIDTH * self.noise / self.scale.span

    def start(self, state: PointEnvironmentState) -> None:
        """Set `mean_loss` and what it reads."""
        raise NotImplementedError

    def compute_best_totals(self, checkpoints: np.ndarray) -> np.ndarray:
        """Return the cumulative losses of the best fixed point, and of each round's best."""
        raise NotImplementedError

    def _fit_scale(self, min_mean: float, max_mean: float, bounds: Any) -> None:
        """Set `scale` from `bounds`, or else to the range of outcomes with these means."""
        low, high = (
            min_mean - NOISE_HALF_WIDTH * self.noise,
            max_mean + NOISE_HALF_WIDTH * self.noise,
        )
        if bounds is None:
            bounds = low, high if high > low else low + max(1.0, abs(low))
        self.scale = Scale.from_bounds(bounds)
        if max(self.scale.low - low, high - self.scale.high) > 1e-12 * self.scale.span:
            raise ValueError(
                f"outcomes range from {low:.6g} to {high:.6g}, beyond the bounds {self.scale}"
            )

    def __repr__(self) -> str:
        length = f", {self.rounds:,} rounds" if self.rounds else ""
        return f"<{type(self).__name__} on {self.domain}{length}>"


class TabularEnvironment(PointEnvironment):
    table: np.ndarray

    def _set_table(self, table: np.ndarray) -> None:
        self.table, self.rounds = table, len(table) if len(table) > 1 else None

    def start(self, state: PointEnvironmentState) -> None:
        state.table, state.stride = self.table, self.table.shape[1] if self.rounds else 0

    def _sum_to_checkpoints(self, rows: np.ndarray, checkpoints: np.ndarray) -> np.ndarray:
        """Sum `rows`, which correspond to the rows of the table, up to each checkpoint."""
        if not self.rounds:
            return np.multiply.outer(checkpoints, rows[0])
        starts = np.concatenate([[0], checkpoints[:-1]])
        return np.add.reduceat(rows[: checkpoints[-1]], starts).cumsum(axis=0)


class Linear(TabularEnvironment):
    """An environment with mean outcome offset + <slope, point>.

    On `Actions`, K-armed policies can be simulated too, without the features.

    Args:
        domain: A `Box`, `Ball`, `Simplex` or `Actions`.
        losses: The slope of the loss: a vector, or rounds x coordinates if it is non-stationary.
        rewards: The same for the reward. Pass exactly one of `losses` and `rewards`.
        offset: The constant term.
        noise: The standard deviation of the uniform noise added to the mean.
        bounds: The range of the outcomes. The default is the narrowest valid range.

    Raises:
        ValueError: If the slope has the wrong shape, or outcomes can exceed `bounds`.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.Linear(bw.Box([0, 0], 1), losses=[1, 2]).scale)
        [0, 3]
    """

    def __init__(
        self,
        domain: Domain,
        *,
        losses: ArrayLike | None = None,
        rewards: ArrayLike | None = None,
        offset: float = 0.0,
        noise: float = 0.0,
        bounds: tuple[float, float] | None = None,
    ) -> None:
        super().__init__(domain, noise)
        if (losses is None) == (rewards is None):
            raise ValueError("give the slope as exactly one of losses= and rewards=")
        self.in_rewards = losses is None
        slopes = domain.to_rows("the slope", rewards if self.in_rewards else losses)
        intercepts = (
            number_in("offset", offset, -MAX_MAGNITUDE, MAX_MAGNITUDE) + slopes @ domain.origin
        )
        slopes = domain.to_standard_slopes(slopes)
        min_mean, max_mean = (
            intercepts + domain.minimise_linear(slopes),
            intercepts - domain.minimise_linear(-slopes),
        )
        self._fit_scale(min_mean.min(), max_mean.max(), bounds)
        sign, best = (-1, self.scale.high) if self.in_rewards else (1, self.scale.low)
        self._set_table(np.column_stack([slopes, intercepts - best]) * (sign / self.scale.span))
        self.least = ((max_mean if self.in_rewards else min_mean) - best) * (sign / self.scale.span)

    def start(self, state: PointEnvironmentState) -> None:
        super().start(state)
        state.mean_loss = compute_linear_loss

    def compute_best_totals(self, checkpoints: np.ndarray) -> np.ndarray:
        totals = self._sum_to_checkpoints(self.table, checkpoints)
        fixed = totals[:, -1] + self.domain.minimise_linear(totals[:, :-1])
        return np.array([fixed, self._sum_to_checkpoints(self.least, checkpoints)])


class Quadratic(TabularEnvironment):
    """An environment with mean loss sum(curvature (point - optimum)^2) / 2.

    Args:
        domain: A `Box`, `Ball` or `Simplex`.
        optimum: A point of the domain, or rounds x coordinates if it is non-stationary.
        curvature: A positive number, or one for each coordinate.
        noise: The standard deviation of the uniform noise added to the mean.
        bounds: The range of the losses. The default contains every possible loss.

    Raises:
        ValueError: If `optimum` is outside the domain, or losses can exceed `bounds`.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.Quadratic(bw.Box(-1, 1), 0).scale)
        [0, 0.5]
    """

    def __init__(
        self,
        domain: Domain,
        optimum: ArrayLike,
        *,
        curvature: ArrayLike = 1.0,
        noise: float = 0.0,
        bounds: tuple[float, float] | None = None,
    ) -> None:
        super().__init__(domain, noise)
        convex_set = self.domain
        if convex_set.finite:
            raise ValueError("Quadratic needs a Box, Ball or Simplex")
        optima = convex_set.to_rows("optimum", optimum)
        if not (inside := convex_set.contains(optima)).all():
            raise ValueError(f"the optimum {optima[inside.argmin()]} is not in {convex_set}")
        expected = f"a positive number, or {convex_set.size} of them"
        curvatures = to_finite_array("curvature", curvature, expected, (0, 1))
        if curvatures.shape not in ((), (convex_set.size,)) or curvatures.min() <= 0:
            raise ValueError(f"curvature must be {expected}, not {curvature!r:.60}")
        self._set_table(convex_set.to_standard(optima))
        weights = curvatures * convex_set.reach**2 / 2
        self._fit_scale(0.0, convex_set.bound_squared_distance(self.table, weights).max(), bounds)
        self.weights, self.least = weights / self.scale.span, -self.scale.low / self.scale.span

    def start(self, state: PointEnvironmentState) -> None:
        super().start(state)
        state.mean_loss, state.weights = compute_quadratic_loss, np.append(self.weights, self.least)

    def compute_best_totals(self, checkpoints: np.ndarray) -> np.ndarray:
        offsets = self.table - self.table[0]
        squared_sums = self._sum_to_checkpoints(offsets, checkpoints) ** 2 / checkpoints[:, None]
        scatter = (self._sum_to_checkpoints(offsets**2, checkpoints) - squared_sums) @ self.weights
        return self.least * checkpoints + np.array([scatter, 0 * scatter])
