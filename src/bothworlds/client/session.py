"""Build requests, retry them within a deadline, and convert error responses to exceptions."""

import asyncio
import json
import logging
import math
import random
import time
import uuid
from collections.abc import Callable, Coroutine, Iterable, Mapping
from typing import Any
from urllib.parse import quote

import httpx

DEFAULT_TIMEOUT_SECONDS = 60.0  # for batches and management, which no page waits for
INITIAL_BACKOFF_SECONDS = 0.05
RETRYABLE_STATUS_CODES = frozenset({408, 429, *range(500, 600)})

logger = logging.getLogger("bothworlds.client")


class ServerUnavailable(ConnectionError):
    """No attempt succeeded within the timeout. The request may or may not have been committed."""


class RequestRejected(ValueError):
    """The server refused the request, with the HTTP status `status_code`, and changed nothing."""

    def __init__(self, message: str, status_code: int = 422) -> None:
        super().__init__(message)
        self.status_code = status_code


class Session:
    """A connection pool on asyncio. `BlockingSession` overrides the methods that do I/O."""

    def __init__(
        self, url: str, token: str | None, timeout: float, retries: int, options: dict[str, Any]
    ) -> None:
        if not str(url).lower().startswith(("http://", "https://")):
            raise ValueError(f"url must start with http:// or https://, not {url!r}")
        if not 0 < timeout < math.inf:
            raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}")
        if retries < 0:
            raise ValueError(f"retries must be at least 0, not {retries!r}")
        headers = httpx.Headers(options.get("headers"))
        headers["Content-Type"] = "application/json"
        if token:
            headers["Authorization"] = f"Bearer {token.strip()}"
        self.timeout, self.retries = timeout, retries
        self._create_pool({**options, "base_url": url, "headers": headers})

    async def send_request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        timeout: float | None = None,
        retry: bool = True,
    ) -> Any:
        """Return the JSON response. All attempts together take at most `timeout` seconds."""
        timeout = timeout or max(self.timeout, DEFAULT_TIMEOUT_SECONDS)
        content = None if body is None else encode_json(body)
        deadline, backoff = time.monotonic() + timeout, INITIAL_BACKOFF_SECONDS
        retries_left = self.retries if retry else 0
        while True:
            try:
                response = await self._send(method, path, content, timeout)
                return decode_response(response)
            except (httpx.RequestError, TimeoutError, ServerUnavailable) as error:
                delay = random.uniform(0, backoff)
                timeout = deadline - time.monotonic() - delay
                if not retries_left or timeout <= 0:
                    cause = str(error) or type(error).__name__
                    raise ServerUnavailable(f"{method} {path} failed: {cause}") from error
            await self.sleep(delay)
            retries_left, backoff = retries_left - 1, 2 * backoff

    def _create_pool(self, options: dict[str, Any]) -> None:
        self._async_pool = httpx.AsyncClient(**options)
        self._task: asyncio.Task[None] | None = None

    async def _send(
        self, method: str, path: str, content: bytes | None, timeout: float
    ) -> httpx.Response:
        async with asyncio.timeout(timeout):
            return await self._async_pool.request(method, path, content=content, timeout=None)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def ensure_worker(self, run_worker: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Start `run_worker` in the background, unless it is running."""
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(run_worker())

    async def close(self) -> None:
        if self._task is not None:
            self._task.cancel()
        await self._async_pool.aclose()


def build_experiment_path(name: str, suffix: str = "") -> str:
    if "/" in str(name) or name == "":
        raise ValueError(f"an experiment's name must be non-empty and have no '/', not {name!r}")
    return f"experiments/{encode_path_segment(name)}{suffix}"


def encode_path_segment(value: object) -> str:
    """Percent-encode dots too, because httpx would resolve the segment ".." to its parent."""
    return quote(str(value), safe="").replace(".", "%2E")


def generate_id() -> str:
    """Return an idempotency key that sorts by time, which keeps the store's index compact."""
    return uuid.uuid7().hex


def drop_none(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def encode_json(body: Any) -> bytes:
    return json.dumps(body, separators=(",", ":"), allow_nan=False, default=convert_value).encode()


def convert_value(value: Any) -> Any:
    """Convert UUIDs, NumPy values, sets and decimals, which `json` does not encode."""
    if isinstance(value, uuid.UUID):
        return str(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return list(value)
    if hasattr(value, "__float__"):
        return float(value)
    raise ValueError(f"a value of type {type(value).__name__} cannot be sent as JSON")


def decode_response(response: httpx.Response) -> Any:
    status_code = response.status_code
    try:
        content = response.json()
    except ValueError:  # such as a proxy's HTML page
        content = None
    if status_code == 204 or (response.is_success and isinstance(content, dict)):
        return content
    detail = content.get("detail") if isinstance(content, dict) else None
    message = f"{detail or 'not a bothworlds response'} (HTTP {status_code})"
    if status_code in RETRYABLE_STATUS_CODES or response.is_success:
        raise ServerUnavailable(message)
    raise RequestRejected(message, status_code)
