import pytest
from openfeature import api
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext

from tests.server.conftest import DECISION_TOKEN, DECISIONS, HERO, TOKEN, serve_in_thread

FLAGS = "/ofrep/v1/evaluate/flags"
VISITOR = EvaluationContext("user-1", {"device": "phone", "roles": ["a"], "address": {"zip": 1}})


@pytest.fixture(scope="module", name="server_client")
def serve_with_tokens():
    with serve_in_thread(":memory:", token=TOKEN, decision_token=DECISION_TOKEN) as client:
        yield client


@pytest.fixture(name="client")
def create_hero_experiment(server_client):
    server_client.post("/experiments", json=HERO).raise_for_status()
    yield server_client
    for row in server_client.get("/experiments?archived=true").json()["experiments"]:
        server_client.delete(f"/experiments/{row['name']}")


@pytest.fixture(name="flags")
def connect_published_provider(client):
    headers = {"Authorization": f"Bearer {DECISION_TOKEN}"}
    provider = OFREPProvider(str(client.base_url), headers_factory=lambda: headers, timeout=60)
    api.set_provider_and_wait(provider)
    yield api.get_client()
    api.shutdown()


def test_provider_gets_one_sticky_decision(client, flags):
    first, second = (flags.get_string_details("hero", "default", VISITOR) for _ in range(2))
    assert first == second
    assert (first.variant, first.reason, first.error_code) == (first.value, "SPLIT", None)
    decision = client.post(DECISIONS, json={"key": "user-1"}).json()
    assert decision["arm"] == first.value
    assert first.flag_metadata == {"decision_id": decision["id"], "probability": pytest.approx(0.5)}
    assert client.get("/experiments/hero").json()["decisions"] == 1


def test_provider_reads_integer_arms_and_slates(client, flags):
    client.post("/experiments", json={**HERO, "name": "size", "arms": [10, 20]})
    client.post("/experiments", json={**HERO, "name": "row", "slate": 2})
    assert flags.get_integer_value("size", 0, VISITOR) in (10, 20)
    assert sorted(flags.get_object_value("row", {}, VISITOR)["arms"]) == ["a", "b"]


def test_provider_follows_the_life_cycle(client, flags):
    def evaluate_flag(key):
        details = flags.get_string_details("hero", "default", EvaluationContext(key))
        assert details.error_code is None
        return details.value, details.reason

    arm, _ = evaluate_flag("returning")
    client.patch("/experiments/hero", json={"status": "paused"})
    assert evaluate_flag("returning") == (arm, "SPLIT")
    assert evaluate_flag("new") == ("default", "DISABLED")
    client.patch("/experiments/hero", json={"fallback": "a"})
    assert evaluate_flag("new") == ("a", "DISABLED")
    other_arm = "b" if arm == "a" else "a"
    client.post("/experiments/hero/rollout", json={"arm": other_arm})
    assert evaluate_flag("returning") == evaluate_flag("new") == (other_arm, "STATIC")


def test_provider_reports_standard_error_codes(client, flags):
    for name, context, error_code in [
        ("missing", VISITOR, "FLAG_NOT_FOUND"),
        ("hero", None, "TARGETING_KEY_MISSING"),
        ("hero", EvaluationContext("x" * 257), "INVALID_CONTEXT"),
    ]:
        details = flags.get_string_details(name, "default", context)
        assert (details.value, details.error_code) == ("default", error_code)
    assert client.get("/experiments/hero").json()["decisions"] == 0


@pytest.mark.parametrize(
    ("body", "error_code"),
    [
        ("{", "PARSE_ERROR"),
        ("{}", "TARGETING_KEY_MISSING"),
        ('{"context": []}', "INVALID_CONTEXT"),
        ('{"context": {"targetingKey": ["a"]}}', "INVALID_CONTEXT"),
    ],
)
def test_failures_have_the_specified_shape(client, body, error_code):
    headers = {"Content-Type": "application/json; charset=utf-8"}
    for path, key_field in [(f"{FLAGS}/hero", {"key": "hero"}), (FLAGS, {})]:
        response = client.post(path, content=body, headers=headers)
        content = response.json()
        assert response.status_code == 400
        assert content.pop("errorDetails")
        assert content == {"errorCode": error_code, **key_field}


def test_bulk_evaluation_decides_only_in_the_listed_experiments(client):
    def evaluate_flags(headers=None, **attributes):
        body = {"context": {"targetingKey": "user-1", **attributes}}
        return client.post(FLAGS, json=body, headers=headers)

    for name in ("unseen", "released"):
        client.post("/experiments", json={**HERO, "name": name})
    assert evaluate_flags().json() == {"flags": []}
    hero, missing = evaluate_flags(experiments=["missing", "hero"]).json()["flags"]
    assert (missing["key"], missing["errorCode"]) == ("missing", "FLAG_NOT_FOUND")
    response = evaluate_flags()
    assert response.json() == {"flags": [hero]}
    condition = {"If-None-Match": response.headers["ETag"]}
    assert evaluate_flags(condition).status_code == 304
    client.post("/experiments/released/rollout", json={"arm": "b"})
    assert evaluate_flags(condition).json()["flags"][1]["value"] == "b"
    assert client.get("/experiments/unseen").json()["decisions"] == 0
    assert evaluate_flags(experiments="hero").json()["errorCode"] == "INVALID_CONTEXT"
