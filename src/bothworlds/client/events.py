"""The client's methods for events."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from bothworlds.client.decisions import Arm, Id
from bothworlds.client.event_queue import EventQueue, send_events
from bothworlds.client.session import (
    Session,
    build_experiment_path,
    drop_none,
    encode_json,
    generate_id,
)

MAX_BATCH_SIZE = 10_000


def build_event_body(value: float = 1.0, event_id: Id | None = None, **fields: Any) -> Any:
    """Generate a missing `event_id`, so that a retry is not counted twice."""
    event_id = generate_id() if event_id is None else event_id
    return {"value": value, "event_id": event_id, **drop_none(**fields)}


class EventMethods:
    _session: Session
    _queue: EventQueue

    async def track_event(
        self,
        name: str,
        value: float = 1.0,
        *,
        id: Id | None = None,
        key: Id | None = None,
        event_id: Id | None = None,
        metric: str | None = None,
        arm: Arm | None = None,
    ) -> str:
        """Add a value to a decision's outcome, and wait for the commit.

        Args:
            name: The experiment's name.
            value: The amount. Values in the attribution window add up; a refund is negative.
            id: The decision's id. If `key` is also None, as for a fallback, nothing is sent.
            key: The visitor, instead of `id`.
            event_id: An idempotency key, such as the order's id. Generated if None.
            metric: A secondary metric's name, or None for the reward.
            arm: In a slate, the arm that earned the value.

        Returns:
            "accepted", "duplicate" (also after a retry), "conflict", "late" or "unknown".

        Examples:
            >>> import bothworlds as bw
            >>> from bothworlds.server import serve_in_background
            >>> with serve_in_background() as url, bw.Client(url) as client:
            ...     _ = client.create_experiment("hero", 2, window=60, default_reward=0)
            ...     _ = client.decide("hero", key="user-42")
            ...     client.track_event("hero", 0.4, key="user-42", event_id="order-1")
            'accepted'
        """
        if id is None and key is None:
            return "unknown"
        body = build_event_body(value, event_id, id=id, key=key, metric=metric, arm=arm)
        path, timeout = build_experiment_path(name, "/events"), self._session.timeout
        return (await self._session.send_request("POST", path, body, timeout=timeout))["status"]

    async def track_events(self, name: str, events: Iterable[Mapping[str, Any]]) -> list[str]:
        """Send events in requests of 10,000, each of which is committed whole or not at all.

        Args:
            name: The experiment's name.
            events: The keywords of `track_event` for each event. Set each `event_id` if you will
                repeat the call after an error.

        Returns:
            The status of each event, as in `track_event`.

        Raises:
            RequestRejected: An event is invalid. A note says how many were acknowledged before.
            ServerUnavailable: No attempt succeeded in time. It has the same note.

        Examples:
            >>> import bothworlds as bw
            >>> from bothworlds.server import serve_in_background
            >>> with serve_in_background() as url, bw.Client(url) as client:
            ...     _ = client.create_experiment("hero", 2, window=60, default_reward=0)
            ...     _ = client.decide("hero", key="user-42")
            ...     client.track_events("hero", [{"key": "user-42", "event_id": "order-1"}] * 2)
            ['accepted', 'duplicate']
        """
        bodies, statuses = [build_event_body(**event) for event in events], []
        path = build_experiment_path(name, "/events/batch")
        for start in range(0, len(bodies), MAX_BATCH_SIZE):
            try:
                statuses += await send_events(
                    self._session, path, bodies[start : start + MAX_BATCH_SIZE]
                )
            except (ValueError, ConnectionError) as error:
                error.add_note(f"The first {start:,} events were acknowledged.")
                raise
        return statuses

    def queue_event(
        self,
        name: str,
        value: float = 1.0,
        *,
        id: Id | None = None,
        key: Id | None = None,
        event_id: Id | None = None,
        metric: str | None = None,
        arm: Arm | None = None,
    ) -> bool:
        """Buffer an event and return at once, even during an outage. This is never awaited.

        Queued events are sent in batches four times a second, and retried until the server
        responds. They are in memory until then, so a crash loses them. Events that the server
        rejects are logged to the "bothworlds.client" logger and counted by `flush_events`.

        Args:
            name: The experiment's name.
            value: As in `track_event`, like the other arguments.
            id: The decision's id.
            key: The visitor, instead of `id`.
            event_id: An idempotency key.
            metric: A secondary metric's name.
            arm: In a slate, the arm that earned the value.

        Returns:
            False if the event has no `id` or `key`, or 100,000 events are already queued.

        Examples:
            >>> import bothworlds as bw
            >>> from bothworlds.server import serve_in_background
            >>> with serve_in_background() as url, bw.Client(url) as client:
            ...     _ = client.create_experiment("hero", 2, window=60, default_reward=0)
            ...     client.queue_event("hero", id=client.decide("hero").id)
            True
        """
        if id is None and key is None:
            return False
        body = build_event_body(value, event_id, id=id, key=key, metric=metric, arm=arm)
        # Encoding now raises in the caller, not in the background, for a value such as NaN.
        body = json.loads(encode_json(body))
        return self._queue.add_event(build_experiment_path(name, "/events/batch"), body)

    async def flush_events(self) -> int:
        """Send the queued events now. After a ServerUnavailable error, they stay queued.

        Returns:
            The number of events that this client has dropped: rejected, or beyond the queue's size.

        Examples:
            >>> import bothworlds as bw
            >>> from bothworlds.server import serve_in_background
            >>> with serve_in_background() as url, bw.Client(url) as client:
            ...     _ = client.queue_event("unknown-experiment", key="user-42")
            ...     client.flush_events()
            1
        """
        await self._queue.flush_events()
        return self._queue.dropped_count
