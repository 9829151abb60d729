"""tracking-v1 against a naive transcription of its rule, and the steps of its proof."""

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
)


def match_moments(weights, means, variances):
    """Return the mean and variance of a mixture for each arm; rows are its components."""
    mean = np.average(means, 0, weights)
    return mean, np.average(variances + (means - mean) ** 2, 0, weights)


def compute_log_density(value, mean, variance):
    return -0.5 * ((value - mean) ** 2 / variance + np.log(variance))


class NaiveLearner:
    """Repeats every constant, because stored experiments depend on their values."""

    def __init__(self, arms, slate):
        self.arms, self.slate, self.model_probability = arms, slate, 0.5
        self.offset, self.changes, self.changed = np.zeros((3, arms))
        self.offset_variance, self.fraction = np.full(arms, 1 / 10), np.full(arms, 1 / arms)
        self.means, self.variances = np.zeros((2, arms)), np.full((2, arms), 1 / 10)
        self.level, self.noise = 0.0, np.ones(arms)

    def get_kth_smallest(self, values):
        return np.sort(values)[self.slate - 1]

    def get_mixture(self):
        weights = np.array([1 - self.changed, self.changed])
        return weights, *match_moments(weights, self.means, self.variances * self.noise)

    def update_shared_level(self, arms, losses, rate, log_time):
        self.level += rate * np.mean(losses - self.offset[arms] - self.level)
        residuals = losses - self.offset[arms] - self.level
        difference = self.get_mixture()[1] - self.offset
        shift = (difference - self.fraction @ difference)[arms]
        log_ratio = (residuals**2 - (residuals - shift) ** 2) / (2 * self.noise[arms])
        odds = self.model_probability / (1 - self.model_probability) * np.exp(log_ratio.sum())
        hazard = 0.4 * log_time
        self.model_probability = ((1 - hazard) * odds + hazard) / (1 + odds)
        contrasts = np.eye(self.arms)[arms] - self.fraction
        self.offset_variance = 1 / (1 / self.offset_variance + (contrasts**2).sum(0))
        self.offset += self.offset_variance * (residuals @ contrasts)

    def update_change_points(self, arms, losses, pooled, log_time):
        plays, sums = np.bincount(arms, minlength=self.arms), np.bincount(arms, losses, self.arms)
        mean, means, variances = self.get_mixture()[1], self.means, self.variances * self.noise
        jump = 1 / (1 / (5 * mean.var(ddof=1) / pooled + 0.008) + 1 / 0.4)
        merged = self.changed * np.minimum(0.025 * plays * jump, 0.5)
        self.changes += merged * self.changed * (means[1] - means[0]) ** 2 / (self.noise * jump)
        old = match_moments([1 - self.changed, merged], means, variances)
        squared_gaps = np.maximum(mean - self.get_kth_smallest(mean), 0) ** 2 / self.noise
        hazard = 1.15 / math.sqrt(self.arms) / (1 + 16 * squared_gaps) + 3.5 * self.changes
        hazard = np.minimum(hazard * log_time, 0.5)
        weights = np.array([(self.changed - merged) * (1 - hazard), hazard])
        redrawn = 2 * mean.mean() - mean, jump * self.noise
        new = match_moments(weights, *np.stack([(means[1], variances[1]), redrawn], 1))
        means, variances = np.stack([old, new], 1)
        count = np.maximum(plays, 1)
        log_density = compute_log_density(sums / count, means, variances + self.noise / count)
        odds = weights.sum(0) / (1 - weights.sum(0))
        odds *= np.exp(np.where(plays, log_density[1] - log_density[0], 0))
        self.changed = np.minimum(odds / (1 + odds), 0.9999)
        self.variances = 1 / (self.noise / variances + plays)
        self.means = self.variances * (means * self.noise / variances + sums)

    def discount_estimates(self, retention):
        pairs = (self.offset, self.offset_variance), (self.means[0], self.variances[0])
        for mean, variance in pairs:
            old, prior = retention / variance, (1 - retention) * 10
            mean[:] = (old * mean + prior * self.get_kth_smallest(mean)) / (old + prior)
            variance[:] = 1 / (old + prior)

    def predict_losses(self):
        shift = self.model_probability * (self.get_mixture()[1] - self.offset)
        return self.level + self.offset + shift - self.fraction @ shift

    def fill_slate(self, odds):
        def compute_probabilities(log_scale):
            return np.exp(np.minimum(log_scale + np.log(odds), 0))

        log_scale = brentq(lambda x: compute_probabilities(x).sum() - self.slate, -700, 700)
        return compute_probabilities(log_scale)

    def match_probabilities(self, weights, means, variances):
        mean, variance = match_moments(weights, means, variances * self.noise)
        leader = self.get_kth_smallest(mean)
        gaps = np.maximum(means - leader, np.minimum(mean - leader, 0))
        scores = gaps * abs(gaps) / (variances * self.noise + 0.2 * variance[mean == leader].min())
        return self.fill_slate(np.average(np.exp(np.clip(-4.5 * scores, -600, 600)), 0, weights))

    def propose_distribution(self):
        columns = np.ones((1, self.arms)), self.offset[None], self.offset_variance[None]
        shared = self.match_probabilities(*columns)
        changing = self.match_probabilities(self.get_mixture()[0], self.means, self.variances)
        return shared + self.model_probability * (changing - shared)


class NaiveTracking(NaiveLearner, Naive):
    def __init__(self, arms, slate=1, half_life=math.inf):
        super().__init__(arms, slate)
        self.lifetime = half_life * slate / math.log(2)
        self.estimate, self.counts, self.errors, self.slack, self.minimums = np.zeros((5, arms))
        self.losses, self.block, self.origin = [], [], 0.0
        self.learner_loss = self.reactivity = self.fallback_rounds = 0.0
        self.is_reactive = self.uses_fallback = False
        self.proposal = self.propose_distribution()

    def get_range(self):
        return max(np.ptp(self.losses), 1e-9)

    def compute_distribution(self):
        target = self.solve_fallback() if self.uses_fallback else self.proposal
        excess = np.maximum(target - self.minimums, 0)
        return self.minimums + excess * (self.slate - self.minimums.sum()) / excess.sum()

    def solve_fallback(self):
        self.fallback_rounds += 1
        objective = self.estimate + self.prediction
        objective = np.maximum(objective - self.get_kth_smallest(objective), 0)
        scales = np.sqrt(4 * self.get_range() ** 2 + 4 * self.errors)
        multiplier = brentq(lambda x: (scales / (objective + x)).sum() - 1, 1e-12, 1e6)
        return self.fill_slate(scales / (objective + multiplier))

    def learn(self, arm, losses, distribution):
        for played in np.atleast_1d(arm):
            self.learn_loss(played, losses[played], distribution[played])

    def learn_loss(self, arm, loss, probability):
        if not self.losses:
            self.level, self.prediction = loss, np.full(self.arms, loss)
        is_extreme = not min(self.losses, default=loss) <= loss <= max(self.losses, default=loss)
        self.losses.append(loss)
        self.block.append((arm, loss))
        error, age = loss - self.prediction[arm], min(len(self.losses), self.lifetime)
        self.estimate += self.prediction / self.slate + np.eye(self.arms)[arm] * error / probability
        self.slack[arm] += error / probability
        self.learner_loss += loss
        self.counts[arm] += 1
        self.errors[arm] += error**2
        is_unsafe = self.minimums[arm] * self.slack[arm] < self.prediction[arm] - min(self.losses)
        if len(self.block) >= min(1 + age / 32, 32):
            self.update_models(*map(np.array, zip(*self.block, strict=True)), age)
        if is_extreme or is_unsafe or self.uses_fallback or not self.block:
            self.update_guard(age)

    def update_models(self, arms, losses, age):
        size, log_time, self.block = len(arms), len(arms) / (age + 1000), []
        rate = size / (size + min(4, len(self.losses) - size))
        self.fraction += rate * (np.bincount(arms, minlength=self.arms) / size - self.fraction)
        if len(self.losses) <= 200:
            self.origin = np.mean(self.losses)
        pooled = self.errors.sum() / self.counts.sum() + 1e-18
        self.noise = pooled + np.maximum(self.errors - self.counts * pooled, 0) / (self.counts + 10)
        self.update_reactivity(arms, losses, age)
        self.update_shared_level(arms, losses, rate, log_time)
        self.update_change_points(arms, losses - self.origin, pooled, log_time)
        retention = math.exp(-size / self.lifetime)
        self.discount_estimates(retention)
        for name in ("learner_loss", "reactivity", "estimate", "changes", "counts", "errors"):
            setattr(self, name, retention * getattr(self, name))
        self.prediction = np.clip(self.predict_losses(), min(self.losses), max(self.losses))
        self.proposal = self.propose_distribution()

    def update_reactivity(self, arms, losses, age):
        is_favoured = self.prediction <= self.get_kth_smallest(self.prediction)
        contrasts = (is_favoured - self.fraction @ is_favoured)[arms]
        variance = np.average(self.noise[arms], weights=contrasts**2 + 1e-300)
        excess = contrasts @ (losses - self.level - self.fraction @ self.offset)
        statistic = self.reactivity + excess / math.sqrt(variance + 0.25 * self.get_range() ** 2)
        release, was_reactive = 8 * math.sqrt(self.arms * age), self.is_reactive
        self.is_reactive = statistic > (0 if was_reactive else 22)
        self.reactivity = np.clip(statistic, -0.35 * math.sqrt(age), release)
        if self.is_reactive and not was_reactive:
            self.reactivity = release
        if self.is_reactive and not self.uses_fallback:
            self.estimate = np.minimum(self.estimate, self.get_kth_smallest(self.estimate))

    def update_guard(self, age):
        loss_range, error_sum = self.get_range(), self.errors.sum()
        budget = 60 * self.arms * loss_range + 20 * math.sqrt((self.arms - 1) * error_sum)
        regret = self.learner_loss - np.sort(self.estimate)[: self.slate].sum()
        gaps = np.maximum(self.estimate - self.get_kth_smallest(self.estimate), 0)
        self.slack = max(budget - regret, loss_range) + gaps
        uniform = min(0.2 * math.sqrt(min(self.losses) / (self.arms * age)), 0.1 / self.arms)
        required = 1.05 * (self.prediction - min(self.losses)) / self.slack
        required += 0.12 * error_sum / self.slack**2
        self.uses_fallback = self.is_reactive or np.maximum(required, uniform).sum() >= 1
        self.uses_fallback |= budget - regret <= loss_range
        self.minimums = np.maximum(required * (not self.uses_fallback), uniform)


def make_continuous_table(rounds, arms):
    """Return losses without ties, which would let rounding errors choose the leader."""
    noise = np.random.default_rng(1).random((rounds, arms))
    return 0.05 + 0.8 * make_mixed_table(rounds, arms) + 0.1 * noise


@pytest.mark.parametrize(
    ("arms", "slate", "half_life"),
    [pytest.param(2, 1, None, marks=pytest.mark.slow), (5, 1, None), (7, 3, None), (4, 1, 200)],
)
def test_matches_naive_transcription(arms, slate, half_life):
    naive = NaiveTracking(arms, slate, half_life or math.inf)
    table = make_continuous_table(1_100 // slate, arms)
    assert_matches_naive(bw.TrackingV1(half_life), naive, table, slate=slate)


@pytest.mark.parametrize(
    ("field", "value", "slate"),
    [("learner_loss", 400, 1), ("learner_loss", 400, 2), ("reactivity", 50, 1)],
)
def test_fallback_matches_naive_transcription(field, value, slate):
    run, naive = SteppedRun(bw.TrackingV1(), 4, slate), NaiveTracking(4, slate)
    for index, losses in enumerate(make_continuous_table(300, 4)):
        if index == 20:
            setattr(run.state, field, getattr(run.state, field) + value)
            setattr(naive, field, getattr(naive, field) + value)
        decisions = run.choose()
        np.testing.assert_allclose(decisions[0].distribution, naive.compute_distribution(), 1e-6)
        for decision in decisions:
            run.update(decision, losses)
        naive.learn([decision.arm for decision in decisions], losses, decisions[0].distribution)
    assert 10 < naive.fallback_rounds < 280


@given(generate_loss_tables(12, 5, 30), st.floats(0, 0.9))
def test_no_outcome_within_range_exceeds_slack(table, used_fraction):
    run = SteppedRun(bw.TrackingV1(), table.shape[1])
    run.play_rounds(np.outer([0, 1], np.ones(table.shape[1])))
    state = run.state
    state.learner_loss += used_fraction * 60 * state.arms
    for losses in table:
        (decision,) = run.choose()
        assert (
            state.uses_fallback or (state.prediction <= decision.distribution * state.slack).all()
        )
        run.update(decision, losses)


def test_budget_bounds_regret_of_overconfident_learner():
    run = SteppedRun(bw.TrackingV1(), 2)
    run.play_rounds(np.tile([0.0, 1.0], (50, 1)))
    for _ in range(4_000):
        run.state.offset, run.state.offset_variance = [-0.5, 0.5], 1e-15
        run.state.change_model_probability, run.state.reactivity = 0, -1e9
        run.play_rounds(np.array([[1.0, 0.0]]))
    regret = run.state.learner_loss - 50
    budget = 120 + 20 * math.sqrt(run.state.squared_errors.sum())
    assert regret < 1.5 * budget < 1_500  # the budget bounds an estimate of the regret


def test_finds_losses_below_the_observed_range():
    environment = bw.Switching(
        losses=[[0.998, 0.999], [0.998, 0.0001]], at=[20_000], concentration=1e6
    )
    result = bw.simulate(bw.TrackingV1(), environment, 40_000, 3, workers=1)
    assert result.dynamic_regret[0, :, -1].max() < 5_000


@given(generate_loss_tables(12, 8, 20), st.integers(1, 7), st.sampled_from([None, 1, 50]))
def test_inclusion_probabilities_are_valid(table, slate, half_life):
    slate = min(slate, table.shape[1])
    distributions = SteppedRun(bw.TrackingV1(half_life), table.shape[1], slate).play_rounds(table)
    np.testing.assert_allclose(distributions.sum(axis=1), slate, 1e-8)
    assert distributions.min() > 0


@pytest.mark.slow
def test_lanes_are_independent_when_some_use_fallback():
    environment = bw.Punishing(rewards=[0.6, 0.5, 0.5], strength=0.5, memory=30)
    many, few = (bw.simulate(bw.TrackingV1(), environment, 3_000, runs).regret for runs in (64, 3))
    np.testing.assert_array_equal(many[:, :3], few)


def test_serializes_name_and_half_life():
    assert bw.recommended().to_dict() == {"name": "tracking-v1", "half_life": None}
    policy = parse_policy("recommended:half_life=500")
    assert str(policy) == "tracking-v1:half_life=500"
    assert deserialize_policy(policy.to_dict()) == bw.recommended(half_life=np.int64(500))
    with pytest.raises(ValueError, match="half_life"):
        bw.recommended(0.5)
