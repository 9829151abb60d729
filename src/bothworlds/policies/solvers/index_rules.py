"""Index policies: each arm's sample moments, and selection of the smallest index."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import log, smallest, total
from bothworlds.core.primitives import maximum, where
from bothworlds.core.state import Index, PerArm, Real, Setting
from bothworlds.policies.base import PolicyState, Rule

UNPLAYED_INDEX = -1e300  # an index below all others
MIN_PLAYS = 1e-100  # a divisor; discounted play counts can be below 1


class AveragesState(PolicyState):
    """The base class of an index policy's state."""

    # Sums, not running means, so that equal samples tie exactly in any order.
    plays: PerArm
    total_loss: PerArm
    total_square: PerArm
    epsilon: Setting  # the probability of uniform exploration


@kernel
def record_moments(state: Any, arm: Index, loss: Real, probability: Real) -> None:
    """Add a loss to an arm's play count and sums: the default `learn` of `index_rule`.

    Args:
        state: The policy's state.
        arm: The played arm.
        loss: Its loss in [0, 1].
        probability: Its propensity.

    Examples:
        >>> from bothworlds import kit
        >>> kit.record_moments(state := kit.AveragesState(2), 1, 0.5, 1.0)
        >>> state.total_loss
        array([0. , 0.5])
    """
    state.plays[arm] += 1.0
    state.total_loss[arm] += loss
    state.total_square[arm] += loss * loss


@kernel
def compute_log_round(state: Any) -> float:
    """Return ln t, where t counts the feedbacks so far and this round."""
    return log(state.rounds + 1.0)


@kernel
def select_min_index(state: Any) -> None:
    """Replace the indices in `state.distribution` by a uniform distribution on the smallest.

    A fraction `state.epsilon` of the probability is spread over all arms.
    """
    p = state.distribution
    min_index = smallest(p)
    for arm in range(state.arms):
        p[arm] = where(p[arm] == min_index, 1.0, 0.0)
    scale, exploration = (1.0 - state.epsilon) / total(p), state.epsilon / state.arms
    for arm in range(state.arms):
        p[arm] = p[arm] * scale + exploration


@functools.cache
def index_rule(
    index: Callable[..., Any],
    exploration: Callable[..., Any] = compute_log_round,
    *,
    state: type[AveragesState] = AveragesState,
    learn: Callable[..., None] = record_moments,
) -> Rule:
    """Build the rule that plays each arm once, and then the arm with the smallest index.

    An index is an optimistic estimate of an arm's mean loss. Tied arms are equally likely.

    Args:
        index: A kernel `index(mean, variance, allowance)` of an arm's sample moments, where
            `allowance` is `exploration(state)` divided by the arm's play count. It may instead be
            `index(mean, variance, allowance, plays)`, or
            `index(state, arm, mean, variance, allowance)` to read any field of the state.
        exploration: A kernel `exploration(state)`. The default is ln t.
        state: A subclass of `AveragesState`, for further fields.
        learn: The kernel that updates `plays`, `total_loss` and `total_square`. Play counts may
            be fractional.

    Returns:
        The rule, for `Policy.rule`.

    Raises:
        ValueError: If `index` does not take 3, 4 or 5 parameters.

    Examples:
        >>> from bothworlds import kit
        >>> @kit.kernel
        ... def compute_index(mean, variance, allowance, plays):
        ...     return mean - kit.sqrt(2 * variance * allowance) - 1 / plays
        >>> rule = kit.index_rule(compute_index)
    """
    parameter_count = len(inspect.signature(index).parameters)
    if parameter_count not in (3, 4, 5):
        raise ValueError(f"index must take 3, 4 or 5 parameters, not {parameter_count}")

    @kernel
    def distribute(state: Any) -> None:
        level = exploration(state)
        for arm in range(state.arms):
            plays = maximum(state.plays[arm], MIN_PLAYS)
            mean, weight = state.total_loss[arm] / plays, 1.0 / plays
            variance = maximum(state.total_square[arm] * weight - mean * mean, 0.0)
            if parameter_count == 3:
                value = index(mean, variance, level * weight)
            elif parameter_count == 4:
                value = index(mean, variance, level * weight, plays)
            else:
                value = index(state, arm, mean, variance, level * weight)
            state.distribution[arm] = where(state.plays[arm] > 0.0, value, UNPLAYED_INDEX)
        select_min_index(state)

    return Rule(state, distribute, learn)
