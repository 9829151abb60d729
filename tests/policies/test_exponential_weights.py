import math

import numpy as np
import pytest
from hypothesis import given, settings

import bothworlds as bw
from tests.policies.harness import (
    Naive,
    assert_matches_naive,
    compute_softmax,
    generate_loss_tables,
    make_mixed_table,
)


class NaiveHedge(Naive):
    def __init__(self, arms, horizon, eta=None):
        self.total, self.horizon, self.eta = np.zeros(arms), horizon, eta

    def compute_distribution(self):
        if self.eta:
            return compute_softmax(-self.eta * self.total)
        log_k = math.log(len(self.total))
        if self.horizon:
            return compute_softmax(-math.sqrt(8 * log_k / max(self.horizon, self.t)) * self.total)
        return compute_softmax(-2 * math.sqrt(log_k / self.t) * self.total)

    def learn(self, arm, losses, distribution):
        self.total += losses


class NaiveAdaHedge(Naive):
    def __init__(self, arms):
        self.total, self.gap = np.zeros(arms), 0.0

    def compute_mixture(self, total):
        if self.gap == 0:
            weights = 1.0 * (total == total.min())
            return weights / weights.sum(), total.min()
        eta = math.log(len(total)) / self.gap
        weights = np.exp(-eta * (total - total.min()))
        return weights / weights.sum(), total.min() - math.log(weights.mean()) / eta

    def compute_distribution(self):
        return self.compute_mixture(self.total)[0]

    def learn(self, arm, losses, distribution):
        p, before = self.compute_mixture(self.total)
        self.total += losses
        self.gap += max(0, p @ losses - (self.compute_mixture(self.total)[1] - before))


class NaiveExp3IX(Naive):
    def __init__(self, arms, horizon, eta=None, gamma=None):
        self.estimate, self.horizon, self.eta, self.gamma = np.zeros(arms), horizon, eta, gamma

    def compute_rate(self):
        k = len(self.estimate)
        if self.eta:
            return self.eta
        if self.horizon:
            return math.sqrt(2 * math.log(k) / (k * max(self.horizon, self.t)))
        return math.sqrt(math.log(k) / (k * self.t))

    def compute_distribution(self):
        return compute_softmax(-self.compute_rate() * self.estimate)

    def learn(self, arm, losses, distribution):
        self.estimate[arm] += losses[arm] / (
            distribution[arm] + (self.gamma or self.compute_rate() / 2)
        )


class NaiveExp3P(Naive):
    def __init__(self, arms, horizon, delta, eta=None, gamma=None, alpha=None):
        self.eta, self.gamma, self.alpha = eta, gamma, alpha
        self.gain, self.k, self.horizon, self.delta = np.zeros(arms), arms, horizon, delta

    def compute_distribution(self):
        k, n = self.k, max(self.horizon, self.t)
        eta = self.eta or 0.95 * math.sqrt(math.log(k) / (k * n))
        gamma = self.gamma or min(1, 1.05 * math.sqrt(k * math.log(k) / n))
        return (1 - gamma) * compute_softmax(eta * self.gain) + gamma / k

    def learn(self, arm, losses, distribution):
        alpha = self.alpha or math.sqrt(math.log(self.k / self.delta))
        beta = alpha / math.sqrt(self.k * max(self.horizon, self.t))
        self.gain += ((np.arange(self.k) == arm) * (1 - losses) + beta) / distribution


class NaiveExp3PlusPlus(Naive):
    def __init__(self, arms, beta):
        self.estimate, self.observed, self.beta = np.zeros(arms), [[] for _ in range(arms)], beta
        self.is_gap_used = False

    def compute_interval(self, observed):
        if not observed:
            return 0, 1
        radius = math.sqrt(
            3 * math.log(self.t * len(self.observed) ** (1 / 3)) / (2 * len(observed))
        )
        mean = sum(observed) / len(observed)
        return max(0, mean - radius), min(1, mean + radius)

    def compute_distribution(self):
        k, t = len(self.observed), self.t
        lower, upper = zip(*map(self.compute_interval, self.observed), strict=True)
        gaps = [max(0, low - min(upper)) for low in lower]
        eta = 0.5 * math.sqrt(math.log(k) / (t * k))
        limits = [self.beta * math.log(t) / (t * gap**2) if gap else math.inf for gap in gaps]
        self.is_gap_used |= min(limits) < min(1 / (2 * k), eta)
        exploration = np.minimum(limits, min(1 / (2 * k), eta))
        return (1 - exploration.sum()) * compute_softmax(-eta * self.estimate) + exploration

    def learn(self, arm, losses, distribution):
        self.estimate[arm] += losses[arm] / distribution[arm]
        self.observed[arm].append(float(losses[arm]))


class NaiveExp3S(Naive):
    def __init__(self, arms, horizon, switches):
        self.p, self.a = np.full(arms, 1 / arms), switches / (horizon - 1)
        entropy = -self.a * math.log(self.a) - (1 - self.a) * math.log(1 - self.a)
        complexity = (switches + 1) * math.log(arms) + (horizon - 1) * entropy
        self.eta = math.sqrt(2 * complexity / (arms * horizon))

    def compute_distribution(self):
        return self.p

    def learn(self, arm, losses, distribution):
        estimate = (np.arange(len(distribution)) == arm) * losses / distribution
        v = self.p * np.exp(-self.eta * estimate)
        self.p = (1 - self.a) * v / v.sum() + self.a / len(v)


PAIRS = {
    bw.Hedge(): lambda k: NaiveHedge(k, None),
    bw.Hedge(200): lambda k: NaiveHedge(k, 200),
    bw.Hedge(eta=0.3): lambda k: NaiveHedge(k, None, 0.3),
    bw.Exp3IX(eta=0.3): lambda k: NaiveExp3IX(k, None, 0.3),
    bw.Exp3IX(200, gamma=0.2): lambda k: NaiveExp3IX(k, 200, gamma=0.2),
    bw.Exp3P(200, eta=0.02): lambda k: NaiveExp3P(k, 200, 0.05, eta=0.02),
    bw.Exp3P(200, gamma=0.3, alpha=0.5): lambda k: NaiveExp3P(k, 200, 0.05, gamma=0.3, alpha=0.5),
    bw.AdaHedge(): NaiveAdaHedge,
    bw.Exp3IX(): lambda k: NaiveExp3IX(k, None),
    bw.Exp3IX(200): lambda k: NaiveExp3IX(k, 200),
    bw.Exp3P(200, 0.01): lambda k: NaiveExp3P(k, 200, 0.01),
    bw.Exp3P(3): lambda k: NaiveExp3P(k, 3, 0.05),
    bw.Exp3PlusPlus(): lambda k: NaiveExp3PlusPlus(k, 256),
    bw.Exp3S(200, 3): lambda k: NaiveExp3S(k, 200, 3),
}


@pytest.mark.parametrize("policy", PAIRS, ids=str)
def test_matches_transcription_before_and_after_horizon(policy):
    assert_matches_naive(policy, PAIRS[policy](7), make_mixed_table(300, 7), tolerance=1e-9)


@pytest.mark.parametrize("policy", PAIRS, ids=str)
@settings(max_examples=10)
@given(table=generate_loss_tables())
def test_matches_transcription_on_ties_and_extremes(policy, table):
    assert_matches_naive(policy, PAIRS[policy](table.shape[1]), table, tolerance=1e-9)


@pytest.mark.parametrize(
    "policy", [bw.Hedge(200), bw.AdaHedge(), bw.Exp3P(200, 0.01), bw.Exp3S(200, 3)], ids=str
)
def test_late_feedback_uses_distribution_of_its_decision(policy):
    delays = np.random.default_rng(1).integers(0, 20, 200)
    assert_matches_naive(
        policy, PAIRS[policy](4), make_mixed_table(200, 4), delays=delays, tolerance=1e-9
    )


def test_exp3_plus_plus_reduces_exploration_with_estimated_gap():
    naive = NaiveExp3PlusPlus(3, 0.002)
    table = np.tile([0.0, 1.0, 0.9], (4000, 1))
    assert_matches_naive(bw.Exp3PlusPlus(0.002), naive, table, tolerance=1e-9)
    assert naive.is_gap_used


def test_exp3_s_has_lower_dynamic_regret_than_exp3_after_switch():
    environment = bw.Bernoulli(losses=np.repeat([[0.2, 0.8, 0.8], [0.8, 0.2, 0.8]], 10_000, axis=0))
    result = bw.simulate([bw.Exp3S(20_000), bw.Exp3(20_000)], environment, runs=32)
    tracking, fixed = result.mean("dynamic_regret")[:, -1]
    assert tracking < fixed / 3
