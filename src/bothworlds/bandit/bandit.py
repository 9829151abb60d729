"""`Bandit`: live decisions with any policy. This is the public API; the logic is in its imports."""

import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bothworlds.bandit import feedback
from bothworlds.bandit.arms import Arm, Arms
from bothworlds.bandit.base import Learner, Transaction
from bothworlds.bandit.contextual import ContextualBanditState
from bothworlds.bandit.decisions import Batch, Decision, Distribution, PackedDistribution
from bothworlds.bandit.explanation import Explanation, explain_model
from bothworlds.bandit.fast_path import (
    bind_plain_kernel,
    compile_choose,
    compile_update,
    create_handles,
    try_choose_plain,
    try_update_plain,
)
from bothworlds.bandit.sampling import draw_with_key
from bothworlds.bandit.state import (
    BanditState,
    count_plays,
    has_selective_feedback,
)
from bothworlds.bandit.summary import ArmSummary, Summary
from bothworlds.bandit.warm_start import learn_counts, read_counts
from bothworlds.core.scale import NUMBER_TYPES
from bothworlds.core.state import State, compile_for_python
from bothworlds.core.validation import whole_number
from bothworlds.policies import Policy, resolve_policy
from bothworlds.policies.contextual.table import read_contexts
from bothworlds.policies.runner import check_options, require_flexible, require_kernels

type Context = Mapping[str, Any] | None

MAX_BATCH_SIZE = 10**8

_NO_ARMS = np.zeros(0, np.int64)


class Bandit(Learner):
    """Choose among arms, and learn from feedback that may be delayed, out of order or missing.

    Every method is thread-safe.

    Args:
        arms: The arms' names (text or numbers), or a count.
        policy: A policy or its name. The default is `recommended()`.
        seed: Makes the draws reproducible. Without one, each worker process draws independently.
        bounds: The range of an outcome.
        clip: Move outcomes outside `bounds` to the nearer bound, instead of raising.
        floor: The minimum probability of each eligible arm.
        slate: The number of distinct arms that one draw shows.

    Raises:
        ValueError: If an argument is invalid, or the policy does not support it.

    Examples:
        >>> import bothworlds as bw
        >>> bandit = bw.Bandit(["a", "b"], seed=0)
        >>> for _ in range(200):
        ...     decision = bandit.choose()
        ...     bandit.update(decision, reward=decision.arm == "b")
        >>> bandit.probabilities()["b"] > 0.9
        True
    """

    _format_name = "bandit"

    def __init__(
        self,
        arms: int | Iterable[Arm],
        policy: Policy | str | None = None,
        *,
        seed: int | None = None,
        bounds: tuple[float, float] = (0, 1),
        clip: bool = False,
        floor: float = 0.0,
        slate: int = 1,
    ) -> None:
        policy = resolve_policy(policy)
        if policy.full_information:
            raise ValueError(f"{policy} needs every arm's loss: use bothworlds.Experts")
        require_kernels(policy)
        state_class = ContextualBanditState if policy.contextual else BanditState
        self._state = state = state_class(Arms(arms), policy, floor, slate)
        super().__init__(policy, seed, bounds, clip)
        state.low, state.high = self._scale.low, self._scale.high
        self._slate, self._has_warned = int(slate), False
        self._is_contextual = policy.contextual
        # Whether a call without a mask can skip the lock.
        self._is_plain = slate == 1 and not policy.contextual and sys._is_gil_enabled()
        self._set_state(state)

    def _set_state(self, state: BanditState) -> None:
        self._state.is_replaced, self._state = self._state is not state, state
        self._handles = create_handles(state, self._lock)
        if self._is_plain:
            self._try_choose = bind_plain_kernel(try_choose_plain, state, self._handles)
            self._try_update: Callable[..., bool] = self._compile_and_update

    def _compile_and_update(self, *arguments: Any) -> bool:
        """Compile at the first feedback, so that the first decision is made sooner."""
        with self._lock:
            self._state.compile_learn(self._policy)
            self._try_update = bind_plain_kernel(try_update_plain, self._state, self._handles)
        return self._try_update(*arguments)

    @property
    def arms(self) -> tuple[Any, ...]:
        """The arms' names, in order."""
        return self._state.arm_names.names

    @property
    def feedback_count(self) -> int:
        """The number of outcomes that the policy has learned."""
        return self._state.feedbacks

    def probabilities(
        self, among: Iterable[Arm] | None = None, *, context: Context = None
    ) -> dict[Any, float]:
        """Return the distribution of the next decision; with slates, inclusion probabilities.

        Args:
            among: The eligible arms. The default is all.
            context: The features of the decision, under a contextual policy.

        Returns:
            Each arm's probability, by name.

        Raises:
            ValueError: If `among` or `context` is invalid.

        Examples:
            >>> import bothworlds as bw
            >>> bw.Bandit(["a", "b", "c"]).probabilities(among=["b"])
            {'a': 0.0, 'b': 1.0, 'c': 0.0}
        """
        if not (context is None or isinstance(context, Mapping)):
            raise ValueError(f"context must be a mapping, not {context!r:.60}")
        with self._lock:
            row = self.compute_probabilities(context, among)[0]
            return dict(zip(self.arms, row.tolist(), strict=True))

    def compute_probabilities(
        self, contexts: Any = None, among: Iterable[Arm] | None = None
    ) -> np.ndarray:
        """Return `probabilities` as an array, for many contexts at once.

        Args:
            contexts: A data frame or a list of mappings, under a contextual policy.
            among: The eligible arms. The default is all.

        Returns:
            An array with a row for each context (or one row) and a column for each of `arms`.

        Examples:
            >>> import bothworlds as bw
            >>> bw.Bandit(3).compute_probabilities(among=[1])
            array([[0., 1., 0.]])
        """
        with self._lock:
            return self._state.peek_distributions(contexts, self._find_eligible(among))

    def choose(self, among: Iterable[Arm] | None = None, *, context: Context = None) -> Decision:
        """Draw one arm.

        Args:
            among: The eligible arms. The default is all.
            context: Under a contextual policy, a flat mapping of feature names to numbers, text,
                booleans or None.

        Returns:
            The decision, to pass to `update` with its outcome.

        Raises:
            ValueError: If `among` or `context` is invalid, or the bandit shows slates.

        Examples:
            >>> import bothworlds as bw
            >>> bw.Bandit(["a", "b"]).choose(among=["b"])
            Decision(arm='b', probability=1.0, serial=0)
        """
        if (
            self._is_plain
            and among is None
            and context is None
            and (decision := self._try_choose())
        ):
            return decision
        self._lock.acquire()  # twice as fast as `with`
        try:
            if self._slate > 1:
                raise ValueError("this bandit shows slates: call choose_slate()")
            state, eligible = self._state, None if among is None else self._find_eligible(among)
            if self._is_contextual or context is not None:
                context = state.load_context(context)
            distribution = self._solve_masked(eligible) if eligible else None
            return compile_choose()(
                state.address, self._handles, among is not None, distribution, context
            )
        finally:
            self._lock.release()

    def choose_slate(self, among: Iterable[Arm] | None = None) -> Batch:
        """Draw one slate.

        Args:
            among: The eligible arms. The default is all.

        Returns:
            A decision for each position.

        Examples:
            >>> import bothworlds as bw
            >>> sorted(bw.Bandit(5, slate=2).choose_slate(among=[1, 3]).arms.tolist())
            [1, 3]
        """
        return self.choose_many(1, among)[0 if self._slate > 1 else slice(None)]

    def choose_many(
        self, count: int, among: Iterable[Arm] | None = None, *, context: Any = None
    ) -> Batch:
        """Draw many arms, or slates, without learning in between.

        Args:
            count: The number of draws.
            among: The eligible arms. The default is all.
            context: Under a contextual policy, a polars or pandas frame or a list of mappings with
                `count` rows, or one mapping for all.

        Returns:
            The decisions that `count` calls of `choose` would make.

        Examples:
            >>> import bothworlds as bw
            >>> bw.Bandit(5, slate=2).choose_many(100).arms.shape
            (100, 2)
        """
        count = whole_number("count", count, 0, MAX_BATCH_SIZE // self._slate)
        with self._lock:
            state, slate = self._state, self._slate
            eligible, contexts = self._find_eligible(among), None
            distribution: Distribution = None
            if self._is_contextual or context is not None:
                rows, contexts = self._require_contextual().solve_contexts(context, count, eligible)
            elif eligible:
                distribution, rows = self._solve_masked(eligible), state.sampling_distribution
            else:
                rows = state.compute_distribution()
                if self._policy.needs_distribution:
                    distribution = PackedDistribution(state.arm_names, rows.tobytes())
            first_serial = state.decisions
            arms = draw_with_key(rows, count, slate, state.key, first_serial)
            arms = arms if slate > 1 else arms[:, 0]
            probabilities = rows[arms] if contexts is None else rows[np.arange(count), arms]
            serials = np.arange(first_serial, first_serial + arms.size).reshape(arms.shape)
            origin = state.feedbacks, state.bitmap.owner_id, distribution, contexts
            batch = Batch(state.arm_names, arms, probabilities, serials, slate, *origin)
            compile_for_python(count_plays)(state.address, arms.ravel(), arms.size)
            return batch

    def _find_eligible(self, among: Iterable[Arm] | None) -> list[int] | None:
        if among is None:
            return None
        require_flexible(self._policy, "among=")
        eligible = self._state.arm_names.find_eligible_indices(among)
        if len(eligible) < self._slate:
            raise ValueError(f"among must name at least {self._slate} arm(s), not {len(eligible)}")
        return eligible

    def _solve_masked(self, eligible: list[int]) -> dict[Arm, float]:
        """Fill the state's `sampling_distribution`, and return the eligible arms' probabilities."""
        state = self._state
        probabilities = state.masked_solver.solve_policy(state, eligible).tolist()
        return dict(
            zip(map(state.arm_names.names.__getitem__, eligible), probabilities, strict=True)
        )

    def update(
        self, decision: Decision, *, reward: float | None = None, loss: float | None = None
    ) -> None:
        """Learn a decision's outcome, after any delay. It is dropped if its arm was removed.

        Args:
            decision: The result of `choose`.
            reward: The outcome, if higher is better.
            loss: The outcome, if lower is better.

        Raises:
            RefusedDecision: If the decision has already had feedback, or is another bandit's.
            ValueError: If the outcome is not one number within the bounds.

        Examples:
            >>> import bothworlds as bw
            >>> bandit = bw.Bandit(2, bounds=(0, 500))
            >>> bandit.update(bandit.choose(), loss=120)
            >>> bandit.feedback_count
            1
        """
        if self._is_plain and self._try_update(decision, reward, loss):
            return
        if type(decision) is not Decision:
            raise ValueError(f"expected a Decision (see update_many), not {decision!r:.60}")
        outcome = loss if reward is None else reward if loss is None else None
        if type(outcome) is float or isinstance(outcome, NUMBER_TYPES):
            self._lock.acquire()  # twice as fast as `with`
            try:
                state, update = self._state, compile_update()
                arm = state.arm_names.index.get(decision.arm, -1)
                is_masked = state.load_decision(decision, arm)
                while not update(state.address, decision, arm, is_masked, outcome, loss is None):
                    if not state.bitmap.reserve_bit(decision.serial, state.decisions):
                        break
                else:
                    return
            except TypeError, OverflowError:
                pass  # a value of the wrong type, which `_learn_records` reports
            finally:
                self._lock.release()
        unit_loss, is_clipped = self._scale.convert_one(reward, loss)
        self._learn_records([decision], np.array([unit_loss]), is_clipped, loss is None)

    def update_many(
        self,
        batch: Batch | Iterable[Decision],
        *,
        rewards: ArrayLike | None = None,
        losses: ArrayLike | None = None,
    ) -> None:
        """Learn many outcomes in decision order: all of them or, on an error or Ctrl-C, none.

        Args:
            batch: A batch, any selection from one, or a list of decisions, in any order.
            rewards: The outcomes, if higher is better.
            losses: The outcomes, if lower is better.

        Raises:
            RefusedDecision: If a decision has already had feedback, or is another bandit's.
            ValueError: If an outcome is not a number within the bounds.

        Examples:
            >>> import bothworlds as bw
            >>> bandit = bw.Bandit(["a", "b"])
            >>> batch = bandit.choose_many(1000)
            >>> bandit.update_many(batch, rewards=batch.arms == "b")
            >>> bandit.probabilities()["b"] > 0.9
            True
        """
        self._learn_records(batch, *self._scale.convert(rewards, losses), losses is None)

    def learn_decisions(
        self,
        decisions: Iterable[Decision],
        *,
        rewards: ArrayLike | None = None,
        losses: ArrayLike | None = None,
    ) -> None:
        """Like `update_many`, for a caller that draws arms and rejects duplicates itself.

        Args:
            decisions: Records whose serials have been reported to `advance_serial`.
            rewards: The outcomes, if higher is better.
            losses: The outcomes, if lower is better.

        Examples:
            >>> import bothworlds as bw
            >>> bandit = bw.Bandit(["a", "b"])
            >>> decision = bw.Decision("a", 0.5, 0, bandit.feedback_count, None)
            >>> bandit.advance_serial(1)
            >>> bandit.learn_decisions([decision], rewards=[1])
        """
        self._learn_records(decisions, *self._scale.convert(rewards, losses), losses is None, False)

    def advance_serial(self, next_serial: int, solve: bool = True) -> None:
        """Account for decisions drawn by the caller, as `choose` would have. This is idempotent.

        Args:
            next_serial: The number of decisions made so far, counting each slate position.
            solve: False if every new decision had a mask.

        Examples:
            >>> import bothworlds as bw
            >>> bandit = bw.Bandit(2)
            >>> bandit.advance_serial(10)
            >>> bandit.choose().serial
            10
        """
        with self._lock:
            state = self._state
            if (count := whole_number("next_serial", next_serial, 0) - state.decisions) > 0:
                if solve:
                    state.compute_distribution()
                compile_for_python(count_plays)(state.address, _NO_ARMS, count)

    def _learn_records(
        self, records: Any, losses: np.ndarray, clipped: Any, in_rewards: bool, is_own: bool = True
    ) -> None:
        with self._lock:
            state = self._state
            columns = feedback.read_records(state, records, losses, is_own=is_own)
            feedback.learn_atomically(state, columns, is_own=is_own)
            state.in_rewards = in_rewards
            self.clipped += int(np.count_nonzero(clipped))
            if is_own and losses.size and not self._has_warned and state.constant_loss >= 0:
                self._warn_if_selective(int(columns.serials[-1]), columns.groups[-1].feedback_count)

    def _warn_if_selective(self, serial: int, feedback_count: int) -> None:
        state = self._state
        outcome = self._scale.to_outcome(state.constant_loss, as_reward=bool(state.in_rewards))
        if outcome > self._scale.low and has_selective_feedback(state, serial, feedback_count):
            self._has_warned = True
            warnings.warn(
                f"only {state.feedbacks:,} of {state.decisions:,} decisions have had feedback, and "
                f"every outcome was {outcome:g}. A bandit that is told only of clicks cannot learn "
                "click rates: report the non-clicks too (reward=0), or use an Experiment with "
                "window= and default_reward=0",
                stacklevel=4,
            )

    def learn(
        self,
        arms: Sequence[Arm],
        probabilities: ArrayLike,
        *,
        rewards: ArrayLike | None = None,
        losses: ArrayLike | None = None,
        distribution: Distribution = None,
        pending: int = 0,
        context: Any = None,
    ) -> None:
        """Learn from draws made elsewhere that have no serial numbers, such as a log's.

        Args:
            arms: The drawn arms, in order.
            probabilities: Their propensities.
            rewards: The outcomes, if higher is better.
            losses: The outcomes, if lower is better.
            distribution: The distribution that all were drawn from, if it masked any arm or the
                policy needs it.
            pending: The number of later draws that await feedback.
            context: Under a contextual policy, the draws' contexts, as in `choose_many`.

        Examples:
            >>> import bothworlds as bw
            >>> bandit = bw.Bandit(["a", "b"], "exp3")
            >>> bandit.learn(["a", "b"], [0.5, 0.5], rewards=[0, 1])
            >>> bandit.probabilities()["b"] > 0.5
            True
        """
        values, clipped = self._scale.convert(rewards, losses)
        pending = whole_number("pending", pending, 0)
        with self._lock:
            if context is not None:
                self._require_contextual()
            feedback.learn_draws(
                self._state, arms, probabilities, values, distribution, pending, context
            )
            self._state.in_rewards = losses is None
            self.clipped += int(np.count_nonzero(clipped))

    def warm_start(self, trials: Any, *, rewards: Any = None, losses: Any = None) -> None:
        """Learn from historical counts.

        Args:
            trials: Each arm's number of trials, by name or in the order of `arms`.
            rewards: Each arm's total outcome, if higher is better.
            losses: Each arm's total outcome, if lower is better.

        Examples:
            >>> import bothworlds as bw
            >>> bandit = bw.Bandit(["a", "b"])
            >>> bandit.warm_start({"a": 9000, "b": 9000}, rewards={"a": 90, "b": 180})
            >>> bandit.probabilities()["b"] > 0.9
            True
        """
        require_flexible(self._policy, "a warm start")
        with self._lock, Transaction(state := self._state):
            learn_counts(state, *read_counts(state.arm_names, self._scale, trials, rewards, losses))
            state.in_rewards = losses is None

    def add_arm(self, arm: Arm) -> None:
        """Add an arm. It starts with the best arm's estimate, so it gets traffic at once.

        Args:
            arm: The new arm's name.

        Examples:
            >>> import bothworlds as bw
            >>> bandit = bw.Bandit(["a"])
            >>> bandit.add_arm("b")
            >>> bandit.arms
            ('a', 'b')
        """
        require_flexible(self._policy, "adding arms")
        with self._lock:
            self._set_state(self._state.copy_with_arm(arm))

    def remove_arm(self, arm: Arm) -> None:
        """Remove an arm, and drop the feedback of its pending decisions.

        Args:
            arm: The arm's name.

        Raises:
            ValueError: If there is no such arm, or too few arms would remain.

        Examples:
            >>> import bothworlds as bw
            >>> bandit = bw.Bandit(["a", "b"])
            >>> bandit.remove_arm("a")
            >>> bandit.arms
            ('b',)
        """
        require_flexible(self._policy, "removing arms")
        with self._lock:
            (index,) = self._state.arm_names.find_indices([arm])
            if len(self.arms) == self._slate:
                raise ValueError(f"cannot remove {arm!r}: {self._slate} arm(s) must remain")
            self._set_state(self._state.copy_without_arm(index))

    def register_features(self, contexts: Any) -> bool:
        """Validate contexts and record their features' types, for a caller that draws arms itself.

        Args:
            contexts: A data frame or a list of mappings.

        Returns:
            Whether a feature was new, so that a saved copy is out of date.

        Examples:
            >>> import bothworlds as bw
            >>> bw.Bandit(2, bw.Contextual()).register_features([{"age": 31}])
            True
        """
        with self._lock:
            return self._require_contextual().register_features(read_contexts(contexts))

    def explain_model(self, contexts: Any = None) -> Explanation:
        """Report which features matter to a contextual policy, and which arm each segment gets.

        Args:
            contexts: Typical contexts, as a data frame or a list of mappings. The default samples
                each feature independently, which misrepresents correlated features.

        Returns:
            The features by importance, and their segments. It prints as two tables.

        Examples:
            >>> import bothworlds as bw
            >>> bandit = bw.Bandit(["a", "b"], bw.Contextual(), seed=0)
            >>> for device in ["phone", "desktop"] * 100:
            ...     decision = bandit.choose(context={"device": device})
            ...     bandit.update(decision, reward=(decision.arm == "a") == (device == "phone"))
            >>> [(row.segment, row.arm) for row in bandit.explain_model().segments]
            [('desktop', 'b'), ('phone', 'a')]
        """
        with self._lock:
            return explain_model(self._require_contextual(), contexts, self._scale.span)

    def _require_contextual(self) -> ContextualBanditState:
        if not self._is_contextual:
            self._state.load_context({})  # raises
        return self._state

    def set_floor(self, floor: float) -> None:
        """Change the minimum probability of each eligible arm.

        Args:
            floor: The new minimum.

        Examples:
            >>> import bothworlds as bw
            >>> bw.Bandit(4).set_floor(0.1)
        """
        with self._lock:
            check_options(self._policy, len(self.arms), floor, self._slate)
            self._state.floor, self._state.solved = floor, False

    def summary(self) -> Summary:
        """Return each arm's plays, unweighted mean outcome and current probability.

        Returns:
            A tuple of `ArmSummary` that prints as a table.

        Examples:
            >>> import bothworlds as bw
            >>> bw.Bandit(["a"]).summary()[0]
            ArmSummary(arm='a', plays=0, outcomes=0, mean=None, probability=1.0)
        """
        with self._lock:
            state = self._state
            losses = state.total_loss / np.maximum(state.outcome_counts, 1)
            means = self._scale.to_outcome(losses, as_reward=bool(state.in_rewards)).tolist()
            columns = state.plays, state.outcome_counts, means, state.peek_distribution().tolist()
            return Summary(
                ArmSummary(arm, int(plays), int(count), mean if count else None, probability)
                for arm, plays, count, mean, probability in zip(self.arms, *columns, strict=True)
            )

    def __repr__(self) -> str:
        state = self._state
        counts = f"{state.decisions:,} decided, {state.feedbacks:,} learned"
        return f"<Bandit {self._policy} on {state.arm_names}: {counts}>"

    def _serialize_arguments(self) -> dict[str, Any]:
        return {"arms": self.arms, "options": {"floor": self._state.floor, "slate": self._slate}}

    def _get_states(self) -> dict[str, State]:
        return super()._get_states() | {"feedback_bitmap": self._state.bitmap}

    def _restore_states(self, document: Mapping[str, Any]) -> None:
        super()._restore_states(document)
        self._state.bitmap.restore(document["feedback_bitmap"])
