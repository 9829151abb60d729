"""LB-INF-V, and the hybrid barrier that its variants share."""

import math
from dataclasses import dataclass
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import approximate_log
from bothworlds.core.primitives import fma, minimum, sqrt
from bothworlds.core.state import Index, PerArm, Real, Setting
from bothworlds.core.validation import number_in
from bothworlds.policies.base import Policy, Rule
from bothworlds.policies.solvers.estimators import centred_on
from bothworlds.policies.solvers.ftrl import FtrlState, Kernel, ftrl

ANYTIME_HORIZON = 10**6
MIN_HORIZON = 55  # the analysis needs gamma >= 4


def compute_log_horizon(horizon: int | None, arms: int) -> float:
    """Return gamma = ln T, for a T at least as long as the analysis needs."""
    return math.log(max(horizon or ANYTIME_HORIZON, MIN_HORIZON, arms))


class HybridState(FtrlState):
    gamma: Setting
    beta: PerArm


class LBInfVState(HybridState):
    plays: PerArm


@kernel
def differentiate_hybrid_barrier(state: Any, arm: int, p: Real) -> tuple[Real, Real]:
    """For phi(p) = p - 1 - ln p + gamma (p + (1 - p) ln(1 - p)), return phi' and 1 / phi''."""
    rest, denominator, inverse = _compute_shared_terms(state, p)
    slope = fma(-state.gamma, approximate_log(rest), fma(-rest * denominator, inverse, 1.0))
    return slope, (p * rest) * (p * rest) * (p * inverse)


@kernel
def compute_hybrid_curvature(state: Any, arm: int, p: Real) -> Real:
    rest, _, inverse = _compute_shared_terms(state, p)
    return fma(-0.5 * p, state.gamma * p * p, rest * rest) * (p * inverse)


@kernel
def _compute_shared_terms(state: Any, p: Real) -> tuple[Real, Real, Real]:
    """Return 1 - p, D = p^2 (1 - p) phi''(p) and 1 / (p (1 - p) D), the only division needed."""
    rest = 1.0 - p
    denominator = rest + state.gamma * p * p
    return rest, denominator, 1.0 / (p * rest * denominator)


def make_hybrid_rule(state: Any, estimator: Kernel) -> Rule:
    """Build FTRL with the hybrid barrier, weighted by `beta`."""
    return ftrl(
        state,
        regulariser=differentiate_hybrid_barrier,
        curvature=compute_hybrid_curvature,
        estimator=estimator,
        learning_rate=get_learning_rate,
    )


@kernel
def get_learning_rate(state: Any, arm: int) -> Real:
    return 1.0 / state.beta[arm]


@kernel
def grow_beta(state: Any, arm: Index, prediction_error: Real, probability: Real) -> None:
    damping = 2.0 * (1.0 - probability) / (probability * probability * state.gamma)
    alpha = prediction_error * prediction_error * minimum(damping, 1.0)
    beta = state.beta[arm]
    state.beta[arm] = sqrt(beta * beta + alpha / state.gamma)


@kernel
def update_estimates(state: Any, arm: Index, loss: Real, probability: Real) -> None:
    prediction_error = centred_on(state.prediction, state, arm, loss, probability)
    grow_beta(state, arm, prediction_error, probability)
    plays = state.plays[arm] + 1.0
    state.plays[arm] = plays
    state.prediction[arm] += prediction_error / (1.0 + plays)


@dataclass(frozen=True)
class LBInfV(Policy):
    """LB-INF-V: a best-of-both-worlds policy that adapts to each arm's variance.

    Optimistic FTRL with the regulariser sum_i beta_i phi(p_i), a hybrid barrier. The prediction
    m_i is arm i's mean loss, with a prior sample 1/2. With error d = loss - m_I and gamma = ln T,
    beta_I^2 starts at (1 + epsilon)^2 and grows by d^2 min(1, 2 (1 - p) / (p^2 gamma)) / gamma.
    On slates it is the semi-bandit form of Tsuchiya, Ito and Honda, AISTATS 2023.

    Regret is about 2 sqrt(K S ln T) against any adversary, S being the sum of d^2, and about
    sum_i max(4 variance_i / gap_i, 2) ln T on i.i.d. losses with one best arm.

    Args:
        horizon: T, which only sets gamma; play can continue past it. None means 10^6.
        epsilon: The initial beta is 1 + epsilon, with epsilon in (0, 0.5].

    Raises:
        ValueError: If a parameter is out of range.

    Examples:
        >>> import bothworlds as bw
        >>> bw.Bandit(["a", "b"], bw.LBInfV(horizon=10_000)).choose().probability
        0.5
    """

    horizon: int | None = None
    epsilon: float = 0.2

    name = "lb-inf-v"
    reference = (
        "Ito, Tsuchiya and Honda. Adversarially Robust Multi-Armed Bandit Algorithm with "
        "Variance-Dependent Regret Bounds. COLT 2022."
    )
    flexible = takes_slates = True
    fields_kept_without_leader = ("prediction", "plays")

    def __post_init__(self) -> None:
        super().__post_init__()
        number_in("epsilon", self.epsilon, 0, 0.5, ends="(]")

    def rule(self) -> Rule:
        return make_hybrid_rule(LBInfVState, update_estimates)

    def start(self, state: LBInfVState) -> None:
        state.gamma = compute_log_horizon(self.horizon, state.arms)
        state.beta, state.prediction = 1 + self.epsilon, 0.5

    def centred(self) -> bool:
        return True
