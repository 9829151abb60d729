"""Windows stay open for rewards that an outage refused, and follow a corrected clock."""

import resource
from contextlib import contextmanager
from pathlib import Path

import pytest

import bothworlds as bw
from bothworlds.experiments import Store, StoreUnavailable, build_reward_report
from bothworlds.experiments.operations.windows import refusal_logs
from bothworlds.experiments.storage import database
from tests.experiments.conftest import ManualClock, execute_sql, get_fields


@pytest.fixture(name="clock")
def create_clock():
    return ManualClock()


@pytest.fixture(name="hero")
def create_clocked_experiment(store, clock):
    with Store(store, create=True, timeout=0.1, clock=clock) as opened:
        yield bw.Experiment.create(opened, "hero", 2, window=100, default_reward=0)
    refusal_logs.clear()


@contextmanager
def limit_free_space(store):
    """Make large writes fail as on a nearly full disk, while small ones succeed."""
    if "://" in store:
        execute_sql(
            store,
            "CREATE FUNCTION fail() RETURNS trigger AS $$ BEGIN RAISE disk_full; END $$ "
            "LANGUAGE plpgsql; "
            "CREATE TRIGGER one BEFORE UPDATE ON bothworlds_decisions EXECUTE FUNCTION fail(); "
            "CREATE TRIGGER two BEFORE UPDATE OF padding ON bothworlds_version "
            "EXECUTE FUNCTION fail()",
        )
        yield
        execute_sql(store, "DROP FUNCTION fail CASCADE")
        return
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    size = Path(f"{store}-wal").stat().st_size
    resource.setrlimit(resource.RLIMIT_FSIZE, (size + 200_000, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_server_outage_starts_grace_period(hero, clock):
    hero.decide("closed before")
    clock.time += 101
    hero.settle()
    hero.decide_many(["retried", "unreported"])
    assert hero.store.record_heartbeat() == []
    clock.time += 5000
    assert get_fields(hero, "pending") == (2,)
    assert hero.store.record_heartbeat() == []
    assert hero.reward_many({"closed before": 1, "retried": 1}) == ["late", "accepted"]
    assert hero.settle() == 0
    clock.time += 61
    assert hero.store.record_heartbeat() == ["hero"]
    assert hero.reward("unreported", 1) == "late"
    assert hero.log()["reward"].to_list() == [0, 1, 0]


def test_outage_is_detected_without_heartbeat(hero, clock):
    hero.decide("x")
    hero.store.record_heartbeat()
    clock.time += 5000
    assert hero.reward("x", 1) == "accepted"


def test_rewards_refused_by_nearly_full_disk_are_accepted_on_retry(hero, store, clock, monkeypatch):
    monkeypatch.setattr(database, "SPACE_PROBE_INTERVAL", 0)
    monkeypatch.setattr(database, "MIN_FREE_BYTES", 2**20)
    rewards = {decision.id: 1 for decision in hero.decide_many(5000)}
    with limit_free_space(store):
        with pytest.raises(StoreUnavailable):
            hero.reward_many(rewards)
        for _ in range(3):
            clock.time += 100
            assert hero.commit_group(settle=True, serving=True).settled_count == 0
            with pytest.raises(StoreUnavailable, match="nearly full"):
                hero.store.check_health()
    hero.store.check_health()
    assert hero.settle() == 0
    assert set(hero.reward_many(rewards)) == {"accepted"}
    assert hero.settle() == 5000


def test_other_processes_wait_for_refused_rewards(hero, store, clock):
    rewards = {decision.id: 1 for decision in hero.decide_many(5000)}
    clock.time += 99
    with limit_free_space(store), pytest.raises(StoreUnavailable):
        hero.reward_many(rewards)
    refusal_logs.clear()  # the state of another process
    clock.time += 30
    assert hero.settle() == 0
    assert set(hero.reward_many(rewards)) == {"accepted"}


def test_event_refused_by_lock_timeout_is_accepted_on_retry(hero, store, clock):
    hero.decide("expired")
    clock.time += 60
    hero.decide(key="user")
    clock.time += 60
    with Store(store, clock=clock) as other:
        reopened = bw.Experiment.open(other, "hero")
        with reopened.repository.begin_write(), pytest.raises(StoreUnavailable):
            hero.track_event(key="user", event_id="order")
        clock.time += 5000
        assert reopened.settle() == 1
        assert reopened.track_event(key="user", event_id="order") == "accepted"
        assert reopened.log()["reward"].to_list() == [0, 1]


def test_hold_expires_without_retry(hero, clock):
    hero.decide("x")
    hero.record_refusal([build_reward_report("x", 1)])
    clock.time += 5000
    assert hero.store.record_heartbeat() == ["hero"]
    assert hero.settle() == 0
    clock.time += 61
    assert hero.settle() == 1
    assert hero.store.record_heartbeat() == []


def test_time_spent_waiting_for_lock_does_not_make_reward_late(hero, clock, monkeypatch):
    hero.decide("x")
    monkeypatch.setattr(hero, "_precompile_kernels", lambda: setattr(clock, "time", 3e9))
    assert hero.reward("x", 1) == "accepted"


@pytest.mark.parametrize("is_served", [False, True])
def test_settlement_continues_after_clock_is_corrected(hero, store, clock, is_served):
    clock.time += 86_400
    hero.decide("during step")
    clock.time -= 86_400
    if is_served:
        assert hero.store.record_heartbeat() == ["hero"]
        hero.commit_group(settle=True, serving=True)
    with Store(store, clock=clock) as restarted:
        hero = bw.Experiment.open(restarted, "hero")
        hero.decide("after step")
        clock.time += 99
        assert hero.reward("after step", 1) == "accepted"
        clock.time += 1
        log = hero.log()
    assert log["reward"].to_list() == [0, 1]
    assert log["time"].dt.epoch("s").to_list() == [2e9 + 86_400, 2e9]


def test_heartbeat_after_restart_needs_no_transaction_per_experiment(hero, clock):
    for index in range(5):
        bw.Experiment.create(hero.store, index, 2, window=9000, default_reward=0).decide()
    hero.store.record_heartbeat()
    clock.time += 1000
    assert hero.store.record_heartbeat() == []
