import numpy as np
import pytest

import bothworlds as bw
from bothworlds.core.primitives import derive
from bothworlds.core.random import RandomStream, derive_run_keys, uniform

MEANS = np.array([0.2, 0.5, 0.8])


def make_log(rng, rows, distribution=(0.6, 0.3, 0.1)):
    arms = rng.choice(3, rows, p=distribution)
    clicks = 1.0 * (rng.random(rows) < MEANS[arms])
    return {"arm": arms, "reward": clicks, "probability": np.take(distribution, arms)}


def test_replay_matches_naive_rejection_sampling():
    log = make_log(np.random.default_rng(0), 1500)
    points = uniform(derive(derive_run_keys(3, 0, RandomStream.REPLAY), 0), np.arange(1500))
    losses, kept = np.zeros(3), []
    for arm, reward, propensity, point in zip(*log.values(), points, strict=True):
        weights = np.exp(-np.sqrt(np.log(3) / (3 * (len(kept) + 1))) * losses)
        distribution = weights / weights.sum()
        if point < distribution[arm] / (propensity * max(distribution / [0.6, 0.3, 0.1])):
            losses[arm] += (1 - reward) / distribution[arm]
            kept.append(reward)
    replay = bw.replay(log, "exp3", arms=3, seed=3)
    assert (replay.kept, replay.mean) == (len(kept), pytest.approx(np.mean(kept)))


@pytest.mark.slow
def test_replayed_mean_matches_simulation():
    rng = np.random.default_rng(0)
    replays = [bw.replay(make_log(rng, 3000), bw.LBInfV(), seed=seed) for seed in range(60)]
    rounds = round(np.mean([replay.kept for replay in replays]))
    regret = bw.simulate([bw.LBInfV()], bw.Bernoulli(rewards=MEANS), rounds=rounds, runs=3, seed=0)
    simulated_mean = 0.8 - regret.regret[0, :, -1].mean() / rounds
    assert np.mean([replay.mean for replay in replays]) == pytest.approx(simulated_mean, abs=0.02)
    assert simulated_mean > 0.7


def test_replay_stream_is_independent_of_logging_stream():
    """With the logger's own numbers, only the first arm's rows would pass the test."""
    bandit = bw.Bandit(2, bw.Uniform(), seed=1)
    arms = np.array([int(bandit.choose().arm) for _ in range(4000)])
    # One row sets the minimum propensity, so that each other row is kept with probability 1/2.
    log = {"arm": arms, "reward": arms, "probability": np.r_[0.25, np.full(3999, 0.5)]}
    replay = bw.replay(log, "uniform", seed=1)
    assert replay.kept == pytest.approx(2000, abs=130)
    assert replay.mean == pytest.approx(0.5, abs=0.05)
    assert replay == bw.replay(log, "uniform", seed=1) != bw.replay(log, "uniform", seed=2)


def test_replay_respects_losses_and_policy_floor():
    log = make_log(np.random.default_rng(0), 20_000)
    replay = bw.replay(log, bw.LBInfV(), loss="reward", policy_floor=0.1, seed=0)
    assert replay.plays["0"] / replay.kept == pytest.approx(0.8, abs=0.03)
    assert replay.interval[0] < 0.8 * 0.2 + 0.1 * 0.5 + 0.1 * 0.8 < replay.interval[1]


def test_replay_omits_rows_with_ineligible_arms():
    log = {"arm": list("abac"), "reward": [1, 0, 0, 0], "probability": [0.5] * 4}
    log["eligible"] = ["a|b", "a|b", "a|c", "a|c"]
    with pytest.raises(ValueError, match="no row has all 3 arms eligible"):
        bw.replay(log, "uniform")
    replay = bw.replay(log, "uniform", arms=["a", "b"], seed=0)
    assert (replay.rows, replay.kept, replay.mean) == (4, 2, 0.5)
    assert "2 rows are omitted" in str(replay)
    assert "Too few rows" in str(replay)


def test_replay_refuses_counts():
    counts = {"arm": ["a", "b"], "trials": [100, 100], "successes": [5, 9]}
    with pytest.raises(ValueError, match=r"needs the rows of one experiment, but .* has counts"):
        bw.replay(counts, "uniform")
