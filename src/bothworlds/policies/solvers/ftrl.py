"""Follow the regularised leader (FTRL): from loss estimates to a distribution.

The distribution minimises  sum_i (cumulative_loss_i + prediction_i) p_i + phi(p_i) / rate_i  over
the p in (0, 1)^K that sum to the slate size.
"""

import functools
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import exp, log, smallest, total
from bothworlds.core.primitives import any_lane, maximum, sqrt, where
from bothworlds.core.state import PerArm, Real, Scratch
from bothworlds.policies.base import PolicyState, Rule
from bothworlds.policies.solvers.halley import MAX_ITERATIONS, Kernel, make_halley_solver

SUM_TOLERANCE = 1e-8


class FtrlState(PolicyState):
    """The base class of an FTRL policy's state. An optimistic policy writes `prediction`."""

    prediction: PerArm  # m, the predicted next loss
    objective: Scratch  # cumulative_loss + prediction, less the smallest
    rate: Scratch
    work: Scratch
    step_curvature: Scratch


@functools.cache
def ftrl(
    state: type[FtrlState] = FtrlState,
    *,
    regulariser: Kernel,
    estimator: Kernel,
    learning_rate: Kernel,
    curvature: Kernel | None = None,
) -> Rule:
    """Build the rule of an FTRL policy from its kernels.

    Args:
        state: `FtrlState` or a subclass.
        regulariser: `regulariser(state, arm, p)` returns phi'(p) and 1 / phi''(p). phi must be
            strictly convex, with phi'(0) = -infinity. `log_barrier`, `tsallis_entropy` and
            `shannon_entropy` have faster solvers, which do not support slates.
        estimator: `estimator(state, arm, loss, probability)` adds to `state.cumulative_loss`, and
            updates what the learning rate reads.
        learning_rate: `learning_rate(state, arm)` returns that arm's positive rate.
        curvature: `curvature(state, arm, p)` returns -p phi'''(p) / (2 phi''(p)). It is optional,
            and speeds up a regulariser that behaves as -ln p near 0.

    Returns:
        The rule, for `Policy.rule`.

    Examples:
        >>> from bothworlds import kit
        >>> @kit.kernel
        ... def get_rate(state, arm):
        ...     return 0.02
        >>> exp3 = kit.ftrl(
        ...     regulariser=kit.shannon_entropy,
        ...     estimator=kit.importance_weighted,
        ...     learning_rate=get_rate,
        ... )
    """
    solve = _SPECIAL_SOLVERS.get(regulariser) or make_halley_solver(regulariser, curvature)
    return Rule(state, make_distribute(solve, learning_rate), estimator)


def make_distribute(solve: Kernel, learning_rate: Kernel) -> Kernel:
    """Build the kernel that fills `objective` and `rate`, and then calls `solve(state)`."""

    @kernel
    def distribute(state: Any) -> None:
        for arm in range(state.arms):
            state.objective[arm] = state.cumulative_loss[arm] + state.prediction[arm]
        min_objective = smallest(state.objective)
        for arm in range(state.arms):
            state.objective[arm] -= min_objective
            state.rate[arm] = learning_rate(state, arm)
        solve(state)

    return distribute


@kernel
def log_barrier(state: Any, arm: int, p: Real) -> tuple[Real, Real]:
    """The regulariser phi(p) = -ln p, for `ftrl`.

    Args:
        state: The policy's state.
        arm: The arm.
        p: A probability.

    Returns:
        phi'(p) and 1 / phi''(p).

    Examples:
        >>> from bothworlds import kit
        >>> tuple(map(float, kit.log_barrier(None, 0, 0.25)))
        (-4.0, 0.0625)
    """
    return -1.0 / p, p * p


@kernel
def tsallis_entropy(state: Any, arm: int, p: Real) -> tuple[Real, Real]:
    """The regulariser phi(p) = -4 sqrt(p), for `ftrl`.

    Args:
        state: The policy's state.
        arm: The arm.
        p: A probability.

    Returns:
        phi'(p) and 1 / phi''(p).

    Examples:
        >>> from bothworlds import kit
        >>> tuple(map(float, kit.tsallis_entropy(None, 0, 0.25)))
        (-4.0, 0.125)
    """
    return -2.0 / sqrt(p), p * sqrt(p)


@kernel
def shannon_entropy(state: Any, arm: int, p: Real) -> tuple[Real, Real]:
    """The regulariser phi(p) = p ln p - p, for `ftrl`. It gives exponential weights.

    Args:
        state: The policy's state.
        arm: The arm.
        p: A probability.

    Returns:
        phi'(p) and 1 / phi''(p).

    Examples:
        >>> from bothworlds import kit
        >>> tuple(map(float, kit.shannon_entropy(None, 0, 0.25)))
        (-1.386..., 0.25)
    """
    return log(p), p


def _make_power_solver(power: int) -> Kernel:
    """Solve p_i = (power / (rate_i (objective_i + multiplier)))^power, with power 1 or 2.

    sum(p)^(-1 / power) is concave and almost linear in the multiplier, so Newton's method on it
    converges monotonically after its first step.
    """

    @kernel
    def solve(state: Any) -> None:
        p, sensitivity, work = state.distribution, state.sensitivity, state.work
        for arm in range(state.arms):
            work[arm] = state.objective[arm] - power / state.rate[arm]
        min_multiplier = -smallest(work)  # below this, some probability exceeds 1
        multiplier = maximum(state.multiplier, min_multiplier)
        mass = 1.0
        for _ in range(MAX_ITERATIONS):
            for arm in range(state.arms):
                root = power / (state.rate[arm] * (state.objective[arm] + multiplier))
                weight = root if power == 1 else root * root
                p[arm], sensitivity[arm] = weight, weight * root * state.rate[arm]
            mass = total(p)
            is_active = abs(mass - 1.0) > SUM_TOLERANCE
            if not any_lane(is_active):
                break
            excess = mass - 1.0 if power == 1 else 2.0 * (sqrt(mass) - 1.0)
            moved = maximum(multiplier + excess * mass / total(sensitivity), min_multiplier)
            multiplier = where(is_active, moved, multiplier)
        state.multiplier = multiplier
        scale = 1.0 / mass
        for arm in range(state.arms):
            p[arm] *= scale

    return solve


@kernel
def _solve_exponential(state: Any) -> None:
    """Solve p_i = exp(-rate_i (objective_i + multiplier)). Equal rates need only normalising.

    ln sum(p) is convex in the multiplier, so Newton's method converges monotonically from 0.
    """
    p, sensitivity, multiplier, mass = state.distribution, state.sensitivity, 0.0, 1.0
    has_unequal_rates = p[0] < 0.0
    for arm in range(1, state.arms):
        has_unequal_rates |= state.rate[arm] != state.rate[0]
    for _ in range(MAX_ITERATIONS):
        for arm in range(state.arms):
            weight = p[arm] = exp(-state.rate[arm] * (state.objective[arm] + multiplier))
            sensitivity[arm] = weight * state.rate[arm]
        mass = total(p)
        is_active = has_unequal_rates & (abs(mass - 1.0) > 1e-12)
        if not any_lane(is_active):
            break
        multiplier += where(is_active, log(mass) * mass / total(sensitivity), 0.0)
    scale = 1.0 / mass
    for arm in range(state.arms):
        p[arm] *= scale
        sensitivity[arm] *= scale


_SPECIAL_SOLVERS: dict[Kernel, Kernel] = {
    log_barrier: _make_power_solver(1),
    tsallis_entropy: _make_power_solver(2),
    shannon_entropy: _solve_exponential,
}
