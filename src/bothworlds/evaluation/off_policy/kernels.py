"""The per-row loops of off-policy evaluation, on outcomes scaled to [0, 1]."""

import math

import numpy as np

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import log
from bothworlds.core.primitives import fma, minimum
from bothworlds.core.state import Floats, Option, Real, Setting, State
from bothworlds.evaluation.off_policy.moments import WW, WWX, WWXX, WX, W

MAX_STAKE = 0.8  # the fraction of the wealth that one row can lose


class BettingState(State):
    """One constant bet in each SIMD lane."""

    bet: Real
    log_wealth: Real
    complement_log_wealth: Real
    centre: Setting
    factors_per_logarithm: Option


@kernel
def compute_weights(
    played: np.ndarray,
    propensities: np.ndarray,
    outcomes: np.ndarray,
    target: np.ndarray,
    row_target: np.ndarray,
    distribution: np.ndarray,
    set_of_row: np.ndarray,
    set_starts: np.ndarray,
    set_members: np.ndarray,
    initial_prediction: float,
    plays: np.ndarray,
    totals: np.ndarray,
    predictions: np.ndarray,
    moments: np.ndarray,
    weights: np.ndarray,
    max_weights: np.ndarray,
) -> tuple[int, int, float]:
    """Fill in each row's importance weight, or -1 where none of the target's arms was eligible.

    Arrays that the log lacks are empty. Returns the number of rows with a weight, how many of those
    lacked some of the target's arms, and the sum of their doubly robust scores.
    """
    row_count, restricted_count, score_sum = 0, 0, 0.0
    target_prediction, play_count, outcome_sum = 0.0, 0.0, 0.0
    for arm in range(len(target)):
        target_prediction += target[arm] * predictions[arm]
        play_count += plays[arm]
        outcome_sum += totals[arm]
    for row in range(len(played)):
        own, outcome = played[row], outcomes[row]
        mass, expected = 1.0, target_prediction
        if len(distribution):
            mass, expected, largest = 0.0, 0.0, 0.0
            for arm in range(len(target)):
                if distribution[row, arm] > 0:
                    mass += target[arm]
                    expected += target[arm] * predictions[arm]
                    largest = max(largest, target[arm] / distribution[row, arm])
            max_weights[row] = largest if len(row_target) else largest / mass
        elif len(set_of_row):
            mass, expected = 0.0, 0.0
            for index in range(set_starts[set_of_row[row]], set_starts[set_of_row[row] + 1]):
                mass += target[set_members[index]]
                expected += target[set_members[index]] * predictions[set_members[index]]
            if not len(row_target):
                max_weights[row] /= mass
        probability, prediction = target[own], predictions[own]
        if len(row_target):
            # The target's other probabilities are unknown, so one prediction serves all arms.
            probability, mass = row_target[row], 1.0
            prediction = expected = outcome_sum / play_count if play_count else initial_prediction
        weights[row] = -1.0
        if mass > 0:
            weights[row] = weight = probability / (mass * propensities[row])
            row_count += 1
            restricted_count += mass < 1 - 1e-9
            score_sum += weight * (outcome - prediction) + expected / mass
            weighted = weight * outcome
            moments[W] += weight
            moments[WX] += weighted
            moments[WW] += weight * weight
            moments[WWX] += weight * weighted
            moments[WWXX] += weighted * weighted
        plays[own] += 1
        totals[own] += outcome
        mean = totals[own] / plays[own]
        target_prediction += target[own] * (mean - predictions[own])
        predictions[own] = mean
        play_count += 1
        outcome_sum += outcome
    return row_count, restricted_count, score_sum


@kernel
def update_wealth(
    state: BettingState, weights: Floats, max_weights: Floats, outcomes: Floats
) -> None:
    """Add ln(1 + bet y) for each bet, on the outcome and on 1 minus the outcome."""
    bet = state.bet
    stake, complement_stake = bet * state.centre, bet * (1 - state.centre)
    for start in range(0, len(weights), state.factors_per_logarithm):
        wealth = complement_wealth = bet / bet
        for row in range(start, min(start + state.factors_per_logarithm, len(weights))):
            weight = weights[row]
            if weight < 0:
                continue
            weighted = weight * outcomes[row]
            factor, complement = fma(bet, weighted, 1.0), fma(bet, weight - weighted, 1.0)
            if max_weights[row] < math.inf:
                max_stake = MAX_STAKE / max(max(max_weights[row], weight) - 1, 1e-12)
                factor = fma(minimum(stake, max_stake), 1 - weight, factor)
                complement = fma(minimum(complement_stake, max_stake), 1 - weight, complement)
            wealth, complement_wealth = wealth * factor, complement_wealth * complement
        state.log_wealth += log(wealth)
        state.complement_log_wealth += log(complement_wealth)
