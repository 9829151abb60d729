import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import bothworlds as bw

TABLE = np.random.default_rng(0).beta([1, 2, 3], 3, (200, 3))
ENVIRONMENT = bw.Table(rewards=10 * TABLE, bounds=(0, 10), arms=["a", "b", "c"])


@pytest.mark.parametrize("floor", [0, 0.2])
def test_trace_matches_live_bandit(floor):
    options = {"seed": 3, "floor": floor}
    fields = ["beta", "prediction"]
    traces = bw.simulate("lb-inf-v", ENVIRONMENT, trace=True, trace_state=fields, **options).traces
    bandit = bw.Bandit(["a", "b", "c"], "lb-inf-v", bounds=(0, 10), **options)
    assert traces["round"].to_list() == list(range(1, 201))
    for row, rewards in zip(traces.iter_rows(named=True), 10 * TABLE, strict=True):
        probabilities, decision = bandit.probabilities(), bandit.choose()
        reward, state = rewards["abc".index(decision.arm)], bandit._state.policy
        expected = [reward, decision.probability, *probabilities.values()]
        assert row["arm"] == decision.arm
        assert list(row.values())[4:] == pytest.approx([*expected, *state.beta, *state.prediction])
        bandit.update(decision, reward=reward)


@pytest.mark.parametrize(
    ("policy", "options"), [("thompson", {}), ("lb-inf-v", {"slate": 2}), ("exp3", {})]
)
@pytest.mark.parametrize("delay", [0, [1, 5]], ids=str)
def test_tracing_changes_no_result(policy, options, delay):
    arguments = policy, bw.Delayed(ENVIRONMENT, delay)
    traced = bw.simulate(*arguments, runs=40, trace=[35, 2], **options)
    expected = bw.simulate(*arguments, runs=40, **options)
    assert expected.traces is None
    assert (traced.regrets == expected.regrets).all()
    assert (traced.plays == expected.plays).all()
    slate = options.get("slate", 1)
    best_total = np.sort(10 * TABLE.sum(axis=0))[-slate:].sum()
    for run in (2, 35):
        outcomes = traced.traces.filter(run=run)["outcome"]
        assert best_total - outcomes.sum() == pytest.approx(expected.regret[0, run, -1])
    probabilities = traced.traces.select("^probability_.*$").to_numpy()
    assert probabilities.sum(axis=1) == pytest.approx(slate)
    assert probabilities.std(axis=0).min() > 0.01


def test_missing_fields_and_probabilities_are_null():
    class FirstArm:
        def choose(self):
            return 0

        def update(self, arm, loss):
            pass

    policies = [FirstArm(), "lb-inf-v", "lb-inf-v"]
    traces = bw.simulate(policies, ENVIRONMENT, 5, 1, trace=0, trace_state="beta").traces
    null_counts = traces.group_by("policy", maintain_order=True).agg(
        pl.col("probability", "beta_a").null_count()
    )
    assert null_counts.rows() == [("FirstArm", 5, 5), ("lb-inf-v", 0, 0), ("lb-inf-v (2)", 0, 0)]


def test_resumed_simulation_has_traces(tmp_path):
    first, second = (bw.simulate("exp3", ENVIRONMENT, trace=1, resume=tmp_path) for _ in range(2))
    assert_frame_equal(first.traces, second.traces)
    assert (first.regrets == second.regrets).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trace": 100}, "a run in trace must be at most 99"),
        ({"trace": "all"}, "a run in trace must be"),
        ({"trace_state": "beta"}, "trace_state needs trace"),
        ({"trace": 0, "trace_state": "m"}, "no policy has the state 'm'.*'beta'.*'prediction'"),
        ({"trace": range(100), "rounds": 10**7}, r"traces need 72\.0 GB"),
    ],
)
def test_invalid_argument_is_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        bw.simulate("lb-inf-v", bw.Bernoulli(losses=[0, 1]), **{"rounds": 10} | options)


def test_point_policy_is_rejected():
    with pytest.raises(ValueError, match="trace needs a K-armed policy"):
        bw.simulate("scrible", bw.Linear(bw.Box(0, 1), losses=1), 10, trace=0)
