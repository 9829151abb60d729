import polars as pl
import pytest

from bothworlds.schemas import MAX_METRICS
from tests.experiments.conftest import advance_time, get_fields


def test_events_add_up_and_are_idempotent(create):
    hero = create(bounds=(0, 500), default_reward=1)
    hero.decide_many(["first", "second", "third"], keys=["ann", "bob", None])
    order = {"value": 40.1, "key": "ann", "event_id": "order-1"}
    assert hero.track_events([order, order]) == ["accepted", "duplicate"]
    assert hero.track_events(
        [
            {"value": 40.1, "id": "first", "event_id": "order-1"},
            order | {"value": 41},
            order | {"key": "bob"},
            order | {"metric": "items", "value": 2},
            order | {"event_id": "order-2"},
            order | {"event_id": "refund-1", "value": -10},
            order | {"key": "nobody"},
        ]
    ) == ["duplicate", "conflict", "conflict", "accepted", "accepted", "accepted", "unknown"]
    assert [hero.track_event(2, id="second") for _ in range(2)] == ["accepted"] * 2
    assert hero.reward("second", 100) == "accepted"
    advance_time(hero)
    late = order | {"event_id": "order-3"}
    assert hero.track_events([order, late, late]) == ["duplicate", "late", "late"]
    assert hero.log().select("reward", "metric:items").rows() == [(70.2, 2), (104, 0), (1, 0)]
    counts = get_fields(hero, "events", "rewarded", "defaulted", "late", "conflicts")
    assert counts == (6, 2, 1, 1, 2)


def test_retry_after_key_moved_is_duplicate(create):
    hero = create()
    hero.decide(key="ann", among=["a"])
    assert hero.track_event(key="ann", event_id=1) == "accepted"
    hero.decide(key="ann", among=["b"])
    assert [hero.track_event(key="ann", event_id=id) for id in (1, 2)] == ["duplicate", "accepted"]
    advance_time(hero)
    assert hero.log().select("arm", "reward").rows() == [("a", 1), ("b", 1)]


def test_total_beyond_bounds_is_analyzed_exactly_and_learned_clipped(create_in_memory):
    hero = create_in_memory(bounds=(0, 100))
    hero.decide_many(["large", "refund"], among=["a"])
    events = pl.DataFrame({"id": ["large", "refund"], "value": [5000, -30]})
    assert hero.track_events(events) == ["accepted"] * 2
    advance_time(hero)
    assert hero.summary()["estimates"][0]["mean"] == pytest.approx(2485)
    assert hero.bandit().summary()[0].mean == pytest.approx(50)
    columns = hero.log().select("reward", "reward_low", "reward_high")
    assert columns.rows() == [(5000, -30, 5000), (-30, -30, 5000)]


def test_metric_covers_decisions_from_its_first_event(create_in_memory):
    hero = create_in_memory()
    hero.decide("before", among=["a"])
    advance_time(hero)
    hero.settle()
    hero.decide_many(["x", "y"], among=["a"])
    hero.track_event(3, id="y", metric="errors")
    advance_time(hero)
    assert hero.log()["metric:errors"].to_list() == [None, 0, 3]
    assert hero.summary()["metrics"]["errors"]["estimates"][0]["mean"] == pytest.approx(1.5)


def test_learn_at_once_waits_for_events_of_guardrails(create_in_memory):
    hero = create_in_memory(learn_at_once=True, guardrails={"errors": "minimize"})
    hero.reward(hero.decide("x").id, 1)
    assert hero.settle() == 0
    assert hero.track_event(id="x", metric="errors") == "accepted"


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ([{"id": "x", "key": "ann"}], "exactly one of id and key"),
        ([{}], "exactly one of id and key"),
        ([{"id": "x", "value": float("nan")}], "value must be a number"),
        ([{"id": "x", "value": "3"}], "value must be a number"),
        ([{"id": "x", "amount": 3}], "keys among"),
        ([{"id": "x", "metric": ""}], "metric must have"),
        ([{"id": "x", "metric": index} for index in range(MAX_METRICS + 1)], "at most 20"),
    ],
)
def test_invalid_event_rejects_its_whole_batch(create_in_memory, events, message):
    hero = create_in_memory()
    hero.decide("x")
    with pytest.raises(ValueError, match=message):
        hero.track_events([{"id": "x"}, *events])
    assert get_fields(hero, "events", "metrics") == (0, {})
