"""The blocking client: AsyncClient's coroutines, on a session that never suspends them."""

import atexit
import functools
import os
import threading
import time
import weakref
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Self

import httpx

from bothworlds.client.asynchronous import AsyncClient
from bothworlds.client.event_queue import EventQueue
from bothworlds.client.session import ServerUnavailable, Session, logger


def run_coroutine[Result](coroutine: Coroutine[Any, Any, Result]) -> Result:
    """Run a coroutine that never suspends. This needs no event loop, and works inside one."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise RuntimeError("a blocking client's coroutine suspended")


class BlockingSession(Session):
    def _create_pool(self, options: dict[str, Any]) -> None:
        self._options, self._process_id = options, os.getpid()
        self._pool = httpx.Client(**options)
        self._thread: threading.Thread | None = None

    async def _send(
        self, method: str, path: str, content: bytes | None, timeout: float
    ) -> httpx.Response:
        if self._process_id != os.getpid():
            # Processes that shared a socket would read each other's responses.
            self._pool = httpx.Client(**self._options)
            self._process_id = os.getpid()
        return self._pool.request(method, path, content=content, timeout=timeout)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def ensure_worker(self, run_worker: Callable[[], Coroutine[Any, Any, None]]) -> None:
        if self._thread is None or not self._thread.is_alive():
            self._thread = threading.Thread(target=run_coroutine, args=[run_worker()], daemon=True)
            self._thread.start()

    async def close(self) -> None:
        self._pool.close()


class CoroutineClient(AsyncClient):
    _session_type = BlockingSession


def make_blocking[**Parameters, Result](
    method: Callable[Concatenate[AsyncClient, Parameters], Coroutine[Any, Any, Result]],
) -> Callable[Concatenate[Client, Parameters], Result]:
    @functools.wraps(method)
    def call_method(self: Client, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        return run_coroutine(method(self._client, *args, **kwargs))

    return call_method


class Client:
    """A blocking client of `bothworlds serve`, with the methods of `AsyncClient`.

    Create one and reuse it: threads and forked workers can share it. Queued events are also sent
    when the interpreter exits.

    Args:
        url: The server's URL, with its path prefix if it has one.
        token: The management token, or the decision token.
        timeout: Seconds for one `decide`, `reward` or `track_event`, including its retries.
        retries: How often to repeat an idempotent request after a network error or a 5xx status.
        **httpx_options: Keywords for the httpx client, such as `verify`, `proxy` or `limits`.

    Raises:
        ValueError: `url`, `timeout` or `retries` is invalid.

    Examples:
        >>> import bothworlds as bw
        >>> from bothworlds.server import serve_in_background
        >>> with serve_in_background() as url, bw.Client(url) as client:
        ...     client.decide("not-created", key="user-42", fallback="old").arm
        'old'
    """

    def __init__(
        self,
        url: str,
        token: str | None = None,
        *,
        timeout: float = 2.0,
        retries: int = 3,
        **httpx_options: Any,
    ) -> None:
        self._client = CoroutineClient(
            url, token, timeout=timeout, retries=retries, **httpx_options
        )
        _event_queues.add(self._client._queue)

    decide = make_blocking(AsyncClient.decide)
    decide_many = make_blocking(AsyncClient.decide_many)
    reward = make_blocking(AsyncClient.reward)
    reward_many = make_blocking(AsyncClient.reward_many)
    track_event = make_blocking(AsyncClient.track_event)
    track_events = make_blocking(AsyncClient.track_events)
    flush_events = make_blocking(AsyncClient.flush_events)
    create_experiment = make_blocking(AsyncClient.create_experiment)
    list_experiments = make_blocking(AsyncClient.list_experiments)
    get_summary = make_blocking(AsyncClient.get_summary)
    update_experiment = make_blocking(AsyncClient.update_experiment)
    add_arm = make_blocking(AsyncClient.add_arm)
    remove_arm = make_blocking(AsyncClient.remove_arm)
    roll_out_arm = make_blocking(AsyncClient.roll_out_arm)
    delete_key = make_blocking(AsyncClient.delete_key)
    delete_experiment = make_blocking(AsyncClient.delete_experiment)
    close = make_blocking(AsyncClient.close)

    @functools.wraps(AsyncClient.queue_event)
    def queue_event(self, *args: Any, **kwargs: Any) -> bool:
        return self._client.queue_event(*args, **kwargs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


_event_queues: weakref.WeakSet[EventQueue] = weakref.WeakSet()


@atexit.register
def flush_at_exit() -> None:
    for queue in list(_event_queues):
        try:
            run_coroutine(queue.flush_events())
        except ServerUnavailable as error:
            logger.error("Lost %d queued events at exit: %s", len(queue), error)
