"""`Experts`: live weights under full information, when every arm's outcome is observed."""

import functools
import struct
from collections.abc import Iterable
from typing import Any

import numpy as np

from bothworlds.bandit.arms import Arm, Arms
from bothworlds.bandit.base import Learner, Transaction, split_into_chunks
from bothworlds.core.compilation import kernel
from bothworlds.core.random import uniform
from bothworlds.core.state import Floats, PerArm, Real, Setting, compile_for_python
from bothworlds.core.validation import get_labels
from bothworlds.policies import Policy, resolve_policy
from bothworlds.policies.ada_hedge import AdaHedge
from bothworlds.policies.runner import (
    PolicyRunner,
    count_decisions,
    learn_feedback,
    refresh_distribution,
    require_kernels,
    select_arm,
)


class ExpertsState(PolicyRunner):
    learner_loss: Real  # the sum of <weights, losses>
    total_loss: PerArm
    low: Setting
    high: Setting


@kernel
def choose_expert(state: ExpertsState) -> int:
    arm, _ = select_arm(refresh_distribution(state), uniform(state.key, state.decisions))
    count_decisions(state, 1)
    return arm


@kernel
def learn_round(state: ExpertsState) -> None:
    """Learn `state.policy.losses`."""
    distribution, losses, mixture_loss = refresh_distribution(state), state.policy.losses, 0.0
    for arm in range(state.arms):
        state.total_loss[arm] += losses[arm]
        mixture_loss += distribution[arm] * losses[arm]
    state.learner_loss += mixture_loss
    learn_feedback(state, 0, losses[0], distribution[0])


@kernel
def try_learn_round(state: ExpertsState, is_reward: bool) -> bool:
    """Learn `state.policy.losses` as outcomes in the user's units, if all are within bounds."""
    values = state.policy.losses
    for arm in range(state.arms):
        if not state.low <= values[arm] <= state.high:
            return False
        distance = state.high - values[arm] if is_reward else values[arm] - state.low
        values[arm] = distance / (state.high - state.low)
    learn_round(state)
    return True


@kernel
def learn_rows(state: ExpertsState, losses: Floats, weights: Floats, start: int, stop: int) -> None:
    """Learn the rows `start` to `stop` of `losses`, and write the weights held before each."""
    for offset in range(start * state.arms, stop * state.arms, state.arms):
        distribution = refresh_distribution(state)
        for arm in range(state.arms):
            state.policy.losses[arm], weights[offset + arm] = (
                losses[offset + arm],
                distribution[arm],
            )
        learn_round(state)


class Experts(Learner):
    """Weight arms when each round reveals the outcome of every one. Every method is thread-safe.

    Args:
        arms: The arms' names (text or numbers), or a count.
        policy: `AdaHedge()` (the default), `Hedge()` or `LogBarrier(full_information=True)`.
        seed: Makes `choose` reproducible.
        bounds: The range of an outcome.
        clip: Move outcomes outside `bounds` to the nearer bound, instead of raising.

    Raises:
        ValueError: If an argument is invalid, or the policy is for bandit feedback.

    Examples:
        >>> import bothworlds as bw
        >>> experts = bw.Experts(["a", "b"])
        >>> experts.update(losses={"a": 0, "b": 1})
        >>> experts.rounds, experts.regret
        (1, 0.5)
    """

    _format_name = "experts"
    _state: ExpertsState

    def __init__(
        self,
        arms: int | Iterable[Arm],
        policy: Policy | str | None = None,
        *,
        seed: int | None = None,
        bounds: tuple[float, float] = (0, 1),
        clip: bool = False,
    ) -> None:
        policy = AdaHedge() if policy is None else resolve_policy(policy)
        if not policy.full_information:
            raise ValueError(
                f"{policy} learns from one arm's outcome: use bothworlds.Bandit, or else "
                "hedge, ada-hedge or log-barrier:full_information=true"
            )
        require_kernels(policy)
        self._arms = Arms(arms)
        self._state = ExpertsState(len(self._arms.names))
        self._state.load_policy(policy, 0.0, 1, late=False)
        super().__init__(policy, seed, bounds, clip)
        self._state.low, self._state.high = self._scale.low, self._scale.high
        self._outcomes, self._try_learn = (
            self._state.policy.losses,
            compile_for_python(try_learn_round),
        )
        pack_into = struct.Struct(f"{len(self._outcomes)}d").pack_into
        self._pack_outcomes = functools.partial(pack_into, self._outcomes.data, 0)

    @property
    def arms(self) -> tuple[Any, ...]:
        """The arms' names, in order."""
        return self._arms.names

    @property
    def rounds(self) -> int:
        """The number of rounds learned."""
        return self._state.feedbacks

    @property
    def regret(self) -> float:
        """The regret of the weighted outcomes against the best arm, in the user's units."""
        with self._lock:
            return float(self._state.learner_loss - self._state.total_loss.min()) * self._scale.span

    def probabilities(self) -> dict[Any, float]:
        """Return the weights for the next round.

        Returns:
            Each arm's weight, by name.

        Examples:
            >>> import bothworlds as bw
            >>> bw.Experts(["a", "b"]).probabilities()
            {'a': 0.5, 'b': 0.5}
        """
        with self._lock:
            return dict(zip(self.arms, self._state.compute_distribution().tolist(), strict=True))

    def choose(self) -> Any:
        """Draw one arm with probability equal to its weight.

        Returns:
            The arm's name.

        Examples:
            >>> import bothworlds as bw
            >>> bw.Experts(["a", "b"]).choose() in ("a", "b")
            True
        """
        with self._lock:
            return self._arms.names[compile_for_python(choose_expert)(self._state.address)]

    def update(self, *, rewards: Any = None, losses: Any = None) -> None:
        """Learn one round.

        Args:
            rewards: Every arm's outcome, by name or in the order of `arms`, if higher is better.
            losses: The same, if lower is better.

        Examples:
            >>> import bothworlds as bw
            >>> bw.Experts(3).update(rewards=[0.2, 0.9, 0.5])
        """
        outcomes = losses if rewards is None else rewards if losses is None else None
        with self._lock:
            if not (
                self._try_copy(outcomes) and self._try_learn(self._state.address, losses is None)
            ):
                self._learn_outcomes(rewards, losses, 1)

    def _try_copy(self, outcomes: Any) -> bool:
        """Copy a plain array, list or dict of the right size to the state, or return False."""
        outcomes_type, names = type(outcomes), self._arms.names
        try:
            if outcomes_type is np.ndarray:
                if outcomes.shape != self._outcomes.shape or outcomes.dtype.kind not in "biuf":
                    return False
                self._outcomes[:] = outcomes
            elif outcomes_type is dict and len(outcomes) == len(names):
                self._pack_outcomes(*map(outcomes.get, names))
            elif outcomes_type is list or outcomes_type is tuple:
                self._pack_outcomes(*outcomes)
            else:
                return False
        except struct.error:
            return False
        return True

    def update_many(self, *, rewards: Any = None, losses: Any = None) -> np.ndarray:
        """Learn many rounds: all of them or, on an error or Ctrl-C, none.

        Args:
            rewards: A table of rounds x arms, or a frame with a column for each arm, if higher is
                better.
            losses: The same, if lower is better.

        Returns:
            The weights held before each round.

        Examples:
            >>> import bothworlds as bw
            >>> bw.Experts(2).update_many(losses=[[0, 1], [0, 1]]).round(2)
            array([[0.5, 0.5],
                   [0.8, 0.2]])
        """
        return self._learn_outcomes(rewards, losses, 2)

    def _learn_outcomes(self, rewards: Any, losses: Any, dimension_count: int) -> np.ndarray:
        values, clipped = self._scale.convert(
            self._order_by_arm(rewards), self._order_by_arm(losses)
        )
        arm_count = len(self.arms)
        if values.ndim != dimension_count or values.shape[-1] != arm_count:
            expected = "an outcome" if dimension_count == 1 else "a table of rounds, with a column"
            raise ValueError(
                f"expected {expected} for each of the arms {self._arms}, not shape {values.shape}"
            )
        weights = np.empty(values.shape)
        arguments = self._state.address, values.ravel(), weights.ravel()
        with self._lock, Transaction(self._state):
            for chunk in split_into_chunks(0, values.size // arm_count, arm_count):
                compile_for_python(learn_rows)(*arguments, *chunk)
            self.clipped += int(np.count_nonzero(clipped))
        return weights

    def _order_by_arm(self, outcomes: Any) -> Any:
        """Match a mapping, series or frame to the arms by label, never by position."""
        if (labels := get_labels(outcomes)) is None:
            return outcomes
        if len(set(self._arms.find_indices(labels))) < len(self.arms):
            missing = next(arm for arm in self.arms if arm not in set(labels))
            raise ValueError(f"every arm needs an outcome, and {missing!r} has none")
        if hasattr(outcomes, "columns"):
            return outcomes[list(self.arms)]
        ordered = [outcomes[arm] for arm in self.arms]
        if np.ndim(ordered[0]) == 0:
            return ordered
        if len(set(map(np.shape, ordered))) > 1:
            raise ValueError("every arm needs the same number of outcomes")
        return np.transpose(ordered)

    def __repr__(self) -> str:
        return f"<Experts {self._policy} on {self._arms}: {self.rounds:,} rounds>"

    def _serialize_arguments(self) -> dict[str, Any]:
        return {"arms": self.arms}
