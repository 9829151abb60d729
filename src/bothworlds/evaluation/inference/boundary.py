"""The stopping boundary of the sequential test: Robbins' method of mixtures.

For a z-score z and a fixed alternative under which z has mean s, exp(s z - s²/2) is a martingale.
So is its average over a prior on the effect, and by Ville's inequality that e-value ever exceeds
1/alpha with probability at most alpha. The prior is symmetric, so the test is two-sided.
"""

from typing import Any

import numpy as np

# The prior is on the sample size at which an effect reaches z = 3: Student's t with 6 degrees of
# freedom on the logarithm, centred on 8,000. It affects power and never validity.
DETECTION_SIZES = np.geomspace(10, 1e10, 25)
PRIOR = (1 + (np.log(DETECTION_SIZES / 8_000) / 1.35) ** 2 / 6) ** -3.5
LOG_PRIOR = np.log(PRIOR / PRIOR.sum())
RARITY_EXPONENT = 0.4


def compute_information(row_count: Any, event_rate: Any) -> np.ndarray:
    """Return the sample size on the prior's scale. Tests of rare events run for more rows."""
    return np.maximum(row_count * np.minimum(4 * event_rate, 1) ** RARITY_EXPONENT, 1.0)


def _evaluate_mixture(z_score: Any, information: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the logarithm of the e-value and its derivative in `z_score`."""
    means = 3 * np.sqrt(np.asarray(information)[..., None] / DETECTION_SIZES)
    products = means * np.abs(z_score)[..., None]
    terms = LOG_PRIOR + products + np.log1p(np.exp(-2 * products)) - np.log(2) - means**2 / 2
    largest = terms.max(axis=-1, keepdims=True)
    weights = np.exp(terms - largest)
    total = weights.sum(axis=-1)
    return largest[..., 0] + np.log(total), (weights * means * np.tanh(products)).sum(-1) / total


def compute_sequential_p_value(z_score: Any, information: Any) -> np.ndarray:
    """Return the always-valid p-value of the latest look: the reciprocal of the e-value."""
    return np.exp(-np.maximum(_evaluate_mixture(z_score, information)[0], 0))


def compute_critical_value(information: Any, alpha: float) -> np.ndarray:
    """Return the z-score at which the sequential p-value equals `alpha`."""
    means = 3 * np.sqrt(np.asarray(information)[..., None] / DETECTION_SIZES)
    # One component alone gives an upper bound, from which Newton's method descends monotonically.
    z_score = ((np.log(2 / alpha) - LOG_PRIOR) / means + means / 2).min(axis=-1)
    for _ in range(5):
        log_e_value, slope = _evaluate_mixture(z_score, information)
        z_score = z_score - (log_e_value + np.log(alpha)) / slope
    return z_score
