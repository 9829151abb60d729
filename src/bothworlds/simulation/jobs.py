"""The interface between `simulate` and one policy in one environment."""

from typing import Any, NamedTuple, Protocol

import numpy as np

# Indices into the control flags, an int64 array shared with a running job.
STOP, ROUNDS_PLAYED = 0, 1


def create_control_flags() -> np.ndarray:
    return np.zeros(16, np.int64)  # longer than a cache line, to avoid false sharing


class Plan(NamedTuple):
    checkpoints: np.ndarray  # increasing; the last is the number of rounds
    runs: int
    seed: int
    floor: float = 0.0
    slate: int = 1
    realised: bool = False

    @property
    def rounds(self) -> int:
        return int(self.checkpoints[-1])

    @property
    def regret_type_count(self) -> int:
        return 3 if self.realised else 2


class TaskResult(NamedTuple):
    """The results of a range of runs, in user units."""

    regrets: np.ndarray  # (type, run, checkpoint): pseudo, dynamic and optionally realised
    plays: np.ndarray  # (checkpoint, arm), summed over the runs


class Job(Protocol):
    """A run's result depends only on its index, so the runs can be split in any way."""

    name: str
    policy: Any
    environment: Any
    plan: Plan
    arms: tuple[object, ...]
    width: int  # runs played together; ROUNDS_PLAYED counts one round for all of them
    releases_gil: bool  # False if it calls Python every round

    def estimate_working_bytes(self) -> int:
        """Return the memory that one call of `play_runs` needs, excluding its regrets."""

    def play_runs(self, runs: range, control_flags: np.ndarray) -> TaskResult:
        """Simulate `runs`. An empty range only compiles the kernels."""


def make_labels_unique(labels: list[str]) -> tuple[str, ...]:
    """Add the suffixes " (2)", " (3)", ... to repeated labels."""
    reserved, unique = set(labels), dict[str, None]()
    for label in labels:
        candidate, number = label, 1
        while candidate in unique or (number > 1 and candidate in reserved):
            number += 1
            candidate = f"{label} ({number})"
        unique[candidate] = None
    return tuple(unique)
