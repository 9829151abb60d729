"""Kernels for the standard shapes: the box [-1, 1]^d, the unit ball and the simplex.

A policy keeps a centre, and an ellipsoid about it that fits in the shape. It plays a point on the
ellipsoid's surface. The barriers are -sum ln(1 - x_i^2), -ln(1 - |x|^2) and -sum ln x_i.
"""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from bothworlds.continuous.base import TINY, LearnerState
from bothworlds.core.compilation import kernel
from bothworlds.core.maths import smallest, total
from bothworlds.core.primitives import any_lane, derive, maximum, minimum, sqrt, truncate, where
from bothworlds.core.random import normal, uniform
from bothworlds.core.state import Floats, PerArm, Real, Scratch, declare_routine

TOLERANCE = 1e-7  # on Newton's last step; the remaining error is about its square
MAX_ITERATIONS = 100
MAX_SLOPE = 1e12  # of a barrier; points closer to the boundary are indistinguishable


class ShapeState(LearnerState):
    centre: PerArm
    inverse_axes: Scratch  # the reciprocal of each semi-axis of the ellipsoid
    curvature_sum: Real  # the accumulated gradient at x is gradient_sum + curvature_sum x
    normal_vector: Scratch  # of a Householder reflection

    follow_leader: Annotated[Any, declare_routine(Real, Real, Real)]
    map_direction: Annotated[Any, declare_routine()]
    project: Annotated[Any, declare_routine(Real)]


class Shape(NamedTuple):
    """A shape's kernels.

    `follow_leader(state, rate, quadratic, ridge)` sets the centre to the x that minimises
    rate <gradient_sum, x> + quadratic |x|^2 / 2 + barrier(x), and the ellipsoid to that of the
    barrier's Hessian plus `ridge`. `map_direction(state)` computes the point and its probe.
    `project(state, size)` projects the centre on the shape, scaled by `size` about its middle.
    """

    follow_leader: Callable[..., None]
    map_direction: Callable[..., None]
    project: Callable[..., None]
    norm_order: int  # of the norm that bounds the shape: 1, 2, or 0 if clipping suffices


@kernel
def compute_dot(left: PerArm, right: PerArm) -> Real:
    product = 0.0
    for axis in range(len(left)):
        product += left[axis] * right[axis]
    return product


@kernel
def set_point(state: Any) -> None:
    """Compute the point and its trace from a unit direction in the first `dimension` axes."""
    state.map_direction(state)
    if state.detects_drift:
        predicted_change = 0.0
        for axis in range(state.arms):
            centre = state.centre[axis]
            slope = state.gradient_sum[axis] + state.curvature_sum * centre
            predicted_change += slope * (state.point[axis] - centre)
        state.forecast = predicted_change / (state.effective_count + 1.0)


@kernel
def draw_on_sphere(state: Any) -> None:
    key = derive(state.key, state.decisions)
    for axis in range(state.dimension):
        state.direction[axis] = normal(key, axis)
    for axis in range(state.dimension, state.arms):
        state.direction[axis] = 0.0
    scale = 1.0 / sqrt(compute_dot(state.direction, state.direction) + TINY)
    for axis in range(state.dimension):
        state.direction[axis] *= scale
    set_point(state)


@kernel
def draw_on_axis(state: Any) -> None:
    vertex = truncate(uniform(state.key, state.decisions) * (2 * state.dimension))
    sign = where((vertex & 1) == 0, 1.0, -1.0)
    for axis in range(state.arms):
        state.direction[axis] = where((vertex >> 1) == axis, sign, 0.0)
    set_point(state)


@kernel
def set_householder_normal(normal_vector: PerArm, axis: int) -> None:
    """Replace a vector by the normal of the Householder reflection of `axis` onto its line."""
    length = sqrt(compute_dot(normal_vector, normal_vector))
    normal_vector[axis] += where(normal_vector[axis] < 0.0, -length, length)
    scale = sqrt(2.0 / (compute_dot(normal_vector, normal_vector) + TINY))
    for other in range(len(normal_vector)):
        normal_vector[other] *= scale


@kernel
def reflect_vector(normal_vector: PerArm, vector: PerArm) -> None:
    projection = compute_dot(normal_vector, vector)
    for axis in range(len(vector)):
        vector[axis] -= projection * normal_vector[axis]


@kernel
def solve_barrier_equation(linear: Real, quadratic: Real) -> tuple[Real, Real]:
    """Solve quadratic x + 2 x / (1 - x^2) = linear for x in [0, 1). Return x and 1 - x^2.

    The equation is concave in the barrier's slope, so Newton's method converges from any
    lower bound, and the slack is computed without cancellation.
    """
    linear = minimum(linear, quadratic + MAX_SLOPE)
    slope = maximum(linear / (1.0 + 0.5 * quadratic), linear - quadratic)
    active = quadratic > 0.0
    for _ in range(MAX_ITERATIONS):
        if not any_lane(active):
            break
        root = sqrt(1.0 + slope * slope)
        step = (
            root
            * ((linear - slope) * (1.0 + root) - quadratic * slope)
            / (root * (1.0 + root) + quadratic)
        )
        slope = where(active, slope + step, slope)
        active &= step > TOLERANCE * root
    slack = 2.0 / (1.0 + sqrt(1.0 + slope * slope))
    return 0.5 * slope * slack, slack


@kernel
def compute_radial_inverse_axis(distance: Real, slack: Real, ridge: Real) -> Real:
    return sqrt((2.0 + 2.0 * distance * distance) / (slack * slack) + ridge)


@kernel
def follow_leader_in_box(state: Any, rate: Real, quadratic: Real, ridge: Real) -> None:
    for axis in range(state.arms):
        linear = rate * state.gradient_sum[axis]
        distance, slack = solve_barrier_equation(abs(linear), quadratic)
        state.centre[axis] = where(linear > 0.0, -distance, distance)
        state.inverse_axes[axis] = compute_radial_inverse_axis(distance, slack, ridge)


@kernel
def map_direction_in_box(state: Any) -> None:
    for axis in range(state.arms):
        component, inverse_axes = state.direction[axis], state.inverse_axes[axis]
        state.point[axis] = state.centre[axis] + component / inverse_axes
        state.probe[axis] = state.dimension * component * inverse_axes


@kernel
def project_on_box(state: Any, size: Real) -> None:
    for axis in range(state.arms):
        state.centre[axis] = minimum(maximum(state.centre[axis], -size), size)


@kernel
def follow_leader_in_ball(state: Any, rate: Real, quadratic: Real, ridge: Real) -> None:
    length = sqrt(compute_dot(state.gradient_sum, state.gradient_sum))
    distance, slack = solve_barrier_equation(rate * length, quadratic)
    scale, tangential = -distance / (length + TINY), sqrt(2.0 / slack + ridge)
    for axis in range(state.arms):
        state.centre[axis] = scale * state.gradient_sum[axis]
        state.inverse_axes[axis] = tangential
    state.inverse_axes[0] = compute_radial_inverse_axis(distance, slack, ridge)


@kernel
def map_direction_in_ball(state: Any) -> None:
    """The ellipsoid's first axis lies along the radius."""
    for axis in range(state.arms):
        state.point[axis] = state.direction[axis] / state.inverse_axes[axis]
        state.probe[axis] = state.dimension * state.direction[axis] * state.inverse_axes[axis]
        state.normal_vector[axis] = state.centre[axis]
    set_householder_normal(state.normal_vector, 0)
    reflect_vector(state.normal_vector, state.point)
    reflect_vector(state.normal_vector, state.probe)
    reflect_vector(state.normal_vector, state.direction)
    for axis in range(state.arms):
        state.point[axis] += state.centre[axis]


@kernel
def project_on_ball(state: Any, size: Real) -> None:
    scale = minimum(1.0, size / sqrt(compute_dot(state.centre, state.centre) + TINY))
    for axis in range(state.arms):
        state.centre[axis] *= scale


@kernel
def follow_leader_in_simplex(state: Any, rate: Real, quadratic: Real, ridge: Real) -> None:
    """The sum of the weights is convex in the multiplier, so Newton's method converges."""
    min_gradient = smallest(state.gradient_sum)
    multiplier, active = 1.0 - quadratic, quadratic >= 0.0
    for _ in range(MAX_ITERATIONS):
        excess, derivative = -1.0, 0.0
        for axis in range(state.arms):
            linear = minimum(
                rate * (state.gradient_sum[axis] - min_gradient) + multiplier, MAX_SLOPE
            )
            root = sqrt(linear * linear + 4.0 * quadratic)
            component = where(linear > 0.0, 2.0, root - linear) / where(
                linear > 0.0, linear + root, 2.0 * quadratic
            )
            state.centre[axis] = component
            excess, derivative = (
                excess + component,
                derivative + component / root,
            )
        active &= excess > TOLERANCE * TOLERANCE * state.arms
        if not any_lane(active):
            break
        multiplier = where(active, multiplier + excess / derivative, multiplier)
    scale = 1.0 / total(state.centre)
    for axis in range(state.arms):
        component = state.centre[axis] = scale * state.centre[axis]
        state.inverse_axes[axis] = sqrt(1.0 / (component * component) + ridge)


@kernel
def map_direction_in_simplex(state: Any) -> None:
    """First reflect the direction into the plane where the point still sums to 1."""
    for axis in range(state.arms):
        state.normal_vector[axis] = 1.0 / state.inverse_axes[axis]
    set_householder_normal(state.normal_vector, state.dimension)
    reflect_vector(state.normal_vector, state.direction)
    map_direction_in_box(state)


@kernel
def project_on_simplex(state: Any, size: Real) -> None:
    """Michelot's method: subtract one threshold from all weights, and clip at the floor."""
    threshold = smallest(state.centre) - 1.0
    for _ in range(state.arms + 1):
        above, count = -size, TINY
        for axis in range(state.arms):
            above += where(state.centre[axis] > threshold, state.centre[axis], 0.0)
            count += where(state.centre[axis] > threshold, 1.0, 0.0)
        last, threshold = threshold, maximum(threshold, above / count)
        if not any_lane(threshold > last):
            break
    for axis in range(state.arms):
        state.centre[axis] = (
            maximum(state.centre[axis] - threshold, 0.0) + (1.0 - size) / state.arms
        )


@kernel
def convert_point(standard: Floats, table: Floats, norm_order: int, point: Floats) -> None:
    """Convert to user units. `table` has each axis's origin, then scale, minimum and maximum."""
    size, weight_sum, square_sum = len(point), 0.0, 0.0
    for axis in range(size):
        weight_sum += maximum(standard[axis], 0.0)
        square_sum += standard[axis] * standard[axis]
    norm = weight_sum if norm_order == 1 else 1.0
    if norm_order == 2:
        norm = maximum(sqrt(square_sum) * (1 + 1e-12), 1.0)
    for axis in range(size):
        value = table[axis] + table[size + axis] * standard[axis] / norm
        point[axis] = minimum(maximum(value, table[2 * size + axis]), table[3 * size + axis])


BOX = Shape(follow_leader_in_box, map_direction_in_box, project_on_box, 0)
BALL = Shape(follow_leader_in_ball, map_direction_in_ball, project_on_ball, 2)
SIMPLEX = Shape(follow_leader_in_simplex, map_direction_in_simplex, project_on_simplex, 1)
