import math

import numpy as np
import pytest
from hypothesis import given

import bothworlds as bw
from tests.policies.harness import (
    Naive,
    assert_matches_naive,
    generate_loss_tables,
    make_mixed_table,
    solve_ftrl,
)


class NaiveLBInfV(Naive):
    def __init__(self, arms, horizon, epsilon=0.2, slate=1):
        self.gamma, self.epsilon, self.slate = math.log(horizon), epsilon, slate
        self.estimates, self.alphas = np.zeros(arms), np.zeros(arms)
        self.observed = [[] for _ in range(arms)]

    def compute_predictions(self):
        return np.array([(0.5 + sum(losses)) / (1 + len(losses)) for losses in self.observed])

    def compute_distribution(self):
        beta = np.sqrt((1 + self.epsilon) ** 2 + self.alphas / self.gamma)
        return solve_ftrl(
            self.estimates + self.compute_predictions(),
            lambda arm, x: beta[arm] * (1 - 1 / x - self.gamma * math.log1p(-x)),
            self.slate,
        )

    def learn(self, arms, losses, drawn):
        m = self.compute_predictions()
        self.estimates += m
        for arm in np.atleast_1d(arms):
            error, p = losses[arm] - m[arm], drawn[arm]
            self.estimates[arm] += error / p
            self.alphas[arm] += error**2 * min(1, 2 * (1 - p) / (p**2 * self.gamma))
            self.observed[arm].append(losses[arm])


def test_worked_example():
    bandit = bw.Bandit(3, bw.LBInfV(horizon=1000))
    for arm, loss in [(0, 1), (1, 0), (1, 0.25), (2, 0.75)]:
        bandit.learn([arm], [bandit.probabilities()[arm]], losses=[loss])
    expected = {0: 0.248880, 1: 0.442982, 2: 0.308138}
    assert bandit.probabilities() == pytest.approx(expected, abs=1e-6)


def test_matches_paper_over_2000_rounds():
    assert_matches_naive(
        bw.LBInfV(2000), NaiveLBInfV(4, 2000), make_mixed_table(2000, 4), tolerance=1e-7
    )


def test_slates_match_semi_bandit_paper():
    naive = NaiveLBInfV(5, 10**6, epsilon=0.5, slate=2)
    assert_matches_naive(
        bw.LBInfV(epsilon=0.5), naive, make_mixed_table(400, 5), slate=2, tolerance=1e-7
    )


@given(generate_loss_tables())
def test_matches_paper_on_generated_losses(table):
    assert_matches_naive(bw.LBInfV(10), NaiveLBInfV(table.shape[1], 55), table, tolerance=1e-7)


@pytest.mark.parametrize(
    "parameters", [{"epsilon": 0}, {"epsilon": 0.6}, {"horizon": 0}, {"horizon": 2.5}]
)
def test_invalid_parameter_is_rejected(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        bw.LBInfV(**parameters)
