"""Mean regrets on the LB-INF-V authors' experiments, against an independent implementation."""

import numpy as np
import pytest

import bothworlds as bw

T = 10_000
ENVIRONMENTS = [
    bw.Bernoulli(losses=[0.5] + [0.9] * 4),
    bw.Bernoulli(losses=[0.5] + [0.55] * 4),
    bw.StochasticallyConstrained(5, 0.1),
    bw.Bernoulli(losses=[0.9] + [0.95] * 4),
]
# The mean of 100 runs in each environment, and its standard error.
REFERENCE = {
    bw.LBInfV(T): [(55, 1.0), (155, 6), (112, 5), (70, 3)],
    bw.LBInfVMod(T): [(55, 1.0), (168, 7), (78, 2), (71, 3)],
    bw.LBInf(T): [(58, 0.8), (140, 6), (66, 1.5), (58, 2)],
    bw.TsallisInf("rv"): [(72, 1.4), (148, 6), (108, 5), (151, 7)],
    bw.TsallisInf("iw"): [(116, 2), (228, 9), (195, 9), (257, 10)],
    bw.Thompson(): [(29, 0.5), (107, 7), (352, 23), (49, 1.4)],
}


@pytest.mark.parametrize("policy", REFERENCE, ids=str)
@pytest.mark.parametrize(
    "index", [2, *(pytest.param(i, marks=pytest.mark.slow) for i in (0, 1, 3))]
)
def test_regret_agrees_within_sampling_error(policy, index):
    result = bw.simulate(policy, ENVIRONMENTS[index], T, 128, checkpoints=1, workers=1)
    mean, error = REFERENCE[policy][index]
    tolerance = 3 * np.hypot(error, result.stderr().item()) + 0.5
    assert result.mean().item() == pytest.approx(mean, abs=tolerance)
