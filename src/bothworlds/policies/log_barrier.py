"""The log-barrier algorithm, with first-order tuning."""

import math
from dataclasses import dataclass, field
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import total
from bothworlds.core.primitives import minimum, sqrt
from bothworlds.core.state import Index, Option, Real, Setting
from bothworlds.core.validation import MAX_ROUNDS, number_in
from bothworlds.policies.base import Policy, Rule, declare_optional
from bothworlds.policies.hedge import add_all_losses
from bothworlds.policies.lb_inf_v import ANYTIME_HORIZON, compute_log_horizon
from bothworlds.policies.solvers.estimators import importance_weighted
from bothworlds.policies.solvers.ftrl import FtrlState, ftrl, log_barrier


class LogBarrierState(FtrlState):
    penalty: Setting  # K ln T
    max_rate: Setting
    fixed_rounds: Option  # the number of rounds for which eta stays at `max_rate`
    local_norms: Real  # the sum of <p^2, estimate^2>
    eta: Real


@kernel
def get_shared_rate(state: Any, arm: int) -> Real:
    return state.eta


@kernel
def update_rate(state: Any, local_norm: Real) -> None:
    state.local_norms += local_norm
    if state.rounds + 1 >= state.fixed_rounds:
        state.eta = minimum(sqrt(state.penalty / (1.0 + state.local_norms)), state.max_rate)


@kernel
def learn_bandit_feedback(state: Any, arm: Index, loss: Real, probability: Real) -> None:
    importance_weighted(state, arm, loss, probability)
    update_rate(state, loss * loss)


@kernel
def learn_full_feedback(state: Any, arm: Index, loss: Real, probability: Real) -> None:
    add_all_losses(state, arm, loss, probability)
    for other in range(state.arms):
        weighted_loss = state.distribution[other] * state.losses[other]
        state.work[other] = weighted_loss * weighted_loss
    update_rate(state, total(state.work))


@dataclass(frozen=True)
class LogBarrier(Policy):
    """Log-barrier FTRL, whose regret scales with the best arm's total loss L*.

    p_i = 1 / (eta (cumulative_loss_i + x)), where x normalises p (Foster et al. 2016). With a fixed
    eta < 1, regret against any adversary is at most (eta L* + K ln(K T) / eta + 1) / (1 - eta).
    Without `eta` or `best_loss`, eta_t = sqrt(K ln T / (1 + sum of <p^2, estimate^2>)), a tuning
    derived here.

    Args:
        horizon: T. None means 10^6. Later rounds keep the same ln T.
        best_loss: An upper bound on L*, for losses in [0, 1]. It fixes
            eta = min(sqrt(K ln(K T) / L*), 1/2) up to round T, after which eta_t applies if it is
            smaller.
        full_information: Whether every arm's loss is observed, instead of estimated.
        eta: A fixed learning rate. It cannot be combined with `best_loss`.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.LogBarrier(eta=0.1))
        log-barrier:eta=0.1
    """

    horizon: int | None = None
    best_loss: float | None = None
    full_information: bool = field(default=False, kw_only=True)  # type: ignore[misc]
    eta: float | None = declare_optional(None)

    name = "log-barrier"
    reference = (
        "Foster, Li, Lykouris, Sridharan and Tardos. Learning in Games: Robustness of Fast "
        "Convergence. NeurIPS 2016."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.best_loss is not None:
            object.__setattr__(self, "best_loss", number_in("best_loss", self.best_loss, 0))
        if self.eta is not None:
            number_in("eta", self.eta, 1e-9, 1e6)
            if self.best_loss is not None:
                raise ValueError("eta and best_loss both set the learning rate; give only one")
        if not isinstance(self.full_information, bool):
            raise ValueError(
                f"full_information must be true or false, not {self.full_information!r}"
            )

    def rule(self) -> Rule:
        return ftrl(
            LogBarrierState,
            regulariser=log_barrier,
            estimator=learn_full_feedback if self.full_information else learn_bandit_feedback,
            learning_rate=get_shared_rate,
        )

    def compute_initial_rate(self, arms: int) -> float:
        if self.eta is not None:
            return self.eta
        penalty = arms * compute_log_horizon(self.horizon, arms)
        if self.best_loss is None:
            return math.sqrt(penalty)
        complexity = penalty + arms * math.log(arms)
        return math.sqrt(complexity / max(self.best_loss, 4 * complexity))

    def start(self, state: LogBarrierState) -> None:
        state.penalty = state.arms * compute_log_horizon(self.horizon, state.arms)
        state.eta = state.max_rate = self.compute_initial_rate(state.arms)
        if self.eta is not None:
            state.fixed_rounds = MAX_ROUNDS
        elif self.best_loss is not None:
            state.fixed_rounds = self.horizon or ANYTIME_HORIZON
