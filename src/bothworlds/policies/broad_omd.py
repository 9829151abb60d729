"""BROAD-OMD."""

from dataclasses import dataclass
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import total
from bothworlds.core.primitives import any_lane, where
from bothworlds.core.state import Index, Real, Setting
from bothworlds.core.validation import number_in
from bothworlds.policies.base import Policy, Rule
from bothworlds.policies.lb_inf_v import compute_log_horizon
from bothworlds.policies.log_barrier import get_shared_rate
from bothworlds.policies.solvers.estimators import importance_weighted
from bothworlds.policies.solvers.ftrl import FtrlState, ftrl, log_barrier


class BroadState(FtrlState):
    penalty: Setting  # K ln T
    eta: Real
    local_norms: Real  # Z, since the last restart


@kernel
def learn_with_restarts(state: Any, arm: Index, loss: Real, probability: Real) -> None:
    importance_weighted(state, arm, loss, probability)
    for other in range(state.arms):
        state.work[other] = state.drawn[other] * state.drawn[other]
    state.local_norms += loss * loss * (1.0 - 2.0 * probability + total(state.work))
    restart = 3.0 * state.eta * state.eta * state.local_norms >= state.penalty
    if any_lane(restart):
        state.eta *= where(restart, 0.5, 1.0)
        state.local_norms = where(restart, 0.0, state.local_norms)
        for other in range(state.arms):
            state.cumulative_loss[other] = where(restart, 0.0, state.cumulative_loss[other])


@dataclass(frozen=True)
class BroadOMD(Policy):
    """BROAD-OMD: log-barrier mirror descent with restarts, in its best-of-both-worlds form.

    The rule is Algorithm 3 of Wei and Luo 2018, with the setting of their Theorem 10. Each step is
    1 / p'_i = 1 / p_i + eta (estimate_i + x) on importance-weighted losses, which equals FTRL
    while eta is fixed and is solved as such. Z sums loss^2 |1[played] - p|^2. When it reaches
    K ln T / (3 eta^2), eta is halved and p and Z are reset.

    Args:
        horizon: T. None means 10^6. Later rounds keep the same ln T.
        eta: The initial learning rate, at most 1/2. The paper's proof requires the default, which
            learns little in 10^4 rounds; the bound derived here holds up to 1/2.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.BroadOMD(eta=0.5))
        broad-omd:eta=0.5
    """

    horizon: int | None = None
    eta: float = 1 / 162

    name = "broad-omd"
    reference = "Wei and Luo. More Adaptive Algorithms for Adversarial Bandits. COLT 2018, PMLR 75."
    needs_distribution = True

    def __post_init__(self) -> None:
        super().__post_init__()
        number_in("eta", self.eta, 1e-9, 0.5)

    def rule(self) -> Rule:
        return ftrl(
            BroadState,
            regulariser=log_barrier,
            estimator=learn_with_restarts,
            learning_rate=get_shared_rate,
        )

    def start(self, state: BroadState) -> None:
        state.penalty = state.arms * compute_log_horizon(self.horizon, state.arms)
        state.eta = self.eta
