import numpy as np
import pytest
from scipy import stats

import bothworlds as bw
from bothworlds.core.compilation import kernel
from bothworlds.core.state import Floats, compile_for_python
from bothworlds.policies.solvers.beta_maximum import BetaMaximumState, sample_largest

ARM_COUNT, DRAW_COUNT = 100, 20_000


@kernel
def count_samples(state: BetaMaximumState, counts: Floats, threshold: float):
    """A positive `threshold` is kept fixed."""
    for _ in range(DRAW_COUNT):
        if threshold > 0.0:
            state.min_recent_maximum = threshold
        counts[sample_largest(state)] += 1.0
        state.decisions += 1


def compute_exact_probabilities(successes, failures):
    x = (np.arange(1000)[:, None] + 0.5) / 1000
    posterior = stats.beta(1 + successes, 1 + failures)
    log_cdf = posterior.logcdf(x).clip(-700)
    densities = posterior.pdf(x) * np.exp(log_cdf.sum(axis=1, keepdims=True) - log_cdf)
    return densities.sum(axis=0) / densities.sum()


@pytest.mark.parametrize(
    ("max_plays", "threshold"), [(4, 0), (300, 0), pytest.param(300, 0.55, id="often-below")]
)
def test_samples_match_exact_probabilities(max_plays, threshold):
    rng, state = np.random.default_rng(0), bw.Thompson().create_state(ARM_COUNT)
    plays = rng.integers(max_plays // 10, max_plays, ARM_COUNT)
    state.successes = rng.binomial(plays, rng.uniform(0.1, 0.45, ARM_COUNT))
    state.failures = plays - state.successes
    counts = np.zeros(ARM_COUNT)
    compile_for_python(count_samples)(state.address, counts, threshold)
    expected = DRAW_COUNT * compute_exact_probabilities(state.successes, state.failures)
    bins = np.where(expected > 20, np.arange(ARM_COUNT), ARM_COUNT)
    observed, expected = (
        np.bincount(bins, values)[np.unique(bins)] for values in (counts, expected)
    )
    assert stats.chisquare(observed, expected).pvalue > 0.001


@pytest.mark.parametrize("delay", [100, pytest.param(0, marks=pytest.mark.slow)])
def test_regret_matches_direct_sampling(delay):
    class DirectThompson(bw.Thompson):
        def rule(self):
            return super().rule()._replace(sample_many_arms=None)

    environment = bw.Delayed(bw.Bernoulli(rewards=np.linspace(0.1, 0.9, 520) ** 3), delay)
    result = bw.simulate([bw.Thompson(), DirectThompson()], environment, 3000, 6, checkpoints=1)
    assert abs(np.diff(result.mean()[:, 0])) < 3 * np.hypot(*result.stderr()[:, 0])
