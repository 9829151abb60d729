"""EXP4: exponential weights over experts whose advice is the context."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bothworlds.core.compilation import kernel
from bothworlds.core.maths import exp, log, total
from bothworlds.core.primitives import maximum, minimum, sqrt
from bothworlds.core.state import Floats, Index, Integers, Option, Real, Setting
from bothworlds.core.validation import whole_number
from bothworlds.policies.base import Rule
from bothworlds.policies.contextual.base import ContextualPolicy, ContextualState
from bothworlds.policies.contextual.encoding import ContextEncoder, hash_level
from bothworlds.policies.contextual.validation import MAX_FEATURES, NUMBER

NAMES_ARM = -1  # in `feature_arms`: the feature's value is an arm, not a probability


class Exp4State(ContextualState):
    horizon: Setting  # 0 if unknown
    expert_count: Option
    relative_losses: Floats  # each expert's estimated loss minus the learner's
    expert_weights: Floats
    unassigned: Floats  # each expert's probability that its advice leaves unassigned
    feature_experts: Integers
    feature_arms: Integers
    arm_values: Floats  # features x arms: the encoded value that names each arm

    has_row_checks = True

    def get_arrays(self) -> dict[str, np.ndarray]:
        return {"relative_losses": self.relative_losses[: self.expert_count]}

    def set_features(self, types: Mapping[str, str], arms: tuple[Any, ...]) -> None:
        super().set_features(types, arms)
        arm_indices = {str(arm): index for index, arm in enumerate(arms)}
        numbers = [np.nan if isinstance(arm, str) else arm for arm in arms]
        experts: dict[str, int] = {}
        self.arm_values = np.ravel(
            [numbers if t == NUMBER else list(map(hash_level, arms)) for t in types.values()]
        )
        for feature, name in enumerate(types):
            expert, separator, arm = name.partition(":")
            if separator and (arm not in arm_indices or types[name] != NUMBER):
                raise ValueError(f"feature {name!r} must be named expert:arm and be a probability")
            self.feature_experts[feature] = experts.setdefault(expert, len(experts))
            self.feature_arms[feature] = arm_indices[arm] if separator else NAMES_ARM
        self.expert_count, self.expert_names = len(experts), list(experts)

    def check_rows(self, rows: np.ndarray, encoder: ContextEncoder) -> None:
        totals = np.zeros((self.expert_count, len(rows)))
        for feature, name in enumerate(encoder.types):
            is_present, values = ~np.isnan(rows[:, feature]), np.nan_to_num(rows[:, feature])
            if self.feature_arms[feature] == NAMES_ARM:
                arm_values = self.arm_values.reshape(-1, self.arms)[feature]
                if (is_present & ~np.isin(values, arm_values)).any():
                    raise ValueError(f"the advice of expert {name!r} is not one of the arms")
                values = is_present
            totals[self.feature_experts[feature]] += np.where(values < 0, np.inf, values)
        if (is_invalid := (totals > 1 + 1e-6).any(axis=1)).any():
            name = self.expert_names[is_invalid.argmax()]
            raise ValueError(
                f"the probabilities of expert {name!r} must be at least 0 and sum to at most 1"
            )


@kernel
def read_advice(state: Exp4State, feature: int) -> tuple[int, float]:
    """Return the arm that a feature recommends, and the probability that it gives that arm."""
    value, arm = state.row[feature], state.feature_arms[feature]
    if arm != NAMES_ARM:
        return arm, value if value == value else 0.0
    for arm in range(state.arms):
        if state.arm_values[feature * state.arms + arm] == value:
            return arm, 1.0
    return 0, 0.0


@kernel
def compute_weights(state: Exp4State) -> None:
    """Fill `expert_weights`, up to a common factor."""
    rounds = 0.5 * state.horizon if state.horizon else state.rounds + 1.0
    rate, lowest = sqrt(log(maximum(state.expert_count, 1.0)) / (rounds * state.arms)), math.inf
    for expert in range(state.expert_count):
        lowest = minimum(lowest, state.relative_losses[expert])
    for expert in range(state.expert_count):
        state.expert_weights[expert] = exp(rate * (lowest - state.relative_losses[expert]))


@kernel
def compute_unassigned(state: Exp4State) -> None:
    for expert in range(state.expert_count):
        state.unassigned[expert] = 1.0
    for feature in range(state.feature_count):
        expert = state.feature_experts[feature]
        state.unassigned[expert] = maximum(
            state.unassigned[expert] - read_advice(state, feature)[1], 0.0
        )


@kernel
def distribute(state: Exp4State) -> None:
    compute_weights(state)
    compute_unassigned(state)
    p, uniform_mass = state.distribution, 0.0 if state.expert_count else 1.0
    for expert in range(state.expert_count):
        uniform_mass += state.expert_weights[expert] * state.unassigned[expert]
    for arm in range(state.arms):
        p[arm] = uniform_mass / state.arms
    for feature in range(state.feature_count):
        arm, probability = read_advice(state, feature)
        p[arm] += state.expert_weights[state.feature_experts[feature]] * probability
    scale = 1.0 / total(p)
    for arm in range(state.arms):
        p[arm] *= scale


@kernel
def learn(state: Exp4State, arm: Index, loss: Real, probability: Real) -> None:
    compute_unassigned(state)
    estimate = loss / probability
    for expert in range(state.expert_count):
        state.relative_losses[expert] += estimate * state.unassigned[expert] / state.arms - loss
    for feature in range(state.feature_count):
        advised_arm, advised_probability = read_advice(state, feature)
        if advised_arm == arm:
            state.relative_losses[state.feature_experts[feature]] += estimate * advised_probability


@dataclass(frozen=True)
class Exp4(ContextualPolicy):
    """EXP4: play the weighted average of experts' advice, against any adversary.

    The context is the advice. `{"rule": "a"}` says that the expert "rule" recommends arm "a", and
    `{"model:a": 0.7, "model:b": 0.3}` gives a distribution. Probability that an expert leaves
    unassigned is uniform. An expert that is first seen late starts level with the learner.

    The played arm's estimated loss is loss / p, and each expert's weight is exp(-eta L), with L the
    sum of its advice's estimated losses. With M experts, eta = sqrt(2 ln M / (T K)) for a horizon
    T, and otherwise sqrt(ln M / (t K)) in round t.

    Args:
        horizon: The number of rounds, if it is known.

    Examples:
        >>> import bothworlds as bw
        >>> bandit = bw.Bandit(["a", "b"], bw.Exp4())
        >>> bandit.probabilities(context={"rule": "a", "model:a": 0.5, "model:b": 0.5})
        {'a': 0.75, 'b': 0.25}
    """

    horizon: int | None = None

    name = "exp4"
    reference = (
        "Auer, Cesa-Bianchi, Freund and Schapire. The Nonstochastic Multiarmed Bandit Problem. "
        "SIAM J. Comput. 2002; as in Lattimore and Szepesvári, Bandit Algorithms, chapter 18."
    )

    def rule(self) -> Rule:
        return Rule(Exp4State, distribute, learn)

    def start(self, state: Any) -> None:
        super().start(state)
        state.horizon, state.arm_values, state.expert_names = self.horizon or 0, np.zeros(0), []
        state.relative_losses, state.expert_weights, state.unassigned = np.zeros((3, MAX_FEATURES))
        state.feature_experts, state.feature_arms = np.zeros((2, MAX_FEATURES), np.int64)

    def compute_regret_bound(
        self, arm_count: int, expert_count: int, rounds: int | None = None
    ) -> float:
        """Return the bound on expected regret against the best expert, for losses in [0, 1].

        It is sqrt(2 T K ln M) with a horizon, and 2 sqrt(T K ln M) without. It assumes immediate
        feedback, and that every expert is present in the first round.

        Args:
            arm_count: K.
            expert_count: M.
            rounds: T. The default is the horizon.

        Returns:
            The bound.

        Examples:
            >>> import bothworlds as bw
            >>> round(bw.Exp4(horizon=10_000).compute_regret_bound(5, 8))
            456
        """
        rounds = whole_number("rounds", rounds or self.horizon, 1, self.horizon or math.inf)
        complexity = whole_number("arm_count", arm_count) * math.log(
            whole_number("expert_count", expert_count)
        )
        return math.sqrt(2 * self.horizon * complexity if self.horizon else 4 * rounds * complexity)
