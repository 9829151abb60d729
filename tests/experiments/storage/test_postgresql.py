import fcntl
import secrets
import select
import socket
import threading
import time
from contextlib import contextmanager

import pytest
import sqlalchemy as sa

import bothworlds as bw
from bothworlds.experiments import (
    DecisionRequest,
    Store,
    StoreUnavailable,
    build_event,
    build_reward_report,
)
from bothworlds.experiments.operations.decide import make_decisions
from bothworlds.experiments.operations.reward import RewardWriter
from tests.experiments.conftest import POSTGRES, create_postgres_store, execute_sql

psycopg = pytest.importorskip("psycopg")
SETTINGS = {"arms": 2, "window": 3600, "default_reward": 0}


@pytest.fixture(name="store")
def create_store():
    with create_postgres_store() as url:
        yield url


@pytest.fixture(name="short_deadline")
def shorten_deadline(monkeypatch):
    monkeypatch.setattr("bothworlds.experiments.storage.postgresql.STATEMENT_SECONDS", 0.7)


def run_as_administrator(*statements):
    with psycopg.connect(POSTGRES, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)


@contextmanager
def run_proxy(url):
    """Yield a URL through a one-connection proxy, and an event that is cleared to suspend it."""
    url, is_running = sa.make_url(url), threading.Event()
    is_running.set()

    def forward_bytes():
        with (
            listener.accept()[0] as client,
            socket.create_connection((url.host, url.port)) as server,
        ):
            peers = {client: server, server: client}
            while True:
                source = select.select(list(peers), [], [])[0][0]
                if not is_running.wait() or not (content := source.recv(65_536)):
                    return
                peers[source].sendall(content)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=forward_bytes, daemon=True).start()
        yield url.set(port=listener.getsockname()[1]).render_as_string(False), is_running
        is_running.set()


def test_suspended_server_fails_within_deadline(create, store, short_deadline):
    create()
    with run_proxy(store) as (url, is_running), Store(url, timeout=0.1) as opened:
        hero = bw.Experiment.open(opened, "hero")
        is_running.clear()
        with pytest.raises(StoreUnavailable, match=r"did not respond within 0\.8 seconds"):
            hero.decide()


def test_absent_synchronous_standby_fails_within_deadline(short_deadline):
    with create_postgres_store(fcntl.LOCK_EX) as url, Store(url, create=True, timeout=0.1) as store:
        hero, reload = bw.Experiment.create(store, "hero", **SETTINGS), "SELECT pg_reload_conf()"
        try:
            run_as_administrator("ALTER SYSTEM SET synchronous_standby_names = 'absent'", reload)
            with pytest.raises(StoreUnavailable, match="did not respond"):
                for _ in range(500):  # until the server has reloaded its configuration
                    hero.decide()
                    time.sleep(0.01)
        finally:
            run_as_administrator("ALTER SYSTEM RESET synchronous_standby_names", reload)


def test_stale_pooled_connection_is_replaced(create):
    hero = create()
    with hero.store.database.connect() as connection:
        process_id = connection.scalar(sa.select(sa.func.pg_backend_pid()))
    run_as_administrator(f"SELECT pg_terminate_backend({process_id}, 5000)")
    assert hero.decide("x").id == "x"


@pytest.mark.parametrize(("configured", "expected"), [("off", "on"), ("remote_apply",) * 2])
def test_synchronous_commit_is_raised_but_not_lowered(store, configured, expected):
    parameters = psycopg.conninfo.conninfo_to_dict(store)
    parameters["options"] += f" -csynchronous_commit={configured}"
    location = psycopg.conninfo.make_conninfo(**parameters)
    with Store(location, create=True) as opened, opened.database.connect() as connection:
        assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == expected


def test_unencodable_text_is_data_error(store):
    name = f"test_{secrets.token_hex(6)}"
    run_as_administrator(f"CREATE DATABASE {name} ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    try:
        location = psycopg.conninfo.make_conninfo(POSTGRES, dbname=name)
        with bw.Experiment.create(location, "hero", **SETTINGS) as hero:
            with pytest.raises(ValueError, match=r"cannot store a value.*LATIN1"):
                hero.decide("😀")
            assert hero.decide("é").id == "é"
    finally:
        run_as_administrator(f"DROP DATABASE {name}")


def test_libpq_connection_strings_are_accepted(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url = sa.make_url(store)
    options, address = url.query["options"], f"{url.host}:{url.port}"
    bw.Experiment.create(store, "hero", **SETTINGS).close()
    socket_directory = execute_sql(store, "SHOW unix_socket_directories")[0][0].split(",")[0]
    user_info = f"{url.username}:{url.password or 's3cret'}@"
    query = f"options={options.replace('=', '%3D')}"
    absent_host = str(tmp_path).replace("/", "%2F")
    for location in [
        psycopg.conninfo.make_conninfo(store, password=url.password or "s3cret"),
        f"postgres://{user_info}{absent_host},{address}/{url.database}?{query}",
        f"postgresql://{user_info}/{url.database}?host={socket_directory}&port={url.port}&{query}",
        f"postgresql+psycopg://{user_info}{address}/{url.database}?{query}",
    ]:
        with bw.Experiment.open(location, "hero") as hero:
            assert "s3cret" not in repr(hero)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "location",
    [
        "postgresql://ann:s3cret@/site?host={directory}",
        "postgresql://ann:s3cret%zz@/site?host={directory}",
        "password=s3cret host={directory}",
        "host={directory} password=s3cret typo=1",
        "application_name=x password='s3cret",
    ],
)
def test_password_appears_in_no_error_or_file_name(tmp_path, monkeypatch, location):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((StoreUnavailable, ValueError)) as failure:
        bw.Experiment.create(location.format(directory=tmp_path), "hero", **SETTINGS)
    assert "s3cret" not in str(failure.value)
    assert not list(tmp_path.iterdir())


def test_lookups_use_indexes_while_statistics_are_stale(create, store):
    fetched_count = sa.text(
        "SELECT sum(idx_tup_fetch + seq_tup_read) FROM pg_stat_xact_user_tables "
        "WHERE schemaname = current_schema()"
    )
    for name in ("old", "new"):
        hero = create(name=name)
        hero.decide_many(range(2000), keys=range(2000))
        hero.track_events({"id": id, "event_id": id} for id in range(2000))
        if name == "old":
            execute_sql(
                store, "ANALYZE bothworlds_decisions, bothworlds_aliases, bothworlds_events"
            )
    with hero.repository.begin_write() as transaction:
        initial_count = transaction.connection.scalar(fetched_count)
        make_decisions(transaction, [[DecisionRequest("x", "7")]])
        reports, events = [build_reward_report("5", 1)], [build_event(key="9", event_id="9")]
        writer = RewardWriter(transaction, 0, reports, events)
        assert writer.record_rewards(reports) + writer.record_events(events) == [
            *("accepted", "duplicate")
        ]
        writer.save()
        assert 0 < transaction.connection.scalar(fetched_count) - initial_count < 50
