import math

import numpy as np
import pytest
from hypothesis import given, settings

import bothworlds as bw
from bothworlds.conformance.stepped_run import SteppedRun
from bothworlds.policies.solvers.change_detection import HULL_CAPACITY
from tests.policies.harness import Naive, assert_matches_naive, generate_loss_tables
from tests.policies.test_index_rules import compute_kl, solve_kl_upper_bound


def compute_glr_statistic(rewards):
    """Maximise over every split point."""
    n, sums, s = len(rewards), np.cumsum(rewards), np.arange(1, len(rewards))
    before, after = sums[:-1] / s, np.clip((sums[-1] - sums[:-1]) / (n - s), 0, 1)
    gains = s * compute_kl(before, sums[-1] / n) + (n - s) * compute_kl(after, sums[-1] / n)
    return gains.max(initial=0)


class NaiveGLRKLUCB(Naive):
    def __init__(self, arm_count, horizon, delta=None, alpha=None):
        self.k, self.horizon, self.alpha = arm_count, horizon, alpha
        self.delta, self.episode = delta or 1 / math.sqrt(horizon), 1
        self.rewards = [[] for _ in range(arm_count)]

    def compute_distribution(self):
        log_t = math.log(max(sum(map(len, self.rewards)) + 1, 2))
        threshold = log_t + 3 * math.log(max(log_t, 1))
        indices = np.array(
            [solve_kl_upper_bound(np.mean(r), threshold / len(r)) if r else 2 for r in self.rewards]
        )
        is_best = indices >= indices.max() - 1e-12
        scheduled = math.sqrt(self.episode * self.k * math.log(self.horizon) / self.horizon)
        alpha = self.alpha or min(scheduled, 1)
        return (1 - alpha) * is_best / is_best.sum() + alpha / self.k

    def learn(self, arm, losses, distribution):
        self.rewards[arm].append(1 - losses[arm])
        threshold = math.log(3 * len(self.rewards[arm]) ** 1.5 / self.delta)
        if compute_glr_statistic(self.rewards[arm]) >= threshold:
            self.rewards, self.episode = [[] for _ in range(self.k)], self.episode + 1


@pytest.mark.parametrize(
    ("options", "is_binary"), [({}, True), ({"delta": 0.5, "alpha": 0.3}, False)]
)
def test_matches_transcription_through_restarts(options, is_binary):
    random = np.random.default_rng(5)
    means = np.repeat([[0.1, 0.5, 0.7], [0.9, 0.5, 0.1], [0.5, 0.1, 0.8]], 200, axis=0)
    table = random.binomial(1, means) if is_binary else random.beta(4 * means, 4 - 4 * means)
    naive = NaiveGLRKLUCB(3, 600, **options)
    state = assert_matches_naive(bw.GLRKLUCB(600, **options), naive, 1.0 * table)
    assert state.restart_count == naive.episode - 1 >= 2


@settings(max_examples=15)
@given(generate_loss_tables(max_repeat=15))
def test_restarts_match_transcription_on_ties_and_extremes(table):
    naive = NaiveGLRKLUCB(table.shape[1], 100, delta=1, alpha=1)
    state = assert_matches_naive(bw.GLRKLUCB(100, delta=1, alpha=1), naive, table)
    assert (state.restart_count, *state.plays) == (naive.episode - 1, *map(len, naive.rewards))


def test_detects_change_after_hull_overflows():
    run = SteppedRun(bw.GLRKLUCB(100), 1)
    run.play_rounds(np.linspace(0.11, 0.1, 200)[:, None])  # every point is a vertex
    assert (run.state.loss_sizes[0], run.state.restart_count) == (HULL_CAPACITY, 0)
    run.play_rounds(np.ones((10, 1)))
    assert run.state.restart_count == 1


def test_runs_that_restart_are_independent_of_other_lanes():
    environment = bw.Switching(losses=[[0.1, 0.6, 0.6], [0.9, 0.6, 0.1]], every=300)
    narrow, wide = (bw.simulate(bw.GLRKLUCB(3000), environment, 3000, runs) for runs in (3, 32))
    np.testing.assert_array_equal(narrow.regrets, wide.regrets[:, :, :3])
    assert wide.mean("dynamic_regret")[0, -1] < 0.12 * 3000  # uniform play has 0.38
