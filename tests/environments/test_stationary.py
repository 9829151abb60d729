import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bothworlds as bw
from tests.environments.helpers import record_losses

DRAWS = 10_000


def test_beta_outcomes_match_distribution():
    means, concentrations = np.array([[0.3, 0.5, 0.02, 0.8, 0.4], [10, 1, 5, 2, 1e6]])
    losses = record_losses(bw.Beta(losses=means, concentration=concentrations), DRAWS)
    for drawn, a, b in zip(
        losses.T, means * concentrations, (1 - means) * concentrations, strict=True
    ):
        assert stats.kstest(drawn, stats.beta(a, b).cdf).pvalue > 1e-3
    assert abs(np.corrcoef(losses.T) - np.eye(5)).max() < 4 / math.sqrt(DRAWS)


def test_sd_spans_noiseless_to_bernoulli():
    environment = bw.Beta(losses=[30, 40, 20, 0, 100], sd=[0, 5, 40, 0, 0], bounds=(0, 100))
    exact, noisy, binary, lowest, highest = 100 * record_losses(environment, DRAWS).T
    assert (set(exact), set(lowest), set(highest)) == ({30}, {0}, {100})
    assert noisy.std() == pytest.approx(5, rel=0.03)
    assert set(binary.round(9)) == {0, 100}
    assert binary.mean() == pytest.approx(20, abs=1.6)
    assert environment.get_variances() == pytest.approx([0, 0.05**2, 0.16, 0, 0])


@given(st.floats(0, 1), st.floats(0, allow_nan=False))
def test_beta_outcomes_stay_within_the_bounds(mean, concentration):
    losses = record_losses(bw.Beta(losses=[mean, 0.5], concentration=[concentration, 1]), 50)
    assert ((losses >= 0) & (losses <= 1)).all()


@given(st.lists(st.integers(0, 3), min_size=1, max_size=9).filter(any))
def test_discrete_frequencies_match_probabilities(weights):
    probabilities = np.array([weights, weights[::-1]]) / sum(weights)
    values = np.arange(len(weights))
    environment = bw.Discrete(losses=values, probabilities=probabilities, bounds=(0, 8))
    for drawn, expected in zip(8 * record_losses(environment, 1000).T, probabilities, strict=True):
        rates = np.bincount(drawn.astype(int), minlength=len(values)) / 1000
        assert (abs(rates - expected) <= 4.5 * np.sqrt(expected * (1 - expected) / 1000)).all()


def test_discrete_arms_may_each_have_their_own_outcomes():
    environment = bw.Discrete(losses=[[0, 1], [0.25, 0.75]], probabilities=[[0.9, 0.1], [0.5, 0.5]])
    assert [set(drawn) for drawn in record_losses(environment, 200).T] == [{0, 1}, {0.25, 0.75}]
    assert environment.get_variances() == pytest.approx([0.09, 0.0625])
    result = bw.simulate("uniform", environment, 100, runs=1)
    assert result.regret[0, 0, -1] == pytest.approx(0.4 * result.plays[0, -1, 1])


def test_table_is_resampled_by_whole_rows():
    rows = [[0, 0.25], [0.5, 0.5], [1, 0.75]]
    drawn, counts = np.unique(
        record_losses(bw.Resampled(losses=rows), 3000), axis=0, return_counts=True
    )
    assert drawn.tolist() == rows
    assert stats.chisquare(counts).pvalue > 1e-3


def test_samples_of_unequal_length_are_resampled_independently():
    environment = bw.Resampled(rewards={"a": [0, 4], "b": [1, 2, 3], "c": [4]}, bounds=(0, 4))
    drawn, counts = np.unique(4 - 4 * record_losses(environment, 3000), axis=0, return_counts=True)
    assert drawn.tolist() == [[a, b, 4] for a in (0, 4) for b in (1, 2, 3)]
    assert stats.chisquare(counts).pvalue > 1e-3
    assert environment.get_variances() == pytest.approx([1 / 4, 1 / 24, 0])


def test_gaussian_outcomes_match_distribution_in_user_units():
    environment = bw.Gaussian(rewards={"a": -3, "b": 40}, sd={"b": 10, "a": 1})
    rewards = environment.scale.to_outcome(record_losses(environment, DRAWS), as_reward=True)
    for values, mean, sd in zip(rewards.T, (-3, 40), (1, 10), strict=True):
        assert stats.kstest(values, stats.norm(mean, sd).cdf).pvalue > 1e-3
    result = bw.simulate("uniform", environment, 100, runs=1)
    assert result.regret[0, 0, -1] == pytest.approx(43 * result.plays[0, -1, 0])


def test_gaussian_moments_account_for_clipping():
    environment = bw.Gaussian(losses=[0, 0.8, 0.3], sd=[0.2, 1, 0], bounds=(0, 1))
    quantiles = stats.norm.ppf((np.arange(100_000) + 0.5) / 100_000)[:, None]
    clipped = ([0, 0.8, 0.3] + quantiles * [0.2, 1, 0]).clip(0, 1)
    instance = bw.measure(environment, 10, runs=1)
    assert instance.means == pytest.approx(clipped.mean(axis=0), abs=1e-5)
    assert instance.variances == pytest.approx(clipped.var(axis=0), abs=1e-5)
    assert record_losses(environment, DRAWS).mean(axis=0) == pytest.approx(instance.means, abs=0.02)
