import math

import numpy as np
import pytest
from hypothesis import given, settings

import bothworlds as bw
from bothworlds.conformance.stepped_run import SteppedRun
from tests.policies.harness import (
    Naive,
    assert_matches_naive,
    generate_loss_tables,
    make_mixed_table,
    solve_ftrl,
)


class NaiveLogBarrier(Naive):
    def __init__(self, arms, horizon, best_loss=None, full_information=False, eta=None):
        self.total, self.norms, self.eta = np.zeros(arms), 0.0, eta
        self.horizon, self.best_loss, self.full_information = horizon, best_loss, full_information

    def compute_distribution(self):
        k = len(self.total)
        eta = self.eta or math.sqrt(k * math.log(self.horizon) / (1 + self.norms))
        if self.best_loss is not None:
            fixed = min(math.sqrt(k * math.log(k * self.horizon) / self.best_loss), 0.5)
            eta = fixed if self.t <= self.horizon else min(fixed, eta)
        return solve_ftrl(self.total, lambda arm, p: -1 / (eta * p))

    def learn(self, arm, losses, distribution):
        estimate = (
            losses
            if self.full_information
            else (np.arange(len(distribution)) == arm) * losses / distribution
        )
        self.total += estimate
        self.norms += distribution**2 @ estimate**2


class NaiveBroad(Naive):
    """Mirror steps, as in the paper, where the policy solves the equivalent FTRL problem."""

    def __init__(self, arms, horizon, eta):
        self.q, self.z, self.horizon, self.eta = np.full(arms, 1 / arms), 0.0, horizon, eta

    def compute_distribution(self):
        return self.q

    def learn(self, arm, losses, distribution):
        k = len(distribution)
        played = 1.0 * (np.arange(k) == arm)
        objective = played * losses / distribution + 1 / (self.eta * self.q)
        self.q = solve_ftrl(objective, lambda arm, p: -1 / (self.eta * p))
        self.z += losses[arm] ** 2 * np.sum((played - distribution) ** 2)
        if self.z >= k * math.log(self.horizon) / (3 * self.eta**2):
            self.q, self.z, self.eta = np.full(k, 1 / k), 0.0, self.eta / 2


class NaiveLBInf(Naive):
    def __init__(self, arms, horizon):
        self.total, self.v, self.m = np.zeros(arms), np.zeros(arms), np.full(arms, 0.5)
        self.gamma = math.log(horizon)

    def compute_distribution(self):
        b = np.sqrt(4 + self.v / self.gamma)
        return solve_ftrl(self.total + self.m, lambda arm, p: -b[arm] / p)

    def learn(self, arm, losses, distribution):
        played, d = 1.0 * (np.arange(len(distribution)) == arm), losses[arm] - self.m[arm]
        self.total += self.m + played * d / distribution
        self.v += d**2 * (played - distribution) ** 2
        self.m[arm] += d / 4


class NaiveLBInfVMod(Naive):
    def __init__(self, arms, horizon, epsilon=0.2, eta=0.25, slate=1):
        self.total, self.alphas, self.m = np.zeros(arms), np.zeros(arms), np.full(arms, 0.5)
        self.gamma, self.epsilon, self.eta, self.slate = math.log(horizon), epsilon, eta, slate

    def compute_distribution(self):
        beta = np.sqrt((1 + self.epsilon) ** 2 + self.alphas / self.gamma)

        def compute_slope(arm, p):
            return beta[arm] * (1 - 1 / p - self.gamma * math.log(1 - p))

        return solve_ftrl(self.total + self.m, compute_slope, self.slate)

    def learn(self, arm, losses, distribution):
        d, p = losses[arm] - self.m[arm], distribution[arm]
        self.total += self.m
        self.total[arm] += d / p
        self.alphas[arm] += d**2 * np.minimum(1, 2 * (1 - p) / (p**2 * self.gamma))
        self.m[arm] += self.eta * d


class NaiveDelayedTsallis(Naive):
    def __init__(self, arms):
        self.total, self.reported, self.outstanding = np.zeros(arms), 0, {}

    def compute_distribution(self):
        self.outstanding[self.t] = self.t - 1 - self.reported
        a = math.sqrt(self.t)
        b = math.sqrt(2 * sum(self.outstanding.values()) / math.log(len(self.total)))
        return solve_ftrl(self.total, lambda arm, p: b * math.log(p) - a / math.sqrt(p))

    def learn(self, arm, losses, distribution):
        self.total[arm] += losses[arm] / distribution[arm]
        self.reported += 1


PAIRS = {
    bw.LogBarrier(): lambda k: NaiveLogBarrier(k, 10**6),
    bw.LogBarrier(60, 100): lambda k: NaiveLogBarrier(k, 60, 100),
    bw.LogBarrier(60, 1): lambda k: NaiveLogBarrier(k, 60, 1),
    bw.LogBarrier(60, full_information=True): lambda k: NaiveLogBarrier(
        k, 60, full_information=True
    ),
    bw.LogBarrier(60, 90, full_information=True): lambda k: NaiveLogBarrier(k, 60, 90, True),
    bw.LogBarrier(60, eta=0.3): lambda k: NaiveLogBarrier(k, 60, eta=0.3),
    bw.BroadOMD(60): lambda k: NaiveBroad(k, 60, 1 / 162),
    bw.LBInf(60): lambda k: NaiveLBInf(k, 60),
    bw.LBInfVMod(): lambda k: NaiveLBInfVMod(k, 10**6),
    bw.LBInfVMod(60, 0.4, 0.1): lambda k: NaiveLBInfVMod(k, 60, 0.4, 0.1),
    bw.DelayedTsallisInf(): NaiveDelayedTsallis,
}


@pytest.mark.parametrize("policy", PAIRS, ids=str)
def test_matches_transcription_before_and_after_horizon(policy):
    assert_matches_naive(policy, PAIRS[policy](3), make_mixed_table(80, 3))


@pytest.mark.parametrize("policy", PAIRS, ids=str)
@settings(max_examples=6)
@given(table=generate_loss_tables())
def test_matches_transcription_on_ties_and_extremes(policy, table):
    assert_matches_naive(policy, PAIRS[policy](table.shape[1]), table)


def test_broad_omd_restarts_with_half_the_rate():
    state = assert_matches_naive(
        bw.BroadOMD(55, 0.5), NaiveBroad(3, 55, 0.5), make_mixed_table(700, 3)
    )
    assert state.eta <= 0.125


def test_lb_inf_beta_is_within_a_quarter_percent_of_equation_22():
    # The steps B nu are largest at the minimum horizon, with alternating losses on two arms.
    run, beta = SteppedRun(bw.LBInf(55), 2), np.full(2, 2.0)
    for t in range(500):
        before = run.state.beta_squared.copy()
        run.update(run.record_decision(0, np.array([0.01, 0.99])), np.full(2, t % 2.0))
        beta += (run.state.beta_squared - before) / (2 * beta)
        assert np.sqrt(run.state.beta_squared) == pytest.approx(beta, rel=0.0025)
    assert beta.min() > 5


def test_lb_inf_v_mod_on_slates():
    assert_matches_naive(
        bw.LBInfVMod(100), NaiveLBInfVMod(5, 100, slate=2), make_mixed_table(100, 5), slate=2
    )


def test_lb_inf_v_mod_matches_reference_vector():
    run = SteppedRun(bw.LBInfVMod(1000), 3)
    for arm, loss in [(0, 1), (1, 0), (1, 0.25), (2, 0.75)]:
        run.update(run.record_decision(arm, run.compute_distribution()), np.full(3, float(loss)))
    assert run.compute_distribution() == pytest.approx([0.260355, 0.435801, 0.303844], abs=1e-6)
    assert run.state.beta == pytest.approx([1.214986, 1.215917, 1.203764], abs=1e-6)
    assert run.state.prediction.tolist() == [0.625, 0.34375, 0.5625]


def test_delayed_tsallis_inf_with_random_delays_and_missing_feedback():
    delays = np.random.default_rng(1).choice([0, 3, 40, 10**6], 200)
    assert_matches_naive(
        bw.DelayedTsallisInf(), NaiveDelayedTsallis(4), make_mixed_table(200, 4), delays=delays
    )


def test_delayed_tsallis_inf_without_delay_is_tsallis_inf():
    table = make_mixed_table(150, 6)
    plain = SteppedRun(bw.TsallisInf("iw"), 6).play_rounds(table)
    np.testing.assert_allclose(
        SteppedRun(bw.DelayedTsallisInf(), 6).play_rounds(table), plain, 1e-5
    )
