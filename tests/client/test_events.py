import math
import subprocess
import sys
from decimal import Decimal

import pytest

from bothworlds.client import RequestRejected, ServerUnavailable, event_queue, events
from bothworlds.client.blocking import run_coroutine
from tests.server.conftest import TOKEN, wait_until


def get_event_count(client):
    return client.get_summary("hero")["events"]


def test_retry_after_lost_response_counts_event_once(server, client):
    client.decide("hero", key="user-1")
    with server.inject_faults("lost response", 2):
        assert client.track_event("hero", Decimal("9.99"), key="user-1") == "duplicate"
    with server.inject_faults("lost response", 1):
        client.track_events("hero", [{"key": "user-1"}] * 2)
    assert get_event_count(client) == 3


def test_large_batch_is_split_into_requests(client, monkeypatch):
    monkeypatch.setattr(events, "MAX_BATCH_SIZE", 2)
    client.decide("hero", key="user-1")
    batch = [{"key": "user-1", "event_id": index % 4} for index in range(5)]
    assert client.track_events("hero", batch) == ["accepted"] * 4 + ["duplicate"]
    with pytest.raises(RequestRejected, match="The first 4 events were acknowledged"):
        client.track_events("hero", [*batch, {"key": "user-1", "metrc": "clicks"}])


def test_queued_events_are_sent_in_the_background_in_batches(server, client):
    client.decide("hero", key="user-1")
    initial_request_count = server.request_count
    assert all(client.queue_event("hero", key="user-1") for _ in range(500))
    assert server.request_count - initial_request_count < 50
    wait_until(lambda: get_event_count(client) == 500)


def test_queued_events_survive_an_outage(server, client):
    client.decide("hero", key="user-1")
    with server.inject_faults("lost response"):
        assert client.queue_event("hero", key="user-1")
        with pytest.raises(ServerUnavailable):
            client.flush_events()
    with server.inject_faults("bad gateway"):
        assert client.queue_event("hero", key="user-1")
        with pytest.raises(ServerUnavailable):
            client.close()
    assert client.flush_events() == 0
    assert get_event_count(client) == 2


def test_invalid_queued_event_drops_only_itself(client, caplog):
    client.decide("hero", key="user-1")
    for index in range(20):
        client.queue_event("hero", key="x" * 300 if index == 7 else "user-1")
    with pytest.raises(ValueError, match="float"):
        client.queue_event("hero", math.inf, key="user-1")
    assert client.flush_events() == 1
    assert get_event_count(client) == 19
    assert "256" in caplog.text


def test_full_queue_drops_new_events(server, client, monkeypatch):
    monkeypatch.setattr(event_queue, "MAX_QUEUED_EVENTS", 2)
    with server.inject_faults("bad gateway"):
        assert [client.queue_event("hero", key="user-1") for _ in range(3)] == [True, True, False]
    assert client.flush_events() == 1


def test_close_sends_queued_events(client, connect):
    client.decide("hero", key="user-1")
    client.queue_event("hero", key="user-1")
    client.close()
    assert get_event_count(connect()) == 1
    with pytest.raises(ValueError, match="closed"):
        client.queue_event("hero", key="user-1")


@pytest.mark.parametrize("connect", ["blocking"], indirect=True)
def test_interpreter_exit_sends_queued_events(server, client):
    client.decide("hero", key="user-1")
    code = (
        "import sys, bothworlds as bw; bw.Client(*sys.argv[1:]).queue_event('hero', key='user-1')"
    )
    subprocess.run([sys.executable, "-c", code, server.url, TOKEN], check=True)
    assert get_event_count(client) == 1


@pytest.mark.parametrize("connect", ["blocking"], indirect=True)
def test_background_flush_ends_when_the_client_closes_under_it(client):
    queue = event_queue.EventQueue(session := client._client._session)
    queue._entries[0] = "experiments/hero/events/batch", {"key": "user-1"}

    async def close_while_sleeping(seconds):
        queue.is_closed = True
        await session.close()

    session.sleep = close_while_sleeping
    run_coroutine(queue._flush_periodically())
    assert len(queue) == 1
