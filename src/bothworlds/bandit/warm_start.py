"""Warm starts: historical counts, expanded to a feedback sequence that any policy can learn."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bothworlds.bandit.arms import Arms
from bothworlds.bandit.decisions import DecisionColumns, DecisionGroup
from bothworlds.bandit.state import BanditState
from bothworlds.core.scale import Scale
from bothworlds.core.validation import get_labels, number_in, whole_number

MAX_EXPANDED_TRIALS = 10**6  # larger totals are scaled down to this
NEVER_DELAYED = 2**62  # as a decision's feedback_count


def read_counts(
    arms: Arms, scale: Scale, trials: Any, rewards: Any, losses: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return each arm's trial count and mean loss, from mappings or lists in arm order."""
    if (rewards is None) == (losses is None):
        raise ValueError("give exactly one of rewards= and losses=, as each arm's total")
    trials = _convert_to_mapping(arms, trials)
    totals = _convert_to_mapping(arms, losses if rewards is None else rewards)
    if trials.keys() != totals.keys():
        raise ValueError("the trials and the totals must name the same arms")
    counts, means = np.zeros(len(arms.names), np.int64), np.full(len(arms.names), scale.low)
    for name, arm in zip(trials, arms.find_indices(trials), strict=True):
        count = counts[arm] = whole_number(f"the trials of arm {name!r}", trials[name], 0)
        label = f"the total of arm {name!r} over {count:,} trials within the bounds {scale}"
        total = number_in(label, totals[name], count * scale.low, count * scale.high)
        means[arm] = np.clip(total / max(count, 1), scale.low, scale.high)
    return counts, scale.to_losses(**{"losses" if rewards is None else "rewards": means})


def _convert_to_mapping(arms: Arms, values: Any) -> Mapping[Any, Any]:
    if isinstance(values, Mapping):
        return values
    labels = get_labels(values)
    if labels is not None and np.ndim(values) == 1:
        # A series' integer index is ignored unless it consists of arm names.
        has_integer_index = all(isinstance(label, int) for label in labels)
        if not has_integer_index or arms.index.keys() >= set(labels):
            return dict(zip(Arms(labels).names, values, strict=True))
    if np.shape(values) != (len(arms.names),):
        raise ValueError(f"expected a mapping, or a number for each of the arms {arms}")
    return dict(zip(arms.names, values, strict=True))


def expand_counts(counts: np.ndarray, mean_losses: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return arms, losses and probabilities, with each arm's trials evenly interleaved.

    Losses are 0 or 1 as far as the mean allows. That is the largest variance with that mean, so
    the policy does not overestimate the precision of the counts.
    """
    factor = min(1.0, MAX_EXPANDED_TRIALS / counts.sum(dtype=float))
    counts = np.ceil(counts * factor).astype(np.int64)
    arms = np.repeat(np.arange(len(counts)), counts)
    trial = np.arange(len(arms)) - np.repeat(counts.cumsum() - counts, counts)
    count, mean = counts[arms], mean_losses[arms]

    def compute_cumulative_loss(trial_count: np.ndarray) -> np.ndarray:
        rounded, total = np.floor(trial_count * mean + 0.5), (count * mean).round(9)
        return rounded.clip(total - (count - trial_count), total)

    order = np.argsort((trial + 0.5) / count, kind="stable")
    losses = compute_cumulative_loss(trial + 1) - compute_cumulative_loss(trial)
    return arms[order], losses[order], count[order] / len(arms)


def learn_counts(state: BanditState, counts: np.ndarray, mean_losses: np.ndarray) -> None:
    """Learn the expanded counts; an arm without trials is initialized like a new arm."""
    if not counts.any():
        return
    arms, losses, frequencies = expand_counts(counts, mean_losses)
    outcome_counts = state.outcome_counts + counts
    total_loss, constant_loss = state.total_loss + counts * mean_losses, state.constant_loss
    probabilities = np.minimum(frequencies * state.policy.slate, 1)
    distribution = dict(zip(state.arm_names.names, (counts / counts.sum()).tolist(), strict=True))
    group = DecisionGroup(len(arms), NEVER_DELAYED, distribution)
    serials = np.full(len(arms), state.decisions)
    state.policy.decisions += len(arms)
    state.learn_columns(DecisionColumns(arms, probabilities, serials, losses, [group]))
    state.plays += counts
    state.outcome_counts, state.total_loss = outcome_counts, total_loss
    state.constant_loss = constant_loss
    state.definition.finish_warm_start(state.policy)
    leader = int(np.where(counts > 0, state.policy.cumulative_loss, np.inf).argmin())
    for arm in np.flatnonzero(outcome_counts == 0).tolist():
        state.definition.initialize_arm(state.policy, arm, leader)
