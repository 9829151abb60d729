"""Hard instances from the literature."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bothworlds.core.compilation import kernel
from bothworlds.core.primitives import truncate
from bothworlds.core.random import uniform
from bothworlds.core.state import Setting
from bothworlds.core.validation import MAX_ROUNDS, number_in, whole_number
from bothworlds.environments.base import (
    Dynamics,
    Environment,
    WorldState,
    find_arm_index,
    resolve_arm_names,
    resolve_arms,
)
from bothworlds.environments.corruption import Corrupted
from bothworlds.environments.moving import Switching
from bothworlds.environments.noise import draw_bernoulli


class StochasticallyConstrained(Switching):
    """The stochastically constrained adversary of Zimmert and Seldin 2021, with fixed gaps.

    The Bernoulli mean losses of the best arm and of the others alternate between (0, gap) and
    (1 - gap, 1).

    Args:
        arms: The number of arms, or their names.
        gap: The gap of every suboptimal arm.
        growth: The first phase lasts one round, and each later one `growth` times the previous one,
            rounded up.
        best: The best arm. None means the first.

    Examples:
        >>> import bothworlds as bw
        >>> bw.StochasticallyConstrained(arms=3).lengths[:6].tolist()
        [1, 2, 4, 7, 12, 20]
    """

    def __init__(
        self,
        arms: int | Sequence[Any] = 5,
        gap: float = 0.1,
        *,
        growth: float = 1.6,
        best: Any = None,
    ) -> None:
        names, gap = resolve_arms(arms, 2), number_in("gap", gap, 0, 1, ends="(]")
        means = np.repeat([[gap], [1.0]], len(names), axis=1)
        means[:, 0 if best is None else find_arm_index("best", best, names)] = 0, 1 - gap
        super().__init__(losses=means, every=compute_phase_lengths(growth), arms=names)


def compute_phase_lengths(growth: float) -> list[int]:
    growth, lengths = number_in("growth", growth, 1.01, 100), [1]
    while lengths[-1] < MAX_ROUNDS:
        lengths.append(min(math.ceil(round(growth * lengths[-1], 6)), MAX_ROUNDS))
    return lengths


class SelfBounding(Corrupted):
    """An instance of the adversarial regime with a (gaps, C) self-bounding constraint.

    In that regime (Zimmert and Seldin 2021), regret is at least the sum of the played arms' gaps
    minus C. Here the Bernoulli means alternate between `gaps` and `gaps + 1 - max(gaps)` in the
    phases of `StochasticallyConstrained`, and an adaptive `Corrupted` attack has the budget C / 2.
    Regret is on the corrupted losses. `bounds.self_bounding` bounds it.

    Args:
        gaps: Each arm's gap, in [0, 1]. The smallest must be 0.
        corruption: C.
        growth: The ratio of each phase's length to the previous one's.
        arms: The arms' names. By default they are the labels of a mapping or Series, or 0, 1, ...

    Examples:
        >>> import bothworlds as bw
        >>> bw.SelfBounding([0, 0.1, 0.3], corruption=200)
        <SelfBounding: 3 arms>
    """

    def __init__(
        self,
        gaps: Any,
        corruption: float = 0,
        *,
        growth: float = 1.6,
        arms: Sequence[Any] | None = None,
    ) -> None:
        self.gaps, self.corruption = validate_gaps(gaps), number_in("corruption", corruption, 0)
        names = resolve_arm_names(arms, gaps, len(self.gaps))
        rows = [self.gaps, 1 - (self.gaps.max() - self.gaps)]
        inner = Switching(losses=rows, every=compute_phase_lengths(growth), arms=names)
        super().__init__(inner, self.corruption / 2, adaptive=True, regret_on="corrupted")


def validate_gaps(gaps: Any) -> np.ndarray:
    values = np.asarray(list(gaps.values()) if isinstance(gaps, Mapping) else gaps)
    is_vector = values.dtype.kind in "iuf" and values.ndim == 1 and len(values) >= 2
    if not (is_vector and values.min() == 0 and values.max() <= 1):
        raise ValueError(f"gaps must be at least 2 numbers in [0, 1] with minimum 0: {gaps!r:.60}")
    return values.astype(np.float64)


class LowerBoundState(WorldState):
    best_mean: Setting


@kernel
def draw_best_arm(state: Any) -> None:
    if state.round == 0:
        state.mean[truncate(uniform(state.key, -1) * state.arms)] = state.best_mean


class LowerBound(Environment):
    """The instance of the minimax lower bound, on which regret at `horizon` is of order sqrt(K T).

    The best arm has the Bernoulli mean loss (1 - gap) / 2, and the others (1 + gap) / 2.

    Args:
        arms: The number of arms, or their names.
        horizon: T.
        gap: The gap. None means sqrt(K / T) / 4.
        best: The best arm. None draws it uniformly in each run.

    Examples:
        >>> import bothworlds as bw
        >>> bw.LowerBound(4, 100).gap
        0.05
    """

    def __init__(
        self, arms: int | Sequence[Any], horizon: int, *, gap: float | None = None, best: Any = None
    ) -> None:
        self.arms = resolve_arms(arms, 2)
        ratio = len(self.arms) / whole_number("horizon", horizon, len(self.arms))
        self.gap = math.sqrt(ratio) / 4 if gap is None else number_in("gap", gap, 0, 1, ends="(]")
        self.best = None if best is None else find_arm_index("best", best, self.arms)

    def dynamics(self) -> Dynamics:
        return Dynamics(
            LowerBoundState, draw_bernoulli, draw_best_arm if self.best is None else None
        )

    def start(self, state: LowerBoundState, rounds: int) -> None:
        state.mean, state.best_mean = (1 + self.gap) / 2, (1 - self.gap) / 2
        if self.best is not None:
            state.mean[self.best] = state.best_mean

    def get_variances(self) -> np.ndarray:
        return np.full(len(self.arms), (1 - self.gap**2) / 4)
