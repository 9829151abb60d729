"""Tsallis-INF for delayed feedback."""

import math
from dataclasses import dataclass
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import log
from bothworlds.core.primitives import sqrt
from bothworlds.core.state import Real, Setting
from bothworlds.policies.base import Policy, Rule
from bothworlds.policies.solvers.estimators import importance_weighted
from bothworlds.policies.solvers.ftrl import FtrlState, ftrl


class DelayedTsallisState(FtrlState):
    log_arms: Setting


@kernel
def get_round_number(state: Any) -> float:
    return max(state.decisions, state.rounds) + 1.0


@kernel
def compute_rate(state: Any, arm: int) -> Real:
    return 1.0 / sqrt(get_round_number(state))


@kernel
def differentiate_hybrid_entropy(state: Any, arm: int, p: Real) -> tuple[Real, Real]:
    """Return phi'(p) and 1 / phi''(p) for phi(p) = -2 sqrt(p) + (b_t / sqrt(t)) p (ln p - 1)."""
    outstanding = max(state.waiting + state.decisions - state.rounds, 0)
    weight = sqrt(2.0 * outstanding / (state.log_arms * get_round_number(state)))
    root = sqrt(p)
    return weight * log(p) - 1.0 / root, p * root / (0.5 + weight * root)


@dataclass(frozen=True)
class DelayedTsallisInf(Policy):
    """Tsallis-INF for delayed feedback, which requires neither the horizon nor the delays.

    FTRL on importance-weighted losses with the regulariser
    -2 sqrt(t) sum_i sqrt(p_i) + b_t sum_i p_i ln p_i (Zimmert and Seldin 2020). Here t counts
    decisions and b_t = sqrt(2 O_t / ln K), where O_t sums the number of outstanding feedbacks over
    the decisions so far. Without delay it equals `TsallisInf("iw")`.

    The paper's skipping of very late feedback is not implemented. Missing feedback increases
    exploration indefinitely, so report a default outcome, as an `Experiment` does when its
    attribution window closes.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.DelayedTsallisInf())
        delayed-tsallis-inf
    """

    name = "delayed-tsallis-inf"
    reference = (
        "Zimmert and Seldin. An Optimal Algorithm for Adversarial Bandits with Arbitrary Delays. "
        "AISTATS 2020."
    )
    flexible = moves_with_time = True

    def rule(self) -> Rule:
        return ftrl(
            DelayedTsallisState,
            regulariser=differentiate_hybrid_entropy,
            estimator=importance_weighted,
            learning_rate=compute_rate,
        )

    def start(self, state: DelayedTsallisState) -> None:
        state.log_arms = math.log(max(state.arms, 2))
