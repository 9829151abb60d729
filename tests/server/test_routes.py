import io
import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import polars as pl
import pytest

from tests.server.conftest import DECISIONS, HERO, read_metrics, serve_in_thread, wait_until

EVENTS = "/experiments/hero/events"


def test_decisions_and_rewards_are_idempotent(client):
    first = client.post(DECISIONS, json={"id": "a/b ?é"}).json()
    assert first == {"id": "a/b ?é", "arm": first["arm"], "probability": pytest.approx(0.5)}
    assert client.post(DECISIONS, json={"id": first["id"]}).json() == first
    generated_id = client.post(DECISIONS).json()["id"]
    for id, reward, status in [
        (first["id"], 1, "accepted"),
        (first["id"], 1.0, "duplicate"),
        (first["id"], 0, "conflict"),
        (generated_id, 0.5, "accepted"),
        ("other", 1, "unknown"),
    ]:
        response = client.put(f"{DECISIONS}/{quote(id, safe='')}/reward", json={"reward": reward})
        assert (response.status_code, response.json()) == (200, {"status": status})


def test_batches_and_slates(client):
    client.post("/experiments", json={**HERO, "name": "row", "arms": 5, "slate": 2})
    requests = [{"id": 1, "key": "user-1"}, {"id": 2, "among": [0, 1]}, {"key": "user-1"}]
    response = client.post("/experiments/row/decisions/batch", json={"decisions": requests})
    first, second, repeated = response.json()["decisions"]
    assert repeated == first
    assert (sorted(second["arms"]), second["probability"]) == ([0, 1], pytest.approx(0.5))
    assert second["inclusion_probabilities"] == pytest.approx([1, 1])
    rewards = [{"id": 1, "reward": [1, None]}, {"id": 1, "reward": 0, "arm": first["arm"]}]
    response = client.post("/experiments/row/rewards", json={"rewards": rewards})
    assert response.json() == {"statuses": ["accepted", "conflict"]}
    batch = client.post(DECISIONS + "/batch", json={"count": 10_000, "among": ["b"]}).json()
    assert len({item["id"] for item in batch["decisions"] if item["arm"] == "b"}) == 10_000


def test_concurrent_callers_receive_their_own_responses(client):
    def request_decision(id):
        return client.post(DECISIONS, json={"id": id, "among": ["abz"[id % 3]]}).json()

    with ThreadPoolExecutor(16) as pool:
        for id, response in enumerate(pool.map(request_decision, range(90))):
            if id % 3 == 2:
                assert "'z'" in response["detail"]
            else:
                assert (response["id"], response["arm"]) == (str(id), "ab"[id % 3])


def test_decisions_settle_without_traffic(client):
    client.post("/experiments", json={**HERO, "name": "short", "window": 0.01})
    client.post("/experiments/short/decisions/batch", json={"count": 100})
    wait_until(lambda: client.get("/experiments/short").json()["settled"] == 100)
    log = pl.read_csv(io.BytesIO(client.get("/experiments/short/log.csv").content))
    assert log["reward"].to_list() == [0] * 100


def test_change_arms_and_status(client):
    assert client.post("/experiments/hero/arms", json={"arm": "c/d"}).json()["arms"][2] == "c/d"
    assert client.delete("/experiments/hero/arms/c%2Fd").json()["removed_arms"] == ["c/d"]
    for status, code in [("paused", 409), ("running", 200), ("archived", 409)]:
        assert client.patch("/experiments/hero", json={"status": status}).json()["status"] == status
        assert client.post(DECISIONS).status_code == code
    assert client.get("/experiments").json() == {"experiments": []}
    assert client.get("/experiments?archived=true").json()["experiments"][0]["decisions"] == 1


def test_bad_requests_name_the_cause_and_change_nothing(client):
    reward = DECISIONS + "/x/reward"
    for method, path, body, code, cause in [
        ("POST", "/experiments", HERO, 409, "already exists"),
        ("POST", "/experiments", {"name": "new", "arms": 2}, 422, "window: Field required"),
        ("POST", "/experiments", {**HERO, "name": "new", "arms": 1001}, 422, "at most 1,000"),
        ("POST", "/experiments/missing/decisions", {}, 404, "'missing'"),
        ("POST", DECISIONS, {"ID": "x"}, 422, "ID: Extra inputs"),
        ("POST", DECISIONS, {"id": "x" * 257}, 422, "256"),
        ("POST", DECISIONS, {"id": "\0"}, 422, "cannot contain"),
        ("POST", DECISIONS, "{", 422, "Invalid JSON"),
        ("POST", DECISIONS, "[" * 100_000, 422, "Invalid JSON"),
        ("POST", DECISIONS, {"id": ".."}, 422, "'..'"),
        ("POST", DECISIONS, {"context": {"a": [1]}}, 422, "'a'"),
        ("POST", DECISIONS, {"context": [1]}, 422, "context"),
        ("POST", DECISIONS, '{"context": {"a": NaN}}', 422, "'a'"),
        ("POST", EVENTS, {}, 422, "key"),
        ("POST", EVENTS, '{"key": 1, "value": Infinity}', 422, "value"),
        ("POST", EVENTS, {"key": 1, "value": "1"}, 422, "value"),
        ("POST", EVENTS + "/batch", {"events": [{"key": 1}, {"id": ""}]}, 422, "id"),
        ("PATCH", "/experiments/hero", {"window": 1}, 422, "window"),
        ("PATCH", "/experiments/hero", {"status": "paused", "control": "z"}, 422, "'z'"),
        ("PATCH", "/experiments/hero", {"status": "paused", "floor": "0.1"}, 422, "floor"),
        ("POST", "/experiments/hero/rollout", {}, 422, "winner"),
        ("POST", "/experiments/hero/keys/delete", {"key": "x"}, 422, "keys"),
        ("DELETE", "/experiments/missing", "", 404, "'missing'"),
        ("POST", DECISIONS, " " * (8 * 2**20 + 1), 413, "8 MiB"),
        ("POST", DECISIONS + "/batch", {"count": 10_001}, 422, "10000"),
        ("POST", DECISIONS + "/batch", {}, 422, "exactly one"),
        ("POST", DECISIONS + "/batch", {"decisions": [{}, {"among": []}]}, 422, "among"),
        ("PUT", reward, {"reward": 37.5}, 422, "[0, 1]"),
        ("PUT", reward, '{"reward": NaN}', 422, "not nan"),
        ("PUT", reward, {"reward": None}, 422, "not None"),
        ("PUT", reward, {"reward": {"1": 1}}, 422, "must be a number"),
        ("PUT", reward, {"reward": [[1]]}, 422, "must be a number"),
    ]:
        content = body if isinstance(body, str) else json.dumps(body)
        headers = {"Content-Type": "application/json"}
        response = client.request(method, path, content=content, headers=headers)
        assert response.status_code == code
        assert cause in response.json()["detail"]
    (row,) = client.get("/experiments").json()["experiments"]
    assert (row["decisions"], row["status"]) == (0, "running")


def test_health_metrics_and_openapi(client):
    client.post(DECISIONS)
    client.post("/experiments/missing/decisions")
    assert client.get("/health").json() == {"status": "ok"}
    samples = read_metrics(client)
    assert samples["bothworlds_decisions_total", "hero"] == 1
    assert samples["bothworlds_pending", "hero"] == 1
    assert samples["bothworlds_errors_total", "404"] == 1
    description = client.get("/openapi.json").json()
    body = description["paths"]["/experiments/{name}/rewards"]["post"]["requestBody"]
    assert body["content"]["application/json"]["schema"] == {"$ref": "#/components/schemas/Rewards"}
    assert set(description["components"]["schemas"]["RewardWithId"]["required"]) == {"id", "reward"}


def test_events_add_up_and_context_is_exported(client):
    settings = {**HERO, "name": 'café "1"', "window": 1, "bounds": [0, 100]}
    client.post("/experiments", json=settings).raise_for_status()
    path = f"/experiments/{quote(settings['name'])}"
    context = {"device": "phone", "age": 31}
    client.post(f"{path}/decisions", json={"id": "visit-1", "key": "user-1", "context": context})
    order = {"key": "user-1", "value": 400, "event_id": "order-1"}
    assert client.post(f"{path}/events", json=order).json() == {"status": "accepted"}
    events = [order, {**order, "value": 1}, {"id": "visit-1", "value": -150}, {"key": "other"}]
    statuses = client.post(f"{path}/events/batch", json={"events": events}).json()["statuses"]
    assert statuses == ["duplicate", "conflict", "accepted", "unknown"]
    wait_until(lambda: client.get(path).json()["settled"])
    response = client.get(f"{path}/log.csv")
    assert response.headers["Content-Disposition"].endswith("UTF-8''caf%C3%A9%20%221%22.csv")
    (row,) = pl.read_csv(response.content).rows()
    assert {250, "phone", 31} <= set(row)


def test_second_server_sees_every_life_cycle_change(client, store):
    with serve_in_thread(store) as other_client:

        def decide(key):
            return other_client.post(DECISIONS, json={"key": key})

        first = decide("user-1").json()
        client.patch("/experiments/hero", json={"allocation": {"a": 3, "b": 1}, "fallback": "b"})
        assert decide("user-2").json()["probability"] in (0.75, 0.25)
        client.patch("/experiments/hero", json={"status": "paused"})
        assert {"arm": "b", "reason": "fallback"}.items() <= decide("user-3").json().items()
        client.post("/experiments/hero/rollout", json={"arm": "a"})
        assert {"arm": "a", "reason": "rolled_out"}.items() <= decide("user-1").json().items()
        client.patch("/experiments/hero", json={"status": "running", "allocation": None})
        assert decide("user-1").json() == first
        response = client.post("/experiments/hero/keys/delete", json={"keys": ["user-1", "other"]})
        assert response.json() == {"deleted": 1}
        assert decide("user-1").json()["id"] != first["id"]
        assert client.delete("/experiments/hero").status_code == 204
        assert decide("user-1").status_code == 404
        client.post("/experiments", json={**HERO, "arms": ["x", "y"]})
        assert decide("user-1").json()["arm"] in ("x", "y")


def test_arm_with_newline_has_a_url(client):
    for arm in ("a\n", "two\nlines"):
        client.post("/experiments/hero/arms", json={"arm": arm}).raise_for_status()
        assert client.delete(f"/experiments/hero/arms/{quote(arm)}").json()["arms"] == ["a", "b"]


def test_costly_bodies_are_refused_before_validation():
    unknown_fields = "{" + ",".join(f'"{index}":0' for index in range(600_000)) + "}"
    rewards = '"reward":[' + "0," * 4_000_000 + "0]"
    masks = json.dumps({"decisions": [{"among": [0, index]} for index in range(10_000)]})
    with serve_in_thread(":memory:") as client:
        for method, path, body, cause in [
            ("POST", DECISIONS, unknown_fields, "at most 50,000"),
            ("POST", "/experiments", unknown_fields, "at most 50,000"),
            ("POST", DECISIONS + "/batch", unknown_fields, "600,000 invalid fields"),
            ("POST", DECISIONS + "/batch", masks, "at most 1,000 distinct values of among"),
            ("PUT", DECISIONS + "/x/reward", f"{{{rewards}}}", "at most 50,000"),
            ("POST", "/experiments/hero/rewards", f'{{"rewards":[{{{rewards}}}]}}', "2,000,000"),
        ]:
            headers = {"Content-Type": "application/json"}
            response = client.request(method, path, content=body, headers=headers)
            assert response.status_code == 422
            assert cause in response.json()["detail"]


def test_contextual_policy_learns_from_context(client):
    settings = {**HERO, "name": "personal", "policy": "contextual", "learn_at_once": True}
    client.post("/experiments", json=settings).raise_for_status()
    best_arms = {"phone": "a", "desktop": "b"}
    requests = [{"context": {"device": device}} for device in best_arms] * 25
    for _ in range(6):
        response = client.post(
            "/experiments/personal/decisions/batch", json={"decisions": requests}
        )
        rewards = [
            {
                "id": item["id"],
                "reward": int(item["arm"] == best_arms[request["context"]["device"]]),
            }
            for request, item in zip(requests, response.json()["decisions"], strict=True)
        ]
        client.post("/experiments/personal/rewards", json={"rewards": rewards})
    assert sum(item["reward"] for item in rewards) >= 40
