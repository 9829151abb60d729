from pathlib import Path

import pytest
import sqlalchemy as sa

import bothworlds as bw
from bothworlds.experiments import NotRunning, Store, StoreUnavailable, UnknownExperiment
from bothworlds.experiments.storage import schema
from tests.experiments.conftest import (
    WINDOW,
    advance_time,
    count_learned_outcomes,
    execute_sql,
    get_fields,
    run_visitors,
)


def count_rows(store):
    tables = (table for table in schema.metadata.sorted_tables if table is not schema.version)
    return {
        table.name.removeprefix("bothworlds_"): count
        for table in tables
        if (count := execute_sql(store, sa.select(sa.func.count()).select_from(table))[0][0])
    }


def read_store_files(store):
    if "://" not in store:
        return b"".join(path.read_bytes() for path in Path(store).parent.glob("site.db*"))
    execute_sql(store, "CHECKPOINT")
    files = execute_sql(
        store,
        "SELECT pg_read_binary_file(pg_relation_filepath(oid)) FROM pg_class "
        "WHERE relnamespace = current_schema()::regnamespace",
    )
    return b"".join(content for (content,) in files)


def test_settings_change_for_every_handle_and_are_recorded(create, store):
    hero = create(["a", "b", 3])
    run_visitors(hero, 600, {"a": 0.9})
    with bw.Experiment.open(store, "hero") as other:
        other.decide()
        hero.update_settings(floor=0.3)
        assert min(one.probability for one in other.decide_many(200)) == pytest.approx(0.3)
        hero.update_settings(allocation={"a": 9, "b": 0, 3: 1}, floor=None)
        assert {one[1:3] for one in other.decide_many(200)} == {(("a",), (0.9,)), ((3,), (0.1,))}
        assert other.decide(among=["b", 3]).arm == 3
        hero.add_arm("d")
        hero.remove_arm("a")
        assert other.probabilities() == pytest.approx({"b": 0, 3: 3 / 13, "d": 10 / 13})
    hero.update_settings(floor=None, guardrails=None)
    history = hero.summary()["history"]
    actions = ["created", "settings_updated", "settings_updated", "arm_added", "arm_removed"]
    assert [entry["action"] for entry in history] == actions
    assert history[1]["details"] == {"floor": [None, 0.3]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"window": 5}, "window cannot change"),
        ({"bounds": None}, "bounds cannot change"),
        ({"flor": 0.1}, "flor is not a setting"),
        ({"floor": 0.6}, "floor"),
        ({"control": "z"}, "control"),
        ({"policy": "nonsense"}, "nonsense"),
    ],
)
def test_invalid_update_changes_nothing(create_in_memory, changes, message):
    hero = create_in_memory()
    with pytest.raises(ValueError, match=message):
        hero.update_settings(status="paused", holdout=0.1, **changes)
    assert get_fields(hero, "status", "holdout", "floor") == ("running", 0, 0)
    assert len(hero.summary()["history"]) == 1


def test_new_policy_starts_from_learned_outcomes(create_in_memory):
    hero = create_in_memory()
    run_visitors(hero, 400, {"a": 0.1, "b": 0.6})
    hero.decide_many(10)
    hero.update_settings(policy="thompson")
    assert hero.probabilities()["b"] > 0.99
    run_visitors(hero, 5, {})
    assert (count_learned_outcomes(hero), len(hero.log())) == (405, 415)
    hero.update_settings(goal="winner")
    assert hero.bandit().policy == bw.TopTwo()


def test_roll_out_serves_winner_to_everyone_and_keeps_result(create):
    hero = create(control="a")
    with pytest.raises(ValueError, match="no winner is established"):
        hero.roll_out_arm()
    run_visitors(hero, 2000, {"a": 0.1, "b": 0.3})
    first = hero.decide("x", key="user", among=["a"])
    pending = hero.decide_many(6000)
    assert hero.roll_out_arm() == "b"
    decisions = [hero.decide(), hero.decide(key="user"), hero.decide("y", key="user")]
    assert {(one.arm, one.probability, one.reason) for one in decisions} == {("b", 1, "rolled_out")}
    assert hero.decide("x") == first
    with pytest.raises(NotRunning, match="'b' is rolled out, but among"):
        hero.decide(among=["a"])
    with pytest.raises(ValueError, match="rolled out"):
        hero.remove_arm("b")
    hero.reward_many({one.id: 1 for one in pending[:400] if one.arm == "a"})
    advance_time(hero)
    assert get_fields(hero, "status", "winner", "decisions") == ("rolled_out", "b", 8001)
    assert hero.store.find_assignments("anyone")["hero"].arm == "b"

    hero.resume()
    assert (hero.decide(key="user"), *get_fields(hero, "winner")) == (first, None)
    hero.roll_out_arm("a")
    hero.archive()
    assert hero.decide().arm == "a"


def test_paused_experiment_serves_fallback(create):
    hero = create([0, 1], fallback="0")
    first = hero.decide(key="user", among=[1])
    hero.pause()
    decision = hero.decide("x", key="new")
    assert (decision, decision.reason) == (("x", (0,), (1.0,)), "fallback")
    assert (hero.decide(key="user"), hero.get_assignment("new")) == (first, None)
    assert get_fields(hero, "decisions") == (1,)
    with pytest.raises(ValueError, match="fallback"):
        hero.remove_arm(0)


def test_delete_key_leaves_no_trace_in_files(create, store):
    hero = create(segment_by=["city"])
    keys = [f"user-{index:05}" for index in range(1500)]
    secret_keys, context = keys[::100], {"city": "secret-city"}
    for key in secret_keys:
        hero.decide(f"secret-first-{key}", key=key, among=["a"], context=context)
        hero.decide(f"secret-return-{key}", key=key)
        hero.track_event(0.5, key=key, event_id=f"secret-order-{key}")
    hero.decide_many(len(keys), keys=keys, context={"city": "public-city"})
    advance_time(hero)
    hero.decide("secret-moved", key=keys[0], among=["b"], context=context)
    estimates = hero.summary()["estimates"]
    assert b"secret-city" in read_store_files(store)

    assert hero.delete_key(keys[0], purge=False) == 2
    assert hero.delete_keys(secret_keys) == 14
    content = read_store_files(store)
    assert [text for text in ("secret", *secret_keys) if text.encode() in content] == []
    assert keys[1].encode() in content
    assert get_fields(hero, "estimates") == (estimates,)
    assert list(hero.summary()["segments"]["city"]) == ["public-city"]
    assert hero.track_event(key=keys[0]) == hero.reward("secret-moved", 1) == "unknown"
    assert hero.log()["reward"].sum() == 7.5


def test_purge_reports_open_snapshot_that_keeps_deleted_data(create, store):
    reader = create()
    reader.decide(key="secret")
    with Store(store, timeout=0.1) as opened, reader.repository.begin_read():
        hero = bw.Experiment.open(opened, "hero")
        with pytest.raises(StoreUnavailable, match="keeps a copy"):
            hero.delete_key("secret")
    reader.store.purge()
    assert b"secret" not in read_store_files(store)


def test_delete_frees_name_and_spares_other_experiments(create, store):
    footer = create(name="footer")
    footer.decide("x", key="user")
    counts, hero = count_rows(store), create()
    hero.decide("secret", key="user")
    hero.track_event(key="user", event_id="order")
    run_visitors(hero, 5, {})
    hero.delete()
    assert count_rows(store) == counts
    assert b"secret" not in read_store_files(store)
    with pytest.raises(UnknownExperiment):
        hero.summary()
    assert create(["c", "d"]).reward("secret", 1) == "unknown"
    assert hero.decide(key="user").arm in "cd"


def test_retention_deletes_old_rows_but_keeps_results(create, store, monkeypatch):
    for module in ("operations.decide", "storage.transaction"):
        monkeypatch.setattr(f"bothworlds.experiments.{module}.MAX_REUSE_DISTANCE", 20)
    hero = create(retention=2.5 * WINDOW, allocation={"a": 1, "b": 1})
    for day in range(5):
        keys = [f"{day}-{index}" for index in range(50)]
        hero.decide_many(keys, keys=keys)
        hero.track_events({"key": key, "event_id": key} for key in keys)
        advance_time(hero)
        hero.settle()
    assert hero.log()["id"].str.head(1).unique().sort().to_list() == ["3", "4"]
    counts = count_rows(store)
    assert (counts["decisions"], counts["aliases"], counts["events"]) == (100, 100, 100)
    assert counts["distributions"] <= 7
    assert hero.get_assignment("2-0") is None
    assert sum(estimate["plays"] for estimate in hero.summary()["estimates"]) == 250
    hero.update_settings(retention=WINDOW)
    assert hero.log().is_empty()
