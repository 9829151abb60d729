"""Run the application on uvicorn."""

import functools
import gc
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from bothworlds.experiments import Experiment, Store
from bothworlds.server.app import create_app
from bothworlds.server.demo import run_demo
from bothworlds.server.middleware import SET_TOKEN_HINT, is_loopback, validate_tokens


def serve_store(store: str | None, host: str, port: int, **options: Any) -> None:
    """Serve `store`, or a demo if it is None, with the keywords of `create_app`."""
    if options["token"] is None and not is_loopback(host):
        raise ValueError(
            f"host={host!r} accepts remote connections, so it needs a token: {SET_TOKEN_HINT}"
        )
    validate_tokens(options["token"], options["decision_token"])
    precompile_kernels()
    with (
        create_listener(host, port) as listener,
        run_demo() if store is None else nullcontext(store) as location,
    ):
        run_until_signal(create_app(location, demo=store is None, **options), listener)


@contextmanager
def serve_in_background(
    store: str | os.PathLike[str] | Store = ":memory:", **options: Any
) -> Iterator[str]:
    """Run a server in a thread on a free loopback port, for tests and notebooks.

    Args:
        store: As in `create_app`.
        **options: The keywords of `create_app`.

    Returns:
        A context manager that yields the server's URL, and stops the server on exit.

    Examples:
        >>> import httpx
        >>> with serve_in_background() as url:
        ...     httpx.get(f"{url}/health").json()
        {'status': 'ok'}
    """
    precompile_kernels()
    with run_in_thread(create_app(store, **options)) as url:
        yield url


@functools.cache
def precompile_kernels() -> None:
    """Compile the default policy before listening, so that the first requests do not time out."""
    with Experiment.create(":memory:", "warm-up", 2, window=1e-6, default_reward=0) as experiment:
        experiment.decide()
        experiment.decide(among=[0])
        experiment.settle()
        experiment.summary()


def create_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise OSError(f"cannot listen on {host} port {port}: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def format_url(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def create_server(app: ASGIApp, **options: Any) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        ws="none",
        timeout_keep_alive=75,
        timeout_graceful_shutdown=10,
        **options,
    )
    return uvicorn.Server(config)


@contextmanager
def run_in_thread(app: ASGIApp) -> Iterator[str]:
    server = create_server(app, log_config=None)
    with create_listener("127.0.0.1", 0) as listener:
        url = format_url(listener)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


def run_until_signal(app: ASGIApp, listener: socket.socket) -> None:
    """Serve until SIGINT or SIGTERM, then finish the requests in flight."""
    server = create_server(app)
    # uvicorn raises a signal again after handling it, which would end the process as a failure.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: setattr(server, "should_exit", True))
    # Exclude the imported libraries from garbage collection, whose pauses delay requests.
    gc.freeze()
    gc.set_threshold(50_000)
    print(f"Serving on {format_url(listener)}", flush=True)
    server.run([listener])
