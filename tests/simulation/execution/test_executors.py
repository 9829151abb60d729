"""Real worker processes, all on loopback."""

import json
import multiprocessing
import os
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
from typer.testing import CliRunner

import bothworlds as bw
from bothworlds.cli import app
from bothworlds.simulation.execution import executors, run, tasks

OUTCOMES = np.random.default_rng(0).random((10_000, 5))


class LoggingTable(bw.Table):
    """Appends the process id to a file each time it is unpickled."""

    def __init__(self, log_path):
        super().__init__(losses=OUTCOMES)
        self.log_path = log_path

    def __setstate__(self, state):
        vars(self).update(state)
        with self.log_path.open("a") as file:
            print(os.getpid(), file=file)


class RemoteExecutor(ThreadPoolExecutor):
    """An executor whose workers cannot read the caller's files."""

    def submit(self, function, jobs, task):
        jobs = Path(jobs, "absent") if isinstance(jobs, Path) else pickle.loads(pickle.dumps(jobs))
        return super().submit(function, jobs, task)


def run_simulation(environment=None, **options):
    return bw.simulate(
        ["exp3", "uniform"], environment or bw.Table(losses=OUTCOMES), runs=500, **options
    )


def assert_matches_local(result):
    local = run_simulation()
    np.testing.assert_array_equal(result.regrets, local.regrets)
    np.testing.assert_array_equal(result.plays, local.plays)


def kill_worker_after_first_task(monkeypatch, choose_pid):
    """Return the list to which the killed process is appended."""
    add_result, killed = run._ResultCollector.add_result, []

    def add_result_and_kill(*arguments):
        if not killed:
            killed.append(psutil.Process(choose_pid()))
            killed[0].kill()
        add_result(*arguments)

    monkeypatch.setattr(run._ResultCollector, "add_result", add_result_and_kill)
    return killed


@pytest.fixture(autouse=True)
def precompile_kernels():
    bw.simulate(["exp3", "uniform"], bw.Table(losses=OUTCOMES[:2]))


def test_process_pool_sends_table_once_per_worker_and_survives_worker_death(tmp_path, monkeypatch):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert_matches_local(run_simulation(LoggingTable(tmp_path / "trace"), executor=pool))
        pids = (tmp_path / "trace").read_text().split()
        assert 1 <= len(pids) == len(set(pids))
        with pytest.raises(ValueError, match="top level of a module"):
            bw.simulate("exp3", bw.Custom(2, losses=lambda past: [0, 1]), 5, executor=pool)
        kill_worker_after_first_task(monkeypatch, lambda: int(pids[0]))
        with pytest.warns(UserWarning, match="a worker process died"):
            assert_matches_local(run_simulation(executor=pool))


def test_thread_pool_matches_local_and_propagates_errors():
    with ThreadPoolExecutor(2) as pool:
        assert_matches_local(run_simulation(executor=pool))
        with pytest.raises(ValueError, match="bounds"):
            bw.simulate("exp3", bw.Custom(2, losses=lambda past: [0, 2]), 5, executor=pool)


def test_executor_without_shared_file_system(monkeypatch):
    monkeypatch.setattr(executors, "ThreadPoolExecutor", ProcessPoolExecutor)
    monkeypatch.setattr(executors, "MAX_SUBMITTED_TASKS", 3)
    with RemoteExecutor(2) as pool:
        assert_matches_local(run_simulation(executor=pool))


@pytest.fixture(scope="module", name="client")
def start_cluster():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(**options, dashboard_address="127.0.0.1:0") as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("as_executor", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_dask_sends_table_once_per_worker(client, tmp_path, as_executor):
    executor = client.get_executor() if as_executor else client
    assert_matches_local(run_simulation(LoggingTable(tmp_path / "trace"), executor=executor))
    pids = [int(line) for line in (tmp_path / "trace").read_text().split()]
    assert [pids.count(worker) for worker in client.run(os.getpid).values()] == [1, 1]


def test_scheduler_option_runs_on_cluster(client):
    def run_compare(*extra_arguments):
        arguments = ["compare", "--policy", "exp3", "--rounds", "1000", "--json", *extra_arguments]
        return json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)

    with pytest.importorskip("distributed").get_task_stream(client) as stream:
        assert run_compare("--scheduler", client.scheduler.address) == run_compare()
    assert any("play_task" in str(task["key"]) for task in stream.data)


@pytest.mark.slow
@pytest.mark.parametrize("kill_all", [False, True])
def test_dask_survives_killed_workers(client, monkeypatch, kill_all):
    client.wait_for_workers(2)
    first, second = client.run(os.getpid).values()

    def choose_pid():
        if kill_all:
            psutil.Process(second).kill()
        return first

    monkeypatch.setattr(tasks, "MAX_TASK_COST", 1)
    killed = kill_worker_after_first_task(monkeypatch, choose_pid)
    assert_matches_local(run_simulation(executor=client.get_executor()))
    assert first not in client.run(os.getpid, on_error="ignore").values()
    assert killed
