"""The base class, state and kernels of a K-armed environment."""

import numbers
from collections.abc import Callable, Sequence, Sized
from typing import Annotated, Any, NamedTuple

import numpy as np

from bothworlds.core.arm_names import validate_arm_names
from bothworlds.core.compilation import is_kernel, kernel
from bothworlds.core.primitives import minimum, where
from bothworlds.core.scale import Scale
from bothworlds.core.state import Count, Index, Option, PerArm, Real, State, declare_routine
from bothworlds.core.validation import get_labels, whole_number


class WorldState(State):
    """The fields that all environments have. An environment subclasses this to add its own."""

    mean: PerArm  # this round's mean losses, in [0, 1]; regret is measured on them

    # Written by the simulator.
    key: Index  # the same for every policy, which gives common random numbers
    round: Count  # from 0
    plays: PerArm  # of each arm, before this round
    played: Index  # the arm played last
    time_varying: Option  # whether there is an `advance` kernel

    advance: Annotated[Any, declare_routine()]
    outcome: Annotated[Any, declare_routine(Index, returns=Real)]
    outcome_in_all_runs: Annotated[Any, declare_routine(Count, returns=Real)]


class Dynamics(NamedTuple):
    """An environment's kernels.

    Attributes:
        state: The state class.
        outcome: `outcome(state, arm)` returns the arm's loss, the same on every call in a round.
        advance: `advance(state)` sets `state.mean` before each round. None keeps it constant.
        outcome_in_all_runs: An optional faster `outcome` for an arm index that all runs share.
    """

    state: type[WorldState]
    outcome: Callable[..., Any]
    advance: Callable[..., None] | None = None
    outcome_in_all_runs: Callable[..., Any] | None = None


class Feedback(NamedTuple):
    """A loss is reported after a random one of `delays` rounds, at the end of that batch."""

    delays: tuple[int, ...] = (0,)
    batch: int = 1


class Environment:
    """The base class of environments. A subclass sets `arms` and implements `dynamics` and `start`.

    Attributes:
        arms: The arms' names.
        scale: The range of outcomes, in the user's units.
        in_rewards: Whether the user's outcomes are rewards rather than losses.
        rounds: The maximum number of rounds, or None.
        feedback: The delay and batching of feedback.

    Examples:
        >>> import bothworlds as bw
        >>> isinstance(bw.Bernoulli(rewards=[0.2, 0.5]), bw.Environment)
        True
    """

    arms: tuple[Any, ...]
    scale: Scale = Scale()
    in_rewards: bool = False
    rounds: int | None = None
    feedback: Feedback = Feedback()

    def dynamics(self) -> Dynamics:
        """Return the state class and the kernels."""
        raise NotImplementedError

    def start(self, state: Any, rounds: int) -> None:
        """Initialise the state identically for all runs. Random draws belong in the kernels."""

    def get_variances(self) -> np.ndarray | None:
        """Return the variance of each arm's loss in [0, 1], if it is constant and known."""
        return None

    def convert_outcomes(self, outcomes: Any) -> np.ndarray:
        """Validate outcomes in the user's units, and convert them to losses in [0, 1]."""
        return self.scale.to_losses(**{"rewards" if self.in_rewards else "losses": outcomes})

    def convert_arm_outcomes(self, name: Any, outcomes: Any) -> np.ndarray:
        """Apply `convert_outcomes` to one arm, and name that arm in an error."""
        try:
            return self.convert_outcomes(outcomes)
        except ValueError as error:
            raise ValueError(f"arm {name!r}: {error}") from None

    def is_compiled(self) -> bool:
        """Return whether every function that a round calls is a kernel."""
        return all(is_kernel(function) for function in self.dynamics()[1:] if function)

    def is_built_in(self) -> bool:
        """Return whether its losses are known to lie in [0, 1], so that rounds skip the check."""
        is_own = type(self).__module__.startswith("bothworlds.")
        return is_own and (not hasattr(self, "inner") or self.inner.is_built_in())

    def create_state(self, width: int, rounds: int, *, all_outcomes: bool = False) -> Any:
        """Return an initialised state. `all_outcomes` also compiles `outcome_in_all_runs`."""
        dynamics = self.dynamics()
        state = dynamics.state(len(self.arms), width)
        state.outcome = dynamics.outcome
        if all_outcomes:
            state.outcome_in_all_runs = dynamics.outcome_in_all_runs or dynamics.outcome
        if dynamics.advance:
            state.time_varying, state.advance = True, dynamics.advance
        self.start(state, rounds)
        return state

    def __repr__(self) -> str:
        length = f", {self.rounds:,} rounds" if self.rounds else ""
        return f"<{type(self).__name__}: {len(self.arms):,} arms{length}>"


@kernel
def draw_number(state: Any, arm: Index) -> Index:
    """Return the random-number counter for `state.key` that is unique to this round and arm."""
    return state.round * state.arms + arm


@kernel
def find_min_index(column: PerArm, sign: float) -> Index:
    """Return the first arm that minimises `sign * column[arm]`."""
    min_index, min_value = 0, sign * column[0]
    for arm in range(1, len(column)):
        value = sign * column[arm]
        min_index, min_value = where(value < min_value, arm, min_index), minimum(value, min_value)
    return min_index


def validate_environment(environment: Any) -> Environment:
    if not isinstance(environment, Environment):
        raise ValueError(
            f"expected an environment with arms, such as Bernoulli(...), not {environment!r:.60}"
        )
    arms = getattr(environment, "arms", None)
    if not isinstance(arms, Sized) or isinstance(arms, str) or len(arms) == 0:
        class_name = type(environment).__name__
        raise ValueError(
            f"{class_name}.arms must be a tuple of at least one name, not {arms!r:.60}"
        )
    return environment


def resolve_arm_names(names: Sequence[Any] | None, data: Any, count: int) -> tuple[Any, ...]:
    """Return `names`, or else the labels of `data`, or else 0, 1, 2, ..."""
    if isinstance(names, numbers.Number):
        raise ValueError(f"arms must be a list of {count} names, not {names!r}")
    labels = get_labels(data)
    resolved = validate_arm_names((labels or count) if names is None else names, (object,))
    if len(resolved) != count:
        raise ValueError(f"got {len(resolved)} names for {count} arms")
    if labels and tuple(labels) != resolved and set(labels) == set(resolved):
        raise ValueError(
            f"arms renames in order, and would swap the labels {labels!r:.60}; "
            "omit arms, or reorder the data"
        )
    return resolved


def align_to_arms(arms: tuple[Any, ...], data: Any) -> Any:
    """Reorder a mapping or Series whose labels are the arms. Other values are unchanged."""
    labels = get_labels(data)
    if labels is not None and len(labels) == len(arms) and set(labels) == set(arms):
        return [data[arm] for arm in arms]
    return data


def resolve_arms(arms: int | Sequence[Any], min_count: int = 1) -> tuple[Any, ...]:
    """Return the arm names for a sequence of names or a number of arms."""
    names = validate_arm_names(arms, (object,))
    whole_number("the number of arms", len(names), min_count)
    return names


def find_arm_index(parameter: str, arm: Any, arms: tuple[Any, ...]) -> int:
    if arm not in arms:
        raise ValueError(f"{parameter} must be one of the arms {arms!r:.80}, not {arm!r}")
    return arms.index(arm)


def validate_rows(losses: np.ndarray, dimensions: tuple[int, ...]) -> np.ndarray:
    """Return `losses` as a 2-D array, if its number of dimensions is in `dimensions`."""
    if losses.ndim not in dimensions or losses.size == 0:
        shapes = {1: "one value for each arm", 2: "a table with a column for each arm"}
        expected = ", or ".join(shapes[count] for count in dimensions)
        raise ValueError(f"expected {expected}, not shape {losses.shape}")
    return np.ascontiguousarray(np.atleast_2d(losses))
