"""A process's copy of an experiment's state."""

from dataclasses import dataclass, field
from typing import Any

from bothworlds.bandit import Bandit
from bothworlds.experiments.configuration import Configuration


@dataclass
class BanditCache:
    """Lazily loaded values that are valid while the stored revision equals `revision`."""

    revision: str
    configuration: Configuration | None = None
    bandit: Bandit | None = None
    allocations: dict[Any, Any] = field(default_factory=dict)  # by mask
