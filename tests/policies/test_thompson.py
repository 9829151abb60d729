import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import bothworlds as bw
from bothworlds.conformance.checks import check_sample_matches_distribution
from bothworlds.conformance.stepped_run import SteppedRun

for_both_policies = pytest.mark.parametrize(
    "policy", [bw.Thompson(), bw.GaussianThompson()], ids=str
)


def make_run_with_counts(policy, successes, failures):
    run = SteppedRun(policy, len(successes))
    if isinstance(policy, bw.Thompson):
        run.state.successes, run.state.failures = successes, failures
    else:
        run.state.plays = np.add(successes, failures)
        run.state.total_loss = run.state.total_square = failures
    return run


def make_posteriors(policy, successes, failures):
    beta = stats.beta(np.add(successes, 1.0), np.add(failures, 1.0))
    return beta if isinstance(policy, bw.Thompson) else stats.norm(beta.mean(), beta.std())


def integrate_argmax_probabilities(distributions, copies=1):
    """Integrate SciPy's densities and CDFs, on panels between the quantiles of all arms."""
    edges = np.unique(distributions.ppf(special.expit(np.linspace(-30, 30, 41))[:, None]))
    edges = edges[edges >= distributions.ppf(special.expit(-30)).max()]
    nodes, weights = special.roots_sh_legendre(10)
    lengths = np.diff(edges)[:, None]
    points = (edges[:-1, None] + lengths * nodes).reshape(-1, 1)
    cdfs = np.maximum(distributions.cdf(points), 1e-300)
    all_below = np.prod(cdfs**copies, axis=1, keepdims=True)
    return np.repeat(
        (lengths * weights).ravel() @ (distributions.pdf(points) / cdfs * all_below), copies
    )


@st.composite
def generate_counts(draw):
    """Generate the counts of arms with equal or different rates, after 0 to 10^9 plays each."""
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    arms = draw(st.integers(2, 6))
    plays = (10 ** random.uniform(-0.5, draw(st.floats(0, 9)), arms)).astype(int)
    rate = draw(st.sampled_from([0.5, 0.02, 1e-4, 1e-8, 0.99, 1 - 1e-7, random.random(arms)]))
    successes = random.binomial(plays, rate)
    return successes, plays - successes


@for_both_policies
@settings(max_examples=40)
@given(generate_counts())
def test_probabilities_match_scipy(policy, counts):
    actual = make_run_with_counts(policy, *counts).compute_distribution()
    assert actual == pytest.approx(
        integrate_argmax_probabilities(make_posteriors(policy, *counts)), abs=1e-7
    )
    assert actual.sum() == pytest.approx(1, abs=1e-14)
    assert actual.min() > 0


@for_both_policies
@pytest.mark.parametrize(
    ("successes", "failures", "copies"),
    [
        ([0, 500_000_000], [0, 500_000_000], [1, 1]),
        ([20_000_000, 20_005_000], [980_000_000, 979_995_000], [1, 1]),
        ([0, 1, 0], [10**9, 10**9, 0], [1, 1, 1]),
        ([10**9, 10**9 - 1], [0, 1], [1, 1]),
        ([0, 3, 99_990], [0, 0, 10], [9_000, 999, 1]),
        ([0, 2, 60_000], [200, 150, 940_000], [5_000, 4_999, 1]),
    ],
)
def test_huge_counts_and_many_arms(policy, successes, failures, copies):
    run = make_run_with_counts(policy, np.repeat(successes, copies), np.repeat(failures, copies))
    expected = integrate_argmax_probabilities(
        make_posteriors(policy, successes, failures), np.array(copies)
    )
    assert abs(run.compute_distribution() - expected).sum() < 2e-7


@for_both_policies
def test_mask_gives_probabilities_among_eligible_arms(policy):
    bandit = bw.Bandit(4, policy, seed=0)
    arms = [0] * 40 + [1] * 10 + [2] * 5
    rewards = [1] * 39 + [0] + [1] * 4 + [0] * 6 + [1] + [0] * 4
    bandit.learn(arms, [0.25] * len(arms), rewards=rewards)
    bandit.probabilities()
    expected = integrate_argmax_probabilities(make_posteriors(policy, [4, 1, 0], [6, 4, 0]))
    masked = bandit.probabilities(among=[1, 2, 3])
    assert list(masked.values()) == pytest.approx([0, *expected], abs=1e-7)


def test_gaussian_thompson_matches_transcription():
    random, run = np.random.default_rng(2), SteppedRun(bw.GaussianThompson(), 3)
    observed = [[0, 1], [0, 1], [0, 1]]
    for losses in random.beta([1, 20, 3], [1, 20, 2], (60, 3)):
        means = [np.mean(rewards) for rewards in observed]
        variances = [np.var(rewards) / (len(rewards) + 1) for rewards in observed]
        (decision,) = run.choose()
        expected = integrate_argmax_probabilities(stats.norm(means, np.sqrt(variances)))
        assert decision.distribution == pytest.approx(expected, abs=1e-7)
        run.update(decision, losses)
        observed[decision.arm].append(1 - losses[decision.arm])


def test_sampled_thompson_matches_transcription_on_fractional_rewards():
    random, rewards, runs = np.random.default_rng(3), np.array([0.7, 0.5, 0.2]), np.arange(2_000)
    counts, regret = np.ones((2, len(runs), 3)), np.zeros(len(runs))
    for _ in range(200):
        arms = random.beta(*counts).argmax(axis=1)
        failed = random.random(len(runs)) >= rewards[arms]
        counts[failed.astype(int), runs, arms] += 1
        regret += 0.7 - rewards[arms]
    environment = bw.Table(rewards=np.tile(rewards, (200, 1)))
    actual = bw.simulate(bw.Thompson(), environment, runs=len(runs)).regret[0, :, -1]
    assert abs(stats.ttest_ind(actual, regret).statistic) < 3.5


def test_gaussian_thompson_has_lower_regret_on_noiseless_outcomes():
    environment = bw.Table(rewards=np.tile([0.5, 0.45, 0.45], (3_000, 1)))
    result = bw.simulate([bw.GaussianThompson(), bw.Thompson()], environment, runs=32)
    gaussian, beta = result.regret[:, :, -1].mean(axis=1)
    assert gaussian < beta / 4


@for_both_policies
def test_simulation_with_a_floor_uses_the_probabilities(policy):
    result = bw.simulate(policy, bw.Bernoulli(losses=[0, 1]), 2_000, 8, floor=0.1)
    assert result.regret[0, :, -1].mean() == pytest.approx(200, abs=20)


@for_both_policies
def test_counts_near_max_rounds_remain_symmetric(policy):
    actual = make_run_with_counts(policy, [4e14, 4e14, 0], [6e14, 6e14, 0]).compute_distribution()
    assert actual == pytest.approx(
        integrate_argmax_probabilities(make_posteriors(policy, [4e8, 4e8, 0], [6e8, 6e8, 0])), 1e-4
    )


def integrate_over_quantiles(alpha, beta):
    """Integrate over each arm's own quantiles, which avoids the densities' singularities."""
    levels = special.expit(np.sinh(steps := np.linspace(-4, 4, 801)))
    weights = levels * (1 - levels) * np.cosh(steps) * (steps[1] - steps[0])
    probabilities = []
    for arm in range(len(alpha)):
        x = special.betaincinv(alpha[arm], beta[arm], levels)[:, None]
        cdfs = np.delete(special.betainc(alpha, beta, x), arm, axis=1)
        probabilities.append(weights @ cdfs.prod(axis=1))
    return probabilities


@pytest.mark.parametrize("prior", [(0.5, 0.5), (0.05, 3), (1.3, 0.7), (2, 98)], ids=str)
@pytest.mark.parametrize(
    ("successes", "failures"),
    [([0, 0, 1], [0, 2, 0]), ([0, 0, 3], [900, 100, 2000]), ([2e7, 2e7 + 5e3], [98e7, 98e7])],
)
def test_probabilities_match_scipy_with_given_prior(prior, successes, failures):
    run = SteppedRun(bw.Thompson(alpha=prior[0], beta=prior[1]), len(successes))
    run.state.successes += successes
    run.state.failures += failures
    expected = integrate_over_quantiles(np.add(successes, prior[0]), np.add(failures, prior[1]))
    assert run.compute_distribution() == pytest.approx(expected, abs=1e-6)


def test_sampler_matches_probabilities_for_shapes_below_one():
    check_sample_matches_distribution(bw.Thompson(alpha=0.1, beta=0.5))


def test_discounted_thompson_matches_transcription():
    run, counts = SteppedRun(bw.DiscountedThompson(0.9), 3), np.zeros((2, 3))
    for losses in 1.0 * (np.random.default_rng(4).random((40, 3)) < [0.2, 0.5, 0.6]):
        (decision,) = run.choose()
        expected = integrate_over_quantiles(*(1 + counts))
        assert decision.distribution == pytest.approx(expected, abs=1e-6)
        run.update(decision, losses)
        counts *= 0.9
        counts[int(losses[decision.arm]), decision.arm] += 1
