"""Checks that the data are what the design says they should be."""

from dataclasses import dataclass

import numpy as np

from bothworlds.evaluation.inference.sums import (
    ELIGIBLE_ROWS,
    EXPECTED_PLAYS,
    EXPECTED_WW,
    EXPECTED_WWW,
    PLAYS,
    WW,
    Sums,
    W,
    detect_varying_propensity,
    divide_or_zero,
)

SAMPLE_RATIO_ALPHA = 0.001
MIN_EXPECTED_PLAYS = 5
PROPENSITY_ROUNDING = 0.02
UNSEEN_WEIGHT_FACTOR = 20


@dataclass(frozen=True)
class Check:
    """The result of one data check.

    Attributes:
        name: "sample_ratio_mismatch", "multiple_arms", "duplicate_ids" or "covariate_imbalance".
        passed: Whether the data show no such problem.
        value: The check's figure: a p-value, or a count of visitors or rows.
        text: The figure and its consequence, in a sentence or two.
        blocking: Whether the failure prevents a verdict.
    """

    name: str
    passed: bool
    value: float
    text: str
    blocking: bool = False


def check_sample_ratio(sums: Sums, expected: np.ndarray | None = None) -> Check:
    """Test each arm's plays against `expected`, or else against its propensities."""
    plays, weight, eligible_rows = (sums.totals[:, column] for column in (PLAYS, W, ELIGIBLE_ROWS))
    if expected is None and sums.has_distribution:
        expected = sums.totals[:, EXPECTED_PLAYS]
    if expected is None and detect_varying_propensity(sums.totals).any():
        # Only the played arm's propensity is known: its weights should add up to its eligible rows.
        expected = plays * divide_or_zero(eligible_rows, weight)
        excess = np.maximum(np.abs(weight - eligible_rows) - PROPENSITY_ROUNDING * eligible_rows, 0)
        variance = np.maximum(sums.totals[:, WW], divide_or_zero(eligible_rows**2, plays))
        # Where propensities fall quickly, larger weights than any so far explain a deficit.
        heavy_weight = divide_or_zero(sums.totals[:, EXPECTED_WWW], sums.totals[:, EXPECTED_WW])
        variance += (UNSEEN_WEIGHT_FACTOR * heavy_weight) ** 2 * (weight < eligible_rows)
        terms = divide_or_zero(excess**2, variance) * (plays > 0)
        p_value = min(compute_chi_square_p_value(terms.max(), 1) * len(terms), 1.0)
    else:
        if expected is None:
            expected = eligible_rows * divide_or_zero(plays, weight)
        expected = expected * divide_or_zero(plays.sum(), expected.sum())
        terms = (plays - expected) ** 2 / np.maximum(expected, MIN_EXPECTED_PLAYS)
        p_value = compute_chi_square_p_value(terms.sum(), max(int((expected > 0).sum()) - 1, 1))
    if p_value >= SAMPLE_RATIO_ALPHA:
        text = f"The arms' sizes match their allocation ({format_p_value(p_value)})."
        return Check("sample_ratio_mismatch", True, p_value, text)
    counts = ", and ".join(
        f"{sums.arms[arm]!r} has {plays[arm]:,.0f} rows where {expected[arm]:,.0f} are expected"
        for arm in np.argsort(-terms)[:2]
    )
    text = (
        f"The data have a sample ratio mismatch (chi-square {format_p_value(p_value)}): "
        f"{counts}. Rows may be missing, or the stated probabilities wrong."
    )
    return Check("sample_ratio_mismatch", False, p_value, text, blocking=True)


def format_p_value(p_value: float) -> str:
    """Format as "p = 0.012", or as a bound if it underflowed."""
    return f"p = {p_value:.2g}" if p_value > 1e-300 else "p < 1e-300"


def compute_chi_square_p_value(statistic: float, degrees_of_freedom: int) -> float:
    """Return the chi-square survival function."""
    from scipy.special import chdtrc

    return float(chdtrc(degrees_of_freedom, statistic))
