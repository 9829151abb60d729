import shutil
import sqlite3
from contextlib import closing
from itertools import combinations, islice

import numpy as np
import pytest
import sqlalchemy as sa

import bothworlds as bw
from bothworlds.experiments import DecisionRequest, Store, StoreUnavailable
from bothworlds.experiments.storage import sqlite
from tests.experiments.conftest import advance_time, get_fields


@pytest.fixture(name="store")
def get_store_path(tmp_path):
    return tmp_path / "site.db"


def count_decisions(path):
    with Store(path) as store:
        return store.list_experiments()[0]["decisions"]


def test_other_files_are_rejected_and_unchanged(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("not a database\n" * 100)
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE things (x)")
    contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for location, message in [
        (tmp_path / "missing.db", "does not exist"),
        (tmp_path, "is a directory"),
        (notes, "not a SQLite database"),
        (tmp_path / "other.db", "holds no experiments"),
        ("mysql://localhost/site", "SQLite path or a URL"),
    ]:
        with pytest.raises(ValueError, match=message):
            bw.Experiment.open(location, "hero")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == contents


def test_restored_backup_is_complete_and_readers_do_not_block_it(create, store, tmp_path):
    hero, path = create(), tmp_path / "backup.db"
    decision = hero.decide("x")
    hero.reward("x", 1)
    hero.store.create_backup(path)
    with pytest.raises(ValueError, match="already exists"):
        hero.store.create_backup(store)
    with Store(path, timeout=0.1) as restored, closing(sqlite3.connect(path)) as reader:
        reader.executescript("BEGIN; SELECT * FROM bothworlds_decisions")
        copy = bw.Experiment.open(restored, "hero")
        assert (copy.decide("x"), copy.reward("x", 1)) == (decision, "duplicate")
        assert copy.decide("y").id == "y"


@pytest.mark.parametrize("is_used_after_move", [False, True])
def test_moved_file_is_detected_and_keeps_its_decisions(create, store, is_used_after_move):
    hero = create()
    hero.decide_many(5)
    moved = store.rename(store.with_name("moved.db"))
    if is_used_after_move:
        for operation in (hero.decide, hero.store.check_health):
            with pytest.raises(StoreUnavailable, match="was moved"):
                operation()
    else:
        hero.close()
    assert count_decisions(moved) == 5
    assert not store.exists()


def test_idle_server_checkpoints(create, store, tmp_path):
    hero = create()
    hero.decide_many(5)
    for _ in range(2):
        hero.store.record_heartbeat()
    assert count_decisions(shutil.copy(store, tmp_path / "main-file-only.db")) == 5


def test_checkpoints_exclude_writers_and_bound_wal(create, store, monkeypatch):
    monkeypatch.setattr(sqlite, "MAX_WAL_BYTES", 200_000)
    hero, checkpoints = create(), []

    @sa.event.listens_for(hero.store.database.engine, "before_cursor_execute")
    def try_write(connection, cursor, statement, *_):
        if "wal_checkpoint" in statement:
            checkpoints.append(statement)
            writer = sqlite3.connect(store, timeout=0)
            with closing(writer), pytest.raises(sqlite3.OperationalError, match="locked"):
                writer.execute("BEGIN IMMEDIATE")

    for _ in range(60):
        hero.decide_many(100)
    assert checkpoints
    assert store.with_name("site.db-wal").stat().st_size < 400_000
    with hero.store.database.connect() as connection:
        assert connection.exec_driver_sql("PRAGMA wal_autocheckpoint").scalar() == 0


def test_query_cost_does_not_grow_with_log(create_in_memory):
    def count_steps(earlier_count):
        hero = create_in_memory(retention=86_400)
        hero.decide_many(range(earlier_count), keys=range(earlier_count))
        hero.track_events({"id": id, "event_id": id} for id in range(earlier_count))
        advance_time(hero)
        hero.settle()
        steps = []
        with hero.store.database.connect() as connection:
            connection.connection.set_progress_handler(lambda: steps.append(1), 1)
        hero.decide_many(["x", "y"], keys=["new", 0])
        hero.reward_many({"x": 1, "y": 1})
        hero.track_event(key="new", event_id="new")
        advance_time(hero)
        hero.summary()
        return len(steps)

    assert count_steps(5000) < 1.2 * count_steps(10)


def test_statement_count_does_not_grow_with_distinct_masks(create_in_memory):
    hero, statements = create_in_memory(20), []
    hero.decide()
    engine = hero.store.database.engine
    sa.event.listen(engine, "before_cursor_execute", lambda *_: statements.append(1))
    masks = list(islice(combinations(map(str, range(20)), 4), 500))
    (decisions,) = hero.commit_group([[DecisionRequest(among=frozenset(one)) for one in masks]])[0]
    assert all(str(one.arm) in mask for one, mask in zip(decisions, masks, strict=True))
    assert len(statements) < 10


def test_decision_size_does_not_depend_on_arm_names(create):
    names = [f"{index:03}" + "x" * 200 for index in range(200)]
    hero, random = create(names, policy="lb-inf-v", learn_at_once=True), np.random.default_rng(0)
    hero.reward_many({one.id: random.random() for one in hero.decide_many(2000)})
    expected, tables = [], "('bothworlds_decisions', 'bothworlds_distributions')"

    def measure_bytes():
        with hero.store.database.connect() as connection:
            sql = f"SELECT sum(pgsize) FROM dbstat WHERE name IN {tables}"
            return connection.exec_driver_sql(sql).scalar()

    initial_size = measure_bytes()
    for _ in range(40):
        with hero.repository.begin_read() as transaction:
            expected.append(transaction.bandit.compute_probabilities()[0])
        hero.reward(hero.decide().id, random.random())
    assert (measure_bytes() - initial_size) / 40 < 1200
    log = hero.log().tail(40)
    np.testing.assert_allclose(log.select(f"p:{name}" for name in names), expected, rtol=1e-7)
    assert get_fields(hero, "settled") == (2040,)
