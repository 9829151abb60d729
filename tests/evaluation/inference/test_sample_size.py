import numpy as np
import pytest
from statsmodels.stats.power import NormalIndPower

from benchmarks.evaluate_logs import Looks, repeat_rows, simulate_split
from bothworlds.evaluation.inference.sample_size import estimate_sample_size


def test_fixed_horizon_matches_statsmodels():
    size = estimate_sample_size(
        baseline_mean=20, standard_deviation=10, absolute_lift=0.5, fixed_horizon=True
    )
    assert size == pytest.approx(2 * NormalIndPower().solve_power(0.05, None, 0.05, 0.8), rel=0.02)


def test_sequential_size_gives_requested_power():
    rng, size = np.random.default_rng(0), round(estimate_sample_size(0.3, 0.3, 3), -2)
    means, split = repeat_rows([0.3, 0.3, 0.39], size), repeat_rows([1 / 3] * 3, size)
    runs = (Looks(simulate_split(means, split, rng)) for _ in range(200))
    assert np.mean([(run.find_winners() == 2).any() for run in runs]) == pytest.approx(
        0.8, abs=0.08
    )


def test_covariate_reduces_size_by_explained_variance():
    sizes = [estimate_sample_size(0.1, 0.1, correlation=r, fixed_horizon=True) for r in (0.7, 0)]
    assert sizes[0] / sizes[1] == pytest.approx(0.51, abs=0.001)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"baseline_rate": 5}, "baseline_rate"),
        ({"baseline_rate": None}, "exactly one of baseline_rate"),
        ({"baseline_rate": None, "baseline_mean": 3}, "standard_deviation"),
        ({"absolute_lift": 0.1}, "exactly one of relative_lift"),
        ({"relative_lift": 0}, "too small"),
        ({"relative_lift": 30}, "the rate with the lift"),
        ({"arm_count": 1}, "arm_count"),
        ({"power": 80}, "power"),
    ],
)
def test_invalid_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        estimate_sample_size(**{"baseline_rate": 0.05, "relative_lift": 0.1} | arguments)
