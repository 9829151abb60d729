import asyncio
import inspect
import itertools
from contextlib import contextmanager

import pytest
from starlette.responses import HTMLResponse

import bothworlds as bw
from bothworlds.server import create_app
from bothworlds.server.process import precompile_kernels, run_in_thread
from tests.server.conftest import DECISION_TOKEN, TOKEN


class FaultInjector:
    """ASGI middleware that applies the next item of `faults` to each request."""

    def __init__(self, app):
        self.app, self.faults, self.request_count = app, iter(()), 0

    async def __call__(self, scope, receive, send):
        self.request_count += 1
        fault = next(self.faults, None) if scope["type"] == "http" else None
        if fault is None:
            return await self.app(scope, receive, send)
        if fault == "lost response":
            await self.app(scope, receive, lambda _: asyncio.sleep(0))
        elif fault == "hang":
            while (await receive())["type"] != "http.disconnect":
                pass
        status_code = 200 if fault == "html" else 502
        return await HTMLResponse("<h1>Proxy</h1>", status_code)(scope, receive, send)

    @contextmanager
    def inject_faults(self, fault, count=None):
        self.faults = itertools.islice(itertools.repeat(fault), count)
        try:
            yield
        finally:
            self.faults = iter(())


class AsyncAdapter:
    """Call an AsyncClient from a synchronous test, on one event loop."""

    def __init__(self, runner, *args, **options):
        self.runner, self.client = runner, bw.AsyncClient(*args, **options)

    def __getattr__(self, name):
        async def call_method(*args, **kwargs):
            result = getattr(self.client, name)(*args, **kwargs)
            return await result if inspect.isawaitable(result) else result

        return lambda *args, **kwargs: self.runner.run(call_method(*args, **kwargs))


@pytest.fixture(scope="package", name="server")
def serve_with_fault_injection():
    precompile_kernels()
    options = {"token": TOKEN, "decision_token": DECISION_TOKEN, "root_path": "/bandits"}
    server = FaultInjector(create_app(":memory:", **options))
    with run_in_thread(server) as url:
        server.url = f"{url}/bandits"
        yield server


@pytest.fixture(params=["blocking", "async"], name="connect")
def provide_client_factory(request, server):
    clients = []
    with asyncio.Runner() as runner:

        def connect(url=server.url, token=TOKEN, timeout=30, **options):
            options |= {"timeout": timeout, "verify": False}  # loading certificates is slow
            if request.param == "async":
                clients.append(AsyncAdapter(runner, url, token, **options))
            else:
                clients.append(bw.Client(url, token, **options))
            return clients[-1]

        yield connect
        for client in clients:
            client.close()


@pytest.fixture(name="client")
def connect_to_hero_experiment(connect):
    client = connect()
    client.create_experiment("hero", ["a", "b"], window=3600, default_reward=0, bounds=(0, 100))
    yield client
    connect().delete_experiment("hero")
