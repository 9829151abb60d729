"""Following change: a level that all arms share, and tests of whether their ranking still holds.

A fall in the level can be seasonality or a switch of the best arm, and only exploration tells them
apart. It therefore starts a sequential test, during which most traffic is uniform. The test asks
whether arms that are predicted to be worse now earn more than halfway to the best arm's prediction.
Its statistic is a covariance with the predicted gap, so a shift of all arms cancels. A CUSUM for
each arm asks the same while the level is constant.
"""

from bothworlds.core.compilation import kernel
from bothworlds.core.primitives import maximum, minimum
from bothworlds.core.state import Count, PerArm, Real
from bothworlds.policies.contextual.shrinkage import ShrinkageState

# Information is a sum of p (1 - p), so for rare clicks it counts expected clicks.
LEVEL_INFORMATION = 40.0  # the memory of the level
REFERENCE_INFORMATION = 4_000.0  # the memory of the reference that a fall is measured from
MAX_TEST_INFORMATION = 300.0
MIN_LEVEL_DROP = 0.35  # in logits; about three standard errors of the level
MAX_GAP = 1.0  # in logits; bounds the evidence of one outcome

# Thresholds on approximate log-likelihood ratios.
TEST_CHANGE_THRESHOLD, TEST_NO_CHANGE_THRESHOLD, CUSUM_THRESHOLD = 3.0, -2.0, 8.0


class ChangeState(ShrinkageState):
    level: Real  # added to every arm's logit
    reference_level: Real
    negative_test_count: Real  # decays; each raises the fall that starts the next test
    cusum: PerArm
    is_testing: Count

    # Sums over the current test.
    information: Real
    weighted_gap: Real
    excess: Real
    gap_excess: Real


@kernel
def update_level(state: ChangeState, residual: float, information: float, unit: float) -> None:
    """Track the level, and start a test if it has fallen. See `detect_change` for the arguments."""
    state.level += unit * residual / LEVEL_INFORMATION
    decay = minimum(information / REFERENCE_INFORMATION, 1.0)
    state.negative_test_count *= 1.0 - decay
    rate = minimum(decay + 3.0 / (state.rounds + 1.0), 1.0)
    state.reference_level += rate * (state.level - state.reference_level)
    min_drop = unit * MIN_LEVEL_DROP * (1.0 + 0.5 * state.negative_test_count)
    state.is_testing |= state.reference_level - state.level > min_drop


@kernel
def detect_change(
    state: ChangeState, arm: int, gap: float, excess: float, information: float
) -> bool:
    """Record an outcome, and return whether the best arms have changed.

    For clicks, `gap` is the arm's logit below the best arm's, `excess` is the reward above the
    midpoint of their predictions, and `information` is p (1 - p). Less noisy outcomes are measured
    in a smaller `unit` of the logit, which makes them as informative as clicks at p = 1/2.
    """
    gap, excess, evidence = minimum(gap, MAX_GAP), minimum(excess, 1.0), 0.0
    state.cusum[arm] = maximum(state.cusum[arm] + gap * excess, 0.0)
    if state.is_testing:
        state.information += information
        state.weighted_gap += information * gap
        state.excess += excess
        state.gap_excess += gap * excess
        evidence = state.gap_excess - state.excess * state.weighted_gap / state.information
    is_change = evidence > TEST_CHANGE_THRESHOLD or state.cusum[arm] > CUSUM_THRESHOLD
    if is_change:
        for other in range(state.arms):
            state.cusum[other] = 0.0
    if is_change or evidence < TEST_NO_CHANGE_THRESHOLD or state.information > MAX_TEST_INFORMATION:
        state.negative_test_count = 0.0 if is_change else state.negative_test_count + 1.0
        state.reference_level, state.is_testing = state.level, 0
        state.information = state.weighted_gap = state.excess = state.gap_excess = 0.0
    return is_change
