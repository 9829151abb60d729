"""Families of random non-stationary environments.

A generator takes initial mean rewards, the horizon and a random generator. It returns rows of
means and the rounds at which the second and later rows hold. Means are linear in between.
"""

import numpy as np

import bothworlds as bw

MAX_MEAN = 0.99


def make_piecewise(rows, change_points):
    knots = [point + offset for point in change_points for offset in (0, 1)]
    return np.repeat(rows, 2, axis=0)[:-1], knots


def make_evenly_spaced(rows, horizon):
    return rows, np.linspace(0, horizon, len(rows))[1:]


def promote_suboptimal_arm(means, rng):
    promoted, mean = means.copy(), min(means.max() + rng.uniform(0.3, 1) * np.ptp(means), MAX_MEAN)
    promoted[rng.choice(np.argsort(means)[:-1])] = mean
    return promoted


def demote_best_arm(means, rng):
    return np.where(means == means.max(), means.min() * rng.uniform(0, 0.8), means)


def permute_means(means, row_count, rng):
    """Return permutations of `means`, of which consecutive ones have different best arms."""
    rows = [means]
    while len(rows) < row_count:
        if (row := rng.permutation(means)).argmax() != rows[-1].argmax():
            rows.append(row)
    return rows


def make_stationary(means, horizon, rng):
    return [means, means], [horizon]


def make_seasonal(means, horizon, rng):
    return make_evenly_spaced(
        np.outer(rng.uniform(0.3, 1, rng.integers(8, 60) + 1), means), horizon
    )


def make_novelty_effect(means, horizon, rng):
    return [promote_suboptimal_arm(means, rng), means], [horizon * rng.uniform(0.03, 0.3)]


def make_best_arm_failure(means, horizon, rng):
    return make_piecewise([means, demote_best_arm(means, rng)], [horizon * rng.uniform(0.2, 0.7)])


def make_outage(means, horizon, rng):
    start, rows = horizon * rng.uniform(0.2, 0.6), [means, demote_best_arm(means, rng), means]
    return make_piecewise(rows, [start, start + horizon * rng.uniform(0.02, 0.1)])


def make_corrupted_start(means, horizon, rng):
    rows = [demote_best_arm(means, rng), means]
    return make_piecewise(rows, [horizon * 10 ** rng.uniform(-2.3, -1)])


def make_improving_arm(means, horizon, rng):
    rows = [means, promote_suboptimal_arm(means, rng)]
    return make_piecewise(rows, [horizon * rng.uniform(0.15, 0.6)])


def make_slow_drift(means, horizon, rng):
    return make_evenly_spaced(permute_means(means, rng.integers(1, 5) + 1, rng), horizon)


def make_switching(means, horizon, rng):
    switch_count = rng.integers(3, 13)
    rows = permute_means(means, switch_count + 1, rng)
    return make_piecewise(rows, np.sort(rng.uniform(0.02, 0.98, switch_count)) * horizon)


def make_crossing_cycles(means, horizon, rng):
    """Each arm follows a sine wave with its own phase and period."""
    times, arm_count = np.linspace(0, 1, 65)[:, None], len(means)
    angles = 2 * np.pi * (times * rng.uniform(0.5, 3, arm_count) + rng.random(arm_count))
    return make_evenly_spaced(np.minimum(means * (1 + 0.4 * np.sin(angles)), MAX_MEAN), horizon)


def make_gradual_improvement(means, horizon, rng):
    start = horizon * rng.uniform(0.05, 0.4)
    rows = [means, means, promote_suboptimal_arm(means, rng)]
    return rows, [start, start + horizon * rng.uniform(0.1, 0.4)]


def make_wear_out(means, horizon, rng):
    """Each arm decays exponentially, the best one fastest."""
    rates = rng.uniform(0, 0.5, len(means)) + rng.uniform(1, 3) * (means == means.max())
    return make_evenly_spaced(means * np.exp(-np.outer(np.linspace(0, 1, 33), rates)), horizon)


def make_temporary_promotions(means, horizon, rng):
    count = rng.integers(2, 6)
    rows = [row for _ in range(count) for row in (means, promote_suboptimal_arm(means, rng))]
    starts = (np.arange(count) + rng.uniform(0.2, 0.5, count)) / count
    ends = starts + rng.uniform(0.2, 0.5, count) / count
    return make_piecewise([*rows, means], horizon * np.column_stack([starts, ends]).ravel())


def make_rank_reversal(means, horizon, rng):
    rows = [means, means.max() + means.min() - means]
    return make_piecewise(rows, [horizon * rng.uniform(0.2, 0.8)])


def make_alternating_audiences(means, horizon, rng):
    """Two audiences with different best arms and levels take turns."""
    first, second = permute_means(means, 2, rng)
    rows = [first, second * rng.uniform(0.5, 1)] * rng.integers(2, 8)
    return make_piecewise(rows, np.linspace(0, horizon, len(rows) + 1)[1:-1])


def make_failure_under_trend(means, horizon, rng):
    """The best arm fails while the shared level halves or doubles."""
    times = np.linspace(0, 1, 101)[:, None]
    rows = np.where(times < rng.uniform(0.2, 0.7), means, demote_best_arm(means, rng))
    return make_evenly_spaced(rows * (0.75 + rng.choice([-0.5, 0.5]) * (times - 0.5)), horizon)


# The default policy's constants were fitted on other random draws from these families.
TUNING_FAMILIES = (
    *(make_stationary, make_seasonal, make_novelty_effect, make_best_arm_failure, make_outage),
    *(make_corrupted_start, make_improving_arm, make_slow_drift, make_switching),
)
HELD_OUT_FAMILIES = (
    *(make_crossing_cycles, make_gradual_improvement, make_wear_out, make_temporary_promotions),
    *(make_rank_reversal, make_alternating_audiences, make_failure_under_trend),
)


def sample_environment(family, rng):
    """Return an environment of `family`, and its horizon."""
    arm_count, horizon = rng.choice([2, 3, 3, 4, 5, 6, 8, 12]), int(10 ** rng.uniform(4.4, 5.3))
    best_mean = 10 ** rng.uniform(-1.7, -0.1)
    means = best_mean * rng.permutation(np.r_[1, rng.uniform(0.35, 0.85, arm_count - 1)])
    rows, knots = family(means, horizon, rng)
    offsets = np.arange(len(knots))
    increasing_knots = np.maximum.accumulate(np.asarray(knots, dtype=int) - offsets) + offsets
    concentration = rng.choice([0, 0, 0, 5])  # 0 is Bernoulli noise, and 5 is Beta noise
    environment = bw.Drifting(rewards=rows, at=increasing_knots, concentration=concentration)
    return environment, horizon
