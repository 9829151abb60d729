"""The parts of a policy: parameters, a state, and kernels that update the state."""

import dataclasses
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np

from bothworlds.core.state import (
    Count,
    Index,
    Option,
    PerArm,
    Real,
    Scratch,
    Setting,
    State,
    Temporary,
    declare_routine,
)
from bothworlds.core.validation import whole_number


class PolicyState(State):
    """The fields that all policies have. A policy subclasses this to add its own."""

    # Written by `distribute`, which may change nothing else but Scratch fields.
    distribution: PerArm  # sums to `slate`; the previous solution is a warm start
    sensitivity: (
        PerArm  # -d distribution / d cumulative_loss, with the multiplier fixed; for `centred`
    )
    multiplier: Real  # a solver's warm start

    # Written by `learn`.
    cumulative_loss: PerArm  # an estimate of each arm's total loss
    baseline: Scratch  # what the last feedback added to the estimates of the arms not played

    # For `Rule.select`.
    selects_until: Option  # it applies while `rounds` is below this
    has_selector_cache: Option  # cleared by whoever else changes the learned fields
    selected_probability: Temporary

    # Written by the runner.
    key: Index  # for the policy's own random numbers
    slate: Option  # arms shown in a round
    probability_floor: Setting  # the minimum probability that the runner gives each arm
    rounds: Count  # feedbacks applied before this one
    decisions: Count  # decisions made before this one
    serial: Count  # the index of this feedback's decision, if feedback can be out of order
    waiting: Count  # the sum, over those decisions, of the feedbacks outstanding at each
    drawn: Scratch  # with `needs_distribution`: the distribution of this feedback's decision
    masked: Option  # whether this feedback's decision had an arm mask; if so, `drawn` is filled too
    losses: Scratch  # with `full_information`: every arm's loss

    distribute: Annotated[Any, declare_routine()]
    learn: Annotated[Any, declare_routine(Index, Real, Real)]
    sample: Annotated[Any, declare_routine(returns=Index)]
    select: Annotated[Any, declare_routine(Real, returns=Index)]


class Rule(NamedTuple):
    """A policy's state class and kernels.

    Attributes:
        state: The subclass of `PolicyState`.
        distribute: `distribute(state)` fills `state.distribution`.
        learn: `learn(state, arm, loss, probability)` applies one feedback, which may be delayed.
            `probability` is the propensity to weight it by.
        sample: `sample(state)` draws an arm without computing the distribution, for simulations
            that need no propensity. `distribute` is then compiled for one run at a time.
        sample_many_arms: Replaces `sample` above 512 arms, where runs are played one at a time.
        select: `select(state, point)` returns the arm whose interval of the CDF contains `point`,
            and sets `state.selected_probability`. A single run uses it instead of `distribute`
            while `state.rounds < state.selects_until`.

    Examples:
        >>> import bothworlds as bw
        >>> bw.LBInfV().rule().state.__name__
        'LBInfVState'
    """

    state: type[PolicyState]
    distribute: Callable[..., None]
    learn: Callable[..., None]
    sample: Callable[..., Any] | None = None
    select: Callable[..., Any] | None = None
    sample_many_arms: Callable[..., Any] | None = None


def declare_optional(default: Any) -> Any:
    """Declare a keyword-only parameter that is not stored while it equals `default`.

    Adding one to a released policy changes neither saved documents nor resume fingerprints.
    """
    return dataclasses.field(default=default, kw_only=True, metadata={"optional": True})


@dataclasses.dataclass(frozen=True)
class BasePolicy:
    """An immutable description of an algorithm. Its dataclass fields are its parameters."""

    name: ClassVar[str]  # on the command line and in JSON
    reference: ClassVar[str] = ""  # the citation of the paper

    def to_dict(self) -> dict[str, Any]:
        """Return the name and the parameters, for JSON."""
        name = getattr(self, "name", f"{type(self).__module__}.{type(self).__name__}")
        return {"name": name, **self._drop_optional_defaults(dataclasses.asdict(self))}

    def __getstate__(self) -> dict[str, Any] | None:
        return self._drop_optional_defaults(dict(vars(self))) or None

    def _drop_optional_defaults(self, values: dict[str, Any]) -> dict[str, Any]:
        for field in dataclasses.fields(self):
            if field.metadata.get("optional") and getattr(self, field.name) == field.default:
                values.pop(field.name, None)
        return values

    def __str__(self) -> str:
        """Return the command-line form, with the parameters that differ from their defaults."""
        changed = [
            f"{field.name}={self._format_parameter(value)}"
            for field in dataclasses.fields(self)
            if (value := getattr(self, field.name)) != field.default
        ]
        name = getattr(self, "name", type(self).__name__)
        return f"{name}:{','.join(changed)}" if changed else name

    @staticmethod
    def _format_parameter(value: Any) -> str:
        return str(value)


@dataclasses.dataclass(frozen=True)
class Policy(BasePolicy):
    """The base class of policies over a finite set of arms.

    A subclass is a frozen dataclass whose fields are its parameters. It implements `rule`, and
    `start` if the state needs initial values.

    Examples:
        >>> import bothworlds as bw
        >>> from bothworlds import kit
        >>> isinstance(bw.LBInfV(), kit.Policy)
        True
        >>> print(bw.LBInfV(horizon=1000))
        lb-inf-v:horizon=1000
    """

    needs_distribution: ClassVar[bool] = False  # `learn` reads `state.drawn`
    full_information: ClassVar[bool] = False  # `learn` reads `state.losses`
    moves_with_time: ClassVar[bool] = False  # the distribution can change without feedback
    flexible: ClassVar[bool] = False  # supports masks, floors, changes of arms and warm starts
    takes_slates: ClassVar[bool] = False
    contextual: ClassVar[bool] = False  # the distribution depends on a context
    vectorised: ClassVar[bool] = True  # False: kernels may branch on per-run values
    # The fields that are kept when the leading arm is removed. None keeps them all.
    fields_kept_without_leader: ClassVar[tuple[str, ...] | None] = ()

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if isinstance(value := getattr(self, field.name, None), np.generic):
                object.__setattr__(self, field.name, value.item())  # for JSON
        if (horizon := getattr(self, "horizon", None)) is not None:
            object.__setattr__(self, "horizon", whole_number("horizon", horizon))

    def rule(self) -> Rule:
        """Return the state class and the kernels."""
        raise NotImplementedError

    def start(self, state: Any) -> None:
        """Set the state's settings and initial values, for `state.arms` arms."""

    def initialize_arm(self, state: Any, arm: int, leader: int) -> None:
        """Initialise a new arm, whose fields hold their initial values, relative to `leader`.

        A cumulative loss of zero would give it all the traffic, and the average almost none.
        """
        state.cumulative_loss[arm] = state.cumulative_loss[leader]

    def finish_warm_start(self, state: Any) -> None:
        """Called after a warm start, whose plays were not this policy's choices."""

    def centred(self) -> bool:
        """Return whether estimates can be negative, so that delayed feedback needs adjusting."""
        return False

    def create_state(self, arms: int, width: int = 1, slate: int = 1) -> Any:
        """Return an initialised state, without compiling its kernels."""
        state = self.rule().state(arms, width)
        state.slate, state.distribution = slate, slate / arms
        self.start(state)
        return state
