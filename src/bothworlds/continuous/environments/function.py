"""An environment whose mean outcome is a user's Python function of the point."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bothworlds.continuous.domains.convex import ConvexSet
from bothworlds.continuous.environments.parametric import PointEnvironment, PointEnvironmentState
from bothworlds.core.scale import Scale

SEARCH_TOLERANCE = 1e-12


class Function(PointEnvironment):
    """An environment whose mean outcome is a Python function of the point.

    Regret is measured against the result of a local search, which is the global optimum if the
    loss is convex. With `moving`, the search repeats for each round and each checkpoint.

    Args:
        domain: A `Box`, `Ball` or `Simplex`.
        loss: A deterministic function from a point to its mean loss.
        reward: The same for the mean reward. Pass exactly one of `loss` and `reward`.
        moving: Whether the function also takes the round, counted from 0.
        noise: The standard deviation of the uniform noise added to the mean.
        bounds: The range of the outcomes, noise included.

    Raises:
        ValueError: If the function is not deterministic, or does not return a finite number.

    Examples:
        >>> import bothworlds as bw
        >>> bw.Function(bw.Box(0, 1), loss=lambda point: (point[0] - 0.3) ** 2)
        <Function on Box([0], [1])>
    """

    compiled = False

    def __init__(
        self,
        domain: ConvexSet,
        *,
        loss: Callable[..., float] | None = None,
        reward: Callable[..., float] | None = None,
        moving: bool = False,
        noise: float = 0.0,
        bounds: tuple[float, float] = (0, 1),
    ) -> None:
        super().__init__(domain, noise)
        if domain.finite:
            raise ValueError("Function needs a Box, Ball or Simplex")
        self.function: Any = reward if loss is None else loss
        if (loss is None) == (reward is None) or not callable(self.function):
            raise ValueError("give a function of the point as exactly one of loss= and reward=")
        self.in_rewards, self.moving = loss is None, bool(moving)
        self.scale = Scale.from_bounds(bounds)
        middle = np.full(domain.size, domain.middle)
        if len({self._compute_loss(middle, 0) for _ in range(20)}) > 1:
            raise ValueError(
                "the function is not deterministic. Regret needs the mean outcome: "
                "return that and pass noise=, or use an Optimiser"
            )

    def start(self, state: PointEnvironmentState) -> None:
        state.mean_loss = lambda state: self._compute_checked_loss(state.learner.point, state.round)

    def _compute_loss(self, standard: np.ndarray, round: int) -> float:
        point, scale = self.domain.to_user_units(standard), self.scale
        returned = self.function(point, round) if self.moving else self.function(point)
        try:
            outcome = float(
                returned if isinstance(returned, float) else np.asarray(returned).item() + 0
            )
        except TypeError, ValueError:
            outcome = math.nan
        if not math.isfinite(outcome):
            raise ValueError(
                f"the function must return one finite number, not {returned!r:.60} at {point}"
            )
        return (scale.high - outcome if self.in_rewards else outcome - scale.low) / scale.span

    def _compute_checked_loss(self, standard: np.ndarray, round: int) -> float:
        loss = self._compute_loss(standard, round)
        if abs(loss - 0.5) + self.noise_width / 2 > 0.5 + 1e-12:
            outcome = self.scale.to_outcome(loss, as_reward=self.in_rewards)
            noise = f" with noise of up to {self.noise_width * self.scale.span / 2:.6g}"
            raise ValueError(
                f"the outcome {outcome:.6g} at {self.domain.to_user_units(standard)}"
                f"{noise if self.noise else ''} is not within the bounds {self.scale}"
            )
        return loss

    def compute_best_totals(self, checkpoints: np.ndarray) -> np.ndarray:
        if not self.moving:
            return np.array([checkpoints, checkpoints]) * self._minimise_totals([range(1)])
        fixed = self._minimise_totals([range(stop) for stop in checkpoints])
        per_round = self._minimise_totals(
            [range(round, round + 1) for round in range(checkpoints[-1])]
        )
        return np.array([fixed, np.minimum(fixed, per_round.cumsum()[checkpoints - 1])])

    def _minimise_totals(self, round_ranges: list[range]) -> np.ndarray:
        """Return the minimum total loss of each range of rounds, warm-starting each search."""
        from scipy.optimize import minimize

        domain, totals = self.domain, []
        point = np.full(domain.size, domain.middle)
        offsets = 0.5 * domain.inner_radius * np.eye(domain.size)
        nearby = [
            self._compute_loss(start, 0)
            for start in (point, *(point + offsets), *(point - offsets))
        ]
        spread = np.ptp(nearby) or 1.0  # SLSQP expects changes of order 1

        def compute_scaled_mean(standard: np.ndarray, rounds: range) -> float:
            return sum(self._compute_loss(standard, round) for round in rounds) / (
                len(rounds) * spread
            )

        for rounds in round_ranges:
            limits = domain.get_constraints()
            solution = minimize(
                compute_scaled_mean, point, (rounds,), "SLSQP", tol=SEARCH_TOLERANCE, **limits
            )
            point = solution.x
            totals.append(solution.fun * len(rounds) * spread)
        return np.array(totals)
