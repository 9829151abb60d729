import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from itertools import permutations
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from bothworlds.server import serve_in_background
from bothworlds.server.process import create_listener
from tests.experiments.conftest import create_store, get_experiment_factory  # noqa: F401

HERO = {"name": "hero", "arms": ["a", "b"], "window": 3600, "default_reward": 0}
DECISIONS = "/experiments/hero/decisions"
TOKEN = "management-token-0123"
DECISION_TOKEN = "decision-token-012345"
HOW_TO_PAGE = Path(__file__).parents[2] / "docs" / "how-to" / "serve.md"
NGINX_CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server { listen 127.0.0.1:%d; %s }
}
"""

# For costly tests: the other database runs with the slow tests.
sqlite_by_default, postgresql_by_default = (
    pytest.mark.parametrize(
        "store", [default, pytest.param(other, marks=pytest.mark.slow)], indirect=True
    )
    for default, other in permutations(["sqlite", "postgresql"])
)


def create_http_client(url, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.Client(base_url=url, headers=headers, timeout=120, verify=False, trust_env=False)


@contextmanager
def serve_in_thread(location, **options):
    """Yield an HTTP client of `create_app(location, **options)` that sends its `token`."""
    with (
        serve_in_background(location, **options) as url,
        create_http_client(url, options.get("token")) as client,
    ):
        yield client


@pytest.fixture(name="client")
def serve_hero_experiment(store):
    with serve_in_thread(store) as client:
        client.post("/experiments", json=HERO).raise_for_status()
        yield client


class ServerProcess:
    """`bothworlds serve` in a subprocess, on a free port."""

    def __init__(self, *arguments):
        command = [sys.executable, "-m", "bothworlds", "serve", *arguments, "--port", "0"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.url = self.process.stdout.readline().split()[-1]
        self.client = create_http_client(self.url)

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def close(self):
        if self.process.returncode is None:
            self.kill()
        self.client.close()


@pytest.fixture(name="start_server")
def provide_server_factory():
    with ExitStack() as stack:

        def start_server(*arguments):
            server = ServerProcess(*arguments)
            stack.callback(server.close)
            return server

        yield start_server


@contextmanager
def run_nginx(upstream_url, directory, location=None):
    """Proxy to `upstream_url`, and yield the public URL, which ends in "/bandits/".

    `location` defaults to the configuration in the manual, which needs root_path="/bandits".
    """
    if not (nginx := shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")):
        pytest.skip("nginx is not installed")
    location = location or re.search(r"```nginx\n(.*?)```", HOW_TO_PAGE.read_text(), re.DOTALL)[1]
    location = location.replace("http://127.0.0.1:8000", str(upstream_url).rstrip("/"))
    with create_listener("127.0.0.1", 0) as listener:
        port = listener.getsockname()[1]
    (directory / "nginx.conf").write_text(NGINX_CONFIGURATION % (port, location))
    with subprocess.Popen([nginx, "-p", directory, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_until((directory / "nginx.pid").exists, timeout=10)  # written after it listens
            yield f"http://127.0.0.1:{port}/bandits/"
        finally:
            process.terminate()


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition was false for {timeout} s"
        time.sleep(0.05)


def read_metrics(client):
    """Return {(metric name, *label values): value}."""
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(client.get("/metrics").text)
        for sample in family.samples
    }
