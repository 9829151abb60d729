import numpy as np
import pytest

import bothworlds as bw
from bothworlds.policies.top_two import TopTwo


def compute_expected_distribution(history, arm_count, exploration):
    played, propensities, losses = map(np.array, zip(*history, strict=True))
    weights = (played == np.arange(arm_count)[:, None]) / propensities
    pooled = np.average(losses, weights=1 / propensities)
    variance = np.average((losses - pooled) ** 2, weights=1 / propensities)
    sizes = weights.sum(axis=1) ** 2 / (weights**2).sum(axis=1)
    means = (sizes * (weights @ losses) / weights.sum(axis=1) + pooled) / (sizes + 1)
    leader = means.argmin()
    z = (means - means[leader]) / np.sqrt(variance * (1 / (sizes + 1) + 1 / (sizes[leader] + 1)))
    scores = np.exp(-0.17 * z**2)
    scores[leader] = 0
    scores[leader] = max(0.8 * np.linalg.norm(scores), scores.max())
    return (1 - exploration) * scores / scores.sum() + exploration / arm_count


def play_rounds(bandit, rates, round_count):
    rng, history = np.random.default_rng(0), []
    for _ in range(round_count):
        decision = bandit.choose()
        loss = float(rng.random() > rates[decision.arm])
        bandit.update(decision, loss=loss)
        history.append((decision.arm, decision.probability, loss))
    return history


@pytest.mark.parametrize("round_count", [60, 1500])
def test_distribution_matches_naive_transcription(round_count):
    bandit = bw.Bandit(5, TopTwo(exploration=0.2), seed=0)
    history = play_rounds(bandit, [0.1, 0.3, 0.45, 0.48, 0.5], round_count)
    expected = compute_expected_distribution(history, 5, 0.2)
    assert list(bandit.probabilities().values()) == pytest.approx(expected)


def test_traffic_goes_to_two_best_arms():
    bandit = bw.Bandit(4, TopTwo(), seed=0)
    assert list(bandit.probabilities().values()) == pytest.approx([0.25] * 4)
    play_rounds(bandit, [0.1, 0.1, 0.5, 0.55], 2000)
    assert list(bandit.probabilities().values()) == pytest.approx(
        [0.025, 0.025, 0.475, 0.475], abs=0.02
    )


def test_added_arm_is_a_challenger():
    bandit = bw.Bandit(2, TopTwo(), seed=0)
    play_rounds(bandit, [0.1, 0.6], 500)
    bandit.add_arm(2)
    assert bandit.probabilities()[2] > 0.4


def test_traffic_moves_to_leader_once_gap_is_decisive():
    bandit = bw.Bandit(2, TopTwo(), seed=0)
    play_rounds(bandit, [0.1, 0.6], 3000)
    assert bandit.probabilities()[1] == pytest.approx(0.95)


def test_zero_exploration_is_refused():
    with pytest.raises(ValueError, match="exploration"):
        TopTwo(0)
