"""Differences between arms, over the rows in which both were eligible."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bothworlds.evaluation.inference.boundary import (
    compute_critical_value,
    compute_sequential_p_value,
)
from bothworlds.evaluation.inference.likelihood import Likelihood, fit_likelihood
from bothworlds.evaluation.inference.sums import Moments, Sums, divide_or_zero

type Interval = tuple[float, float]

# In order of precedence. A match is a whole word of the arm's name, or the whole name.
CONTROL_PATTERNS = (
    r"(^|[^a-z])(control|ctrl|baseline)($|[^a-z])",
    r"(^|[^a-z])(original|current|existing|old|default|holdout|placebo|psa)($|[^a-z])",
    r"^((variant|variation|version|group|arm)[ _-]?)?(a|0|off|false|none)$|^no\b",
)
ANGLES = np.linspace(0, 2 * np.pi, 64, endpoint=False)
DIRECTIONS = np.stack([np.cos(ANGLES), np.sin(ANGLES)])[:, None]


@dataclass(frozen=True)
class Lift:
    """One arm against the control, over the traffic for which both were eligible.

    An interval is infinite while the data do not limit the value.

    Attributes:
        arm: The arm's name.
        control: The control's name.
        mean: The arm's mean outcome, or None if it was not played beside the control.
        control_mean: The control's mean outcome over the same traffic, or None.
        difference: `mean - control_mean`, or None if either is None.
        interval: The confidence sequence of `difference`; Welch's interval with `fixed_horizon`.
        relative: `difference / abs(control_mean)`, or None if `control_mean` is 0.
        relative_interval: The interval of `relative`, or None if `relative` is None.
        p_value: Two-sided, for this arm alone. Always valid, or Welch's with `fixed_horizon`.
        status: "better" or "worse" once the difference is significant after Bonferroni's
            correction for the number of lifts, else "inconclusive". For losses, lower is better.
    """

    arm: str
    control: str
    mean: float | None
    control_mean: float | None
    difference: float | None
    interval: Interval
    relative: float | None
    relative_interval: Interval | None
    p_value: float
    status: Literal["better", "worse", "inconclusive"]


def find_control(arms: Sequence[str]) -> str:
    """Return the arm whose name marks it as the control, or else the first arm."""
    matches = (arm for rule in CONTROL_PATTERNS for arm in arms if re.search(rule, arm.casefold()))
    return next(matches, arms[0])


def compute_p_values(pairs: Likelihood, fixed_horizon: bool) -> np.ndarray:
    """Return the two-sided p-value from which each pair is judged."""
    z_score = pairs.compute_z_score()
    if not fixed_horizon:
        return compute_sequential_p_value(z_score, pairs.information)
    from scipy.special import ndtr

    # Welch's test alone exceeds its level when a small arm has few events.
    return np.maximum(2 * ndtr(-np.abs(z_score)), _compute_welch_p_values(pairs.moments))


def compute_lifts(sums: Sums, control: int, alpha: float, fixed_horizon: bool) -> dict[str, Lift]:
    """Return the lift of every other arm over the arm at index `control`."""
    others = np.delete(np.arange(len(sums.arms)), control)
    pairs = fit_likelihood(sums, sums.select_pairs(others, control))
    p_values = compute_p_values(pairs, fixed_horizon)
    is_significant = p_values * len(others) < alpha
    if fixed_horizon:
        intervals = _compute_welch_intervals(pairs.moments, alpha)
        p_values = _compute_welch_p_values(pairs.moments)
    else:
        intervals = compute_profile_intervals(pairs, alpha)
    means = np.where(pairs.moments.plays > 0, pairs.moments.mean, None)  # type: ignore[call-overload]
    lifts = {}
    for arm, mean, control_mean, (interval, relative_interval), p_value, significant in zip(
        others, *means.tolist(), intervals.tolist(), p_values.tolist(), is_significant, strict=True
    ):
        difference = None if mean is None or control_mean is None else mean - control_mean
        relative = (
            None if difference is None or not control_mean else difference / abs(control_mean)
        )
        status: Any = "inconclusive"
        if significant:
            status = "better" if (mean < control_mean) == sums.losses else "worse"
        lifts[sums.arms[arm]] = Lift(
            sums.arms[arm],
            sums.arms[control],
            mean,
            control_mean,
            difference,
            tuple(interval),
            relative,
            None if relative is None else tuple(relative_interval),
            p_value,
            status,
        )
    return lifts


def compute_profile_intervals(pairs: Likelihood, alpha: float) -> np.ndarray:
    """Return pairs x (absolute, relative) x (low, high), as extremes over a deviance contour."""
    arm, control = pairs.compute_limits(
        compute_critical_value(pairs.information, alpha), DIRECTIONS
    )
    with np.errstate(all="ignore"):
        contours = np.stack([arm - control, (arm - control) / np.abs(control)], axis=1)
    intervals = np.stack([contours.min(axis=-1), contours.max(axis=-1)], axis=-1)
    intervals[(control.min(axis=-1) <= 0) & (control.max(axis=-1) >= 0), 1] = np.nan
    return _replace_undefined(intervals)


def _compute_welch_variance(moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Return each mean's unbiased variance, and the Welch-Satterthwaite degrees of freedom."""
    own_freedom = moments.effective_size - 1
    variance = divide_or_zero(moments.variance * moments.effective_size, own_freedom)
    freedom = divide_or_zero(variance.sum(0) ** 2, divide_or_zero(variance**2, own_freedom).sum(0))
    return variance, np.where((own_freedom > 1e-9).all(0) & (freedom > 0), freedom, np.nan)


def _compute_welch_p_values(moments: Moments) -> np.ndarray:
    from scipy.special import stdtr

    variance, freedom = _compute_welch_variance(moments)
    t_score = divide_or_zero(np.abs(moments.mean[0] - moments.mean[1]), np.sqrt(variance.sum(0)))
    return np.nan_to_num(2 * stdtr(freedom, -t_score), nan=1.0)


def _compute_welch_intervals(moments: Moments, alpha: float) -> np.ndarray:
    """Return Welch's interval of the difference and Fieller's of the relative lift."""
    from scipy.special import stdtrit

    variance, freedom = _compute_welch_variance(moments)
    arm_margin, control_margin = variance * stdtrit(freedom, 1 - alpha / 2) ** 2
    arm, control = moments.mean
    signs = np.array([[-1], [1]])
    denominator = np.where(control**2 > control_margin, control**2 - control_margin, np.nan)
    radius = np.sqrt(arm_margin * denominator + control_margin * arm**2)
    relative = np.sign(control) * (arm * control / denominator - 1) + signs * radius / denominator
    absolute = arm - control + signs * np.sqrt(arm_margin + control_margin)
    return _replace_undefined(np.stack([absolute.T, relative.T], axis=1))


def _replace_undefined(intervals: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(intervals), [-math.inf, math.inf], intervals)
