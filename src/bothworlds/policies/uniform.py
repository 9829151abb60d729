"""The uniform policy."""

from dataclasses import dataclass
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.primitives import truncate
from bothworlds.core.random import uniform
from bothworlds.core.state import Index, Real
from bothworlds.policies.base import Policy, PolicyState, Rule


@kernel
def distribute_uniformly(state: Any) -> None:
    for arm in range(state.arms):
        state.distribution[arm] = state.slate / state.arms


@kernel
def sample_arm(state: Any) -> Index:
    return truncate(uniform(state.key, state.decisions) * state.arms)


@kernel
def ignore_feedback(state: Any, arm: Index, loss: Real, probability: Real) -> None:
    pass


@dataclass(frozen=True)
class Uniform(Policy):
    """The uniform distribution, as in an A/B test. It ignores feedback.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.Uniform())
        uniform
    """

    name = "uniform"
    flexible = takes_slates = True
    fields_kept_without_leader = None

    def rule(self) -> Rule:
        return Rule(PolicyState, distribute_uniformly, ignore_feedback, sample_arm)
