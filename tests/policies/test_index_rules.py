import math
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

import bothworlds as bw
from bothworlds.conformance.stepped_run import SteppedRun
from bothworlds.policies.solvers.divergence import invert_kl_divergence
from tests.policies.harness import Naive, assert_matches_naive, generate_loss_tables


def compute_kl(p, q):
    return special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q)


def solve_kl_upper_bound(mean, divergence):
    if mean >= 1 or compute_kl(mean, 1 - 1e-15) <= divergence:
        return 1
    return optimize.brentq(lambda q: compute_kl(mean, q) - divergence, mean, 1 - 1e-15, xtol=1e-14)


class NaiveIndexPolicy(Naive):
    """Plays the largest `compute_index(self, rewards, weights)`, recomputed from the history."""

    def __init__(self, arm_count, compute_index, epsilon=0, gamma=1, window=10**9):
        self.k, self.compute_index, self.epsilon = arm_count, compute_index, epsilon
        self.gamma, self.window, self.history = gamma, window, []

    def compute_distribution(self):
        arms, rewards = np.reshape(self.history[-self.window :], (-1, 2)).T
        weights = self.gamma ** np.arange(len(arms))[::-1]
        self.total_weight, indices = weights.sum(), np.full(self.k, 1e9)
        self.means = {arm: rewards[arms == arm].mean() for arm in set(arms.astype(int))}
        for arm in self.means:
            indices[arm] = self.compute_index(self, rewards[arms == arm], weights[arms == arm])
        is_best = indices >= indices.max() - 1e-12
        return (1 - self.epsilon) * is_best / is_best.sum() + self.epsilon / self.k

    def learn(self, arm, losses, distribution):
        self.history.append((arm, 1 - losses[arm]))


def compute_ucb1(naive, rewards, weights, c=2):
    return rewards.mean() + math.sqrt(c * math.log(min(naive.t, naive.window)) / len(rewards))


def compute_discounted_ucb(naive, rewards, weights):
    bonus = math.sqrt(0.6 * math.log(naive.total_weight) / weights.sum())
    return np.average(rewards, weights=weights) + bonus


def compute_ucb_v(naive, rewards, weights):
    exploration = 1.2 * math.log(naive.t) / len(rewards)
    return rewards.mean() + math.sqrt(2 * rewards.var() * exploration) + 3 * exploration


def compute_kl_ucb(naive, rewards, weights):
    threshold = math.log(1 + naive.t * math.log(naive.t) ** 2)
    return solve_kl_upper_bound(rewards.mean(), threshold / len(rewards))


def compute_moss(naive, rewards, weights, horizon=0):
    ratio = max(horizon, naive.t) / (naive.k * len(rewards))
    return rewards.mean() + math.sqrt(max(0, math.log(ratio)) / len(rewards))


def compute_negated_imed(naive, rewards, weights):
    divergence = compute_kl(rewards.mean(), max(naive.means.values()))
    return -len(rewards) * divergence - math.log(len(rewards))


def compute_mean(naive, rewards, weights):
    return rewards.mean()


TRANSCRIPTIONS = {
    bw.UCB1(): (compute_ucb1, {}),
    bw.UCB1(c=0.3): (partial(compute_ucb1, c=0.3), {}),
    bw.UCBV(): (compute_ucb_v, {}),
    bw.KLUCB(): (compute_kl_ucb, {}),
    bw.EpsilonGreedy(0.3): (compute_mean, {"epsilon": 0.3}),
    bw.IMED(): (compute_negated_imed, {}),
    bw.MOSS(): (compute_moss, {}),
    bw.MOSS(80): (partial(compute_moss, horizon=80), {}),
    bw.SlidingWindowUCB(30): (partial(compute_ucb1, c=0.6), {"window": 30}),
    bw.SlidingWindowUCB(3, 2): (compute_ucb1, {"window": 3}),
    bw.DiscountedUCB(0.95): (compute_discounted_ucb, {"gamma": 0.95}),
}
for_each_policy = pytest.mark.parametrize("policy", TRANSCRIPTIONS, ids=str)


def assert_matches_transcription(policy, table):
    compute_index, options = TRANSCRIPTIONS[policy]
    assert_matches_naive(policy, NaiveIndexPolicy(table.shape[1], compute_index, **options), table)


@for_each_policy
def test_matches_transcription(policy):
    random = np.random.default_rng(1)
    assert_matches_transcription(policy, 1.0 * (random.random((120, 4)) < [0.4, 0.5, 0.5, 0.7]))
    assert_matches_transcription(policy, random.beta(2, 2, (120, 4)))


@pytest.mark.parametrize("policy", [bw.IMED(), bw.MOSS(), bw.SlidingWindowUCB(3, 2)], ids=str)
@given(table=generate_loss_tables())
def test_matches_transcription_on_ties_and_extremes(policy, table):
    assert_matches_transcription(policy, table)


@for_each_policy
def test_unplayed_arms_are_equally_likely_while_feedback_is_pending(policy):
    run = SteppedRun(policy, 10)
    run.count_decisions(10_000)
    assert run.compute_distribution() == pytest.approx(0.1)


def test_sliding_window_drops_feedback_of_removed_arm():
    bandit = bw.Bandit(["a", "b", "c"], bw.SlidingWindowUCB(4, c=0))
    bandit.learn(["a", "a", "b", "c"], [0.5] * 4, rewards=[1, 1, 0.2, 0.6])
    bandit.remove_arm("a")
    bandit.learn(["c", "c"], [0.5] * 2, rewards=[0.1, 0.1])  # evicts the two plays of "a"
    assert bandit.probabilities() == {"b": 0, "c": 1}
    bandit.learn(["c"], [0.5], rewards=[1])  # evicts the only play of "b"
    assert bandit.probabilities() == {"b": 1, "c": 0}


@given(st.floats(1e-9, 1 - 1e-9), st.floats(-9, 1.5))
def test_invert_kl_divergence_brackets_root(mean, exponent):
    root = invert_kl_divergence(mean, 10**exponent)
    low, high = max(root - 1e-10, 0), min(root + 1e-10, mean)
    assert compute_kl(mean, low) >= 10**exponent >= compute_kl(mean, high)


def test_invert_kl_divergence_at_zero_and_one():
    assert invert_kl_divergence(0.0, 0.5) == 0
    assert invert_kl_divergence(1.0, 0.5) == pytest.approx(math.exp(-0.5))


@pytest.mark.parametrize("epsilon", [-0.1, 1.1, math.nan, "0.1"])
def test_epsilon_must_be_a_probability(epsilon):
    with pytest.raises(ValueError, match="epsilon must be"):
        bw.EpsilonGreedy(epsilon)
