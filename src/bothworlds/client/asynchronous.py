"""The asyncio client. The blocking client runs the same methods."""

from typing import Any, Self

from bothworlds.client.decisions import DecisionMethods
from bothworlds.client.event_queue import EventQueue
from bothworlds.client.events import EventMethods
from bothworlds.client.management import ManagementMethods
from bothworlds.client.session import Session


class AsyncClient(DecisionMethods, EventMethods, ManagementMethods):
    """An asyncio client of `bothworlds serve`. Create one per event loop, and reuse it.

    Any request can raise `RequestRejected`, a ValueError, or `ServerUnavailable`, a
    ConnectionError. Both are in `bothworlds.client`.

    Args:
        url: The server's URL, with its path prefix if it has one.
        token: The management token, or the decision token.
        timeout: Seconds for one `decide`, `reward` or `track_event`, including its retries.
            Batches and management requests get at least 60 seconds.
        retries: How often to repeat an idempotent request after a network error or a 5xx status.
        **httpx_options: Keywords for the httpx client, such as `verify`, `proxy` or `limits`.

    Raises:
        ValueError: `url`, `timeout` or `retries` is invalid.

    Examples:
        >>> import asyncio
        >>> import bothworlds as bw
        >>> from bothworlds.server import serve_in_background
        >>> async def choose_arm(url):
        ...     async with bw.AsyncClient(url) as client:
        ...         return (await client.decide("not-created", key="user-42", fallback="old")).arm
        >>> with serve_in_background() as url:
        ...     asyncio.run(choose_arm(url))
        'old'
    """

    _session_type = Session

    def __init__(
        self,
        url: str,
        token: str | None = None,
        *,
        timeout: float = 2.0,
        retries: int = 3,
        **httpx_options: Any,
    ) -> None:
        self._session = self._session_type(url, token, timeout, retries, httpx_options)
        self._queue = EventQueue(self._session)

    async def close(self) -> None:
        """Send the queued events, then close the connections.

        Raises:
            ServerUnavailable: Queued events could not be sent. They stay queued, and the client
                stays open, so the call can be repeated.

        Examples:
            >>> import bothworlds as bw
            >>> bw.Client("http://127.0.0.1:8000").close()
        """
        await self._queue.flush_events()
        self._queue.is_closed = True
        await self._session.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
