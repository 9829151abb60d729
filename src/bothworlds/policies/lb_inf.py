"""LB-INF."""

from dataclasses import dataclass
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.primitives import sqrt, where
from bothworlds.core.state import Index, PerArm, Real, Setting
from bothworlds.policies.base import Policy, Rule
from bothworlds.policies.lb_inf_v import compute_log_horizon
from bothworlds.policies.solvers.estimators import centred_on
from bothworlds.policies.solvers.ftrl import FtrlState, ftrl, log_barrier

INITIAL_BETA = 2.0
PREDICTION_STEP = 0.25


class LBInfState(FtrlState):
    gamma: Setting
    beta_squared: PerArm


@kernel
def compute_inverse_beta(state: Any, arm: int) -> Real:
    return 1.0 / sqrt(state.beta_squared[arm])


@kernel
def update_estimates(state: Any, arm: Index, loss: Real, probability: Real) -> None:
    prediction_error = centred_on(state.prediction, state, arm, loss, probability)
    growth = prediction_error * prediction_error / state.gamma
    for other in range(state.arms):
        deviation = where(other == arm, 1.0, 0.0) - state.drawn[other]
        state.beta_squared[other] += growth * deviation * deviation
    state.prediction[arm] += PREDICTION_STEP * prediction_error


@dataclass(frozen=True)
class LBInf(Policy):
    """LB-INF: optimistic FTRL with a log barrier and a learning rate for each arm.

    p_i = beta_i / (cumulative_loss_i + m_i + x), where x normalises p. With the prediction error
    d = loss - m_I, the prediction m_I moves by d / 4, and every beta_i^2, initially 4, grows by
    B nu_i, with B = 1 / ln T and nu_i = d^2 (1[i played] - p_i)^2.

    This is Algorithm 1 of Ito 2021, except that its equation 22 is beta += B nu / (2 beta) where
    this is beta^2 += B nu. The two values of beta are at most 0.25% apart.

    Args:
        horizon: T. None means 10^6. Later rounds keep the same ln T.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.LBInf(10_000))
        lb-inf:horizon=10000
    """

    horizon: int | None = None

    name = "lb-inf"
    reference = (
        "Ito. Parameter-Free Multi-Armed Bandit Algorithms with Hybrid Data-Dependent Regret "
        "Bounds. COLT 2021, PMLR 134."
    )
    needs_distribution = True

    def rule(self) -> Rule:
        return ftrl(
            LBInfState,
            regulariser=log_barrier,
            estimator=update_estimates,
            learning_rate=compute_inverse_beta,
        )

    def start(self, state: LBInfState) -> None:
        state.gamma = compute_log_horizon(self.horizon, state.arms)
        state.beta_squared, state.prediction = INITIAL_BETA**2, 0.5

    def centred(self) -> bool:
        return True
