"""The parts of a point policy: parameters, a state, and kernels that update the state.

A state's "arms" are the coordinates of the domain's standard form. Each policy estimates a
gradient as `(loss - baseline) * probe`, where the probe vector is sampled with the point.
"""

import dataclasses
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, NamedTuple

from bothworlds.core.compilation import kernel
from bothworlds.core.primitives import maximum, minimum, sqrt, where
from bothworlds.core.scale import Scale
from bothworlds.core.state import (
    Count,
    Index,
    Option,
    PerArm,
    Real,
    Scratch,
    Setting,
    State,
    declare_routine,
)
from bothworlds.core.validation import whole_number
from bothworlds.policies.base import BasePolicy

HALF_RANGE = 0.5  # the theorems' C: the largest distance of a loss in [0, 1] from 1/2
BASELINE_MEMORY = 8.0  # rounds; a trade-off between lag and variance
MIN_MEMORY = 10
MEMORY_PER_DELAY = 20  # with less, the steps of one batch would overshoot
NO_BASELINE = -1.0
TRACE = ("probe", "drawn_baseline", "direction", "forecast")
TINY = 1e-300

# Drift detection, tuned by simulation.
WINDOW_FRACTION = 0.25
MIN_WINDOW = 20.0
DRIFT_THRESHOLD = 1.0  # the score at which forgetting starts
DECAY_PER_SCORE = 1.25  # decay over one window, per unit of score above the threshold


class LearnerState(State):
    key: Index
    decisions: Count
    feedbacks: Count
    solved: Option  # whether `distribute` reflects all feedback

    # The trace of a decision, which is restored before its delayed feedback is applied.
    point: Scratch
    probe: Scratch
    drawn_baseline: Real
    direction: Scratch  # the offset from the centre, whitened
    forecast: Real  # the residual that the accumulated gradients predict
    action: Index  # in a finite domain

    gradient_sum: PerArm
    baseline: Real
    effective_count: Real  # the discounted number of feedbacks
    mean_delay: Real
    decay_rate: Real  # one over the memory
    square_sum: Real  # of the residuals, loss - baseline
    max_square: Real

    trend: PerArm  # the discounted sum of prediction error x direction
    null_trend: Real  # its expected squared length without drift
    trend_weight: Real  # the same, for prediction errors of size 1

    dimension: Option
    detects_drift: Option  # whether drift detection sets `decay_rate`
    adaptive: Option
    rate: Setting  # the learning rate; if adaptive, the rate times the residuals' root sum square
    max_step: Setting  # if adaptive, the maximum of rate x residual
    retention: Real  # the discount factor for the current feedback

    distribute: Annotated[Any, declare_routine()]
    draw: Annotated[Any, declare_routine()]
    learn: Annotated[Any, declare_routine(Real)]


class PointRule(NamedTuple):
    """A point policy's state class and kernels.

    `distribute(state)` computes the sampling distribution, and changes nothing that is learned.
    `draw(state)` writes the point and the fields in `trace`. `learn(state, residual)` reads those.
    """

    state: type[LearnerState]
    distribute: Callable[..., None]
    draw: Callable[..., None]
    learn: Callable[..., None]
    trace: tuple[str, ...] = TRACE


@kernel
def refresh_distribution(state: LearnerState) -> None:
    if not state.solved:
        state.distribute(state)
        state.solved = 1


@kernel
def choose_point(state: LearnerState) -> None:
    refresh_distribution(state)
    state.draw(state)
    state.drawn_baseline = state.baseline
    state.decisions += 1


@kernel
def learn_loss(state: LearnerState, loss: Real, delay: int) -> None:
    """Apply the loss of a decision that has had `delay` later decisions.

    The baseline is fixed before the decision, so it adds no bias, even if feedback arrives sorted
    by outcome. Only the decisions made before the first feedback use a later baseline.
    """
    if state.adaptive and state.feedbacks == 0:
        state.baseline = loss
    has_no_baseline = state.drawn_baseline == NO_BASELINE
    residual = loss - where(has_no_baseline, state.baseline, state.drawn_baseline)
    state.feedbacks += 1
    if state.adaptive:
        update_statistics(state, loss, residual, delay)
    if state.detects_drift:
        detect_drift(state, residual)
    state.learn(state, residual)
    state.solved = 0


@kernel
def update_statistics(state: LearnerState, loss: Real, residual: Real, delay: int) -> None:
    min_memory = maximum(MIN_MEMORY, MEMORY_PER_DELAY * state.mean_delay)
    state.retention = 1.0 - minimum(state.decay_rate, 1.0 / min_memory)
    state.effective_count = state.retention * state.effective_count + 1.0
    capped_delay = minimum(delay, state.effective_count)  # limits the effect of one outlier
    state.mean_delay += (capped_delay - state.mean_delay) / state.effective_count
    state.square_sum = state.retention * state.square_sum + residual * residual
    state.max_square = maximum(state.retention * state.max_square, residual * residual)
    sample_count = minimum(state.feedbacks, BASELINE_MEMORY * (1.0 + state.mean_delay))
    state.baseline += (loss - state.baseline) / sample_count


@kernel
def detect_drift(state: LearnerState, residual: Real) -> None:
    """Set `decay_rate` from the alignment of recent prediction errors with their directions.

    Without drift they cancel, and the score is approximately standard normal. The window is
    proportional to `effective_count`, so false alarms do not change the exponent of the regret.
    """
    prediction_error = residual - state.forecast
    window = MIN_WINDOW * (1.0 + state.mean_delay) + WINDOW_FRACTION * state.effective_count
    retention, squared_trend, squared_length = state.retention * (1.0 - 1.0 / window), 0.0, 0.0
    for axis in range(state.arms):
        component = state.direction[axis]
        trend = state.trend[axis] = retention * state.trend[axis] + prediction_error * component
        squared_trend += trend * trend
        squared_length += component * component
    # The forecast's error is proportional to the residuals, even without noise.
    square = maximum(residual * residual, prediction_error * prediction_error)
    state.null_trend = retention * retention * state.null_trend + square * squared_length
    state.trend_weight = retention * retention * state.trend_weight + squared_length
    # With rare events, a window can contain no non-zero residual.
    expected_trend = state.trend_weight * state.square_sum / state.effective_count
    null_trend = maximum(state.null_trend, expected_trend) + TINY
    score = (squared_trend / null_trend - 1.0) * sqrt(0.5 * state.dimension)
    state.decay_rate = DECAY_PER_SCORE * maximum(0.0, score - DRIFT_THRESHOLD) / window


@kernel
def compute_learning_rate(state: Any) -> Real:
    if not state.adaptive:
        return state.rate
    reserve = state.rate / state.max_step
    squares = state.square_sum + reserve * reserve * state.max_square
    return where(squares > 1e-60, state.rate / sqrt(squares), 0.0)


@kernel
def add_gradient(state: Any, residual: Real) -> None:
    for axis in range(state.arms):
        state.gradient_sum[axis] = (
            state.retention * state.gradient_sum[axis] + residual * state.probe[axis]
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class PointPolicy(BasePolicy):
    """The base class of policies whose actions are points.

    Args:
        tuning: "adaptive" subtracts a running mean from each loss and scales its steps by the
            residuals, so loose bounds cost nothing. "theorem" is the published rule.
        horizon: The number of rounds, required by and only used with "theorem".
        memory: With "adaptive", forget over about this many rounds instead of detecting drift.
    """

    tuning: str = "adaptive"
    horizon: int | None = None
    memory: int | None = None

    finite: ClassVar[bool] = False  # whether it plays a list of actions or a convex set
    theorem_required: ClassVar[tuple[str, ...]] = ("horizon",)
    theorem_only: ClassVar[tuple[str, ...]] = ("horizon",)

    def __post_init__(self) -> None:
        if self.tuning not in ("adaptive", "theorem"):
            raise ValueError(f'tuning must be "adaptive" or "theorem", not {self.tuning!r}')
        for name, minimum_value in (("horizon", 2), ("memory", MIN_MEMORY)):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, whole_number(name, value, minimum_value))
        if self.tuning == "adaptive":
            if present := [name for name in self.theorem_only if getattr(self, name) is not None]:
                raise ValueError(f'{present[0]} is used only with tuning="theorem"')
        elif self.memory is not None:
            raise ValueError('memory is used only with tuning="adaptive"')
        elif missing := [name for name in self.theorem_required if getattr(self, name) is None]:
            raise ValueError(f'{self.name} with tuning="theorem" needs {" and ".join(missing)}')

    def get_rule(self) -> PointRule:
        raise NotImplementedError

    def start(self, state: Any, domain: Any, span: float) -> None:
        """Set the settings and initial values. `span` is the width of the user's bounds."""
        raise NotImplementedError

    def regret_bound(self, domain: Any, bounds: tuple[float, float] = (0, 1)) -> float:
        """Evaluate the theorem's bound on the expected regret at the horizon.

        Args:
            domain: The set of actions.
            bounds: The range of the outcomes.

        Returns:
            The bound, in the units of `bounds`.

        Raises:
            ValueError: If `tuning` is not "theorem", or the policy does not support `domain`.

        Examples:
            >>> import bothworlds as bw
            >>> round(bw.SCRiBLe(tuning="theorem", horizon=100_000).regret_bound(bw.Ball([0, 0])))
            3036
        """
        self.check_domain(domain)
        if self.horizon is None:
            raise ValueError('a regret bound is proven only for tuning="theorem"')
        span = Scale.from_bounds(bounds).span
        return span * min(self.horizon, self._compute_bound(domain, span, self.horizon))

    def _compute_bound(self, domain: Any, span: float, horizon: int) -> float:
        """Return the bound for losses in [0, 1]."""
        raise NotImplementedError

    def check_domain(self, domain: Any) -> None:
        if self.finite and not domain.finite:
            raise ValueError(f"{self.name} chooses among Actions(features), not in {domain}")
        if domain.finite and not self.finite:
            raise ValueError(f"{self.name} needs a Box, Ball or Simplex; for Actions, use Exp2")

    def create_state(self, domain: Any, span: float, width: int = 1) -> Any:
        """Return an initialised state, with its kernels compiled."""
        rule = self.get_rule()
        state = rule.state(domain.coordinates, width)
        state.dimension, state.adaptive = domain.dimension, self.tuning == "adaptive"
        state.baseline = NO_BASELINE if state.adaptive else HALF_RANGE
        state.retention, state.decay_rate = 1.0, 1 / self.memory if self.memory else 0.0
        state.detects_drift = state.adaptive and not self.memory
        state.distribute, state.draw, state.learn = (
            rule.distribute,
            rule.draw,
            rule.learn,
        )
        self.start(state, domain, span)
        return state

    @staticmethod
    def _format_parameter(value: Any) -> str:
        return f"{value:g}" if isinstance(value, float) else str(value)  # in resume manifests
