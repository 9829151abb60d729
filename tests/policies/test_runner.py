import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq

from bothworlds.policies.runner import apply_floor, select_arm


def compute_floored(distribution, floor):
    floored = np.empty(len(distribution))
    apply_floor(np.array(distribution), floor, 1, floored)
    return floored


def test_floor_is_met_exactly():
    assert compute_floored([0.94, 0.02, 0.02, 0.02], 0.1) == pytest.approx([0.7, 0.1, 0.1, 0.1])


@given(st.lists(st.floats(1e-9, 1), min_size=2, max_size=8), st.floats(0.01, 0.99))
def test_floor_scales_other_arms_equally(weights, floor_mass):
    distribution, floor = np.array(weights) / sum(weights), floor_mass / len(weights)
    scale = brentq(lambda s: np.maximum(s * distribution, floor).sum() - 1, 0, 2)
    assert compute_floored(distribution, floor) == pytest.approx(
        np.maximum(scale * distribution, floor)
    )


def test_arm_with_zero_probability_is_never_selected():
    distribution = np.array([0, 0.5, 0, 0.5 - 1e-12, 0])
    assert [select_arm(distribution, point)[0] for point in (0, 0.5, 1 - 1e-15)] == [1, 3, 3]
