"""Delayed and batched feedback for any environment."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bothworlds.core.validation import MAX_ROUNDS, whole_number
from bothworlds.environments.base import Dynamics, Environment, Feedback, validate_environment


class Delayed(Environment):
    """Delay an environment's feedback.

    Args:
        environment: The environment to delay.
        delay: The delay in rounds, or a list from which each decision draws one. Feedback with an
            infinite delay is never reported.
        batch: Feedback that is due is reported at the end of each batch of this many rounds.

    Examples:
        >>> import bothworlds as bw
        >>> bw.Delayed(bw.Bernoulli(losses=[0.3, 0.5]), [0, 50], batch=10).feedback
        Feedback(delays=(0, 50), batch=10)
    """

    def __init__(self, environment: Environment, delay: ArrayLike = 0, *, batch: int = 1) -> None:
        if validate_environment(environment).feedback != Feedback():
            raise ValueError("environment is delayed already; pass delay and batch to one Delayed")
        delays = tuple(
            MAX_ROUNDS if value == math.inf else whole_number("delay", value, 0)
            for value in np.ravel(delay).tolist()
        )
        if not delays:
            raise ValueError("delay is an empty list")
        self.inner, self.feedback = environment, Feedback(delays, whole_number("batch", batch))
        self.arms, self.rounds = environment.arms, environment.rounds
        self.scale, self.in_rewards = environment.scale, environment.in_rewards

    def dynamics(self) -> Dynamics:
        return self.inner.dynamics()

    def get_variances(self) -> np.ndarray | None:
        return self.inner.get_variances()

    def is_compiled(self) -> bool:
        return self.inner.is_compiled()

    def start(self, state: Any, rounds: int) -> None:
        self.inner.start(state, rounds)
