"""Request and response types, and the validation that needs no store."""

import numbers
import os
import re
import reprlib
import time
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice, repeat
from typing import Any, Literal, NamedTuple

from pydantic_core import to_json

from bothworlds.core.arm_names import validate_arm_names
from bothworlds.policies.contextual import validate_context
from bothworlds.schemas import MAX_ARMS, Arm

MAX_ARM_LENGTH = 1_000
MAX_NAME_LENGTH = 100
MAX_ID_LENGTH = 256
MAX_BATCH_SIZE = 100_000
MAX_CONTEXT_BYTES = 32_768
MAX_EVENT_VALUE = 1e18
PRIMARY_METRIC = "reward"

Id = str | int | uuid.UUID
Mask = frozenset[str] | None
Status = Literal["accepted", "duplicate", "conflict", "late", "unknown"]

_UNENCODABLE_CHARACTER = re.compile("[\x00\ud800-\udfff]")
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class StoredDecision(NamedTuple):
    """An experiment's answer to a decision request.

    Attributes:
        id: The id to report rewards and events under.
        arms: The arm in each position.
        inclusion_probabilities: Each of those arms' probability of being in the slate.

    Examples:
        >>> decision = StoredDecision("visit-1", ("a", "b"), (0.5, 0.25))
        >>> decision.arm, decision.probability
        ('a', 0.25)
    """

    id: str
    arms: tuple[Arm, ...]
    inclusion_probabilities: tuple[float, ...]

    @property
    def arm(self) -> Arm:
        """The arm in the first position."""
        return self.arms[0]

    @property
    def probability(self) -> float:
        """The propensity of `arm` in the first position."""
        return self.inclusion_probabilities[0] / len(self.arms)

    @property
    def reason(self) -> str:
        """Why the arm is served: "split" (a stored draw), "rolled_out" or "fallback"."""
        return "split"


class RolledOutDecision(StoredDecision):
    """The rolled-out arm. This decision is not stored."""

    reason = "rolled_out"


class FallbackDecision(StoredDecision):
    """The fallback arm of an experiment that is not running. This decision is not stored."""

    reason = "fallback"


class DecisionRequest(NamedTuple):
    """A validated request for one decision, with its context as JSON."""

    id: str | None = None
    key: str | None = None
    among: Mask = None
    context: str | None = None


class RewardReport(NamedTuple):
    """One reward for each position, or a single one for the position that showed `arm`."""

    id: str
    rewards: tuple[float | None, ...]
    arm: str | None = None


class Event(NamedTuple):
    """A value to add to a metric of the decision that has `id`, or else `key`."""

    value: float
    id: str | None
    key: str | None
    event_id: str | None
    metric: str
    arm: str | None


class GroupResult(NamedTuple):
    """The result of one transaction. Each batch has its answers, or the error that rejected it."""

    decisions: list[list[StoredDecision] | ValueError]
    rewards: list[list[Status] | ValueError]
    events: list[list[Status] | ValueError]
    settled_count: int = 0
    has_backlog: bool = False


def validate_text(
    value: Any,
    parameter: str,
    max_length: int = MAX_ID_LENGTH,
    forbidden: re.Pattern[str] = _CONTROL_CHARACTER,
) -> str:
    """Return an id or a name as a string. Integers and UUIDs are converted."""
    if not isinstance(value, str):
        if isinstance(value, bool) or not isinstance(value, numbers.Integral | uuid.UUID):
            raise ValueError(f"{parameter} must be text or an integer, not {type(value).__name__}")
        value = str(value)
    if not 0 < len(value) <= max_length:
        raise ValueError(
            f"{parameter} must have 1 to {max_length:,} characters, not {len(value):,}"
        )
    if match := forbidden.search(value):
        raise ValueError(f"{parameter} cannot contain the character {match.group()!r}")
    return value


def validate_path_segment(value: str | None, parameter: str) -> None:
    """Reject the two names that HTTP clients remove from a URL's path."""
    if value in (".", ".."):
        raise ValueError(f"{parameter} cannot be {value!r}, which no URL can address")


def validate_experiment_name(name: str) -> str:
    name = validate_text(name, "name", MAX_NAME_LENGTH)
    validate_path_segment(name, "name")
    if "/" in name:
        raise ValueError(f"name must be one segment of a URL, without '/', not {name!r}")
    return name


def validate_arm(arm: Arm) -> str:
    """Return the string that identifies an arm."""
    return validate_text(arm, "arm", MAX_ARM_LENGTH, _UNENCODABLE_CHARACTER)


def validate_new_arms(arms: int | Iterable[Arm]) -> list[Arm]:
    """Return the arms, which must also be distinct as strings."""
    names = validate_arm_names(arms, types=(str, int), max_count=MAX_ARMS)
    for text in validate_arm_names(map(validate_arm, names)):
        validate_path_segment(text, "arm")
    return list(names)


def validate_list[Item](
    items: Iterable[Item], parameter: str, max_length: int = MAX_BATCH_SIZE
) -> list[Item]:
    if isinstance(items, str | bytes) or not isinstance(items, Iterable):
        raise ValueError(f"{parameter} must be a list, not {type(items).__name__}")
    items = list(islice(items, max_length + 1))
    if len(items) > max_length:
        raise ValueError(f"{parameter} can have at most {max_length:,} items")
    return items


def validate_mask(among: Iterable[Arm] | None) -> Mask:
    """Return the strings that identify the eligible arms, or None if all arms are eligible."""
    return None if among is None else frozenset(map(validate_arm, validate_list(among, "among")))


def _validate_number(value: Any, parameter: str, max_magnitude: float) -> float:
    if hasattr(value, "__float__") and not isinstance(value, str):
        with suppress(TypeError, ValueError, ArithmeticError):
            if abs(number := float(value)) <= max_magnitude:
                return number
    raise ValueError(
        f"{parameter} must be a number of magnitude at most {max_magnitude:g}, "
        f"not {reprlib.repr(value)}"
    )


def serialize_context(context: Mapping[str, Any] | None) -> str | None:
    if context is None:
        return None
    content = to_json(validate_context(context))
    if len(content) > MAX_CONTEXT_BYTES:
        raise ValueError(
            f"context can have at most {MAX_CONTEXT_BYTES:,} bytes of JSON, not {len(content):,}"
        )
    return None if content == b"{}" else content.decode()


def build_decision_request(
    id: Id | None, key: Id | None, among: Mask, context: Mapping[str, Any] | None = None
) -> DecisionRequest:
    """Validate the arguments of `Experiment.decide`. `among` comes from `validate_mask`."""
    return DecisionRequest(
        None if id is None else validate_text(id, "id"),
        None if key is None else validate_text(key, "key"),
        among,
        None if context is None else serialize_context(context),
    )


def _list_records(records: Any, parameter: str) -> list[Any]:
    """Return a list, with a Polars or pandas data frame converted to a mapping per row."""
    if hasattr(records, "to_dicts"):
        records = records.fill_nan(None).to_dicts()
    elif hasattr(records, "columns"):
        records = records.astype(object).where(records.notna(), None).to_dict("records")
    return validate_list(records, parameter)


def build_decision_requests(
    ids: Any, keys: Any, among: Mask, context: Any
) -> list[DecisionRequest]:
    """Validate the arguments of `Experiment.decide_many`."""
    ids = validate_list(ids, "ids")
    keys = [None] * len(ids) if keys is None else validate_list(keys, "keys")
    is_shared = context is None or isinstance(context, Mapping)
    contexts = [context] * len(ids) if is_shared else _list_records(context, "context")
    for parameter, values in (("keys", keys), ("context", contexts)):
        if len(values) != len(ids):
            raise ValueError(f"{parameter} has {len(values)} items for {len(ids)} decisions")
    return list(map(build_decision_request, ids, keys, repeat(among), contexts))


def build_reward_reports(rewards: Any) -> list[RewardReport]:
    """Validate the argument of `Experiment.reward_many`."""
    pairs = validate_list(rewards.items() if hasattr(rewards, "items") else rewards, "rewards")
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise ValueError("rewards must be a mapping from ids to rewards, or (id, reward) pairs")
    return [build_reward_report(id, reward) for id, reward in pairs]


def build_events(events: Any) -> list[Event]:
    """Validate the argument of `Experiment.track_events`."""
    records, fields = _list_records(events, "events"), set(Event._fields)
    if not all(isinstance(record, Mapping) and fields.issuperset(record) for record in records):
        raise ValueError(f"each event must be a mapping with keys among {', '.join(Event._fields)}")
    return [build_event(**record) for record in records]


def build_reward_report(id: Id, reward: Any, arm: Arm | None = None) -> RewardReport:
    """Validate the arguments of `Experiment.reward`, except against `bounds` and `slate`."""
    rewards: tuple[float | None, ...]
    if isinstance(reward, list | tuple) or getattr(reward, "ndim", 0) == 1:
        rewards = tuple(
            None if value is None else _validate_number(value, "reward", 1e308)
            for value in validate_list(reward, "reward", MAX_ARMS)
        )
        if rewards.count(None) == len(rewards):
            raise ValueError("reward is a list that contains no number")
    else:
        rewards = (_validate_number(reward, "reward", 1e308),)
    if arm is not None and len(rewards) != 1:
        raise ValueError(f"reward must be one number when arm is given, not {len(rewards)}")
    return RewardReport(
        validate_text(id, "id"), rewards, None if arm is None else validate_arm(arm)
    )


def build_event(
    value: Any = 1.0,
    *,
    id: Id | None = None,
    key: Id | None = None,
    event_id: Id | None = None,
    metric: str | None = None,
    arm: Arm | None = None,
) -> Event:
    """Validate the arguments of `Experiment.track_event`."""
    if (id is None) == (key is None):
        raise ValueError("an event requires exactly one of id and key")
    return Event(
        _validate_number(value, "value", MAX_EVENT_VALUE),
        None if id is None else validate_text(id, "id"),
        None if key is None else validate_text(key, "key"),
        None if event_id is None else validate_text(event_id, "event_id"),
        PRIMARY_METRIC if metric is None else validate_text(metric, "metric", MAX_NAME_LENGTH),
        None if arm is None else validate_arm(arm),
    )


def generate_ids(count: int) -> list[str]:
    """Generate ids with 80 random bits after a timestamp, so that index inserts are appends."""
    timestamp, digits = f"{time.time_ns() // 1_000_000:012x}", os.urandom(10 * count).hex()
    return [timestamp + digits[start : start + 20] for start in range(0, 20 * count, 20)]
