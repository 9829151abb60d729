"""LB-INF-V-mod."""

from dataclasses import dataclass
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.state import Index, Real, Setting
from bothworlds.core.validation import number_in
from bothworlds.policies.base import Policy, Rule
from bothworlds.policies.lb_inf_v import (
    HybridState,
    compute_log_horizon,
    grow_beta,
    make_hybrid_rule,
)
from bothworlds.policies.solvers.estimators import centred_on


class LBInfVModState(HybridState):
    eta: Setting


@kernel
def update_estimates(state: Any, arm: Index, loss: Real, probability: Real) -> None:
    prediction_error = centred_on(state.prediction, state, arm, loss, probability)
    grow_beta(state, arm, prediction_error, probability)
    state.prediction[arm] += state.eta * prediction_error


@dataclass(frozen=True)
class LBInfVMod(Policy):
    """LB-INF-V-mod: `LBInfV` with an exponential moving average as the prediction.

    m_I moves by eta (loss - m_I), as in the "GD" form of Tsuchiya, Ito and Honda, AISTATS 2023,
    which also covers slates. beta grows by the prediction error from before that update, as the
    bound requires; the authors' code updates m first. This adds a path-length bound, and
    multiplies the variance in the i.i.d. bound by 1 / (1 - 2 eta).

    Args:
        horizon: T. None means 10^6. Later rounds keep the same ln T.
        epsilon: beta starts at 1 + epsilon, with epsilon in (0, 1/2].
        eta: The step size of the prediction, in (0, 1/2).

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.LBInfVMod(eta=0.1))
        lb-inf-v-mod:eta=0.1
    """

    horizon: int | None = None
    epsilon: float = 0.2
    eta: float = 0.25

    name = "lb-inf-v-mod"
    reference = (
        "Ito, Tsuchiya and Honda. Adversarially Robust Multi-Armed Bandit Algorithm with "
        "Variance-Dependent Regret Bounds. COLT 2022."
    )
    flexible = takes_slates = True
    fields_kept_without_leader = ("prediction",)

    def __post_init__(self) -> None:
        super().__post_init__()
        number_in("epsilon", self.epsilon, 0, 0.5, ends="(]")
        number_in("eta", self.eta, 0, 0.5, ends="()")

    def rule(self) -> Rule:
        return make_hybrid_rule(LBInfVModState, update_estimates)

    def start(self, state: LBInfVModState) -> None:
        state.gamma, state.eta = compute_log_horizon(self.horizon, state.arms), self.eta
        state.beta, state.prediction = 1 + self.epsilon, 0.5

    def centred(self) -> bool:
        return True
