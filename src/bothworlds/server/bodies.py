"""Models of the request and response bodies.

Unknown fields are errors, so that a misspelled id cannot turn retries into new decisions.
"""

from typing import Annotated, ClassVar, Literal

from pydantic import BaseModel, Field, SkipValidation

from bothworlds.experiments import Status
from bothworlds.schemas import MAX_ARMS, SettingsUpdate, StrictModel

MAX_BATCH_SIZE = 10_000

Name = str | int
Arms = Annotated[list[Name], Field(max_length=MAX_ARMS, fail_fast=True)]
BATCH_LIMITS = Field(max_length=MAX_BATCH_SIZE, fail_fast=True)


class BatchBody(StrictModel):
    max_values: ClassVar[int] = 2_000_000


class ExperimentUpdate(SettingsUpdate):
    status: Literal["running", "paused", "archived"] | None = None


class Rollout(StrictModel):
    arm: Name | None = Field(None, description="By default, the established winner.")


class KeyDeletion(StrictModel):
    keys: Annotated[list[Name], BATCH_LIMITS]
    purge: bool = Field(True, description="Also rewrite the store's files, which blocks writes.")


class NewArm(StrictModel):
    arm: Name


class NewDecision(StrictModel):
    id: Name | None = Field(None, description="The idempotency key. Generated if absent.")
    key: Name | None = Field(None, description="The visitor, for sticky assignment.")
    among: Arms | None = Field(None, description="The eligible arms.")
    context: SkipValidation[dict[str, float | str | bool | None] | None] = None


class NewDecisions(BatchBody):
    """Set one of `count` and `decisions`. `among` is the default for each decision."""

    count: int | None = Field(None, ge=0, le=MAX_BATCH_SIZE)
    decisions: Annotated[list[NewDecision], BATCH_LIMITS] | None = None
    among: Arms | None = None


class Reward(StrictModel):
    reward: SkipValidation[float | list[float | None]]  # validated against the experiment's bounds
    arm: Name | None = Field(None, description="In a slate, the arm that earned the reward.")


class RewardWithId(Reward):
    id: Name


class Rewards(BatchBody):
    rewards: Annotated[list[RewardWithId], BATCH_LIMITS]


class Event(StrictModel):
    """Set one of `id` and `key`. The values of a decision's events add up."""

    value: float = 1.0
    id: Name | None = Field(None, description="The decision's id.")
    key: Name | None = Field(None, description="The visitor.")
    event_id: Name | None = Field(None, description="The idempotency key.")
    metric: str | None = Field(None, description="A secondary metric. By default, the reward.")
    arm: Name | None = Field(None, description="In a slate, the arm that earned the value.")


class Events(BatchBody):
    events: Annotated[list[Event], BATCH_LIMITS]


class Decision(BaseModel):
    id: str
    arm: Name
    probability: float
    reason: Literal["split", "rolled_out", "fallback"] = Field(
        "split", description="Omitted if split."
    )
    arms: list[Name] = Field([], description="Slates only.")
    inclusion_probabilities: list[float] = Field([], description="Slates only.")


class Decisions(BaseModel):
    decisions: list[Decision]


class OutcomeStatus(BaseModel):
    status: Status


class OutcomeStatuses(BaseModel):
    statuses: list[Status]
