"""Environments whose means are given as a table."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bothworlds.core.compilation import kernel
from bothworlds.environments.base import Dynamics
from bothworlds.environments.noise import MeansEnvironment, MeansState, broadcast_to_arms


@kernel
def read_row(state: Any) -> None:
    for arm in range(state.arms):
        state.mean[arm] = state.rows[state.round * state.arms + arm]


class TabularEnvironment(MeansEnvironment):
    """One row of means for each round, or a single row for all rounds."""

    def dynamics(self) -> Dynamics:
        return Dynamics(MeansState, self.select_noise_kernel(), read_row if self.rounds else None)

    def get_variances(self) -> np.ndarray | None:
        mean = self.means[0]
        return None if self.rounds else mean * (1 - mean) / (1 + self.concentration)


class Bernoulli(TabularEnvironment):
    """Outcomes of 0 or 1.

    Args:
        losses: The mean losses, one for each arm or as rounds x arms.
        rewards: The mean rewards, instead of `losses`.
        arms: The arms' names. By default they are the labels of a mapping or frame, or 0, 1, ...

    Examples:
        >>> import bothworlds as bw
        >>> bw.Bernoulli(rewards={"old": 0.04, "new": 0.05}).arms
        ('old', 'new')
    """

    def __init__(
        self,
        *,
        losses: ArrayLike | None = None,
        rewards: ArrayLike | None = None,
        arms: Sequence[Any] | None = None,
    ) -> None:
        self.set_means(losses, rewards, (0, 1), arms, 0, (1, 2))
        self.rounds = len(self.means) if len(self.means) > 1 else None


class Beta(TabularEnvironment):
    """Beta-distributed outcomes, scaled to `bounds`. Give exactly one of `sd` and `concentration`.

    Args:
        losses: The mean losses, one for each arm or as rounds x arms.
        rewards: The mean rewards, instead of `losses`.
        sd: The standard deviation in the outcomes' units, for all arms or for each. It requires
            constant means.
        concentration: The a + b of the Beta noise, for all arms or for each. 0 gives Bernoulli
            outcomes, and `math.inf` gives the means.
        bounds: The range of the outcomes.
        arms: The arms' names. By default they are the labels of a mapping or frame, or 0, 1, ...

    Examples:
        >>> import bothworlds as bw
        >>> bw.Beta(losses=[30, 35], sd=5, bounds=(0, 100)).get_variances()
        array([0.0025, 0.0025])
    """

    def __init__(
        self,
        *,
        losses: ArrayLike | None = None,
        rewards: ArrayLike | None = None,
        sd: ArrayLike | None = None,
        concentration: ArrayLike | None = None,
        bounds: tuple[float, float] = (0, 1),
        arms: Sequence[Any] | None = None,
    ) -> None:
        if (sd is None) == (concentration is None):
            raise ValueError("give exactly one of sd and concentration")
        self.set_means(losses, rewards, bounds, arms, concentration if sd is None else 0, (1, 2))
        self.rounds = len(self.means) if len(self.means) > 1 else None
        if sd is not None:
            self.concentration = self._compute_concentration(broadcast_to_arms("sd", sd, self.arms))

    def _compute_concentration(self, sd: np.ndarray) -> np.ndarray:
        if self.rounds:
            raise ValueError("sd requires one row of means; otherwise give concentration")
        max_sd = self.scale.span * np.sqrt(self.means[0] * (1 - self.means[0]))
        if (exceeds_max := sd > max_sd * (1 + 1e-9)).any():
            arm = exceeds_max.argmax()
            raise ValueError(
                f"at its mean, arm {self.arms[arm]!r} can have an sd of at most {max_sd[arm]:.4g} "
                f"within the bounds {self.scale}, not {sd[arm]:g}"
            )
        ratio = np.divide(max_sd, sd, out=np.full_like(sd, math.inf), where=sd > 0)
        return np.maximum(ratio**2 - 1, 0)


class Table(TabularEnvironment):
    """A fixed table of outcomes, without noise.

    Args:
        losses: The losses, as rounds x arms.
        rewards: The rewards, instead of `losses`.
        bounds: The range of the outcomes.
        arms: The arms' names. By default they are the labels of a mapping or frame, or 0, 1, ...

    Examples:
        >>> import bothworlds as bw
        >>> bw.Table(losses=[[0, 1], [1, 0], [0, 1]])
        <Table: 2 arms, 3 rounds>
    """

    def __init__(
        self,
        *,
        losses: ArrayLike | None = None,
        rewards: ArrayLike | None = None,
        bounds: tuple[float, float] = (0, 1),
        arms: Sequence[Any] | None = None,
    ) -> None:
        self.set_means(losses, rewards, bounds, arms, math.inf, (2,))
        self.rounds = len(self.means)
