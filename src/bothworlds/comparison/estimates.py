"""Each arm's mean outcome, from aggregates or from a log."""

from dataclasses import dataclass

import numpy as np

from bothworlds.tables import Aggregates, Log

_BOUND_DEVIATIONS = 4  # standard deviations from the means to the bounds, if these are unknown


@dataclass(frozen=True)
class ArmEstimates:
    """Per-arm arrays. `variances` and `bounds` are None if outcomes are 0 or 1."""

    arms: list[str]
    counts: np.ndarray
    effective_counts: np.ndarray  # below `counts` where rows have unequal weights
    means: np.ndarray
    variances: np.ndarray | None
    bounds: tuple[float, float] | None
    outcome_name: str
    losses: bool
    notes: list[str]


def estimate_from_aggregates(data: Aggregates, bounds: tuple[float, float] | None) -> ArmEstimates:
    means, counts = data.means, data.counts
    is_binary = data.successes is not None or np.allclose(data.variances, means * (1 - means), 0.01)
    if not is_binary and bounds is None:
        # The high bound also leaves room for the variance of skewed outcomes, such as revenue.
        margins = _BOUND_DEVIATIONS * np.sqrt(data.variances) + 1e-9 * (1 + np.abs(means))
        low = max((means - margins).min(), 0 if means.min() > 0 else -np.inf)
        bounds = float(low), float((means + margins + 2 * data.variances / (means - low)).max())
    variances, bounds = (None, None) if is_binary else (data.variances, bounds)
    return ArmEstimates(
        data.arms, counts, counts, means, variances, bounds, data.outcome_name, data.losses, []
    )


def estimate_from_log(log: Log, is_unit_stated: bool) -> ArmEstimates:
    """Estimate the means by self-normalised inverse propensity weighting, per visitor."""
    from bothworlds.evaluation.units import prepare_log  # slow to import, and only logs need it

    is_weighted = log.allocation is None or log.weights is not None
    log, checks, notes = prepare_log(log, is_unit_stated=is_unit_stated)
    notes += [check.text for check in checks if not check.passed]
    if log.allocation is None:
        notes.append("Each arm's mean is weighted by the inverse of the logged propensities.")
    played, outcomes = log.played, log.outcomes
    weights = 1 / log.probabilities if is_weighted else None
    is_binary = bool(((outcomes == 0) | (outcomes == 1)).all())
    counts = np.bincount(played)
    is_played = counts > 0

    def sum_by_arm(values: np.ndarray | None) -> np.ndarray:
        if weights is not None:
            values = weights if values is None else weights * values
        return (counts if values is None else np.bincount(played, values))[is_played]

    totals = sum_by_arm(None)
    means = sum_by_arm(outcomes) / totals
    variances = bounds = None
    if not is_binary:
        deviations = outcomes - means[np.cumsum(is_played)[played] - 1]
        variances = sum_by_arm(deviations**2) / totals
        low, high = log.bounds
        bounds = (low, high) if low < high else (low - 1, high + 1)
    return ArmEstimates(
        [arm for arm, has_rows in zip(log.arms, is_played, strict=False) if has_rows],
        counts[is_played],
        totals**2 / sum_by_arm(weights),
        means,
        variances,
        bounds,
        log.outcome_name,
        log.losses,
        notes,
    )
