"""A server's responses while its store is locked, full, moved, restored or unreachable."""

import asyncio
import fcntl
import os
import resource
import secrets
import shlex
import shutil
import sqlite3
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest
import sqlalchemy as sa

import bothworlds as bw
from bothworlds.experiments import Store
from bothworlds.server import thread_pool
from tests.experiments.conftest import create_postgres_store
from tests.server.conftest import DECISIONS, HERO, serve_in_thread, wait_until

PG_CTL = shlex.split(os.environ.get("BOTHWORLDS_TEST_PG_CTL", ""))
needs_prlimit = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")


@pytest.fixture(name="postgres_url")
def create_postgres_schema():
    with create_postgres_store() as url:
        yield url


def assert_recovers_from_outage(client, outage, cause=""):
    """During the outage, requests get a prompt 503. Afterwards, they have had no effect."""
    client.post("/experiments", json=HERO)
    decision = client.post(DECISIONS, json={"id": "before"}).json()
    requests = [
        ("POST", DECISIONS, {"id": "during"}),
        ("PUT", DECISIONS + "/before/reward", {"reward": 1}),
        ("POST", "/experiments/hero/events", {"id": "before", "metric": "clicks"}),
        ("PATCH", "/experiments/hero", {"floor": 0.1}),
    ]
    with outage, ThreadPoolExecutor() as pool:
        for response in pool.map(lambda item: client.request(*item[:2], json=item[2]), requests):
            assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
            assert response.json()["detail"].startswith("the store is unavailable: ")
            assert cause in response.json()["detail"]
            assert response.elapsed.total_seconds() < 15
    wait_until(lambda: client.post(DECISIONS, json={"id": "before"}).json() == decision)
    wait_until(lambda: client.get("/health").status_code == 200)  # after the next space probe
    rewards = [{"id": "during", "reward": 1}, {"id": "before", "reward": 1}]
    response = client.post("/experiments/hero/rewards", json={"rewards": rewards})
    assert response.json() == {"statuses": ["unknown", "accepted"]}


@contextmanager
def lock_experiments(location):
    if "://" in location:
        import psycopg

        with psycopg.connect(location) as connection:
            connection.execute("SELECT * FROM bothworlds_experiments FOR UPDATE")
            yield
    else:
        with closing(sqlite3.connect(location)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield


def test_locked_store_gives_503(store):
    with serve_in_thread(store) as client:
        assert_recovers_from_outage(client, lock_experiments(store), "lock")


@contextmanager
def limit_file_size(server, path, headroom):
    with closing(sqlite3.connect(path)) as connection:  # so that the WAL has no space to reuse
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    max_size = Path(f"{path}-wal").stat().st_size + headroom
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (max_size, limits[1]))
    yield
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)


@needs_prlimit
def test_nearly_full_disk_loses_no_reward_and_sigterm_leaves_one_file(tmp_path, start_server):
    server = start_server(path := str(tmp_path / "site.db"))
    client = server.client
    client.post("/experiments", json={**HERO, "window": 4})
    decisions = client.post(DECISIONS + "/batch", json={"count": 10_000}).json()["decisions"]
    body = {"rewards": [{"id": decision["id"], "reward": 1} for decision in decisions]}
    with limit_file_size(server, path, headroom=200_000):
        assert client.post("/experiments/hero/rewards", json=body).status_code == 503
        assert client.get("/health").status_code == 503
        time.sleep(4.5)
    statuses = client.post("/experiments/hero/rewards", json=body).json()["statuses"]
    assert set(statuses) == {"accepted"}
    server.process.terminate()
    assert server.process.wait(timeout=20) == 0
    assert [path.name for path in tmp_path.iterdir()] == ["site.db"]


@pytest.mark.slow
@needs_prlimit
def test_full_disk_gives_503(tmp_path, start_server):
    server = start_server(path := str(tmp_path / "site.db"))
    assert_recovers_from_outage(server.client, limit_file_size(server, path, headroom=0), "disk")


def test_moved_file_gives_503_and_keeps_its_decisions(tmp_path):
    path, moved_path = tmp_path / "site.db", tmp_path / "moved.db"
    with serve_in_thread(path) as client:
        client.post("/experiments", json=HERO)
        client.post(DECISIONS).raise_for_status()
        path.rename(moved_path)
        assert "moved" in client.post(DECISIONS).json()["detail"]
        assert client.get("/health").status_code == 503
    with bw.Experiment.open(moved_path, "hero") as hero:
        assert hero.summary()["decisions"] == 1


def test_reader_does_not_block_a_restored_backup(tmp_path):
    path = tmp_path / "backup.db"
    with Store(tmp_path / "site.db", create=True) as store:
        bw.Experiment.create(store, **HERO)
        store.create_backup(path)
    with serve_in_thread(path) as client, closing(sqlite3.connect(path)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM bothworlds_experiments").fetchall()
        assert client.post(DECISIONS).status_code == 200


@pytest.mark.skipif(not shutil.which("pg_restore"), reason="pg_restore is not installed")
def test_decisions_follow_the_name_after_pg_restore(postgres_url):
    schema = sa.make_url(postgres_url).query["options"].rpartition("=")[2]
    other = {**HERO, "name": "other", "arms": ["x", "y"]}
    with serve_in_thread(postgres_url) as client:
        for settings in (other, HERO):
            client.post("/experiments", json=settings)
        dump = subprocess.check_output(["pg_dump", "-Fc", "-n", schema, postgres_url])
    subprocess.run(
        ["psql", "-qc", f"DROP SCHEMA {schema} CASCADE; CREATE SCHEMA {schema}", postgres_url],
        check=True,
        capture_output=True,
    )
    with serve_in_thread(postgres_url) as client:
        for settings in (HERO, other):  # the reverse order swaps the numeric ids
            client.post("/experiments", json=settings)
        client.post(DECISIONS).raise_for_status()
        subprocess.run(["pg_restore", "--clean", "-d", postgres_url], input=dump, check=True)
        assert client.post(DECISIONS).json()["arm"] in HERO["arms"]
        rows = client.get("/experiments").json()["experiments"]
    assert {row["name"]: row["decisions"] for row in rows} == {"hero": 1, "other": 0}


class TcpProxy:
    """A proxy to the test database that can stop forwarding, as a suspended server does."""

    def __init__(self, url):
        self.target, self.is_suspended, self.writers = sa.make_url(url), False, []
        self.loop = asyncio.new_event_loop()
        start = asyncio.start_server(self.handle_connection, "127.0.0.1", 0)
        self.server = self.loop.run_until_complete(start)
        port = self.server.sockets[0].getsockname()[1]
        self.url = self.target.set(port=port).render_as_string(hide_password=False)
        self.thread = threading.Thread(target=self.loop.run_until_complete, args=[self.serve()])
        self.thread.start()

    async def serve(self):
        with suppress(asyncio.CancelledError):
            await self.server.serve_forever()

    async def handle_connection(self, reader, writer):
        target_reader, target_writer = await asyncio.open_connection(
            self.target.host, self.target.port
        )
        self.writers += writer, target_writer
        await asyncio.gather(
            self.forward_bytes(reader, target_writer), self.forward_bytes(target_reader, writer)
        )

    async def forward_bytes(self, reader, writer):
        with closing(writer), suppress(ConnectionError):
            while chunk := await reader.read(2**16):
                while self.is_suspended:
                    await asyncio.sleep(0.05)
                writer.write(chunk)

    @contextmanager
    def suspend_forwarding(self):
        self.is_suspended = True
        try:
            yield
        finally:
            self.is_suspended = False

    def drop_connections(self):
        async def close_writers():
            for writer in self.writers:
                writer.transport.abort()
            await asyncio.sleep(0.05)

        asyncio.run_coroutine_threadsafe(close_writers(), self.loop).result()

    def close(self):
        self.loop.call_soon_threadsafe(self.server.close)
        self.thread.join()
        self.loop.close()


def test_suspended_database_gives_503_within_a_deadline(postgres_url):
    with closing(TcpProxy(postgres_url)) as proxy, serve_in_thread(proxy.url) as client:
        assert_recovers_from_outage(client, proxy.suspend_forwarding())
        proxy.drop_connections()
        assert client.post(DECISIONS).status_code == 200  # stale connections are replaced


@pytest.mark.slow
@pytest.mark.skipif(not PG_CTL, reason="BOTHWORLDS_TEST_PG_CTL is not set")
def test_database_restart_gives_503():
    @contextmanager
    def stop_database():
        subprocess.run([*PG_CTL, "stop", "-m", "immediate"], check=True)
        try:
            yield
        finally:
            subprocess.run([*PG_CTL, "restart"], check=True, capture_output=True)

    with create_postgres_store(fcntl.LOCK_EX) as url, serve_in_thread(url) as client:
        assert_recovers_from_outage(client, stop_database(), "connection")


def test_data_error_fails_only_its_own_request(postgres_url):
    import psycopg

    name = f"test_{secrets.token_hex(6)}"
    url = sa.make_url(postgres_url).set(database=name, query={}).render_as_string(False)
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
        try:
            with serve_in_thread(url) as client, ThreadPoolExecutor(12) as pool:
                client.post("/experiments", json=HERO)
                ids = [f"{index}{'éé🙂'[index % 3]}" for index in range(36)]
                responses = list(pool.map(lambda id: client.post(DECISIONS, json={"id": id}), ids))
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
    assert [response.status_code for response in responses] == [200, 200, 422] * 12
    assert "LATIN1" in responses[2].json()["detail"]


def test_call_that_waits_too_long_for_a_thread_is_refused(monkeypatch):
    monkeypatch.setattr(thread_pool, "THREAD_COUNT", 1)
    monkeypatch.setattr(thread_pool, "TIMEOUT_SECONDS", 0.2)

    async def run_two_calls(pool):
        await asyncio.gather(pool.run_call(time.sleep, 0.3), pool.run_call(pytest.fail))

    with thread_pool.ThreadPool() as pool, pytest.raises(OSError, match="connections are busy"):
        asyncio.run(run_two_calls(pool))
