import numpy as np
import pytest
from scipy import stats

import bothworlds as bw
from tests.policies.contextual.naive import NaiveRidge, generate_contexts, get_design


def compute_lin_ucb(means, widths, round_number):
    scores = means + 0.5 * widths
    is_best = np.isclose(scores, scores.max(), rtol=0, atol=1e-12)
    return is_best / is_best.sum()


def compute_lin_ts(means, widths, round_number):
    grid = np.linspace((means - 4 * widths).min(), (means + 4 * widths).max(), 2001)[:, None]
    cdf, pdf = stats.norm.cdf(grid, means, 0.5 * widths), stats.norm.pdf(grid, means, 0.5 * widths)
    others = np.transpose([np.delete(cdf, arm, axis=1).prod(axis=1) for arm in range(len(means))])
    return np.trapezoid(pdf * others, grid, axis=0)


def compute_square_cb(means, widths, round_number):
    gamma = 3 * np.sqrt(len(means) * round_number)
    probabilities = 1 / (len(means) + gamma * (means.max() - means))
    probabilities[means.argmax()] += 1 - probabilities.sum()
    return probabilities


@pytest.mark.parametrize(
    ("policy", "compute_expected"),
    [
        (bw.LinUCB(0.5), compute_lin_ucb),
        (bw.LinTS(0.5), compute_lin_ts),
        (bw.SquareCB(3), compute_square_cb),
    ],
    ids=["lin-ucb", "lin-ts", "square-cb"],
)
def test_probabilities_match_naive_transcription(policy, compute_expected):
    bandit, naive, generator = bw.Bandit(3, policy, seed=0), NaiveRidge(3), np.random.default_rng(1)
    for round_number, context in enumerate(generate_contexts(120), 1):
        probabilities = list(bandit.probabilities(context=context).values())
        decision = bandit.choose(context=context)
        expected = compute_expected(*naive.predict_rewards(get_design(bandit)), round_number)
        assert probabilities == pytest.approx(expected, abs=1e-6)
        reward = 0.5 * generator.random() + 0.5 * (decision.arm == int(context["device"][1]) % 3)
        bandit.update(decision, reward=reward)
        naive.learn_reward(decision.arm, get_design(bandit), reward)


@pytest.mark.parametrize(
    ("policy_class", "value"), [(bw.LinUCB, -1), (bw.LinTS, 0), (bw.SquareCB, np.nan)]
)
def test_reject_invalid_exploration_parameter(policy_class, value):
    with pytest.raises(ValueError, match="must be a number in"):
        policy_class(value)
