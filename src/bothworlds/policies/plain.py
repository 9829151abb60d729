"""An adapter from a plain Python class to a policy. The class has these methods:

start(arms, rng)                 optional, as is `rng`: called on a new copy before each run
probabilities()                  one for each arm; or else
choose()                         an arm's index
update(arm, loss, probability)   one feedback; `probability` is optional, and needs the former
"""

import copy
import inspect
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bothworlds.core.state import Option
from bothworlds.policies.base import Policy, PolicyState, Rule

SUM_TOLERANCE = 1e-6


class PlainState(PolicyState):
    started: Option  # reset with the rest of the state before each run


@dataclass(frozen=True)
class PlainPolicy(Policy):
    """Each run uses a deep copy of `prototype`, which is never modified."""

    prototype: Any

    moves_with_time = True

    def __post_init__(self) -> None:
        class_name = type(self.prototype).__name__
        if not (
            self._has_method("update")
            and (self._has_method("probabilities") or self._has_method("choose"))
        ):
            raise ValueError(
                f"to be a policy, {class_name} needs the method update(arm, loss), "
                "and either probabilities() or choose()"
            )
        decision_method = "choose" if self.only_chooses else "probabilities"
        if not self._accepts_arguments(decision_method, 0):
            raise ValueError(f"{class_name}.{decision_method}() must take no arguments")
        if self._has_method("start") and not (
            self._accepts_arguments("start", 1) or self._accepts_arguments("start", 2)
        ):
            raise ValueError(f"{class_name}.start must take (arms) or (arms, rng)")
        if not (self._accepts_arguments("update", 2) or self._receives_probability):
            raise ValueError(
                f"{class_name}.update must take (arm, loss), or (arm, loss, probability) "
                "if the class has probabilities()"
            )

    @property
    def only_chooses(self) -> bool:
        return not self._has_method("probabilities")

    @property
    def _receives_probability(self) -> bool:
        return not self.only_chooses and self._accepts_arguments("update", 3)

    def _has_method(self, method: str) -> bool:
        return callable(getattr(self.prototype, method, None))

    def _accepts_arguments(self, method: str, count: int) -> bool:
        try:
            inspect.signature(getattr(self.prototype, method)).bind(*range(count))
        except TypeError:
            return False
        return True

    def rule(self) -> Rule:
        receives_probability = self._receives_probability

        def distribute(state: Any) -> None:
            returned = self._get_instance(state).probabilities()
            state.distribution = self._validate_distribution(returned, state.arms)

        def sample(state: Any) -> int:
            return self._validate_arm(self._get_instance(state).choose(), state.arms)

        def learn(state: Any, arm: int, loss: float, probability: float) -> None:
            feedback = (arm, loss, probability) if receives_probability else (arm, loss)
            self._get_instance(state).update(*feedback)

        return Rule(PlainState, distribute, learn, sample if self.only_chooses else None)

    def _get_instance(self, state: Any) -> Any:
        if not state.started:
            state.started, state.instance = True, copy.deepcopy(self.prototype)
            if self._has_method("start"):
                arguments = state.arms, np.random.default_rng(state.key % 2**64)
                state.instance.start(*arguments[: 1 + self._accepts_arguments("start", 2)])
        return state.instance

    def _validate_distribution(self, returned: Any, arms: int) -> np.ndarray:
        try:
            if isinstance(returned, Mapping):
                returned = [returned[arm] for arm in range(arms)]
            p = np.asarray(returned, np.float64)
        except TypeError, ValueError, KeyError:
            p = np.empty(0)
        if p.shape != (arms,):
            expected = f"one number for each of the {arms} arms"
        elif not p.min() >= 0:
            expected = "no negative number and no NaN"
        elif not abs(p.sum() - 1) <= SUM_TOLERANCE:
            expected = f"numbers that sum to 1, not to {p.sum():.9g}"
        else:
            return p
        raise ValueError(f"{self}: probabilities() must return {expected}; got {returned!r:.200}")

    def _validate_arm(self, returned: Any, arms: int) -> int:
        if isinstance(returned, numbers.Integral) and 0 <= int(returned) < arms:
            return int(returned)
        raise ValueError(
            f"{self}: choose() must return an integer from 0 to {arms - 1}, not {returned!r:.60}"
        )

    def to_dict(self) -> dict[str, Any]:
        raise ValueError(f"{self} is a plain class: it can be simulated, but not saved or served")

    def __str__(self) -> str:
        plain_class: Any = type(self.prototype)
        has_description = (
            plain_class.__str__ is not object.__str__ or plain_class.__repr__ is not object.__repr__
        )
        return str(
            getattr(
                self.prototype, "name", self.prototype if has_description else plain_class.__name__
            )
        )


def has_policy_methods(value: Any) -> bool:
    """Return whether `value` has any policy method. Dicts and sets, with `update`, do not count."""
    has_method = any(hasattr(value, name) for name in ("update", "probabilities", "choose"))
    return has_method and type(value).__module__ != "builtins"
