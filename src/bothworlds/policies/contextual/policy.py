"""`Contextual`: the recommended contextual policy."""

from dataclasses import dataclass
from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import exp, log, total
from bothworlds.core.primitives import maximum, minimum, sqrt
from bothworlds.core.state import Index, PerArm, Real, Scratch
from bothworlds.policies.base import Rule
from bothworlds.policies.contextual.base import ContextualPolicy
from bothworlds.policies.contextual.change import ChangeState, detect_change, update_level
from bothworlds.policies.contextual.design import build_design
from bothworlds.policies.contextual.features import record_context
from bothworlds.policies.contextual.posterior import (
    compute_gain,
    predict_diagonal_variance,
    predict_mean,
    predict_variance,
    update_posterior,
)
from bothworlds.policies.contextual.shrinkage import discount_evidence, refit_prior

# sqrt(OPTIMISM + ln K) standard errors are added to each of K logits.
OPTIMISM = 1.3
EXACT_VARIANCE_ARMS = 3  # the others' variances are approximated from the diagonal
MAX_ODDS, ODDS_DECAY = 0.2, 20.0

# The floor, as the fraction of traffic that would be uniform if all arms had the same.
MIN_EXPLORATION, MAX_EXPLORATION, TEST_EXPLORATION = 0.001, 0.02, 0.6
EXPLORATION_BUDGET = 0.3  # the floor costs about this many outcome deviations / sqrt(t) a round

FIRST_REFIT, REFIT_GROWTH = 8.0, 1.4
REFIT_INTERVAL_PER_WEIGHT = 0.05  # bounds the cost of refits in a large model
CHANGE_RETENTION = 0.02  # of the evidence, when a change is detected
MAX_LOGIT, MIN_DISPERSION, MIN_MOMENT_RATE = 30.0, 1e-8, 1e-4


class LogisticState(ChangeState):
    effective_count: Real  # of feedbacks, discounted at each change
    next_refit: Real
    variance_ratio: PerArm  # the recent ratio of the exact variance to the diagonal one

    # Moving averages of the reward r, (r - prediction)^2 and r (1 - r).
    mean_reward: Real
    mean_squared_error: Real
    mean_interior: Real

    logit: Scratch
    variance: Scratch
    score: Scratch
    is_exact: Scratch


@kernel
def compute_sigmoid(logit: float) -> float:
    return 1.0 / (1.0 + exp(-minimum(maximum(logit, -MAX_LOGIT), MAX_LOGIT)))


@kernel
def compute_dispersion(state: LogisticState) -> float:
    """Return the outcomes' variance over that of clicks with the same means; 1 for clicks."""
    error = state.mean_squared_error + 1e-300
    return maximum(error / (error + state.mean_interior), MIN_DISPERSION)


@kernel
def score_arms(state: LogisticState) -> int:
    """Fill each arm's logit, its variance and its optimistic score, and return the leader."""
    optimism = sqrt(OPTIMISM + log(float(state.arms)))
    for arm in range(state.arms):
        index = int(state.arm_index[arm])
        state.logit[arm], state.is_exact[arm] = state.level + predict_mean(state, index), 0.0
        state.variance[arm] = state.variance_ratio[arm] * predict_diagonal_variance(state, index)
        state.score[arm] = state.logit[arm] + optimism * sqrt(state.variance[arm])
    for _ in range(min(EXACT_VARIANCE_ARMS, state.arms)):
        best = -1
        for arm in range(state.arms):
            if not state.is_exact[arm] and (best < 0 or state.score[arm] > state.score[best]):
                best = arm
        state.variance[best] = predict_variance(state, int(state.arm_index[best]))
        state.score[best] = state.logit[best] + optimism * sqrt(state.variance[best])
        state.is_exact[best] = 1.0
    leader = 0
    for arm in range(1, state.arms):
        if state.score[arm] > state.score[leader]:
            leader = arm
    return leader


@kernel
def distribute(state: LogisticState) -> None:
    build_design(state)
    leader, p = score_arms(state), state.distribution
    for arm in range(state.arms):
        gap = state.score[leader] - state.score[arm]
        squared_z = gap * gap / (state.variance[arm] + state.variance[leader])
        p[arm] = MAX_ODDS * exp(-ODDS_DECAY * squared_z) if squared_z > 1e-18 else 1.0
        state.prediction[arm] = compute_sigmoid(state.logit[arm])
    reward_variance = maximum(
        state.mean_reward * (1.0 - state.mean_reward) - state.mean_interior, 0.0
    )
    budget, scale = (
        EXPLORATION_BUDGET * sqrt(reward_variance / (state.rounds + 1.0)),
        1.0 / total(p),
    )
    for arm in range(state.arms):
        gap = maximum(state.prediction[leader] - state.prediction[arm], 1e-300)
        exploration = minimum(maximum(budget / gap, MIN_EXPLORATION), MAX_EXPLORATION)
        floor = (TEST_EXPLORATION if state.is_testing else exploration) / state.arms
        p[arm] = maximum(p[arm] * scale - floor, 0.0)
        state.score[arm] = floor
    scale = (1.0 - total(state.score)) / total(p)
    for arm in range(state.arms):
        p[arm] = state.score[arm] + scale * p[arm]


@kernel
def find_mode(mean: float, variance: float, reward: float) -> float:
    """Solve z = mean + variance (reward - sigmoid(z)) by Newton's method, with bisection."""
    low, high, z = mean + variance * (reward - 1.0), mean + variance * reward, mean
    for _ in range(100):
        p = compute_sigmoid(z)
        excess = z - mean - variance * (reward - p)
        step = excess / (1.0 + variance * p * (1.0 - p))
        if abs(step) < 1e-3:
            return z - step
        low, high = (low, z) if excess > 0.0 else (z, high)
        is_safe = low < z - step < high and abs(step) < 0.5 * (high - low) + 1.0
        z = z - step if is_safe else 0.5 * (low + high)
    return z


@kernel
def learn(state: LogisticState, arm: Index, loss: Real, probability: Real) -> None:
    record_context(state)
    build_design(state)
    reward, dispersion = 1.0 - loss, compute_dispersion(state)
    logit = best_logit = state.level + predict_mean(state, arm)
    for other in range(state.arms):
        best_logit = maximum(best_logit, state.level + predict_mean(state, other))

    # A Laplace update, with the likelihood expanded at the posterior mode of the arm's logit.
    variance = compute_gain(state, arm)
    ratio = variance / predict_diagonal_variance(state, arm)
    state.variance_ratio[arm] += 0.1 * (ratio - state.variance_ratio[arm])
    mode = find_mode(logit, variance / dispersion, reward)
    fitted = compute_sigmoid(mode)
    weight = fitted * (1.0 - fitted) / dispersion
    update_posterior(state, arm, variance, (mode - logit) * (1.0 / variance + weight), weight)

    rate, error = (
        maximum(3.0 / (state.rounds + 10.0), MIN_MOMENT_RATE),
        reward - compute_sigmoid(logit),
    )
    state.mean_reward += rate * (reward - state.mean_reward)
    state.mean_squared_error += rate * (error * error - state.mean_squared_error)
    state.mean_interior += rate * (reward * loss - state.mean_interior)

    unit = sqrt(
        dispersion / maximum(4.0 * state.mean_reward * (1.0 - state.mean_reward), dispersion)
    )
    scale, information = unit / dispersion, weight * unit * unit
    update_level(state, scale * (reward - fitted), information, unit)
    excess = reward - 0.5 * (compute_sigmoid(logit) + compute_sigmoid(best_logit))
    if detect_change(state, arm, (best_logit - logit) / unit, scale * excess, information):
        for other in range(state.arms):
            discount_evidence(state, other, CHANGE_RETENTION)
        state.effective_count *= CHANGE_RETENTION
        state.next_refit = maximum(state.effective_count * REFIT_GROWTH, FIRST_REFIT)
    state.effective_count += 1.0
    if state.effective_count >= state.next_refit:
        min_interval = REFIT_INTERVAL_PER_WEIGHT * state.arms * state.used_columns
        state.next_refit = maximum(
            state.effective_count * REFIT_GROWTH, state.effective_count + min_interval
        )
        refit_prior(state, dispersion)


@dataclass(frozen=True)
class Contextual(ContextualPolicy):
    """The recommended contextual policy. It needs no feature scaling and has no parameters.

    Each arm's mean reward is a Bayesian logistic regression on the features and on nonlinear
    functions of them. A hierarchical prior shares weights between the arms and shrinks irrelevant
    features. Of K arms, each scores its logit plus sqrt(1.3 + ln K) standard errors, and one whose
    score is z standard errors below the best has odds 0.2 exp(-20 z^2). Each arm also has a floor
    between 0.1% / K and 2% / K, which is lower the more that exploring it is predicted to cost.
    A shared level follows seasonality, and a detected change of the best arms discounts the past.

    It has no regret bound; its regret is measured.

    Examples:
        >>> import bothworlds as bw
        >>> bandit = bw.Bandit(["a", "b"], bw.Contextual())
        >>> decision = bandit.choose(context={"device": "phone", "age": 31})
        >>> bandit.update(decision, reward=1)
        >>> decision.context
        {'device': 'phone', 'age': 31}
    """

    name = "contextual"
    flexible = True

    def rule(self) -> Rule:
        return Rule(LogisticState, distribute, learn)

    def start(self, state: Any) -> None:
        super().start(state)
        state.allocate_shrinkage()
        state.variance_ratio, state.next_refit = 1.0, FIRST_REFIT
        state.mean_reward, state.mean_squared_error = 0.5, 0.1

    def initialize_arm(self, state: Any, arm: int, leader: int) -> None:
        """Give a new arm the shared weights, with enough variance to be explored."""
        state.initialize_weights(arm)
