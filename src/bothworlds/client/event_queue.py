"""Buffer events, and send them in batches in the background."""

import itertools
from collections import Counter, defaultdict
from typing import Any

from bothworlds.client.session import RequestRejected, ServerUnavailable, Session, logger

FLUSH_INTERVAL_SECONDS = 0.25
MAX_QUEUED_EVENTS = 100_000
EVENTS_PER_REQUEST = 2_000


async def send_events(session: Session, path: str, events: list[dict[str, Any]]) -> list[str]:
    return (await session.send_request("POST", path, {"events": events}))["statuses"]


class EventQueue:
    """An event stays queued until the server acknowledges or rejects it.

    Each event has an id, so concurrent flushes may send it twice and need no lock.
    """

    def __init__(self, session: Session) -> None:
        self.dropped_count = 0
        self.is_closed = False
        self._session = session
        self._entries: dict[int, tuple[str, dict[str, Any]]] = {}
        self._sequence_numbers = itertools.count()

    def __len__(self) -> int:
        return len(self._entries)

    def add_event(self, path: str, event: dict[str, Any]) -> bool:
        if self.is_closed:
            raise ValueError("the client is closed")
        if len(self) >= MAX_QUEUED_EVENTS:
            self.dropped_count += 1
            logger.error("Dropped an event: %d events are already queued", MAX_QUEUED_EVENTS)
            return False
        self._entries[next(self._sequence_numbers)] = path, event
        self._session.ensure_worker(self._flush_periodically)
        return True

    async def _flush_periodically(self) -> None:
        while not self.is_closed:
            await self._session.sleep(FLUSH_INTERVAL_SECONDS)
            try:
                await self.flush_events()
            except ServerUnavailable as error:
                logger.warning("%d events stay queued: %s", len(self), error)
                await self._session.sleep(4 * FLUSH_INTERVAL_SECONDS)
            except RuntimeError:  # httpx rejects a retry once `close` has sent the events itself
                if not self.is_closed:
                    raise

    async def flush_events(self) -> None:
        entries_by_path = defaultdict(list)
        for number, (path, event) in self._entries.copy().items():
            entries_by_path[path].append((number, event))
        for path, entries in entries_by_path.items():
            for start in range(0, len(entries), EVENTS_PER_REQUEST):
                await self._send_batch(path, entries[start : start + EVENTS_PER_REQUEST])

    async def _send_batch(self, path: str, entries: list[tuple[int, dict[str, Any]]]) -> None:
        rejection = None
        try:
            statuses = await send_events(self._session, path, [event for _, event in entries])
        except RequestRejected as error:
            if error.status_code in (413, 422) and len(entries) > 1:
                # Bisect, so that one invalid event does not drop the valid ones.
                await self._send_batch(path, entries[: len(entries) // 2])
                return await self._send_batch(path, entries[len(entries) // 2 :])
            rejection = error
        removed_count = sum(self._entries.pop(number, None) is not None for number, _ in entries)
        if rejection:
            self.dropped_count += removed_count
            logger.error("Dropped %d events for %s: %s", removed_count, path, rejection)
        elif {"late", "conflict"}.intersection(statuses):
            logger.warning("Not every event for %s was counted: %s", path, dict(Counter(statuses)))
        return None
