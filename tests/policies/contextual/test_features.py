import numpy as np
import pytest

import bothworlds as bw
from bothworlds.policies.contextual.features import IMMEDIATE_LEVELS, MAX_LEVELS


def train_bandit(contexts, best_arms, bandit=None):
    bandit = bandit or bw.Bandit(2, bw.Contextual(), seed=0)
    for start in range(0, len(contexts), 100):
        batch = bandit.choose_many(100, context=contexts[start : start + 100])
        bandit.update_many(batch, rewards=batch.arms == best_arms[start : start + 100])
    return bandit


def count_columns(bandit, name):
    return len(bandit._state.model.list_columns(2 + bandit._state.encoder.indices[name]))


def test_identifier_takes_bounded_memory_and_is_not_saved():
    best_arms = np.arange(20_000) % 2
    contexts = [{"id": f"user-{i}", "device": f"device-{i % 2}"} for i in range(20_000)]
    bandit = train_bandit(contexts, best_arms)
    assert count_columns(bandit, "id") == IMMEDIATE_LEVELS
    assert max(map(len, bandit._state.encoder.hashes)) <= 1024
    assert "user-" not in bandit.to_json()
    assert "device-1" in bandit.to_json()
    assert bandit.probabilities(context={"id": "new", "device": "device-1"})[1] > 0.99


def test_new_level_reuses_idle_column_at_level_limit():
    bandit = train_bandit([{"day": str(i // 10)} for i in range(6000)], np.zeros(6000))
    assert count_columns(bandit, "day") == MAX_LEVELS
    train_bandit([{"day": ["old", "new"][i % 2]} for i in range(1000)], np.arange(1000) % 2, bandit)
    assert count_columns(bandit, "day") == MAX_LEVELS
    assert bandit.probabilities(context={"day": "new"})[1] > 0.9


@pytest.mark.parametrize(
    "values", [(3.5, 1e6), ("x", "y"), (False, True), (None, 1.0), (None, "x")], ids=str
)
def test_learn_feature_that_is_first_seen_late(values):
    generator = np.random.default_rng(0)
    best_arms = generator.integers(2, size=3000)
    bandit = train_bandit([{"noise": x} for x in generator.normal(size=3000)], best_arms)
    train_bandit([{"noise": 0.0, "late": values[arm]} for arm in best_arms], best_arms, bandit)
    for arm, value in enumerate(values):
        assert bandit.probabilities(context={"noise": 0.0, "late": value})[arm] > 0.9


@pytest.mark.parametrize("outlier_index", [0, 2, 50])
def test_outlier_does_not_flatten_feature(outlier_index):
    values = np.random.default_rng(0).normal(size=3000)
    best_arms, values[outlier_index] = values > 0, 1e30
    bandit = train_bandit([{"x": value} for value in values], best_arms)
    assert bandit.compute_probabilities([{"x": -0.5}, {"x": 0.5}]).diagonal().min() > 0.9


def test_reject_more_arms_or_features_than_limits():
    with pytest.raises(ValueError, match="at most 1,000 arms"):
        bw.Bandit(1001, bw.Contextual())
    bandit = bw.Bandit(1000, bw.Contextual())
    with pytest.raises(ValueError, match="too many features"):
        bandit.choose(context={f"x{i}": 1 for i in range(200)})
    bandit = bw.Bandit(2, bw.Contextual())
    bandit.choose(context={f"x{i}": 1 for i in range(256)})
    with pytest.raises(ValueError, match="at most 256"):
        bandit.choose(context={"one_more": 1})
