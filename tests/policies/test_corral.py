import math
import pickle

import numpy as np
import pytest
from scipy.optimize import brentq

import bothworlds as bw
from bothworlds.conformance.stepped_run import SteppedRun
from bothworlds.policies import parse_policy
from bothworlds.policies.registry import is_built_in
from tests.policies.harness import make_mixed_table
from tests.policies.test_barriers import NaiveLBInf
from tests.policies.test_exp3 import NaiveExp3
from tests.policies.test_index_rules import NaiveIndexPolicy, compute_ucb1


class NaiveCorral:
    """Algorithm 1 of the paper, except that only the followed base learns."""

    def __init__(self, bases, horizon, eta):
        self.bases, self.gamma, self.beta = bases, 1 / horizon, math.exp(1 / math.log(horizon))
        count = len(bases)
        self.p = self.mixed = np.full(count, 1 / count)
        self.eta, self.rho = np.full(count, eta), np.full(count, 2.0 * count)

    def compute_joint_distribution(self):
        return self.mixed[:, None] * [base.compute_distribution() for base in self.bases]

    def learn(self, index, arm, losses):
        base, estimate = self.bases[index], np.zeros(len(self.bases))
        base.learn(arm, losses, base.compute_distribution())
        base.t += 1
        estimate[index] = losses[arm] / self.mixed[index]

        def compute_weights(x):
            return 1 / (1 / self.p + self.eta * (estimate - x))

        pole = np.min(1 / (self.p * self.eta) + estimate)
        self.p = compute_weights(brentq(lambda x: compute_weights(x).sum() - 1, -1, pole - 1e-9))
        self.mixed = (1 - self.gamma) * self.p + self.gamma / len(self.p)
        exceeds = 1 / self.mixed > self.rho
        self.rho[exceeds] = 2 / self.mixed[exceeds]
        self.eta[exceeds] = self.eta[exceeds] * self.beta


def get_base_rounds(run):
    return np.array([base.rounds for base in run.state.bases])


@pytest.mark.parametrize("eta", [None, 2.0])
def test_matches_transcription(eta):
    run = SteppedRun(bw.Corral(["exp3", "ucb1", bw.LBInf(300)], 300, eta), 3)
    bases = [NaiveExp3(3, None), NaiveIndexPolicy(3, compute_ucb1), NaiveLBInf(3, 300)]
    naive = NaiveCorral(bases, 300, eta or math.sqrt(3 * math.log(300) / 300))
    for losses in make_mixed_table(100, 3):
        (decision,), before = run.choose(), get_base_rounds(run)
        joint = naive.compute_joint_distribution()
        np.testing.assert_allclose(decision.distribution, joint.sum(axis=0), 1e-6)
        run.update(decision, losses)
        (index,) = np.flatnonzero(get_base_rounds(run) - before)
        assert joint[index, decision.arm] > 0
        naive.learn(index, decision.arm, losses)
    assert eta is None or naive.rho.max() > 6


def test_followed_base_is_drawn_from_its_posterior():
    run = SteppedRun(bw.Corral(["uniform"] * 3), 2)
    run.state.weights[:] = 0.5, 0.3, 0.2
    for base, probability in zip(run.state.bases, (0.1, 0.5, 1), strict=True):
        base.distribution = probability, 1 - probability
    counts, snapshot = np.zeros(3), run.state.take_snapshot()
    for key in range(2000):
        run.state.restore_snapshot(snapshot)
        run.state.key = key
        run.update(run.record_decision(0, run.compute_distribution()), np.zeros(2))
        counts += get_base_rounds(run)
    assert counts / 2000 == pytest.approx(np.array([0.05, 0.15, 0.2]) / 0.4, abs=0.04)


def test_regret_is_near_the_better_base():
    policies = [bw.Corral(["uniform", "ucb1"], 20_000), "uniform"]
    result = bw.simulate(policies, bw.Bernoulli(losses=[0.2, 0.7, 0.7]), 20_000, 3)
    corral, uniform = result.mean()[:, -1]
    assert corral < uniform / 10


def test_bases_round_trip_through_string_json_and_pickle():
    policy = bw.Corral(["thompson", bw.Exp3(eta=0.1, gamma=0.2), "exp3-p"], horizon=500)
    assert parse_policy(str(policy)) == policy
    bandit = bw.Bandit(3, policy, seed=0)
    for losses in make_mixed_table(30, 3):
        bandit.update(decision := bandit.choose(), loss=losses[decision.arm])
    for restored in bw.Bandit.from_json(bandit.to_json()), pickle.loads(pickle.dumps(bandit)):
        assert (restored.policy, restored.probabilities()) == (policy, bandit.probabilities())


def test_user_defined_base_runs_but_is_not_built_in():
    class UserExp3(bw.Exp3):
        pass

    policies = [bw.Corral([UserExp3(), "ucb1"]), bw.Corral(["exp3", "ucb1"])]
    custom, built_in = bw.simulate(policies, bw.Bernoulli(losses=[0.2, 0.7]), 200, 2).regret
    np.testing.assert_array_equal(custom, built_in)
    assert list(map(is_built_in, policies)) == [False, True]
