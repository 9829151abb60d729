"""The FTRL solver for any regulariser: Halley's method, warm-started at the last distribution.

At the minimum, phi'(p_i) = rate_i (level - objective_i), where the level makes the sum right. An
iteration linearises these equations to find the level, and so each arm's Newton step x. It then
moves p by x / (1 - curvature x / p), with curvature = -p phi''' / (2 phi''). That is exact for a
log barrier and has a third-order error otherwise, so one feedback usually takes two iterations.
"""

from collections.abc import Callable
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import ONE_BITS, exp, log, total
from bothworlds.core.primitives import any_lane, bits_to_float, fma, maximum, minimum, sqrt, where
from bothworlds.core.state import Real

type Kernel = Callable[..., Any]

MAX_ITERATIONS = 100
TOLERANCE = 4e-8  # on the estimated relative error of a probability
MIN_PROBABILITY, MAX_PROBABILITY = 1e-150, 1.0 - 1e-15  # the square of the first is not subnormal
MAX_FACTOR = 100.0  # by which one Halley step can change p or 1 - p
MIN_REFINED_ARMS, MAX_REFINEMENTS, REFINED_STEP = 32, 3, 0.02
DIFFERENCE_STEP = 2.0**-20


def make_halley_solver(regulariser: Kernel, curvature: Kernel | None) -> Kernel:
    """Build `solve(state)`.

    `curvature(state, arm, p)` is for a regulariser that is close to a log barrier at 0. Without it,
    the curvature is a finite difference, and steps of more than 100% follow a power law.
    """
    is_barrier = curvature is not None
    compute_curvature = curvature or _make_numerical_curvature(regulariser)
    take_large_steps = _make_large_stepper(regulariser)
    bisect = make_bisection_solver(regulariser)

    @kernel
    def linearise_arm(state: Any, arm: int, runs: Any) -> None:
        """Fill the fields, so that Newton's method moves p to sensitivity level - work."""
        p, rate = state.distribution[arm], state.rate[arm]
        slope, inverse_hessian = regulariser(state, arm, p)
        state.step_curvature[arm] = compute_curvature(state, arm, p)
        state.sensitivity[arm] = where(runs, rate * inverse_hessian, state.sensitivity[arm])
        state.work[arm] = fma(fma(rate, state.objective[arm], slope), inverse_hessian, -p)

    @kernel
    def linearise_arms(state: Any, runs: Any) -> Real:
        for arm in range(state.arms):
            linearise_arm(state, arm, runs)
        return _compute_level(state)

    @kernel
    def refine_arms(state: Any, level: Real) -> Real:
        """Move only the few arms with large steps, which saves an iteration over all of them."""
        for arm in range(state.arms):
            for _ in range(MAX_REFINEMENTS):
                step = _compute_newton_step(state, arm, level)
                is_large = abs(step) > REFINED_STEP * state.distribution[arm]
                if not any_lane(is_large):
                    break
                _take_halley_step(state, arm, level, is_large)
                linearise_arm(state, arm, is_large)
        return _compute_level(state)

    @kernel
    def solve(state: Any) -> None:
        p, sensitivity = state.distribution, state.sensitivity
        # A converged run is frozen, so that other runs cannot change its result.
        is_active, level = p[0] >= 0.0, linearise_arms(state, True)
        if is_barrier and state.arms >= MIN_REFINED_ARMS:
            level = refine_arms(state, level)
        elif is_barrier:  # the first iteration is rarely the last, so it skips the error estimate
            for arm in range(state.arms):
                _take_halley_step(state, arm, level, True)
                linearise_arm(state, arm, True)
            level = _compute_level(state)
        for _ in range(MAX_ITERATIONS):
            if is_barrier:
                is_active &= _take_halley_steps(state, level, is_active)
            else:
                is_far = is_active & _detect_large_steps(state, level)
                if any_lane(is_far):
                    take_large_steps(state, level, is_far)
                is_active &= _take_halley_steps(state, level, is_active & ~is_far) | is_far
            if not any_lane(is_active):
                break
            level = linearise_arms(state, is_active)
        correction = (state.slate - total(p)) / total(sensitivity)  # of second order in the steps
        for arm in range(state.arms):
            p[arm] = _clip_probability(fma(sensitivity[arm], correction, p[arm]))
        if any_lane(is_active):
            bisect(state, is_active)

    return solve


def _make_numerical_curvature(regulariser: Kernel) -> Kernel:
    @kernel
    def compute_curvature(state: Any, arm: int, p: Real) -> Real:
        below = regulariser(state, arm, p * (1.0 - DIFFERENCE_STEP))[1]
        return (1.0 - below / regulariser(state, arm, p)[1]) * (0.5 / DIFFERENCE_STEP)

    return compute_curvature


@kernel
def _clip_probability(p: Real) -> Real:
    return minimum(maximum(p, MIN_PROBABILITY), MAX_PROBABILITY)


@kernel
def _compute_level(state: Any) -> Real:
    return (total(state.work) + state.slate) / total(state.sensitivity)


@kernel
def _compute_newton_step(state: Any, arm: int, level: Real) -> Real:
    return fma(state.sensitivity[arm], level, -state.work[arm]) - state.distribution[arm]


@kernel
def _take_halley_step(state: Any, arm: int, level: Real, runs: Any) -> Real:
    """Move one arm in `runs`, and return the estimated relative error of its new probability."""
    p, curvature = state.distribution[arm], state.step_curvature[arm]
    step, low = _compute_newton_step(state, arm, level), p * (1 / MAX_FACTOR)
    relative = step / maximum(fma(-curvature, step, p), low)
    target = maximum(fma(p, relative, p), low)
    moved = minimum(target, low + (MAX_PROBABILITY - 1 / MAX_FACTOR))
    state.distribution[arm] = where(runs, moved, p)
    state.sensitivity[arm] *= where(runs, maximum(fma(2.0 * curvature, relative, 1.0), 0.5), 1.0)
    coefficient = fma(abs(1.0 - curvature), 1.0 + abs(curvature), 0.02)
    return fma(coefficient * abs(relative), relative * relative, target - moved)


@kernel
def _take_halley_steps(state: Any, level: Real, runs: Any) -> Any:
    """Move every arm in `runs`, and return whether some error exceeds TOLERANCE."""
    is_inaccurate = level != level
    for arm in range(state.arms):
        is_inaccurate |= _take_halley_step(state, arm, level, runs) > TOLERANCE
    return is_inaccurate


@kernel
def _detect_large_steps(state: Any, level: Real) -> Any:
    """Return whether some step exceeds 100%, after cancelling those below MIN_PROBABILITY."""
    is_far = level != level
    for arm in range(state.arms):
        p, step = state.distribution[arm], _compute_newton_step(state, arm, level)
        is_pinned = (p < 2 * MIN_PROBABILITY) & (step < 0.0)
        state.work[arm] += where(is_pinned, step, 0.0)
        is_far |= (abs(step) > p) & ~is_pinned
    return is_far


def _make_large_stepper(regulariser: Kernel) -> Kernel:
    @kernel
    def take_large_steps(state: Any, level: Real, runs: Any) -> None:
        """Move the distribution in `runs` as if phi' were -p^-k, with k from the curvature."""
        # Some arm has at least the mean probability, and without slates none exceeds 1.
        low = high = 1e300
        for arm in range(state.arms):
            objective, scale = state.objective[arm], 1.0 / state.rate[arm]
            mean_slope = regulariser(state, arm, state.slate / state.arms)[0]
            low = minimum(low, fma(scale, mean_slope, objective))
            high = minimum(high, fma(scale, regulariser(state, arm, MAX_PROBABILITY)[0], objective))
        level = maximum(minimum(level, high) if state.slate == 1 else level, low)
        for arm in range(state.arms):
            p, power = state.distribution[arm], fma(2.0, state.step_curvature[arm], -1.0)
            step = _compute_newton_step(state, arm, level) / p
            step = where(power < -0.5, maximum(step, -1.0), step)  # a barrier at 1 dominates
            power = maximum(power, 1e-9)
            base = fma(-power, step, 1.0)
            moved = maximum(p * exp(-log(maximum(base, 1e-12)) / power), 1e-9 * p * p)
            moved = where(base > 1e-12, moved, sqrt(p))  # past the pole, bisect ln p
            moved = minimum(moved, 1.0 - (1.0 - p) * (1 / MAX_FACTOR))
            state.distribution[arm] = where(runs, _clip_probability(moved), p)

    return take_large_steps


def make_bisection_solver(regulariser: Kernel) -> Kernel:
    """Build the slow fallback, which always converges. It solves only the given runs."""

    @kernel
    def solve_by_bisection(state: Any, runs: Any) -> None:
        p = state.distribution
        low, high = -1e18, 1e18
        for _ in range(128):
            level = 0.5 * (low + high)
            mass = 0.0
            for arm in range(state.arms):
                target = state.rate[arm] * (level - state.objective[arm])
                bits = 0  # positive floats are ordered as their bits are
                for bit in range(61, -1, -1):
                    trial = bits | (1 << bit)
                    is_below = regulariser(state, arm, bits_to_float(trial))[0] <= target
                    bits = where(is_below & (trial < ONE_BITS), trial, bits)
                p[arm] = where(runs, maximum(bits_to_float(bits), MIN_PROBABILITY), p[arm])
                mass += p[arm]
            is_above = mass > state.slate
            low, high = where(is_above, low, level), where(is_above, level, high)

    return solve_by_bisection
