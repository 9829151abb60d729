"""LB-INF-V's distribution by Newton's method. Its arithmetic is part of `GuardedV1`, and frozen."""

from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import log, smallest, total
from bothworlds.core.primitives import any_lane, maximum, minimum, where
from bothworlds.core.state import Real
from bothworlds.policies.lb_inf_v import get_learning_rate
from bothworlds.policies.solvers.ftrl import make_distribute
from bothworlds.policies.solvers.halley import make_bisection_solver

MAX_ITERATIONS = 100
STEP_TOLERANCE = 1e-4  # relative; the error after such a step is about its square
MAX_STEP = 0.7  # of the distance to 0 or 1


@kernel
def differentiate_barrier(state: Any, arm: int, p: Real) -> tuple[Real, Real]:
    rest, square = 1.0 - p, p * p
    return 1.0 - 1.0 / p - state.gamma * log(rest), square * rest / (rest + state.gamma * square)


bisect = make_bisection_solver(differentiate_barrier)


@kernel
def solve_newton(state: Any) -> None:
    p, sensitivity, work = state.distribution, state.sensitivity, state.work
    is_active = p[0] >= 0.0
    for _ in range(MAX_ITERATIONS):
        for arm in range(state.arms):
            slope, inverse_hessian = differentiate_barrier(state, arm, p[arm])
            rate = state.rate[arm]
            sensitivity[arm] = where(is_active, rate * inverse_hessian, sensitivity[arm])
            work[arm] = (rate * state.objective[arm] + slope) * inverse_hessian
        level = (total(work) + (state.slate - total(p))) / total(sensitivity)
        for arm in range(state.arms):
            below, above = p[arm], 1.0 - p[arm]
            step = sensitivity[arm] * level - work[arm]
            step = minimum(maximum(step, -MAX_STEP * below), MAX_STEP * above)
            moved = minimum(below + step, 1.0 - 1e-15)
            work[arm] = STEP_TOLERANCE * minimum(below, above + 1e-11) - abs(moved - below)
            p[arm] = where(is_active, moved, below)
        is_active &= smallest(work) < 0.0
        if not any_lane(is_active):
            return
    bisect(state, is_active)


distribute_as_lb_inf_v = make_distribute(solve_newton, get_learning_rate)
