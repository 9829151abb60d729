"""The base class of `Bandit`, `Experts` and `Optimiser`: options, locking, saving and forking."""

import json
import os
import threading
import weakref
from collections.abc import Iterable, Mapping
from multiprocessing.reduction import ForkingPickler
from typing import Any, ClassVar, Self

from bothworlds.bandit.migrations import migrate_fields
from bothworlds.bandit.serialization import read_document, write_document
from bothworlds.core.random import resolve_seed
from bothworlds.core.scale import Scale
from bothworlds.core.state import State
from bothworlds.policies import deserialize_policy, resolve_policy

# A chunk of feedback has at most this many (feedback, arm) pairs, so that Ctrl-C is handled soon.
MAX_CHUNK_CELLS = 2**18

_learners: weakref.WeakSet[Learner] = weakref.WeakSet()
_learners_lock = threading.Lock()
_locked_for_fork: list[Learner] = []


class Learner:
    """A thread-safe, serializable holder of a policy's state.

    Attributes:
        clipped: The number of outcomes that `clip=True` has moved to a bound.
    """

    _format_name: ClassVar[str]
    _state: Any

    def __init_subclass__(cls) -> None:
        ForkingPickler.register(cls, _reduce_for_worker)

    def __init__(self, policy: Any, seed: int | None, bounds: Any, clip: bool) -> None:
        """Call this once `_state` exists."""
        self._policy, self._scale, self.clipped = policy, Scale.from_bounds(bounds, clip), 0
        self._lock, self._is_seeded = threading.RLock(), seed is not None
        self._set_seed(resolve_seed(seed))
        with _learners_lock:
            _learners.add(self)

    @property
    def policy(self) -> Any:
        """The policy in use, with its parameters."""
        return self._policy

    def to_json(self) -> str:
        """Serialize everything needed to continue exactly, also with pending decisions.

        Returns:
            A JSON document that states its format and version.

        Examples:
            >>> import bothworlds as bw
            >>> bw.Bandit(2).to_json()
            '{"format":"bothworlds.bandit","version":2,...}'
        """
        with self._lock:
            options = {"bounds": [self._scale.low, self._scale.high], "clip": self._scale.clip}
            content = self._serialize_arguments()
            content["options"] = options | content.get("options", {})
            content |= {"policy": self._policy.to_dict(), "clipped": self.clipped}
            content |= {key: state.serialize() for key, state in self._get_states().items()}
        return write_document(self._format_name, content | {"seeded": self._is_seeded})

    @classmethod
    def from_json(cls, text: str | bytes, policy: Any = None) -> Self:
        """Load the output of `to_json`, as written by this or any earlier release.

        Args:
            text: The JSON document.
            policy: The policy that it was saved with; needed only for a user-defined policy.

        Returns:
            A learner that continues exactly as the saved one would.

        Raises:
            ValueError: If the document is corrupt, is of a later version, or has another policy.

        Examples:
            >>> import bothworlds as bw
            >>> bw.Bandit.from_json(bw.Bandit(["a", "b"]).to_json()).arms
            ('a', 'b')
        """
        with read_document(cls._format_name, text) as document:
            learner = cls._create_from_document(document, policy)
            if _identify_policy(learner.policy.to_dict()) != _identify_policy(document["policy"]):
                raise ValueError(f"it was saved with the policy {document['policy']}, not {policy}")
            if document["version"] == 1:
                for key, state in learner._get_states().items():
                    document[key] = migrate_fields(document[key], state)
            learner._restore_states(document)
            learner.clipped, learner._is_seeded = (
                int(document["clipped"]),
                bool(document.get("seeded")),
            )
            return learner

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_json, (self.to_json(), self._policy)

    @classmethod
    def _create_from_document(cls, document: Mapping[str, Any], policy: Any) -> Self:
        """Return an untrained learner with the saved constructor arguments."""
        policy = (
            deserialize_policy(document["policy"]) if policy is None else resolve_policy(policy)
        )
        return cls(document["arms"], policy, **document["options"])

    def _serialize_arguments(self) -> dict[str, Any]:
        """Return the constructor arguments that are specific to the subclass."""
        raise NotImplementedError

    def _get_states(self) -> dict[str, State]:
        """Return the states to save, by document key."""
        return {"runner": self._state, "state": self._state.policy}

    def _restore_states(self, document: Mapping[str, Any]) -> None:
        self._state.restore_run(document["runner"], document["state"])

    def _set_seed(self, seed: int) -> None:
        self._state.set_seed(seed)

    def _reseed_if_unseeded(self) -> None:
        if not self._is_seeded:
            self._set_seed(resolve_seed(None))


class Transaction:
    """A context manager that restores a state on any exception, KeyboardInterrupt included."""

    def __init__(self, state: State) -> None:
        self._state = state

    def __enter__(self) -> None:
        self._snapshot = self._state.take_snapshot()

    def __exit__(self, error_type: type[BaseException] | None, *_: Any) -> None:
        if error_type is not None:
            self._state.restore_snapshot(self._snapshot)


def split_into_chunks(start: int, stop: int, arm_count: int) -> Iterable[tuple[int, int]]:
    """Split a range of feedback into the (start, stop) ranges of separate kernel calls."""
    size = max(1, MAX_CHUNK_CELLS // arm_count)
    if stop - start <= size:
        return ((start, stop),)
    return ((first, min(first + size, stop)) for first in range(start, stop, size))


def _identify_policy(description: Mapping[str, Any]) -> Any:
    """Normalize a policy's description; a user's class may have moved to another module."""
    name = str(description["name"]).rpartition(".")[2]
    return json.loads(json.dumps({**description, "name": name}))


def _reduce_for_worker(learner: Learner) -> tuple[Any, ...]:
    return _load_in_worker, learner.__reduce__()


def _load_in_worker(load: Any, arguments: tuple[Any, ...]) -> Learner:
    learner = load(*arguments)
    learner._reseed_if_unseeded()
    return learner


def _lock_before_fork() -> None:
    """Keep a child process from inheriting a partial update, or a lock that is never released."""
    _learners_lock.acquire()
    for learner in _learners:
        learner._lock.acquire()
        _locked_for_fork.append(learner)


def _unlock_after_fork() -> None:
    while _locked_for_fork:
        _locked_for_fork.pop()._lock.release()
    _learners_lock.release()


def _reseed_after_fork() -> None:
    for learner in _locked_for_fork:
        learner._reseed_if_unseeded()
    _unlock_after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock_before_fork,
        after_in_parent=_unlock_after_fork,
        after_in_child=_reseed_after_fork,
    )
