import numpy as np
import pytest

import bothworlds as bw
from bothworlds.policies.solvers.sum_tree import find_leaf, update_sums

ARM_COUNT = 700


@pytest.mark.parametrize("leaf_count", [2, 16, 17, 256, 257, 5000])
def test_tree_matches_cumulative_sum(leaf_count):
    rng = np.random.default_rng(leaf_count)
    weights, sums = rng.random(leaf_count), np.zeros(leaf_count)
    update_sums(weights, sums, 0, leaf_count - 1)
    for leaf in rng.integers(leaf_count, size=20):
        weights[leaf], point = 50 * rng.random(), rng.random()
        scale = 0.7 / update_sums(weights, sums, leaf, leaf)
        cumulative = (0.7 * weights / weights.sum() + 0.3 / leaf_count).cumsum()
        expected = cumulative.searchsorted(point, "right")
        assert find_leaf(weights, sums, scale, 0.3 / leaf_count, point)[0] == expected


POLICIES = [bw.Exp3(eta=0.01), bw.Exp3(eta=5, gamma=0.2), bw.Exp3(horizon=900)]


@pytest.mark.parametrize("policy", POLICIES, ids=str)
def test_live_propensities_match_softmax(policy):
    """This covers delays, masks, changes of arms, saving, rescaling and passing the horizon."""
    bandit, rng, pending = bw.Bandit(ARM_COUNT, policy, seed=0), np.random.default_rng(0), []
    for step in range(1200):
        if step == 300:
            bandit.add_arm("new")
            bandit.remove_arm(3)
        if step % 100 == 50:
            pending.append(bandit.choose(among=[0, 1, 2]))
        restored = bw.Bandit.from_json(bandit.to_json()) if step % 200 == 199 else None
        probabilities = bandit.probabilities() if step % 5 == 0 else None
        pending.append(decision := bandit.choose())
        assert restored is None or restored.choose()[:2] == decision[:2]
        if probabilities:
            assert decision.probability == pytest.approx(probabilities[decision.arm], rel=1e-9)
        while len(pending) > 3 and step % 3:
            bandit.update(pending.pop(0), loss=rng.uniform(0.5, 1))
    assert bandit._state.policy.cached_rounds > 850


def test_simulation_matches_dense_sampling():
    environment = bw.Bernoulli(losses=np.linspace(0.1, 0.9, ARM_COUNT))
    tree, dense = (
        bw.simulate(bw.Exp3(eta=0.002), environment, 3000, 2, floor=floor) for floor in (0, 1e-300)
    )
    assert tree.regret == pytest.approx(dense.regret)
