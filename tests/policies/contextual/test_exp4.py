import math

import numpy as np
import pytest

import bothworlds as bw


@pytest.mark.parametrize("horizon", [None, 200])
@pytest.mark.parametrize("arms", [["a", "b", "c"], [0, 1, 2]], ids=str)
def test_probabilities_match_naive_transcription(horizon, arms):
    bandit, generator = bw.Bandit(arms, bw.Exp4(horizon), seed=0), np.random.default_rng(0)
    estimates = np.zeros(3)
    for round_number in range(1, 200):
        recommended, mixture = generator.integers(3), generator.dirichlet(np.ones(3))
        is_absent = round_number % 4 == 0
        advice = np.array(
            [np.eye(3)[recommended], mixture, [1 / 3] * 3 if is_absent else [1, 0, 0]]
        )
        context = {f"mixture:{arm}": p for arm, p in zip(arms, mixture, strict=True)}
        context |= {"rule": arms[recommended], "first": None if is_absent else arms[0]}
        rate = math.sqrt(math.log(3) / 3 * (2 / horizon if horizon else 1 / round_number))
        weights = np.exp(-rate * estimates)
        expected = weights @ advice / weights.sum()
        assert list(bandit.probabilities(context=context).values()) == pytest.approx(expected)
        decision = bandit.choose(context=context)
        arm = arms.index(decision.arm)
        loss = generator.random() * (1.0 if arm != recommended else 0.3)
        bandit.update(decision, loss=loss)
        estimates += advice[:, arm] * loss / expected[arm]


@pytest.mark.parametrize("policy", [bw.Exp4(), bw.Exp4(20_000)], ids=str)
def test_regret_against_best_expert_is_within_bound(policy):
    generator = np.random.default_rng(0)
    labels, guesses = generator.integers(4, size=20_000), generator.integers(4, size=(6, 20_000))
    guesses[3] = np.where(generator.random(20_000) < 0.7, labels, guesses[3])
    rows = [
        dict(zip("uvwxyzL", row, strict=True)) for row in np.vstack([guesses, labels]).T.tolist()
    ]
    mistakes = bw.simulate(policy, bw.Classification(rows, label="L"), runs=2).mean()[0, -1]
    assert mistakes - (guesses[3] != labels).sum() < policy.compute_regret_bound(4, 6, 20_000) < 800


@pytest.mark.parametrize(
    ("context", "message"),
    [
        ({"rule": "z"}, "not one of the arms"),
        ({"new": "z"}, "not one of the arms"),
        ({"model:z": 0.5}, "expert:arm"),
        ({"model:a": 0.7, "model:b": 0.7}, "sum to at most 1"),
        ({"model:a": -0.1}, "at least 0"),
    ],
    ids=str,
)
def test_invalid_advice_raises_and_leaves_state_unchanged(context, message):
    bandit = bw.Bandit(["a", "b"], bw.Exp4())
    bandit.update(bandit.choose(context={"rule": "a"}), loss=1)
    before = bandit.to_json()
    for _ in range(2):  # the second call finds the levels cached
        with pytest.raises(ValueError, match=message):
            bandit.choose(context=context)
        with pytest.raises(ValueError, match=message):
            bandit.choose_many(1, context=[context])
    assert bandit.to_json() == before
