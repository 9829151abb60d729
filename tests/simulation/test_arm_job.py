"""A user's environment or policy that breaks its contract stops the simulation."""

import dataclasses

import numpy as np
import pytest

import bothworlds as bw
from bothworlds import kit
from bothworlds.environments.base import Dynamics, WorldState


class FixedState(WorldState):
    loss: kit.Setting


@kit.kernel
def get_outcome(state, arm):
    return 0.0 * state.mean[arm] + (state.loss if state.round >= 7 else 0.5)


class FixedEnvironment(bw.Environment):
    def __init__(self, loss=0.5, mean=0.5, arms=("a", "b"), outcome=get_outcome):
        self.loss, self.mean, self.arms, self.outcome = loss, mean, arms, outcome

    def dynamics(self):
        return Dynamics(FixedState, self.outcome)

    def start(self, state, rounds):
        state.loss, state.mean = self.loss, self.mean


@pytest.mark.parametrize("runs", [1, 32])
@pytest.mark.parametrize(
    ("environment", "cause"),
    [
        (FixedEnvironment(37.5), "37.5 in round 7"),
        (FixedEnvironment(np.nan), "nan in round 7"),
        (FixedEnvironment(mean=[0.5, -1]), "-1 in round 0"),
        (bw.Delayed(FixedEnvironment(2), 3), "2 in round 7"),
        (FixedEnvironment(arms=3), "arms must be a tuple"),
        (FixedEnvironment(outcome=lambda state, arm: None), "must return a number"),
    ],
)
def test_invalid_environment_is_rejected_with_cause(environment, cause, runs):
    with pytest.raises(ValueError, match=cause):
        bw.simulate("exp3", environment, 20, runs)


def test_losses_at_the_bounds_are_accepted():
    assert (
        bw.simulate("uniform", FixedEnvironment(1, mean=[0, 1]), 100, 32).regret[0, :, -1].mean()
        > 40
    )


def test_unnormalised_probabilities_are_rejected():
    def distribute(state):
        state.distribution = 0.1

    @dataclasses.dataclass(frozen=True)
    class UnnormalisedPolicy(kit.Policy):
        def rule(self):
            return bw.Uniform().rule()._replace(distribute=distribute, sample=None)

    with pytest.raises(ValueError, match="do not sum to 1"):
        bw.simulate(UnnormalisedPolicy(), bw.Bernoulli(losses=[0.1, 0.9]), 10, 1)
