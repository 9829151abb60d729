"""Unbiased estimates of every arm's loss from the loss of one."""

from typing import Any

from bothworlds.core.compilation import kernel
from bothworlds.core.state import Index, PerArm, Real


@kernel
def importance_weighted(state: Any, arm: Index, loss: Real, probability: Real) -> None:
    """Add loss / probability to the played arm's cumulative loss.

    Args:
        state: The policy's state.
        arm: The played arm.
        loss: Its loss in [0, 1].
        probability: Its propensity.

    Examples:
        >>> from bothworlds import kit
        >>> kit.importance_weighted(state := kit.PolicyState(2), 1, 1.0, 0.25)
        >>> state.cumulative_loss
        array([0., 4.])
    """
    state.cumulative_loss[arm] += loss / probability


@kernel
def centred_on(guess: PerArm, state: Any, arm: Index, loss: Real, probability: Real) -> Real:
    """Add the prediction `guess` to every arm, and its error / probability to the played arm.

    Args:
        guess: The predicted loss of each arm. With slates, it is added once a round.
        state: The policy's state.
        arm: The played arm.
        loss: Its loss in [0, 1].
        probability: Its propensity.

    Returns:
        The prediction error, loss - guess[arm].

    Examples:
        >>> import bothworlds as bw
        >>> from bothworlds import kit
        >>> state = bw.LBInfV().create_state(2)
        >>> float(kit.centred_on(state.prediction, state, 1, 1.0, 0.25))
        0.5
    """
    prediction_error = loss - guess[arm]
    weight = 1.0 if state.slate == 1 or state.rounds % state.slate == 0 else 0.0
    for other in range(state.arms):
        increment = weight * guess[other]
        state.baseline[other] = increment
        state.cumulative_loss[other] += increment
    state.cumulative_loss[arm] += prediction_error / probability
    return prediction_error
