import numpy as np
import polars as pl
import pytest
from scipy import optimize, special

import bothworlds as bw
from bothworlds.policies.contextual import policy as constants
from tests.policies.contextual.naive import generate_contexts, get_covariance, get_design

RATES = np.array([0.03, 0.02, 0.02, 0.015, 0.015])  # uniform play loses 0.01 a round
BY_SEGMENT = np.array([np.roll(RATES, shift) for shift in range(4)])


def simulate_regret(environment, rounds, runs=2, **options):
    return bw.simulate(bw.Contextual(), environment, rounds, runs, workers=1, **options).mean()[0]


def play_batches(bandit, frame, compute_rewards, batch_size=100):
    """Return the mean reward of each batch."""
    means = []
    for contexts in frame.iter_slices(batch_size):
        batch = bandit.choose_many(len(contexts), context=contexts)
        rewards = compute_rewards(contexts, batch.arms)
        bandit.update_many(batch, rewards=rewards)
        means.append(np.mean(rewards))
    return np.array(means)


def test_posterior_matches_naive_laplace_approximation():
    """Rank-one updates and refits must equal one solve with the final prior."""
    bandit, generator = bw.Bandit(2, bw.Contextual(), seed=0), np.random.default_rng(0)
    model, gram, response = bandit._state.model, np.zeros((2, 64, 64)), np.zeros((2, 64))

    def solve_posterior(arm):
        precision = np.ones(64)
        for group in range(2 + model.feature_count):
            precision[model.list_columns(group)] = 1 / model.prior_variances[group]
        covariance = np.linalg.inv(gram[arm] + np.diag(precision))
        return covariance @ (response[arm] + precision * model.prior_means[:64]), covariance

    contexts = generate_contexts(150)
    for context in contexts:
        decision = bandit.choose(context=context)
        arm, level = decision.arm, model.level
        reward = float(generator.random() < 0.2 + 0.5 * (arm == (context["age"] > 40)))
        before = bw.Bandit.from_json(bandit.to_json())._state.model
        bandit.update(decision, reward=reward)
        x, size = get_design(bandit), before.used_columns
        mean = level + before.get_arrays()["weights"][arm] @ x[:size]
        variance = x[:size] @ get_covariance(before, arm) @ x[:size]
        variance += (
            before.initial_variance * x[size:] @ x[size:]
            if size == 33
            else before.prior_variances[3] * x[size:].sum()
        )
        mode = optimize.brentq(
            lambda z, m=mean, v=variance, r=reward: z - m - v * (r - special.expit(z)), -99, 99
        )
        fitted = special.expit(mode)
        weight = fitted * (1 - fitted)
        gram[arm] += weight * np.outer(x, x)
        response[arm] += (reward - fitted + weight * (mode - level)) * x
    size = model.used_columns
    for arm in range(2):
        weights, covariance = solve_posterior(arm)
        np.testing.assert_allclose(model.get_arrays()["weights"][arm], weights[:size], atol=1e-4)
        np.testing.assert_allclose(get_covariance(model, arm), covariance[:size, :size], atol=1e-5)


@pytest.mark.parametrize(
    ("rates", "max_regret"), [(BY_SEGMENT, 250), ([RATES], 130)], ids=["segments", "noise"]
)
def test_regret_on_rare_clicks_in_batches(rates, max_regret):
    environment = bw.Delayed(bw.Segmented(rewards=rates), batch=1000)
    assert simulate_regret(environment, 100_000, runs=3)[-1] < max_regret


def test_relearn_after_best_arms_switch():
    environment = bw.Segmented(
        rewards=[10 * BY_SEGMENT, 10 * np.roll(BY_SEGMENT, 2, 1)], every=15_000
    )
    regret = simulate_regret(environment, 30_000, checkpoints=[25_000])
    assert regret[1] - regret[0] < 0.1 * 500  # of uniform play in the last 5,000 rounds


def test_keep_best_arms_through_seasonality():
    environment = bw.Segmented(rewards=10 * BY_SEGMENT, seasonality=0.8, period=5_000)
    regret = simulate_regret(environment, 30_000, checkpoints=[15_000])
    assert regret[1] - regret[0] < 0.1 * 1500


def test_learn_nonlinear_rule_from_unscaled_features():
    generator = np.random.default_rng(0)
    frame = pl.DataFrame(
        {"x": 1e9 + 1e4 * generator.normal(size=4000), "y": 1e-8 * generator.normal(size=4000)}
    )

    def compute_rewards(contexts, arms):
        return arms == ((contexts["x"] > 1e9) ^ (contexts["y"] > 0)).to_numpy()

    assert (
        play_batches(bw.Bandit(2, bw.Contextual(), seed=0), frame, compute_rewards)[-10:].mean()
        > 0.9
    )


def test_learn_real_outcomes_within_loose_bounds():
    generator = np.random.default_rng(0)
    frame = pl.DataFrame(
        {"region": generator.choice(["0", "1", "2"], 4000), "noise": generator.normal(size=4000)}
    )

    def compute_rewards(contexts, arms):
        return generator.normal(100, 5, len(arms)) + 5 * (arms == contexts["region"].to_numpy())

    bandit = bw.Bandit(["0", "1", "2"], bw.Contextual(), seed=0, bounds=(0, 10_000))
    assert play_batches(bandit, frame, compute_rewards)[-20:].mean() > 104.6


def test_every_arm_keeps_default_floor():
    bandit = bw.Bandit(4, bw.Contextual(), seed=0)
    frame = pl.DataFrame({"best": np.arange(5000) % 2})
    play_batches(bandit, frame, lambda contexts, arms: arms == contexts["best"].to_numpy())
    probabilities = bandit.compute_probabilities(frame.head(2))
    assert probabilities.diagonal().min() > 0.99
    assert probabilities.min() >= constants.MIN_EXPLORATION / 4


@pytest.mark.parametrize("policy", ["contextual", "lin-ucb", "square-cb"])
def test_added_arm_is_explored_and_removed_arm_is_dropped(policy):
    generator = np.random.default_rng(0)
    frame = pl.DataFrame({"best": generator.choice(["a", "b", "c"], 3000)})

    def compute_rewards(contexts, arms):
        return generator.random(len(arms)) < 0.2 + 0.5 * (arms == contexts["best"].to_numpy())

    bandit = bw.Bandit(["x", "a", "b"], policy, seed=0)
    play_batches(bandit, frame, compute_rewards)
    bandit.add_arm("c")
    bandit.remove_arm("x")
    play_batches(bandit, frame, compute_rewards)
    assert all(bandit.probabilities(context={"best": arm})[arm] > 0.8 for arm in "abc")
