"""EXP3."""

import math
from dataclasses import dataclass
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import exp, smallest, softmin
from bothworlds.core.primitives import sqrt
from bothworlds.core.state import Index, Option, Real, Scratch, Setting
from bothworlds.core.validation import MAX_ROUNDS, number_in
from bothworlds.policies.base import Policy, PolicyState, Rule, declare_optional
from bothworlds.policies.runner import MAX_SCANNED_ARMS
from bothworlds.policies.solvers.estimators import importance_weighted
from bothworlds.policies.solvers.sum_tree import FAN_OUT, find_leaf, update_sums

MIN_RATE, MAX_RATE = 1e-12, 1e12
MIN_TOTAL_WEIGHT = 1e-100


class ExponentialState(PolicyState):
    rate_scale: Setting
    horizon: Option
    eta: Setting  # 0 selects the tuned rate
    gamma: Setting  # the exploration parameter is gamma + gamma_per_rate times the tuned rate
    gamma_per_rate: Setting


@kernel
def compute_tuned_rate(state: Any) -> float:
    """Return rate_scale / sqrt(T) up to the horizon T, and rate_scale / sqrt(t) after it."""
    return state.rate_scale / sqrt(max(state.horizon, state.rounds + 1))


@kernel
def compute_gamma(state: Any) -> float:
    return state.gamma + state.gamma_per_rate * compute_tuned_rate(state)


@kernel
def compute_rate(state: Any) -> float:
    return state.eta if state.eta > 0.0 else compute_tuned_rate(state)


@kernel
def compute_exponential_weights(state: Any) -> None:
    softmin(state.cumulative_loss, compute_rate(state), state.distribution)


@kernel
def compute_mixed_weights(state: Any) -> None:
    compute_exponential_weights(state)
    gamma = min(compute_gamma(state), 1.0)
    uniform_probability = gamma / state.arms
    for arm in range(state.arms):
        state.distribution[arm] = (1.0 - gamma) * state.distribution[arm] + uniform_probability


class Exp3State(ExponentialState):
    """With a fixed rate and many arms, a feedback changes one weight, so a sum tree keeps them."""

    weight_origin: Real  # the cumulative loss whose weight is 1
    changed_arms: Scratch  # a ring of the latest feedbacks' arms
    cached_rounds: Option  # the number of feedbacks that the tree reflects
    total_weight: Setting
    weights: Scratch
    weight_sums: Scratch


@kernel
def learn_loss(state: Any, arm: Index, loss: Real, probability: Real) -> None:
    importance_weighted(state, arm, loss, probability)
    if state.selects_until:
        state.changed_arms[state.rounds % state.arms] = arm


@kernel
def update_weights(state: Any, first: int, last: int) -> None:
    rate = compute_rate(state)
    for arm in range(first, last + 1):
        state.weights[arm] = exp(rate * (state.weight_origin - state.cumulative_loss[arm]))
    state.total_weight = update_sums(state.weights, state.weight_sums, first, last)


@kernel
def select_from_tree(state: Any, point: Real) -> Index:
    if state.has_selector_cache and state.rounds - state.cached_rounds < state.arms // FAN_OUT:
        for feedback in range(state.cached_rounds, state.rounds):
            arm = int(state.changed_arms[feedback % state.arms])
            update_weights(state, arm, arm)
    else:
        update_weights(state, 0, state.arms - 1)
    if not MIN_TOTAL_WEIGHT < state.total_weight < 1 / MIN_TOTAL_WEIGHT:
        state.weight_origin = smallest(state.cumulative_loss)
        update_weights(state, 0, state.arms - 1)
    state.has_selector_cache, state.cached_rounds = 1, state.rounds
    scale, offset = (1.0 - state.gamma) / state.total_weight, state.gamma / state.arms
    arm, _ = find_leaf(state.weights, state.weight_sums, scale, offset, point)
    state.selected_probability = scale * state.weights[arm] + offset
    return arm


def set_rate(state: Any, horizon: int | None, eta: float | None, variance: float) -> None:
    """Set a fixed rate, or the tuned one for loss estimates whose weighted `variance` is given."""
    state.horizon, state.eta = horizon or 0, eta or 0
    state.rate_scale = math.sqrt((2 if horizon else 1) * math.log(state.arms) / variance)


def validate_rate(eta: float | None) -> None:
    if eta is not None:
        number_in("eta", eta, MIN_RATE, MAX_RATE)


@dataclass(frozen=True)
class Exp3(Policy):
    """EXP3: exponential weights on importance-weighted losses.

    p = (1 - gamma) softmax(-eta cumulative_loss) + gamma / K. This is the loss form of Auer et al.
    2002. With a fixed eta, regret against any adversary is at most
    (1 - gamma) ln K / eta + eta K T / 2 + gamma T.

    Args:
        horizon: T. It sets eta = sqrt(2 ln K / (K T)); in later rounds t replaces T. None gives
            the anytime rate sqrt(ln K / (K t)).
        eta: A fixed learning rate, which overrides the rate from `horizon`.
        gamma: The weight of the uniform distribution, in [0, 1].

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.Exp3(eta=0.02))
        exp3:eta=0.02
    """

    horizon: int | None = None
    eta: float | None = declare_optional(None)
    gamma: float = declare_optional(0)

    name = "exp3"
    reference = (
        "Auer, Cesa-Bianchi, Freund and Schapire. The Nonstochastic Multiarmed Bandit Problem. "
        "SIAM Journal on Computing 32(1), 2002."
    )
    flexible = True

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_rate(self.eta)
        number_in("gamma", self.gamma, 0, 1)

    def rule(self) -> Rule:
        distribute = compute_mixed_weights if self.gamma else compute_exponential_weights
        return Rule(Exp3State, distribute, learn_loss, select=select_from_tree)

    def start(self, state: Exp3State) -> None:
        if state.arms > MAX_SCANNED_ARMS:
            state.selects_until = MAX_ROUNDS if self.eta else self.horizon or 0
        set_rate(state, self.horizon, self.eta, variance=state.arms)
        state.gamma = self.gamma
