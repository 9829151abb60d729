"""Background settlement."""

import threading
import time

import pytest

import bothworlds as bw
from bothworlds.experiments import Store
from tests.server.conftest import DECISIONS, HERO, serve_in_thread, wait_until


def create_backlog(location, experiment_count):
    with Store(location, create=True) as store:
        bw.Experiment.create(store, **HERO)
        for index in range(experiment_count):
            bw.Experiment.create(store, f"due-{index}", 2, window=0.01, default_reward=0).decide()


def test_settlement_backlog_delays_neither_requests_nor_shutdown(tmp_path, monkeypatch):
    create_backlog(path := tmp_path / "site.db", 50)
    settling_names, release = [], threading.Event()
    commit_group = bw.Experiment.commit_group

    def commit_slowly(experiment, *args, **options):
        if experiment.name != "hero":
            settling_names.append(experiment.name)
            release.wait()
            time.sleep(0.2)
        return commit_group(experiment, *args, **options)

    monkeypatch.setattr(bw.Experiment, "commit_group", commit_slowly)
    with serve_in_thread(path) as client:
        try:
            wait_until(lambda: settling_names)
            assert client.post(DECISIONS).status_code == 200
            assert len(settling_names) == 1
        finally:
            release.set()
    assert len(settling_names) < 25


@pytest.mark.slow
def test_start_on_3000_experiments(store, start_server):
    create_backlog(store, 3000)
    server = start_server(store)
    responses = [server.client.post(DECISIONS).raise_for_status() for _ in range(100)]
    assert max(response.elapsed.total_seconds() for response in responses) < 2
    server.process.terminate()
    assert server.process.wait(timeout=5) == 0
