"""The immutable description of an experiment at one revision."""

import dataclasses
from functools import cached_property
from typing import Self

from pydantic import TypeAdapter

from bothworlds.experiments.requests import Mask
from bothworlds.schemas import Arm, Settings

SECOND = 1_000_000  # stored times are in microseconds


@dataclasses.dataclass(frozen=True)
class Configuration:
    """Settings, arms and metrics. Stored rows identify an arm by its index in `all_arms`."""

    settings: Settings
    policy: str
    all_arms: list[Arm]  # append-only, so it includes removed arms
    active_indices: list[int]  # in the order of the bandit's arms
    # The index of the first decision that each metric with events covers.
    metrics: dict[str, int] = dataclasses.field(default_factory=dict)
    first_decision: int = 0  # the index of the first decision that the current policy made

    @cached_property
    def window(self) -> int:
        return round(self.settings.window * SECOND)

    @cached_property
    def arm_names(self) -> list[str]:
        return list(map(str, self.all_arms))

    @cached_property
    def arm_indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.arm_names)}

    @cached_property
    def active_arms(self) -> dict[str, Arm]:
        return {self.arm_names[index]: self.all_arms[index] for index in self.active_indices}

    def get_eligible_indices(self, among: Mask) -> list[int]:
        """Return the active arms in `among`. Removed arms are skipped, so callers keep working."""
        if among is None:
            return self.active_indices
        if unknown := among.difference(self.arm_indices):
            raise ValueError(f"among contains {min(unknown)!r}, which is not an arm")
        return [index for index in self.active_indices if self.arm_names[index] in among]

    def is_eligible(self, arm: Arm, among: Mask) -> bool:
        return str(arm) in self.active_arms and (among is None or str(arm) in among)

    def to_json(self) -> str:
        return _ADAPTER.dump_json(self).decode()

    @classmethod
    def from_json(cls, text: str) -> Self:
        return _ADAPTER.validate_json(text)


_ADAPTER: TypeAdapter = TypeAdapter(Configuration)
