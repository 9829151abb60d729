"""Pydantic models of an experiment's settings, shared by the store, the server and the CLI."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

MAX_ARMS = 1_000
MAX_METRICS = 20
MAX_SEGMENT_FEATURES = 10
MAX_WINDOW_SECONDS = 10 * 366 * 86_400

Arm = str | int
Weight = Annotated[float, Field(ge=0, le=1e12)]
MetricName = Annotated[str, Field(pattern=r"^[^\p{Cc}]{1,100}$")]


class StrictModel(BaseModel):
    """A model that rejects unknown fields and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class MutableSettings(StrictModel):
    """The settings that can change while an experiment runs."""

    goal: Literal["reward", "winner"] | None = None
    """Earn the most reward, or establish the best arm. The default is winner if control is set."""
    control: Arm | None = None
    """The arm that lifts are measured against."""
    floor: float | None = Field(default=None, ge=0, le=1)
    """The minimum probability of each arm. The default depends on goal and policy."""
    allocation: dict[Arm, Weight] | None = Field(default=None, max_length=MAX_ARMS)
    """A fixed split, as a weight for each arm, which overrides the policy."""
    holdout: float = Field(default=0.0, ge=0, lt=1)
    """The fraction of decisions that follow holdout_baseline instead of the policy."""
    holdout_baseline: Literal["uniform", "control"] = "uniform"
    """What the holdout gets: an even split or the control."""
    guardrails: dict[MetricName, Literal["minimize", "maximize"]] = Field(
        default={}, max_length=MAX_METRICS
    )
    """Metrics that the winner must not harm, each with its desirable direction."""
    auto_disable: bool = False
    """Remove an arm as soon as it significantly harms a guardrail."""
    segment_by: list[str] | None = Field(default=None, max_length=MAX_SEGMENT_FEATURES)
    """Context features to report lifts by. The default is those with few distinct values."""
    fallback: Arm | None = None
    """The arm that new visitors get while the experiment is paused or archived."""
    retention: float | None = Field(default=None, gt=0, le=10 * MAX_WINDOW_SECONDS)
    """Seconds after which a decision is deleted with its key, context and events."""


class Settings(MutableSettings):
    """All settings. Those declared here define what a reward means, so they cannot change."""

    window: float = Field(gt=0, le=MAX_WINDOW_SECONDS)
    """The attribution window: seconds for which a decision accepts rewards and events."""
    default_reward: float
    """The outcome of a decision that gets neither a reward nor an event."""
    learn_at_once: bool = False
    """Learn each reward on arrival. Correct only if bad outcomes arrive as fast as good ones."""
    bounds: tuple[float, float] = (0.0, 1.0)
    """The range of rewards, as (low, high)."""
    clip: bool = False
    """Clip a reward outside bounds instead of rejecting it."""
    slate: int = Field(default=1, ge=1)
    """The number of distinct arms in each decision."""

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        low, high = self.bounds
        if low >= high:
            raise ValueError(f"bounds must have low < high, not {self.bounds}")
        if not low <= self.default_reward <= high:
            raise ValueError(
                f"default_reward must be within the bounds [{low:g}, {high:g}], "
                f"not {self.default_reward:g}"
            )
        if self.retention is not None and self.retention < self.window:
            raise ValueError(f"retention must be at least window={self.window:g} seconds")
        if self.slate > 1 and (self.allocation or self.holdout or self.fallback is not None):
            raise ValueError(f"allocation, holdout and fallback require slate=1, not {self.slate}")
        if self.holdout_baseline == "control" and self.control is None:
            raise ValueError("holdout_baseline='control' requires control")
        return self


class _PolicyChoice(StrictModel):
    policy: str | None = Field(default=None, examples=["lb-inf-v", "exp3:horizon=1000"])
    """A built-in policy with its parameters. The default depends on goal."""


class SettingsUpdate(MutableSettings, _PolicyChoice):
    """The arguments of `Experiment.update_settings`. Omitted settings keep their values."""


class NewExperiment(Settings, _PolicyChoice):
    """The arguments of `Experiment.create`."""

    name: str
    arms: Annotated[list[Arm], Field(max_length=MAX_ARMS, fail_fast=True)] | int
    """Names, or a count."""


def format_validation_error(error: ValidationError) -> str:
    """Format the first five problems, each after the path of its field."""
    messages = []
    for problem in error.errors(include_url=False, include_input=False)[:5]:
        # Pydantic inserts the type's name into the path for each branch of a union.
        parts = [str(part) for part in problem["loc"] if part not in ("str", "int", "float")]
        path = ".".join(part for part in parts if "[" not in part)[:100]
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"].endswith(("missing", "_type")) and path in Settings.model_fields:
            message += f" ({Settings.model_fields[path].description})"
        messages.append(f"{path}: {message}" if path else message)
    return "; ".join(dict.fromkeys(messages))


def validate_settings(values: dict[str, object]) -> Settings:
    """Build `Settings` from keyword arguments, raising a one-line ValueError for invalid ones."""
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise ValueError(format_validation_error(error)) from None
