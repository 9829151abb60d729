"""Best-arm identification by a smooth top-two rule."""

import math
from dataclasses import dataclass

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import exp, smallest, total
from bothworlds.core.primitives import maximum, minimum, sqrt, where
from bothworlds.core.state import Index, PerArm, Real, Scratch, Setting
from bothworlds.core.validation import number_in
from bothworlds.policies.base import Policy, PolicyState, Rule

CHALLENGER_DECAY = 0.17
LEADER_FACTOR = 0.8
DECISIVE_Z_SCORE = 7.0  # well past the boundary of the verdict
MIN_VARIANCE = 1e-15
MIN_WEIGHT = 1e-100  # a divisor, for arms without feedback


class TopTwoState(PolicyState):
    # Sums over each arm's feedback, with weight 1 / propensity.
    weight: PerArm
    squared_weight: PerArm
    weighted_loss: PerArm
    weighted_squared_loss: PerArm
    mean_loss: Scratch
    exploration: Setting


@kernel
def record_loss(state: TopTwoState, arm: Index, loss: Real, probability: Real) -> None:
    weight = 1.0 / probability
    state.weight[arm] += weight
    state.squared_weight[arm] += weight * weight
    state.weighted_loss[arm] += weight * loss
    state.weighted_squared_loss[arm] += weight * loss * loss


@kernel
def compute_distribution(state: TopTwoState) -> None:
    # `p` holds each arm's inverse sample size, then its z², then its weight, then its probability.
    p = state.distribution
    total_weight = maximum(total(state.weight), MIN_WEIGHT)
    pooled_mean = total(state.weighted_loss) / total_weight
    variance = total(state.weighted_squared_loss) / total_weight - pooled_mean * pooled_mean
    for arm in range(state.arms):
        ratio = state.weight[arm] / maximum(state.squared_weight[arm], MIN_WEIGHT)
        p[arm] = 1.0 / (ratio * state.weight[arm] + 1.0)
        state.mean_loss[arm] = (ratio * state.weighted_loss[arm] + pooled_mean) * p[arm]

    best_loss, tie_count, leader_inverse_size = smallest(state.mean_loss), 0.0, 0.0
    for arm in range(state.arms):
        is_best = state.mean_loss[arm] == best_loss
        tie_count += where(is_best, 1.0, 0.0)
        leader_inverse_size = where(is_best, p[arm], leader_inverse_size)
    for arm in range(state.arms):
        gap = state.mean_loss[arm] - best_loss
        squared_z = gap * gap / (maximum(variance, MIN_VARIANCE) * (p[arm] + leader_inverse_size))
        p[arm] = where((gap == 0.0) & (tie_count == 1.0), math.inf, squared_z)

    closest, sum_of_squares = minimum(smallest(p), DECISIVE_Z_SCORE**2), 0.0
    for arm in range(state.arms):
        weight = exp(maximum(CHALLENGER_DECAY * (closest - p[arm]), -100.0))
        p[arm] = where(p[arm] == math.inf, 0.0, weight)
        sum_of_squares += p[arm] * p[arm]
    leader_weight = maximum(LEADER_FACTOR * sqrt(sum_of_squares), 1.0)
    for arm in range(state.arms):
        p[arm] = where(p[arm] == 0.0, leader_weight, p[arm])
    scale = (1.0 - state.exploration) / total(p)
    for arm in range(state.arms):
        p[arm] = p[arm] * scale + state.exploration / state.arms


@dataclass(frozen=True)
class TopTwo(Policy):
    """Find the best arm with few visitors, by playing the leader and its closest challengers.

    It maximises evidence, not reward. A challenger that is z standard errors behind the leader gets
    weight exp(-0.17 z²), relative to the closest one. The leader gets 0.8 times the root of the sum
    of their squares, and at least the closest one's. Once all are past z = 7 the answer is certain,
    and traffic moves to the leader. Means are propensity-weighted, so shared drift adds no bias.

    Top-two sampling draws one challenger at random; this rule is a smooth heuristic variant with
    exact propensities, whose constants were chosen by simulation.

    Args:
        exploration: The fraction of traffic that is split evenly.

    Raises:
        ValueError: If `exploration` is not in (0, 1].

    Examples:
        >>> import bothworlds as bw
        >>> bw.Bandit(["a", "b"], bw.TopTwo()).probabilities()
        {'a': 0.5, 'b': 0.5}
    """

    exploration: float = 0.1

    name = "top-two"
    reference = "After Russo, Simple Bayesian Algorithms for Best Arm Identification, COLT 2016"
    flexible = True
    fields_kept_without_leader = None

    def __post_init__(self) -> None:
        super().__post_init__()
        number_in("exploration", self.exploration, 0, 1, ends="(]")

    def rule(self) -> Rule:
        return Rule(TopTwoState, compute_distribution, record_loss)

    def start(self, state: TopTwoState) -> None:
        state.exploration = self.exploration
