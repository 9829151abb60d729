import numpy as np
import polars as pl
import pytest

import bothworlds as bw

GENERATOR = np.random.default_rng(0)
FRAME = pl.DataFrame({"x": GENERATOR.normal(size=600), "color": GENERATOR.choice(["r", "g"], 600)})
FRAME = FRAME.with_columns(label=(pl.col("x") > 0).cast(int) + (pl.col("color") == "r"))


@pytest.mark.parametrize("policy", ["contextual", "square-cb"])
@pytest.mark.parametrize("batch_size", [1, 50])
def test_first_run_matches_live_bandit(policy, batch_size):
    environment = bw.Delayed(bw.Classification(FRAME, shuffle=False), batch=batch_size)
    bandit, mistake_count = bw.Bandit(environment.arms, policy, seed=3, floor=0.01), 0
    for rows in FRAME.iter_slices(batch_size):
        batch = bandit.choose_many(batch_size, context=rows.drop("label"))
        losses = batch.arms != rows["label"].to_numpy()
        bandit.update_many(batch, losses=losses)
        mistake_count += losses.sum()
    assert (
        bw.simulate(policy, environment, runs=1, seed=3, floor=0.01).regret[0, 0, -1]
        == mistake_count
    )


@pytest.mark.parametrize(
    "environment", [bw.Classification(FRAME), bw.Bernoulli(rewards=[0.2, 0.5])], ids=repr
)
def test_runs_do_not_depend_on_worker_count(environment):
    results = [bw.simulate("contextual", environment, 300, runs=4, workers=n) for n in (1, 2)]
    np.testing.assert_array_equal(results[0].regret, results[1].regret)
    assert len(set(map(bytes, results[0].regret[0]))) == 4
    assert results[0].regret[0, :, -1].min() > 0


def test_classification_shows_each_row_once():
    """EXP4 with one expert always plays arm 0, so it makes one mistake for each label 1."""
    rows = [{"label": int(index % 3 == 0), "expert": 0} for index in range(100)]
    regret = bw.simulate("exp4", bw.Classification(rows), runs=5).regret[0]
    assert (regret[:, -1] == 34).all()
    assert len(set(map(bytes, regret))) == 5


def test_regret_of_context_free_policy_is_against_each_contexts_best_arm():
    environment = bw.Segmented(rewards=[[0.4, 0.2], [0.2, 0.4]], noise_features=0)
    assert bw.simulate("exp3", environment, 10_000, runs=1).mean()[0, -1] == pytest.approx(
        1000, rel=0.05
    )


def test_seasonality_and_phases_scale_rates():
    environment = bw.ContextualBernoulli(
        [{"expert": 0}], rewards=[[[0.0, 0.4]], [[0.0, 0.1]]], every=30, seasonality=0.5, period=40
    )
    regret = bw.simulate("exp4", environment, 100, runs=1).regret[0, 0]
    rounds = np.arange(100)
    expected = np.where(rounds // 30 % 2, 0.1, 0.4) * (1 + 0.5 * np.sin(2 * np.pi * rounds / 40))
    np.testing.assert_allclose(regret, expected.cumsum())


@pytest.mark.parametrize(
    ("create", "message"),
    [
        (lambda: bw.Classification(FRAME, label="y"), "the columns are 'x'"),
        (lambda: bw.Classification([{"label": None}, {"label": 1}]), "missing in row 0"),
        (lambda: bw.Classification([{"label": i} for i in range(1001)]), "1,001 classes"),
        (lambda: bw.ContextualBernoulli([{}], rewards=[[0.1], [0.2]]), "2 rows for 1 contexts"),
        (lambda: bw.Segmented(rewards=[0.1, 0.2]), "a table"),
        (lambda: bw.Segmented(rewards=[[0.1, 2]]), "not within the bounds"),
        (lambda: bw.Segmented(rewards=[[0.9]], seasonality=0.5), "seasonality"),
    ],
)
def test_reject_invalid_environment(create, message):
    with pytest.raises(ValueError, match=message):
        create()
