"""IPS, SNIPS and doubly robust estimates of a target policy's value, with intervals.

The confidence sequence bets on y = c + w (x - c), whose mean is the target's value for any c. A c
near the mean outcome removes most of the variance, but a stake on it is safe only when the largest
weight that the row could have had is known. Otherwise c is 0, and y is w x.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bothworlds.core.state import compile_for_python
from bothworlds.core.text import format_names, format_number, format_option, format_table
from bothworlds.evaluation.blocks import find_fixed_split, flatten_eligible_sets, iterate_blocks
from bothworlds.evaluation.inference.lifts import Interval
from bothworlds.evaluation.kernel_calls import call_kernel
from bothworlds.evaluation.off_policy.intervals import (
    BETS,
    WEIGHTED_LOG_PRIOR,
    compute_approximate_interval,
    compute_betting_interval,
)
from bothworlds.evaluation.off_policy.kernels import BettingState, compute_weights, update_wealth
from bothworlds.evaluation.off_policy.moments import MOMENT_COUNT, WW, WX, W
from bothworlds.evaluation.off_policy.targets import Target
from bothworlds.tables import Log

# The centre is chosen from the data, so each candidate gets a fraction of the error rate.
ALPHA_FRACTIONS = {0.0: 0.5, 0.5: 0.25, 1.0: 0.25}
MIN_EFFECTIVE_EVENTS = 5


@dataclass(frozen=True)
class TargetValue:
    """A target policy's mean outcome per row. `Estimate` documents the fields."""

    target: str
    ips: float
    snips: float
    dr: float
    interval: Interval
    approximate_interval: Interval
    effective_sample_size: float
    logged_mean: float
    notes: list[str]

    def format_table(self, outcome: str, level: float) -> str:
        percent = f"{level * 100:g}%"
        rows = [
            ["IPS", format_number(self.ips, 5)],
            ["SNIPS", format_number(self.snips, 5)],
            ["doubly robust", format_number(self.dr, 5)],
            [f"{percent} confidence sequence (every look)", format_interval(self.interval)],
            [
                f"{percent} approximate interval (one look)",
                format_interval(self.approximate_interval),
            ],
            ["effective sample size", f"{self.effective_sample_size:,.1f}"],
            ["logging policy, for comparison", format_number(self.logged_mean, 5)],
        ]
        return format_table([f"Mean {outcome} of the target: {self.target}", ""], rows)


def format_interval(interval: Interval) -> str:
    """Format both limits to three significant digits."""
    return " to ".join(map(format_number, interval))


def estimate_target_value(log: Log, target: Target, floor: float, level: float) -> TargetValue:
    """Estimate the target's value in one pass. `floor` is a lower bound on every propensity."""
    (low, high), arm_count = log.bounds, len(log.arms)
    span, logged_mean = (high - low) or 1.0, float(np.average(log.outcomes, weights=log.weights))
    # A target given row by row could put all its probability on any arm.
    probabilities = np.ones(arm_count) if target.probabilities is None else target.probabilities
    max_weight = _bound_weight(log, probabilities, floor)
    state, alpha = BettingState(1, width=len(BETS)), 1 - level
    state.bet = BETS
    if max_weight < math.inf or log.distribution:
        state.centre = min(ALPHA_FRACTIONS, key=lambda c: abs(c - (logged_mean - low) / span))
        alpha *= ALPHA_FRACTIONS[state.centre]

    initial_prediction = min(max(-low / span, 0.0), 1.0)  # the possible outcome nearest to 0
    plays, totals, moments = np.zeros(arm_count), np.zeros(arm_count), np.zeros(MOMENT_COUNT)
    model = initial_prediction, plays, totals, np.full(arm_count, initial_prediction)
    eligible_sets, counts = flatten_eligible_sets(log), np.zeros(3)
    for block, distribution in iterate_blocks(log):
        scaled = block.outcomes if log.bounds == (0, 1) else (block.outcomes - low) / span
        weights, max_weights = np.empty(len(scaled)), np.full(len(scaled), max_weight)
        counts += call_kernel(
            compute_weights,
            *(
                block.played.astype(np.int32, copy=False),
                block.probabilities,
                scaled,
                probabilities,
            ),
            _default_to_empty(block.target_probabilities, 0, np.float64),
            _default_to_empty(distribution, (0, 0), np.float64),
            _default_to_empty(block.eligible_set_of_row, 0, np.int32),
            *(*eligible_sets, *model, moments, weights, max_weights),
        )
        # Multiply as many factors as cannot overflow, to save logarithms.
        max_factor = 1 + BETS[-1] * (1 + max(weights.max(), 0))
        state.factors_per_logarithm = int(700 / math.log(max_factor))
        compile_for_python(update_wealth, state.width, nogil=True)(
            state.address, weights, max_weights, np.ascontiguousarray(scaled)
        )
    row_count, restricted_count, score_sum = counts.tolist()
    if not moments[W]:
        raise ValueError("no row plays an arm of the target, so the log cannot estimate its value")

    # A slate's rows may be dependent, but the geometric mean of their factors is a supermartingale.
    log_wealth = np.array([state.log_wealth, state.complement_log_wealth]) / log.slate_size
    exact = compute_betting_interval(
        log_wealth + WEIGHTED_LOG_PRIOR, row_count / log.slate_size, alpha
    )
    weighted_sum = float(low * moments[W] + span * moments[WX])
    notes = [*_describe_weights(log, moments, int(row_count), int(restricted_count))]
    if target.probabilities is not None and (unplayed := (probabilities > 0) & (plays == 0)).any():
        names = format_names([log.arms[arm] for arm in np.flatnonzero(unplayed)])
        notes.append(f"The log never played {names}, so that part of the value is unknown.")
    if max_weight == math.inf and not log.distribution:
        notes.append(
            "The propensities of the arms not played are unknown, which widens the target's "
            f"confidence sequence. Log 'p:<arm>' columns, or state {format_option('floor')}."
        )
    return TargetValue(
        target.description,
        weighted_sum / row_count,
        weighted_sum / float(moments[W]),
        low + span * score_sum / row_count,
        tuple((low + span * exact).tolist()),
        tuple((low + span * compute_approximate_interval(moments, level)).tolist()),
        float(moments[W] ** 2 / moments[WW]),
        logged_mean,
        notes,
    )


def _default_to_empty(values: np.ndarray | None, shape: Any, dtype: type) -> np.ndarray:
    return np.empty(shape, dtype) if values is None else values.astype(dtype, copy=False)


def _bound_weight(log: Log, target: np.ndarray, floor: float) -> float:
    """Return the largest importance weight that any row could have had, if that is known."""
    if log.distribution or log.weights is not None:
        return math.inf
    split = None if log.eligible_sets else find_fixed_split(log)
    if split is None and not floor:
        return math.inf
    return float((target / (floor if split is None else split)).max())


def _describe_weights(
    log: Log, moments: np.ndarray, row_count: int, restricted_count: int
) -> Iterator[str]:
    event_count = min(moments[WX], moments[W] - moments[WX]) * moments[W] / moments[WW]
    if event_count < MIN_EFFECTIVE_EVENTS:
        yield (
            f"The log has too few events for this target: its estimates rest on about "
            f"{event_count:.1f}, so use the intervals."
        )
    if not 0.8 < moments[W] / row_count < 1.25:
        yield (
            f"The target's weights average {moments[W] / row_count:.3g} and not 1. The log rarely "
            "played the target's arms, or its propensities are wrong."
        )
    if skipped_count := len(log.played) - row_count:
        yield f"In {skipped_count:,} rows none of the target's arms was eligible; they are omitted."
    if restricted_count:
        cause = "had propensity 0, taken as ineligible" if log.distribution else "were ineligible"
        yield (
            f"In {restricted_count:,} rows some of the target's arms {cause}. Its value is for "
            "playing the others there."
        )
    if not log.has_known_bounds:
        yield (
            "The target's intervals assume that outcomes cannot leave the observed range. "
            f"State the possible range with {format_option('bounds')}."
        )
