"""The samples in ../stored were written by the release with format 1, and are never rewritten."""

import io
import json
import os
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from polars.testing import assert_frame_equal

import bothworlds as bw
from bothworlds.experiments import Store
from bothworlds.experiments.storage import schema
from bothworlds.experiments.storage.migrations import format_2
from tests.experiments.conftest import advance_time, count_learned_outcomes, execute_sql, get_fields

SAMPLES = Path(__file__).parents[1] / "stored"
SAMPLE_WINDOW = 9 * 365 * 86_400


@pytest.fixture(name="expected")
def restore_sample(store):
    """Restore the sample into `store`, and return what the old release reported about it."""
    dialect = "postgresql" if "://" in store else "sqlite"
    script = (SAMPLES / f"version-1-{dialect}.sql").read_text()
    if dialect == "sqlite":
        with closing(sqlite3.connect(store)) as connection:
            connection.executescript(script)
    else:
        with pytest.importorskip("psycopg").connect(store) as connection:
            connection.execute(script)
    return json.loads((SAMPLES / "version-1-expected.json").read_text())[dialect]


def assert_matches_sample(store, expected):
    for name, sample in expected.items():
        with bw.Experiment.open(store, name) as experiment:
            summary, old = json.loads(json.dumps(experiment.summary())), dict(sample["summary"])
            assert summary["probabilities"] == pytest.approx(old.pop("probabilities"))
            assert summary["traffic"]["counts"] == old.pop("traffic")["counts"]
            assert {field: summary[field] for field in old} == old
            plays = {arm["arm"]: arm["plays"] for arm in summary["estimates"]}
            assert plays.items() >= sample["plays"].items()
            old_log = pl.read_csv(io.StringIO(sample["log"]))
            log = pl.read_csv(io.StringIO(experiment.log().write_csv()))
            assert_frame_equal(log.select(old_log.columns), old_log, check_exact=True)
            for id, arms, probabilities in sample["decisions"]:
                assert experiment.decide(id)[:3] == (id, tuple(arms), tuple(probabilities))


def test_format_1_migrates_whole_and_continues(store, expected, monkeypatch):
    monkeypatch.setattr(format_2, "CHUNK_SIZE", 4)
    assert_matches_sample(store, expected)
    with bw.Experiment.open(store, "hero") as hero:
        assert hero.decide(key="ann").id == "masked"
        statuses = hero.reward_many({"pending": 2, "settled-0-5": 1, "return-visit": 4})
        assert statuses == ["duplicate", "late", "accepted"]
        assert hero.track_event(1.5, key="ann", event_id="order") == "accepted"
        learned_count = count_learned_outcomes(hero)
        hero.decide("new")
        advance_time(hero, SAMPLE_WINDOW)
        assert hero.log()["reward"].to_list()[-4:] == [3, 5.5, 2, 0]
        assert count_learned_outcomes(hero) == learned_count + 3  # one arm was removed
        assert hero.delete_key("ann") == 1
        assert hero.reward("return-visit", 4) == "unknown"
    with bw.Experiment.open(store, "slates") as slates:
        assert slates.reward("half", [1, None]) == "accepted"
        advance_time(slates, SAMPLE_WINDOW)
        assert (count_learned_outcomes(slates), *get_fields(slates, "defaulted")) == (6, 2)
    bw.Experiment.create(store, "new", 2, window=1, default_reward=0).close()


def test_migrated_schema_equals_declared_schema(store, expected):
    with Store(store) as opened, opened.database.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_migration_survives_sigkill(store, expected):
    if (child := os.fork()) == 0:
        # The first table is dropped after all rows have been converted.
        format_2.op.rename_table = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        try:
            Store(store)
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    assert_matches_sample(store, expected)


def test_newer_format_is_rejected(create, store):
    create()
    execute_sql(store, schema.version.update().values(version=schema.VERSION + 1))
    with pytest.raises(ValueError, match="upgrade bothworlds"):
        bw.Experiment.open(store, "hero")
