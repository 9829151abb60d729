import inspect
import math
import os
import socket
import subprocess
import sys
import time
import uuid

import numpy as np
import pytest

import bothworlds as bw
from bothworlds.client import RequestRejected, ServerUnavailable, decisions
from tests.server.conftest import DECISION_TOKEN, TOKEN


def test_decide_and_reward(client):
    key = uuid.uuid4()
    decision = client.decide("hero", key=key, context={"age": np.int64(31), "device": "phone"})
    assert (decision.arms, decision.reason, decision.error) == ((decision.arm,), "split", None)
    assert decision.probability == pytest.approx(0.5)
    assert client.decide("hero", key=str(key)) == decision
    assert [client.reward("hero", decision.id, np.float32(1)) for _ in range(2)] == [
        "accepted",
        "duplicate",
    ]
    batch = client.decide_many("hero", 3, keys=[key, None, "new"], among={decision.arm})
    assert batch[0] == decision
    statuses = client.reward_many("hero", {item.id: 2 for item in batch})
    assert statuses == ["conflict", "accepted", "accepted"]


@pytest.mark.parametrize("key", [None, "user-1"])
def test_retry_after_lost_response_makes_no_second_decision(server, client, key):
    with server.inject_faults("lost response", 2):
        assert client.decide("hero", key=key, fallback="z").reason == "split"
    with server.inject_faults("lost response", 1):
        client.decide_many("hero", 5)
    assert client.get_summary("hero")["decisions"] == 6


@pytest.mark.parametrize("fault", ["bad gateway", "html", "hang"])
def test_outage_returns_fallback_within_timeout(server, connect, fault, caplog):
    client = connect(timeout=0.2)
    with server.inject_faults(fault):
        start_time = time.monotonic()
        decision = client.decide("hero", fallback=0)
        assert time.monotonic() - start_time < 2
        assert (decision.id, decision.arm, decision.reason) == (None, 0, "error")
        assert decision.error in caplog.text
        assert client.reward("hero", decision.id, 1) == "unknown"
        assert client.track_event("hero", id=decision.id) == "unknown"
        with pytest.raises(ServerUnavailable, match="experiments/hero/decisions failed"):
            client.decide("hero")


def test_refused_connection_returns_fallback_slate(connect):
    with socket.socket() as reserved:  # bound, but not listening
        reserved.bind(("127.0.0.1", 0))
        client = connect(f"http://127.0.0.1:{reserved.getsockname()[1]}", retries=1)
        assert client.decide("row", fallback=["x", "y"]).arms == ("x", "y")


def test_circuit_breaker_opens_after_timeouts_and_closes(server, client, connect, monkeypatch):
    monkeypatch.setattr(decisions, "CIRCUIT_OPEN_SECONDS", 0.5)
    client.decide("hero")
    short_timeout_client = connect(timeout=0.05)
    with server.inject_faults("hang"):
        errors = [short_timeout_client.decide("hero", fallback="z").error for _ in range(6)]
    assert [error == "recent requests timed out" for error in errors] == [False] * 3 + [True] * 3
    deadline = time.monotonic() + 30
    while short_timeout_client.decide("hero", fallback="z").error:
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_rejections_raise_unless_there_is_a_fallback(client, connect):
    client.update_experiment("hero", status="paused")
    for caller, name, status_code in [
        (client, "hero", 409),
        (client, "missing", 404),
        (connect(token="wrong"), "hero", 401),
    ]:
        with pytest.raises(RequestRejected) as raised:
            caller.decide(name)
        assert raised.value.status_code == status_code
        assert caller.decide(name, fallback="a").error == str(raised.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"key": "x" * 257}, "256"),
        ({"context": {"age": math.nan}}, "float"),
        ({"key": object()}, "type object"),
        ({"name": "hero/arms"}, "no '/'"),
    ],
)
def test_invalid_arguments_raise_despite_fallback(connect, arguments, message):
    with pytest.raises(ValueError, match=message):
        connect().decide(**{"name": "hero", **arguments}, fallback="a")


@pytest.mark.parametrize("options", [{"url": "localhost:8000"}, {"timeout": 0}, {"retries": -1}])
def test_invalid_client_options(connect, options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))} must"):
        connect(**options)


def test_management_encodes_names_and_needs_its_token(connect):
    client, name, arm = connect(), "a?b#c %41.é", "../x\n"
    client.create_experiment(name, ["a", "b"], window=60, default_reward=0)
    assert client.add_arm(name, arm)["arms"] == ["a", "b", arm]
    assert client.remove_arm(name, arm)["removed_arms"] == [arm]
    with pytest.raises(RequestRejected, match="arm"):
        client.remove_arm(name, "..")  # unencoded, this URL would delete the experiment
    application_client = connect(token=DECISION_TOKEN)
    with pytest.raises(RequestRejected, match="can only decide and track"):
        application_client.roll_out_arm(name, "b")
    client.roll_out_arm(name, "b")
    assert application_client.decide(name).reason == "rolled_out"
    client.delete_experiment(name)
    assert name not in [row["name"] for row in client.list_experiments(archived=True)]


def test_non_idempotent_request_is_not_retried(server, client):
    with server.inject_faults("lost response", 1), pytest.raises(ServerUnavailable):
        client.add_arm("hero", "c")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_worker_opens_its_own_connection(server):
    ports = []
    hooks = {"response": [lambda response: ports.append(get_client_port(response))]}
    with bw.Client(server.url, TOKEN, event_hooks=hooks, verify=False) as client:
        client.list_experiments()
        if not (process_id := os.fork()):
            try:
                client.list_experiments()
            finally:
                os._exit(len(set(ports)))
        assert os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1]) == 2
        client.list_experiments()
    assert ports[0] == ports[1]


def get_client_port(response):
    return response.extensions["network_stream"].get_extra_info("client_addr")[1]


def test_both_clients_have_the_same_methods():
    def list_signatures(client_type):
        members = inspect.getmembers(client_type, callable)
        return {name: inspect.signature(value) for name, value in members if name[0] != "_"}

    assert list_signatures(bw.Client) == list_signatures(bw.AsyncClient)


def test_import_needs_no_numerical_or_database_library():
    code = "import sys, bothworlds as bw; bw.Client, bw.AsyncClient; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "httpx" in modules
    assert not modules & {"numba", "numpy", "sqlalchemy", "polars", "fastapi"}
