"""Corral."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from bothworlds.core.compilation import is_kernel, kernel
from bothworlds.core.maths import copy
from bothworlds.core.primitives import derive
from bothworlds.core.random import uniform
from bothworlds.core.state import (
    Ring,
    Setting,
    declare_states,
)
from bothworlds.core.validation import number_in
from bothworlds.policies.base import Policy, PolicyState, Rule
from bothworlds.policies.lb_inf_v import compute_log_horizon
from bothworlds.policies.registry import deserialize_policy, register_policy, resolve_policy

MAX_BASES = 1_000
MAX_ITERATIONS, SUM_TOLERANCE = 100, 1e-12
MIN_PROBABILITY = 1e-30  # lets late feedback reach a base that no longer plays its arm


class CorralState(PolicyState):
    gamma: Setting  # the weight of the uniform distribution over the bases
    beta: Setting  # the factor by which a learning rate increases
    bases: Annotated[Any, declare_states(PolicyState)]
    # One value for each base.
    weights: Ring
    rates: Ring
    thresholds: Ring


@kernel
def get_base_probability(state: Any, index: int) -> float:
    return (1.0 - state.gamma) * state.weights[index] + state.gamma / len(state.bases)


@kernel
def mix_bases(state: Any) -> None:
    for arm in range(state.arms):
        state.distribution[arm] = 0.0
    for index in range(len(state.bases)):
        probability = get_base_probability(state, index)
        distribution = state.bases[index].distribution
        for arm in range(state.arms):
            state.distribution[arm] += probability * distribution[arm]


@kernel
def sample_base(state: Any, arm: int) -> tuple[int, float]:
    """Draw a base from its posterior given `arm`, and return it with the arm's probability."""
    key, chosen, mass = derive(state.key, state.rounds), 0, 0.0
    for index in range(len(state.bases)):
        likelihood = state.bases[index].distribution[arm] + MIN_PROBABILITY
        joint = get_base_probability(state, index) * likelihood
        mass += joint
        chosen = index if uniform(key, index) * mass < joint else chosen
    return chosen, mass


@kernel
def step_mirror_descent(state: Any, chosen: int, estimate: float) -> None:
    """Set 1 / weight += rate (estimate - x), by Newton's method on 1 / sum for x."""
    weights, rates, max_x = state.weights, state.rates, math.inf
    for index in range(len(weights)):
        weights[index] = 1.0 / weights[index] + (
            rates[index] * estimate if index == chosen else 0.0
        )
        max_x = min(max_x, (weights[index] - 1.0) / rates[index])  # above it a weight exceeds 1
    x = min(0.0, max_x)
    for _ in range(MAX_ITERATIONS):
        mass = slope = 0.0
        for index in range(len(weights)):
            weight = 1.0 / (weights[index] - rates[index] * x)
            mass, slope = mass + weight, slope + rates[index] * weight * weight
        if abs(mass - 1.0) <= SUM_TOLERANCE:
            break
        x = min(x + (1.0 - mass) * mass / slope, max_x)
    for index in range(len(weights)):
        weights[index] = 1.0 / (mass * (weights[index] - rates[index] * x))


@kernel
def update_master_and_base(state: Any, arm: int, loss: float, probability: float) -> None:
    chosen, current_probability = sample_base(state, arm)
    step_mirror_descent(state, chosen, loss / get_base_probability(state, chosen))
    for index in range(len(state.bases)):
        inverse = 1.0 / get_base_probability(state, index)
        if inverse > state.thresholds[index]:
            state.thresholds[index] = 2.0 * inverse
            state.rates[index] *= state.beta
    base = state.bases[chosen]
    base.key, base.decisions = derive(state.key, -1 - chosen), base.rounds + 1
    copy(base.distribution, base.drawn)
    # The factor is 1 unless the feedback is late and its arm has since become less probable.
    factor = max(probability / current_probability, 1.0)
    base.learn(base, arm, loss, min(factor * (base.distribution[arm] + MIN_PROBABILITY), 1.0))
    base.rounds += 1
    if state.arms > 1:
        base.distribute(base)


@register_policy
@dataclass(frozen=True)
class Corral(Policy):
    """Corral: a log-barrier master that chooses, in each round, which of M policies to follow.

    The master is Algorithm 1 of Agarwal et al. 2017: mirror descent on importance-weighted losses,
    mixed with 1 / T of the uniform distribution. Whenever the inverse probability of a base exceeds
    its threshold, the threshold becomes twice that and its rate grows by exp(1 / ln T).

    The paper feeds every base importance-weighted losses, which exceed 1 and require bases built
    for them. Here only the followed base learns, from the unweighted loss, so any policy can be a
    base; the paper's regret bound then does not apply. The followed base is drawn from its
    posterior given the played arm, which has the same distribution as drawing it first.

    Args:
        bases: Compiled bandit policies or their names. In a string, "/" separates the bases and ";"
            a base's parameters: `corral:bases=thompson/exp3:eta=0.1`.
        horizon: T. None means 10^6.
        eta: The initial learning rate. None means sqrt(M ln T / T).

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.Corral(["thompson", bw.Exp3(eta=0.1)], horizon=10_000))
        corral:bases=thompson/exp3:eta=0.1,horizon=10000
    """

    bases: Sequence[Any] = ("kl-ucb", "exp3")
    horizon: int | None = None
    eta: float | None = None

    name = "corral"
    reference = (
        "Agarwal, Luo, Neyshabur and Schapire. Corralling a Band of Bandit Algorithms. COLT 2017."
    )
    vectorised = False

    def __post_init__(self) -> None:
        super().__post_init__()
        bases = (
            self.bases.replace(";", ",").split("/") if isinstance(self.bases, str) else self.bases
        )
        if not isinstance(bases, list | tuple) or not 1 <= len(bases) <= MAX_BASES:
            raise ValueError(
                f"bases must be a list of 1 to {MAX_BASES:,} policies, not {bases!r:.60}"
            )
        object.__setattr__(self, "bases", tuple(map(self._resolve_base, bases)))
        if self.eta is not None:
            number_in("eta", self.eta, 1e-9, 1e3)

    def _resolve_base(self, base: Any) -> Policy:
        resolve = deserialize_policy if isinstance(base, Mapping) else resolve_policy
        policy = resolve(base, self.horizon)
        if policy.full_information or policy.contextual:
            raise ValueError(f"bases must be context-free bandit policies, but {policy} is not")
        if not (is_kernel(policy.rule().distribute) and is_kernel(policy.rule().learn)):
            raise ValueError(f"bases must be compiled kernels, but {policy} is plain Python")
        return policy

    def rule(self) -> Rule:
        return Rule(CorralState, mix_bases, update_master_and_base)

    def start(self, state: CorralState) -> None:
        count, log_horizon = len(self.bases), compute_log_horizon(self.horizon, state.arms)
        state.gamma, state.beta = math.exp(-log_horizon), math.exp(1 / log_horizon)
        state.allocate_rings(weights=count, rates=count, thresholds=count)
        state.weights[:], state.thresholds[:] = 1 / count, 2 * count
        state.rates[:] = self.eta or math.sqrt(count * log_horizon * state.gamma)
        state.bases = [policy.create_state(state.arms) for policy in self.bases]
        for policy, base in zip(self.bases, state.bases, strict=True):
            base.distribute, base.learn = policy.rule().distribute, policy.rule().learn

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"bases": [base.to_dict() for base in self.bases]}

    def __str__(self) -> str:
        bases = "/".join(str(base).replace(",", ";") for base in self.bases)
        return super().__str__().replace(str(self.bases), bases)
