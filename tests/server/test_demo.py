from pathlib import Path

import pytest
from typer.testing import CliRunner

from bothworlds.cli import app
from bothworlds.server.demo import run_demo
from tests.server.conftest import serve_in_thread, wait_until


def test_demo_has_results_at_once_and_keeps_running():
    with run_demo() as location, serve_in_thread(location, demo=True) as client:
        assert client.get("/server").json()["demo"] is True
        checkout = client.get("/experiments/demo-checkout").json()
        assert (checkout["control"], checkout["winner"]) == ("current", "one-page")
        assert checkout["metrics"]["payment_error"]["harmed_arms"] == ["express-pay"]
        phone, desktop = (checkout["segments"]["device"][level] for level in ("phone", "desktop"))
        assert phone["lifts"]["one-page"]["difference"] > desktop["lifts"]["one-page"]["difference"]
        assert len(checkout["timeline"]) > 10
        assert all(checkout["traffic"]["counts"])
        client.delete("/experiments/demo-checkout").raise_for_status()
        path = "/experiments/demo-headline"
        actions = [entry["action"] for entry in client.get(path).json()["history"]]
        assert actions == ["created", "arm_added", "settings_updated"]
        decision_count = client.get(path).json()["decisions"]
        wait_until(lambda: client.get(path).json()["decisions"] > decision_count)
    assert not Path(location).parent.exists()


@pytest.mark.parametrize("arguments", [[], ["site.db", "--demo"]])
def test_demo_never_writes_to_a_users_store(arguments):
    with pytest.raises(ValueError, match="either a STORE"):
        CliRunner().invoke(app, ["serve", *arguments], catch_exceptions=False)
