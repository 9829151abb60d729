import functools

import numpy as np
import pytest
from polars.testing import assert_frame_equal

import bothworlds as bw


def make_environment(gap=0.2):
    return bw.Bernoulli(losses=[0.5, 0.5 + gap])


def test_each_row_matches_simulate():
    grid = {"gap": np.array([0.1, 0.3]), "horizon": [None, 50], "rounds": [100, 200]}
    frame = bw.sweep([bw.Exp3, bw.Uniform()], make_environment, grid, runs=8, seed=2)
    assert frame.columns[:6] == ["gap", "horizon", "rounds", "policy", "round", "regret"]
    assert frame.height == 16
    for row in frame.iter_rows(named=True):
        policy = {"exp3": bw.Exp3(row["horizon"]), "uniform": bw.Uniform()}[row["policy"]]
        expected = bw.simulate(policy, make_environment(row["gap"]), row["rounds"], 8, 2)
        assert row["regret"] == pytest.approx(expected.mean()[0, -1], rel=1e-12)


def test_per_run_rows_labels_and_non_numeric_values():
    policies = {"mine": lambda horizon: bw.Exp3(2 * horizon), "part": functools.partial(bw.Exp3)}
    grid = {"losses": [[0.1, 0.2], [0.1, 0.2, 0.3]], "horizon": [10]}
    frame = bw.sweep(policies, bw.Bernoulli, grid, rounds=10, runs=4, checkpoints=2, per_run=True)
    assert frame.height == 2 * 2 * 4 * 2
    assert set(frame["losses"]) == {"[0.1, 0.2]", "[0.1, 0.2, 0.3]"}
    assert set(frame["policy"]) == {"mine", "part"}


def test_environment_is_built_once_per_distinct_arguments():
    built = []
    grid = {"gap": [0.1, 0.2], "floor": [0, 0.1, 0.2]}
    bw.sweep("exp3", lambda gap: built.append(gap) or make_environment(gap), grid, rounds=10)
    assert built == [0.1, 0.2]


@pytest.mark.parametrize("policy", ["lb-inf-v", "LB-INF-V:horizon=1e6", bw.LBInfV()])
def test_named_policy_takes_grid_parameters(policy):
    options = {"grid": {"epsilon": [0.1, 1 / 3]}, "rounds": 100, "runs": 8}
    frame = bw.sweep([policy, "uniform"], make_environment, **options)
    expected = bw.sweep([bw.LBInfV, "uniform"], make_environment, **options)
    assert frame["regret"].to_list() == expected["regret"].to_list()
    assert frame["regret"][0] != frame["regret"][2]


def test_instance_stays_fixed_beside_a_class_and_gets_a_distinct_label():
    frame = bw.sweep([bw.Exp3, bw.Exp3()], make_environment, {"horizon": [10, 1000]}, rounds=100)
    assert frame["policy"].to_list() == ["exp3", "exp3 (2)"] * 2
    assert frame["regret"][1] == frame["regret"][3]
    assert frame["regret"][0] != frame["regret"][2]


def test_sweep_resumes(tmp_path):
    sweep = functools.partial(bw.sweep, "exp3", make_environment, rounds=50, resume=tmp_path)
    assert_frame_equal(sweep({"gap": [0.1, 0.2]}), sweep({"gap": [0.1, 0.2]}), check_exact=True)
    with pytest.raises(ValueError, match="different job"):
        sweep({"gap": [0.2, 0.1]})


@pytest.mark.parametrize(
    ("policies", "grid", "message"),
    [
        (bw.Exp3(9), {"horizon": [5]}, "nothing takes the parameter 'horizon'"),
        (bw.Exp3, {"horizon": [5, 0]}, "at horizon=0: horizon must be"),
        (bw.Exp3, {"horizon": 5}, "list of values"),
        (bw.Exp3, {"horizon": []}, "list of values"),
        (bw.Exp3, {}, "the grid maps"),
        (bw.Exp3, {"rounds": [5]}, "both in the grid and an argument"),
        (bw.Exp3, {"horizon": range(1, 10**12)}, "at most 100,000 points"),
        (lambda policy: policy, {"policy": ["exp3"]}, "column of the result"),
        (lambda rate: bw.Exp3(), {"gap": [0.1]}, "missing a required argument: 'rate'"),
        ("exp3:horizon=9", {"horizon": [5]}, "nothing takes the parameter 'horizon'"),
    ],
)
def test_invalid_argument_is_rejected(policies, grid, message):
    with pytest.raises(ValueError, match=message):
        bw.sweep(policies, make_environment, grid, rounds=10)
