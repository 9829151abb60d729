"""A Gaussian posterior over each arm's weights, with rank-one updates.

A covariance matrix is stored as the lower triangle of its 8 x 8 tiles, row by row. Adding a column
therefore only appends, and every loop runs on whole SIMD vectors.
"""

from typing import Any

import numpy as np

from bothworlds.core.columns import Column
from bothworlds.core.compilation import kernel
from bothworlds.core.lanes import FLOAT, register_function
from bothworlds.core.primitives import fma, maximum, sqrt, sum_lanes
from bothworlds.core.state import Count, Floats, Option
from bothworlds.policies.contextual.base import ContextualState

LANES = 8
MAX_COLUMNS = 640
MAX_COVARIANCE_ENTRIES = 2**25  # of all arms: 256 MiB
MIN_VARIANCE = 1e-12


def view_as_vectors(values: Any) -> Any:
    """View a flat array as rows of `LANES` lanes."""
    return values.reshape(-1, LANES)


register_function(
    view_as_vectors,
    lambda values: (Column(FLOAT, LANES), values),
    lambda context, builder, call, values: values,
    Column,
)


class PosteriorState(ContextualState):
    used_columns: Count
    column_capacity: Option
    weights: Floats  # arms x column_capacity: the posterior means
    variances: Floats  # the same shape: the covariances' diagonals
    covariances: Floats
    design: Floats  # x: the current context's value in each column
    gain: Floats  # covariance @ x

    def allocate_posterior(self) -> None:
        """Reserve address space for all columns; the system commits only the pages in use."""
        capacity = MAX_COLUMNS
        while self.arms * count_entries(capacity) > MAX_COVARIANCE_ENTRIES:
            capacity -= LANES
        self.column_capacity = capacity
        self.weights, self.variances = np.zeros((2, self.arms * capacity))
        self.design, self.gain = np.zeros((2, capacity))
        self.covariances = np.zeros(self.arms * count_entries(capacity))

    def get_arrays(self) -> dict[str, np.ndarray]:
        count = self.used_columns
        if not 1 <= count <= self.column_capacity:
            raise ValueError(
                f"{self.arms:,} arms allow 1 to {self.column_capacity} model columns, not {count}"
            )
        return {
            "weights": self.weights.reshape(self.arms, -1)[:, :count],
            "variances": self.variances.reshape(self.arms, -1)[:, :count],
            "covariances": self.covariances.reshape(self.arms, -1)[:, : count_entries(count)],
        }


@kernel
def count_vectors(used_columns: int) -> int:
    return (used_columns + LANES - 1) // LANES


@kernel
def count_entries(used_columns: int) -> int:
    """Return the length of the tiles that hold a covariance matrix of this size."""
    size = count_vectors(used_columns)
    return size * (size + 1) // 2 * LANES * LANES


@kernel
def locate_entry(state: PosteriorState, arm: int, row: int, column: int) -> int:
    """Return the index of a covariance entry whose tile is not above the diagonal."""
    start = arm * count_entries(state.column_capacity) + count_entries(row // LANES * LANES)
    return start + (column // LANES * LANES + row % LANES) * LANES + column % LANES


@kernel
def predict_mean(state: PosteriorState, arm: int) -> float:
    """Return weights @ x."""
    weights, x = view_as_vectors(state.weights), view_as_vectors(state.design)
    start = arm * state.column_capacity // LANES
    result = weights[start] * x[0]
    for index in range(1, count_vectors(state.used_columns)):
        result = fma(weights[start + index], x[index], result)
    return sum_lanes(result)


@kernel
def predict_diagonal_variance(state: PosteriorState, arm: int) -> float:
    """Return x' diag(covariance) x."""
    variances, x = view_as_vectors(state.variances), view_as_vectors(state.design)
    start = arm * state.column_capacity // LANES
    result = variances[start] * x[0] * x[0]
    for index in range(1, count_vectors(state.used_columns)):
        result = fma(variances[start + index], x[index] * x[index], result)
    return maximum(sum_lanes(result), MIN_VARIANCE)


@kernel
def predict_variance(state: PosteriorState, arm: int) -> float:
    """Return x' covariance x."""
    tiles, x = view_as_vectors(state.covariances), view_as_vectors(state.design)
    tile, result = locate_entry(state, arm, 0, 0) // LANES, 0.0 * x[0]
    for i in range(count_vectors(state.used_columns)):
        for j in range(i + 1):
            product = state.design[i * LANES] * tiles[tile]
            for row in range(1, LANES):
                product = fma(state.design[i * LANES + row], tiles[tile + row], product)
            result = fma(product, x[j] * (1.0 if i == j else 2.0), result)
            tile += LANES
    return maximum(sum_lanes(result), MIN_VARIANCE)


@kernel
def compute_gain(state: PosteriorState, arm: int) -> float:
    """Set `gain` to covariance @ x, and return x' covariance x."""
    tiles, x = view_as_vectors(state.covariances), view_as_vectors(state.design)
    gain, tile = view_as_vectors(state.gain), locate_entry(state, arm, 0, 0) // LANES
    size = count_vectors(state.used_columns)
    for i in range(size):
        for row in range(LANES):  # the tiles left of the diagonal, by row
            product = 0.0 * x[0]
            for j in range(i):
                product = fma(tiles[tile + j * LANES + row], x[j], product)
            state.gain[i * LANES + row] = sum_lanes(product)
        for j in range(i + 1):  # their transposes, and the diagonal tile
            product = gain[j]
            for row in range(LANES):
                product = fma(state.design[i * LANES + row], tiles[tile + row], product)
            gain[j] = product
            tile += LANES
    result = gain[0] * x[0]
    for i in range(1, size):
        result = fma(gain[i], x[i], result)
    return maximum(sum_lanes(result), MIN_VARIANCE)


@kernel
def update_posterior(
    state: PosteriorState, arm: int, variance: float, gradient: float, precision: float
) -> None:
    """Multiply the posterior by a Gaussian factor in a linear function of the weights.

    `gain` and `variance` are that function's covariance with the weights, and its variance.
    `gradient` and `-precision` are the derivatives of the factor's logarithm at its mean.
    """
    gain, size = view_as_vectors(state.gain), count_vectors(state.used_columns)
    weights, variances = view_as_vectors(state.weights), view_as_vectors(state.variances)
    start, denominator = arm * state.column_capacity // LANES, 1.0 + precision * variance
    for i in range(size):
        weights[start + i] = fma(gain[i], gradient / denominator, weights[start + i])
    if precision == 0.0:
        return
    # Scaling both factors by the square root keeps the diagonal tiles exactly symmetric.
    scale, sign = sqrt(abs(precision) / denominator), -1.0 if precision > 0.0 else 1.0
    tiles, tile = view_as_vectors(state.covariances), locate_entry(state, arm, 0, 0) // LANES
    for i in range(size):
        gain[i] *= scale
        variances[start + i] = fma(gain[i], sign * gain[i], variances[start + i])
        for j in range(i + 1):
            factor = sign * gain[j]
            for row in range(LANES):
                tiles[tile + row] = fma(state.gain[i * LANES + row], factor, tiles[tile + row])
            tile += LANES


@kernel
def update_weight(
    state: PosteriorState, arm: int, column: int, shift: float, precision: float
) -> None:
    """Multiply the posterior by exp(shift w - precision w^2 / 2), for the weight w of `column`."""
    for other in range(count_vectors(state.used_columns) * LANES):
        index = locate_entry(state, arm, max(column, other), min(column, other))
        state.gain[other] = state.covariances[index]
    gradient = shift - precision * state.weights[arm * state.column_capacity + column]
    update_posterior(state, arm, state.gain[column], gradient, precision)


@kernel
def reset_weight(
    state: PosteriorState, arm: int, column: int, mean: float, variance: float
) -> None:
    """Give a weight this prior, independent of the other weights."""
    for other in range(state.used_columns):
        value = variance if other == column else 0.0
        if other // LANES <= column // LANES:
            state.covariances[locate_entry(state, arm, column, other)] = value
        if other // LANES >= column // LANES:
            state.covariances[locate_entry(state, arm, other, column)] = value
    index = arm * state.column_capacity + column
    state.weights[index], state.variances[index] = mean, variance


@kernel
def scale_covariance(state: PosteriorState, arm: int, factor: float) -> None:
    start = locate_entry(state, arm, 0, 0)
    for index in range(start, start + count_entries(state.used_columns)):
        state.covariances[index] *= factor
    for column in range(state.used_columns):
        state.variances[arm * state.column_capacity + column] *= factor
