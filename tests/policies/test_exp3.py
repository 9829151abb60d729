import math

import numpy as np
import pytest
from hypothesis import given

import bothworlds as bw
from tests.policies.harness import (
    Naive,
    assert_matches_naive,
    compute_softmax,
    generate_loss_tables,
    make_mixed_table,
)


class NaiveExp3(Naive):
    def __init__(self, arms, horizon, eta=None, gamma=0):
        self.estimates, self.horizon, self.eta, self.gamma = np.zeros(arms), horizon, eta, gamma

    def compute_distribution(self):
        arms = len(self.estimates)
        length = max(self.horizon, self.t) / 2 if self.horizon else self.t
        eta = self.eta or math.sqrt(math.log(arms) / (arms * length))
        return (1 - self.gamma) * compute_softmax(-eta * self.estimates) + self.gamma / arms

    def learn(self, arm, losses, distribution):
        self.estimates[arm] += losses[arm] / distribution[arm]


@pytest.mark.parametrize("horizon", [None, 500])
def test_matches_transcription_over_long_run(horizon):
    assert_matches_naive(
        bw.Exp3(horizon), NaiveExp3(5, horizon), make_mixed_table(2000, 5), tolerance=1e-10
    )


@pytest.mark.parametrize(
    "options", [{"eta": 0.02}, {"gamma": 0.1}, {"eta": 3, "gamma": 0.2}], ids=str
)
def test_matches_transcription_with_given_eta_and_gamma(options):
    naive = NaiveExp3(5, 100, **options)
    assert_matches_naive(bw.Exp3(100, **options), naive, make_mixed_table(300, 5), tolerance=1e-10)


@given(generate_loss_tables())
def test_matches_transcription_on_generated_losses(table):
    assert_matches_naive(bw.Exp3(), NaiveExp3(table.shape[1], None), table, tolerance=1e-10)
