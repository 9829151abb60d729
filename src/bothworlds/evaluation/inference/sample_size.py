"""The number of visitors that the verdict needs."""

import math
from statistics import NormalDist

import numpy as np

from bothworlds.core.text import format_option
from bothworlds.core.validation import number_in, whole_number
from bothworlds.evaluation.inference.boundary import compute_critical_value, compute_information
from bothworlds.evaluation.inference.likelihood import MIN_EFFECTIVE_EVENTS, MIN_EFFECTIVE_SIZE

LOOK_COUNT = 10
PATH_COUNT = 10_000
MAX_ARM_COUNT = 1_000
MAX_VISITORS = 1e15


def estimate_sample_size(
    baseline_rate: float | None = None,
    relative_lift: float | None = None,
    arm_count: int = 2,
    *,
    absolute_lift: float | None = None,
    baseline_mean: float | None = None,
    standard_deviation: float | None = None,
    correlation: float = 0.0,
    power: float = 0.8,
    level: float = 0.95,
    fixed_horizon: bool = False,
) -> int:
    """Estimate the visitors, over all arms of an even split, that `evaluate` needs for a winner.

    One arm has the lift and all others have the baseline. The sequential test is simulated with ten
    evenly spaced looks; looking more often needs slightly fewer visitors.

    Args:
        baseline_rate: The control's conversion rate.
        relative_lift: The smallest lift worth finding, as a fraction of the baseline. It is
            negative for a loss.
        arm_count: The number of arms, the control included.
        absolute_lift: The lift in the outcome's units, instead of `relative_lift`.
        baseline_mean: The control's mean, instead of `baseline_rate`, for an outcome like revenue.
        standard_deviation: That of one visitor's outcome, with `baseline_mean`.
        correlation: The correlation of the outcome with a `covariate` (CUPED).
        power: The probability of naming the best arm by then.
        level: The confidence level of the verdict.
        fixed_horizon: Plan for one look with the classical test.

    Returns:
        The total number of visitors.

    Raises:
        ValueError: If the baseline or the lift is missing, given twice, or out of range.

    Examples:
        >>> import bothworlds as bw
        >>> round(bw.estimate_sample_size(baseline_rate=0.05, relative_lift=0.10), -4)
        130000
    """
    _require_one(baseline_rate=baseline_rate, baseline_mean=baseline_mean)
    _require_one(relative_lift=relative_lift, absolute_lift=absolute_lift)
    _require_one(baseline_rate=baseline_rate, standard_deviation=standard_deviation)
    arm_count = whole_number("arm_count", arm_count, 2, MAX_ARM_COUNT)
    correlation = number_in("correlation", correlation, -1, 1, ends="()")
    power = number_in("power", power, 0.05, 0.999)
    alpha = 1 - number_in("level", level, 0.5, 1, ends="[)")
    if baseline_rate is None:
        baseline = number_in("baseline_mean", baseline_mean, -1e50, 1e50)
    else:
        baseline = number_in("baseline_rate", baseline_rate, 0, 1, ends="()")
    if relative_lift is None:
        difference = number_in("absolute_lift", absolute_lift, -1e50, 1e50)
    else:
        difference = abs(baseline) * number_in("relative_lift", relative_lift, -1e6, 1e6)
    if baseline_rate is None:
        variance = number_in("standard_deviation", standard_deviation, 1e-50, 1e50) ** 2
        event_rate = baseline**2 / (baseline**2 + variance) if baseline > 0 else 1.0
        min_size = max(MIN_EFFECTIVE_SIZE, MIN_EFFECTIVE_EVENTS / event_rate)
    else:
        rate = number_in("the rate with the lift", baseline + difference, 0, 1)
        variance = event_rate = (baseline + rate) / 2 * (1 - (baseline + rate) / 2)
        min_size = 1
    effect_size = abs(difference) / math.sqrt(2 * variance * (1 - correlation**2))
    if effect_size**2 * MAX_VISITORS < 100 * arm_count:
        raise ValueError(f"the lift {difference:g} is too small to detect with any sample size")

    fractions = np.arange(1, LOOK_COUNT + 1)[-1 if fixed_horizon else 0 :] / LOOK_COUNT
    noise, size = _simulate_closest_rival(arm_count, fractions), 15 / effect_size**2
    for _ in range(8):  # the boundary depends only weakly on the size
        boundary = np.array(-NormalDist().inv_cdf(alpha / 2))
        if not fixed_horizon:
            information = compute_information(2 * size * fractions, event_rate)
            boundary = compute_critical_value(information, alpha)
        final_z_score = np.quantile(((boundary - noise) / np.sqrt(fractions)).min(axis=1), power)
        size = math.sqrt(size) * max(final_z_score, 0.1) / effect_size
    return arm_count * math.ceil(max(size, min_size))


def _require_one(**arguments: float | None) -> None:
    if sum(value is not None for value in arguments.values()) != 1:
        raise ValueError(f"give exactly one of {' and '.join(map(format_option, arguments))}")


def _simulate_closest_rival(arm_count: int, fractions: np.ndarray) -> np.ndarray:
    """Return paths x looks of the lowest z-score against any rival, when the lift is 0."""
    rng = np.random.default_rng(0)
    path_count = min(
        PATH_COUNT * LOOK_COUNT // len(fractions), 10**7 // len(fractions) // arm_count
    )
    steps = rng.standard_normal((arm_count, path_count // 2, len(fractions)))
    paths = np.concatenate([steps, -steps], axis=1).cumsum(axis=-1)
    return (paths[0] - paths[1:].max(axis=0)) / np.sqrt(2 * np.arange(1, len(fractions) + 1))
