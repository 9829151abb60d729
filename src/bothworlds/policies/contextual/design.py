"""The design vector x of the current context.

x has an intercept, standardised numbers and one-hot levels. A nonlinear model also has each
number's magnitude, an indicator for a missing number, and random Fourier features of all inputs.
"""

from bothworlds.core.compilation import kernel
from bothworlds.core.primitives import fma, maximum, minimum, sqrt, truncate
from bothworlds.policies.contextual.features import (
    FIRST_FEATURE_GROUP,
    FOURIER_COLUMNS,
    INTERCEPT_GROUP,
    MISSING_HASH,
    NO_COLUMN,
    FeatureState,
    find_level,
)
from bothworlds.policies.contextual.posterior import LANES, count_vectors, view_as_vectors

FOURIER_FREQUENCY, FOURIER_AMPLITUDE = 1.8, 2.5
SPREAD_PER_DEVIATION = 0.8  # E|z| for a standard normal z
TAIL_COMPRESSION, MAX_STANDARD_SCORE = 4.0, 4.0


@kernel
def standardise_number(state: FeatureState, feature: int, value: float) -> float:
    """Return a standard score, with the tails compressed like a square root."""
    spread = state.spreads[feature]
    if spread == 0.0:
        return 0.0
    score = minimum(
        maximum(SPREAD_PER_DEVIATION * (value - state.centres[feature]) / spread, -1e6), 1e6
    )
    score *= sqrt(sqrt((1.0 + TAIL_COMPRESSION) / (1.0 + TAIL_COMPRESSION * score * score)))
    return minimum(maximum(score, -MAX_STANDARD_SCORE), MAX_STANDARD_SCORE)


@kernel
def build_design(state: FeatureState) -> None:
    """Fill `design` from the current context."""
    x, projections = view_as_vectors(state.design), view_as_vectors(state.projections)
    for index in range(count_vectors(state.used_columns)):
        x[index] = 0.0
    state.design[state.first_columns[INTERCEPT_GROUP]] = 1.0
    input_count, size = 0, FOURIER_COLUMNS // LANES if state.is_nonlinear else 0
    for feature in range(state.feature_count):
        value, group = state.row[feature], FIRST_FEATURE_GROUP + feature
        if value == value and state.is_numeric[feature]:
            column, value = state.first_columns[group], standardise_number(state, feature, value)
            if state.is_nonlinear and column != NO_COLUMN:
                state.design[column + 1] = abs(value) - SPREAD_PER_DEVIATION
        else:
            column, value = find_level(state, group, value if value == value else MISSING_HASH), 1.0
        if column != NO_COLUMN:
            state.design[column], input_count = value, input_count + 1
            for index in range(size):
                x[index] = fma(value, projections[column * size + index], x[index])
    frequency = FOURIER_FREQUENCY / sqrt(maximum(input_count, 1.0))
    for index in range(size):
        # A parabolic approximation of the sine of `turns`, which is reduced to [-1/2, 1/2].
        turns = fma(frequency, x[index], projections[index])
        turns -= truncate(turns + 1024.5) - 1024.0
        x[index] = turns * (1.0 - 2.0 * abs(turns)) * (FOURIER_AMPLITUDE if input_count else 0.0)
