"""EXP2 with a G-optimal design."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types

from bothworlds.continuous.base import (
    HALF_RANGE,
    LearnerState,
    PointPolicy,
    PointRule,
    add_gradient,
    compute_learning_rate,
)
from bothworlds.continuous.domains.actions import Actions
from bothworlds.core.columns import Column
from bothworlds.core.compilation import kernel
from bothworlds.core.lanes import register_function
from bothworlds.core.maths import exp, smallest, total
from bothworlds.core.primitives import any_lane, fma, maximum, minimum, sqrt, where
from bothworlds.core.random import uniform
from bothworlds.core.state import Floats, PerArm, Rows, Setting

PRODUCTS_PER_PASS = 7
SINGLE_RUN_LANES = 4  # a single run is vectorised over this many actions or matrix cells

# The adaptive tuning, found by simulation.
MAX_STEP = 3.0  # as rate x residual x g
EXPLORATION = 0.25  # times sqrt(g ln M / t)


class Exp2State(LearnerState):
    standard: Floats  # actions x coordinates
    grouped: Floats  # the same, as groups of actions x coordinates x lanes
    products: Floats
    design: Floats
    exploration: Setting  # the weight of the design; if adaptive, that weight times sqrt(t)
    distribution: Rows
    factor: Rows  # L, where L L' = Q: its lower triangle by rows, with the diagonal inverted


def count_group_lanes(width: int) -> int:
    return SINGLE_RUN_LANES if width == 1 else 1


def view_as_groups(column: Any, state: Any) -> Any:
    """View a single run's column as groups of `SINGLE_RUN_LANES`. Other columns are unchanged.

    The memory behind the column must extend to the end of its last group.
    """
    return column


def _type_groups(column: Any, state: Any) -> Any:
    return Column(column.dtype, column.width * count_group_lanes(state.width)), column, state


def _emit_groups(context: Any, builder: Any, call: Any, column: Any, state: Any) -> Any:
    size, lanes = builder.extract_value(column, 1), count_group_lanes(call.args[1].width)
    groups = builder.udiv(builder.add(size, size.type(lanes - 1)), size.type(lanes))
    return builder.insert_value(column, groups, 1)


register_function(view_as_groups, _type_groups, _emit_groups, Column, types.Any)


@kernel
def compute_action_distribution(state: Exp2State) -> None:
    probabilities, size = state.distribution, state.arms
    estimate_losses(
        view_as_groups(state.grouped, state),
        state.gradient_sum,
        view_as_groups(probabilities, state),
    )
    min_loss, rate = smallest(probabilities), compute_learning_rate(state)
    for action in range(len(probabilities)):  # `softmin` would not vectorise in place
        probabilities[action] = exp(rate * (min_loss - probabilities[action]))
    exploration = state.exploration
    if state.adaptive:
        exploration = minimum(1.0, exploration / sqrt(state.effective_count + 1.0))
    scale = (1.0 - exploration) / total(probabilities)
    for action in range(len(probabilities)):
        probabilities[action] = fma(
            scale, probabilities[action], exploration * state.design[action]
        )
    sum_products(
        probabilities, view_as_groups(state.products, state), view_as_groups(state.factor, state)
    )
    factorise_matrix(state.factor, size)


@kernel
def estimate_losses(standard: Floats, slope: PerArm, losses: Rows) -> None:
    """Process four actions at a time; the last is repeated to fill a group."""
    size, last = len(slope), len(losses) - 1
    for i in range(0, len(losses), 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a = b = c = d = 0.0
        for axis in range(size):
            step = slope[axis]
            a, b = fma(standard[i * size + axis], step, a), fma(standard[j * size + axis], step, b)
            c, d = fma(standard[k * size + axis], step, c), fma(standard[m * size + axis], step, d)
        losses[i], losses[j], losses[k], losses[m] = a, b, c, d


@kernel
def sum_products(probabilities: Rows, products: Floats, moment: Rows) -> None:
    """Compute Q = sum p a a', as many cells at a time as the registers hold."""
    for cell in range(0, len(moment), PRODUCTS_PER_PASS):
        a = b = c = d = e = f = g = 0.0
        for action in range(len(probabilities)):
            probability, first = (
                probabilities[action],
                cell * len(probabilities) + PRODUCTS_PER_PASS * action,
            )
            a, b = fma(probability, products[first], a), fma(probability, products[first + 1], b)
            c, d = (
                fma(probability, products[first + 2], c),
                fma(probability, products[first + 3], d),
            )
            e, f = (
                fma(probability, products[first + 4], e),
                fma(probability, products[first + 5], f),
            )
            g = fma(probability, products[first + 6], g)
        moment[cell], moment[cell + 1], moment[cell + 2], moment[cell + 3] = a, b, c, d
        moment[cell + 4], moment[cell + 5], moment[cell + 6] = e, f, g


@kernel
def get_row_start(row: int) -> int:
    return row * (row + 1) >> 1


@kernel
def factorise_matrix(matrix: Rows, size: int) -> None:
    """Compute the Cholesky factor in place."""
    for row in range(size):
        row_offset = get_row_start(row)
        for column in range(row + 1):
            column_offset, remainder = get_row_start(column), matrix[row_offset + column]
            for inner in range(column):
                remainder -= matrix[row_offset + inner] * matrix[column_offset + inner]
            if column < row:
                matrix[row_offset + column] = remainder * matrix[column_offset + column]
            else:
                matrix[row_offset + row] = 1.0 / sqrt(maximum(remainder, 1e-30))


@kernel
def draw_action(state: Exp2State) -> None:
    """The probe is Q^-1 A. The direction is L^-1 A, and L's first column is the mean of A."""
    remaining, chosen = uniform(state.key, state.decisions), 0
    for action in range(len(state.distribution) - 1):
        remaining -= state.distribution[action]
        if not any_lane(remaining >= 0.0):
            break
        chosen += where(remaining >= 0.0, 1, 0)
    state.action = chosen
    factor, probe = state.factor, state.probe
    for row in range(state.arms):
        remainder = state.point[row] = state.standard[state.action * state.arms + row]
        for column in range(row):
            remainder -= factor[get_row_start(row) + column] * probe[column]
        probe[row] = state.direction[row] = remainder * factor[get_row_start(row) + row]
    predicted_change = state.direction[0] = 0.0  # a shift common to all actions is not drift
    for row in range(1, state.arms):
        predicted_change += state.gradient_sum[row] * (
            state.point[row] - factor[get_row_start(row)]
        )
    state.forecast = predicted_change / (state.effective_count + 1.0)
    for row in range(state.arms - 1, -1, -1):
        probe[row] *= factor[get_row_start(row) + row]
        for column in range(row):
            probe[column] -= factor[get_row_start(row) + column] * probe[row]


def compute_outer_products(vectors: np.ndarray, block_size: int) -> np.ndarray:
    """Return the lower triangle of each vector's outer product, as (block, vector, cell)."""
    rows, columns = np.tril_indices(vectors.shape[1])
    products = np.zeros((-(-len(rows) // block_size), len(vectors), block_size))
    for cell, (row, column) in enumerate(zip(rows, columns, strict=True)):
        block, offset = divmod(cell, block_size)
        products[block, :, offset] = vectors[:, row] * vectors[:, column]
    return products


@dataclass(frozen=True, kw_only=True)
class Exp2(PointPolicy):
    """Bubeck, Cesa-Bianchi and Kakade 2012, for linear losses on M actions.

    P = (1 - gamma) softmin(eta <a, gradient_sum>) + gamma design, and the estimate of the loss
    vector is loss Q^-1 A, where Q = E[A A']. The dimension d counts the constant feature, and
    g <= 1.01 d is the design's largest leverage. With the theorem's tuning, on losses rescaled to
    [-1, 1], eta = sqrt(ln M / ((2g + d) T)) and gamma = eta g. Regret is then at most
    sqrt((2g + d) T ln M) times the width of the bounds, against any oblivious adversary.

    Args:
        tuning: "adaptive", which needs no constants, or "theorem" for the published rule.
        horizon: The number of rounds, required by and only used with "theorem".
        memory: With "adaptive", forget over about this many rounds instead of detecting drift.

    Raises:
        ValueError: If a parameter is out of range, or does not apply to `tuning`.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.Exp2(memory=500))
        exp2:memory=500
    """

    name = "exp2"
    finite = True

    def get_rule(self) -> PointRule:
        return PointRule(Exp2State, compute_action_distribution, draw_action, add_gradient)

    def start(self, state: Any, domain: Actions, span: float) -> None:
        state.standard, state.design = domain.standard, domain.design
        count, lanes = len(domain.names), count_group_lanes(state.width)
        padded = np.pad(domain.standard, ((0, -count % lanes), (0, 0)))
        state.grouped = padded.reshape(-1, lanes, domain.coordinates).swapaxes(1, 2)
        state.distribution = np.zeros((len(padded), state.width))[:count]
        state.products = compute_outer_products(domain.standard, PRODUCTS_PER_PASS * lanes)
        state.factor = np.zeros((state.products.size // count, state.width))
        entropy, leverage = math.log(count), domain.leverage
        if self.horizon:
            rate = math.sqrt(entropy / ((2 * leverage + domain.dimension) * self.horizon))
            state.exploration = min(1.0, rate * leverage)
            state.rate = state.exploration / (leverage * HALF_RANGE)
        else:
            state.rate = math.sqrt(entropy / domain.dimension)
            state.max_step = MAX_STEP / leverage
            state.exploration = EXPLORATION * math.sqrt(entropy * leverage)

    def _compute_bound(self, domain: Actions, span: float, horizon: int) -> float:
        entropy = math.log(len(domain.names))
        return math.sqrt((2 * domain.leverage + domain.dimension) * horizon * entropy)
