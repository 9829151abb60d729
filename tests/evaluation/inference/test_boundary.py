import numpy as np
import pytest
from scipy.stats import norm

from bothworlds.evaluation.inference import boundary


@pytest.mark.parametrize("information", [1, 300, 8000, 1e7])
@pytest.mark.parametrize("alpha", [0.5, 0.05, 1e-6])
def test_critical_value_is_where_naive_mixture_reaches_threshold(information, alpha):
    z_score = boundary.compute_critical_value(information, alpha)
    means = 3 * np.sqrt(information / boundary.DETECTION_SIZES)
    ratios = (norm.pdf(z_score, means) + norm.pdf(z_score, -means)) / 2 / norm.pdf(z_score)
    assert np.average(ratios, weights=boundary.PRIOR) == pytest.approx(1 / alpha, rel=1e-4)
    assert boundary.compute_sequential_p_value(-z_score, information) == pytest.approx(alpha, 1e-4)


def test_brownian_motion_crosses_boundary_in_at_most_5_percent():
    times = np.geomspace(10, 1e9, 300)
    steps = np.random.default_rng(0).normal(0, np.sqrt(np.diff(times, prepend=0)), (4000, 300))
    z_scores = np.abs(steps.cumsum(axis=1)) / np.sqrt(times)
    assert 0.025 < (z_scores > boundary.compute_critical_value(times, 0.05)).any(1).mean() < 0.05
