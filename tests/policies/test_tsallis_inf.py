import math

import numpy as np
import pytest
from hypothesis import given
from scipy.optimize import brentq

import bothworlds as bw
from tests.policies.harness import (
    Naive,
    assert_matches_naive,
    generate_loss_tables,
    make_mixed_table,
    solve_ftrl,
)

for_each_estimator = pytest.mark.parametrize("estimator", ["iw", "rv"])


class NaiveTsallisInf(Naive):
    def __init__(self, arms, estimator):
        self.estimates, self.reduced = np.zeros(arms), estimator == "rv"

    def compute_rate(self):
        return (4 if self.reduced else 2) / math.sqrt(self.t)

    def compute_distribution(self):
        def compute_weights(x):
            return 4 / (self.compute_rate() * (self.estimates - x)) ** 2

        lowest = self.estimates.min()
        return compute_weights(
            brentq(lambda x: compute_weights(x).sum() - 1, lowest - 1e6, lowest - 1e-6)
        )

    def learn(self, arm, losses, distribution):
        centre = 0.5 * (distribution >= self.compute_rate() ** 2) * self.reduced
        self.estimates += centre
        self.estimates[arm] += (losses[arm] - centre[arm]) / distribution[arm]


@for_each_estimator
def test_matches_transcription_over_long_run(estimator):
    naive = NaiveTsallisInf(5, estimator)
    assert_matches_naive(bw.TsallisInf(estimator), naive, make_mixed_table(500, 5), tolerance=1e-7)


@for_each_estimator
@given(generate_loss_tables())
def test_matches_transcription_on_generated_losses(estimator, table):
    naive = NaiveTsallisInf(table.shape[1], estimator)
    assert_matches_naive(bw.TsallisInf(estimator), naive, table, tolerance=1e-7)


class NaiveGeneralTsallisInf(NaiveTsallisInf):
    def __init__(self, arms, estimator, alpha):
        super().__init__(arms, estimator)
        self.alpha = alpha

    def compute_rate(self):
        k, a = len(self.estimates), self.alpha
        square = (k ** (1 - 2 * a) - k**-a) / (a * (1 - a)) / (4 * (1 - k**-0.5))
        return super().compute_rate() * math.sqrt(square)

    def compute_distribution(self):
        a, eta = self.alpha, self.compute_rate()
        return solve_ftrl(self.estimates, lambda arm, p: -(p ** (a - 1)) / ((1 - a) * eta))

    def learn(self, arm, losses, distribution):
        centre = 0.5 * (distribution ** (1 - self.alpha) >= self.compute_rate()) * self.reduced
        self.estimates += centre
        self.estimates[arm] += (losses[arm] - centre[arm]) / distribution[arm]


@for_each_estimator
@pytest.mark.parametrize("alpha", [0.1, 0.8])
def test_matches_transcription_with_given_alpha(estimator, alpha):
    naive = NaiveGeneralTsallisInf(3, estimator, alpha)
    assert_matches_naive(bw.TsallisInf(estimator, alpha=alpha), naive, make_mixed_table(130, 3))
