import datetime
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bothworlds as bw
from tests.bandit.helpers import copy_through_json

CONTEXTS = [
    {"age": None if i % 7 == 6 else 20 + i % 13, "device": [*"pdt", None][i % 4], "new": i % 3 == 0}
    for i in range(60)
]
each_policy = pytest.mark.parametrize("policy", ["contextual", "lin-ucb", "lin-ts", "square-cb"])


def create_trained_bandit(policy="contextual", **options):
    bandit = bw.Bandit(["p", "d", "t"], policy, seed=0, **options)
    for context in CONTEXTS * 4:
        decision = bandit.choose(context=context)
        bandit.update(decision, reward=decision.arm == context["device"])
    return bandit


@each_policy
@pytest.mark.parametrize("convert", [list, pl.DataFrame, pd.DataFrame])
@pytest.mark.parametrize("among", [None, ["t", "p"]], ids=str)
def test_batch_matches_single_calls(policy, convert, among):
    batched = create_trained_bandit(policy, floor=0.01)
    single = copy_through_json(batched)
    expected = batched.compute_probabilities(convert(CONTEXTS), among)
    batch = batched.choose_many(60, among, context=convert(CONTEXTS))
    decisions = [single.choose(among, context=context) for context in CONTEXTS]
    assert [d._replace(distribution=None) for d in decisions] == list(batch)
    assert batch.probabilities.tolist() == expected[range(60), batch.indices].tolist()
    assert expected[:, 1].max() == 0 if among else expected.min() >= 0.01
    order = np.random.default_rng(0).permutation(60)
    batched.update_many(batch[order], rewards=order % 2)
    for index, decision in enumerate(decisions):
        single.update(decision, reward=index % 2)
    np.testing.assert_array_equal(*(b.compute_probabilities(CONTEXTS) for b in (batched, single)))


@each_policy
@pytest.mark.parametrize("clone", [copy_through_json, lambda b: pickle.loads(pickle.dumps(b))])
def test_copy_with_pending_decisions_continues_identically(policy, clone):
    bandit = create_trained_bandit(policy)
    decision, batch = bandit.choose(context={"late": 1.5}), bandit.choose_many(60, context=CONTEXTS)
    loaded = clone(bandit)
    bandit.update(decision, reward=1)
    loaded.update(bw.Decision.from_json(decision.to_json()), reward=1)
    bandit.update_many(batch, rewards=batch.indices % 2)
    loaded.update_many(bw.Batch.from_json(batch.to_json()), rewards=batch.indices % 2)
    assert loaded.to_json() == bandit.to_json()


def test_decision_keeps_copy_of_context():
    bandit, context = bw.Bandit(2, "contextual"), {"age": np.int64(3), "device": np.str_("x")}
    decision = bandit.choose(context=context)
    context["age"] = 4
    assert json.loads(decision.to_json())["context"] == {"age": 3, "device": "x"}
    assert decision in {decision}


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"age": np.nan}, "finite"),
        ({"age": -np.inf}, "finite"),
        ({"age": 10**400}, "finite"),
        ({"age": [1, 2]}, "flatten"),
        ({"user": {"age": 1}}, "flatten"),
        ({"day": datetime.date(2020, 1, 1)}, "convert dates"),
        ({"age": "31"}, "'age' changes type"),
        ({"age": True}, "'age' changes type"),
        ({"device": 1}, "'device' changes type"),
        ({"new": "True"}, "'new' changes type"),
        ({"device": "\ud800"}, "surrogates"),
        ({"device": "x" * 3000}, "characters"),
        ({1: 2}, "name must be text"),
        ({f"x{i}": i for i in range(300)}, "at most 256"),
    ],
    ids=lambda value: f"{value!r:.30}",
)
def test_invalid_context_raises_and_leaves_state_unchanged(value, message):
    bandit, context = create_trained_bandit(), {"unseen": 1} | value
    decision = bandit.choose(context=CONTEXTS[0])
    before = bandit.to_json()
    for action in [
        lambda: bandit.choose(context=context),
        lambda: bandit.probabilities(context=context),
        lambda: bandit.choose_many(2, context=[CONTEXTS[0], context]),
        lambda: bandit.register_features([context]),
        lambda: bandit.update(decision._replace(context=context), reward=1),
        lambda: bandit.learn(["p"], [0.5], rewards=[1], context=[context]),
    ]:
        with pytest.raises(ValueError, match=message):
            action()
        assert bandit.to_json() == before


@pytest.mark.parametrize(
    ("context", "message"),
    [
        (pl.DataFrame({"age": [1.0, np.nan]}), "finite"),
        (pd.DataFrame({"age": [1.0, np.inf]}), "finite"),
        (pd.DataFrame({"x": [1, "a"]}), "changes type"),
        (pl.DataFrame({"x": [[1], [2]]}), "flatten"),
        (pl.DataFrame({"x": [1, 2, 3]}), "3 rows, but count is 2"),
        (np.ones((2, 3)), "mapping"),
        ("ab", "data frame"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__module__,
)
def test_reject_invalid_frame(context, message):
    with pytest.raises(ValueError, match=message):
        bw.Bandit(2, "contextual").choose_many(2, context=context)


def test_reading_probabilities_has_no_side_effect():
    bandit = create_trained_bandit()
    before = bandit.to_json()
    bandit.probabilities(context={"unseen": 1, "device": "tv"})
    bandit.compute_probabilities(CONTEXTS, ["p", "d"])
    bandit.summary()
    bandit.explain_model([{"unseen": 1}])
    assert bandit.to_json() == before


def test_context_requires_contextual_policy():
    bandit = bw.Bandit(2)
    for action in (
        bandit.choose,
        bandit.probabilities,
        lambda context: bandit.choose_many(1, context=context),
    ):
        with pytest.raises(ValueError, match="Contextual"):
            action(context={"age": 1})


@pytest.mark.parametrize("name", ["first_columns", "covariances", "used_columns"])
def test_reject_corrupt_model(name):
    saved = json.loads(create_trained_bandit().to_json())
    value = saved["state"][name]
    saved["state"][name] = 10**6 if name == "used_columns" else "AAAAAAAA+H8A" + value[12:]
    with pytest.raises(ValueError, match="cannot load"):
        bw.Bandit.from_json(json.dumps(saved))


@pytest.mark.parametrize("contexts", [None, CONTEXTS], ids=["sampled", "given"])
def test_explain_model_finds_relevant_feature_after_loading(contexts):
    explanation = copy_through_json(create_trained_bandit()).explain_model(contexts)
    first, second, _ = explanation.features
    assert first.feature == "device"
    assert first.importance > 10 * second.importance
    assert [(row.segment, row.arm) for row in explanation.segments[:3]] == [(x, x) for x in "dpt"]
    assert "importance" in repr(explanation)


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(
            st.fixed_dictionaries(
                {}, optional={"x": st.floats(-1e100, 1e100) | st.none(), "c": st.sampled_from("ab")}
            ),
            st.floats(0, 1),
        ),
        max_size=40,
    )
)
def test_distribution_is_valid_for_any_valid_feedback(rounds):
    bandit = bw.Bandit(3, "contextual", seed=0)
    for context, reward in rounds * 5:
        bandit.update(bandit.choose(context=context), reward=reward)
    probabilities = bandit.compute_probabilities([context for context, _ in rounds])
    assert (probabilities > 0).all()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
