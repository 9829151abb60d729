import random
from dataclasses import dataclass

import numpy as np
import pytest

import bothworlds as bw
from bothworlds import kit
from bothworlds.conformance import ConformanceError, checks
from bothworlds.policies.registry import BY_NAME


@pytest.mark.parametrize("name", [name for name in BY_NAME if not BY_NAME[name].contextual])
def test_every_built_in_policy_conforms(name):
    passed = bw.check_policy(name)
    assert {"valid distributions", "save and resume", "independent runs"} <= set(passed)
    assert ("learns an easy problem" in passed) == (name != "uniform")


class ScratchState(kit.PolicyState):
    unsaved: kit.Scratch


def compute_weights(state, extra=0):
    losses = state.cumulative_loss + extra
    weights = np.exp(0.05 * (losses.min() - losses))
    state.distribution = weights / weights.sum()


def estimate_loss(state, arm, loss, probability):
    state.cumulative_loss[arm] += loss / (probability + 0.05)


def make_policy(distribute=compute_weights, learn=estimate_loss, sample=None, **declared):
    rule = kit.Rule(ScratchState, distribute, learn, sample)
    return type("TestPolicy", (kit.Policy,), {"rule": lambda self: rule, **declared})()


def skip_normalisation(state):
    state.distribution = np.exp(-state.cumulative_loss)


def write_nan_above_50_arms(state):
    compute_weights(state)
    state.distribution[50:] = np.nan


def write_nan_while_pending(state):
    compute_weights(state, np.nan if state.decisions > state.rounds + 1 else 0)


def decay_losses_in_distribute(state):
    state.cumulative_loss *= 0.9
    compute_weights(state)


def shift_by_decision_count(state):
    compute_weights(state, np.arange(state.arms) * state.decisions / 100)


def write_loss_to_scratch(state, arm, loss, probability):
    state.unsaved[arm] += loss


def read_stale_arm_count(state):
    state.distribution = 1 / state.multiplier


def use_global_generator(state, arm, loss, probability):
    estimate_loss(state, arm, loss * random.random(), probability)


@kit.kernel
def compute_weights_compiled(state):
    kit.softmin(state.cumulative_loss, 0.05, state.distribution)


@kit.kernel
def update_all_lanes(state, arm, loss, probability):
    if kit.any_lane(arm == 4):
        state.cumulative_loss[4] += 1.0


@dataclass(frozen=True)
class FunctionParameterPolicy(kit.Policy):
    schedule: object = abs

    def rule(self):
        return kit.Rule(ScratchState, compute_weights, estimate_loss)


INVALID_POLICIES = [
    ("valid distributions", make_policy(skip_normalisation)),
    ("valid distributions: .* on 100 arms", make_policy(write_nan_above_50_arms)),
    ("late feedback", make_policy(write_nan_while_pending)),
    ("repeatable distribution: .*cumulative_loss", make_policy(decay_losses_in_distribute)),
    ("steady without feedback", make_policy(shift_by_decision_count)),
    ("sample matches distribution", make_policy(sample=lambda state: 0)),
    ("plain parameters", FunctionParameterPolicy()),
    (
        "save and resume",
        make_policy(lambda state: compute_weights(state, state.unsaved), write_loss_to_scratch),
    ),
    ("slates", make_policy(takes_slates=True)),
    (
        "masks",
        make_policy(
            read_stale_arm_count,
            flexible=True,
            start=lambda self, state: setattr(state, "multiplier", state.arms),
        ),
    ),
    ("independent runs: the same seed", make_policy(learn=use_global_generator)),
    ("independent runs: .* other lanes", make_policy(compute_weights_compiled, update_all_lanes)),
]


@pytest.mark.parametrize(
    ("check", "policy"), INVALID_POLICIES, ids=[check for check, _ in INVALID_POLICIES]
)
def test_invalid_policy_fails_matching_check(check, policy, monkeypatch):
    monkeypatch.setattr(checks, "ROUNDS", 30)
    monkeypatch.setattr(checks, "SAMPLE_COUNT", 300)
    with pytest.raises(ConformanceError, match=f"- {check}"):
        bw.check_policy(policy, learns=False)


def test_unmodified_test_policy_passes():
    assert "save and resume" in bw.check_policy(make_policy())


def test_inverted_losses_fail_only_learning_check():
    policy = make_policy(learn=lambda state, arm, loss, p: estimate_loss(state, arm, 1 - loss, p))
    with pytest.raises(ValueError, match=r"checks:\n- learns an easy problem.*not rewards$"):
        bw.check_policy(policy)


def test_contextual_policy_is_rejected():
    with pytest.raises(ValueError, match="context-free"):
        bw.check_policy("contextual")


def test_policy_exception_propagates():
    with pytest.raises(ZeroDivisionError):
        bw.check_policy(make_policy(lambda state: 1 / 0))
