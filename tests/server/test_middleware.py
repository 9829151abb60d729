import re
from urllib.parse import quote

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from bothworlds.server import create_app
from bothworlds.server.process import run_in_thread
from tests.server.conftest import (
    DECISION_TOKEN,
    DECISIONS,
    HERO,
    TOKEN,
    create_http_client,
    read_metrics,
    run_nginx,
    serve_in_thread,
)

DEFAULT_PROXY_PASS = "location /bandits/ { proxy_pass http://127.0.0.1:8000/; }"


@pytest.fixture(scope="module", name="open_client")
def serve_without_token():
    with serve_in_thread(":memory:") as client:
        yield client


@pytest.fixture(scope="module", name="token_client")
def serve_with_tokens():
    options = {"token": TOKEN, "decision_token": DECISION_TOKEN, "root_path": "/bandits/"}
    with serve_in_thread(":memory:", **options) as client:
        client.post("/experiments", json=HERO).raise_for_status()
        yield client


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "X-Requested-With": "fetch"},
    ],
)
def test_cross_origin_requests_are_rejected(open_client, token_client, headers):
    for client in (open_client, token_client):
        for method in ("POST", "GET", "OPTIONS"):
            body = {**HERO, "name": "cross-origin"}
            response = client.request(method, "/experiments", json=body, headers=headers)
            assert response.status_code == 403
            assert "access-control-allow-origin" not in response.headers
        assert client.get("/experiments/cross-origin").status_code == 404


@pytest.mark.parametrize("host", ["localhost:8000", "127.0.0.1", "[::1]:8000"])
def test_same_origin_requests_are_accepted(open_client, host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    assert open_client.get("/experiments", headers=headers).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Forwarded": "for=192.0.2.1"},
        {"X-Forwarded-For": "192.0.2.1"},
        {"X-Forwarded-Proto": "https"},
        {"X-Forwarded-Prefix": "/bandits"},
        {"X-Real-IP": "192.0.2.1"},
        {"Via": "1.1 proxy"},
        {"Host": "rebound.example:8000", "Origin": "http://rebound.example:8000"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Host": "["},
    ],
)
def test_indirect_requests_need_a_token(open_client, token_client, headers):
    for method, path in [("GET", "/experiments/hero/log.csv"), ("POST", DECISIONS)]:
        response = open_client.request(method, path, headers=headers)
        assert response.status_code == 403
        assert "set BOTHWORLDS_TOKEN" in response.json()["detail"]
        assert token_client.request(method, path, headers=headers).status_code == 200
    assert open_client.get("/health", headers=headers).status_code == 200


def test_default_nginx_proxy_needs_a_token(open_client, tmp_path):
    with (
        run_nginx(open_client.base_url, tmp_path, DEFAULT_PROXY_PASS) as url,
        create_http_client(url) as client,
    ):
        assert "set BOTHWORLDS_TOKEN" in client.get("experiments").json()["detail"]


@pytest.mark.parametrize("location", [None, DEFAULT_PROXY_PASS], ids=["documented", "default"])
def test_dashboard_and_api_work_behind_nginx(token_client, tmp_path, location):
    with (
        run_nginx(token_client.base_url, tmp_path, location) as url,
        create_http_client(url) as client,
    ):
        client.headers["Origin"] = url.removesuffix("/bandits/")
        page = client.get("")
        assert "script-src 'self'" in page.headers["Content-Security-Policy"]
        assets = re.findall(r'(?:src|href)="([^":#]+)"', page.text)
        assert "dashboard.js" in assets
        assert {client.get(asset).status_code for asset in assets} == {200}
        assert (
            client.get("experiments", headers={"Sec-Fetch-Site": "same-origin"}).status_code == 401
        )
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        for headers in ({"Sec-Fetch-Site": "same-origin"}, {"X-Requested-With": "fetch"}):
            assert client.post(DECISIONS, headers=headers).status_code == 200
            assert client.get("experiments/hero", headers=headers).json()["name"] == "hero"


def test_documented_nginx_configuration_preserves_encoded_ids(token_client, tmp_path):
    with (
        run_nginx(token_client.base_url, tmp_path) as url,
        create_http_client(url, TOKEN) as client,
    ):
        id = "a/../b//c %41"
        client.post(DECISIONS, json={"id": id})
        response = client.put(f"{DECISIONS}/{quote(id, safe='')}/reward", json={"reward": 1})
        assert response.json() == {"status": "accepted"}


def test_mounted_application_uses_its_prefix():
    outer_app = Starlette(routes=[Mount("/experiments", create_app(":memory:", token=TOKEN))])
    with run_in_thread(outer_app) as url, create_http_client(f"{url}/experiments", TOKEN) as client:
        assert client.post("/experiments", json=HERO).status_code == 201
        assert client.post(DECISIONS).status_code == 200
        assert client.post(DECISIONS, headers={"Authorization": ""}).status_code == 401
        assert client.get("/", headers={"Authorization": ""}).status_code == 200


def list_operations(client):
    paths = client.get("/openapi.json").json()["paths"]
    return [(method, path.replace("{name}", "hero")) for path in paths for method in paths[path]]


@pytest.mark.parametrize("authorization", ["", f"Bearer {TOKEN}x", f"Basic {TOKEN}"])
def test_only_health_and_static_files_are_public(token_client, authorization):
    headers = {"Authorization": authorization}
    public_paths = {
        path
        for method, path in [*list_operations(token_client), ("get", "/openapi.json"), ("get", "/")]
        if token_client.request(method, path, headers=headers).status_code != 401
    }
    assert public_paths == {"/health", "/"}


@pytest.mark.parametrize(
    "headers", [{"Authorization": f"bearer {DECISION_TOKEN}"}, {"X-API-Key": DECISION_TOKEN}]
)
def test_decision_token_can_only_decide_and_track(token_client, headers):
    with create_http_client(token_client.base_url) as client:
        permitted_paths = {
            path.removeprefix("/experiments/hero")
            for method, path in list_operations(token_client)
            if client.request(method, path, headers=headers).status_code not in (401, 403)
        }
    assert permitted_paths == {
        "/health",
        "/decisions",
        "/decisions/batch",
        "/decisions/{id}/reward",
        "/rewards",
        "/events",
        "/events/batch",
        "/ofrep/v1/evaluate/flags",
        "/ofrep/v1/evaluate/flags/hero",
    }


def test_every_error_response_is_counted(monkeypatch):
    with serve_in_thread(":memory:", token=TOKEN) as client:
        client.post("/experiments", json=HERO)
        monkeypatch.setattr("bothworlds.server.routes.decisions.serialize_decision", None)
        responses = [
            client.get("/experiments", headers={"Authorization": ""}),
            client.get("/experiments", headers={"Sec-Fetch-Site": "cross-site"}),
            client.get("/missing"),
            client.get("/experiments/missing"),
            client.put("/experiments"),
            client.post("/experiments", content="{}", headers={"Content-Type": "text/plain"}),
            client.post(DECISIONS, content="{}"),
            client.get("/experiments?archived=maybe"),
            client.post(DECISIONS),
        ]
        status_codes = [response.status_code for response in responses]
        assert status_codes == [401, 403, 404, 404, 405, 415, 415, 422, 500]
        assert all(isinstance(response.json()["detail"], str) for response in responses[:-1])
        metrics = read_metrics(client)
    for code in status_codes:
        assert metrics["bothworlds_errors_total", str(code)] == status_codes.count(code)


def test_chart_library_is_served_and_revalidated(open_client):
    response = open_client.get("/plotly.min.js")
    assert "javascript" in response.headers["Content-Type"]
    headers = {"If-None-Match": response.headers["ETag"]}
    assert open_client.get("/plotly.min.js", headers=headers).status_code == 304
