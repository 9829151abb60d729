import subprocess
import sys

import numpy as np
import pytest

import bothworlds as bw
from bothworlds.environments.scenarios import SCENARIOS

# The uniform policy's regret per round, derived from each scenario's description.
MEAN_GAPS = {
    "rare-clicks": 0.009,
    "seasonal-clicks": 0.009,
    "novelty": 0.009 - 0.03 * 0.1 / 10,
    "experiment-1": 0.32,
    "experiment-2": 0.04,
    "experiment-3": 0.08,
    "corrupted-start": 0.16 * (1 - 2 * 200 / 50_000),
    "low-variance": 0.008,
    "tied-best": 0.09,
    "switching": 0.16,
    "attack": 0.16,
    "many-arms": 0.05,
}


@pytest.mark.parametrize(("name", "gap"), MEAN_GAPS.items())
def test_uniform_regret_matches_mean_gap(name, gap):
    rounds, kind = SCENARIOS[name].rounds, "dynamic_regret" if name == "switching" else "regret"
    result = bw.simulate("uniform", bw.scenario(name), rounds, runs=1, checkpoints=1)
    assert result.mean(kind).item() / rounds == pytest.approx(gap, rel=0.015)


def test_lowest_median_latency_is_not_lowest_mean():
    environment = bw.scenario("latencies")
    assert np.argmin(bw.measure(environment, 10).means) == 0
    assert environment.values[:, 3].argmin() == 1  # about the median


def test_names_are_normalised_and_unknown_name_lists_choices():
    assert len(bw.scenario(" Rare_Clicks").arms) == 10
    with pytest.raises(ValueError, match=r"'rare'.*rare-clicks, seasonal-clicks"):
        bw.scenario("rare")


def test_import_does_not_load_numpy():
    code = "import sys, bothworlds.environments.scenarios; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
