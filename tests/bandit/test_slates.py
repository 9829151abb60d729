import numpy as np
import pytest

import bothworlds as bw
from tests.bandit.helpers import get_probabilities

each_slate_policy = pytest.mark.parametrize("policy", ["recommended", "lb-inf-v"])
RATES = np.array([0.1, 0.7, 0.2, 0.8, 0.1, 0.3])


def train_bandit(bandit, rounds):
    for variates in np.random.default_rng(0).random((rounds, len(RATES))):
        slate = bandit.choose_slate()
        bandit.update_many(slate, rewards=(variates < RATES)[slate.arms])


def test_report_inclusion_and_position_probabilities():
    slates = bw.Bandit(10, bw.Uniform(), slate=3, seed=0).choose_many(2000)
    assert slates.inclusion_probabilities == pytest.approx(np.full((2000, 3), 0.3))
    assert slates.position_probabilities == pytest.approx(np.full((2000, 3), 0.1))
    assert all(len(set(arms)) == 3 for arms in slates.arms.tolist())


@each_slate_policy
@pytest.mark.parametrize("floor", [0, 0.2])
def test_position_frequencies_match_probabilities(policy, floor):
    bandit = bw.Bandit(6, policy, slate=2, floor=floor, seed=0)
    train_bandit(bandit, 30)
    reported, arms = get_probabilities(bandit), bandit.choose_many(200_000).arms
    assert reported.sum() == pytest.approx(2)
    assert reported.min() >= floor
    assert (arms[:, 0] != arms[:, 1]).all()
    for position in arms.T:
        assert np.bincount(position, minlength=6) / 200_000 == pytest.approx(
            reported / 2, abs=0.005
        )


@each_slate_policy
def test_learn_best_slate(policy):
    bandit = bw.Bandit(6, policy, slate=2, seed=0)
    train_bandit(bandit, 2000)
    assert get_probabilities(bandit)[[1, 3]].min() > 0.9
    assert sorted(bandit.choose_slate(among=[0, 4]).arms) == [0, 4]
    assert get_probabilities(bandit, [0, 3, 4])[3] > 0.9


def test_reject_invalid_slates():
    bandit = bw.Bandit(3, slate=2)
    for action, message in [
        (bandit.choose, "choose_slate"),
        (lambda: bandit.choose_slate([0]), "at least 2"),
        (lambda: bw.Bandit(3, slate=4), "at least 4 arms"),
    ]:
        with pytest.raises(ValueError, match=message):
            action()
