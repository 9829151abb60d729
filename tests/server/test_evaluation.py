import base64

import polars as pl
import pytest

import bothworlds as bw
from bothworlds.server.evaluation_worker import parse_keywords
from bothworlds.server.routes import evaluation
from tests.server.conftest import serve_in_thread

LOG = pl.DataFrame({"page": ["old", "new"] * 500, "sale": [0, 1, 0, 0] * 250, "probability": 0.5})


@pytest.fixture(scope="module", name="client")
def serve_empty_store():
    with serve_in_thread(":memory:") as client:
        yield client


def test_upload_returns_the_result_of_evaluate(client):
    options = {"arm": "page", "reward": "sale", "control": "old", "level": 0.9}
    parameters = {"filename": "../test.csv", **options}
    content = client.post("/evaluate", params=parameters, content=LOG.write_csv()).json()
    expected = bw.evaluate(LOG, **options)
    assert content["result"]["lifts"]["new"]["interval"] == pytest.approx(
        expected.lifts["new"].interval
    )
    assert expected.verdict.text[:30] in content["report"]
    assert base64.b64decode(content["plot"].removeprefix("data:image/png;base64,"))[1:4] == b"PNG"


def test_invalid_file_is_reported_by_its_name(client):
    response = client.post("/evaluate?filename=sales.csv&arm=missing", content=LOG.write_csv())
    assert response.status_code == 422
    assert "missing" in response.json()["detail"]
    assert "sales.csv" in response.json()["detail"]
    assert "bothworlds-upload" not in response.text


@pytest.mark.parametrize(
    ("constant", "value", "status_code", "message"),
    [("MAX_UPLOAD_BYTES", 100, 413, "at most"), ("TIMEOUT_SECONDS", 0.01, 422, "exceeded 0.01 s")],
)
def test_upload_limits(client, monkeypatch, constant, value, status_code, message):
    monkeypatch.setattr(evaluation, constant, value)
    for content in (LOG.write_csv(), iter([LOG.write_csv().encode()])):  # the second is chunked
        response = client.post("/evaluate", content=content)
        assert response.status_code == status_code
        assert message in response.json()["detail"]


def test_query_parameters_get_the_types_of_evaluate():
    query = {
        "control": ["1"],
        "arms": ["1"],
        "fixed_horizon": ["false"],
        "bounds": ["0", "5"],
        "context": ["age"],
        "allocation": ["a=9,b=1"],
    }
    assert parse_keywords(query) == {
        "control": "1",
        "arms": ["1"],
        "fixed_horizon": False,
        "bounds": (0, 5),
        "context": ["age"],
        "allocation": "a=9,b=1",
    }
    for name in ("contrl", "log", "level"):
        with pytest.raises(ValueError, match=f"^{name}: "):
            parse_keywords({name: ["other.csv"]})
