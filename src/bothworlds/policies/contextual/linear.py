"""LinUCB, LinTS and SquareCB: published rules on a ridge regression for each arm.

The regression is on an intercept, standardised numbers and one-hot levels. For an arm with design
vectors x and rewards r in [0, 1], A = I + sum x x' and the weights are A^-1 sum r x.
"""

from dataclasses import dataclass
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import total
from bothworlds.core.primitives import sqrt
from bothworlds.core.state import Floats, Index, Real, Scratch, Setting
from bothworlds.core.validation import number_in
from bothworlds.policies.base import Rule
from bothworlds.policies.contextual.base import ContextualPolicy
from bothworlds.policies.contextual.design import build_design
from bothworlds.policies.contextual.features import FeatureState, record_context
from bothworlds.policies.contextual.posterior import (
    compute_gain,
    predict_mean,
    predict_variance,
    update_posterior,
)
from bothworlds.policies.gaussian_thompson import HALF_RANGE, compute_densities, compute_origin
from bothworlds.policies.solvers.index_rules import select_min_index
from bothworlds.policies.solvers.quadrature import QuadratureState, make_argmax_integrator


class RidgeState(FeatureState):
    exploration: Setting  # alpha, or the scale of gamma
    epsilon: Setting  # 0, for `select_min_index`


class LinTSState(RidgeState):
    """Has the fields of `QuadratureState` too."""

    lower: Scratch
    upper: Scratch
    above: Scratch
    inside: Scratch
    won: Scratch
    panels_per_range: Setting
    table: Floats
    at_nodes: Floats


@kernel
def learn_ridge(state: RidgeState, arm: Index, loss: Real, probability: Real) -> None:
    record_context(state)
    build_design(state)
    residual = 1.0 - loss - predict_mean(state, arm)
    update_posterior(state, arm, compute_gain(state, arm), residual, 1.0)


@kernel
def predict_rewards(state: RidgeState) -> None:
    build_design(state)
    for arm in range(state.arms):
        state.prediction[arm] = predict_mean(state, int(state.arm_index[arm]))


@kernel
def compute_width(state: RidgeState, arm: int) -> float:
    """Return alpha sqrt(x' A^-1 x)."""
    return state.exploration * sqrt(predict_variance(state, int(state.arm_index[arm])))


@kernel
def distribute_lin_ucb(state: RidgeState) -> None:
    predict_rewards(state)
    for arm in range(state.arms):
        state.distribution[arm] = -(state.prediction[arm] + compute_width(state, arm))
    select_min_index(state)


@kernel
def compute_ranges(state: LinTSState) -> None:
    predict_rewards(state)
    for arm in range(state.arms):
        mean, radius = state.prediction[arm], HALF_RANGE * compute_width(state, arm)
        state.lower[arm], state.upper[arm] = mean - radius, mean + radius


distribute_lin_ts = make_argmax_integrator(
    bound=compute_ranges, centre=compute_origin, densities=compute_densities
)


@kernel
def distribute_square_cb(state: RidgeState) -> None:
    predict_rewards(state)
    best, p = 0, state.distribution
    for arm in range(state.arms):
        if state.prediction[arm] > state.prediction[best]:
            best = arm
    gamma = state.exploration * sqrt(state.arms * (state.rounds + 1.0))
    for arm in range(state.arms):
        p[arm] = 1.0 / (state.arms + gamma * (state.prediction[best] - state.prediction[arm]))
    p[best] += 1.0 - total(p)


@dataclass(frozen=True)
class RidgePolicy(ContextualPolicy):
    flexible = True

    def _start_ridge(self, state: Any, exploration: float) -> None:
        super().start(state)
        state.allocate_features(is_nonlinear=False)
        state.exploration = exploration

    def initialize_arm(self, state: Any, arm: int, leader: int) -> None:
        state.initialize_weights(arm)


@dataclass(frozen=True)
class LinUCB(RidgePolicy):
    """LinUCB with disjoint linear models: play the largest prediction + alpha sqrt(x' A^-1 x).

    It is deterministic apart from ties, so off-policy evaluation of its log needs a `floor`.
    Features are encoded and standardised online, which the paper leaves to the user.

    Args:
        alpha: The width of the confidence bound.

    Raises:
        ValueError: If `alpha` is negative.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.LinUCB(alpha=0.25))
        lin-ucb:alpha=0.25
    """

    alpha: float = 1.0

    name = "lin-ucb"
    reference = (
        "Li, Chu, Langford and Schapire. A Contextual-Bandit Approach to Personalized News "
        "Article Recommendation. WWW 2010."
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "alpha", number_in("alpha", self.alpha, 0, 1e6))

    def rule(self) -> Rule:
        return Rule(RidgeState, distribute_lin_ucb, learn_ridge)

    def start(self, state: Any) -> None:
        self._start_ridge(state, self.alpha)


@dataclass(frozen=True)
class LinTS(RidgePolicy):
    """Linear Thompson sampling: draw each arm's weights from Normal(weights, alpha^2 A^-1).

    It plays the largest sampled prediction. Propensities are computed by quadrature. Each arm has
    its own model, and features are encoded and standardised online.

    Args:
        alpha: The scale of the posterior's standard deviation.

    Raises:
        ValueError: If `alpha` is not positive.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.LinTS(alpha=0.1))
        lin-ts:alpha=0.1
    """

    alpha: float = 1.0

    name = "lin-ts"
    reference = (
        "Agrawal and Goyal. Thompson Sampling for Contextual Bandits with Linear Payoffs. "
        "ICML 2013."
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "alpha", number_in("alpha", self.alpha, 1e-6, 1e6))

    def rule(self) -> Rule:
        return Rule(LinTSState, distribute_lin_ts, learn_ridge)

    def start(self, state: Any) -> None:
        self._start_ridge(state, self.alpha)
        QuadratureState.allocate(state)


@dataclass(frozen=True)
class SquareCB(RidgePolicy):
    """SquareCB: inverse gap weighting of a square-loss regressor's predictions.

    An arm whose predicted reward is g below the best gets probability 1 / (K + gamma g), and the
    best arm gets the rest. In round t, gamma = gamma_scale sqrt(K t). If the mean rewards are
    linear in the features, regret is of order sqrt(K T R), where R is the regressor's regret.

    Args:
        gamma_scale: Larger values explore less.

    Raises:
        ValueError: If `gamma_scale` is negative.

    Examples:
        >>> import bothworlds as bw
        >>> print(bw.SquareCB(gamma_scale=3))
        square-cb:gamma_scale=3.0
    """

    gamma_scale: float = 10.0

    name = "square-cb"
    reference = (
        "Foster and Rakhlin. Beyond UCB: Optimal and Efficient Contextual Bandits with "
        "Regression Oracles. ICML 2020."
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "gamma_scale", number_in("gamma_scale", self.gamma_scale, 0, 1e12))

    def rule(self) -> Rule:
        return Rule(RidgeState, distribute_square_cb, learn_ridge)

    def start(self, state: Any) -> None:
        self._start_ridge(state, self.gamma_scale)
