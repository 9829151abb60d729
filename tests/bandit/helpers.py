import numpy as np
import pytest

import bothworlds as bw
from bothworlds.policies import parse_policy
from bothworlds.policies.registry import BUILT_IN

COMMON_POLICIES = [
    "recommended",
    "lb-inf-v",
    "tsallis-inf",
    "exp3",
    "exp3-ix",
    "thompson",
    "uniform",
]
LEARNING_POLICIES = COMMON_POLICIES[:-1]
BANDIT_POLICIES = [
    parse_policy(policy_type.name, horizon=500)
    for policy_type in BUILT_IN
    if not parse_policy(policy_type.name, horizon=500).full_information
    and not policy_type.contextual
]

each_common_policy = pytest.mark.parametrize("policy", COMMON_POLICIES)
each_learning_policy = pytest.mark.parametrize("policy", LEARNING_POLICIES)
each_policy = pytest.mark.parametrize("policy", BANDIT_POLICIES, ids=str)


def play_rounds(bandit, rates, rounds, seed=0, among=None):
    """Play with immediate Bernoulli rewards, and return the arms chosen."""
    chosen = []
    for variates in np.random.default_rng(seed).random(rounds).tolist():
        decision = bandit.choose(among)
        bandit.update(decision, reward=float(variates < rates[decision.arm]))
        chosen.append(decision.arm)
    return chosen


def get_probabilities(bandit, among=None):
    return np.array(list(bandit.probabilities(among).values()))


def copy_through_json(bandit):
    return bw.Bandit.from_json(bandit.to_json())
