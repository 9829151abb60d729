"""guarded-v1 against a naive transcription of its rule, and the steps of its proof."""

import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq

import bothworlds as bw
from bothworlds.conformance.stepped_run import SteppedRun
from bothworlds.policies import deserialize_policy, parse_policy
from tests.policies.harness import (
    Naive,
    assert_matches_naive,
    generate_loss_tables,
    make_mixed_table,
    solve_ftrl,
)

GAMMA = math.log(1e6)


class NaiveGuarded(Naive):
    """Repeats every constant, because stored experiments depend on their values."""

    def __init__(self, arms, slate=1, half_life=math.inf):
        self.arms, self.slate, self.retention = arms, slate, 0.5 ** (1 / half_life / slate)
        self.estimate, self.offset, self.evidence, self.errors, self.past_loss = np.zeros((5, arms))
        self.prediction, self.beta, self.play_fraction = (
            np.full(arms, x) for x in (0.5, 1.2, 1 / arms)
        )
        self.cusum = np.zeros(arms)
        self.level, self.recent, self.variance = 0.5, 0.5, 0.25
        self.learner_loss = self.error_sum = self.count = self.fallback_rounds = 0

    def get_kth_smallest(self, values):
        return np.sort(values)[self.slate - 1]

    def bound_recent_loss(self):
        return self.recent - 1.5 * math.sqrt(24 * self.variance / (self.count + 1))

    def compute_weights(self):
        gap, count = self.offset - self.get_kth_smallest(self.offset), self.evidence + 24
        error = (0.75 * (self.errors + 24 * self.variance) / count + 0.25 * self.variance) / count
        leader_error = error[gap == 0].min()
        degradation = (self.bound_recent_loss() * self.evidence - self.past_loss) / count
        gap = np.minimum(gap, max(1 - self.bound_recent_loss(), 0.01))
        gap = gap - np.maximum(np.minimum(degradation * (1 + 8 * 24 / count), 0.4 * gap), 0)
        gap_variance = np.maximum(error, leader_error) + np.minimum(error, leader_error) / 4
        z_squared = gap * abs(gap) / (gap_variance + 0.08 * abs(gap) / count)
        odds = np.exp(np.clip(-0.8 * z_squared, -600, 600))
        raised = np.minimum(odds * np.exp(4 * 24 / count * self.cusum), 1)
        return np.where(gap > 0, 0.2 * raised, odds)

    def compute_distribution(self):
        k, totals = self.slate, self.estimate + self.prediction
        budget = 60 * self.arms + 10 * math.sqrt(self.arms * self.error_sum) / k
        slack = budget - (self.learner_loss - np.sort(totals)[:k].sum()) / k
        if slack <= 1 or self.arms * (1.1 + 0.7 * budget / slack) >= slack:
            self.fallback_rounds += 1
            return solve_ftrl(totals, self.compute_slope, k)
        slacks = slack + np.maximum(totals - self.get_kth_smallest(totals), 0)
        minimums, weights = (
            self.prediction * (1.1 + 0.7 * budget / slacks) / slacks,
            self.compute_weights(),
        )

        def fill_probabilities(log_scale):
            return np.minimum(minimums + math.exp(log_scale) * weights, 1)

        return fill_probabilities(
            brentq(lambda x: fill_probabilities(x).sum() - k, -600, 50, xtol=1e-13)
        )

    def compute_slope(self, arm, p):
        return self.beta[arm] * (1 - 1 / p - GAMMA * math.log1p(-p))

    def discount_state(self):
        outdated = self.bound_recent_loss() * self.evidence > self.past_loss
        retention = np.where(outdated, max(1 - 32 * (1 - self.retention), 0), self.retention)
        leader = self.get_kth_smallest(self.offset)
        gap_factor = retention * (self.evidence + 24) / (retention * self.evidence + 24)
        self.offset = leader + gap_factor * (self.offset - leader)
        for column in (self.evidence, self.errors, self.past_loss):
            column *= retention
        self.learner_loss, self.error_sum = (
            self.retention * self.learner_loss,
            self.retention * self.error_sum,
        )
        self.estimate, self.beta = (
            self.retention * self.estimate,
            1.2 + self.retention * (self.beta - 1.2),
        )

    def learn(self, arm, losses, drawn):
        for position, played in enumerate(np.atleast_1d(arm)):
            if self.retention < 1:
                self.discount_state()
            loss, p = losses[played], drawn[played]
            error = loss - self.prediction[played]
            self.estimate += self.prediction * (position == 0)
            self.estimate[played] += error / p
            alpha = error**2 * min(1, 2 * (1 - p) / (p * p * GAMMA))
            self.beta[played] = math.sqrt(self.beta[played] ** 2 + alpha / GAMMA)
            self.learner_loss, self.error_sum = self.learner_loss + loss, self.error_sum + error**2
            self.update_contrasts(played, loss, error)

    def update_contrasts(self, arm, loss, error):
        self.count = self.retention * self.count + 1
        residual, leader_loss = loss - self.level - self.offset[arm], self.level + self.offset.min()
        span = max(1 + self.count / 24, min(16, self.count + 1))
        self.recent += (leader_loss + residual - self.recent) / span
        self.variance += (error**2 - self.variance) / (1 + self.count / 6)
        shift = 1.5 * (self.offset[arm] - self.offset.min())
        log_ratio = (residual**2 - (residual + shift) ** 2) / (2 * self.variance)
        self.cusum[arm] = np.clip(self.cusum[arm] + log_ratio, 0, 10) if shift > 0 else 0
        contrast, rate = (
            np.eye(self.arms)[arm] - self.play_fraction,
            max(1 / 16, 1 / (self.count + 1)),
        )
        gain = contrast / (self.evidence + 24)
        change = gain * residual / (1 + contrast @ gain)
        self.offset += change
        self.play_fraction += rate * contrast
        self.level += rate * residual - self.play_fraction @ change
        self.evidence += contrast**2
        self.errors += contrast**2 * error**2
        self.past_loss += contrast**2 * leader_loss
        self.prediction = np.clip(self.level + self.offset, 0, 1)


@pytest.mark.parametrize(
    ("arms", "slate", "half_life"),
    [pytest.param(2, 1, None, marks=pytest.mark.slow), (5, 1, None), (7, 3, None), (4, 1, 200)],
)
def test_matches_naive_transcription(arms, slate, half_life):
    naive = NaiveGuarded(arms, slate, half_life or math.inf)
    assert_matches_naive(bw.GuardedV1(half_life), naive, make_mixed_table(600, arms), slate=slate)


@pytest.mark.parametrize("slate", [1, 2])
def test_lb_inf_v_chooses_while_budget_is_exhausted(slate):
    run, naive = SteppedRun(bw.GuardedV1(), 4, slate), NaiveGuarded(4, slate)
    run.state.learner_loss = naive.learner_loss = 255.0 * slate
    for losses in np.random.default_rng(0).random((200, 4)):
        draws = run.choose()
        np.testing.assert_allclose(draws[0].distribution, naive.compute_distribution(), 1e-6)
        for draw in draws:
            run.update(draw, losses)
        naive.learn([draw.arm for draw in draws], losses, draws[0].distribution)
    assert 10 < naive.fallback_rounds < 190


def compute_slack(state):
    budget = 60 * state.arms + 10 * math.sqrt(state.arms * state.squared_error_sum)
    return budget - (state.learner_loss - state.cumulative_loss.min())


@given(generate_loss_tables(12, 5, 30), st.floats(0, 0.8))
def test_no_outcome_exceeds_budget(table, used_fraction):
    run = SteppedRun(bw.GuardedV1(), table.shape[1])
    state = run.state
    state.learner_loss = used_fraction * 60 * state.arms
    for losses in table:
        (draw,), slack = run.choose(), compute_slack(state)
        assert draw.distribution.min() > 0
        if slack > 10 * state.arms:
            lowest = state.cumulative_loss + state.prediction * (1 - 1 / draw.distribution)
            assert state.cumulative_loss.min() - lowest.min() <= slack + 1
        run.update(draw, losses)


def test_delayed_feedback_stays_within_budget_after_prediction_rises():
    run = SteppedRun(bw.GuardedV1(), 2)
    state = run.state
    state.offset, state.evidence, state.cumulative_loss = [-0.2, 0.2], 1e4, [0, 1e5]
    state.prediction = 0.3
    draw = run.record_decision(1, run.compute_distribution())
    run.count_decisions(9)
    state.prediction = 0.9
    run.update(draw, np.zeros(2))
    assert compute_slack(state) > 0


def test_budget_bounds_regret_of_overconfident_learner():
    run = SteppedRun(bw.GuardedV1(), 2)
    run.state.offset, run.state.evidence = [-0.4, 0.4], 1e15
    distributions = run.play_rounds(np.tile([1.0, 0.0], (10_000, 1)))
    assert run.state.offset[0] < run.state.offset[1]
    assert distributions[:, 0].sum() < 120 + 10 * math.sqrt(2 * 10_000)


@given(
    generate_loss_tables(12, 8, 20),
    st.integers(1, 7),
    st.sampled_from([None, 1, 50]),
)
def test_inclusion_probabilities_are_valid(table, slate, half_life):
    slate = min(slate, table.shape[1])
    distributions = SteppedRun(bw.GuardedV1(half_life), table.shape[1], slate).play_rounds(table)
    np.testing.assert_allclose(distributions.sum(axis=1), slate, 1e-8)


@pytest.mark.slow
def test_lanes_are_independent_when_some_use_fallback():
    environment = bw.Delayed(bw.Bernoulli(losses=[0.1, 0.9, 0.9]), batch=400)
    many, one = (bw.simulate(bw.GuardedV1(), environment, 3_000, runs).regret for runs in (64, 1))
    np.testing.assert_array_equal(many[:, :1], one)


def test_serializes_name_and_half_life():
    assert bw.GuardedV1().to_dict() == {"name": "guarded-v1", "half_life": None}
    policy = parse_policy("guarded-v1:half_life=500")
    assert str(policy) == "guarded-v1:half_life=500"
    assert deserialize_policy(policy.to_dict()) == bw.GuardedV1(half_life=np.int64(500))


@pytest.mark.parametrize("half_life", [0, -5, 0.5, math.nan, math.inf, "week", True])
def test_rejects_invalid_half_life(half_life):
    with pytest.raises(ValueError, match="half_life"):
        bw.GuardedV1(half_life)


def test_warm_start_does_not_consume_budget():
    bandit = bw.Bandit(2, bw.GuardedV1())
    bandit.warm_start([50_000, 50_000], rewards=[40_000, 10_000])
    state = json.loads(bandit.to_json())["state"]
    assert state["learner_loss"] <= min(state["cumulative_loss"])
