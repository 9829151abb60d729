import numpy as np
import pytest

import bothworlds as bw
from bothworlds.policies.runner import select_arm


@pytest.mark.parametrize("arms", [513, 640, 2_001])
def test_block_search_matches_linear_search(arms):
    random = np.random.default_rng(arms)
    for density in (0.002, 0.1, 1):
        p = random.random(arms) * (random.random(arms) < density)
        p[100] = 0.5
        p /= p.sum()
        for point in (0.0, *random.random(20)):
            arm = p.cumsum().searchsorted(point, side="right")
            assert select_arm(p, point) == (arm, p[arm])
        assert select_arm(p, 1 + 1e-9)[0] == np.flatnonzero(p)[-1]


def test_single_and_batch_draws_agree_on_many_arms():
    single, batched = (bw.Bandit(2_001, bw.UCB1(), seed=0) for _ in range(2))
    assert [single.choose().arm for _ in range(500)] == batched.choose_many(500).arms.tolist()


@pytest.mark.parametrize(
    "policy", ["exp3-ix:eta=0.1", "exp3-ix:horizon=50", "corral:bases=exp3:eta=1"]
)
def test_policies_built_on_exp3_run_without_its_sum_tree(policy):
    result = bw.simulate(policy, bw.Bernoulli(losses=np.linspace(0, 1, 600)), 50, 1)
    assert result.plays[0, -1].sum() == 50
