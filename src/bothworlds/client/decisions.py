"""The client's methods for decisions and rewards."""

import time
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple
from uuid import UUID

from bothworlds.client.session import (
    RequestRejected,
    ServerUnavailable,
    Session,
    build_experiment_path,
    drop_none,
    generate_id,
    logger,
)

# The circuit breaker opens after this many consecutive timeouts, for this long.
MAX_CONSECUTIVE_TIMEOUTS = 3
CIRCUIT_OPEN_SECONDS = 1.0

type Arm = str | int
type Id = str | int | UUID
type Context = Mapping[str, float | str | bool | None]


class RemoteDecision(NamedTuple):
    """A decision from a server, or the caller's fallback.

    Attributes:
        id: The id for rewards and events. None for the caller's fallback, which is not logged.
        arm: The arm to show; in a slate, the first.
        probability: The propensity of `arm`.
        arms: All arms of a slate, in order.
        inclusion_probabilities: Each of `arms`' probability of being in the slate.
        reason: "split", "rolled_out", "fallback" (the experiment is paused), or "error".
        error: Why the caller's fallback was used, or None.
    """

    id: str | None
    arm: Arm
    probability: float
    arms: tuple[Arm, ...]
    inclusion_probabilities: tuple[float, ...]
    reason: str = "split"
    error: str | None = None


def parse_decision(content: Mapping[str, Any]) -> RemoteDecision:
    arm, probability = content["arm"], content["probability"]
    return RemoteDecision(
        content["id"],
        arm,
        probability,
        tuple(content.get("arms", [arm])),
        tuple(content.get("inclusion_probabilities", [probability])),
        content.get("reason", "split"),
    )


def build_fallback_decision(fallback: Arm | Sequence[Arm], error: str) -> RemoteDecision:
    arms = tuple(fallback) if isinstance(fallback, list | tuple) else (fallback,)
    return RemoteDecision(None, arms[0], 1 / len(arms), arms, (1.0,) * len(arms), "error", error)


def build_decision_body(id: Id | None, key: Id | None, context: Context | None) -> dict[str, Any]:
    # A key already makes retries idempotent, and an id would cost a returning key a write.
    id = generate_id() if id is None and key is None else id
    return drop_none(id=id, key=key, context=context)


class DecisionMethods:
    _session: Session
    _timeout_count = 0
    _circuit_open_until = 0.0

    async def decide(
        self,
        name: str,
        id: Id | None = None,
        *,
        key: Id | None = None,
        among: Iterable[Arm] | None = None,
        context: Context | None = None,
        fallback: Arm | Sequence[Arm] | None = None,
    ) -> RemoteDecision:
        """Request a decision. Retries are idempotent, so they never make a second one.

        Args:
            name: The experiment's name.
            id: An idempotency key, such as the request's id. Generated if `key` is also None.
            key: The visitor, for sticky assignment.
            among: The eligible arms.
            context: The visitor's features.
            fallback: The arm, or a slate's arms, to return instead of raising for anything but an
                invalid argument. The cause is logged, and is in the result's `error`. After three
                consecutive timeouts, it is returned at once, apart from one probe a second.

        Returns:
            The decision.

        Raises:
            RequestRejected: An argument is invalid; or, without `fallback`, the token is wrong
                or the experiment is unknown or not running.
            ServerUnavailable: No attempt succeeded in time, and `fallback` is None.

        Examples:
            >>> import bothworlds as bw
            >>> from bothworlds.server import serve_in_background
            >>> with serve_in_background() as url, bw.Client(url) as client:
            ...     _ = client.create_experiment("hero", ["a", "b"], window=60, default_reward=0)
            ...     client.decide("hero", key="user-42", among=["b"], fallback="a").arm
            'b'
        """
        path, timeout = build_experiment_path(name, "/decisions"), self._session.timeout
        body = build_decision_body(id, key, context) | drop_none(among=among)
        start_time = time.monotonic()
        if fallback is not None and self._timeout_count >= MAX_CONSECUTIVE_TIMEOUTS:
            if start_time < self._circuit_open_until:
                return build_fallback_decision(fallback, "recent requests timed out")
            self._circuit_open_until = start_time + timeout  # this request is the probe
        is_timeout = False
        try:
            return parse_decision(
                await self._session.send_request("POST", path, body, timeout=timeout)
            )
        except (RequestRejected, ServerUnavailable) as error:
            is_timeout = time.monotonic() - start_time > 0.9 * timeout
            if fallback is None or getattr(error, "status_code", None) == 422:
                raise
            logger.warning("Using the fallback %r for %r: %s", fallback, name, error)
            return build_fallback_decision(fallback, str(error))
        finally:
            self._timeout_count = self._timeout_count + 1 if is_timeout else 0
            self._circuit_open_until = time.monotonic() + CIRCUIT_OPEN_SECONDS

    async def decide_many(
        self,
        name: str,
        ids: int | Iterable[Id | None],
        *,
        keys: Iterable[Id | None] | None = None,
        among: Iterable[Arm] | None = None,
        context: Iterable[Context | None] | None = None,
    ) -> list[RemoteDecision]:
        """Request up to 10,000 decisions, which are all committed or none.

        Args:
            name: The experiment's name.
            ids: An idempotency key for each decision, or their count.
            keys: A visitor for each decision.
            among: The eligible arms of all decisions.
            context: The features of each decision, such as `frame.to_dicts()`.

        Returns:
            The decisions, in order.

        Raises:
            ValueError: The lengths of `ids`, `keys` and `context` differ.

        Examples:
            >>> import bothworlds as bw
            >>> from bothworlds.server import serve_in_background
            >>> with serve_in_background() as url, bw.Client(url) as client:
            ...     _ = client.create_experiment("mail", 3, window=60, default_reward=0)
            ...     [decision.id for decision in client.decide_many("mail", ["m1", "m2"])]
            ['m1', 'm2']
        """
        ids = [None] * int(ids) if isinstance(ids, int | Integral) else list(ids)
        keys = [None] * len(ids) if keys is None else list(keys)
        context = [None] * len(ids) if context is None else list(context)
        if not len(ids) == len(keys) == len(context):
            raise ValueError(
                "ids, keys and context must have the same length, not "
                f"{len(ids)}, {len(keys)} and {len(context)}"
            )
        decisions = list(map(build_decision_body, ids, keys, context, strict=True))
        body = drop_none(decisions=decisions, among=among)
        path = build_experiment_path(name, "/decisions/batch")
        content = await self._session.send_request("POST", path, body)
        return list(map(parse_decision, content["decisions"]))

    async def reward(
        self,
        name: str,
        id: Id | None,
        reward: float | Sequence[float | None],
        *,
        arm: Arm | None = None,
    ) -> str:
        """Report a decision's outcome. Only its first reward is accepted.

        Args:
            name: The experiment's name.
            id: The decision's id. None, the id of a fallback, sends nothing.
            reward: The outcome; for a slate, one for each position unless `arm` is set.
            arm: In a slate, the arm that earned the reward.

        Returns:
            "accepted", "duplicate" (also after a retry), "conflict", "late" or "unknown".

        Examples:
            >>> import bothworlds as bw
            >>> from bothworlds.server import serve_in_background
            >>> with serve_in_background() as url, bw.Client(url) as client:
            ...     _ = client.create_experiment("hero", 2, window=60, default_reward=0)
            ...     client.reward("hero", client.decide("hero").id, 1)
            'accepted'
        """
        if id is None:
            return "unknown"
        body = {"rewards": [{"id": id, "reward": reward, **drop_none(arm=arm)}]}
        path, timeout = build_experiment_path(name, "/rewards"), self._session.timeout
        return (await self._session.send_request("POST", path, body, timeout=timeout))["statuses"][
            0
        ]

    async def reward_many(
        self, name: str, rewards: Mapping[Id, Any] | Iterable[tuple[Id, Any]]
    ) -> list[str]:
        """Report up to 10,000 outcomes. If one is invalid, none is recorded.

        Args:
            name: The experiment's name.
            rewards: A mapping from decision ids to rewards, or (id, reward) pairs.

        Returns:
            The status of each, as in `reward`.

        Examples:
            >>> import bothworlds as bw
            >>> from bothworlds.server import serve_in_background
            >>> with serve_in_background() as url, bw.Client(url) as client:
            ...     _ = client.create_experiment("hero", 2, window=60, default_reward=0)
            ...     client.reward_many("hero", {client.decide("hero").id: 1, "other": 0})
            ['accepted', 'unknown']
        """
        pairs = rewards.items() if isinstance(rewards, Mapping) else rewards
        body = {"rewards": [{"id": id, "reward": reward} for id, reward in pairs]}
        path = build_experiment_path(name, "/rewards")
        return (await self._session.send_request("POST", path, body))["statuses"]
