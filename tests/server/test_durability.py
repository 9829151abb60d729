"""Servers under concurrent load, with SIGKILL."""

import random
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

import bothworlds as bw
from tests.experiments.conftest import count_learned_outcomes
from tests.server.conftest import postgresql_by_default, serve_in_thread, wait_until

BATCH_SIZES = (1, 1, 1, 1, 20, 50)


class LoadGenerator:
    """Callers that record each acknowledgement, and retry a failed request with the same ids."""

    def __init__(self, clients):
        self.clients = clients
        self.decisions, self.expected_rewards = {}, {}
        self.accepted_events = []
        self.is_running = True

    def post_until_acknowledged(self, path, body):
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            try:
                response = random.choice(self.clients).post(f"/experiments/hero/{path}", json=body)
                if response.status_code != 503:
                    return response.raise_for_status().json()
            except httpx.TransportError:
                pass
            time.sleep(0.05)
        raise TimeoutError(f"{path} was never acknowledged")

    def run_caller(self, batch_size):
        """Give each decision a reward or two events, until the load stops."""
        while self.is_running:
            requests = [
                {"id": uuid.uuid4().hex, "key": uuid.uuid4().hex} for _ in range(batch_size)
            ]
            response = self.post_until_acknowledged("decisions/batch", {"decisions": requests})
            rewards, events = [], []
            for request, decision in zip(requests, response["decisions"], strict=True):
                id, value = (
                    decision["id"],
                    random.randint(1, 32 if decision["arm"] == "a" else 8) / 64,
                )
                self.decisions[id], self.expected_rewards[id] = decision, 0
                if random.random() < 0.5:
                    rewards.append((id, value, {"id": id, "reward": value}))
                else:
                    for field in ("id", "key"):
                        event = {
                            field: request[field],
                            "value": value,
                            "event_id": uuid.uuid4().hex,
                        }
                        events.append((id, value, event))
            self.report_outcomes("rewards", "rewards", rewards)
            self.accepted_events.extend(self.report_outcomes("events/batch", "events", events))

    def report_outcomes(self, path, field, outcomes):
        response = self.post_until_acknowledged(path, {field: [body for *_, body in outcomes]})
        for (id, value, _), status in zip(outcomes, response["statuses"], strict=True):
            assert status in ("accepted", "duplicate", "late")
            self.expected_rewards[id] += 0 if status == "late" else value
        return [status for status in response["statuses"] if status != "late"]

    @contextmanager
    def apply_load(self):
        with ThreadPoolExecutor(len(BATCH_SIZES)) as pool:
            callers = [pool.submit(self.run_caller, size) for size in BATCH_SIZES]
            try:
                yield
            finally:
                self.is_running = False
            for caller in callers:
                caller.result()

    def wait_for_events(self, count):
        target = len(self.accepted_events) + count
        wait_until(lambda: len(self.accepted_events) >= target, 120)

    def assert_store_matches(self, store):
        wait_until(lambda: not self.clients[0].get("/experiments/hero").json()["pending"])
        with bw.Experiment.open(store, "hero") as hero:
            log, summary = hero.log(), hero.summary()
            assert count_learned_outcomes(hero) == summary["decisions"] == len(log)
        assert sum(arm["plays"] for arm in summary["estimates"]) == len(self.decisions) == len(log)
        assert summary["events"] == len(self.accepted_events)
        assert dict(log.select("id", "reward").iter_rows()) == self.expected_rewards
        for row in log.iter_rows(named=True):
            assert self.decisions[row["id"]].items() <= row.items()
        print(
            f"{len(self.decisions)} decisions and {len(self.accepted_events)} events acknowledged"
        )
        return log


@pytest.mark.parametrize(
    ("kill_count", "learn_at_once"),
    [(1, False), *(pytest.param(20, mode, marks=pytest.mark.slow) for mode in (False, True))],
)
def test_sigkill_loses_nothing_and_counts_nothing_twice(
    create, store, start_server, kill_count, learn_at_once
):
    create(window=0.6, learn_at_once=learn_at_once)
    server = start_server(store)
    load = LoadGenerator([server.client])
    with load.apply_load():
        for _ in range(kill_count):
            load.wait_for_events(300)
            time.sleep(random.uniform(0, 0.4))
            server.kill()
            server = start_server(store)
            load.clients[0] = server.client
        load.wait_for_events(100)
    load.assert_store_matches(store)


@postgresql_by_default
def test_two_servers_share_one_store(create, store):
    create(window=0.6, floor=0.1)
    with serve_in_thread(store) as first_client, serve_in_thread(store) as second_client:
        load = LoadGenerator([first_client, second_client])
        with load.apply_load():
            wait_until(
                lambda: first_client.get("/experiments/hero").json()["probabilities"]["a"] > 0.8
            )
            load.wait_for_events(300)
        log = load.assert_store_matches(store)
    assert log["p:a"][-100:].mean() > 0.6
    # The arms were sampled with the logged probabilities.
    residual = ((log["arm"] == "a") - log["p:a"]).sum()
    assert abs(residual) < 5 * (log["p:a"] * log["p:b"]).sum() ** 0.5
