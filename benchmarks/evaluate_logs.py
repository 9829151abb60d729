"""Simulated logs with known means, and `evaluate`'s results at every look. Not a benchmark."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.special import logsumexp

import bothworlds as bw
from bothworlds.core.compilation import kernel
from bothworlds.core.state import Floats, Integers, State, compile_for_python
from bothworlds.evaluation.accumulation import MIN_PROPENSITY, accumulate_rows
from bothworlds.evaluation.inference import lifts
from bothworlds.evaluation.inference.boundary import compute_sequential_p_value
from bothworlds.evaluation.inference.likelihood import fit_likelihood
from bothworlds.evaluation.inference.sums import (
    ELIGIBLE_ROWS,
    EXPECTED_WW,
    EXPECTED_WWW,
    PLAYS,
    SUM_COUNT,
    WY,
    Sums,
    W,
    divide_or_zero,
)
from bothworlds.evaluation.kernel_calls import call_kernel
from bothworlds.evaluation.off_policy.estimator import ALPHA_FRACTIONS
from bothworlds.evaluation.off_policy.intervals import BETS, WEIGHTED_LOG_PRIOR
from bothworlds.evaluation.off_policy.kernels import MAX_STAKE
from bothworlds.policies.runner import (
    PolicyRunner,
    count_decisions,
    learn_feedback,
    refresh_distribution,
    select_arm,
)

LOOK_INTERVAL = 100


@dataclass
class Run:
    """`means` and `distribution` are rounds x arms."""

    means: np.ndarray
    distribution: np.ndarray
    played: np.ndarray
    rewards: np.ndarray

    @property
    def probabilities(self):
        return self.distribution[np.arange(len(self.played)), self.played]

    def to_frame(self, with_distribution=True):
        columns = {"arm": self.played, "reward": self.rewards, "probability": self.probabilities}
        if with_distribution:
            columns |= {f"p:{arm}": column for arm, column in enumerate(self.distribution.T)}
        return pl.DataFrame(columns)


def repeat_rows(values, round_count):
    return np.broadcast_to(np.asarray(values, float), (round_count, len(values)))


def simulate_split(means, distribution, rng, sigma=0.0):
    """Draw clicks, or with `sigma` orders whose values are lognormal with mean 1."""
    rows = np.arange(len(means))
    if distribution.strides[0]:
        played = (rng.random((len(rows), 1)) > distribution.cumsum(axis=1)[:, :-1]).sum(axis=1)
    else:
        played = np.searchsorted(distribution[0].cumsum()[:-1], rng.random(len(rows)))
    rewards = 1.0 * (rng.random(len(rows)) < means[rows, played])
    if sigma:
        rewards[rewards > 0] = rng.lognormal(-(sigma**2) / 2, sigma, np.count_nonzero(rewards))
    return Run(means, distribution, played, rewards)


class LoggerState(State):
    runner: PolicyRunner
    points: Floats
    outcome_points: Floats
    means: Floats
    distribution: Floats
    played: Integers


@kernel
def play_rounds(state: LoggerState) -> None:
    for row in range(len(state.played)):
        distribution = refresh_distribution(state.runner)
        for other in range(state.arms):
            state.distribution[row * state.arms + other] = distribution[other]
        arm, probability = select_arm(distribution, state.points[row])
        state.played[row] = arm
        loss = 1.0 * (state.outcome_points[row] >= state.means[row * state.arms + arm])
        count_decisions(state.runner, 1)
        learn_feedback(state.runner, arm, loss, probability)


def simulate_policy(means, rng, floor=0.0, policy=None):
    """Run a policy, by default LB-INF-V, on clicks."""
    round_count, arm_count = means.shape
    state = LoggerState(arm_count)
    state.runner = PolicyRunner(arm_count)
    state.runner.load_policy(policy or bw.LBInfV(), floor, 1, late=False)
    state.points, state.outcome_points = rng.random((2, round_count))
    state.means, state.distribution = np.array(means, order="C"), np.empty(means.shape)
    state.played = np.empty(round_count, int)
    compile_for_python(play_rounds)(state.address)
    rewards = 1.0 * (state.outcome_points < means[np.arange(round_count), state.played])
    return Run(means, state.distribution, state.played, rewards)


class Looks:
    """The sums after every `LOOK_INTERVAL` rows, so that one call analyses all looks.

    All arms are always eligible, and the data checks, which can only withhold a winner, are off.
    """

    def __init__(self, run):
        look_count, arm_count = len(run.played) // LOOK_INTERVAL, run.means.shape[1]
        y, cells = run.rewards, np.arange(look_count * arm_count, dtype=np.int32)
        cell_of_row = cells[::arm_count].repeat(LOOK_INTERVAL) + run.played.astype(np.int32)
        totals = np.zeros((len(cells), SUM_COUNT))
        call_kernel(accumulate_rows, cell_of_row, run.probabilities, y, 0.0, cells, totals)
        distribution = run.distribution[:: 1 if run.distribution.strides[0] else LOOK_INTERVAL]
        inverse = 1 / np.maximum(distribution, MIN_PROPENSITY).reshape(look_count, -1, arm_count)
        repeats = LOOK_INTERVAL / inverse.shape[1]
        totals[:, EXPECTED_WW] = repeats * np.einsum("lra->la", inverse).ravel()
        totals[:, EXPECTED_WWW] = repeats * np.einsum("lra,lra->la", inverse, inverse).ravel()
        totals[:, ELIGIBLE_ROWS] = LOOK_INTERVAL
        self.totals = totals.reshape(look_count, arm_count, -1).cumsum(axis=0)
        self.row_counts = LOOK_INTERVAL * np.arange(1, look_count + 1)
        self.means = divide_or_zero(self.totals[..., WY], self.totals[..., W])
        self.run, blocks = run, y.reshape(look_count, -1)
        self.minimum = np.minimum.accumulate(blocks.min(axis=1))
        self.maximum = np.maximum.accumulate(blocks.max(axis=1))
        self.nonzero_fraction = np.count_nonzero(blocks, axis=1).cumsum() / self.row_counts
        self.sums = Sums(list(range(arm_count)), self.totals[-1], bounds=(0, 1), maximum=1.0)
        self.sums.is_binary = bool(((y == 0) | (y == 1)).all())

    def fit_pairs(self, looks, arms, references):
        sums = replace(self.sums, nonzero_count=self.nonzero_fraction[looks] * self.sums.row_count)
        if not sums.is_binary:
            sums.bounds, sums.minimum, sums.maximum = None, self.minimum[looks], self.maximum[looks]
        pair_sums = np.stack([self.totals[looks, arms], self.totals[looks, references]])
        return fit_likelihood(sums, pair_sums)

    def find_winners(self):
        """Return the winning arm at each look, or -1."""
        ranking = np.argsort(-self.means - (self.totals[..., PLAYS] >= 10), axis=1)
        looks, winners = np.arange(len(ranking)), np.full(len(ranking), -1)
        for rank in range(1, ranking.shape[1]):
            pairs = self.fit_pairs(looks, ranking[looks, 0], ranking[looks, rank])
            z_scores = pairs.compute_z_score()
            is_close = z_scores > 2  # the boundary is always higher, and costly to evaluate
            p_values = compute_sequential_p_value(z_scores[is_close], pairs.information[is_close])
            looks = looks[is_close][p_values < 0.05]
        winners[looks] = ranking[looks, 0]
        return winners

    def compute_true_means(self):
        means = self.run.means
        if not means.strides[0]:
            return means[: len(self.row_counts)]
        return means.cumsum(axis=0)[self.row_counts - 1] / self.row_counts[:, None]

    def detect_misses(self, arm):
        """Return whether the absolute and the relative interval against arm 0 ever miss."""
        truth = self.compute_true_means()[:, [arm, 0]].T
        pairs = self.fit_pairs(slice(None), arm, 0)
        # An interval can miss only if one of the means is off by well over one standard error.
        looks = ((pairs.moments.mean - truth) ** 2 >= 2.5 * pairs.moments.variance).any(axis=0)
        intervals = lifts.compute_profile_intervals(self.fit_pairs(looks, arm, 0), 0.05)
        values = np.column_stack([truth[0] - truth[1], truth[0] / truth[1] - 1])[looks]
        return ((values < intervals[..., 0]) | (values > intervals[..., 1])).any(axis=0)


def compute_log_wealth(run, target, value, centre=None):
    """Return the target's log-wealth against `value` after every row, from below and above.

    Without a `centre`, only the played arm's propensity is used.
    """
    weight = (target[run.played] / run.probabilities)[:, None]
    max_weight = (target / run.distribution).max(axis=1)[:, None]
    max_stake = MAX_STAKE / np.maximum(max_weight - 1, 1e-12)
    row_counts, sides = np.arange(1, len(weight) + 1)[:, None], []
    for transform in (lambda x: x, lambda x: 1 - x):
        control = 0 if centre is None else np.minimum(transform(centre), max_stake / BETS)
        scores = control + weight * (transform(run.rewards)[:, None] - control)
        log_wealth = np.log1p(BETS * scores).cumsum(axis=0)
        log_wealth -= row_counts * np.log1p(BETS * np.reshape(transform(value), (-1, 1)))
        sides.append(logsumexp(log_wealth + WEIGHTED_LOG_PRIOR, axis=1))
    return np.array(sides)


def detect_target_miss(run, target, with_distribution):
    """Return whether any row's 95% interval, with any centre, misses the target's average value."""
    truth = (run.means @ target).cumsum() / np.arange(1, len(run.played) + 1)
    return any(
        compute_log_wealth(run, target, truth, centre).max() >= -np.log(fraction * 0.025)
        for centre, fraction in (ALPHA_FRACTIONS if with_distribution else {None: 1}).items()
    )
